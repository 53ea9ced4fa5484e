//! The kernel of the contraction, igemm and direct strategies.
//!
//! A workgroup owns one tile of the output. In each step of the reduction it copies a tile of each operand
//! into LDS and multiplies them, while the loads for the next step are in flight.

mod copy;
mod exchange;
mod gather;
mod multiply;
mod steps;

use std::collections::HashMap;
use std::sync::Arc;

use itertools::{Itertools, chain, izip};

use self::multiply::Multiplier;

use super::dies::Dies;
use super::emit::{Emitter, Priority};
use super::point::Point;
use crate::chip::Chip;
use crate::config::{GemmDim, Product, Slack, Staging, ThreadTile, TilePoint, Tiling};
use crate::ir::{Condition, Index, Kernel, LoopId, Reduction, Scalar, Shared, Store};

/// The registers that the epilogue's loads may fill: about what the main loop's operands have freed.
const EPILOGUE_REGISTERS: usize = 48;

#[derive(Clone, Debug)]
pub(super) struct Tiled {
    product: Arc<Product>,
    tiling: Tiling,
    stagings: [Staging; 2],
    reduction: Shared<Reduction>,
    slice_count: Index,
    dies: i64,
    slack: Slack,
}

impl Tiled {
    pub fn new(kernel: &Kernel, product: &Arc<Product>, tiling: &Tiling, chip: &Chip) -> Self {
        let stagings = [0, 1].map(|operand| Staging::plan(product, operand, tiling));
        let (reduction, slice_count) = (kernel.reduction().expect("it has a product"), kernel.slice_count());
        Self {
            product: product.clone(),
            tiling: tiling.clone(),
            stagings,
            reduction,
            slice_count,
            dies: chip.dies.into(),
            slack: Slack::of(kernel, product, tiling, chip),
        }
    }

    pub fn workgroups(&self) -> Index {
        self.grid().into_iter().map(|(_, count)| count).product()
    }

    pub fn lds_bytes(&self) -> i64 {
        (self.buffer_bytes() * self.tiling.lds_buffers).max(self.tiling.exchange_bytes(&self.product))
    }

    pub fn workgroup_of(&self, kernel_point: &[Index], slice: &Index) -> Index {
        let tile_of =
            |number: usize| self.product.loops[number].definition.at(kernel_point) / self.tiling.tile[number];
        let digit = |(number, count): (Option<usize>, _)| (number.map_or(slice.clone(), tile_of), count);
        let (at, counts): (Vec<_>, Vec<_>) = self.grid().into_iter().map(digit).unzip();
        Dies::new(self.dies, self.workgroups()).workgroup_of(&Index::linearize(&at, &counts))
    }

    fn buffer_bytes(&self) -> i64 {
        self.stagings.iter().map(|staging| staging.bytes()).sum()
    }

    /// The axes of the grid, from slowest to fastest. Each is a parallel loop with its count of tiles, or
    /// `None` with the count of slices.
    ///
    /// The dimension with fewer tiles is fastest, so that the larger operand is still in cache when the next
    /// workgroup needs it.
    fn grid(&self) -> Vec<(Option<usize>, Index)> {
        let dim = |dim| {
            self.tile_counts(dim).into_iter().map(|(number, count)| (Some(number), count)).collect_vec()
        };
        let tiles =
            |dim: &Vec<(_, Index)>| dim.iter().map(|(_, count)| count.clone()).product::<Index>().range().max;
        let dims =
            [dim(GemmDim::Rows), dim(GemmDim::Columns)].into_iter().sorted_by_key(tiles).rev().flatten();
        digits(chain!([(None, self.slice_count.clone())], dim(GemmDim::Batch), dims))
    }

    fn tile_counts(&self, dim: GemmDim) -> Vec<(usize, Index)> {
        let numbers = self.product.loops_of(dim);
        numbers.iter().copied().zip(self.tiling.tile_counts(&self.product, &numbers)).collect()
    }

    pub fn points_of(&self, workgroup: i64, sizes: &[i64]) -> Vec<Vec<i64>> {
        let value = |index: &Index| index.value_at(&[], sizes);
        let (origin, _) = self.locate(&workgroup.into());
        let loops = izip!(&self.product.loops, &origin, &self.tiling.tile)
            .filter(|(each, ..)| each.dim != GemmDim::Reduction);
        let ranges =
            loops.map(|(each, origin, size)| value(origin)..value(&each.extent).min(value(origin) + size));
        let points =
            ranges.multi_cartesian_product().map(|point| point.into_iter().map(Index::from).collect_vec());
        points
            .map(|point| self.product.kernel_loops.iter().map(|index| value(&index.at(&point))).collect())
            .collect()
    }

