//! Ranks the implementations of a kernel, when every dynamic size has one given value.
//!
//! The selector holds no list of shapes. It enumerates the tilings that fit the chip, and estimates each
//! one's time from the chip's table.

mod cover;
mod depth;
mod distribute;
mod restrict;
mod search;

use std::sync::Arc;

use itertools::{Itertools, chain, izip};

pub(crate) use self::search::Effort;
use super::cost::{self, Estimator, Footprint};
use super::implement::{Implementation, REWRITES, Rewrite, split_k};
use super::product::{GemmDim, Product, Strategy, Winograd};
use super::schedule::{AttentionTiling, ChainSchedule, Schedule};
use crate::chip::Chip;
use crate::diagnostic::Diagnostic;
use crate::ir::analysis::Attention;
use crate::ir::{Kernel, Opcode, Scalar};
use crate::parallel;

/// With fewer rows, columns or channels, Winograd's transforms take longer than the products that they save.
const FEWEST_FOR_WINOGRAD: f64 = 8.0;

/// The convolution paths that the user allows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Paths {
    pub igemm: bool,
    pub direct: bool,
    pub winograd: bool,
}

impl Paths {
    /// The flag that turns a strategy off, if one does.
    pub(super) fn flag_against(self, strategy: Strategy) -> Option<&'static str> {
        match strategy {
            Strategy::Igemm if !self.igemm => Some("--use-igemm=false"),
            Strategy::Direct if !self.direct => Some("--use-direct-convolution=false"),
            _ => None,
        }
    }
}

pub(crate) struct Selector<'a> {
    pub(super) flat: Kernel,
    pub(super) chip: &'a Chip,
    pub(super) paths: Paths,
    /// See [`Implementation::multiples`].
    multiples: Vec<i64>,
    /// Why the kernel is not a sum of products, if it is not.
    no_product: Option<&'static str>,
    /// Why the kernel cannot use Winograd's method, if the user allowed that.
    no_winograd: Option<&'static str>,
    /// The kernel's product, shaped for each tiled strategy that it may take.
    products: Vec<Arc<Product>>,
    /// The tiled strategies that the kernel cannot take, each with the reason.
    ruled_out: Vec<(Strategy, String)>,
}

/// How a compiled launch took too many registers.
#[derive(Clone, Copy)]
pub(crate) enum Excess {
    Spill,
    /// With this many fewer, a SIMD would hold a second wave.
    Over(i64),
}

/// An implementation, with its estimated time in microseconds.
pub(super) type Candidate = (Implementation, f64);

impl<'a> Selector<'a> {
    pub fn new(kernel: &Kernel, chip: &'a Chip, paths: Paths) -> Self {
        let flat = kernel.flattened();
        let product = Product::recognise(&flat, chip);
        let (mut products, mut ruled_out) = (Vec::<Arc<Product>>::new(), Vec::new());
        for strategy in [Strategy::Contraction, Strategy::Igemm, Strategy::Direct] {
            let shaped = match (paths.flag_against(strategy), &product) {
                _ if products.iter().any(|it| it.strategy() == Strategy::Contraction) => {
                    Err("it is a contraction, not a convolution".to_owned())
                }
                (Some(flag), _) => Err(format!("turned off by {flag}")),
                (None, Err(reason)) => Err((*reason).to_owned()),
                (None, Ok(product)) => product.shaped(kernel, strategy).map_err(str::to_owned),
            };
            match shaped {
                Ok(product) => products.push(product.into()),
                Err(reason) => ruled_out.push((strategy, reason)),
            }
        }
        let mut no_winograd = None;
        if let Some(plain) = product.as_ref().ok().filter(|_| paths.winograd) {
            let forms = Winograd::point_counts()
                .map(|points| winograd_form(kernel, &plain.by_winograd(&flat, chip, points)?, paths));
            no_winograd = forms[0].as_ref().err().copied().filter(|_| forms.iter().all(Result::is_err));
            products.extend(forms.into_iter().flatten().map(Arc::new));
        }
        Self {
            flat,
            chip,
            paths,
            multiples: Vec::new(),
            no_product: product.err(),
            no_winograd,
            products,
            ruled_out,
        }
    }

