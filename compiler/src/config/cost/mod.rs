//! Estimates a launch's time from the chip's table.
//!
//! The estimate only ranks tilings; it is never reported as a result. `usage` counts what a tiling does, and
//! `demand` prices those counts with the constants that were fitted for the chip's family.

mod attention;
mod demand;
mod stores;
mod usage;

use itertools::{Itertools, chain, izip};

pub(crate) use self::demand::Demand;
use self::demand::Residency;
pub(super) use self::usage::Usage;
use super::layout::round_up;
use super::product::{GemmDim, Product, vector_ops};
use super::schedule::Tiling;
use crate::chip::Chip;
use crate::ir::{Kernel, Scalar, TensorId, TensorType};

/// By how much the count of a kernel's registers may be wrong.
const UNCOUNTED_REGISTERS: i64 = 10;
/// From this many waves on a SIMD, one more or less makes little difference.
const MANY_WAVES: i64 = 8;
/// A dynamic size at which a kernel fills the chip.
const LARGE_SIZE: i64 = 256;

/// What a kernel does besides multiplying.
#[derive(Clone)]
pub(super) struct Footprint {
    /// The tensors that the kernel reads or writes.
    tensors: Vec<(TensorId, TensorType)>,
    /// The instructions that each point of the parallel loops takes, besides its stores.
    epilogue_ops: f64,
    pub output_bytes: f64,
}

impl Footprint {
    pub fn of(kernel: &Kernel) -> Self {
        let (reductions, stored) = (kernel.reductions(), kernel.stores.iter().map(|store| &store.value));
        let inits = reductions.iter().flat_map(|it| &it.accumulators).map(|it| &it.init);
        let epilogue = chain(stored.clone(), inits).flat_map(Scalar::own_nodes);
        Self {
            tensors: kernel
                .used_tensors()
                .into_iter()
                .map(|tensor| (tensor, kernel.tensors[tensor].clone()))
                .collect_vec(),
            epilogue_ops: vector_ops(epilogue),
            output_bytes: stored.map(|value| value.element().bytes() as f64).sum(),
        }
    }

    pub fn dram_bytes(&self, size: i64) -> f64 {
        self.bytes_of(|_| true, size)
    }

    fn bytes_of(&self, is_counted: impl Fn(&TensorId) -> bool, size: i64) -> f64 {
        let counted = self.tensors.iter().filter(|(tensor, _)| is_counted(tensor));
        counted.map(|(_, ty)| ty.shape[0].at_size(size) as f64 * ty.element.bytes() as f64).sum()
    }
}

/// What a tiled kernel has to spare, at a size that fills the chip.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slack {
    /// The registers that it could hold besides its own, with all its workgroups on the chip at once. There are
    /// none if they come in rounds.
    pub spare_registers: usize,
    /// Whether its traffic to DRAM takes clearly less time than its multiplies.
    pub is_bound_by_multiplies: bool,
}

impl Slack {
    pub fn of(kernel: &Kernel, product: &Product, tiling: &Tiling, chip: &Chip) -> Self {
        // On random layers, priorities by progress were modelled to gain about 2% below this, and to lose up to 15% above.
        const MOST_DRAM_SHARE: f64 = 0.9;
        let footprint = Footprint::of(kernel);
        let estimator = Estimator::new(product, &footprint, chip, LARGE_SIZE);
        let usage = estimator.usage(tiling);
        let steps = estimator.workgroups(tiling) * estimator.tiles(tiling, GemmDim::Reduction);
        let multiply_us = chip.cycles_us(usage.step.peak_cycles(steps * tiling.waves() as f64, chip));
        Self {
            spare_registers: estimator.spare_registers(tiling, &usage),
            is_bound_by_multiplies: chip.dram_us(estimator.dram_bytes) < MOST_DRAM_SHARE * multiply_us,
        }
    }
}

/// A launch of the generic strategy that takes this many terms for each output.
pub(super) fn generic_us(chip: &Chip, terms: f64, dram_bytes: f64) -> f64 {
    Demand::Generic { terms, dram_bytes }.time_us(chip, &chip.costs)
}

/// A product on a chip, at the expected sizes.
pub(super) struct Estimator<'a> {
    pub product: &'a Product,
    pub footprint: &'a Footprint,
    pub chip: &'a Chip,
    /// The extent of each loop.
    pub extents: Vec<i64>,
    pub dram_bytes: f64,
    /// The part of `dram_bytes` that only each operand reads.
    pub operand_bytes: [f64; 2],
}

impl<'a> Estimator<'a> {
    pub fn new(product: &'a Product, footprint: &'a Footprint, chip: &'a Chip, size: i64) -> Self {
        let extents = product.loops.iter().map(|each| each.extent.at_size(size)).collect();
        let [first, second] = product.operands.each_ref().map(|operand| &operand.tensors);
        let operand_bytes = [(first, second), (second, first)]
            .map(|(own, other)| footprint.bytes_of(|it| own.contains(it) && !other.contains(it), size));
        Self { product, footprint, chip, extents, dram_bytes: footprint.dram_bytes(size), operand_bytes }
    }

    /// The tiles along the loops of a dimension.
    pub fn tiles(&self, tiling: &Tiling, dim: GemmDim) -> f64 {
        let loops =
            izip!(&self.product.loops, &self.extents, &tiling.tile).filter(|(each, ..)| each.dim == dim);
        loops.map(|(_, &extent, &size)| (extent as f64 / size as f64).ceil()).product()
    }

