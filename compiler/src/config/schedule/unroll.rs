//! The order of one step's multiplies along the reduction, and how many of them are unrolled.

use itertools::Itertools;

use super::tiling::Tiling;
use crate::chip::Unit;
use crate::config::product::{GemmDim, Product};

impl Tiling {
    /// The reduction's loops from slowest to fastest, each with a worker's multiply steps along it. Taps are
    /// fastest, so that one read serves several of them.
    pub fn depth_loops(&self, product: &Product) -> Vec<(usize, i64)> {
        let width = |number| if product.packed_loop == Some(number) { self.packed_width() } else { 1 };
        let numbers = product.loops_of(GemmDim::Reduction).into_iter();
        let ordered = numbers.sorted_by_key(|&number| product.slides(number));
        ordered.map(|number| (number, self.tile[number] / width(number))).collect()
    }

    /// How many multiply steps of depth to unroll. The fastest loops are unrolled as far as a budget allows,
    /// and then a divisor of the next loop. The budget limits compile time.
    pub fn unrolled_depths(&self, product: &Product) -> i64 {
        let budget = match self.multiply.unit {
            Unit::Wmma | Unit::Mfma => 144,
            // LLVM regroups long chains of integer sums, and then holds all their operands at once.
            Unit::Fma if !self.multiply.accumulator.is_float() => 128,
            Unit::Dot | Unit::Fma => 640,
        };
        let loops = self.depth_loops(product);
        // Which multiplies a phase leaves out must be known while compiling.
        let is_cut = |number: usize| product.cuts().iter().any(|cut| cut.tap == number);
        let least = loops.iter().skip_while(|it| !is_cut(it.0)).map(|it| it.1).product::<i64>();
        let sums: i64 = GemmDim::PARALLEL.iter().map(|&dim| self.repeats(product, dim)).product();
        // Taps share their reads only within one trip, so a row of them may pass the budget. Integer sums would spill.
        let row = if self.multiply.accumulator.is_float() { self.depths_read_together(product) } else { 1 };
        let limit = ((f64::from(budget) / (sums as f64 * product.density())) as i64).max(least).max(row);
        let mut unrolled = 1;
        for &(_, steps) in loops.iter().rev() {
            let fitting = (1..=steps.min(limit / unrolled)).rfind(|part| steps % part == 0).unwrap_or(1);
            unrolled *= fitting;
            if fitting < steps {
                break;
            }
        }
        unrolled
    }
}
