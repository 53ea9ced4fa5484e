//! Which points of a workgroup's tile one thread works on.
//!
//! Each parallel dimension of the tile is a line of positions, numbered row-major over the dimension's loops.
//! The workers may cover more positions than there are. An extra position computes a copy of the last, and
//! stores nothing.

use itertools::Itertools;
use num_integer::gcd;

use super::tiling::Tiling;
use crate::config::product::{GemmDim, Product};
use crate::ir::{Condition, Index};

pub(crate) struct ThreadTile<'a> {
    product: &'a Product,
    tiling: &'a Tiling,
    /// This thread's worker along each dimension.
    worker: [Index; 4],
    /// This thread's number among the threads of its worker.
    lane: Index,
}

/// Where a sum belongs.
pub(crate) struct TilePoint {
    /// The offset from the tile's origin along each loop.
    pub in_tile: Vec<Index>,
    pub inside: Vec<Condition>,
}

impl<'a> ThreadTile<'a> {
    pub fn new(product: &'a Product, tiling: &'a Tiling, thread: &Index) -> Self {
        let (worker, lane) = thread.div_mod(&tiling.worker_threads().into());
        // Neighbouring workers store neighbouring addresses. But threads that read a window at a stride
        // would collide in LDS's banks, so neighbours share that read and differ along the other dimension.
        let distance = |n: usize| {
            product
                .fastest_loop(GemmDim::PARALLEL[n])
                .map_or(i64::MAX, |number| product.loops[number].output_stride)
        };
        let slides = |n: usize| product.has_window_along(GemmDim::PARALLEL[n]);
        let shares_window = |n: usize| n > 0 && slides(3 - n) && !slides(n);
        let parallel = (0..3).sorted_by_key(|&n| (!shares_window(n), distance(n)));
        let order = parallel.chain([GemmDim::Reduction as usize]).rev().collect_vec();
        let digits = worker.delinearize(&order.iter().map(|&n| tiling.workers[n].into()).collect_vec());
        let mut worker = [0; 4].map(Index::from);
        order.into_iter().zip(digits).for_each(|(n, digit)| worker[n] = digit);
        Self { product, tiling, worker, lane }
    }

    /// The point at which this thread's elements of an operand start, for its worker's `batch`-th and
    /// `repeat`-th multiply steps. `depth` is the point of the reduction at which those steps start.
    ///
    /// In a transposing read, 16 lanes each name a few neighbours at one depth, and then each receives one position
    /// at all those depths. The point is then the one that this thread names.
    pub fn read_point(&self, dim: GemmDim, steps: [i64; 2], depth: &[Index]) -> Vec<Index> {
        let (Some(run), Some(packed)) =
            (self.tiling.transposed_depth(self.product, dim), self.product.packed_loop)
        else {
            return self.own_point(dim, steps, depth);
        };
        let (deeper, first) = (&self.lane % 16).div_mod(&(16 / run).into());
        let receiver =
            Self { lane: &self.lane / 16 * 16 + first * run, worker: self.worker.clone(), ..*self };
        let mut point = receiver.own_point(dim, steps, depth);
        point[packed] = &point[packed] + deeper;
        point
    }

    fn own_point(&self, dim: GemmDim, [batch, repeat]: [i64; 2], depth: &[Index]) -> Vec<Index> {
        let mut point = depth.to_vec();
        for (dim, repeat) in [(GemmDim::Batch, batch), (dim, repeat)] {
            self.set_point(&mut point, dim, &self.clamped(dim, &self.supplied(dim, &repeat.into())));
        }
        if let Some(number) = self.product.packed_loop {
            let multiply = self.tiling.multiply;
            let (k, supplied) = (i64::from(multiply.k), i64::from(multiply.operand_elements));
            let share = &self.worker[GemmDim::Reduction as usize] * k;
            point[number] = &point[number] + share + self.lane_group() % (k / supplied) * supplied;
        }
        point
    }

    /// Moves a point to a position along the batch.
    pub fn at_batch(&self, mut point: Vec<Index>, batch: i64) -> Vec<Index> {
        self.set_point(&mut point, GemmDim::Batch, &batch.into());
        point
    }