    /// Makes a selector that assumes that each size is a multiple of its number in `multiples`.
    pub fn assuming(kernel: &Kernel, multiples: &[i64], chip: &'a Chip, paths: Paths) -> Self {
        Self {
            multiples: multiples.to_vec(),
            ..Self::new(&super::multiples::assume(kernel, multiples), chip, paths)
        }
    }

    /// Lists the candidates, most promising first. There is at least one.
    pub fn rank(&self, size: i64, effort: Effort) -> Vec<Candidate> {
        let mut tiled = self.tiled(size, effort);
        if let Some((best, _)) = tiled.iter().min_by(|a, b| a.1.total_cmp(&b.1)) {
            if best.schedule.winograd().is_none() {
                tiled.extend(self.rewrites(best.schedule.clone(), size));
            }
            tiled.sort_by(|a, b| a.1.total_cmp(&b.1));
            return tiled;
        }
        // The estimate does not tell distributions apart, so they keep their order.
        let chosen = distribute::choose(&self.flat, self.chip, size);
        let all =
            if effort == Effort::TUNE { chosen.neighbours(&self.flat, self.chip) } else { vec![chosen] };
        all.into_iter().map(|it| self.rewrites(Schedule::Generic(it), size).swap_remove(0)).collect()
    }

    fn attention(&self, attention: Attention, size: i64, effort: Effort) -> Vec<Candidate> {
        let dram_bytes = Footprint::of(&self.flat).dram_bytes(size);
        let all = AttentionTiling::all(&attention.into(), self.chip).into_iter();
        let fitting = all.filter(|it| it.misfit(self.chip).is_none()).collect_vec();
        let has_matrix = fitting.iter().any(|it| it.multiply.is_matrix());
        let fitting = fitting.into_iter().filter(|it| it.multiply.is_matrix() == has_matrix);
        let priced = fitting.map(|it| (it.time_us(self.chip, size, dram_bytes), it));
        let finalists = priced.sorted_by(|a, b| a.0.total_cmp(&b.0)).take(effort.finalists);
        finalists.map(|(_, it)| self.implement(Schedule::Attention(it), None, size)).collect()
    }

    /// The most promising of the search's tilings, estimated in full.
    fn tiled(&self, size: i64, effort: Effort) -> Vec<Candidate> {
        if let Some(attention) = self.flat.attention() {
            return self.attention(attention, size, effort);
        }
        if let Some(chain) = self.flat.chain() {
            let schedules = ChainSchedule::THREADS.map(|threads| ChainSchedule::new(chain.clone(), threads));
            return schedules.map(|it| self.implement(Schedule::Chain(it), None, size)).into();
        }
        let steps = search::multiply_steps(&self.products.iter().map(Arc::as_ref).collect_vec(), self.chip);
        let footprint = Footprint::of(&self.flat);
        let mut sketches: Vec<(_, search::Sketch)> = Vec::new();
        // The last forms are the likeliest to win, and the time that they set cuts the search of the others short.
        for (product, steps) in izip!(&self.products, steps).rev() {
            let own = product.winograd.as_ref().map(|it| [&it.kernel, &it.filter_kernel].map(Footprint::of));
            let before_us =
                own.as_ref().map_or(0.0, |it| cost::generic_us(self.chip, 1.0, it[1].dram_bytes(size)));
            let estimator =
                Estimator::new(product, own.as_ref().map_or(&footprint, |it| &it[0]), self.chip, size);
            let best_us = sketches.iter().map(|(_, it)| it.time_us).fold(f64::INFINITY, f64::min);
            let own = search::tilings(&estimator, &steps, effort, best_us - before_us).into_iter();
            sketches.splice(
                0..0,
                own.map(|it| (product, search::Sketch { time_us: it.time_us + before_us, ..it })),
            );
        }
        sketches.sort_by(|a, b| a.1.time_us.total_cmp(&b.1.time_us));
        let in_full = |(product, sketch): &(&Arc<Product>, search::Sketch)| {
            let rewrite = sketch.split_steps.map(|steps| (&split_k::REWRITE, steps));
            let schedule = Schedule::Tiled(Arc::clone(product), sketch.tiling.clone());
            Some(self.implement(schedule, rewrite, size)).filter(|(_, time_us)| time_us.is_finite())
        };
        let (best, rest) = sketches.split_at(effort.finalists.min(sketches.len()));
        let mut finalists = parallel::map(best, in_full).into_iter().flatten().collect_vec();
        for sketch in rest {
            // Every form has a finalist, so that `declined` can say by how much it lost.
            let has_its_form = |(it, _): &Candidate| matches!(&it.schedule, Schedule::Tiled(other, _) if Arc::ptr_eq(other, sketch.0));
            if finalists.len() < effort.finalists || !finalists.iter().any(has_its_form) {
                finalists.extend(in_full(sketch));
            }
        }
        finalists
    }

