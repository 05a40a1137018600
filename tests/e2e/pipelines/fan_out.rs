//! One task as written that stands for several: the items of a `forEach`, and rival `variants`.

mod items;
mod slots;
mod variants;

use serde_json::Value;

use crate::support::sandbox::Sandbox;
use crate::support::text;

#[track_caller]
fn task_named<'a>(run: &'a Value, name: &str) -> &'a Value {
    let tasks = run["tasks"].as_array().unwrap();
    let found = tasks.iter().find(|task| task["name"] == name);
    found.unwrap_or_else(|| panic!("there is no task {name} in {run:#}"))
}

/// The files in which the branch of the task `name` differs from `main`, one a line.
#[track_caller]
fn files_on_branch(sandbox: &Sandbox, run: &Value, name: &str) -> String {
    let branch = text(&task_named(run, name)["branch"]);
    sandbox.git(&["diff", "--name-only", "main", branch])
}

/// How many worktrees there are besides the user's checkout.
fn worktree_count(sandbox: &Sandbox) -> usize {
    sandbox.git(&["worktree", "list"]).lines().count() - 1
}
