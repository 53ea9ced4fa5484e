//! What the compiler knows of each GPU. The rows come from `chips.td`.
//!
//! Chips differ only by these figures: no other module matches on a chip's name.

mod costs;
mod target;

use std::hash::{Hash, Hasher};

use rcc_runtime::ElementType;

pub use costs::Costs;
pub use target::Target;

#[allow(clippy::approx_constant, reason = "a fitted constant may happen to be 3.14")]
pub(crate) static CHIPS: &[Chip] = include!(concat!(env!("OUT_DIR"), "/chips.rs"));

/// The shares of the peak clock and bandwidth that gfx1100 sustains. For other chips, the fitted costs make
/// up the difference.
const SUSTAINED_CLOCK_SHARE: f64 = 0.92;
const SUSTAINED_DRAM_SHARE: f64 = 0.85;

/// One GPU architecture, such as gfx1100. The figures from `cores` on serve only to estimate cost.
#[derive(Debug)]
pub(crate) struct Chip {
    pub name: &'static str,
    pub family: &'static str,
    /// The products with this chip, in lower case without spaces. The figures below are those of the first.
    pub products: &'static [&'static str],
    /// The wave sizes that the chip supports, with the default first.
    pub wave_sizes: &'static [u32],
    /// The most LDS that one workgroup may use.
    pub lds_bytes: u32,
    /// A core runs whole workgroups: it is a compute unit, since RDNA kernels run in CU mode.
    pub cores: u32,
    pub simds_per_core: u32,
    pub lds_bytes_per_core: u32,
    /// The vector registers that the waves of one SIMD share, each as wide as the default wave.
    pub vgprs_per_simd: u32,
    /// The most vector registers that one wave may use.
    pub max_vgprs: u32,
    pub max_waves_per_simd: u32,
    /// The f32 multiply-adds that one SIMD does in a cycle at best.
    pub fma_lanes_per_cycle: u32,
    pub clock_mhz: u32,
    pub dram_gb_per_s: u32,
    /// The size of L2.
    pub cache_kib: u32,
    /// Workgroups go to this many dies in turn, and each die has its own part of L2.
    pub dies: u32,
    /// LDS serves a 128-bit read to two quads (groups of four lanes) at a time. This lists the first eight
    /// quads in the order in which they are served.
    pub wide_read_quads: &'static [usize],
    /// Whether one instruction rounds f32s to bf16.
    pub rounds_to_bf16: bool,
    pub hazards: &'static [Hazard],
    /// Matrix instructions, then dot products, then FMAs.
    pub multiply_steps: &'static [MultiplyStep],
    pub costs: Costs,
    /// The name of the record in `costs.td` that `costs` comes from.
    pub costs_name: &'static str,
}

impl PartialEq for Chip {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Chip {}

impl Hash for Chip {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// A hazard that LLVM 22 does not avoid.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Hazard {
    /// A dual-issue pair whose two first sources, or two second sources, are registers of one parity may read
    /// one of them before an earlier VALU instruction has written it (llvm-project PR 220348).
    VopdParity,
    /// A pair may read the result of a cross-lane instruction too soon (ROCm/aotriton issue 183). It was seen
    /// on gfx1150, but its cause is unknown, so the whole generation is taken to have it.
    VopdAfterDpp,
    /// A buffer store of more than 64 bits needs a wait state before a VALU instruction overwrites its data,
    /// even where its offset is an SGPR (llvm-project PR 197267).
    WideStore,
    /// `v_pk_fma_f32` with `op_sel` sometimes loses a product (ROCm/rocMLIR PR 2459).
    PackedFmaOpSel,
    /// The chip needs the wait states that its ISA guide lists, and LLVM may miss some where a branch skips a
    /// few instructions.
    Shortcut,
}

/// One instruction that computes `C += A * B`, with A of m x k and B of k x n, in the chip's default
/// wave size. A matrix unit does it once for the wave; the others do it once in every lane.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct MultiplyStep {
    /// The name as `mma_kind` or `dot_kind` spells it, such as `wmma_f32_16x16x16_f16` or `dot4_i32_u8`.
    pub name: &'static str,
    pub unit: Unit,
    pub operand: ElementType,
    /// The type of B. It differs from A's only where both are 8-bit floats.
    pub second_operand: ElementType,
    pub accumulator: ElementType,
    pub signs: Signs,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    /// The cycles for which the instruction occupies a SIMD.
    pub cycles: u32,
    /// The elements of A, and of B, that each lane supplies. On a matrix unit, a lane supplies row
    /// `lane % m` of A and column `lane % n` of B. Where that is less than k, the groups of n lanes
    /// share k out, in the same way for both operands.
    pub operand_elements: u32,
    /// The LLVM intrinsic, for steps that MLIR has no op for. A dot product's takes A, B, C and a flag to
    /// clamp. An 8-bit float product's takes A, B, C and the `settings`.
    pub intrinsic: Option<&'static str>,
    pub settings: &'static [i64],
    /// The layout of a matrix unit's result. Element i of a lane is in column `lane % n` and row
    /// `(i / row_run) * row_run * (wave_size / n) + (lane / n) * row_run + i % row_run`.
    pub row_run: u32,
    /// How many such steps one packed instruction can do in the same time.
    pub at_once: u32,
    /// The elements along k that a lane gets from one transposing read of LDS, or 0 if there is no such read.
    pub transposed_depth: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Unit {
    Wmma,
    Mfma,
    Dot,
    Fma,
}

/// How a step reads integer operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Signs {
    /// Each operand may be signed or unsigned, or the operands are floats.
    Any,
    BothSigned,
    BothUnsigned,
}

