//! The agent programs: how each is started for an attempt, and how its transcript reads.
//!
//! A runner turns a task's model, tools and access into its program's own flags, and may write the
//! files that those flags name. Fixed facts about the built-in runners are in
//! [`crate::model::runners`]. Reminders, questions and deadlines are the wrapper's.

mod claude;
mod codex;
mod copilot;
pub mod custom;
mod gemini;
pub mod hooks;
mod opencode;
mod pi;
mod plugin;
pub mod reopen;
#[cfg(test)]
pub mod samples;
mod shared_code;
pub mod transcript;
mod user_args;
mod user_settings;
pub mod version;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;

use self::hooks::{HookTranslation, IdleAgent, WakeMethod};
use self::transcript::TranscriptLine;
use crate::model::attempt::AttemptSpec;
use crate::model::error::{Code, Error, Result};
use crate::model::runners::BuiltInRunner;
pub use crate::model::runners::Feature;
use crate::model::spec::{AgentSpec, RunnerSpec, TaskSpec};
use crate::model::text::one_line;
use crate::model::time::Time;
use crate::process::environment::Environment;
use crate::store::AttemptDir;

/// What every agent is told of our tools: their names, descriptions and parameters.
pub const CHILD_TOOLS: &str = include_str!("child-tools.json");
/// What an agent calls the MCP server of our tools.
const TOOL_SERVER: &str = "subagents";
/// A question may wait this long for its answer: a week.
pub const TOOL_TIMEOUT_SECONDS: u64 = 7 * 24 * 3600;

/// What is known of a runner without starting it.
pub trait RunnerFacts {
    /// The program's name or path.
    fn program(&self) -> &str;

    /// What to tell a user who lacks the program.
    fn install_hint(&self) -> String;

    fn supports(&self, feature: Feature) -> bool;
}

/// A built-in runner, which takes its facts from its row in the table.
trait InRunnerTable {
    const ROW: &'static BuiltInRunner;
}

impl<T: InRunnerTable> RunnerFacts for T {
    fn program(&self) -> &str {
        T::ROW.name
    }

    fn install_hint(&self) -> String {
        format!("install it with `{}`", T::ROW.install_command())
    }

    fn supports(&self, feature: Feature) -> bool {
        T::ROW.supports(feature)
    }
}

/// Adapts one agent program to the wrapper.
pub trait Runner: RunnerFacts {
    fn style(&self) -> Style;

    /// The arguments and extra environment for one attempt: data, never shell text.
    fn invocation(&self, attempt: &InvocationContext<'_>) -> Result<Invocation>;

    /// What one line of the attempt's `session.jsonl` holds.
    fn read_line(&self, line: &Value) -> TranscriptLine;

    /// False for an agent that cannot call our tools, and so must run our commands or print its result.
    fn has_our_tools(&self) -> bool {
        true
    }

    /// True if the agent posts a copy of each status report, so that its output can go straight to its pane.
    fn forwards_its_status(&self) -> bool {
        false
    }

    /// True if the agent is slow to exit while our tool server runs. The server then exits right after the report.
    fn waits_for_its_tool_server(&self) -> bool {
        false
    }

    /// True if the agent would send its model another request after its report, whatever our hook replies.
    fn goes_on_after_its_report(&self) -> bool {
        false
    }

    /// If `launcher` is a script that does nothing but start the agent's real program, returns that program.
    fn program_behind(&self, _launcher: &Path) -> Option<PathBuf> {
        None
    }

    /// Words that mark a dialog which comes before any hook.
    fn opening_dialogs(&self) -> &[&str] {
        &[]
    }

    /// The first of the arguments from the settings that would take the place of our hooks, our tools or the prompt.
    fn conflicting_argument(&self) -> Option<String> {
        None
    }

    /// `None` for an agent that looks for its messages itself, or that cannot be woken.
    fn wake_method(&self, _idle: IdleAgent<'_>) -> Option<WakeMethod> {
        None
    }

    /// True if [`hooks::approve_tool`] spares a call the agent's own dialog.
    fn takes_approvals(&self) -> bool {
        false
    }

    /// The agent's own name for the hook that it fires before a tool call.
    fn hook_before_call(&self) -> &str {
        "PreToolUse"
    }

    /// Puts one of the agent's events, which is a JSON object, in the terms of [`hooks`].
    fn translate_hook(&self, event: Value, _dir: &AttemptDir) -> HookTranslation {
        HookTranslation::of_event(event)
    }

    /// Puts our reply, or the lack of one, in the agent's terms. `event` is as the agent sent it.
    fn translate_reply(
        &self,
        _event: &Value,
        reply: Option<Value>,
        _spec: &AttemptSpec,
    ) -> Option<Value> {
        reply
    }

    /// True if a line of the agent's own transcript only repeats the conversation from before `started`.
    fn is_repeated(&self, _line: &[u8], _started: Time) -> bool {
        false
    }

    /// Changes a saved conversation so that it can go on in `cwd`.
    fn rewrite_cwd(&self, session: Vec<u8>, _cwd: &Path) -> Vec<u8> {
        session
    }
}

/// How the wrapper deals with an agent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    /// Boots idle, says when it is ready, and is then sent its prompt. Such an agent can be pre-started.
    Standby,
    /// Gets its prompt as it starts, has our tools over MCP or from a plugin, and tells its state through hooks.
    Hooked { prompt_by_hook: bool },
    /// Starts with its prompt, and can only run our commands.
    Plain,
    /// Reads its prompt on stdin, and prints its result.
    OneShot,
}

