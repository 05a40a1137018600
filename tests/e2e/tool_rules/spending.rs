//! `maxCost`, `maxTokens`, and the warning before a `timeout`.

use serde_json::json;

use super::{RUNNERS, permissive_user, refusals, report, task};
use crate::support::model::{Request, Step};
use crate::support::{assert_contains, text};

/// Steps that each leave a file, and use a little over `tokens`. For Pi, 100,000 of them cost 30 cents.
fn costly_steps(tokens: u64) -> impl Iterator<Item = Step> {
    (1..=10).map(move |number| Step::bash(format!("touch step-{number}")).input_tokens(tokens))
}

#[test]
fn an_agent_is_warned_and_then_stopped_with_its_work_saved_and_no_retry() {
    let by_tokens = RUNNERS.map(|runner| (runner, "maxTokens", json!(7000), 2000));
    let by_cost = ("pi", "maxCost", json!(1), 100_000);
    for (runner, field, limit, tokens) in by_tokens.into_iter().chain([by_cost]) {
        let sandbox = permissive_user();
        sandbox.model.script("MARK", costly_steps(tokens));
        let fields = json!({ field: limit, "worktree": true, "retries": 2 });
        let stopped = sandbox.run(task(runner, fields), 1)["tasks"][0].take();

        assert_eq!(stopped["errorKind"], "budget", "{runner}: {stopped}");
        assert_contains(text(&stopped["error"]), field);
        let requests = sandbox.model.requests("MARK");
        let was_warned = requests.iter().map(|it| it.mentions("nearly used up"));
        assert_eq!(
            was_warned.collect::<Vec<_>>(),
            [false, false, false, true],
            "{runner}"
        );
        let saved = sandbox.git(&["ls-tree", "--name-only", text(&stopped["branch"])]);
        assert_contains(saved, "step-3");
        assert_contains(&refusals(&sandbox)[0], field);
        sandbox.assert_no_children();
    }
}

#[test]
fn a_report_in_the_response_that_reaches_the_limit_stands() {
    for runner in RUNNERS {
        let sandbox = permissive_user();
        sandbox.model.script("MARK", [report().input_tokens(5000)]);
        sandbox.run(task(runner, json!({ "maxTokens": 1000 })), 0);
    }
}

#[test]
fn an_agent_at_its_limit_gets_no_reminder() {
    for runner in RUNNERS {
        let sandbox = permissive_user();
        sandbox
            .model
            .script("MARK", [Step::say("Half of it.").input_tokens(5000)]);
        let run = sandbox.run(task(runner, json!({ "maxTokens": 1000 })), 1);
        assert_eq!(run["tasks"][0]["errorKind"], "budget", "{runner}");
        assert_eq!(sandbox.model.requests("MARK").len(), 1, "{runner}");
    }
}

#[test]
fn a_retry_has_only_what_the_attempts_before_it_left() {
    let sandbox = permissive_user();
    sandbox
        .model
        .script("MARK", [report().input_tokens(200_000)]);
    sandbox.model.script("MARK", costly_steps(100_000));
    let fields = json!({ "maxCost": 1, "gate": "false", "retries": 5 });
    let run = sandbox.run(task("pi", fields), 1);
    assert_eq!(run["tasks"][0]["errorKind"], "budget");
    assert_eq!(sandbox.model.requests("MARK").len(), 3);
}

#[test]
fn the_tokens_of_claude_codes_own_subagent_stop_the_task() {
    let sandbox = permissive_user();
    let delegate =
        json!({ "description": "help", "prompt": "HELPER", "subagent_type": "general-purpose" });
    sandbox.model.script(
        "MARK",
        [Step::call("Agent", delegate), Step::say("Waiting.")],
    );
    sandbox.model.script("HELPER", costly_steps(2000));
    let run = sandbox.run(task("claude", json!({ "maxTokens": 5000 })), 1);
    assert_eq!(run["tasks"][0]["errorKind"], "budget");
    assert_eq!(sandbox.model.requests("HELPER").len(), 3);
}

#[test]
fn a_model_with_no_price_is_never_asked_under_a_limit_on_cost() {
    let sandbox = permissive_user();
    let mut models = sandbox.model.pi_models_json();
    models["providers"]["scripted"]["models"] = json!([{ "id": "main" }]);
    sandbox.write_home(".pi/agent/models.json", models.to_string());
    let run = sandbox.run(task("pi", json!({ "maxCost": 1 })), 1);
    assert_contains(
        text(&run["tasks"][0]["error"]),
        "the price of scripted/main is unknown",
    );
    assert!(sandbox.model.all_requests().is_empty());
}

#[test]
fn an_agent_is_told_shortly_before_its_timeout() {
    let sandbox = permissive_user();
    let work_until_told = Step::with(|request: &Request| {
        if request.mentions("time is nearly up") {
            report()
        } else {
            Step::bash("sleep 0.2")
        }
    });
    sandbox.model.script("MARK", vec![work_until_told; 200]);
    sandbox.run(task("pi", json!({ "timeout": "30s" })), 0);
}
