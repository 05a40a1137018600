//! YAML, with aliases and merge keys, and with plain words for the mistakes that people often make in it.

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle};

use super::builder::Builder;
use super::{Fault, Member, Node, Value};
use crate::model::limits;
use crate::model::text::quoted;

/// The id that the parser gives a node without an anchor.
const NO_ANCHOR: usize = 0;

pub fn parse(text: &str) -> Result<Node, Fault> {
    let mut tree = Builder::default();
    let mut anchors = Anchors::default();
    // The anchor of each list or object that is open, outermost first.
    let mut open_anchors = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let line = error.marker().line().max(1);
            let plain_fault = Fault::new(line, format!("invalid YAML: {}", error.info()));
            pasted_space(text, line).unwrap_or(plain_fault)
        })?;
        let line = span.start.line();
        match event {
            Event::Scalar { value, .. } if tree.expects_key() => {
                tree.key(value.into_owned(), line)?
            }
            Event::Scalar {
                value,
                style,
                anchor_id,
                ..
            } => {
                let value = if matches!(style, ScalarStyle::Plain { .. }) {
                    let rest = span.end.byte_offset().and_then(|end| text.get(end..));
                    check_is_whole(&value, rest.unwrap_or_default(), span.end.line())?;
                    unquoted_value(&value)
                } else {
                    Value::Text(value.into_owned())
                };
                let node = Node { line, value };
                anchors.remember(anchor_id, &node, &mut tree)?;
                tree.scalar(node.value, line)?;
            }
            Event::SequenceStart { anchor_id, .. } => {
                open_anchors.push(anchor_id);
                tree.open(Value::List(Vec::new()), line)?;
            }
            Event::MappingStart { anchor_id, .. } => {
                open_anchors.push(anchor_id);
                tree.open(Value::Map(Vec::new()), line)?;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let anchor = open_anchors.pop().unwrap_or(NO_ANCHOR);
                if anchor != NO_ANCHOR
                    && let Some(node) = tree.innermost().cloned()
                {
                    anchors.remember(anchor, &node, &mut tree)?;
                }
                tree.close()?;
            }
            Event::Alias { anchor_id, .. } => anchors.repeat(anchor_id, line, &mut tree)?,
            _ => {}
        }
    }
    let mut root = tree.finish();
    apply_merge_keys(&mut root);
    Ok(root)
}

/// Text from a web page has no-break spaces that look like YAML's own, and the parser stumbles only later.
fn pasted_space(text: &str, last_line: usize) -> Option<Fault> {
    let has_one = |line: &str| {
        line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}')
    };
    let index = text.lines().take(last_line).position(has_one)?;
    let message = "invalid YAML: a no-break space (U+00A0) stands where a plain space belongs";
    Some(Fault::new(index + 1, message))
}

/// In `prompt: Fix issue #12`, YAML sees a comment where its author sees the point of the task.
/// `rest` is the text that follows the unquoted `value`.
fn check_is_whole(value: &str, rest: &str, line: usize) -> Result<(), Fault> {
    let Some(comment) = rest.trim_start_matches([' ', '\t']).strip_prefix('#') else {
        return Ok(());
    };
    let is_prose = value.contains(' ');
    let continues_the_value =
        |next: char| next.is_ascii_digit() || (is_prose && next.is_alphabetic());
    if !comment.starts_with(continues_the_value) {
        return Ok(());
    }
    let dropped = quoted(&format!("#{}", comment.lines().next().unwrap_or_default()));
    let message = format!(
        "YAML would drop {dropped} as a comment; quote the value, or put a space after `#`"
    );
    Err(Fault::new(line, message))
}

fn unquoted_value(text: &str) -> Value {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "true" | "True" | "TRUE" => Value::Bool(true),
        "false" | "False" | "FALSE" => Value::Bool(false),
        _ if text.parse::<serde_json::Number>().is_ok() => Value::Number(text.into()),
        _ => Value::Text(text.into()),
    }
}