    /// The origin of a workgroup's tile, and its slice of the reduction.
    fn locate(&self, workgroup: &Index) -> (Vec<Index>, Index) {
        let (mut origin, mut slice) = (vec![Index::from(0); self.product.loops.len()], Index::from(0));
        let (numbers, counts): (Vec<_>, Vec<_>) = self.grid().into_iter().unzip();
        let tile = Dies::new(self.dies, self.workgroups()).tile_of(workgroup);
        for (number, tile) in numbers.into_iter().zip(tile.delinearize(&counts)) {
            match number {
                Some(number) => origin[number] = tile * self.tiling.tile[number],
                None => slice = tile,
            }
        }
        (origin, slice)
    }

    pub fn emit(&self, e: &Emitter, kernel: &Kernel, workgroup: &Index, thread: &Index) {
        // Waves that copy or store get priority over those that multiply. Otherwise they would starve while
        // their workgroup waits for them at a barrier.
        e.set_priority(Priority::Copying);
        let (origin, slice) = self.locate(workgroup);
        let thread_tile = ThreadTile::new(&self.product, &self.tiling, thread);
        let multiplier = Multiplier::new(e, self, &thread_tile);
        // The stores are planned before their sums exist, so that their loads can wait alongside the first step's.
        let places = match self.product.winograd {
            Some(_) => self.gathered_places(&thread_tile),
            None => multiplier
                .each_element()
                .map(|(at, n)| thread_tile.place(&at.map(Index::from), &n.into()))
                .collect(),
        };
        let unknown = |_| e.bind(e.b.constant(self.product.accumulator, 0));
        let results = places
            .into_iter()
            .map(|it| (it, self.reduction.accumulators.iter().map(unknown).collect_vec()))
            .collect_vec();
        let (stores, mut started) = (self.stores(kernel, &results, &origin, &slice), None);
        let sums = self.reduce(e, &multiplier, &origin, &slice, thread, &mut || {
            started = e.start_stores(&stores, self.slack.spare_registers);
        });
        let mut sums = multiplier.results(&sums);
        if self.product.winograd.is_some() {
            sums = self.gather(e, &thread_tile, &multiplier.each_element().zip(sums).collect());
        }
        self.with_totals(e, thread, sums, |totals| {
            results
                .iter()
                .flat_map(|(_, sums)| sums)
                .zip(totals)
                .for_each(|(sum, total)| e.rebind(sum, total));
            match started {
                Some(started) => started.finish(e),
                None => e.store(&stores, EPILOGUE_REGISTERS),
            }
        });
    }

    /// The kernel's stores of these sums, with their initial values added.
    fn stores(
        &self,
        kernel: &Kernel,
        sums: &[(TilePoint, Vec<Scalar>)],
        origin: &[Index],
        slice: &Index,
    ) -> Vec<Store> {
        let kernel = self.over_product_loops(kernel);
        let reduction = kernel.reduction().expect("it has a product");
        let stores = sums.iter().flat_map(|(place, sums)| {
            let point =
                origin.iter().zip(&place.in_tile).map(|(origin, offset)| origin + offset).collect_vec();
            let parallel =
                self.product.loops.iter().zip(&point).filter(|(each, _)| each.dim != GemmDim::Reduction);
            let inside = chain(
                place.inside.clone(),
                parallel.map(|(each, index)| Condition::below(index, &each.extent)),
            )
            .collect_vec();
            let loops = (0..).map(LoopId).zip(chain(point, [slice.clone()])).collect();
            let mut point = Point { loops, inside, results: HashMap::new() };
            let totals =
                izip!(sums, &reduction.accumulators).map(|(sum, it)| sum.added_to(&point.scalar(&it.init)));
            point.results.insert(reduction.clone(), totals.collect());
            point.stores(&kernel)
        });
        stores.collect()
    }

    /// The kernel in terms of the product's loops and the slice. Here the digits of a merged loop join up again in
    /// each address. Adding a tile's origin first can keep them apart, and neighbours are then stored one by one.
    fn over_product_loops(&self, kernel: &Kernel) -> Kernel {
        let extents = self.product.loops.iter().map(|each| each.extent.clone());
        let slice = Index::of_loop(LoopId(self.product.loops.len()), &self.slice_count);
        let old_loops = chain(self.product.kernel_loops.clone(), [slice]).collect_vec();
        kernel.over_loops(chain(extents, [self.slice_count.clone()]).collect(), &old_loops)
    }
}

/// Orders the counts by which a number is taken apart into digits. Dynamic counts come first, since no
/// division by the first count is needed.
fn digits<T>(counts: impl IntoIterator<Item = (T, Index)>) -> Vec<(T, Index)> {
    let moving = counts.into_iter().filter(|(_, count)| count.as_constant() != Some(1));
    moving.sorted_by_key(|(_, count)| count.as_constant().is_some()).collect()
}
