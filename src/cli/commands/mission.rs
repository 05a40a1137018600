use std::num::NonZeroU64;

use crate::cli::foreground::dollars;
use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::mission::MissionReceipt;
use crate::model::text::{count, one_line, printable};
use crate::model::usage::Budget;
use crate::ops::mission::{self, MissionChange, MissionView};

/// Group runs towards one objective, with a shared budget, decisions and state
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
    /// Begin a mission, or change its objective or its budget
    #[command(
        after_help = "Example:\n  herdr-subagents mission set backlog --objective 'Close the old bugs' --budget-cost 20"
    )]
    Set(SetMissionArgs),
    /// Open a decision, or settle it with an answer
    #[command(
        after_help = "Examples:\n  herdr-subagents mission decide backlog 'Drop Node 18?'\n  herdr-subagents mission decide backlog 1 'Yes, from 3.0 on'"
    )]
    Decide {
        name: String,
        /// What is to be decided, or the number of a decision
        question: String,
        /// What was decided; tasks that start from now on are told
        answer: Option<String>,
    },
    /// Keep a link as a receipt of what the mission has brought about
    #[command(
        after_help = "Example:\n  herdr-subagents mission link backlog https://example.com/releases/3.0 --title Release"
    )]
    Link {
        name: String,
        url: String,
        /// What it leads to
        #[arg(long)]
        title: Option<String>,
    },
    /// Show a mission's objective, cost, decisions, receipts, runs and state
    #[command(after_help = "Example:\n  herdr-subagents mission show backlog --json")]
    Show { name: String },
    /// Let a mission take no more runs; its state stays
    #[command(after_help = "Example:\n  herdr-subagents mission close backlog")]
    Close { name: String },
}

#[derive(clap::Args)]
struct SetMissionArgs {
    name: String,
    /// What its runs work towards; their tasks are told
    #[arg(long, value_name = "TEXT")]
    objective: Option<String>,
    /// Start no more tasks once its runs have cost this many US dollars together
    #[arg(long, value_name = "USD", value_parser = dollars)]
    budget_cost: Option<f64>,
    /// Start no more tasks once its runs have used this many tokens together
    #[arg(long, value_name = "N")]
    budget_tokens: Option<NonZeroU64>,
    /// Remove its budget
    #[arg(long, conflicts_with_all = ["budget_cost", "budget_tokens"])]
    no_budget: bool,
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
        MissionCommand::Set(args) => {
            let change = MissionChange {
                objective: args.objective,
                drops_budget: args.no_budget,
                budget: Budget {
                    tokens: args.budget_tokens.map(Into::into),
                    cost: args.budget_cost,
                },
            };
            out.result(&mission::set(&context, &args.name, &change)?, describe);
        }
        MissionCommand::Decide {
            name,
            question,
            answer,
        } => {
            let decided = mission::decide(&context, &name, &question, answer.as_deref())?;
            out.result(&decided, describe);
        }
        MissionCommand::Link { name, url, title } => {
            let receipt = MissionReceipt {
                url,
                title,
                run_id: None,
            };
            mission::add_receipt(&context.project, &name, receipt)?;
            out.result(&mission::show(&context, &name)?, describe);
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
    if let Some(objective) = &mission.objective {
        lines.push(format!("objective: {}", printable(objective)));
    }
    lines.extend(mission.usage.map(|usage| format!("used: {usage}")));
    if let Some((left, bound)) = mission.budget_left.cost.zip(mission.budget.cost) {
        lines.push(format!("budget left: ${left:.2} of ${bound:.2}"));
    }
    if let Some((left, bound)) = mission.budget_left.tokens.zip(mission.budget.tokens) {
        lines.push(format!("budget left: {left} of {bound} tokens"));
    }
    for decision in &mission.decisions {
        let number = decision.number;
        let question = one_line(&decision.question, 400);
        lines.push(match &decision.answer {
            Some(answer) => format!(
                "decision {number}, settled: {question} → {}",
                one_line(answer, 400)
            ),
            None => format!("decision {number}, open: {question}"),
        });
    }
    for receipt in &mission.receipts {
        let title = receipt.title.as_deref().unwrap_or_default();
        lines.push(one_line(&format!("receipt: {} {title}", receipt.url), 400));
    }
    let runs: Vec<_> = mission.runs.iter().map(super::history::row).collect();
    lines.extend(render::table(&runs));
    for (key, value) in &mission.state {
        lines.push(printable(&format!("{key} = {value}")));
    }
    lines.join("\n")
}
