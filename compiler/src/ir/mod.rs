//! What the stages between MLIR input and GPU code pass to each other, as plain Rust values.
//!
//! A tensor is a function from indices to a [`Scalar`]. So padding, slicing, transposing, reshaping,
//! im2col and elementwise fusion are all one operation, substitution, and the simplifier behind
//! [`Index`] is the only code that knows how such views compose.
//!
//! Values are immutable, cheap to clone and compared by structure. Their order and hashes are the same
//! on every run, which keeps the compiler's output reproducible.

pub mod analysis;
pub mod bits;
mod condition;
mod evaluate;
mod ids;
mod index;
mod kernel;
mod opcode;
mod program;
mod reduction;
mod scalar;
mod scatter;
mod shared;
mod small_float;
mod user;
mod verify;

pub use condition::Condition;
pub use evaluate::{FailedAssert, Folder};
pub use ids::{AccumulatorId, LoopId, SizeId, TensorId};
pub use index::{Atom, Index, MAX_SIZE, Range, Side, TYPICAL_SIZE, Term, Variable};
pub use kernel::{Kernel, Store, TensorType};
pub use opcode::{FloatPredicate, IntegerPredicate, Lowering, Opcode, Rule};
pub use program::{
    Batch, Call, Constants, Function, Labels, Program, Requirement, Size, Step, Storage, Tensor,
};
pub use rcc_runtime::ElementType as Element;
pub use reduction::{Accumulator, Reduction, Slice};
pub use scalar::{Node, Scalar};
pub use shared::Shared;
pub use small_float::{SmallFloat, Specials};
pub use user::{Object, Parameter, UserArgument, UserCall, UserKernel};
pub use verify::verify;
