use super::TaskAddress;
use crate::cli::{Exit, Session};
use crate::model::error::Result;

/// Go to a task's pane
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  herdr-subagents focus last api\n\nIn a Pi child, /parent or Alt+P goes back."
)]
pub struct FocusArgs {
    #[command(flatten)]
    address: TaskAddress,
}

pub fn run(args: FocusArgs, session: &Session) -> Result<Exit> {
    let task = args.address.find(session)?;
    task.focus()?;
    session
        .out
        .result(&serde_json::json!({ "paneId": task.view.pane_id }), |_| {
            String::new()
        });
    Ok(Exit::Success)
}
