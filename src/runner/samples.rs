//! An attempt for unit tests to adjust.

use serde_json::json;

use super::{Invocation, InvocationContext};
use crate::model::attempt::AttemptSpec;
use crate::model::error::Result;
use crate::model::spec::{AgentSpec, RunnerSpec};
use crate::process::environment::Environment;
use crate::store::AttemptDir;

/// A reader named `look`, with nothing set that a task may leave out.
pub fn attempt_spec(runner: RunnerSpec) -> AttemptSpec {
    let agent = json!({
        "prompt": "Look around.", "persona": "explorer", "personaPrompt": "", "runner": runner,
        "fallbackModels": [], "forks": false, "excludeTools": [], "extensions": [],
    });
    let task = json!({
        "name": "look", "work": { "agent": agent }, "access": "read", "cwd": "/project",
        "checkout": "/project", "env": {}, "templated": false, "retries": 0, "needs": [],
    });
    let spec = json!({
        "id": "attempt", "number": 1, "preparedAt": "2026-01-01T00:00:00Z", "runId": "run",
        "order": 1, "project": "/project", "task": task, "note": "", "briefed": false,
        "sessionOffset": 0, "keepPane": false, "depth": 1,
        "patience": { "launch": 30_000, "abortGrace": 30_000, "silence": 300_000 },
        "ceilings": { "maxAccess": "write", "maxThinking": "max", "maxDepth": 1 },
    });
    serde_json::from_value(spec).unwrap()
}

/// A sample attempt with its prompts in a temporary folder.
pub struct SampleAttempt {
    pub spec: AttemptSpec,
    pub dir: AttemptDir,
    /// Its HOME is a folder inside the attempt's.
    pub environment: Environment,
    _folder: tempfile::TempDir,
}

impl SampleAttempt {
    pub fn new(runner: RunnerSpec) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let dir = AttemptDir::at(folder.path().to_owned());
        dir.create().unwrap();
        std::fs::write(dir.prompt_path(), "Look around.").unwrap();
        std::fs::write(dir.system_prompt_path(), "Be brief.").unwrap();
        let mut environment = Environment::default();
        environment.set("HOME", dir.path().join("home"));
        Self {
            environment,
            spec: attempt_spec(runner),
            dir,
            _folder: folder,
        }
    }

    pub fn agent(&mut self) -> &mut AgentSpec {
        self.spec.task.agent_mut().unwrap()
    }

    pub fn context(&self) -> InvocationContext<'_> {
        InvocationContext {
            dir: &self.dir,
            spec: &self.spec,
            agent: self.spec.task.agent().unwrap(),
            own_program: std::path::Path::new("/bin/herdr-subagents"),
            environment: &self.environment,
            has_task: true,
        }
    }

    pub fn invocation(&self) -> Invocation {
        self.try_invocation().unwrap()
    }

    pub fn try_invocation(&self) -> Result<Invocation> {
        let context = self.context();
        super::of(&context.agent.runner).invocation(&context)
    }

    /// Writes a file of the user's, at `path` from their home folder.
    pub fn write_home(&self, path: &str, text: &str) {
        let path = self.context().home().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}

impl Invocation {
    /// The argument that follows the first `option`.
    pub fn value_of(&self, option: &str) -> Option<&str> {
        let position = self.args.iter().position(|arg| arg == option)?;
        self.args.get(position + 1)?.to_str()
    }
}
