//! A task's record: its spec, and where it stands.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::approval::Approval;
use super::attempt::Question;
use super::id::Id;
use super::paths::storable_paths;
use super::spec::{TaskSpec, Worktree};
use super::time::Time;
use super::usage::Usage;
use super::words::words;

words! {
    TaskStatus {
        Queued = "queued", Running = "running", Blocked = "blocked",
        Completed = "completed", Failed = "failed", Cancelled = "cancelled", Skipped = "skipped",
    }
}

impl TaskStatus {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Queued => "·",
            Self::Running => "●",
            Self::Blocked => "?",
            Self::Completed => "✓",
            Self::Failed => "✗",
            Self::Cancelled | Self::Skipped => "–",
        }
    }

    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Blocked)
    }
}

words! {
    ErrorKind {
        Reported = "reported", MissingReport = "missing_report", InvalidReport = "invalid_report",
        ProviderError = "provider_error", Aborted = "aborted", Exited = "exited", PaneClosed = "pane_closed",
        LaunchFailed = "launch_failed", Timeout = "timeout", GateFailed = "gate_failed",
        DependencyFailed = "dependency_failed", Budget = "budget",
        OutputFailed = "output_failed", MergeConflict = "merge_conflict", NoChanges = "no_changes",
        Rejected = "rejected", ReviewFailed = "review_failed",
        Unattended = "unattended", NotApproved = "not_approved",
    }
}

/// Why a task or an attempt did not complete: a kind for programs, and a message for people.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub error_kind: ErrorKind,
    pub error: String,
}

impl Failure {
    pub fn new(error_kind: ErrorKind, error: impl Into<String>) -> Self {
        Self {
            error_kind,
            error: error.into(),
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}: {}", self.error_kind, self.error)
    }
}

/// How a task ended, once and for good.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "camelCase")]
pub enum Outcome {
    Completed,
    Failed(Failure),
    Cancelled { reason: String },
    Skipped(Failure),
}

impl Outcome {
    pub fn status(&self) -> TaskStatus {
        match self {
            Self::Completed => TaskStatus::Completed,
            Self::Failed(_) => TaskStatus::Failed,
            Self::Cancelled { .. } => TaskStatus::Cancelled,
            Self::Skipped(_) => TaskStatus::Skipped,
        }
    }

    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Completed => None,
            Self::Failed(failure) | Self::Skipped(failure) => Some(&failure.error),
            Self::Cancelled { reason } => Some(reason),
        }
    }

    pub fn error_kind(&self) -> Option<ErrorKind> {
        match self {
            Self::Failed(failure) | Self::Skipped(failure) => Some(failure.error_kind),
            Self::Completed | Self::Cancelled { .. } => None,
        }
    }
}

/// A task's `task.json`. A supervisor holds one for every task of its run, so what is large and rare is boxed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskRecord {
    pub id: Id,
    pub run_id: Id,
    /// Counts from 1.
    pub order: usize,
    #[serde(flatten)]
    pub spec: TaskSpec,
    #[serde(rename = "standing")]
    pub state: TaskState,
    /// How many attempts were given the go. Raising it is the record of that go.
    pub attempts: u32,
    pub retries_used: u32,
    pub fallbacks_used: u32,
    /// What `redo` added to the prompt, oldest first.
    pub guidance: Vec<String>,
    pub started_at: Option<Time>,
    /// Of the attempts that have ended.
    pub usage: Option<Usage>,
    pub changes: Option<Changes>,
    /// The run that did the work, for a task that a linked run carried over.
    pub carried_from: Option<Id>,
    /// The live run in which the task is still to settle. It never runs here, and is carried over once it has.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<Id>,
    /// Where its latest attempt was sent, if it names any machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// The latest approval that was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval: Option<Box<Approval>>,
    /// The fields that a script gave, by which a replay or a retry knows the task again.
    pub script_call: Option<serde_json::Map<String, serde_json::Value>>,
}

