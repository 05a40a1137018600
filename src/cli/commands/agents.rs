use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::text::{one_line, printable};
use crate::ops::setup::{PersonaList, personas};

/// List the personas, each with its source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents agents --json")]
pub struct AgentsArgs {}

pub fn run(AgentsArgs {}: AgentsArgs, session: &Session) -> Result<Exit> {
    let roster = personas(&session.context()?)?;
    roster
        .problems
        .iter()
        .for_each(|problem| session.out.warning(&problem.to_string()));
    session.out.result(&roster, render_roster);
    Ok(Exit::Success)
}

fn render_roster(roster: &PersonaList) -> String {
    let rows = roster.agents.iter().map(|persona| {
        let tuning = [
            persona.runner.clone(),
            persona.tuning.model.clone(),
            persona.tuning.thinking.map(|level| level.to_string()),
        ];
        let tuning = tuning.into_iter().flatten().collect::<Vec<_>>().join(" ");
        vec![
            console::style(one_line(&persona.name, 40))
                .bold()
                .to_string(),
            persona.access.to_string(),
            one_line(&tuning, 60),
            printable(&persona.source),
        ]
    });
    let entries = roster
        .agents
        .iter()
        .zip(render::table(&rows.collect::<Vec<_>>()))
        .map(|(persona, heading)| {
            let ignored = (!persona.ignored_fields.is_empty())
                .then(|| format!("ignored fields: {}", persona.ignored_fields.join(", ")));
            let notes = [Some(persona.description.clone()), ignored]
                .into_iter()
                .flatten()
                .filter(|note| !note.is_empty());
            notes.fold(heading, |entry, note| {
                format!("{entry}\n  {}", one_line(&note, 200))
            })
        });
    entries.collect::<Vec<_>>().join("\n")
}
