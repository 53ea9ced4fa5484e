//! Decides which regions of a kernel's dynamic sizes get a variant, and at what size each is chosen.
//!
//! What matters to a kernel is its count of rows or terms, and whether its tensors' rows are whole vectors.
//! The selector plans for one number, which it takes as the value of every size. Only the order of the loops
//! is chosen earlier, at [`crate::ir::TYPICAL_SIZE`].

mod fallback;
mod measured;
mod outlook;
pub(super) mod ranges;

use itertools::{Itertools, chain};

pub(crate) use self::fallback::fallback;
pub(crate) use self::measured::with_measured;
pub(crate) use self::outlook::Outlook;
use self::outlook::{USUAL_BATCH, is_over_a_bare_size, is_static};
use self::ranges::Times;
use super::implement::{Implementation, split_k};
use super::multiples;
use super::product::Strategy;
use super::schedule::MAX_TERMS_PER_SUM;
use super::select::{Candidate, Effort, Selector};
use crate::ir::{Atom, Condition, Index, Kernel, SizeId};
use crate::parallel;

/// A variant for multiples is kept only if its estimated time is at most this share of the general variant's.
const MOST_TIME_FOR_MULTIPLES: f64 = 0.97;
/// A range of up to this many sizes is checked against a limit one size at a time.
const FEW_SIZES: i64 = 1024;

/// An implementation, with the sizes at which it runs. A kernel runs the first of its variants whose
/// condition holds, and the last has no condition. The exception is a fall-back, which is listed after the
/// last but is tried first.
#[derive(Clone)]
pub(crate) struct Variant {
    /// The range of sizes. To run, the variant also needs the sizes to be its implementation's multiples.
    pub when: Option<Condition>,
    pub implementation: Implementation,
    /// The size for which the selector chose this variant, or `None` if the selector did not choose it.
    pub size: Option<i64>,
    /// Each strategy that was not taken, with the reason.
    pub declined: Vec<(String, String)>,
    pub is_fallback: bool,
}

impl Variant {
    /// Makes a variant that the selector did not choose. `giver` names its source for the report.
    pub fn given(when: Option<Condition>, implementation: Implementation, giver: &str) -> Self {
        let declined = vec![("all others".into(), format!("{giver} gives the schedule"))];
        Self { when, implementation, size: None, declined, is_fallback: false }
    }

    /// The whole condition under which the variant runs, including its multiples.
    pub fn condition(&self) -> Option<Condition> {
        let divisible = multiples::condition(&self.implementation.multiples);
        match &self.when {
            Some(when) if divisible != always() => Some(when.map(|margin| margin.lesser(divisible.margin()))),
            when => when.clone(),
        }
    }

    /// Whether the variant runs only at a few values of one size, and the limit holds at all of them.
    pub fn stays_within(&self, limit: &Condition) -> bool {
        let largest =
            self.when.as_ref().and_then(|when| (when.margin() + Index::size(SizeId(0))).as_constant());
        limit.margin().used_sizes().iter().all(|id| id.0 == 0)
            && largest.is_some_and(|largest| {
                largest <= FEW_SIZES && (0..=largest).all(|size| limit.holds_at(&[size]))
            })
    }

    pub fn sizes_in_words(&self) -> Option<String> {
        if self.is_fallback {
            return Some("for sizes too large for 32-bit offsets".into());
        }
        let (when, multiples) = (self.when.as_ref()?, multiples::in_words(&self.implementation.multiples));
        let range = (multiples.is_empty() || *when != always()).then(|| when.to_string());
        Some(format!("for dynamic sizes with {}", chain(range, multiples).join(" and ")))
    }
}

fn always() -> Condition {
    Condition::at_least(&0.into(), 0)
}

/// Chooses a kernel's variants. `selector` must be for `kernel`, and assume no multiples.
pub(crate) fn variants(kernel: &Kernel, selector: &Selector, outlook: Outlook) -> Vec<Variant> {
    if kernel.extents().iter().all(is_static) {
        let size = size_for(kernel, &[]);
        return vec![best_of(selector, None, &selector.rank(size, Effort::SELECT), size)];
    }
    let usual = for_multiples(kernel, selector, outlook).unwrap_or_else(|| ranged(kernel, selector, outlook));
    let too_long = sums_are_too_long(kernel);
    let may_be_too_long = |it: &Variant| {
        let both = too_long.iter().zip(&it.when).map(|(long, when)| long.margin() + when.margin()).next();
        !it.implementation.is_split() && both.and_then(|it| it.as_constant()).is_none_or(|sum| sum >= 0)
    };
    let for_long = usual.iter().any(may_be_too_long).then(|| for_long_sums(selector, 1)).flatten();
    chain(for_long, usual).collect()
}

