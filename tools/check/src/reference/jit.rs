//! Lowers the rewritten function with upstream passes, and runs it in this process.
//!
//! An entry point calls the function once for each run, and hands every result to [`receive`]. What does not
//! depend on the run, such as the sums of a single convolution, is hoisted and so computed once.

use std::slice;

use half::bf16;
use itertools::Itertools;
use melior::ir::operation::OperationLike;
use melior::ir::r#type::FunctionType;
use melior::ir::{Module, Type};
use melior::{Context, StringRef};
use mlir_sys as sys;
use rcc_runtime::{ElementType, Tensor, TensorType};

use super::edit::{self, Editor, shaped};
use super::{RUNS, SUBJECT, outline, small_floats};
use crate::data;

pub(super) const TO_LOOPS: &str = "duplicate-function-elimination, convert-linalg-to-loops";

pub(super) const LOWER: &str = "fold-memref-alias-ops, expand-strided-metadata, lower-affine, \
    loop-invariant-code-motion, convert-math-to-funcs, func.func(arith-expand), convert-scf-to-cf, \
    convert-math-to-llvm, convert-math-to-libm, convert-to-llvm, reconcile-unrealized-casts";

const ENTRY: &str = "check.entry";

/// Adds the function [`ENTRY`], and inlines the function under test into it. The entry takes the address of a
/// [`Results`], and then every argument as a tensor.
pub(super) fn add_entry<'c>(context: &'c Context, module: &Module<'c>, signature: FunctionType<'c>) {
    let inputs = (0..signature.input_count() - 1).flat_map(|number| signature.input(number)).collect_vec();
    let (mut declarations, mut parameters, mut body) = (String::new(), String::new(), String::new());
    for (n, &input) in inputs.iter().enumerate() {
        let tensor = shaped("tensor", input);
        parameters += &format!(", %argument{n}: {tensor} {{bufferization.writable = false}}");
        body += &match edit::shape(input) {
            Some(_) => format!("%input{n} = tensor.cast %argument{n} : {tensor} to {tensor}\n"),
            None => format!("%input{n} = tensor.extract %argument{n}[] : {tensor}\n"),
        };
    }
    let operands = (0..inputs.len()).map(|n| format!("%input{n}, ")).join("");
    let names = if signature.result_count() == 0 {
        String::new()
    } else {
        format!("%result:{} =", signature.result_count())
    };
    body += &format!("{names} func.call @{SUBJECT}({operands}%run) : {signature}\n");
    for (n, result) in results(signature).enumerate() {
        let unranked = format!("memref<*x{}>", edit::element(result));
        declarations += &format!("func.func private @check.receive{n}(i64, index, {unranked})\n");
        body += &hand_over(n, result, &unranked);
    }
    let attributes = outline::attributes(false);
    let text = format!(
        "func.func private @{SUBJECT}{signature}
         {declarations}
         func.func @{ENTRY}(%results: i64{parameters}) attributes {{llvm.emit_c_interface, {attributes}}} {{
           %c0 = arith.constant 0 : index
           %c1 = arith.constant 1 : index
           %runs = arith.constant {RUNS} : index
           scf.for %run = %c0 to %runs step %c1 {{ {body} }}
           return
         }}"
    );
    let editor = Editor::new(context);
    let subject = super::subject(module);
    // The first declaration is there only so that the text is valid by itself.
    editor.erase(editor.append(module, &text));
    // The call is inlined by hand, because MLIR's inliner skips a function that casts to or from a type such
    // as `ui8`.
    let call = edit::ops_named(module.as_operation(), &["func.call"]).into_iter().find(calls_subject);
    let call = call.expect("the entry point calls the function");
    editor.replace_results(call, &editor.unwrap(edit::body(subject), call, &edit::operands(call)));
    editor.erase(subject);
}

fn calls_subject(call: &edit::Op) -> bool {
    call.attribute("callee").is_ok_and(|callee| callee.to_string() == format!("@{SUBJECT}"))
}

/// Text that passes result `n` to [`receive`], as a dense memref of the type `unranked`.
fn hand_over(n: usize, result: Type, unranked: &str) -> String {
    let (tensor, memref) = (shaped("tensor", result), shaped("memref", result));
    let wrap = match edit::shape(result) {
        Some(_) => format!("tensor.cast %result#{n} : {tensor} to {tensor}"),
        None => format!("tensor.from_elements %result#{n} : {tensor}"),
    };
    format!(
        "%tensor{n} = {wrap}
         %dense{n} = bufferization.alloc_tensor() copy(%tensor{n}) : {tensor}
         %buffer{n} = bufferization.to_buffer %dense{n} read_only : {tensor} to {memref}
         %unranked{n} = memref.cast %buffer{n} : {memref} to {unranked}
         %number{n} = arith.constant {n} : index
         func.call @check.receive{n}(%results, %number{n}, %unranked{n}) : (i64, index, {unranked}) -> ()\n"
    )
}

fn results<'c>(signature: FunctionType<'c>) -> impl Iterator<Item = Type<'c>> {
    (0..signature.result_count()).flat_map(move |number| signature.result(number))
}

