//! `rcc --tune`: times schedules on a device and keeps the fastest of each kernel.
//!
//! Round n compiles the whole module with every kernel's n-th candidate, so each is timed among its real
//! neighbours, and a network needs no more rounds than one layer.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rcc_check::arguments::complete_types;
use rcc_check::data::{self, Distribution};
use rcc_check::run::{Call, Compiled};
use rcc_cli::command::report;
use rcc_cli::compile::{SCHEDULES, Source, read_tuning};
use rcc_cli::output;
use rcc_cli::progress::Progress;
use rcc_compiler::tools::{self, Entry};
use rcc_compiler::{Options, Tuning};
use rcc_devices::{DeviceSpec, Opened};
use rcc_runtime::{Asserts, LoadOptions, Module, Tensor, TensorType};

/// A GPU's first calls are slow and its later ones vary, so the least of several times counts.
const CALLS_ON_HARDWARE: usize = 7;
/// The tiles of each result that are compared with the CPU's answer.
const CHECKED_TILES: usize = 16;

#[derive(clap::Args)]
pub struct TuneFlags {
    /// Time schedules on a device, check the winners, and add them to the --tuning file [default: rcc-tuning.json]
    #[arg(long, help_heading = SCHEDULES)]
    pub tune: bool,

    /// Where to tune: auto, hip://N or emu://CHIP
    #[arg(long, requires = "tune", default_value = "auto", help_heading = SCHEDULES)]
    pub device: DeviceSpec,

    /// The most schedules to time for each kernel
    #[arg(long, requires = "tune", value_name = "N", default_value = "50", help_heading = SCHEDULES)]
    trials: NonZeroUsize,

    /// The function to tune, if there are several
    #[arg(long, requires = "tune", value_name = "NAME", help_heading = SCHEDULES)]
    function: Option<String>,

    /// The type of each argument in turn, as in 8x3x224x224xf16, which fixes dynamic sizes
    #[arg(long, requires = "tune", value_name = "TYPE", value_parser = rcc_cli::tensor::parse_type, help_heading = SCHEDULES)]
    input_type: Vec<TensorType>,
}

/// One call on one device.
struct Bench<'a> {
    name: &'a str,
    source: &'a [u8],
    /// For the device's chip alone, and with no tuning.
    options: Options,
    function: String,
    arguments: Vec<Tensor>,
    device: Opened,
}

/// A kernel's candidates, with the time of each that has run.
struct Race {
    entries: Vec<Entry>,
    times: Vec<(Duration, usize)>,
}

/// Adds the winners to `file`, once their numbers have been checked, and returns all that it then holds.
/// `untuned` is what `options` make of the source.
pub fn tune(
    source: &Source,
    untuned: &Module,
    options: &Options,
    flags: &TuneFlags,
    file: &Path,
) -> Result<Tuning> {
    let read = |exists| if exists { read_tuning(file) } else { Ok(Tuning::default()) };
    // A file that will not do should be refused before the work.
    ensure!(
        file != "-" && !rcc_files::is_stream(file),
        "--tune cannot add to {}: it is no file",
        file.display()
    );
    output::check_path(file).with_context(|| format!("cannot write {}", file.display()))?;
    read(file.exists())?;
    let bytes = source.bytes()?;
    let bench = Bench::new(&source.name, &bytes, untuned, flags, options)?;
    bench.check(&[], 1).context("this module's numbers cannot be checked, so it cannot be tuned")?;
    let types: Vec<_> = bench.arguments.iter().map(|argument| argument.ty().to_string()).collect();
    report(format_args!("tuning {}({})", bench.function.escape_debug(), types.join(", ")));
    let shapes: Vec<_> = bench.arguments.iter().map(Tensor::shape).collect();
    let candidates = tools::candidates(&bytes, &bench.options, &bench.function, &shapes)?;
    let mut races: Vec<_> =
        candidates.into_iter().map(|entries| Race { entries, times: Vec::new() }).collect();
    bench.run(&mut races, flags)?;

    let clock = bench.device.kind_of_time();
    let winners: Vec<_> = races.iter().filter_map(|race| race.winner(clock)).collect();
    bench
        .check(&winners, CHECKED_TILES)
        .context("the fastest schedules failed their check, so nothing was saved")?;
    for winner in &winners {
        report(format_args!("{}: {}", winner.kernel, winner.result));
    }
    // It is read afresh, since other runs may have added to it meanwhile.
    let tuning = output::update(file, |exists| {
        let mut tuning = read(exists)?;
        winners.iter().for_each(|winner| tuning.insert(winner.clone()));
        Ok(tuning)
    })?;
    report(format_args!("the numbers are right; apply the schedules with --tuning={}", file.display()));
    Ok(tuning)
}

