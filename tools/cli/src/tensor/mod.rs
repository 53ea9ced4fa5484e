//! Tensors on the command line and in files.

mod compare;
pub mod npy;
mod number;
mod print;
mod spec;

pub use compare::{Tolerance, compare, compare_types};
pub use print::{Printed, spell_type};
pub use spec::{Reader, Spec, parse_type};
