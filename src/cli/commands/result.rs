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
    let (run, out) = (session.context()?.status(&args.run)?, session.out);
    if let Some(task) = args.task {
        let found = TaskResult::required(run.task(&task)?)?;
        if out.json {
            out.result(&found, |_| String::new())
        } else {
            out.verbatim(&found.result.unwrap_or_default())
        }
        return Ok(Exit::Success);
    }
    run.damaged
        .iter()
        .for_each(|damage| out.warning(&damage.message));
    let results = run.tasks.iter().map(TaskResult::of);
    if out.json {
        out.result(
            &serde_json::json!({ "id": run.summary.id, "tasks": results.collect::<Result<Vec<_>>>()? }),
            |_| String::new(),
        );
    } else {
        for found in results {
            let TaskResult { task, result } = found?;
            let body =
                result.unwrap_or_else(|| format!("(no result) {}", task.headline()).into_bytes());
            let gap = if task.order > 1 { "\n" } else { "" };
            out.verbatim(
                &[
                    format!(
                        "{gap}## {} ({})\n\n",
                        one_line(&task.name, 200),
                        task.status
                    )
                    .as_bytes(),
                    body.trim_ascii_end(),
                    b"\n",
                ]
                .concat(),
            );
        }
    }
    Ok(if run.tasks.iter().any(|task| task.result_path.is_some()) {
        Exit::Success
    } else {
        Exit::Failure
    })
}