impl TaskRecord {
    pub fn new(run_id: &Id, order: usize, spec: TaskSpec) -> Self {
        Self {
            id: Id::random(),
            run_id: run_id.clone(),
            order,
            spec,
            state: TaskState::Queued { handover: None },
            attempts: 0,
            retries_used: 0,
            fallbacks_used: 0,
            guidance: Vec::new(),
            started_at: None,
            usage: None,
            changes: None,
            carried_from: None,
            follows: None,
            machine: None,
            approval: None,
            script_call: None,
        }
    }

    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.state {
            TaskState::Settled { outcome, .. } => Some(outcome),
            _ => None,
        }
    }

    /// The approval that was asked for its next attempt, answered or not.
    pub fn next_approval(&self) -> Option<&Approval> {
        let is_queued = matches!(self.state, TaskState::Queued { .. });
        let approval = self.approval.as_ref()?;
        (is_queued && approval.attempt == self.attempts + 1).then_some(approval)
    }

    /// The question by which it waits for a person's approval, if it does.
    pub fn open_approval(&self) -> Option<&Question> {
        let question = &self.next_approval()?.question;
        question.answer.is_none().then_some(question)
    }

    pub fn retries_left(&self) -> u32 {
        self.spec.retries.saturating_sub(self.retries_used)
    }

    pub fn fallbacks_left(&self) -> u32 {
        let Some(agent) = self.spec.agent() else {
            return 0;
        };
        (agent.fallback_models.len() as u32).saturating_sub(self.fallbacks_used)
    }

    /// Its place, from 1, in the order in which the run's tasks settled.
    pub fn settlement_number(&self) -> Option<usize> {
        if let TaskState::Settled { number, .. } = self.state {
            Some(number)
        } else {
            None
        }
    }

    pub fn completed_at(&self) -> Option<Time> {
        match self.state {
            TaskState::Settled { completed_at, .. } => Some(completed_at),
            _ => None,
        }
    }

    /// Names the task across the project, and stays the same when it is carried over.
    pub fn reference(&self) -> String {
        let run = self.carried_from.as_ref().unwrap_or(&self.run_id);
        format!("{run}:{}", self.id.short())
    }

    /// What a later task in the same worktree starts with.
    pub fn pinned_base(&self) -> Option<Changes> {
        let base_commit = self.changes.as_ref()?.base_commit.clone()?;
        Some(Changes {
            base_commit: Some(base_commit),
            ..Changes::default()
        })
    }

    /// Its worktree, with the commit that it started from as its base once that is known.
    pub fn pinned_worktree(&self) -> Option<Worktree> {
        let mut worktree = self.spec.worktree.clone()?;
        if let Some(changes) = &self.changes
            && let Some(base) = &changes.base_commit
        {
            worktree.base.clone_from(base);
        }
        Some(worktree)
    }

    /// The branch that holds its work. There is none before it has started, and a worktree that the
    /// user did not ask for leaves none if nothing changed in it.
    pub fn branch(&self) -> Option<&str> {
        let worktree = self.spec.worktree.as_ref()?;
        let changes = self.changes.as_ref()?;
        let has_started = changes.base_commit.is_some();
        let ended_empty =
            self.outcome().is_some() && changes.files.is_empty() && changes.unsaved.is_none();
        if !has_started || (worktree.automatic && ended_empty) {
            return None;
        }
        Some(&worktree.branch)
    }

    /// Why some of its work is in its worktree alone.
    pub fn unsaved(&self) -> Option<&str> {
        self.changes.as_ref()?.unsaved.as_deref()
    }

    pub fn is_running(&self) -> bool {
        self.state == TaskState::Running
    }

    pub fn is_completed(&self) -> bool {
        self.outcome() == Some(&Outcome::Completed)
    }
}

/// Where a task stands. It may go from running back to queued, and never leaves settled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "state",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum TaskState {
    Queued {
        handover: Option<Handover>,
    },
    Running,
    Settled {
        /// Its place among the run's settlements.
        number: usize,
        outcome: Outcome,
        completed_at: Time,
    },
}

/// What the next attempt learns from the one before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Handover {
    pub ended: String,
    /// Start the conversation over instead of continuing it.
    pub fresh: bool,
}

/// Where a task's changes to files are.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Changes {
    pub files: Vec<PathBuf>,
    /// The commit that its worktree started from.
    pub base_commit: Option<String>,
    /// Why they are still in its worktree and not on its branch.
    pub unsaved: Option<String>,
    /// The user's uncommitted files, without which the changes cannot go on the branch.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub commit_first: Vec<PathBuf>,
    /// What the user should know of what was saved and what was not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Changes {
    const FILES_KEPT: usize = 200;

    pub fn of_files(files: Vec<PathBuf>) -> Self {
        let mut changes = Self::default();
        changes.set_files(files);
        changes
    }

    /// Keeps only the first files of a long list.
    pub fn set_files(&mut self, mut files: Vec<PathBuf>) {
        files.truncate(Self::FILES_KEPT);
        self.files = storable_paths(files);
    }
}
