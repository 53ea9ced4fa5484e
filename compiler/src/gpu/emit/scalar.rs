//! Computes many scalars at once, so that their loads can be joined and issued ahead of their use.
//!
//! Tensors are flat here: a load or store has one index.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use indexmap::IndexMap;
use itertools::Itertools;

use super::global::Access;
use super::runs::{Alignment, Run, runs};
use super::{Datum, Emitter, Mask};
use crate::ir::{Atom, Condition, Element, Index, Node, Opcode, Scalar, Store, TensorId};
use crate::mlir::Name;
use crate::mlir::builder::Value;

/// A scalar, and the threads that need it. In the others its value is arbitrary and it touches no memory.
pub(in crate::gpu) type Wanted = (Scalar, Mask);

/// The loads behind some scalars, apart from those whose address or mask depends on data.
pub(in crate::gpu) struct Reads {
    accesses: Vec<Access>,
    /// The access and byte that hold each load's element.
    places: HashMap<Wanted, (usize, usize)>,
}

/// One of `count` equal shares of some loads.
#[derive(Clone, Copy)]
pub(in crate::gpu) struct Portion {
    pub number: usize,
    pub count: usize,
}

impl Portion {
    pub const ALL: Self = Self { number: 0, count: 1 };

    pub fn of(self, all: Range<usize>) -> Range<usize> {
        let start = |number: usize| all.start + (all.len() * number).div_ceil(self.count);
        start(self.number)..start(self.number + 1)
    }
}

impl Reads {
    pub fn plan(e: &Emitter, wanted: &[Wanted]) -> Self {
        let (loads, elements): (Vec<_>, Vec<_>) = loads_behind(e, wanted).into_iter().unzip();
        let mut reads = Self { accesses: Vec::new(), places: HashMap::new() };
        for run in runs(elements, Alignment::Element) {
            for &(load, byte) in &run.members {
                reads.places.insert(loads[load].clone(), (reads.accesses.len(), byte));
            }
            reads.accesses.push(Access::from(run));
        }
        reads
    }

    /// How many loads there are.
    pub fn len(&self) -> usize {
        self.accesses.len()
    }

    /// The 32-bit registers that the loads fill.
    pub fn registers(&self) -> usize {
        self.accesses.iter().map(|access| access.bytes.div_ceil(4)).sum()
    }

    /// Starts all the loads.
    pub fn issue(&self, e: &Emitter) -> Vec<Value> {
        e.load_all(&self.accesses)
    }

    /// Starts a portion of the loads, with `moved` applied to every index, if `wanted` holds.
    pub fn issue_portion(
        &self,
        e: &Emitter,
        portion: Portion,
        moved: &dyn Fn(&Index) -> Index,
        wanted: &Condition,
    ) -> Vec<Value> {
        let portion = &self.accesses[portion.of(0..self.len())];
        let shifted = |access: &Access| {
            let mask = access.mask.map(moved)?.and([wanted.clone()])?;
            Some(Access { address: moved(&access.address), mask, ..access.clone() })
        };
        let accesses = portion.iter().map(shifted).collect_vec();
        let mut loaded = e.load_all(&accesses.iter().flatten().cloned().collect_vec()).into_iter();
        let zero = |access: &Access| e.b.integer(access.loaded_type(), 0);
        let each = accesses.iter().zip(portion);
        each.map(|(moved, access)| moved.as_ref().and_then(|_| loaded.next()).unwrap_or_else(|| zero(access)))
            .collect()
    }

    /// Computes the scalars from what was loaded.
    pub fn finish(&self, e: &Emitter, loaded: &[Value], wanted: &[Wanted]) -> Vec<Datum> {
        self.finish_moved(e, loaded, wanted, &Index::clone)
    }

    /// The same, with `moved` applied to every index. Nothing may assert or have an index that depends on data.
    pub fn finish_moved(
        &self,
        e: &Emitter,
        loaded: &[Value],
        wanted: &[Wanted],
        moved: &dyn Fn(&Index) -> Index,
    ) -> Vec<Datum> {
        Evaluation { e, reads: self, loaded, moved, known: HashMap::new() }.data(wanted)
    }

