//! ResNet-50 in f16 with random weights, in the ops that torch-mlir exports once batch norm is folded.

use std::fmt::Write;

use itertools::Itertools;
use rcc_check::data::{self, Distribution};
use rcc_runtime::{ElementType, TensorType};

const IMAGE: Size = Size { channels: 3, side: 224 };
const CLASSES: usize = 1000;
/// Each stage's number of blocks, and the channels inside them.
const STAGES: [(usize, usize); 4] = [(3, 64), (4, 128), (6, 256), (3, 512)];
const ALL: &str = "affine_map<(n, c, h, w) -> (n, c, h, w)>";
const CHANNEL: &str = "affine_map<(n, c, h, w) -> (c)>";

pub fn input(batch: usize) -> TensorType {
    TensorType { element: ElementType::F16, shape: vec![batch, IMAGE.channels, IMAGE.side, IMAGE.side] }
}

/// The network's MLIR, with a dynamic batch if none is given.
pub fn source(batch: Option<usize>) -> String {
    let mut network = Network { batch, body: String::new(), blobs: Vec::new(), values: 0 };
    let image = Value { name: "%image".into(), size: IMAGE };
    let stem = network.layer(&image, 64, 7, 2, Finish::Relu);
    let mut features = network.max_pool(&stem);
    for (stage, (blocks, channels)) in STAGES.into_iter().enumerate() {
        for block in 0..blocks {
            features = network.bottleneck(&features, channels, if stage > 0 && block == 0 { 2 } else { 1 });
        }
    }
    let pooled = network.average(&features);
    let logits = network.layer(&pooled, CLASSES, 1, 1, Finish::Linear);

    let (argument, result) = (network.ty(IMAGE, "f16"), network.ty(logits.size, "f16"));
    format!(
        "func.func @main(%image: {argument}) -> {result} {{
  %c0 = arith.constant 0 : index
  %batch = tensor.dim %image, %c0 : {argument}
  %zero_f16 = arith.constant 0.0 : f16
  %zero_f32 = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFC00 : f16
{}  return {} : {result}
}}
{{-# dialect_resources: {{ builtin: {{\n{}\n}} }} #-}}\n",
        network.body,
        logits.name,
        network.blobs.join(",\n"),
    )
}

#[derive(Clone, Copy)]
struct Size {
    channels: usize,
    side: usize,
}

/// An f16 tensor of features, channels first.
#[derive(Clone)]
struct Value {
    name: String,
    size: Size,
}

/// What follows a layer's bias.
enum Finish<'a> {
    Linear,
    Relu,
    AddAndRelu(&'a Value),
}

struct Network {
    batch: Option<usize>,
    body: String,
    blobs: Vec<String>,
    values: usize,
}

impl Network {
    fn bottleneck(&mut self, input: &Value, channels: usize, stride: usize) -> Value {
        let reduced = self.layer(input, channels, 1, 1, Finish::Relu);
        let filtered = self.layer(&reduced, channels, 3, stride, Finish::Relu);
        let shortcut = if input.size.channels == 4 * channels {
            input.clone()
        } else {
            self.layer(input, 4 * channels, 1, stride, Finish::Linear)
        };
        self.layer(&filtered, 4 * channels, 1, 1, Finish::AddAndRelu(&shortcut))
    }

    fn layer(
        &mut self,
        input: &Value,
        channels: usize,
        window: usize,
        stride: usize,
        finish: Finish,
    ) -> Value {
        let size = Size { channels, side: input.size.side / stride };
        let padded = self.pad(input, window / 2, "%zero_f16");
        let filter = self.weights(&[channels, input.size.channels, window, window]);
        let zeros = self.fill(size, "f32", "%zero_f32");
        let sums = self.window_op("conv_2d_nchw_fchw", stride, &padded, &filter, &zeros);
        let mut operands = vec![(sums, ALL), (self.weights(&[channels]), CHANNEL)];
        let mut body =
            vec!["%narrow = arith.truncf %in0 : f32 to f16", "%biased = arith.addf %narrow, %in1 : f16"];
        match finish {
            Finish::Linear => body.push("linalg.yield %biased : f16"),
            Finish::Relu => {
                body.extend(["%relu = arith.maximumf %biased, %zero_f16 : f16", "linalg.yield %relu : f16"])
            }
            Finish::AddAndRelu(shortcut) => {
                operands.push((self.operand(shortcut), ALL));
                body.extend([
                    "%sum = arith.addf %biased, %in2 : f16",
                    "%relu = arith.maximumf %sum, %zero_f16 : f16",
                    "linalg.yield %relu : f16",
                ]);
            }
        }
        self.elementwise(size, &operands, &body)
    }

    fn max_pool(&mut self, input: &Value) -> Value {
        let size = Size { side: input.size.side / 2, ..input.size };
        let padded = self.pad(input, 1, "%lowest");
        let (window, lowest) = (self.window(3), self.fill(size, "f16", "%lowest"));
        Value { name: self.window_op("pooling_nchw_max", 2, &padded, &window, &lowest).name, size }
    }

