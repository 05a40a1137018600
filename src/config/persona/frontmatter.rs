//! Splits a persona's file into its fields and its body.

use itertools::Itertools;

use crate::config::document::{self, Member, Value};
use crate::model::error::Problem;

pub(super) fn is_present(text: &str) -> bool {
    let first = text.lines().find(|line| !line.trim().is_empty());
    first.is_some_and(is_rule)
}

fn is_rule(line: &str) -> bool {
    line.trim_end() == "---"
}

/// The members of the frontmatter, and the body. `is_key` tells the keys that mean something, by which the end of a
/// description that is not valid YAML is found.
pub(super) fn split(
    source: &str,
    text: &str,
    is_key: fn(&str) -> bool,
) -> Result<(Vec<Member>, String), Problem> {
    let fault = |message: &str| Problem::new(source, Some(1), message);
    let lines: Vec<&str> = text.lines().collect();
    let Some(first) = lines.iter().position(|line| !line.trim().is_empty()) else {
        // It would be a writer with no instructions, in place of the persona that was meant.
        return Err(fault("the persona's file is empty"));
    };
    if !is_rule(lines[first]) {
        return Ok((Vec::new(), lines.join("\n").trim().into()));
    }
    let start = first + 1;
    let Some(length) = lines[start..].iter().position(|line| is_rule(line)) else {
        return Err(fault("the frontmatter has no closing `---` line"));
    };
    let head = &lines[start..start + length];
    let body = lines[start + length + 1..].join("\n");

    // The blank lines in front keep each field on its own line number.
    let parse = |yaml: String| document::parse_yaml(source, &("\n".repeat(start) + &yaml));
    let node = match parse(head.join("\n")) {
        Ok(node) => node,
        Err(_) => {
            let is_unindented = |line: &str| line.starts_with(|c: char| !c.is_whitespace());
            let has_known_key = |line: &str| {
                is_unindented(line) && line.split_once(':').is_some_and(|(key, _)| is_key(key))
            };
            // The shorter description is tried first, so that unknown fields are not taken for a part of it.
            let short = parse(quote_loose_values(head, &is_unindented));
            let long = || parse(quote_loose_values(head, &has_known_key));
            short.or_else(|_| long())?
        }
    };
    match node.value {
        Value::Null => Ok((Vec::new(), body.trim().into())),
        Value::Map(members) => Ok((members, body.trim().into())),
        _ => Err(fault("the frontmatter must be lines of `key: value`")),
    }
}

/// People write descriptions with colons and whole example dialogues in them, and `tools: *`. None of that is YAML,
/// but the programs that they write for accept it. A description ends before the next line that `starts_field`.
/// The result has as many lines as `head`.
fn quote_loose_values(head: &[&str], starts_field: &dyn Fn(&str) -> bool) -> String {
    let mut yaml = Vec::new();
    let mut lines = head.iter().copied();
    while let Some(line) = lines.next() {
        match line.split_once(':') {
            Some((key, first)) if key.eq_ignore_ascii_case("description") => {
                let mut prose = vec![first.trim().trim_start_matches(['|', '>'])];
                prose.extend(lines.take_while_ref(|line| !starts_field(line)));
                let quoted = serde_json::json!(prose.join("\n"));
                yaml.push(format!("{key}: {quoted}{}", "\n".repeat(prose.len() - 1)));
            }
            Some((key, value)) if value.trim() == "*" => yaml.push(format!("{key}: '*'")),
            _ => yaml.push(line.into()),
        }
    }
    yaml.join("\n")
}
