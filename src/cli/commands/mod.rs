//! One file for each command.

use std::collections::BTreeMap;

use super::{Exit, Session};
use crate::config::document;
use crate::model::error::{Code, Error, Result};
use crate::model::limits;
use crate::model::text::quoted;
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
    Ok(if text == "-" {
        document::read_limited("stdin", std::io::stdin(), limits::PROMPT)?
    } else {
        text
    })
}

/// The values of `--arg KEY=VALUE`.
fn parse_args(pairs: &[String]) -> Result<BTreeMap<String, String>> {
    let mut values = BTreeMap::new();
    for pair in pairs {
        let malformed = || {
            Error::new(
                Code::Usage,
                format!("--arg {} has no key and value", quoted(pair)),
            )
            .hint("write `--arg KEY=VALUE`")
        };
        let (key, value) = pair
            .split_once('=')
            .filter(|(key, _)| !key.is_empty())
            .ok_or_else(malformed)?;
        if values.insert(key.to_owned(), value.to_owned()).is_some() {
            return Err(
                Error::new(Code::Usage, format!("--arg {} is given twice", quoted(key)))
                    .hint("keep one of them"),
            );
        }
    }
    Ok(values)
}
