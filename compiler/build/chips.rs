//! Turns `src/chip/chips.td` into the Rust table that `src/chip/mod.rs` includes.

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use tblgen::{Record, RecordValue, TableGenParser};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const CHIP_NUMBERS: [&str; 12] = [
    "lds_bytes",
    "cores",
    "simds_per_core",
    "lds_bytes_per_core",
    "vgprs_per_simd",
    "max_vgprs",
    "max_waves_per_simd",
    "fma_lanes_per_cycle",
    "clock_mhz",
    "dram_gb_per_s",
    "cache_kib",
    "dies",
];
const STEP_NUMBERS: [&str; 8] =
    ["m", "n", "k", "cycles", "operand_elements", "row_run", "at_once", "transposed_depth"];
const STEP_ENUMS: [(&str, &str); 5] = [
    ("unit", "Unit"),
    ("operand", "ElementType"),
    ("second_operand", "ElementType"),
    ("accumulator", "ElementType"),
    ("signs", "Signs"),
];

pub fn generate() -> Result<()> {
    let records = TableGenParser::new()
        .add_include_directory("src/chip")
        .add_source_file("src/chip/chips.td")
        .parse()?;
    let mut chips: Vec<_> = records.all_derived_definitions("Chip").collect();
    chips.sort_by_key(|chip| chip.id());
    let table = slice(chips, chip)?;
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("chips.rs"), table)?)
}

fn chip(record: Record) -> Result<String> {
    Ok(format!(
        "Chip {{ name: {:?}, family: {:?}, products: &{:?}, wave_sizes: &{:?}, wide_read_quads: &{:?}, {} hazards: {}, \
         multiply_steps: {}, rounds_to_bf16: {}, {} }}",
        record.name()?,
        record.str_value("family")?,
        record.list_of_strings_value("products")?,
        record.list_of_ints_value("wave_sizes")?,
        record.list_of_ints_value("wide_read_quads")?,
        numbers(record, &CHIP_NUMBERS)?,
        slice(record.list_of_defs_value("hazards")?, |hazard| Ok(format!("Hazard::{}", hazard.name()?)))?,
        slice(record.list_of_defs_value("multiply_steps")?, multiply_step)?,
        record.bit_value("rounds_to_bf16")?,
        costs(record.def_value("costs")?)?,
    ))
}

/// Writes a family's cost constants. TableGen has no floating-point numbers, so it holds them as strings.
fn costs(record: Record) -> Result<String> {
    let field = |value: RecordValue| {
        let name = value.name.to_str()?;
        Ok(format!("{name}: {}_f64, ", record.str_value(name)?))
    };
    let fields = record.values().map(field).collect::<Result<String>>()?;
    Ok(format!("costs_name: {:?}, costs: Costs {{ {fields} }}", record.name()?))
}

fn multiply_step(record: Record) -> Result<String> {
    let variant = |(field, ty)| Ok(format!("{field}: {ty}::{}, ", record.def_value(field)?.name()?));
    Ok(format!(
        "MultiplyStep {{ name: {:?}, intrinsic: {:?}, settings: &{:?}, {} {} }}",
        record.str_value("name")?,
        Some(record.str_value("intrinsic")?).filter(|name| !name.is_empty()),
        record.list_of_ints_value("settings")?,
        STEP_ENUMS.into_iter().map(variant).collect::<Result<String>>()?,
        numbers(record, &STEP_NUMBERS)?,
    ))
}

fn numbers(record: Record, fields: &[&str]) -> Result<String> {
    fields.iter().map(|field| Ok(format!("{field}: {}, ", record.int_value(field)?))).collect()
}

fn slice(records: Vec<Record>, element: fn(Record) -> Result<String>) -> Result<String> {
    let elements = records.into_iter().map(element).collect::<Result<Vec<_>>>()?;
    Ok(format!("&[\n{}\n]", elements.join(",\n")))
}
