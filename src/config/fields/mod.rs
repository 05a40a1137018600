//! Reads typed fields out of a document, leniently, and collects every problem with its place.

mod values;

pub use self::values::{Names, parse_flag};
use super::document::{Member, Node, Value};
use crate::model::error::{Error, Problem, Result};
use crate::model::text::{nearest, quoted};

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
        Self {
            file: file.into(),
            tolerant: false,
            problems: Vec::new(),
            unknown: Vec::new(),
        }
    }

    pub fn tolerant(file: &str) -> Self {
        Self {
            tolerant: true,
            ..Self::strict(file)
        }
    }

    pub fn problem(&mut self, line: usize, message: impl Into<String>) -> &mut Problem {
        self.problems
            .push_mut(Problem::new(&self.file, Some(line), message))
    }

    pub fn wrong_type<T>(&mut self, node: &Node, field: &str, expected: &str) -> Option<T> {
        self.problem(
            node.line,
            format!(
                "{} must be {expected}, not {}",
                quoted(field),
                node.describe()
            ),
        );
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
            let message = format!(
                "{} repeats the field {} of line {}",
                quoted(&member.key),
                quoted(name),
                first.line
            );
            return self.problem(member.line, message).hint("keep one of them");
        }
        *slot = T::read(&member.node, name, self).map(|value| At {
            value,
            line: member.line,
        });
    }

    pub fn unknown_key(&mut self, member: &Member, names: &[&str]) {
        let mut problem = Problem::new(
            &self.file,
            Some(member.line),
            format!("unknown field {}", quoted(&member.key)),
        );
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
