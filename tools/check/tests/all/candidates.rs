//! Schedules that the selector would not choose for so small a problem, picked at random from those that tuning tries.

use std::collections::BTreeSet;

use fastrand::Rng;
use rcc_check::convolution::{Convolution, Direction, Numbers, Operation};
use rcc_check::data;
use rcc_compiler::tools::{self, Entry};
use rcc_compiler::{KernelReport, Tuning};
use rcc_runtime::ElementType::{F16, F32};

use crate::draw::{self, one_in, pick};
use crate::harness::{self, Paths};
use crate::{linalg, seeds};

#[test]
fn any_candidate_is_right() {
    let named_ops = linalg::windowed_ops();
    for seed in seeds::chosen(16) {
        let rng = &mut Rng::with_seed(data::seed_of(4, seed));
        let mut problem = sum_of_products(rng, &named_ops);
        widen(rng, &mut problem, 70);
        check(seed, rng, &problem, false);
    }
}

#[test]
fn winograd_is_right_in_each_form() {
    let (named_ops, mut forms) = (linalg::windowed_ops(), BTreeSet::new());
    for seed in seeds::chosen(24) {
        let rng = &mut Rng::with_seed(data::seed_of(5, seed));
        let mut problem = sum_of_products(rng, &named_ops);
        problem.numbers = Numbers::of(pick(rng, &[F16, F32, F32]));
        // A quantised op would need its zero points.
        problem.form.named.take_if(|name| name.ends_with("_q"));
        if problem.direction == Direction::FilterGradient {
            problem.direction = Direction::InputGradient;
        }
        let window = if problem.numbers.operand == F32 && one_in(rng, 6) { 5 } else { 3 };
        for axis in &mut problem.axes {
            (axis.size, axis.window, axis.stride, axis.dilation) = (rng.usize(7..14), window, 1, 1);
        }
        widen(rng, &mut problem, 24);
        let settings = check(seed, rng, &problem, true).into_iter().flat_map(|kernel| kernel.schedule);
        forms.extend(settings.filter(|(name, _)| name == "winograd_points").map(|(_, points)| points));
    }
    assert!(forms.len() >= 3, "too few forms were drawn: {forms:?}");
}

#[test]
fn shared_stride_phases_are_right() {
    let (named_ops, mut shared) = (linalg::windowed_ops(), 0);
    for seed in seeds::chosen(30) {
        let rng = &mut Rng::with_seed(data::seed_of(6, seed));
        let gradients = std::iter::repeat_with(|| sum_of_products(rng, &named_ops));
        let mut problem = { gradients }.find(|it| it.direction == Direction::InputGradient).unwrap();
        for axis in &mut problem.axes {
            (axis.size, axis.window) = (rng.usize(9..20), pick(rng, &[3, 3, 3, 4, 5, 7]));
            (axis.stride, axis.dilation) = (pick(rng, &[1, 2, 2, 2, 2, 3]), 1);
        }
        widen(rng, &mut problem, 40);
        let tiles = check(seed, rng, &problem, false).into_iter().flat_map(|kernel| kernel.tiles);
        shared += tiles.filter(|tile| tile.loops == ["shared stride phases"]).count().min(1);
    }
    assert!(shared >= 4, "only {shared} kernels shared their phases");
}

/// Draws a convolution that has channels, filters and a window.
fn sum_of_products(rng: &mut Rng, named_ops: &[String]) -> Convolution {
    let suits = |it: &Convolution| {
        let has_axes =
            it.layouts.filter.contains('c') && it.layouts.filter.contains('f') && !it.axes.is_empty();
        has_axes && it.operation == Operation::SumOfProducts && it.multiply_adds() > 0.0
    };
    std::iter::repeat_with(|| draw::convolution(rng, named_ops)).find(suits).expect("the draws never end")
}

/// Gives a problem enough channels to fill a matrix instruction, and halves its image until it is cheap
/// again.
fn widen(rng: &mut Rng, problem: &mut Convolution, most: usize) {
    (problem.channels, problem.filters) = (rng.usize(8..=most), rng.usize(8..=most));
    (problem.batch, problem.groups) = (problem.batch.min(3), problem.groups.min(2));
    while problem.multiply_adds() > 3e7
        && let Some(axis) =
            problem.axes.iter_mut().filter(|axis| axis.output() > 2).max_by_key(|axis| axis.size)
    {
        axis.size -= axis.output() / 2 * axis.stride;
    }
}

fn check(seed: u64, rng: &mut Rng, problem: &Convolution, use_winograd: bool) -> Vec<KernelReport> {
    let (source, chip) = (problem.source(), seeds::chip(rng));
    let (mut options, mut tuning) = (harness::options(&chip, Paths::Both), Tuning::default());
    options.use_winograd = use_winograd;
    let shapes: Vec<_> = source.arguments.iter().map(|ty| &ty.shape[..]).collect();
    let is_wanted =
        |entry: &Entry| serde_json::to_string(entry).unwrap().contains("winograd_points") == use_winograd;
    for entries in tools::candidates(source.text.as_bytes(), &options, "main", &shapes).unwrap() {
        rng.choice(entries.into_iter().filter(is_wanted).collect::<Vec<_>>())
            .into_iter()
            .for_each(|it| tuning.insert(it));
    }
    options.tuning = Some(tuning.clone());
    let arguments = harness::random_arguments(&source.arguments, seed);
    match harness::check(&source.text, &arguments, &options, None) {
        Ok(checked) => checked.kernels,
        // A candidate may spill. The harness reports a spill only after it has found the results right.
        Err(failure) if failure.starts_with("scratch memory") => Vec::new(),
        Err(failure) => panic!("seed {seed} on {chip}: {failure}\n{tuning}\n{}", source.text),
    }
}
