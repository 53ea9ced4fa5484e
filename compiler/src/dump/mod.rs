//! A [`Program`] as MLIR, and back: the output of the dispatch and config stages.
//!
//! The text is valid upstream MLIR that computes what the program does, and reading it gives the same
//! program. A kernel is a private function on memrefs, whose root op is an `scf.forall` over the parallel
//! loops. docs/input.md shows an example.

mod attributes;
mod read;
mod steps;
mod values;
mod write;
mod writer;

pub(crate) use read::{read, stage_of};
pub(crate) use write::write;

use crate::config::Config;
use crate::ir::{Condition, Constants, Program};

/// Keeps the symbols of kernels and constants apart from the user's functions. A function whose name starts
/// with it gets it a second time.
const PREFIX: &str = "rcc.";

/// A schedule for a kernel. Of those for one chip, the first whose condition holds runs.
#[derive(Clone)]
pub(crate) struct Choice {
    /// Absent in a dump that names no chip, where the schedule is for every target.
    pub chip: Option<String>,
    pub when: Option<Condition>,
    pub config: Config,
}

/// What a dump holds.
pub(crate) struct Contents {
    pub program: Program,
    pub constants: Constants,
    /// For each kernel.
    pub choices: Vec<Vec<Choice>>,
}
