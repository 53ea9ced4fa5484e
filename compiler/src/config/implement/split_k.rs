//! Split-K: one kernel takes a slice of a reduction's steps in each workgroup, and stores partial results.
//! A second combines those in a fixed order, and does the original's stores.

use itertools::{Itertools, chain};

use super::{Launch, Rewrite, Rewritten};
use crate::chip::Chip;
use crate::config::cost::{self, Estimator, Usage};
use crate::config::product::GemmDim;
use crate::config::schedule::{MAX_TERMS_PER_SUM, Schedule, Tiling};
use crate::ir::analysis::strides;
use crate::ir::{
    Accumulator, AccumulatorId, Index, Kernel, LoopId, Reduction, Scalar, Slice, Store, TensorId, TensorType,
};

/// Its number is the steps in a slice.
pub(in crate::config) const REWRITE: Rewrite = Rewrite { field: "split_steps", offers, apply };

fn apply(kernel: &Kernel, schedule: &Schedule, steps: i64) -> Result<Rewritten, &'static str> {
    let whole = kernel
        .reduction()
        .filter(|it| it.combiners().is_some())
        .ok_or("a split needs exactly one reduction, whose terms may come in any order")?;
    let (rank, slices) = (kernel.parallel.len(), schedule.steps(&whole).div_ceil(steps));
    // The slice's number is one more parallel loop in the first kernel, and the second's only other loop.
    let extents = chain(kernel.parallel.clone(), [slices.clone()]).collect_vec();
    let loops = Index::loops(&extents);
    let order = chain([LoopId(rank)], strides::output_order(kernel));
    let (at, shape): (Vec<_>, Vec<_>) = order.map(|id| (loops[id].clone(), extents[id].clone())).unzip();
    let (at, shape) = (vec![Index::linearize(&at, &shape)], vec![Index::count(&shape)]);

    let mut first = kernel.over_loops(extents, &[]);
    let moved = first.reduction().expect("only its loops' numbers differ");
    let mut partial =
        Reduction { slice: Some(Slice { number: loops[rank].clone(), steps }), ..Reduction::clone(&moved) };
    let (mut scratch, mut combined) = (Vec::new(), Vec::new());
    for (number, combiner) in whole.combiners().into_iter().flatten().enumerate() {
        let (element, tensor) = (combiner.identity.element(), TensorId(kernel.tensors.len() + number));
        let update = combiner.apply(
            Scalar::accumulator(element, AccumulatorId(number)),
            Scalar::load(element, tensor, at.clone()),
        );
        combined.push(Accumulator { init: whole.accumulators[number].init.clone(), update });
        scratch.push(TensorType { element, shape: shape.clone() });
        partial.accumulators[number].init = combiner.identity;
    }
    let store = |number| {
        let value = partial.clone().result(AccumulatorId(number));
        Store { tensor: TensorId(kernel.tensors.len() + number), at: at.clone(), inside: Vec::new(), value }
    };
    first.stores = (0..scratch.len()).map(store).collect();
    first.tensors.extend(scratch.clone());

    let mut second =
        Kernel { name: format!("{}_combine", kernel.name), tensors: first.tensors.clone(), ..kernel.clone() };
    second.update_reductions(&|_| Reduction::new(rank, vec![slices.clone()], combined.clone()));
    Ok(Rewritten { scratch, kernels: vec![(first, Some(schedule.clone())), (second, None)] })
}

fn offers(launch: &Launch, chip: &Chip, size: i64) -> Vec<i64> {
    let Some(reduction) = launch.reduction.as_ref().filter(|it| it.combiners().is_some()) else {
        return Vec::new();
    };
    match &launch.schedule {
        Schedule::Tiled(product, tiling) => {
            choices(&Estimator::new(product, &launch.footprint, chip, size), tiling)
                .into_iter()
                .flatten()
                .collect()
        }
        Schedule::Attention(_) => Vec::new(),
        // Enough slices for a few workgroups on each core, if that saves a good part of the steps.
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

/// Steps for each workgroup of a tiling: as many as one sum may take, or as give the cores some whole rounds of work.
pub(in crate::config) fn choices(estimator: &Estimator, tiling: &Tiling) -> Vec<Option<i64>> {
    let (Estimator { product, chip, .. }, steps) = (estimator, estimator.tiles(tiling, GemmDim::Reduction));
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

/// The time of both launches without building them, for the search, which tries thousands of tilings.
pub(in crate::config) fn sketched_us(
    estimator: &Estimator,
    tiling: &Tiling,
    usage: &Usage,
    steps: Option<i64>,
) -> f64 {
    let Estimator { product, footprint, chip, extents, dram_bytes } = estimator;
    let Some(each) = steps else { return estimator.tiled_us(tiling, usage, None, *dram_bytes) };
    let parallel = product.loops.iter().zip(extents).filter(|(each, _)| each.dim != GemmDim::Reduction);
    let outputs: f64 = parallel.map(|(_, &extent)| extent as f64).product();
    let slices = (estimator.tiles(tiling, GemmDim::Reduction) / each as f64).ceil();
    let (results, partials) =
        (outputs * footprint.output_bytes, outputs * slices * product.accumulator.bytes() as f64);
    estimator.tiled_us(tiling, usage, steps, dram_bytes - results + partials)
        + cost::generic_us(chip, slices, partials + results)
}
