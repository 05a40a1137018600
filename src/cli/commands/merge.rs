use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::text::printable;
use crate::ops::merge::{BranchMerge, merge};

/// Merge a run's branches into the current one, in order; stop at a conflict
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  herdr-subagents merge last --dry-run\n  herdr-subagents merge last parser"
)]
pub struct MergeArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    run: String,
    /// Only these tasks' branches, even if they failed or were blocked in review
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    /// Say what would happen, conflicts included, and change nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: MergeArgs, session: &Session) -> Result<Exit> {
    let merges = merge(&session.context()?, &args.run, &args.tasks, args.dry_run)?;
    session.out.result(&merges, |merges| {
        render::table(&merges.branches.iter().map(row).collect::<Vec<_>>()).join("\n")
    });
    if let Some(stuck) = merges
        .branches
        .iter()
        .find(|merge| !merge.conflicts.is_empty() && !args.dry_run)
    {
        let advice = format!(
            "`land` sends it back to its agent; or resolve it with `git merge {}`, then merge again.",
            stuck.branch
        );
        session.out.progress(&format!(
            "Your checkout is as it was before that branch. {advice}"
        ));
    }
    Ok(if !merges.succeeded() {
        Exit::Failure
    } else {
        Exit::Success
    })
}

fn row(merge: &BranchMerge) -> Vec<String> {
    let conflicts: Vec<_> = merge
        .conflicts
        .iter()
        .map(|path| path.display().to_string())
        .collect();
    vec![
        merge.status.to_string().replace('_', " "),
        merge.branch.clone(),
        printable(&merge.reason.clone().unwrap_or(conflicts.join(", "))),
    ]
}
