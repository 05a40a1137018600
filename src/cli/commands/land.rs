use crate::cli::foreground::ShownRunFlags;
use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::run::RunStatus;
use crate::model::text::printable;
use crate::ops::land::{self, LandRequest};

/// Put a run's branches on one branch, a commit each, once the gate passes on them together
#[derive(clap::Args)]
#[command(after_help = "Examples:
  herdr-subagents land last --gate 'npm test'
  herdr-subagents land last parser --into feature/parser --pr")]
pub struct LandArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`; a landing means its source run
    run: String,
    /// Only these tasks' branches, even if they failed or were blocked in review
    #[arg(value_name = "TASK")]
    tasks: Vec<String>,
    /// The branch to land on, which is created if need be [default: the current one]
    #[arg(long, value_name = "BRANCH")]
    into: Option<String>,
    /// A shell line that must pass on the result [default: the landGate setting, else the tasks' gates]
    #[arg(long, value_name = "CMD")]
    gate: Option<String>,
    /// Leave out a branch that does not fit, without sending it back to its agent
    #[arg(long)]
    no_resolve: bool,
    /// Push the --into branch, and open a pull request for it with gh
    #[arg(long)]
    pr: bool,
    /// Say what would land and what conflicts; run no gate and change nothing
    #[arg(long, conflicts_with_all = ["detach", "wait"])]
    dry_run: bool,
    #[command(flatten)]
    flags: ShownRunFlags,
}

pub fn run(args: LandArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let request = LandRequest {
        tasks: args.tasks,
        into: args.into,
        gate: args.gate,
        no_resolve: args.no_resolve,
        pull_request: args.pr,
        overrides: args.flags.overrides(),
    };
    if !args.dry_run {
        let handle = land::start(&context, &args.run, &request)?;
        return args.flags.run_to_completion(handle, session.out);
    }
    let preview = land::preview(&context, &args.run, &request)?;
    session.out.result(&preview, |preview| {
        let mut lines = vec![format!(
            "A landing on {} would give:",
            printable(&preview.landing.target)
        )];
        lines.extend(render::landing_rows(&preview.landing));
        lines.extend(
            preview
                .gates
                .iter()
                .map(|gate| format!("It would be checked with: {}", printable(gate))),
        );
        if preview.gates.is_empty() {
            lines.push("Nothing would be checked, since there is no gate.".into());
        }
        lines.join("\n")
    });
    let lands_whole = preview.landing.run_status() == RunStatus::Completed;
    Ok(if lands_whole {
        Exit::Success
    } else {
        Exit::Failure
    })
}
