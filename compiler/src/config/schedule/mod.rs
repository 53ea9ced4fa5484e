//! How the loops of one launch are shared among workgroups and threads.

mod attention;
mod chain;
mod distribution;
mod gathering;
mod reads;
mod thread_tile;
mod tiling;
mod unroll;

use std::sync::Arc;

pub(crate) use self::attention::{AttentionTiling, LdsTile};
pub(crate) use self::chain::{ChainSchedule, LayerSplit};
pub(crate) use self::distribution::{Distribution, TileLayout};
pub(crate) use self::gathering::Gathering;
pub(crate) use self::reads::Feed;
pub(super) use self::reads::Reads;
pub(crate) use self::thread_tile::{ThreadTile, TilePoint};
pub(crate) use self::tiling::Tiling;
use super::product::{Product, Strategy, Winograd};
use crate::ir::{Index, Reduction};

/// Only a tiling promotes operands to LDS, so `Generic` cannot.
#[derive(Clone, Debug)]
pub(crate) enum Schedule {
    Tiled(Arc<Product>, Tiling),
    Attention(AttentionTiling),
    Chain(ChainSchedule),
    Generic(Distribution),
}

impl Schedule {
    pub fn strategy(&self) -> Strategy {
        match self {
            Self::Tiled(product, _) => product.strategy(),
            Self::Attention(_) => Strategy::Attention,
            Self::Chain(_) => Strategy::Chain,
            Self::Generic(_) => Strategy::Generic,
        }
    }

    pub(super) fn winograd(&self) -> Option<&Winograd> {
        if let Self::Tiled(product, _) = self { product.winograd.as_deref() } else { None }
    }

    /// The number of steps in which this schedule takes all the terms of a reduction.
    pub(super) fn steps(&self, reduction: &Reduction) -> Index {
        match self {
            Self::Tiled(product, tiling) => tiling.steps(product),
            Self::Attention(tiling) => tiling.steps(),
            Self::Chain(_) => 1.into(),
            Self::Generic(distribution) => distribution.steps(&reduction.terms()),
        }
    }

    /// The most steps that one floating-point sum may take without losing too many digits.
    pub(super) fn longest_sum(&self) -> i64 {
        let terms_per_step = match self {
            Self::Tiled(product, tiling) => tiling.points(product, super::product::GemmDim::Reduction),
            Self::Attention(tiling) => tiling.keys,
            Self::Chain(_) => 1,
            Self::Generic(distribution) => distribution.unroll,
        };
        (MAX_TERMS_PER_SUM / terms_per_step).max(1)
    }
}

/// Longer sums are split, because one f32 sum of more terms loses too many digits.
pub(super) const MAX_TERMS_PER_SUM: i64 = 1 << 15;

/// The most threads in a workgroup.
pub(super) const MAX_THREADS: i64 = 1024;
