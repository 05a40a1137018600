//! One file for each command.

use super::{Exit, Session};
use crate::config::document;
use crate::model::error::Result;
use crate::model::limits;
use crate::ops::FoundTask;

/// Declares the commands, in the order of `--help`. Each module has `Args` and `run`.
macro_rules! commands {
    ($($(#[$attribute:meta])* $variant:ident => $module:ident),+ $(,)?) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$attribute])* $variant($module::Args)),+
        }

        impl Command {
            pub fn run(self, session: &Session) -> Result<Exit> {
                match self { $(Self::$variant(args) => $module::run(args, session)),+ }
            }
        }
    };
}

mod agents;
mod ask;
mod cancel;
mod cleanup;
mod completions;
mod config;
mod continue_task;
mod diff;
mod doctor;
mod focus;
mod history;
mod init;
mod internal;
mod logs;
mod mcp;
mod merge;
mod mission;
mod progress;
mod prompt;
mod redo;
mod report;
mod respond;
mod result;
mod resume;
mod retry;
mod run;
mod schedule;
mod schema;
mod status;
mod steer;
mod wait;
mod watch;

commands! {
    Run => run,
    Status => status,
    Watch => watch,
    History => history,
    Result => result,
    Wait => wait,
    Cancel => cancel,
    Resume => resume,
    Retry => retry,
    Respond => respond,
    Steer => steer,
    Continue => continue_task,
    Redo => redo,
    Focus => focus,
    Logs => logs,
    Prompt => prompt,
    Diff => diff,
    Merge => merge,
    Cleanup => cleanup,
    Mission => mission,
    Schedule => schedule,
    Agents => agents,
    Config => config,
    Init => init,
    Doctor => doctor,
    Schema => schema,
    Completions => completions,
    Mcp => mcp,
    Report => report,
    Ask => ask,
    Progress => progress,
    #[command(hide = true)]
    Internal => internal,
}

#[derive(clap::Args)]
struct TaskAddress {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    run: String,
    /// A task's name or number
    task: String,
}

impl TaskAddress {
    fn find(&self, session: &Session) -> Result<FoundTask> {
        session.context()?.find_task(&self.run, &self.task)
    }
}

/// A TEXT argument, where `-` stands for stdin.
fn text_or_stdin(text: String) -> Result<String> {
    Ok(if text == "-" { document::read_limited("stdin", std::io::stdin(), limits::PROMPT)? } else { text })
}
