//! Chooses how each kernel runs on a chip, and turns those choices into steps. This stage uses no MLIR.

mod cost;
mod implement;
mod layout;
mod multiples;
mod partial;
mod product;
mod record;
mod schedule;
mod select;
mod specialize;
mod steps;
#[cfg(test)]
mod tests;
mod tiles;

pub(crate) use cost::{Demand, Slack};
pub(crate) use layout::Staging;
pub(crate) use partial::{Problem, Request};
pub(crate) use product::{GemmDim, Operand, Product};
pub(crate) use record::Config;
pub(crate) use schedule::{
    AttentionTiling, ChainSchedule, Distribution, Feed, Gathering, LayerSplit, LdsTile, Schedule, ThreadTile,
    TileLayout, TilePoint, Tiling,
};
pub(crate) use select::{Effort, Excess, Paths, Selector};
pub(crate) use specialize::{Outlook, Variant, fallback, serving, size_for, variants, with_measured};
pub(crate) use steps::{Origin, lower};
pub use tiles::TileReport;
pub(crate) use tiles::tiles;
