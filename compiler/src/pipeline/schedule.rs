//! A program with the launches of each of its kernels on each chip: the result of the config and fold stages.

use std::collections::BTreeMap;

use itertools::{Itertools, izip};
use rcc_runtime::format::Bundle;

use super::run::Run;
use crate::bundle::{self, UserCode};
use crate::chip::{Chip, Target};
use crate::config::{self, Origin, Outlook, Problem, Selector, Variant};
use crate::diagnostic::{Diagnostic, Place};
use crate::dump::{Choice, Contents};
use crate::fold::Folding;
use crate::gpu::GpuKernel;
use crate::hsaco;
use crate::ir::{Function, Program};
use crate::options::Options;
use crate::parallel;
use crate::report::{self, KernelReport, LayerReport};
use crate::stage::Stage;
use crate::tuning::Tuning;

pub(super) struct Scheduled {
    pub program: Program,
    pub folding: Folding,
    pub targets: Vec<OnChip>,
}

pub(super) struct OnChip {
    pub chip: &'static Chip,
    /// The variants of each of the program's kernels.
    pub variants: Vec<Vec<Variant>>,
    /// [`Self::lower`] makes these three from the variants. The functions launch the kernels by number.
    pub functions: Vec<Function>,
    pub kernels: BTreeMap<usize, GpuKernel>,
    pub origins: Vec<Origin>,
    user_code: UserCode,
}

impl Scheduled {
    pub fn new(run: &Run, contents: Contents) -> Result<Self, Diagnostic> {
        let Contents { program, constants, choices, is_extract } = contents;
        let (mut folding, mut targets) = (Folding::new(constants), Vec::new());
        let jobs = izip!(&program.kernels, &choices, Outlook::of(&program.kernels)).collect_vec();
        for Target(chip) in wanted_targets(run.options, &choices)? {
            let user_code =
                run.stage(Stage::Hsaco, || user_code(&program, chip, run.options, &mut folding))?;
            let selected =
                parallel::try_map(&jobs, run.options.threads, |(), &(kernel, choices, outlook)| {
                    let problem = Problem { kernel, chip, paths: run.options.paths(), outlook };
                    run.stage(Stage::Config, || {
                        select(problem, run.options.tuning.as_ref(), choices, is_extract)
                    })
                })?;
            let (variants, remarks): (_, Vec<_>) = selected.into_iter().unzip();
            let unused_tuning =
                run.options.tuning.as_ref().and_then(|it| it.check_use(&program.kernels, chip));
            run.diagnostics().extend(remarks.into_iter().flatten().chain(unused_tuning));
            let (functions, kernels, origins) = Default::default();
            let mut target = OnChip { chip, variants, functions, kernels, origins, user_code };
            target.lower(run, &program, &mut folding)?;
            targets.push(target);
        }
        *run.reports() = targets.iter().flat_map(|target| target.reports(&program)).collect();
        Ok(Self { program, folding, targets })
    }

    /// Each kernel's schedules on every chip, for a dump.
    pub fn choices(&self) -> Vec<Vec<Choice>> {
        let of_kernel = |number: usize| {
            let choices = self.targets.iter().flat_map(|OnChip { chip, variants, .. }| {
                let choice = |it: &Variant| Choice {
                    chip: Some(chip.name.into()),
                    when: it.when.clone(),
                    request: it.implementation.config().into(),
                    key: None,
                };
                variants[number].iter().filter(|it| !it.is_fallback).map(choice)
            });
            choices.collect()
        };
        (0..self.program.kernels.len()).map(of_kernel).collect()
    }

    /// A bundle that lacks only its code.
    pub fn plan(self) -> Bundle {
        bundle::plan(
            self.targets.iter().map(|it| (it.chip, &it.functions[..], &it.kernels, &it.user_code)),
            self.folding.constants,
        )
    }
}

impl OnChip {
    pub fn lower(&mut self, run: &Run, program: &Program, folding: &mut Folding) -> Result<(), Diagnostic> {
        run.stage(Stage::Config, || {
            let (mut lowered, origins) = config::lower(program, &self.variants);
            folding.run(&mut lowered);
            super::run::verify(&lowered)?;
            folding.pack(&mut lowered);
            let launched =
                lowered.functions.iter().flat_map(Function::calls).map(|call| call.kernel).unique();
            let kernels = launched.map(|number| {
                let Origin { kernel, variant, launch } = origins[number];
                let Variant { implementation, is_fallback, .. } = &self.variants[kernel][variant];
                let schedule = &implementation.launches[launch].schedule;
                let mut gpu = GpuKernel::new(lowered.kernels[number].clone(), schedule, self.chip)?;
                gpu.is_wide = *is_fallback;
                Ok((number, gpu))
            });
            (self.kernels, self.functions, self.origins) =
                (kernels.collect::<Result<_, Diagnostic>>()?, lowered.functions, origins);
            Ok(())
        })
    }

