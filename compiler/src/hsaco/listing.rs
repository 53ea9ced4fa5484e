//! A kernel's assembly as LLVM prints it, parsed just far enough to follow vector registers along its
//! branches.

use std::collections::HashMap;
use std::ops::Range;

/// How long a result may be in flight, in VALU instructions: the most that the `va_vdst` counter holds.
pub(super) const IN_FLIGHT: u32 = 15;

/// One instruction, or one half of a dual-issue pair.
#[derive(Clone)]
pub(super) struct Operation<'a> {
    pub mnemonic: &'a str,
    /// The last operand includes any modifiers that follow it.
    pub operands: Vec<&'a str>,
}

impl<'a> Operation<'a> {
    fn parse(text: &'a str) -> Self {
        let (mnemonic, operands) = text.trim().split_once(' ').unwrap_or((text.trim(), ""));
        Self { mnemonic, operands: operands.split(", ").collect() }
    }

    /// The vector registers of an operand, if it has any. Accumulation registers are numbered from 256.
    pub fn registers(&self, operand: usize) -> Range<u32> {
        let parse = |text: &str| {
            let (base, numbers) = match text.split_at_checked(1)? {
                ("v", numbers) => (0, numbers),
                ("a", numbers) => (256, numbers),
                _ => return None,
            };
            let numbers = numbers.split([' ', '.']).next()?.trim_matches(['[', ']']);
            let (first, last) = numbers.split_once(':').unwrap_or((numbers, numbers));
            Some(base + first.parse::<u32>().ok()?..base + last.parse::<u32>().ok()? + 1)
        };
        self.operands.get(operand).and_then(|text| parse(text)).unwrap_or_default()
    }

    pub fn reads(&self, register: u32) -> bool {
        let accumulates = self.mnemonic.contains("fmac") || self.mnemonic.contains("dot2acc");
        (usize::from(!accumulates)..self.operands.len()).any(|at| self.registers(at).contains(&register))
    }
}

pub(super) struct Instruction<'a> {
    /// The number of its line in the text, from 0.
    pub line: usize,
    /// One operation, or two for a dual-issue pair.
    pub operations: Vec<Operation<'a>>,
    /// The instructions that may run just before it.
    pub predecessors: Vec<usize>,
}

impl Instruction<'_> {
    pub fn mnemonic(&self) -> &str {
        self.operations[0].mnemonic
    }

    pub fn is(&self, prefix: &str) -> bool {
        self.mnemonic().starts_with(prefix)
    }

    pub fn wait_states(&self) -> u32 {
        1 + if self.is("s_nop") { self.operations[0].operands[0].parse().unwrap_or(0) } else { 0 }
    }

    /// Whether it is a VALU instruction that may write the register.
    pub fn computes(&self, register: u32) -> bool {
        let results = if self.mnemonic().contains("swap") { 0..2 } else { 0..1 };
        let writes = |it: &Operation| results.clone().any(|at| it.registers(at).contains(&register));
        self.is("v_") && self.operations.iter().any(writes)
    }

    pub fn crosses_lanes(&self) -> bool {
        self.mnemonic().ends_with("_dpp") || self.is("v_permlane")
    }

    fn waits_for_valu(&self) -> bool {
        self.mnemonic() == "s_waitcnt_depctr" && self.operations[0].operands[0].contains("va_vdst(0)")
    }
}

pub(super) struct Listing<'a>(pub Vec<Instruction<'a>>);

impl<'a> Listing<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (mut instructions, mut labels) = (Vec::<Instruction>::new(), HashMap::new());
        for (line, text) in text.lines().enumerate() {
            if let Some(label) = text.strip_suffix(':') {
                labels.insert(label, instructions.len());
            } else if text.strip_prefix('\t').is_some_and(|it| it.starts_with(char::is_lowercase)) {
                let falls_here = instructions
                    .last()
                    .is_some_and(|last| !matches!(last.mnemonic(), "s_branch" | "s_endpgm"));
                let predecessors = falls_here.then(|| instructions.len() - 1).into_iter().collect();
                let operations = text.split("::").map(Operation::parse).collect();
                instructions.push(Instruction { line, operations, predecessors });
            }
        }
        for from in 0..instructions.len() {
            // A far branch is scalar arithmetic on `(TARGET-HERE)`, and then a jump.
            let last = instructions[from].operations[0].operands.last().copied().unwrap_or_default();
            let label = last.trim_start_matches('(').split('-').next().unwrap_or_default();
            if let Some(target) = labels.get(label).and_then(|&target| instructions.get_mut(target)) {
                target.predecessors.push(from);
            }
        }
        Self(instructions)
    }

    /// The VALU instructions that may still be running at `at`: the last `count` on each path to it, unless a
    /// wait has come since.
    pub fn in_flight(&self, at: usize, count: u32) -> Vec<&Instruction<'a>> {
        let length = |it: &Instruction| (!it.waits_for_valu()).then_some(u32::from(it.is("v_")));
        let reached = self.distances(&self.0[at].predecessors, count, length);
        reached.into_keys().map(|at| &self.0[at]).filter(|instruction| instruction.is("v_")).collect()
    }

    /// Walks backwards from the instructions in `last`, and returns the least distance to each instruction
    /// that is nearer than `limit`. `length` gives what an instruction adds to the distance, or `None` to end
    /// the walk there.
    pub fn distances(
        &self,
        last: &[usize],
        limit: u32,
        length: impl Fn(&Instruction) -> Option<u32>,
    ) -> HashMap<usize, u32> {
        let mut distances = HashMap::new();
        let mut paths: Vec<_> = last.iter().map(|&at| (at, 0)).collect();
        while let Some((at, distance)) = paths.pop() {
            if distance < *distances.get(&at).unwrap_or(&limit)
                && let Some(length) = length(&self.0[at])
            {
                distances.insert(at, distance);
                paths.extend(self.0[at].predecessors.iter().map(|&before| (before, distance + length)));
            }
        }
        distances
    }
}
