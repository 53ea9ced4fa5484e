//! What a thread reads from LDS to feed its multiply steps.

use std::ops::Add;

use num_integer::{div_ceil, gcd};

use super::tiling::Tiling;
use crate::chip::Unit;
use crate::config::product::{GemmDim, Product};

/// The most registers that hold operands which are read ahead of their use.
const MAX_REGISTERS_AHEAD: f64 = 48.0;
/// A wave alone on its SIMD mostly waits for LDS, unless a group is read about this many FMAs before its use.
const FMAS_AHEAD: i64 = 32;
/// Each further group costs registers, and few threads have fewer than eight sums.
const MAX_GROUPS_AHEAD: i64 = 4;
/// About how many registers a thread needs besides its sums and operands.
const OTHER_REGISTERS: f64 = 40.0;
/// A streamed fragment is read this long before its use, which covers the latency of LDS and its queue.
const STREAM_CYCLES: i64 = 96;

/// When a worker reads its operands. A *group* is all that it reads for one multiply step along the reduction,
/// or for the steps that are read together.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Feed {
    /// Each group is read just before its use.
    Late,
    /// Each group is read during the multiplies of the one that is this many before it, or at the trip's start.
    Ahead { groups: i64 },
    /// Each fragment is read this many matrix instructions before its first use. Few are then live at once,
    /// which leaves the registers to the sums.
    Stream { lead: i64 },
}

/// One operand's reads, for one multiply step along the reduction.
#[derive(Clone, Copy)]
pub(in crate::config) struct Reads {
    pub instructions: f64,
    /// The bytes that each instruction reads.
    pub access_bytes: i64,
    pub dwords: f64,
    /// The elements that must be widened before an FMA.
    pub conversions: f64,
    /// The registers that hold all the depths that are read together.
    pub registers: f64,
}

impl Add for Reads {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            access_bytes: self.access_bytes.max(other.access_bytes),
            instructions: self.instructions + other.instructions,
            dwords: self.dwords + other.dwords,
            conversions: self.conversions + other.conversions,
            registers: self.registers + other.registers,
        }
    }
}

impl Reads {
    /// `dim` is the rows or the columns.
    pub fn of(product: &Product, tiling: &Tiling, dim: GemmDim) -> Self {
        let bytes = f64::from(tiling.multiply.operand_elements) * product.element.bytes() as f64;
        let batches = match product.is_shared(usize::from(dim == GemmDim::Columns)) {
            true => 1.0,
            false => tiling.repeats(product, GemmDim::Batch) as f64 * product.density(),
        };
        let own = tiling.repeats(product, dim) as f64;
        if tiling.multiply.is_matrix() {
            let depth = tiling.transposed_depth(product, dim).unwrap_or(tiling.pack(product));
            let (dwords, access_bytes) =
                (batches * own * bytes / 4.0, depth * product.element.bytes() as i64);
            return Self {
                instructions: dwords * 4.0 / access_bytes as f64,
                access_bytes,
                dwords,
                conversions: 0.0,
                registers: dwords,
            };
        }
        let together = tiling.depths_read_together(product) as f64;
        let (elements, run) = match product.fastest_window(dim).zip(product.fastest_loop(dim)) {
            Some(((stride, dilation), number)) => {
                let in_row = own.min(tiling.tile[number] as f64);
                let span = 1.0 + (in_row - 1.0) * stride as f64 + (together - 1.0) * dilation.abs() as f64;
                // Several whole rows each start at an aligned address.
                let run = if in_row < own { 16 } else { tiling.run(product, dim) * stride };
                (own / in_row * span.min(in_row * together) / together, run)
            }
            None => (own, tiling.run(product, dim)),
        };
        let run = match product.fastest_dim(&[GemmDim::Batch, dim]) {
            Some(GemmDim::Batch) => tiling.run(product, GemmDim::Batch),
            _ => run,
        };
        let access_bytes = (gcd(run, 16) as f64 * bytes).min(16.0);
        let instructions = batches * elements * bytes / access_bytes;
        let dwords = instructions * (access_bytes / 4.0).max(1.0);
        let is_widened = tiling.multiply.unit == Unit::Fma && product.element != product.accumulator;
        Self {
            instructions,
            access_bytes: access_bytes as i64,
            dwords,
            conversions: if is_widened { batches * elements } else { 0.0 },
            registers: dwords * together,
        }
    }
}

