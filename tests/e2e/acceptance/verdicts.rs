//! A verdict is shown, and can decide the exit code.

use serde_json::{Value, json};

use crate::support::assert_contains;
use crate::support::sandbox::Sandbox;

fn judge(name: &str, verdict: &str, needs: &[&str]) -> Value {
    let prints =
        json!({ "command": ["echo", json!({ "verdict": verdict }).to_string()], "output": "json" });
    json!({ "name": name, "command": "true", "gate": prints, "needs": needs })
}

#[test]
fn a_blocked_verdict_shows_and_fails_the_command_only_when_asked() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(json!([
        judge("api", "blocked", &[]),
        judge("docs", "approved", &[])
    ]));
    let output = sandbox.cli(&["run", &file]).exits(0);
    assert_contains(&output.stderr, "⊘ api");
    let shown = output.stdout;
    assert_contains(&shown, "1 ⊘ ");
    assert_contains(&shown, "verdict: blocked");
    assert_contains(&shown, "verdict: approved");
    sandbox.cli(&["wait", "last"]).exits(0);
    let failed = sandbox
        .cli(&["wait", "last", "--fail-on", "blocked"])
        .exits(1);
    assert_contains(failed.stderr, r#"the verdict of task "api" is blocked"#);

    assert_eq!(
        sandbox.json(&["run", &file, "--fail-on", "blocked"], 1)["status"],
        "completed"
    );
    sandbox
        .cli(&["run", &file, "--fail-on", "blocked", "--detach"])
        .exits(0);
    sandbox.cli(&["wait", "last"]).exits(1);
}

#[test]
fn a_verdict_on_a_later_fix_or_a_scripts_own_replaces_it() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(json!([
        judge("first", "blocked", &[]),
        { "name": "fix", "command": "true", "access": "write", "needs": ["first"] },
        judge("second", "approved", &["fix"])
    ]));
    sandbox
        .cli(&["run", &file, "--fail-on", "blocked"])
        .exits(0);

    let mut blocked = judge("first", "blocked", &[]);
    blocked.as_object_mut().unwrap().remove("name");
    for (value, code) in [(json!({ "verdict": "approved" }), 0), (json!("done"), 1)] {
        let script = sandbox.write(
            "loop.js",
            format!("await runs.run('first', {blocked});\nreturn {value};"),
        );
        sandbox
            .cli(&["run", script.to_str().unwrap(), "--fail-on", "blocked"])
            .exits(code);
    }
}
