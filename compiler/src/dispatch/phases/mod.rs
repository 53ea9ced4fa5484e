//! Splits a convolution over an image with inserted zeros, so that none of them is multiplied.
//!
//! A strided input gradient reads its image where `o + d * k + c` is a multiple of the stride `s`, for output
//! `o`, tap `k`, dilation `d` and offset `c`. With `step = s / gcd(d, s)`, put `k = r + step * t` and
//! `o = s * q - d * r - c`. The condition then always holds, and the image's index no longer depends on the
//! *phase* `r`, which becomes a parallel loop like a filter's.
//!
//! The first phases may have one tap more than the others. An axis usually gives one kernel, in which the
//! missing tap is zero in both factors. If that kernel would really multiply those zeros, and they cost more
//! than a launch and its traffic, the axis gives two.
//!
//! An output that no tap reaches is supplied by its readers, or stored beside the others, or else stored by
//! one more kernel.

mod cost;
mod sparse;

use std::collections::HashMap;
use std::iter::zip;
use std::ops::Range;

use itertools::{Itertools, chain};
use num_integer::Integer;

use self::sparse::Sparse;
use super::algebra::{code_weight, simplify, simplify_node};
use super::graph::Graph;
use crate::ir::{
    AccumulatorId, Atom, Condition, Index, Kernel, LoopId, Node, Opcode, Reduction, Scalar, Store, Term,
};

/// Each axis can double the number of kernels.
const MAX_AXES: usize = 4;
/// Products of two numbers below the stride must stay far from overflowing.
const MAX_STRIDE: i64 = 1 << 24;
/// The most code that a product's point may take on in order to store the untapped outputs beside its own.
const MAX_BESIDE_WEIGHT: i64 = 48;

/// `may_share` says whether the direct strategy is allowed, which alone can skip a missing tap.
pub(super) fn split(graph: &mut Graph, kernels: Vec<Kernel>, may_share: bool) -> Vec<Kernel> {
    let (mut all, mut sparse, dense) = (Vec::new(), HashMap::new(), sparse::kept_dense(graph, &kernels));
    for kernel in kernels {
        let axes = kernel.reduction().map_or(Vec::new(), |sum| strided_axes(&sum));
        let axes = axes.into_iter().map(|axis| axis.aligned(&kernel.parallel)).collect_vec();
        let Some(sum) = kernel.reduction().filter(|_| !axes.is_empty()) else {
            all.push(kernel);
            continue;
        };
        let groups = cost::cheapest_groups(&kernel, &sum, graph, &axes, may_share)
            .into_iter()
            .multi_cartesian_product();
        let mut parts = groups.map(|groups| tapped(&kernel, &sum, graph, &axes, &groups)).collect_vec();
        let mut rest = untapped(&kernel, &axes);
        rest.stores.retain(|store| {
            let found = Sparse::of(store, &kernel, &axes).filter(|_| !dense.contains(&store.tensor));
            found.map(|it| sparse.insert(store.tensor, it)).is_none()
        });
        match (&mut parts[..], beside_taps(&rest, &axes)) {
            ([only], Some(stores)) if !only.stores.is_empty() => only.stores.extend(stores),
            _ => parts.push(rest),
        }
        all.extend(parts);
    }
    sparse::compact(graph, &mut all, &sparse);
    all
}

/// The image is zero unless `stride` divides `output + dilation * tap + offset`.
struct Axis {
    output: LoopId,
    /// The tap's position among the reduction's loops. It is `None` if there is one tap, or if the stride
    /// divides the dilation.
    tap: Option<usize>,
    taps: i64,
    stride: i64,
    dilation: i64,
    offset: i64,
    /// Whether the taps are counted from the filter's far end.
    is_mirrored: bool,
}

/// Phases with the same number of taps.
#[derive(Clone)]
struct Group {
    phases: Range<i64>,
    taps: i64,
}

impl Group {
    fn width(&self) -> i64 {
        self.phases.end - self.phases.start
    }

    fn all_taps(&self) -> i64 {
        self.width() * self.taps
    }
}

