//! Pairs FMAs for dual issue, and orders the pairs so that they read the four register banks evenly.
//!
//! LLVM chooses registers without regard to the banks, and never swaps an FMA's factors to make a pair. Only here are
//! the registers' numbers known. Each sum still takes its terms in the same order, so it is rounded the same.

mod greedy;
mod issue;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use itertools::{Itertools, chain};

use self::issue::{Banks, Fma, Issue};
use super::listing::{IN_FLIGHT, Instruction, Listing};

/// The waits for loads. An FMA may move from before one of these to after it.
const LOAD_WAITS: [&str; 4] = ["s_waitcnt", "s_wait_dscnt", "s_wait_loadcnt", "s_wait_loadcnt_dscnt"];
const TRANSCENDENTALS: [&str; 7] = ["v_rcp", "v_rsq", "v_sqrt", "v_exp", "v_log", "v_sin", "v_cos"];
/// The most instructions that an `s_delay_alu` can look back over.
const LONGEST_DELAY: usize = 4;

/// Rewrites each run of FMAs that can be made to hold the banks for fewer cycles. The kernel's waves must be able to
/// issue pairs.
pub(super) fn pair_fmas(assembly: &str) -> String {
    let (listing, old) = (Listing::parse(assembly), assembly.lines().collect_vec());
    let mut lines = old.iter().map(|&line| Some(line.to_owned())).collect_vec();
    let (mut banks, mut start) = (Banks::default(), 0);
    while start < listing.0.len() {
        let run = run_at(&listing, start);
        let given = run.iter().filter_map(|it| Step::of(it, old[it.line])).collect_vec();
        let found = greedy::reordered(&given, banks);
        let [after_given, after_found] = [&given, &found].map(|steps| banks.after_all(issues(steps)));
        if after_found.cycles < after_given.cycles {
            run.iter().for_each(|it| lines[it.line] = None);
            lines[run[0].line] = Some(text(&found));
        }
        banks = std::cmp::min_by_key(after_given, after_found, |it| it.cycles);
        start += run.len().max(1);
    }
    lines.into_iter().flatten().join("\n")
}

#[derive(Clone, Copy, Debug)]
enum Step<'a> {
    Issue(Issue),
    /// The line of a wait for loads.
    Wait(&'a str),
}

impl<'a> Step<'a> {
    fn of(instruction: &Instruction, line: &'a str) -> Option<Self> {
        if is_load_wait(instruction) {
            Some(Self::Wait(line))
        } else {
            Issue::of(instruction).map(Self::Issue)
        }
    }
}

fn is_load_wait(instruction: &Instruction) -> bool {
    LOAD_WAITS.contains(&instruction.mnemonic())
}

fn issues(steps: &[Step]) -> impl Iterator<Item = Issue> {
    steps.iter().filter_map(|step| if let Step::Issue(issue) = step { Some(*issue) } else { None })
}

/// The longest stretch of FMAs and their waits from `start`, in which no sum is also a factor. It is empty near a
/// transcendental instruction, whose result LLVM protects by counting the instructions that follow.
fn run_at<'l, 'a>(listing: &'l Listing<'a>, start: usize) -> &'l [Instruction<'a>] {
    let rest = &listing.0[start..];
    let is_transcendental = |it: &&Instruction| TRANSCENDENTALS.iter().any(|name| it.is(name));
    if Issue::of(&rest[0]).is_none() || listing.in_flight(start, IN_FLIGHT).iter().any(is_transcendental) {
        return &[];
    }
    let (mut sums, mut factors, mut length) = (HashSet::new(), HashSet::new(), 0);
    // A line that is no instruction may be a label.
    for (number, it) in rest.iter().enumerate().take_while(|(number, it)| it.line == rest[0].line + number) {
        if let Some(issue) = Issue::of(it) {
            sums.extend(issue.fmas().map(|fma| fma.sum));
            factors.extend(issue.fmas().flat_map(|fma| fma.factors));
            let is_both = |register| sums.contains(&register) && factors.contains(&register);
            if issue.fmas().flat_map(|Fma { sum, factors }| chain([sum], factors)).any(is_both) {
                break;
            }
            length = number + 1;
        } else if !is_load_wait(it) && !it.is("s_delay_alu") {
            break;
        }
    }
    &rest[..length]
}

/// Each use of a recent sum gets a hint, by which the SIMD can run another wave instead of stalling. These replace
/// LLVM's hints, which no result depends on.
fn text(steps: &[Step]) -> String {
    let (mut lines, mut earlier) = (Vec::new(), Vec::<Issue>::new());
    for step in steps {
        match *step {
            Step::Wait(line) => lines.push(line.to_owned()),
            Step::Issue(issue) => {
                let shares_sum = |it: &Issue| it.fmas().any(|a| issue.fmas().any(|b| a.sum == b.sum));
                let distance = earlier.iter().rev().take(LONGEST_DELAY).position(shares_sum);
                lines.extend(distance.map(|it| format!("\ts_delay_alu instid0(VALU_DEP_{})", it + 1)));
                lines.push(format!("\t{issue}"));
                earlier.push(issue);
            }
        }
    }
    lines.join("\n")
}
