//! Counts what a tiling asks of a core: registers, LDS, and each unit's cycles for one wave.

use num_integer::{div_ceil, gcd};

use super::Estimator;
use crate::chip::Unit;
use crate::config::layout::{FILL_BYTES, Staging, Work, instructions_for};
use crate::config::product::GemmDim;
use crate::config::schedule::{Reads, Tiling};
use crate::ir::Element;

/// Of the 256 that an instruction can name. The count here is an estimate, and a spill costs far more.
const MAX_REGISTERS: i64 = 236;
/// Registers for addresses, masks and temporaries.
const SPARE_REGISTERS: i64 = 12;
/// A core's share of the L2 cache.
const L2_BYTES_PER_CYCLE: f64 = 32.0;
/// The rest of a step's tiles are still in L0 from the step before.
const FETCHED_SHARE: f64 = 0.8;
/// Besides its copy and its multiplies: what a step spends on its counter and descriptors, and a wave on
/// finding its tile.
const STEP_VECTOR_OPS: f64 = 4.0;
const STEP_SCALAR_OPS: f64 = 20.0;
const START_VECTOR_OPS: f64 = 40.0;

/// A matrix unit idles for 2 cycles in every 34.
const MATRIX_SLOWDOWN: f64 = 1.06;
/// A wide wave's FMAs read more operands than the register banks can supply.
const WIDE_WAVE_SLOWDOWN: f64 = 1.45;

/// What a tiling needs, whatever its buffers.
#[derive(Clone, Copy)]
pub(in crate::config) struct Usage {
    pub registers: i64,
    pub register_limit: i64,
    buffer_bytes: i64,
    pub(super) exchange_bytes: i64,
    pub(super) lds_store_cycles: f64,
    pub(super) step: Load,
    pub(super) epilogue: Load,
}

/// The cycles for which one wave keeps each unit busy.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    pub(super) simd: f64,
    pub(super) lds: f64,
    /// The core's own cache, which looks up one line a cycle.
    pub(super) memory: f64,
    pub(super) l2: f64,
    /// Instructions that take the wave's time but leave the SIMD to others.
    pub(super) other: f64,
}

impl Usage {
    pub fn lds_bytes(&self, buffers: i64) -> i64 {
        (self.buffer_bytes * buffers).max(self.exchange_bytes)
    }
}

