//! `rcc._native`: the compiler and the runtime, as the Python package around it needs them.
//!
//! Tensors come in through DLPack and go out as bytes. Long work releases the interpreter's lock.
//! rcc/_native.pyi has the signatures.

mod compiler;
mod context;
mod dlpack;
mod error;
mod files;
mod runtime;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::compiler::{Diagnostic, compile, find_device_library, find_objects, resolve_targets};
    #[pymodule_export]
    use crate::context::{Context, Program};
    #[pymodule_export]
    use crate::files::write_file;
    #[pymodule_export]
    use crate::runtime::{Executable, Module};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
