//! Says which loop each of a schedule's tile sizes is for.

use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

use super::product::{GemmDim, Product, Strategy};
use super::schedule::Schedule;
use crate::chip::Chip;
use crate::ir::{Kernel, LoopId};

/// One number of a schedule's `tile_sizes`, and the loop that it cuts.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TileReport {
    /// The tile size.
    pub size: i64,
    /// The loop's extent, which may depend on dynamic sizes such as `s0`. It is given only for products.
    pub extent: Option<String>,
    /// `batch`, `rows`, `columns` or `reduction` in a product, `queries` or `keys` in attention, and otherwise
    /// `outputs` or `terms`.
    pub dimension: String,
    /// In a product, the kernel's loops that were merged into this one. A convolution's loops have names such
    /// as `output channels`. Other loops are named as in a dump: `d0`, `d1` and so on.
    pub loops: Vec<String>,
}

/// `kernel` is the kernel before any rewrite, and `schedule` belongs to one of its launches.
pub(crate) fn tiles(kernel: &Kernel, schedule: &Schedule, chip: &Chip) -> Vec<TileReport> {
    let dimensions = match schedule {
        Schedule::Tiled(product, tiling) => return of_product(kernel, product, &tiling.tile, chip),
        Schedule::Attention(_) => ["queries", "keys"],
        _ => ["outputs", "terms"],
    };
    let tile = |(size, dimension): (i64, &str)| TileReport {
        size,
        extent: None,
        dimension: dimension.into(),
        loops: Vec::new(),
    };
    schedule.config().tile_sizes.into_iter().zip(dimensions).map(tile).collect()
}

fn of_product(kernel: &Kernel, product: &Product, sizes: &[i64], chip: &Chip) -> Vec<TileReport> {
    // Winograd's method has loops of its own.
    let is_convolution = product.strategy() != Strategy::Contraction && product.winograd.is_none();
    let names = is_convolution.then(|| convolution_names(kernel, chip)).flatten().unwrap_or_default();
    let name = |id: LoopId| names.get(&id).cloned().unwrap_or_else(|| id.to_string());
    let tiles = product.loops.iter().zip(sizes).enumerate().map(|(number, (each, &size))| TileReport {
        size,
        extent: Some(each.extent.to_string()),
        dimension: format!("{:?}", each.dim).to_lowercase(),
        loops: match product.winograd {
            Some(_) => Vec::from_iter((number == 0).then(|| "Winograd's points".into())),
            None if product.is_phase(number) => vec!["shared stride phases".into()],
            None => each.definition.used_loops().into_iter().map(name).collect(),
        },
    });
    tiles.collect()
}

/// The usual names for the loops of a convolution. They would mislead in a filter's gradient, whose window is
/// longer than its output, so that gives `None`.
fn convolution_names(kernel: &Kernel, chip: &Chip) -> Option<HashMap<LoopId, String>> {
    let product =
        Product::recognise(&kernel.flattened(), chip).ok()?.shaped(kernel, Strategy::Direct).ok()?;
    let windows = product.axes().filter(|axis| axis.is_window());
    let windows = windows.map(|axis| [axis.terms[0].0, axis.terms[1].0]).sorted().collect_vec();
    let length = |number: usize| product.loops[number].extent.typical();
    let image = product.loops[windows.first()?[0]].dim;
    let axes: &[&str] = match windows.len() {
        _ if windows.iter().any(|&[output, tap]| length(tap) > length(output)) => return None,
        1 => &["length"],
        2 => &["height", "width"],
        3 => &["depth", "height", "width"],
        _ => return None,
    };
    let names = product.loops.iter().enumerate().filter_map(|(number, each)| {
        let axis = windows.iter().position(|window| window.contains(&number)).map(|it| axes[it]);
        let name = match (each.dim, axis) {
            (GemmDim::Reduction, Some(axis)) => format!("filter {axis}"),
            (_, Some(axis)) => format!("output {axis}"),
            (GemmDim::Reduction, None) => "input channels".into(),
            (GemmDim::Batch, None) if product.is_phase(number) => "stride phases".into(),
            (GemmDim::Batch, None) => "groups".into(),
            (dim, None) if dim != image => "output channels".into(),
            // If there is only one window, this loop could be the image's other axis, so it gets no name.
            _ => (windows.len() > 1).then(|| "samples".into())?,
        };
        Some((each.definition.as_atom()?.as_loop()?, name))
    });
    Some(names.collect())
}