impl Tiling {
    /// How many multiply steps along the reduction are read at once. A thread's neighbouring outputs share
    /// inputs between neighbouring taps, so all the taps of the fastest window are read together.
    pub fn depths_read_together(&self, product: &Product) -> i64 {
        product.fastest_tap().filter(|_| !self.multiply.is_matrix()).map_or(1, |tap| self.tile[tap])
    }

    /// The dimension along which dual issue should pair a thread's sums. The thread must have an even number
    /// of sums along it. A window's dimension is second best, since at a stride its neighbouring elements are
    /// in one register bank.
    pub fn paired_dim(&self, product: &Product) -> Option<GemmDim> {
        let even =
            [GemmDim::Columns, GemmDim::Rows].into_iter().filter(|&dim| self.repeats(product, dim) % 2 == 0);
        even.min_by_key(|&dim| product.has_window_along(dim)).filter(|_| !self.multiply.is_matrix())
    }

    /// Fragments are streamed if each fills a whole read. Narrower ones are read in groups, where they share
    /// instructions. A second wave hides more than reading ahead does, so it is not given up for that.
    pub fn feed(&self, product: &Product) -> Feed {
        let sums: i64 = self.multiplies(product).iter().product();
        if self.multiply.is_matrix() && self.fragment_registers(product) >= 4 {
            return Feed::Stream { lead: div_ceil(STREAM_CYCLES, self.multiply.cycles.into()).min(sums) };
        }
        let group = self.group_registers(product);
        let room = f64::from(product.vgprs_per_simd / 2)
            - (sums * self.results_per_thread()) as f64
            - OTHER_REGISTERS;
        if group > MAX_REGISTERS_AHEAD || (group..2.0 * group).contains(&room) {
            return Feed::Late;
        }
        let fmas = sums * self.depths_read_together(product);
        let wanted = if self.multiply.is_matrix() { 1 } else { div_ceil(FMAS_AHEAD, fmas) };
        Feed::Ahead { groups: wanted.min(MAX_GROUPS_AHEAD).min((MAX_REGISTERS_AHEAD / group) as i64) }
    }

    /// Whether the operand of the rows or the columns lies in LDS as it does in memory, for reads that transpose
    /// it. If so, returns how deep each read is. Such a read takes neighbours along the dimension's fastest loop.
    pub fn transposed_depth(&self, product: &Product, dim: GemmDim) -> Option<i64> {
        let depth = i64::from(self.multiply.transposed_depth);
        let number = product.fastest_loop(dim).filter(|_| depth > 0 && product.winograd.is_none())?;
        let operand = &product.operands[usize::from(dim == GemmDim::Columns)];
        let is_contiguous = operand.accesses[operand.axis_of(number)?].stride() == 1;
        let has_no_spare_lanes =
            self.points(product, dim) % (self.workers[dim as usize] * dim.width_of(self.multiply)) == 0;
        (is_contiguous && has_no_spare_lanes && self.tile[number] % (2 * depth) == 0).then_some(depth)
    }

    /// The dimension, of the rows and the columns, in which a worker has fewer multiply steps.
    pub fn shorter_dim(&self, product: &Product) -> GemmDim {
        std::cmp::min_by_key(GemmDim::Rows, GemmDim::Columns, |&dim| self.repeats(product, dim))
    }

    /// The most registers that hold operands at once.
    pub(in crate::config) fn operand_registers(&self, product: &Product) -> f64 {
        match self.feed(product) {
            Feed::Late => self.group_registers(product),
            Feed::Ahead { groups } => (groups + 1) as f64 * self.group_registers(product),
            // The shorter dimension's fragments stay, as do any that phases share. The others pass by.
            Feed::Stream { lead } => {
                let (shorter, dims) = (self.shorter_dim(product), [GemmDim::Rows, GemmDim::Columns]);
                let staying =
                    (0..2).filter(|&operand| dims[operand] == shorter || product.is_shared(operand));
                let staying: i64 = staying.map(|operand| self.repeats(product, dims[operand])).sum();
                ((staying + 2 + div_ceil(lead, staying)) * self.fragment_registers(product)) as f64
            }
        }
    }

    fn fragment_registers(&self, product: &Product) -> i64 {
        i64::from(self.multiply.operand_elements) * product.element.bytes() as i64 / 4
    }

    fn group_registers(&self, product: &Product) -> f64 {
        [GemmDim::Rows, GemmDim::Columns].map(|dim| Reads::of(product, self, dim).registers).iter().sum()
    }
}
