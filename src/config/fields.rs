//! Reads typed fields out of a document, leniently, and collects every problem with its place.

use std::collections::BTreeMap;

use super::document::{Member, Node, Value};
use crate::model::error::{Error, Problem, Result};
use crate::model::spec::CommandLine;
use crate::model::text::{nearest, quoted};
use crate::model::time::Millis;
use crate::model::words::Word;

/// A value and the line that it stands on.
#[derive(Debug, Clone)]
pub struct At<T> {
    pub value: T,
    pub line: usize,
}

pub fn value<T: Clone>(field: &Option<At<T>>) -> Option<T> {
    field.as_ref().map(|at| at.value.clone())
}

pub struct Reader {
    file: String,
    /// For files that other tools share: unknown keys are noted and not refused.
    tolerant: bool,
    pub problems: Vec<Problem>,
    pub unknown: Vec<(String, Problem)>,
}

impl Reader {
    pub fn strict(file: &str) -> Self {
        Self { file: file.into(), tolerant: false, problems: Vec::new(), unknown: Vec::new() }
    }

    pub fn tolerant(file: &str) -> Self {
        Self { tolerant: true, ..Self::strict(file) }
    }

    pub fn problem(&mut self, line: usize, message: impl Into<String>) -> &mut Problem {
        self.problems.push_mut(Problem::new(&self.file, Some(line), message))
    }

    pub fn wrong_type<T>(&mut self, node: &Node, field: &str, expected: &str) -> Option<T> {
        self.problem(node.line, format!("{} must be {expected}, not {}", quoted(field), node.describe()));
        None
    }

    /// Fails with every problem so far, in the order of the file.
    pub fn check(&mut self) -> Result<()> {
        self.problems.sort_by_key(|problem| problem.line);
        self.problems.dedup();
        if self.problems.is_empty() {
            Ok(())
        } else {
            Err(Error::invalid(std::mem::take(&mut self.problems)))
        }
    }

    /// Fills `slot` from `member`. Null stands for absent.
    pub fn fill<T: FromNode>(&mut self, slot: &mut Option<At<T>>, member: &Member, name: &str) {
        if member.node.value == Value::Null {
            return;
        }
        if let Some(first) = slot {
            let message =
                format!("{} repeats the field {} of line {}", quoted(&member.key), quoted(name), first.line);
            return self.problem(member.line, message).hint("keep one of them");
        }
        *slot = T::read(&member.node, name, self).map(|value| At { value, line: member.line });
    }

    pub fn unknown_key(&mut self, member: &Member, names: &[&str]) {
        let mut problem =
            Problem::new(&self.file, Some(member.line), format!("unknown field {}", quoted(&member.key)));
        problem.hint(match nearest(&member.key, names.iter().copied()) {
            Some(name) => format!("did you mean {}?", quoted(name)),
            None => format!("the fields are: {}", names.join(", ")),
        });
        if self.tolerant {
            self.unknown.push((member.key.clone(), problem))
        } else {
            self.problems.push(problem)
        }
    }
}

/// `promptFile`, `prompt_file` and `Prompt-File` are one key.
pub fn same_key(written: &str, name: &str) -> bool {
    let letters = |key: &'_ str| {
        key.bytes()
            .filter(|byte| !b"_- ".contains(byte))
            .map(|byte| byte.to_ascii_lowercase())
            .collect::<Vec<_>>()
    };
    letters(written) == letters(name)
}

pub trait FromNode: Sized {
    /// `None` after telling `reader` what is wrong.
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self>;

    /// The JSON Schema of its canonical form.
    fn schema() -> serde_json::Value;
}

