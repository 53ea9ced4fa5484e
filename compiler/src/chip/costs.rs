//! The constants of the selector's estimate.

use serde::{Deserialize, Serialize};

use super::Target;

/// One family's constants. `rcc-fit` fits them to timed kernels, and they steer only the choice of a schedule.
///
/// A *weight* multiplies a count. A *corner* is the power of the norm that combines the times of units that work at
/// once: the higher it is, the closer the result is to the longest of them.
///
/// The fit moves them all together, so one alone need not be a true fact about the hardware.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Costs {
    /// The cycles that a launch waits for its first loads, which find every cache cold.
    pub(crate) start_cycles: f64,
    /// The cycles that a generic launch takes besides its traffic.
    pub(crate) generic_cycles: f64,
    /// The cycles that a generic launch takes for each term of a sum.
    pub(crate) term_cycles: f64,
    /// The time of DRAM traffic, as a multiple of its time at the sustained rate.
    pub(crate) dram_weight: f64,
    /// The corner between DRAM's time and the cores' time.
    pub(crate) dram_corner: f64,
    /// The share of what the cores fetch that comes from DRAM again, if the tensors outgrow L2.
    pub(crate) refetch_share: f64,
    /// The share of the unused part of each fetched line that comes from DRAM again, in the same case.
    pub(crate) spare_share: f64,
    /// The time of matrix instructions, as a multiple of their time at the peak rate.
    pub(crate) matrix_weight: f64,
    /// The time that the multiplies add by lowering the clock, as a share of their time at the peak rate.
    pub(crate) power_share: f64,
    /// The same multiple for FMAs and dot products.
    pub(crate) scalar_weight: f64,
    /// The same multiple for FMAs in a wave of twice the default size, which outrun the register banks.
    pub(crate) wide_weight: f64,
    /// The weight of the FMAs that miss dual issue.
    pub(crate) unpaired_weight: f64,
    /// The share of their time that FMAs lose to register bank conflicts when they read a window.
    pub(crate) window_weight: f64,
    /// The weight of a step's other vector instructions.
    pub(crate) vector_weight: f64,
    /// The vector instructions for each position that a step masks. LLVM shares many of them.
    pub(crate) mask_ops: f64,
    /// The vector instructions for each merged index that a step takes apart.
    pub(crate) division_ops: f64,
    /// The scalar instructions for each such index that all lanes share.
    pub(crate) scalar_division_ops: f64,
    /// The vector instructions that any step takes.
    pub(crate) step_vector_ops: f64,
    /// The SIMD cycles that are lost for each instruction that does not use the SIMD.
    pub(crate) issue_share: f64,
    /// The scalar instructions that any step takes.
    pub(crate) step_scalar_ops: f64,
    /// How many such instructions a global load counts as.
    pub(crate) load_issue_ops: f64,
    /// How many such instructions a matrix instruction counts as.
    pub(crate) matrix_issue_ops: f64,
    /// The vector instructions that each sum takes outside the steps.
    pub(crate) sum_ops: f64,
    /// The weight of the epilogue's arithmetic.
    pub(crate) epilogue_weight: f64,
    /// The vector instructions that each store takes.
    pub(crate) store_ops: f64,
    /// The weight of finding the addresses of a thread's blocks.
    pub(crate) setup_weight: f64,
    /// The vector instructions with which a wave finds its tile.
    pub(crate) start_vector_ops: f64,
    /// The weight of a store to LDS, against a read.
    pub(crate) lds_store_weight: f64,
    /// The weight of bank conflicts in LDS.
    pub(crate) conflict_weight: f64,
    /// The share of LDS's busy time that waves spend waiting for it.
    pub(crate) lds_share: f64,
    /// The cycles of L0 for each line that a load touches.
    pub(crate) line_cycles: f64,
    /// The cycles of L0 for each load.
    pub(crate) load_cycles: f64,
    /// The cycles of L0 for each 64 bytes that it fetches.
    pub(crate) fill_cycles: f64,
    /// The bytes that a core may fetch in a step and still find the unused parts of those lines in L0 at the next.
    pub(crate) l0_bytes: f64,
    /// The cycles of L0 for each line that a store touches.
    pub(crate) store_line_cycles: f64,
    /// The cycles of the core's share of L2 for each 64 bytes that are loaded.
    pub(crate) l2_load_cycles: f64,
    /// The cycles of the core's share of L2 for each line that is stored.
    pub(crate) l2_store_cycles: f64,
    /// The cycles that a workgroup waits for its first loads and its last stores.
    pub(crate) ends_cycles: f64,
    /// The share of a workgroup's work outside the steps that adds to that wait.
    pub(crate) ends_weight: f64,
    /// The cycles that a step waits for its first reads of LDS.
    pub(crate) step_cycles: f64,
    /// The cycles that a step waits at each barrier, for each doubling of the waves.
    pub(crate) barrier_cycles: f64,
    /// The cycles that a step waits for each group of reads that is not issued ahead.
    pub(crate) read_cycles: f64,
    /// The share of a workgroup's time in LDS for those reads that each of its waves waits, since they all read at once.
    pub(crate) read_queue_share: f64,
    /// The share of a workgroup's time in L0 that each of its waves waits to issue its loads.
    pub(crate) load_queue_share: f64,
    /// The share of a load's latency that a wave waits each time that it has too many loads in flight.
    pub(crate) stall_share: f64,
    /// The cycles for which a wave idles after an instruction that does not use the SIMD.
    pub(crate) idle_cycles: f64,
    /// The share of its own time in LDS for which a wave idles.
    pub(crate) lds_idle_share: f64,
    /// The fewest cycles that a step takes, since it waits for the next step's loads.
    pub(crate) latency_cycles: f64,
    /// The cycles that are added to that wait where the loads come from DRAM.
    pub(crate) cold_cycles: f64,
    /// The share of the loads' time in L2 that is added to it too, since the last cannot arrive with the first.
    pub(crate) transfer_share: f64,
    /// The share of one step's time in DRAM that counts in that way too.
    pub(crate) transfer_dram_share: f64,
    /// A step's loads are issued close together. This is their time over that of loads spread evenly.
    pub(crate) memory_crowding: f64,
    /// With one buffer, this share of a step's time in L2 shows.
    pub(crate) unhidden_share: f64,
    /// The share of one step's time in DRAM that counts in that way too.
    pub(crate) unhidden_dram_share: f64,
    /// With one buffer, the weight of the stores to LDS that the multiplies wait for.
    pub(crate) staging_weight: f64,
    /// With two buffers, the weight of the one extra step that is copied ahead.
    pub(crate) ahead_weight: f64,
    /// The cycles that each round of passing sums between waves waits at barriers.
    pub(crate) exchange_cycles: f64,
    /// The weight of the time that passing sums takes in LDS.
    pub(crate) exchange_weight: f64,
    /// The corner between the SIMD, LDS and a workgroup's own waits, on a matrix unit.
    pub(crate) matrix_corner: f64,
    /// The same corner for FMAs and dot products, between which a wave waits more often.
    pub(crate) scalar_corner: f64,
    /// The corner between the result of those two and the caches' time.
    pub(crate) cache_corner: f64,
    /// The weights of matrix instructions, of FMAs and dot products, and of all other vector instructions, in the
    /// time for which the busiest SIMD computes. The first two count as at least 1.
    pub(crate) busy_matrix_weight: f64,
    pub(crate) busy_scalar_weight: f64,
    pub(crate) busy_vector_weight: f64,
    /// The share of one workgroup's waits that adds to that time, because the last has no other to fill them.
    pub(crate) last_wait_share: f64,
    /// The share of every round's waits that adds to it, divided by the workgroups that could fill them.
    pub(crate) shared_wait_share: f64,
    /// The share of a wave's time that is lost at barriers if a workgroup gives the SIMDs unequal numbers of waves.
    pub(crate) odd_wave_share: f64,
    /// The share of the first loads' and last stores' time that adds to it.
    pub(crate) busy_burst_share: f64,
    /// The share of one step's time in DRAM that counts in that way too.
    pub(crate) busy_dram_share: f64,
    /// The weights of the times for which LDS and the path to L2 are busy. The estimate is no less than these either.
    pub(crate) busy_lds_weight: f64,
    pub(crate) busy_l2_weight: f64,
    /// The corner between those times and the rest of the estimate.
    pub(crate) busy_corner: f64,
    /// A kernel whose count of registers is this far below a step in occupancy is as likely as not to pass it.
    pub(crate) register_margin: f64,
    /// The odds of that change by a factor of e with each this many registers.
    pub(crate) register_spread: f64,
    /// The share of its work that the last workgroup on a core does alone.
    pub(crate) tail_share: f64,
    /// A last round that is not full fills its waits worse. This share of that loss counts.
    pub(crate) partial_round_share: f64,
    /// The share of a wave's time that a core loses when its SIMDs get unequal numbers of waves.
    pub(crate) uneven_share: f64,
    /// The first workgroups all load at once, and the last all store. Nothing multiplies for this share of that time.
    pub(crate) burst_share: f64,
    /// The share of one step's time in DRAM that counts in that way too.
    pub(crate) burst_dram_share: f64,
}

impl Costs {
    /// Returns the constants that rcc was built with, and the name of their record in `costs.td`.
    pub fn of(target: Target) -> (&'static str, Self) {
        (target.0.costs_name, target.0.costs)
    }
}
