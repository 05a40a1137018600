//! The agent programs: how each is started, and how its transcript reads. Policy is not here.

mod pi;
pub mod transcript;

use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use self::transcript::Record;
use crate::model::attempt::AttemptSpec;
use crate::model::error::{Code, Error, Result};
use crate::model::spec::{AgentSpec, RunnerSpec, TaskSpec};
use crate::model::words::words;
use crate::store::AttemptDir;

words! {
    /// What a task may ask of its runner, named as in task files and personas.
    Feature {
        Model = "model", Thinking = "thinking", ReadAccess = "access: read", Tools = "tools", ExcludeTools = "excludeTools",
        Skills = "skills", Extensions = "extensions", Steering = "steer", Continuing = "continue", Forking = "context: fork",
    }
}

pub trait Runner {
    fn program(&self) -> &str;

    fn install_hint(&self) -> String;

    fn supports(&self, feature: Feature) -> bool;

    fn style(&self) -> Style;

    /// The arguments and extra environment for one attempt: data, never shell text.
    fn invocation(&self, attempt: &Launch<'_>) -> Result<Invocation>;

    /// What one line of the attempt's `session.jsonl` holds.
    fn read_line(&self, line: &serde_json::Value) -> Record;

    /// A saved conversation, made fit to go on in `cwd`.
    fn rehome(&self, session: Vec<u8>, _cwd: &Path) -> Vec<u8> {
        session
    }
}

/// How the wrapper deals with an agent.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Style {
    /// Boots idle, says when it is ready, and is then sent its prompt. Such an agent can be pre-started.
    Standby,
}

pub struct Launch<'a> {
    pub dir: &'a AttemptDir,
    pub spec: &'a AttemptSpec,
    pub agent: &'a AgentSpec,
}

#[derive(Default)]
pub struct Invocation {
    pub args: Vec<OsString>,
    pub env: Vec<(String, OsString)>,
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
    }
}

/// A missing agent is found out before anything starts, and not once for each task.
pub fn check_installed<'a>(tasks: impl Iterator<Item = &'a TaskSpec>) -> Result<()> {
    let mut checked = HashSet::new();
    for task in tasks {
        let path = task.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        if let Some(agent) = task.agent().filter(|agent| checked.insert((agent.runner.name(), path.clone())))
        {
            locate(&*of(&agent.runner), path, &task.cwd)?;
        }
    }
    Ok(())
}

/// Finds a runner's program on `path`, or says how to get it.
pub fn locate(runner: &dyn Runner, path: Option<impl AsRef<std::ffi::OsStr>>, cwd: &Path) -> Result<PathBuf> {
    which::which_in(runner.program(), path, cwd).map_err(|_| {
        Error::new(
            Code::ProgramMissing,
            format!("the agent program `{}` is not on the PATH", runner.program()),
        )
        .hint(runner.install_hint())
    })
}
