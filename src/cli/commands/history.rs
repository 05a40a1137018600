use std::num::NonZeroUsize;

use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::run::RunStatus;
use crate::model::text::{count, one_line};
use crate::model::time::Millis;
use crate::model::view::RunSummary;
use crate::ops::history::{History, history};

/// List the project's runs, newest first
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents history --status failed --limit 20")]
pub struct HistoryArgs {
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
    let context = session.context()?;
    let page = history(&context, args.limit, args.cursor.as_deref(), args.status)?;
    for damage in &page.damaged {
        session.out.warning(&damage.message);
    }
    session.out.result(&page, render_page);
    Ok(Exit::Success)
}

fn render_page(page: &History) -> String {
    let rows: Vec<_> = page.runs.iter().map(row).collect();
    let mut lines = render::table(&rows);
    if let Some(cursor) = &page.next_cursor {
        lines.push(format!("more with: --cursor {cursor}"));
    }
    if lines.is_empty() {
        "no runs".into()
    } else {
        lines.join("\n")
    }
}

/// The cells of a run's line in a table of runs.
pub fn row(run: &RunSummary) -> Vec<String> {
    let started = run.started_at.with_timezone(&chrono::Local);
    let duration = match run.completed_at {
        Some(ended) => Millis::between(run.started_at, ended).brief(),
        None => String::new(),
    };
    let parent = match &run.parent_run_id {
        Some(parent) => format!("← {}", parent.short()),
        None => String::new(),
    };
    vec![
        one_line(run.id.short(), 8),
        started.format("%Y-%m-%d %H:%M").to_string(),
        render::run_status(run.status).to_string(),
        count(run.task_count, "task"),
        duration,
        one_line(&run.label, 60),
        parent,
    ]
}
