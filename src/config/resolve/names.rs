//! Gives every task a name of its own.

use std::collections::HashMap;
use std::path::Path;

use super::{Findings, TaskDraft};
use crate::config::fields::{At, value};
use crate::config::task_file::TaskFields;
use crate::model::spec::TaskSpec;
use crate::model::text::{quoted, slug};

const WORDS_IN_A_MADE_NAME: usize = 4;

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
    let draft = |At {
                     value: fields,
                     line,
                 }: At<TaskFields>| {
        let name = value(&fields.name)
            .map(|name| name.trim().to_owned())
            .unwrap_or_else(|| {
                let stem = made_name(&fields);
                let count = uses.entry(stem.clone()).or_default();
                loop {
                    *count += 1;
                    let name = if *count == 1 {
                        stem.clone()
                    } else {
                        format!("{stem}-{count}")
                    };
                    if !taken.contains_key(&name) {
                        taken.insert(name.clone(), line);
                        break name;
                    }
                }
            });
        TaskDraft { fields, name, line }
    };
    tasks.into_iter().map(draft).collect()
}

fn made_name(fields: &TaskFields) -> String {
    let file_stem =
        |file: String| Some(Path::new(&file).file_stem()?.to_string_lossy().into_owned());
    let source = None
        .or_else(|| value(&fields.label))
        .or_else(|| value(&fields.prompt))
        .or_else(|| value(&fields.command).map(|command| command.to_string()))
        .or_else(|| value(&fields.prompt_file).and_then(file_stem));
    let words = slug(&source.unwrap_or_default(), 32).to_lowercase();
    let name = words
        .split('-')
        .take(WORDS_IN_A_MADE_NAME)
        .collect::<Vec<_>>()
        .join("-");
    // A name of digits alone would be taken for another task's number.
    if name.chars().all(|c| c.is_ascii_digit()) {
        "task".into()
    } else {
        name
    }
}