    /// As [`Self::finish`], with each ready for arithmetic.
    pub fn values(&self, e: &Emitter, loaded: &[Value], wanted: &[Wanted]) -> Vec<Value> {
        let data = self.finish(e, loaded, wanted).into_iter().zip(wanted);
        data.map(|(datum, (scalar, _))| e.typed(datum, scalar.element())).collect()
    }
}

/// What accesses must share to be joined: the tensor, its element type and the mask.
type Kind = (TensorId, Element, Mask);
/// An element as [`runs`] takes it, with its size and address in bytes.
type Located = (Kind, usize, Index);

fn located(tensor: TensorId, element: Element, at: &Index, mask: &Mask) -> Located {
    ((tensor, element, mask.clone()), element.bytes(), at * element.bytes() as i64)
}

impl From<Run<Kind>> for Access {
    fn from(Run { key: (tensor, element, mask), address, bytes, .. }: Run<Kind>) -> Self {
        Self { tensor, element, address, bytes, mask }
    }
}

/// The element that each load reads, under the mask of the guards around it.
fn loads_behind(e: &Emitter, wanted: &[Wanted]) -> IndexMap<Wanted, Located> {
    let (mut loads, mut seen) = (IndexMap::new(), HashSet::new());
    let mut stack = wanted.iter().rev().map(|wanted| (wanted.clone(), false)).collect_vec();
    while let Some(((scalar, mask), is_guarded)) = stack.pop() {
        let uses_data = scalar.indices().into_iter().any(Index::uses_data);
        if !seen.insert((scalar.clone(), mask.clone(), is_guarded)) || uses_data {
            continue;
        }
        if let Some(unpacked) = e.unpacked(&scalar) {
            stack.push(((unpacked, mask), is_guarded));
            continue;
        }
        match scalar.node() {
            Node::Load { tensor, at } => {
                // Unless a guard counts on its zeros, a load needs only the mask that keeps it in bounds.
                // Then a bias is loaded once for all pixels. In a tensor that is being written it would race.
                let in_bounds = || mask.relaxed_to(Condition::within(&at[0], &e.arguments.lengths[*tensor]));
                let may_stray = !is_guarded && !e.arguments.written.contains(tensor);
                let needed = may_stray.then(in_bounds).flatten().unwrap_or(mask.clone());
                let element = located(*tensor, scalar.element(), &at[0], &needed);
                if is_guarded {
                    loads.insert((scalar.clone(), mask), element);
                } else {
                    loads.entry((scalar.clone(), mask)).or_insert(element);
                }
            }
            Node::Guard { inside, value, outside } => {
                stack.extend(mask.and_not(inside).map(|mask| ((outside.clone(), mask), true)));
                stack.extend(mask.and(inside.clone()).map(|mask| ((value.clone(), mask), true)));
            }
            _ => stack
                .extend(scalar.children().into_iter().rev().map(|child| ((child, mask.clone()), is_guarded))),
        }
    }
    loads
}

/// Whether it may be the result of an f32 multiplication, even through choices.
fn is_product(scalar: &Scalar) -> bool {
    let mut products = HashSet::new();
    for node in scalar.own_nodes() {
        let is_one = match node.node() {
            Node::Op(Opcode::MulF | Opcode::DivF, _) => node.element() == Element::F32,
            Node::Op(Opcode::Select | Opcode::NegF, _) | Node::Guard { .. } | Node::Assert { .. } => {
                node.children().iter().any(|child| products.contains(child))
            }
            _ => false,
        };
        products.extend(is_one.then_some(node));
    }
    products.contains(scalar)
}

/// Whether all its bits are 0 in the threads for which its load is masked off.
fn is_zero_when_masked(scalar: &Scalar) -> bool {
    match (scalar.node(), scalar.as_widening()) {
        (Node::Load { .. }, _) => true,
        (Node::Guard { value, outside, .. }, _) => {
            outside.as_constant() == Some(0) && is_zero_when_masked(value)
        }
        (_, Some((_, narrow))) => narrow.element() != Element::F8E8M0FNU && is_zero_when_masked(narrow),
        _ => false,
    }
}

