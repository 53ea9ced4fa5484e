//! Packs a run's FMAs into instructions, by always taking the one that looks best next.

use std::collections::VecDeque;
use std::mem::replace;

use itertools::Itertools;

use super::Step;
use super::issue::{BANKS, Banks, Fma, Issue, bank};

/// Each instruction is chosen from this many FMAs, which keeps the time linear in the length of a run.
const CHOICES: usize = 128;
/// One FMA of each pair is among this many of the most urgent.
const FIRST_CHOICES: usize = 12;
/// A wait is issued once fewer FMAs than this are left before it, so that those can pair with the ones after it.
const FEWEST_BEFORE_WAIT: usize = 16;
/// The cycles from one FMA until the next can use its sum, on RDNA3.
const LATENCY: i32 = 5;

// What speaks against a choice. These weights gave the fewest cycles on the kernels of 45 random layers.
const PER_LOST_CYCLE: i32 = 400;
const FOR_NO_PARTNER: i32 = 600;
const PER_STALLED_CYCLE: i32 = 64;
const PER_BANK_AHEAD: i32 = -64;
/// Two halves that share a factor leave one fewer in the cache for the next instruction.
const PER_SHARED_FACTOR: i32 = 100;
/// A sum or a bank that has fallen behind would have no partners at the end of the run.
const PER_TERM_LEFT_IN_SUM: i32 = -200;
const PER_TERM_LEFT_IN_BANK: i32 = -15;
const PER_FMA_PASSED: i32 = 4;

/// The same FMAs and waits. No FMA moves ahead of a wait, or of another FMA with the same sum.
pub(super) fn reordered<'a>(steps: &[Step<'a>], banks: Banks) -> Vec<Step<'a>> {
    let (mut packer, mut waits) = (Packer::new(banks), Vec::new());
    for step in steps {
        match step {
            Step::Wait(_) => waits.push(*step),
            Step::Issue(issue) => issue.fmas().for_each(|fma| packer.add(fma, waits.len())),
        }
    }
    let (mut packed, mut waited) = (Vec::new(), 0);
    while let Some(&(_, last)) = packer.left.back() {
        let needed = packer.left.get(FEWEST_BEFORE_WAIT).map_or(last, |&(_, waits)| waits).max(waited);
        packed.extend(&waits[waited..needed]);
        waited = needed;
        packed.push(Step::Issue(packer.take_next(waited)));
    }
    packed.extend(&waits[waited..]);
    packed
}

struct Packer {
    /// The FMAs in their first order, each with the number of waits that it must follow.
    left: VecDeque<(Fma, usize)>,
    banks: Banks,
    /// For each register that is a sum, the terms that it has yet to take, and the cycle at which it can.
    terms_left: [i32; 256],
    ready_at: [i32; 256],
    terms_left_in_bank: [i32; BANKS],
}

impl Packer {
    fn new(banks: Banks) -> Self {
        Self {
            left: VecDeque::new(),
            banks,
            terms_left: [0; _],
            ready_at: [0; _],
            terms_left_in_bank: [0; _],
        }
    }

    fn add(&mut self, fma: Fma, waits: usize) {
        self.left.push_back((fma, waits));
        self.count(fma, 1);
    }

    fn count(&mut self, fma: Fma, change: i32) {
        self.terms_left[usize::from(fma.sum)] += change;
        self.terms_left_in_bank[bank(fma.sum)] += change;
    }

    fn take_next(&mut self, waited: usize) -> Issue {
        let issue = self.best(&self.ready(waited));
        self.banks = self.banks.after(issue);
        for fma in issue.fmas() {
            let position = self.left.iter().position(|(it, _)| it.sum == fma.sum);
            self.left.remove(position.expect("it was chosen from those left"));
            self.count(fma, -1);
            self.ready_at[usize::from(fma.sum)] = self.banks.cycles - 1 + LATENCY;
        }
        issue
    }

    /// The FMAs that may go next, each with its own cost, cheapest first.
    fn ready(&self, waited: usize) -> Vec<(i32, Fma)> {
        let mut is_seen = [false; 256];
        let released = self.left.iter().take(CHOICES).take_while(|&&(_, waits)| waits <= waited);
        let firsts =
            (0..).zip(released).filter(|(_, (fma, _))| !replace(&mut is_seen[usize::from(fma.sum)], true));
        let costed = firsts.map(|(passed, &(fma, _))| {
            let sum = usize::from(fma.sum);
            let cost = PER_STALLED_CYCLE * (self.ready_at[sum] - self.banks.cycles).max(0)
                + PER_TERM_LEFT_IN_SUM * self.terms_left[sum]
                + PER_TERM_LEFT_IN_BANK * self.terms_left_in_bank[bank(fma.sum)]
                + PER_FMA_PASSED * passed;
            (cost, fma)
        });
        costed.sorted_by_key(|&(cost, _)| cost).collect()
    }

    fn best(&self, ready: &[(i32, Fma)]) -> Issue {
        let alone = (2 * ready[0].0 + FOR_NO_PARTNER, Issue(ready[0].1, None));
        let pairs = ready.iter().enumerate().take(FIRST_CHOICES).flat_map(|(number, &(own, x))| {
            ready[number + 1..].iter().filter_map(move |&(other, y)| {
                let is_shared = x.factors.iter().any(|factor| y.factors.contains(factor));
                Some((own + other + PER_SHARED_FACTOR * i32::from(is_shared), Issue::pair(x, y)?))
            })
        });
        let total = |&(cost, issue): &(i32, Issue)| {
            let after = self.banks.after(issue);
            cost + PER_LOST_CYCLE * (after.cycles - self.banks.cycles) + PER_BANK_AHEAD * after.lead()
        };
        pairs.chain([alone]).min_by_key(total).expect("an FMA can go alone").1
    }
}
