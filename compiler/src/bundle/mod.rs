//! The launch plans, and the file that holds them with the code and the constants.
//!
//! A plan follows its function step by step. The runtime places the intermediates, since their sizes
//! are known only then.

mod plan;
mod sizes;

use std::collections::BTreeMap;

use indexmap::IndexSet;
use rcc_runtime::format::{self, Bundle, Plan};

use crate::chip::Chip;
use crate::diagnostic::{Diagnostic, Place};
use crate::gpu::GpuKernel;
use crate::ir::{Constants, Function};

/// For each of the users' objects, by name, the constant that holds its code for one chip.
pub(crate) type UserCode = BTreeMap<String, usize>;

/// Fewer weights than this are small beside the compiler itself.
const LARGE_BYTES: usize = 32 << 20;

/// A bundle that lacks only its code. Each target has its functions, and the kernels that they launch by number.
pub(crate) fn plan<'a>(
    targets: impl IntoIterator<Item = (&'a Chip, &'a [Function], &'a BTreeMap<usize, GpuKernel>, &'a UserCode)>,
    constants: Constants,
) -> Bundle {
    let mut used = IndexSet::new();
    let targets = targets.into_iter().map(|(chip, functions, kernels, user_code)| {
        target(
            chip,
            functions.iter().map(|function| plan::plan(function, kernels, user_code, &mut used)).collect(),
        )
    });
    let (targets, mut constants) = (targets.collect(), Vec::from_iter(constants));
    Bundle {
        targets,
        constants: used.into_iter().map(|number| std::mem::take(&mut constants[number]).into()).collect(),
    }
}

/// A bundle's entry for one chip, still without its code.
pub(crate) fn target(chip: &Chip, plans: Vec<Plan>) -> format::Target {
    let flops_per_unit_cycle = chip.f16_flops_per_core_cycle();
    format::Target { chip: chip.name.into(), flops_per_unit_cycle, code: Vec::new(), plans }
}

/// The bytes of the file, which the runtime is then sure to accept.
pub(crate) fn write(bundle: Bundle) -> Result<Vec<u8>, Diagnostic> {
    bundle.validate().map_err(|error| Diagnostic::bug(Place::default(), error.to_string()))?;
    let is_large = bundle.constants.iter().map(|constant| constant.len()).sum::<usize>() >= LARGE_BYTES;
    // glibc may keep the memory of freed weights. With the file, and a caller's copy of that, it would be a third copy.
    // SAFETY: it only gives free pages back to the system.
    let return_freed_memory = || is_large && unsafe { libc::malloc_trim(0) } != 0;
    return_freed_memory();
    let file = bundle.to_bytes();
    drop(bundle);
    return_freed_memory();
    Ok(file)
}
