//! The runs of one project or of all, a page at a time, with what each has cost and who needs a person.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use itertools::Itertools;
use serde::Serialize;

use super::Context;
use super::projects::ProjectScope;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::run::RunStatus;
use crate::model::text::{one_line, quoted};
use crate::model::time::{Millis, Time, now};
use crate::model::usage::Usage;
use crate::model::view::{Damage, RunSummary, TaskView, WaitReason};
use crate::store::{RunDir, Tracker, snapshot};

/// A listing gives the start of a question, and `status` the whole of it.
const NEED_WIDTH: usize = 200;
/// So many runs behind the first page are checked for a task that needs a person. With no limit, a listing would cost
/// more as the history grows.
const OLDER_RUNS_CHECKED: usize = 200;

/// Which runs to list.
#[derive(Debug, Clone)]
pub struct HistoryQuery {
    pub scope: ProjectScope,
    pub limit: NonZeroUsize,
    /// The `next_cursor` of the page before.
    pub cursor: Option<String>,
    pub status: Option<RunStatus>,
    /// Only runs that started at most this long ago.
    pub since: Option<Millis>,
}

/// One page of runs. If there are more, `next_cursor` asks for the next page.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub runs: Vec<HistoryEntry>,
    pub has_more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    /// Live runs that need a person, and that newer runs have pushed off the first page.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub older_need_you: Vec<Id>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<Damage>,
}

/// A run as `history` lists it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct HistoryEntry {
    #[serde(flatten)]
    pub summary: RunSummary,
    /// The folder of its project. Only a listing of all projects gives it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<PathBuf>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub needs_you: Vec<WaitingTask>,
}

/// A task that cannot go on without a person.
#[derive(Debug, Serialize)]
pub struct WaitingTask {
    pub order: usize,
    pub name: String,
    /// `question` or `attention`, as `wait` would return with.
    pub reason: WaitReason,
    pub text: String,
}

impl WaitingTask {
    fn of(task: &TaskView) -> Option<Self> {
        let (reason, text) = match (&task.question, &task.attention) {
            (Some(question), _) => (WaitReason::Question, &question.text),
            (None, Some(attention)) => (WaitReason::Attention, attention),
            (None, None) => return None,
        };
        Some(Self {
            order: task.order,
            name: task.name.clone(),
            reason,
            text: one_line(text, NEED_WIDTH),
        })
    }
}

impl HistoryEntry {
    fn of(run: &RunDir, summary: RunSummary, scope: ProjectScope) -> Self {
        let mut entry = Self {
            project: (scope == ProjectScope::All).then(|| run.project().root().to_owned()),
            summary,
            usage: None,
            needs_you: Vec::new(),
        };
        if entry.summary.status.is_settled() {
            entry.usage = run.total_usage();
        } else if let Ok(Tracker { view, .. }) = Tracker::open(run) {
            entry.usage = view.usage;
            entry.needs_you = view.tasks.iter().filter_map(WaitingTask::of).collect();
        }
        entry
    }
}

/// A page of runs, newest first. A cursor is a folder name, so runs that come and go do not shift the pages.
pub fn history(context: &Context, query: &HistoryQuery) -> Result<History> {
    let cursor = query.cursor.as_deref();
    check_cursor(cursor)?;
    let earliest = query.since.map(start_of_period);
    let mut page = History::default();
    let mut last_listed: Option<String> = None;
    let mut runs = newest_first(context, query.scope, &mut page.damaged)?
        .skip_while(|run| cursor.is_some_and(|cursor| run.name() >= cursor))
        .take_while(|run| earliest.is_none_or(|earliest| !run.started_before(earliest)));
    while let Some(run) = runs.next() {
        let summary = snapshot::summary(&run);
        if let Ok(summary) = &summary
            && query.status.is_some_and(|wanted| summary.status != wanted)
        {
            continue;
        }
        // The copies of a project have runs of the same name, which a cursor could not tell apart.
        let is_twin = last_listed.as_deref() == Some(run.name());
        if page.runs.len() >= query.limit.get() && !is_twin {
            page.has_more = true;
            page.next_cursor = last_listed;
            if cursor.is_none() && query.status.is_none() {
                page.older_need_you = needing_a_person(std::iter::once(run).chain(runs));
            }
            break;
        }
        match summary {
            Ok(summary) => {
                page.runs.push(HistoryEntry::of(&run, summary, query.scope));
                last_listed = Some(run.name().to_owned());
            }
            Err(error) => page.damaged.push(Damage {
                path: run.path().to_owned(),
                message: error.message,
            }),
        }
    }
    Ok(page)
}

fn needing_a_person(older_runs: impl Iterator<Item = RunDir>) -> Vec<Id> {
    older_runs
        .take(OLDER_RUNS_CHECKED)
        .filter(RunDir::is_supervised)
        .filter_map(|run| Tracker::open(&run).ok())
        .filter(|tracker| tracker.active_tasks().any(TaskView::needs_a_person))
        .map(|tracker| tracker.view.summary.id)
        .collect()
}

fn check_cursor(cursor: Option<&str>) -> Result<()> {
    match cursor {
        Some(cursor) if !RunDir::is_name(cursor) => {
            let message = format!("{} is not a cursor", quoted(cursor));
            Err(Error::new(Code::Usage, message).hint("pass the `nextCursor` of the page before"))
        }
        _ => Ok(()),
    }
}

fn start_of_period(length: Millis) -> Time {
    now() - length.duration()
}

/// The runs of all projects in the scope. Of several, one that cannot be listed is `damaged`, and hides no other.
fn newest_first(
    context: &Context,
    scope: ProjectScope,
    damaged: &mut Vec<Damage>,
) -> Result<impl Iterator<Item = RunDir> + use<>> {
    let mut listings = Vec::new();
    for project in scope.projects(&context.project)? {
        match project.runs() {
            Ok(runs) => listings.push(runs),
            Err(error) if scope == ProjectScope::Current => return Err(error),
            Err(error) => damaged.push(Damage {
                path: project.runs_folder(),
                message: error.message,
            }),
        }
    }
    Ok(listings.into_iter().kmerge_by(RunDir::is_newer_than))
}
