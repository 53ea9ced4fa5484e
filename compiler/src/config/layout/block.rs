//! The blocks in which threads could copy a tile, and the work that each would take.

use std::ops::Add;

use itertools::Itertools;
use num_integer::{div_ceil, gcd};

use super::cache::{CACHE_LINE_BYTES, FILL_BYTES};
use super::{Deal, SLOT_BYTES, Tile};

const MAX_BLOCK_ELEMENTS: i64 = 200;
/// The vector instructions that it takes to mask one position, and to take one merged index apart.
const COMPARISON_OPS: f64 = 5.0;
const DIVISION_OPS: f64 = 11.0;

/// What one thread does to copy its share of a tile.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    pub loads: f64,
    /// The cache lines that a wave's loads touch, summed over the instructions.
    pub lines: f64,
    /// The wave's share of what L0 fetches from L2.
    pub fetched_bytes: f64,
    /// The wave's fetched bytes if whole cache lines are fetched, as they are from DRAM on some chips.
    pub line_bytes: f64,
    pub lds_stores: f64,
    pub lds_dwords: f64,
    /// The cycles that a wave loses to bank conflicts, in these stores and in reading the tile.
    pub lds_conflicts: f64,
    /// The vector instructions that move or compute elements.
    pub vector_ops: f64,
    /// The positions whose masks and addresses are computed again in each step.
    pub masks: f64,
    /// The merged indices that are taken apart again in each step. It is a guess until the blocks are dealt.
    pub divisions: f64,
    /// The same, for indices that all lanes share, which the scalar unit takes apart.
    pub scalar_divisions: f64,
    /// The vector instructions that run once, before the first step.
    pub setup_ops: f64,
    /// The registers that the loads fill.
    pub registers: f64,
    /// The most registers that masks and addresses could take.
    pub mask_registers: f64,
}

impl Add for Work {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            loads: self.loads + other.loads,
            lines: self.lines + other.lines,
            fetched_bytes: self.fetched_bytes + other.fetched_bytes,
            line_bytes: self.line_bytes + other.line_bytes,
            lds_stores: self.lds_stores + other.lds_stores,
            lds_dwords: self.lds_dwords + other.lds_dwords,
            lds_conflicts: self.lds_conflicts + other.lds_conflicts,
            vector_ops: self.vector_ops + other.vector_ops,
            masks: self.masks + other.masks,
            divisions: self.divisions + other.divisions,
            scalar_divisions: self.scalar_divisions + other.scalar_divisions,
            setup_ops: self.setup_ops + other.setup_ops,
            registers: self.registers + other.registers,
            mask_registers: self.mask_registers + other.mask_registers,
        }
    }
}

impl Work {
    /// A rough total, by which blocks are compared.
    pub(super) fn cost(&self, vector_weight: f64) -> f64 {
        let instructions = 2.0 * (self.loads + self.lds_stores)
            + (self.vector_ops + addressing_ops(self.masks, self.divisions)) * vector_weight
            + self.setup_ops;
        instructions
            + self.lines
            + self.lds_dwords
            + self.lds_conflicts
            + self.registers
            + self.mask_registers
    }
}

