//! How far a correct kernel's sum may be from the exact one. `docs/checking.md` derives each part.
//!
//! One pass over the n terms finds their total S, and the total Q of their squares. In any order, partial sums
//! are about P = |S| + √Q at most. Each addition errs by at most u times a partial sum, where u is the unit
//! roundoff, and the errors add up like a random walk. So the bound is 4 u √n P, to which an [`Allowance`] adds.

use melior::ir::Value;

use super::halves::HalfProduct;
use super::sum::{PAIR, Sum};
use super::{Allowance, epsilon, extend, map, nudge};
use crate::reference::edit::Editor;

/// The 4 in the bound above.
pub const WALK_MARGIN: f64 = 4.0;

/// Where a product sets a card's grid, a unit is at most 2^-24 of it, and its step loses at most four units.
const LOSS_PER_PRODUCT: f64 = 4.0 / (1 << 24) as f64;

/// Text that defines `%value`, `%norm` and `%partial` as S, √Q and P, from the pair `%totals`.
const MEASURES: &str = "%value = complex.re %totals : complex<f64>
    %squares = complex.im %totals : complex<f64>
    %size = math.absf %value : f64
    %norm = math.sqrt %squares : f64
    %partial = arith.addf %size, %norm : f64";

/// Gives the users of a sum its exact value, moved as `run` says.
pub(super) fn widen_sum<'c, 'm>(
    editor: &Editor<'c>,
    sum: &Sum<'c, 'm>,
    run: Value<'c, 'm>,
    allowance: Allowance,
    may_be_f32: bool,
) {
    // Kernels keep f16 and bf16 reductions in f32, but do an elementwise addition as it is written.
    let own = epsilon(if may_be_f32 { "f32" } else { &sum.element }).unwrap_or_default();
    let roundoff = if sum.is_elementwise() { own } else { own.min(f32::EPSILON.into()) } / 2.0;

    let card = allowance.card.filter(|_| !sum.is_elementwise() && sum.element != "f64");
    let products = card.map_or(Vec::new(), |_| HalfProduct::added_by(sum));
    let card = card.filter(|_| !products.is_empty());
    for product in products.iter().filter(|product| card.is_some_and(|card| card.flushes(&product.element))) {
        product.flush(editor, run);
    }
    let loss_per_term = card.and_then(|card| card.loss_per_term());
    let least_factor = loss_per_term.and(products.iter().map(HalfProduct::least_normal).reduce(f64::max));

    let totals = totals(editor, sum, least_factor);
    let mut tensors = vec![("totals", totals)];
    let mut parts = vec![("walk", walk(roundoff))];
    parts.extend(loss_per_term.map(|loss| ("cut", cut(loss))));
    parts.extend(card.map(|_| ("underflow", underflow())));
    if allowance.drift && !sum.is_elementwise() {
        tensors.push(("coarse", drift(editor, sum, totals, 2.0 * roundoff)));
        tensors.push(("fine", drift(editor, sum, totals, roundoff)));
        parts.push(("excess", EXCESS.into()));
    }

    let mut text = format!("{MEASURES}\n %root = math.sqrt %n : f64\n %bound0 = arith.constant 0.0 : f64\n");
    for (number, (name, definition)) in parts.iter().enumerate() {
        let total = if number + 1 == parts.len() { "bound".into() } else { format!("bound{}", number + 1) };
        text += &format!("{definition}\n %{total} = arith.addf %bound{number}, %{name} : f64\n");
    }
    text += &nudge(&sum.element);
    let scalars = [("n", sum.count(editor)), ("run", run)];
    editor.redirect(sum.result(), || map(editor, sum.op(), &tensors, &scalars, &sum.element, &text));
}

/// S and Q. A card aligns a factor under `least_factor` as if it were that large, and so it counts in Q.
fn totals<'c, 'm>(editor: &Editor<'c>, sum: &Sum<'c, 'm>, least_factor: Option<f64>) -> Value<'c, 'm> {
    let text = format!(
        "{}
         %square = arith.mulf %start, %start : f64
         %out = complex.create %start, %square : {PAIR}",
        extend("start", "in", &sum.element)
    );
    let start = map(editor, sum.op(), &[("in", sum.start())], &[], PAIR, &text);
    let square = least_factor.map_or("%square = arith.mulf %term, %term : f64".into(), |least| {
        format!(
            "%least = arith.constant {least:.17e} : f64
             %a_size = math.absf %a : f64
             %b_size = math.absf %b : f64
             %a_aligned = arith.maxnumf %a_size, %least : f64
             %b_aligned = arith.maxnumf %b_size, %least : f64
             %aligned = arith.mulf %a_aligned, %b_aligned : f64
             %zero = arith.constant 0.0 : f64
             %is_zero = arith.cmpf oeq, %term, %zero : f64
             %size = arith.select %is_zero, %zero, %aligned : f64
             %square = arith.mulf %size, %size : f64"
        )
    });
    // In f64 the order no longer matters, and saying so lets LLVM use vectors.
    let step = format!(
        "{square}
         %total = arith.addf %first, %term fastmath<reassoc> : f64
         %squares = arith.addf %second, %square fastmath<reassoc> : f64
         complex.create %total, %squares : {PAIR}"
    );
    sum.pass(editor, start, &step)
}

