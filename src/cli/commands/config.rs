use crate::cli::{Exit, Session, render};
use crate::config::settings::Settings;
use crate::model::error::Result;
use crate::model::text::printable;

/// Show the settings in effect, each with its source
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents config --json")]
pub struct ConfigArgs {}

pub fn run(ConfigArgs {}: ConfigArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let settings = Settings::load(context.project.root())?;
    for line in settings.warning_lines() {
        session.out.warning(&line);
    }
    let mut rows = Vec::new();
    for (key, setting) in &settings.in_effect {
        let value = printable(&setting.value.to_string());
        rows.push(vec![printable(key), value, printable(&setting.source)]);
    }
    let reply = serde_json::json!({
        "project": context.project.root(),
        "settings": settings.in_effect,
        "warnings": settings.warnings,
    });
    session
        .out
        .result(&reply, |_| render::table(&rows).join("\n"));
    Ok(Exit::Success)
}
