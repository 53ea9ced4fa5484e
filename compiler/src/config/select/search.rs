//! Enumerates the tilings of a product that are worth estimating.
//!
//! Each stage looks more closely at fewer of them. Shapes of the output tile are ranked by their arithmetic and
//! traffic alone, and then by a quick estimate. The best are tried with each depth of step, number of buffers and
//! split, with a sketch of the copy into LDS. The selector plans the best of those in full.

use std::iter::zip;
use std::ops::RangeInclusive;

use itertools::{Itertools, chain, iproduct};

use super::cover::{Cover, covers};
use super::depth;
use crate::chip::{Chip, MultiplyStep, Unit};
use crate::config::cost::{Estimator, Usage};
use crate::config::implement::split_k;
use crate::config::product::{GemmDim, Product};
use crate::config::schedule::Tiling;
use crate::parallel;

/// With at least this many rows and columns, a matrix unit is used wherever there is one.
const MIN_MATRIX_EXTENT: f64 = 8.0;
/// More would leave a thread too few registers for its operands, unless the sums have registers of their own.
const MAX_SUMS_PER_THREAD: i64 = 160;
/// How many shapes get the quick estimate, for each that passes it.
const SHAPES_PER_KEPT: usize = 6;
/// How many shapes are sketched in parallel, before their times can rule out any others.
const SHAPES_AT_ONCE: usize = 10;
/// Waves share a reduction to fill the chip, so there is no call for more of them on each SIMD than this.
const MAX_SHARING_WAVES: f64 = 6.0;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Effort {
    /// How many shapes pass the quick estimate.
    shapes: usize,
    /// How many tilings are laid out in LDS and estimated in full.
    pub(super) finalists: usize,
    /// A shape is dropped if its quick estimate is this many times the best sketch's time. That estimate is no
    /// lower bound, so the margin is wide.
    hopeless: f64,
}

impl Effort {
    pub const SELECT: Self = Self { shapes: 40, finalists: 24, hopeless: 1.35 };
    pub const TUNE: Self = Self { shapes: 100, finalists: 200, hopeless: 2.0 };
}

/// A tiling under its best split, with its time if LDS had no bank conflicts.
pub(super) struct Sketch {
    pub tiling: Tiling,
    pub split_steps: Option<i64>,
    pub time_us: f64,
}

/// Returns the instructions to consider for each form of one product.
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

