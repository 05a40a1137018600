use std::sync::LazyLock;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::cli::{Cli, Exit, Session};
use crate::model::error::Result;

const PROGRAM: &str = env!("CARGO_PKG_NAME");

static COMMAND_LINE: LazyLock<clap::Command> = LazyLock::new(Cli::command);

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  herdr-subagents completions bash > ~/.local/share/bash-completion/completions/herdr-subagents
  herdr-subagents completions fish > ~/.config/fish/completions/herdr-subagents.fish")]
pub struct CompletionsArgs {
    /// The shell that is to read it
    shell: Shell,
}

pub fn run(CompletionsArgs { shell }: CompletionsArgs, session: &Session) -> Result<Exit> {
    let mut script = Vec::new();
    let mut command = visible_part(&COMMAND_LINE).version(env!("CARGO_PKG_VERSION"));
    clap_complete::generate(shell, &mut command, PROGRAM, &mut script);
    // For Bash, the generator spells a dash in the program's name in two ways, and then no subcommand matches.
    let script =
        String::from_utf8_lossy(&script).replace("herdr__subcmd__subagents", "herdr__subagents");
    let reply = serde_json::json!({ "shell": shell.to_string(), "script": script });
    session.out.result(&reply, |_| script);
    Ok(Exit::Success)
}

/// The generators would offer hidden commands and flags too.
fn visible_part(command: &'static clap::Command) -> clap::Command {
    clap::Command::new(command.get_name())
        .about(command.get_about().cloned().unwrap_or_default())
        .args(command.get_arguments().filter(|arg| !arg.is_hide_set()))
        .subcommands(
            command
                .get_subcommands()
                .filter(|inner| !inner.is_hide_set())
                .map(visible_part),
        )
}