fn strided_axes(reduction: &Reduction) -> Vec<Axis> {
    let mut axes: Vec<Axis> = Vec::new();
    for inside in reduction.factors().iter().flatten().filter_map(Scalar::zero_padding) {
        for axis in inside.iter().filter_map(|condition| Axis::of(condition, reduction)) {
            let is_apart =
                |other: &Axis| other.output != axis.output && (axis.tap.is_none() || other.tap != axis.tap);
            if axes.iter().all(is_apart) && axes.len() < MAX_AXES {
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
            return Some(Self {
                output,
                tap: None,
                taps: 1,
                stride,
                dilation: 0,
                offset,
                is_mirrored: false,
            });
        };
        let tap = atom.as_loop()?.0.checked_sub(reduction.first_loop.0)?;
        let taps = reduction.extents[tap].as_constant()?;
        Some(Self {
            output,
            tap: Some(tap),
            taps,
            stride,
            dilation: *coefficient,
            offset,
            is_mirrored: false,
        })
    }

    /// Counts the taps from whichever end lets the phases cover the outputs in fewer rows.
    fn aligned(self, parallel: &[Index]) -> Self {
        let offset = self.offset + self.dilation * (self.taps - 1);
        let mirrored = Self { dilation: -self.dilation, offset, is_mirrored: true, ..self };
        let rows = |axis: &Self| -> i64 {
            axis.groups(true).iter().map(|group| axis.rows(group, &parallel[axis.output]).1.typical()).sum()
        };
        if self.taps % self.step() != 0 && rows(&mirrored) < rows(&self) { mirrored } else { self }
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

    fn pads(&self, group: &Group) -> bool {
        group.all_taps() > self.taps
    }

    /// The range of `q` for which some phase of the group has an output below `extent`, as its start and its
    /// length.
    fn rows(&self, group: &Group, extent: &Index) -> (i64, Index) {
        let [a, b] =
            [group.phases.start, group.phases.end - 1].map(|phase| self.dilation * phase + self.offset);
        let first = num_integer::div_ceil(a.min(b), self.stride);
        (first, (extent - 1 + a.max(b)) / self.stride - first + 1)
    }

    /// An index that is positive if no tap reaches this output, and otherwise 0.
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
        parallel.push(group.width().into());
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
        if group.width() > 1 {
            inside.extend(Condition::within(&old_loops[axis.output], extent));
        }
        if let Some(tap) = axis.tap {
            let counted = &old_loops[rank + tap] * axis.step() + phase;
            has_tap.push(Condition::below(&counted, axis.taps));
            old_loops[rank + tap] = if axis.is_mirrored { -counted + (axis.taps - 1) } else { counted };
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

/// Makes both factors zero where the conditions fail, so that no infinity is multiplied by a zero.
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

/// The kernel for the outputs that no tap reaches. It has no reduction, and perhaps no stores.
fn untapped(kernel: &Kernel, axes: &[Axis]) -> Kernel {
    let loops = Index::loops(&kernel.parallel);
    let misses: Index = axes.iter().map(|axis| axis.misses(&loops[axis.output])).sum();
    let Some(inside) = Condition::simplify([Condition::at_least(&misses, 1)]) else {
        return Kernel { stores: Vec::new(), ..kernel.clone() };
    };
    let mut kernel = kernel.clone();
    kernel.update_nodes(&mut |node| match node.node() {
        Node::Reduce(sum, id) => sum.accumulators[*id].init.clone(),
        _ => simplify_node(node),
    });
    kernel.stores.iter_mut().for_each(|store| store.inside.extend(inside.iter().cloned()));
    kernel
}

/// Rewrites the stores of the untapped kernel for the product's loops, if each axis has one phase. A point
/// then fills a whole stride along each axis, and no cache line is written twice.
fn beside_taps(rest: &Kernel, axes: &[Axis]) -> Option<Vec<Store>> {
    let mut parallel = rest.parallel.clone();
    for axis in axes {
        let extent = &rest.parallel[axis.output];
        parallel[axis.output] = axis.rows(&Group { phases: 0..1, taps: 1 }, extent).1;
        if axis.tap.is_some() || parallel[axis.output] != extent.div_ceil(axis.stride) {
            return None;
        }
    }
    let outputs = axes.iter().fold(1i64, |outputs, axis| outputs.saturating_mul(axis.stride));
    if outputs.saturating_mul(code_weight(&rest.nodes()) as i64).max(outputs) > MAX_BESIDE_WEIGHT {
        return None;
    }
    let places = axes.iter().map(|axis| 0..axis.stride).multi_cartesian_product();
    let stores = places.flat_map(|place| {
        let (mut old_loops, mut exists) = (Index::loops(&parallel), Vec::new());
        for (axis, along) in zip(axes, place) {
            old_loops[axis.output] = &old_loops[axis.output] * axis.stride + along;
            exists.push(Condition::below(&old_loops[axis.output], &rest.parallel[axis.output]));
        }
        rest.stores.iter().filter_map(move |store| {
            let store = store.substitute(&|atom| Some(old_loops[atom.as_loop()?].clone()));
            Some(Store { inside: Condition::simplify(chain(store.inside, exists.clone()))?, ..store })
        })
    });
    Some(stores.collect())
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
