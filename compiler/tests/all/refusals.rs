//! What a user is told about input that rcc cannot compile.

use itertools::Itertools;
use rcc_compiler::{Options, Stage, compile};

fn refusals(cases: &[(&str, Vec<u8>)]) -> String {
    let mut options = Options::new([]);
    options.emit = Stage::Dispatch;
    let refusal = |(name, source): &(&str, Vec<u8>)| match compile(name, source, &options) {
        Ok(_) => panic!("{name} was accepted"),
        Err(error) => error.to_string(),
    };
    cases.iter().map(refusal).join("\n\n")
}

fn function(parameters: &str, body: &str) -> Vec<u8> {
    format!("func.func @f({parameters}) {{\n{body}\nreturn\n}}").into()
}

/// A function that returns `%y`.
fn returning(parameters: &str, body: &str, ty: &str) -> Vec<u8> {
    format!("func.func @f({parameters}) -> {ty} {{\n{body}\nreturn %y : {ty}\n}}").into()
}

#[test]
fn other_formats() {
    let onnx = "func.func @f(%x: !torch.vtensor<[4],f32>) attributes {torch.onnx_meta.opset_version = 17} { return }";
    let messages = refusals(&[
        ("empty", b" \n".into()),
        ("comment", b"// nothing\n".into()),
        ("truncated", b"func.func @f(%x: tensor<4x".into()),
        (
            "ill-typed",
            returning("%x: tensor<4xf32>", "%y = arith.addi %x, %x : tensor<4xf32>", "tensor<4xf32>"),
        ),
        ("torch", function("%x: !torch.vtensor<[4],f32>", "")),
        ("torch-op", function("", "%none = torch.constant.none")),
        ("imported", onnx.into()),
        ("stablehlo", function("%x: tensor<4xf32>", "%y = stablehlo.abs %x : tensor<4xf32>")),
        (
            "generic-stablehlo",
            function("%x: tensor<f32>", r#"%y = "stablehlo.abs"(%x) : (tensor<f32>) -> tensor<f32>"#),
        ),
        ("tosa", function("%x: tensor<4xf32>", "%y = tosa.abs %x : (tensor<4xf32>) -> tensor<4xf32>")),
        ("newer-bytecode", b"ML\xEFR\x0FMLIR24.0.0git\0".into()),
        ("net.mlir.gz", b"\x1F\x8B\x08\0".into()),
        ("net.onnx", b"\x08\x08\x12\x07pytorch".into()),
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn limits() {
    let doubling = (1..40).map(|n| {
        format!("func.func @f{n}() {{ call @f{0}() : () -> ()\ncall @f{0}() : () -> ()\nreturn }}\n", n - 1)
    });
    let aliases = (1..60).map(|n| format!("!t{n} = tuple<!t{0}, !t{0}>\n", n - 1));
    let long_map = format!("#map = affine_map<(d0) -> ({}d0)>", "-".repeat(100_000));
    let (dynamic, ones) = (format!("tensor<{}f32>", "?x".repeat(16)), ["1"; 16].join(", "));
    let axes = (0..16).map(|axis| format!("%i{axis}: index")).join(", ");
    let pad = format!(
        "%y = tensor.pad %x low[{ones}] high[{ones}] {{ ^bb0({axes}): tensor.yield %z : f32 }} : {dynamic} to {dynamic}"
    );
    let power = format!("%y = affine.apply affine_map<()[n] -> ({})>()[%n]", ["(n + 1)"; 30].join(" * "));
    let element = |op: &str, count: usize| {
        let steps = (0..count).map(|n| format!("%v{} = {op} %v{n} : f32\n", n + 1)).join("");
        let body = format!("%y = tensor.generate {{\n{steps}tensor.yield %v{count} : f32 }} : tensor<f32>");
        returning("%v0: f32", &body, "tensor<f32>")
    };
    let messages = refusals(&[
        ("nesting", "module {".repeat(100_000).into()),
        ("affine", long_map.into()),
        ("aliases", format!("!t0 = f32\n{}", aliases.format("")).into()),
        ("rank", function(&format!("%x: tensor<{}f32>", "1x".repeat(33)), "")),
        ("elements", function("%x: tensor<4294967296x4294967296xf32>", "")),
        ("inlining", format!("func.func @f0() {{ return }}\n{}", doubling.format("")).into()),
        ("recursion", function("", "call @f() : () -> ()")),
        ("shape", function(&format!("%x: tensor<{}f32>", "1x".repeat(1_000_000)), "")),
        ("result", function("", "%y = arith.addi %x#2000000000, %x#0 : i32")),
        ("width", function("", "%y = arith.constant dense<[1, 2]> : tensor<2xi16000000>")),
        ("terms", returning(&format!("%x: {dynamic}, %z: f32"), &pad, &dynamic)),
        ("power", function("%n: index", &power)),
        ("chain", element("arith.negf", 5000)),
        ("functions", element("math.tanh", 1300)),
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn state() {
    let load = |global: &str, load: &str| [global.as_bytes(), &returning("", load, "f32")].concat();
    let store = function("%x: f32", "util.global.store %x, @g : f32");
    let messages = refusals(&[
        ("mutable", load("util.global private mutable @g = 1.0 : f32\n", "%y = util.global.load @g : f32")),
        ("stored", [b"util.global private mutable @g : f32\n", &store[..]].concat()),
        (
            "upstream",
            load(
                "ml_program.global private mutable @g(1.0 : f32) : f32\n",
                "%y = ml_program.global_load @g : f32",
            ),
        ),
        (
            "parameter",
            load("util.global @g = #stream.parameter.named<\"g\"> : f32\n", "%y = util.global.load @g : f32"),
        ),
        (
            "abi",
            function("%x: !hal.buffer_view", "%y = hal.tensor.import %x : !hal.buffer_view -> tensor<f32>"),
        ),
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn malformed_tm_tensor_ops() {
    let op = |op: &str, region: &str| {
        let body = format!("%y = tm_tensor.{op} {{ ^bb0(%a: f32, %b: f32):\n{region} }} -> tensor<4xf32>");
        returning("%x: tensor<4xf32>, %i: tensor<4x1xi32>", &body, "tensor<4xf32>")
    };
    let compare = |predicate| format!("%c = arith.cmpf {predicate}, %a, %b : f32\ntm_tensor.yield %c : i1");
    let (sort, first) = ("sort dimension(0) outs(%x : tensor<4xf32>)", "tm_tensor.yield %a : f32");
    let scatter = |map: &str, updates: &str| {
        let operands = format!("ins({updates}, tensor<4x1xi32>) outs(%x : tensor<4xf32>)");
        op(&format!("scatter {{dimension_map = array<i64: {map}>}} unique_indices(true) {operands}"), first)
    };
    let messages = refusals(&[
        ("axis", op(&sort.replace('0', "1"), &compare("olt"))),
        ("no-order", op(sort, &compare("one"))),
        ("region", op(sort, first)),
        ("operands", op("scan dimension(0) inclusive(true) outs(%x : tensor<4xf32>)", first)),
        ("result", op("sort dimension(0) outs(%i : tensor<4x1xi32>)", first)),
        ("map", scatter("1", "%x, %i : tensor<4xf32>")),
        ("updates", scatter("0", "%i, %i : tensor<4x1xi32>")),
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn unsupported() {
    let elided = "%y = arith.constant dense_resource<__elided__> : tensor<4xf32>";
    let short = b"\n{-# dialect_resources: {builtin: {w: \"0x0400000000000000\"}} #-}";
    let casts = "%a = tensor.cast %x : tensor<?xf32> to tensor<3xf32>\n%b = tensor.cast %z : tensor<?xf32> to tensor<4xf32>
                 %y = linalg.copy ins(%x : tensor<?xf32>) outs(%z : tensor<?xf32>) -> tensor<?xf32>";
    let contradiction = format!(
        "func.func @f(%x: tensor<?xf32>, %z: tensor<?xf32>) -> (tensor<3xf32>, tensor<4xf32>, tensor<?xf32>) {{
         {casts}\nreturn %a, %b, %y : tensor<3xf32>, tensor<4xf32>, tensor<?xf32> }}"
    );
    let messages = refusals(&[
        ("memref", function("%x: memref<4xf32>", "")),
        ("complex", function("%x: tensor<4xcomplex<f32>>", "")),
        ("unranked", function("%x: tensor<*xf32>", "")),
        ("op", returning("%x: i32", "%y, %high = arith.mulsi_extended %x, %x : i32", "i32")),
        ("rounding", returning("%x: f32", "%y = arith.truncf %x downward : f32 to f16", "f16")),
        ("data-size", returning("%n: index", "%y = tensor.empty(%n) : tensor<?xf32>", "tensor<?xf32>")),
        ("external", b"func.func private @g()\nfunc.func @f() { call @g() : () -> ()\nreturn }".into()),
        ("elided", returning("", elided, "tensor<4xf32>")),
        (
            "sparse",
            returning("", "%y = arith.constant sparse<[[0]], [1.5]> : tensor<4xf32>", "tensor<4xf32>"),
        ),
        (
            "short-blob",
            [&returning("", &elided.replace("__elided__", "w"), "tensor<4xf32>")[..], short].concat(),
        ),
        ("contradiction", contradiction.into()),
        ("false", function("", "%no = arith.constant false\ncf.assert %no, \"never\"")),
    ]);
    insta::assert_snapshot!(messages);
}
