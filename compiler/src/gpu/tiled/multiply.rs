//! Multiplies the operands' tiles in LDS, with whichever instruction the schedule names.

use std::collections::HashMap;
use std::iter::zip;

use itertools::{Itertools, chain, iproduct};

use super::Tiled;

use crate::chip::Unit;
use crate::config::{Feed, GemmDim, ThreadTile};
use crate::gpu::emit::{Datum, Emitter, Portion};
use crate::ir::{Element, Index, Opcode, Variable};
use crate::mlir::builder::{Type, Value};

/// Reads are interleaved with a group's matrix instructions only if those after the first take at least this
/// long.
const INTERLEAVED_CYCLES: usize = 96;

/// A fragment's batch, and its repeat along the operand's own dimension.
type FragmentId = (i64, i64);

/// A thread's elements of an operand, by their depth within a group and their fragment.
type Fragments = HashMap<(usize, FragmentId), Vec<Datum>>;

/// Some of an operand's fragments, which are read together.
struct Read {
    group: usize,
    operand: usize,
    steps: Vec<FragmentId>,
    /// The turn that it precedes.
    before_turn: usize,
}

pub(super) struct Multiplier<'a, 'b, 'c> {
    e: &'a Emitter<'b, 'c>,
    tiled: &'a Tiled,
    thread_tile: &'a ThreadTile<'a>,
    /// The multiply steps along the batch, the rows and the columns.
    repeats: [i64; 3],
    /// See [`Tiling::depth_loops`](crate::config::Tiling::depth_loops).
    depth: Vec<(usize, i64)>,
}

impl<'a, 'b, 'c> Multiplier<'a, 'b, 'c> {
    pub fn new(e: &'a Emitter<'b, 'c>, tiled: &'a Tiled, thread_tile: &'a ThreadTile<'a>) -> Self {
        let Tiled { product, tiling, .. } = tiled;
        let repeats = GemmDim::PARALLEL.map(|dim| tiling.repeats(product, dim));
        Self { e, tiled, thread_tile, repeats, depth: tiling.depth_loops(product) }
    }

    pub fn zeros(&self) -> Vec<Value> {
        let element = self.tiled.product.accumulator;
        let ty = match self.tiled.tiling.results_per_thread() {
            1 => element.into(),
            count => Type::Vector(count as usize, element),
        };
        vec![self.e.b.constant(ty, 0); self.each_sum().count()]
    }

    /// Identifies each of [`Self::results`] by its multiply step, and its element of that step's result.
    pub fn each_element(&self) -> impl Iterator<Item = ([i64; 3], i64)> + use<> {
        iproduct!(self.each_result(), 0..self.tiled.tiling.results_per_thread())
    }

    /// Every element of the sums.
    pub fn results(&self, sums: &[Value]) -> Vec<Value> {
        let mut sums: HashMap<_, _> = self.each_sum().zip(sums.iter().copied()).collect();
        for dim in [1, 2].into_iter().filter(|dim| self.is_offset(dim - 1)) {
            for at in self.each_sum().filter(|at| at[dim] < self.repeats[dim]) {
                let mut on_zeros = at;
                on_zeros[dim] = self.repeats[dim];
                sums.insert(at, self.e.b.binary(Opcode::SubI, sums[&at], sums[&on_zeros]));
            }
        }
        self.each_element().map(|(at, n)| self.e.b.extract(sums[&at], n as usize)).collect()
    }

