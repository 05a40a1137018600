//! What is shown of the selection: a task's transcript, result, prompt or diff, or a run's overview.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use itertools::Itertools;
use ratatui::style::Style;

use super::action::ActionTarget;
use super::diff_view::{DiffReads, push_patch};
use super::page::Page;
use super::run_tree::RowKey;
use super::theme::{ACTIVE, BAD, GOOD, PLAIN, QUIET, STRONG, WARNING};
use crate::model::error::{Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::landing::{LandingStatus, LandingView, UNCHECKED};
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::text::{clip, count, one_line, tally};
use crate::model::view::{GateOutcome, TaskView, address};
use crate::model::words::words;
use crate::ops::audit::{self, PromptView};
use crate::ops::log::LogTail;
use crate::ops::run_list::ListedRun;
use crate::runner::transcript::Entry;

/// How many lines of a tool's call or result are shown.
const TOOL_LINES: usize = 6;
/// One line of minified output could fill the view many times over, so a tool's lines are cut to this width.
const TOOL_LINE_WIDTH: usize = 400;
const DAMAGE_SHOWN: usize = 10;
/// How much of a result, a prompt or a patch is shown.
pub const BYTES_SHOWN: usize = 128 << 10;

words! {
    /// The views of a task.
    Tab { Transcript = "Transcript", Result = "Result", Prompt = "Prompt", Diff = "Diff" }
}

/// The page about the selection, and what it takes to keep that up to date.
pub struct Detail {
    pub tab: Tab,
    pub prompt_view: PromptView,
    pub page: Page,
    pub diff_reads: DiffReads,
    subject: Option<PageSubject>,
    /// How far the task had come when the page was last filled.
    read_at: Option<TaskMilestone>,
    /// The transcript, while the page follows one.
    log: Option<LogTail>,
}

/// What a page is about. Another subject starts a new page.
#[derive(PartialEq)]
struct PageSubject {
    row: RowKey,
    tab: Tab,
    prompt_view: PromptView,
    attempts: u32,
    /// The question that asks for the task's approval, while that is open.
    approval: Option<Id>,
}

/// The facts about a task whose change makes its result and prompt worth reading again.
#[derive(PartialEq)]
struct TaskMilestone {
    status: TaskStatus,
    has_result: bool,
}

impl Detail {
    pub fn new() -> Self {
        Self {
            tab: Tab::Transcript,
            prompt_view: PromptView::Effective,
            page: Page::default(),
            diff_reads: DiffReads::default(),
            subject: None,
            read_at: None,
            log: None,
        }
    }

    /// Brings the page up to date.
    pub fn read(&mut self, run: &ListedRun, task: Option<&TaskView>) {
        let subject = PageSubject {
            row: RowKey::of(run, task),
            tab: self.tab,
            prompt_view: self.prompt_view,
            attempts: task.map_or(0, |task| task.attempts),
            approval: task
                .filter(|task| task.needs_approval)
                .and_then(|task| Some(task.question.as_ref()?.id.clone())),
        };
        if self.subject.as_ref() != Some(&subject) {
            self.start_page(subject);
        }
        let Some(task) = task else {
            return self.read_overview(run);
        };
        let milestone = Some(TaskMilestone {
            status: task.status,
            has_result: task.result_path.is_some(),
        });
        if self.log.is_none() && self.read_at != milestone {
            self.read_at = milestone;
            // A patch stays until the next one has been read, so that the page keeps its place.
            if self.tab != Tab::Diff || run.is_legacy {
                self.page.clear();
            }
            if let Err(error) = self.read_tab(run, task) {
                self.push_error(&error);
            }
        }
        self.follow_log(run, task);
    }

    fn start_page(&mut self, subject: PageSubject) {
        let is_transcript = subject.row.task.is_some() && subject.tab == Tab::Transcript;
        self.page = if is_transcript && subject.approval.is_none() {
            Page::growing()
        } else {
            Page::default()
        };
        self.subject = Some(subject);
        self.read_at = None;
        self.log = None;
        self.diff_reads.stop();
    }

    /// Has the page read again, for a change that the task's record does not show.
    pub fn mark_outdated(&mut self) {
        self.read_at = None;
    }

    pub fn show_patch(&mut self, patch: Result<String>, run: &ListedRun, task: &TaskView) {
        self.page.clear();
        match patch {
            Ok(patch) if patch.is_empty() => self.page.push("No changes.", QUIET),
            Ok(patch) => {
                let head = &patch[..patch.floor_char_boundary(BYTES_SHOWN)];
                push_patch(&mut self.page, head);
                if patch.len() > BYTES_SHOWN {
                    self.point_to("diff", run, task);
                }
            }
            Err(error) => self.push_error(&error),
        }
    }

    fn read_tab(&mut self, run: &ListedRun, task: &TaskView) -> Result<()> {
        match self.tab {
            Tab::Result => self.read_result(run, task)?,
            _ if run.is_legacy => {
                let note = "The Pi extension made this run. Only its results are shown here.";
                self.page.push(note, QUIET);
            }
            Tab::Transcript if task.needs_approval => self.read_launch(run, task)?,
            Tab::Prompt => self.read_prompt(run, task)?,
            Tab::Diff if task.attempts == 0 && !task.status.is_settled() => {}
            Tab::Diff => {
                let target = ActionTarget::of(run, Some(task));
                self.diff_reads.want(target, !task.status.is_settled());
            }
            Tab::Transcript if task.attempts == 0 => {}
            Tab::Transcript => self.log = Some(LogTail::of(&run.find_task(task)?)?),
        }
        Ok(())
    }

    /// Adds what is new in the transcript. It pauses while the user reads further up, so that the text stays put.
    fn follow_log(&mut self, run: &ListedRun, task: &TaskView) {
        if self.page.is_scrolled_back() {
            return;
        }
        let Some(log) = &mut self.log else { return };
        let update = log.read(task.status.is_settled());
        if update.skipped {
            self.page.clear();
            self.point_to("logs", run, task);
        }
        for entry in &update.entries {
            push_entry(&mut self.page, entry);
        }
    }

    fn read_result(&mut self, run: &ListedRun, task: &TaskView) -> Result<()> {
        if let Some(summary) = &task.summary {
            self.page.push(summary, STRONG);
        }
        self.push_checks(task);
        for document in &task.documents {
            let line = format!("{}  {}", document.path.display(), document.description);
            self.page.push(&line, ACTIVE);
        }
        if let Some(branch) = &task.branch
            && task.status.is_settled()
        {
            let files = count(task.changed_files.len(), "file");
            self.page
                .push(&format!("{files} changed on {branch}"), ACTIVE);
        }
        if let Some(path) = &task.result_path {
            self.page.gap();
            self.push_head(&read_head(path, BYTES_SHOWN + 1)?, "result", run, task);
        }
        if let Some(data) = &task.data {
            self.page.gap();
            self.push_head(&format!("{data:#}"), "result --json", run, task);
        }
        Ok(())
    }

    /// How the task's work did against its criteria, its gates and its reviewer.
    fn push_checks(&mut self, task: &TaskView) {
        for answer in &task.criteria {
            let (outcome, style) = if answer.met {
                ("met", GOOD)
            } else {
                ("not met", BAD)
            };
            let line = format!("{outcome}: {} ({})", answer.text, answer.evidence);
            self.page.push(&line, style);
        }
        for gate in &task.gates {
            let (outcome, style) = match gate.outcome {
                GateOutcome::Passed => ("passed", GOOD),
                GateOutcome::Failed if gate.allow_failure => ("failed, as it may", WARNING),
                GateOutcome::Failed => ("failed", BAD),
                GateOutcome::NotRun => ("not run", QUIET),
            };
            let line = format!("gate {outcome}: {}", gate.name);
            self.page.push(&line, style);
        }
        if let Some(review) = &task.review {
            let line = format!("{} {}: {}", review.agent, review.verdict, review.summary);
            self.page.push(&line, PLAIN);
            for blocker in &review.blockers {
                self.page.push(&format!("  - {blocker}"), BAD);
            }
        }
    }

    /// What the task would run if it were approved.
    fn read_launch(&mut self, run: &ListedRun, task: &TaskView) -> Result<()> {
        let launch = audit::prompt(&run.find_task(task)?, PromptView::Effective)?;
        self.push_head(&launch.prompt, "prompt", run, task);
        Ok(())
    }

    fn read_prompt(&mut self, run: &ListedRun, task: &TaskView) -> Result<()> {
        // Before its first attempt, all that a task has is what was written for it.
        let view = if task.attempts == 0 {
            PromptView::Authored
        } else {
            self.prompt_view
        };
        let audit = audit::prompt(&run.find_task(task)?, view)?;
        for (heading, text) in [
            ("prompt", &audit.prompt),
            ("system prompt", &audit.system_prompt),
        ] {
            if !text.is_empty() {
                self.page.gap();
                self.page.push(&format!("── {view} {heading} ──"), ACTIVE);
                self.push_head(text, "prompt", run, task);
            }
        }
        Ok(())
    }

    fn read_overview(&mut self, run: &ListedRun) {
        self.page.clear();
        let view = match run.view() {
            Ok(view) => view,
            Err(error) => return self.push_error(error),
        };
        let summary = &view.summary;
        self.push_fact("id", &summary.id);
        self.push_fact("project", run.dir.project().root().display());
        if let Some(parent) = &summary.parent_run_id {
            self.push_fact("follows", format!("run {}", parent.short()));
        }
        let started = summary.started_at.with_timezone(&chrono::Local);
        self.push_fact("started", started.format("%Y-%m-%d %H:%M:%S"));
        self.push_fact("tasks", tally(view.tasks.iter().map(|task| task.status)));
        let verdicts: Vec<_> = view.tasks.iter().filter_map(TaskView::verdict).collect();
        if !verdicts.is_empty() {
            self.push_fact("verdicts", tally_verdicts(&verdicts));
        }
        match view.usage {
            Some(usage) => self.push_fact("usage", usage),
            None => self.push_fact("usage", "unknown"),
        }
        if run.is_legacy {
            self.push_fact("made by", "the Pi extension; control it from Pi");
        }
        if let Some(landing) = &view.landing {
            self.push_landing(landing);
        }
        if summary.status == RunStatus::Interrupted {
            let resume = format!("herdr-subagents resume {}", summary.id.short());
            let advice = format!("Its supervisor is gone. `{resume}` sees it to its end.");
            self.push_paragraph(&advice, WARNING);
        } else if summary.paused {
            self.push_paragraph("It is paused, and starts nothing. p goes on.", WARNING);
        }
        for limit in &view.provider_limits {
            let until = limit.until.with_timezone(&chrono::Local).format("%H:%M:%S");
            let held = format!(
                "The tasks of {} are held until {until}: {}",
                limit.provider, limit.message
            );
            self.push_paragraph(&held, WARNING);
        }
        if let Some(error) = &view.error {
            self.push_paragraph(error, BAD);
        }
        for damage in view.damaged.iter().take(DAMAGE_SHOWN) {
            self.push_paragraph(&damage.message, BAD);
        }
    }

    fn push_landing(&mut self, landing: &LandingView) {
        let commit = landing.commit.get(..8).unwrap_or(&landing.commit);
        self.push_fact("target", format!("{} at {commit}", landing.target));
        if let Some(address) = &landing.pull_request {
            self.push_fact("request", address);
        }
        self.page.gap();
        for branch in &landing.branches {
            let status = branch.status.to_string().replace('_', " ");
            let is_on_target = branch.status.is_on_target();
            let style = if is_on_target { GOOD } else { BAD };
            self.page
                .push(&format!("{status}: {}", branch.branch), style);
            if let Some(reason) = &branch.reason {
                self.page.push(&textwrap::indent(reason, "  "), PLAIN);
            }
        }
        if let Some(branch) = &landing.result_branch {
            self.push_paragraph(&format!("The result is on {branch}."), WARNING);
        }
        let has_landed = landing.branches.iter().any(|branch| {
            matches!(
                branch.status,
                LandingStatus::Landed | LandingStatus::Resolved
            )
        });
        if has_landed && !landing.checked {
            self.push_paragraph(UNCHECKED, WARNING);
        }
    }

    fn push_fact(&mut self, name: &str, value: impl Display) {
        self.page.push(&format!("{name:8} {value}"), PLAIN);
    }

    fn push_paragraph(&mut self, text: &str, style: Style) {
        self.page.gap();
        self.page.push(text, style);
    }

    /// Adds the beginning of `text`, and if there is more, the command that prints it.
    fn push_head(&mut self, text: &str, command: &str, run: &ListedRun, task: &TaskView) {
        let head = &text[..text.floor_char_boundary(BYTES_SHOWN)];
        self.page.push(head, PLAIN);
        if text.len() > BYTES_SHOWN {
            self.point_to(command, run, task);
        }
    }

    fn point_to(&mut self, command: &str, run: &ListedRun, task: &TaskView) {
        let run_id = run.dir.short_id().to_owned().into();
        let address = address(&run_id, &task.name, task.order);
        let note = format!("… `herdr-subagents {command} {address}` prints all of it");
        self.page.push(&note, QUIET);
    }

    fn push_error(&mut self, error: &Error) {
        self.page.push(&error.message, BAD);
        if let Some(hint) = &error.hint {
            self.page.push(hint, QUIET);
        }
    }
}

/// Adds one entry of a transcript to the page.
pub fn push_entry(page: &mut Page, entry: &Entry) {
    let style = match entry {
        Entry::User { .. } => STRONG,
        Entry::Assistant { .. } | Entry::Output { .. } => PLAIN,
        Entry::ToolCall { .. } => ACTIVE,
        Entry::ToolResult { is_error: true, .. } | Entry::Error { .. } => BAD,
        Entry::ToolResult { .. } => QUIET,
    };
    if matches!(
        entry,
        Entry::User { .. } | Entry::Assistant { .. } | Entry::Error { .. }
    ) {
        page.gap();
    }
    let is_tool = matches!(entry, Entry::ToolCall { .. } | Entry::ToolResult { .. });
    let abridged = abridge(entry);
    for line in abridged.as_ref().unwrap_or(entry).lines(TOOL_LINES) {
        if is_tool {
            page.push(&clip(&line, TOOL_LINE_WIDTH), style);
        } else {
            page.push(&line, style);
        }
    }
}

/// Cuts a call of one of our own tools down to its main argument, since the options and the result are shown
/// elsewhere. `None` for any other entry.
fn abridge(entry: &Entry) -> Option<Entry> {
    let Entry::ToolCall { name, arguments } = entry else {
        return None;
    };
    let main_argument = if name.ends_with("subagent_ask") {
        "question"
    } else if name.ends_with("subagent_report") {
        "summary"
    } else {
        return None;
    };
    Some(Entry::ToolCall {
        name: name.clone(),
        arguments: arguments.get(main_argument)?.clone(),
    })
}

/// At most the first `bytes` of a file.
pub fn read_head(path: &Path, bytes: usize) -> Result<String> {
    let mut head = Vec::new();
    let file = File::open(path).at("read", path)?;
    file.take(bytes as u64)
        .read_to_end(&mut head)
        .at("read", path)?;
    Ok(String::from_utf8_lossy(&head).into_owned())
}

/// Such as `2 approved, 1 blocked`.
fn tally_verdicts(verdicts: &[&str]) -> String {
    let words = verdicts.iter().map(|verdict| one_line(verdict, 20));
    let counted = words.sorted().dedup_with_count();
    let mut parts = counted.map(|(times, verdict)| format!("{times} {verdict}"));
    parts.join(", ")
}
