//! `make fit`: fits a family's cost constants to the times of candidate schedules for seeded random layers.

mod fit;
mod shapes;
mod timings;

use std::fs;
use std::io::{Write, stdout};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use itertools::Itertools;
use rcc_compiler::tools::{self, Costs, Entry};
use rcc_compiler::{Options, Target};
use rcc_devices::DeviceSpec;

use crate::fit::{Race, Table};
use crate::timings::Timings;

/// Times the selector's candidates for random layers, and fits the constants of its estimate to those times.
#[derive(Parser)]
struct Flags {
    /// The chip whose family is fitted
    #[arg(long, default_value = "gfx1100")]
    target: String,
    /// Where to time: hip://N, or emu://CHIP [default: the target on the emulator]
    #[arg(long)]
    device: Option<DeviceSpec>,
    /// The seed of the first layer
    #[arg(long, default_value_t = 0)]
    seed: u32,
    /// How many layers to draw
    #[arg(long, default_value_t = 80)]
    layers: u32,
    /// How many schedules to time for each kernel
    #[arg(long, default_value_t = 20)]
    trials: usize,
    /// The file that keeps the times. All that it holds are fitted to, so delete it when kernels have changed
    #[arg(long, value_name = "FILE")]
    timings: PathBuf,
    /// Put the constants in this file, which is compiler/src/chip/costs.td, instead of printing them
    #[arg(long, value_name = "FILE")]
    update: Option<PathBuf>,
    /// Fit nothing. Time the schedules that `rcc --tune` would, and say how far the untuned one is behind the best
    #[arg(long, conflicts_with = "update")]
    check: bool,
}

struct Job {
    flags: Flags,
    target: Target,
    timings: Timings,
}

fn main() -> Result<()> {
    let flags = Flags::parse();
    let target: Target = flags.target.parse()?;
    let sampled = DeviceSpec::Emulator(Some(format!("{}:sample", target.name())));
    let timings = Timings::open(&flags.timings, flags.device.clone().unwrap_or(sampled))?;
    let mut job = Job { flags, target, timings };
    let mut behind = Vec::new();
    for seed in job.seeds() {
        let (untuned_us, tuned_us) =
            job.time_layer(seed).with_context(|| format!("on the layer of seed {seed}"))?;
        writeln!(stdout(), "layer {seed}: untuned {untuned_us:.1} us, best {tuned_us:.1} us")?;
        behind.push(untuned_us / tuned_us);
    }
    writeln!(stdout(), "untuned over best: {}", summary(&behind))?;
    if job.flags.check { Ok(()) } else { job.fit() }
}

impl Job {
    fn seeds(&self) -> Vec<u64> {
        let seeds = (u64::from(self.flags.seed)..).take(self.flags.layers as usize);
        seeds.map(|seed| if self.flags.check { seed } else { shapes::for_fit(seed) }).collect()
    }

    fn options(&self, seed: u64) -> Options {
        let mut options = Options::new([self.target]);
        options.use_winograd = shapes::may_use_winograd(seed);
        options
    }

    /// The layer's time with the selector's own schedules, and with the best of those tried.
    fn time_layer(&mut self, seed: u64) -> Result<(f64, f64)> {
        let (source, options) = (shapes::layer(seed).source(), self.options(seed));
        let shapes = source.arguments.iter().map(|ty| &ty.shape[..]).collect_vec();
        let ranked = tools::candidates(source.text.as_bytes(), &options, "main", &shapes)?;
        let tried = ranked.iter().map(|entries| self.trials(entries)).collect_vec();
        loop {
            let is_new = |entry: &&Entry| self.timings.find(seed, entry).is_none();
            let next = tried.iter().filter_map(|entries| entries.iter().copied().find(is_new)).collect_vec();
            if next.is_empty() {
                break;
            }
            let known = self.timings.all.len();
            self.timings.add(seed, &source, &next, &options)?;
            ensure!(self.timings.all.len() > known, "none of its kernels was launched");
        }
        let times =
            |entries: &Vec<&Entry>| entries.iter().filter_map(|it| self.timings.find(seed, it)).collect_vec();
        let times = tried.iter().map(times).filter(|times| !times.is_empty());
        Ok(times.fold((0.0, 0.0), |sums, times| {
            (sums.0 + times[0], sums.1 + times.into_iter().fold(f64::INFINITY, f64::min))
        }))
    }

    /// The candidates to time. A fit also needs to see why the low-ranked ones lose, so it samples the whole
    /// ranking, ever more sparsely.
    fn trials<'e>(&self, ranked: &'e [Entry]) -> Vec<&'e Entry> {
        let count = self.flags.trials.min(ranked.len());
        let skipped = if self.flags.check { 0 } else { ranked.len() - count };
        (0..count).map(|trial| &ranked[trial + skipped * trial.pow(3) / count.pow(3)]).collect()
    }

    fn races(&self) -> Result<Vec<Race>> {
        let mut races = Vec::new();
        for (seed, timings) in
            self.timings.all.iter().into_group_map_by(|it| it.seed).into_iter().sorted_by_key(|it| it.0)
        {
            let (source, entries) =
                (shapes::layer(seed).source(), timings.iter().map(|it| it.entry.clone()).collect_vec());
            let estimates = tools::estimates(source.text.as_bytes(), &self.options(seed), &entries)?;
            let timed = timings
                .iter()
                .zip(estimates)
                .filter_map(|(it, estimate)| Some((&it.entry.kernel, (estimate?, it.time_us))));
            races.extend(timed.into_group_map().into_iter().sorted_by_key(|it| it.0).map(|(_, race)| race));
        }
        Ok(races)
    }

    fn fit(&self) -> Result<()> {
        let ((name, old), races) = (Costs::of(self.target), self.races()?);
        ensure!(!races.is_empty(), "there are no times to fit to");
        let table = fit::fit(&races, &fit::table(&old));
        for (when, costs) in [("before", old), ("after", fit::costs(&table))] {
            let regrets = races.iter().map(|race| fit::regret(race, &costs)).collect_vec();
            writeln!(
                stdout(),
                "chosen over fastest in {} kernels, {when}: {}",
                races.len(),
                summary(&regrets)
            )?;
        }
        match &self.flags.update {
            Some(path) => {
                update(path, name, &table).with_context(|| format!("cannot update {}", path.display()))
            }
            None => Ok(write!(stdout(), "{}", record(name, &table))?),
        }
    }
}

fn summary(ratios: &[f64]) -> String {
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len().max(1) as f64).exp();
    format!("{mean:.3} as a geometric mean, {:.3} at worst", ratios.iter().copied().fold(1.0, f64::max))
}

fn record(name: &str, table: &Table) -> String {
    let field = |(field, value): (&String, &f64)| {
        let decimals = (2.0 - value.log10().floor()).max(0.0) as usize;
        format!("  string {field} = \"{value:.decimals$}\";\n")
    };
    format!("def {name} : Costs {{\n{}}}\n", table.iter().map(field).join(""))
}

fn update(path: &Path, name: &str, table: &Table) -> Result<()> {
    let text = fs::read_to_string(path)?;
    let (before, rest) =
        text.split_once(&format!("def {name} ")).with_context(|| format!("it has no {name}"))?;
    let (_, after) = rest.split_once("}\n").with_context(|| format!("its {name} has no end"))?;
    Ok(rcc_files::write(path, format!("{before}{}{after}", record(name, table)).as_bytes())?)
}
