//! Chooses a generic kernel's distribution. These kernels are bound by memory, so rules do where tiles need a search:
//! neighbouring threads take neighbouring addresses, accesses are wide, and every core gets work.

use itertools::Itertools;
use num_integer::{div_ceil, gcd};

use crate::chip::Chip;
use crate::config::schedule::{Distribution, TileLayout};
use crate::ir::analysis::{LINE_BYTES, Rows, Transposition};
use crate::ir::{Atom, Index, Kernel, Node, Scalar};

const THREADS: i64 = Distribution::THREADS;
/// The waves that each SIMD needs to hide the latency of memory.
const WAVES_TO_FILL: i64 = 4;
/// The most elements of a row that a thread keeps in registers, and the most simple ops to unroll for them.
const MAX_KEPT: i64 = 40;
const MAX_UNROLLED_OPS: i64 = 2048;
/// A dynamic row is planned for as at least this long. Too many threads cost a short row little.
const LEAST_DYNAMIC_ROW: i64 = 512;
/// A smaller transposition takes no longer than its launch.
const LEAST_TRANSPOSED: i64 = 1 << 14;
/// Of the tile that is transposed.
const TILE_SIDE: i64 = 64;
/// For each core, where workgroups share a row's columns.
const COLUMN_WORKGROUPS: i64 = 4;

/// For a flat kernel whose dynamic sizes are about `size`.
pub(super) fn choose(kernel: &Kernel, chip: &Chip, size: i64) -> Distribution {
    let count =
        |extents: &[Index]| extents.iter().fold(1i64, |count, it| count.saturating_mul(it.at_size(size)));
    let (rows, reductions) = (kernel.rows(), kernel.reductions());
    let [outputs, columns] = [&rows.rows, &rows.columns]
        .map(|ids| count(&ids.iter().map(|&id| kernel.parallel[id].clone()).collect_vec()));
    let problem = Problem {
        kernel,
        chip,
        outputs,
        columns,
        terms: reductions.iter().map(|it| count(&it.extents)).max().unwrap_or(1),
        threads_to_fill_chip: i64::from(chip.cores * chip.simds_per_core * chip.wave_sizes[0])
            * WAVES_TO_FILL,
        rows,
    };
    let is_statistic = reductions.iter().any(|it| it.merger().is_some_and(|it| !it.is_plain()));
    let has_long_groups = problem.rows.is_interleaved && problem.rows.run > 1 && problem.terms >= THREADS;
    match kernel.transposition().filter(|_| outputs >= LEAST_TRANSPOSED || kernel.size_count > 0) {
        Some(transposition) => problem.transposed(&transposition, size),
        None if reductions.iter().all(|it| it.merger().is_some())
            && (columns > 1 || is_statistic || has_long_groups) =>
        {
            problem.by_rows()
        }
        None => problem.by_outputs(),
    }
}

/// A flat kernel at its expected sizes.
struct Problem<'a> {
    kernel: &'a Kernel,
    chip: &'a Chip,
    rows: Rows,
    outputs: i64,
    columns: i64,
    terms: i64,
    threads_to_fill_chip: i64,
}

