//! Which FMAs can share an instruction, and for how many cycles the register banks hold each instruction.

use std::fmt;

use itertools::{Itertools, chain};

use crate::hsaco::listing::{Instruction, Operation};

/// Each bank supplies one register a cycle, and a pair of FMAs needs up to six.
pub(super) const BANKS: usize = 4;

pub(super) fn bank(register: u8) -> usize {
    usize::from(register) % BANKS
}

/// `sum += factors[0] * factors[1]`, on vector registers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Fma {
    pub sum: u8,
    pub factors: [u8; 2],
}

impl Fma {
    /// There is none if a factor is a scalar register or a constant.
    fn of(operation: &Operation) -> Option<Self> {
        let is_fma = matches!(operation.mnemonic, "v_dual_fmac_f32" | "v_fmac_f32_e32");
        let register = |at| u8::try_from(operation.registers(at).next()?).ok();
        let [sum, a, b] = (0..3).filter(|_| is_fma).filter_map(register).collect_array()?;
        Some(Self { sum, factors: [a, b] })
    }
}

impl fmt::Display for Fma {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "v{}, v{}, v{}", self.sum, self.factors[0], self.factors[1])
    }
}

/// An instruction that is one FMA, or a pair.
#[derive(Clone, Copy, Debug)]
pub(super) struct Issue(pub Fma, pub Option<Fma>);

impl Issue {
    pub fn of(instruction: &Instruction) -> Option<Self> {
        match &instruction.operations[..] {
            [x, y] => Some(Self(Fma::of(x)?, Some(Fma::of(y)?))),
            single => Some(Self(Fma::of(&single[0])?, None)),
        }
    }

    /// A pair's sums must differ in parity, and each of its ports must read two banks (RDNA3 ISA guide, "Dual Issue
    /// VALU"). Swapping one half's factors may bring that about.
    pub fn pair(x: Fma, y: Fma) -> Option<Self> {
        let ([a, b], [c, d]) = (x.factors, y.factors);
        let suits = |&[c, d]: &[u8; 2]| bank(a) != bank(c) && bank(b) != bank(d);
        let factors = [[c, d], [d, c]].into_iter().find(suits).filter(|_| x.sum % 2 != y.sum % 2)?;
        Some(Self(x, Some(Fma { factors, ..y })))
    }

    pub fn fmas(self) -> impl Iterator<Item = Fma> {
        chain([self.0], self.1)
    }
}

impl fmt::Display for Issue {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self(x, Some(y)) => write!(f, "v_dual_fmac_f32 {x} :: v_dual_fmac_f32 {y}"),
            Self(x, None) => write!(f, "v_fmac_f32_e32 {x}"),
        }
    }
}

/// The state of the banks between two instructions.
#[derive(Clone, Copy, Default)]
pub(super) struct Banks {
    /// The factors of the last instruction, which need not be read again.
    cached: Option<[u8; 4]>,
    /// A bank that was idle has read one register ahead.
    ahead: [i32; BANKS],
    pub cycles: i32,
}

impl Banks {
    pub fn after(mut self, Issue(x, y): Issue) -> Self {
        let ([a, b], [c, d]) = (x.factors, y.unwrap_or(x).factors);
        let factors = [a, b, c, d];
        for (number, register) in factors.iter().enumerate() {
            let is_cached = self.cached.is_some_and(|cached| cached.contains(register));
            self.ahead[bank(*register)] -= i32::from(!is_cached && !factors[..number].contains(register));
        }
        Issue(x, y).fmas().for_each(|fma| self.ahead[bank(fma.sum)] -= 1);
        let cycles = self.ahead.iter().map(|ahead| -ahead).fold(1, i32::max);
        let ahead = self.ahead.map(|ahead| (ahead + cycles).min(1));
        Self { cached: Some(factors), ahead, cycles: self.cycles + cycles }
    }

    pub fn after_all(self, issues: impl Iterator<Item = Issue>) -> Self {
        issues.fold(self, Self::after)
    }

    /// How many banks have read ahead.
    pub fn lead(&self) -> i32 {
        self.ahead.iter().sum()
    }
}
