//! Reads the manifest of any version as today's. Nothing else knows what an older version looked like.

use serde::de::{DeserializeOwned, Error};
use serde_json::{Result, Value, json};

use super::{Label, VERSION};

pub(super) fn read<Manifest: DeserializeOwned>(version: u32, json: &[u8]) -> Result<Manifest> {
    match version {
        VERSION => serde_json::from_slice(json),
        1 => serde_json::from_value(from_version_1(serde_json::from_slice(json)?)),
        _ => Err(Error::custom(format_args!("there is no version {version}"))),
    }
}

/// Version 1 had no labels, an argument was only its type, steps did not nest, and grids had one axis.
fn from_version_1(mut manifest: Value) -> Value {
    for target in list(&mut manifest, "targets") {
        for plan in list(target, "plans") {
            for argument in list(plan, "arguments") {
                *argument = json!({"type": argument.take(), "label": Label::default()});
            }
            for result in list(plan, "results").filter_map(Value::as_object_mut) {
                result.insert("label".into(), json!(Label::default()));
            }
            if let Some(Value::Array(steps)) = plan.get_mut("steps") {
                *steps = steps.drain(..).flat_map(step_from_version_1).collect();
            }
        }
    }
    manifest
}

/// A step was a list of arms, each with `launches`. Unconditional work was one arm whose condition is 1.
fn step_from_version_1(mut arms: Value) -> Vec<Value> {
    for arm in arms.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut) {
        if let Some(Value::Array(launches)) = arm.remove("launches") {
            arm.insert("steps".into(), launches.into_iter().map(launch_from_version_1).collect());
        }
    }
    if let Some([only]) = arms.as_array().map(Vec::as_slice)
        && only["condition"] == "1"
        && let Some(steps) = only["steps"].as_array()
    {
        return steps.clone();
    }
    vec![json!({"branch": arms})]
}

fn launch_from_version_1(mut launch: Value) -> Value {
    for (field, one) in [("workgroups", json!("1")), ("workgroup_size", json!(1))] {
        if let Some(along_x) = launch.get_mut(field) {
            *along_x = json!([along_x.take(), one, one]);
        }
    }
    json!({"launch": launch})
}

/// The items of a field. A malformed one has none, and is reported when the whole is read.
fn list<'a>(object: &'a mut Value, field: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    object.get_mut(field).and_then(Value::as_array_mut).into_iter().flatten()
}