/// Declares an object of optional fields, with its reader and its JSON Schema.
macro_rules! fields {
    ($(#[$meta:meta])* $name:ident { $($(#[doc = $doc:literal])* $field:ident: $type:ty = $key:literal $(| $alias:literal)*),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default)]
        pub struct $name {
            $($(#[doc = $doc])* pub $field: Option<$crate::config::fields::At<$type>>),+
        }

        impl $crate::config::fields::FromNode for $name {
            fn read(node: &$crate::config::document::Node, field: &str, reader: &mut $crate::config::fields::Reader) -> Option<Self> {
                let $crate::config::document::Value::Map(members) = &node.value else {
                    return reader.wrong_type(node, field, "an object");
                };
                let mut fields = Self::default();
                for member in members.iter().filter(|member| member.key != "$schema") {
                    let is = |name| $crate::config::fields::same_key(&member.key, name);
                    $(if is($key) $(|| is($alias))* { reader.fill(&mut fields.$field, member, $key) } else)+ {
                        reader.unknown_key(member, &[$($key),+]);
                    }
                }
                Some(fields)
            }

            fn schema() -> serde_json::Value {
                let mut properties = serde_json::json!({ "$schema": { "type": "string" } });
                $(
                    let mut property = <$type as $crate::config::fields::FromNode>::schema();
                    property["description"] = concat!($($doc),*).trim().into();
                    $(properties[$alias] = property.clone();)*
                    properties[$key] = property;
                )+
                serde_json::json!({ "type": "object", "properties": properties, "additionalProperties": false })
            }
        }
    };
}
pub(crate) use fields;

/// Implements [`FromNode`] for a type that is parsed from one scalar.
macro_rules! scalar {
    ($type:ty, $expected:literal, $schema:tt, $parse:expr) => {
        impl FromNode for $type {
            fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
                node.scalar().and_then($parse).or_else(|| reader.wrong_type(node, field, $expected))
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
        T::read(node, field, reader).map(|value| Self { value, line: node.line })
    }

    fn schema() -> serde_json::Value {
        T::schema()
    }
}

/// A single value stands for a list of one.
impl<T: FromNode> FromNode for Vec<T> {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let items = if let Value::List(items) = &node.value { items } else { std::slice::from_ref(node) };
        Some(items.iter().filter_map(|item| T::read(item, field, reader)).collect())
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({ "type": "array", "items": T::schema() })
    }
}

/// Its keys are the user's own, so their case matters.
impl<T: FromNode> FromNode for BTreeMap<String, T> {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let Value::Map(members) = &node.value else { return reader.wrong_type(node, field, "an object") };
        let given = members.iter().filter(|member| member.node.value != Value::Null);
        Some(
            given
                .filter_map(|member| {
                    Some((
                        member.key.clone(),
                        T::read(&member.node, &format!("{field}.{}", member.key), reader)?,
                    ))
                })
                .collect(),
        )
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

/// A list, or one text with commas.
#[derive(Debug, Clone, Default, serde::Serialize)]
pub struct Names(pub Vec<String>);

impl FromNode for Names {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let names = match node.scalar() {
            Some(text) => text.split(',').map(str::to_owned).collect(),
            None => Vec::<String>::read(node, field, reader)?,
        };
        Some(Self(names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()))
    }

    fn schema() -> serde_json::Value {
        Vec::<String>::schema()
    }
}

impl FromNode for CommandLine {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let command = match node.scalar() {
            Some(line) => Self::Shell(line.into()),
            None if matches!(node.value, Value::List(_)) => Self::Argv(Vec::read(node, field, reader)?),
            None => return reader.wrong_type(node, field, "a list of arguments or a shell line"),
        };
        let words = match &command {
            Self::Argv(items) => items.as_slice(),
            Self::Shell(line) => std::slice::from_ref(line),
        };
        if words.first().is_none_or(|first| first.trim().is_empty()) {
            reader.problem(node.line, format!("{} is empty", quoted(field)));
        } else if words.iter().any(|word| word.contains('\0')) {
            reader.problem(node.line, format!("{} holds a NUL character", quoted(field)));
        }
        Some(command)
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({ "type": ["string", "array"], "items": { "type": "string" } })
    }
}
