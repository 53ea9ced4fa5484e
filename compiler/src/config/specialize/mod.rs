//! Decides which regions of a kernel's dynamic sizes get a variant, and at what size each is chosen.
//!
//! The selector is given one number to plan for. Only the order of loops is settled before, at [`TYPICAL_SIZE`].

pub(super) mod batches;

use itertools::{Itertools, chain};

use self::batches::Times;
pub(crate) use self::batches::most_batch_ranges;
use super::implement::{Implementation, split_k};
use super::product::Strategy;
use super::schedule::MAX_TERMS_PER_SUM;
use super::select::{Candidate, Effort, Selector};
use crate::ir::{Atom, Condition, Index, Kernel, SizeId, TYPICAL_SIZE};

/// Of a kernel's variants, the first whose condition holds runs. The last has none.
#[derive(Clone)]
pub(crate) struct Variant {
    pub when: Option<Condition>,
    pub implementation: Implementation,
    /// The size for which the selector chose it, unless it was given.
    pub size: Option<i64>,
    /// Each strategy that was not taken, with the reason.
    pub declined: Vec<(String, String)>,
}

impl Variant {
    /// One that the selector did not choose. `giver` did.
    pub fn given(when: Option<Condition>, implementation: Implementation, giver: &str) -> Self {
        let declined = vec![("all others".into(), format!("{giver} gives the schedule"))];
        Self { when, implementation, size: None, declined }
    }
}

pub(crate) fn variants(selector: &Selector, most_batch_ranges: usize) -> Vec<Variant> {
    let size = size_for(&selector.flat, &[]);
    let ranked = selector.rank(size, Effort::SELECT);
    let usual = match batch(&selector.flat).filter(|_| ranked[0].0.schedule.strategy() != Strategy::Generic) {
        Some(batch) => for_batches(selector, &batch, ranked, most_batch_ranges),
        None => vec![best_of(selector, None, &ranked, size)],
    };
    chain((!ends_in_a_split(&usual)).then(|| for_long_sums(selector, 1)).flatten(), usual).collect()
}

/// The one size to plan for, given a kernel's sizes or none of them.
pub(crate) fn size_for(kernel: &Kernel, sizes: &[i64]) -> i64 {
    let likely = || if batch(kernel).is_some() { batches::SEARCHED[0] } else { TYPICAL_SIZE };
    sizes.iter().max().map_or_else(likely, |&largest| largest.max(1))
}

/// The number of the variant that runs at these sizes.
pub(crate) fn serving(variants: &[Variant], sizes: &[i64]) -> usize {
    let holds = |variant: &Variant| variant.when.iter().all(|when| when.holds_at(sizes));
    variants.iter().position(holds).expect("the last variant has no condition")
}

/// The kernel's only dynamic extent, if that is one size: most likely a batch.
fn batch(kernel: &Kernel) -> Option<Index> {
    let dynamic = kernel.extents().into_iter().filter(|extent| extent.as_constant().is_none());
    dynamic.exactly_one().ok().filter(|it| matches!(it.as_atom(), Some(Atom::Size(_))))
}

fn best_of(selector: &Selector, when: Option<Condition>, ranked: &[Candidate], size: i64) -> Variant {
    let at =
        if selector.flat.size_count > 0 { format!(", if dynamic sizes are {size}") } else { String::new() };
    let declined = selector.declined(&ranked.iter().map(|(it, time_us)| (it, *time_us)).collect_vec(), &at);
    Variant { when, implementation: ranked[0].0.clone(), size: Some(size), declined }
}

/// A variant for each range of batches, from the smallest. `usual` is ranked at the first that is searched.
fn for_batches(
    selector: &Selector,
    batch: &Index,
    usual: Vec<Candidate>,
    most_ranges: usize,
) -> Vec<Variant> {
    let others =
        batches::SEARCHED[1..most_ranges].iter().flat_map(|&size| selector.rank(size, Effort::SELECT));
    let pool = chain(usual, others).map(|(implementation, _)| implementation).collect_vec();
    let times = |batch| Times { batch, us: pool.iter().map(|it| it.time_us(selector.chip, batch)).collect() };
    // Batches that are too long for the usual schedule, the pool's first, are left to `for_long_sums`.
    let times =
        batches::COMPARED.into_iter().map(times).filter(|times| times.us[0].is_finite()).collect_vec();

    let variant = |range: &[Times]| {
        let (first, last) = (range[0].batch, range[range.len() - 1].batch);
        let averaged = pool.iter().enumerate().map(|(number, it)| (it, batches::mean_us(range, number)));
        let ranked = averaged.sorted_by(|a, b| a.1.total_cmp(&b.1)).collect_vec();
        let at = match first == last {
            true => format!(", if dynamic sizes are {last}"),
            false => format!(", on average over sizes {first} to {last}"),
        };
        // Its further launches were chosen for the batch at which it was found.
        let size = (first * last).isqrt();
        let (implementation, _) = selector.implement(ranked[0].0.schedule.clone(), ranked[0].0.rewrite, size);
        let (when, declined) = (Some(Condition::below(batch, last + 1)), selector.declined(&ranked, &at));
        Variant { when, implementation, size: Some(size), declined }
    };
    let mut variants = batches::ranges(&times, most_ranges).into_iter().map(variant).collect_vec();
    // If the batch is summed over, a split that suits the last range makes too many slices far beyond it.
    if ends_in_a_split(&variants) {
        variants.extend(times.last().and_then(|largest| for_long_sums(selector, 2 * largest.batch)));
    }
    variants.last_mut().expect("there is a range").when = None;
    variants
}

