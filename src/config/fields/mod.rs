//! Reads typed fields out of a document, leniently, and collects every problem with its place.

mod values;

pub use self::values::{Names, OrFalse, parse_flag};
use super::document::{Member, Node, Value};
use crate::model::error::{Error, Problem, Result};
use crate::model::text::{nearest, quoted};

/// A value and the line that it stands on.
#[derive(Debug, Clone)]
pub struct At<T> {
    pub value: T,
    pub line: usize,
}

/// The value of a field, if it was given.
pub fn value<T: Clone>(field: &Option<At<T>>) -> Option<T> {
    field.as_ref().map(|at| at.value.clone())
}

/// Collects the problems that are met while one file is read, so that all are reported at once.
pub struct Reader {
    file: String,
    /// For files that other tools share: unknown keys are noted and not refused.
    tolerant: bool,
    pub problems: Vec<Problem>,
    /// The keys that a tolerant reader did not know, each with a warning.
    pub unknown: Vec<(String, Problem)>,
}

impl Reader {
    /// A reader to which an unknown key is a problem.
    pub fn strict(file: &str) -> Self {
        Self {
            file: file.into(),
            tolerant: false,
            problems: Vec::new(),
            unknown: Vec::new(),
        }
    }

    /// A reader that only notes unknown keys.
    pub fn tolerant(file: &str) -> Self {
        Self {
            tolerant: true,
            ..Self::strict(file)
        }
    }

    /// Notes a problem, and returns it so that a hint can be added.
    pub fn problem(&mut self, line: usize, message: impl Into<String>) -> &mut Problem {
        self.problems
            .push_mut(Problem::new(&self.file, Some(line), message))
    }

    /// Notes that `node` is not what `field` takes. It returns `None`, for [`FromNode::read`] to pass on.
    pub fn wrong_type<T>(&mut self, node: &Node, field: &str, expected: &str) -> Option<T> {
        let message = format!(
            "{} must be {expected}, not {}",
            quoted(field),
            node.describe()
        );
        self.problem(node.line, message);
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
            self.problem(member.line, message).hint("keep one of them");
            return;
        }
        *slot = T::read(&member.node, name, self).map(|value| At {
            value,
            line: member.line,
        });
    }

    /// Notes a member whose key is none of `names`.
    pub fn unknown_key(&mut self, member: &Member, names: &[&str]) {
        let message = format!("unknown field {}", quoted(&member.key));
        let mut problem = Problem::new(&self.file, Some(member.line), message);
        match nearest(&member.key, names.iter().copied()) {
            Some(name) => problem.hint(format!("did you mean {}?", quoted(name))),
            None => problem.hint(format!("the fields are: {}", names.join(", "))),
        }
        if self.tolerant {
            self.unknown.push((member.key.clone(), problem));
        } else {
            self.problems.push(problem);
        }
    }
}

/// `promptFile`, `prompt_file` and `Prompt-File` are one key.
pub fn same_key(written: &str, name: &str) -> bool {
    key_letters(written).eq(key_letters(name))
}

fn key_letters(key: &str) -> impl Iterator<Item = char> {
    key.chars()
        .filter(|letter| !matches!(letter, '_' | '-' | ' '))
        .map(|letter| letter.to_ascii_lowercase())
}

/// A type that can be read from a document.
pub trait FromNode: Sized {
    /// Reads the value of the field called `field`. It returns `None` only after telling `reader` what is wrong.
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self>;

    /// The JSON Schema of its canonical form.
    fn schema() -> serde_json::Value;
}

/// Declares an object of optional fields, with its reader and its JSON Schema.
///
/// A field is written `name: Type = "key" | "alias"`. Its doc comment becomes its description in the schema.
/// After the fields, `..name: Group` lets the object hold the fields of another such type as its own.
macro_rules! fields {
    (
        $(#[$meta:meta])*
        $name:ident { $($(#[doc = $doc:literal])* $field:ident: $type:ty = $key:literal $(| $alias:literal)*),+ $(,)? }
        $(..$group:ident: $group_type:ty)?
    ) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default)]
        pub struct $name {
            $($(#[doc = $doc])* pub $field: Option<$crate::config::fields::At<$type>>,)+
            $(pub $group: $group_type,)?
        }

        impl $name {
            /// The key of each field, without its aliases.
            pub fn keys() -> Vec<&'static str> {
                [vec![$($key),+] $(, <$group_type>::keys())?].concat()
            }

            /// Reads `member` into its field. Returns false if there is no field of that key.
            pub fn read_member(&mut self, member: &$crate::config::document::Member, reader: &mut $crate::config::fields::Reader) -> bool {
                let is = |name| $crate::config::fields::same_key(&member.key, name);
                $(if is($key) $(|| is($alias))* {
                    reader.fill(&mut self.$field, member, $key);
                    return true;
                })+
                $(if self.$group.read_member(member, reader) {
                    return true;
                })?
                false
            }
        }

        impl $crate::config::fields::FromNode for $name {
            fn read(node: &$crate::config::document::Node, field: &str, reader: &mut $crate::config::fields::Reader) -> Option<Self> {
                let $crate::config::document::Value::Map(members) = &node.value else {
                    return reader.wrong_type(node, field, "an object");
                };
                let mut fields = Self::default();
                for member in members.iter().filter(|member| member.key != "$schema") {
                    if !fields.read_member(member, reader) {
                        reader.unknown_key(member, &Self::keys());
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
                $(
                    let group = <$group_type as $crate::config::fields::FromNode>::schema();
                    for (key, property) in group["properties"].as_object().into_iter().flatten() {
                        properties[key] = property.clone();
                    }
                )?
                serde_json::json!({ "type": "object", "properties": properties, "additionalProperties": false })
            }
        }
    };
}
pub(crate) use fields;

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::document::parse;

    fields! {
        Sample {
            prompt_file: String = "promptFile",
            retries: u32 = "retries" | "tries",
            tools: Names = "tools",
        }
    }

    fn read(yaml: &str, reader: &mut Reader) -> Sample {
        let node = parse("t.yaml", yaml).unwrap();
        Sample::read(&node, "the task", reader).unwrap()
    }

    #[test]
    fn keys_and_values_are_read_in_any_usual_spelling() {
        let mut reader = Reader::strict("t.yaml");
        let sample = read(
            "Prompt-File: 007\ntries: '3.0'\ntools: read, ,edit",
            &mut reader,
        );
        assert!(reader.check().is_ok());
        assert_eq!(value(&sample.prompt_file).as_deref(), Some("007"));
        assert_eq!(value(&sample.retries), Some(3));
        assert_eq!(value(&sample.tools).unwrap().0, ["read", "edit"]);
    }

    #[test]
    fn every_problem_is_reported_with_its_line() {
        let mut reader = Reader::strict("t.yaml");
        read(
            "retries: 1\ntries: 2\npromptFile: [a]\ntols: x",
            &mut reader,
        );
        let problems = reader.check().unwrap_err().problems;
        let shown: Vec<String> = problems.iter().map(Problem::to_string).collect();
        let expected = [
            r#"t.yaml:2: "tries" repeats the field "retries" of line 1"#,
            r#"t.yaml:3: "promptFile" must be text, not a list"#,
            r#"t.yaml:4: unknown field "tols""#,
        ];
        assert_eq!(shown, expected);
        assert_eq!(
            problems[2].hint.as_deref(),
            Some(r#"did you mean "tools"?"#)
        );
    }
}
