//! Checks what the comments of the IR promise, as far as that needs no reasoning about values.

use itertools::{Itertools, chain};

use super::{
    Atom, Element, Function, Index, Kernel, LoopId, Node, Parameter, Program, Scalar, Step, Storage,
    TensorId, Variable,
};
use crate::diagnostic::Diagnostic;

type Outcome = Result<(), &'static str>;

pub fn verify(program: &Program) -> Result<(), Diagnostic> {
    let error = |place, name, fault| Diagnostic::error(place, format!("`{name}` is malformed: {fault}"));
    for kernel in &program.kernels {
        verify_kernel(kernel).map_err(|fault| error(&kernel.place, &kernel.name, fault))?;
    }
    let mut functions = program.functions.iter();
    functions.try_for_each(|it| {
        verify_function(it, &program.kernels).map_err(|fault| error(&it.place, &it.name, fault))
    })
}

fn require(holds: bool, fault: &'static str) -> Outcome {
    if holds { Ok(()) } else { Err(fault) }
}

fn verify_function(function: &Function, kernels: &[Kernel]) -> Outcome {
    let mut is_written = function.tensors.iter().map(|it| it.storage != Storage::Computed).collect_vec();
    for step in Step::walk(&function.steps) {
        let written = match step {
            Step::Launch(_) | Step::Branch(_) | Step::Loop { .. } | Step::Require(_) => Vec::new(),
            Step::User(call) => {
                call.tensors().filter(|it| it.1 == Parameter::Result).map(|it| it.0).collect()
            }
            Step::Move { from, to } => vec![*from, *to],
        };
        for tensor in written {
            require(
                function.tensors[tensor].storage == Storage::Computed,
                "an argument or constant is written",
            )?;
            is_written[tensor] = true;
        }
        let Step::Launch(call) = step else { continue };
        let kernel = &kernels[call.kernel];
        let passed = call.tensors.iter().map(|&tensor| function.tensors[tensor].ty.element);
        let are_alike = passed.eq(kernel.tensors.iter().map(|ty| ty.element));
        require(are_alike && call.sizes.len() == kernel.size_count, "a call does not suit its kernel")?;
        let is_ready = |(tensor, _): &(TensorId, _)| is_written[call.tensors[*tensor]];
        require(kernel.loads().iter().all(is_ready), "a tensor is read before it is written")?;
        for tensor in kernel.stores.iter().map(|store| call.tensors[store.tensor]) {
            require(
                function.tensors[tensor].storage == Storage::Computed,
                "an argument or constant is written",
            )?;
            is_written[tensor] = true;
        }
    }
    Ok(())
}

fn verify_kernel(kernel: &Kernel) -> Outcome {
    let reductions = kernel.reductions();
    let inner_loops = reductions.iter().flat_map(|it| it.loops()).map(|(id, _)| id.0).sorted();
    require(
        inner_loops.zip(kernel.parallel.len()..).all(|(a, b)| a == b),
        "its loops are not numbered in turn",
    )?;
    let extents = kernel.extents();
    let scope = Scope { kernel, extents: &extents, loops: Vec::new(), accumulators: Vec::new() };
    chain(&extents, kernel.tensors.iter().flat_map(|ty| &ty.shape)).try_for_each(|it| scope.known(it))?;

    let scope = Scope { loops: (0..kernel.parallel.len()).map(LoopId).collect(), ..scope };
    for store in &kernel.stores {
        scope.access(store.tensor, &store.at, store.value.element())?;
        chain(&store.at, store.inside.iter().map(|it| it.margin())).try_for_each(|it| scope.index(it))?;
    }
    kernel.roots().iter().try_for_each(|root| scope.root(root))
}

/// What a value may refer to.
struct Scope<'a> {
    kernel: &'a Kernel,
    extents: &'a [Index],
    loops: Vec<LoopId>,
    accumulators: Vec<Element>,
}

impl Scope<'_> {
    fn root(&self, root: &Scalar) -> Outcome {
        for scalar in root.own_nodes() {
            scalar.indices().into_iter().try_for_each(|index| self.index(index))?;
            self.node(scalar.node(), scalar.element())?;
        }
        Ok(())
    }

    fn node(&self, node: &Node, element: Element) -> Outcome {
        let is_well_typed = match node {
            Node::Constant(bits) => *bits == super::bits::wrapped(element, *bits),
            Node::Index(_) => element == Element::I64,
            Node::Load { tensor, at } => return self.access(*tensor, at, element),
            Node::Guard { value, outside, .. } => [value.element(), outside.element()] == [element; 2],
            Node::Op(opcode, operands) => {
                opcode.takes(&operands.iter().map(Scalar::element).collect_vec(), element)
            }
            Node::Assert { holds, value, .. } => (holds.element(), value.element()) == (Element::I1, element),
            Node::Accumulator(id) => self.accumulators.get(id.0) == Some(&element),
            Node::Register(_) => false,
            Node::Reduce(reduction, _) => {
                let before = Scope { loops: self.loops.clone(), accumulators: Vec::new(), ..*self };
                let inside = Scope {
                    loops: chain(self.loops.clone(), reduction.loops().map(|(id, _)| id)).collect(),
                    accumulators: reduction.accumulators.iter().map(|it| it.init.element()).collect(),
                    ..*self
                };
                reduction
                    .accumulators
                    .iter()
                    .try_for_each(|it| before.root(&it.init).and(inside.root(&it.update)))?;
                require(
                    reduction.slice.is_none() || reduction.merger().is_some(),
                    "a reduction that is not associative is sliced",
                )?;
                reduction.accumulators.iter().all(|it| it.init.element() == it.update.element())
            }
        };
        require(is_well_typed, "a value has the wrong type, or is used where it has no meaning")
    }

    fn access(&self, tensor: TensorId, at: &[Index], element: Element) -> Outcome {
        let ty = self.kernel.tensors.get(tensor.0);
        require(
            ty.is_some_and(|ty| (ty.element, ty.shape.len()) == (element, at.len())),
            "an access does not suit its tensor",
        )
    }

    fn known(&self, index: &Index) -> Outcome {
        require(!index.uses_data(), "an extent depends on data").and(self.index(index))
    }

    fn index(&self, index: &Index) -> Outcome {
        let has_stray = index.any_leaf(&mut |leaf| match leaf {
            Atom::Variable { variable: Variable::Loop(id), extent } => {
                !self.loops.contains(id) || self.extents[*id] != *extent
            }
            Atom::Size(id) => id.0 >= self.kernel.size_count,
            _ => !matches!(leaf, Atom::Value(value) if value.element() == Element::I64),
        });
        require(!has_stray, "an index uses a loop or a size that is not there")
    }
}
