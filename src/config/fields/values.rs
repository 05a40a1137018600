//! How plain values, lists and maps are read.

use std::collections::BTreeMap;

use super::{At, FromNode, Reader};
use crate::config::document::{Node, Value};
use crate::model::spec::CommandLine;
use crate::model::text::quoted;
use crate::model::time::Millis;
use crate::model::words::Word;

/// Implements [`FromNode`] for a type that is parsed from one scalar.
macro_rules! scalar {
    ($type:ty, $expected:literal, $schema:tt, $parse:expr) => {
        impl FromNode for $type {
            fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
                node.scalar()
                    .and_then($parse)
                    .or_else(|| reader.wrong_type(node, field, $expected))
            }

            fn schema() -> serde_json::Value {
                serde_json::json!($schema)
            }
        }
    };
}

/// Spreadsheets and some JSON writers turn 3 into `3.0`.
fn whole_number<T: TryFrom<u64>>(text: &str) -> Option<T> {
    let digits = text.trim().strip_suffix(".0").unwrap_or(text.trim());
    digits.parse::<u64>().ok()?.try_into().ok()
}

/// Reads `true`, `yes` or `on`, and their opposites, in any case.
pub fn parse_flag(text: &str) -> Option<bool> {
    match text.trim().to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" => Some(true),
        "false" | "no" | "off" => Some(false),
        _ => None,
    }
}

scalar!(String, "text", { "type": "string" }, |text| Some(text.to_owned()));
scalar!(bool, "true or false", { "type": "boolean" }, parse_flag);
scalar!(u32, "a whole number", { "type": "integer", "minimum": 0 }, whole_number);
scalar!(u64, "a whole number", { "type": "integer", "minimum": 0 }, whole_number);
scalar!(std::num::NonZeroUsize, "a whole number from 1 up", { "type": "integer", "minimum": 1 }, |text| {
    std::num::NonZeroUsize::new(whole_number(text)?)
});
scalar!(f64, "a number from 0 up", { "type": "number", "minimum": 0 }, |text| {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0)
});
scalar!(Millis, "a duration such as 90s, 15m or 2h", { "type": ["string", "number"] }, |text| text.parse().ok());

impl<W: Word> FromNode for W {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        node.scalar()
            .and_then(W::from_word)
            .or_else(|| reader.wrong_type(node, field, &format!("one of {}", W::choices())))
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({ "enum": W::ALL.iter().map(|word| word.word()).collect::<Vec<_>>() })
    }
}

impl<T: FromNode> FromNode for At<T> {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        T::read(node, field, reader).map(|value| Self {
            value,
            line: node.line,
        })
    }

    fn schema() -> serde_json::Value {
        T::schema()
    }
}

/// A single value stands for a list of one.
impl<T: FromNode> FromNode for Vec<T> {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let items = match &node.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(node),
        };
        let values = items.iter().filter_map(|item| T::read(item, field, reader));
        Some(values.collect())
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({ "type": "array", "items": T::schema() })
    }
}

/// Its keys are the user's own, so their case matters.
impl<T: FromNode> FromNode for BTreeMap<String, T> {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let Value::Map(members) = &node.value else {
            return reader.wrong_type(node, field, "an object");
        };
        let mut map = Self::new();
        for member in members {
            if member.node.value == Value::Null {
                continue;
            }
            let inner_field = format!("{field}.{}", member.key);
            if let Some(value) = T::read(&member.node, &inner_field, reader) {
                map.insert(member.key.clone(), value);
            }
        }
        Some(map)
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({ "type": "object", "additionalProperties": T::schema() })
    }
}

impl FromNode for serde_json::Value {
    fn read(node: &Node, _field: &str, _reader: &mut Reader) -> Option<Self> {
        Some(node.to_json())
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({})
    }
}

/// A value, or `false` for none at all, whatever a persona or a default gives.
#[derive(Debug, Clone)]
pub struct OrFalse<T>(pub Option<T>);

impl<T: FromNode> FromNode for OrFalse<T> {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        match node.value {
            Value::Bool(false) => Some(Self(None)),
            Value::Bool(true) => reader.wrong_type(node, field, "a value or false"),
            _ => Some(Self(Some(T::read(node, field, reader)?))),
        }
    }

    fn schema() -> serde_json::Value {
        let mut schema = T::schema();
        schema["type"] = serde_json::json!([schema["type"], "boolean"]);
        schema
    }
}

/// A list, or one text with commas.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Names(pub Vec<String>);

impl FromNode for Names {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let names = match node.scalar() {
            Some(text) => text.split(',').map(str::to_owned).collect(),
            None => Vec::<String>::read(node, field, reader)?,
        };
        let trimmed = names.iter().map(|name| name.trim().to_owned());
        Some(Self(trimmed.filter(|name| !name.is_empty()).collect()))
    }

    fn schema() -> serde_json::Value {
        Vec::<String>::schema()
    }
}

impl FromNode for CommandLine {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let command = match node.scalar() {
            Some(line) => Self::Shell(line.into()),
            None if matches!(node.value, Value::List(_)) => {
                Self::Argv(Vec::read(node, field, reader)?)
            }
            None => return reader.wrong_type(node, field, "a list of arguments or a shell line"),
        };
        let words = match &command {
            Self::Argv(items) => items.as_slice(),
            Self::Shell(line) => std::slice::from_ref(line),
        };
        if words.first().is_none_or(|first| first.trim().is_empty()) {
            reader.problem(node.line, format!("{} is empty", quoted(field)));
        } else if words.iter().any(|word| word.contains('\0')) {
            reader.problem(
                node.line,
                format!("{} holds a NUL character", quoted(field)),
            );
        }
        Some(command)
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({ "type": ["string", "array"], "items": { "type": "string" } })
    }
}