pub(super) struct Evaluation<'a, 'b, 'c> {
    pub e: &'a Emitter<'b, 'c>,
    reads: &'a Reads,
    loaded: &'a [Value],
    moved: &'a dyn Fn(&Index) -> Index,
    pub known: HashMap<Wanted, Datum>,
}

impl Evaluation<'_, '_, '_> {
    /// Neighbours are computed together where they can be.
    fn data(&mut self, wanted: &[Wanted]) -> Vec<Datum> {
        for (first, second) in wanted.iter().tuples() {
            self.try_pair([&first.0, &second.0], [&first.1, &second.1]);
        }
        wanted.iter().map(|(scalar, mask)| self.datum(scalar, mask)).collect()
    }

    pub fn datum(&mut self, scalar: &Scalar, mask: &Mask) -> Datum {
        let key = (scalar.clone(), mask.clone());
        if let Some(&(access, byte)) = self.reads.places.get(&key) {
            return Datum::Loaded { raw: self.loaded[access], byte };
        }
        self.known.get(&key).copied().unwrap_or_else(|| {
            let datum = self.compute(scalar, mask);
            self.known.insert(key, datum);
            datum
        })
    }

    fn value(&mut self, scalar: &Scalar, mask: &Mask) -> Value {
        self.e.typed(self.datum(scalar, mask), scalar.element())
    }

    fn compute(&mut self, scalar: &Scalar, mask: &Mask) -> Datum {
        let (e, element) = (self.e, scalar.element());
        if let Some(unpacked) = e.unpacked(scalar) {
            return self.datum(&unpacked, mask);
        }
        if let (Element::F16, Some([small])) = (element, scalar.operands_of(Opcode::ExtF))
            && let Some(half) = e.widened_in_pair(self.datum(small, mask), small.element())
        {
            return half;
        }
        if let Some(value) = e.shortened(scalar, &mut |operand| self.value(operand, mask)) {
            return Datum::Computed(value);
        }
        Datum::Computed(match scalar.node() {
            Node::Constant(bits) => e.b.constant(element, *bits),
            Node::Register(number) => e.bound.borrow()[*number],
            Node::Accumulator(_) | Node::Reduce(..) => {
                unreachable!("reductions are computed before their use")
            }
            Node::Index(index) => e.index_as(&(self.moved)(&self.with_data(index, mask)), Element::I64),
            Node::Load { tensor, at } => {
                let address = self.with_data(&at[0], mask) * element.bytes() as i64;
                let access =
                    Access { tensor: *tensor, element, address, bytes: element.bytes(), mask: mask.clone() };
                return Datum::Loaded { raw: e.load_all(&[access])[0], byte: 0 };
            }
            Node::Guard { inside, value, outside } => return self.guard(inside, value, outside, mask),
            Node::Op(..) if let Some(value) = e.computed_by_host(scalar) => value,
            Node::Op(Opcode::TruncF, operands) if element == Element::F16 && is_product(&operands[0]) => {
                e.rounded_product(self.value(&operands[0], mask))
            }
            Node::Op(opcode, operands) => {
                let operands = operands.iter().map(|operand| self.value(operand, mask)).collect_vec();
                e.apply(*opcode, &operands, element)
            }
            Node::Assert { holds, message, value } => {
                e.report_unless(self.value(holds, mask), message, mask);
                return self.datum(value, mask);
            }
        })
    }

    fn guard(&mut self, inside: &[Condition], value: &Scalar, outside: &Scalar, mask: &Mask) -> Datum {
        let inside =
            inside.iter().map(|condition| condition.map(|margin| self.with_data(margin, mask))).collect_vec();
        let Some(inner) = mask.and(inside.clone()) else { return self.datum(outside, mask) };
        let datum = self.datum(value, &inner);
        let is_zero_already = outside.as_constant() == Some(0) && is_zero_when_masked(value);
        let Some(outer) = mask.and_not(&inside).filter(|_| !is_zero_already) else { return datum };
        let (e, element) = (self.e, value.element());
        let [then, otherwise] = [datum, self.datum(outside, &outer)].map(|side| e.bits(side, element));
        let inside = inside.iter().map(|condition| condition.map(self.moved)).collect_vec();
        Datum::Computed(e.b.select(e.all(&inside), then, otherwise))
    }

    /// Computes the data that an index depends on.
    fn with_data(&mut self, index: &Index, mask: &Mask) -> Index {
        if !index.uses_data() {
            return index.clone();
        }
        index.map_leaves(&mut |leaf| match leaf {
            Atom::Value(data) => Index::of_scalar(&self.e.bind(self.e.frozen(self.value(data, mask)))),
            _ => leaf.clone().into(),
        })
    }
}

