//! How to run one function on one chip.
//!
//! Buffers are dense, row-major and 16-byte aligned. A plan gives only the size of each intermediate:
//! the runtime derives lifetimes from the launches, and places them once the sizes are known.

use serde::{Deserialize, Serialize};

use super::{ElementType, Expr, Label};

/// The signature, buffers and launches of one function.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub name: String,
    /// What [`Expr::size`] refers to.
    pub sizes: Vec<Size>,
    /// Every extent is checked, so two axes with the same expression must agree.
    pub arguments: Vec<Input>,
    pub results: Vec<Output>,
    /// Checked in order, before anything is allocated or launched.
    pub requirements: Vec<Requirement>,
    /// The bytes of each [`Buffer::Intermediate`].
    pub intermediates: Vec<Expr>,
    /// A kernel whose assert fails stores 1 + an index into this in the status word.
    pub assert_messages: Vec<String>,
    pub steps: Vec<Step>,
    pub batch: Batch,
}

/// A number known only when the function is called.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Size {
    /// An extent of an argument.
    Axis { argument: usize, axis: usize },
    /// A function of earlier sizes, named so that expressions need not repeat it.
    Derived(Expr),
    /// The number of trips that a [`Loop`] has finished. It is 0 until that starts.
    Counter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TensorType {
    pub element: ElementType,
    pub shape: Vec<Expr>,
}

/// One argument of a function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    #[serde(rename = "type")]
    pub ty: TensorType,
    pub label: Label,
}

/// One result of a function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    #[serde(rename = "type")]
    pub ty: TensorType,
    pub label: Label,
    /// [`Buffer::Result`] with this result's own index if kernels write it. Any other buffer is copied
    /// after the last launch: an argument, a constant, an intermediate, or a result that kernels write.
    pub source: Buffer,
}

/// A condition on the sizes, without which the call is refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Requirement {
    /// Holds if it is not zero.
    pub condition: Expr,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Buffer {
    Argument(usize),
    Result(usize),
    /// An index into [`Bundle::constants`](super::Bundle::constants).
    Constant(usize),
    /// Lives from the first launch that names it to the last, and starts uninitialised.
    Intermediate(usize),
}

/// One thing that a call does. Steps run in order.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Launch(Launch),
    /// Takes the first arm whose condition holds, and one must hold. Branches and loops nest at most 16 deep.
    Branch(Vec<Arm>),
    Loop(Loop),
    /// `to` takes the contents of `from`, which has as many bytes and is left undefined. Both are results or
    /// intermediates. Nothing is copied: the two exchange their memory.
    Move {
        from: Buffer,
        to: Buffer,
    },
    /// Refuses the call if it is reached and does not hold. That is found out before any launch.
    Require(Requirement),
}

/// Repeats some steps.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loop {
    /// The index of a [`Size::Counter`].
    pub counter: usize,
    /// There are none if it is negative.
    pub trips: Expr,
    pub steps: Vec<Step>,
}

/// One way through a [`Step::Branch`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arm {
    /// Holds if it is not zero.
    pub condition: Expr,
    pub steps: Vec<Step>,
}

/// A grid of workgroups, along x, y and z.
///
/// A generated kernel uses x alone. After `arguments`, it takes a u32 that it adds to its workgroup id. That lets
/// the runtime cut a grid past HIP's limits into several.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub kernel: String,
    /// For a user's kernel, the one of [`Bundle::constants`](super::Bundle::constants) that is its code object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub object: Option<usize>,
    /// The launch is skipped if one is 0.
    pub workgroups: [Expr; 3],
    pub workgroup_size: [u32; 3],
    pub arguments: Vec<KernelArgument>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KernelArgument {
    /// A pointer to the buffer.
    Buffer(Buffer),
    /// A pointer to the u32 in which a failed assert is reported.
    Status,
    /// An i64. A narrower scalar is its low bytes.
    Size(Expr),
    /// The first `bytes` of the buffer, 1 to 8, by value. The call has to wait for the device to read them.
    Scalar { buffer: Buffer, bytes: usize },
}

/// Whether a call may be split among devices.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Batch {
    /// The samples along this size do not affect each other. An argument or result is cut along the
    /// axis whose extent is exactly `Expr::size(size)`. One with no such axis is the same on every device.
    Independent { size: usize },
    /// `reason` completes "the batch cannot be split: ...".
    Indivisible { reason: String },
}

impl Default for Batch {
    fn default() -> Self {
        Self::Indivisible { reason: "no dimension is dynamic".into() }
    }
}

impl Plan {
    /// Every launch, in order, whichever arm or loop it is in.
    pub fn launches(&self) -> impl Iterator<Item = &Launch> {
        let mut pending: Vec<_> = self.steps.iter().rev().collect();
        std::iter::from_fn(move || {
            loop {
                match pending.pop()? {
                    Step::Launch(launch) => return Some(launch),
                    Step::Branch(arms) => pending.extend(arms.iter().flat_map(|arm| &arm.steps).rev()),
                    Step::Loop(repeated) => pending.extend(repeated.steps.iter().rev()),
                    Step::Move { .. } | Step::Require(_) => {}
                }
            }
        })
    }
}

impl Launch {
    /// That of a generated kernel.
    pub fn generated(kernel: String, workgroups: Expr, threads: u32, arguments: Vec<KernelArgument>) -> Self {
        let (workgroups, workgroup_size) = ([workgroups, 1.into(), 1.into()], [threads, 1, 1]);
        Self { kernel, object: None, workgroups, workgroup_size, arguments }
    }

    /// The buffers that the kernel is given.
    pub fn buffers(&self) -> impl Iterator<Item = Buffer> {
        self.arguments.iter().filter_map(|argument| match argument {
            KernelArgument::Buffer(buffer) | KernelArgument::Scalar { buffer, .. } => Some(*buffer),
            KernelArgument::Status | KernelArgument::Size(_) => None,
        })
    }
}
