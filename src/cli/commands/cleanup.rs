use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::model::text::{count, printable};
use crate::model::time::Millis;
use crate::ops::cleanup::{remove_older, remove_runs};

/// Delete settled runs, with their worktrees and branches
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  herdr-subagents cleanup 3f2a last\n  herdr-subagents cleanup --older-than 30d"
)]
#[command(group = clap::ArgGroup::new("which").required(true))]
pub struct CleanupArgs {
    /// Each a run's id, a unique prefix of it, its folder name, or `last`
    #[arg(value_name = "RUN", group = "which")]
    runs: Vec<String>,
    /// Every run that ended at least this long ago
    #[arg(long, value_name = "D", group = "which")]
    older_than: Option<Millis>,
    /// Drop unmerged branches and damaged records too
    #[arg(long)]
    force: bool,
}

pub fn run(args: CleanupArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let cleanup = match args.older_than {
        Some(age) => remove_older(&context, age, args.force)?,
        None => remove_runs(&context, &args.runs, args.force)?,
    };
    for warning in &cleanup.warnings {
        session.out.warning(warning);
    }
    session.out.result(&cleanup, |cleanup| {
        let kept = cleanup
            .kept
            .iter()
            .map(|kept| format!("\nkept: {}", printable(&kept.reason)));
        format!(
            "removed {}{}",
            count(cleanup.removed.len(), "run"),
            kept.collect::<String>()
        )
    });
    Ok(Exit::Success)
}
