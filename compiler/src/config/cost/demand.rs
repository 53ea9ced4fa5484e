//! What a launch asks of the chip, in plain numbers, and how long that takes under some constants.
//!
//! A core's time is the greater of what its busiest unit needs and of one workgroup's chain of latencies, with a
//! soft corner between them.

use super::usage::{Ends, Step};
use crate::chip::{Chip, Costs};

/// A launch costs the same on every chip, as it does in the timing model.
pub(super) const LAUNCH_US: f64 = 3.0;
/// The bytes that the costs of L2 are given for.
const L2_UNIT_BYTES: f64 = 64.0;
/// A wait for loads ends with the slowest. About this many lines are in flight together.
const LINES_PER_WAIT: f64 = 8.0;
/// A wave's counter holds this many loads. It stalls at the next until the first has arrived.
const LOADS_IN_FLIGHT: f64 = 63.0;
/// The count of registers is often too high by this many.
const FAIR_RISK_REGISTERS: f64 = 4.0;

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "the search prices too many tilings to box each")]
pub(crate) enum Demand {
    Tiled(Tiled),
    Generic {
        terms: f64,
        dram_bytes: f64,
    },
    /// A time in microseconds, which no fitted constant changes. It is infinite if the launch must not run.
    Fixed(f64),
}

#[derive(Clone, Debug)]
pub(crate) struct Tiled {
    pub(super) step: Step,
    pub(super) ends: Ends,
    pub(super) multiplier: Multiplier,
    /// The steps and the waves of one workgroup.
    pub(super) steps: f64,
    pub(super) waves: f64,
    pub(super) lds_buffers: i64,
    pub(super) workgroups: f64,
    pub(super) residency: Residency,
    /// For how long an ordinary vector instruction occupies a SIMD.
    pub(super) vector_cycles: f64,
    pub(super) dram_bytes: f64,
}

/// The workgroups that a core holds at once. Only LLVM knows the registers exactly, so there may be two answers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Residency {
    pub most: f64,
    pub fewest: f64,
    /// How far the count of registers is below the greatest that allows `most`. It may be negative.
    pub spare_registers: f64,
    /// Whether the compiler would notice `fewest`, and take another schedule.
    pub is_checked: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Multiplier {
    Matrix,
    Scalar,
    /// FMAs in a wave of twice the default size.
    Wide,
}

impl Demand {
    /// The time by which the selector ranks a launch. It runs a fair risk for nothing, if a loss would be noticed.
    pub fn hoped_us(mut self, chip: &Chip) -> f64 {
        if let Self::Tiled(Tiled { residency, .. }) = &mut self
            && residency.is_checked
            && residency.spare_registers >= -FAIR_RISK_REGISTERS
        {
            residency.fewest = residency.most;
        }
        self.time_us(chip, &chip.costs)
    }

    pub fn time_us(&self, chip: &Chip, costs: &Costs) -> f64 {
        match self {
            Self::Tiled(tiled) => tiled.time_us(chip, costs),
            Self::Generic { terms, dram_bytes } => {
                LAUNCH_US
                    + chip.cycles_us(costs.generic_cycles + costs.term_cycles * terms)
                    + chip.dram_us(*dram_bytes)
            }
            Self::Fixed(time_us) => *time_us,
        }
    }
}

/// The cycles for which one wave keeps each unit busy.
struct Load {
    simd: f64,
    lds: f64,
    /// The core's own cache.
    memory: f64,
    l2: f64,
    /// Instructions that take the wave's time but leave the SIMD to others.
    other: f64,
}

impl Tiled {
    fn time_us(&self, chip: &Chip, costs: &Costs) -> f64 {
        let Residency { most, fewest, spare_registers, .. } = self.residency;
        let best_us = self.time_with(most, chip, costs);
        if fewest == most || fewest * f64::from(chip.cores) >= self.workgroups {
            return best_us;
        }
        let risk =
            (1.0 + libm::exp((spare_registers - costs.register_margin) / costs.register_spread)).recip();
        best_us + risk * (self.time_with(fewest, chip, costs) - best_us)
    }

