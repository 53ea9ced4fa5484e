//! Chooses the innermost axis of each tensor between kernels. Arguments and results keep their layouts. Only
//! indices change, so no transpose is ever launched.
//!
//! The first of these rules that applies decides a tensor's axis:
//! - A tensor that is also stored as a result takes that result's axis, so that one store serves both.
//! - A product's operand gets its channels innermost.
//! - A tensor that is summed along with an argument takes that argument's axis.
//! - A tensor that is upsampled into a result takes that result's axis.
//! - Any other takes the axis that its writer runs along.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::{Itertools, chain};

use super::graph::{Definition, Graph, is_static, typical_count};
use crate::ir::analysis::Factor;
use crate::ir::{Index, Kernel, LoopId, Store, TensorId};

/// Shorter runs would leave most of each cache line unused.
pub(super) const MIN_RUN_BYTES: i64 = 32;
/// With at least this many outputs for each element, the reader's access pattern matters more than the
/// writer's.
const MIN_SPREAD: f64 = 4.0;

pub(super) fn choose(graph: &mut Graph, kernels: &mut [Kernel]) {
    let mut innermost: HashMap<TensorId, usize> = HashMap::new();
    let results: HashSet<_> = graph.results.iter().copied().collect();
    let is_free = |tensor: TensorId| {
        !matches!(
            graph.vertices[tensor].definition,
            Definition::Argument | Definition::Constant(_) | Definition::Stored(_)
        ) && !results.contains(&tensor)
    };
    // A product can store two layouts at little cost. So for a product's output, the reader's wish comes
    // before a result's.
    let (products, others): (Vec<_>, Vec<_>) = kernels.iter().partition(|it| reused_factors(it).is_some());
    let wishes = chain!(
        others.iter().flat_map(|kernel| twins(kernel, &results)),
        products.iter().flat_map(|kernel| wanted_by(kernel)),
        products.iter().flat_map(|kernel| twins(kernel, &results)),
        others.iter().flat_map(|kernel| summed_with_argument(kernel, graph)),
        others.iter().flat_map(|kernel| spread_by(kernel, graph, &results)),
    );
    for (tensor, axis) in wishes.filter(|&(tensor, _)| is_free(tensor)) {
        innermost.entry(tensor).or_insert(axis);
    }
    for kernel in kernels.iter() {
        let fast = fast_loops(kernel, graph, &innermost);
        for store in kernel.stores.iter().filter(|store| is_free(store.tensor)) {
            if let Some(axis) = axis_along(store, &fast, graph) {
                innermost.entry(store.tensor).or_insert(axis);
            }
        }
    }

    let arranged = |tensor: TensorId, axes: &[Index]| {
        let mut axes = axes.to_vec();
        if let Some(&axis) = innermost.get(&tensor) {
            axes[axis..].rotate_left(1);
        }
        axes
    };
    for kernel in kernels {
        kernel.update_accesses(&|tensor, at| (tensor, arranged(tensor, at)));
    }
    for (tensor, vertex) in graph.ids().zip(&mut graph.vertices) {
        vertex.ty.shape = arranged(tensor, &vertex.ty.shape);
    }
}

/// Cuts the innermost axis of some tensors into blocks, each of which becomes a dense plane. A kernel that reads
/// a few channels of a wide tensor then uses the whole of each cache line.
pub(super) fn block(graph: &mut Graph, kernels: &mut [Kernel], read_in_runs: &HashMap<TensorId, i64>) {
    let mut blocks = HashMap::new();
    for (&tensor, &run) in read_in_runs.iter().filter(|(tensor, _)| !graph.results.contains(tensor)) {
        let (ty, block) = (&mut graph.vertices[tensor].ty, 1 << run.trailing_zeros());
        if is_static(&ty.shape) && block * ty.element.bytes() as i64 >= MIN_RUN_BYTES {
            let last = ty.shape.len() - 1;
            let planes = std::mem::replace(&mut ty.shape[last], block.into()) / block;
            ty.shape.insert(0, planes);
            blocks.insert(tensor, block);
        }
    }
    for kernel in kernels.iter_mut().filter(|it| it.used_tensors().iter().any(|it| blocks.contains_key(it))) {
        kernel.update_accesses(&|tensor, at| match (blocks.get(&tensor), at) {
            (Some(&block), [rest @ .., last]) => (tensor, [&[last / block], rest, &[last % block]].concat()),
            _ => (tensor, at.to_vec()),
        });
    }
}

