//! `rcc`: the compiler's command line.
//!
//! Standard output carries only what was asked for. The output file is replaced only on success.

mod args;
mod crash;
mod dump;
mod folder;
mod setup;
mod tune;

use std::fs::Permissions;
use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rcc_cli::command::report;
use rcc_cli::compile::{Source, print_diagnostics, targets_for};
use rcc_cli::output;
use rcc_cli::progress::Progress;
use rcc_compiler::{Compilation, Diagnostic, Observer, Options, Stage};
use rcc_runtime::Module;

use args::Args;
use crash::{Cause, Crash};
use dump::DumpFolder;

fn main() -> ExitCode {
    // The compiler goes on to report a panic as an internal error, so one line is enough here.
    std::panic::set_hook(Box::new(|panic| {
        let (place, message) = (panic.location().map(ToString::to_string), panic.payload_as_str());
        report(format_args!("rcc failed at {}: {}", place.unwrap_or_default(), message.unwrap_or_default()));
    }));
    rcc_cli::command::main(|args| run(&args))
}

fn run(args: &Args) -> Result<ExitCode> {
    let start = Instant::now();
    if args.list_targets || args.doctor {
        let text = if args.doctor { setup::doctor(&args.flags.options()?) } else { setup::list_targets() };
        print(text.as_bytes())?;
        return Ok(ExitCode::SUCCESS);
    }
    let input = args.input.as_deref().context("no input file was given")?;
    let destination = Destination::choose(args)?;
    let (tuning, library) = (args.tuning_file(), args.flags.named_device_library());
    let inputs: Vec<_> = [Some(input), tuning, library.as_deref()].into_iter().flatten().collect();
    if let Destination::File(path) = destination {
        output::check_distinct(&[path], &inputs)?;
    }
    let source = Source::open(input)?;
    let Some(options) = options(args, &source)? else { return Ok(ExitCode::FAILURE) };
    let dumps = args.dump_dir.as_deref().map(|path| DumpFolder::create(path, &source, &options, &inputs));
    let Some(compiled) = compile(&source, &options, dumps.transpose()?)? else {
        return Ok(ExitCode::FAILURE);
    };

    match destination {
        Destination::File(path) => {
            output::check_distinct(&[path], &Vec::from_iter(compiled.objects.iter().map(PathBuf::as_path)))?;
            output::write(path, &compiled.output)?
        }
        Destination::Stdout => print(&compiled.output)?,
        Destination::Nowhere => {}
    }
    if args.explain {
        let text: String = compiled.kernels.iter().map(|kernel| format!("{kernel}\n\n")).collect();
        match destination {
            Destination::Stdout => report(text.trim_end()),
            _ => print(text.as_bytes())?,
        }
    }
    if args.time_stages {
        report(time_table(&compiled.times, start.elapsed()));
    }
    Ok(ExitCode::SUCCESS)
}

/// The options to compile with, after tuning if that is asked for. `None` if the source does not compile.
fn options(args: &Args, source: &Source) -> Result<Option<Options>> {
    let mut flags = args.flags.clone();
    flags.tuning.take_if(|_| args.tune.tune);
    let mut options = flags.options()?;
    if let Some(file) = args.tuning_file().filter(|_| args.tune.tune) {
        if options.targets.is_empty() {
            options.targets = targets_for(&args.tune.device)?;
        }
        let Some(untuned) = compile(source, &options, None)? else { return Ok(None) };
        let untuned = Module::from_bytes(&untuned.output)?;
        options.tuning = Some(tune::tune(source, &untuned, &options, &args.tune, file)?);
    }
    options.emit = args.emit;
    Ok(Some(options))
}

#[derive(Clone, Copy)]
enum Destination<'a> {
    File(&'a Path),
    Stdout,
    /// The run is only for what it reports.
    Nowhere,
}

