use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;

fn single(sum: u8, a: u8, b: u8) -> String {
    format!("\tv_fmac_f32_e32 v{sum}, v{a}, v{b}")
}

/// The products of four rows and four columns, one to an instruction.
fn outer_product() -> Vec<String> {
    (0..16).map(|n| single(32 + n, n / 4, 4 + n % 4)).collect()
}

fn issues_in(text: &str) -> Vec<Issue> {
    Listing::parse(text).0.iter().filter_map(Issue::of).collect()
}

/// Each sum's terms in order: the two factors, and the number of waits before them.
fn terms(text: &str) -> BTreeMap<u8, Vec<([u8; 2], usize)>> {
    let (mut terms, mut waits) = (BTreeMap::<_, Vec<_>>::new(), 0);
    for instruction in &Listing::parse(text).0 {
        waits += usize::from(instruction.is("s_waitcnt"));
        for Fma { sum, factors: [a, b] } in Issue::of(instruction).into_iter().flat_map(Issue::fmas) {
            terms.entry(sum).or_default().push(([a.min(b), a.max(b)], waits));
        }
    }
    terms
}

/// Runs the FMAs in an arithmetic in which only the order of a product's two factors does not matter.
fn registers_after(text: &str) -> Vec<u64> {
    let mut registers = Vec::from_iter((0..256).map(|seed| Rng::with_seed(seed).u64(..)));
    for issue in issues_in(text) {
        let old = registers.clone();
        for Fma { sum, factors } in issue.fmas() {
            let [a, b] = factors.map(|it| old[usize::from(it)]);
            registers[usize::from(sum)] =
                old[usize::from(sum)].rotate_left(7).wrapping_add(a.wrapping_mul(b));
        }
    }
    registers
}

#[test]
fn an_outer_product_becomes_pairs() {
    let paired = issues_in(&pair_fmas(&outer_product().join("\n")));
    assert_eq!(paired.len(), 8, "{paired:?}");
}

#[test]
fn random_runs_keep_their_terms_and_make_only_legal_pairs() {
    for seed in 0..200 {
        let (mut rng, mut lines) = (Rng::with_seed(seed), Vec::new());
        let (sums, factors) = (rng.u8(40..64)..rng.u8(65..), ..rng.u8(1..64));
        for number in 0..rng.usize(1..300) {
            lines.push(match rng.u8(..12) {
                0 => format!("\ts_waitcnt lgkmcnt({number})"),
                1 => "\ts_delay_alu instid0(VALU_DEP_2)".to_owned(),
                2 => format!(
                    "\tv_dual_fmac_f32 v{}, v0, v2 :: v_dual_fmac_f32 v71, v1, v3",
                    2 * rng.u8(32..40)
                ),
                _ => single(rng.u8(sums.clone()), rng.u8(factors), rng.u8(factors)),
            });
        }
        let before = lines.join("\n");
        let after = pair_fmas(&before);
        assert_eq!(registers_after(&before), registers_after(&after), "seed {seed}");
        let waits = |text: &str| text.lines().filter(|it| it.contains("s_waitcnt")).join("\n");
        assert_eq!(waits(&before), waits(&after), "seed {seed}");
        for ((sum, old), new) in terms(&before).into_iter().zip_eq(terms(&after)) {
            assert_eq!(sum, new.0, "seed {seed}");
            assert!(
                old.iter().zip_eq(&new.1).all(|(old, new)| old.0 == new.0 && old.1 <= new.1),
                "seed {seed}"
            );
        }
        for Issue(x, y) in issues_in(&after) {
            let differ =
                |y: Fma| x.sum % 2 != y.sum % 2 && (0..2).all(|n| x.factors[n] % 4 != y.factors[n] % 4);
            assert!(y.is_none_or(differ), "seed {seed}: {x:?}, {y:?}");
        }
        let cycles = |text| Banks::default().after_all(issues_in(text).into_iter()).cycles;
        assert!(cycles(&after) <= cycles(&before), "seed {seed}");
    }
}

#[test]
fn nothing_crosses_a_label_or_any_other_instruction() {
    let [first, second] = [0..7, 7..16].map(|half| outer_product()[half].join("\n"));
    for between in [
        ".LBB0_1:",
        "\tds_load_b32 v4, v90",
        "\ts_waitcnt_depctr 0xfff",
        "\tv_add_f32_e32 v4, v32, v46",
        "\tv_fmac_f32_e32 v32, s0, v4",
        "\tv_fmac_f32_e32 v32, 0x40490fdb, v4",
        "\tv_fmac_f32_dpp v32, v0, v4 row_shr:1 row_mask:0xf bank_mask:0xf",
        "\tv_dual_fmac_f32 v32, v0, v4 :: v_dual_mov_b32 v5, v1",
    ] {
        let paired = pair_fmas(&format!("{first}\n{between}\n{second}"));
        let (before, after) = paired.split_once(between).expect("it is kept as it was");
        assert_eq!((terms(before), terms(after)), (terms(&first), terms(&second)), "{paired}");
    }
}

#[test]
fn a_transcendental_result_keeps_its_distance() {
    let text = format!(
        "\tv_rcp_f32_e32 v90, v91\n{}\n\tv_add_f32_e32 v92, v90, v90",
        outer_product()[..8].join("\n")
    );
    assert_eq!(pair_fmas(&text), text);
}

#[test]
fn a_use_of_a_recent_sum_gets_a_hint() {
    let paired = pair_fmas(
        &[(8, 0, 4), (9, 1, 5), (8, 2, 6), (9, 3, 7)].map(|(sum, a, b)| single(sum, a, b)).join("\n"),
    );
    assert_eq!(paired.lines().nth(1), Some("\ts_delay_alu instid0(VALU_DEP_1)"), "{paired}");
}
