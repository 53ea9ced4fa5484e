//! Merges the states of a team's members: within a wave by shuffles, and between waves through LDS.
//!
//! Neighbours are merged first, the earlier on the left, so the order of the terms is kept.

use std::iter::zip;

use itertools::Itertools;

use super::reduce::{Team, computed, everywhere};
use crate::gpu::emit::Datum;
use crate::ir::analysis::{Merger, Piece};
use crate::ir::{Condition, Element, Index, Opcode, Scalar};

/// The states that one thread merges between two barriers.
const FAN_IN: i64 = 16;

impl Team<'_, '_, '_> {
    /// Every member ends with the totals. A constant is the same in all of them, and so stays where it is.
    pub fn exchange(&self, merger: &Merger, mut values: Vec<Scalar>, mut lds_is_read: bool) -> Vec<Scalar> {
        // Each run of this many members has the same values.
        let mut merged = 1;
        while merged < self.size {
            let others = if merged < self.seat.in_wave {
                self.shuffled(&values, merged, merger.is_ordered())
            } else {
                if std::mem::replace(&mut lds_is_read, true) {
                    self.e.barrier(); // No wave still reads what we overwrite.
                }
                self.through_lds(&values, merged, FAN_IN.min(self.size / merged))
            };
            merged *= others.len() as i64;
            let count = merger.term.len();
            let states = (0..values.len()).step_by(count).flat_map(|first| {
                let pieces =
                    others.iter().map(|it| Piece::from(it[first..first + count].to_vec())).collect_vec();
                match &pieces[..] {
                    [first, second] => merger.merge(Some(&first.state), std::slice::from_ref(second)),
                    _ => merger.merge(None, &pieces),
                }
            });
            values = computed(self.e, everywhere(states.collect()));
        }
        values
    }

    /// The values of this member and of the one at `distance` in the pair's run.
    fn shuffled(&self, values: &[Scalar], distance: i64, in_order: bool) -> Vec<Vec<Scalar>> {
        let (e, is_later) = (self.e, &self.member / distance % 2);
        let lane = self.thread % self.seat.wave_size
            + (Index::from(1) - &is_later * 2) * (distance * self.seat.stride);
        let shuffle = |value: &Scalar| {
            let (element, own) = (value.element(), e.data(&everywhere(vec![value.clone()])));
            let raw = e.packed(&own, element);
            let words = (0..element.bytes().div_ceil(4))
                .map(|word| e.shuffle(e.b.cast(Opcode::ExtUI, e.b.extract(raw, word), Element::I32), &lane));
            e.bind(e.typed(Datum::Loaded { raw: e.b.vector(&words.collect_vec()), byte: 0 }, element))
        };
        let others =
            values.iter().map(|it| if it.as_constant().is_some() { it.clone() } else { shuffle(it) });
        let (own, others) = (values.to_vec(), others.collect_vec());
        if !in_order {
            return vec![own, others];
        }
        let exists = Some(e.bind(e.all(&[Condition::at_least(&is_later, 1)])));
        let swapped = |state: &Vec<Scalar>, otherwise| {
            Piece { state: state.clone(), exists: exists.clone() }.or(otherwise)
        };
        vec![swapped(&others, &own), swapped(&own, &others)]
    }

    /// The values of `fan_in` runs of `merged` members, this one's among them.
    fn through_lds(&self, values: &[Scalar], merged: i64, fan_in: i64) -> Vec<Vec<Scalar>> {
        let (e, seat) = (self.e, self.seat);
        let slot = |number: usize, thread: &Index| (thread + number as i64 * seat.threads) * seat.slot_bytes;
        let moving =
            values.iter().enumerate().filter(|(_, value)| value.as_constant().is_none()).collect_vec();
        let data = e.data(&everywhere(moving.iter().map(|(_, value)| (*value).clone()).collect()));
        for (&(number, value), datum) in zip(&moving, data) {
            e.write_lds(&[slot(number, self.thread)], &[datum], value.element());
        }
        e.barrier();
        let first = match seat.stride {
            1 => self.thread / (merged * fan_in) * (merged * fan_in),
            stride => self.thread % stride + &self.member / (merged * fan_in) * (merged * fan_in * stride),
        };
        let of_run = |run: i64| {
            let mut others = values.to_vec();
            for &(number, value) in &moving {
                let datum =
                    e.read_lds(&[slot(number, &(&first + run * merged * seat.stride))], value.element())[0];
                others[number] = e.bind(e.typed(datum, value.element()));
            }
            others
        };
        (0..fan_in).map(of_run).collect()
    }
}
