//! Counts what a tiling asks of a core: registers, LDS, and each unit's cycles for one wave.

use num_integer::{div_ceil, gcd};

use super::Estimator;
use super::demand::Multiplier;
use crate::chip::{Chip, Unit};
use crate::config::layout::{Staging, Work};
use crate::config::product::GemmDim;
use crate::config::schedule::{Feed, Gathering, Reads, Tiling};
use crate::ir::Element;

/// An instruction can name 256 registers. The limit is lower because the count is an estimate, and a spill is costly.
const MAX_REGISTERS: i64 = 240;
/// A second buffer needs addresses of its own.
const REGISTERS_PER_BUFFER: i64 = 4;

/// What a tiling needs, whatever its buffers.
#[derive(Clone, Copy)]
pub(in crate::config) struct Usage {
    pub registers: i64,
    pub register_limit: i64,
    buffer_bytes: i64,
    /// Each operand's part of [`Step::fetched_bytes`].
    pub(super) fetched_bytes: [f64; 2],
    pub(super) exchange_bytes: i64,
    pub(super) step: Step,
    pub(super) ends: Ends,
}

/// What one wave does in one step.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    /// The time of its multiply steps at the peak rate.
    pub multiply_cycles: f64,
    /// The further cycles that FMAs take where they miss dual issue.
    pub unpaired_cycles: f64,
    /// The part of `multiply_cycles` in which FMAs or dot products read a window.
    pub window_cycles: f64,
    pub vector_ops: f64,
    /// These three are as in [`Work`].
    pub masks: f64,
    pub divisions: f64,
    pub scalar_divisions: f64,
    pub lds_instructions: f64,
    pub lds_read_cycles: f64,
    pub lds_store_cycles: f64,
    pub conflict_cycles: f64,
    /// The groups of reads from LDS that are not issued ahead of their use, and their part of `lds_read_cycles`.
    pub late_reads: f64,
    pub late_read_cycles: f64,
    pub loads: f64,
    /// The cache lines that the loads touch.
    pub lines: f64,
    pub fetched_bytes: f64,
    /// The part of `fetched_bytes` that is not used in this step.
    pub unused_bytes: f64,
    /// The bytes that the fetched cache lines hold besides `fetched_bytes`.
    pub spare_bytes: f64,
    pub multiplies: f64,
}

/// What one wave does before and after its steps.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ends {
    pub setup_ops: f64,
    pub sums: f64,
    /// The rounds in which sums pass through LDS, and the cycles of LDS for them all.
    pub exchanges: f64,
    pub exchange_cycles: f64,
    pub epilogue_ops: f64,
    pub stores: f64,
    pub stored_lines: f64,
}

impl Step {
    /// The time of `count` such steps, if every SIMD of the chip multiplies at its peak rate.
    pub fn peak_cycles(&self, count: f64, chip: &Chip) -> f64 {
        count * self.multiply_cycles / f64::from(chip.cores * chip.simds_per_core)
    }
}

impl Usage {
    pub fn registers_with(&self, buffers: i64) -> i64 {
        self.registers + REGISTERS_PER_BUFFER * (buffers - 1)
    }

    pub fn lds_bytes(&self, buffers: i64) -> i64 {
        (self.buffer_bytes * buffers).max(self.exchange_bytes)
    }
}

