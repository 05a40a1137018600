//! The `{{tasks.NAME.field}}`, `{{args.KEY}}` and `{{task.port}}` placeholders, and `{{item}}` and `{{index}}` in a
//! task that has an item. All other braces are plain text.

use std::convert::Infallible;
use std::ops::Range;

use serde_json::Value;

use super::fan_out::Member;

/// What a `{{…}}` in a task's text stands for.
#[derive(Debug, Clone, PartialEq)]
pub enum Placeholder<'a> {
    Arg(&'a str),
    Task(&'a str, ResultField<'a>),
    /// Starts with `tasks.` but ends in no known field.
    Malformed(&'a str),
}

/// The part of a completed task that a placeholder quotes.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ResultField<'a> {
    Summary,
    Result,
    ResultPath,
    Branch,
    /// The outcomes of a group's members.
    Results,
    /// A dotted path into the report's `data`; empty for the whole of it.
    Data(&'a str),
}

/// A placeholder that only a task with an item has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ItemPlaceholder<'a> {
    /// A dotted path into the item; empty for the whole of it.
    Item(&'a str),
    Index,
}

impl<'a> ItemPlaceholder<'a> {
    fn parse(inner: &'a str) -> Option<Self> {
        if inner == "index" {
            return Some(Self::Index);
        }
        let path = inner.strip_prefix("item")?;
        let is_path = path.is_empty() || path.starts_with(['.', '[']);
        is_path.then(|| Self::Item(path.trim_start_matches('.')))
    }

    /// Its text for `member`. The error is the path at which the item has nothing.
    pub fn value(self, member: &Member) -> Result<String, &'a str> {
        match self {
            Self::Item(path) => value_at(&member.item, path).map(as_text).ok_or(path),
            Self::Index => Ok(member.index.to_string()),
        }
    }
}

/// Every `{{item}}`, `{{item.PATH}}` and `{{index}}` in `text`.
pub fn item_placeholders(text: &str) -> impl Iterator<Item = ItemPlaceholder<'_>> {
    double_braces(text).filter_map(|(_, inner)| ItemPlaceholder::parse(inner))
}

/// What `path`, such as `files[0].name`, leads to inside `value`.
pub fn value_at<'a>(value: &'a Value, path: &str) -> Option<&'a Value> {
    let mut keys = path.split(['.', '[', ']']).filter(|key| !key.is_empty());
    keys.try_fold(value, |value, key| {
        let by_position = || value.get(key.parse::<usize>().ok()?);
        value.get(key).or_else(by_position)
    })
}

/// The values that a run was given, for `{{args.KEY}}` and for a script's `args`.
pub type Args = std::collections::BTreeMap<String, Value>;

/// A string as it is, and any other value as JSON.
pub fn as_text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// `text` with as much of the item filled in as there is. It is for showing: filling it again could take the item's
/// own braces for placeholders.
pub fn with_item(text: &str, member: &Member) -> String {
    let value = |inner| Some(Ok(ItemPlaceholder::parse(inner)?.value(member).ok()?));
    let Ok(filled) = replace_braces::<Infallible>(text, value);
    filled
}

/// Puts what `value` gives in place of each `{{…}}`, and leaves those for which it gives `None`.
fn replace_braces<'a, E>(
    text: &'a str,
    mut value: impl FnMut(&'a str) -> Option<Result<String, E>>,
) -> Result<String, E> {
    let mut filled = String::new();
    let mut copied = 0;
    for (range, inner) in double_braces(text) {
        if let Some(value) = value(inner) {
            filled.push_str(&text[copied..range.start]);
            filled.push_str(&value?);
            copied = range.end;
        }
    }
    Ok(filled + &text[copied..])
}

/// Every placeholder in `text` but those of an item and `{{task.port}}`, with the bytes that it covers.
pub fn placeholders(text: &str) -> impl Iterator<Item = (Range<usize>, Placeholder<'_>)> {
    double_braces(text).filter_map(|(range, inner)| Some((range, parse(inner)?)))
}

/// Each `{{…}}` in `text`: the bytes that it covers, and what is inside without spaces around it.
fn double_braces(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.match_indices('{').filter_map(|(start, _)| {
        let rest = text[start..].strip_prefix("{{")?;
        let (inner, after) = rest.split_at(rest.find(['{', '}', '\n'])?);
        let end = start + "{{".len() + inner.len() + "}}".len();
        after
            .starts_with("}}")
            .then_some((start..end, inner.trim()))
    })
}