    /// Makes a report for each of [`Self::kernels`].
    pub fn reports(&self, program: &Program) -> Vec<KernelReport> {
        let calls = self.functions.iter().flat_map(Function::calls);
        let layers = calls.map(|call| (call.kernel, &call.place.layers)).unique().into_group_map();
        let report = |(&number, gpu): (&usize, &GpuKernel)| {
            let Origin { kernel, variant, launch } = self.origins[number];
            let chosen @ Variant { implementation, declined, .. } = &self.variants[kernel][variant];
            let (config, own) = (implementation.config(), &implementation.launches[launch]);
            let shown = if own.has_own_schedule { own.schedule.config() } else { config.clone() };
            let main = implementation.main_position();
            // A launch before the main one, such as a filter's transform, has a strategy of its own.
            let described = if launch < main { &shown } else { &config };
            let first =
                self.kernels.get(&(number - launch)).filter(|_| launch > 0 && implementation.is_split());
            KernelReport {
                target: Target(self.chip),
                name: gpu.kernel.name.clone(),
                origin: program.kernels[kernel].name.clone(),
                place: gpu.kernel.place.position(),
                layers: layers[&number].iter().copied().filter_map(LayerReport::of).collect(),
                combines: first.map(|first| first.kernel.name.clone()),
                strategy: described.strategy.to_string(),
                mma_kind: described.mma_kind.clone(),
                schedule: report::settings(&shown),
                tiles: config::tiles(&program.kernels[kernel], &own.schedule, self.chip),
                condition: chosen.sizes_in_words().or((variant > 0).then(|| "for all other sizes".into())),
                declined: if launch == main { declined.clone() } else { Vec::new() },
                resources: None,
            }
        };
        self.kernels.iter().map(report).collect()
    }
}

/// Adds to the constants the code of each object that the program's functions need.
fn user_code(
    program: &Program,
    chip: &Chip,
    options: &Options,
    folding: &mut Folding,
) -> Result<UserCode, Diagnostic> {
    let kernels = program.functions.iter().flat_map(Function::user_calls).map(|call| &call.kernel);
    let kernels = kernels.unique_by(|it| &it.name).sorted_by_key(|it| &it.object.name).collect_vec();
    let libraries = options.device_libraries();
    let objects = kernels.chunk_by(|a, b| a.object.name == b.object.name).map(|kernels| {
        let code = hsaco::user::code_object(kernels, chip, &libraries)?;
        Ok((kernels[0].object.name.clone(), folding.constants.insert_full(code).0))
    });
    objects.collect()
}

/// The targets that the options name, or else those that a dump has schedules for.
fn wanted_targets(options: &Options, choices: &[Vec<Choice>]) -> Result<Vec<Target>, Diagnostic> {
    let mut wanted = options.targets.clone();
    if wanted.is_empty() {
        let named = choices.iter().flatten().filter_map(|choice| choice.chip.as_deref());
        wanted = named.map(str::parse).try_collect()?;
    }
    if wanted.is_empty() {
        return Err(Diagnostic::error(Place::default(), "no target was given")
            .help("name a chip, as in `--target=gfx1100`, or use `--target=native` for this machine's"));
    }
    Ok(wanted.into_iter().unique().collect())
}

/// Chooses a kernel's variants, and any remark or warning about them. Schedules in the input or in the tuning
/// file take the place of the selector's.
fn select(
    problem @ Problem { kernel, chip, paths, outlook }: Problem,
    tuning: Option<&Tuning>,
    choices: &[Choice],
    is_extract: bool,
) -> Result<(Vec<Variant>, Option<Diagnostic>), Diagnostic> {
    let tuned = |variants| match tuning {
        Some(tuning) => tuning.apply(kernel, chip, paths, variants),
        None => Ok(variants),
    };
    let mut given = Vec::new();
    for choice in choices.iter().filter(|it| it.chip.as_ref().is_none_or(|name| name == chip.name)) {
        let variants = choice.request.variants(problem, choice.when.as_ref(), &given);
        given.extend(variants.map_err(|error| choice.blame(error))?);
        if choice.when.is_none() {
            return Ok((if is_extract { tuned(given)? } else { given }, None));
        }
    }
    // A static kernel has one variant, so an entry for it leaves nothing to search for.
    if kernel.size_count == 0
        && choices.is_empty()
        && tuning.is_some_and(|it| it.has_entry(kernel, chip, paths))
    {
        return Ok((tuned(Vec::new())?, None));
    }
    let selector = Selector::new(kernel, chip, paths);
    let variants = config::variants(kernel, &selector, outlook);
    let mut remark = variants.last().and_then(|usual| selector.remark(&usual.implementation));
    if let Some(other) = choices.iter().find(|choice| choice.when.is_none()) {
        let message =
            format!("`rcc.config` is for another chip, so rcc chose the schedule for {}", chip.name);
        remark = Some(other.blame(Diagnostic::warning(&kernel.place, message)));
    }
    Ok((tuned(variants)?, remark))
}