    /// The time if a core holds `resident` workgroups at once.
    fn time_with(&self, resident: f64, chip: &Chip, costs: &Costs) -> f64 {
        let all_steps = self.workgroups * self.waves * self.steps;
        let fetched_bytes = all_steps * self.step.fetched_bytes;
        let outgrown = (1.0 - f64::from(chip.cache_kib) * 1024.0 / self.dram_bytes).max(0.0);
        let refetched =
            costs.refetch_share * fetched_bytes + costs.spare_share * all_steps * self.step.spare_bytes;
        let dram_us = chip.dram_us(costs.dram_weight * self.dram_bytes + outgrown * refetched);
        let peak_cycles = self.step.peak_cycles(all_steps, chip);
        let per_core = (self.workgroups / f64::from(chip.cores)).ceil();
        let step = self.step_load(costs, resident.min(per_core));
        let core = Core {
            tiled: self,
            costs,
            resident,
            simds: f64::from(chip.simds_per_core),
            ends: self.ends_load(costs, &step),
            step,
            cold_share: (LINES_PER_WAIT * self.dram_bytes / fetched_bytes).min(1.0),
            step_dram: dram_us / chip.cycles_us((per_core / resident).max(1.0) * self.steps),
        };
        let chain = core.chain_cycles();
        let least = greatest([core.busy_cycles(per_core, chain), core.transfer_cycles(per_core)]);
        let cycles = norm(costs.busy_corner, &[core.cycles(per_core, chain), least]);
        LAUNCH_US
            + chip.cycles_us(costs.start_cycles + costs.power_share * peak_cycles)
            + norm(costs.dram_corner, &[chip.cycles_us(cycles), dram_us])
    }

    fn vector_ops(&self, costs: &Costs) -> f64 {
        self.step.vector_ops + costs.mask_ops * self.step.masks + costs.division_ops * self.step.divisions
    }

    /// `together` workgroups share the core.
    fn step_load(&self, costs: &Costs, together: f64) -> Load {
        let step = &self.step;
        let kept_share =
            (1.0 + (together * self.waves * step.fetched_bytes / costs.l0_bytes).powi(2)).recip();
        let weight = match self.multiplier {
            Multiplier::Matrix => costs.matrix_weight,
            Multiplier::Scalar => costs.scalar_weight,
            Multiplier::Wide => costs.wide_weight,
        };
        let matrix_issues = if self.multiplier == Multiplier::Matrix {
            costs.matrix_issue_ops * step.multiplies
        } else {
            0.0
        };
        Load {
            simd: weight * step.multiply_cycles
                + costs.unpaired_weight * step.unpaired_cycles
                + costs.window_weight * step.window_cycles
                + (costs.vector_weight * self.vector_ops(costs) + costs.step_vector_ops) * self.vector_cycles,
            lds: step.lds_read_cycles
                + costs.lds_store_weight * step.lds_store_cycles
                + costs.conflict_weight * step.conflict_cycles,
            memory: greatest([
                costs.line_cycles * step.lines,
                costs.load_cycles * step.loads,
                costs.fill_cycles * step.fetched_bytes / L2_UNIT_BYTES,
            ]),
            l2: costs.l2_load_cycles * (step.fetched_bytes - kept_share * step.unused_bytes) / L2_UNIT_BYTES,
            other: step.lds_instructions
                + costs.load_issue_ops * step.loads
                + matrix_issues
                + costs.scalar_division_ops * step.scalar_divisions
                + costs.step_scalar_ops,
        }
    }

    fn ends_load(&self, costs: &Costs, step: &Load) -> Load {
        let ends = &self.ends;
        let ahead = costs.ahead_weight * (self.lds_buffers - 1) as f64;
        let vector_ops = costs.sum_ops * ends.sums
            + costs.epilogue_weight * ends.epilogue_ops
            + costs.store_ops * ends.stores
            + costs.setup_weight * ends.setup_ops
            + ahead * self.vector_ops(costs)
            + costs.start_vector_ops;
        Load {
            simd: vector_ops * self.vector_cycles,
            lds: ends.exchange_cycles + ahead * self.step.lds_store_cycles,
            memory: costs.store_line_cycles * ends.stored_lines + ahead * step.memory,
            l2: costs.l2_store_cycles * ends.stored_lines + ahead * step.l2,
            other: 0.0,
        }
    }
}

