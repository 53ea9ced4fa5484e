//! How an operand's tile gets from global memory into LDS, and how it lies there.
//!
//! Each thread copies whole blocks. A block that is long in the contiguous direction gives wide loads, and
//! one that is long in the packed direction gives wide LDS stores; one that is both is transposed in
//! registers. Only speed depends on what is predicted here: the emitter finds the real wide accesses.

mod banks;
mod block;
mod cache;
mod deal;
mod lds;
mod traffic;

use std::cmp::Reverse;

use itertools::Itertools;
use num_integer::gcd;

pub(crate) use block::Work;
pub(super) use block::instructions_for;
pub(super) use cache::expected_lines;

use self::deal::Deal;
use self::lds::Layout;
use super::product::{Axis, AxisAccess, GemmDim, Product, Winograd};
use super::schedule::Tiling;
use crate::chip::Unit;
use crate::ir::Index;

/// A *slot* is the size of the widest access.
const SLOT_BYTES: i64 = 16;
/// How many of the best blocks are laid out in LDS, to see which has the fewest bank conflicts.
const BLOCKS_LAID_OUT: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct Staging {
    pub block: Vec<i64>,
    pub deal: Deal,
    pub work: Work,
    layout: Layout,
}

impl Staging {
    pub fn plan(product: &Product, operand: usize, tiling: &Tiling) -> Self {
        let tile = Tile::new(product, operand, tiling);
        let reads = traffic::reads(product, operand, tiling);
        let plans = tile.best_blocks(BLOCKS_LAID_OUT).into_iter().map(|(work, block)| {
            let deal = tile.deal(&block);
            let traffic = [&reads, &tile.stores(&block, &deal, &work)];
            let layout = Layout::new(&tile, &block, &traffic);
            let lds_conflicts = traffic.iter().map(|it| layout.cycles(it) - it.ideal_cycles).sum();
            let work = Work { lds_conflicts, ..tile.dealt(work, &block, &deal) };
            Self { block, deal, work, layout }
        });
        let cost = |plan: &Self| plan.work.cost(tile.vector_weight);
        plans.min_by(|a, b| cost(a).total_cmp(&cost(b))).expect("one element is a block")
    }

    /// The work and the LDS bytes of a plan, ignoring bank conflicts. This is much quicker than
    /// [`Self::plan`].
    pub(super) fn sketch(product: &Product, operand: usize, tiling: &Tiling) -> (Work, i64) {
        let tile = Tile::new(product, operand, tiling);
        let (work, block) = tile.best_blocks(1).remove(0);
        (
            tile.dealt(work, &block, &tile.deal(&block)),
            tile.extents(&block).into_iter().fold(tile.element_bytes, i64::saturating_mul),
        )
    }

    pub fn bytes(&self) -> i64 {
        self.layout.bytes
    }

    /// The byte offset of an element in this operand's LDS tile, given its position along each axis.
    pub fn address(&self, position: &[Index]) -> Index {
        self.layout.address(position)
    }
}

/// An operand's tile, before its block is chosen.
struct Tile<'a> {
    axes: &'a [Axis],
    accesses: &'a [AxisAccess],
    tiling: &'a Tiling,
    spans: Vec<i64>,
    /// For each axis, the period that holds in every tile. See [`AxisAccess::period`].
    periods: Vec<i64>,
    /// The axes that are longer than 1, from fastest to slowest in global memory.
    in_memory: Vec<usize>,
    /// The axes from fastest to slowest in LDS: first those along which workers differ, then the reduction's.
    in_lds: Vec<usize>,
    packed_axis: Option<usize>,
    /// Whether neighbouring lanes read positions that are eight apart along the fastest axis.
    is_interleaved: bool,
    pack: i64,
    element_bytes: i64,
    is_whole_reduction: bool,
    /// For each axis, whether masks and addresses along it must be computed again in each step.
    changes_with_steps: Vec<bool>,
    /// Set if threads apply Winograd's transform as they copy. Each block then holds all of the first axis,
    /// which is left out of `in_memory`.
    winograd: Option<&'a Winograd>,
    prologue_ops: f64,
    /// What a vector instruction of the copy costs, in cycles of LDS.
    vector_weight: f64,
}

