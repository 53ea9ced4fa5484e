//! Turns the scalars that front ends compute shapes with into expressions that the host can evaluate.
//!
//! The result is exact: integers wrap, and floats never have to round. Where that holds only up to some size
//! that no usual call reaches, the limit becomes a requirement. A truth value becomes 0 or 1.

use std::collections::HashMap;

use super::{Lifter, Result};
use crate::dispatch::algebra::{comparison, index_op, may_wrap, simplify};
use crate::input::{Op, Value};
use crate::ir::Opcode::{self, *};
use crate::ir::bits::{self, bits_of};
use crate::ir::{self, Condition, Element, Index, Node, Scalar, TensorId};

/// Bounds on one size, and on the scalars that it is computed from.
const MAX_WEIGHT: usize = 2000;
const MAX_VISITS: usize = 10_000;
/// Scale factors such as 0.5 and 1.25 are multiples of one over this.
const MAX_DENOMINATOR: i64 = 1 << 10;
/// An `i32` that does not wrap at sizes up to this is required not to, which keeps a plain size plain.
const USUAL_SIZE: i64 = 1 << 24;
/// An `f64` holds every integer up to this.
const MAX_EXACT_FLOAT: f64 = 1e15;

impl Lifter<'_> {
    /// A value that must be known before any kernel runs.
    pub(super) fn size(&mut self, op: Op, value: Value) -> Result<Index> {
        self.known_size(op, &self.scalar(value))
    }

    pub(super) fn known_size(&mut self, op: Op, scalar: &Scalar) -> Result<Index> {
        self.on_host(op, scalar)?.ok_or_else(|| {
            let error = op.error("this size cannot be computed before the function runs").note(
                "a size must be a short expression of constants and of the dimensions of arguments, not of data",
            );
            match scalar.nodes().iter().any(|node| node.element().is_float()) {
                true => error.help(format!(
                    "give the size as an integer: a dynamic one can be scaled only in f32 or f64, by a multiple of 1/{MAX_DENOMINATOR}"
                )),
                false => error,
            }
        })
    }

    /// The value, if it depends on sizes alone.
    pub(super) fn on_host(&mut self, op: Op, scalar: &Scalar) -> Result<Option<Index>> {
        let mut evaluator = Evaluator { lifter: self, known: HashMap::new(), visits: 0, limits: Vec::new() };
        let Some(index) = evaluator.whole(scalar) else { return Ok(None) };
        let limits = evaluator.limits;
        self.sizes.require(op, limits, "a size is outside the range in which rcc computes it exactly")?;
        Ok(Some(self.sizes.resolve(&index)))
    }
}

/// A numerator over a positive denominator, which is 1 for integers.
type Ratio = (Index, i64);

struct Evaluator<'a, 'm> {
    lifter: &'a Lifter<'m>,
    known: HashMap<Scalar, Ratio>,
    visits: usize,
    /// What must hold for the results to be exact.
    limits: Vec<Condition>,
}

impl Evaluator<'_, '_> {
    fn ratio(&mut self, scalar: &Scalar) -> Option<Ratio> {
        if let Some(known) = self.known.get(scalar) {
            return Some(known.clone());
        }
        self.visits += 1;
        if self.visits > MAX_VISITS {
            return None;
        }
        let ratio = match scalar.node() {
            Node::Constant(bits) => constant(scalar.element(), *bits)?,
            Node::Index(index) => (self.index(index)?, 1),
            Node::Load { tensor, at } => {
                let at: Vec<_> = at.iter().map(|index| self.index(index)).collect::<Option<_>>()?;
                self.element(*tensor, &at, scalar.element())?
            }
            Node::Guard { inside, value, outside } => {
                let inside = inside.iter().map(|it| Some(Condition::at_least(&self.index(it.margin())?, 0)));
                (
                    choose(
                        &holds(&inside.collect::<Option<Vec<_>>>()?),
                        self.whole(value)?,
                        self.whole(outside)?,
                    ),
                    1,
                )
            }
            &Node::Op(opcode, ref operands) => {
                let (numerator, denominator) = match operands.iter().any(|it| it.element().is_float()) {
                    true => self.float_op(opcode, operands)?,
                    false => (self.integer_op(opcode, operands)?, 1),
                };
                (self.as_type(numerator, scalar.element())?, denominator)
            }
            _ => return None,
        };
        self.known.insert(scalar.clone(), ratio.clone());
        (ratio.0.weight() <= MAX_WEIGHT && ratio.1 <= MAX_DENOMINATOR).then_some(ratio)
    }

