//! Deals a tile's blocks out to the threads, in rounds.
//!
//! The tile is cut into equal boxes of blocks, and the threads take one box after another. A thread's
//! addresses in different boxes then differ by constants, so it computes and keeps only those for the first
//! box.

use itertools::{Itertools, chain, iproduct, izip};
use num_integer::div_ceil;

use super::Tile;
use super::cache::CACHE_LINE_BYTES;
use crate::ir::{Condition, Index};

/// The vector instructions that find a block's position along one axis, and add it to both its addresses.
const OPS_PER_AXIS: i64 = 5;

#[derive(Clone, Debug)]
pub(crate) struct Deal {
    /// The number of blocks along each axis: in the whole tile, and in one box.
    counts: Vec<i64>,
    in_box: Vec<i64>,
    /// The axes from slowest to fastest in global memory, so that neighbouring threads load neighbouring
    /// blocks.
    order: Vec<usize>,
    threads: i64,
}

impl Deal {
    /// For each round, the coordinates of a thread's block, and the conditions under which the thread has
    /// one.
    pub fn rounds(&self, thread: &Index) -> Vec<(Vec<Index>, Vec<Condition>)> {
        let origins =
            izip!(&self.counts, &self.in_box).map(|(&count, &size)| (0..count).step_by(size as usize));
        let round = |(origin, round): (Vec<i64>, i64)| {
            let number = thread + round * self.threads;
            let at = izip!(self.place(&number), origin).map(|(place, origin)| place + origin).collect_vec();
            let is_ragged = |&axis: &usize| self.counts[axis] % self.in_box[axis] != 0;
            let in_tile =
                (0..at.len()).filter(is_ragged).map(|axis| Condition::below(&at[axis], self.counts[axis]));
            let exists = chain([Condition::below(&number, self.blocks_in_box())], in_tile).collect();
            (at, exists)
        };
        iproduct!(origins.multi_cartesian_product(), 0..self.rounds_in_box()).map(round).collect()
    }

    /// The blocks of the first threads in the first round.
    pub(super) fn first_blocks(&self, threads: i64) -> impl Iterator<Item = Vec<i64>> {
        (0..self.blocks_in_box().min(threads)).map(|mut number| {
            let mut at = vec![0; self.counts.len()];
            for &axis in self.order.iter().rev() {
                (number, at[axis]) = (number / self.in_box[axis], number % self.in_box[axis]);
            }
            at
        })
    }

    /// The vector instructions with which a thread computes its addresses.
    pub(super) fn vector_ops(&self) -> i64 {
        self.rounds_in_box() * OPS_PER_AXIS * self.in_box.iter().filter(|&&size| size > 1).count() as i64
    }

    /// Whether all lanes have the same places along an axis.
    pub(super) fn is_shared(&self, axis: usize) -> bool {
        self.in_box[axis] == 1
    }

    /// How many places a thread has along an axis, over all its rounds.
    pub(super) fn places(&self, axis: usize) -> i64 {
        div_ceil(self.counts[axis], self.in_box[axis])
            * if self.is_shared(axis) { 1 } else { self.rounds_in_box() }
    }

    fn place(&self, number: &Index) -> Vec<Index> {
        let axes = self.order.iter().filter(|&&axis| self.in_box[axis] > 1).collect_vec();
        let digits = number.delinearize(&axes.iter().map(|&&axis| self.in_box[axis].into()).collect_vec());
        let mut at = vec![Index::from(0); self.counts.len()];
        axes.into_iter().zip(digits).for_each(|(&axis, digit)| at[axis] = digit);
        at
    }

    fn blocks_in_box(&self) -> i64 {
        self.in_box.iter().product()
    }

    fn rounds_in_box(&self) -> i64 {
        div_ceil(self.blocks_in_box(), self.threads)
    }

    /// Orders deals so as to prefer fewer rounds, then fewer addresses, and then fewer idle threads.
    fn cost(&self) -> (i64, i64, i64) {
        let boxes: i64 =
            izip!(&self.counts, &self.in_box).map(|(&count, &size)| div_ceil(count, size)).product();
        (boxes * self.rounds_in_box(), self.rounds_in_box(), -self.blocks_in_box())
    }
}

impl Tile<'_> {
    /// Chooses the cheapest deal. Its box takes some axes whole, and as much of one more as fills a few
    /// rounds.
    pub(super) fn deal(&self, block: &[i64]) -> Deal {
        let counts = izip!(&self.spans, block).map(|(&span, &length)| div_ceil(span, length)).collect_vec();
        let (order, threads) = (self.in_memory.iter().rev().copied().collect(), self.tiling.threads());
        let mut best = Deal { in_box: counts.clone(), counts: counts.clone(), order, threads };
        let mut deal = best.clone();
        // A wave's load should not leave part of a cache line to another round.
        let fills_lines = |axis: usize, size: i64| {
            let stride = self.accesses[axis].stride().saturating_abs().saturating_mul(self.element_bytes);
            size == counts[axis]
                || stride == 0
                || stride.saturating_mul(size * block[axis]) >= CACHE_LINE_BYTES
        };
        let axes = self.in_memory.iter().copied().filter(|&axis| counts[axis] > 1).take(5).collect_vec();
        let cuts = iproduct!(0..1 << axes.len(), axes.iter().enumerate())
            .filter(|(whole, (bit, _))| whole >> bit & 1 == 0);
        let mut least = best.cost();
        for (rounds, (whole, (_, &cut))) in iproduct!(1..best.rounds_in_box().min(4), cuts) {
            for (bit, &axis) in axes.iter().enumerate() {
                deal.in_box[axis] = if whole >> bit & 1 == 1 { counts[axis] } else { 1 };
            }
            deal.in_box[cut] = (rounds * threads / deal.blocks_in_box()).clamp(1, counts[cut]);
            if deal.cost() < least && axes.iter().all(|&axis| fills_lines(axis, deal.in_box[axis])) {
                (least, best) = (deal.cost(), deal.clone());
            }
        }
        best
    }
}
