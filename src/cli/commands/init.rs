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
    let files = installed.files.iter().map(|file| {
        let note = if file.status == InstallStatus::Kept {
            "differs from the template"
        } else {
            ""
        };
        vec![file.status.to_string(), shown(&file.path), note.into()]
    });
    let steps = [
        (
            "herdr-subagents doctor".into(),
            "checks the agents and their logins",
        ),
        (
            format!(
                "herdr-subagents run {}",
                shell_word(&shown(&installed.sample_tasks))
            ),
            "reads the project",
        ),
        ("pi".into(), "can delegate, once you trust the project"),
    ];
    let steps = steps.map(|(command, effect)| vec![format!("  {command}"), format!("# {effect}")]);
    [
        render::table(&files.collect::<Vec<_>>()),
        vec!["\nnext:".into()],
        render::table(&steps),
    ]
    .concat()
    .join("\n")
}
