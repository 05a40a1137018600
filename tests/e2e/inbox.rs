//! All projects in one place: history, ids from anywhere, a run's events, and being told when something happens.

mod events;
mod history;
mod notify;

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;

/// A task that asks `question`, and prints the answer.
pub fn asking_task(name: &str, question: &str) -> Value {
    json!({ "name": name, "command": format!(r#""$HERDR_SUBAGENTS_BIN" ask '{question}'"#) })
}

/// Moves the sandbox's user to a new repository called `name`, and returns the folder that they leave.
pub fn move_to_new_project(sandbox: &mut Sandbox, name: &str) -> PathBuf {
    let project = sandbox.root().join(name);
    std::fs::create_dir(&project).unwrap();
    let former = std::mem::replace(&mut sandbox.project, project);
    sandbox.git(&["init", "--quiet"]);
    sandbox.commit("README.md", name);
    former
}
