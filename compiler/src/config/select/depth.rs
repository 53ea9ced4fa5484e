//! The depths that a step of the reduction could have.

use itertools::{Itertools, chain};

use crate::config::cost::Estimator;
use crate::config::layout::round_up;
use crate::config::product::{GemmDim, Product};

/// A step of fewer points would spend most of its time at barriers.
const MIN_POINTS: i64 = 8;
/// A step of more multiplies gains nothing. But it may always have `MAX_POINTS`, which is enough for the taps
/// of a 5x5 or 11x11 filter.
const MAX_MULTIPLIES: i64 = 32;
const MAX_POINTS: i64 = 160;
/// The most taps that a step takes along one loop.
const MAX_TAPS: i64 = 32;
const LONG_WINDOW: i64 = 11;

/// Lists tile sizes for the reduction's loops, smallest first. Each combines some of the fastest windows with
/// a depth of the packed loop that is a multiple of `k`. The smallest is always included, since it fits
/// however large the window is.
pub(super) fn depths(estimator: &Estimator, k: i64) -> Vec<Vec<i64>> {
    let product = estimator.product;
    let mut all = windows(product);
    if let Some(number) = product.packed_loop {
        let position = number - product.loops_of(GemmDim::Reduction)[0];
        let whole = round_up(estimator.extents[number], k);
        // Where a power of two would leave the last step part empty, an odd multiple may not.
        let odd = [3, 5, 6, 7]
            .into_iter()
            .map(|factor| k * factor)
            .filter(|size| whole % size == 0 && whole % (8 * k) != 0);
        let sizes = (0..8).map(|bits| k << bits).chain(odd).filter(|&size| size < whole).chain([whole]);
        let with_size = |(mut depth, size): (Vec<i64>, i64)| {
            depth[position] = size;
            depth
        };
        all = all.into_iter().cartesian_product(sizes).map(with_size).collect();
    }
    let points = |depth: &Vec<i64>| depth.iter().fold(1i64, |points, &size| points.saturating_mul(size));
    all.sort_by_key(points);
    let is_sensible = |depth: &&Vec<i64>| {
        let is_long_enough = points(depth) >= MIN_POINTS || Some(*depth) == all.last();
        is_long_enough && points(depth) <= (MAX_MULTIPLIES * k).max(MAX_POINTS)
    };
    all.iter().take(1).chain(all.iter().filter(is_sensible)).dedup().cloned().collect()
}

/// The choices of taps for a step: a single tap, then the taps of the fastest loop, then those of the two
/// fastest, and so on.
fn windows(product: &Product) -> Vec<Vec<i64>> {
    let numbers = product.loops_of(GemmDim::Reduction);
    let mut window = numbers.iter().map(|&number| product.size_for_phases(number).unwrap_or(1)).collect_vec();
    let mut windows = vec![window.clone()];
    for (position, &number) in numbers.iter().enumerate().rev() {
        if let Some(extent @ 1..) = product.loops[number].extent.as_constant()
            && Some(number) != product.packed_loop
        {
            // The window of a filter's gradient is a whole image, so a part of a row may be enough for a step.
            for most in chain((extent > LONG_WINDOW).then_some([4, 8]).into_iter().flatten(), [MAX_TAPS]) {
                window[position] = (1..=extent.min(most)).rfind(|size| extent % size == 0).unwrap_or(1);
                windows.push(window.clone());
            }
        }
    }
    windows.dedup();
    windows
}
