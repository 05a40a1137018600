use crate::cli::{Exit, Session};
use crate::mcp::parent;
use crate::model::error::Result;
use crate::model::time::Millis;

/// Serve the tools of a parent agent over MCP, on stdin and stdout
#[derive(clap::Args)]
#[command(after_help = "Examples:
  claude mcp add subagents -- herdr-subagents mcp
  codex mcp add subagents -- herdr-subagents mcp

Codex passes a server only the variables in its env_vars setting: name the multiplexer's, and your children's keys.")]
pub struct McpArgs {
    /// The longest that one call waits for a run; keep it under the client's own timeout
    #[arg(long, value_name = "D", default_value = "50s")]
    max_wait: Millis,
    /// Refuse every command that the agent supplies, through any tool; saved workflows may still run theirs
    #[arg(long)]
    no_commands: bool,
}

pub fn run(args: McpArgs, session: &Session) -> Result<Exit> {
    let mut context = session.context()?;
    context.no_commands = args.no_commands;
    // Some clients start their servers in a folder of their own, which is no place for the tasks.
    if session.project.is_some() && !context.cwd.starts_with(context.project.root()) {
        context.cwd = context.project.root().to_owned();
    }
    parent::serve(context, args.max_wait)?;
    Ok(Exit::Success)
}
