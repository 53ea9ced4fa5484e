//! Indices as text, for messages and tests.

use std::fmt::{self, Debug, Display, Formatter};

use itertools::Itertools;

use super::{Atom, Index, Variable};

impl Display for Index {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let terms = self.terms().iter().map(|term| match term.coefficient {
            1 => term.atom.to_string(),
            -1 => format!("-{}", term.atom),
            coefficient => format!("{coefficient} * {}", term.atom),
        });
        let constant = (self.offset() != 0 || self.terms().is_empty()).then(|| self.offset().to_string());
        f.write_str(&terms.chain(constant).join(" + ").replace("+ -", "- "))
    }
}

impl Display for Atom {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let grouped = |index: &Index| match index.as_atom().is_some() || index.as_constant().is_some() {
            true => index.to_string(),
            false => format!("({index})"),
        };
        match self {
            Self::Variable { variable: Variable::Loop(n), .. } => write!(f, "{n}"),
            Self::Variable { variable: Variable::Step(n), .. } => write!(f, "step{n}"),
            Self::Variable { variable: Variable::Workgroup, .. } => f.write_str("workgroup"),
            Self::Variable { variable: Variable::Thread, .. } => f.write_str("thread"),
            Self::Size(n) => write!(f, "{n}"),
            Self::Product(factors) => write!(f, "{}", factors.iter().format(" * ")),
            Self::Div(a, b) => write!(f, "({} / {})", grouped(a), grouped(b)),
            Self::Mod(a, b) => write!(f, "({} % {})", grouped(a), grouped(b)),
            Self::Min(a, b) => write!(f, "min({a}, {b})"),
            Self::Max(a, b) => write!(f, "max({a}, {b})"),
            Self::Op(op, operands) => write!(f, "{}({})", op.name(), operands.iter().format(", ")),
            Self::Value(value) => write!(f, "{value:?}"),
        }
    }
}

impl Debug for Index {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}

impl Debug for Atom {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        Display::fmt(self, f)
    }
}
