//! Questions about a kernel that several stages ask, each answered in one place.

mod attention;
mod combiner;
mod product;
pub mod strides;

pub use attention::{Attention, WeightedTerm};
pub use combiner::Combiner;
pub use product::Factor;