/// Elementwise kernels, pooling and plain reductions.
impl Problem<'_> {
    fn by_outputs(&self) -> Distribution {
        let vector = self.vector();
        let reduction_threads = self.reduction_threads(self.outputs / vector);
        let unroll = self.unroll(vector, div_ceil(self.terms, reduction_threads));
        Distribution::new(vector, self.output_threads(vector, reduction_threads), reduction_threads, unroll)
    }

    /// As wide as it can be while every SIMD still gets a wave.
    fn vector(&self) -> i64 {
        let is_narrow = !self.rows.columns.is_empty()
            || self.rows.is_dense && self.terms >= 16
            || self.gathers_sparsely();
        let mut vector = if is_narrow { 1 } else { self.widest_vector() };
        while vector > 1 && self.outputs / vector < self.threads_to_fill_chip / WAVES_TO_FILL {
            vector /= 2;
        }
        vector
    }

    /// Whether neighbouring outputs look their elements up in a larger tensor, as in adaptive pooling. One thread's
    /// loads could not be joined, and a wave's would be spread over many lines.
    fn gathers_sparsely(&self) -> bool {
        let Some(fastest) = self.rows.rows.last() else { return false };
        self.kernel.loads().iter().any(|(tensor, at)| {
            at[0].any_leaf(&mut |leaf| matches!(leaf, Atom::Value(it) if it.used_loops().contains(fastest)))
                && self.kernel.tensors[*tensor].shape[0].typical()
                    > self.kernel.count(&self.rows.rows).typical()
        })
    }

    /// The longest that makes 128-bit stores and ends with the tensor, within a budget of code size.
    fn widest_vector(&self) -> i64 {
        let narrowest = self.kernel.stores.iter().map(|store| store.value.element().bytes()).min();
        let fitting = Distribution::VECTOR_BYTES / narrowest.unwrap_or(4) as i64;
        gcd(self.inner_rows(), fitting).min(1 << (64 / weight(self.kernel)).max(1).ilog2())
    }

    /// A number that divides the rows of the innermost loops, up to the first dynamic one.
    fn inner_rows(&self) -> i64 {
        let extents = self.rows.rows.iter().rev().map(|&id| &self.kernel.parallel[id]);
        extents
            .take_while_inclusive(|it| it.as_constant().is_some())
            .map(Index::divisor)
            .fold(1, i64::wrapping_mul)
    }

    /// Enough to fill the chip, and for neighbouring threads to read neighbouring addresses.
    fn reduction_threads(&self, vectors: i64) -> i64 {
        let is_worth_doubling = |threads: i64| {
            let share = self.terms / threads;
            let is_idle = vectors.saturating_mul(threads) < self.threads_to_fill_chip;
            is_idle && share > 8 || self.rows.is_dense && threads < 16 && share >= 16
        };
        let most = if self.rows.is_dense { THREADS } else { THREADS / vectors.clamp(1, 16) };
        let (mut threads, can_share) = (1, Distribution::can_share(self.kernel));
        while can_share && threads * 2 <= most && is_worth_doubling(threads) {
            threads *= 2;
        }
        threads
    }

    /// Within a budget of code size, and if possible a whole fraction of a thread's share of the terms.
    fn unroll(&self, vector: i64, share: i64) -> i64 {
        let limit = (128 / vector / weight(self.kernel)).clamp(1, 16);
        if share <= limit {
            return share;
        }
        ((limit / 2).max(1)..=limit).rfind(|unroll| share % unroll == 0).unwrap_or(limit)
    }

    /// Workgroups are smaller when there is too little work, so that it reaches more cores.
    fn output_threads(&self, vector: i64, reduction_threads: i64) -> i64 {
        let is_idle = (self.outputs / vector).saturating_mul(reduction_threads) < self.threads_to_fill_chip;
        let least = reduction_threads * if self.rows.is_dense { 1 } else { 16 };
        let threads = if is_idle { least.clamp(64, THREADS) } else { THREADS };
        (threads / reduction_threads).min(self.most_vectors(vector))
    }

    fn most_vectors(&self, vector: i64) -> i64 {
        self.kernel.count(&self.rows.rows).div_ceil(vector).range().max.max(1)
    }
}