    /// Adds to `sums` the products of the tiles in the LDS buffer that starts at `buffer`. During the earlier
    /// multiplies it calls `meanwhile` with each portion of some other work.
    pub fn accumulate(
        &self,
        sums: &[Value],
        buffer: &Index,
        meanwhile: &mut dyn FnMut(Portion),
    ) -> Vec<Value> {
        let Tiled { product, tiling, .. } = self.tiled;
        let total = self.depth.iter().map(|(_, steps)| steps).product::<i64>();
        let unrolled = tiling.unrolled_depths(product);
        let (round, parts) = (Index::variable(Variable::Step(1), total / unrolled), self.parts());
        if unrolled < total {
            meanwhile(Portion::ALL);
        }
        self.e.repeat(&round, &(total / unrolled).into(), sums, |sums| {
            let depths = (0..unrolled).map(|n| &round * unrolled + n).collect_vec();
            let groups =
                depths.chunks(tiling.depths_read_together(product).min(unrolled) as usize).collect_vec();
            let places = self.each_sum().collect_vec();
            let has_work = |&(group, part): &(usize, usize)| {
                parts == 1 || groups[group].iter().any(|depth| self.has_tap(places[part][0], depth))
            };
            let turns = iproduct!(0..groups.len(), 0..parts).filter(has_work).collect_vec();
            let early_turns = (turns.len() * 2 / 3).max(1);
            let mut reads = self.reads(&turns).into_iter().peekable();
            let (mut sums, mut fragments) = (sums.to_vec(), vec![<[Fragments; 2]>::default(); groups.len()]);
            for (number, (group, part)) in turns.into_iter().enumerate() {
                while let Some(read) = reads.next_if(|read| read.before_turn == number) {
                    fragments[read.group][read.operand].extend(self.read(&read, groups[read.group], buffer));
                }
                if unrolled == total && number < early_turns {
                    meanwhile(Portion { number, count: early_turns });
                }
                self.e.fence_scheduler();
                let portion = Portion { number: part, count: parts };
                self.multiply(&mut sums, &fragments[group], groups[group], portion);
                // Left alone, LLVM moves reads up until it runs out of registers.
                self.e.fence_scheduler();
            }
            sums
        })
    }

    /// The parts into which a group's multiplies are cut. A wave stalls while LDS or the cache has a queue, so
    /// that work is spread thinly among long matrix instructions.
    fn parts(&self) -> usize {
        let (Tiled { product, tiling, .. }, sums) = (self.tiled, self.each_sum().count());
        let is_long = (sums - 1) * tiling.multiply.cycles as usize >= INTERLEAVED_CYCLES;
        let is_streamed = matches!(tiling.feed(product), Feed::Stream { .. });
        if is_streamed || tiling.multiply.is_matrix() && is_long { sums } else { 1 }
    }

    /// The reads in the order of issue. Each of the `turns` is a group of multiplies, and a part of it.
    fn reads(&self, turns: &[(usize, usize)]) -> Vec<Read> {
        let Tiled { product, tiling, .. } = self.tiled;
        let (places, mut reads) = (self.each_sum().collect_vec(), Vec::new());
        let start = |group: usize| turns.partition_point(|turn| turn.0 < group);
        for (group, operand) in iproduct!(0..=turns[turns.len() - 1].0, 0..2) {
            let steps = self.each_result().map(|at| self.fragment_of(operand, &at)).sorted().dedup();
            let read = |steps, before_turn| Read { group, operand, steps, before_turn };
            match tiling.feed(product) {
                Feed::Stream { lead } => reads.extend(steps.filter_map(|step| {
                    let uses = |&number: &usize| self.fragment_of(operand, &places[turns[number].1]) == step;
                    let first_use = (start(group)..start(group + 1)).find(uses)?;
                    Some(read(vec![step], first_use.saturating_sub(lead as usize)))
                })),
                Feed::Ahead { groups } => {
                    let during = |earlier: usize| (start(earlier) + operand + 1).min(start(earlier + 1) - 1);
                    reads.push(read(steps.collect(), group.checked_sub(groups as usize).map_or(0, during)));
                }
                Feed::Late => reads.push(read(steps.collect(), start(group))),
            }
        }
        reads.sort_by_key(|read| read.before_turn);
        reads
    }

    /// The fragment that an operand supplies to a sum.
    fn fragment_of(&self, operand: usize, sum: &[i64; 3]) -> FragmentId {
        (if self.tiled.product.is_shared(operand) { 0 } else { sum[0] }, sum[operand + 1])
    }

