//! The compiler's modules import each other in one direction, as docs/architecture.md draws them.

use std::fs;
use std::path::Path;

use regex::Regex;

#[rustfmt::skip]
const MODULES: &[&str] = &[
    "diagnostic", "stage", "ir", "chip", "mlir", "parallel", "input", "dispatch", "config", "fold", "gpu", "llvm", "hsaco", "bundle",
    "dump", "tuning", "sample", "report", "options", "pipeline", "lib",
];
#[rustfmt::skip]
const CONFIG: &[&str] =
    &["multiples", "product", "schedule", "layout", "cost", "implement", "select", "specialize", "record", "partial", "tiles", "steps", "mod", "tests"];

/// Each import of one of `folder`'s modules by one that is listed before it. `path` leads to the folder from the crate.
fn backward_imports(folder: &str, path: &str, order: &[&str]) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let first_words = Regex::new(r"(?:^|[{,])\s*(\w+)").unwrap();
    let mut found = Vec::new();
    for file in glob::glob(&format!("{}/**/*.rs", folder.display())).unwrap().map(Result::unwrap) {
        let inside = file.strip_prefix(&folder).unwrap().with_extension("");
        let own = inside.iter().next().unwrap().to_str().unwrap();
        let rank = order
            .iter()
            .position(|&it| it == own)
            .unwrap_or_else(|| panic!("`{own}` has no place in the order"));
        let supers = "super::".repeat((inside.iter().count() - usize::from(inside.ends_with("mod"))).max(1));
        let imports = Regex::new(&format!(r"(?m)(?:^|[^:])(?:{path}::|{supers})(\w+|\{{[^}}]*\}})")).unwrap();
        let code = fs::read_to_string(&file).unwrap();
        let code =
            code.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        for import in imports.captures_iter(code.split("#[cfg(test)]\nmod tests {").next().unwrap()) {
            for name in first_words.captures_iter(&import[1]) {
                // A name that is no module comes from the folder's own root, which imports them all.
                if order.iter().position(|&it| it == &name[1]).unwrap_or(order.len() - 1) > rank {
                    found.push(format!("{} imports {}", inside.display(), &name[1]));
                }
            }
        }
    }
    found
}

#[test]
fn no_import_runs_backwards() {
    assert_eq!(backward_imports("src", "crate", MODULES), [""; 0]);
    assert_eq!(backward_imports("src/config", "crate::config", CONFIG), [""; 0]);
}

#[test]
fn one_that_did_would_be_found() {
    let mut order = MODULES.to_vec();
    order.swap(2, 7);
    assert!(backward_imports("src", "crate", &order).contains(&"dispatch/graph imports ir".to_owned()));
}
