//! Lets the stride phases of an input gradient share one tile of the image.
//!
//! The dispatch stage gives every phase the same number of taps, and makes both factors zero at a tap that a phase
//! lacks. The phases then look like a batch of separate products. But they read the same image, so a worker can take
//! them all, read each fragment of the image once, and leave out the multiplies of the missing taps.

use itertools::{Itertools, izip};

use super::{Axis, GemmDim, Operand, Product};
use crate::ir::analysis::can_share_phases;
use crate::ir::{Condition, Index, LoopId, Node, Scalar};

#[derive(Clone, Debug)]
pub(crate) struct Phases {
    /// The operand that is the filter. It has one axis for each cut, which runs over the taps that exist.
    pub filter: usize,
    pub cuts: Vec<Cut>,
}

/// One axis of the filter, of which `tap * count + phase` is the position.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    /// The product's batch loop over the phases, and its reduction loop over the taps of one.
    pub phase: usize,
    pub tap: usize,
    /// The number of phases.
    count: i64,
    /// The taps of all the phases together.
    length: i64,
}

impl Phases {
    pub fn count(&self) -> i64 {
        self.cuts.iter().map(|cut| cut.count).fold(1, i64::saturating_mul)
    }

    /// The share of the multiplies that are done.
    pub fn density(&self) -> f64 {
        let padded = |cut: &Cut| (cut.length as f64 / cut.count as f64).ceil() * cut.count as f64;
        self.cuts.iter().map(|cut| cut.length as f64 / padded(cut)).product()
    }

    /// Whether a point's phase has the point's tap. Both must be constants.
    pub fn has_tap(&self, point: &[Index]) -> bool {
        let position = |cut: &Cut| &point[cut.tap] * cut.count + &point[cut.phase];
        self.cuts.iter().all(|cut| position(cut).as_constant().expect("taps are unrolled") < cut.length)
    }
}

impl Product {
    /// The same product with shared phases, if it has any. Every axis must still be a single loop.
    pub(super) fn sharing_phases(&self) -> Option<Self> {
        let loops = Index::loops(self.loops.iter().map(|each| &each.extent));
        let values = self.operands.each_ref().map(|operand| operand.at_loops(&loops));
        let [first, second] = [values[0].zero_padding()?, values[1].zero_padding()?];
        let common = first.iter().filter(|condition| second.contains(condition));
        let (masks, cuts): (Vec<_>, Vec<_>) = common.filter_map(|it| Some((it, self.cut(it)?))).unzip();
        let image = values.iter().position(|value| is_only_masked(value, &masks, &cuts))?;
        let phases = Phases { filter: 1 - image, cuts };
        if !self.can_share(&phases) {
            return None;
        }
        let mut shared = self.clone();
        for cut in &phases.cuts {
            shared.operands[image] = shared.operands[image].at_first_phase(cut);
            shared.operands[phases.filter] = shared.operands[phases.filter].uncut(cut);
        }
        let windowed = shared.windowed();
        let has_windows = phases.cuts.iter().all(|cut| windowed.slides(cut.tap));
        has_windows.then_some(Self { phases: Some(phases), ..shared })
    }

    fn can_share(&self, phases: &Phases) -> bool {
        let taps = phases.cuts.iter().map(|cut| self.loops[cut.tap].extent.typical());
        let channels = self.points([GemmDim::Rows, GemmDim::Columns][phases.filter]);
        !phases.cuts.is_empty()
            && phases.cuts.iter().flat_map(|cut| [cut.phase, cut.tap]).all_unique()
            && can_share_phases(phases.count(), taps.fold(1, i64::saturating_mul), channels as i64)
    }

