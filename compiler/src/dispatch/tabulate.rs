//! Replaces each part of a kernel that depends only on constants by a table over the loops that it uses.
//!
//! Small tables are computed here, since their values decide what is done with them. A filter gets a kernel
//! that packs it, for the fold stage to run.
//!
//! Packing flips, transposes and pads a constant filter, cuts it into stride phases, and stores it in the
//! order that the kernel reads it. A batch norm's scales are merged into one for each channel.

use std::collections::HashMap;

use itertools::{Itertools, chain};

use super::algebra::{self, binary, select, truth};
use super::graph::{Definition, Graph, is_static, typical_count};
use crate::diagnostic::Place;
use crate::ir::Opcode::{self, *};
use crate::ir::analysis::Factor;
use crate::ir::bits::{self, bits_of};
use crate::ir::{
    Condition, Element, FloatPredicate, Folder, Index, Kernel, LoopId, Node, Scalar, TensorType,
};

/// An expression of the loop variables with fewer ops than this is cheaper than a load from a table.
const MIN_OPS_WITHOUT_LOAD: usize = 6;
/// A shorter chain of scales and shifts is left as it is written.
const MIN_CHAINED_TABLES: usize = 3;

/// Returns the kernels that pack filters.
pub(super) fn constants(kernels: &mut [Kernel], graph: &mut Graph, folder: &mut Folder) -> Vec<Kernel> {
    let mut packings = Vec::new();
    for kernel in kernels {
        let (place, extents, constant, done) =
            (kernel.place.clone(), kernel.extents(), HashMap::new(), HashMap::new());
        let mut tabulator = Tabulator { place, extents, graph, folder, constant, done };
        if let Ok([a, b]) = kernel.factors() {
            packings.extend(chain(tabulator.pack(&a, &b), tabulator.pack(&b, &a)));
        }
        kernel.stores.iter_mut().for_each(|store| *store = store.map(&mut |root| tabulator.rewrite(root)));
    }
    packings
}

struct Tabulator<'a, 'm> {
    place: Place,
    /// The extent of each of the kernel's loops.
    extents: Vec<Index>,
    graph: &'a mut Graph<'m>,
    folder: &'a mut Folder,
    constant: HashMap<Scalar, bool>,
    done: HashMap<Scalar, Scalar>,
}

impl Tabulator<'_, '_> {
    fn is_constant(&mut self, scalar: &Scalar) -> bool {
        if let Some(&known) = self.constant.get(scalar) {
            return known;
        }
        let itself = match scalar.node() {
            Node::Accumulator(_) | Node::Reduce(..) => false,
            Node::Load { tensor, .. } => self.graph.constant(*tensor).is_some(),
            _ => true,
        };
        let constant = itself
            && scalar.indices().iter().all(|index| index.used_sizes().is_empty())
            && scalar.children().iter().all(|child| self.is_constant(child));
        self.constant.insert(scalar.clone(), constant);
        constant
    }

    /// Packs a constant filter in the order that the kernel reads it. Its widening stays in the kernel, where
    /// it selects the instruction.
    fn pack(&mut self, factor: &Factor, image: &Factor) -> Option<Kernel> {
        let widening = factor.value.as_widening().filter(|_| image.value.as_widening().is_some());
        let (whole, widening) = match packed_part(factor) {
            Some(part) => (part, None),
            None if unpacks(&factor.value) => return None,
            None => (factor.value.clone(), widening),
        };
        let stored = widening.map_or(&whole, |(_, narrow)| narrow);
        if !self.is_constant(&whole) || factor.tensor.is_none() || factor.loops.is_empty() {
            return None;
        }
        let order = factor.loops.iter().copied().sorted_by_key(|&n| image.filter_rank(n)).collect_vec();
        let read: f64 =
            stored.loads().iter().map(|(tensor, _)| typical_count(self.graph.shape(*tensor))).sum();
        // A constant image, tabulated over windows, would be an im2col buffer.
        let is_filter =
            |(ty, ..): &(TensorType, _, _)| typical_count(&ty.shape) <= 2.0 * read && is_static(&ty.shape);
        let (table, packing) = match self.table(stored, &order).filter(is_filter) {
            Some((ty, value, at)) => {
                let table = self.graph.add(ty, self.place.clone(), Definition::Computed(value.clone()));
                (
                    self.graph.load(table, at),
                    Some(Kernel::filling(table, self.graph.shape(table), value, &self.place)),
                )
            }
            None => (stored.clone(), None),
        };
        // The taps that a stride phase lacks stay marked, so that their multiplies can be left out.
        let is_common = |it: &&Condition| image.value.zero_padding().is_some_and(|all| all.contains(it));
        let has_tap = stored.zero_padding().into_iter().flatten().filter(is_common).cloned();
        let table = Scalar::guard(has_tap, table, Scalar::zero(stored.element()));
        let widened =
            widening.map_or(table.clone(), |(cast, _)| Scalar::op(cast, factor.value.element(), [table]));
        self.done.insert(whole, widened);
        packing
    }

