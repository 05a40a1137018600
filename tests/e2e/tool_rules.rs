//! Real agents try what their tasks' guards forbid: tool calls, spending, and waiting for a person.

mod permission;
mod refusals;
mod spending;
mod tool_limits;
mod unattended;

use serde_json::{Value, json};

use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, with};
use crate::support::text;

const RUNNERS: [&str; 3] = ["pi", "claude", "codex"];

/// A user whose own settings allow every command, so that only the task's rules can refuse one.
fn permissive_user() -> Sandbox {
    let sandbox = Sandbox::with_agents(true);
    let settings = json!({ "permissions": { "allow": ["Bash"] } });
    sandbox.write_home(".claude/settings.json", settings.to_string());
    sandbox
}

/// A writer whose model follows the script `MARK`.
fn task(runner: &str, fields: Value) -> Value {
    with(json!({ "runner": runner, "prompt": "MARK" }), fields)
}

fn report() -> Step {
    Step::report("ok", "ok")
}

/// The reason of each `refused` event of the newest run.
fn refusals(sandbox: &Sandbox) -> Vec<String> {
    let runs = sandbox.project.join(".pi/herdr-subagents/runs");
    let folders = std::fs::read_dir(runs).unwrap().flatten();
    let files = folders.map(|run| run.path().join("events.jsonl"));
    let newest = files.filter(|file| file.exists()).max().unwrap();
    let mut reasons = Vec::new();
    for line in sandbox.read(newest).lines() {
        let event: Value = serde_json::from_str(line).unwrap();
        if event["event"] == "refused" {
            reasons.push(text(&event["reason"]).to_owned());
        }
    }
    reasons
}

/// Those of `names` that exist in the project.
fn existing<'a>(sandbox: &Sandbox, names: &[&'a str]) -> Vec<&'a str> {
    let exists = |name: &&str| sandbox.project.join(name).exists();
    names.iter().copied().filter(exists).collect()
}