impl Estimator<'_> {
    pub fn usage(&self, tiling: &Tiling) -> Usage {
        let plans = [0, 1].map(|n| Staging::plan(self.product, n, tiling));
        let mut usage = self.usage_with(tiling, plans.map(|plan| (plan.work, plan.bytes())));
        usage.ends.stored_lines = usage.ends.stores * self.lines_per_store(tiling);
        usage
    }

    /// The usage if LDS had no bank conflicts and the stores were usual ones, which is quicker to compute.
    pub fn sketched_usage(&self, tiling: &Tiling) -> Usage {
        self.usage_with(tiling, [0, 1].map(|n| Staging::sketch(self.product, n, tiling)))
    }

    /// The usage if both operands could be copied with 128-bit instructions, which is quicker still.
    pub fn ideal_usage(&self, tiling: &Tiling) -> Usage {
        let bytes = tiling.unpadded_bytes(self.product);
        let work = |bytes: i64, prologue_ops: f64| {
            let loads = bytes as f64 / 16.0 / tiling.threads() as f64;
            let lines = loads * tiling.wave_size as f64 / 4.0;
            Work {
                loads,
                lines,
                fetched_bytes: bytes as f64 / tiling.waves() as f64,
                line_bytes: bytes as f64 / tiling.waves() as f64,
                lds_stores: loads,
                lds_dwords: loads * 4.0,
                lds_conflicts: 0.0,
                vector_ops: loads * (2.0 + prologue_ops * 16.0 / self.product.element.bytes() as f64),
                masks: 0.0,
                divisions: 0.0,
                scalar_divisions: 0.0,
                setup_ops: loads * 8.0,
                registers: loads * 4.0,
                mask_registers: loads,
            }
        };
        self.usage_with(
            tiling,
            [0, 1].map(|n| (work(bytes[n], self.product.operands[n].prologue_ops), bytes[n])),
        )
    }

    /// `copies` has the work of copying each operand, and its bytes in LDS.
    fn usage_with(&self, tiling: &Tiling, copies: [(Work, i64); 2]) -> Usage {
        let copy = copies[0].0 + copies[1].0;
        let reads = [GemmDim::Rows, GemmDim::Columns].map(|dim| Reads::of(self.product, tiling, dim));
        let reads = reads[0] + reads[1];
        let sums = tiling.multiplies(self.product).iter().product::<i64>();
        let outputs = (sums * tiling.results_per_thread()) as f64;
        let depth = tiling.repeats(self.product, GemmDim::Reduction) as f64;

        let (peak_cycles, unpaired_cycles) = self.multiply_cycles(tiling);
        let multiplies = depth * sums as f64 * self.product.density();
        let multiply_cycles = multiplies * peak_cycles;
        let reads_window = !tiling.multiply.is_matrix() && tiling.depths_read_together(self.product) > 1;
        let groups = depth / tiling.depths_read_together(self.product) as f64;
        // Nothing is read ahead across the end of a loop.
        let late_reads = match tiling.feed(self.product) {
            Feed::Late => groups,
            _ => depth / tiling.unrolled_depths(self.product) as f64,
        };
        let lds_read_cycles = depth * reads.dwords * tiling.lds_cycles_per_dword();
        let used_bytes = tiling.unpadded_bytes(self.product).map(|bytes| bytes as f64).iter().sum::<f64>()
            / tiling.waves() as f64;
        let step = Step {
            multiply_cycles,
            unpaired_cycles: multiplies * unpaired_cycles,
            window_cycles: if reads_window { multiply_cycles } else { 0.0 },
            vector_ops: depth * reads.conversions + copy.vector_ops,
            masks: copy.masks,
            divisions: copy.divisions,
            scalar_divisions: copy.scalar_divisions,
            lds_instructions: depth * reads.instructions + copy.lds_stores,
            lds_read_cycles,
            lds_store_cycles: (copy.lds_dwords + copy.lds_stores) * tiling.lds_cycles_per_dword(),
            conflict_cycles: copy.lds_conflicts,
            late_reads,
            late_read_cycles: lds_read_cycles * late_reads / groups,
            loads: copy.loads,
            lines: copy.lines,
            fetched_bytes: copy.fetched_bytes,
            unused_bytes: (copy.fetched_bytes - used_bytes).max(0.0),
            spare_bytes: (copy.line_bytes - copy.fetched_bytes).max(0.0),
            multiplies,
        };
        let sum_registers = outputs * self.product.accumulator.bytes() as f64 / 4.0;
        // A matrix unit's sums may lie in the registers past those that an instruction can name.
        let apart = if tiling.multiply.is_matrix() {
            (sum_registers as i64).min(i64::from(self.chip.max_vgprs) - 256)
        } else {
            0
        };
        let waves_per_simd = div_ceil(tiling.waves(), self.chip.simds_per_core.into());
        Usage {
            registers: self.registers(tiling, sum_registers, &copy),
            register_limit: (self.register_file(tiling) / waves_per_simd).min(MAX_REGISTERS + apart),
            buffer_bytes: copies[0].1 + copies[1].1,
            fetched_bytes: copies.map(|(work, _)| work.fetched_bytes),
            exchange_bytes: tiling.exchange_bytes(self.product),
            step,
            ends: self.ends(tiling, outputs, &copy),
        }
    }

    /// About how many registers LLVM will use. The weights come from a regression on the kernels of random layers.
    fn registers(&self, tiling: &Tiling, sums: f64, copy: &Work) -> i64 {
        let (sum_weight, operand_weight) = match tiling.multiply.unit {
            Unit::Dot => (1.14, 0.85),
            _ => (1.0, 1.0),
        };
        let multiplying = sum_weight * sums + operand_weight * tiling.operand_registers(self.product);
        (multiplying + copy.registers + 0.3 * copy.mask_registers + 8.0) as i64
    }

    fn ends(&self, tiling: &Tiling, sums: f64, copy: &Work) -> Ends {
        let (exchanges, lds_dwords) = match Gathering::of(self.product, tiling) {
            Some(it) => (it.rounds() as f64, sums * (2.0 + 1.0 / it.run as f64)),
            None if tiling.depth_workers() > 1 => {
                (1.0, 2.0 * sums * (1.0 - 1.0 / tiling.depth_workers() as f64))
            }
            None => (0.0, 0.0),
        };
        let points = sums / (tiling.depth_workers() * self.product.sums_per_output()) as f64;
        let stores = points * self.stores_per_point(tiling);
        Ends {
            setup_ops: copy.setup_ops,
            sums,
            exchanges,
            exchange_cycles: lds_dwords * tiling.lds_cycles_per_dword(),
            epilogue_ops: points * self.footprint.epilogue_ops,
            stores,
            stored_lines: stores * self.usual_lines_per_store(tiling),
        }
    }

    /// Returns the cycles of one multiply step at the peak rate, and those that it loses by missing dual issue.
    fn multiply_cycles(&self, tiling: &Tiling) -> (f64, f64) {
        let cycles = f64::from(tiling.multiply.cycles) * self.wave_passes(tiling);
        let can_double = tiling.multiply.unit == Unit::Fma && tiling.multiply.accumulator == Element::F32;
        let doubled = tiling.wave_size as f64 / f64::from(self.chip.fma_lanes_per_cycle);
        match self.multiplier(tiling) {
            _ if !can_double => (cycles, 0.0),
            Multiplier::Wide => (doubled, 0.0),
            _ => (doubled, (cycles - doubled) * self.unpaired_share(tiling)),
        }
    }

    pub(super) fn multiplier(&self, tiling: &Tiling) -> Multiplier {
        match tiling.multiply.is_matrix() {
            true => Multiplier::Matrix,
            false if self.wave_passes(tiling) > 1.0 => Multiplier::Wide,
            false => Multiplier::Scalar,
        }
    }

    /// The FMAs that miss dual issue, as modelled on gfx1100. A pair's operands must be in different
    /// register banks, and a window's stride leaves some of the four unused.
    fn unpaired_share(&self, tiling: &Tiling) -> f64 {
        let windows =
            [GemmDim::Rows, GemmDim::Columns].into_iter().filter_map(|dim| self.product.fastest_window(dim));
        match windows.map(|(stride, _)| gcd(stride, 4)).max() {
            _ if tiling.multiply.at_once > 1 => f64::from(tiling.paired_dim(self.product).is_none()),
            Some(4) => 0.7,
            _ if tiling.paired_dim(self.product).is_none() => 0.25,
            _ if self.has_odd_rows(tiling) => 0.15,
            Some(2) => 0.07,
            _ => 0.0,
        }
    }

    /// Whether a thread has several rows of an odd length, across whose ends the pairs fall badly.
    fn has_odd_rows(&self, tiling: &Tiling) -> bool {
        [GemmDim::Rows, GemmDim::Columns].into_iter().filter(|&dim| self.product.has_window_along(dim)).any(
            |dim| {
                let row = self.product.fastest_loop(dim).map_or(1, |number| tiling.tile[number]);
                row % 2 == 1 && row < tiling.repeats(self.product, dim)
            },
        )
    }

    /// For how long an ordinary vector instruction occupies a SIMD.
    pub(super) fn vector_cycles(&self, tiling: &Tiling) -> f64 {
        let fmas = self.chip.multiply_steps.iter().filter(|step| step.unit == Unit::Fma);
        f64::from(fmas.map(|step| step.cycles).min().unwrap_or(1)) * self.wave_passes(tiling)
    }

    fn wave_passes(&self, tiling: &Tiling) -> f64 {
        tiling.wave_size as f64 / f64::from(self.chip.wave_sizes[0])
    }
}
