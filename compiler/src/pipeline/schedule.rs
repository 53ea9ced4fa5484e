//! A program with the launches of each of its kernels on each chip: the result of the config and fold stages.

use std::collections::BTreeMap;

use itertools::{Itertools, izip};
use rcc_runtime::format::Bundle;

use super::parallel;
use super::run::Run;
use crate::bundle::{self, UserCode};
use crate::chip::{Chip, Target};
use crate::config::{self, Origin, Outlook, Selector, Variant};
use crate::diagnostic::{Diagnostic, Place};
use crate::dump::{Choice, Contents};
use crate::fold::Folding;
use crate::gpu::GpuKernel;
use crate::hsaco;
use crate::ir::{Function, Kernel, Program};
use crate::options::Options;
use crate::report::{self, KernelReport};
use crate::stage::Stage;

pub(super) struct Scheduled {
    pub program: Program,
    pub folding: Folding,
    pub targets: Vec<OnChip>,
}

pub(super) struct OnChip {
    pub chip: &'static Chip,
    /// For each of the program's kernels.
    pub variants: Vec<Vec<Variant>>,
    /// What [`Self::lower`] makes of those: the functions, and by number the kernels that they launch.
    pub functions: Vec<Function>,
    pub kernels: BTreeMap<usize, GpuKernel>,
    pub origins: Vec<Origin>,
    user_code: UserCode,
}

impl Scheduled {
    pub fn new(run: &Run, Contents { program, constants, choices }: Contents) -> Result<Self, Diagnostic> {
        let (mut folding, mut targets) = (Folding::new(constants), Vec::new());
        let jobs = izip!(&program.kernels, &choices, Outlook::of(&program.kernels)).collect_vec();
        for Target(chip) in wanted_targets(run.options, &choices)? {
            let user_code =
                run.stage(Stage::Hsaco, || user_code(&program, chip, run.options, &mut folding))?;
            let selected =
                parallel::try_map(&jobs, run.options.threads, |(), &(kernel, choices, outlook)| {
                    run.stage(Stage::Config, || select(kernel, chip, run.options, outlook, choices))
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
                    config: it.implementation.config(),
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

    /// One for each of [`Self::kernels`].
    pub fn reports(&self, program: &Program) -> Vec<KernelReport> {
        let report = |(&number, gpu): (&usize, &GpuKernel)| {
            let Origin { kernel, variant, launch } = self.origins[number];
            let chosen @ Variant { implementation, declined, .. } = &self.variants[kernel][variant];
            let (config, own) = (implementation.config(), &implementation.launches[launch]);
            let shown = if own.has_own_schedule { own.schedule.config() } else { config.clone() };
            let first =
                self.kernels.get(&(number - launch)).filter(|_| launch > 0 && implementation.is_split());
            KernelReport {
                target: Target(self.chip),
                name: gpu.kernel.name.clone(),
                origin: program.kernels[kernel].name.clone(),
                place: gpu.kernel.place.clone(),
                combines: first.map(|first| first.kernel.name.clone()),
                strategy: config.strategy.to_string(),
                mma_kind: config.mma_kind.clone(),
                schedule: report::settings(&shown),
                condition: chosen.sizes_in_words().or((variant > 0).then(|| "for all other sizes".into())),
                declined: if launch == 0 { declined.clone() } else { Vec::new() },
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

/// The selector's variants, unless the input or the tuning file knows better, and anything to tell the user.
fn select(
    kernel: &Kernel,
    chip: &Chip,
    options: &Options,
    outlook: Outlook,
    choices: &[Choice],
) -> Result<(Vec<Variant>, Option<Diagnostic>), Diagnostic> {
    let mut given = Vec::new();
    for Choice { when, config, .. } in
        choices.iter().filter(|it| it.chip.as_ref().is_none_or(|name| name == chip.name))
    {
        let implementation =
            config.implement(kernel, chip, options.paths(), config::size_for(kernel, &[]))?;
        if when.is_none() && !config.multiples.is_empty() {
            return Err(Diagnostic::error(
                &kernel.place,
                "the schedule for all other sizes cannot have `multiples`",
            )
            .help("put it in `rcc.alternatives`, with a condition"));
        }
        given.push(Variant::given(when.clone(), implementation, "`rcc.config`"));
        if when.is_none() {
            return Ok((given, None));
        }
    }
    let selector = Selector::new(kernel, chip, options.paths());
    let variants = config::variants(kernel, &selector, outlook);
    let mut remark = variants.last().and_then(|usual| selector.remark(&usual.implementation));
    if choices.iter().any(|choice| choice.when.is_none()) {
        let message =
            format!("`rcc.config` is for another chip, so rcc chose the schedule for {}", chip.name);
        remark = Some(Diagnostic::warning(&kernel.place, message));
    }
    match &options.tuning {
        Some(tuning) => Ok((tuning.apply(kernel, chip, options.paths(), variants)?, remark)),
        None => Ok((variants, remark)),
    }
}
