use std::num::NonZeroUsize;
use std::path::Path;

use itertools::Itertools;

use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::text::{count, one_line};
use crate::model::time::Millis;
use crate::model::view::{RunSummary, WaitReason};
use crate::ops::history::{History, HistoryEntry, HistoryQuery, WaitingTask, history};
use crate::ops::projects::ProjectScope;

/// So many of a run's waiting tasks get a line each.
const WAITING_TASKS_SHOWN: usize = 3;

/// List runs, newest first, with what each has cost and who needs you
#[derive(clap::Args)]
#[command(after_help = "Examples:
  herdr-subagents history --status failed --limit 20
  herdr-subagents history --all --since 3h")]
pub struct HistoryArgs {
    /// The runs of all your projects
    #[arg(long)]
    all: bool,
    /// Only runs that started at most this long ago
    #[arg(long, value_name = "D")]
    since: Option<Millis>,
    /// How many runs to list
    #[arg(long, value_name = "N", default_value = "10")]
    limit: NonZeroUsize,
    /// Go on after an earlier page
    #[arg(long)]
    cursor: Option<String>,
    /// Only runs in this state
    #[arg(long)]
    status: Option<RunStatus>,
}

pub fn run(args: HistoryArgs, session: &Session) -> Result<Exit> {
    let query = HistoryQuery {
        scope: ProjectScope::all_if(args.all),
        limit: args.limit,
        cursor: args.cursor,
        status: args.status,
        since: args.since,
    };
    let page = history(&session.context()?, &query)?;
    for damage in &page.damaged {
        session.out.warning(&damage.message);
    }
    session.out.result(&page, render_page);
    Ok(Exit::Success)
}

fn render_page(page: &History) -> String {
    let rows: Vec<_> = page.runs.iter().map(entry_row).collect();
    let mut lines = Vec::new();
    for (line, entry) in render::table(&rows).into_iter().zip(&page.runs) {
        lines.push(line);
        let shown = entry.needs_you.iter().take(WAITING_TASKS_SHOWN);
        lines.extend(shown.map(waiting_line));
    }
    if !page.older_need_you.is_empty() {
        let ids = page.older_need_you.iter().map(|id| id.short()).join(", ");
        let line = format!("older runs that need you: {ids}");
        lines.push(urgent(&one_line(&line, 200)));
    }
    if let Some(cursor) = &page.next_cursor {
        lines.push(format!("more with: --cursor {cursor}"));
    }
    if lines.is_empty() {
        "no runs".into()
    } else {
        lines.join("\n")
    }
}

fn entry_row(entry: &HistoryEntry) -> Vec<String> {
    let needs = match entry.needs_you.len() {
        0 => String::new(),
        1 => urgent("1 needs you"),
        many => urgent(&format!("{many} need you")),
    };
    let cost = entry.usage.map(|usage| usage.brief_cost());
    let project = entry.project.as_deref().map(short_path);
    let mut cells = progress_cells(&entry.summary);
    cells.extend([cost.unwrap_or_default(), needs, project.unwrap_or_default()]);
    cells.extend(name_cells(&entry.summary));
    cells
}

/// The cells of a run's line in a table of runs.
pub fn row(run: &RunSummary) -> Vec<String> {
    [progress_cells(run), name_cells(run)].concat()
}

fn progress_cells(run: &RunSummary) -> Vec<String> {
    let started = run.started_at.with_timezone(&chrono::Local);
    let duration = match run.completed_at {
        Some(ended) => Millis::between(run.started_at, ended).brief(),
        None => String::new(),
    };
    let status = if run.paused && run.status == RunStatus::Running {
        console::style("paused").yellow().to_string()
    } else {
        render::run_status(run.status).to_string()
    };
    vec![
        one_line(run.id.short(), 8),
        started.format("%Y-%m-%d %H:%M").to_string(),
        status,
        count(run.task_count, "task"),
        duration,
    ]
}

fn name_cells(run: &RunSummary) -> Vec<String> {
    let parent = match &run.parent_run_id {
        Some(parent) => format!("← {}", parent.short()),
        None => String::new(),
    };
    vec![one_line(&run.label, 60), parent]
}

fn waiting_line(task: &WaitingTask) -> String {
    let (mark, verb) = match task.reason {
        WaitReason::Question => ("?", "asks"),
        _ => ("!", "needs you"),
    };
    let name = one_line(&task.name, 32);
    let text = one_line(&task.text, 100);
    format!("  {} {name} {verb}: {text}", urgent(mark))
}

fn urgent(text: &str) -> String {
    let style = render::task_style(TaskStatus::Blocked);
    style.apply_to(text).to_string()
}

/// The path, with `~` for the home folder.
fn short_path(path: &Path) -> String {
    let home = std::env::home_dir();
    let shown = match home.and_then(|home| path.strip_prefix(home).ok()) {
        Some(rest) => Path::new("~").join(rest),
        None => path.to_owned(),
    };
    one_line(&shown.to_string_lossy(), 200)
}
