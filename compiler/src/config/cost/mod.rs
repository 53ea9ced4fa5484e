//! Estimates a launch's time from the chip's table.
//!
//! The estimate only ranks tilings; it is never reported as a result. Its cycle counts and shares, here and
//! in `core`, are fitted to the modelled times of about 23 schedules each of 44 convolutions on gfx1100.

mod attention;
mod core;
mod usage;

use itertools::{Itertools, chain, izip};

pub(super) use usage::Usage;

use self::core::{Core, norm};
use super::layout::round_up;
use super::product::{GemmDim, Product};
use super::schedule::Tiling;
use crate::chip::Chip;
use crate::ir::{Kernel, Node, Opcode, Scalar, TensorType};

const LAUNCH_US: f64 = 3.0;
const SUSTAINED_CLOCK_SHARE: f64 = 0.92;
const SUSTAINED_DRAM_SHARE: f64 = 0.85;

/// A launch's first, cold loads.
const START_CYCLES: f64 = 1400.0;
/// What a generic launch takes besides its traffic, and then for each term.
const GENERIC_CYCLES: f64 = 3600.0;
const TERM_CYCLES: f64 = 16.0;

/// Waves get their registers in multiples of this.
const REGISTER_GRANULE: i64 = 24;

/// A dynamic size at which a kernel fills the chip.
const LARGE_SIZE: i64 = 256;

/// What a kernel does besides multiplying.
#[derive(Clone)]
pub(super) struct Footprint {
    /// Those that it reads or writes.
    tensors: Vec<TensorType>,
    /// Instructions for each output, besides its store.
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
                .map(|tensor| kernel.tensors[tensor].clone())
                .collect_vec(),
            epilogue_ops: epilogue.unique().map(|node| vector_ops(&node)).sum(),
            output_bytes: stored.map(|value| value.element().bytes() as f64).sum(),
        }
    }

    pub fn dram_bytes(&self, size: i64) -> f64 {
        self.tensors.iter().map(|ty| ty.shape[0].at_size(size) as f64 * ty.element.bytes() as f64).sum()
    }
}

/// About how many instructions a node takes for each element, where many are paired, packed or folded into the next.
fn vector_ops(node: &Scalar) -> f64 {
    match node.node() {
        Node::Op(Opcode::ExtF | Opcode::NegF, _) => 0.0,
        Node::Op(opcode, _) if opcode.is_function() || *opcode == Opcode::DivF => 4.0,
        Node::Op(..) => 0.6,
        Node::Load { .. } => 0.2,
        _ => 0.0,
    }
}

impl Tiling {
    /// The registers that a kernel could hold besides its own, with all its workgroups on the chip at once.
    /// There are none if they come in rounds.
    pub fn spare_registers(&self, kernel: &Kernel, product: &Product, chip: &Chip) -> usize {
        let footprint = Footprint::of(kernel);
        let estimator = Estimator::new(product, &footprint, chip, LARGE_SIZE);
        let (usage, per_core) =
            (estimator.usage(self), (estimator.workgroups(self) / f64::from(chip.cores)).ceil());
        if estimator.resident_workgroups(self, &usage).is_none_or(|resident| resident < per_core) {
            return 0;
        }
        let waves = (per_core * self.waves() as f64 / f64::from(chip.simds_per_core)).ceil();
        let allowed =
            estimator.register_file(self) / (waves as i64).max(1) / REGISTER_GRANULE * REGISTER_GRANULE;
        (allowed.min(usage.register_limit) - usage.registers - REGISTER_GRANULE / 3).max(0) as usize
    }
}

/// A launch of the generic strategy that takes this many terms for each output.
pub(super) fn generic_us(chip: &Chip, terms: f64, dram_bytes: f64) -> f64 {
    LAUNCH_US + cycles_us(chip, GENERIC_CYCLES + TERM_CYCLES * terms) + dram_us(chip, dram_bytes)
}

fn cycles_us(chip: &Chip, cycles: f64) -> f64 {
    cycles / (f64::from(chip.clock_mhz) * SUSTAINED_CLOCK_SHARE)
}

fn dram_us(chip: &Chip, bytes: f64) -> f64 {
    bytes / (f64::from(chip.dram_gb_per_s) * 1e3 * SUSTAINED_DRAM_SHARE)
}

/// A product on a chip, at the expected sizes.
pub(super) struct Estimator<'a> {
    pub product: &'a Product,
    pub footprint: &'a Footprint,
    pub chip: &'a Chip,
    /// Of each loop.
    pub extents: Vec<i64>,
    pub dram_bytes: f64,
}

impl<'a> Estimator<'a> {
    pub fn new(product: &'a Product, footprint: &'a Footprint, chip: &'a Chip, size: i64) -> Self {
        let extents = product.loops.iter().map(|each| each.extent.at_size(size)).collect();
        Self { product, footprint, chip, extents, dram_bytes: footprint.dram_bytes(size) }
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

    /// A launch whose workgroups take all the steps of the reduction, or a slice of them each. It is infinite if
    /// the tiling does not fit the chip. Its usage may be exact or only sketched.
    pub fn tiled_us(&self, tiling: &Tiling, usage: &Usage, slice_steps: Option<i64>, dram_bytes: f64) -> f64 {
        let Some(resident) = self.resident_workgroups(tiling, usage) else { return f64::INFINITY };
        let (chip, total_steps) = (self.chip, self.tiles(tiling, GemmDim::Reduction));
        let steps = slice_steps.map_or(total_steps, |steps| total_steps.min(steps as f64));
        let per_core =
            (self.workgroups(tiling) * (total_steps / steps).ceil() / f64::from(chip.cores)).ceil();
        let cycles = Core { chip, tiling, usage, steps }.cycles(per_core, resident);
        LAUNCH_US
            + cycles_us(chip, START_CYCLES)
            + norm::<4>(&[cycles_us(chip, cycles), dram_us(chip, dram_bytes)])
    }

    /// How many workgroups a core holds at once, or `None` if not even one fits.
    fn resident_workgroups(&self, tiling: &Tiling, usage: &Usage) -> Option<f64> {
        let (chip, lds_bytes) = (self.chip, usage.lds_bytes(tiling.lds_buffers));
        if lds_bytes > chip.lds_bytes.into() || usage.registers > usage.register_limit {
            return None;
        }
        let waves_per_simd = self.register_file(tiling) / round_up(usage.registers, REGISTER_GRANULE);
        let waves = waves_per_simd.clamp(1, chip.max_waves_per_simd.into()) * i64::from(chip.simds_per_core);
        let by_lds = i64::from(chip.lds_bytes_per_core) / lds_bytes.max(1);
        Some((waves / tiling.waves()).min(by_lds).max(1) as f64)
    }

    fn register_file(&self, tiling: &Tiling) -> i64 {
        i64::from(self.chip.vgprs_per_simd * self.chip.wave_sizes[0]) / tiling.wave_size
    }
}
