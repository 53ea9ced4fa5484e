//! Finds sliding windows: pairs of loops that an operand sees only as `stride * output + dilation * tap`.

use itertools::{Itertools, iproduct};
use num_integer::Integer;

use super::{Axis, GemmDim, Operand, Product};
use crate::ir::analysis::strides;
use crate::ir::{Index, LoopId, MAX_SIZE};

/// Strides are measured over this many steps. After upsampling a single step need not move the address, so
/// this is a multiple of the usual upsampling factors.
const PROBED_STEPS: i64 = 24;

impl Product {
    /// The same product with an axis for each window, so that a tile holds every element once.
    pub(super) fn windowed(&self) -> Self {
        let mut product = self.clone();
        for (number, dim) in [GemmDim::Rows, GemmDim::Columns].into_iter().enumerate() {
            let pairs = iproduct!(self.loops_of(dim), self.loops_of(GemmDim::Reduction));
            let windows = pairs.filter_map(|(output, tap)| self.overlap(&self.operands[number], output, tap));
            for terms in windows.sorted_by_key(|[(_, stride), (_, dilation)]| stride + dilation.abs()) {
                if !product.slides(terms[1].0)
                    && let Some(joined) = self.joined(&product.operands[number], terms)
                {
                    product.operands[number] = joined;
                }
            }
        }
        let free = self.loops_of(GemmDim::Reduction).into_iter().filter(|&number| !product.slides(number));
        product.packed_loop = free.max_by_key(|&number| self.loops[number].extent.typical().min(32));
        product
    }

    /// The two loops with their coefficients, if the strides suggest that they read the same elements.
    fn overlap(&self, operand: &Operand, output: usize, tap: usize) -> Option<[(usize, i64); 2]> {
        let distance = |number| {
            let axis = LoopId(operand.axis_of(number)?);
            let addresses = strides::addresses(&operand.value).into_iter();
            addresses.map(|it| strides::offset(&it, axis, PROBED_STEPS)).find(|&distance| distance != 0)
        };
        let (stride, dilation) = (distance(output)?, distance(tap)?);
        let unit = stride.gcd(&dilation) * stride.signum();
        let (stride, dilation) = (stride.checked_div(unit)?, dilation.checked_div(unit)?);
        let last = |number: usize| self.loops[number].extent.typical() - 1;
        (dilation != 0 && stride <= last(tap) && dilation.abs() <= last(output))
            .then_some([(output, stride), (tap, dilation)])
    }

    /// Replaces the operand's two axes by one window axis, if it provably depends only on their weighted sum.
    fn joined(&self, operand: &Operand, terms: [(usize, i64); 2]) -> Option<Operand> {
        let [(output, stride), (tap, dilation)] = terms;
        let (output_axis, tap_axis) = (operand.axis_of(output)?, operand.axis_of(tap)?);
        let last = |number: usize| &self.loops[number].extent - 1;
        let mut axes = operand.axes.clone();
        axes[output_axis] = Axis {
            terms: terms.to_vec(),
            phase: None,
            extent: last(output) * stride + last(tap) * dilation.abs() + 1,
        };
        axes.remove(tap_axis);

        // Every (output, tap) with a given sum is one solution plus a multiple, of either sign, of (dilation, -stride).
        let mut at = Index::loops(axes.iter().map(|axis| &axis.extent));
        let sum = &at[output_axis] + last(tap) * dilation.min(0);
        let slide = LoopId(operand.axes.len());
        let (multiple, solution) =
            (Index::of_loop(slide, 2 * MAX_SIZE) - MAX_SIZE, stride.extended_gcd(&dilation));
        at.insert(tap_axis, &sum * solution.y - &multiple * stride);
        at[output_axis] = sum * solution.x + multiple * dilation;
        let value = operand.value.at(&at);
        (!value.used_loops().contains(&slide)).then(|| Operand { value, axes, ..operand.clone() })
    }
}
