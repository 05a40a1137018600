use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::text::{count, one_line, printable};
use crate::ops::mission::{self, MissionView};

/// List, show and close missions: runs towards one goal, with shared state
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  herdr-subagents run triage.js --mission backlog\n  herdr-subagents mission show backlog"
)]
pub struct MissionArgs {
    #[command(subcommand)]
    action: MissionCommand,
}

#[derive(clap::Subcommand)]
enum MissionCommand {
    /// List the project's missions
    #[command(after_help = "Example:\n  herdr-subagents mission list")]
    List,
    /// Show a mission's runs and state
    #[command(after_help = "Example:\n  herdr-subagents mission show backlog --json")]
    Show { name: String },
    /// Let a mission take no more runs; its state stays
    #[command(after_help = "Example:\n  herdr-subagents mission close backlog")]
    Close { name: String },
}

pub fn run(args: MissionArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let out = session.out;
    match args.action {
        MissionCommand::List => {
            let list = mission::list(&context)?;
            for damage in &list.damaged {
                out.warning(damage);
            }
            let rows: Vec<_> = list.missions.iter().map(heading).collect();
            out.result(&list, |_| {
                if rows.is_empty() {
                    "no missions".into()
                } else {
                    render::table(&rows).join("\n")
                }
            });
        }
        MissionCommand::Show { name } => out.result(&mission::show(&context, &name)?, describe),
        MissionCommand::Close { name } => out.result(&mission::close(&context, &name)?, describe),
    }
    Ok(Exit::Success)
}

fn heading(mission: &MissionView) -> Vec<String> {
    vec![
        one_line(&mission.name, 60),
        mission.status.into(),
        count(mission.runs.len(), "run"),
    ]
}

fn describe(mission: &MissionView) -> String {
    let mut lines = vec![heading(mission).join("  ")];
    let runs: Vec<_> = mission.runs.iter().map(super::history::row).collect();
    lines.extend(render::table(&runs));
    for (key, value) in &mission.state {
        lines.push(printable(&format!("{key} = {value}")));
    }
    lines.join("\n")
}
