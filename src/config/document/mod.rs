//! JSON, JSON Lines and YAML, read into one tree that remembers its lines.

mod builder;
mod decode;
mod json;
#[cfg(test)]
mod tests;
mod yaml;

pub use decode::{read_file, read_limited};

use crate::model::error::Problem;

/// A value of a document, and the line on which it starts.
#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

/// What a [`Node`] holds. An object keeps its members in the order of the file.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    /// As written, since `007` may well be a name.
    Number(String),
    Text(String),
    List(Vec<Node>),
    Map(Vec<Member>),
}

/// One entry of an object. `line` is that of its key.
#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub key: String,
    pub line: usize,
    pub node: Node,
}

/// A fault at a line, before it is known which file it is in.
#[derive(Debug)]
struct Fault {
    line: usize,
    message: String,
}

/// Parses `text`, in the format that its file's name or its first character suggests.
///
/// Several values in a row, as in JSON Lines, come back as one list. An empty text is `Null`.
pub fn parse(file: &str, text: &str) -> Result<Node, Problem> {
    let name = file.to_ascii_lowercase();
    let has_extension =
        |extensions: &[&str]| extensions.iter().any(|extension| name.ends_with(extension));
    let is_named_json = has_extension(&[".json", ".jsonc", ".jsonl"]);
    let is_named_yaml = has_extension(&[".yaml", ".yml"]);

    let text = decode::unfence(text, !is_named_json).map_err(|fault| fault.in_file(file))?;
    let looks_like_json = text.trim_start().starts_with(['{', '[', '/']);
    let parsed = if is_named_json || (looks_like_json && !is_named_yaml) {
        json::parse(&text)
    } else {
        yaml::parse(&text)
    };
    parsed.map_err(|fault| fault.in_file(file))
}

/// Parses `text` as YAML, whatever its file's name.
pub fn parse_yaml(file: &str, text: &str) -> Result<Node, Problem> {
    yaml::parse(text).map_err(|fault| fault.in_file(file))
}

impl Fault {
    fn new(line: usize, message: impl Into<String>) -> Self {
        Self {
            line,
            message: message.into(),
        }
    }

    fn in_file(self, file: &str) -> Problem {
        Problem::new(file, Some(self.line), self.message)
    }
}

impl Node {
    /// A value that a program gave us, all of it placed at `line`.
    pub fn from_json(json: &serde_json::Value, line: usize) -> Self {
        use serde_json::Value as Json;
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => Value::Number(number.to_string()),
            Json::String(text) => Value::Text(text.clone()),
            Json::Array(items) => {
                let nodes = items.iter().map(|item| Self::from_json(item, line));
                Value::List(nodes.collect())
            }
            Json::Object(fields) => {
                let members = fields.iter().map(|(key, item)| Member {
                    key: key.clone(),
                    line,
                    node: Self::from_json(item, line),
                });
                Value::Map(members.collect())
            }
        };
        Self { line, value }
    }

    /// The same value as JSON. A number that JSON cannot hold becomes text.
    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Number(written) => match written.parse::<serde_json::Number>() {
                Ok(number) => number.into(),
                Err(_) => written.as_str().into(),
            },
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(members) => members
                .iter()
                .map(|member| (member.key.clone(), member.node.to_json()))
                .collect(),
        }
    }

    /// A text, number or boolean, as text.
    pub fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Number(text) | Value::Text(text) => Some(text),
            Value::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    /// An object's members. Any other value has none.
    pub fn members(&self) -> &[Member] {
        match &self.value {
            Value::Map(members) => members,
            _ => &[],
        }
    }

    /// The value under exactly this key of an object.
    pub fn member(&self, key: &str) -> Option<&Self> {
        let member = self.members().iter().find(|member| member.key == key)?;
        Some(&member.node)
    }

    /// A list's items. Any other value has none.
    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// The value as an error message names it.
    pub fn describe(&self) -> String {
        match &self.value {
            Value::Null => "nothing".into(),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "an object".into(),
            _ => crate::model::text::quoted(self.scalar().unwrap_or_default()),
        }
    }
}
