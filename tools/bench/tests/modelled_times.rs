//! Modelled times do not depend on the clock, so any change in one is a change in rcc, and shows in a diff.

use std::fs;
use std::process::Command;

use serde_json::Value;

#[test]
fn gfx1100() {
    let folder = tempfile::tempdir().unwrap();
    let mut bench = Command::new(env!("CARGO_BIN_EXE_rcc-bench"));
    let run = bench.args(["--target=gfx1100", "--no-iree", "--output"]).arg(folder.path()).output().unwrap();
    assert!(run.status.success(), "{}", String::from_utf8_lossy(&run.stderr));

    let rows: Vec<Value> =
        serde_json::from_slice(&fs::read(folder.path().join("results.json")).unwrap()).unwrap();
    let line = |row: &Value| {
        let (name, rcc) = (row["name"].as_str().unwrap(), &row["rcc"]);
        let (us, launches) = (rcc["modelled_us"].as_f64().unwrap(), rcc["launches"].as_u64().unwrap());
        format!("{name:<26}{us:>13.1}{launches:>10}\n")
    };
    let lines: String = rows.iter().map(line).collect();
    insta::assert_snapshot!(format!("{:<26}{:>13}{:>10}\n{lines}", "case", "modelled us", "launches"));
}
