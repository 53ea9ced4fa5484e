//! Recognises sums of products, and the part that each axis of an operand plays in one.

use std::collections::BTreeSet;

use crate::ir::{Index, Kernel, LoopId, Opcode, Reduction, Scalar, TensorId};

/// Whether one worker can take all the stride phases of an input gradient. With more phases, its sums would leave room for too few
/// rows and columns. With more `taps` than a 7x7 filter of stride 2 gives a phase, a step would outgrow LDS.
/// With one output channel to a group, the workers are better spread over the groups.
pub fn can_share_phases(phases: i64, taps: i64, channels: i64) -> bool {
    phases <= 4 && taps <= 16 && channels > 1
}

impl Reduction {
    /// `a` and `b`, if the only accumulator is updated to `acc + a * b`.
    pub fn factors(&self) -> Option<[Scalar; 2]> {
        let [sum] = <[_; 1]>::try_from(self.combiners()?).ok()?;
        let element = sum.term.element();
        let factors =
            sum.term.operands_of(Opcode::multiply(element)).filter(|_| sum.opcode == Opcode::add(element))?;
        factors.to_vec().try_into().ok()
    }
}

impl Kernel {
    /// The factors of the sum of products that is its only reduction, or why there is none.
    pub fn factors(&self) -> Result<[Factor; 2], &'static str> {
        let reduction = self.reduction().ok_or("it does not have exactly one reduction")?;
        let [a, b] =
            reduction.factors().ok_or("its update is not simply `accumulator + a * b` at every point")?;
        Ok([Factor::new(&a, &b, self, &reduction), Factor::new(&b, &a, self, &reduction)])
    }
}

/// One factor of a product, and how it reads its tensor.
pub struct Factor {
    pub value: Scalar,
    /// The tensor of the factor's main load, which is the load that uses the most loops.
    pub tensor: Option<TensorId>,
    pub loops: BTreeSet<LoopId>,
    /// The loops in each index of the main load.
    axes: Vec<BTreeSet<LoopId>>,
    /// The loops that the other factor uses.
    shared: BTreeSet<LoopId>,
    extents: Vec<Index>,
    first_reduction: LoopId,
}

impl Factor {
    fn new(value: &Scalar, other: &Scalar, kernel: &Kernel, reduction: &Reduction) -> Self {
        let loads = value.loads().into_iter();
        let main = loads.max_by_key(|(_, at)| at.iter().map(|index| index.used_loops().len()).sum::<usize>());
        Self {
            value: value.clone(),
            tensor: main.as_ref().map(|(tensor, _)| *tensor),
            loops: value.used_loops(),
            axes: main.iter().flat_map(|(_, at)| at).map(Index::used_loops).collect(),
            shared: other.used_loops(),
            extents: [kernel.parallel.as_slice(), &reduction.extents].concat(),
            first_reduction: reduction.first_loop,
        }
    }

    fn reduces(&self, axis: usize) -> bool {
        self.axes[axis].last().is_some_and(|&n| n >= self.first_reduction)
    }

    /// Whether a window slides along some axis, as in a convolution's image.
    pub fn has_window(&self) -> bool {
        (0..self.axes.len()).any(|axis| self.reduces(axis) && !self.axes[axis].is_subset(&self.shared))
    }

    /// Whether the sum runs along the tensor's outermost axis and along another, as in a filter's gradient.
    pub fn sums_over_samples(&self) -> bool {
        let summed = (0..self.axes.len()).filter(|&axis| self.reduces(axis));
        summed.count() > 1 && self.reduces(0)
    }

    /// The axis that both factors run along together: the longest that is summed over, or in a
    /// depthwise convolution the longest that is not.
    pub fn channel_axis(&self) -> Option<usize> {
        let length = |axis: usize| {
            self.axes[axis]
                .iter()
                .map(|&n| self.extents[n].as_constant().unwrap_or(1))
                .fold(1, i64::saturating_mul)
        };
        (0..self.axes.len())
            .filter(|&axis| !self.axes[axis].is_empty() && self.axes[axis].is_subset(&self.shared))
            .max_by_key(|&axis| (self.reduces(axis), length(axis)))
    }

    /// Sorts the loops of the other factor, a filter, into the order in which it is best stored:
    /// outputs, then taps, then the channel.
    pub fn filter_rank(&self, number: LoopId) -> impl Ord + use<> {
        let axis = self.axes.iter().position(|loops| loops.contains(&number));
        let is_reduction = number >= self.first_reduction;
        let is_channel = self.channel_axis().is_some_and(|channel| {
            let is_depthwise_last = !self.reduces(channel) && channel + 1 == self.axes.len();
            axis == Some(channel) && (is_reduction || is_depthwise_last)
        });
        (is_channel, is_reduction, axis.filter(|_| is_reduction), number)
    }
}
