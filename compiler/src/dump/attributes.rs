//! Schedules as attributes of a root op.
//!
//! `rcc.config` is the schedule on the chip `rcc.target`. The schedules for other chips, and for sizes
//! that meet a condition, are listed in `rcc.alternatives`.

use itertools::Itertools;
use melior::ir::Attribute;
use melior::ir::attribute::{ArrayAttribute, DictionaryAttribute};
use rcc_runtime::{Label, Sign};
use serde_json::Value as Json;

use super::Choice;
use crate::config::Config;
use crate::diagnostic::Diagnostic;
use crate::input::{self, Op, affine_index};
use crate::ir::{Condition, Index, SizeId};
use crate::mlir;

/// A config is a dictionary, one of whose fields lists others, which have lists too.
const CONFIG_NESTING: usize = 4;

/// MLIR's form of a string.
pub(super) fn quoted(text: &str) -> String {
    let escaped = text.bytes().map(|byte| match byte {
        b' '..=b'~' if !matches!(byte, b'"' | b'\\') => char::from(byte).to_string(),
        _ => format!("\\{byte:02X}"),
    });
    format!("\"{}\"", escaped.format(""))
}

/// A list of a function's parameters or result types, each with the attributes that give its label.
pub(super) fn labelled(items: impl IntoIterator<Item = String>, labels: &[Label]) -> String {
    let mut labelled = items.into_iter().zip(labels).map(|(item, label)| {
        let name = label.name.as_ref().map(|name| format!("rcc.name = {}", quoted(name)));
        let sign = (label.sign == Sign::Unsigned).then(|| "rcc.unsigned".into());
        match name.into_iter().chain(sign).join(", ") {
            attributes if attributes.is_empty() => item,
            attributes => format!("{item} {{{attributes}}}"),
        }
    });
    labelled.join(", ")
}

/// The attribute dictionary of a root op, with a space before it, or nothing.
pub(super) fn write(choices: &[Choice], size_count: usize) -> String {
    let Some(main) = choices.iter().position(|choice| choice.when.is_none()) else { return String::new() };
    let chip =
        |choice: &Choice, key: &str| choice.chip.as_ref().map(|chip| format!("{key} = {}", quoted(chip)));
    let alternatives = choices.iter().enumerate().filter(|(number, _)| *number != main).map(|(_, choice)| {
        let symbols = (0..size_count).map(|number| format!("s{number}")).join(", ");
        let margin = choice.when.as_ref().map(|when| when.margin().to_string().replace('/', "floordiv"));
        let when = margin.map(|margin| format!("if_not_negative = affine_map<()[{symbols}] -> ({margin})>"));
        let fields =
            [chip(choice, "target"), when, Some(format!("config = {}", config_text(&choice.config)))];
        format!("{{{}}}", fields.into_iter().flatten().format(", "))
    });
    let alternatives =
        (choices.len() > 1).then(|| format!("rcc.alternatives = [{}]", alternatives.format(", ")));
    let config = format!("rcc.config = {}", config_text(&choices[main].config));
    let fields = [Some(config), chip(&choices[main], "rcc.target"), alternatives];
    format!(" {{{}}}", fields.into_iter().flatten().format(", "))
}

fn config_text(config: &Config) -> String {
    fn text(json: &Json) -> String {
        match json {
            Json::Array(items) => format!("[{}]", items.iter().map(text).format(", ")),
            Json::Object(fields) => {
                format!(
                    "{{{}}}",
                    fields.iter().map(|(name, value)| format!("{name} = {}", text(value))).format(", ")
                )
            }
            _ => json.to_string(),
        }
    }
    text(&serde_json::to_value(config).expect("a config is plain data"))
}

pub(super) fn read(root: Op, size_count: usize) -> Result<Vec<Choice>, Diagnostic> {
    let mut choices = Vec::new();
    for alternative in root.attributes("rcc.alternatives") {
        let malformed = || {
            root.error(
                "an entry of `rcc.alternatives` needs a `config`, and a condition on the kernel's sizes if any",
            )
        };
        let fields = DictionaryAttribute::try_from(alternative).map_err(|_| malformed())?;
        let when = fields
            .element_by_name("if_not_negative")
            .map(|when| condition(when, size_count).ok_or_else(malformed));
        choices.push(Choice {
            chip: fields.element_by_name("target").and_then(mlir::string),
            when: when.transpose()?,
            config: config(root, fields.element_by_name("config").ok_or_else(malformed)?)?,
        });
    }
    if let Some(main) = root.attribute("rcc.config") {
        let chip = root.string("rcc.target");
        // It goes where it was written from: after its own chip's alternatives, before other chips'.
        let position = choices.iter().take_while(|other| other.when.is_some() && other.chip == chip).count();
        choices.insert(position, Choice { chip, when: None, config: config(root, main)? });
    }
    Ok(choices)
}

fn condition(attribute: Attribute, size_count: usize) -> Option<Condition> {
    let map = input::affine_map(attribute).filter(|map| map.input_count() == size_count)?;
    let margin = affine_index(map, &(0..size_count).map(SizeId).map(Index::size).collect_vec())
        .into_iter()
        .exactly_one()
        .ok()?;
    Some(Condition::at_least(&margin, 0))
}

fn config(root: Op, attribute: Attribute) -> Result<Config, Diagnostic> {
    serde_json::from_value(json(attribute, CONFIG_NESTING)).map_err(|error| {
        root.error(format!("`rcc.config` is malformed: {error}"))
            .help("docs/schedules.md describes its fields")
    })
}

fn json(attribute: Attribute, depth: usize) -> Json {
    if let (Ok(array), 1..) = (ArrayAttribute::try_from(attribute), depth) {
        (0..array.len()).filter_map(|n| array.element(n).ok()).map(|item| json(item, depth - 1)).collect()
    } else if let (Ok(fields), 1..) = (DictionaryAttribute::try_from(attribute), depth) {
        let fields = (0..fields.len()).filter_map(|n| fields.element(n).ok());
        fields.map(|(name, value)| (mlir::text(name.as_string_ref()), json(value, depth - 1))).collect()
    } else {
        // No field takes a truth value, so anything else is refused by type.
        mlir::string(attribute)
            .map(Json::from)
            .or(input::integer(attribute).map(Json::from))
            .unwrap_or(Json::Bool(false))
    }
}