    fn average(&mut self, input: &Value) -> Value {
        let size = Size { side: 1, ..input.size };
        let (window, zeros) = (self.window(input.size.side), self.fill(size, "f32", "%zero_f32"));
        let sums = self.window_op("pooling_nchw_sum", 1, input, &window, &zeros);
        let count = format!("%count = arith.constant {}.0 : f32", input.size.side.pow(2));
        let body = [
            &count,
            "%mean = arith.divf %in0, %count : f32",
            "%narrow = arith.truncf %mean : f32 to f16",
            "linalg.yield %narrow : f16",
        ];
        self.elementwise(size, &[(sums, ALL)], &body)
    }

    fn pad(&mut self, input: &Value, amount: usize, value: &str) -> Value {
        if amount == 0 {
            return input.clone();
        }
        let size = Size { side: input.size.side + 2 * amount, ..input.size };
        let name = self.op(format!(
            "tensor.pad {} low[0, 0, {amount}, {amount}] high[0, 0, {amount}, {amount}] {{
  ^bb0(%n: index, %c: index, %h: index, %w: index):
    tensor.yield {value} : f16
  }} : {} to {}",
            input.name,
            self.ty(input.size, "f16"),
            self.ty(size, "f16"),
        ));
        Value { name, size }
    }

    fn window_op(
        &mut self,
        op: &str,
        stride: usize,
        image: &Value,
        filter: &Operand,
        start: &Operand,
    ) -> Operand {
        let image = self.operand(image);
        let name = self.op(format!(
            "linalg.{op} {{dilations = dense<1> : vector<2xi64>, strides = dense<{stride}> : vector<2xi64>}}
    ins({}, {} : {}, {}) outs({} : {ty}) -> {ty}",
            image.name,
            filter.name,
            image.ty,
            filter.ty,
            start.name,
            ty = start.ty,
        ));
        Operand { name, ..start.clone() }
    }

    /// A generic op with an f16 result. Its `body` reads the operands as `%in0`, `%in1` and so on.
    fn elementwise(&mut self, size: Size, operands: &[(Operand, &str)], body: &[&str]) -> Value {
        let Operand { name: empty, ty, .. } = self.empty(size, "f16");
        let name = self.op(format!(
            "linalg.generic {{indexing_maps = [{}, {ALL}], iterator_types = [{}]}}
    ins({} : {}) outs({empty} : {ty}) {{
  ^bb0({}, %out: f16):
    {}
  }} -> {ty}",
            operands.iter().map(|(_, map)| map).format(", "),
            ["\"parallel\""; 4].join(", "),
            operands.iter().map(|(operand, _)| &operand.name).format(", "),
            operands.iter().map(|(operand, _)| &operand.ty).format(", "),
            operands
                .iter()
                .enumerate()
                .map(|(n, (operand, _))| format!("%in{n}: {}", operand.element))
                .format(", "),
            body.join("\n    "),
        ));
        Value { name, size }
    }

    fn weights(&mut self, extents: &[usize]) -> Operand {
        let (number, shape) =
            (self.blobs.len(), TensorType { element: ElementType::F16, shape: extents.to_vec() });
        // A blob opens with its alignment.
        let mut blob = format!("weights{number}: \"0x02000000");
        let values =
            data::random(&shape, Distribution::Signed, number as u64).expect("a filter fits in memory");
        for byte in values.bytes() {
            write!(blob, "{byte:02X}").expect("a string takes any text");
        }
        self.blobs.push(blob + "\"");
        let ty = format!("tensor<{shape}>");
        Operand {
            name: self.op(format!("arith.constant dense_resource<weights{number}> : {ty}")),
            ty,
            element: "f16",
        }
    }

    /// A pooling op's second operand, which has only a shape.
    fn window(&mut self, side: usize) -> Operand {
        let ty = format!("tensor<{side}x{side}xf16>");
        Operand { name: self.op(format!("tensor.empty() : {ty}")), ty, element: "f16" }
    }

    fn fill(&mut self, size: Size, element: &'static str, value: &str) -> Operand {
        let Operand { name: empty, ty, .. } = self.empty(size, element);
        let name = self.op(format!("linalg.fill ins({value} : {element}) outs({empty} : {ty}) -> {ty}"));
        Operand { name, ty, element }
    }

    fn empty(&mut self, size: Size, element: &'static str) -> Operand {
        let (ty, sizes) = (self.ty(size, element), if self.batch.is_some() { "" } else { "%batch" });
        Operand { name: self.op(format!("tensor.empty({sizes}) : {ty}")), ty, element }
    }

    fn operand(&self, value: &Value) -> Operand {
        Operand { name: value.name.clone(), ty: self.ty(value.size, "f16"), element: "f16" }
    }

    fn ty(&self, Size { channels, side }: Size, element: &str) -> String {
        let batch = self.batch.map_or("?".into(), |batch| batch.to_string());
        format!("tensor<{batch}x{channels}x{side}x{side}x{element}>")
    }

    fn op(&mut self, text: String) -> String {
        self.values += 1;
        self.body += &format!("  %{} = {text}\n", self.values);
        format!("%{}", self.values)
    }
}

/// Any tensor, with its type spelled out.
#[derive(Clone)]
struct Operand {
    name: String,
    ty: String,
    element: &'static str,
}
