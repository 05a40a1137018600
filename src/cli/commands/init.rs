use std::path::Path;

use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::text::{printable, shell_word};
use crate::ops::init::{InstallStatus, Installed, init};

/// Put settings, a persona, sample tasks, and Pi's skill and extension in .pi/; overwrites nothing
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents init && herdr-subagents doctor")]
pub struct InitArgs {}

pub fn run(InitArgs {}: InitArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    session.out.result(&init(&context)?, |installed| {
        render_files(installed, &context.cwd)
    });
    Ok(Exit::Success)
}

fn render_files(installed: &Installed, cwd: &Path) -> String {
    let shown = |path: &Path| printable(&path.strip_prefix(cwd).unwrap_or(path).to_string_lossy());
    let mut files = Vec::new();
    for file in &installed.files {
        let note = if file.status == InstallStatus::Kept {
            "differs from the template"
        } else {
            ""
        };
        files.push(vec![
            file.status.to_string(),
            shown(&file.path),
            note.into(),
        ]);
    }
    let sample = shell_word(&shown(&installed.sample_tasks)).to_string();
    let run_sample = format!("herdr-subagents run {sample}");
    let step = |command: &str, effect: &str| vec![format!("  {command}"), format!("# {effect}")];
    let steps = [
        step(
            "herdr-subagents doctor",
            "checks the agents and their logins",
        ),
        step(&run_sample, "reads the project"),
        step("pi", "can delegate, once you trust the project"),
    ];
    let mut lines = render::table(&files);
    lines.push("\nnext:".into());
    lines.extend(render::table(&steps));
    lines.join("\n")
}
