//! `--benchmark`.

use std::io::{self, Write};
use std::num::NonZeroU32;

use anyhow::Result;
use rcc_cli::command::report;
use rcc_cli::timing::{self, Times};
use rcc_devices::Opened;
use rcc_runtime::{Executable, Tensor};

use crate::args::Args;
use crate::results::Delivery;

/// The default numbers of untimed and timed calls.
const ON_A_CARD: (u32, NonZeroU32) = (10, NonZeroU32::new(100).unwrap());
/// The emulator is slow, and its times do not vary.
const ON_THE_EMULATOR: (u32, NonZeroU32) = (1, NonZeroU32::new(3).unwrap());

/// Delivers the last call's results, and prints the times.
pub fn run(
    args: &Args,
    opened: &Opened,
    executable: &Executable,
    function: &str,
    inputs: &[Tensor],
    delivery: Delivery,
) -> Result<()> {
    let (warmup, calls) = if opened.is_emulated() { ON_THE_EMULATOR } else { ON_A_CARD };
    let (warmup, calls) = (args.warmup.unwrap_or(warmup), args.benchmark.flatten().unwrap_or(calls));
    let timed = timing::repeat(executable, function, inputs, warmup, calls)?;
    opened.take_warnings().iter().for_each(|warning| report(format_args!("warning: {warning}")));
    delivery.deliver(&timed.results)?;

    let mut table = format!("calls: {calls}, after {warmup} to warm up, on {}\n", executable.device());
    table += &format!("{:>12} {:>12} {:>12} {:>12}\n", "median us", "p99 us", "least us", "most us");
    table += &row(&timed.on_device, &format!("the launches, {}", opened.kind_of_time()));
    // The host's clock would only time the emulator.
    if !opened.is_emulated() {
        table += &row(&timed.on_host, "the whole call, with its transfers, measured");
    }
    Ok(io::stdout().write_all(table.as_bytes())?)
}

fn row(times: &Times, what: &str) -> String {
    let cells = [50, 99, 0, 100].map(|percent| format!("{:12.1}", times.percentile_us(percent)));
    format!("{}  {what}\n", cells.join(" "))
}
