//! What tool rules add to one tool call: the time between two requests to the model, with rules and without.

use serde_json::{Value, json};

use super::table::{Row, Samples};
use super::{Setup, complete, report};
use crate::environment::Mux;
use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, with};

/// Each runner, with the milliseconds that rules may add.
const TARGETS: [(&str, f64); 3] = [("pi", 10.0), ("claude", 30.0), ("codex", 30.0)];

pub fn measure(setup: &Setup) -> Vec<Row> {
    let rules = json!({
        "permission": { "bash(git push*)": "deny", "bash(rm *)": "ask", "web_fetch": "deny" },
        "toolBudget": { "hard": 1000 },
        "toolTimeout": "5m",
    });
    let calls = setup.size(40, 5);
    let mut rows = Vec::new();
    for (runner, target) in TARGETS {
        let sandbox = Sandbox::with_agents(true);
        let mut without = Samples::default();
        let mut with_rules = Samples::default();
        for _ in setup.repeats(3) {
            without
                .0
                .extend(call_times(&sandbox, runner, json!({}), calls));
            with_rules
                .0
                .extend(call_times(&sandbox, runner, rules.clone(), calls));
        }
        let added = with_rules.median() - without.median();
        rows.push(Row::amount(
            &format!("What rules add to a tool call of {runner}"),
            Mux::Headless,
            (added * 1000.0, target, " ms"),
            ("a call with no rules", without.median() * 1000.0),
        ));
    }
    rows
}

/// The seconds that each of so many shell calls takes, from the request that it answers to the next.
fn call_times(sandbox: &Sandbox, runner: &str, guards: Value, calls: usize) -> Vec<f64> {
    let marker = format!("BENCH-{}", uuid::Uuid::new_v4());
    let steps = (0..calls).map(|number| Step::bash(format!("echo {number} && echo done")));
    sandbox.model.script(&marker, steps.chain([report()]));
    let task = with(json!({ "runner": runner, "prompt": marker }), guards);
    complete(&mut sandbox.command(&["run", &sandbox.tasks(task)]));
    let requests = sandbox.model.requests(&marker);
    let pairs = requests[..=calls].windows(2);
    pairs
        .map(|pair| (pair[1].at - pair[0].at).as_secs_f64())
        .collect()
}
