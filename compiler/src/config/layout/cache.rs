//! What loading a tile asks of a core's L0 cache.

use itertools::{Itertools, izip};
use num_integer::gcd;

use super::Tile;

/// L0 looks up one cache line in a cycle, and is filled in pieces of `FILL_BYTES`.
pub(super) const CACHE_LINE_BYTES: i64 = 128;
pub(super) const FILL_BYTES: f64 = 64.0;

impl Tile<'_> {
    /// The bytes that a cache fetches to hold the tile, if it is filled in pieces of this size.
    pub(super) fn fetched_bytes(&self, fill_bytes: f64) -> f64 {
        let (mut row_bytes, mut rows) = (self.element_bytes as f64, 1.0);
        for &axis in &self.in_memory {
            let stride_bytes = self.accesses[axis].stride().unsigned_abs() as f64 * self.element_bytes as f64;
            // Rows that are less than a fill apart count as one.
            if stride_bytes < row_bytes + fill_bytes {
                row_bytes += (self.spans[axis] - 1) as f64 * stride_bytes;
            } else {
                rows *= self.spans[axis] as f64;
            }
        }
        let alignment = ((self.alignment() * self.element_bytes) as f64).min(fill_bytes);
        // Winograd's patches overlap, so each adds only about one row for each output along its slowest line.
        let patch_rows = self.winograd.map_or(1.0, |it| it.lines[0].outputs as f64 + 0.5);
        patch_rows * rows * ((row_bytes / alignment).ceil() * alignment + fill_bytes - alignment)
    }

    /// The cache lines that a wave can expect to touch when each lane loads the start of its block.
    pub(super) fn lines_per_load(&self, block: &[i64]) -> f64 {
        let wave = self.tiling.wave_size as usize;
        let mut offsets = Vec::with_capacity(2 * wave);
        offsets.push(0i64);
        for &axis in &self.in_memory {
            let faster = offsets.len();
            let corners = (block[axis]..self.spans[axis]).step_by(block[axis] as usize);
            for corner in corners.take(wave.div_ceil(faster) - 1) {
                let offset = self.accesses[axis].offset(corner);
                (0..faster).for_each(|lane| offsets.push(offsets[lane].wrapping_add(offset)));
            }
        }
        offsets.truncate(wave);
        expected_lines(offsets, CACHE_LINE_BYTES / self.element_bytes, self.alignment())
    }

    /// The alignment of every row of every tile, in elements. It is at most a cache line.
    fn alignment(&self) -> i64 {
        let steps =
            izip!(self.axes, self.accesses, &self.spans).map(|(axis, access, &span)| match access.stride() {
                1 if !axis.is_window() => span,
                stride => stride,
            });
        steps.fold(CACHE_LINE_BYTES / self.element_bytes, |line, step| gcd(line, step % line))
    }
}

/// The cache lines that some lanes can expect to touch, given their offsets from a multiple of `alignment`. The
/// further apart two lanes are, the more likely it is that a line ends between them. All sizes are in elements.
pub(in crate::config) fn expected_lines(mut offsets: Vec<i64>, line: i64, alignment: i64) -> f64 {
    offsets.sort_unstable();
    let gaps = offsets.iter().map(|offset| offset.div_euclid(alignment)).tuple_windows();
    let crossed: i64 = gaps.map(|(a, b)| b.saturating_sub(a).saturating_mul(alignment).min(line)).sum();
    1.0 + crossed as f64 / line as f64
}
