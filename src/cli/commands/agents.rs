use itertools::Itertools;

use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::text::{one_line, printable};
use crate::ops::setup::{PersonaList, personas};

/// List the personas, each with its source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents agents --json")]
pub struct AgentsArgs {}

pub fn run(AgentsArgs {}: AgentsArgs, session: &Session) -> Result<Exit> {
    let list = personas(&session.context()?)?;
    for problem in &list.problems {
        session.out.warning(&problem.to_string());
    }
    session.out.result(&list, render_list);
    Ok(Exit::Success)
}

/// A table with a row for each persona, and its notes on lines of their own below that.
fn render_list(list: &PersonaList) -> String {
    let mut rows = Vec::new();
    for persona in &list.agents {
        let name = console::style(one_line(&persona.name, 40)).bold();
        let thinking = persona.tuning.thinking.map(|level| level.to_string());
        let tuning = [&persona.runner, &persona.tuning.model, &thinking];
        let tuning = tuning.into_iter().flatten().join(" ");
        rows.push(vec![
            name.to_string(),
            persona.access.to_string(),
            one_line(&tuning, 60),
            printable(&persona.source),
        ]);
    }
    let note = |text: &str| format!("  {}", one_line(text, 200));
    let mut lines = Vec::new();
    for (persona, heading) in list.agents.iter().zip(render::table(&rows)) {
        lines.push(heading);
        if !persona.description.is_empty() {
            lines.push(note(&persona.description));
        }
        if !persona.aliases.is_empty() {
            lines.push(note(&format!(
                "also called: {}",
                persona.aliases.join(", ")
            )));
        }
        if !persona.ignored_fields.is_empty() {
            let fields = persona.ignored_fields.join(", ");
            lines.push(note(&format!("ignored fields: {fields}")));
        }
    }
    lines.join("\n")
}
