//! Chooses the axes along which all phases get the same number of taps, and so share a launch.
//!
//! Costs are counted in terms (multiply-adds) on 1-byte operands, at the rates of the RX 7900 XTX. Wider
//! operands are slower by the square of their width.

use std::iter::zip;

use itertools::{Itertools, chain};

use super::{Axis, Group};
use crate::dispatch::graph::{Graph, is_static, typical_count};
use crate::ir::analysis::can_share_phases;
use crate::ir::{Kernel, LoopId, Reduction, Scalar, Store, TensorId};

const TERMS_PER_LAUNCH: f64 = 4e8;
/// The cost of moving one byte through DRAM.
const TERMS_PER_BYTE: f64 = 220.0;
/// Padding may at most double the taps, since a filter with more padding would not be packed.
const MAX_PADDING: f64 = 2.0;
/// Taps that are further apart would make a shared tile of the image mostly halo.
const MAX_SHARED_DILATION: i64 = 8;

/// Returns the groups of phases along each axis. There is a launch for each way to pick one group from every
/// axis.
pub(super) fn cheapest_groups(
    kernel: &Kernel,
    sum: &Reduction,
    graph: &Graph,
    axes: &[Axis],
    may_share: bool,
) -> Vec<Vec<Group>> {
    let bytes = sum.factors().map_or(1, |[a, _]| a.without_widening().element().bytes()) as f64;
    let terms = typical_count(chain(&kernel.parallel, &sum.extents)) * bytes * bytes;
    let loaded: f64 = sum.scalars().flat_map(Scalar::loads).map(|(tensor, _)| size(graph, tensor)).sum();
    let channels = sum.factors().map_or(0, |factors| own_channels(kernel, &factors, axes));
    let skips_padding = |launch: &[&Group]| {
        let padded = zip(axes, launch).filter(|(axis, it)| axis.pads(it)).collect_vec();
        let (phases, taps) = padded.iter().fold((1, 1), |all, (_, it)| (all.0 * it.width(), all.1 * it.taps));
        let is_near = padded.iter().all(|(axis, _)| axis.dilation.abs() <= MAX_SHARED_DILATION);
        padded.is_empty() || may_share && is_near && can_share_phases(phases, taps, channels)
    };
    let cost = |launch: &[&Group]| {
        let is_skipped = skips_padding(launch);
        let multiplied = zip(axes, launch).map(|(axis, group)| {
            let extent = &kernel.parallel[axis.output];
            let rows = axis.rows(group, extent).1.typical() as f64 / extent.typical() as f64;
            let taps = if is_skipped && axis.pads(group) { axis.taps } else { group.all_taps() };
            rows * taps as f64 / axis.taps as f64
        });
        let stored: f64 = kernel.stores.iter().map(|store| stored_bytes(store, graph, axes, launch)).sum();
        TERMS_PER_LAUNCH + (terms * multiplied.product::<f64>()).hypot((loaded + stored) * TERMS_PER_BYTE)
    };
    // At a dynamic size, nothing bounds the cost of multiplying by zero.
    let is_allowed = |choice: &Vec<Vec<Group>>| {
        let padding = zip(axes, choice)
            .map(|(axis, groups)| groups.iter().map(Group::all_taps).sum::<i64>() as f64 / axis.taps as f64);
        padding.product::<f64>() <= MAX_PADDING
            && (is_static(&kernel.parallel) || launches(choice).all(|launch| skips_padding(&launch)))
    };
    let total = |choice: &[Vec<Group>]| launches(choice).map(|launch| cost(&launch)).sum::<f64>();
    let choices = axes.iter().map(|axis| [false, true].map(|may_pad| axis.groups(may_pad)));
    let allowed = choices.multi_cartesian_product().filter(is_allowed);
    allowed.min_by(|a, b| total(a).total_cmp(&total(b))).expect("one choice has no padding")
}

fn launches(choice: &[Vec<Group>]) -> impl Iterator<Item = Vec<&Group>> {
    choice.iter().multi_cartesian_product()
}

/// The outputs for which the filter changes and the image does not.
fn own_channels(kernel: &Kernel, factors: &[Scalar; 2], axes: &[Axis]) -> i64 {
    let loops = factors.each_ref().map(Scalar::used_loops);
    let image = loops.iter().find(|loops| loops.contains(&axes[0].output));
    let own =
        (0..kernel.parallel.len()).filter(|&it| image.is_some_and(|image| !image.contains(&LoopId(it))));
    own.map(|number| kernel.parallel[number].typical()).fold(1, i64::saturating_mul)
}

/// The cost in bytes of a launch's share of a store. In a tensor between kernels the channels will be
/// innermost, so a launch pays only for its own phases. Along a result's last axis, a launch with only some
/// phases still touches every cache line, and its narrow stores take twice as long.
fn stored_bytes(store: &Store, graph: &Graph, axes: &[Axis], launch: &[&Group]) -> f64 {
    let last = store.at.last().filter(|_| graph.results.contains(&store.tensor));
    let shares = zip(axes, launch).map(|(axis, group)| {
        let is_last = last.is_some_and(|it| it.used_loops().contains(&axis.output));
        if is_last && group.width() < axis.stride { 2.0 } else { group.width() as f64 / axis.stride as f64 }
    });
    size(graph, store.tensor) * shares.product::<f64>()
}

fn size(graph: &Graph, tensor: TensorId) -> f64 {
    typical_count(graph.shape(tensor)) * graph.vertices[tensor].ty.element.bytes() as f64
}
