//! The things that are timed, as source for a compiler.

use rcc_check::convolution::Convolution;
use rcc_runtime::TensorType;

use crate::network::Network;
use crate::suite;

/// Ends the name of a network with open sizes. The rest is the name of its static twin.
pub const DYNAMIC: &str = "_dynamic";

pub enum Case {
    Convolution(Box<Convolution>),
    Network(Network),
}

/// What the compiler knows of the batch.
#[derive(Clone, Copy, PartialEq)]
pub enum Batch {
    Static,
    Dynamic,
}

pub struct Source {
    pub text: String,
    pub arguments: Vec<TensorType>,
    /// On gfx1100.
    pub limit_us: f64,
}

impl Case {
    pub fn all() -> impl Iterator<Item = (String, Self)> {
        let networks = Network::all().into_iter().flat_map(|(name, network)| {
            let mut twin = network.clone();
            twin.dynamic_axes = &[];
            [(name.into(), Self::Network(twin)), (format!("{name}{DYNAMIC}"), Self::Network(network))]
        });
        let convolutions = suite::convolutions().into_iter();
        networks.chain(convolutions.map(|(name, problem)| (name.into(), Self::Convolution(problem.into()))))
    }

    pub fn source(&self) -> Source {
        match self {
            Self::Convolution(problem) => {
                let source = problem.source();
                Source { text: source.text, arguments: source.arguments, limit_us: suite::limit_us(problem) }
            }
            Self::Network(network) => {
                let (text, limit_us) = network.write();
                Source { text, arguments: vec![network.argument()], limit_us }
            }
        }
    }

    /// The same layers at another batch.
    pub fn at_batch(&self, batch: usize, kind: Batch) -> Self {
        match self {
            Self::Convolution(problem) => {
                let mut problem = Convolution { batch, ..*problem.clone() };
                problem.form.dynamic = if kind == Batch::Dynamic { "n" } else { "" }.into();
                Self::Convolution(problem.into())
            }
            Self::Network(network) => {
                let mut network = network.clone();
                network.input[0] = batch;
                network.dynamic_axes = if kind == Batch::Dynamic { &[0] } else { &[] };
                Self::Network(network)
            }
        }
    }

    pub fn is_network(&self) -> bool {
        matches!(self, Self::Network(_))
    }
}