/// Stores whose loads are in flight.
pub(in crate::gpu) struct StartedStores {
    elements: Vec<Located>,
    wanted: Vec<Wanted>,
    reads: Reads,
    loaded: Vec<Value>,
}

impl StartedStores {
    pub fn finish(self, e: &Emitter) {
        let Self { elements, wanted, reads, loaded } = self;
        let mut evaluation =
            Evaluation { e, reads: &reads, loaded: &loaded, moved: &Index::clone, known: HashMap::new() };
        let accesses = runs(elements, Alignment::Element).into_iter().map(|run| {
            // Stores share a mask and an address only if that mask never holds.
            let members = run.members.iter().unique_by(|(_, byte)| byte);
            let data = evaluation.data(&members.map(|&(store, _)| wanted[store].clone()).collect_vec());
            let access = Access::from(run);
            let raw = e.packed(&data, access.element);
            (access, raw)
        });
        e.store_all(&accesses.collect_vec());
    }
}

impl Emitter<'_, '_> {
    pub fn data(&self, wanted: &[Wanted]) -> Vec<Datum> {
        let reads = Reads::plan(self, wanted);
        reads.finish(self, &reads.issue(self), wanted)
    }

    pub fn evaluate(&self, wanted: &[Wanted]) -> Vec<Value> {
        let reads = Reads::plan(self, wanted);
        reads.values(self, &reads.issue(self), wanted)
    }

    /// Computes and writes the stores, in batches whose loads fit `registers`.
    pub fn store(&self, stores: &[Store], registers: usize) {
        let (scattered, stores): (Vec<_>, Vec<_>) = stores.iter().cloned().partition(Store::scatters);
        self.scatter(&scattered);
        let limit = if stores.len() > 1 { registers } else { usize::MAX };
        match self.start_stores(&stores, limit) {
            Some(started) => started.finish(self),
            None => stores.chunks(stores.len().div_ceil(2)).for_each(|half| self.store(half, registers)),
        }
    }

    /// Starts the loads behind the stores, if they fit `registers` and none scatters.
    pub fn start_stores(&self, stores: &[Store], registers: usize) -> Option<StartedStores> {
        if stores.iter().any(Store::scatters) {
            return None;
        }
        let live = stores.iter().filter_map(|store| {
            let mask = Mask::of(store.inside.clone())?;
            Some((
                located(store.tensor, store.value.element(), &store.at[0], &mask),
                (store.value.clone(), mask),
            ))
        });
        let (elements, wanted): (Vec<_>, Vec<_>) = live.unzip();
        let reads = Reads::plan(self, &wanted);
        (reads.registers() <= registers).then(|| StartedStores {
            loaded: reads.issue(self),
            elements,
            wanted,
            reads,
        })
    }

    fn report_unless(&self, holds: Value, message: &str, mask: &Mask) {
        let status = self.arguments.status.as_ref().expect("a kernel with asserts has a status word");
        let number =
            status.messages.iter().position(|known| known == message).expect("collected from this kernel");
        let first = self.b.cast(Opcode::TruncI, status.first_message, Element::I32);
        let code = self.b.binary(Opcode::AddI, first, self.b.integer(Element::I32, number as i64 + 1));
        let fails = self
            .mask(mask)
            .into_iter()
            .fold(self.b.not(holds), |fails, mask| self.b.binary(Opcode::AndI, fails, mask));
        self.b.when(fails, &[], || {
            // A relaxed atomic maximum reports the same message whatever order the workgroups run in.
            let attributes = [("bin_op", "9 : i64"), ("ordering", "2 : i64"), ("syncscope", "\"agent\"")];
            self.b.op(Name::Atomic, &[status.word, code], &attributes, &[code.ty]);
            Vec::new()
        });
    }
}
