//! Sums of products: convolutions and contractions, as the tiled kernels see them.
//!
//! A [`Product`] is `sum(rows * columns)` over loops in four [`GemmDim`]s. Each operand is a function of its
//! own [`Axis`] list, which is what a tile in LDS is indexed by. The strategies differ only in how they
//! shape this value: an implicit GEMM merges each dimension's loops into one, and a direct convolution merges
//! each output loop with its filter loop into one axis.

mod access;
mod merge;
mod phases;
mod recognise;
mod transform;
mod types;
mod window;
mod winograd;

use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

pub(super) use self::access::{AxisAccess, vector_ops};
use self::merge::Merge;
use self::phases::Phases;
pub(crate) use self::winograd::Winograd;
use crate::chip::{Chip, MultiplyStep, Signs, Unit};
use crate::ir::analysis::strides;
use crate::ir::{Atom, Element, Index, Kernel, LoopId, Node, Scalar, TensorId};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Strategy {
    Contraction,
    Igemm,
    Direct,
    Attention,
    Chain,
    Generic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum GemmDim {
    /// These loops move through both operands and the result, as a convolution's groups do.
    Batch,
    /// These loops move through the first operand and the result.
    Rows,
    /// These loops move through the second operand and the result.
    Columns,
    Reduction,
}

impl GemmDim {
    pub const PARALLEL: [Self; 3] = [Self::Batch, Self::Rows, Self::Columns];

    /// The points along this dimension that one multiply step covers.
    pub fn width_of(self, multiply: &MultiplyStep) -> i64 {
        match self {
            Self::Batch => 1,
            Self::Rows => multiply.m.into(),
            Self::Columns => multiply.n.into(),
            Self::Reduction => multiply.k.into(),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Loop {
    pub dim: GemmDim,
    pub extent: Index,
    /// The loop's stride in the first output, in elements. It is 0 for a reduction loop.
    pub output_stride: i64,
    /// The loop's value in terms of the kernel's loops.
    pub definition: Index,
}

#[derive(Clone, Debug)]
pub(crate) struct Product {
    /// This is private, so that only a product that is proved to be a contraction can get that strategy.
    strategy: Strategy,
    /// The loops, sorted by dimension, and within a dimension from slowest to fastest.
    pub loops: Vec<Loop>,
    pub operands: [Operand; 2],
    /// The reduction loop along which an instruction takes several elements at once, if there is one.
    pub packed_loop: Option<usize>,
    /// The value of each of the kernel's parallel loops.
    pub kernel_loops: Vec<Index>,
    /// The operands' type in LDS. If this is an 8-bit float, one operand may have a different 8-bit format.
    pub element: Element,
    pub accumulator: Element,
    /// See [`Chip::wide_read_quads`].
    pub wide_read_quads: &'static [usize],
    /// See [`Chip::vgprs_per_simd`].
    pub vgprs_per_simd: u32,
    /// Set if the product uses Winograd's method. The first loop then runs over the method's points.
    pub winograd: Option<Arc<Winograd>>,
    /// Set if each worker takes all the stride phases of an input gradient.
    pub phases: Option<Phases>,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    /// One element of the operand. In it, `Loop(n)` stands for the n-th axis.
    pub value: Scalar,
    pub axes: Vec<Axis>,
    pub is_signed: bool,
    /// How each axis moves through memory. This is filled in when the product is shaped for a strategy.
    pub(super) accesses: Vec<AxisAccess>,
    /// The instructions that compute an element from what was loaded. This is filled in with `accesses`.
    pub(super) prologue_ops: f64,
    /// The tensors that it loads. This too is filled in with `accesses`.
    pub(super) tensors: Vec<TensorId>,
}

/// An axis of an operand. A position on it is `sum(coefficient * loop)`, shifted into `0..extent`.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    /// Each term is a loop and its coefficient. There is either one, or a window: a parallel loop, and then
    /// the reduction loop that slides along with it.
    pub terms: Vec<(usize, i64)>,
    /// A loop of shared [`Phases`], which is added to the position. A tile holds all of such an axis.
    pub phase: Option<usize>,
    pub extent: Index,
}

impl Product {
    /// The product of `kernel`, shaped for a strategy, or why it cannot be.
    pub(super) fn shaped(&self, kernel: &Kernel, strategy: Strategy) -> Result<Self, &'static str> {
        let may_share = strategy == Strategy::Direct && self.winograd.is_none();
        let shared = may_share.then(|| self.sharing_phases()).flatten();
        shared.as_ref().unwrap_or(self).shaped_by(kernel, strategy, Merge::Whole)
    }

    /// As [`Self::shaped`], but merges loops and shares phases only as far as suits a given schedule.
    pub(super) fn shaped_for(
        &self,
        kernel: &Kernel,
        strategy: Strategy,
        tile: &[i64],
        batch_workers: i64,
    ) -> Result<Self, &'static str> {
        match self.shaped(kernel, strategy)? {
            usual if usual.loops.len() >= tile.len() && usual.suits_phases(tile, batch_workers) => Ok(usual),
            _ => self.shaped_by(kernel, strategy, Merge::StaticRuns),
        }
    }

    fn shaped_by(&self, kernel: &Kernel, strategy: Strategy, merge: Merge) -> Result<Self, &'static str> {
        let mut product = match strategy {
            Strategy::Contraction => prove_contraction(kernel).map(|()| self.merged(merge))?,
            Strategy::Igemm => self.merged(merge),
            Strategy::Direct => self.windowed(),
            Strategy::Attention | Strategy::Chain | Strategy::Generic => {
                return Err("it is not for one product");
            }
        };
        for (number, operand) in product.operands.iter_mut().enumerate() {
            let points = if self.is_transformed(number) { self.sums_per_output() } else { 1 };
            let at = Index::loops(operand.axes.iter().map(|axis| &axis.extent));
            let point = |point: i64| operand.value.at(&[&[point.into()], &at[1..]].concat());
            let elements = match &self.winograd {
                Some(winograd) if points > 1 => winograd.transform_inputs((0..points).map(point).collect()),
                _ => vec![operand.value.clone()],
            };
            let computed = elements.iter().flat_map(Scalar::own_nodes).filter(|it| it.as_load().is_none());
            operand.prologue_ops = vector_ops(computed) / points as f64;
            operand.accesses = AxisAccess::of(operand);
            operand.tensors = operand.value.loads().into_iter().map(|(tensor, _)| tensor).collect();
        }
        Ok(Self { strategy, ..product })
    }

    pub fn strategy(&self) -> Strategy {
        self.strategy
    }

    /// How many sums each point of the kernel's parallel loops needs: one, or one for each of Winograd's
    /// points.
    pub fn sums_per_output(&self) -> i64 {
        self.winograd.as_ref().map_or(1, |it| it.points())
    }

    /// Whether an operand is transformed across its first axis as it is copied.
    pub fn is_transformed(&self, operand: usize) -> bool {
        self.winograd.as_ref().is_some_and(|it| it.image == operand)
    }

    pub fn loops_of(&self, dim: GemmDim) -> Vec<usize> {
        self.loops.iter().positions(|each| each.dim == dim).collect()
    }

    pub fn fastest_loop(&self, dim: GemmDim) -> Option<usize> {
        self.loops.iter().rposition(|each| each.dim == dim)
    }

    /// The axes of both operands.
    pub(super) fn axes(&self) -> impl Iterator<Item = &Axis> {
        self.operands.iter().flat_map(|operand| &operand.axes)
    }

    /// The points of a dimension, at typical dynamic sizes.
    pub(super) fn points(&self, dim: GemmDim) -> f64 {
        self.loops_of(dim).iter().map(|&number| self.loops[number].extent.typical() as f64).product()
    }

    /// Which of some parallel dimensions has the loop with the least stride in the output, shared phases apart.
    pub fn fastest_dim(&self, dims: &[GemmDim]) -> Option<GemmDim> {
        let loops = self.loops.iter().enumerate();
        let own = loops.filter(|&(number, each)| dims.contains(&each.dim) && !self.is_phase(number));
        own.min_by_key(|(_, each)| each.output_stride).map(|(_, each)| each.dim)
    }

    /// The chip's instructions that can compute this product.
    pub(super) fn multiply_steps(&self, chip: &Chip) -> impl Iterator<Item = &'static MultiplyStep> {
        chip.multiply_steps.iter().filter(|step| self.can_use(step))
    }

    fn can_use(&self, step: &MultiplyStep) -> bool {
        let [rows, columns] = &self.operands;
        let takes_operands = [step.operand, step.second_operand]
            == [rows.value.element(), columns.value.element()]
            && (step.signs != Signs::BothUnsigned || !rows.is_signed && !columns.is_signed)
            && self.packed_loop.is_some();
        step.accumulator == self.accumulator && (step.unit == Unit::Fma || takes_operands)
    }

    /// Whether a loop shares an axis with another.
    pub fn slides(&self, number: usize) -> bool {
        self.axes().any(|axis| axis.is_window() && axis.terms.iter().any(|&(each, _)| each == number))
    }

    /// Whether a loop is a dynamic batch of dynamic images. It may well be 1, whatever the images' sizes.
    pub(super) fn counts_dynamic_images(&self, number: usize) -> bool {
        let is_dynamic = |number: usize| self.loops[number].extent.as_constant().is_none();
        let mut inner = self.loops_of(self.loops[number].dim).into_iter().filter(|&other| other > number);
        is_dynamic(number)
            && !self.slides(number)
            && inner.any(|other| is_dynamic(other) && self.slides(other))
    }

    /// Whether neighbouring points of a dimension read overlapping windows.
    pub fn has_window_along(&self, dim: GemmDim) -> bool {
        self.fastest_loop(dim).is_some_and(|number| self.slides(number))
    }

    /// The last reduction loop that slides.
    pub fn fastest_tap(&self) -> Option<usize> {
        self.axes().filter_map(|axis| Some(axis.terms.get(1)?.0)).max()
    }

    /// The stride and dilation, if a dimension's fastest loop slides with the fastest tap.
    pub(super) fn fastest_window(&self, dim: GemmDim) -> Option<(i64, i64)> {
        let loops = (self.fastest_loop(dim)?, self.fastest_tap()?);
        self.axes().find_map(|axis| match axis.terms[..] {
            [(output, stride), (tap, dilation)] if (output, tap) == loops => Some((stride, dilation)),
            _ => None,
        })
    }

    /// Builds the product in which each operand has one axis for each loop that it moves with.
    fn with_plain_axes(&self, loops: Vec<Loop>, values: [Scalar; 2], kernel_loops: Vec<Index>) -> Self {
        let operands = [0, 1].map(|n| {
            Operand::plain(
                &values[n],
                &loops,
                self.operands[n].is_signed,
                [GemmDim::Rows, GemmDim::Columns][n],
            )
        });
        let packed_loop = loops.iter().rposition(|each| each.dim == GemmDim::Reduction);
        Self {
            loops,
            operands,
            packed_loop,
            kernel_loops,
            winograd: self.winograd.clone(),
            phases: None,
            ..*self
        }
    }
}

