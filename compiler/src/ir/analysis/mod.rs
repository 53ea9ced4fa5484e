//! Questions about a kernel that several stages ask, each answered in one place.

mod attention;
mod chain;
mod combiner;
mod merger;
mod product;
mod rows;
pub mod strides;
mod transposition;

pub use attention::{Attention, WeightedTerm};
pub use chain::{Chain, Layer};
pub use merger::{Law, Merger, Piece};
pub use product::{Factor, can_share_phases};
pub use rows::{LINE_BYTES, Rows};
pub use transposition::Transposition;
