//! JSON, JSON Lines and YAML, read into one tree that remembers its lines.

mod builder;
mod decode;
mod json;
#[cfg(test)]
mod tests;
mod yaml;

pub use decode::{read_file, read_limited};

use crate::model::error::Problem;

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub line: usize,
    pub value: Value,
}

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

#[derive(Debug, Clone, PartialEq)]
pub struct Member {
    pub key: String,
    pub line: usize,
    pub node: Node,
}

/// A fault at a line, before it is known which file it is in.
#[derive(Debug)]
struct Fault(usize, String);

/// Several values in a row, as in JSON Lines, come back as one list. An empty text is `Null`.
pub fn parse(file: &str, text: &str) -> Result<Node, Problem> {
    let named = |extensions: &[&str]| {
        extensions
            .iter()
            .any(|extension| file.to_ascii_lowercase().ends_with(extension))
    };
    let named_json = named(&[".json", ".jsonc", ".jsonl"]);
    let parsed = decode::unfence(text, !named_json).and_then(|text| {
        let looks_like_json = text.trim_start().starts_with(['{', '[', '/']);
        let is_json = !named(&[".yaml", ".yml"]) && (looks_like_json || named_json);
        if is_json {
            json::parse(&text)
        } else {
            yaml::parse(&text)
        }
    });
    parsed.map_err(|fault| fault.in_file(file))
}

pub fn parse_yaml(file: &str, text: &str) -> Result<Node, Problem> {
    yaml::parse(text).map_err(|fault| fault.in_file(file))
}

impl Fault {
    fn in_file(self, file: &str) -> Problem {
        Problem::new(file, Some(self.0), self.1)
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
            Json::Array(items) => Value::List(
                items
                    .iter()
                    .map(|item| Self::from_json(item, line))
                    .collect(),
            ),
            Json::Object(members) => Value::Map(
                members
                    .iter()
                    .map(|(key, item)| Member {
                        key: key.clone(),
                        line,
                        node: Self::from_json(item, line),
                    })
                    .collect(),
            ),
        };
        Self { line, value }
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(flag) => (*flag).into(),
            Value::Number(written) => written
                .parse::<serde_json::Number>()
                .map_or_else(|_| written.as_str().into(), Into::into),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(members) => members
                .iter()
                .map(|member| (member.key.clone(), member.node.to_json()))
                .collect(),
        }
    }

    pub fn scalar(&self) -> Option<&str> {
        match &self.value {
            Value::Number(text) | Value::Text(text) => Some(text),
            Value::Bool(flag) => Some(if *flag { "true" } else { "false" }),
            _ => None,
        }
    }

    pub fn describe(&self) -> String {
        match &self.value {
            Value::Null => "nothing".into(),
            Value::List(_) => "a list".into(),
            Value::Map(_) => "an object".into(),
            _ => crate::model::text::quoted(self.scalar().unwrap_or_default()),
        }
    }
}
