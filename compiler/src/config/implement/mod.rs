//! The launches that compute a kernel: the kernel itself, or what a rewrite makes of it.

pub(super) mod split_k;
mod split_rows;

use super::cost::{self, Estimator, Footprint, Usage};
use super::schedule::{MAX_TERMS_PER_SUM, Schedule};
use crate::chip::Chip;
use crate::ir::{Index, Kernel, Reduction, Shared, TensorType};

pub(super) const REWRITES: &[&Rewrite] = &[&split_k::REWRITE, &split_rows::REWRITE];

/// Turns a flat kernel into several, given one number.
pub(super) struct Rewrite {
    /// The field of `rcc.config` that asks for it, and holds the number.
    pub field: &'static str,
    /// The numbers worth pricing in place of this launch, when every dynamic size is the last argument.
    pub offers: fn(&Launch, &Chip, i64) -> Vec<i64>,
    /// Takes the schedule that the kernel would have had. The error says why it cannot be rewritten.
    pub apply: fn(&Kernel, &Schedule, i64) -> Result<Rewritten, &'static str>,
}

pub(super) struct Rewritten {
    /// The tensors between the kernels, numbered after the original's. Each kernel lists them all.
    pub scratch: Vec<TensorType>,
    /// In order, each with its schedule unless it needs one of its own.
    pub kernels: Vec<(Kernel, Option<Schedule>)>,
}

#[derive(Clone)]
pub(crate) struct Implementation {
    pub schedule: Schedule,
    pub(super) rewrite: Option<(&'static Rewrite, i64)>,
    pub scratch: Vec<TensorType>,
    pub launches: Vec<Launch>,
    /// Unless it is empty, the launches are right only where each size is a multiple of its number here.
    pub multiples: Vec<i64>,
}

#[derive(Clone)]
pub(crate) struct Launch {
    /// On flat tensors.
    pub kernel: Kernel,
    pub schedule: Schedule,
    /// Whether its schedule was chosen for it, and not for the kernel that was rewritten.
    pub has_own_schedule: bool,
    reduction: Option<Shared<Reduction>>,
    pub(super) footprint: Footprint,
    /// Present if it is tiled.
    pub(super) usage: Option<Usage>,
}

impl Implementation {
    /// `schedule_of` is asked for each further kernel in turn.
    pub(super) fn new(
        flat: &Kernel,
        chip: &Chip,
        schedule: Schedule,
        rewrite: Option<(&'static Rewrite, i64)>,
        schedule_of: &mut dyn FnMut(&Kernel) -> Result<Schedule, String>,
    ) -> Result<Self, String> {
        let Rewritten { scratch, kernels } = match rewrite {
            Some((rewrite, number)) => (rewrite.apply)(flat, &schedule, number)?,
            None => Rewritten { scratch: Vec::new(), kernels: vec![(flat.clone(), Some(schedule.clone()))] },
        };
        let launches = kernels.into_iter().map(|(kernel, given)| {
            let (has_own_schedule, footprint) = (given.is_none(), Footprint::of(&kernel));
            let schedule = given.map_or_else(|| schedule_of(&kernel), Ok)?;
            let usage = match &schedule {
                Schedule::Tiled(product, tiling) => {
                    Some(Estimator::new(product, &footprint, chip, 1).usage(tiling))
                }
                _ => None,
            };
            Ok(Launch { reduction: kernel.reduction(), kernel, schedule, has_own_schedule, footprint, usage })
        });
        let launches = launches.collect::<Result<_, String>>()?;
        Ok(Self { schedule, rewrite, scratch, launches, multiples: Vec::new() })
    }

    /// The sum of its launches' estimates. It is infinite if one must not run at this size.
    pub(super) fn time_us(&self, chip: &Chip, size: i64) -> f64 {
        self.launches.iter().map(|launch| launch.time_us(chip, size)).sum()
    }

    pub fn is_split(&self) -> bool {
        self.launches.iter().any(|launch| launch.slice_steps().is_some())
    }
}

impl Launch {
    fn slice_steps(&self) -> Option<&Index> {
        Some(&self.reduction.as_ref()?.slice.as_ref()?.steps)
    }

    /// Whether it is generic, and its dynamic rows are long at this size. They may then also be far longer, and far
    /// fewer, than it is planned for, and only an even split suits all that.
    fn must_split_rows(&self, size: i64) -> bool {
        let is_long = |it: &Shared<Reduction>| {
            let terms = it.terms();
            terms.as_constant().is_none() && terms.at_size(size) > MAX_TERMS_PER_SUM && it.merger().is_some()
        };
        matches!(self.schedule, Schedule::Generic(_)) && self.reduction.as_ref().is_some_and(is_long)
    }

    fn time_us(&self, chip: &Chip, size: i64) -> f64 {
        let terms = self.reduction.as_ref().map_or(1.into(), |reduction| reduction.terms());
        let (terms, bytes) = (Index::at_size(&terms, size), self.footprint.dram_bytes(size));
        match (&self.schedule, &self.usage, self.slice_steps().map(|steps| steps.at_size(size))) {
            (Schedule::Tiled(product, _), _, None)
                if terms > MAX_TERMS_PER_SUM && product.accumulator.is_float() =>
            {
                f64::INFINITY
            }
            (Schedule::Tiled(product, tiling), Some(usage), steps) => {
                Estimator::new(product, &self.footprint, chip, size).tiled_us(tiling, usage, steps, bytes)
            }
            (Schedule::Attention(tiling), ..) => tiling.time_us(chip, size, bytes),
            (Schedule::Chain(it), ..) => cost::generic_us(chip, it.work() as f64, bytes),
            (_, _, None) if self.must_split_rows(size) => f64::INFINITY,
            (Schedule::Generic(it), _, Some(steps)) => {
                cost::generic_us(chip, (steps * it.reduction_threads * it.unroll) as f64, bytes)
            }
            _ => cost::generic_us(chip, terms as f64, bytes),
        }
    }

    /// A measure of the registers that it needs, by which to compare launches of one kernel.
    pub(super) fn registers(&self) -> i64 {
        match &self.schedule {
            Schedule::Tiled(..) => self.usage.map_or(0, |usage| usage.registers),
            Schedule::Attention(tiling) => tiling.registers(),
            // With fewer threads, each may have more.
            Schedule::Chain(it) => it.threads,
            Schedule::Generic(distribution) => distribution.unrolled(),
        }
    }
}
