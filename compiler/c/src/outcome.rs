//! `rcc_compilation`: what a compilation gave, in the forms that C reads.

use std::ffi::{CString, c_char};

use rcc_compiler::{Compilation, Diagnostic, Place, Severity};
use rcc_driver::Source;

/// `rcc_compile_status`, in the header's order.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Status {
    Ok,
    Source,
    Arguments,
    Internal,
}

/// `rcc_diagnostic`. It owns its strings.
#[repr(C)]
pub struct CDiagnostic {
    severity: u32,
    line: u32,
    column: u32,
    file: *mut c_char,
    message: *mut c_char,
    rendered: *mut c_char,
}

pub struct Outcome {
    pub status: Status,
    pub output: Vec<u8>,
    pub diagnostics: Vec<CDiagnostic>,
    pub report: CString,
}

impl Outcome {
    /// `source` is asked for only if there is a diagnostic to show against it.
    pub fn new(compiled: Result<Compilation, Diagnostic>, source: impl FnOnce() -> Source) -> Self {
        let (status, output, diagnostics, kernels) = match compiled {
            Ok(Compilation { output, diagnostics, kernels, .. }) => {
                (Status::Ok, output, diagnostics, kernels)
            }
            Err(error) if error.is_bug => (Status::Internal, Vec::new(), vec![error], Vec::new()),
            Err(error) => (Status::Source, Vec::new(), vec![error], Vec::new()),
        };
        let rendered = if diagnostics.is_empty() { Vec::new() } else { source().render(&diagnostics) };
        let diagnostics = diagnostics.iter().zip(&rendered).map(|(it, text)| CDiagnostic::of(it, text));
        let report: String = kernels.iter().map(|kernel| format!("{kernel}\n\n")).collect();
        Self { status, output, diagnostics: diagnostics.collect(), report: c_string(&report) }
    }

    /// For an error that comes before the source is looked at.
    pub fn failure(status: Status, error: &anyhow::Error) -> Self {
        let message = format!("{error:#}");
        let diagnostic = match error.downcast_ref::<Diagnostic>() {
            Some(diagnostic) => CDiagnostic::of(diagnostic, &diagnostic.render("")),
            None => {
                CDiagnostic::new(Severity::Error, &Place::default(), &message, &format!("error: {message}"))
            }
        };
        Self { status, output: Vec::new(), diagnostics: vec![diagnostic], report: CString::default() }
    }
}

impl CDiagnostic {
    fn of(diagnostic: &Diagnostic, rendered: &str) -> Self {
        Self::new(diagnostic.severity, &diagnostic.place, &diagnostic.message, rendered)
    }

    fn new(severity: Severity, place: &Place, message: &str, rendered: &str) -> Self {
        let severity = match severity {
            Severity::Error => 0,
            Severity::Warning => 1,
            Severity::Remark => 2,
        };
        let [file, message, rendered] =
            [&place.file, message, rendered].map(|text| c_string(text).into_raw());
        Self { severity, line: place.line, column: place.column, file, message, rendered }
    }
}

impl Drop for CDiagnostic {
    fn drop(&mut self) {
        for text in [self.file, self.message, self.rendered] {
            // SAFETY: each came from `into_raw`, and C has only read it.
            drop(unsafe { CString::from_raw(text) });
        }
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).expect("every NUL was replaced")
}