    pub fn workgroups(&self, tiling: &Tiling) -> f64 {
        GemmDim::PARALLEL.iter().map(|&dim| self.tiles(tiling, dim)).product()
    }

    /// A launch whose workgroups take all the steps of the reduction, or a slice of them each. Its usage may be exact
    /// or only sketched.
    pub fn demand(
        &self,
        tiling: &Tiling,
        usage: &Usage,
        slice_steps: Option<i64>,
        dram_bytes: f64,
    ) -> Demand {
        if !self.fits(tiling, usage) {
            return Demand::Fixed(f64::INFINITY);
        }
        let total_steps = self.tiles(tiling, GemmDim::Reduction);
        let steps = slice_steps.map_or(total_steps, |steps| total_steps.min(steps as f64));
        // A strided or sliced operand leaves much of its tensor unread.
        let fetches = self.workgroups(tiling) * total_steps * tiling.waves() as f64;
        let unread = izip!(self.operand_bytes, usage.fetched_bytes).map(|(all, each)| all - fetches * each);
        let dram_bytes = dram_bytes - unread.map(|bytes| bytes.max(0.0)).sum::<f64>();
        Demand::Tiled(demand::Tiled {
            step: usage.step,
            ends: usage.ends,
            multiplier: self.multiplier(tiling),
            steps,
            waves: tiling.waves() as f64,
            lds_buffers: tiling.lds_buffers,
            workgroups: self.workgroups(tiling) * (total_steps / steps).ceil(),
            residency: self.residency(tiling, usage),
            vector_cycles: self.vector_cycles(tiling),
            dram_bytes,
        })
    }

    /// The time of that launch. It is infinite if the tiling does not fit the chip.
    pub fn tiled_us(&self, tiling: &Tiling, usage: &Usage, slice_steps: Option<i64>, dram_bytes: f64) -> f64 {
        self.demand(tiling, usage, slice_steps, dram_bytes).hoped_us(self.chip)
    }

    /// See [`super::implement::Launch::registers_over`].
    pub fn registers_over(&self, tiling: &Tiling, usage: &Usage, slices: f64, used: i64) -> Option<i64> {
        let is_alone = self.waves_per_simd(tiling, used) == 1;
        let wanted = self
            .residency(tiling, usage)
            .most
            .min(self.workgroups(tiling) * slices / f64::from(self.chip.cores));
        (is_alone && self.resident_workgroups(tiling, usage, 1) < wanted)
            .then(|| used - self.registers_for(tiling, 2))
    }

    fn spare_registers(&self, tiling: &Tiling, usage: &Usage) -> usize {
        let per_core = (self.workgroups(tiling) / f64::from(self.chip.cores)).ceil();
        let resident = self.resident_workgroups(tiling, usage, self.waves_per_simd(tiling, usage.registers));
        if !self.fits(tiling, usage) || resident < per_core {
            return 0;
        }
        let waves = (per_core * tiling.waves() as f64 / f64::from(self.chip.simds_per_core)).ceil();
        let allowed = self.registers_for(tiling, waves as i64).min(usage.register_limit);
        (allowed - usage.registers - UNCOUNTED_REGISTERS).max(0) as usize
    }

    fn fits(&self, tiling: &Tiling, usage: &Usage) -> bool {
        usage.lds_bytes(tiling.lds_buffers) <= self.chip.lds_bytes.into()
            && usage.registers <= usage.register_limit
    }

    fn residency(&self, tiling: &Tiling, usage: &Usage) -> Residency {
        let registers = usage.registers_with(tiling.lds_buffers);
        let waves = |error: i64| self.waves_per_simd(tiling, registers + error);
        let doubt = if waves(UNCOUNTED_REGISTERS) < MANY_WAVES { UNCOUNTED_REGISTERS } else { 0 };
        Residency {
            most: self.resident_workgroups(tiling, usage, waves(-doubt)),
            fewest: self.resident_workgroups(tiling, usage, waves(doubt)),
            spare_registers: (self.registers_for(tiling, waves(-doubt)) - registers) as f64,
            is_checked: waves(doubt) == 1,
        }
    }

    /// How many workgroups a core holds at once, if its registers allow this many waves on each SIMD.
    fn resident_workgroups(&self, tiling: &Tiling, usage: &Usage, waves_per_simd: i64) -> f64 {
        let by_lds = i64::from(self.chip.lds_bytes_per_core) / usage.lds_bytes(tiling.lds_buffers).max(1);
        (waves_per_simd * i64::from(self.chip.simds_per_core) / tiling.waves()).min(by_lds).max(1) as f64
    }

    fn waves_per_simd(&self, tiling: &Tiling, registers: i64) -> i64 {
        let allocated = round_up(registers.max(1), self.register_granule(tiling));
        (self.register_file(tiling) / allocated).clamp(1, self.chip.max_waves_per_simd.into())
    }

    /// The most registers with which a SIMD holds this many waves.
    fn registers_for(&self, tiling: &Tiling, waves: i64) -> i64 {
        let granule = self.register_granule(tiling);
        self.register_file(tiling) / waves.max(1) / granule * granule
    }

    fn register_granule(&self, tiling: &Tiling) -> i64 {
        self.register_file(tiling) / Chip::REGISTER_BLOCKS
    }

    fn register_file(&self, tiling: &Tiling) -> i64 {
        i64::from(self.chip.vgprs_per_simd * self.chip.wave_sizes[0]) / tiling.wave_size
    }
}
