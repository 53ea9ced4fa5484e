//! Moves each loop nest of the bufferized program into a function of its own.
//!
//! LLVM takes minutes to compile a whole network as one function. With a function for each nest, equal nests
//! are compiled once, and only those with much work are optimised.

use inkwell::targets::TargetMachine;
use std::collections::HashSet;

use itertools::Itertools;
use melior::Context;
use melior::ir::operation::{OperationLike, OperationMutLike};
use melior::ir::{Module, TypeLike, Value, ValueLike};

use super::edit::{self, Editor, Op};
use super::generic::Generic;

/// A nest with this many iterations takes about as long to run unoptimised as it would to optimise.
const BREAK_EVEN_STEPS: f64 = 2e6;

const NESTS: [&str; 4] = ["linalg.generic", "linalg.map", "linalg.fill", "linalg.copy"];

/// The attributes of every function in the reference. They forbid x86's instructions for rounding to bf16, which
/// flush subnormals.
pub(super) fn attributes(is_optimised: bool) -> String {
    let optnone = if is_optimised { "" } else { r#", "optnone""# };
    let features =
        format!("{},-avx512bf16,-avxneconvert", TargetMachine::get_host_cpu_features().to_string_lossy());
    format!(r#"passthrough = [["target-features", "{features}"], "noinline"{optnone}]"#)
}

/// Outlines every nest, and returns whether any is worth optimising. The estimate of a nest's work takes each
/// dynamic extent to be `typical_extent`.
pub(super) fn outline<'c>(context: &'c Context, module: &Module<'c>, typical_extent: usize) -> bool {
    let (editor, mut any_optimised) = (Editor::new(context), false);
    for (number, nest) in edit::ops_named(module.as_operation(), &NESTS).into_iter().enumerate() {
        let optimised = steps(nest, typical_extent) > BREAK_EVEN_STEPS;
        any_optimised |= optimised;
        move_to_function(&editor, module, nest, &format!("check.nest{number}"), &attributes(optimised));
    }
    any_optimised
}

/// Moves a nest into a new function, with copies of the constants that it uses, and leaves a call in its
/// place.
fn move_to_function<'c>(
    editor: &Editor<'c>,
    module: &Module<'c>,
    nest: Op<'c, '_>,
    name: &str,
    attributes: &str,
) {
    let definition = |value| edit::defined_by(value, &["arith.constant"]);
    let (constants, inputs): (Vec<_>, Vec<_>) =
        captured(nest).into_iter().partition(|&value| definition(value).is_some());
    let parameters = inputs.iter().enumerate().map(|(number, input)| {
        // Bufferization gives an op no two buffers that overlap, unless it only reads them.
        let ty = input.r#type();
        format!("%input{number}: {ty}{}", if ty.is_mem_ref() { " {llvm.noalias}" } else { "" })
    });
    let parameters = parameters.format(", ");
    let text = format!("func.func private @{name}({parameters}) attributes {{{attributes}}} {{ return }}");
    let body = edit::body(editor.append(module, &text));
    editor.call(nest, name, &inputs, &[]);

    let end = edit::terminator(body);
    let definitions = constants.iter().flat_map(|&constant| definition(constant));
    let copies = definitions.map(|constant| edit::result(editor.duplicate(constant, end), 0)).collect_vec();
    edit::mutable(nest).move_before(end);
    let users = edit::ops(nest, |_| true);
    for (old, new) in inputs.iter().chain(&constants).zip(edit::arguments(body).into_iter().chain(copies)) {
        users.iter().for_each(|&user| edit::mutable(user).replace_uses_of_with(*old, new));
    }
}

/// The values that `nest` uses and does not define.
fn captured<'c, 'm>(nest: Op<'c, 'm>) -> Vec<Value<'c, 'm>> {
    let ops = edit::ops(nest, |_| true);
    let defined = ops.iter().flat_map(|&op| {
        let arguments = if op.region_count() > 0 { edit::arguments(edit::body(op)) } else { Vec::new() };
        (0..op.result_count()).map(move |number| edit::result(op, number)).chain(arguments)
    });
    let defined: HashSet<usize> = defined.map(edit::address).collect();
    let used = ops.iter().flat_map(|&op| edit::operands(op));
    used.filter(|&value| !defined.contains(&edit::address(value)))
        .unique_by(|&value| edit::address(value))
        .collect()
}

fn steps(nest: Op, typical_extent: usize) -> f64 {
    let nest = Generic::new(nest);
    let extents = nest.operands.iter().enumerate().flat_map(|(number, operand)| {
        let extents = edit::shape(operand.r#type()).unwrap_or_default().0;
        nest.loops_of(number).into_iter().zip(extents).filter_map(|(number, extent)| Some((number?, extent)))
    });
    let extents = extents.unique_by(|(number, _)| *number);
    extents.map(|(_, extent)| extent.parse().unwrap_or(typical_extent as f64)).product()
}
