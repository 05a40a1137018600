//! Runs and tasks as users and programs see them. These shapes are a promise: add, never change.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;
use serde_with::skip_serializing_none;

use super::attempt::{MessageReceipt, Question};
use super::error::{Code, Error, Result};
use super::fan_out::{GroupKind, Member};
use super::guards::acceptance::{AcceptanceStatus, CriterionAnswer, Review};
use super::id::Id;
use super::landing::LandingView;
use super::provider_limit::ProviderLimit;
use super::report::Document;
use super::report_data::ReportData;
use super::run::RunStatus;
use super::spec::OutputMode;
use super::task::{ErrorKind, TaskStatus};
use super::text;
use super::time::{Millis, Time};
use super::usage::Usage;
use super::words::words;

words! {
    WaitReason { Question = "question", Attention = "attention", Timeout = "timeout", Interrupted = "interrupted", Stall = "stall" }
}

/// A run without its tasks, as `history` lists it.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunSummary {
    pub id: Id,
    pub label: String,
    pub status: RunStatus,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub paused: bool,
    pub started_at: Time,
    #[serialize_always]
    pub completed_at: Option<Time>,
    pub task_count: usize,
    pub parent_run_id: Option<Id>,
    pub mission: Option<String>,
}

/// A run with its tasks, as `status --json` prints it.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RunView {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// The providers whose tasks are held just now.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub provider_limits: Vec<ProviderLimit>,
    pub requested_concurrency: usize,
    pub effective_concurrency: usize,
    pub record_directory: PathBuf,
    pub usage: Option<Usage>,
    pub value: Option<Value>,
    pub error: Option<String>,
    pub wait_reason: Option<WaitReason>,
    pub landing: Option<LandingView>,
    pub tasks: Vec<TaskView>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<Damage>,
}

/// `RUN TASK` for a command that we suggest. A name that is awkward to type gives way to the task's number.
pub fn address(run: &Id, name: &str, order: usize) -> String {
    let is_easy_to_type = text::one_line(name, 60) == name && !name.starts_with('-');
    let task = if is_easy_to_type {
        text::shell_word(name)
    } else {
        order.to_string()
    };
    format!("{} {task}", run.short())
}

impl RunView {
    pub fn empty(summary: RunSummary, record_directory: &std::path::Path) -> Self {
        Self {
            summary,
            provider_limits: Vec::new(),
            requested_concurrency: 1,
            effective_concurrency: 1,
            record_directory: record_directory.to_owned(),
            usage: None,
            value: None,
            error: None,
            wait_reason: None,
            landing: None,
            tasks: Vec::new(),
            damaged: Vec::new(),
        }
    }

    /// Whether the last task that gave a verdict said `blocked`.
    pub fn last_verdict_is_blocked(&self) -> bool {
        let verdicts = self
            .tasks
            .iter()
            .filter_map(|task| Some((task.completed_at, task.verdict()?)));
        verdicts
            .max()
            .is_some_and(|(_, verdict)| is_blocking(verdict))
    }

    /// The items or variants of the task that was written under the name `group`.
    pub fn members_of<'a>(&'a self, group: &'a str) -> impl Iterator<Item = &'a TaskView> {
        let is_member = move |task: &&TaskView| task.group.iter().any(|it| it.name == group);
        self.tasks.iter().filter(is_member)
    }

