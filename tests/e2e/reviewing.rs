//! Looking at a run's work before it is landed: `diff`, `summary` and `open`.

mod diff;
mod open;
mod summary;

use serde_json::{Value, json};

/// A command that writes in a worktree of its own.
fn writer(name: &str, command: &str) -> Value {
    json!({ "name": name, "command": command, "access": "write", "worktree": true })
}
