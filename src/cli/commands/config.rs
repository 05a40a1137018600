use crate::cli::{Exit, Session, render};
use crate::config::settings::{InEffect, Settings};
use crate::model::error::Result;
use crate::model::text::printable;

/// Show the settings in effect, each with its source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents config --json")]
pub struct ConfigArgs {}

pub fn run(ConfigArgs {}: ConfigArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let settings = Settings::load(context.project.root())?;
    settings.warnings.iter().for_each(|warning| {
        session.out.warning(&format!(
            "{warning}, which is ignored. {}",
            warning.hint.clone().unwrap_or_default()
        ))
    });
    let row = |(key, setting): (&String, &InEffect)| {
        [key, &setting.value.to_string(), &setting.source]
            .map(|cell| printable(cell))
            .to_vec()
    };
    let reply = serde_json::json!({
        "project": context.project.root(),
        "settings": settings.in_effect,
        "warnings": settings.warnings,
    });
    session.out.result(&reply, |_| {
        render::table(&settings.in_effect.iter().map(row).collect::<Vec<_>>()).join("\n")
    });
    Ok(Exit::Success)
}
