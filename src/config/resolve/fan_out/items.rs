//! The items of a `forEach`: from its list or its glob now, or from another task's data later.

use serde_json::Value;

use super::glob::matching_paths;
use crate::config::fan_out::ForEach;
use crate::config::fields::At;
use crate::config::resolve::{Findings, ResolvedTasks, Resolver, TaskDraft};
use crate::config::task_file::TaskFields;
use crate::model::fan_out::{FanOut, GroupKind, ItemSource};
use crate::model::spec::TaskSpec;
use crate::model::template::{self, Placeholder, ResultField};
use crate::model::text::quoted;

impl Resolver<'_> {
    /// The task is resolved once, and each item is a copy of it.
    pub(super) fn add_items(
        &self,
        mut draft: TaskDraft,
        for_each: At<ForEach>,
        defaults: &TaskFields,
        tasks: &mut ResolvedTasks,
        findings: &mut Findings<'_>,
    ) {
        let mut group = self.resolve_one(&mut draft, defaults, findings);
        let line = for_each.line;
        let mut source = None;
        let items = match for_each.value {
            ForEach::List(items) => items,
            ForEach::Text(text) if let Some(items) = self.list_argument(&text) => items.clone(),
            ForEach::Text(text) => {
                source = item_source(&text);
                match source {
                    Some(_) => Vec::new(),
                    None => self.items_from_glob(&text, &draft, line, findings),
                }
            }
        };
        group.fan_out = Some(FanOut {
            kind: GroupKind::Items,
            source,
        });
        if !tasks.has_room_for(items.len(), &draft, findings) {
            return;
        }
        warn_of_unused_item(&mut group, findings);
        let mut has_misfit = false;
        for (index, item) in items.into_iter().enumerate() {
            let mut spec = group.for_item(&mut tasks.names, index, item);
            has_misfit = has_misfit || !check_item_fits(&mut spec, &draft, line, findings);
            tasks.push(draft.for_member(&spec.name), spec, findings);
            if tasks.is_over_limit {
                return;
            }
        }
        tasks.push(draft, group, findings);
    }

    /// The list that `written` stands for, if it is nothing but `{{args.KEY}}` and that argument is a list.
    fn list_argument(&self, written: &str) -> Option<&Vec<Value>> {
        let written = written.trim();
        match template::placeholders(written).next()? {
            (range, Placeholder::Arg(key)) if range.len() == written.len() => {
                self.args?.get(key)?.as_array()
            }
            _ => None,
        }
    }

    fn items_from_glob(
        &self,
        written: &str,
        draft: &TaskDraft,
        line: usize,
        findings: &mut Findings<'_>,
    ) -> Vec<Value> {
        let glob = template::fill(written, |placeholder| match placeholder {
            Placeholder::Arg(key) => self
                .args
                .and_then(|args| args.get(key).map(template::as_text))
                .ok_or((
                    format!("uses the argument {}, which was not given", quoted(key)),
                    format!("add `--arg {key}=VALUE`"),
                )),
            _ => Err((
                format!("cannot take its items from {}", quoted(written)),
                "only a list in a task's data will do: \"{{tasks.NAME.data.PATH}}\"".into(),
            )),
        });
        let glob = match glob {
            Ok(glob) => glob,
            Err((message, hint)) => {
                findings.problem(draft, line, message).hint(hint);
                return Vec::new();
            }
        };
        let paths = match matching_paths(&glob, &draft.cwd) {
            Ok(paths) => paths,
            Err(message) => {
                findings.problem(draft, line, message);
                return Vec::new();
            }
        };
        if paths.is_empty() {
            findings.notice(format!(
                "task {} has no items: {} matches nothing in {} that Git does not ignore",
                quoted(&draft.name),
                quoted(&glob),
                draft.cwd.display()
            ));
        }
        paths.into_iter().map(Value::String).collect()
    }
}

/// The list that `text` names, if it is one placeholder for a task's data and nothing else.
fn item_source(text: &str) -> Option<ItemSource> {
    match template::placeholders(text).next()? {
        (range, Placeholder::Task(task, ResultField::Data(path))) if range.len() == text.len() => {
            Some(ItemSource {
                task: task.into(),
                path: path.into(),
            })
        }
        _ => None,
    }
}

/// An agent learns of its item only through a placeholder, so a prompt without one pays for the same work many times.
/// A command may do without, since it has its task's name in a variable.
fn warn_of_unused_item(group: &mut TaskSpec, findings: &mut Findings<'_>) {
    let uses_item = |text: &&mut String| template::item_placeholders(text).next().is_some();
    if group.agent().is_some() && !group.templates_mut().iter().any(uses_item) {
        findings.notice(format!(
            "task {} has forEach but does not use {{{{item}}}}, so every item gets the same prompt",
            quoted(&group.name)
        ));
    }
}

/// Whether the item has all that the task's placeholders ask of it. If not, that is a problem.
fn check_item_fits(
    spec: &mut TaskSpec,
    draft: &TaskDraft,
    line: usize,
    findings: &mut Findings<'_>,
) -> bool {
    let Some(member) = spec.member.clone() else {
        return true;
    };
    for text in spec.templates_mut() {
        for placeholder in template::item_placeholders(text) {
            if let Err(path) = placeholder.value(&member) {
                let item = quoted(&template::as_text(&member.item));
                let message = format!("uses {{{{item.{path}}}}}, which its item {item} lacks");
                findings
                    .problem(draft, line, message)
                    .hint("give every item that field");
                return false;
            }
        }
    }
    true
}
