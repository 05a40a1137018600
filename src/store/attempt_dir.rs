use std::path::{Component, Path, PathBuf};

use super::TaskDir;
use super::files::{self, Durability};
use super::mailbox::Mailbox;
use crate::model::attempt::{AttemptSpec, AttemptState, Ending};
use crate::model::error::Result;
use crate::model::mail::{AgentEvent, Control, InboxItem, Message};
use crate::model::pane::Pane;
use crate::model::report::{Report, ReportStatus};
use crate::model::spec::Worktree;
use crate::model::task::ErrorKind;
use crate::model::text::{strip_escapes, tail};
use crate::process::lock;

const GATE_OUTPUT_SHOWN: usize = 16 * 1024;

#[derive(Debug, Clone, PartialEq)]
pub struct AttemptDir(PathBuf);

/// How far an attempt has come, by its files alone.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    Open,
    /// Reported as completed, which is provisional until the gate has run.
    AwaitingGate,
    Ended(Ending),
}

macro_rules! paths {
    ($($method:ident = $name:literal),+ $(,)?) => {
        $(pub fn $method(&self) -> PathBuf { self.0.join($name) })+
    };
}

impl AttemptDir {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    paths! {
        prompt_path = "task.md",
        system_prompt_path = "system-prompt.md",
        session_path = "session.jsonl",
        result_path = "result.md",
        report_path = "report.json",
        late_result_path = "late-result.md",
        late_report_path = "late-report.json",
        screen_path = "screen.txt",
        output_path = "output.txt",
        setup_output_path = "setup.txt",
        gate_output_path = "gate.txt",
        input_path = "input.md",
        tools_ready_path = "tools-ready",
        prompt_sent_path = "prompt-sent",
        lock_path = "lock",
        seal_lock_path = "seal.lock",
        nested_runs_folder = "nested",
        spec_path = "attempt.json",
        state_path = "state.json",
        seal_path = "seal.json",
        gate_path = "gate.json",
        pane_path = "pane.json",
        pane_receipt_path = "pane-receipt.jsonl",
    }

    pub fn task(&self) -> TaskDir {
        TaskDir::at(self.0.ancestors().nth(2).unwrap_or(&self.0).to_owned())
    }

    /// The inbox, for sending commands to the wrapper.
    pub fn controls(&self) -> Mailbox<Control> {
        Mailbox::at(self.0.join("inbox"))
    }

    /// The inbox, for telling the wrapper what the agent did.
    pub fn agent_events(&self) -> Mailbox<AgentEvent> {
        Mailbox::at(self.0.join("inbox"))
    }

    /// The inbox, as the wrapper reads it.
    pub fn inbox(&self) -> Mailbox<InboxItem> {
        Mailbox::at(self.0.join("inbox"))
    }

    pub fn outbox(&self) -> Mailbox<Message> {
        Mailbox::at(self.0.join("outbox"))
    }

    pub fn create(&self) -> Result<()> {
        files::create_dir(self.inbox().folder())?;
        files::create_dir(self.outbox().folder())
    }

    pub fn spec(&self) -> Result<AttemptSpec> {
        files::require_json(&self.spec_path())
    }

    /// Whether the caller is the first to claim the attempt. Only that one may start its agent, or call it off.
    pub fn claim(&self) -> Result<bool> {
        files::create_new(&self.0.join("claim"))
    }

    pub fn has_wrapper(&self) -> bool {
        lock::is_held(&self.lock_path())
    }

    pub fn state(&self) -> AttemptState {
        files::read_json(&self.state_path())
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    pub fn save_state(&self, state: &AttemptState) -> Result<()> {
        files::write_json(&self.state_path(), state, Durability::Cached)
    }

    pub fn pane(&self) -> Option<Pane> {
        files::read_json(&self.pane_path()).ok().flatten()
    }

    pub fn seal(&self) -> Option<Ending> {
        files::read_json(&self.seal_path()).ok().flatten()
    }

    /// The report that stands: none if the attempt was sealed before it came.
    pub fn report(&self) -> Option<Report> {
        let report: Report = files::read_json(&self.report_path()).ok().flatten()?;
        self.seal()
            .is_none_or(|seal| seal == Self::ending_of(&report))
            .then_some(report)
    }

    pub fn ending_of(report: &Report) -> Ending {
        match report.status {
            ReportStatus::Completed => Ending::Completed,
            ReportStatus::Failed => Ending::failed(
                ErrorKind::Reported,
                report.error.as_ref().unwrap_or(&report.summary),
            ),
        }
    }

    pub fn verdict(&self, gated: bool) -> Verdict {
        match self
            .seal()
            .or_else(|| self.report().as_ref().map(Self::ending_of))
        {
            None => Verdict::Open,
            Some(Ending::Completed) if gated => files::read_json(&self.gate_path())
                .ok()
                .flatten()
                .map_or(Verdict::AwaitingGate, Verdict::Ended),
            Some(ending) => Verdict::Ended(ending),
        }
    }

    /// How the attempt ended, as the next one is told. A failed gate's output is what that one needs most.
    pub fn explain(&self, ending: &Ending) -> String {
        match (ending, files::read(&self.gate_output_path())) {
            (Ending::Failed(failure), Ok(Some(output)))
                if failure.error_kind == ErrorKind::GateFailed =>
            {
                let output = String::from_utf8_lossy(&strip_escapes(&output)).into_owned();
                let cause = failure
                    .error
                    .lines()
                    .next()
                    .unwrap_or_default()
                    .trim_end_matches(':');
                format!(
                    "{}: {cause}. Its output:\n\n{}",
                    failure.error_kind,
                    tail(output.trim_end(), GATE_OUTPUT_SHOWN)
                )
            }
            _ => ending.to_string(),
        }
    }

    /// Where a document from inside `worktree` is kept for after the worktree is gone.
    pub fn document_copy(&self, document: &Path, worktree: &Worktree) -> Option<PathBuf> {
        let inside = document.strip_prefix(&worktree.path).ok()?;
        inside
            .components()
            .all(|part| matches!(part, Component::Normal(_)))
            .then(|| self.0.join("documents").join(inside))
    }

    /// Copies what a linked run builds on, so that it outlives the clean-up of this one.
    pub fn copy_to(&self, copy: &Self) -> Result<()> {
        files::create_dir(&copy.0)?;
        let kept = [
            Self::spec_path,
            Self::state_path,
            Self::prompt_path,
            Self::system_prompt_path,
            Self::session_path,
            Self::result_path,
            Self::report_path,
            Self::seal_path,
            Self::gate_path,
            Self::gate_output_path,
            Self::screen_path,
            Self::output_path,
        ];
        kept.iter()
            .try_for_each(|path| files::copy_if_present(&path(self), &path(copy)))?;
        files::copy_tree(&self.0.join("documents"), &copy.0.join("documents"))
    }
}