    /// Whether the sums of a batch take a multiply step at this depth. A stride phase may lack its tap.
    fn has_tap(&self, batch: i64, depth: &Index) -> bool {
        let point = || self.thread_tile.at_batch(self.point_at_depth(depth), batch);
        self.tiled.product.phases.as_ref().is_none_or(|phases| phases.has_tap(&point()))
    }

    fn is_offset(&self, operand: usize) -> bool {
        self.tiled.tiling.is_offset(&self.tiled.product, operand)
    }

    /// [`Self::each_result`], and then the sums that correct for an offset operand.
    fn each_sum(&self) -> impl Iterator<Item = [i64; 3]> + Clone + use<> {
        let ([batches, rows, columns], results) =
            (self.tiled.tiling.multiplies(&self.tiled.product), self.repeats);
        let all = iproduct!(0..batches, 0..rows, 0..columns).map(<[i64; 3]>::from);
        chain(self.each_result(), all.filter(move |at| at[1] == results[1] || at[2] == results[2]))
    }

    /// The batch, row and column of each of a worker's sums, in an order that spares the register banks: an
    /// operand that the last instruction read is still cached. Dual issue takes two sums at a time, so they
    /// go in strips that are two wide, and each pair reads only one new operand. A matrix unit's strips all
    /// run one way, along the shorter dimension, so that a streamed fragment is soon done with.
    fn each_result(&self) -> impl Iterator<Item = [i64; 3]> + Clone + use<> {
        let Tiled { product, tiling, .. } = self.tiled;
        let (paired, is_matrix) = (tiling.paired_dim(product), tiling.multiply.is_matrix());
        let width = if paired.is_some() { 2 } else { 1 };
        let is_along_columns =
            paired == Some(GemmDim::Rows) || is_matrix && tiling.shorter_dim(product) == GemmDim::Columns;
        let (along, across) = if is_along_columns { (2, 1) } else { (1, 2) };
        let length = self.repeats[along];
        let strips = iproduct!(0..self.repeats[0], 0..self.repeats[across] / width, 0..length, 0..width);
        strips.map(move |(batch, strip, step, n)| {
            let mut sum = [batch; 3];
            sum[along] = if is_matrix || strip % 2 == 0 { step } else { length - 1 - step };
            sum[across] = strip * width + n;
            sum
        })
    }

    fn multiply(&self, sums: &mut [Value], fragments: &[Fragments; 2], depths: &[Index], portion: Portion) {
        let Tiled { product, tiling, .. } = self.tiled;
        let zeros = vec![
            Datum::Computed(self.e.b.constant(product.element, 0));
            tiling.multiply.operand_elements as usize
        ];
        let (own, places) = (portion.of(0..sums.len()), self.each_sum().collect_vec());
        let at_once = tiling.paired_dim(product).map_or(1, |_| tiling.multiply.at_once as usize);
        let signs = product.operands.each_ref().map(|operand| operand.is_signed);
        for (depth, at_depth) in depths.iter().enumerate() {
            let has_tap = (0..self.repeats[0]).map(|batch| self.has_tap(batch, at_depth)).collect_vec();
            let all = zip(sums[own.clone()].chunks_mut(at_once), places[own.clone()].chunks(at_once));
            for (sums, places) in all.filter(|(_, places)| has_tap[places[0][0] as usize]) {
                let [rows, columns] = [0, 1].map(|operand| {
                    let data =
                        |at: &[i64; 3]| fragments[operand].get(&(depth, self.fragment_of(operand, at)));
                    let values = places.iter().map(|at| self.operand(operand, data(at).unwrap_or(&zeros)));
                    self.e.b.vector(&values.collect_vec())
                });
                let new = self.e.multiply(tiling.multiply, [rows, columns, self.e.b.vector(sums)], signs);
                match sums {
                    [sum] => *sum = new,
                    _ => sums.iter_mut().enumerate().for_each(|(n, sum)| *sum = self.e.b.extract(new, n)),
                }
            }
        }
    }