    /// Finds a task by its name, else by its number.
    pub fn task(&self, wanted: &str) -> Result<&TaskView> {
        let by_name = self.tasks.iter().find(|task| task.name == wanted);
        let number = wanted.parse::<usize>().ok();
        let by_number = || self.tasks.iter().find(|task| Some(task.order) == number);
        if let Some(task) = by_name.or_else(by_number) {
            return Ok(task);
        }
        let run = self.summary.id.short();
        if let Some(member) = self.members_of(wanted).next() {
            let message = format!("{} is several tasks in run {run}", text::quoted(wanted));
            let hint = format!("name one of them, such as {}", text::quoted(&member.name));
            return Err(Error::new(Code::UnknownTask, message).hint(hint));
        }
        let names = self.tasks.iter().map(|task| task.name.as_str());
        let guess = text::did_you_mean(wanted, names);
        let message = format!("run {run} has no task {}", text::quoted(wanted));
        let mut hint = format!("{guess}`herdr-subagents status {run}` lists its tasks");
        // After `run --land`, `last` is the landing, though the user is likely to mean the run.
        if let (Some(_), Some(landed)) = (&self.landing, &self.summary.parent_run_id) {
            hint += &format!("; it is the landing of run {}", landed.short());
        }
        Err(Error::new(Code::UnknownTask, message).hint(hint))
    }
}

/// Whether a verdict, as a task or a script wrote it, is `blocked`.
pub fn is_blocking(verdict: &str) -> bool {
    verdict.trim().eq_ignore_ascii_case("blocked")
}

words! {
    GateOutcome { Passed = "passed", Failed = "failed", NotRun = "not_run" }
}

/// One of a task's gates, and how it did in the latest attempt.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GateView {
    /// Its command, unless it was given a name.
    pub name: String,
    pub outcome: GateOutcome,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
}

/// A record that could not be read.
#[derive(Debug, Clone, Serialize)]
pub struct Damage {
    pub path: PathBuf,
    pub message: String,
}

/// A task's record, together with what its latest attempt has said. As in the record, what is large and rare is boxed.
#[skip_serializing_none]
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskView {
    pub order: usize,
    pub name: String,
    pub label: Option<String>,
    pub phase: Option<String>,
    /// Its place among the items or variants of a task.
    pub group: Option<Member>,
    /// It does no work, and settles once these have.
    pub stands_for: Option<GroupKind>,
    /// `null` for a command.
    #[serialize_always]
    pub agent: Option<String>,
    pub runner: Option<String>,
    pub model: Option<String>,
    /// Where it runs or ran, if it names any machine. It is absent while that is still to be chosen.
    pub machine: Option<String>,
    /// Why that machine cannot be reached just now.
    pub out_of_reach: Option<String>,
    pub status: TaskStatus,
    pub attempts: u32,
    pub summary: Option<String>,
    pub documents: Vec<Document>,
    pub data: Option<ReportData>,
    /// Present once a task with `acceptance` has completed or failed.
    pub acceptance: Option<AcceptanceStatus>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub criteria: Vec<CriterionAnswer>,
    /// Empty for a task that has no more than a plain `gate`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gates: Vec<GateView>,
    pub review: Option<Box<Review>>,
    pub error: Option<String>,
    pub error_kind: Option<ErrorKind>,
    pub attention: Option<String>,
    pub warning: Option<String>,
    /// Its agent has been silent for longer than the settings allow.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub stalled: bool,
    pub waiting_for: Option<String>,
    pub question: Option<Box<Question>>,
    /// Its question asks whether it may start, which only a person can answer.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_approval: bool,
    pub progress: Option<String>,
    pub tool: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<MessageReceipt>,
    pub usage: Option<Usage>,
    pub result_path: Option<PathBuf>,
    /// The `output` file that a completed result was copied to.
    pub output_path: Option<PathBuf>,
    pub output_mode: Option<OutputMode>,
    pub report_path: Option<PathBuf>,
    pub session_path: Option<PathBuf>,
    pub screen_path: Option<PathBuf>,
    pub gate_output_path: Option<PathBuf>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_files: Vec<PathBuf>,
    pub branch: Option<String>,
    /// Present while the folder exists.
    pub worktree: Option<PathBuf>,
    /// Why changes are still in `worktree` and not on `branch`.
    pub unsaved: Option<String>,
    /// The user's uncommitted files, which must be committed before the changes can be merged.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub commit_first: Vec<PathBuf>,
    pub carried_from: Option<Id>,
    pub pane_id: Option<String>,
    pub started_at: Option<Time>,
    pub completed_at: Option<Time>,
}