/// `text` with `value` for each `{{task.port}}`, or `None` if it has none.
pub fn replace_port(text: &str, value: &str) -> Option<String> {
    let mut replaced = String::new();
    let mut copied = 0;
    for (range, _) in double_braces(text).filter(|(_, inner)| *inner == "task.port") {
        replaced.push_str(&text[copied..range.start]);
        replaced.push_str(value);
        copied = range.end;
    }
    (copied > 0).then(|| replaced + &text[copied..])
}

fn parse(inner: &str) -> Option<Placeholder<'_>> {
    if let Some(key) = inner.strip_prefix("args.") {
        return Some(Placeholder::Arg(key));
    }
    let path = inner.strip_prefix("tasks.")?;
    // Names may hold dots, so the field is found by its own name; `data` first, as its path may hold any other.
    if let Some((name, inside)) = path.split_once(".data.") {
        return Some(Placeholder::Task(name, ResultField::Data(inside)));
    }
    Some(match path.rsplit_once('.') {
        Some((name, "summary")) => Placeholder::Task(name, ResultField::Summary),
        Some((name, "result")) => Placeholder::Task(name, ResultField::Result),
        Some((name, "results")) => Placeholder::Task(name, ResultField::Results),
        Some((name, "resultPath")) => Placeholder::Task(name, ResultField::ResultPath),
        Some((name, "branch")) => Placeholder::Task(name, ResultField::Branch),
        Some((name, "data")) => Placeholder::Task(name, ResultField::Data("")),
        _ => Placeholder::Malformed(inner),
    })
}

/// Fills placeholders in one pass, so a value that looks like one stays as it is.
pub fn fill<E>(
    text: &str,
    mut value: impl FnMut(Placeholder<'_>) -> Result<String, E>,
) -> Result<String, E> {
    replace_braces(text, |inner| parse(inner).map(&mut value))
}

/// A placeholder of either kind.
pub enum AnyPlaceholder<'a> {
    General(Placeholder<'a>),
    OfItem(ItemPlaceholder<'a>),
}

/// Like [`fill`], for a task that has an item. Its placeholders are filled in the same pass.
pub fn fill_with_item<E>(
    text: &str,
    mut value: impl FnMut(AnyPlaceholder<'_>) -> Result<String, E>,
) -> Result<String, E> {
    replace_braces(text, |inner| {
        let general = parse(inner).map(AnyPlaceholder::General);
        let of_item = || ItemPlaceholder::parse(inner).map(AnyPlaceholder::OfItem);
        general.or_else(of_item).map(&mut value)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_placeholders_are_filled_and_only_once() {
        let text = "{{ args.a }} {{other}} {{{args.b}}} ${{ x }} {{args.c";
        let filled = fill(text, |_| Ok::<_, ()>("{{args.a}}".to_owned()));
        assert_eq!(
            filled.unwrap(),
            "{{args.a}} {{other}} {{{args.a}}} ${{ x }} {{args.c"
        );
    }

    #[test]
    fn an_item_is_reached_by_its_path_and_stays_text() {
        let member = Member {
            name: "fix".into(),
            kind: crate::model::fan_out::GroupKind::Items,
            index: 2,
            item: serde_json::json!({ "files": ["{{index}}", 7] }),
        };
        let text =
            "{{ index }} {{item.files[0]}} {{item.files.1}} {{item.files}} {{items}} {{item.x}}";
        assert_eq!(
            with_item(text, &member),
            r#"2 {{index}} 7 ["{{index}}",7] {{items}} {{item.x}}"#
        );
        assert_eq!(fill(text, |_| Err(())).unwrap(), text);
    }

    #[test]
    fn the_port_is_replaced_by_itself() {
        let text = "{{task.port}} {{ task.port }} {{task.ports}} {{args.a}}";
        assert_eq!(
            replace_port(text, "80").unwrap(),
            "80 80 {{task.ports}} {{args.a}}"
        );
        assert_eq!(replace_port("{{args.a}}", "80"), None);
    }

    #[test]
    fn names_and_data_paths_may_hold_dots() {
        assert_eq!(
            parse("tasks.v1.2.summary"),
            Some(Placeholder::Task("v1.2", ResultField::Summary))
        );
        assert_eq!(
            parse("tasks.a.data.x.summary"),
            Some(Placeholder::Task("a", ResultField::Data("x.summary")))
        );
        assert_eq!(
            parse("tasks.a.sumary"),
            Some(Placeholder::Malformed("tasks.a.sumary"))
        );
    }
}
