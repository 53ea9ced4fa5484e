//! Searches for the constants under which the estimate ranks timed candidates best.

use std::collections::BTreeMap;

use itertools::izip;
use rcc_compiler::tools::{Costs, Estimate};

/// The choice of a candidate is softened: all whose estimates are within about this share of the least count
/// as partly chosen.
const SOFTNESS: f64 = 0.025;
/// The weights of two squared errors of the estimate: how it varies among a kernel's candidates, and the part
/// that they all share.
const SPREAD_WEIGHT: f64 = 2.0;
const LEVEL_WEIGHT: f64 = 0.3;
/// Beyond this size, an error counts linearly instead of squared, so that a candidate that spilled does not
/// dominate the fit.
const OUTLIER: f64 = 0.1;
/// The loss for moving one constant by a factor of e. It holds in place the constants that the data say
/// little about. This value did best on layers that were held out.
const STIFFNESS: f64 = 1e-3;
/// The weight of the square of the time that a choice loses. One bad choice is worse than many that are nearly right.
const BLUNDER_WEIGHT: f64 = 5.0;
const STEPS: usize = 800;
/// About how many kernels each step looks at.
const BATCH: usize = 64;
/// The most by which the first step moves a constant's logarithm. Later steps shrink towards nothing.
const FIRST_RATE: f64 = 0.05;
/// The change in a logarithm over which a slope is measured.
const NUDGE: f64 = 0.002;

/// One kernel's candidates, each with its estimate and its time in microseconds.
pub type Race = Vec<(Estimate, f64)>;

/// The constants by name.
pub type Table = BTreeMap<String, f64>;

pub fn table(costs: &Costs) -> Table {
    serde_json::to_value(costs).and_then(serde_json::from_value).expect("every constant is a number")
}

pub fn costs(table: &Table) -> Costs {
    serde_json::to_value(table).and_then(serde_json::from_value).expect("the table was made from costs")
}

/// The time of the candidate with the least estimate, divided by the time of the fastest.
pub fn regret(race: &Race, costs: &Costs) -> f64 {
    let priced = race.iter().map(|(estimate, time_us)| (estimate.time_us(costs), *time_us));
    priced.min_by(|a, b| a.0.total_cmp(&b.0)).map_or(1.0, |(_, time_us)| time_us / fastest_us(race))
}

fn fastest_us(race: &Race) -> f64 {
    race.iter().map(|it| it.1).fold(f64::INFINITY, f64::min)
}

/// Descends the loss in the logarithms of the constants, by Adam's method (Kingma and Ba, 2015).
pub fn fit(races: &[Race], start: &Table) -> Table {
    let moved = |logs: &[f64]| -> Table {
        izip!(start, logs).map(|((name, value), log)| (name.clone(), value * log.exp())).collect()
    };
    let (mut logs, mut moments) = (vec![0.0; start.len()], vec![Moments::default(); start.len()]);
    let batches = races.len().div_ceil(BATCH);
    for step in 0..STEPS {
        let loss = |logs: &[f64]| {
            let (costs, batch) = (costs(&moved(logs)), races.iter().skip(step % batches).step_by(batches));
            mean(batch.map(|race| (1.0, race_loss(race, &costs))))
                + STIFFNESS * logs.iter().map(|log| log * log).sum::<f64>()
        };
        // Nudging each way in turn cancels the error of a one-sided difference.
        let (here, nudge) = (loss(&logs), if (step / batches).is_multiple_of(2) { NUDGE } else { -NUDGE });
        let slope = |number: usize| {
            let mut nudged = logs.clone();
            nudged[number] += nudge;
            (loss(&nudged) - here) / nudge
        };
        let slopes = Vec::from_iter((0..logs.len()).map(slope));
        let rate = FIRST_RATE * (1.0 - step as f64 / STEPS as f64);
        for (log, moments, slope) in izip!(&mut logs, &mut moments, slopes) {
            *log -= rate * moments.direction(slope, step);
        }
    }
    moved(&logs)
}

/// The running means of one constant's slope, and of its square.
#[derive(Clone, Default)]
struct Moments {
    slope: f64,
    square: f64,
}

impl Moments {
    /// Takes in a step's slope. The result is near 1 or -1 if the recent slopes agree, and near 0 if they do not.
    fn direction(&mut self, slope: f64, step: usize) -> f64 {
        let update = |mean: &mut f64, value: f64, decay: f64| {
            *mean += (1.0 - decay) * (value - *mean);
            *mean / (1.0 - decay.powi(step as i32 + 1))
        };
        update(&mut self.slope, slope, 0.9) / (update(&mut self.square, slope * slope, 0.99).sqrt() + 1e-8)
    }
}

/// The loss for one kernel: the time that its choice loses against the fastest candidate, plus the errors of
/// the estimates. The errors of fast candidates count most.
fn race_loss(race: &Race, costs: &Costs) -> f64 {
    let (fastest_us, estimates) =
        (fastest_us(race), Vec::from_iter(race.iter().map(|it| it.0.time_us(costs).ln())));
    let least = estimates.iter().copied().fold(f64::INFINITY, f64::min);
    let times = || race.iter().map(|it| it.1);
    let chances = estimates.iter().map(|estimate| ((least - estimate) / SOFTNESS).exp());
    let losses = times().map(|time_us| (time_us / fastest_us).ln());
    let lost = mean(izip!(chances, losses.map(|loss| loss + BLUNDER_WEIGHT * loss * loss)));
    let errors = || {
        izip!(
            times().map(|it| (fastest_us / it).powi(2)),
            izip!(&estimates, times()).map(|(a, b)| a - b.ln())
        )
    };
    let level = mean(errors());
    let spread = mean(errors().map(|(weight, error)| (weight, squared(error - level))));
    lost + SPREAD_WEIGHT * spread + LEVEL_WEIGHT * squared(level)
}

fn squared(error: f64) -> f64 {
    if error.abs() < OUTLIER { error * error } else { OUTLIER * (2.0 * error.abs() - OUTLIER) }
}

fn mean(weighted: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (weights, total) =
        weighted.fold((0.0, 0.0), |sums, (weight, value)| (sums.0 + weight, sums.1 + weight * value));
    total / weights
}
