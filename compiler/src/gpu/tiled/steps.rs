//! The loop over the steps of the reduction.

use itertools::chain;

use super::copy::Copier;
use super::multiply::Multiplier;
use super::{Tiled, digits};
use crate::config::GemmDim;
use crate::gpu::emit::{Emitter, Mask, Priority};
use crate::ir::{Condition, Index, Node, Variable};
use crate::mlir::builder::Value;

/// A shorter loop gains nothing from priorities that follow its progress.
const FEWEST_PRIORITISED_STEPS: i64 = 4;

impl Tiled {
    /// Builds the loop, and returns the sums. It calls `start` once the first step's loads have been issued.
    pub(super) fn reduce(
        &self,
        e: &Emitter,
        multiplier: &Multiplier,
        origin: &[Index],
        slice: &Index,
        thread: &Index,
        start: &mut dyn FnMut(),
    ) -> Vec<Value> {
        let total = &self.tiling.steps(&self.product);
        let steps = &self.reduction.slice.as_ref().map_or(total.clone(), |slice| slice.steps.clone());
        let step = Index::variable(Variable::Step(0), steps);
        // Only the last slice is short, and none is empty.
        let count =
            if steps == total { total.clone() } else { steps.lesser(total - slice * steps).greater(1) };
        let copier = Copier::new(e, self, &self.moved_to_step(origin, &(slice * steps + &step)), thread);
        let fetch = |blocks, step: &Index| copier.fetch(e, blocks, step, &count);
        let buffer = |step: &Index| step % self.tiling.lds_buffers * self.buffer_bytes();
        let is_loop = step.as_constant().is_none();
        let stages_ahead = is_loop && self.can_stage_ahead();

        let first = fetch(copier.all(), &0.into());
        let fetched = if stages_ahead { fetch(copier.all(), &1.into()) } else { first.clone() };
        start();
        e.pin_loads();
        // A sum that is zeroed among those loads would get a register far from the other sums, which spoils
        // dual issue.
        e.fence_scheduler();
        if stages_ahead {
            copier.stage(e, copier.all(), &0.into(), &first, &0.into());
        }
        let zeros = multiplier.zeros();
        let mut carried = e.repeat(&step, &count, &[&zeros[..], &fetched].concat(), |carried| {
            let (sums, fetched) = carried.split_at(zeros.len());
            let staged = &step + i64::from(stages_ahead);
            let stage = |blocks| copier.stage(e, blocks, &staged, fetched, &buffer(&staged));
            if self.tiling.lds_buffers == 1 && is_loop {
                e.barrier(); // No wave still reads what we overwrite.
            }
            if !stages_ahead {
                stage(copier.all());
            }
            e.barrier(); // Every wave's stores have landed, and its reads of the other buffer are done.
            let mut next = Vec::new();
            let mut copy = |blocks: std::ops::Range<usize>| {
                if stages_ahead {
                    stage(blocks.clone());
                }
                next.extend(fetch(blocks, &(&staged + 1)));
            };
            // The copy is interleaved with the multiplies, which hide its latency and its queueing. Blocks
            // that need a branch are copied first, since a branch among the multiplies would let LLVM reorder
            // them.
            let apart = if stages_ahead { copier.partial() } else { 0 };
            copy(0..apart);
            self.prioritise_by_progress(e, &step, &count);
            let sums = multiplier
                .accumulate(sums, &buffer(&step), &mut |portion| copy(portion.of(apart..copier.all().end)));
            e.set_priority(Priority::Copying);
            chain(sums, next).collect()
        });
        carried.truncate(zeros.len());
        carried
    }

    /// Lets the waves with the most steps left multiply first. A SIMD would otherwise favour its oldest wave, and the
    /// youngest of the last round would finish alone, with no other wave to fill its waits. Where DRAM is busy it is
    /// better that they finish apart, so that the stores of one overlap the multiplies of the next.
    fn prioritise_by_progress(&self, e: &Emitter, step: &Index, count: &Index) {
        e.set_priority(Priority::Late);
        if !self.slack.is_bound_by_multiplies || count.range().max < FEWEST_PRIORITISED_STEPS {
            return;
        }
        // Other ends, from a third to 85%, were modelled within 0.3% of these.
        for (end, priority) in [(count * 3 / 4, Priority::Midway), (count * 2 / 5, Priority::Early)] {
            if let Some(before) = Mask::of([Condition::below(step, end)]) {
                e.only(&before, || e.set_priority(priority));
            }
        }
    }

    /// Whether a step may fill one buffer while it multiplies the other. The last step then stages a step
    /// that does not exist, so staging must have no side effects.
    fn can_stage_ahead(&self) -> bool {
        let mut nodes = self.product.operands.iter().flat_map(|operand| operand.value.nodes());
        self.tiling.lds_buffers == 2
            && !nodes.any(|it| {
                matches!(it.node(), Node::Assert { .. }) || it.indices().into_iter().any(Index::uses_data)
            })
    }

    /// `origin` with the reduction's loops at the start of a step.
    fn moved_to_step(&self, origin: &[Index], step: &Index) -> Vec<Index> {
        let (numbers, counts): (Vec<_>, Vec<_>) =
            digits(self.tile_counts(GemmDim::Reduction)).into_iter().unzip();
        let mut origin = origin.to_vec();
        for (number, tile) in numbers.into_iter().zip(step.delinearize(&counts)) {
            origin[number] = tile * self.tiling.tile[number];
        }
        origin
    }
}
