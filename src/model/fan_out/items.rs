//! Makes the tasks for a list of items, and gives each a name of its own.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{GroupKind, Member};
use crate::model::spec::TaskSpec;
use crate::model::template;
use crate::model::text::slug;

const LONGEST_KEY: usize = 48;
/// The members of an object that can name it, the likeliest first.
const NAMING_FIELDS: [&str; 6] = ["name", "key", "id", "path", "file", "title"];

/// The end of an item's name: its own text where it has some, and otherwise its number from 1.
pub fn item_key(item: &Value, index: usize) -> String {
    let text_of = |value: &Value| match value {
        Value::String(text) => Some(key_from(text)).filter(|key| !key.is_empty()),
        Value::Number(_) | Value::Bool(_) => Some(key_from(&value.to_string())),
        _ => None,
    };
    let from_field = || NAMING_FIELDS.iter().find_map(|it| text_of(item.get(it)?));
    text_of(item)
        .or_else(from_field)
        .unwrap_or_else(|| (index + 1).to_string())
}

/// Long paths differ at their ends, so those lose their first folders. Other texts lose their ends.
fn key_from(text: &str) -> String {
    let mut rest = text;
    while rest.len() > LONGEST_KEY
        && let Some((folder, inside)) = rest.split_once('/')
        && !inside.is_empty()
        && !folder.contains(char::is_whitespace)
    {
        rest = inside;
    }
    slug(rest, LONGEST_KEY)
}

/// Hands out names that differ from each other and from those that were taken before. They differ in more than case,
/// since some file systems tell no case apart.
#[derive(Default)]
pub struct UniqueNames {
    taken: HashSet<String>,
    /// The last number that was tried after each stem.
    numbers: HashMap<String, usize>,
}

impl UniqueNames {
    pub fn without<'a>(taken: impl IntoIterator<Item = &'a str>) -> Self {
        Self {
            taken: taken.into_iter().map(str::to_lowercase).collect(),
            numbers: HashMap::new(),
        }
    }

    /// The first free one of `stem`, `stem-2` and so on.
    pub fn take(&mut self, stem: &str) -> String {
        let number = self.numbers.entry(stem.to_lowercase()).or_insert(1);
        let mut name = stem.to_owned();
        while !self.taken.insert(name.to_lowercase()) {
            *number += 1;
            name = format!("{stem}-{number}");
        }
        name
    }

    /// A branch for the task `name`, under `prefix`.
    pub fn take_branch(&mut self, prefix: &str, name: &str) -> String {
        let mut stem = slug(name, 50);
        if stem.is_empty() {
            stem = "task".into();
        }
        self.take(&format!("{prefix}{stem}"))
    }
}

impl TaskSpec {
    /// The task for one item of the group that this stands for. Its placeholders are filled in when it starts.
    pub fn for_item(&self, names: &mut UniqueNames, index: usize, item: Value) -> Self {
        let key = item_key(&item, index);
        let member = Member {
            name: self.name.clone(),
            kind: GroupKind::Items,
            index,
            item,
        };
        let mut spec = self.clone();
        spec.name = names.take(&format!("{}.{key}", self.name));
        // A label is shown in place of the name, so it must tell the items apart too.
        spec.label = self.label.as_ref().map(|label| {
            let filled = template::with_item(label, &member);
            if filled == *label {
                return format!("{label}: {key}");
            }
            filled
        });
        spec.fan_out = None;
        spec.member = Some(member);
        spec
    }
}

/// The tasks for the items of `group`, in a run that has `names` and `branches` already.
pub fn expand_late(
    group: &TaskSpec,
    items: Vec<Value>,
    mut names: UniqueNames,
    mut branches: UniqueNames,
) -> Vec<TaskSpec> {
    let mut specs = Vec::new();
    for (index, item) in items.into_iter().enumerate() {
        let mut spec = group.for_item(&mut names, index, item);
        if let Some(mut worktree) = spec.worktree.clone().filter(|it| it.owner == group.name) {
            let prefix = worktree.branch.trim_end_matches(worktree.leaf());
            worktree.branch = branches.take_branch(prefix, &spec.name);
            worktree.owner.clone_from(&spec.name);
            let folder = worktree.own_folder();
            spec.worktree = Some(worktree);
            spec.move_worktree(&folder);
        }
        specs.push(spec);
    }
    specs
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_key_comes_from_the_items_text_or_else_from_its_place() {
        let deep = format!("{}/routes/users.ts", "long-".repeat(10));
        for (item, key) in [
            (json!("src/a b.js"), "src-a-b-js"),
            (json!(deep), "routes-users-ts"),
            (json!("résumé"), "résumé"),
            (json!(42), "42"),
            (json!({ "title": "Later", "id": 7 }), "7"),
            (json!({ "name": "?", "file": "x.rs" }), "x-rs"),
            (json!({ "size": 3 }), "5"),
            (json!("../.."), "5"),
            (json!(["a"]), "5"),
            (json!(null), "5"),
        ] {
            assert_eq!(item_key(&item, 4), key, "{item}");
        }
    }

    #[test]
    fn names_differ_in_more_than_case() {
        let mut names = UniqueNames::without(["fix.a-2"]);
        let taken = ["fix.a", "fix.A", "fix.a", "fix.a-3"].map(|stem| names.take(stem));
        assert_eq!(taken, ["fix.a", "fix.A-3", "fix.a-4", "fix.a-3-2"]);
    }
}