    /// Matches `tap * count + phase < length`, if the first phase has every tap.
    fn cut(&self, condition: &Condition) -> Option<Cut> {
        let [phase, tap] = condition.margin().terms() else { return None };
        let (count, length) = (-tap.coefficient, condition.margin().offset() + 1);
        let cut = Cut { phase: phase.atom.as_loop()?.0, tap: tap.atom.as_loop()?.0, count, length };
        let is = |number: usize, dim, extent: i64| {
            self.loops[number].dim == dim && self.loops[number].extent.as_constant() == Some(extent)
        };
        (phase.coefficient == -1
            && count > 1
            && is(cut.phase, GemmDim::Batch, count)
            && is(cut.tap, GemmDim::Reduction, num_integer::div_ceil(length, count)))
        .then_some(cut)
    }

    pub fn cuts(&self) -> &[Cut] {
        self.phases.as_ref().map_or(&[], |it| &it.cuts)
    }

    pub fn is_phase(&self, number: usize) -> bool {
        self.cuts().iter().any(|cut| cut.phase == number)
    }

    /// Whether an operand is the same for all of a worker's multiply steps along the batch.
    pub fn is_shared(&self, operand: usize) -> bool {
        self.phases.as_ref().is_some_and(|it| it.filter != operand)
    }

    /// See [`Phases::density`].
    pub fn density(&self) -> f64 {
        self.phases.as_ref().map_or(1.0, Phases::density)
    }

    /// The size that a tile must have along a loop, if phases are shared and that leaves no choice.
    pub(in crate::config) fn size_for_phases(&self, number: usize) -> Option<i64> {
        let is_cut = self.cuts().iter().any(|cut| [cut.phase, cut.tap].contains(&number));
        let is_group = self.phases.is_some() && self.loops[number].dim == GemmDim::Batch;
        if is_cut { self.loops[number].extent.as_constant() } else { is_group.then_some(1) }
    }

    /// Whether a schedule gives each worker all the phases and taps, as it must if they are shared.
    pub(super) fn suits_phases(&self, tile: &[i64], batch_workers: i64) -> bool {
        let fits = |(number, &size)| self.size_for_phases(number).is_none_or(|wanted| wanted == size);
        self.phases.is_none() || batch_workers == 1 && izip!(0..self.loops.len(), tile).all(fits)
    }
}

/// Whether a value depends on the phases only by these conditions of its guards, as the image does.
fn is_only_masked(value: &Scalar, masks: &[&Condition], cuts: &[Cut]) -> bool {
    let uses_phase = |index: &Index| cuts.iter().any(|cut| index.used_loops().contains(&LoopId(cut.phase)));
    value.nodes().iter().all(|node| match node.node() {
        Node::Guard { inside, .. } => inside.iter().all(|it| masks.contains(&it) || !uses_phase(it.margin())),
        _ => !node.indices().into_iter().any(uses_phase),
    })
}

impl Operand {
    fn at_first_phase(&self, cut: &Cut) -> Self {
        self.without_phase_axis(cut, self.axes.clone(), |_| {})
    }

    /// Joins the axes of a cut's phases and taps into one.
    fn uncut(&self, cut: &Cut) -> Self {
        let [phase, tap] = [cut.phase, cut.tap].map(|it| self.axis_of(it).expect("the filter has both"));
        let mut axes = self.axes.clone();
        axes[tap] =
            Axis { terms: vec![(cut.tap, cut.count)], phase: Some(cut.phase), extent: cut.length.into() };
        self.without_phase_axis(cut, axes, |at| (at[tap], at[phase]) = at[tap].div_mod(&cut.count.into()))
    }

    /// `adjust` gets the position along each of `axes`, in terms of those that are left. The phase is 0 in it.
    fn without_phase_axis(&self, cut: &Cut, mut axes: Vec<Axis>, adjust: impl FnOnce(&mut [Index])) -> Self {
        let phase = self.axis_of(cut.phase).expect("a batch loop is an axis");
        axes.remove(phase);
        let mut at = Index::loops(axes.iter().map(|axis| &axis.extent));
        at.insert(phase, 0.into());
        adjust(&mut at);
        Self { value: self.value.at(&at), axes, ..self.clone() }
    }
}