/// A contraction's operands are indexed by projected permutations of the loops, and are not padded.
fn prove_contraction(kernel: &Kernel) -> Result<(), &'static str> {
    let is_projected_permutation = |at: &[Index]| {
        let moving = at.iter().filter(|index| index.as_constant().is_none());
        let loops: Option<Vec<_>> = moving.map(|index| index.as_atom().and_then(Atom::as_loop)).collect();
        loops.is_some_and(|loops| loops.iter().all_unique())
    };
    kernel.factors()?.iter().flat_map(|factor| factor.value.nodes()).try_for_each(|node| match node.node() {
        Node::Guard { .. } => Err("an operand is padded"),
        Node::Load { at, .. } if !is_projected_permutation(at) => {
            Err("an operand's index map is not a projected permutation")
        }
        _ => Ok(()),
    })
}

impl Operand {
    fn plain(value: &Scalar, loops: &[Loop], is_signed: bool, own: GemmDim) -> Self {
        let used = loops
            .iter()
            .positions(|each| [GemmDim::Batch, own, GemmDim::Reduction].contains(&each.dim))
            .collect_vec();
        let axis_of = |number: usize| match used.iter().position(|&each| each == number) {
            Some(axis) => Index::of_loop(LoopId(axis), &loops[number].extent),
            None => 0.into(),
        };
        let axes = used.iter().map(|&number| Axis {
            terms: vec![(number, 1)],
            phase: None,
            extent: loops[number].extent.clone(),
        });
        Self {
            value: value.at(&(0..loops.len()).map(axis_of).collect_vec()),
            axes: axes.collect(),
            is_signed,
            accesses: Vec::new(),
            prologue_ops: 0.0,
            tensors: Vec::new(),
        }
    }

