//! What is shown of the selection: a task's transcript, result or prompt, or a run's overview.

use std::io::Read;
use std::path::Path;

use super::page::Page;
use super::roster::{Identity, identity};
use super::theme::{ACTIVE, BAD, PLAIN, QUIET, STRONG, WARNING};
use crate::model::error::{Error, IoContext, Result};
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::text::{clip, count, tally};
use crate::model::view::{TaskView, address};
use crate::model::words::words;
use crate::ops::audit::{self, PromptView};
use crate::ops::log::LogTail;
use crate::ops::run_list::ListedRun;
use crate::runner::transcript::Entry;

const TOOL_LINES: usize = 6;
/// Of a result or a prompt.
const BYTES_SHOWN: usize = 128 << 10;

words! {
    Tab { Transcript = "Transcript", Result = "Result", Prompt = "Prompt" }
}

pub struct Detail {
    pub tab: Tab,
    pub prompt_view: PromptView,
    pub page: Page,
    /// What the page is about. Another subject starts a new page.
    subject: Option<(Identity, Tab, PromptView, u32)>,
    /// How far the task had come when its result or prompt was read.
    read_at: Option<(TaskStatus, bool)>,
    log: Option<LogTail>,
}

impl Detail {
    pub fn new() -> Self {
        let (tab, prompt_view) = (Tab::Transcript, PromptView::Effective);
        Self {
            tab,
            prompt_view,
            page: Page::default(),
            subject: None,
            read_at: None,
            log: None,
        }
    }

    /// Brings the page up to date.
    pub fn read(&mut self, run: &ListedRun, task: Option<&TaskView>) {
        let attempts = task.map_or(0, |task| task.attempts);
        let subject = Some((identity(run, task), self.tab, self.prompt_view, attempts));
        if subject != self.subject {
            let grows = task.is_some() && self.tab == Tab::Transcript;
            self.page = if grows {
                Page::growing()
            } else {
                Page::default()
            };
            (self.subject, self.read_at, self.log) = (subject, None, None);
        }
        let Some(task) = task else {
            return self.read_overview(run);
        };
        let stage = Some((task.status, task.result_path.is_some()));
        if self.log.is_none() && std::mem::replace(&mut self.read_at, stage) != stage {
            self.page.clear();
            let read = match self.tab {
                Tab::Result => self.read_result(run, task),
                _ if run.is_legacy => {
                    self.page.push(
                        "The Pi extension made this run. Only its results are shown here.",
                        QUIET,
                    );
                    Ok(())
                }
                Tab::Prompt => self.read_prompt(run, task),
                Tab::Transcript if attempts == 0 => Ok(()),
                Tab::Transcript => {
                    run.find_task(task)
                        .and_then(|task| LogTail::of(&task))
                        .map(|log| {
                            self.log = Some(log);
                        })
                }
            };
            read.unwrap_or_else(|error| self.push_error(&error));
        }
        self.follow_log(run, task);
    }

    /// It rests while the user reads further up, so the text does not move under their eyes.
    fn follow_log(&mut self, run: &ListedRun, task: &TaskView) {
        let Some(log) = self.log.as_mut().filter(|_| !self.page.is_scrolled_back()) else {
            return;
        };
        let news = log.read(task.status.is_settled());
        if news.skipped {
            self.page.clear();
            self.point_to("logs", run, task);
        }
        news.entries
            .iter()
            .for_each(|entry| push_entry(&mut self.page, entry));
    }

