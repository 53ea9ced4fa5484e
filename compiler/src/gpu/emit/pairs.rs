//! Computes two f16 or bf16 elements at a time, with packed instructions.

use std::cmp::Ordering;

use super::scalar::Evaluation;
use super::{Datum, Mask};
use crate::ir::bits::{float, sign_bit};
use crate::ir::{Element, Node, Opcode, Scalar};
use crate::mlir::builder::{Type, Value};

const PAIR: Type = Type::Vector(2, Element::F16);

/// A choice between a value and a constant, in a form that needs no comparison. Packed instructions cannot
/// compare.
#[derive(Clone, Copy, PartialEq)]
enum Clamp {
    /// Gives the greater or the lesser of the two. NaN gives the constant.
    Number(Ordering, u64),
    /// Gives +0 for values on this side of +0, where -0 counts as less. NaN is kept.
    Zeroes(Ordering),
    /// Gives +0 for negative values, but keeps -0 and NaN.
    ZeroesNegatives,
}

impl Clamp {
    /// Recognises a clamp, and returns it with the value that is clamped.
    fn of(scalar: &Scalar) -> Option<(Self, &Scalar)> {
        let Node::Op(opcode, operands) = scalar.node() else { return None };
        let [.., a, b] = &operands[..] else { return None };
        let (x, constant) = if a.as_constant().is_some() { (b, a) } else { (a, b) };
        let bound = constant.as_constant().filter(|&bits| float(Element::F16, bits).is_finite())?;
        let with =
            |it: &Scalar, bits: u64| if it == x { Some(bits) } else { (it == constant).then_some(bound) };
        let keeps = |bits: u64| {
            let chosen = match (opcode, operands[0].node()) {
                (Opcode::Select, Node::Op(test @ Opcode::CmpF(_), tested)) => {
                    let tested = [with(&tested[0], bits)?, with(&tested[1], bits)?];
                    with(if test.folder(Element::F16, Element::I1)(&tested) == 1 { a } else { b }, bits)?
                }
                (Opcode::MaximumF | Opcode::MinimumF, _) => {
                    opcode.folder(Element::F16, Element::F16)(&[bits, bound])
                }
                _ => return None,
            };
            Some(chosen != bound)
        };
        let (infinity, nan, minus) = (0x7c00, 0x7e00, sign_bit(Element::F16));
        let keeps_minus_zero = if bound & !minus == 0 { Some(keeps(minus)?) } else { None };
        let clamp = match ([keeps(minus | infinity)?, keeps(infinity)?, keeps(nan)?], keeps_minus_zero) {
            _ if bound == minus => return None,
            ([false, true, false], None | Some(false)) => Self::Number(Ordering::Greater, bound),
            ([true, false, false], None | Some(true)) => Self::Number(Ordering::Less, bound),
            ([false, true, true], Some(false)) => Self::Zeroes(Ordering::Less),
            ([false, true, true], Some(true)) => Self::ZeroesNegatives,
            ([true, false, true], Some(true)) => Self::Zeroes(Ordering::Greater),
            _ => return None,
        };
        Some((clamp, x))
    }
}

/// Rewrites `round(max(x, 0))` as `max(round(x), 0)`, and likewise for a minimum. They are equal, since
/// rounding keeps order.
fn rounded_first(scalar: &Scalar) -> Option<Scalar> {
    let Node::Op(opcode @ (Opcode::MaximumF | Opcode::MinimumF), operands) =
        scalar.operands_of(Opcode::TruncF)?[0].node()
    else {
        return None;
    };
    let value = &operands[1 - operands.iter().position(|it| it.as_constant() == Some(0))?];
    let rounded = Scalar::op(Opcode::TruncF, Element::F16, [value.clone()]);
    Some(Scalar::op(*opcode, Element::F16, [rounded, Scalar::zero(Element::F16)]))
}

