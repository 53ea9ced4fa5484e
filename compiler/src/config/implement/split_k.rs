//! Split-K: one kernel takes a slice of a reduction's steps in each workgroup, and stores partial results.
//! A second combines those in a fixed order, and does the original's stores.

use std::iter::zip;

use itertools::{Itertools, chain};

use super::{Launch, Rewrite, Rewritten};
use crate::chip::Chip;
use crate::config::cost::{self, Estimator, Usage};
use crate::config::product::GemmDim;
use crate::config::schedule::{Distribution, MAX_TERMS_PER_SUM, Schedule, Tiling};
use crate::ir::analysis::strides;
use crate::ir::{
    AccumulatorId, Index, Kernel, LoopId, Reduction, Scalar, Shared, Slice, Store, TensorId, TensorType,
};

/// The rewrite's number is the steps in each slice.
pub(in crate::config) const REWRITE: Rewrite = Rewrite { field: "split_steps", offers, apply };

fn apply(kernel: &Kernel, schedule: &Schedule, steps: i64) -> Result<Rewritten, &'static str> {
    split(kernel, schedule, schedule.steps(&*splittable(kernel)?).div_ceil(steps), steps.into())
}

pub(super) fn splittable(kernel: &Kernel) -> Result<Shared<Reduction>, &'static str> {
    let whole = kernel.reduction().filter(|it| it.merger().is_some());
    whole.ok_or("a split needs exactly one reduction, which must be associative")
}

/// Splits the reduction into `slices` slices. Each has `steps` of the schedule's steps, but the last may have
/// fewer.
pub(super) fn split(
    kernel: &Kernel,
    schedule: &Schedule,
    slices: Index,
    steps: Index,
) -> Result<Rewritten, &'static str> {
    let (whole, rank) = (splittable(kernel)?, kernel.parallel.len());
    let merger = whole.merger().expect("it is splittable");
    // A generic kernel's columns share their row's partial results.
    let (order, schedule) = match schedule {
        Schedule::Generic(it) => {
            (kernel.rows().rows, Schedule::Generic(Distribution { fill_workgroups: None, ..*it }))
        }
        _ => (strides::output_order(kernel), schedule.clone()),
    };
    // The slice's number is an extra parallel loop in the first kernel, and the reduction loop in the second.
    let extents = chain(kernel.parallel.clone(), [slices.clone()]).collect_vec();
    let (loops, order) = (Index::loops(&extents), chain([LoopId(rank)], order).collect_vec());
    let (at, shape): (Vec<_>, Vec<_>) =
        order.iter().map(|&id| (loops[id].clone(), extents[id].clone())).unzip();
    let (at, shape) = (vec![Index::linearize(&at, &shape)], vec![Index::count(&shape)]);
    let tensor = |number: usize| TensorId(kernel.tensors.len() + number);
    let scratch = merger.term.iter().map(|it| TensorType { element: it.element(), shape: shape.clone() });
    let (scratch, tensors) =
        (scratch.clone().collect_vec(), chain(kernel.tensors.clone(), scratch).collect_vec());

    let moved = kernel.over_loops(extents.clone(), &[]).reduction().expect("only its loops' numbers differ");
    let mut partial = Reduction::clone(&moved);
    partial.slice = Some(Slice { number: loops[rank].clone(), steps });
    zip(&mut partial.accumulators, merger.identity()).for_each(|(it, identity)| it.init = identity);
    let store = |number| {
        let value = partial.clone().result(AccumulatorId(number));
        Store { tensor: tensor(number), at: at.clone(), inside: Vec::new(), value }
    };
    let stores = (0..scratch.len()).map(store).collect();
    let first = Kernel { parallel: extents, tensors: tensors.clone(), stores, ..kernel.clone() };

    let loads =
        scratch.iter().enumerate().map(|(number, ty)| Scalar::load(ty.element, tensor(number), at.clone()));
    let inits = whole.accumulators.iter().map(|it| it.init.clone()).collect();
    let merged = merger.accumulators(inits, &loads.collect_vec());
    let mut second = Kernel { name: format!("{}_combine", kernel.name), tensors, ..kernel.clone() };
    second.update_reductions(&|_| Reduction::new(rank, vec![slices.clone()], merged.clone()));
    Ok(Rewritten { scratch, kernels: vec![(with_only(first, &order), Some(schedule)), (second, None)] })
}

