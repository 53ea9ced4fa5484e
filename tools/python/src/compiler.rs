//! Compiling, and diagnostics.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyIterator, PyList};
use rcc_compiler::{Options, Target};
use rcc_devices::DeviceSpec;
use rcc_runtime::Hip;

use crate::error::run_error;
use crate::runtime::parse_device;

pyo3::import_exception!(rcc.errors, CompileError);

/// An error, warning or remark about the source.
#[pyclass(frozen, get_all, module = "rcc")]
pub struct Diagnostic {
    severity: String,
    file: String,
    line: u32,
    column: u32,
    message: String,
    notes: Vec<String>,
    help: Option<String>,
    rendered: String,
}

#[pymethods]
impl Diagnostic {
    fn __str__(&self) -> &str {
        self.rendered.trim_end()
    }
}

impl Diagnostic {
    fn new(diagnostic: rcc_compiler::Diagnostic, name: &str, source: &[u8]) -> Self {
        // A front end places its ops in its own terms, such as an ONNX node, and those have no line to quote.
        let source = if *diagnostic.place.file == *name { source } else { b"" };
        Self {
            rendered: diagnostic.render(&rcc_compiler::source_text(source)),
            severity: diagnostic.severity.to_string(),
            file: diagnostic.place.file.to_string(),
            line: diagnostic.place.line,
            column: diagnostic.place.column,
            message: diagnostic.message,
            notes: diagnostic.notes,
            help: diagnostic.help,
        }
    }
}

fn compile_error(diagnostic: rcc_compiler::Diagnostic, name: &str, source: &[u8]) -> PyErr {
    CompileError::new_err((Diagnostic::new(diagnostic, name, source),))
}

fn parse_targets(names: &[String]) -> PyResult<Vec<Target>> {
    names.iter().map(|name| name.parse().map_err(|error| compile_error(error, "", b""))).collect()
}

/// The chips that `names` stand for. `native` stands for those of `device`.
#[pyfunction]
pub fn resolve_targets(names: Vec<String>, device: &str) -> PyResult<Vec<&'static str>> {
    let mut chips = Vec::new();
    for name in names {
        chips.extend(if name == "native" { chips_of(&parse_device(device)?)? } else { vec![name] });
    }
    let mut targets: Vec<_> = parse_targets(&chips)?.into_iter().map(Target::name).collect();
    targets.sort_unstable();
    targets.dedup();
    Ok(targets)
}

fn chips_of(spec: &DeviceSpec) -> PyResult<Vec<String>> {
    /// What a plain `emu` stands for: the one chip whose timing model is calibrated.
    const DEFAULT_EMULATED: &str = "gfx1100";
    let devices = match spec {
        // The emulator's settings, as in `gfx1100:cus=2`, are ignored as a target's features are.
        DeviceSpec::Emulator(gpu) => return Ok(vec![gpu.as_deref().unwrap_or(DEFAULT_EMULATED).into()]),
        DeviceSpec::HipIndex(index) => Hip::load().and_then(|hip| Ok(vec![hip.device(*index)?])),
        _ => Hip::load().and_then(|hip| hip.devices()),
    };
    let chips = devices.map_err(run_error)?.into_iter().map(|device| device.chip().to_owned());
    let (known, unknown): (Vec<_>, _) = chips.partition(|chip| chip.parse::<Target>().is_ok());
    // A chip that rcc does not know is an error only if there is no other.
    Ok(if known.is_empty() { unknown } else { known })
}

/// The bundle, and any warnings and remarks. `blobs` gives the name and bytes of each `dense_resource` whose
/// data is not in the source. The source is taken out of `held`, so that it can be freed once it is parsed.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn compile(
    py: Python,
    name: &str,
    held: Bound<PyList>,
    blobs: Bound<PyIterator>,
    targets: Vec<String>,
    device_libs: Option<PathBuf>,
    fallback_device_libs: PathBuf,
    object_dirs: Vec<PathBuf>,
) -> PyResult<(Vec<u8>, Vec<Diagnostic>)> {
    let mut options = Options::new(parse_targets(&targets)?);
    for blob in blobs {
        let (name, bytes): (String, PyBackedBytes) = blob?.extract()?;
        options.blobs.push((name, bytes.to_vec().into()));
    }
    options.object_dirs = object_dirs;
    options.device_libs = device_libs;
    options.fallback_device_libs = Some(fallback_device_libs);
    let given: PyBackedBytes = held.call_method0("pop")?.extract()?;
    let copy = given.to_vec();
    // Bytecode has no lines to quote.
    let quoted = (!rcc_compiler::source_text(&given).is_empty()).then_some(given);
    let source = quoted.as_deref().unwrap_or_default();
    let compiled = py
        .detach(|| rcc_compiler::compile_observed(name, copy, &options, &()))
        .map_err(|error| compile_error(error, name, source))?;
    Ok((
        compiled.output,
        compiled.diagnostics.into_iter().map(|it| Diagnostic::new(it, name, source)).collect(),
    ))
}

/// The files that `compile` would read for users' kernels.
#[pyfunction]
pub fn find_objects(
    py: Python,
    name: &str,
    source: &[u8],
    object_dirs: Vec<PathBuf>,
) -> PyResult<Vec<PathBuf>> {
    let mut options = Options::new([]);
    options.object_dirs = object_dirs;
    py.detach(|| rcc_compiler::tools::objects(name, source, &options))
        .map_err(|error| compile_error(error, name, source))
}

/// The ocml.bc that `compile` would link, if there is one.
#[pyfunction]
pub fn find_device_library(py: Python, folder: Option<PathBuf>, fallback: PathBuf) -> Option<PathBuf> {
    let mut options = Options::new([]);
    options.device_libs = folder;
    options.fallback_device_libs = Some(fallback);
    py.detach(|| rcc_compiler::find_device_library(&options)).ok()
}
