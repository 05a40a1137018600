//! What a child is told of other tasks and of its earlier attempts: its placeholders' values, and its note.

use std::path::PathBuf;

use serde::de::IgnoredAny;

use crate::attempt::session::SessionFollower;
use crate::attempt::system_prompt::paragraphs;
use crate::model::attempt::AttemptSpec;
use crate::model::fan_out::{GroupKind, Member};
use crate::model::limits;
use crate::model::output;
use crate::model::report::Report;
use crate::model::spec::TaskSpec;
use crate::model::task::{Handover, TaskRecord};
use crate::model::template::Args;
use crate::model::template::{self, AnyPlaceholder, Placeholder, ResultField};
use crate::model::text::quoted;
use crate::store::{AttemptDir, TaskDir, files};

/// A completed task that another one needs.
pub struct Upstream {
    name: String,
    attempt: AttemptDir,
    /// Its data may be large, and is read only where a placeholder asks for it.
    report: Option<Report<IgnoredAny>>,
    pub result_path: PathBuf,
    /// Its branch, or the commit at which it started if it left none.
    pub branch: Option<String>,
    /// The file that stands in place of its result, if it is `file-only`.
    saved_to: Option<PathBuf>,
    /// What its members are, if it stands for a group.
    group_kind: Option<GroupKind>,
}

impl Upstream {
    pub fn of(dir: &TaskDir, task: &TaskRecord) -> Self {
        let attempt = dir.attempt(task.attempts);
        // A worktree that left no branch still has a commit, at which another can start.
        let base = task.pinned_worktree().map(|worktree| worktree.base);
        let branch = task.branch().map(str::to_owned).or(base);
        let saved_to = || dir.output_of(task).unwrap_or(attempt.result_path());
        let is_file_only = task.spec.is_file_only() && !task.spec.is_group();
        Self {
            saved_to: is_file_only.then(saved_to),
            name: task.spec.name.clone(),
            report: attempt.report_without_data(),
            result_path: attempt.result_path(),
            branch,
            group_kind: task.spec.fan_out.as_ref().map(|fan_out| fan_out.kind),
            attempt,
        }
    }

    fn summary(&self) -> &str {
        self.report.as_ref().map_or("", |report| &report.summary)
    }

    fn value(&self, field: ResultField<'_>) -> Result<String, String> {
        let name = quoted(&self.name);
        let missing_result = || {
            let path = self.result_path.display();
            format!("the result of {name} is missing from {path}")
        };
        match field {
            ResultField::Summary => match &self.report {
                Some(report) => Ok(report.summary.clone()),
                None => Err(format!("the report of {name} is missing or damaged")),
            },
            ResultField::Result | ResultField::Results => {
                let result = files::read_text(&self.result_path)
                    .map_err(|error| error.message)?
                    .ok_or_else(missing_result)?;
                Ok(match &self.saved_to {
                    Some(path) => output::pointer(path, result.as_bytes()),
                    None => result,
                })
            }
            ResultField::ResultPath if !self.result_path.exists() => Err(missing_result()),
            ResultField::ResultPath => Ok(self.result_path.display().to_string()),
            ResultField::Branch => self
                .branch
                .clone()
                .ok_or_else(|| format!("{name} has no branch")),
            ResultField::Data(path) => {
                let data = self.attempt.report().and_then(|report| report.data);
                let found = data.as_ref().and_then(|it| template::value_at(it, path));
                found
                    .map(template::as_text)
                    .ok_or_else(|| format!("the report of {name} has no data at {}", quoted(path)))
            }
        }
    }

    /// What a task that needs this one is told, unless its prompt quotes this one.
    fn introduction(&self) -> String {
        let name = &self.name;
        let summary = self.summary();
        let path = self.result_path.display();
        if let Some(kind) = self.group_kind {
            return format!(
                "This task builds on the {kind} of \"{name}\": {summary}.\nEach one's name, outcome and branch, as JSON: {path}"
            );
        }
        let mut text = format!(
            "This task builds on the task \"{name}\", which reported: {summary}\nIts full result: {path}"
        );
        if let Some(branch) = &self.branch {
            text += &format!("\nIts branch: {branch}");
        }
        text
    }
}

/// Replaces each placeholder in `spec` with its value. The error is a message for the task's failure.
pub fn fill_placeholders(
    spec: &mut TaskSpec,
    upstream: &[Upstream],
    args: &Args,
) -> Result<(), String> {
    let member = spec.member.clone().filter(|_| spec.has_item());
    for text in spec.templates_mut() {
        *text = fill(text, upstream, args, member.as_ref())
            .map_err(|fault| format!("a placeholder cannot be filled: {fault}"))?;
    }
    spec.templated = false;
    Ok(())
}

