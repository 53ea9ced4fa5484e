//! The ways to cover one parallel dimension of a product with workers and a box of points.

use std::collections::HashMap;

use itertools::{Itertools, chain, iproduct};
use num_integer::{div_ceil, gcd};

use crate::chip::MultiplyStep;
use crate::config::cost::Estimator;
use crate::config::product::GemmDim;

/// How many sizes are tried for each loop but the slowest, which takes all the room that is left.
const SIZES_PER_LOOP: usize = 8;
/// What a tile's halo costs, as a share of the tile's time, when it is as large as the tile.
const HALO_COST: f64 = 0.08;
/// What it costs to halve the width of a tile's stores.
const NARROW_STORE_COST: f64 = 0.03;
/// The most outputs that a thread takes as whole rows.
const MOST_IN_ROWS: i64 = 14;

pub(super) struct Cover {
    pub workers: i64,
    /// The multiply steps that each worker does along the dimension.
    pub repeats: i64,
    /// The tile size along each of the dimension's loops.
    pub tile: Vec<i64>,
    /// How many such tiles the dimension takes.
    pub count: f64,
}

pub(super) fn covers(estimator: &Estimator, multiply: &MultiplyStep, dim: GemmDim) -> Vec<Cover> {
    let numbers = estimator.product.loops_of(dim);
    let cover = |workers, repeats, tile: &Vec<i64>| {
        let counts =
            numbers.iter().zip(tile).map(|(&number, &size)| div_ceil(estimator.extents[number], size) as f64);
        Cover { workers, repeats, tile: tile.clone(), count: counts.product() }
    };
    if let (GemmDim::Batch, Some(winograd)) = (dim, &estimator.product.winograd) {
        let (points, mut tile) = (winograd.points(), vec![1; numbers.len()]);
        tile[0] = points;
        let shares = (1..=points).filter(|workers| points % workers == 0);
        return shares.map(|workers| cover(workers, points / workers, &tile)).collect();
    }
    if let (GemmDim::Batch, Some(phases)) = (dim, &estimator.product.phases) {
        let tile = numbers.iter().filter_map(|&number| estimator.product.size_for_phases(number)).collect();
        return vec![cover(1, phases.count(), &tile)];
    }
    let points =
        numbers.iter().fold(1i64, |points, &number| points.saturating_mul(estimator.extents[number]));
    let (width, slides) = (dim.width_of(multiply), estimator.product.has_window_along(dim));
    // The multiples of 7 fit the images of most networks, whose dimensions are 7 times a power of two.
    let (workers, repeats): (&[i64], &[i64]) = match (multiply.is_matrix(), dim) {
        (true, GemmDim::Batch) => (&[1, 2, 4], &[1]),
        (true, _) => (&[1, 2, 3, 4, 5, 6, 7, 8], &[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13]),
        (false, _) if slides => {
            (&[1, 2, 4, 6, 7, 8, 12, 14, 16, 24, 28, 32, 56, 64, 128, 256], &[1, 2, 4, 5, 6, 7, 8, 12, 14])
        }
        (false, _) => (&[1, 2, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256], &[1, 2, 4, 6, 8, 10, 12, 16]),
    };
    let (mut boxes, mut covers) = (HashMap::new(), Vec::new());
    // A thread may take several whole rows if they are short, as those of a filter's gradient are.
    let row = numbers.last().map_or(1, |&number| estimator.extents[number]);
    let whole_rows = (2..=4).map(|rows| row.saturating_mul(rows));
    let whole_rows =
        whole_rows.filter(|&all| slides && !multiply.is_matrix() && all <= MOST_IN_ROWS).collect_vec();
    for (&workers, &repeats) in iproduct!(workers, chain(repeats, &whole_rows).unique().collect_vec()) {
        let capacity = workers * repeats * width;
        if capacity - workers.min(repeats) * width >= points {
            continue; // One worker or one repeat fewer covers the whole dim.
        }
        // A thread's neighbouring outputs must be in one row, to share their inputs and their store.
        let unit = match (multiply.is_matrix(), slides) {
            (true, _) => 1,
            (false, true) if whole_rows.contains(&repeats) => row,
            (false, true) => repeats,
            (false, false) => gcd(repeats, 8),
        };
        let tile =
            boxes.entry((capacity, unit)).or_insert_with(|| best_box(estimator, &numbers, capacity, unit));
        // A box that fewer repeats would cover is skipped, since it is found with those fewer repeats.
        if tile.iter().product::<i64>() > capacity - workers * width {
            covers.push(cover(workers, repeats, tile));
        }
    }
    covers
}

/// The box of at most `capacity` points that covers some loops with the least work. Its fastest size is a
/// multiple of `unit`.
fn best_box(estimator: &Estimator, numbers: &[usize], capacity: i64, unit: i64) -> Vec<i64> {
    if numbers.len() <= 1 {
        return vec![capacity; numbers.len()];
    }
    let mut boxes = vec![Vec::new()];
    for (position, &number) in numbers.iter().enumerate().rev() {
        let unit = if position + 1 == numbers.len() { unit } else { 1 };
        let tried = if position == 0 { 1 } else { SIZES_PER_LOOP };
        let extent =
            if estimator.product.counts_dynamic_images(number) { 1 } else { estimator.extents[number] };
        let grown = boxes.iter().flat_map(|inner: &Vec<i64>| {
            let room = capacity / inner.iter().product::<i64>();
            let sizes = box_sizes(extent, room, unit).into_iter().take(tried);
            sizes.map(move |size| [&[size], &inner[..]].concat())
        });
        boxes = grown.collect();
    }
    let costed = boxes.into_iter().map(|tile| (box_cost(estimator, numbers, &tile), tile));
    costed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("a size always fits").1
}

/// Tile sizes of at most `room`, largest first. They are powers of two, and sizes that cut `extent` into
/// nearly equal tiles.
fn box_sizes(extent: i64, room: i64, unit: i64) -> Vec<i64> {
    let units = div_ceil(extent, unit);
    let most = (room / unit).clamp(1, units);
    let evened = |size: i64| div_ceil(units, div_ceil(units, size));
    let halvings = std::iter::successors(Some(most), |&size| (size > 1).then_some(size / 2));
    let powers = (0..=most.ilog2()).map(|bits| 1 << bits);
    halvings.map(evened).chain(powers).sorted().rev().dedup().map(|size| size * unit).collect()
}

/// The number of tiles, with a penalty for their halo and for short or odd rows.
fn box_cost(estimator: &Estimator, numbers: &[usize], sizes: &[i64]) -> f64 {
    let Estimator { product, extents, .. } = estimator;
    let mut tile = extents.clone();
    numbers.iter().zip(sizes).for_each(|(&number, &size)| tile[number] = size);
    let tiles: f64 = numbers.iter().map(|&number| div_ceil(extents[number], tile[number]) as f64).product();

    let windows = product.axes().filter(|axis| axis.is_window() && numbers.contains(&axis.leading_loop()));
    let halo: f64 = windows
        .map(|axis| axis.span(&tile) as f64 / (tile[axis.leading_loop()] * axis.terms[0].1) as f64)
        .product();

    let &[.., next, fastest] = numbers else { unreachable!("one loop has only one box") };
    let row = tile[fastest] * if tile[fastest] == extents[fastest] { tile[next] } else { 1 };
    let shortness = match product.loops[fastest].output_stride {
        1 => 1.0 / row as f64 + NARROW_STORE_COST * (4 / gcd(row, 4) - 1) as f64,
        _ => 0.1 / row as f64,
    };
    tiles * (1.0 + HALO_COST * halo + shortness)
}
