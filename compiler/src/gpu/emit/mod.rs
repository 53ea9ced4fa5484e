//! Turns indices and scalars into ops. The kernel builders say which elements each thread handles, and
//! this layer finds the wide accesses, the masks and the cheapest address arithmetic.

mod arithmetic;
mod bits;
mod global;
mod halves;
mod host;
mod index;
mod lds;
mod mask;
mod packed;
mod pairs;
mod reads;
mod runs;
mod scalar;
mod scatter;
mod small_floats;
mod stores;
mod wave;

use std::cell::RefCell;
use std::collections::HashMap;

pub(super) use bits::Datum;
pub(crate) use host::Needs;
pub(super) use lds::LDS_SYMBOL;
pub(super) use mask::Mask;
pub(super) use reads::{Portion, Reads, Wanted};

use crate::chip::Chip;
use crate::ir::{Atom, Condition, Element, Index, Node, Opcode, Scalar, TensorId, Variable};
use crate::mlir::Name;
use crate::mlir::builder::{Builder, Type, Value};

/// What a kernel is called with.
pub(super) struct Arguments {
    pub tensors: HashMap<TensorId, Value>,
    /// The number of elements in each tensor.
    pub lengths: Vec<Index>,
    /// The element type of each tensor.
    pub elements: Vec<Element>,
    /// The tensors that the kernel stores to.
    pub written: Vec<TensorId>,
    pub sizes: Vec<Value>,
    pub status: Option<Status>,
    pub first_workgroup: Value,
    pub workgroups: Index,
    /// How many more arguments the kernel may have.
    pub room: usize,
    /// Whether the kernel must be right at every size, and so may set no limits.
    pub is_wide: bool,
}

/// Where a failed assert leaves the number of its message, plus one.
pub(super) struct Status {
    pub word: Value,
    pub first_message: Value,
    pub messages: Vec<String>,
}

/// From the lowest to the highest. The first three are for a wave that multiplies, and say how far it has got.
#[derive(Clone, Copy)]
pub(super) enum Priority {
    Late,
    Midway,
    Early,
    Copying,
}

pub(super) struct Emitter<'b, 'c> {
    pub b: &'b Builder<'c>,
    chip: &'b Chip,
    arguments: Arguments,
    variables: RefCell<HashMap<Variable, Value>>,
    indices: RefCell<HashMap<(Index, Element), Value>>,
    splits: RefCell<HashMap<Index, (Index, Index)>>,
    host: host::Host,
    /// The values behind the scalars that [`Self::bind`] has returned.
    bound: RefCell<Vec<Value>>,
}

impl<'b, 'c> Emitter<'b, 'c> {
    pub fn new(b: &'b Builder<'c>, chip: &'b Chip, arguments: Arguments) -> Self {
        let id = |name| {
            let id = b.pure(name, &[], &[("dimension", "#gpu<dim x>")], Type::Index);
            b.cast(Name::IndexCastUI, id, Element::I32)
        };
        let workgroup = b.binary(Opcode::AddI, id(Name::BlockId), arguments.first_workgroup);
        let variables =
            HashMap::from([(Variable::Thread, id(Name::ThreadId)), (Variable::Workgroup, workgroup)]);
        Self {
            b,
            chip,
            arguments,
            variables: variables.into(),
            indices: RefCell::default(),
            splits: RefCell::default(),
            host: host::Host::default(),
            bound: RefCell::default(),
        }
    }

    /// A scalar that stands for a value that has been computed.
    pub fn bind(&self, value: Value) -> Scalar {
        let Type::Scalar(element) = value.ty else { unreachable!("only scalars are bound") };
        self.bound.borrow_mut().push(value);
        Scalar::new(element, Node::Register(self.bound.borrow().len() - 1))
    }

    /// Gives a scalar from [`Self::bind`] another value, for all that is computed from now on.
    pub fn rebind(&self, scalar: &Scalar, value: Value) {
        let Node::Register(number) = scalar.node() else { unreachable!("it was bound") };
        self.bound.borrow_mut()[*number] = value;
    }

    /// Runs `body` `count` times, with `counter` as its number. `counter` is a `Variable::Step` whose
    /// extent is at least `count`, and no loop is built if that is 1.
    pub fn repeat(
        &self,
        counter: &Index,
        count: &Index,
        initial: &[Value],
        body: impl FnOnce(&[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let run = || match counter.as_atom() {
            Some(Atom::Variable { variable, .. }) => {
                self.b.fold(self.index(count), initial, |number, carried| {
                    self.variables.borrow_mut().insert(*variable, number);
                    body(carried)
                })
            }
            _ => body(initial),
        };
        let has_steps = Condition::at_least(count, 1);
        match has_steps.decided() {
            Some(true) => run(),
            Some(false) => initial.to_vec(),
            None => self.b.when(self.all(&[has_steps]), initial, run),
        }
    }

    /// Runs `body` in the threads for which `mask` holds.
    pub fn only(&self, mask: &Mask, body: impl FnOnce()) {
        match self.mask(mask) {
            None => body(),
            Some(holds) => drop(self.b.when(holds, &[], || {
                body();
                Vec::new()
            })),
        }
    }

    /// Waits until every wave of the workgroup has finished its LDS accesses. Global loads stay in flight.
    pub fn barrier(&self) {
        self.b.op(Name::LdsBarrier, &[], &[], &[]);
    }

    /// Sets which of a SIMD's waves goes first when several are ready.
    pub fn set_priority(&self, priority: Priority) {
        self.b.op(Name::SetPriority, &[], &[("priority", &format!("{} : i16", priority as u8))], &[]);
    }

    /// Keeps LLVM from sinking earlier loads into the branch that uses them. It costs no instruction.
    pub fn pin_loads(&self) {
        let acquire_release = ("ordering", "6 : i64");
        self.b.op(Name::Fence, &[], &[acquire_release, ("syncscope", "\"singlethread\"")], &[]);
    }

    /// Keeps LLVM's scheduler from moving any instruction across this point.
    pub fn fence_scheduler(&self) {
        self.b.op(Name::SchedulerBarrier, &[], &[("mask", "0 : i32")], &[]);
    }
}
