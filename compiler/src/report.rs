//! What a compilation gives, and what `rcc --explain` says about a kernel.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::chip::Target;
use crate::config::Config;
use crate::diagnostic::{Diagnostic, Place};
use crate::hsaco::Resources;
use crate::stage::Stage;

/// The outcome of a compilation that succeeded.
#[derive(Debug)]
#[non_exhaustive]
pub struct Compilation {
    /// The bundle, or the output of the stage that [`Options::emit`] names.
    pub output: Vec<u8>,
    /// Warnings and remarks.
    pub diagnostics: Vec<Diagnostic>,
    /// How each kernel was compiled for each target. Empty if compilation stopped before [`Stage::Config`].
    pub kernels: Vec<KernelReport>,
    /// The files that were read for users' kernels.
    pub objects: Vec<PathBuf>,
    /// The time spent in each stage that ran, summed over threads.
    pub times: Vec<(Stage, Duration)>,
}

/// How one GPU kernel was compiled, and why. Its `Display` is what `rcc --explain` prints.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelReport {
    /// The chip that it is for.
    pub target: Target,
    /// Its symbol in the code object.
    pub name: String,
    /// The dispatch stage's kernel that it is a variant or a half of.
    #[doc(hidden)]
    pub origin: String,
    /// Where its root op was written.
    pub place: Place,
    /// For the second half of a split reduction, the name of the first, whose partial results it adds up. The
    /// strategy and the matrix instruction are then those of the first.
    pub combines: Option<String>,
    /// `contraction`, `igemm`, `direct`, `attention` or `generic`.
    pub strategy: String,
    /// The matrix instruction, if one is used.
    pub mma_kind: Option<String>,
    /// The rest of `rcc.config`, as names and values.
    pub schedule: Vec<(String, String)>,
    /// The sizes that it serves, if another kernel does the same work for other sizes.
    pub condition: Option<String>,
    /// Each strategy that was not taken, with the reason.
    pub declined: Vec<(String, String)>,
    /// Absent if compilation stopped at the config stage.
    pub resources: Option<Resources>,
}

/// The fields of one launch's schedule, as text, apart from those that a report has fields for.
pub(crate) fn settings(config: &Config) -> Vec<(String, String)> {
    let Ok(serde_json::Value::Object(fields)) = serde_json::to_value(config) else { return Vec::new() };
    let text = |value: serde_json::Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let rest =
        fields.into_iter().filter(|(name, _)| !["strategy", "mma_kind", "launches"].contains(&name.as_str()));
    rest.map(|(name, value)| (name, text(value))).collect()
}

impl fmt::Display for KernelReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} for {}, from {}", self.name, self.target, self.place)?;
        let mut row = |label: &str, value: &dyn fmt::Display| write!(f, "\n  {label:<11}{value}");
        let strategy = &self.strategy;
        match (&self.combines, &self.mma_kind) {
            (Some(first), _) => row("strategy", &format_args!("adds up the partial results of {first}"))?,
            (None, Some(kind)) => row("strategy", &format_args!("{strategy}, on {kind}"))?,
            (None, None) => row("strategy", strategy)?,
        }
        let settings: Vec<_> =
            self.schedule.iter().map(|(name, value)| format!("{name} = {value}")).collect();
        row("schedule", &settings.join(", "))?;
        self.condition.iter().try_for_each(|condition| row("runs", condition))?;
        for (strategy, reason) in &self.declined {
            row("declined", &format_args!("{strategy}: {reason}"))?;
        }
        let Some(used) = &self.resources else { return Ok(()) };
        let Resources { workgroup_size, wave_size, vgprs, sgprs, lds_bytes, scratch_bytes, waves_per_simd } =
            used;
        row("workgroup", &format_args!("{workgroup_size} threads, in waves of {wave_size}"))?;
        row("registers", &format_args!("{vgprs} VGPRs, {sgprs} SGPRs, {scratch_bytes} bytes of scratch"))?;
        row("LDS", &format_args!("{lds_bytes} bytes"))?;
        row(
            "occupancy",
            &format_args!("{waves_per_simd} of {} waves a SIMD", self.target.0.max_waves_per_simd),
        )
    }
}
