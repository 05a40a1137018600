//! Guards that could not hold are refused before anything starts.

use serde_json::json;

use super::task;
use crate::support::assert_contains;
use crate::support::sandbox::Sandbox;

#[test]
fn a_guard_that_would_not_hold_is_refused_with_its_reason() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "runners": { "own": { "command": ["cat"], "mode": "one-shot" } } }));
    let rule = |runner, key: &str, action| task(runner, json!({ "permission": { key: action } }));
    let budget = |budget| task("pi", json!({ "toolBudget": budget }));
    for (task, reason) in [
        (
            task("claude", json!({ "maxCost": 1 })),
            "gives no cost while it works",
        ),
        (
            task("codex", json!({ "maxCost": 1 })),
            "gives no cost while it works",
        ),
        (task("own", json!({ "maxTokens": 9 })), "gives no tokens"),
        (
            task("own", json!({ "toolTimeout": 9 })),
            "does not ask before its tool calls",
        ),
        (task("pi", json!({ "maxCost": 0 })), "maxCost of zero"),
        (json!({ "command": "true", "maxTokens": 9 }), "is a command"),
        (rule("own", "bash", "deny"), "cannot be enforced"),
        (rule("codex", "web_search", "ask"), "cannot hold"),
        (rule("pi", "bsah", "deny"), r#"did you mean "bash"?"#),
        (rule("pi", "bash", "never"), "allow, ask, deny"),
        (rule("pi", "bash(git push", "deny"), "is not a tool's name"),
        (rule("pi", "bash(curl * | sh)", "deny"), "several commands"),
        (
            rule("pi", "edit(*.env)", "deny"),
            "only bash takes a pattern",
        ),
        (rule("pi", "subagent_report", "deny"), "our own tools"),
        (budget(json!({ "soft": 3 })), r#"lacks "hard""#),
        (budget(json!({ "soft": 3, "hard": 2 })), "from 1 to"),
        (
            budget(json!({ "hard": 2, "block": ["raed"] })),
            r#"did you mean "read"?"#,
        ),
    ] {
        assert_contains(
            sandbox.cli(&["run", &sandbox.tasks(task)]).exits(2).stderr,
            reason,
        );
    }
    assert!(sandbox.model.all_requests().is_empty());
}

#[test]
fn a_rule_for_what_may_be_no_tool_gets_a_notice() {
    let sandbox = Sandbox::new();
    let permission = json!({ "rm": "deny", "WebFetch": "deny", "mcp__docs": "ask" });
    let tasks = sandbox.tasks(task("pi", json!({ "permission": permission })));
    let said = sandbox.cli(&["run", &tasks, "--dry-run"]).exits(0).stderr;
    assert_contains(&said, r#""rm" is none of the usual tools"#);
    assert_eq!(said.matches("usual tools").count(), 1, "{said}");
}

#[test]
fn a_command_passes_over_such_defaults_and_any_runner_can_have_a_timeout() {
    let sandbox = Sandbox::new();
    sandbox.settings(json!({ "runners": { "own": { "command": ["cat"], "mode": "one-shot" } } }));
    let defaults = json!({ "maxCost": 1, "permission": { "bash": "deny" } });
    sandbox.run(
        json!({ "defaults": defaults, "tasks": [{ "command": "true" }] }),
        0,
    );
    sandbox.run(task("own", json!({ "timeout": "5m" })), 0);
}