    fn read_result(&mut self, run: &ListedRun, task: &TaskView) -> Result<()> {
        task.summary
            .iter()
            .for_each(|summary| self.page.push(summary, STRONG));
        for document in &task.documents {
            self.page.push(
                &format!("{}  {}", document.path.display(), document.description),
                ACTIVE,
            );
        }
        if let Some(branch) = task.branch.as_ref().filter(|_| task.status.is_settled()) {
            self.page.push(
                &format!(
                    "{} changed on {branch}",
                    count(task.changed_files.len(), "file")
                ),
                ACTIVE,
            );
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
        let started = summary
            .started_at
            .with_timezone(&chrono::Local)
            .format("%Y-%m-%d %H:%M:%S");
        let facts = [
            ("id", Some(summary.id.to_string())),
            (
                "follows",
                summary
                    .parent_run_id
                    .as_ref()
                    .map(|parent| format!("run {}", parent.short())),
            ),
            ("started", Some(started.to_string())),
            (
                "tasks",
                Some(tally(view.tasks.iter().map(|task| task.status))),
            ),
            (
                "usage",
                Some(
                    view.usage
                        .map_or("unknown".into(), |usage| usage.to_string()),
                ),
            ),
            (
                "made by",
                run.is_legacy
                    .then(|| "the Pi extension; control it from Pi".into()),
            ),
        ];
        for (name, fact) in facts {
            fact.iter()
                .for_each(|fact| self.page.push(&format!("{name:8} {fact}"), PLAIN));
        }
        if summary.status == RunStatus::Interrupted {
            let resume = format!("herdr-subagents resume {}", summary.id.short());
            self.page.gap();
            self.page.push(
                &format!("Its supervisor is gone. `{resume}` sees it to its end."),
                WARNING,
            );
        }
        for fault in view
            .error
            .iter()
            .chain(view.damaged.iter().take(10).map(|damage| &damage.message))
        {
            self.page.gap();
            self.page.push(fault, BAD);
        }
    }

    fn push_head(&mut self, text: &str, command: &str, run: &ListedRun, task: &TaskView) {
        self.page
            .push(&text[..text.floor_char_boundary(BYTES_SHOWN)], PLAIN);
        if text.len() > BYTES_SHOWN {
            self.point_to(command, run, task);
        }
    }

    fn point_to(&mut self, command: &str, run: &ListedRun, task: &TaskView) {
        let address = address(
            &run.dir.short_id().to_owned().into(),
            &task.name,
            task.order,
        );
        self.page.push(
            &format!("… `herdr-subagents {command} {address}` prints all of it"),
            QUIET,
        );
    }

    fn push_error(&mut self, error: &Error) {
        self.page.push(&error.message, BAD);
        error
            .hint
            .iter()
            .for_each(|hint| self.page.push(hint, QUIET));
    }
}

pub fn push_entry(page: &mut Page, entry: &Entry) {
    let (style, begins_a_step) = match entry {
        Entry::User { .. } => (STRONG, true),
        Entry::Assistant { .. } => (PLAIN, true),
        Entry::ToolCall { .. } => (ACTIVE, false),
        Entry::ToolResult { is_error, .. } => (if *is_error { BAD } else { QUIET }, false),
        Entry::Error { .. } => (BAD, true),
        Entry::Output { .. } => (PLAIN, false),
    };
    if begins_a_step {
        page.gap();
    }
    let is_tool = matches!(entry, Entry::ToolCall { .. } | Entry::ToolResult { .. });
    for line in abridged(entry).as_ref().unwrap_or(entry).lines(TOOL_LINES) {
        // One line of minified output could fill the view many times over.
        page.push(&if is_tool { clip(&line, 400) } else { line }, style);
    }
}

/// A call of one of our own tools by its gist, since the options and the result have their own places.
fn abridged(entry: &Entry) -> Option<Entry> {
    let Entry::ToolCall { name, arguments } = entry else {
        return None;
    };
    let (_, gist) = [("subagent_ask", "question"), ("subagent_report", "summary")]
        .into_iter()
        .find(|(tool, _)| name.ends_with(tool))?;
    Some(Entry::ToolCall {
        name: name.clone(),
        arguments: arguments.get(gist)?.clone(),
    })
}

/// At most the first `bytes` of a file.
pub fn read_head(path: &Path, bytes: usize) -> Result<String> {
    let mut head = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(bytes as u64).read_to_end(&mut head))
        .at("read", path)?;
    Ok(String::from_utf8_lossy(&head).into_owned())
}
