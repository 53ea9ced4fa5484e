//! Splits a convolution over an image with inserted zeros, so that none of them is multiplied.
//!
//! A strided input gradient reads its image where `o + d * k + c` is a multiple of the stride `s`, for
//! output `o` and tap `k`. With `step = s / gcd(d, s)`, put `k = r + step * t` and `o = s * q - d * r - c`.
//! Then that always holds, and the image's index no longer depends on the phase `r`, which becomes a
//! parallel loop like a filter's. The first phases may have one tap more than the others, so each axis
//! gives at most two kernels. A small problem gets one, in which the missing tap is zero in both factors.
//! One more kernel covers all outputs that no tap reaches.

use std::ops::Range;

use itertools::{Itertools, chain};
use num_integer::Integer;

use super::algebra::{simplify, simplify_node};
use super::graph::{Graph, is_static, typical_count};
use crate::ir::{
    AccumulatorId, Atom, Condition, Index, Kernel, LoopId, Node, Opcode, Reduction, Scalar, Term,
};

/// Each axis can double the number of kernels.
const MAX_AXES: usize = 4;
/// Products of two numbers below the stride must stay far from overflowing.
const MAX_STRIDE: i64 = 1 << 24;
/// The terms on 1-byte operands that take as long as a launch. Wider ones are slower by the square of their width.
const BYTE_TERMS_PER_LAUNCH: f64 = 4e8;
/// A filter with more padding would not be packed.
const MAX_PADDING: f64 = 2.0;

pub(super) fn split(kernel: Kernel, graph: &Graph) -> Vec<Kernel> {
    let Some(reduction) = kernel.reduction() else { return vec![kernel] };
    let axes = strided_axes(&reduction);
    if axes.is_empty() {
        return vec![kernel];
    }
    let is_small = padding_pays(&kernel, &reduction, &axes);
    let groups = axes.iter().map(|axis| axis.groups(is_small)).multi_cartesian_product();
    let tapped = groups.map(|groups| tapped(&kernel, &reduction, graph, &axes, &groups));
    chain(tapped, untapped(&kernel, &axes)).collect()
}

/// Whether giving all phases the same number of taps costs less than the launches that it saves.
fn padding_pays(kernel: &Kernel, reduction: &Reduction, axes: &[Axis]) -> bool {
    let launches: usize = axes.iter().map(|axis| axis.groups(false).len()).product();
    let taps = |groups: Vec<Group>| {
        groups.iter().map(|it| (it.phases.end - it.phases.start) as f64 * it.taps as f64).sum::<f64>()
    };
    let padding: f64 = axes.iter().map(|axis| taps(axis.groups(true)) / axis.taps as f64).product();
    let strides: f64 = axes.iter().map(|axis| axis.stride as f64).product();
    let terms = typical_count(chain(&kernel.parallel, &reduction.extents)) / strides;
    let bytes = reduction.factors().map_or(1, |[a, _]| a.without_widening().element().bytes()) as f64;
    let saved = launches.saturating_sub(1) as f64 * BYTE_TERMS_PER_LAUNCH;
    is_static(&kernel.parallel) && padding <= MAX_PADDING && terms * (padding - 1.0) * bytes * bytes < saved
}

/// The image is zero unless `stride` divides `output + dilation * tap + offset`.
struct Axis {
    output: LoopId,
    /// Among the reduction's loops. Absent if there is one tap, or if the stride divides the dilation.
    tap: Option<usize>,
    taps: i64,
    stride: i64,
    dilation: i64,
    offset: i64,
}

/// Phases with the same number of taps.
#[derive(Clone)]
struct Group {
    phases: Range<i64>,
    taps: i64,
}

fn strided_axes(reduction: &Reduction) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::new();
    for factor in reduction.factors().iter().flatten() {
        let Node::Guard { inside, outside, .. } = factor.without_widening().node() else { continue };
        for axis in inside.iter().filter_map(|condition| Axis::of(condition, reduction)) {
            let is_apart =
                |other: &Axis| other.output != axis.output && (axis.tap.is_none() || other.tap != axis.tap);
            if outside.as_constant() == Some(0) && axes.iter().all(is_apart) && axes.len() < MAX_AXES {
                axes.push(axis);
            }
        }
    }
    axes.sort_by_key(|axis| axis.output);
    axes
}

impl Axis {
    fn of(condition: &Condition, reduction: &Reduction) -> Option<Self> {
        let remainder = -condition.margin().clone();
        let Atom::Mod(position, stride) = remainder.as_atom()? else { return None };
        let (output, tap) = match position.terms() {
            [output] => (output, None),
            [output, tap] => (output, Some(tap)),
            _ => return None,
        };
        let output =
            output.atom.as_loop().filter(|&n| n < reduction.first_loop && output.coefficient == 1)?;
        let (stride, offset) =
            (stride.as_constant().filter(|&stride| stride < MAX_STRIDE)?, position.offset());
        let Some(Term { atom, coefficient }) = tap else {
            return Some(Self { output, tap: None, taps: 1, stride, dilation: 0, offset });
        };
        let tap = atom.as_loop()?.0.checked_sub(reduction.first_loop.0)?;
        let taps = reduction.extents[tap].as_constant()?;
        Some(Self { output, tap: Some(tap), taps, stride, dilation: *coefficient, offset })
    }

    /// The distance between the taps of one phase, and the number of phases that can have taps.
    fn step(&self) -> i64 {
        self.stride / self.dilation.gcd(&self.stride)
    }

