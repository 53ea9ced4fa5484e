//! How long one core takes over its share of the workgroups.
//!
//! It is the greater of what its busiest unit needs and of one workgroup's chain of latencies, with a soft
//! corner between them.

use super::usage::{Load, Usage};
use crate::chip::Chip;
use crate::config::schedule::Tiling;

/// A workgroup's wait for its first loads and its last stores.
const ENDS_CYCLES: f64 = 1250.0;
/// What a step waits for barriers and for its first reads of LDS.
const STEP_CYCLES: f64 = 215.0;
/// With two buffers, loads have a whole step to arrive, so it takes at least this long.
const LOAD_CYCLES: f64 = 465.0;
/// With one, this share of their time in L2 shows.
const UNHIDDEN_SHARE: f64 = 0.2;
/// Passing sums between waves: two barriers, and a store and a read of each.
const EXCHANGE_CYCLES: f64 = 660.0;
const EXCHANGED_BYTES_PER_CYCLE: f64 = 56.0;
/// How much of the time of its other instructions no wave uses the SIMD.
const ISSUE_SHARE: f64 = 0.17;
/// How much of the time of LDS and of L2 its waves spend waiting for them.
const LDS_SHARE: f64 = 0.7;
const L2_SHARE: f64 = 0.82;
/// How much of its work the last workgroup on a core does alone.
const TAIL_SHARE: f64 = 0.58;
/// The first workgroups all load at once and the last all store, with nothing to multiply for this share of that.
const BURST_SHARE: f64 = 0.29;

/// One core, running workgroups that each take `steps` steps.
pub(super) struct Core<'a> {
    pub chip: &'a Chip,
    pub tiling: &'a Tiling,
    pub usage: &'a Usage,
    pub steps: f64,
}

impl Core<'_> {
    /// The time for `workgroups`, of which it holds `resident` at once.
    pub fn cycles(&self, workgroups: f64, resident: f64) -> f64 {
        let (chain, together) = (self.chain_cycles(), resident.min(workgroups));
        // Workgroups drift apart, so each is replaced as it ends, and the last has no other to fill its waits.
        let each = self.round_cycles(together, chain) / together;
        let tail = (self.round_cycles(1.0, chain) - each).max(0.0) * TAIL_SHARE;
        let burst = together * self.tiling.waves() as f64 * (self.usage.step.l2 + self.usage.epilogue.l2);
        workgroups * each + tail + BURST_SHARE * burst
    }

    /// The time for `workgroups` that start together, and would each take `chain` cycles alone.
    fn round_cycles(&self, workgroups: f64, chain: f64) -> f64 {
        let Usage { step, epilogue, .. } = self.usage;
        let waves = workgroups * self.tiling.waves() as f64;
        let of_wave = |unit: fn(&Load) -> f64| self.steps * unit(step) + unit(epilogue);
        let simd = self.on_one_simd(waves) * of_wave(|it| it.simd + ISSUE_SHARE * it.other);
        let lds = waves * of_wave(|it| it.lds);
        // A wave waits for its SIMD and for LDS, so those overlap worse than the caches do. It waits more
        // often between FMAs than between matrix instructions.
        let waits = [simd, LDS_SHARE * lds, chain];
        let waiting = if self.tiling.multiply.is_matrix() { norm::<3>(&waits) } else { norm::<2>(&waits) };
        greatest([waiting, waves * of_wave(|it| it.memory), L2_SHARE * waves * of_wave(|it| it.l2)])
    }

    /// One workgroup's chain of latencies. With one buffer it copies and multiplies in turn.
    fn chain_cycles(&self) -> f64 {
        let Usage { step, lds_store_cycles, exchange_bytes, .. } = self.usage;
        let waves = self.tiling.waves() as f64;
        let multiplying = greatest([
            self.on_one_simd(waves) * step.simd
                + self.idle_cycles() * (step.other + UNHIDDEN_SHARE * step.lds),
            waves * step.lds,
            // The next step's loads are all issued in the first half.
            2.0 * waves * step.memory,
        ]);
        let each_step = match self.tiling.lds_buffers {
            1 => multiplying + waves * (lds_store_cycles + UNHIDDEN_SHARE * step.l2),
            _ => greatest([multiplying, LOAD_CYCLES]),
        };
        let exchanging = match exchange_bytes {
            0 => 0.0,
            bytes => EXCHANGE_CYCLES + *bytes as f64 / EXCHANGED_BYTES_PER_CYCLE,
        };
        ENDS_CYCLES + waves * step.l2 + self.steps * (each_step + STEP_CYCLES) + exchanging
    }

    /// Those after each instruction of a wave, which only another wave can fill. A wave of 64 lanes issues every fourth.
    fn idle_cycles(&self) -> f64 {
        if self.chip.wave_sizes[0] == 64 { 3.0 } else { 0.0 }
    }

    fn on_one_simd(&self, waves: f64) -> f64 {
        (waves / f64::from(self.chip.simds_per_core)).ceil()
    }
}

/// A little more than the greatest, the more so the closer the others are: overlap is never perfect.
pub(super) fn greatest<const N: usize>(times: [f64; N]) -> f64 {
    norm::<4>(&times.map(|time| time * time)).sqrt()
}

/// The lower the power, the softer the corner.
pub(super) fn norm<const POWER: i32>(times: &[f64]) -> f64 {
    times.iter().map(|time| time.powi(POWER)).sum::<f64>().powf(1.0 / f64::from(POWER))
}
