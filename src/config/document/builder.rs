//! Grows the tree from a parser's events, and stops it at a limit or an ambiguity.

use std::collections::HashMap;

use super::{Fault, Member, Node, Value};
use crate::model::limits;
use crate::model::text::quoted;

/// A tree in the making. Its lists and objects are opened and closed as the parser meets them.
#[derive(Default)]
pub struct Builder {
    /// Outermost first.
    open: Vec<OpenContainer>,
    /// The finished values at the top of the file.
    roots: Vec<Node>,
    value_count: usize,
}

/// A list or object whose end has not come yet.
struct OpenContainer {
    node: Node,
    /// The key that waits for its value, and its line.
    pending_key: Option<(String, usize)>,
    /// The line of each key so far, to tell where a duplicate was first given.
    key_lines: HashMap<String, usize>,
}

impl Builder {
    /// Whether the next scalar is a key of an object.
    pub fn expects_key(&self) -> bool {
        let Some(container) = self.open.last() else {
            return false;
        };
        matches!(container.node.value, Value::Map(_)) && container.pending_key.is_none()
    }

    /// Takes the key for the next value of the innermost object.
    pub fn key(&mut self, key: String, line: usize) -> Result<(), Fault> {
        let Some(container) = self.open.last_mut() else {
            return Ok(());
        };
        if let Some(first) = container.key_lines.insert(key.clone(), line) {
            let message = format!(
                "duplicate key {}, first given on line {first}",
                quoted(&key)
            );
            return Err(Fault::new(line, message));
        }
        container.pending_key = Some((key, line));
        Ok(())
    }

    /// Starts a list or object. `empty` says which.
    pub fn open(&mut self, empty: Value, line: usize) -> Result<(), Fault> {
        self.make_room(1, 1, line)?;
        self.open.push(OpenContainer {
            node: Node { line, value: empty },
            pending_key: None,
            key_lines: HashMap::new(),
        });
        Ok(())
    }

    /// The list or object that is being built.
    pub fn innermost(&self) -> Option<&Node> {
        self.open.last().map(|container| &container.node)
    }

    /// Ends the innermost list or object.
    pub fn close(&mut self) -> Result<(), Fault> {
        let Some(container) = self.open.pop() else {
            return Ok(());
        };
        self.attach(container.node)
    }

    pub fn scalar(&mut self, value: Value, line: usize) -> Result<(), Fault> {
        self.make_room(1, 0, line)?;
        self.attach(Node { line, value })
    }

    /// Counts `values` more, nested `depth` deep, against the limits.
    pub fn make_room(&mut self, values: usize, depth: usize, line: usize) -> Result<(), Fault> {
        self.value_count += values;
        if self.open.len() + depth > limits::NESTING {
            let message = format!("nesting deeper than the limit of {}", limits::NESTING);
            return Err(Fault::new(line, message));
        }
        if self.value_count > limits::VALUES {
            return Err(Fault::new(line, "more than the limit of 1,000,000 values"));
        }
        Ok(())
    }

    /// Adds a finished node, which the caller has counted against the limits.
    pub fn attach(&mut self, node: Node) -> Result<(), Fault> {
        let may_be_a_task = self.may_hold_tasks();
        let siblings = match self.open.last_mut() {
            None => &mut self.roots,
            Some(container) => match &mut container.node.value {
                Value::List(items) => items,
                Value::Map(members) => {
                    let Some((key, line)) = container.pending_key.take() else {
                        return Err(Fault::new(node.line, "a key must be plain text"));
                    };
                    members.push(Member { key, line, node });
                    return Ok(());
                }
                _ => &mut self.roots,
            },
        };
        if may_be_a_task && siblings.len() == limits::TASKS {
            return Err(Fault::new(node.line, "more than the limit of 10,000 tasks"));
        }
        siblings.push(node);
        Ok(())
    }

    /// Tasks stand at the top of a file, in a list at the top, or in a list under the key `tasks`.
    fn may_hold_tasks(&self) -> bool {
        match self.open.as_slice() {
            [] | [_] => true,
            [top, _] => {
                matches!(&top.pending_key, Some((key, _)) if key.eq_ignore_ascii_case("tasks"))
            }
            _ => false,
        }
    }

    /// The whole tree. Several values at the top become one list.
    pub fn finish(mut self) -> Node {
        // A `---` after the last YAML document begins an empty one.
        self.roots.retain(|root| root.value != Value::Null);
        let value = match self.roots.len() {
            0 => Value::Null,
            1 => return self.roots.remove(0),
            _ => Value::List(self.roots),
        };
        Node { line: 1, value }
    }
}
