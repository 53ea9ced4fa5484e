//! Enumerates the tilings of a product that are worth estimating.
//!
//! Shapes of the output tile are ranked by a quick estimate first. Only the best are then tried with each
//! depth of step, number of buffers and split, with a sketch of the copy into LDS. The selector plans the
//! best of those in full.

use std::ops::RangeInclusive;

use itertools::{Itertools, iproduct};

use super::cover::{Cover, covers};
use super::depth;
use crate::chip::{Chip, MultiplyStep, Unit};
use crate::config::cost::{Estimator, Usage};
use crate::config::implement::split_k;
use crate::config::product::{GemmDim, Product};
use crate::config::schedule::Tiling;

/// With at least this many rows and columns, a matrix unit is used wherever there is one.
const MIN_MATRIX_EXTENT: f64 = 8.0;
/// Half of a thread's registers.
const MAX_SUMS_PER_THREAD: i64 = 128;
/// Waves share a reduction to fill the chip, so there is no call for more of them on each SIMD than this.
const MAX_SHARING_WAVES: f64 = 6.0;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Effort {
    /// How many shapes pass the quick estimate.
    shapes: usize,
    /// How many tilings are laid out in LDS and estimated in full.
    pub(super) finalists: usize,
}

impl Effort {
    pub const SELECT: Self = Self { shapes: 40, finalists: 24 };
    pub const TUNE: Self = Self { shapes: 100, finalists: 200 };
}

/// A tiling under its best split, with its time if LDS had no bank conflicts.
pub(super) struct Sketch {
    pub tiling: Tiling,
    pub split_steps: Option<i64>,
    pub time_us: f64,
}

/// For each form of one product, the instructions to consider.
pub(super) fn multiply_steps(forms: &[&Product], chip: &Chip) -> Vec<Vec<&'static MultiplyStep>> {
    let suits_matrix = |product: &&Product| {
        let is_wide = |dim| product.points(dim) >= MIN_MATRIX_EXTENT;
        is_wide(GemmDim::Rows)
            && is_wide(GemmDim::Columns)
            && product.multiply_steps(chip).any(MultiplyStep::is_matrix)
    };
    let only_matrix = forms.iter().any(suits_matrix);
    let considered = |product: &&Product| {
        product.multiply_steps(chip).filter(|step| step.is_matrix() || !only_matrix).collect()
    };
    forms.iter().map(considered).collect()
}

/// Tilings that fit the chip.
pub(super) fn tilings(estimator: &Estimator, steps: &[&'static MultiplyStep], effort: Effort) -> Vec<Sketch> {
    let mut sketches = Vec::new();
    for &multiply in steps {
        let dims = GemmDim::PARALLEL.map(|dim| covers(estimator, multiply, dim));
        let packed = estimator.product.packed_loop.filter(|_| multiply.is_matrix());
        let depth = packed.map_or(0, |number| estimator.extents[number]) / i64::from(multiply.k);
        for depth_workers in [1, 2, 4].into_iter().filter(|&workers| workers <= depth.max(1)) {
            let depths = depth::depths(estimator, i64::from(multiply.k) * depth_workers);
            let search = Search { estimator, multiply, depth_workers, depths };
            sketches.extend(search.run(&dims, effort.shapes / depth_workers as usize));
        }
    }
    sketches
}

struct Search<'a> {
    estimator: &'a Estimator<'a>,
    multiply: &'static MultiplyStep,
    depth_workers: i64,
    /// Tile sizes of the reduction's loops, from the smallest.
    depths: Vec<Vec<i64>>,
}

