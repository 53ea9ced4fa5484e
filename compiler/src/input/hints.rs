//! Recognises input that is not linalg yet, and says what turns it into linalg.

use memchr::memchr_iter;

use super::{Op, encoding};
use crate::diagnostic::{Diagnostic, Place};

/// The lowerings of torch-mlir's own commands are wrong for some ops.
const IN_PYTHON: &str =
    "rcc's Python package compiles it: rcc.compile(\"FILE\", target=\"CHIP\").save(\"OUT.vmfb\")";

/// Each front end's dialect, and the command that lowers it unless Python does.
const FRONT_ENDS: [(&str, &str); 5] = [
    ("torch", ""),
    (
        "tosa",
        "mlir-opt --pass-pipeline='builtin.module(func.func(tosa-optional-decompositions,tosa-to-linalg-named,\
         tosa-to-linalg,tosa-to-arith{include-apply-rescale},tosa-to-tensor),canonicalize)' IN.mlir",
    ),
    ("stablehlo", "stablehlo-opt --stablehlo-legalize-to-linalg IN.mlir"),
    ("vhlo", "stablehlo-opt --stablehlo-deserialize --stablehlo-legalize-to-linalg IN.mlir"),
    ("mhlo", "mlir-hlo-opt --hlo-legalize-to-linalg IN.mlir"),
];

/// The dialects that IREE's own passes bring in.
const IREE_STAGES: [&str; 3] = ["hal", "flow", "stream"];

fn not_lowered(place: Place, dialect: &str, command: &str) -> Diagnostic {
    let message = format!("the input is in the {dialect} dialect, but rcc compiles linalg on tensors");
    let help = if command.is_empty() { IN_PYTHON.into() } else { format!("lower it first: {command}") };
    Diagnostic::error(place, message).help(help)
}

/// For what parses: the dialects that upstream MLIR has, ops in generic form, and a function's types.
pub(super) fn refuse_front_end_ops(root: Op) -> Result<(), Diagnostic> {
    let refusal = root.walk().find_map(|op| {
        let signature = op.attribute("function_type").map(|ty| ty.to_string()).unwrap_or_default();
        let (prefix, _) = op.spelling().split_once('.')?;
        let is_used = |dialect: &str| dialect == prefix || signature.contains(&format!("!{dialect}."));
        let (dialect, command) = FRONT_ENDS.iter().find(|(dialect, _)| is_used(dialect))?;
        Some(not_lowered(op.place(), dialect, command))
    });
    refusal.map_or(Ok(()), Err)
}

/// The parser has replaced each load of a constant global, so any use that is left is of another.
pub(super) fn refuse_globals(root: Op) -> Result<(), Diagnostic> {
    let is_use =
        |op: &Op| ["ml_program.global_", "memref.get_global"].iter().any(|it| op.spelling().starts_with(it));
    let mut ops = root.entry_points().into_iter().flat_map(Op::walk);
    ops.find(is_use).map_or(Ok(()), |op| Err(mutable_global(op.place())))
}

fn mutable_global(place: Place) -> Diagnostic {
    Diagnostic::error(place, "mutable globals are not supported, nor those whose value is not in the file")
        .note("a function keeps no state between calls; it may load an immutable `util.global` or `ml_program.global`")
        .help("pass the value as an argument, and return its new value as a result")
}

pub(super) fn refuse_other_formats(file: &Place, text: &[u8]) -> Result<(), Diagnostic> {
    // No text has control characters below the tab, and binary formats have some in their headers.
    let start = &text[..text.len().min(256)];
    if text.trim_ascii().is_empty() {
        Err(Diagnostic::error(file, "the input is empty"))
    } else if start.iter().any(|&byte| byte < b'\t') || start.starts_with(b"\x1F\x8B") {
        let error = Diagnostic::error(file, "the input is neither MLIR text nor MLIR bytecode");
        Err(match start {
            [0x1F, 0x8B, ..] => error.help("it is compressed: run gunzip on it first"),
            _ if file.file.ends_with(".onnx") => error.help(IN_PYTHON),
            _ => error.note(control_character(start)),
        })
    } else {
        Ok(())
    }
}

pub(super) fn explain_parse_error(mut error: Diagnostic, file: &Place, source: &[u8]) -> Diagnostic {
    if error.place.line == 0 {
        error.place = file.clone();
    }
    if let Some(&(dialect, command)) = FRONT_ENDS.iter().find(|(dialect, _)| blames(&error, dialect)) {
        not_lowered(error.place, dialect, command)
    } else if ["'util.global.store'", "'util.initializer'"].iter().any(|op| error.message.contains(op)) {
        mutable_global(error.place)
    } else if let Some(dialect) = IREE_STAGES.iter().find(|dialect| blames(&error, dialect)) {
        Diagnostic::error(error.place, format!("the input has ops of IREE's {dialect} dialect"))
            .help("use the module that was given to `iree-compile`, or a dump from before its ABI passes")
    } else if encoding::is_bytecode(source) {
        let producer = encoding::bytecode_producer(source).unwrap_or("an unknown program");
        Diagnostic::error(file, format!("cannot read this MLIR bytecode: {}", error.message))
            .note(format!("it was written by {producer}, and rcc reads the bytecode of MLIR 22"))
            .help("if it is from a newer MLIR, export the model as text; otherwise the file is damaged")
    } else if ends_early(source, error.place.line) {
        error.note("the input ends on this line, so it may be truncated")
    } else {
        error
    }
}

/// Whether the parser failed for not knowing `dialect`.
fn blames(error: &Diagnostic, dialect: &str) -> bool {
    let mentions = [format!("'{dialect}'"), format!("`{dialect}'"), format!("'{dialect}.")];
    mentions.iter().any(|mention| error.message.contains(mention))
}

fn ends_early(text: &[u8], line: u32) -> bool {
    let text = text.trim_ascii_end();
    memchr_iter(b'\n', text).count() < line as usize && !text.ends_with(b"}")
}

fn control_character(text: &[u8]) -> String {
    let at = text.iter().position(|&byte| byte < b'\t').unwrap_or(0);
    let line = 1 + text[..at].iter().filter(|&&byte| byte == b'\n').count();
    format!("line {line} has the control character {:#04x}", text[at])
}
