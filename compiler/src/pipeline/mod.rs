//! The stages, in order.
//!
//! This module only connects them. [`Run`] adds what every stage gets alike: timing, dumps, stopping
//! early, and turning a panic into a report that names the stage.

mod codegen;
mod extract;
mod gpu_dump;
mod run;
mod schedule;
mod spills;
mod tools;

use std::borrow::Cow;
use std::sync::atomic::Ordering;

use melior::Context;
use melior::ir::Module;

pub use run::Observer;
use run::{Run, Stop};
use schedule::Scheduled;
pub use tools::{candidates, estimates, may_name_objects, objects, sample};

use crate::diagnostic::{Diagnostic, Place};
use crate::dump::{self, Contents};
use crate::options::Options;
use crate::parallel;
use crate::report::Compilation;
use crate::stage::Stage;
use crate::{bundle, dispatch, input, mlir};

pub(crate) fn compile(
    name: &str,
    source: Cow<[u8]>,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Compilation, Diagnostic> {
    let run = Run::new(options, observer);
    match parallel::on_deep_stack(|| stages(&run, name, source))? {
        Ok(output) | Err(Stop::Emitted(output)) => Ok(run.finish(output)),
        Err(Stop::Failed(error)) => Err(error),
    }
}

fn stages(run: &Run, name: &str, source: Cow<[u8]>) -> Result<Vec<u8>, Stop> {
    let context = run.stage(Stage::Input, || Ok(mlir::context(&[])))?;
    let (module, keys) = run.stage(Stage::Input, || input::parse(&context, name, source))?;
    let (mut bundle, compiled) = if gpu_dump::is_one(&module) {
        run.check_resumable(Stage::Gpu, name)?;
        if run.options.extract_kernel.is_some() {
            let message = "a kernel cannot be cut out of a dump of the gpu stage, which has no schedules";
            return Err(Diagnostic::error(Place::file(name), message).into());
        }
        run.is_resumed.store(true, Ordering::Relaxed);
        let planned = run.stage(Stage::Input, || gpu_dump::read(&module, run.options))?;
        (planned.bundle, codegen::compile(run, &planned.kernels)?)
    } else {
        let contents = cut_into_kernels(run, &context, name, module, &keys)?;
        drop(context); // It holds a second copy of every weight.
        let mut scheduled = Scheduled::new(run, contents)?;
        show_config(run, &scheduled)?;
        // The gpu and llvm stages, and most of hsaco, take each kernel on its own.
        let compiled = spills::compile_avoiding_spills(run, &mut scheduled)?;
        show_config(run, &scheduled)?; // A dump should hold the schedules that were used in the end.
        if let Some(kernel) = &run.options.extract_kernel {
            return Ok(run.stage(Stage::Config, || extract::kernel(run, &scheduled, kernel))?.into_bytes());
        }
        (run.stage(Stage::Bundle, || Ok(scheduled.plan()))?, compiled)
    };
    run.show(Stage::Gpu, || gpu_dump::write(&bundle, &compiled, run.options.elide_constants))?;
    run.show_each(Stage::Llvm, || codegen::llvm_ir(&bundle, &compiled))?;
    run.show_each(Stage::Asm, || Ok(codegen::assembly(&compiled)))?;
    run.stage(Stage::Hsaco, || codegen::link(&mut bundle, &compiled))?;
    run.show_each(Stage::Hsaco, || codegen::code_objects(&bundle, run.options))?;

    let output = run.stage(Stage::Bundle, || bundle::write(bundle))?;
    run.dump(Stage::Bundle, "", &output);
    Ok(output)
}

fn show_config(run: &Run, scheduled: &Scheduled) -> Result<(), Stop> {
    run.show(Stage::Config, || {
        let Scheduled { program, folding, .. } = scheduled;
        dump::write(
            Stage::Config,
            program,
            &folding.constants,
            &scheduled.choices(),
            run.options.elide_constants,
        )
    })
}

/// The kernels and the schedules that a bundle would have, for the tools that need to know them.
fn schedule(name: &str, source: &[u8], options: &Options) -> Result<Scheduled, Diagnostic> {
    with_kernels(name, source, options, |run, contents| {
        let mut scheduled = Scheduled::new(run, contents)?;
        spills::compile_avoiding_spills(run, &mut scheduled)?;
        Ok(scheduled)
    })
}

/// Cuts a source into kernels, and passes them to `finish`.
fn with_kernels<T: Send>(
    name: &str,
    source: &[u8],
    options: &Options,
    finish: impl FnOnce(&Run, Contents) -> Result<T, Diagnostic> + Send,
) -> Result<T, Diagnostic> {
    let options = Options { emit: Stage::Bundle, ..options.clone() };
    let run = Run::new(&options, &());
    let finished = parallel::on_deep_stack(|| {
        let context = mlir::context(&[]);
        let (module, keys) = run.stage(Stage::Input, || input::parse(&context, name, source.into()))?;
        Ok(finish(&run, cut_into_kernels(&run, &context, name, module, &keys)?)?)
    });
    finished?.map_err(|stop| match stop {
        Stop::Failed(error) => error,
        Stop::Emitted(_) => unreachable!("no stage so early is emitted"),
    })
}

fn cut_into_kernels<'c>(
    run: &Run,
    context: &'c Context,
    name: &str,
    mut module: Module<'c>,
    keys: &input::Keys,
) -> Result<Contents, Stop> {
    let most_elements = run.options.elide_constants;
    let contents = match dump::stage_of(&module) {
        Some(stage) => {
            run.check_resumable(stage, name)?;
            run.stage(Stage::Input, || dump::read(&module, keys))?
        }
        None => {
            run.options.blobs.iter().for_each(|(name, bytes)| input::set_blob(context, name, bytes));
            let folders = run.options.object_folders(name);
            *run.objects() =
                run.stage(Stage::Input, || input::embed_objects(context, &mut module, &folders))?;
            run.stage(Stage::Input, || input::prepare(context, name, &mut module))?;
            // The stage is named only in a comment, since this dump is read back as ordinary input.
            run.show(Stage::Input, || {
                Ok(format!("// rcc.stage = \"input\"\n{}", mlir::print(&module, most_elements)))
            })?;
            let (program, constants) = run.stage(Stage::Dispatch, || {
                dispatch::run(&module, run.options.paths().direct, &mut run.diagnostics())
            })?;
            run.stage(Stage::Dispatch, || run::verify(&program))?;
            Contents {
                choices: vec![Vec::new(); program.kernels.len()],
                program,
                constants,
                is_extract: false,
            }
        }
    };
    run.show(Stage::Dispatch, || {
        dump::write(Stage::Dispatch, &contents.program, &contents.constants, &[], most_elements)
    })?;
    Ok(contents)
}
