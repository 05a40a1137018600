use crate::cli::{Exit, Session, foreground};
use crate::model::error::Result;
use crate::ops::cancel::{abandon, cancel};

/// Stop a run or one task, and return once its processes are gone
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  herdr-subagents cancel\n  herdr-subagents cancel 3f2a tests")]
pub struct CancelArgs {
    /// A run's id or a unique prefix of it, its label, or `last` [default: the only live run]
    run: Option<String>,
    /// Only this task, by name or number
    task: Option<String>,
    /// Give up a task whose machine is out of reach, although it may still be running there
    #[arg(long)]
    abandon: bool,
}

pub fn run(args: CancelArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let dir = context.project.find_run_or_only_live(args.run.as_deref())?;
    let stop = if args.abandon { abandon } else { cancel };
    let run = stop(&context, dir.name(), args.task.as_deref())?;
    foreground::show(&run, session.out);
    Ok(Exit::Success)
}
