//! The runtime's tests. They need no LLVM: kernels are played by a fake HIP.

mod bundles;
mod calls;
mod devices;
mod fake_hip;
mod heap;
mod plans;
mod real_hip;
mod serving;

use rcc_runtime::{ErrorKind, Result};

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, kind: ErrorKind, words: &str) {
    let error = outcome.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}
