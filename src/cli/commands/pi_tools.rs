use std::path::PathBuf;

use serde_json::{Value, json};

use crate::cli::{Exit, Session};
use crate::config::document;
use crate::model::error::{Error, Problem, Result};
use crate::model::limits;
use crate::model::run::Parent;
use crate::model::time::Millis;
use crate::ops::tools::{Toolset, pi};

/// Pi puts no limit on a call, and the user can end one with Esc.
const LONGEST_WAIT: Millis = Millis::seconds(3600);

/// For the Pi extension: print its tools as JSON, or call one with JSON arguments on stdin
///
/// Installed copies of the extension depend on this command, so it may gain things, and must not change.
#[derive(clap::Args)]
pub struct PiToolsArgs {
    /// The tool to call
    tool: Option<String>,
    /// The parent's model, which children inherit
    #[arg(long, requires = "tool")]
    parent_model: Option<String>,
    /// The parent's session file, which children may fork
    #[arg(long, requires = "tool")]
    parent_session: Option<PathBuf>,
}

pub fn run(args: PiToolsArgs, session: &Session) -> Result<Exit> {
    let reply = match &args.tool {
        None => json!({ "tools": pi::tools() }),
        Some(tool) => {
            let toolset = Toolset {
                context: &session.context()?,
                parent: &Parent {
                    model: args.parent_model,
                    session: args.parent_session,
                },
                longest_wait: LONGEST_WAIT,
                is_abandoned: &|| false,
            };
            json!(pi::call(&toolset, tool, arguments_from_stdin()?)?)
        }
    };
    session.out.result(&reply, Value::to_string);
    Ok(Exit::Success)
}

fn arguments_from_stdin() -> Result<Value> {
    let text = document::read_limited("stdin", std::io::stdin(), limits::TASK_FILE)?;
    serde_json::from_str(&text)
        .map_err(|fault| Error::from(Problem::new("stdin", None, fault.to_string())))
}
