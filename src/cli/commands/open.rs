use super::TaskAddress;
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::model::text::printable;
use crate::ops::open::{self, OpenMode, Opened};

/// Talk to a settled task's agent again, in its conversation and its worktree
#[derive(clap::Args)]
#[command(
    after_help = "It opens a new pane, or outside Herdr and tmux uses this terminal. \
                  When you leave, changes are saved to the task's branch.\n\n\
                  Examples:\n  herdr-subagents open last parser\n  herdr-subagents open last parser --shell"
)]
pub struct OpenArgs {
    #[command(flatten)]
    address: TaskAddress,
    /// Start your shell there instead, with the task's variables and a port
    #[arg(long)]
    shell: bool,
}

pub fn run(args: OpenArgs, session: &Session) -> Result<Exit> {
    let mode = if args.shell {
        OpenMode::Shell
    } else {
        OpenMode::Agent
    };
    let task = args.address.find(session)?;
    let request = open::prepare(&session.context()?, &task, mode)?;
    let opened = request.open(&|line| session.out.progress(&printable(line)))?;
    if let Opened::Left(outcome) = &opened {
        for warning in &outcome.warnings {
            session.out.warning(warning);
        }
    }
    session.out.result(&opened, |opened| {
        printable(&opened.describe(task.view.title()))
    });
    Ok(Exit::Success)
}