impl<'a> Bench<'a> {
    fn new(
        name: &'a str,
        source: &'a [u8],
        module: &Module,
        flags: &TuneFlags,
        options: &Options,
    ) -> Result<Self> {
        let mut options = options.clone();
        options.object_dirs = options.object_folders(name);
        let device = rcc_devices::open(&flags.device, module)?;
        device.notice.iter().for_each(|notice| report(format_args!("note: {notice}")));
        ensure!(!device.is_sampling(), "RCC_EMU_SAMPLE is set, so the winners could not be checked");
        device.devices[0].load(module)?;
        options.targets.retain(|target| target.name() == device.devices[0].chip());

        let function = module.function(flags.function.as_deref())?;
        let types = complete_types(module, function, &flags.input_type);
        function.result_types(&types).context("give the arguments' sizes with `--input-type`")?;
        let random = |(number, ty)| data::random(ty, Distribution::default(), data::seed_of(number, 0));
        let arguments = types.iter().enumerate().map(random).collect::<Result<_, _>>()?;
        Ok(Self { name, source, options, function: function.name().into(), arguments, device })
    }

    fn with<'e>(&self, entries: impl Iterator<Item = &'e Entry>) -> Options {
        let (mut options, mut tuning) = (self.options.clone(), Tuning::default());
        entries.for_each(|entry| tuning.insert(entry.clone()));
        options.tuning = Some(tuning);
        options
    }

    fn run(&self, races: &mut [Race], flags: &TuneFlags) -> Result<()> {
        let rounds = races.iter().map(|race| race.entries.len()).max().unwrap_or(0).min(flags.trials.get());
        let progress = Progress::new("tuning");
        for round in 0..rounds {
            progress.set(round, rounds, "schedules");
            let times = self
                .time(&self.with(races.iter().filter_map(|race| race.entries.get(round))), &flags.device)?;
            for race in &mut *races {
                let time = race.entries.get(round).and_then(|entry| times.get(&entry.kernel));
                race.times.extend(time.map(|&time| (time, round)));
            }
        }
        Ok(())
    }

    /// The time of each kernel, over all its launches.
    fn time(&self, options: &Options, spec: &DeviceSpec) -> Result<HashMap<String, Duration>> {
        let compiled = Compiled::new(self.name, self.source, options)?;
        let origins: HashMap<_, _> =
            compiled.compilation.kernels.iter().map(|it| (&*it.name, &it.origin)).collect();
        let sampler =
            self.sampler(spec).map(|spec| rcc_devices::open(&spec, &compiled.module)).transpose()?;
        let device = &sampler.as_ref().unwrap_or(&self.device).devices[0];
        let executable =
            device.load_with(&compiled.module, LoadOptions::default().asserts(Asserts::Ignore))?;

        let mut least = HashMap::new();
        for _ in 0..if self.device.is_emulated() { 1 } else { CALLS_ON_HARDWARE } {
            let mut times = HashMap::<&String, Duration>::new();
            executable.call_traced(&self.function, &self.arguments, |launch| {
                // A user's kernel has no schedule.
                if let Some(origin) = origins.get(launch.kernel) {
                    *times.entry(origin).or_default() += launch.time;
                }
            })?;
            for (kernel, time) in times {
                least.entry(kernel.clone()).and_modify(|least| *least = time.min(*least)).or_insert(time);
            }
        }
        Ok(least)
    }

    /// If the device is the emulator: the same again, but running only enough workgroups to time a launch.
    fn sampler(&self, spec: &DeviceSpec) -> Option<DeviceSpec> {
        let description = match spec {
            DeviceSpec::Emulator(Some(description)) => description,
            _ => self.device.devices[0].chip(),
        };
        self.device.emulator.as_ref().map(|_| DeviceSpec::Emulator(Some(format!("{description}:sample"))))
    }

    fn check(&self, winners: &[Entry], tiles: usize) -> Result<()> {
        let (options, _progress) = (self.with(winners.iter()), Progress::new("checking"));
        let compiled = Compiled::new(self.name, self.source, &options)?;
        let call = Call { function: &self.function, arguments: &self.arguments, sample: Some(tiles) };
        let run = compiled.run(&self.device, &call, &|_| ())?;
        for (number, comparison) in compiled.compare(&call, &run)?.iter().enumerate() {
            ensure!(comparison.wrong == 0, "result {number}: {comparison}");
        }
        Ok(())
    }
}

impl Race {
    /// Among equals, the one that was expected to be faster. `None` if the kernel never ran.
    fn winner(&self, clock: &str) -> Option<Entry> {
        let (&(untuned, _), &(best, round)) = (self.times.first()?, self.times.iter().min()?);
        let [untuned, best] = [untuned, best].map(|time| time.as_secs_f64() * 1e6);
        let mut entry = self.entries[round].clone();
        entry.result =
            format!("{best:.2} us {clock}, the best of {}; untuned {untuned:.2} us", self.times.len());
        Some(entry)
    }
}