/// Defines `%walk` as 4 u √n P.
fn walk(roundoff: f64) -> String {
    format!(
        "%margin = arith.constant {:.17e} : f64
         %per_term = arith.mulf %root, %margin : f64
         %walk = arith.mulf %partial, %per_term : f64",
        WALK_MARGIN * roundoff
    )
}

/// Defines `%cut` as what a card's grid takes from the terms. It takes from all in one direction, so the
/// losses add up in full: n of them in proportion to P, and others to the terms' sizes, which total √(n Q) at most.
fn cut(loss_per_term: f64) -> String {
    format!(
        "%loss_per_term = arith.constant {loss_per_term:.17e} : f64
         %loss_per_product = arith.constant {LOSS_PER_PRODUCT:.17e} : f64
         %partials = arith.mulf %n, %partial : f64
         %sizes = arith.mulf %root, %norm : f64
         %by_partials = arith.mulf %partials, %loss_per_term : f64
         %by_products = arith.mulf %sizes, %loss_per_product : f64
         %cut = arith.addf %by_partials, %by_products : f64"
    )
}

/// Defines `%underflow` as what is lost if the start and every partial sum are subnormal, and are flushed.
fn underflow() -> String {
    format!(
        "%least_sum = arith.constant {:.17e} : f64
         %each = arith.minimumf %norm, %least_sum : f64
         %later = arith.mulf %each, %n : f64
         %underflow = arith.addf %each, %later : f64",
        f64::from(f32::MIN_POSITIVE)
    )
}

/// Pairs of a grid and the total error of rounding each term to it. The grid is `epsilon` times the power of two
/// below P.
///
/// Partial sums of one exponent lie on one grid, so adding a term to any of them makes just that error. Equal
/// terms all make the same, and no finer grid makes more.
fn drift<'c, 'm>(
    editor: &Editor<'c>,
    sum: &Sum<'c, 'm>,
    totals: Value<'c, 'm>,
    epsilon: f64,
) -> Value<'c, 'm> {
    let text = format!(
        "{MEASURES}
         %bits = arith.bitcast %partial : f64 to i64
         %exponent_mask = arith.constant 0x7FF0000000000000 : i64
         %exponent = arith.andi %bits, %exponent_mask : i64
         %power = arith.bitcast %exponent : i64 to f64
         %epsilon = arith.constant {epsilon:.17e} : f64
         %scaled = arith.mulf %power, %epsilon : f64
         %finest = arith.constant {:.17e} : f64
         %grid = arith.maximumf %scaled, %finest : f64
         %zero = arith.constant 0.0 : f64
         %out = complex.create %grid, %zero : {PAIR}",
        f64::MIN_POSITIVE
    );
    let start = map(editor, sum.op(), &[("totals", totals)], &[], PAIR, &text);
    let step = format!(
        "%units = arith.divf %term, %first : f64
         %whole = math.roundeven %units : f64
         %rounded = arith.mulf %whole, %first : f64
         %error = arith.subf %rounded, %term : f64
         %errors = arith.addf %second, %error fastmath<reassoc> : f64
         complex.create %first, %errors : {PAIR}"
    );
    sum.pass(editor, start, &step)
}

/// Defines `%excess` as what the larger drift has beyond half of `%walk`, which covers that of random terms.
const EXCESS: &str = "%coarse_drift = complex.im %coarse : complex<f64>
    %fine_drift = complex.im %fine : complex<f64>
    %coarse_size = math.absf %coarse_drift : f64
    %fine_size = math.absf %fine_drift : f64
    %drift = arith.maximumf %coarse_size, %fine_size : f64
    %half = arith.constant 0.5 : f64
    %covered = arith.mulf %walk, %half : f64
    %at_least = arith.maximumf %drift, %covered : f64
    %excess = arith.subf %at_least, %covered : f64";
