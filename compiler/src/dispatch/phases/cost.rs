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

/// Returns the groups of phases along each axis. There is a launch for each way to pick one group from every
/// axis.
pub(super) fn cheapest_groups(
    kernel: &Kernel,
    sum: &Reduction,
    graph: &Graph,
    axes: &[Axis],
) -> Vec<Vec<Group>> {
    let bytes = sum.factors().map_or(1, |[a, _]| a.without_widening().element().bytes()) as f64;
    let strides: f64 = axes.iter().map(|axis| axis.stride as f64).product();
    let terms = typical_count(chain(&kernel.parallel, &sum.extents)) / strides * bytes * bytes;
    let loaded: f64 = sum.scalars().flat_map(Scalar::loads).map(|(tensor, _)| size(graph, tensor)).sum();
    let share = |launch: &[&Group]| -> f64 {
        zip(axes, launch).map(|(axis, it)| it.width() as f64 * it.taps as f64 / axis.taps as f64).product()
    };
    let channels = sum.factors().map_or(0, |factors| own_channels(kernel, &factors, axes));
    // The phases of such a launch can share the image, and leave out the taps that they lack.
    let can_share = |launch: &[&Group]| {
        let padded = zip(axes, launch).filter(|(axis, it)| axis.pads(it));
        let (phases, taps) = padded.fold((1, 1), |all, (_, it)| (all.0 * it.width(), all.1 * it.taps));
        can_share_phases(phases, taps, channels)
    };
    let multiplied = |launch: &[&Group]| match can_share(launch) {
        true => zip(axes, launch).map(|(axis, it)| axis.taps_of(it) as f64 / axis.taps as f64).product(),
        false => share(launch),
    };
    let cost = |launch: &[&Group]| {
        let stored: f64 = kernel.stores.iter().map(|store| stored_bytes(store, graph, axes, launch)).sum();
        TERMS_PER_LAUNCH + (terms * multiplied(launch)).hypot((loaded + stored) * TERMS_PER_BYTE)
    };
    let total = |choice: &[Vec<Group>], of: &dyn Fn(&[&Group]) -> f64| -> f64 {
        choice.iter().multi_cartesian_product().map(|launch| of(&launch)).sum()
    };
    let choices = axes.iter().map(|axis| [false, true].map(|may_pad| axis.groups(may_pad)));
    // At a dynamic size, nothing bounds the cost of multiplying by zero.
    let allowed = choices.multi_cartesian_product().filter(|choice| {
        total(choice, &share) <= MAX_PADDING
            && (is_static(&kernel.parallel) || total(choice, &multiplied) < 1.0 + 1e-6)
    });
    allowed.min_by(|a, b| total(a, &cost).total_cmp(&total(b, &cost))).expect("one choice has no padding")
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