    fn rewrite(&mut self, scalar: &Scalar) -> Scalar {
        if let Some(done) = self.done.get(scalar) {
            return done.clone();
        }
        let folded = match self.is_constant(scalar) {
            true => is_worth_a_table(scalar).then(|| self.small_table(scalar)).flatten(),
            false => self.scale_and_shift(scalar),
        };
        let rewritten = folded.unwrap_or_else(|| scalar.map_children(&mut |child| self.rewrite(child)));
        self.done.insert(scalar.clone(), rewritten.clone());
        rewritten
    }

    /// Turns a chain such as `(x - mean) * rstd * gamma + beta` into `(x + -mean) * scale + beta`. That rounds
    /// differently, so it is done only to sums, whose rounding is not fixed anyway. No shift moves past a scale
    /// or joins another, since a large one may cancel most of `x`.
    fn scale_and_shift(&mut self, scalar: &Scalar) -> Option<Scalar> {
        let (mut x, mut steps) = (scalar.clone(), Vec::new());
        while let Some((opcode, inner, constant)) = self.peel_constant(&x) {
            steps.push((opcode, constant));
            x = inner;
        }
        let is_float_sum = |node: &Scalar| match node.node() {
            Node::Reduce(reduction, id) => reduction.combiner(*id).is_some_and(|it| it.opcode == AddF),
            _ => false,
        };
        if !matches!(scalar.element(), Element::F32 | Element::F64)
            || steps.iter().filter(|(_, constant)| !constant.loads().is_empty()).count() < MIN_CHAINED_TABLES
            || !x.own_nodes().iter().any(is_float_sum)
        {
            return None;
        }
        steps.reverse();
        let scales = |(opcode, _): &(Opcode, Scalar)| matches!(opcode, MulF | DivF);
        let mut value = self.rewrite(&x);
        for run in steps.chunk_by(|a, b| scales(a) && scales(b)) {
            let (opcode, constant) = match run {
                [(SubF, shift)] => (AddF, algebra::op(NegF, shift.element(), [shift.clone()])),
                [(opcode, constant)] => (*opcode, constant.clone()),
                _ => (MulF, self.one_scale(run)?),
            };
            value = binary(opcode, value, self.small_table(&constant)?);
        }
        Some(value)
    }

    /// The product of some scales, unless it overflows or underflows on the way.
    fn one_scale(&mut self, scales: &[(Opcode, Scalar)]) -> Option<Scalar> {
        let element = scales[0].1.element();
        let test = |opcode, x: &Scalar| algebra::op(opcode, Element::I1, [x.clone()]);
        let one = Scalar::constant(element, bits::rounded(element, 1.0));
        let (mut product, mut has_zero, mut is_sound) = (one, truth(false), truth(true));
        for (opcode, scale) in scales {
            product = binary(*opcode, product, scale.clone());
            let is_zero =
                algebra::op(CmpF(FloatPredicate::Oeq), Element::I1, [scale.clone(), Scalar::zero(element)]);
            has_zero = binary(OrI, has_zero, is_zero);
            let fits = select(has_zero.clone(), test(IsFinite, &product), test(IsNormal, &product));
            is_sound = binary(AndI, is_sound, fits);
        }
        let is_sound = self.small_table(&is_sound)?;
        let bytes = is_sound.as_load().and_then(|(tensor, _)| self.graph.constant(tensor));
        bytes.map_or(is_sound == truth(true), |bytes| !bytes.contains(&0)).then_some(product)
    }