/// Drops the parallel loops that are not in `used`. Nothing in the kernel may depend on them.
fn with_only(kernel: Kernel, used: &[LoopId]) -> Kernel {
    if used.len() == kernel.parallel.len() {
        return kernel;
    }
    let parallel = used.iter().sorted().map(|&id| kernel.parallel[id].clone()).collect_vec();
    let mut new_loops = Index::loops(&parallel).into_iter();
    let value =
        |id| if used.contains(&LoopId(id)) { new_loops.next().expect("it was kept") } else { 0.into() };
    kernel.over_loops(parallel, &(0..kernel.parallel.len()).map(value).collect_vec())
}

fn offers(launch: &Launch, chip: &Chip, size: i64) -> Vec<i64> {
    let Some(reduction) = launch.reduction.as_ref().filter(|it| it.merger().is_some()) else {
        return Vec::new();
    };
    match &launch.schedule {
        Schedule::Tiled(product, tiling) => {
            choices(&Estimator::new(product, &launch.footprint, chip, size), tiling)
                .into_iter()
                .flatten()
                .collect()
        }
        Schedule::Attention(_) | Schedule::Chain(_) => Vec::new(),
        // `split_rows` handles these kernels.
        Schedule::Generic(_)
            if launch.must_split_rows(size)
                || !launch.kernel.rows().columns.is_empty()
                || reduction.merger().is_some_and(|it| !it.is_plain()) =>
        {
            Vec::new()
        }
        // Offer enough slices for a few workgroups on each core, if that saves a good part of the steps.
        Schedule::Generic(it) => {
            let workgroups =
                Index::count(&launch.kernel.parallel).div_ceil(it.vector * it.output_threads).at_size(size);
            let steps = reduction.terms().div_ceil(it.reduction_threads).at_size(size) / it.unroll;
            let each = (steps / (i64::from(chip.cores) * 4 / workgroups).max(1))
                .clamp(16, launch.schedule.longest_sum());
            Vec::from_iter((steps > each * 3 / 2).then_some(each))
        }
    }
}

/// The slice lengths worth trying for a tiling, in steps. `None` means no split. The first is the longest
/// that one sum may take, and the others give the cores whole rounds of workgroups.
pub(in crate::config) fn choices(estimator: &Estimator, tiling: &Tiling) -> Vec<Option<i64>> {
    let (Estimator { product, chip, .. }, steps) = (estimator, estimator.tiles(tiling, GemmDim::Reduction));
    if product.winograd.is_some() {
        return vec![None];
    }
    let longest = match product.accumulator.is_float() {
        true => (MAX_TERMS_PER_SUM / tiling.points(product, GemmDim::Reduction)).max(1) as f64,
        false => steps,
    };
    let (fewest, workgroups) = ((steps / longest).ceil(), estimator.workgroups(tiling));
    let filling = [1.0, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0]
        .into_iter()
        .map(|rounds| (rounds * f64::from(chip.cores) / workgroups).floor())
        .filter(|&slices| slices > fewest && slices <= steps);
    chain([fewest], filling)
        .map(|slices| (slices > 1.0).then(|| (steps / slices).ceil() as i64))
        .dedup()
        .collect()
}

/// Estimates the time of both launches without building them, since the search tries thousands of tilings.
pub(in crate::config) fn sketched_us(
    estimator: &Estimator,
    tiling: &Tiling,
    usage: &Usage,
    steps: Option<i64>,
) -> f64 {
    let Estimator { product, footprint, chip, extents, dram_bytes, .. } = estimator;
    let Some(each) = steps else { return estimator.tiled_us(tiling, usage, None, *dram_bytes) };
    let parallel = product.loops.iter().zip(extents).filter(|(each, _)| each.dim != GemmDim::Reduction);
    let outputs: f64 = parallel.map(|(_, &extent)| extent as f64).product();
    let slices = (estimator.tiles(tiling, GemmDim::Reduction) / each as f64).ceil();
    let (results, partials) =
        (outputs * footprint.output_bytes, outputs * slices * product.accumulator.bytes() as f64);
    estimator.tiled_us(tiling, usage, steps, dram_bytes - results + partials)
        + cost::generic_us(chip, slices, partials + results)
}
