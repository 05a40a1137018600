//! The demo's project, its tasks, and every answer of its scripted model.

use std::time::Duration;

use serde_json::json;

use crate::support::model::Step;
use crate::support::sandbox::Sandbox;

pub const TASK_FILE: &str = "review.json";

const PRICE: &str = r#"#!/bin/sh
# price.sh CENTS COUNT prints the total, with 10% off from 10 items.
total=$(($1 * $2))
[ "$2" -gt 10 ] && total=$((total * 9 / 10))
echo "$total"
"#;

const TESTS: &str = r#"#!/bin/sh
check() { [ "$(sh price.sh "$1" "$2")" = "$3" ] && echo "ok   $2 items" || echo "FAIL $2 items"; }
check 100 1 100
check 100 20 1800
"#;

/// One task, and what its agent does.
struct DemoTask {
    name: &'static str,
    agent: &'static str,
    prompt: &'static str,
    /// What it says, and the command that it then runs.
    commands: [(&'static str, &'static str); 2],
    summary: &'static str,
    result: &'static str,
}

const TASKS: [DemoTask; 3] = [
    DemoTask {
        name: "map",
        agent: "explorer",
        prompt: "Map this project.",
        commands: [
            ("First, the files.", "git ls-files"),
            ("Who uses the script?", "git grep -l price.sh"),
        ],
        summary: "One script and its tests",
        result: "price.sh computes a total; test.sh checks it.",
    },
    DemoTask {
        name: "review",
        agent: "reviewer",
        prompt: "Review price.sh for bugs.",
        commands: [
            ("Reading it.", "cat price.sh"),
            ("Ten items should cost 900.", "sh price.sh 100 10"),
        ],
        summary: "The discount starts one item late",
        result: "price.sh:4 has -gt for -ge, so 10 items cost 1000, not 900.",
    },
    DemoTask {
        name: "tests",
        agent: "analyst",
        prompt: "What do the tests miss?",
        commands: [
            ("Do they pass?", "sh test.sh"),
            ("They do. What do they try?", "grep '^check ' test.sh"),
        ],
        summary: "No test at the boundary",
        result: "The tests try 1 and 20 items. Add 9 and 10.",
    },
];

/// Writes the project and the task file, and scripts the model.
pub fn install(sandbox: &Sandbox) {
    sandbox.commit("price.sh", PRICE);
    sandbox.commit("test.sh", TESTS);
    sandbox.pi_settings(json!({ "quietStartup": true }));
    for (task, index) in TASKS.iter().zip(0..) {
        // Each at its own pace, so that they can be seen to end one by one.
        let pause = Duration::from_millis(3000 + 700 * index);
        let commands = task
            .commands
            .map(|(words, command)| Step::bash(command).saying(words));
        let steps = commands
            .into_iter()
            .chain([Step::report(task.summary, task.result)]);
        sandbox
            .model
            .script(task.prompt, steps.map(|step| step.after(pause)));
    }
    let tasks =
        TASKS.map(|task| json!({ "name": task.name, "agent": task.agent, "prompt": task.prompt }));
    sandbox.write(
        TASK_FILE,
        json!({ "label": "scripted demo", "concurrency": 3, "tasks": tasks }).to_string(),
    );
}