    /// Splits `x op constant` into its three parts.
    fn peel_constant(&mut self, scalar: &Scalar) -> Option<(Opcode, Scalar, Scalar)> {
        let Node::Op(opcode, operands) = scalar.node() else { return None };
        match (opcode, operands.as_slice()) {
            (AddF | MulF | SubF | DivF, [x, constant]) | (AddF | MulF, [constant, x])
                if self.is_constant(constant) =>
            {
                Some((*opcode, x.clone(), constant.clone()))
            }
            _ => None,
        }
    }

    /// A load from a constant that holds `scalar`, if it is small.
    fn small_table(&mut self, scalar: &Scalar) -> Option<Scalar> {
        let order = scalar.used_loops().into_iter().collect_vec();
        let Some((ty, value, at)) = self.table(scalar, &order) else { return Some(scalar.clone()) };
        let bytes = self.graph.fold(self.folder, &ty.shape, &value, Folder::SMALL_BYTES)?.ok()?;
        if ty.shape.is_empty() {
            return Some(Scalar::constant(ty.element, bits_of(&bytes)));
        }
        let table = self.graph.add(ty, self.place.clone(), Definition::Constant(bytes.into()));
        Some(self.graph.load(table, at))
    }

    /// Describes a table of `scalar` with one axis for each loop of `order`. Returns its type, its element,
    /// and the indices at which to read it. Returns `None` if `scalar` already is a load from such a table.
    fn table(&self, scalar: &Scalar, order: &[LoopId]) -> Option<(TensorType, Scalar, Vec<Index>)> {
        let shape = order.iter().map(|&id| self.extents[id].clone()).collect_vec();
        let at = order.iter().map(|&id| Index::of_loop(id, &self.extents[id])).collect_vec();
        if let Some((tensor, old)) = scalar.as_load()
            && Index::linearize(old, self.graph.shape(tensor)) == Index::linearize(&at, &shape)
        {
            return None;
        }
        let axes = Index::loops(&shape);
        let value = scalar
            .substitute(&|atom| Some(axes[order.iter().position(|&id| Some(id) == atom.as_loop())?].clone()));
        Some((TensorType { element: scalar.element(), shape }, value, at))
    }
}

/// Whether a value widens many packed elements, so that a table of it would be larger than they are.
fn unpacks(scalar: &Scalar) -> bool {
    let is_packed = |node: &Scalar| node.as_load().is_some() && bits::is_packed(node.element());
    !bits::is_packed(scalar.element())
        && !scalar.used_loops().is_empty()
        && scalar.nodes().iter().any(is_packed)
}

/// The packed elements from which a factor is computed, if they are in bounds at every point.
fn packed_part(factor: &Factor) -> Option<Scalar> {
    let nodes = factor.value.nodes();
    let part =
        nodes.iter().rfind(|node| bits::is_packed(node.element()) && node.used_loops() == factor.loops)?;
    (part.guard_count() == factor.value.guard_count()).then(|| part.clone())
}

fn is_worth_a_table(scalar: &Scalar) -> bool {
    if unpacks(scalar) {
        return false;
    }
    let nodes = scalar.without_widening().nodes();
    let ops = nodes.iter().filter(|node| matches!(node.node(), Node::Op(..))).count();
    match nodes.iter().filter_map(Scalar::as_load).count() {
        0 => ops >= MIN_OPS_WITHOUT_LOAD,
        loads => loads + ops > 1 || scalar.used_loops().is_empty(),
    }
}
