//! What the command-line tools share.

pub mod command;
#[cfg(feature = "compiler")]
pub mod compile;
pub mod doctor;
pub mod output;
pub mod progress;
mod signals;
pub mod tensor;
pub mod timing;
