//! `forEach` and `variants`, as a task file writes them.

use std::num::NonZeroUsize;

use serde_json::json;

use super::document::{Node, Value};
use super::fields::{At, FromNode, Reader};
use super::task_file::TaskFields;
use crate::model::limits;

/// Where a task's items come from.
#[derive(Debug, Clone)]
pub enum ForEach {
    List(Vec<serde_json::Value>),
    /// A glob, or a placeholder for a list in another task's data.
    Text(String),
}

impl FromNode for ForEach {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        match &node.value {
            Value::List(items) => Some(Self::List(items.iter().map(item_of).collect())),
            Value::Text(text) if !text.trim().is_empty() => Some(Self::Text(text.trim().into())),
            _ => reader.wrong_type(
                node,
                field,
                "a list, a glob or \"{{tasks.NAME.data.PATH}}\"",
            ),
        }
    }

    fn schema() -> serde_json::Value {
        json!({ "type": ["array", "string"] })
    }
}

/// An item as JSON. A number that JSON would spell differently, such as the version `3.10`, stays as it was written.
fn item_of(node: &Node) -> serde_json::Value {
    match &node.value {
        Value::Number(written) => match written.parse::<serde_json::Number>() {
            Ok(number) if number.to_string() == *written => number.into(),
            _ => written.as_str().into(),
        },
        Value::List(items) => items.iter().map(item_of).collect(),
        Value::Map(members) => members
            .iter()
            .map(|member| (member.key.clone(), item_of(&member.node)))
            .collect(),
        _ => node.to_json(),
    }
}

/// The fields that each rival try changes. A number stands for that many tries which change nothing.
#[derive(Debug, Clone)]
pub enum Variants {
    Alike(usize),
    Overrides(Vec<At<TaskFields>>),
}

impl Variants {
    pub fn count(&self) -> usize {
        match self {
            Self::Alike(count) => *count,
            Self::Overrides(overrides) => overrides.len(),
        }
    }
}

impl FromNode for Variants {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        match &node.value {
            Value::List(items) if !items.is_empty() => {
                Vec::read(node, field, reader).map(Self::Overrides)
            }
            Value::Number(_) | Value::Text(_) => {
                NonZeroUsize::read(node, field, reader).map(|count| Self::Alike(count.get()))
            }
            _ => reader.wrong_type(
                node,
                field,
                "a number, or a list with the fields that each try changes",
            ),
        }
    }

    /// A variant has a task's fields, which have variants. So those are named here and not spelt out.
    fn schema() -> serde_json::Value {
        json!({
            "anyOf": [
                { "type": "integer", "minimum": 1, "maximum": limits::TASKS },
                { "type": "array", "minItems": 1, "items": { "$ref": "#/$defs/fields" } },
            ],
        })
    }
}
