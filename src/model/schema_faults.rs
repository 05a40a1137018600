//! Says why a value does not match a JSON Schema.

use itertools::Itertools;
use serde_json::Value;

use super::text::one_line;

const FAULTS_SHOWN: usize = 8;

/// The first few faults on one line, each with its place below `name`, as in `data/items/0: …`.
pub fn describe(validator: &jsonschema::Validator, name: &str, value: &Value) -> String {
    let faults = validator.iter_errors(value).take(FAULTS_SHOWN);
    let mut descriptions = faults.map(|fault| {
        let description = one_line(&fault.to_string(), 300);
        format!("{name}{}: {description}", fault.instance_path())
    });
    descriptions.join("; ")
}
