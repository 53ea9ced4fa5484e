//! The command line.

use std::path::{Path, PathBuf};

use clap::Parser;
use rcc_cli::compile::{Flags, stage};
use rcc_compiler::Stage;

use crate::tune::TuneFlags;

const DEFAULT_TUNING_FILE: &str = "rcc-tuning.json";

const EXAMPLES: &str = "\
Examples:
  rcc conv.mlir --target=gfx1100 -o conv.vmfb           Compile for one chip
  rcc net.mlir --target=rx7900xtx,mi300x -o net.vmfb    Compile one bundle for two
  rcc conv.mlir --target=native --explain               Say how each kernel is compiled, and why
  rcc conv.mlir --target=gfx942 --emit=asm              Print the machine code
  rcc conv.mlir --tune --tuning=conv.json               Measure schedules, and save the fastest
  rcc --doctor                                          Check this machine's set-up

Run a bundle with rcc-run, and check its answers with rcc-check.";

/// Compiles convolutions and networks in MLIR's linalg dialect to AMD GPU code.
#[derive(Parser)]
#[command(name = "rcc", version, after_help = EXAMPLES, arg_required_else_help = true, args_override_self = true)]
pub struct Args {
    /// MLIR text or bytecode, or - for standard input
    pub input: Option<PathBuf>,

    /// Where to write the result, or - for standard output
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,

    /// The stage to stop at. Text goes to standard output without -o
    #[arg(long, value_name = "STAGE", default_value = "bundle", value_parser = stage())]
    pub emit: Stage,

    #[command(flatten)]
    pub flags: Flags,

    #[command(flatten)]
    pub tune: TuneFlags,

    /// Print each kernel's strategy, the paths declined, and its registers, LDS and occupancy
    #[arg(long, help_heading = "Looking inside")]
    pub explain: bool,

    /// Write every stage, each kernel's assembly and a script that repeats the run
    #[arg(long, value_name = "DIR", help_heading = "Looking inside")]
    pub dump_dir: Option<PathBuf>,

    /// Print where compile time went
    #[arg(long, help_heading = "Looking inside")]
    pub time_stages: bool,

    /// List the supported chips and products
    #[arg(long, conflicts_with = "input", help_heading = "Set-up")]
    pub list_targets: bool,

    /// Report the HIP library, GPUs and device libraries found
    #[arg(long, conflicts_with = "input", help_heading = "Set-up")]
    pub doctor: bool,

    // Accepted so that IREE's command lines work. They can only say what rcc always does.
    #[arg(long, hide = true, value_parser = ["rocm"])]
    iree_hal_target_backends: Option<String>,
    #[arg(long, hide = true, value_parser = ["hip"])]
    iree_hal_target_device: Option<String>,
    // rcc has one level.
    #[arg(long, hide = true, value_parser = ["O0", "O1", "O2", "O3", "Os", "Oz"])]
    iree_opt_level: Option<String>,
}

impl Args {
    /// The tuning file that the run reads, and with `--tune` adds to.
    pub fn tuning_file(&self) -> Option<&Path> {
        self.flags.tuning.as_deref().or(self.tune.tune.then_some(Path::new(DEFAULT_TUNING_FILE)))
    }
}
