//! Reads the tensors of rank 0 inside an op's region as the scalars that they hold. StableHLO's lowering has them.

use itertools::Itertools;

use super::scalars::arithmetic;
use super::{Lifter, Result, declared_type, is_tensor};
use crate::input::{Op, Value};
use crate::ir::Scalar;
use crate::mlir::Name;

impl<'m> Lifter<'m> {
    /// Whether an op in a region makes a tensor there, or reads one that was made there.
    pub(super) fn is_on_inner_tensors(&self, op: Op) -> bool {
        let is_inner = |value: Value| is_tensor(value) && !self.tensors.contains_key(&value.into());
        let makes_one = op.name() != Name::Constant && op.results().into_iter().any(is_tensor);
        self.element.is_some() && (makes_one || op.operands().into_iter().any(is_inner))
    }

    pub(super) fn rank_zero_op(&mut self, op: Op<'m>) -> Result<()> {
        let refusal =
            || op.error("inside another op, only elementwise ops on tensors of rank 0 may make a tensor");
        for value in op.operands().into_iter().chain(op.results()) {
            if !declared_type(op, value)?.1.is_empty() {
                return Err(refusal());
            }
        }
        let operands = op.operands().into_iter().map(|value| match self.tensors.get(&value.into()) {
            Some(&vertex) => self.load(vertex, Vec::new()),
            None => self.scalar(value),
        });
        let mut operands = operands.collect_vec();
        let values = match op.name() {
            Name::FromElements | Name::Splat | Name::Extract | Name::Insert | Name::TensorCast => {
                vec![operands.remove(0)]
            }
            Name::Empty => vec![Scalar::zero(declared_type(op, op.result())?.0)],
            Name::Generic => {
                self.scalars.extend(op.body().arguments().into_iter().map(Into::into).zip(operands));
                self.block(op.body())?.into_iter().map(|value| self.scalar(value)).collect()
            }
            _ if op.results().len() == 1 && op.blocks().next().is_none() => vec![arithmetic(op, operands)?],
            _ => return Err(refusal()),
        };
        self.scalars.extend(op.results().into_iter().map(Into::into).zip(values));
        Ok(())
    }
}