impl TaskView {
    /// Marks a task that completed with the verdict `blocked`.
    pub const BLOCKED_SYMBOL: &str = "⊘";

    pub fn new(order: usize, name: String, status: TaskStatus) -> Self {
        Self {
            order,
            name,
            status,
            label: None,
            phase: None,
            group: None,
            stands_for: None,
            agent: None,
            runner: None,
            model: None,
            machine: None,
            out_of_reach: None,
            attempts: 0,
            summary: None,
            documents: Vec::new(),
            data: None,
            acceptance: None,
            criteria: Vec::new(),
            gates: Vec::new(),
            review: None,
            error: None,
            error_kind: None,
            attention: None,
            warning: None,
            stalled: false,
            waiting_for: None,
            question: None,
            needs_approval: false,
            progress: None,
            tool: None,
            messages: Vec::new(),
            usage: None,
            result_path: None,
            output_path: None,
            output_mode: None,
            report_path: None,
            session_path: None,
            screen_path: None,
            gate_output_path: None,
            changed_files: Vec::new(),
            branch: None,
            worktree: None,
            unsaved: None,
            commit_first: Vec::new(),
            carried_from: None,
            pane_id: None,
            started_at: None,
            completed_at: None,
        }
    }

    /// The file that stands in place of the result, if the task is `file-only` and has completed.
    pub fn saved_to(&self) -> Option<&PathBuf> {
        if self.output_mode != Some(OutputMode::FileOnly) || self.status != TaskStatus::Completed {
            return None;
        }
        self.output_path.as_ref().or(self.result_path.as_ref())
    }

    /// The `verdict` in its report's data, as a reviewer gives one.
    pub fn verdict(&self) -> Option<&str> {
        self.data.as_ref()?.verdict()
    }

    pub fn is_blocked_by_verdict(&self) -> bool {
        self.verdict().is_some_and(is_blocking)
    }

    /// Its verdict and its acceptance on one short line, if it has either.
    pub fn judgement(&self) -> Option<String> {
        let verdict = self
            .verdict()
            .map(|verdict| format!("verdict: {}", text::one_line(verdict, 40)));
        let acceptance = self.acceptance.map(|acceptance| acceptance.to_string());
        let parts: Vec<String> = verdict.into_iter().chain(acceptance).collect();
        (!parts.is_empty()).then(|| parts.join(", "))
    }

    /// The sign of its status, except that work which completed with a `blocked` verdict gets no tick.
    pub fn symbol(&self) -> &'static str {
        match self.status {
            TaskStatus::Completed if self.is_blocked_by_verdict() => Self::BLOCKED_SYMBOL,
            status => status.symbol(),
        }
    }

    /// Its label, or else its name.
    pub fn title(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }

    /// The time from its first start until it settled, or until `now`.
    pub fn elapsed(&self, now: Time) -> Option<Millis> {
        Some(Millis::between(
            self.started_at?,
            self.completed_at.unwrap_or(now),
        ))
    }

    pub fn needs_a_person(&self) -> bool {
        self.question.is_some() || self.attention.is_some()
    }

    /// The one thing most worth knowing about the task right now.
    pub fn headline(&self) -> String {
        if let Some(error) = &self.error {
            return match self.error_kind {
                Some(kind) => format!("{kind}: {error}"),
                None => error.clone(),
            };
        }
        if let Some(question) = &self.question {
            return format!("asks: {}", question.text);
        }
        if let Some(reason) = &self.attention {
            return format!("needs you: {reason}");
        }
        if let Some(reason) = &self.waiting_for {
            return format!("waiting for {reason}");
        }
        if let Some(text) = self.summary.as_ref().or(self.warning.as_ref()) {
            return text.clone();
        }
        match (&self.progress, &self.tool) {
            (Some(progress), Some(tool)) => format!("{progress} · {tool}"),
            (Some(only), None) | (None, Some(only)) => only.clone(),
            (None, None) => String::new(),
        }
    }
}