/// The element type of each result, and its value in every run so far.
type Results = Vec<(ElementType, Vec<Tensor>)>;

/// Runs the lowered module, and returns every run of each result.
pub(super) fn run(
    engine: &Engine,
    signature: FunctionType,
    arguments: &[&Tensor],
) -> Option<Vec<Vec<Tensor>>> {
    assert_eq!(arguments.len() + 1, signature.input_count(), "one tensor for each argument");
    let elements =
        results(signature).map(|result| Some((ElementType::from_name(&edit::element(result))?, Vec::new())));
    let mut results: Results = elements.collect::<Option<_>>()?;
    for number in 0..results.len() {
        engine.define(&format!("check.receive{number}"), receive as *mut ());
    }
    engine.define(small_floats::ROUND, small_floats::round as *mut ());
    engine.define("__truncsfbf2", round_f32_to_bf16 as *mut ());
    engine.define("__truncdfbf2", round_f64_to_bf16 as *mut ());

    let descriptors = arguments.iter().map(|argument| descriptor(argument)).collect_vec();
    let words = [&raw mut results as usize]
        .into_iter()
        .chain(descriptors.iter().map(|words| words.as_ptr() as usize));
    // SAFETY: these are the entry point's arguments, which it only reads. Every index is in bounds, since the
    // sizes agree and those that come from data are clamped.
    unsafe { engine.call(&mut words.collect_vec()) }
        .then(|| results.into_iter().map(|(_, runs)| runs).collect())
}

/// A memref as MLIR passes it to C: two pointers, an offset, the extents and the strides.
fn descriptor(tensor: &Tensor) -> Vec<usize> {
    let (address, extents) = (tensor.bytes().as_ptr() as usize, tensor.shape());
    let strides = (1..=extents.len()).map(|inner| extents[inner..].iter().product());
    [address, address, 0].into_iter().chain(extents.iter().copied()).chain(strides).collect()
}

/// # Safety
/// `descriptor` must describe a dense memref of this rank, with the element type of result `number`.
unsafe extern "C" fn receive(results: &mut Results, number: usize, rank: usize, descriptor: *const usize) {
    let (element, runs) = &mut results[number];
    // SAFETY: promised by the caller. The memref stays alive during this call.
    unsafe {
        let (ty, start, length) = memref(*element, rank, descriptor);
        runs.push(data::holding(&ty, slice::from_raw_parts(start, length).to_vec()));
    }
}

/// The type of a memref, and the start and the length of its bytes.
///
/// # Safety
/// `descriptor` must describe a dense memref of this rank.
pub(super) unsafe fn memref(
    element: ElementType,
    rank: usize,
    descriptor: *const usize,
) -> (TensorType, *mut u8, usize) {
    // SAFETY: the words are laid out as in `descriptor`.
    let words = unsafe { slice::from_raw_parts(descriptor, 3 + rank) };
    let ty = TensorType { element, shape: words[3..].to_vec() };
    match ty.bytes() {
        Ok(0) | Err(_) => (ty, std::ptr::dangling_mut(), 0),
        Ok(length) => (ty, words[1] as *mut u8, length),
    }
}

/// LLVM's code calls this function and the next, which libgcc has only from version 13. A bf16 is returned in
/// the low bits of a float register.
extern "C" fn round_f32_to_bf16(value: f32) -> f32 {
    f32::from_bits(bf16::from_f32(value).to_bits().into())
}

extern "C" fn round_f64_to_bf16(value: f64) -> f32 {
    f32::from_bits(bf16::from_f64(value).to_bits().into())
}

/// Wraps MLIR's execution engine, because melior's `ExecutionEngine` cannot report that a module failed to
/// compile.
pub(super) struct Engine(sys::MlirExecutionEngine);

impl Engine {
    pub fn new(module: &Module, optimisation_level: i32) -> Option<Self> {
        // SAFETY: the module is valid, and there are no libraries to list.
        let raw = unsafe {
            sys::mlirExecutionEngineCreate(
                module.to_raw(),
                optimisation_level,
                0,
                std::ptr::null(),
                false,
                false,
            )
        };
        (!raw.ptr.is_null()).then(|| Self(raw))
    }

    pub fn define(&self, name: &str, function: *mut ()) {
        // SAFETY: the engine only records the address.
        unsafe {
            sys::mlirExecutionEngineRegisterSymbol(self.0, StringRef::new(name).to_raw(), function.cast())
        }
    }

    /// Calls [`ENTRY`]. Returns false if it could not be linked.
    ///
    /// # Safety
    /// `arguments` must be what the entry point expects.
    unsafe fn call(&self, arguments: &mut [usize]) -> bool {
        let mut places = arguments.iter_mut().map(|word| std::ptr::from_mut(word).cast()).collect_vec();
        // SAFETY: there is a pointer to each argument.
        unsafe {
            sys::mlirExecutionEngineInvokePacked(self.0, StringRef::new(ENTRY).to_raw(), places.as_mut_ptr())
                .value
                != 0
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // SAFETY: we own the engine, and none of its code is running.
        unsafe { sys::mlirExecutionEngineDestroy(self.0) }
    }
}