/// A variant that splits the reduction, for when dynamic sizes make it far longer than was expected.
fn for_long_sums(selector: &Selector, least_size: i64) -> Option<Variant> {
    let (when, terms) = (sums_are_too_long(&selector.flat)?, selector.flat.reduction()?.terms());
    let is_long = |&size: &i64| terms.at_size(size) >= 8 * MAX_TERMS_PER_SUM;
    let size = (0..32).map(|bits| 1 << bits).find(is_long)?.max(least_size);
    let mut ranked = selector.rank(size, Effort::SELECT);
    let best = &ranked[0].0;
    if !best.is_split() && best.schedule.strategy() == Strategy::Generic {
        ranked[0] = selector.implement(
            best.schedule.clone(),
            Some((&split_k::REWRITE, best.schedule.longest_sum())),
            size,
        );
    }
    Some(best_of(selector, Some(when), &ranked, size))
}

fn ends_in_a_split(variants: &[Variant]) -> bool {
    variants.last().is_some_and(|variant| variant.implementation.is_split())
}

/// The sizes at which the reduction must be split, if it can be and that depends on them.
fn sums_are_too_long(kernel: &Kernel) -> Option<Condition> {
    // A dump can hold only a polynomial, so an extent that divides or compares sizes counts as their product.
    let as_polynomial = |extent: &Index| match extent
        .terms()
        .iter()
        .flat_map(|term| term.atom.factors())
        .all(|it| matches!(it, Atom::Size(_)))
    {
        true => extent.clone(),
        false => extent.used_sizes().into_iter().map(Index::size).product(),
    };
    let reduction = kernel.reduction().filter(|it| it.merger().is_some())?;
    let when =
        Condition::at_least(&reduction.extents.iter().map(as_polynomial).product(), MAX_TERMS_PER_SUM + 1);
    when.decided().is_none().then_some(when)
}

/// Gives each variant the implementations that were measured at sizes that it serves, which come in order of those.
/// Several share its sizes out, each taking those nearest to its own.
pub(crate) fn with_measured(
    kernel: &Kernel,
    mut variants: Vec<Variant>,
    measured: &[(&[i64], Implementation)],
) -> Vec<Variant> {
    // Long sums stay split, even if what was measured replaces a split.
    let undoes_a_split = |(sizes, it): &(&[i64], Implementation)| {
        !it.is_split() && variants[serving(&variants, sizes)].implementation.is_split()
    };
    if let Some(when) = sums_are_too_long(kernel)
        .filter(|_| ends_in_a_split(&variants) && measured.iter().any(undoes_a_split))
    {
        variants.insert(0, Variant { when: Some(when), ..variants[variants.len() - 1].clone() });
    }
    let mut served = measured.iter().into_group_map_by(|(sizes, _)| serving(&variants, sizes));
    let tuned = variants.iter().enumerate().flat_map(|(number, variant)| {
        let Some(own) = served.remove(&number) else { return vec![variant.clone()] };
        let given = own.iter().enumerate().map(|(position, (sizes, implementation))| {
            let when = own.get(position + 1).and_then(|(next, _)| boundary(sizes, next));
            Variant::given(when.or_else(|| variant.when.clone()), implementation.clone(), "the tuning file")
        });
        given.collect()
    });
    tuned.collect()
}

/// Holds on the side of `smaller`, up to the geometric mean of the first size that differs.
fn boundary(smaller: &[i64], larger: &[i64]) -> Option<Condition> {
    let number = smaller.iter().zip(larger).position(|(a, b)| a != b)?;
    let mean = (i128::from(smaller[number]) * i128::from(larger[number])).isqrt() as i64;
    Some(Condition::below(&Index::size(SizeId(number)), mean + 1))
}