    /// Returns the thread's worker along the batch, and its number among all the threads with that batch
    /// worker.
    pub fn within_batch(&self) -> (&Index, Index) {
        let others = [&self.worker[2], &self.worker[1], &self.lane].map(Index::clone);
        let counts = [self.tiling.workers[2], self.tiling.workers[1], self.tiling.worker_threads()];
        (&self.worker[0], Index::linearize(&others, &counts.map(Index::from)))
    }

    /// The lanes of a matrix unit come in groups, which each supply part of the reduction.
    fn lane_group(&self) -> Index {
        &self.lane / i64::from(self.tiling.multiply.n)
    }

    /// The position that this thread supplies to its worker's `repeat`-th multiply step along a dimension.
    pub fn supplied(&self, dim: GemmDim, repeat: &Index) -> Index {
        let multiply = self.tiling.multiply;
        let within = match dim {
            GemmDim::Rows => self.reordered_row(&self.lane % i64::from(multiply.m)),
            GemmDim::Columns => &self.lane % i64::from(multiply.n),
            _ => 0.into(),
        };
        self.first_position(dim, repeat) + within
    }

    /// The place of element `n` of this thread's result of one multiply step.
    pub fn place(&self, repeats: &[Index; 3], n: &Index) -> TilePoint {
        let run = self.tiling.row_run(self.product);
        let row = self.lane_group() * run + n / run * run * self.lane_groups() + n % run;
        let positions = [
            self.supplied(GemmDim::Batch, &repeats[0]),
            self.first_position(GemmDim::Rows, &repeats[1]) + row,
            self.supplied(GemmDim::Columns, &repeats[2]),
        ];
        let has_total = Condition::below(&self.worker[GemmDim::Reduction as usize], 1);
        let mut place =
            TilePoint { in_tile: vec![0.into(); self.product.loops.len()], inside: vec![has_total] };
        for (dim, position) in GemmDim::PARALLEL.into_iter().zip(positions) {
            self.set_point(&mut place.in_tile, dim, &position);
            place.inside.push(Condition::below(&position, self.tiling.points(self.product, dim)));
        }
        place
    }

    /// Sets the loops of a dimension to the point at a position.
    fn set_point(&self, point: &mut [Index], dim: GemmDim, position: &Index) {
        let mut numbers = self.product.loops_of(dim);
        numbers.retain(|&number| self.tiling.tile[number] > 1);
        let sizes = numbers.iter().map(|&number| self.tiling.tile[number].into()).collect_vec();
        for (number, index) in numbers.into_iter().zip(position.delinearize(&sizes)) {
            point[number] = index;
        }
    }

    /// Clamps a position into the tile, so that it is safe to read. Runs stay whole if the tile is made of
    /// whole runs.
    fn clamped(&self, dim: GemmDim, position: &Index) -> Index {
        let points = self.tiling.points(self.product, dim);
        let run = if self.tiling.multiply.is_matrix() {
            1
        } else {
            gcd(self.tiling.run(self.product, dim), points)
        };
        (position / run).lesser(points / run - 1) * run + position % run
    }

    fn first_position(&self, dim: GemmDim, repeat: &Index) -> Index {
        let (n, run) = (dim as usize, self.tiling.run(self.product, dim));
        let first_run = &self.worker[n] + repeat / run * self.tiling.workers[n];
        (first_run * run + repeat % run) * dim.width_of(self.tiling.multiply)
    }

    fn lane_groups(&self) -> i64 {
        self.tiling.worker_threads() / i64::from(self.tiling.multiply.n)
    }

    /// The tile's row to feed to an instruction's row, so that results come out in runs of [`Tiling::row_run`].
    fn reordered_row(&self, row: Index) -> Index {
        let (native, run, groups) =
            (i64::from(self.tiling.multiply.row_run), self.tiling.row_run(self.product), self.lane_groups());
        if native == run {
            return row;
        }
        let (element, group) = (&row / (native * groups) * native + &row % native, &row / native % groups);
        (&element / run * groups + group) * run + element % run
    }
}
