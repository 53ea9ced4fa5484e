//! Reads the names and signs that a function declares for its arguments and results.

use itertools::Itertools;
use melior::ir::attribute::{DictionaryAttribute, TypeAttribute};
use melior::ir::r#type::{FunctionType, IntegerType};
use melior::ir::{AttributeLike, Type};
use rcc_runtime::{Label, Sign};

use super::{Op, element_of, shape_of};
use crate::diagnostic::Diagnostic;
use crate::ir::Labels;
use crate::mlir;

impl Op<'_> {
    /// The labels of a `func.func`: its `rcc.name` and `rcc.unsigned` attributes, and types such as `ui8`.
    pub fn labels(self) -> Result<Labels, Diagnostic> {
        let ty = self.attribute("function_type").and_then(|ty| TypeAttribute::try_from(ty).ok());
        let ty = ty.and_then(|ty| FunctionType::try_from(ty.value()).ok()).expect("verified function");
        let inputs = (0..ty.input_count()).filter_map(|n| ty.input(n).ok());
        let outputs = (0..ty.result_count()).filter_map(|n| ty.result(n).ok());
        let arguments = self.labels_in("arg_attrs", "argument", inputs)?;
        if let Some(name) = arguments.iter().filter_map(|label| label.name.as_ref()).duplicates().next() {
            return Err(self.error(format!("two arguments are named {name:?}")));
        }
        Ok(Labels { arguments, results: self.labels_in("res_attrs", "result", outputs)? })
    }

    fn labels_in<'c>(
        self,
        list: &str,
        noun: &str,
        types: impl Iterator<Item = Type<'c>>,
    ) -> Result<Vec<Label>, Diagnostic> {
        let dictionaries = self.attributes(list);
        let labels = types.enumerate().map(|(n, ty)| {
            let attributes = dictionaries.get(n).and_then(|&it| DictionaryAttribute::try_from(it).ok());
            label(ty, attributes).map_err(|fault| self.error(format!("{noun} {n}: {fault}")))
        });
        labels.collect()
    }
}

fn label(ty: Type, attributes: Option<DictionaryAttribute>) -> Result<Label, &'static str> {
    let attribute = |name| attributes.and_then(|attributes| attributes.element_by_name(name));
    let element = shape_of(ty).map_or(ty, |(element, _)| element);
    let can_be_unsigned = element_of(element).is_some_and(|element| Sign::Unsigned.suits(element));
    let mut label = Label::default();
    if let Some(name) = attribute("rcc.name") {
        label.name = Some(mlir::string(name).ok_or("`rcc.name` must be a string")?);
    }
    let is_unsigned = match attribute("rcc.unsigned") {
        Some(mark) if !mark.is_unit() => return Err("`rcc.unsigned` takes no value"),
        Some(_) if !can_be_unsigned => return Err("`rcc.unsigned` is for integers of 2 to 64 bits"),
        Some(_) => true,
        None => can_be_unsigned && IntegerType::try_from(element).is_ok_and(|ty| ty.is_unsigned()),
    };
    if is_unsigned {
        label.sign = Sign::Unsigned;
    }
    Ok(label)
}
