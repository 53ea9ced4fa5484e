//! How wide a tiling's stores to global memory are, and how many cache lines each touches.

use num_integer::gcd;

use super::Estimator;
use crate::config::layout::{expected_lines, instructions_for};
use crate::config::product::GemmDim;
use crate::config::schedule::{Gathering, ThreadTile, Tiling};
use crate::ir::{Index, Variable};

/// L2 takes a store in pieces of this size, however few of their bytes it writes.
const STORED_LINE_BYTES: i64 = 64;

impl Estimator<'_> {
    /// The store instructions that it takes to write one point of the parallel loops.
    pub(super) fn stores_per_point(&self, tiling: &Tiling) -> f64 {
        let run = self.store_run(tiling);
        self.patch_outputs() * instructions_for(run * self.output_bytes()).max(1) as f64 / run as f64
    }

    /// A guess at the lines that a wave touches with one store, which is quicker than [`Self::lines_per_store`].
    pub(super) fn usual_lines_per_store(&self, tiling: &Tiling) -> f64 {
        match self.product.fastest_dim(&GemmDim::PARALLEL) {
            Some(GemmDim::Rows) if tiling.multiply.is_matrix() => tiling.multiply.n.into(),
            _ => tiling.wave_size as f64 / 4.0,
        }
    }

    /// The lines that the first wave can expect to touch with its first store.
    pub(super) fn lines_per_store(&self, tiling: &Tiling) -> f64 {
        let (loops, thread) = (&self.product.loops, Index::variable(Variable::Thread, tiling.threads()));
        let place = ThreadTile::new(self.product, tiling, &thread).place(&[0; 3].map(Index::from), &0.into());
        // The points of Winograd's method are added up before a store, so their loop moves no address.
        let first = usize::from(self.product.winograd.is_some());
        let moving = (first..loops.len()).filter(|&number| self.extents[number] > 1);
        let offset = |lane: i64| {
            let terms = moving.clone().map(|number| {
                place.in_tile[number].evaluate(&mut |_| lane).wrapping_mul(loops[number].output_stride)
            });
            terms.fold(0, i64::wrapping_add)
        };
        let line = (STORED_LINE_BYTES / self.output_bytes()).max(1);
        let moves = moving.clone().map(|number| match loops[number].output_stride {
            stride if stride >= line => stride,
            _ if tiling.holds_whole(self.product, number) => 0,
            stride => stride * tiling.tile[number],
        });
        let alignment = moves.fold(line, |alignment, step| gcd(alignment, step % line));
        expected_lines((0..tiling.wave_size.min(tiling.threads())).map(offset).collect(), line, alignment)
    }

    /// The neighbouring outputs that one thread holds.
    fn store_run(&self, tiling: &Tiling) -> i64 {
        let product = self.product;
        let Some(dim) = product.fastest_dim(&GemmDim::PARALLEL) else { return 1 };
        let owned = match (tiling.multiply.is_matrix(), dim) {
            (true, GemmDim::Rows) => tiling.row_run(product),
            (true, _) => 1,
            (false, _) => tiling.run(product, dim),
        };
        let mut contiguous = 1;
        for number in product.loops_of(dim).into_iter().rev() {
            let factor = product.loops[number].extent.divisor();
            contiguous *= gcd(factor, tiling.tile[number]);
            if factor != tiling.tile[number] {
                break;
            }
        }
        let run = gcd(contiguous, Gathering::of(product, tiling).map_or(owned, |it| gcd(owned, it.run)));
        let fastest_phase = product.cuts().iter().find(|cut| product.loops[cut.phase].output_stride == 1);
        run * fastest_phase.map_or(1, |cut| tiling.tile[cut.phase])
    }

    fn output_bytes(&self) -> i64 {
        ((self.footprint.output_bytes / self.patch_outputs()) as i64).max(1)
    }

    /// The outputs at one point of the parallel loops. Winograd's method has several.
    fn patch_outputs(&self) -> f64 {
        self.product.winograd.as_ref().map_or(1.0, |it| it.outputs() as f64)
    }
}
