use crate::cli::output::Output;
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::model::text::one_line;
use crate::ops::results::TaskResult;

/// Print a task's full result, or all of a run's under headings
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents result last api > review.md")]
pub struct ResultArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    run: String,
    /// A task's name or number
    task: Option<String>,
}

pub fn run(args: ResultArgs, session: &Session) -> Result<Exit> {
    let run = session.context()?.status(&args.run)?;
    let out = session.out;
    if let Some(task) = args.task {
        let found = TaskResult::required(run.task(&task)?)?;
        if out.json {
            out.json_only(&found);
        } else {
            out.verbatim(&found.result.unwrap_or_default());
        }
        return Ok(Exit::Success);
    }
    for damage in &run.damaged {
        out.warning(&damage.message);
    }
    let results = run.tasks.iter().map(TaskResult::of);
    if out.json {
        let results = results.collect::<Result<Vec<_>>>()?;
        out.json_only(&serde_json::json!({ "id": run.summary.id, "tasks": results }));
    } else {
        for found in results {
            print_under_heading(found?, out);
        }
    }
    if run.tasks.iter().all(|task| task.result_path.is_none()) {
        return Ok(Exit::Failure);
    }
    Ok(Exit::Success)
}

fn print_under_heading(TaskResult { task, result }: TaskResult, out: Output) {
    let gap = if task.order > 1 { "\n" } else { "" };
    let name = one_line(&task.name, 200);
    let heading = format!("{gap}## {name} ({})\n\n", task.status);
    let body = result.unwrap_or_else(|| format!("(no result) {}", task.headline()).into_bytes());
    out.verbatim(&[heading.as_bytes(), body.trim_ascii_end(), b"\n"].concat());
}