impl Evaluation<'_, '_, '_> {
    /// Computes two scalars together and caches their values, if packed instructions can do their last op.
    pub(super) fn try_pair(&mut self, pair: [&Scalar; 2], masks: [&Mask; 2]) {
        let keys = [0, 1].map(|n| (pair[n].clone(), masks[n].clone()));
        let packed = match pair.map(Scalar::element) {
            _ if keys.iter().any(|it| self.known.contains_key(it)) => None,
            [Element::F16, Element::F16] => self.packed_op(pair, masks),
            [Element::Bf16, Element::Bf16] if !self.e.chip.rounds_to_bf16 => {
                self.rounded_to_bf16(pair, masks)
            }
            _ => None,
        };
        if let Some(packed) = packed {
            let raw = self.e.reinterpret(packed, Element::I32);
            self.known.extend(keys.into_iter().zip([0, 2].map(|byte| Datum::Loaded { raw, byte })));
        }
    }

    /// Rounds two f32s to nearest even in seven instructions, where LLVM would take eleven.
    fn rounded_to_bf16(&mut self, pair: [&Scalar; 2], masks: [&Mask; 2]) -> Option<Value> {
        let [first, second] =
            pair.map(|it| it.operands_of(Opcode::TruncF)?.first().filter(|x| x.element() == Element::F32));
        let (e, b, halves) = (self.e, self.e.b, Type::Vector(2, Element::I16));
        // A quiet NaN shows in its high half. LLVM drops this where arithmetic has made it quiet already.
        let words = [(first?, masks[0]), (second?, masks[1])].map(|(x, mask)| {
            let x = e.typed(self.datum(x, mask), Element::F32);
            e.reinterpret(b.intrinsic("llvm.canonicalize", &[x], x.ty), Element::I32)
        });
        let [low, high] = [0x0504_0100, 0x0706_0302].map(|bytes| {
            b.intrinsic(
                "llvm.amdgcn.perm",
                &[words[1], words[0], b.constant(Element::I32, bytes)],
                words[0].ty,
            )
        });
        // An odd high half tips a tie upwards.
        let odd = b.binary(Opcode::AndI, high, b.constant(Element::I32, 0x0001_0001));
        let [low, high] = [b.binary(Opcode::OrI, low, odd), high].map(|it| e.reinterpret(it, halves));
        let below = b.intrinsic("llvm.usub.sat", &[low, b.constant(halves, 1)], halves);
        let carry = b.binary(Opcode::ShrUI, below, b.constant(halves, 15));
        // A NaN of all ones must not carry: saturating holds the positive one, and the maximum the negative.
        Some(b.intrinsic("llvm.umax", &[b.intrinsic("llvm.sadd.sat", &[high, carry], halves), high], halves))
    }

    fn pair(&mut self, pair: [&Scalar; 2], masks: [&Mask; 2]) -> Value {
        self.try_pair(pair, masks);
        let data = [0, 1].map(|n| self.datum(pair[n], masks[n]));
        match data {
            [Datum::Computed(_), _] => self.e.b.vector(&data.map(|datum| self.e.typed(datum, Element::F16))),
            _ => self.e.reinterpret(self.e.packed(&data, Element::F16), PAIR),
        }
    }

    fn packed_op(&mut self, pair: [&Scalar; 2], masks: [&Mask; 2]) -> Option<Value> {
        if let [Some(first), Some(second)] = pair.map(rounded_first) {
            return self.packed_op([&first, &second], masks);
        }
        let [Node::Op(opcode, first), Node::Op(other, second)] = pair.map(Scalar::node) else { return None };
        if opcode == other && matches!(opcode, Opcode::AddF | Opcode::SubF | Opcode::MulF) {
            let [a, b] = [0, 1].map(|n| self.pair([&first[n], &second[n]], masks));
            return Some(self.e.b.binary(*opcode, a, b));
        }
        let (clamp, x) = Clamp::of(pair[0])?;
        let (_, y) = Clamp::of(pair[1]).filter(|(other, _)| *other == clamp)?;
        let (e, x) = (self.e, self.pair([x, y], masks));
        let extreme = |side: Ordering, bits| {
            let name = if side.is_gt() { "llvm.maximumnum" } else { "llvm.minimumnum" };
            e.b.intrinsic(name, &[x, e.b.constant(PAIR, bits)], PAIR)
        };
        // This is the value itself where it is to become 0, and +0 elsewhere.
        let cleared = match clamp {
            Clamp::Number(side, bits) => return Some(extreme(side, bits)),
            Clamp::Zeroes(side) => extreme(side, 0),
            Clamp::ZeroesNegatives => {
                e.b.binary(Opcode::AddF, extreme(Ordering::Less, 0), e.b.constant(PAIR, 0))
            }
        };
        let [x, cleared] = [x, cleared].map(|it| e.reinterpret(it, Element::I32));
        Some(e.reinterpret(e.b.binary(Opcode::XorI, x, cleared), PAIR))
    }
}