/// Every copy of an anchored node is charged to the limits, so that aliases cannot multiply a small file.
#[derive(Default)]
struct Anchors {
    nodes: HashMap<usize, Node>,
    copied_bytes: usize,
}

impl Anchors {
    /// Keeps a copy of `node` for later aliases, if it has an anchor.
    fn remember(&mut self, anchor: usize, node: &Node, tree: &mut Builder) -> Result<(), Fault> {
        if anchor == NO_ANCHOR {
            return Ok(());
        }
        let size = NodeSize::of(node);
        tree.make_room(size.values, 0, node.line)?;
        self.charge(size.bytes, node.line)?;
        self.nodes.insert(anchor, node.clone());
        Ok(())
    }

    /// Adds a copy of an anchored node to the tree, for an alias on `line`.
    fn repeat(&mut self, anchor: usize, line: usize, tree: &mut Builder) -> Result<(), Fault> {
        let Some(node) = self.nodes.get(&anchor) else {
            return Err(Fault::new(line, "an alias inside its own anchor"));
        };
        let size = NodeSize::of(node);
        tree.make_room(size.values, size.depth, line)?;
        self.charge(size.bytes, line)?;
        tree.attach(self.nodes[&anchor].clone())
    }

    fn charge(&mut self, bytes: usize, line: usize) -> Result<(), Fault> {
        self.copied_bytes += bytes;
        if self.copied_bytes > limits::TASK_FILE {
            let limit = limits::size(limits::TASK_FILE);
            return Err(Fault::new(
                line,
                format!("aliases grow the file past the limit of {limit}"),
            ));
        }
        Ok(())
    }
}

/// What a node, with all that it holds, counts for against the limits.
struct NodeSize {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl NodeSize {
    fn of(node: &Node) -> Self {
        let mut size = Self {
            values: 1,
            bytes: 0,
            depth: 1,
        };
        match &node.value {
            Value::List(items) => {
                for item in items {
                    size.add_child(item);
                }
            }
            Value::Map(members) => {
                for member in members {
                    size.bytes += member.key.len();
                    size.add_child(&member.node);
                }
            }
            _ => {
                size.bytes = node.scalar().map_or(0, str::len);
                size.depth = 0;
            }
        }
        size
    }

    fn add_child(&mut self, child: &Node) {
        let child = Self::of(child);
        self.values += child.values;
        self.bytes += child.bytes;
        self.depth = self.depth.max(child.depth + 1);
    }
}

/// `<<: *base` and `<<: [*first, *second]` bring in the members that the object does not have yet.
fn apply_merge_keys(node: &mut Node) {
    match &mut node.value {
        Value::List(items) => {
            for item in items {
                apply_merge_keys(item);
            }
        }
        Value::Map(members) => {
            for member in members.iter_mut() {
                apply_merge_keys(&mut member.node);
            }
            inherit_members(members);
        }
        _ => {}
    }
}

/// Replaces the member `<<` by those of its bases. If it names anything but objects, it stays an ordinary member.
fn inherit_members(members: &mut Vec<Member>) {
    let Some(position) = members.iter().position(|member| member.key == "<<") else {
        return;
    };
    let Some(inherited) = members_of_bases(&members[position].node) else {
        return;
    };
    members.remove(position);
    let mut keys: HashSet<String> = members.iter().map(|member| member.key.clone()).collect();
    for member in inherited {
        if keys.insert(member.key.clone()) {
            members.push(member);
        }
    }
}

fn members_of_bases(bases: &Node) -> Option<Vec<Member>> {
    match &bases.value {
        Value::Map(members) => Some(members.clone()),
        Value::List(bases) => {
            let mut members = Vec::new();
            for base in bases {
                members.extend(members_of_bases(base)?);
            }
            Some(members)
        }
        _ => None,
    }
}
