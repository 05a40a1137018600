//! Grows the tree from a parser's events, and stops it at a limit or an ambiguity.

use std::collections::HashMap;

use super::{Fault, Member, Node, Value};
use crate::model::limits;
use crate::model::text::quoted;

#[derive(Default)]
pub struct Builder {
    open: Vec<Open>,
    roots: Vec<Node>,
    values: usize,
}

struct Open {
    node: Node,
    key: Option<(String, usize)>,
    key_lines: HashMap<String, usize>,
}

impl Builder {
    pub fn expects_key(&self) -> bool {
        self.open
            .last()
            .is_some_and(|open| matches!(open.node.value, Value::Map(_)) && open.key.is_none())
    }

    pub fn key(&mut self, key: String, line: usize) -> Result<(), Fault> {
        let Some(open) = self.open.last_mut() else {
            return Ok(());
        };
        if let Some(first) = open.key_lines.insert(key.clone(), line) {
            return Err(Fault(
                line,
                format!(
                    "duplicate key {}, first given on line {first}",
                    quoted(&key)
                ),
            ));
        }
        open.key = Some((key, line));
        Ok(())
    }

    pub fn open(&mut self, container: Value, line: usize) -> Result<(), Fault> {
        self.make_room(1, 1, line)?;
        self.open.push(Open {
            node: Node {
                line,
                value: container,
            },
            key: None,
            key_lines: HashMap::new(),
        });
        Ok(())
    }

    /// The list or object that is being built.
    pub fn innermost(&self) -> Option<&Node> {
        self.open.last().map(|open| &open.node)
    }

    pub fn close(&mut self) -> Result<(), Fault> {
        self.open
            .pop()
            .map_or(Ok(()), |open| self.attach(open.node))
    }

    pub fn scalar(&mut self, value: Value, line: usize) -> Result<(), Fault> {
        self.make_room(1, 0, line)?;
        self.attach(Node { line, value })
    }

    /// Counts `values` more, nested `depth` deep, against the limits.
    pub fn make_room(&mut self, values: usize, depth: usize, line: usize) -> Result<(), Fault> {
        self.values += values;
        if self.open.len() + depth > limits::NESTING {
            return Err(Fault(
                line,
                format!("nesting deeper than the limit of {}", limits::NESTING),
            ));
        }
        if self.values > limits::VALUES {
            return Err(Fault(
                line,
                "more than the limit of 1,000,000 values".into(),
            ));
        }
        Ok(())
    }

    pub fn attach(&mut self, node: Node) -> Result<(), Fault> {
        let holds_tasks = match &self.open[..] {
            [] | [_] => true,
            [top, _] => top
                .key
                .as_ref()
                .is_some_and(|(key, _)| key.eq_ignore_ascii_case("tasks")),
            _ => false,
        };
        let items = match self.open.last_mut() {
            Some(Open {
                node:
                    Node {
                        value: Value::List(items),
                        ..
                    },
                ..
            }) => items,
            Some(Open {
                node:
                    Node {
                        value: Value::Map(members),
                        ..
                    },
                key,
                ..
            }) => {
                let (key, line) = key
                    .take()
                    .ok_or_else(|| Fault(node.line, "a key must be plain text".into()))?;
                members.push(Member { key, line, node });
                return Ok(());
            }
            _ => &mut self.roots,
        };
        if holds_tasks && items.len() == limits::TASKS {
            return Err(Fault(
                node.line,
                "more than the limit of 10,000 tasks".into(),
            ));
        }
        items.push(node);
        Ok(())
    }

    pub fn finish(mut self) -> Node {
        // A `---` after the last YAML document begins an empty one.
        self.roots.retain(|root| root.value != Value::Null);
        match self.roots.len() {
            0 => Node {
                line: 1,
                value: Value::Null,
            },
            1 => self.roots.remove(0),
            _ => Node {
                line: 1,
                value: Value::List(self.roots),
            },
        }
    }
}
