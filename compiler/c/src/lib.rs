//! The compiler's C interface. include/rcc_compile.h documents each function.
//!
//! Null pointers are refused. Any other pointer must be what the header says, which is the safety
//! contract of every function here. No panic crosses into C.

#![allow(clippy::missing_safety_doc)]

mod options;
mod outcome;

use std::ffi::{CStr, OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;
use std::{ptr, slice};

use anyhow::{Result, anyhow, ensure};
use rcc_compiler::{compile, compile_observed, source_text};
use rcc_driver::Source;

use outcome::{CDiagnostic, Outcome, Status};

#[unsafe(no_mangle)]
pub extern "C" fn rcc_compiler_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rcc_compile(
    name: *const c_char,
    source: *const u8,
    size: usize,
    options: *const *const c_char,
    option_count: usize,
    out: Option<&mut *mut Outcome>,
) -> Status {
    deliver(out, || {
        // SAFETY: the caller passes a C string, and arrays of these lengths.
        let (name, source, words) = unsafe {
            (
                text(name, "name")?.to_string_lossy(),
                array(source, size, "source")?,
                words(options, option_count)?,
            )
        };
        let compiled = compile(&name, source, &options::parse(words)?);
        Ok(Outcome::new(compiled, || Source::from_text(&name, source_text(source).into_owned())))
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn rcc_compile_file(
    path: *const c_char,
    options: *const *const c_char,
    option_count: usize,
    out: Option<&mut *mut Outcome>,
) -> Status {
    deliver(out, || {
        // SAFETY: the caller passes a C string, and an array of this length.
        let (path, words) = unsafe { (Path::new(text(path, "path")?), words(options, option_count)?) };
        let options = options::parse(words)?;
        let read_and_compile = || {
            // To the commands `-` is standard input, which is not a library's to read.
            let source = Source::open(if path == "-" { Path::new("./-") } else { path })?;
            let compiled = compile_observed(&source.name, source.bytes()?, &options, &());
            Ok(Outcome::new(compiled, || source))
        };
        Ok(read_and_compile().unwrap_or_else(|error| Outcome::failure(Status::Source, &error)))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn rcc_compilation_output(outcome: Option<&Outcome>, size: Option<&mut usize>) -> *const u8 {
    lend(outcome.map_or(&[], |outcome| &outcome.output), size)
}

#[unsafe(no_mangle)]
pub extern "C" fn rcc_compilation_diagnostics(
    outcome: Option<&Outcome>,
    count: Option<&mut usize>,
) -> *const CDiagnostic {
    lend(outcome.map_or(&[], |outcome| &outcome.diagnostics), count)
}

#[unsafe(no_mangle)]
pub extern "C" fn rcc_compilation_report(outcome: Option<&Outcome>) -> *const c_char {
    outcome.map_or(c"".as_ptr(), |outcome| outcome.report.as_ptr())
}

#[unsafe(no_mangle)]
pub extern "C" fn rcc_compilation_free(_outcome: Option<Box<Outcome>>) {}

/// Runs the body of an exported function, whose errors are those of its arguments.
fn deliver(out: Option<&mut *mut Outcome>, body: impl FnOnce() -> Result<Outcome>) -> Status {
    // A panic becomes a diagnostic. The hook is this library's alone, since it has its own copy of `std`.
    static SILENCE: Once = Once::new();
    SILENCE.call_once(|| panic::set_hook(Box::new(|_| {})));

    let Some(out) = out else { return Status::Arguments };
    let outcome = match panic::catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(outcome)) => outcome,
        Ok(Err(error)) => Outcome::failure(Status::Arguments, &error),
        Err(_) => {
            Outcome::failure(Status::Internal, &anyhow!("the compiler panicked, which is a bug in rcc"))
        }
    };
    let status = outcome.status;
    *out = Box::into_raw(Box::new(outcome));
    status
}

fn lend<T>(items: &[T], count: Option<&mut usize>) -> *const T {
    if let Some(count) = count {
        *count = items.len();
    }
    if items.is_empty() { ptr::null() } else { items.as_ptr() }
}

unsafe fn words<'a>(start: *const *const c_char, count: usize) -> Result<Vec<&'a OsStr>> {
    // SAFETY: the caller passes that many C strings.
    unsafe { array(start, count, "options")?.iter().map(|&word| text(word, "options[i]")).collect() }
}

unsafe fn text<'a>(pointer: *const c_char, name: &str) -> Result<&'a OsStr> {
    ensure!(!pointer.is_null(), "`{name}` is null");
    // SAFETY: the caller passes a C string.
    Ok(OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes()))
}

/// Unlike a slice, an empty C array may be null.
unsafe fn array<'a, T>(start: *const T, count: usize, name: &str) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    ensure!(!start.is_null(), "`{name}` is null");
    // SAFETY: the caller passes that many values.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}