/// The tensors that get the same values as a result, each with the axis that is innermost in that result.
fn twins(kernel: &Kernel, results: &HashSet<TensorId>) -> Vec<(TensorId, usize)> {
    let shown = kernel.stores.iter().filter(|store| results.contains(&store.tensor));
    let pairs = shown.cartesian_product(&kernel.stores).filter(|(result, twin)| {
        result.value == twin.value && result.at.iter().sorted().eq(twin.at.iter().sorted())
    });
    pairs.filter_map(|(result, twin)| Some((twin.tensor, axis_like(&twin.at, &result.at)?))).collect()
}

/// The tensors that a reduction reads in step with an argument, each with the axis that is innermost in that
/// argument.
fn summed_with_argument(kernel: &Kernel, graph: &Graph) -> Vec<(TensorId, usize)> {
    let streams = kernel.reduction().map_or(Vec::new(), |_| kernel.streams());
    let is_argument = |tensor: TensorId| matches!(graph.vertices[tensor].definition, Definition::Argument);
    let Some((_, like)) = streams.iter().find(|(tensor, _)| is_argument(*tensor)) else { return Vec::new() };
    streams.iter().filter_map(|(tensor, at)| Some((*tensor, axis_like(at, like)?))).collect()
}

/// The axis of `at` that has the same index as the last axis of `like`, unless that index is constant.
fn axis_like(at: &[Index], like: &[Index]) -> Option<usize> {
    let last = like.last().filter(|it| it.as_constant().is_none())?;
    at.iter().rposition(|index| index == last)
}

/// The tensors that a kernel expands into a far larger result, each with the axis that moves along the
/// result's rows.
fn spread_by(kernel: &Kernel, graph: &Graph, results: &HashSet<TensorId>) -> Vec<(TensorId, usize)> {
    let result = kernel.stores.iter().find(|store| results.contains(&store.tensor));
    let Some(row) = result.and_then(|store| store.at.last()).filter(|_| kernel.reductions().is_empty())
    else {
        return Vec::new();
    };
    let is_spread =
        |tensor| typical_count(graph.shape(tensor)) * MIN_SPREAD <= typical_count(&kernel.parallel);
    let along_row = |at: &[Index]| at.iter().rposition(|it| !it.used_loops().is_disjoint(&row.used_loops()));
    let spread = kernel.loads().into_iter().filter(|(tensor, _)| is_spread(*tensor));
    spread.filter_map(|(tensor, at)| Some((tensor, along_row(&at)?))).collect()
}

/// The factors of a product that uses elements repeatedly. A dot product or a sum of squares does not, and
/// is bound by memory in any layout.
fn reused_factors(kernel: &Kernel) -> Option<[Factor; 2]> {
    kernel.factors().ok().filter(|[a, b]| a.loops != b.loops)
}

/// The tensor and channel axis of each operand of a product. A filter's gradient does well with any layout.
fn wanted_by(kernel: &Kernel) -> impl Iterator<Item = (TensorId, usize)> {
    let factors = reused_factors(kernel).filter(|factors| !factors.iter().all(Factor::sums_over_samples));
    factors.into_iter().flatten().filter_map(|factor| factor.tensor.zip(factor.channel_axis()))
}

/// The loops along which a kernel would rather store. They are a product's filters, or else the loops along
/// the innermost axis of the largest tensor that it loads.
fn fast_loops(kernel: &Kernel, graph: &Graph, innermost: &HashMap<TensorId, usize>) -> BTreeSet<LoopId> {
    if let Some([a, b]) = reused_factors(kernel) {
        let (image, filter) = if b.has_window() { (b, a) } else { (a, b) };
        let filters = &filter.loops - &image.loops;
        return if filters.is_empty() { filter.loops } else { filters };
    }
    let count = |tensor: &TensorId| typical_count(graph.shape(*tensor));
    let loads = kernel.loads().into_iter();
    let Some((tensor, at)) = loads.max_by(|(a, _), (b, _)| count(a).total_cmp(&count(b))) else {
        return BTreeSet::new();
    };
    let index = innermost.get(&tensor).map_or(at.last(), |&axis| at.get(axis));
    index.map(Index::used_loops).unwrap_or_default()
}

/// The axis of a store that `loops` move along. One that only they move along is preferred, and then the
/// longest.
fn axis_along(store: &Store, loops: &BTreeSet<LoopId>, graph: &Graph) -> Option<usize> {
    let shape = graph.shape(store.tensor);
    let is_along = |index: &Index| !index.used_loops().is_disjoint(loops);
    (0..shape.len())
        .filter(|&axis| is_along(&store.at[axis]))
        .max_by_key(|&axis| (store.at[axis].used_loops().is_subset(loops), shape[axis].as_constant()))
}
