//! Cuts each function into kernels, the same for every target.
//!
//! Assumes a module from [`crate::input`]. Guarantees kernels that access no tensor out of bounds
//! whenever their function's requirements hold, and that have no loop of extent 1.

mod algebra;
mod attention;
mod batch;
mod borders;
mod chains;
mod control;
mod duplicates;
mod float_indices;
mod fuse;
mod graph;
mod horizontal;
mod index_tables;
mod layout;
mod lift;
mod loops;
mod outline;
mod phases;
mod prologue;
mod rows;
mod siblings;
mod statistics;
mod tabulate;

use melior::ir::Module;

use self::control::Kernels;
use self::graph::Graph;
use self::outline::Outliner;
use crate::diagnostic::Diagnostic;
use crate::input::{Declarations, Op};
use crate::ir::{Constants, Folder, Program};

pub(crate) fn run(
    module: &Module,
    allows_direct: bool,
    warnings: &mut Vec<Diagnostic>,
) -> Result<(Program, Constants), Diagnostic> {
    let (mut outliner, mut folder) = (Outliner::default(), Folder::FRESH);
    let user_kernels = Declarations::of(Op::root(module))?.into();
    for function in Op::root(module).entry_points() {
        let mut graph = lift::function(function, &user_kernels, warnings)?;
        folder.allow_for(graph.ids().filter_map(|vertex| graph.constant(vertex)).map(<[u8]>::len).sum());
        let (kernels, steps) =
            control::cut(&mut graph, &mut |graph| kernels(graph, &mut folder, allows_direct))?;
        let batch = batch::prove_independent(&graph, &kernels.in_order, &steps);
        outliner.add_function(graph, kernels, steps, batch, function.labels()?)?;
    }
    Ok((outliner.program, outliner.constants))
}

/// `graph` is a function, or a part of one that has no control flow.
fn kernels(graph: &mut Graph, folder: &mut Folder, allows_direct: bool) -> Result<Kernels, Diagnostic> {
    attention::fuse(graph);
    index_tables::replace(graph, folder);
    statistics::rewrite(graph);
    let kernels = fuse::kernels(graph, folder)?;
    let kernels = phases::split(graph, kernels, allows_direct).into_iter().filter_map(loops::tidy);
    let mut kernels: Vec<_> = kernels.flat_map(|it| borders::split(it, graph)).collect();
    siblings::merge(graph, &mut kernels);
    layout::choose(graph, &mut kernels);
    horizontal::merge(graph, &mut kernels);
    rows::fuse(graph, &mut kernels);
    let read_in_runs = duplicates::remove(graph, &mut kernels);
    chains::fuse(graph, &mut kernels);
    let packings = tabulate::constants(&mut kernels, graph, folder);
    layout::block(graph, &mut kernels, &read_in_runs);
    Ok(Kernels { packings, in_order: kernels })
}
