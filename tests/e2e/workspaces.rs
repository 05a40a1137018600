//! Worktrees on a repository that somebody is working in.

mod furnishing;
mod interruptions;
mod isolation;
mod saving;

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;
use crate::support::text;

/// A command that writes, and says nothing of a worktree.
fn plain_writer(name: &str, command: &str) -> Value {
    json!({ "name": name, "command": command, "access": "write" })
}

/// A command that writes in a worktree that it asks for.
fn own_writer(name: &str, command: &str) -> Value {
    json!({ "name": name, "command": command, "access": "write", "worktree": true })
}

/// Runs tasks three at a time.
#[track_caller]
fn run_at_once(sandbox: &Sandbox, tasks: Value, code: i32) -> Value {
    sandbox.json(&["run", &sandbox.tasks(tasks), "-j", "3"], code)
}

/// Every file that any commit of the task's branch changes, beyond `main`.
fn files_in_history(sandbox: &Sandbox, task: &Value) -> Vec<String> {
    let range = format!("main..{}", text(&task["branch"]));
    let listing = sandbox.git(&["log", "--format=", "--name-only", &range]);
    let mut files: Vec<String> = listing.split_whitespace().map(str::to_owned).collect();
    files.sort();
    files.dedup();
    files
}

fn on_branch(sandbox: &Sandbox, task: &Value, file: &str) -> String {
    sandbox.git(&["show", &format!("{}:{file}", text(&task["branch"]))])
}

#[track_caller]
fn assert_no_worktrees(sandbox: &Sandbox) {
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);
    let folder = sandbox.home.join(".local/share/herdr-subagents/worktrees");
    assert_eq!(folder.read_dir().map_or(0, Iterator::count), 0);
}
