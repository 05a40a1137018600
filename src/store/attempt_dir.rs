//! The folder of one attempt at a task, through which its wrapper, its agent and the supervisor meet.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

use super::TaskDir;
use super::files::{self, Durability};
use super::mailbox::Mailbox;
use super::provenance::{Provenance, is_in_a_project};
use super::relocation::{Relocation, original_folder};
use crate::model::attempt::{AttemptSpec, AttemptState, Ending};
use crate::model::error::Result;
use crate::model::guards::acceptance::CheckRecord;
use crate::model::mail::{AgentEvent, Control, InboxItem, Message};
use crate::model::pane::Pane;
use crate::model::report::{Report, ReportStatus};
use crate::model::spec::Worktree;
use crate::model::task::ErrorKind;
use crate::model::text::{strip_escapes, tail};
use crate::process::lock;

/// How many bytes of a failed gate's output, or of a reviewer's findings, the next attempt is told.
const OUTPUT_SHOWN: usize = 16 * 1024;

const REVIEWS: &str = "reviews";

/// An attempt's folder. `docs/records.md` lists its files.
#[derive(Debug, Clone, PartialEq)]
pub struct AttemptDir(PathBuf);

/// How far an attempt has come, by its files alone.
#[derive(Debug, Clone, PartialEq)]
pub enum Verdict {
    /// It has neither reported nor been sealed.
    Open,
    /// Reported as completed, which is provisional until its gates and other checks have run.
    AwaitingGate,
    Ended(Ending),
}