    fn index(&mut self, index: &Index) -> Option<Index> {
        let mut is_known = index.used_loops().is_empty();
        let index = index.map_leaves(&mut |leaf| match leaf {
            ir::Atom::Value(value) => self.whole(value).unwrap_or_else(|| {
                is_known = false;
                0.into()
            }),
            _ => leaf.clone().into(),
        });
        is_known.then_some(index)
    }

    fn whole(&mut self, scalar: &Scalar) -> Option<Index> {
        self.ratio(scalar).filter(|(_, denominator)| *denominator == 1).map(|(numerator, _)| numerator)
    }

    /// Front ends keep shapes in small tensors.
    fn element(&mut self, tensor: TensorId, at: &[Index], element: Element) -> Option<Ratio> {
        let graph = &self.lifter.graph;
        if let Some(bytes) = graph.constant(tensor) {
            let position = usize::try_from(Index::linearize(at, graph.shape(tensor)).as_constant()?).ok()?;
            return constant(element, bits_of(bytes.chunks(element.bytes()).nth(position)?));
        }
        let formula = graph.formula(tensor).filter(|formula| !formula.reduces())?;
        self.ratio(&simplify(&formula.at(at)))
    }

    /// What becomes of an op's exact result in its type.
    fn as_type(&mut self, exact: Index, element: Element) -> Option<Index> {
        let bits = match element {
            Element::I1 if exact.is_within(&2.into()) => return Some(exact),
            Element::I1 => return Some(exact % 2),
            Element::I64 => return (exact.as_constant().is_some() || !may_wrap(&exact)).then_some(exact),
            Element::F16 => half::f16::MANTISSA_DIGITS,
            Element::Bf16 => half::bf16::MANTISSA_DIGITS,
            Element::F32 => f32::MANTISSA_DIGITS,
            Element::F64 => f64::MANTISSA_DIGITS,
            _ if element.is_small_float() || element.bits() > 32 && may_wrap(&exact) => return None,
            _ => (element.bits() - 1).min(61),
        };
        let bound = 1 << bits;
        let fits = |value: &Index| value.range().min > -bound && value.range().max < bound;
        let usual = exact.substitute(&|atom| Some(Index::of_loop(ir::LoopId(atom.as_size()?.0), USUAL_SIZE)));
        if fits(&exact)
            || element == Element::F32
            || element.bits() > 32
            || element == Element::I32 && fits(&usual)
        {
            self.limits.extend(Condition::within(&(&exact + (bound - 1)), 2 * bound - 1));
            return Some(exact);
        }
        (!element.is_float()).then(|| (exact + bound) % (2 * bound) - bound)
    }

    /// The value of an integer's bits when they are read without a sign.
    fn unsigned(&mut self, value: Index, element: Element) -> Index {
        match element {
            _ if value.is_never_negative() => value,
            _ if element.bits() > 32 => {
                self.limits.push(Condition::at_least(&value, 0));
                value
            }
            _ => value % (1 << element.bits()),
        }
    }

