//! Compiles convolutions and whole networks, written in MLIR's `linalg` dialect, to AMD GPU code.
//!
//! The result is a bundle for the `rcc-runtime` crate to load. Any number of threads may compile at
//! once, and the same source and options always give the same bytes. The compiler prints nothing and
//! starts no other program.
//!
//! ```
//! use rcc_compiler::{Options, compile};
//!
//! let source = "
//!     func.func @double(%x: tensor<?xf32>) -> tensor<?xf32> {
//!       %y = arith.addf %x, %x : tensor<?xf32>
//!       return %y : tensor<?xf32>
//!     }";
//! let options = Options::new(["gfx1100".parse()?]);
//! let compiled = compile("double.mlir", source, &options)?;
//! assert!(compiled.output.starts_with(b"__CLANG_OFFLOAD_BUNDLE__"));
//!
//! let error = compile("double.mlir", source.replace("%x, %x", "%x, %z"), &options).unwrap_err();
//! assert_eq!(error.place.to_string(), "double.mlir:3:27");
//! # Ok::<(), rcc_compiler::Diagnostic>(())
//! ```

#![warn(missing_docs)]

// docs/architecture.md gives the order in which these may import each other.
mod bundle;
mod chip;
mod config;
mod diagnostic;
mod dispatch;
mod dump;
mod fold;
mod gpu;
mod hsaco;
mod input;
mod ir;
mod llvm;
mod mlir;
mod options;
mod parallel;
mod pipeline;
mod report;
mod sample;
mod stage;
mod tuning;

use std::borrow::Cow;
use std::path::PathBuf;

pub use chip::Target;
pub use diagnostic::{Diagnostic, Position as Place, Severity};
pub use hsaco::Resources;
pub use options::Options;
pub use pipeline::Observer;
pub use report::{Compilation, KernelReport, LayerReport, TileReport};
pub use stage::Stage;
pub use tuning::Tuning;

/// Extra items for rcc's own commands. They may change in any release.
#[doc(hidden)]
pub mod tools {
    pub use crate::chip::Costs;
    pub use crate::input::{normalize, parse_syntax};
    pub use crate::pipeline::{candidates, estimates, may_name_objects, objects, sample};
    pub use crate::sample::{Launch, Sample};
    pub use crate::tuning::{Entry, Estimate};
}

/// The largest source that is accepted.
pub const MAX_SOURCE_BYTES: usize = input::MAX_SOURCE_BYTES;

/// Compiles MLIR text or bytecode. `name` is what diagnostics call it. The objects of users' kernels are looked
/// for beside it first.
pub fn compile(name: &str, source: impl AsRef<[u8]>, options: &Options) -> Result<Compilation, Diagnostic> {
    compile_observed(name, source.as_ref(), options, &())
}

/// As [`compile`], telling `observer` of progress and of each stage's output. A source that is passed
/// by value is freed as soon as it has been parsed.
pub fn compile_observed<'s>(
    name: &str,
    source: impl Into<Cow<'s, [u8]>>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Compilation, Diagnostic> {
    pipeline::compile(name, source.into(), options, observer)
}

/// The `ocml.bc` that these options lead to, or an error that lists the places tried.
pub fn find_device_library(options: &Options) -> Result<PathBuf, Diagnostic> {
    match options.device_libraries().ocml(&llvm::Session::new()) {
        Ok(library) => Ok(library.path.clone()),
        Err(missing) => Err(missing.explain(&Default::default(), "erf")),
    }
}

/// The text that a [`Place`] in this source refers to, for [`Diagnostic::render`]. It is decoded from
/// UTF-16 if need be, and empty for bytecode.
pub fn source_text(source: &[u8]) -> Cow<'_, str> {
    input::decode(source)
}
