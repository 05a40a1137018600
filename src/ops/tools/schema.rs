//! JSON Schemas as a model should see them: with nothing that only costs tokens.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::config::fields::FromNode;
use crate::config::task_file::TaskFields;

/// The fields of a task that get a schema of their own. The others are only named, so that the tools stay small as
/// task files gain fields.
const DESCRIBED_TASK_FIELDS: &[&str] = &[
    "name",
    "prompt",
    "promptFile",
    "command",
    "agent",
    "runner",
    "model",
    "thinking",
    "fallbackModels",
    "context",
    "label",
    "phase",
    "cwd",
    "env",
    "access",
    "timeout",
    "askTimeout",
    "retries",
    "needs",
    "outputSchema",
    "output",
    "gate",
    "worktree",
    "baseRef",
    "forEach",
    "variants",
];

/// Of the fields above, these need no description.
const PLAIN_TASK_FIELDS: &[&str] = &["prompt", "promptFile", "thinking", "label", "phase", "cwd"];

/// The schema of the fields `T` under their `keys`, without aliases. Those in `required` must be given.
pub fn of<T: FromNode>(keys: &[&str], required: &[&str]) -> Value {
    let mut schema = T::schema();
    if let Value::Object(properties) = &mut schema["properties"] {
        properties.retain(|name, _| keys.contains(&name.as_str()));
    }
    trim(&mut schema);
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

pub fn of_no_arguments() -> Value {
    json!({ "type": "object", "properties": {} })
}

/// A field such as `gate` may also be written as an object. Few do that, so its members are only named.
fn shorten_long_forms(field: &mut Value) {
    let Some(Value::Array(forms)) = field.get_mut("anyOf") else {
        return;
    };
    for form in forms {
        if let Some(Value::Object(members)) = form.get_mut("properties") {
            for member in members.values_mut() {
                remove_description(member);
            }
        }
    }
}

fn remove_description(schema: &mut Value) {
    if let Value::Object(keywords) = schema {
        keywords.shift_remove("description");
    }
}

/// The schema of one task.
pub fn of_task() -> Value {
    let whole = of::<TaskFields>(&TaskFields::keys(), &[]);
    let (mut described, named): (Map<_, _>, Map<_, _>) = properties_of(&whole)
        .map(|(name, property)| (name.clone(), property.clone()))
        .partition(|(name, _)| DESCRIBED_TASK_FIELDS.contains(&name.as_str()));
    for name in PLAIN_TASK_FIELDS {
        if let Some(field) = described.get_mut(*name) {
            remove_description(field);
        }
    }
    for field in described.values_mut() {
        shorten_long_forms(field);
    }
    let others = named.keys().join(", ");
    json!({
        "type": "object",
        "description": format!("It may also have these, which `herdr-subagents schema` describes: {others}."),
        "properties": described,
    })
}

/// The properties of an object's schema, by name.
pub fn properties_of(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

/// Drops empty descriptions, the property `$schema`, and the bounds that the reader checks anyway with a better message.
fn trim(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    keywords.retain(|keyword, value| match keyword.as_str() {
        "description" => value != "",
        "additionalProperties" => *value != json!(false) && *value != json!({}),
        "minimum" | "maximum" | "minItems" => false,
        _ => true,
    });
    make_acceptable(keywords);
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(properties)) => {
                properties.shift_remove("$schema");
                for property in properties.values_mut() {
                    trim(property);
                }
            }
            (_, Value::Array(alternatives)) => {
                for alternative in alternatives {
                    trim(alternative);
                }
            }
            (_, inner) => trim(inner),
        }
    }
}

/// Mends what is valid in a task file's schema, and would make some provider refuse every request of the parent.
fn make_acceptable(keywords: &mut Map<String, Value>) {
    // The only references are to the fields of a task, whose definition is not part of a tool's schema.
    if keywords.shift_remove("$ref").is_some() {
        keywords.insert("type".into(), "object".into());
    }
    if keywords.contains_key("enum") {
        keywords.entry("type").or_insert("string".into());
    }
    let may_be_list = match keywords.get("type") {
        Some(Value::Array(types)) => types.contains(&json!("array")),
        Some(only) => only == "array",
        None => false,
    };
    if may_be_list {
        keywords.entry("items").or_insert(json!({}));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tasks_schema_stands_alone_and_names_every_field() {
        let schema = of_task();
        let validator = jsonschema::validator_for(&schema).unwrap();
        let task =
            json!({ "forEach": [{ "a": 1 }], "variants": [{ "model": "x" }], "sandbox": true });
        assert!(validator.is_valid(&task));
        assert!(schema["properties"]["forEach"]["items"].is_object());
        let named = schema["description"].as_str().unwrap();
        for key in TaskFields::keys() {
            assert!(
                schema["properties"][key].is_object() || named.contains(key),
                "{key}"
            );
        }
    }
}
