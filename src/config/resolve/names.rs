//! Gives every task a name of its own.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::{Findings, TaskDraft};
use crate::config::fields::{At, value};
use crate::config::task_file::TaskFields;
use crate::model::guards::GuardSources;
use crate::model::spec::TaskSpec;
use crate::model::text::{quoted, slug};

const WORDS_IN_A_MADE_NAME: usize = 4;

/// Makes a draft of each task, under the name that it was given or one that is made from its work.
pub(super) fn name_tasks(
    tasks: Vec<At<TaskFields>>,
    earlier: &[TaskSpec],
    findings: &mut Findings<'_>,
) -> Vec<TaskDraft> {
    let mut taken: HashMap<String, usize> =
        earlier.iter().map(|spec| (spec.name.clone(), 0)).collect();
    // Given names go first, so that a made one never takes theirs.
    for name in tasks.iter().filter_map(|task| task.value.name.as_ref()) {
        if name.value.trim().is_empty() {
            findings
                .reader
                .problem(name.line, "a task's name is empty")
                .hint("leave it out to have one made");
        } else if let Some(first) = taken.insert(name.value.trim().into(), name.line) {
            let message = format!(
                "the task name {} is already used on line {first}",
                quoted(&name.value)
            );
            findings
                .reader
                .problem(name.line, message)
                .hint("give each task its own name");
        }
    }
    let mut uses: HashMap<String, usize> = HashMap::new();
    let mut drafts = Vec::new();
    for task in tasks {
        let name = if let Some(given) = &task.value.name {
            given.value.trim().to_owned()
        } else {
            let stem = made_name(&task.value);
            let count = uses.entry(stem.clone()).or_default();
            let name = next_free_name(&stem, count, &taken);
            taken.insert(name.clone(), task.line);
            name
        };
        drafts.push(TaskDraft {
            fields: task.value,
            name,
            group: None,
            line: task.line,
            guard_sources: GuardSources::default(),
            cwd: PathBuf::new(),
        });
    }
    drafts
}

/// The first free one of `stem`, `stem-2` and so on. `count` remembers how many have been tried.
fn next_free_name(stem: &str, count: &mut usize, taken: &HashMap<String, usize>) -> String {
    loop {
        *count += 1;
        let name = if *count == 1 {
            stem.to_owned()
        } else {
            format!("{stem}-{count}")
        };
        if !taken.contains_key(&name) {
            return name;
        }
    }
}

fn made_name(fields: &TaskFields) -> String {
    let source = if let Some(text) = fields.label.as_ref().or(fields.prompt.as_ref()) {
        text.value.clone()
    } else if let Some(command) = &fields.command {
        command.value.to_string()
    } else {
        let file = value(&fields.prompt_file).unwrap_or_default();
        let stem = Path::new(&file).file_stem().unwrap_or_default();
        stem.to_string_lossy().into_owned()
    };
    let slug = slug(&source, 32).to_lowercase();
    let words: Vec<&str> = slug.split('-').take(WORDS_IN_A_MADE_NAME).collect();
    let name = words.join("-");
    // A name of digits alone would be taken for another task's number.
    if name.chars().all(|c| c.is_ascii_digit()) {
        "task".into()
    } else {
        name
    }
}