/// Norms, softmax and argmax. A row is loaded in one step if it can be, and so stays in registers until it is stored.
impl Problem<'_> {
    fn by_rows(&self) -> Distribution {
        let Rows { element_bytes, run, is_dense, is_interleaved, .. } = self.rows;
        let reductions = self.kernel.reductions();
        let lengths = reductions.iter().map(|it| it.terms()).chain([self.kernel.count(&self.rows.columns)]);
        let is_dynamic = lengths.into_iter().any(|length| length.as_constant().is_none());
        let length = self.terms.max(self.columns).max(if is_dynamic { LEAST_DYNAMIC_ROW } else { 1 });
        let kept = (MAX_UNROLLED_OPS / self.ops_per_element()).clamp(1, MAX_KEPT);

        // A thread takes a row in pieces, which are consecutive in memory.
        let piece = match is_dense {
            true => (Distribution::VECTOR_BYTES / element_bytes).min(length).min(kept),
            false => (1..=kept.min(run)).rfind(|piece| run % piece == 0).unwrap_or(1),
        };
        let vector =
            if is_interleaved { gcd(self.inner_rows(), (4 / (run * element_bytes)).max(1)) } else { 1 };
        let (pieces, vectors) = (div_ceil(length, piece), div_ceil(self.outputs, vector));
        let most_pieces = (kept / (piece * vector)).max(1);
        let for_a_line = div_ceil(LINE_BYTES, (vector * element_bytes).saturating_mul(run).min(LINE_BYTES));
        let least_teams =
            if is_dense { 1 } else { power_of_two(for_a_line.min(32).min(self.most_vectors(vector))) };

        let mut threads = 1;
        while threads * least_teams < THREADS && threads < pieces {
            let is_idle = vectors.saturating_mul(threads) < self.threads_to_fill_chip / 2;
            let is_scattered = is_dense && threads < 4 && threads * 2 <= pieces;
            if div_ceil(pieces, threads) <= most_pieces && !is_idle && !is_scattered {
                break;
            }
            threads *= 2;
        }
        let share = div_ceil(pieces, threads);
        let unroll = piece * if share <= most_pieces { share } else { 1 << most_pieces.ilog2() };
        let is_large = vectors.saturating_mul(threads) >= 4 * self.threads_to_fill_chip;
        let teams = (if is_large { THREADS } else { 64 } / threads).max(least_teams);
        let shares_columns = self.columns > self.terms.saturating_mul(4);
        Distribution {
            fill_workgroups: shares_columns.then(|| COLUMN_WORKGROUPS * i64::from(self.chip.cores)),
            ..Distribution::new(vector, teams.min(power_of_two(self.most_vectors(vector))), threads, unroll)
        }
    }

    /// The code for one term and one column, without what a row needs once.
    fn ops_per_element(&self) -> i64 {
        let reductions = self.kernel.reductions();
        let terms = reductions.iter().filter_map(|it| it.merger()).flat_map(|it| it.term);
        let stored = self.kernel.stores.iter().flat_map(|store| store.value.own_nodes());
        let varies = |node: &Scalar| node.used_loops().iter().any(|id| self.rows.columns.contains(id));
        let nodes = terms.flat_map(|term| term.own_nodes()).chain(stored.filter(varies)).unique();
        let is_search = reductions.iter().any(|it| it.merger().is_some_and(|it| it.is_ordered()));
        nodes.map(|node| cost(&node).min(12)).sum::<i64>()
            + guard_cost(self.kernel)
            + if is_search { 96 } else { 8 }
    }

    /// Even tiles of about [`TILE_SIDE`] on each side. A short side leaves more for the other.
    fn transposed(&self, transposition: &Transposition, size: i64) -> Distribution {
        let counts = [&transposition.loaded, &transposition.stored].map(|loops| self.kernel.count(loops));
        let vectors = TileLayout::widest_vectors(self.kernel, transposition);
        let bytes: i64 = transposition.staged.iter().map(|value| value.element().bytes() as i64).sum();
        let by_code = THREADS << (64 / weight(self.kernel)).clamp(1, 16).ilog2();
        let points = by_code.min(1 << ((16 << 10) / bytes).ilog2());
        let side = |number: usize, most: i64| {
            let even = |count: i64| div_ceil(count, div_ceil(count, most));
            let side = counts[number].as_constant().map_or(most, even);
            div_ceil(side, vectors[number]) * vectors[number]
        };
        let shorter = usize::from(counts[1].at_size(size) < counts[0].at_size(size));
        let mut tile = [side(shorter, TILE_SIDE.min(points / 32)); 2];
        tile[1 - shorter] = side(1 - shorter, 1 << (points / tile[shorter]).max(1).ilog2());
        let items = tile[0] * tile[1] / vectors[0].max(vectors[1]);
        let threads = div_ceil(div_ceil(items, div_ceil(items, THREADS)), 64) * 64;
        Distribution { transpose_tile: Some(tile), ..Distribution::new(1, threads, 1, 1) }
    }
}

fn power_of_two(at_least: i64) -> i64 {
    (at_least.min(THREADS) as u64).next_power_of_two() as i64
}

/// A rough measure of the code for one point; 1 for a handful of operations.
fn weight(kernel: &Kernel) -> i64 {
    1 + kernel.nodes().iter().map(cost).sum::<i64>() / 16 + guard_cost(kernel) / 16
}

fn cost(node: &Scalar) -> i64 {
    if matches!(node.node(), Node::Op(opcode, _) if opcode.is_function()) { 24 } else { 1 }
}

/// Each guard's mask excludes all those before it.
fn guard_cost(kernel: &Kernel) -> i64 {
    let guards =
        kernel.stores.iter().map(|store| store.value.guard_count().min(64)).max().unwrap_or(0) as i64;
    guards * guards / 2
}
