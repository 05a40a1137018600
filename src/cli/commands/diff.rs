use super::TaskAddress;
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::ops::results::diff;

/// Show the change in a task's worktree, as a patch
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents diff last parser")]
pub struct DiffArgs {
    #[command(flatten)]
    address: TaskAddress,
}

pub fn run(args: DiffArgs, session: &Session) -> Result<Exit> {
    let task = args.address.find(session)?;
    let patch = diff(&task)?;
    let text = String::from_utf8_lossy(&patch);
    if session.out.json || console::colors_enabled() {
        let reply = serde_json::json!({ "branch": task.view.branch, "changedFiles": task.view.changed_files, "diff": text });
        session.out.result(&reply, |_| {
            crate::model::text::printable(&text)
                .lines()
                .map(colour)
                .collect()
        });
    } else {
        session.out.verbatim(&patch);
    }
    Ok(Exit::Success)
}

fn colour(line: &str) -> String {
    let plain = console::style(line);
    let styled = match line.chars().next() {
        Some('+') => plain.green(),
        Some('-') => plain.red(),
        Some('@') => plain.cyan(),
        Some(' ') => plain,
        _ => plain.bold(),
    };
    format!("{styled}\n")
}