    fn read(&self, read: &Read, depths: &[Index], buffer: &Index) -> Fragments {
        let (Tiled { product, tiling, stagings, .. }, operand) = (self.tiled, read.operand);
        let (dim, start) = [(GemmDim::Rows, 0), (GemmDim::Columns, stagings[0].bytes())][operand];
        let keys = iproduct!(0..depths.len(), read.steps.iter().copied());
        let keys = keys.filter(|&(depth, (batch, _))| self.has_tap(batch, &depths[depth])).collect_vec();
        let transposed_depth = tiling.transposed_depth(product, dim);
        let pack = transposed_depth.unwrap_or(tiling.pack(product));
        let addresses = keys.iter().flat_map(|&(depth, (batch, repeat))| {
            let point =
                self.thread_tile.read_point(dim, [batch, repeat], &self.point_at_depth(&depths[depth]));
            self.addresses(operand, point, pack, &(buffer + start))
        });
        let data = match transposed_depth {
            Some(_) => addresses.flat_map(|first| self.e.read_lds_transposed(&first)).collect(),
            None => {
                let elements = iproduct!(addresses, 0..pack)
                    .map(|(first, n)| first + n * product.element.bytes() as i64);
                self.e.read_lds(&elements.collect_vec(), product.element)
            }
        };
        let fragments = data.chunks(tiling.multiply.operand_elements as usize).map(<[Datum]>::to_vec);
        keys.into_iter().zip(fragments).collect()
    }

    /// The address of each pack of elements that this thread supplies to one multiply step, in a tile that begins
    /// at `start`.
    fn addresses(&self, operand: usize, mut point: Vec<Index>, pack: i64, start: &Index) -> Vec<Index> {
        let Tiled { product, tiling, stagings, .. } = self.tiled;
        let axes = &product.operands[operand].axes;
        let tile = tiling.tile.iter().map(|&size| size.into()).collect_vec();
        let mut addresses = Vec::new();
        for _ in 0..i64::from(tiling.multiply.operand_elements) / pack {
            let position = axes.iter().map(|axis| axis.position(&point, &tile)).collect_vec();
            addresses.push(stagings[operand].address(&position) + start);
            if let Some(number) = product.packed_loop {
                point[number] = &point[number] + pack;
            }
        }
        addresses
    }

    /// The point of the reduction's loops at which a multiply step starts.
    fn point_at_depth(&self, depth: &Index) -> Vec<Index> {
        let Tiled { product, tiling, .. } = self.tiled;
        let mut point = vec![Index::from(0); product.loops.len()];
        let steps = self.depth.iter().map(|&(_, steps)| steps.into()).collect_vec();
        for (&(number, _), step) in self.depth.iter().zip(depth.delinearize(&steps)) {
            point[number] = step;
        }
        if let Some(number) = product.packed_loop {
            point[number] = &point[number] * tiling.packed_width();
        }
        point
    }

    /// Converts some elements to the operand type that the instruction takes.
    fn operand(&self, operand: usize, data: &[Datum]) -> Value {
        let (e, product) = (self.e, &self.tiled.product);
        let words = || match e.packed(data, product.element) {
            words if self.is_offset(operand) => {
                e.b.binary(Opcode::XorI, words, e.b.constant(words.ty, 0x8080_8080))
            }
            words => words,
        };
        match (data, product.operands[operand].value.element()) {
            (&[datum], element) if element == product.accumulator => e.typed(datum, element),
            (&[datum], element) => {
                let widen = match (element.is_float(), product.operands[operand].is_signed) {
                    (true, _) => Opcode::ExtF,
                    (false, true) => Opcode::ExtSI,
                    (false, false) => Opcode::ExtUI,
                };
                e.apply(widen, &[e.typed(datum, element)], product.accumulator)
            }
            (_, Element::I8) if self.tiled.tiling.multiply.unit == Unit::Dot => words(),
            (_, element) => e.reinterpret(words(), Type::Vector(data.len(), element)),
        }
    }
}
