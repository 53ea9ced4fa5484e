//! Reads types and constants into the compiler's own terms.

use std::borrow::Cow;

use melior::ir::{AttributeLike, Type, TypeLike};

use super::Op;
use crate::diagnostic::Diagnostic;
use crate::ir::{Element, Opcode, Scalar, bits};

pub(crate) fn element_of(ty: Type) -> Option<Element> {
    let is_number = ty.is_integer() || ty.is_index() || ty.is_float();
    is_number.then(|| Element::from_name(&ty.to_string())).flatten()
}

impl<'m> Op<'m> {
    /// The value of a scalar `arith.constant`.
    pub fn constant(self, element: Element) -> Option<Scalar> {
        let bits = match element.is_float() {
            true => bits::rounded(element, self.float("value")?),
            false => bits::wrapped(element, self.integer("value")? as u64),
        };
        Some(Scalar::constant(element, bits))
    }

    /// The bytes of an attribute's `count` elements, or of one element if it is a splat.
    pub fn elements(self, name: &str, element: Element, count: usize) -> Result<Cow<'m, [u8]>, Diagnostic> {
        let attribute = self.attribute(name);
        let bytes = attribute.and_then(super::ffi::elements_bytes).ok_or_else(|| {
            self.error("this constant has no data that rcc can read").help(
                "use `dense`, or `dense_resource` with its blob in the file: export without eliding weights",
            )
        })?;
        let is_dense = attribute.is_some_and(|attribute| attribute.is_dense_elements());
        let stride = bits::attribute_bytes(element);
        let (is_splat, needed) = (is_dense && bytes.len() == stride, count.saturating_mul(stride));
        match element {
            // `dense` packs truth values into bits.
            Element::I1 if is_splat && matches!(bytes, [0 | 0xFF]) => Ok(vec![bytes[0] & 1].into()),
            Element::I1 if is_dense => Ok((0..count).map(|n| bytes[n / 8] >> (n % 8) & 1).collect()),
            _ if bytes.len() != needed && !is_splat => Err(self.error(format!(
                "the constant's blob has {} bytes, but its type needs {needed}",
                bytes.len()
            ))),
            Element::I1 => Ok(bytes.iter().map(|&byte| u8::from(byte != 0)).collect()),
            _ if element.bits() as usize == 8 * element.bytes() => Ok(bytes.into()),
            _ => {
                let values = bytes.chunks(stride).map(|stored| bits::wrapped(element, bits::bits_of(stored)));
                Ok(values.flat_map(|value| value.to_le_bytes().into_iter().take(element.bytes())).collect())
            }
        }
    }

    /// Which scalar op this is, if it is one that rcc knows. Fast-math and overflow flags only permit
    /// things, so dropping them is always right.
    pub fn opcode(self) -> Option<Opcode> {
        Opcode::from_name(self.spelling(), self.integer("predicate").map(|number| number as usize))
    }
}