impl Tile<'_> {
    /// The `count` cheapest blocks, cheapest first.
    pub(super) fn best_blocks(&self, count: usize) -> Vec<(Work, Vec<i64>)> {
        let cost = |work: &Work| work.cost(self.vector_weight);
        let by_cost = |a: &(Work, _), b: &(Work, _)| cost(&a.0).total_cmp(&cost(&b.0));
        let mut best: Vec<(Work, _)> = Vec::new();
        // Counting cache lines is slow, so it is skipped for blocks that lose even at one line for each load.
        for (work, block) in
            self.blocks().into_iter().map(|block| (self.work(&block), block)).sorted_by(by_cost)
        {
            if best.get(count - 1).is_some_and(|(last, _)| cost(last) <= cost(&work)) {
                break;
            }
            best.push((Work { lines: work.lines * self.lines_per_load(&block), ..work }, block));
            best.sort_by(by_cost);
        }
        best.truncate(count);
        best
    }

    /// Lists the candidate blocks. Each is a contiguous run in global memory, perhaps repeated along one more
    /// axis.
    fn blocks(&self) -> Vec<Vec<i64>> {
        let single = vec![1; self.spans.len()];
        let (mut runs, mut whole) = (vec![single.clone()], single);
        for &axis in &self.in_memory {
            if self.accesses[axis].stride().abs() != whole.iter().product::<i64>() {
                break;
            }
            runs.extend(self.lengths(axis).map(|length| with(&whole, axis, length)));
            whole[axis] = self.spans[axis];
        }
        let mut blocks = runs.clone();
        // Where a pack fills a slot, a block along the fastest axis would put neighbouring lanes in one bank.
        let along_lds = self.in_lds.first().copied().filter(|_| self.pack * self.element_bytes != SLOT_BYTES);
        let along_memory = self.in_memory.last().copied().filter(|axis| self.in_lds.first() != Some(axis));
        for axis in [self.packed_axis, along_lds, along_memory].into_iter().flatten().unique() {
            for run in runs.iter().filter(|run| run[axis] == 1) {
                blocks.extend(self.lengths(axis).map(|length| with(run, axis, length)));
            }
        }
        if self.winograd.is_some() {
            blocks.iter_mut().for_each(|block| block[0] = self.spans[0]);
        }
        blocks.retain(|block| block.iter().product::<i64>() <= MAX_BLOCK_ELEMENTS);
        blocks
    }

    /// The block lengths worth trying along an axis. They must divide its span, unless it is a window's axis,
    /// whose span may be rounded up.
    fn lengths(&self, axis: usize) -> impl Iterator<Item = i64> {
        let (span, is_halo) = (self.spans[axis], self.axes[axis].is_window());
        let powers =
            [2, 4, 8, 16].into_iter().filter(move |&length| length < span && (is_halo || span % length == 0));
        powers.chain((span > 1).then_some(span))
    }

    fn is_regular(&self, axis: usize, length: i64) -> bool {
        self.periods[axis] % length == 0
    }

    /// The positions of a block along an axis that need a mask and an address of their own.
    fn positions(&self, block: &[i64], axis: usize) -> i64 {
        if self.is_regular(axis, block[axis]) { 1 } else { block[axis] }
    }

    /// How many elements of a box lie side by side in global memory.
    fn contiguous(&self, lengths: &[i64], is_usable: impl Fn(usize) -> bool) -> i64 {
        let mut run = 1;
        for &axis in &self.in_memory {
            if self.accesses[axis].stride().abs() != run || !is_usable(axis) {
                break;
            }
            run *= lengths[axis];
        }
        run
    }

    /// The work of copying in these blocks, assuming that each load touches one cache line.
    fn work(&self, block: &[i64]) -> Work {
        let elements = block.iter().product::<i64>();
        let blocks = self.spans.iter().zip(block).map(|(&span, &length)| div_ceil(span, length)).product();
        let rounds = div_ceil(blocks, self.tiling.threads()) as f64;
        // A wave that has no block in the last round touches no memory in it.
        let busy_rounds = div_ceil(blocks, self.tiling.wave_size) as f64 / self.tiling.waves() as f64;

        let run = self.contiguous(block, |axis| self.is_regular(axis, block[axis]));
        let run_bytes = run * self.element_bytes;
        let loads = elements / run * instructions_for(run_bytes);
        let load_registers = elements / run * div_ceil(run_bytes, 4);

        let lds_bytes = self.lds_store_bytes(block);
        let lds_stores = elements * self.element_bytes / lds_bytes;
        let is_shuffled =
            self.element_bytes < 4 && lds_bytes > self.element_bytes && (run == 1 || self.is_transposed());
        let shuffles = if is_shuffled { elements * (4 - self.element_bytes) / 4 } else { 0 };

        let masking = self.masking(block);
        let (masks, divisions) = (rounds * masking.positions as f64, rounds * masking.divisions as f64);
        let repeats = f64::from(self.changes_with_steps.contains(&true));
        Work {
            loads: rounds * loads as f64,
            lines: busy_rounds * loads as f64,
            fetched_bytes: self.fetched_bytes(FILL_BYTES) / self.tiling.waves() as f64,
            line_bytes: self.fetched_bytes(CACHE_LINE_BYTES as f64) / self.tiling.waves() as f64,
            lds_stores: busy_rounds * lds_stores as f64,
            lds_dwords: busy_rounds * (lds_stores * div_ceil(lds_bytes, 4)) as f64,
            lds_conflicts: 0.0,
            vector_ops: rounds * shuffles as f64 + busy_rounds * elements as f64 * self.prologue_ops,
            masks: repeats * masks,
            divisions: repeats * divisions,
            scalar_divisions: 0.0,
            setup_ops: addressing_ops(masks, divisions),
            registers: rounds * load_registers as f64 + 2.0,
            mask_registers: rounds * masking.registers as f64,
        }
    }

    /// Adds what depends on the deal. An axis whose whole span in the tile is regular needs so few divisions that they are ignored.
    pub(super) fn dealt(&self, work: Work, block: &[i64], deal: &Deal) -> Work {
        let is_divided = |&axis: &usize| {
            self.changes_with_steps[axis]
                && self.accesses[axis].is_merged
                && self.periods[axis] % self.spans[axis] != 0
        };
        let count = |is_shared: bool| {
            let divided =
                (0..block.len()).filter(is_divided).filter(|&axis| deal.is_shared(axis) == is_shared);
            divided.map(|axis| (self.positions(block, axis) * deal.places(axis)) as f64).sum()
        };
        let setup_ops = work.setup_ops + deal.vector_ops() as f64;
        Work { divisions: count(false), scalar_divisions: count(true), setup_ops, ..work }
    }

    /// The widest store that the elements of a block can share in LDS.
    pub(super) fn lds_store_bytes(&self, block: &[i64]) -> i64 {
        let in_pack = self.packed_axis.map_or(1, |axis| gcd(block[axis], self.pack));
        let run = match self.in_lds.first() {
            Some(&axis) if in_pack == self.pack && Some(axis) != self.packed_axis => {
                in_pack * gcd(block[axis], SLOT_BYTES)
            }
            _ => in_pack,
        };
        (run * self.element_bytes).min(SLOT_BYTES)
    }

    /// Whether the contiguous axis in LDS differs from that in global memory.
    fn is_transposed(&self) -> bool {
        let in_lds = if self.pack > 1 { self.packed_axis } else { self.in_lds.first().copied() };
        self.in_memory.first().copied() != in_lds
    }

    /// Each irregular position needs its own comparisons. Along the packed axis it needs its own divisions
    /// too, unless they fold at compile time. Divisions along other axes are done before the first step.
    fn masking(&self, block: &[i64]) -> Masking {
        if self.accesses.iter().all(|access| access.period == 0) {
            return Masking::default();
        }
        let along = |axis: usize| self.positions(block, axis);
        let positions: i64 = (0..block.len()).map(along).product();
        let divides = |&axis: &usize| {
            let folds = self.is_whole_reduction && block[axis] == self.spans[axis];
            (1..8).contains(&self.periods[axis]) && !folds
        };
        let divisions = self.packed_axis.filter(divides).map_or(0, along);
        Masking { positions, divisions, registers: 1 + positions.min(along(0).max(8)) }
    }
}

/// What a block's masks and addresses need.
#[derive(Default)]
struct Masking {
    positions: i64,
    divisions: i64,
    registers: i64,
}

fn addressing_ops(masks: f64, divisions: f64) -> f64 {
    COMPARISON_OPS * masks + DIVISION_OPS * divisions
}

/// How many instructions it takes to move this many contiguous bytes.
pub(in crate::config) fn instructions_for(bytes: i64) -> i64 {
    bytes / SLOT_BYTES + i64::from((bytes % SLOT_BYTES).count_ones())
}

fn with(block: &[i64], axis: usize, length: i64) -> Vec<i64> {
    let mut block = block.to_vec();
    block[axis] = length;
    block
}