    fn integer_op(&mut self, opcode: Opcode, operands: &[Scalar]) -> Option<Index> {
        let element = operands[0].element();
        let mut operands: Vec<Index> = operands.iter().map(|it| self.whole(it)).collect::<Option<_>>()?;
        let is_unsigned = match opcode {
            CmpI(predicate) => predicate.is_unsigned() && element != Element::I64,
            _ => matches!(opcode, DivUI | RemUI | CeilDivUI | MinUI | MaxUI | ShrUI | ExtUI | UIToFP),
        };
        if is_unsigned {
            operands = operands.into_iter().map(|operand| self.unsigned(operand, element)).collect();
        }
        let on_truths = element == Element::I1;
        Some(match (opcode, operands.as_slice()) {
            (Select, [test, a, b]) => choose(test, a.clone(), b.clone()),
            (AndI, [a, b]) if on_truths => a.lesser(b),
            (OrI, [a, b]) if on_truths => a.greater(b),
            (XorI, [a, b]) if on_truths => a.greater(b) - a.lesser(b),
            (ExtUI | UIToFP, [a]) => a.clone(),
            (CmpI(test), [a, b]) if on_truths && !is_unsigned => {
                truth_of(comparison(test, &-a.clone(), &-b.clone())?)
            }
            (CmpI(test), [a, b]) => truth_of(comparison(test, a, b)?),
            _ if on_truths => return None,
            (SIToFP, [a]) => a.clone(),
            (DivUI, [a, b]) => a / b,
            (RemUI, [a, b]) => a % b,
            (CeilDivUI, [a, b]) => a.div_ceil(b),
            (DivSI | FloorDivSI | CeilDivSI, [a, b]) => quotient(opcode, a, b)?,
            (RemSI, [a, b]) if !b.is_never_negative() => a - quotient(DivSI, a, b)? * b,
            _ => index_op(opcode, &operands)?,
        })
    }

    fn float_op(&mut self, opcode: Opcode, operands: &[Scalar]) -> Option<Ratio> {
        let operands: Vec<Ratio> =
            operands.iter().map(|operand| self.ratio(operand)).collect::<Option<_>>()?;
        // A quotient such as a third has been rounded, though never past a whole number.
        let is_exact = operands.iter().all(|(_, denominator)| denominator.count_ones() == 1);
        Some(match (opcode, operands.as_slice()) {
            (ExtF, [a]) => a.clone(),
            (Floor, [(a, p)]) => (a / *p, 1),
            (Ceil, [(a, p)]) => (a.div_ceil(*p), 1),
            (FPToSI | FPToUI, [(a, p)]) => (index_op(DivSI, &[a.clone(), (*p).into()])?, 1),
            _ if !is_exact => return None,
            (TruncF, [a]) => a.clone(),
            (AddF, [(a, p), (b, q)]) => (a * *q + b * *p, p * q),
            (SubF, [(a, p), (b, q)]) => (a * *q - b * *p, p * q),
            (MulF, [(a, p), (b, q)]) => (a * b, p * q),
            (DivF, [(a, p), (b, q)]) => (a * *q, p.checked_mul(b.as_constant().filter(|&b| b > 0)?)?),
            _ => return None,
        })
    }
}

/// A signed division, whose divisor may be negative.
fn quotient(opcode: Opcode, a: &Index, b: &Index) -> Option<Index> {
    let (whole, rest) = a.div_mod(b);
    if rest.as_constant() == Some(0) && &whole * b == *a {
        return Some(whole);
    }
    let sign = choose(&holds(&[Condition::at_least(b, 0)]), 1.into(), (-1).into());
    index_op(opcode, &[a * &sign, (b * sign).greater(0)])
}

/// A factor such as 0.7 is no ratio: rounding makes `10 * 0.7` come to 7, but `90 * 0.7` fall short of 63.
fn constant(element: Element, bits: u64) -> Option<Ratio> {
    match element {
        Element::I1 => Some(((bits as i64).into(), 1)),
        _ if !element.is_float() => Some((bits::signed(element, bits).into(), 1)),
        _ => (0..=MAX_DENOMINATOR.ilog2()).map(|power| 1 << power).find_map(|denominator: i64| {
            let numerator = bits::float(element, bits) * denominator as f64;
            (numerator.fract() == 0.0 && numerator.abs() < MAX_EXACT_FLOAT)
                .then(|| ((numerator as i64).into(), denominator))
        }),
    }
}

/// 1 if all the conditions hold, and otherwise 0.
fn holds(conditions: &[Condition]) -> Index {
    conditions.iter().fold(Index::from(0), |least, condition| least.lesser(condition.margin())).greater(-1)
        + 1
}

fn truth_of((conditions, result): (Vec<Condition>, bool)) -> Index {
    choose(&holds(&conditions), i64::from(result).into(), i64::from(!result).into())
}

fn choose(test: &Index, then: Index, otherwise: Index) -> Index {
    test * (then - &otherwise) + otherwise
}