impl MultiplyStep {
    pub fn is_matrix(&self) -> bool {
        matches!(self.unit, Unit::Wmma | Unit::Mfma)
    }

    /// How many of a lane's elements one read of LDS takes.
    pub fn pack(&self, element: ElementType) -> i64 {
        i64::from(self.operand_elements).min(16 / element.bytes() as i64)
    }
}

impl Chip {
    /// A SIMD gives its registers to waves in this many equal blocks.
    pub const REGISTER_BLOCKS: i64 = 64;

    pub fn cycles_us(&self, cycles: f64) -> f64 {
        cycles / (f64::from(self.clock_mhz) * SUSTAINED_CLOCK_SHARE)
    }

    pub fn dram_us(&self, bytes: f64) -> f64 {
        bytes / (f64::from(self.dram_gb_per_s) * 1e3 * SUSTAINED_DRAM_SHARE)
    }

    pub fn has(&self, hazard: Hazard) -> bool {
        self.hazards.contains(&hazard)
    }

    /// The name of an 8-bit float in the chip's instructions, if the chip supports it. A chip can convert
    /// just the formats that it can multiply.
    pub fn name_of(&self, element: ElementType) -> Option<&'static str> {
        let is_own = |step: &&MultiplyStep| [step.operand, step.second_operand] == [element; 2];
        self.multiply_steps.iter().find(is_own)?.name.rsplit('_').next().filter(|_| element.is_small_float())
    }

    /// The last word of a raw buffer's descriptor: a 32-bit format, and on RDNA, whose default wave has
    /// 32 lanes, also resource level 1 and the range check that compares plain offsets.
    pub fn buffer_flags(&self) -> i64 {
        let format = 7 << 12 | 4 << 15;
        if self.wave_sizes[0] == 32 { format | 1 << 24 | 3 << 28 } else { format }
    }

    /// The most f16 operations that one core does in a cycle.
    pub fn f16_flops_per_core_cycle(&self) -> u32 {
        let products = |step: &MultiplyStep| match step.is_matrix() {
            true => step.m * step.n * step.k,
            false => step.k * self.wave_sizes[0],
        };
        let steps = self.multiply_steps.iter().filter(|step| step.operand == ElementType::F16);
        steps.map(|step| 2 * self.simds_per_core * products(step) / step.cycles).max().unwrap_or(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn peak_f16_rates_match_the_data_sheets() {
        for (name, teraflops) in
            [("gfx90a", 181), ("gfx942", 1307), ("gfx950", 2517), ("gfx1100", 123), ("gfx1201", 195)]
        {
            let chip = name.parse::<Target>().unwrap().0;
            let megaflops = chip.f16_flops_per_core_cycle() * chip.cores * chip.clock_mhz;
            assert_eq!((megaflops + 500_000) / 1_000_000, teraflops, "{name}");
        }
    }
}
