use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Parser, ScalarStyle};

use super::builder::Builder;
use super::{Fault, Member, Node, Value};
use crate::model::limits;
use crate::model::text::quoted;

pub fn parse(text: &str) -> Result<Node, Fault> {
    let mut tree = Builder::default();
    let mut anchors = Anchors::default();
    let mut open_anchors = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let line = error.marker().line().max(1);
            pasted_space(text, line)
                .unwrap_or_else(|| Fault(line, format!("invalid YAML: {}", error.info())))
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
                    plain(&value)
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
                if let Some(anchor) = open_anchors.pop().filter(|anchor| *anchor != 0)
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
    Some(Fault(
        index + 1,
        "invalid YAML: a no-break space (U+00A0) stands where a plain space belongs".into(),
    ))
}

/// In `prompt: Fix issue #12`, YAML sees a comment where its author sees the point of the task.
fn check_is_whole(value: &str, rest: &str, line: usize) -> Result<(), Fault> {
    let is_prose = value.contains(' ');
    let goes_on = |next: char| next.is_ascii_digit() || is_prose && next.is_alphabetic();
    match rest
        .trim_start_matches([' ', '\t'])
        .strip_prefix('#')
        .filter(|comment| comment.starts_with(goes_on))
    {
        Some(comment) => {
            let dropped = quoted(&format!("#{}", comment.lines().next().unwrap_or_default()));
            Err(Fault(
                line,
                format!(
                    "YAML would drop {dropped} as a comment; quote the value, or put a space after `#`"
                ),
            ))
        }
        None => Ok(()),
    }
}

fn plain(text: &str) -> Value {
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
    fn remember(&mut self, anchor: usize, node: &Node, tree: &mut Builder) -> Result<(), Fault> {
        if anchor != 0 {
            tree.make_room(Weight::of(node).values, 0, node.line)?;
            self.charge(Weight::of(node).bytes, node.line)?;
            self.nodes.insert(anchor, node.clone());
        }
        Ok(())
    }

    fn repeat(&mut self, anchor: usize, line: usize, tree: &mut Builder) -> Result<(), Fault> {
        let weight = self
            .nodes
            .get(&anchor)
            .map(Weight::of)
            .ok_or_else(|| Fault(line, "an alias inside its own anchor".into()))?;
        tree.make_room(weight.values, weight.depth, line)?;
        self.charge(weight.bytes, line)?;
        tree.attach(self.nodes[&anchor].clone())
    }

    fn charge(&mut self, bytes: usize, line: usize) -> Result<(), Fault> {
        self.copied_bytes += bytes;
        match self.copied_bytes > limits::TASK_FILE {
            true => Err(Fault(
                line,
                format!(
                    "aliases grow the file past the limit of {}",
                    limits::size(limits::TASK_FILE)
                ),
            )),
            false => Ok(()),
        }
    }
}

#[derive(Default)]
struct Weight {
    values: usize,
    bytes: usize,
    depth: usize,
}

impl Weight {
    fn of(node: &Node) -> Self {
        let children: Vec<(usize, &Node)> = match &node.value {
            Value::List(items) => items.iter().map(|item| (0, item)).collect(),
            Value::Map(members) => members
                .iter()
                .map(|member| (member.key.len(), &member.node))
                .collect(),
            _ => {
                return Self {
                    values: 1,
                    bytes: node.scalar().map_or(0, str::len),
                    depth: 0,
                };
            }
        };
        children.into_iter().fold(
            Self {
                values: 1,
                bytes: 0,
                depth: 1,
            },
            |sum, (key_bytes, child)| {
                let child = Self::of(child);
                Self {
                    values: sum.values + child.values,
                    bytes: sum.bytes + key_bytes + child.bytes,
                    depth: sum.depth.max(child.depth + 1),
                }
            },
        )
    }
}

/// `<<: *base` and `<<: [*first, *second]` bring in the members that the object does not have yet.
fn apply_merge_keys(node: &mut Node) {
    match &mut node.value {
        Value::List(items) => items.iter_mut().for_each(apply_merge_keys),
        Value::Map(members) => {
            members
                .iter_mut()
                .for_each(|member| apply_merge_keys(&mut member.node));
            let Some(at) = members.iter().position(|member| member.key == "<<") else {
                return;
            };
            let Some(inherited) = members_of_bases(&members[at].node) else {
                return;
            };
            members.remove(at);
            let mut keys: HashSet<String> =
                members.iter().map(|member| member.key.clone()).collect();
            members.extend(
                inherited
                    .into_iter()
                    .filter(|member| keys.insert(member.key.clone())),
            );
        }
        _ => {}
    }
}

fn members_of_bases(bases: &Node) -> Option<Vec<Member>> {
    match &bases.value {
        Value::Map(members) => Some(members.clone()),
        Value::List(bases) => Some(
            bases
                .iter()
                .map(members_of_bases)
                .collect::<Option<Vec<_>>>()?
                .concat(),
        ),
        _ => None,
    }
}