/// The attempt that an agent is to be started for.
pub struct InvocationContext<'a> {
    pub dir: &'a AttemptDir,
    pub spec: &'a AttemptSpec,
    pub agent: &'a AgentSpec,
    pub own_program: &'a Path,
    /// What the agent gets, beside the variables of its [`Invocation`].
    pub environment: &'a Environment,
    /// False for a conversation that a person has reopened, which gets no prompt and none of our tools.
    pub has_task: bool,
}

impl InvocationContext<'_> {
    /// A variable as the agent will see it, unless it is empty.
    fn variable(&self, name: &str) -> Option<String> {
        let value = self.environment.get(name).filter(|it| !it.is_empty())?;
        Some(value.to_string_lossy().into_owned())
    }

    /// The home folder in which the agent looks for the user's settings.
    fn home(&self) -> PathBuf {
        let named = self.variable("HOME").map(PathBuf::from);
        named.or_else(std::env::home_dir).unwrap_or_default()
    }

    /// What the agent should call its session, such as `03 · Review the parser`.
    fn session_name(&self) -> String {
        let title = one_line(self.spec.task.title(), 60);
        format!("{:02} · {title}", self.spec.order)
    }
}

/// How to start a runner's program.
#[derive(Default)]
pub struct Invocation {
    pub args: Vec<OsString>,
    pub env: Vec<(String, OsString)>,
    /// A file to read in place of the terminal.
    pub stdin: Option<PathBuf>,
}

impl Invocation {
    fn arg(&mut self, arg: impl Into<OsString>) {
        self.args.push(arg.into());
    }

    fn option(&mut self, name: &str, value: impl Into<OsString>) {
        self.arg(name);
        self.arg(value);
    }

    fn set_variable(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }
}

/// The adapter for a task's runner.
pub fn of(spec: &RunnerSpec) -> Box<dyn Runner + '_> {
    match spec {
        RunnerSpec::Pi => Box::new(pi::Pi),
        RunnerSpec::Claude { args } => Box::new(claude::Claude { args }),
        RunnerSpec::Codex { args } => Box::new(codex::Codex { args }),
        RunnerSpec::Copilot { args } => Box::new(copilot::Copilot { args }),
        RunnerSpec::Opencode { args } => Box::new(opencode::Opencode { args }),
        RunnerSpec::Gemini { args } => Box::new(gemini::Gemini { args }),
        RunnerSpec::Custom { command, mode, .. } => Box::new(custom::Custom {
            command,
            mode: *mode,
        }),
    }
}

/// Has an agent deny a tool call for which it would ask a person, so that it works on where nobody can answer.
pub fn refuse_instead_of_asking(spec: &mut RunnerSpec) {
    match spec {
        RunnerSpec::Claude { args } => {
            args.extend(["--permission-mode", "dontAsk"].map(String::from))
        }
        RunnerSpec::Codex { args } => {
            args.extend(["-c", "approval_policy=\"never\""].map(String::from))
        }
        _ => {}
    }
}

/// Fails if some task's agent is not installed or is too old, so that this is said once, before anything starts.
pub fn check_installed<'a>(tasks: impl Iterator<Item = &'a TaskSpec>) -> Result<()> {
    let mut checked = HashSet::new();
    for task in tasks {
        let Some(agent) = task.agent() else { continue };
        let path = match task.env.get("PATH") {
            Some(path) => Some(OsString::from(path)),
            None => std::env::var_os("PATH"),
        };
        let is_new = checked.insert((agent.runner.name(), path.clone()));
        if is_new {
            check_program(&agent.runner, path, &task.cwd)?;
        }
    }
    Ok(())
}

/// Fails if the runner's program is not on `path`, or is too old.
pub fn check_program(spec: &RunnerSpec, path: Option<OsString>, cwd: &Path) -> Result<()> {
    let program = locate(&*of(spec), path, cwd)?;
    let is_custom = matches!(spec, RunnerSpec::Custom { .. });
    match BuiltInRunner::named(spec.name()) {
        Some(row) if !is_custom => version::check(row, &program),
        _ => Ok(()),
    }
}

/// Finds a runner's program on `path`, or says how to get it.
pub fn locate(
    runner: &dyn Runner,
    path: Option<impl AsRef<std::ffi::OsStr>>,
    cwd: &Path,
) -> Result<PathBuf> {
    let program = runner.program();
    which::which_in(program, path, cwd).map_err(|_| {
        let message = format!("the agent program `{program}` is not on the PATH");
        Error::new(Code::ProgramMissing, message).hint(runner.install_hint())
    })
}
