//! Answers the tuner's and the checker's questions about a call. Only the first target is considered.

use std::path::PathBuf;

use super::schedule::OnChip;
use super::{schedule, with_kernels};
use crate::config::{self, Origin};
use crate::diagnostic::{Diagnostic, Place};
use crate::input::{self, Declarations, Op};
use crate::ir::{Call, Function, Program, Step, Storage};
use crate::mlir;
use crate::options::Options;
use crate::parallel;
use crate::sample::Sample;
use crate::tuning::{self, Entry, Estimate};

/// A quick test that parses nothing. If it returns false, the source declares no user's kernel.
pub fn may_name_objects(source: &[u8]) -> bool {
    memchr::memmem::find(&input::normalize(source.into()), input::USER_KERNEL.as_bytes()).is_some()
}

/// The files that compiling this source would read for users' kernels.
pub fn objects(name: &str, source: &[u8], options: &Options) -> Result<Vec<PathBuf>, Diagnostic> {
    if !may_name_objects(source) {
        return Ok(Vec::new());
    }
    parallel::on_deep_stack(|| {
        let context = mlir::context(&[]);
        let (module, _) = input::parse(&context, name, source.into())?;
        let files = Declarations::of(Op::root(&module))?.files(&options.object_folders(name))?;
        Ok(files.into_values().collect())
    })?
}

/// For each kernel of a call with arguments of these shapes, the schedules to try. The selector's own comes first.
pub fn candidates(
    source: &[u8],
    options: &Options,
    function: &str,
    shapes: &[&[usize]],
) -> Result<Vec<Vec<Entry>>, Diagnostic> {
    let scheduled = schedule("", source, &Options { tuning: None, ..options.clone() })?;
    let (program, target) = (&scheduled.program, &scheduled.targets[0]);
    let function = &unfolded(program, target, function)?;
    let sizes = function.sizes_for(shapes);
    Ok(tuning::candidates(function, &sizes, &program.kernels, &target.variants, target.chip, options.paths()))
}

/// Estimates the cost of each entry. An entry gives `None` if it names no kernel of the source, or does not
/// fit.
pub fn estimates(
    source: &[u8],
    options: &Options,
    entries: &[Entry],
) -> Result<Vec<Option<Estimate>>, Diagnostic> {
    with_kernels("", source, options, |_, contents| {
        let estimate = |entry: &Entry| {
            let kernel = contents.program.kernels.iter().find(|kernel| kernel.name == entry.kernel)?;
            Estimate::of(entry, kernel, options.targets.first()?.0, options.paths()).ok()
        };
        Ok(entries.iter().map(estimate).collect())
    })
}

/// Chooses the workgroups that feed `tiles` tiles of each result. The function must accept arguments of these
/// shapes. Returns `None` if it has a loop, a branch or a user's kernel, and so has to run whole.
pub fn sample(
    source: &[u8],
    options: &Options,
    function: &str,
    shapes: &[&[usize]],
    tiles: usize,
) -> Result<Option<Sample>, Diagnostic> {
    let scheduled = schedule("", source, options)?;
    let (program, target) = (&scheduled.program, &scheduled.targets[0]);
    let mut steps = program.functions.iter().filter(|it| it.name == function).flat_map(|it| &it.steps);
    if !steps.all(|step| matches!(step, Step::Launch(_))) {
        return Ok(None);
    }
    let function = &unfolded(program, target, function)?;
    let launches = |call: &Call, sizes: &[i64]| {
        let wanted = (call.kernel, config::serving(&target.variants[call.kernel], sizes));
        let is_wanted = |Origin { kernel, variant, .. }| (kernel, variant) == wanted;
        target.kernels.iter().filter(|it| is_wanted(target.origins[*it.0])).map(|(_, it)| it).collect()
    };
    Ok(Some(crate::sample::choose(function, function.sizes_for(shapes), &program.kernels, tiles, launches)))
}

/// The function of this name, without the calls that have been folded.
fn unfolded(program: &Program, target: &OnChip, name: &str) -> Result<Function, Diagnostic> {
    let found = program.functions.iter().zip(&target.functions).find(|(function, _)| function.name == name);
    let (function, lowered) =
        found.ok_or_else(|| Diagnostic::error(Place::default(), format!("there is no @{name}")))?;
    let is_launched = |call: &&Call| {
        let mut stored = program.kernels[call.kernel].stores.iter().map(|store| call.tensors[store.tensor]);
        stored.all(|tensor| lowered.tensors[tensor].storage == Storage::Computed)
    };
    let steps = function.calls().filter(is_launched).cloned().map(Step::Launch).collect();
    Ok(Function { steps, ..function.clone() })
}
