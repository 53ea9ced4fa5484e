use fastrand::Rng;

use super::*;
use crate::ir::Condition;

fn constants(values: &[i64]) -> Vec<Index> {
    values.iter().map(|&value| value.into()).collect()
}

#[test]
fn a_reshape_and_its_inverse_cancel() {
    for shape in [
        constants(&[3, 14, 14, 8]),
        vec![Index::size(SizeId(0)), 5.into(), Index::size(SizeId(1)) - 2, Index::size(SizeId(2))],
    ] {
        let at = Index::loops(&shape);
        assert_eq!(Index::linearize(&at, &shape).delinearize(&shape), at);
        let position = Index::variable(Variable::Loop(LoopId(0)), shape.iter().cloned().product::<Index>());
        assert_eq!(Index::linearize(&position.delinearize(&shape), &shape), position);
    }
}

#[test]
fn a_run_inside_one_row_shares_its_quotient() {
    let start = Index::variable(Variable::Thread, 256) * 8;
    let (row, column) = start.div_mod(&56.into());
    assert_eq!((start + 5).div_mod(&56.into()), (row, column + 5));
}

#[test]
fn a_rounded_size_is_compared_with_the_size() {
    let size = Index::size(SizeId(0));
    let (down, up) = (&size / 4 * 4, size.div_ceil(4) * 4);
    assert!([&size - &down, &up - &size, &down + 3 - &size].iter().all(Index::is_never_negative));
    assert!(![&size - &down - 1, &down + 2 - &size].iter().any(Index::is_never_negative));
}

/// A random expression with its value, computed without the simplifier.
fn random(rng: &mut Rng, leaves: &[(Index, i64)], depth: u32) -> (Index, i64) {
    if depth == 0 {
        return leaves[rng.usize(..leaves.len())].clone();
    }
    let ((a, x), (b, y)) = (random(rng, leaves, depth - 1), random(rng, leaves, depth - 1));
    let (small, (size, n)) = ([2, 3, 4, 6, 8, 12][rng.usize(..6)], leaves[0].clone());
    match rng.u8(..13) {
        0 => ([a * small, b].into_iter().sum(), x * small + y),
        1 => (a - b, x - y),
        2 => (a + small, x + small),
        3 => (a / small, x.div_euclid(small)),
        4 => (a % small, x.rem_euclid(small)),
        5 => (a / size, x.div_euclid(n)),
        6 => (a % size, x.rem_euclid(n)),
        7 => ([a * size, b].into_iter().sum(), x * n + y),
        8 => (a.lesser(b), x.min(y)),
        9 => (a.greater(b), x.max(y)),
        10 => ((a * 4 + 3) / (size * small), (x * 4 + 3).div_euclid(n * small)),
        11 => ((a * 4 + 3) % (size * small), (x * 4 + 3).rem_euclid(n * small)),
        _ => ([&a / small % 4 * small, a % small].into_iter().sum(), x.rem_euclid(small * 4)),
    }
}

#[test]
fn simplification_keeps_values_ranges_and_conditions() {
    for seed in 0..5000 {
        let mut rng = Rng::with_seed(seed);
        let size = rng.i64(1..9);
        let values = [rng.i64(0..size), rng.i64(0..4), rng.i64(0..24)];
        let loops = Index::loops(&[Index::size(SizeId(0)), 4.into(), 24.into()]);
        let leaves: Vec<_> =
            [(Index::size(SizeId(0)), size)].into_iter().chain(loops.into_iter().zip(values)).collect();
        let (index, expected) = random(&mut rng, &leaves, 1 + seed as u32 % 4);
        let mut leaf = |atom: &Atom| atom.as_loop().map_or(size, |n| values[n]);
        assert_eq!(index.evaluate(&mut leaf), expected, "seed {seed}: {index}");
        assert!((index.range().min..=index.range().max).contains(&expected), "seed {seed}: {index}");
        let at = |side| index.bound(side).map_or(expected, |bound| bound.value_at(&[], &[size]));
        assert!((at(Side::Lower)..=at(Side::Upper)).contains(&expected), "seed {seed}: {index}");
        let condition = Condition::at_least(&index, 3);
        assert_eq!(condition.margin().evaluate(&mut leaf) >= 0, expected >= 3, "seed {seed}: {index}");
        assert_ne!(condition.decided(), Some(expected < 3), "seed {seed}: {index}");
    }
}
