//! `--wait-for-limits`.

use serde_json::json;

use super::kill_supervisor;
use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column};
use crate::support::{assert_contains, text};

const LIMIT: &str = "Rate limit reached for requests";

#[test]
fn a_limit_holds_the_providers_tasks_and_their_conversations_go_on() {
    let sandbox = Sandbox::with_agents(true);
    for runner in ["pi", "claude", "codex"] {
        let marker = format!("FIRST-{runner}");
        let steps = [
            Step::bash("echo EARLIER-WORK"),
            Step::error(429, LIMIT),
            Step::report("ok", "ok"),
        ];
        sandbox.model.script(&marker, steps);
        let file = sandbox.tasks(json!({ "prompt": marker, "runner": runner }));
        let run = sandbox.json(&["run", &file, "--wait-for-limits", "1h"], 0);
        assert_eq!(run["tasks"][0]["attempts"], 2, "{runner}");
        assert!(
            sandbox
                .wait_for_request(&marker, 3)
                .mentions("EARLIER-WORK")
        );
    }
}

#[test]
fn the_hold_spares_the_queue_and_other_work_and_outlasts_a_crash() {
    let sandbox = Sandbox::new();
    let limited = Step::error(429, format!("{LIMIT}. Try again in 50 minutes."));
    sandbox.model.script("FIRST", [limited]);
    let tasks = json!([{ "prompt": "FIRST" }, { "prompt": "SECOND" }, { "command": "true" }]);
    sandbox.detach(tasks, &["--wait-for-limits", "1h", "--read-only"]);
    sandbox.wait_for_status(2, "completed");
    kill_supervisor(&sandbox);
    sandbox.json(&["resume", "last", "--detach"], 0);
    // The added task comes after the held ones, so they have been passed over once it has completed.
    sandbox.json(
        &["add", "last", &sandbox.tasks(json!({ "command": "true" }))],
        0,
    );
    sandbox.wait_for_status(3, "completed");

    let run = sandbox.status();
    assert_eq!(column(&run, "attempts"), json!([1, 0, 1, 1]));
    assert_eq!(run["providerLimits"][0]["provider"], "scripted");
    assert_contains(sandbox.cli(&["status"]).stdout, LIMIT);
    assert_eq!(sandbox.model.all_requests().len(), 1);
}

#[test]
fn a_limit_that_outlasts_the_wait_fails_its_task_and_other_errors_do_not_wait() {
    let sandbox = Sandbox::new();
    sandbox
        .model
        .script("BROKE", [Step::error(402, "no credit")]);
    sandbox
        .model
        .script("LIMITED", vec![Step::error(429, LIMIT); 5]);
    let tasks = json!([{ "prompt": "BROKE" }, { "prompt": "LIMITED" }]);
    let run = sandbox.json(
        &["run", &sandbox.tasks(tasks), "--wait-for-limits", "1s"],
        1,
    );
    assert_eq!(column(&run, "attempts"), json!([1, 2]));
    assert_eq!(run["tasks"][1]["errorKind"], "provider_error");
    assert_contains(text(&run["tasks"][1]["error"]), LIMIT);
}