    /// The value at a point of the product's loops. Every axis must be a single loop.
    fn at_loops(&self, loops: &[Index]) -> Scalar {
        self.value.at(&self.axes.iter().map(|axis| loops[axis.leading_loop()].clone()).collect_vec())
    }

    pub(super) fn axis_of(&self, number: usize) -> Option<usize> {
        self.axes.iter().position(|axis| axis.terms == [(number, 1)])
    }

    /// The distance in memory between neighbours along a loop that is an axis, or 0.
    fn loop_stride(&self, number: usize) -> i64 {
        self.axis_of(number).map_or(0, |axis| strides::load_stride(&self.value, LoopId(axis)))
    }
}

impl Axis {
    /// The axis's only loop, or the parallel loop of its window.
    pub(super) fn leading_loop(&self) -> usize {
        self.terms[0].0
    }

    pub(super) fn is_window(&self) -> bool {
        self.terms.len() > 1
    }

    /// The position along this axis of a point, in a box of loops with these extents.
    pub fn position(&self, point: &[Index], extents: &[Index]) -> Index {
        let terms = self.terms.iter().map(|&(number, coefficient)| match coefficient {
            0.. => &point[number] * coefficient,
            _ => (&point[number] - &extents[number] + 1) * coefficient,
        });
        terms.chain(self.phase.map(|number| point[number].clone())).sum()
    }

    /// The positions that a tile covers, halo included.
    pub fn span(&self, tile: &[i64]) -> i64 {
        let reaches = self.terms.iter().map(|&(number, coefficient)| coefficient.abs() * (tile[number] - 1));
        self.phase.and_then(|_| self.extent.as_constant()).unwrap_or(1 + reaches.sum::<i64>())
    }
}
