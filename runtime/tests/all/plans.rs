//! Plans for the fake HIP's kernels.

use rcc_runtime::format::Buffer::{Argument, Constant, Intermediate, Result};
use rcc_runtime::format::*;
use rcc_runtime::{Module, Tensor};

pub fn n() -> Expr {
    Expr::size(0)
}

pub fn launch(kernel: &str, workgroups: Expr, arguments: Vec<KernelArgument>) -> Step {
    Step::Launch(Launch::generated(kernel.into(), workgroups, 256, arguments))
}

pub fn branch<const N: usize>(arms: [(Expr, Vec<Step>); N]) -> Step {
    Step::Branch(arms.map(|(condition, steps)| Arm { condition, steps }).into())
}

/// Puts all of a plan's steps inside `depth` branches that are always taken.
pub fn nest(plan: &mut Plan, depth: usize) {
    for _ in 0..depth {
        plan.steps = vec![branch([(1.into(), std::mem::take(&mut plan.steps))])];
    }
}

pub fn add(buffers: [Buffer; 3], count: Expr) -> Step {
    let arguments =
        buffers.map(KernelArgument::Buffer).into_iter().chain([KernelArgument::Size(count.clone())]);
    launch("add", count, arguments.collect())
}

/// `main(x: 2x?xi32, y: 2x?xi32) -> 8x + y`, through three intermediates. The batch is the inner axis.
pub fn chain() -> Plan {
    let ty = TensorType { element: ElementType::I32, shape: vec![2.into(), n()] };
    let steps = [
        [Intermediate(0), Argument(0), Argument(0)],
        [Intermediate(1), Intermediate(0), Intermediate(0)],
        [Intermediate(2), Intermediate(1), Intermediate(1)],
        [Result(0), Intermediate(2), Argument(1)],
    ];
    Plan {
        name: "main".into(),
        sizes: vec![Size::Axis { argument: 0, axis: 1 }, Size::Derived(n() * 2)],
        arguments: vec![Input { ty: ty.clone(), label: Label::default() }; 2],
        results: vec![Output { ty, label: Label::default(), source: Result(0) }],
        intermediates: vec![n() * 8; 3],
        steps: steps.map(|buffers| add(buffers, Expr::size(1))).into(),
        batch: Batch::Independent { size: 0 },
        ..Plan::default()
    }
}

/// [`chain`], using every other feature of the format too. It also returns its result again, `y`, and a constant.
pub fn everything() -> Plan {
    let mut plan = chain();
    let (ty, pair) =
        (plan.results[0].ty.clone(), TensorType { element: ElementType::I32, shape: vec![2.into()] });
    plan.results.extend(
        [(ty.clone(), Result(0)), (ty, Argument(1)), (pair, Constant(0))].map(|(ty, source)| Output {
            ty,
            label: Label::default(),
            source,
        }),
    );
    plan.requirements =
        vec![Requirement { condition: n().apply(Operator::Le, 1000), message: "too wide".into() }];
    plan.assert_messages = vec!["x is negative".into()];
    let arguments =
        vec![KernelArgument::Buffer(Argument(0)), KernelArgument::Status, KernelArgument::Size(n() * 2)];
    let check = launch("check", n(), arguments);
    plan.steps.push(branch([(n().apply(Operator::Eq, 7), vec![]), (1.into(), vec![check])]));
    plan
}

/// Each target is a chip and its `flops_per_unit_cycle`.
pub fn bundle(plan: Plan, targets: &[(&str, u32)]) -> Bundle {
    let code = [&b"\x7fELF"[..], &[0; 60]].concat();
    let target = |&(chip, flops_per_unit_cycle): &(&str, u32)| Target {
        chip: chip.into(),
        flops_per_unit_cycle,
        code: code.clone(),
        plans: vec![plan.clone()],
    };
    Bundle {
        constants: vec![vec![5, 0, 0, 0, 6, 0, 0, 0].into(), vec![0; 100].into()],
        targets: targets.iter().map(target).collect(),
    }
}

pub fn module_for(plan: Plan, targets: &[(&str, u32)]) -> Module {
    Module::from_bytes(&bundle(plan, targets).to_bytes()).unwrap()
}

/// Arguments for [`chain`] with this batch, and its result.
pub fn sample(batch: usize) -> ([Tensor; 2], Tensor) {
    let tensor = |value: fn(i32) -> i32| {
        Tensor::from_slice([2, batch], &(0..2 * batch as i32).map(value).collect::<Vec<_>>()).unwrap()
    };
    ([tensor(|i| i), tensor(|i| 3 - i)], tensor(|i| 7 * i + 3))
}