impl<'a> Destination<'a> {
    fn choose(args: &'a Args) -> Result<Self> {
        Ok(match args.output.as_deref() {
            Some(path) if path == Path::new("-") => {
                ensure!(
                    args.emit.is_text() || !io::stdout().is_terminal(),
                    "will not write binary data to a terminal"
                );
                Self::Stdout
            }
            Some(path) => Self::File(path),
            None if args.emit.is_text() => Self::Stdout,
            None if args.tune.tune || args.explain || args.time_stages || args.dump_dir.is_some() => {
                Self::Nowhere
            }
            None => bail!("no output file was given: add `-o FILE`, or `-o -` for standard output"),
        })
    }
}

/// Prints the compiler's diagnostics. Gives `None` if one was an error.
fn compile(source: &Source, options: &Options, dumps: Option<DumpFolder>) -> Result<Option<Compilation>> {
    let watcher = Watcher { progress: Progress::new("compiling"), dumps, failure: OnceLock::new() };
    let reproducer = || reproducer_note(watcher.dumps.as_ref(), source, options);
    let bytes = source.bytes()?;
    let outcome = crash::reporting(
        || rcc_compiler::compile_observed(&source.name, bytes, options, &watcher),
        |crash| report_crash(crash, reproducer),
    );
    let mut outcome = outcome.context("cannot start the compiler")?;
    if let Err(error @ Diagnostic { is_bug: true, .. }) = &mut outcome {
        error.notes.push(reproducer());
    }
    drop(watcher.progress);
    match outcome {
        Ok(compiled) => {
            print_diagnostics(source, &compiled.diagnostics);
            watcher.failure.into_inner().map_or(Ok(Some(compiled)), Err)
        }
        Err(error) => {
            print_diagnostics(source, &[error]);
            Ok(None)
        }
    }
}

fn report_crash(Crash { stage, cause }: Crash, reproducer: impl FnOnce() -> String) {
    match cause {
        Cause::OutOfMemory => report(format_args!("error: out of memory in stage `{stage}`")),
        Cause::Signal(name) => {
            report(format_args!("error: internal error in stage `{stage}`: rcc crashed with {name}"));
            report(format_args!("  = note: {}", reproducer()));
            report("  = help: this is a bug in rcc; please report it with the input");
        }
    }
}

/// Says where a script repeats the run. Without `dumps`, it saves one in a new temporary folder.
fn reproducer_note(dumps: Option<&DumpFolder>, source: &Source, options: &Options) -> String {
    let save = || -> Result<PathBuf> {
        // It will hold the user's model, in a place that all users share.
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("rcc-bug-").permissions(private).tempdir()?.keep();
        Ok(DumpFolder::create(&folder, source, options, &[])?.script())
    };
    match dumps.map_or_else(save, |folder| Ok(folder.script())) {
        Ok(script) => format!("{} reproduces it", script.display()),
        Err(failure) => format!("no reproducer could be saved: {failure:#}"),
    }
}

struct Watcher {
    progress: Progress,
    dumps: Option<DumpFolder>,
    /// The first dump that could not be written.
    failure: OnceLock<anyhow::Error>,
}

impl Observer for Watcher {
    fn progress(&self, done: usize, total: usize) {
        self.progress.set(done, total, "kernels");
    }

    fn entering(&self, stage: Stage) {
        crash::note_stage(stage);
    }

    fn wants_dumps(&self) -> bool {
        self.dumps.is_some()
    }

    fn dump(&self, stage: Stage, part: &str, output: &[u8]) {
        if let Some(Err(error)) = self.dumps.as_ref().map(|folder| folder.write(stage, part, output)) {
            self.failure.get_or_init(|| error);
        }
    }
}

fn time_table(times: &[(Stage, Duration)], elapsed: Duration) -> String {
    let total: Duration = times.iter().map(|&(_, time)| time).sum();
    let row = |name: &str, time: Duration| format!("{name:<9}{:>10.1} ms", time.as_secs_f64() * 1e3);
    let share = |time: Duration| 100.0 * time.div_duration_f64(total);
    let stages: String =
        times.iter().map(|&(it, time)| format!("{}{:>6.1}%\n", row(it.name(), time), share(time))).collect();
    format!("{stages}{}  summed over threads\n{}", row("total", total), row("elapsed", elapsed))
}

fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).context("cannot write to standard output")
}
