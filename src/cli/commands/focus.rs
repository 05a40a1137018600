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
    let reply = serde_json::json!({ "paneId": task.view.pane_id });
    session.out.json_only(&reply);
    Ok(Exit::Success)
}
