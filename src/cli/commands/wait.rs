use crate::cli::{Exit, Session, foreground};
use crate::model::error::Result;
use crate::model::run::FailOn;
use crate::model::time::Millis;
use crate::ops::wait::WaitOptions;
use crate::store::Tracker;

/// Wait until a run ends, or until a task needs you (exit 4)
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents wait last --timeout 5m --json")]
pub struct WaitArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    run: String,
    /// Give up waiting after this long; the run goes on
    #[arg(long, value_name = "D")]
    timeout: Option<Millis>,
    /// Exit with 1 if the run ends with a verdict of `blocked`
    #[arg(long, value_name = "VERDICT")]
    fail_on: Option<FailOn>,
    /// Also return when a task has been silent for longer than the stalledWarningSeconds setting
    #[arg(long)]
    on_stall: bool,
}

pub fn run(args: WaitArgs, session: &Session) -> Result<Exit> {
    let dir = session.context()?.project.find_run(&args.run)?;
    let options = WaitOptions {
        timeout: args.timeout,
        returns_on_stall: args.on_stall,
        ..WaitOptions::default()
    };
    let exit = foreground::follow_to_completion(Tracker::open(&dir)?, options, session.out)?;
    foreground::apply_fail_on(exit, &dir, args.fail_on, session.out)
}