impl Search<'_> {
    fn run(&self, dims: &[Vec<Cover>; 3], kept: usize) -> Vec<Sketch> {
        let shapes =
            self.shapes(dims).into_iter().filter_map(|shape| Some((self.quick_time(&shape)?, shape)));
        let best = shapes.k_smallest_by(kept, |a, b| a.0.total_cmp(&b.0));
        let tilings = iproduct!(best, &self.depths).map(|((_, shape), depth)| with_depth(&shape, depth));
        tilings
            .flat_map(|tiling| self.refinements(&tiling, &self.estimator.sketched_usage(&tiling)))
            .collect()
    }

    /// Tilings with every parallel choice made, and the smallest step.
    fn shapes(&self, dims: &[Vec<Cover>; 3]) -> Vec<Tiling> {
        let allowed_workers = self.allowed_workers(dims);
        let shape = |covers: [&Cover; 3], wave_size: u32| Tiling {
            multiply: self.multiply,
            wave_size: wave_size.into(),
            tile: covers.iter().flat_map(|cover| &cover.tile).chain(&self.depths[0]).copied().collect(),
            workers: [covers[0].workers, covers[1].workers, covers[2].workers, self.depth_workers],
            lds_buffers: 1,
        };
        let mut shapes = Vec::new();
        for covers in iproduct!(&dims[0], &dims[1], &dims[2]).map(<[_; 3]>::from) {
            let workers: i64 = covers.iter().map(|cover| cover.workers).product();
            let repeats: i64 = covers.iter().map(|cover| cover.repeats).product();
            if allowed_workers.contains(&(workers * self.depth_workers)) && repeats <= self.most_repeats() {
                shapes.extend(self.wave_sizes().iter().map(|&wave_size| shape(covers, wave_size)));
            }
        }
        let simds = f64::from(self.estimator.chip.cores * self.estimator.chip.simds_per_core);
        let waves = |shape: &Tiling| self.estimator.workgroups(shape) * shape.waves() as f64;
        shapes.retain(|shape| self.depth_workers == 1 || waves(shape) <= MAX_SHARING_WAVES * simds);
        shapes
    }

    /// Up to 16 waves for a matrix unit. Otherwise from nearly two waves of 32, if there is work for them.
    fn allowed_workers(&self, dims: &[Vec<Cover>; 3]) -> RangeInclusive<i64> {
        let most = |covers: &Vec<Cover>| covers.iter().map(|cover| cover.workers).max().unwrap_or(1);
        let available: i64 = dims.iter().map(most).product();
        if self.multiply.is_matrix() { 1..=16 } else { (available / 2).min(56)..=256 }
    }

    fn most_repeats(&self) -> i64 {
        let threads = if self.multiply.is_matrix() { self.estimator.chip.wave_sizes[0] } else { 1 };
        MAX_SUMS_PER_THREAD / i64::from(self.multiply.m * self.multiply.n / threads)
    }

    /// A wider wave can gain only where it doubles the rate of FMAs.
    fn wave_sizes(&self) -> &[u32] {
        let all = self.estimator.chip.wave_sizes;
        if self.multiply.unit == Unit::Fma { all } else { &all[..1] }
    }

    /// The best time of a shape at two depths, if its operands could be copied ideally.
    fn quick_time(&self, shape: &Tiling) -> Option<f64> {
        let picks = [self.depths.len() / 3, self.depths.len() * 2 / 3, 0].into_iter().dedup();
        let times = picks.filter_map(|pick| {
            let tiling = with_depth(shape, &self.depths[pick]);
            let refined = self.refinements(&tiling, &self.estimator.ideal_usage(&tiling));
            refined.into_iter().map(|sketch| sketch.time_us).reduce(f64::min)
        });
        times.take(2).reduce(f64::min)
    }

    /// The tiling with each number of buffers, under its best split.
    fn refinements(&self, tiling: &Tiling, usage: &Usage) -> Vec<Sketch> {
        let (splits, mut tiling) = (split_k::choices(self.estimator, tiling), tiling.clone());
        let most_buffers = if self.estimator.tiles(&tiling, GemmDim::Reduction) > 1.0 { 2 } else { 1 };
        let best = (1..=most_buffers).filter_map(|lds_buffers| {
            tiling.lds_buffers = lds_buffers;
            let times = splits
                .iter()
                .map(|&steps| (steps, split_k::sketched_us(self.estimator, &tiling, usage, steps)));
            let (split_steps, time_us) = times.min_by(|a, b| a.1.total_cmp(&b.1))?;
            time_us.is_finite().then(|| Sketch { tiling: tiling.clone(), split_steps, time_us })
        });
        best.collect()
    }
}

fn with_depth(shape: &Tiling, depth: &[i64]) -> Tiling {
    Tiling { tile: [&shape.tile[..shape.tile.len() - depth.len()], depth].concat(), ..shape.clone() }
}