impl<'a> Tile<'a> {
    fn new(product: &'a Product, operand: usize, tiling: &'a Tiling) -> Self {
        let winograd = product.winograd.as_deref().filter(|it| it.image == operand);
        let transposed_depth = tiling.transposed_depth(product, [GemmDim::Rows, GemmDim::Columns][operand]);
        let operand = &product.operands[operand];
        let (axes, accesses) = (&operand.axes[..], &operand.accesses[..]);
        let spans = axes.iter().map(|axis| axis.span(&tiling.tile)).collect_vec();
        let leading = |axis: usize| &product.loops[axes[axis].leading_loop()];
        let is_parallel = |axis: usize| leading(axis).dim != GemmDim::Reduction;
        let packed_axis =
            product.packed_loop.and_then(|number| axes.iter().position(|axis| axis.leading_loop() == number));
        // A matrix unit's lanes differ along rows or columns, never along the batch.
        let is_outer = |axis: usize| tiling.multiply.is_matrix() && leading(axis).dim == GemmDim::Batch;
        let lds_rank = |axis: usize| {
            let slower = [!is_parallel(axis), spans[axis] == 1, is_outer(axis), Some(axis) == packed_axis];
            (slower, leading(axis).output_stride, Reverse(axis))
        };
        // An axis that does not move in memory comes last.
        let memory_rank = |axis: usize| accesses[axis].stride().unsigned_abs().wrapping_sub(1);
        let mut reduction = product.loops.iter().positions(|each| each.dim == GemmDim::Reduction);
        let steps = |&(number, _): &(usize, i64)| {
            product.loops[number].dim == GemmDim::Reduction && !tiling.holds_whole(product, number)
        };
        Self {
            changes_with_steps: axes
                .iter()
                .zip(accesses)
                .map(|(axis, access)| access.period != 0 && axis.terms.iter().any(steps))
                .collect(),
            periods: axes
                .iter()
                .zip(accesses)
                .map(|(axis, access)| period(product, tiling, axis, access))
                .collect(),
            in_memory: (0..axes.len())
                .filter(|&axis| spans[axis] > 1 && (axis > 0 || winograd.is_none()))
                .sorted_by_key(|&axis| memory_rank(axis))
                .collect(),
            in_lds: (0..axes.len()).sorted_by_key(|&axis| lds_rank(axis)).collect(),
            is_interleaved: tiling.row_run(product) > i64::from(tiling.multiply.row_run).max(4)
                && (0..axes.len()).any(|axis| leading(axis).dim == GemmDim::Rows),
            pack: if transposed_depth.is_some() { 1 } else { tiling.pack(product) },
            vector_weight: vector_weight(product, tiling),
            element_bytes: product.element.bytes() as i64,
            is_whole_reduction: reduction.all(|number| tiling.holds_whole(product, number)),
            axes,
            accesses,
            tiling,
            spans,
            packed_axis,
            winograd,
            prologue_ops: operand.prologue_ops,
        }
    }

    fn extents(&self, block: &[i64]) -> Vec<i64> {
        self.spans.iter().zip(block).map(|(&span, &length)| round_up(span, length)).collect()
    }
}

/// Every vector instruction takes time from WMMAs. So where the reads leave LDS idle, it pays to transpose with
/// narrow stores instead of permutes. Those stores take longer, so a core must hold several small workgroups
/// that can multiply meanwhile.
fn vector_weight(product: &Product, tiling: &Tiling) -> f64 {
    const WITH_IDLE_LDS: f64 = 9.0;
    const BUSY_READS_PER_MULTIPLY: f64 = 1.7;
    if tiling.multiply.unit != Unit::Wmma || tiling.lds_buffers > 1 || tiling.waves() > 2 {
        return 1.0;
    }
    let reads: f64 = [GemmDim::Rows, GemmDim::Columns]
        .map(|dim| (tiling.repeats(product, dim) as f64).recip())
        .iter()
        .sum();
    (WITH_IDLE_LDS * (1.0 - reads / BUSY_READS_PER_MULTIPLY)).max(1.0)
}

/// The axis's period, reduced so that it still holds at the origins and ends of the tiles along it.
fn period(product: &Product, tiling: &Tiling, axis: &Axis, access: &AxisAccess) -> i64 {
    let number = axis.leading_loop();
    let is_ragged = axis.is_window() || product.loops[number].extent.divisor() % tiling.tile[number] != 0;
    let period = if is_ragged { gcd(access.period, access.extent_factor) } else { access.period };
    if period == 0 {
        return 0;
    }
    let moving = axis.terms.iter().filter(|&&(number, _)| !tiling.holds_whole(product, number));
    moving.fold(period, |period, &(number, coefficient)| gcd(period, coefficient * tiling.tile[number]))
}

pub(super) fn round_up(value: i64, multiple: i64) -> i64 {
    num_integer::div_ceil(value, multiple) * multiple
}