/// The one size to plan for. It is the geometric mean of `sizes`, or a default if that list is empty.
pub(crate) fn size_for(kernel: &Kernel, sizes: &[i64]) -> i64 {
    let mean_log = sizes.iter().map(|&size| libm::log2(size.max(1) as f64)).sum::<f64>() / sizes.len() as f64;
    match sizes {
        [] if is_over_a_bare_size(kernel) => USUAL_BATCH,
        [] => 2 * USUAL_BATCH,
        _ => libm::exp2(mean_log).round() as i64,
    }
}

/// The number of the variant that runs at these sizes.
pub(crate) fn serving(variants: &[Variant], sizes: &[i64]) -> usize {
    let holds = |variant: &Variant| variant.condition().is_none_or(|when| when.holds_at(sizes));
    let fallback = variants.iter().position(|variant| variant.is_fallback && holds(variant));
    fallback.or_else(|| variants.iter().position(holds)).expect("a variant has no condition")
}

fn best_of(selector: &Selector, when: Option<Condition>, ranked: &[Candidate], size: i64) -> Variant {
    let at =
        if selector.flat.size_count > 0 { format!(", if dynamic sizes are {size}") } else { String::new() };
    let declined = selector.declined(&ranked.iter().map(|(it, time_us)| (it, *time_us)).collect_vec(), &at);
    Variant { when, implementation: ranked[0].0.clone(), size: Some(size), declined, is_fallback: false }
}

/// Makes variants for the ranges of sizes at which rows are whole vectors, followed by one for all other
/// sizes.
fn for_multiples(kernel: &Kernel, selector: &Selector, outlook: Outlook) -> Option<Vec<Variant>> {
    let multiples = multiples::wanted(kernel, outlook.size)?;
    let assuming = Selector::assuming(kernel, &multiples, selector.chip, selector.paths);
    let mut variants = ranged(kernel, &assuming, outlook);
    let general = ranged(kernel, selector, Outlook { most_ranges: 1, ..outlook });
    let time_us = |variants: &[Variant]| {
        let size = outlook.size.max(multiples.iter().copied().max().unwrap_or(1));
        let likely = &variants[serving(variants, &vec![size; kernel.size_count])].implementation;
        (likely.schedule.strategy() != Strategy::Generic).then(|| likely.time_us(selector.chip, size))
    };
    if time_us(&variants)
        .zip(time_us(&general))
        .is_some_and(|(own, other)| own > other * MOST_TIME_FOR_MULTIPLES)
    {
        return (outlook.most_ranges == 1).then_some(general);
    }
    variants.iter_mut().for_each(|variant| _ = variant.when.get_or_insert_with(always));
    Some(chain(variants, general).collect())
}

/// Makes a variant for each range of the kernel's count of rows, smallest first. If only its terms are
/// dynamic, the ranges are of those.
fn ranged(kernel: &Kernel, selector: &Selector, outlook: Outlook) -> Vec<Variant> {
    let (extents, rank) = (kernel.extents(), kernel.parallel.len());
    let counts_terms = extents[..rank].iter().all(is_static);
    let dynamic = if counts_terms { &extents[rank..] } else { &extents[..rank] };
    let dynamic = dynamic.iter().filter(|extent| !is_static(extent)).collect_vec();
    let count: Index = dynamic.iter().copied().map(as_affine).product();
    let up_to = |size: i64| Some(Condition::below(&count, count.at_size(size).saturating_add(1)));

    let ladder = outlook.ladder(kernel, dynamic.len(), selector.chip);
    let usual = selector.rank(ladder.searched[0], Effort::SELECT);
    let is_tiled = usual[0].0.schedule.strategy() != Strategy::Generic;
    let mut variants = if is_tiled {
        compared(selector, usual, &ladder, outlook.most_ranges, &up_to)
    } else {
        let sizes = outlook.planned(kernel, dynamic.len());
        let when = up_to((sizes[0] * sizes[sizes.len() - 1]).isqrt());
        let at = |&size: &i64| best_of(selector, when.clone(), &selector.rank(size, Effort::SELECT), size);
        sizes.iter().map(at).dedup_by(|a, b| a.implementation.config() == b.implementation.config()).collect()
    };
    if let Some(too_long) = sums_are_too_long(kernel).filter(|_| counts_terms && ends_in_a_split(&variants)) {
        for when in variants.iter_mut().filter(|it| !it.implementation.is_split()).flat_map(|it| &mut it.when)
        {
            let both = Condition::simplify([when.clone(), too_long.negated()]);
            *when = both.and_then(|both| both.into_iter().exactly_one().ok()).unwrap_or(when.clone());
        }
        // A split that suits a sum over a usual batch would make too many slices at a far larger one.
        if is_tiled && is_over_a_bare_size(kernel) {
            variants.extend(for_long_sums(selector, 8 * USUAL_BATCH));
        }
    }
    variants.last_mut().expect("there is a range").when = None;
    variants
}

