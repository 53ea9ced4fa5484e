//! Sorts the loops of a kernel's sum of products into the dimensions of a GEMM.

use std::cmp::Reverse;

use itertools::Itertools;

use super::types::narrowed;
use super::{GemmDim, Loop, Operand, Product, Strategy};
use crate::chip::Chip;
use crate::ir::analysis::{Factor, strides};
use crate::ir::{Index, Kernel, LoopId};

/// A dot product with at least this many terms gains more from sharing its reduction among threads than from
/// any tile.
const LONG_DOT_TERMS: i64 = 4096;

impl Product {
    /// Recognises the product in a flat kernel. Its loops are the kernel's own, sorted but not yet merged.
    pub fn recognise(kernel: &Kernel, chip: &Chip) -> Result<Self, &'static str> {
        let factors = kernel.factors()?;
        let mut loops = kernel_loops(kernel, &factors);
        let accumulator = factors[0].value.element();
        let (values, element, signs) = narrowed(factors.map(|factor| factor.value), chip);
        let is_long_dot = matches!(&loops[kernel.parallel.len()..], [(_, only)] if only.extent.range().min >= LONG_DOT_TERMS);
        if loops.iter().all(|(_, each)| matches!(each.dim, GemmDim::Batch | GemmDim::Reduction))
            && (is_long_dot || values[0] == values[1])
        {
            return Err("it is a dot product, in which no element is used twice");
        }
        let mut order = [0, 1];
        if should_swap(&loops[..kernel.parallel.len()]) {
            order.reverse();
            loops.iter_mut().for_each(|(_, each)| each.dim = opposite(each.dim));
        }
        loops.sort_by_key(|(_, each)| each.dim);

        let (numbers, loops): (Vec<_>, Vec<_>) = loops.into_iter().unzip();
        let variables = Index::loops(loops.iter().map(|each| &each.extent));
        let mut renamed = numbers.iter().zip(variables).sorted().map(|(_, variable)| variable).collect_vec();
        let operands = [(order[0], GemmDim::Rows), (order[1], GemmDim::Columns)]
            .map(|(n, own)| Operand::plain(&values[n].at(&renamed), &loops, signs[n], own));
        renamed.truncate(kernel.parallel.len());
        let packed_loop = loops.iter().rposition(|each| each.dim == GemmDim::Reduction);
        Ok(Self {
            strategy: Strategy::Generic,
            loops,
            operands,
            packed_loop,
            kernel_loops: renamed,
            element,
            accumulator,
            wide_read_quads: chip.wide_read_quads,
            vgprs_per_simd: chip.vgprs_per_simd,
            winograd: None,
            phases: None,
        })
    }
}

/// The kernel's loops with their ids. The parallel ones come first, from slowest to fastest in the output.
/// The reduction's follow, from slowest to fastest in the operands.
fn kernel_loops(kernel: &Kernel, factors: &[Factor; 2]) -> Vec<(LoopId, Loop)> {
    let extents = kernel.extents();
    let dim = |id: LoopId| match factors.each_ref().map(|factor| factor.loops.contains(&id)) {
        _ if id.0 >= kernel.parallel.len() => GemmDim::Reduction,
        [true, false] => GemmDim::Rows,
        [false, true] => GemmDim::Columns,
        _ => GemmDim::Batch,
    };
    let distance =
        |id| factors.iter().map(|factor| strides::load_stride(&factor.value, id).saturating_abs()).max();
    let reduction =
        (kernel.parallel.len()..extents.len()).map(LoopId).sorted_by_key(|&id| Reverse(distance(id)));
    let describe = |id| Loop {
        dim: dim(id),
        extent: extents[id].clone(),
        output_stride: strides::output_stride(kernel, id),
        definition: Index::of_loop(id, &extents[id]),
    };
    strides::output_order(kernel).into_iter().chain(reduction).map(|id| (id, describe(id))).collect()
}

/// Whether to swap the operands. A lane of a matrix unit holds runs of rows, and neighbouring lanes hold
/// neighbouring columns. So the output's contiguous dimension should be the rows if it can be stored in runs,
/// and else the columns.
fn should_swap(parallel: &[(LoopId, Loop)]) -> bool {
    let from_fastest = parallel.iter().map(|(_, each)| each).rev();
    let Some(fastest) = from_fastest.clone().find(|each| each.dim != GemmDim::Batch) else { return false };
    let contiguous = from_fastest.take_while(|each| each.dim == fastest.dim).map(|each| each.extent.clone());
    let has_runs = contiguous.product::<Index>().divisor() % 2 == 0;
    has_runs != (fastest.dim == GemmDim::Rows)
}

fn opposite(dim: GemmDim) -> GemmDim {
    match dim {
        GemmDim::Rows => GemmDim::Columns,
        GemmDim::Columns => GemmDim::Rows,
        other => other,
    }
}