    /// The kernel unsplit and under each rewrite that is offered for it, fastest first.
    fn rewrites(&self, schedule: Schedule, size: i64) -> Vec<Candidate> {
        let whole = self.implement(schedule.clone(), None, size);
        let offers = REWRITES.iter().flat_map(|&rewrite| {
            (rewrite.offers)(&whole.0.launches[0], self.chip, size)
                .into_iter()
                .map(move |number| (rewrite, number))
        });
        let rewritten = offers.map(|offer| self.implement(schedule.clone(), Some(offer), size)).collect_vec();
        chain([whole], rewritten).sorted_by(|a, b| a.1.total_cmp(&b.1)).collect()
    }

    pub(super) fn implement(
        &self,
        schedule: Schedule,
        rewrite: Option<(&'static Rewrite, i64)>,
        size: i64,
    ) -> Candidate {
        let choose = &mut |kernel: &Kernel| Ok(Self::new(kernel, self.chip, self.paths).schedule(size));
        let implementation = Implementation::new(&self.flat, self.chip, schedule, rewrite, choose);
        let implementation = implementation.expect("a rewrite offers only what it can do");
        let time_us = implementation.time_us(self.chip, size);
        (Implementation { multiples: self.multiples.clone(), ..implementation }, time_us)
    }

    /// The best schedule for a kernel that will not be rewritten.
    pub(super) fn schedule(&self, size: i64) -> Schedule {
        let tiled = self.tiled(size, Effort::SELECT).into_iter().min_by(|a, b| a.1.total_cmp(&b.1));
        tiled.map_or_else(
            || Schedule::Generic(distribute::choose(&self.flat, self.chip, size)),
            |(it, _)| it.schedule,
        )
    }

    /// Finds a replacement for an implementation whose launch at `position` took too many registers. That is the
    /// best candidate that needs enough fewer in that launch. After a spill, any lighter one is better than none.
    pub fn with_fewer_registers(
        &self,
        spilled: &Implementation,
        position: usize,
        excess: Excess,
        size: i64,
    ) -> Option<Implementation> {
        let launch = &spilled.launches[position];
        let (effort, most) = match excess {
            Excess::Spill => (Effort::TUNE, launch.registers() * 3 / 4),
            // Some of the excess is chance, which the next candidate need not share.
            Excess::Over(registers) => (Effort::SELECT, launch.registers() - (registers + 1) / 2),
        };
        let next_of = |selector: &Selector, is_allowed: &dyn Fn(&Implementation) -> bool| {
            let ranked = selector.rank(size, effort).into_iter();
            let allowed = ranked.filter(|(it, time_us)| time_us.is_finite() && is_allowed(it));
            // At a large size, all the best candidates may have large tiles. The lightest then beats a spill.
            let surplus = |it: &Implementation| (it.main_launch().registers() - most).max(0);
            let may_keep = if matches!(excess, Excess::Spill) { launch.registers() - most - 1 } else { 0 };
            allowed.map(|it| it.0).min_by_key(surplus).filter(|it| surplus(it) <= may_keep)
        };
        if !launch.has_own_schedule {
            return next_of(self, &|it| it.is_split() || !spilled.is_split());
        }
        let lighter = next_of(&Self::new(&launch.kernel, self.chip, self.paths), &|it| it.rewrite.is_none())?;
        let mut implementation = spilled.clone();
        implementation.launches[position].clone_from(&lighter.launches[0]);
        implementation.launches[position].has_own_schedule = true;
        Some(implementation)
    }

    /// Each tiled strategy that the first of `ranked` does not use, with the reason. `when` is appended to
    /// any comparison of times, to say at which sizes it holds.
    pub(super) fn declined(&self, ranked: &[(&Implementation, f64)], when: &str) -> Vec<(String, String)> {
        let name = |strategy: Strategy, is_winograd: bool| {
            if is_winograd { "winograd".into() } else { strategy.to_string() }
        };
        let name_of = |it: &Implementation| name(it.schedule.strategy(), it.schedule.winograd().is_some());
        let (best, best_us) = ranked[0];
        let tried = self.products.iter().map(|it| name(it.strategy(), it.winograd.is_some())).unique();
        let beaten = tried.filter(|name| *name != name_of(best)).map(|name| {
            let reason = match ranked.iter().find(|(it, _)| name_of(it) == name) {
                _ if best.schedule.strategy() == Strategy::Generic => {
                    "no multiply instruction takes its types".to_owned()
                }
                None => "it cannot use the chip's fastest multiply instruction here".to_owned(),
                Some((_, own_us)) if own_us.is_infinite() => "its sums would be too long".to_owned(),
                Some((_, own_us)) => {
                    format!("its estimated time is {own_us:.1} us, against {best_us:.1} us{when}")
                }
            };
            (name, reason)
        });
        let ruled_out =
            self.ruled_out.iter().map(|(strategy, reason)| (strategy.to_string(), reason.clone()));
        let no_winograd = self.no_winograd.map(|reason| ("winograd".to_owned(), reason.to_owned()));
        let order =
            |name: &str| ["contraction", "igemm", "direct", "winograd"].iter().position(|it| *it == name);
        chain!(ruled_out, beaten, no_winograd).sorted_by_key(|(name, _)| order(name)).collect()
    }

    /// A remark for the user if a sum of products has fallen back to the generic strategy.
    pub fn remark(&self, chosen: &Implementation) -> Option<Diagnostic> {
        let reason = match self.products.first().map(Arc::as_ref) {
            _ if chosen.schedule.strategy() != Strategy::Generic => return None,
            Some(Product { element, accumulator, .. }) => {
                format!(
                    "{} has no fast instruction that sums {element} products in {accumulator}",
                    self.chip.name
                )
            }
            None => self.no_product.filter(|_| multiplies_tensors(&self.flat))?.to_owned(),
        };
        Some(
            Diagnostic::remark(&self.flat.place, "this sum of products uses the slow `generic` strategy")
                .note(reason),
        )
    }
}

/// Shapes a Winograd product. It gets the direct strategy if it still has an untransformed window, and
/// otherwise igemm, which merges the patches into rows.
fn winograd_form(kernel: &Kernel, product: &Product, paths: Paths) -> Result<Product, &'static str> {
    if [GemmDim::Rows, GemmDim::Columns].iter().any(|&dim| product.points(dim) < FEWEST_FOR_WINOGRAD) {
        return Err("it has too few outputs or channels");
    }
    let direct = product.shaped(kernel, Strategy::Direct)?;
    let form =
        if direct.fastest_tap().is_some() { direct } else { product.shaped(kernel, Strategy::Igemm)? };
    paths
        .flag_against(form.strategy())
        .map_or(Ok(form), |_| Err("the strategy that it builds on is turned off"))
}

/// Whether it sums products in which an element is used more than once, so that a tile would save loads.
fn multiplies_tensors(kernel: &Kernel) -> bool {
    let updates = kernel.reduction().into_iter().flat_map(|it| it.accumulators.clone());
    updates.flat_map(|accumulator| accumulator.update.nodes()).any(|node: Scalar| {
        let factors = node.operands_of(Opcode::multiply(node.element()));
        matches!(factors, Some([a, b]) if a.used_loops() != b.used_loops() && !a.loads().is_empty() && !b.loads().is_empty())
    })
}