impl Estimator<'_> {
    pub fn usage(&self, tiling: &Tiling) -> Usage {
        let plans = [0, 1].map(|n| Staging::plan(self.product, n, tiling));
        self.usage_with(tiling, plans.map(|plan| (plan.work, plan.bytes())))
    }

    /// The usage if LDS had no bank conflicts, which is quicker to compute.
    pub fn sketched_usage(&self, tiling: &Tiling) -> Usage {
        self.usage_with(tiling, [0, 1].map(|n| Staging::sketch(self.product, n, tiling)))
    }

    /// The usage if both operands could be copied with 128-bit instructions, which is quicker still.
    pub fn ideal_usage(&self, tiling: &Tiling) -> Usage {
        let bytes = self.product.operands.each_ref().map(|operand| {
            operand.axes.iter().map(|axis| axis.span(&tiling.tile)).product::<i64>()
                * self.product.element.bytes() as i64
        });
        let work = |bytes: i64| {
            let loads = bytes as f64 / 16.0 / tiling.threads() as f64;
            let lines = loads * tiling.wave_size as f64 / 4.0;
            Work {
                loads,
                lines,
                fetched_bytes: bytes as f64 / tiling.waves() as f64,
                lds_stores: loads,
                lds_dwords: loads * 4.0,
                lds_conflicts: 0.0,
                vector_ops: loads * 2.0,
                setup_ops: loads * 8.0,
                registers: loads * 5.0,
            }
        };
        self.usage_with(tiling, bytes.map(|bytes| (work(bytes), bytes)))
    }

    /// `copies` has the work of copying each operand, and its bytes in LDS.
    fn usage_with(&self, tiling: &Tiling, copies: [(Work, i64); 2]) -> Usage {
        let copy = copies[0].0 + copies[1].0;
        let reads = [GemmDim::Rows, GemmDim::Columns].map(|dim| Reads::of(self.product, tiling, dim));
        let reads = reads[0] + reads[1];
        let sums = tiling.multiplies(self.product).iter().product::<i64>();
        let outputs = (sums * tiling.results_per_thread()) as f64;
        let depth = tiling.repeats(self.product, GemmDim::Reduction) as f64;

        let lds_store_cycles = (copy.lds_dwords + copy.lds_stores) * tiling.lds_cycles_per_dword();
        let vector_ops = depth * reads.conversions + copy.vector_ops + STEP_VECTOR_OPS;
        let step = Load {
            simd: depth * sums as f64 * self.multiply_cycles(tiling)
                + vector_ops * self.vector_cycles(tiling),
            lds: depth * reads.dwords * tiling.lds_cycles_per_dword() + lds_store_cycles + copy.lds_conflicts,
            memory: copy.lines.max(2.0 * copy.loads),
            l2: FETCHED_SHARE * copy.fetched_bytes / L2_BYTES_PER_CYCLE,
            other: depth * reads.instructions + copy.lds_stores + 2.0 * copy.loads + STEP_SCALAR_OPS,
        };
        let sum_registers = outputs * self.product.accumulator.bytes() as f64 / 4.0;
        let read_registers = reads.registers * if tiling.reads_ahead(self.product) { 2.0 } else { 1.0 };
        let waves_per_simd = div_ceil(tiling.waves(), self.chip.simds_per_core.into());
        Usage {
            registers: (sum_registers + read_registers + reads.conversions + copy.registers) as i64
                + SPARE_REGISTERS,
            register_limit: (self.register_file(tiling) / waves_per_simd).min(MAX_REGISTERS),
            buffer_bytes: copies[0].1 + copies[1].1,
            exchange_bytes: tiling.exchange_bytes(self.product),
            lds_store_cycles,
            step,
            epilogue: self.epilogue(tiling, outputs, &copy),
        }
    }

    /// All that a wave does outside its steps, when each thread has this many outputs.
    fn epilogue(&self, tiling: &Tiling, outputs: f64, copy: &Work) -> Load {
        let (added, outputs) = (outputs, outputs / tiling.depth_workers() as f64);
        let stores = outputs / self.store_run(tiling);
        let addressing = 4.0 * stores + copy.setup_ops + START_VECTOR_OPS;
        let lines = stores * self.lines_per_store(tiling);
        Load {
            simd: (added + outputs * self.footprint.epilogue_ops + addressing) * self.vector_cycles(tiling),
            memory: lines,
            l2: lines * FILL_BYTES / L2_BYTES_PER_CYCLE,
            ..Load::default()
        }
    }

    /// The outputs that one store instruction writes.
    fn store_run(&self, tiling: &Tiling) -> f64 {
        let product = self.product;
        let Some(dim) = product.fastest_dim(&GemmDim::PARALLEL) else { return 1.0 };
        let owned = match (tiling.multiply.is_matrix(), dim) {
            (true, GemmDim::Rows) => tiling.row_run(product),
            (true, _) => 1,
            (false, _) => tiling.run(product, dim),
        };
        let mut contiguous = 1;
        for number in product.loops_of(dim).into_iter().rev() {
            let factor = product.loops[number].extent.divisor();
            contiguous *= gcd(factor, tiling.tile[number]);
            if factor != tiling.tile[number] {
                break;
            }
        }
        let run = gcd(contiguous, owned);
        run as f64 / instructions_for(run * self.footprint.output_bytes as i64).max(1) as f64
    }

    fn lines_per_store(&self, tiling: &Tiling) -> f64 {
        match self.product.fastest_dim(&GemmDim::PARALLEL) {
            Some(GemmDim::Rows) if tiling.multiply.is_matrix() => tiling.multiply.n.into(),
            _ => tiling.wave_size as f64 / 4.0,
        }
    }

    fn multiply_cycles(&self, tiling: &Tiling) -> f64 {
        let cycles = f64::from(tiling.multiply.cycles) * self.wave_passes(tiling);
        if tiling.multiply.is_matrix() {
            return cycles * MATRIX_SLOWDOWN;
        }
        let can_double = tiling.multiply.unit == Unit::Fma && tiling.multiply.accumulator == Element::F32;
        let doubled = tiling.wave_size as f64 / f64::from(self.chip.fma_lanes_per_cycle);
        if !can_double {
            cycles
        } else if self.wave_passes(tiling) > 1.0 {
            doubled * WIDE_WAVE_SLOWDOWN
        } else {
            doubled + (cycles - doubled) * self.unpaired_share(tiling)
        }
    }

    /// The FMAs that miss dual issue, as modelled on gfx1100. A pair's operands must be in different
    /// register banks, and a window's stride leaves some of the four unused.
    fn unpaired_share(&self, tiling: &Tiling) -> f64 {
        let windows =
            [GemmDim::Rows, GemmDim::Columns].into_iter().filter_map(|dim| self.product.fastest_window(dim));
        match windows.map(|(stride, _)| gcd(stride, 4)).max() {
            Some(4) => 0.7,
            _ if tiling.paired_dim(self.product).is_none() => 0.25,
            Some(2) => 0.07,
            _ => 0.0,
        }
    }

    /// For how long an ordinary vector instruction occupies a SIMD.
    fn vector_cycles(&self, tiling: &Tiling) -> f64 {
        let fmas = self.chip.multiply_steps.iter().filter(|step| step.unit == Unit::Fma);
        f64::from(fmas.map(|step| step.cycles).min().unwrap_or(1)) * self.wave_passes(tiling)
    }

    fn wave_passes(&self, tiling: &Tiling) -> f64 {
        tiling.wave_size as f64 / f64::from(self.chip.wave_sizes[0])
    }
}
