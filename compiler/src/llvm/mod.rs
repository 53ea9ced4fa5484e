//! One kernel from MLIR's GPU dialects to LLVM IR.
//!
//! It assumes a verified module with one `gpu.module`, which holds one kernel. The result is
//! self-contained: whatever it calls is an intrinsic, or is defined in it and marked for inlining.

mod convert;
mod device_libs;
mod globals;
mod math;
mod ocml;
mod session;
mod user;

use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::{FlagBehavior, Linkage, Module};
use inkwell::targets::TargetMachine;
use inkwell::values::FunctionValue;

pub(crate) use convert::{Converted, context, convert};
pub(crate) use device_libs::DeviceLibraries;
pub(crate) use globals::change_globals;
pub(crate) use session::{Session, target_machine};
pub(crate) use user::retarget;

use crate::diagnostic::{Diagnostic, Place};

/// ROCm before 6.3 cannot be relied on to load version 6, which is LLVM's default.
const CODE_OBJECT_VERSION: u64 = 500;

/// Translates a kernel for `machine`, and links ocml if it calls it.
pub(crate) fn translate<'s>(
    session: &'s Session,
    kernel: &Converted,
    machine: &TargetMachine,
    libraries: &DeviceLibraries,
) -> Result<Module<'s>, Diagnostic> {
    let module = session.translate(kernel)?;
    module.set_name(&kernel.name);
    module.set_source_file_name(&kernel.name);
    module.set_triple(&machine.get_triple());
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    let version = session.context().i32_type().const_int(CODE_OBJECT_VERSION, false);
    module.add_basic_value_flag("amdhsa_code_object_version", FlagBehavior::Error, version);

    if ocml::link(session, &module, &kernel.place, libraries)? {
        ocml::define_controls(&module, kernel.chip, kernel.wave_size);
    }
    for function in module.get_functions().filter(|function| function.count_basic_blocks() > 0) {
        if function.get_name().to_bytes() == kernel.name.as_bytes() {
            describe_kernel(session, function, kernel);
        } else {
            mark_for_inlining(session, function);
        }
    }
    Ok(module)
}

fn describe_kernel(session: &Session, function: FunctionValue, kernel: &Converted) {
    let context = session.context();
    let features = session::features(kernel.chip, kernel.wave_size);
    for (key, value) in [("target-cpu", kernel.chip.name), ("target-features", &features)] {
        function.add_attribute(AttributeLoc::Function, context.create_string_attribute(key, value));
    }
    // No kernel writes a buffer that it reaches through two arguments. Knowing so lets LLVM issue the
    // loads for the next element before the store of this one.
    for (index, parameter) in (0..).zip(function.get_param_iter()) {
        if parameter.is_pointer_value() {
            function.add_attribute(AttributeLoc::Param(index), flag(session, "noalias"));
        }
    }
    // Full debug information would cost compile time, and a kernel has one root op in any case.
    let source = context.metadata_node(&[context.metadata_string(&kernel.place.to_string()).into()]);
    function.as_global_value().set_metadata(source, context.get_kind_id("rcc.source"));
}

/// A real call would need a stack, and so scratch memory.
fn mark_for_inlining(session: &Session, function: FunctionValue) {
    function.set_linkage(Linkage::Internal);
    allow_optimisation(function);
    function.add_attribute(AttributeLoc::Function, flag(session, "alwaysinline"));
}

fn allow_optimisation(function: FunctionValue) {
    for obstacle in ["noinline", "optnone"] {
        function.remove_enum_attribute(AttributeLoc::Function, Attribute::get_named_enum_kind_id(obstacle));
    }
}

fn flag(session: &Session, name: &str) -> Attribute {
    session.context().create_enum_attribute(Attribute::get_named_enum_kind_id(name), 0)
}

/// Prints kernels, each given as bitcode, as one module.
pub(crate) fn print<'a>(kernels: impl IntoIterator<Item = &'a [u8]>) -> Result<String, Diagnostic> {
    let session = Session::new();
    let whole = session.context().create_module("rcc");
    for bitcode in kernels {
        let linked = session.read_bitcode(bitcode).and_then(|kernel| session.link(&whole, kernel));
        linked.map_err(|message| Diagnostic::bug(Place::default(), message))?;
    }
    Ok(whole.to_string())
}