/// One core, running its share of the workgroups.
struct Core<'a> {
    tiled: &'a Tiled,
    costs: &'a Costs,
    resident: f64,
    simds: f64,
    step: Load,
    ends: Load,
    /// The share of its waits for loads that end with a line from DRAM.
    cold_share: f64,
    /// The cycles in DRAM for one step of all the workgroups that it holds. Each of them waits in that one queue.
    step_dram: f64,
}

impl Core<'_> {
    fn cycles(&self, workgroups: f64, chain: f64) -> f64 {
        let Self { tiled, costs, .. } = self;
        let together = self.resident.min(workgroups);
        // Workgroups drift apart, so each is replaced as it ends, and the last has no other to fill its waits.
        let each = self.round_cycles(together, chain, together == workgroups) / together;
        let tail = (self.round_cycles(1.0, chain, true) - each).max(0.0) * costs.tail_share;
        // Those that stay in step leave a last round that is not full, and so fills its waits worse.
        let left = workgroups % together;
        let partial =
            if left > 0.0 { (self.round_cycles(left, chain, true) - left * each).max(0.0) } else { 0.0 };
        let waves = workgroups * tiled.waves / self.simds;
        let uneven =
            if together < workgroups { (waves.ceil() - waves) * self.of_wave(|it| it.simd) } else { 0.0 };
        workgroups * each
            + tail
            + costs.partial_round_share * partial
            + costs.burst_share * self.burst_cycles(together)
            + costs.burst_dram_share * self.step_dram
            + costs.uneven_share * uneven
    }

    /// The time for which the SIMD with the most waves computes, and the waits that nothing else can fill. No
    /// overlap can make a core faster than that.
    fn busy_cycles(&self, workgroups: f64, chain: f64) -> f64 {
        let Self { tiled, costs, .. } = self;
        let weight = match tiled.multiplier {
            Multiplier::Matrix => costs.busy_matrix_weight,
            Multiplier::Scalar | Multiplier::Wide => costs.busy_scalar_weight,
        };
        let others = tiled.steps * (tiled.vector_ops(costs) + costs.step_vector_ops) * tiled.vector_cycles;
        let wave = tiled.steps * (weight.max(1.0) * tiled.step.multiply_cycles + tiled.step.unpaired_cycles)
            + costs.busy_vector_weight * (others + self.ends.simd);
        let (together, on_simd) = (self.resident.min(workgroups), (tiled.waves / self.simds).ceil());
        let waits = (chain - on_simd * wave).max(0.0);
        let unfilled = costs.last_wait_share + costs.shared_wait_share * workgroups / together.powi(2);
        let is_uneven = tiled.waves > 2.0 && tiled.waves % self.simds > 0.0;
        let uneven = if is_uneven { costs.odd_wave_share / on_simd } else { 0.0 };
        (workgroups * tiled.waves / self.simds).ceil() * wave * (1.0 + uneven)
            + unfilled * waits
            + costs.busy_burst_share * self.burst_cycles(together)
            + costs.busy_dram_share * self.step_dram
    }

    /// The time for which LDS or the path to L2 moves data, whichever is longer. No overlap can beat that either.
    fn transfer_cycles(&self, workgroups: f64) -> f64 {
        let Self { tiled, costs, .. } = self;
        let step = tiled.step.lds_read_cycles + tiled.step.lds_store_cycles + tiled.step.conflict_cycles;
        let lds = costs.busy_lds_weight * (tiled.steps * step + tiled.ends.exchange_cycles);
        workgroups * tiled.waves * lds.max(costs.busy_l2_weight * self.of_wave(|it| it.l2))
    }

    /// The time in L2 of the first loads and the last stores of some workgroups.
    fn burst_cycles(&self, workgroups: f64) -> f64 {
        workgroups * self.tiled.waves * (self.step.l2 + self.ends.l2)
    }

    fn of_wave(&self, unit: fn(&Load) -> f64) -> f64 {
        self.tiled.steps * unit(&self.step) + unit(&self.ends)
    }

    /// The time for `workgroups` that start together, and would each take `chain` cycles alone. Where others follow
    /// them, a SIMD that had fewer waves takes more of those.
    fn round_cycles(&self, workgroups: f64, chain: f64, is_last: bool) -> f64 {
        let (costs, waves) = (self.costs, workgroups * self.tiled.waves);
        let (even, most) = (waves / self.simds, (waves / self.simds).ceil());
        let on_simd = if is_last { most } else { even + costs.uneven_share.min(1.0) * (most - even) };
        let simd = on_simd * (self.of_wave(|it| it.simd) + costs.issue_share * self.of_wave(|it| it.other));
        // A wave waits for its SIMD and for LDS, so those overlap worse than the caches do.
        let corner = if self.tiled.multiplier == Multiplier::Matrix {
            costs.matrix_corner
        } else {
            costs.scalar_corner
        };
        let waiting = norm(corner, &[simd, costs.lds_share * waves * self.of_wave(|it| it.lds), chain]);
        norm(
            costs.cache_corner,
            &[waiting, waves * self.of_wave(|it| it.memory), waves * self.of_wave(|it| it.l2)],
        )
    }

    /// One workgroup's chain of latencies. With one buffer it copies and multiplies in turn.
    fn chain_cycles(&self) -> f64 {
        let Self { tiled, costs, step, ends, .. } = self;
        let (waves, on_simd) = (tiled.waves, (tiled.waves / self.simds).ceil());
        let latency = costs.latency_cycles + costs.cold_cycles * self.cold_share;
        let stalls = ((tiled.step.loads / LOADS_IN_FLIGHT).ceil() - 1.0).max(0.0);
        let own_waits = costs.idle_cycles * step.other
            + costs.stall_share * stalls * latency
            + costs.lds_idle_share * step.lds
            + costs.read_cycles * tiled.step.late_reads
            + waves
                * (costs.read_queue_share * tiled.step.late_read_cycles
                    + costs.load_queue_share * step.memory);
        let multiplying = greatest([
            on_simd * step.simd + own_waits,
            waves * step.lds,
            costs.memory_crowding * waves * step.memory,
            latency + costs.transfer_share * waves * step.l2 + costs.transfer_dram_share * self.step_dram,
        ]);
        let barrier = costs.barrier_cycles * libm::log2(waves);
        let staging = match tiled.lds_buffers {
            1 => {
                barrier
                    + costs.unhidden_dram_share * self.step_dram
                    + waves
                        * (costs.staging_weight * tiled.step.lds_store_cycles
                            + costs.unhidden_share * step.l2)
            }
            _ => 0.0,
        };
        let exchanging =
            costs.exchange_cycles * tiled.ends.exchanges + costs.exchange_weight * waves * ends.lds;
        let outside =
            costs.ends_cycles + waves * step.l2 + costs.ends_weight * (on_simd * ends.simd + waves * ends.l2);
        outside + tiled.steps * (multiplying + staging + barrier + costs.step_cycles) + exchanging
    }
}

/// A little more than the greatest, the more so the closer the others are: overlap is never perfect.
pub(super) fn greatest<const N: usize>(times: [f64; N]) -> f64 {
    times.iter().map(|time| time.powi(8)).sum::<f64>().sqrt().sqrt().sqrt()
}

/// The lower the power, the softer the corner.
fn norm(power: f64, times: &[f64]) -> f64 {
    let (power, most) = (power.max(1.0), times.iter().copied().fold(f64::MIN_POSITIVE, f64::max));
    // Powers take much of the selector's time, and one of these is always a power of 1.
    let powered = |share: f32, power: f64| if share == 1.0 { 1.0 } else { libm::powf(share, power as f32) };
    most * f64::from(powered(
        times.iter().map(|time| powered((time / most) as f32, power)).sum(),
        power.recip(),
    ))
}
