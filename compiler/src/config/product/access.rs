//! What the copy into LDS needs to know of an operand's view, found once by probing its indices.

use itertools::Itertools;

use super::{Axis, Operand};
use crate::ir::analysis::strides;
use crate::ir::{Atom, Index, LoopId, Node, Opcode, Scalar};

/// This many positions are enough to see where a merged axis jumps to its next row or channel.
const PROBED_POSITIONS: i64 = 128;

/// How an operand behaves in memory along one axis.
#[derive(Clone, Debug)]
pub(crate) struct AxisAccess {
    /// The distance in memory, in elements, from position 0 to each of the first [`PROBED_POSITIONS`]
    /// positions.
    offsets: Vec<i64>,
    /// An aligned run of positions whose length divides this has evenly spaced addresses and a single mask.
    /// If it is 0, that is true of any run.
    pub period: i64,
    /// Whether it joins several dimensions of a tensor, so that a position must be divided to find its address. A
    /// joint past the probed positions is missed, which affects only the estimate.
    pub is_merged: bool,
    /// A number that divides the extent.
    pub extent_factor: i64,
}

impl AxisAccess {
    pub fn of(operand: &Operand) -> Vec<Self> {
        let offsets = |number| {
            let address = strides::moving_address(&operand.value, number);
            (0..=PROBED_POSITIONS).map(|position| strides::offset(&address, number, position)).collect()
        };
        let access = |(number, axis): (usize, &Axis)| {
            let offsets: Vec<i64> = offsets(LoopId(number));
            let mut positions = 0..axis.extent.typical().min(PROBED_POSITIONS);
            Self {
                is_merged: !axis.is_window()
                    && positions.any(|it| offsets[it as usize] != offsets[1].wrapping_mul(it)),
                offsets,
                period: [0, 16, 8, 4, 2]
                    .into_iter()
                    .find(|&run| is_regular(operand, number, run))
                    .unwrap_or(1),
                extent_factor: axis.extent.divisor(),
            }
        };
        operand.axes.iter().enumerate().map(access).collect()
    }

    pub fn stride(&self) -> i64 {
        self.offsets[1]
    }

    /// Estimates the distance in elements from position 0 to any position.
    pub fn offset(&self, position: i64) -> i64 {
        let whole = self.offsets[PROBED_POSITIONS as usize].wrapping_mul(position / PROBED_POSITIONS);
        whole.wrapping_add(self.offsets[(position % PROBED_POSITIONS) as usize])
    }
}

fn is_regular(operand: &Operand, axis: usize, run: i64) -> bool {
    let (mut at, mut within) = (Index::loops(operand.axes.iter().map(|axis| &axis.extent)), LoopId(axis));
    if run > 0 {
        within = LoopId(at.len());
        at[axis] = Index::of_loop(LoopId(axis), operand.axes[axis].extent.div_ceil(run)) * run
            + Index::of_loop(within, run);
    }
    let is_linear =
        |factor: &Atom| matches!(factor, Atom::Variable { .. }) || !factor.used_loops().contains(&within);
    operand.value.at(&at).nodes().iter().all(|node| match node.node() {
        Node::Load { at, .. } => at[0].terms().iter().flat_map(|term| term.atom.factors()).all(is_linear),
        _ => !node.indices().iter().any(|index| index.used_loops().contains(&within)),
    })
}

/// Estimates the vector instructions for some nodes. Most count for less than one, since many are paired,
/// packed or folded into the next instruction.
pub(in crate::config) fn vector_ops(nodes: impl Iterator<Item = Scalar>) -> f64 {
    let ops = |node: Scalar| match node.node() {
        Node::Op(Opcode::ExtF | Opcode::NegF, _) => 0.0,
        Node::Op(opcode, _) if opcode.is_function() || *opcode == Opcode::DivF => 4.0,
        Node::Op(..) => 0.6,
        Node::Load { .. } => 0.2,
        _ => 0.0,
    };
    nodes.unique().map(ops).sum()
}
