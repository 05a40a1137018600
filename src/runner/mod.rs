//! The agent programs: how each is started, and how its transcript reads. Policy is not here.

mod claude;
mod codex;
mod custom;
pub mod hooks;
mod pi;
pub mod transcript;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

pub use self::custom::PLACEHOLDERS;
use self::transcript::Record;
use crate::model::attempt::AttemptSpec;
use crate::model::error::{Code, Error, Result};
use crate::model::spec::{AgentSpec, RunnerSpec, TaskSpec, Thinking};
use crate::model::time::Time;
use crate::store::AttemptDir;

/// What every agent is told of our tools: their names, descriptions and parameters.
pub const CHILD_TOOLS: &str = include_str!("child-tools.json");
/// What Claude Code and Codex call the server of our tools.
const TOOL_SERVER: &str = "subagents";
/// A question may wait this long for its answer: a week.
const TOOL_TIMEOUT_SECONDS: u64 = 7 * 24 * 3600;

/// What a task may ask of its runner.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Feature {
    Model,
    Thinking(Thinking),
    Tools,
    Skills,
    Extensions,
    Steering,
    Continuing,
    Forking,
}

pub trait Runner {
    fn program(&self) -> &str;

    fn install_hint(&self) -> String;

    fn supports(&self, feature: Feature) -> bool;

    fn style(&self) -> Style;

    /// The arguments and extra environment for one attempt: data, never shell text.
    fn invocation(&self, attempt: &InvocationContext<'_>) -> Result<Invocation>;

    /// What one line of the attempt's `session.jsonl` holds.
    fn read_line(&self, line: &serde_json::Value) -> Record;

    /// Words that mark a dialog which comes before any hook.
    fn opening_dialogs(&self) -> &[&str] {
        &[]
    }

    /// Whether a line of the agent's own transcript is from before an attempt that `started` then.
    fn is_repeated(&self, _line: &[u8], _started: Time) -> bool {
        false
    }

    /// A saved conversation, made fit to go on in `cwd`.
    fn rewrite_cwd(&self, session: Vec<u8>, _cwd: &Path) -> Vec<u8> {
        session
    }
}

/// How the wrapper deals with an agent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    /// Boots idle, says when it is ready, and is then sent its prompt. Such an agent can be pre-started.
    Standby,
    /// Starts with its prompt, gets our tools over MCP, and tells its state through hooks.
    Hooked { prompt_by_hook: bool },
    /// Starts with its prompt, and can only run our commands.
    Plain,
    /// Reads its prompt on stdin, and prints its result.
    OneShot,
}

pub struct InvocationContext<'a> {
    pub dir: &'a AttemptDir,
    pub spec: &'a AttemptSpec,
    pub agent: &'a AgentSpec,
    pub own_program: &'a Path,
}

#[derive(Default)]
pub struct Invocation {
    pub args: Vec<OsString>,
    pub env: Vec<(String, OsString)>,
    /// A file to read in place of the terminal.
    pub stdin: Option<PathBuf>,
}

impl Invocation {
    fn flag(&mut self, name: &str) {
        self.args.push(name.into());
    }

    fn option(&mut self, name: &str, value: impl Into<OsString>) {
        self.args.extend([name.into(), value.into()]);
    }
}

pub fn of(spec: &RunnerSpec) -> Box<dyn Runner + '_> {
    match spec {
        RunnerSpec::Pi => Box::new(pi::Pi),
        RunnerSpec::Claude { args } => Box::new(claude::Claude { args }),
        RunnerSpec::Codex { args } => Box::new(codex::Codex { args }),
        RunnerSpec::Custom { command, mode, .. } => Box::new(custom::Custom {
            command,
            mode: *mode,
        }),
    }
}

/// A missing agent is found out before anything starts, and not once for each task.
pub fn check_installed<'a>(tasks: impl Iterator<Item = &'a TaskSpec>) -> Result<()> {
    let mut checked = HashSet::new();
    for task in tasks {
        let path = task
            .env
            .get("PATH")
            .map(Into::into)
            .or_else(|| std::env::var_os("PATH"));
        if let Some(agent) = task
            .agent()
            .filter(|agent| checked.insert((agent.runner.name(), path.clone())))
        {
            locate(&*of(&agent.runner), path, &task.cwd)?;
        }
    }
    Ok(())
}

/// Finds a runner's program on `path`, or says how to get it.
pub fn locate(
    runner: &dyn Runner,
    path: Option<impl AsRef<std::ffi::OsStr>>,
    cwd: &Path,
) -> Result<PathBuf> {
    which::which_in(runner.program(), path, cwd).map_err(|_| {
        Error::new(
            Code::ProgramMissing,
            format!(
                "the agent program `{}` is not on the PATH",
                runner.program()
            ),
        )
        .hint(runner.install_hint())
    })
}