    fn groups(&self, may_pad: bool) -> Vec<Group> {
        let (taps, longer) = self.taps.div_rem(&self.step());
        if may_pad && taps > 0 && longer > 0 {
            return vec![Group { phases: 0..self.step(), taps: taps + 1 }];
        }
        let groups =
            [Group { phases: 0..longer, taps: taps + 1 }, Group { phases: longer..self.step(), taps }];
        groups.into_iter().filter(|group| !group.phases.is_empty() && group.taps > 0).collect()
    }

    /// The first `q`, and the number of them, that give some phase of the group an output below `extent`.
    fn rows(&self, group: &Group, extent: &Index) -> (i64, Index) {
        let [a, b] =
            [group.phases.start, group.phases.end - 1].map(|phase| self.dilation * phase + self.offset);
        let first = num_integer::div_ceil(a.min(b), self.stride);
        (first, (extent - 1 + a.max(b)) / self.stride - first + 1)
    }

    /// Positive if no tap reaches this output, and otherwise 0.
    fn misses(&self, output: &Index) -> Index {
        // The phase solves `dilation * r = wanted` modulo the stride.
        let wanted = -(output + self.offset) % self.stride;
        let euclid = self.dilation.rem_euclid(self.stride).extended_gcd(&self.stride);
        let phase = &wanted / euclid.gcd * euclid.x % self.step();
        wanted % euclid.gcd + (phase - self.taps + 1).greater(0)
    }
}

fn tapped(kernel: &Kernel, sum: &Reduction, graph: &Graph, axes: &[Axis], groups: &[Group]) -> Kernel {
    let (mut parallel, mut reduction) = (kernel.parallel.clone(), sum.extents.clone());
    for (axis, group) in axes.iter().zip(groups) {
        parallel[axis.output] = axis.rows(group, &kernel.parallel[axis.output]).1;
        parallel.push((group.phases.end - group.phases.start).into());
        if let Some(tap) = axis.tap {
            reduction[tap] = group.taps.into();
        }
    }
    let rank = kernel.parallel.len();
    let mut old_loops = Index::loops(chain(&parallel, &reduction));
    let phases = old_loops.drain(rank..parallel.len()).collect_vec();
    let (mut inside, mut has_tap) = (Vec::new(), Vec::new());
    for ((axis, group), phase) in axes.iter().zip(groups).zip(phases) {
        let (extent, phase) = (&kernel.parallel[axis.output], phase + group.phases.start);
        let row = &old_loops[axis.output] + axis.rows(group, extent).0;
        old_loops[axis.output] = row * axis.stride - &phase * axis.dilation - axis.offset;
        if group.phases.end - group.phases.start > 1 {
            inside.extend(Condition::within(&old_loops[axis.output], extent));
        }
        if let Some(tap) = axis.tap {
            old_loops[rank + tap] = &old_loops[rank + tap] * axis.step() + phase;
            has_tap.push(Condition::below(&old_loops[rank + tap], axis.taps));
        }
    }
    let (first_loop, mut kernel) = (LoopId(parallel.len()), Kernel { parallel, ..kernel.clone() });
    kernel.substitute(&|atom| Some(old_loops[atom.as_loop()?].clone()));
    kernel.update_reductions(&|old| Reduction { first_loop, extents: reduction.clone(), ..old.clone() });
    if let Some(has_tap) = Condition::simplify(has_tap).filter(|it| !it.is_empty()) {
        kernel.update_reductions(&|old| with_zero_factors(old, &has_tap));
    }
    kernel.update_nodes(&mut simplify_node);
    restrict(kernel, graph, inside)
}

/// Both factors are zero outside the conditions, so that no infinity is multiplied by a zero.
fn with_zero_factors(product: &Reduction, inside: &[Condition]) -> Reduction {
    let Some(factors) = product.factors() else { return product.clone() };
    let element = factors[0].element();
    let factors = factors.map(|factor| Scalar::guard(inside.to_vec(), factor, Scalar::zero(element)));
    let term = Scalar::op(Opcode::multiply(element), element, factors);
    let mut product = product.clone();
    product.accumulators[0].update =
        Scalar::op(Opcode::add(element), element, [Scalar::accumulator(element, AccumulatorId(0)), term]);
    product
}

fn untapped(kernel: &Kernel, axes: &[Axis]) -> Option<Kernel> {
    let loops = Index::loops(&kernel.parallel);
    let misses: Index = axes.iter().map(|axis| axis.misses(&loops[axis.output])).sum();
    let inside = Condition::simplify([Condition::at_least(&misses, 1)])?;
    let mut kernel = kernel.clone();
    kernel.update_reductions(&|old| Reduction { extents: vec![0.into()], ..old.clone() });
    kernel.stores.iter_mut().for_each(|store| store.inside.extend(inside.iter().cloned()));
    Some(kernel)
}

/// Makes the points of a kernel harmless unless the conditions hold: they store nothing, and load
/// nothing out of bounds.
fn restrict(mut kernel: Kernel, graph: &Graph, inside: Vec<Condition>) -> Kernel {
    let Some(inside) = Condition::simplify(inside) else { return Kernel { stores: Vec::new(), ..kernel } };
    if inside.is_empty() {
        return kernel;
    }
    // The factors get bounds of their own, since `inside` would make the image depend on the phase.
    let bounded = |node: Scalar| match node.as_load() {
        Some((tensor, at)) => {
            let bounds = at
                .iter()
                .zip(graph.shape(tensor))
                .flat_map(|(index, extent)| Condition::within(index, extent));
            Scalar::guard(bounds.collect_vec(), node.clone(), Scalar::zero(node.element()))
        }
        None => node,
    };
    kernel.update_reductions(&|old| old.map(&mut |root| simplify(&root.map(&mut { bounded }))));
    kernel.stores.iter_mut().for_each(|store| store.inside.extend(inside.iter().cloned()));
    kernel
}
