//! LLVM IR to an AMD code object, without starting another program.
//!
//! Each kernel is compiled on its own, so kernels can go in parallel, and then all are linked. A kernel
//! passes through assembly, where its FMAs are paired and its hazards are mended. Whatever would fail to load on
//! the user's machine is an error here.

mod assemble;
mod hazards;
mod inspect;
mod link;
mod listing;
mod pairing;
pub(crate) mod user;

use std::ffi::c_void;

use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::TargetMachine;

pub use inspect::Resources;
pub(crate) use inspect::inspect;
pub(crate) use link::link;

use crate::diagnostic::Diagnostic;
use crate::llvm::{Converted, Session};

/// The gpu stage has already unrolled, hoisted and vectorised, so `default<O3>` would mostly cost time.
/// These passes inline and specialise ocml, and clean up after the conversions. The attributor proves
/// that hidden arguments are unused, which frees their registers and shortens every launch.
const PASSES: &str = "always-inline,globaldce,\
    function(sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg),\
    amdgpu-attributor";

/// One kernel's machine code, in both its forms.
pub(crate) struct Code {
    pub assembly: String,
    /// The relocatable object that was assembled from `assembly`.
    pub object: Vec<u8>,
}

pub(crate) fn generate(
    session: &Session,
    module: Module,
    kernel: &Converted,
    machine: &TargetMachine,
) -> Result<Code, Diagnostic> {
    let generate = || {
        module
            .run_passes(PASSES, machine, PassBuilderOptions::create())
            .map_err(|error| error.to_string())?;
        let mut assembly = session.emit(module, machine)?;
        // One pair from LLVM proves that the chip, the wave size and the register mode all allow pairs.
        if assembly.contains("v_dual_fmac_f32") {
            assembly = pairing::pair_fmas(&assembly);
        }
        let assembly = hazards::avoid(&assembly, kernel.chip);
        Ok(Code { object: assemble::assemble(session, machine, &assembly)?, assembly })
    };
    generate().map_err(|reason: String| {
        Diagnostic::bug(&kernel.place, format!("LLVM rejected `{}`", kernel.name)).note(reason)
    })
}

/// The callback through which the C++ files return bytes.
///
/// # Safety
/// `to` points to a `Vec<u8>`, and `bytes` to `length` bytes.
unsafe extern "C" fn append(to: *mut c_void, bytes: *const u8, length: usize) {
    // SAFETY: promised by the caller.
    unsafe { (*to.cast::<Vec<u8>>()).extend(std::slice::from_raw_parts(bytes, length)) };
}