fn fill(
    text: &str,
    upstream: &[Upstream],
    args: &Args,
    member: Option<&Member>,
) -> Result<String, String> {
    let mut size = text.len();
    let mut within_limit = |value: String| {
        size += value.len();
        if size > limits::PROMPT {
            return Err(format!(
                "the text would be over the limit of {}; pass resultPath instead",
                limits::size(limits::PROMPT)
            ));
        }
        Ok(value)
    };
    let Some(member) = member else {
        return template::fill(text, |it| within_limit(value_of(it, upstream, args)?));
    };
    template::fill_with_item(text, |placeholder| {
        within_limit(match placeholder {
            AnyPlaceholder::General(general) => value_of(general, upstream, args)?,
            AnyPlaceholder::OfItem(of_item) => of_item
                .value(member)
                .map_err(|path| format!("its item has nothing at {}", quoted(path)))?,
        })
    })
}

fn value_of(
    placeholder: Placeholder<'_>,
    upstream: &[Upstream],
    args: &Args,
) -> Result<String, String> {
    match placeholder {
        Placeholder::Arg(key) => args
            .get(key)
            .map(template::as_text)
            .ok_or_else(|| format!("the argument {} was not given", quoted(key))),
        Placeholder::Task(name, field) => upstream
            .iter()
            .find(|task| task.name == name)
            .ok_or_else(|| format!("there is no task {}", quoted(name)))?
            .value(field),
        Placeholder::Malformed(text) => Ok(format!("{{{{{text}}}}}")),
    }
}

/// Whether the attempt's conversation holds the task's prompt, and so is worth continuing.
pub fn was_briefed(attempt: &AttemptDir) -> bool {
    let is_briefed = |spec: AttemptSpec| {
        spec.briefed
            || SessionFollower::of(attempt, &spec)
                .is_some_and(|session| session.transcript.caught_up().has_prompt)
    };
    attempt.session_path().exists() && attempt.spec().is_ok_and(is_briefed)
}

/// What follows the prompt, or stands in for it when the conversation has it already.
pub fn note(
    task: &TaskRecord,
    upstream: &[Upstream],
    handover: Option<&Handover>,
    briefed: bool,
) -> String {
    let Some(agent) = task.spec.agent() else {
        return String::new();
    };
    let previous = handover.map(|handover| {
        format!(
            "The previous attempt at this task ended: {}",
            handover.ended
        )
    });
    if briefed {
        let go_on = "Carry on from where this conversation stands. Check the state of the files before you \
                     repeat a step. End with subagent_report.";
        return paragraphs(previous.into_iter().chain([go_on.into()]));
    }
    let quotes = |name: &str| {
        task.spec.templated
            && template::placeholders(&agent.prompt)
                .any(|(_, found)| matches!(found, Placeholder::Task(quoted, _) if quoted == name))
    };
    let unquoted = upstream
        .iter()
        .filter(|task| !quotes(&task.name))
        .map(Upstream::introduction);
    let rivalries = upstream
        .iter()
        .filter(|task| task.group_kind == Some(GroupKind::Variants));
    let how_to_choose = rivalries.map(|group| {
        format!(
            "The variants of \"{}\" are rival tries, of which only one can be kept. If this task is to choose, put the \
             winner's name in your report's `data`, as {{\"winner\": NAME}}.",
            group.name
        )
    });
    let previous = previous.map(|text| {
        format!("{text}\n\nYou are starting over, but files that it changed are still changed.")
    });
    paragraphs(
        unused_item(&task.spec)
            .into_iter()
            .chain(unquoted)
            .chain(how_to_choose)
            .chain(previous)
            .chain(
                task.guidance
                    .iter()
                    .map(|guidance| format!("Further guidance:\n{guidance}")),
            ),
    )
}

/// An item that no placeholder uses is told to the agent, or all of its group would do the same thing.
fn unused_item(spec: &TaskSpec) -> Option<String> {
    let member = spec.member.as_ref()?;
    if !spec.has_item() || !spec.templated {
        return None;
    }
    let mut spec = spec.clone();
    let mut texts = spec.templates_mut().into_iter();
    if texts.any(|text| template::item_placeholders(text).next().is_some()) {
        return None;
    }
    let item = template::as_text(&member.item);
    Some(format!("Do this for the following item only: {item}"))
}