/// Tilings that fit the chip. `to_beat_us` is the best time that has been sketched for any other form.
pub(super) fn tilings(
    estimator: &Estimator,
    steps: &[&'static MultiplyStep],
    effort: Effort,
    mut to_beat_us: f64,
) -> Vec<Sketch> {
    let (mut sketches, matrix_steps) =
        (Vec::new(), steps.iter().filter(|step| step.is_matrix()).count().max(1));
    for &multiply in steps {
        let dims = GemmDim::PARALLEL.map(|dim| covers(estimator, multiply, dim));
        let packed = estimator
            .product
            .packed_loop
            .filter(|_| multiply.is_matrix() && estimator.product.winograd.is_none());
        let depth = packed.map_or(0, |number| estimator.extents[number]) / i64::from(multiply.k);
        for depth_workers in [1, 2, 4, 8].into_iter().filter(|&workers| workers <= depth.max(1)) {
            let depths = depth::depths(estimator, i64::from(multiply.k) * depth_workers);
            let search = Search { estimator, multiply, depth_workers, depths };
            let kept = (effort.shapes / matrix_steps / depth_workers as usize).max(4);
            for shapes in search.best_shapes(&dims, kept).collect_vec().chunks(SHAPES_AT_ONCE) {
                let hopeful = shapes.partition_point(|it| it.0 <= effort.hopeless * to_beat_us);
                let shapes = &shapes[..hopeful.max(sketches.is_empty().into())];
                let found = parallel::map(shapes, |(_, shape)| search.sketches(shape).collect_vec());
                for sketch in found.into_iter().flatten() {
                    to_beat_us = to_beat_us.min(sketch.time_us);
                    sketches.push(sketch);
                }
            }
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
    /// The shapes with the least quick estimates, best first.
    fn best_shapes(&self, dims: &[Vec<Cover>; 3], kept: usize) -> impl Iterator<Item = (f64, Tiling)> {
        let shapes = self.shapes(dims, kept * SHAPES_PER_KEPT);
        let times = parallel::map(&shapes, |shape| self.quick_time(shape));
        let shapes = zip(times, shapes).filter_map(|(time_us, shape)| Some((time_us?, shape)));
        shapes.k_smallest_by(kept, |a, b| a.0.total_cmp(&b.0))
    }

    fn sketches(&self, shape: &Tiling) -> impl Iterator<Item = Sketch> {
        let tilings = self.depths.iter().map(|depth| with_depth(shape, depth));
        tilings.flat_map(|tiling| self.refinements(&tiling, &self.estimator.sketched_usage(&tiling)))
    }

    /// Tilings with every parallel choice made, and the smallest step. They are the `count` that look best whole,
    /// and as many that look best if a split can even out the cores' work.
    fn shapes(&self, dims: &[Vec<Cover>; 3], count: usize) -> Vec<Tiling> {
        let (allowed_workers, chip) = (self.allowed_workers(dims), self.estimator.chip);
        let (cores, simds) = (f64::from(chip.cores), f64::from(chip.simds_per_core));
        let all = iproduct!(iproduct!(&dims[0], &dims[1], &dims[2]).map(<[_; 3]>::from), self.wave_sizes());
        let rough = all.filter_map(|(covers, &wave_size)| {
            let workers = covers.iter().map(|cover| cover.workers).product::<i64>() * self.depth_workers;
            let repeats: i64 = covers.iter().map(|cover| cover.repeats).product();
            if !allowed_workers.contains(&workers) || repeats > self.most_repeats() {
                return None;
            }
            let waves = if self.multiply.is_matrix() {
                workers as f64
            } else {
                (workers as f64 / f64::from(wave_size)).ceil()
            };
            let workgroups: f64 = covers.iter().map(|cover| cover.count).product();
            let each = self.rough_cycles(covers, waves, wave_size);
            let times =
                [((workgroups / cores).ceil() * waves / simds).ceil(), workgroups * waves / cores / simds];
            (self.depth_workers == 1 || times[1] <= MAX_SHARING_WAVES)
                .then(|| (times.map(|it| it * each), covers, wave_size))
        });
        let rough = rough.collect_vec();
        let best = |way: usize| {
            (0..rough.len())
                .k_smallest_by(count, |&a, &b| rough[a].0[way].total_cmp(&rough[b].0[way]).then(a.cmp(&b)))
        };
        let shape = |(_, covers, wave_size): &(_, [&Cover; 3], u32)| Tiling {
            multiply: self.multiply,
            wave_size: (*wave_size).into(),
            tile: covers.iter().flat_map(|cover| &cover.tile).chain(&self.depths[0]).copied().collect(),
            workers: [covers[0].workers, covers[1].workers, covers[2].workers, self.depth_workers],
            lds_buffers: 1,
        };
        chain(best(0), best(1)).unique().map(|number| shape(&rough[number])).collect()
    }

    /// What a wave takes over one multiply step in depth: its multiplies, and a share of its reads and its copy.
    fn rough_cycles(&self, [batch, rows, columns]: [&Cover; 3], waves: f64, wave_size: u32) -> f64 {
        const READ_SHARE: f64 = 0.4;
        const COPY_CYCLES_PER_BYTE: f64 = 0.008;
        let (multiply, bytes) = (self.multiply, self.estimator.product.element.bytes() as f64);
        let passes = f64::from(wave_size) / f64::from(self.estimator.chip.wave_sizes[0]);
        let read_bytes = (rows.repeats + columns.repeats) as f64
            * f64::from(multiply.operand_elements * wave_size)
            * bytes;
        let points = rows.workers * rows.repeats * i64::from(multiply.m)
            + columns.workers * columns.repeats * i64::from(multiply.n);
        let copied_bytes =
            (points * batch.workers * self.depth_workers) as f64 * f64::from(multiply.k) * bytes / waves;
        let multiplying = (rows.repeats * columns.repeats) as f64 * f64::from(multiply.cycles) * passes;
        batch.repeats as f64
            * (multiplying + READ_SHARE * read_bytes / 128.0 + COPY_CYCLES_PER_BYTE * copied_bytes)
    }

    /// A matrix unit takes up to 16 waves. Other units take at least about two waves of 32, if there is work for them.
    fn allowed_workers(&self, dims: &[Vec<Cover>; 3]) -> RangeInclusive<i64> {
        let most = |covers: &Vec<Cover>| covers.iter().map(|cover| cover.workers).max().unwrap_or(1);
        let available: i64 = dims.iter().map(most).product();
        if self.multiply.is_matrix() {
            1..=16
        } else {
            (available / 2).min(56)..=if self.estimator.product.winograd.is_some() { 512 } else { 256 }
        }
    }

    fn most_repeats(&self) -> i64 {
        let threads = if self.multiply.is_matrix() { self.estimator.chip.wave_sizes[0] } else { 1 };
        let apart =
            if self.multiply.is_matrix() { i64::from(self.estimator.chip.max_vgprs) - 256 } else { 0 };
        MAX_SUMS_PER_THREAD.max(apart) / i64::from(self.multiply.m * self.multiply.n / threads)
    }

    /// A wider wave can gain only where it doubles the rate of FMAs.
    fn wave_sizes(&self) -> &[u32] {
        let all = self.estimator.chip.wave_sizes;
        if self.multiply.unit == Unit::Fma { all } else { &all[..1] }
    }

    /// The best time of a shape at two depths, if its operands could be copied ideally. Where a depth does not fit,
    /// the next shallower is tried.
    fn quick_time(&self, shape: &Tiling) -> Option<f64> {
        let count = self.depths.len();
        let picks = chain([count / 3, count * 2 / 3], (0..count / 3).rev()).dedup();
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