/// Declares one method for each file of the folder, which gives its path.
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
        gate_data_path = "gate-stdout.txt",
        own_report_path = "own-report.json",
        checks_path = "checks.json",
        review_path = "review.md",
        diff_path = "changes.diff",
        input_path = "input.md",
        child_folder = "child",
        lock_path = "lock",
        seal_lock_path = "seal.lock",
        answers_folder = "answers",
        nested_runs_folder = "nested",
        spec_path = "attempt.json",
        state_path = "state.json",
        seal_path = "seal.json",
        gate_path = "gate.json",
        pane_path = "pane.json",
    }

    pub fn tools_ready_path(&self) -> PathBuf {
        self.path_for_child("tools-ready")
    }

    pub fn tools_confirmed_path(&self) -> PathBuf {
        self.path_for_child("tools-confirmed")
    }

    pub fn prompt_sent_path(&self) -> PathBuf {
        self.path_for_child("prompt-sent")
    }

    /// Where a file goes that the child makes. Only an attempt in a sandbox has a [`Self::child_folder`].
    fn path_for_child(&self, name: &str) -> PathBuf {
        let folder = files::existing(self.child_folder());
        folder.as_ref().unwrap_or(&self.0).join(name)
    }

    /// The only folders of the attempt in which a child in a sandbox can write. Any entry of theirs may be a link or
    /// a pipe, so read it with [`files::read_plain`].
    pub fn folders_written_by_child(&self) -> [PathBuf; 4] {
        ["child", "inbox", "outbox", "answers"].map(|name| self.0.join(name))
    }

    /// The output of the gate with this number, from 1, once a later gate has started.
    pub fn earlier_gate_output_path(&self, number: usize) -> PathBuf {
        self.0.join(format!("gate-{number}.txt"))
    }

    /// The attempts of this attempt's reviewer and watchdog, oldest first.
    pub fn reviews(&self) -> Vec<Self> {
        let reviews = (1..).map(|number| self.review(number));
        reviews.take_while(|review| review.0.exists()).collect()
    }

    /// The folder, not made yet, of a further review. Only the attempt's wrapper may ask.
    pub fn next_review(&self) -> Self {
        self.review(self.reviews().len() + 1)
    }

    fn review(&self, number: usize) -> Self {
        Self(self.0.join(REVIEWS).join(number.to_string()))
    }

    /// Whether this is the attempt of a reviewer or a watchdog.
    pub fn is_review(&self) -> bool {
        self.0
            .parent()
            .is_some_and(|parent| parent.ends_with(REVIEWS))
    }

    pub fn task(&self) -> TaskDir {
        // The folder is `TASK/previous`, `TASK/attempts/N` or `TASK/attempts/N/reviews/N`.
        let depth = if self.0.ends_with("previous") {
            1
        } else if self.is_review() {
            4
        } else {
            2
        };
        TaskDir::at(self.0.ancestors().nth(depth).unwrap_or(&self.0).to_owned())
    }

    fn provenance(&self) -> Arc<Provenance> {
        Provenance::of(&self.task().run())
    }

    /// The project in which the attempt was prepared, as its record names it.
    pub(super) fn stored_project(&self) -> Option<PathBuf> {
        let spec: Value = files::read_json(&self.spec_path()).ok()??;
        spec["project"].as_str().map(PathBuf::from)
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

    /// The messages that wait for the agent to read them.
    pub fn outbox(&self) -> Mailbox<Message> {
        Mailbox::at(self.0.join("outbox"))
    }

    pub fn create(&self) -> Result<()> {
        files::create_dir(self.inbox().folder())?;
        files::create_dir(&self.answers_folder())?;
        files::create_dir(self.outbox().folder())
    }

    /// What the attempt was given, with its paths resolved against the project in which it is found. An attempt that
    /// came with a repository is refused.
    pub fn spec(&self) -> Result<AttemptSpec> {
        let run = self.task().run();
        Provenance::of(&run).prepare_to_act()?;
        let mut spec: AttemptSpec = files::require_json(&self.spec_path())?;
        // An attempt that was carried over may be from an earlier place than its run, so its own word counts.
        let project = run.project();
        if is_in_a_project(&run)
            && let Some(relocation) = Relocation::to(&project, std::slice::from_ref(&spec.project))
        {
            relocation.apply_to_task(&mut spec.task);
            spec.project = project.root().to_owned();
        }
        Ok(spec)
    }

    /// Whether the caller is the first to claim the attempt. Only that one may start its agent, or call it off.
    pub fn claim(&self) -> Result<bool> {
        files::create_new(&self.0.join("claim"))
    }

    /// Whether the attempt's wrapper is alive.
    pub fn has_wrapper(&self) -> bool {
        lock::is_held(&self.lock_path())
    }

    /// Written just before the attempt is handed to another machine.
    pub fn departure_path(&self) -> PathBuf {
        self.path().join("departure.json")
    }

    /// Written once all that it made there is home.
    pub fn arrival_path(&self) -> PathBuf {
        self.path().join("arrival.json")
    }

    /// From its departure until its arrival, the attempt may be alive on its machine. Only that machine, or a user who
    /// gives it up, can end it then.
    pub fn is_away(&self) -> bool {
        self.departure_path().exists() && !self.arrival_path().exists()
    }

    /// What the wrapper last said of the attempt. It is empty if there is nothing to read.
    pub fn state(&self) -> AttemptState {
        files::read_json(&self.state_path())
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    pub fn save_state(&self, state: &AttemptState) -> Result<()> {
        files::write_json(&self.state_path(), state, Durability::Cached)
    }

    /// What the attempt's checks have noted. It is empty if there is nothing to read.
    pub fn checks(&self) -> CheckRecord {
        files::read_json(&self.checks_path())
            .ok()
            .flatten()
            .unwrap_or_default()
    }

    pub fn save_checks(&self, record: &CheckRecord) -> Result<()> {
        files::write_json(&self.checks_path(), record, Durability::Synced)
    }

    /// The attempt's pane. A pane's record names a program to run, so there is none for an attempt that came with a
    /// repository. Nor is there one in a copy of the project that opened it.
    pub fn pane(&self) -> Option<Pane> {
        let pane = files::read_json(&self.pane_path()).ok()??;
        self.owns_its_pane().then_some(pane)
    }

    /// Where the multiplexer's reply to opening the pane is kept. Where [`Self::pane`] must give none, this is a file
    /// that cannot exist.
    pub fn pane_receipt_path(&self) -> PathBuf {
        let folder = if self.owns_its_pane() {
            &self.0
        } else {
            Path::new("/dev/null")
        };
        folder.join("pane-receipt.jsonl")
    }

    fn owns_its_pane(&self) -> bool {
        self.provenance()
            .owns_panes_opened_in(|| self.stored_project())
    }

    /// How the attempt ended, once that is final.
    pub fn seal(&self) -> Option<Ending> {
        files::read_json(&self.seal_path()).ok().flatten()
    }

    /// Whether someone set out to write a report or a seal, and neither is there. Nothing else takes the seal's lock,
    /// and its empty file can be made on a disk that has no room for anything more.
    pub fn failed_to_record_its_end(&self) -> bool {
        self.seal_lock_path().exists()
            && !self.seal_path().is_file()
            && !self.report_path().is_file()
    }

    /// The report that stands: none if the attempt was sealed before it came.
    ///
    /// Large data takes much memory in this form. [`Self::report_without_data`] serves most readers.
    pub fn report(&self) -> Option<Report> {
        self.report_with()
    }

    /// Like [`Self::report`], and skips over the data.
    pub fn report_without_data(&self) -> Option<Report<IgnoredAny>> {
        self.report_with()
    }

    /// Like [`Self::report`], and reads the data as a `Data`.
    pub fn report_with<Data: DeserializeOwned>(&self) -> Option<Report<Data>> {
        let mut report: Report<Data> = files::read_json(&self.report_path()).ok()??;
        if self
            .seal()
            .is_some_and(|seal| seal != Self::ending_of(&report.with_data(None)))
        {
            return None;
        }
        if let Some(relocation) = self.provenance().relocation() {
            for document in &mut report.documents {
                document.path = relocation.path(&document.path);
            }
        }
        Some(report)
    }

    /// The ending that a report stands for.
    pub fn ending_of(report: &Report) -> Ending {
        match report.status {
            ReportStatus::Completed => Ending::Completed,
            ReportStatus::Failed => Ending::failed(
                ErrorKind::Reported,
                report.error.as_ref().unwrap_or(&report.summary),
            ),
        }
    }

    /// How far the attempt has come. `gated` says whether its task has a gate or any other check.
    pub fn verdict(&self, gated: bool) -> Verdict {
        let ending = self.seal().or_else(|| {
            let report = self.report_without_data()?;
            Some(Self::ending_of(&report.with_data(None)))
        });
        match ending {
            None => Verdict::Open,
            Some(Ending::Completed) if gated => match files::read_json(&self.gate_path()) {
                Ok(Some(gate_ending)) => Verdict::Ended(gate_ending),
                _ => Verdict::AwaitingGate,
            },
            Some(ending) => Verdict::Ended(ending),
        }
    }

    /// How the attempt ended, as the next one is told. A failed gate's output, or a reviewer's findings, are what that
    /// one needs most.
    pub fn explain(&self, ending: &Ending) -> String {
        let Ending::Failed(failure) = ending else {
            return ending.to_string();
        };
        let details = match failure.error_kind {
            ErrorKind::GateFailed => self.end_of_gate_output(),
            ErrorKind::Rejected => self.start_of_review(),
            _ => None,
        };
        let Some(details) = details else {
            return ending.to_string();
        };
        let first_line = failure.error.lines().next().unwrap_or_default();
        let cause = first_line.trim_end_matches(':');
        format!("{}: {cause}. {details}", failure.error_kind)
    }

    fn end_of_gate_output(&self) -> Option<String> {
        let output = strip_escapes(&files::read(&self.gate_output_path()).ok()??);
        let output = String::from_utf8_lossy(&output);
        Some(format!(
            "Its output:\n\n{}",
            tail(output.trim_end(), OUTPUT_SHOWN)
        ))
    }

    fn start_of_review(&self) -> Option<String> {
        let path = self.review_path();
        let review = files::read_text(&path).ok()??;
        let start = review[..review.floor_char_boundary(OUTPUT_SHOWN)].trim_end();
        Some(format!(
            "Its findings, which are in full in {}:\n\n{start}",
            path.display()
        ))
    }

    /// Where a document from inside `worktree` is kept for after the worktree is gone.
    pub fn document_copy(&self, document: &Path, worktree: &Worktree) -> Option<PathBuf> {
        // In a copied project, the report may name the folder that the worktree had in the original.
        let inside = document
            .strip_prefix(&worktree.path)
            .or_else(|_| document.strip_prefix(original_folder(&worktree.path)))
            .ok()?;
        let stays_inside = inside
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        stays_inside.then(|| self.0.join("documents").join(inside))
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
            Self::checks_path,
            Self::review_path,
            Self::own_report_path,
            Self::screen_path,
            Self::output_path,
        ];
        for path_in in kept {
            files::copy_if_present(&path_in(self), &path_in(copy))?;
        }
        files::copy_tree(&self.0.join("documents"), &copy.0.join("documents"))
    }
}