/// Cuts a ladder into ranges, and gives each the best of the schedules that the ladder's searches find.
/// `usual` holds the results of the first search.
fn compared(
    selector: &Selector,
    usual: Vec<Candidate>,
    ladder: &outlook::Ladder,
    most_ranges: usize,
    up_to: &dyn Fn(i64) -> Option<Condition>,
) -> Vec<Variant> {
    let found = parallel::map(&ladder.searched[1..], |&size| selector.rank(size, Effort::SELECT));
    let pool =
        chain(usual, found.into_iter().flatten()).map(|(implementation, _)| implementation).collect_vec();
    let times = |&(size, weight): &(i64, f64)| Times {
        size,
        weight,
        us: pool.iter().map(|it| it.time_us(selector.chip, size)).collect(),
    };
    // Sizes at which sums are too long for the usual schedule, the pool's first, are left to `for_long_sums`.
    let times = ladder.compared.iter().map(times).filter(|times| times.us[0].is_finite()).collect_vec();

    if times.is_empty() {
        return vec![best_of(
            selector,
            None,
            &selector.rank(ladder.searched[0], Effort::SELECT),
            ladder.searched[0],
        )];
    }

    let variant = |range: &[Times]| {
        let (first, last) = (range[0].size, range[range.len() - 1].size);
        let averaged = pool.iter().enumerate().map(|(number, it)| (it, ranges::mean_us(range, number)));
        let ranked = averaged.sorted_by(|a, b| a.1.total_cmp(&b.1)).collect_vec();
        let at = match first == last {
            true => format!(", if dynamic sizes are {last}"),
            false => format!(", on average over sizes {first} to {last}"),
        };
        // The winner's further launches were chosen for the size at which it was found, so they are chosen
        // again.
        let size = (first * last).isqrt();
        let (implementation, _) = selector.implement(ranked[0].0.schedule.clone(), ranked[0].0.rewrite, size);
        let declined = selector.declined(&ranked, &at);
        Variant { when: up_to(last), implementation, size: Some(size), declined, is_fallback: false }
    };
    ranges::cut(&times, most_ranges).into_iter().map(variant).collect()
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

/// The condition under which the reduction is so long that it must be split. Returns `None` if it cannot be
/// split, or if the answer does not depend on the sizes.
fn sums_are_too_long(kernel: &Kernel) -> Option<Condition> {
    let reduction = kernel.reduction().filter(|it| it.merger().is_some())?;
    let when = Condition::at_least(&reduction.extents.iter().map(as_affine).product(), MAX_TERMS_PER_SUM + 1);
    when.decided().is_none().then_some(when)
}

/// Approximates an extent so that a dump can hold it in an affine map. One that is not affine is replaced by
/// the product of its sizes.
fn as_affine(extent: &Index) -> Index {
    fn is_affine(index: &Index) -> bool {
        index.terms().iter().flat_map(|term| term.atom.factors()).all(|factor| match factor {
            Atom::Div(dividend, divisor) => is_affine(dividend) && is_static(divisor),
            _ => matches!(factor, Atom::Size(_)),
        })
    }
    if is_affine(extent) {
        extent.clone()
    } else {
        extent.used_sizes().into_iter().map(Index::size).product()
    }
}
