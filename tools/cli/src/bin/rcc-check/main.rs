//! `rcc-check`: compiles, runs, and compares with the CPU.
//!
//! Standard output has the findings, and standard error the diagnostics. A mismatch does not stop the
//! remaining checks, but it fails the run.

mod args;
mod report;
mod session;

use std::ffi::OsStr;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use rcc_check::arguments::complete_types;
use rcc_check::data::{self, Distribution};
use rcc_check::miopen::{Flags, Problem};
use rcc_check::run::Compiled;
use rcc_cli::compile::Source;
use rcc_cli::tensor::{self, Reader, Spec};
use rcc_runtime::{ElementType, Tensor, TensorType};

use args::{Args, Subject};
use session::{Demand, Session};

fn main() -> ExitCode {
    rcc_cli::command::main(|args: Args| {
        let passed = match args.subject()? {
            Subject::File(path) => check_file(&args, path)?,
            Subject::Report(path) => report::write(&args, path)?,
            Subject::Miopen(flags, element) => check_miopen(&args, &flags, element)?,
        };
        Ok(if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

fn check_file(args: &Args, path: &Path) -> Result<bool> {
    let (source, session) = (Source::open(path)?, Session::new(args)?);
    let (mut reader, mut inputs) = (Reader::new(&args.inputs), Vec::new());
    for text in &args.inputs {
        inputs.extend(
            Input::read(text, &mut reader)
                .with_context(|| format!("cannot use --input={}", text.display()))?,
        );
    }
    let bytes = source.bytes()?;
    let Some(compiled) = session.compile(&source, &bytes)? else { return Ok(false) };
    ensure!(compiled.module.functions().next().is_some(), "{} has no function to check", source.name);
    let Some(path) = &args.reference else { return check_functions(args, &session, &compiled, None, inputs) };

    let source = Source::open(path)?;
    let bytes = source.bytes()?;
    let Some(original) = session.compile(&source, &bytes)? else { return Ok(false) };
    check_functions(args, &session, &compiled, Some(&original), inputs)
}

fn check_functions(
    args: &Args,
    session: &Session,
    compiled: &Compiled,
    original: Option<&Compiled>,
    inputs: Vec<Input>,
) -> Result<bool> {
    let functions = match (&args.function, &inputs[..]) {
        (None, []) => compiled.module.functions().collect(),
        (name, _) => vec![compiled.module.function(name.as_deref())?],
    };
    let given: Vec<TensorType> = inputs.iter().map(|input| input.ty().clone()).collect();
    let (mut inputs, mut passed) = (inputs.into_iter(), true);
    for function in functions {
        let types = complete_types(&compiled.module, function, &given);
        function.result_types(&types).context("give the arguments' sizes, as in --input=2x3x64x64xf32")?;
        let arguments = types.iter().enumerate().map(|(number, ty)| match inputs.next() {
            Some(Input::Given(spec)) => spec.into_tensor(),
            _ => random(args, ty, number, Distribution::Signed),
        });
        let (name, arguments) = (function.name(), arguments.collect::<Result<Vec<_>>>()?);
        let demand = Demand { title: name, original, ..Demand::default() };
        passed &= session.check(compiled, name, &arguments, &demand)?;
    }
    Ok(passed)
}

fn check_miopen(args: &Args, flags: &Flags, element: ElementType) -> Result<bool> {
    let problems = flags.problems(element)?;
    if args.print_mlir {
        return print(&problems).map(|()| true);
    }
    let (session, mut passed) = (Session::new(args)?, true);
    for problem in &problems {
        let written = problem.convolution.source();
        let source = Source::from_text(problem.name, written.text.clone());
        let Some(compiled) = session.compile(&source, written.text.as_bytes())? else { return Ok(false) };
        let arguments =
            written.arguments.iter().enumerate().map(|(n, ty)| random(args, ty, n, problem.distribution(n)));
        let demand = Demand {
            title: problem.name,
            multiply_adds: Some(problem.convolution.multiply_adds()),
            rms_limit: problem.rms_limit(),
            original: None,
            unverified: !flags.verifies(),
        };
        passed &= session.check(&compiled, "main", &arguments.collect::<Result<Vec<_>>>()?, &demand)?;
    }
    Ok(passed)
}

/// Several problems make one module, with a function named for each.
fn print(problems: &[Problem]) -> Result<()> {
    for problem in problems {
        let name = if problems.len() == 1 { "main".into() } else { problem.name.replace(' ', "_") };
        io::stdout().write_all(problem.convolution.source().text.replacen("main", &name, 1).as_bytes())?;
    }
    Ok(())
}

fn random(args: &Args, ty: &TensorType, number: usize, default: Distribution) -> Result<Tensor> {
    Ok(data::random(ty, args.data.unwrap_or(default), data::seed_of(number, args.seed))?)
}

enum Input {
    Random(TensorType),
    Given(Spec),
}

impl Input {
    fn read(text: &OsStr, reader: &mut Reader) -> Result<Vec<Self>> {
        match text.to_str().filter(|ty| !ty.contains('=') && Spec::file(text).is_none()) {
            Some(ty) => Ok(vec![Self::Random(tensor::parse_type(ty)?)]),
            None => Ok(reader.read(text, &[])?.into_iter().map(Self::Given).collect()),
        }
    }

    fn ty(&self) -> &TensorType {
        match self {
            Self::Random(ty) => ty,
            Self::Given(spec) => spec.ty(),
        }
    }
}
