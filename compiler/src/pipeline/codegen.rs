//! Takes every kernel through the gpu, llvm and hsaco stages, in parallel, and gathers what comes out.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use inkwell::targets::TargetMachine;
use melior::Context;
use melior::ir::Module;
use rcc_runtime::format::Bundle;

use super::run::{Parts, Run};
use crate::chip::Chip;
use crate::diagnostic::{Diagnostic, Place};
use crate::hsaco::{self, Resources};
use crate::llvm::{self, Converted, DeviceLibraries, Session};
use crate::options::Options;
use crate::parallel;
use crate::stage::Stage;
use crate::{gpu, mlir};

/// One kernel to compile for one chip.
pub(super) struct Job {
    pub chip: &'static Chip,
    pub source: Source,
}

pub(super) enum Source {
    Kernel(Box<gpu::GpuKernel>),
    /// A `gpu.module` out of a dump.
    Text(String),
}

/// The outputs of a job. Only those that the run needs are filled in.
#[derive(Default)]
pub(super) struct Compiled {
    pub chip: &'static str,
    pub gpu_ir: String,
    name: String,
    bitcode: Vec<u8>,
    assembly: Vec<u8>,
    object: Vec<u8>,
    pub resources: Option<Resources>,
    pub needs: gpu::Needs,
}

/// What a thread keeps from one kernel to the next, because each takes milliseconds to make.
#[derive(Default)]
struct Worker {
    context: OnceCell<Context>,
    machines: Machines,
}

/// The target machines made so far, by chip and wave size.
#[derive(Default)]
struct Machines(HashMap<(&'static str, u32), TargetMachine>);

pub(super) fn compile(run: &Run, jobs: &[Job]) -> Result<Vec<Compiled>, Diagnostic> {
    let libraries = run.options.device_libraries();
    let done = AtomicUsize::new(0);
    run.observer.progress(0, jobs.len());
    parallel::try_map(jobs, run.options.threads, |worker: &mut Worker, job| {
        let compiled = worker.compile(run, job, &libraries)?;
        run.observer.progress(done.fetch_add(1, Ordering::Relaxed) + 1, jobs.len());
        Ok(compiled)
    })
}

impl Worker {
    fn compile(&mut self, run: &Run, job: &Job, libraries: &DeviceLibraries) -> Result<Compiled, Diagnostic> {
        let context = run.stage(Stage::Gpu, || Ok(self.context.get_or_init(llvm::context)))?;
        let (module, needs) = run.stage(Stage::Gpu, || job.build(context))?;
        let gpu_ir = if run.shows(Stage::Gpu) { print_kernel(&module) } else { String::new() };
        // Only the object shows whether a schedule spills, so it is made for the earlier stages too.
        let kernel = run.stage(Stage::Llvm, || llvm::convert(context, module, job.chip));
        let compiled = match kernel.and_then(|kernel| self.machines.generate(run, &kernel, libraries)) {
            Ok(compiled) => compiled,
            // The user may have asked for the gpu stage in order to find the cause of this very failure.
            Err(_) if run.options.emit == Stage::Gpu => Compiled::default(),
            Err(error) => return Err(error),
        };
        Ok(Compiled { chip: job.chip.name, gpu_ir, needs, ..compiled })
    }
}

impl Machines {
    fn generate(
        &mut self,
        run: &Run,
        kernel: &Converted,
        libraries: &DeviceLibraries,
    ) -> Result<Compiled, Diagnostic> {
        let mut compiled = Compiled { name: kernel.name.clone(), ..Compiled::default() };
        let session = Session::new();
        let machine = self.0.entry((kernel.chip.name, kernel.wave_size));
        let machine =
            &*machine.or_insert_with(|| llvm::target_machine(&session, kernel.chip, kernel.wave_size));
        let module = run.stage(Stage::Llvm, || llvm::translate(&session, kernel, machine, libraries))?;
        if run.shows(Stage::Llvm) {
            compiled.bitcode = module.write_bitcode_to_memory().as_slice().to_vec();
        }
        let code = run.stage(Stage::Hsaco, || hsaco::generate(&session, module, kernel, machine))?;
        if run.shows(Stage::Asm) {
            compiled.assembly = [heading(kernel), code.assembly.into_bytes()].concat();
        }
        compiled.object = code.object;
        compiled.resources = Some(run.stage(Stage::Hsaco, || hsaco::inspect(&compiled.object, kernel))?);
        Ok(compiled)
    }
}

impl Job {
    fn build<'c>(&self, context: &'c Context) -> Result<(Module<'c>, gpu::Needs), Diagnostic> {
        match &self.source {
            Source::Kernel(kernel) => {
                let (module, needs) = gpu::build(context, kernel, self.chip);
                mlir::verify(context, &module).map_err(Diagnostic::into_bug)?;
                Ok((module, needs))
            }
            Source::Text(text) => {
                Ok((mlir::capture(context, || Module::parse(context, text))?, gpu::Needs::default()))
            }
        }
    }
}

/// Prints a kernel, since only text can pass from one thread's context to another's.
fn print_kernel(module: &Module) -> String {
    mlir::children(module.as_operation()).map(mlir::print_alone).collect()
}

fn heading(kernel: &Converted) -> Vec<u8> {
    format!("; Kernel {} from {}\n", kernel.name.escape_debug(), kernel.place).into_bytes()
}

pub(super) fn of_chip<'a>(compiled: &'a [Compiled], chip: &'a str) -> impl Iterator<Item = &'a Compiled> {
    compiled.iter().filter(move |kernel| kernel.chip == chip)
}

/// Prints the LLVM IR as one module for each target.
pub(super) fn llvm_ir(bundle: &Bundle, compiled: &[Compiled]) -> Result<Parts, Diagnostic> {
    let print = |chip| llvm::print(of_chip(compiled, chip).map(|kernel| &*kernel.bitcode));
    bundle.targets.iter().map(|target| Ok((target.chip.clone(), print(&target.chip)?.into_bytes()))).collect()
}

/// Gives the assembly as one listing for each kernel.
pub(super) fn assembly(compiled: &[Compiled]) -> Parts {
    compiled
        .iter()
        .map(|kernel| (format!("{}.{}", kernel.chip, kernel.name), kernel.assembly.clone()))
        .collect()
}

pub(super) fn link(bundle: &mut Bundle, compiled: &[Compiled]) -> Result<(), Diagnostic> {
    for target in &mut bundle.targets {
        let objects: Vec<_> = of_chip(compiled, &target.chip).map(|kernel| &*kernel.object).collect();
        target.code = hsaco::link(&objects)?;
    }
    Ok(())
}

pub(super) fn code_objects(bundle: &Bundle, options: &Options) -> Result<Parts, Diagnostic> {
    if options.emit == Stage::Hsaco && bundle.targets.len() > 1 {
        return Err(Diagnostic::error(Place::default(), "a code object is for a single chip")
            .help("give one target, or emit a bundle"));
    }
    let with_code = bundle.targets.iter().filter(|target| !target.code.is_empty());
    let parts: Parts = with_code.map(|target| (target.chip.clone(), target.code.clone())).collect();
    if options.emit == Stage::Hsaco && parts.is_empty() {
        return Err(Diagnostic::error(
            Place::default(),
            "there is no code object, since no kernel is needed",
        )
        .note("every result is an argument or a constant"));
    }
    Ok(parts)
}
