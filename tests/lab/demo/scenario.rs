//! The demo's project, its tasks, and every answer of its scripted model.

use std::time::Duration;

use serde_json::json;

use crate::support::model::Step;
use crate::support::sandbox::Sandbox;

/// What the user types, after the program's name.
pub const ARGUMENTS: &str = "run tasks.json --concurrency 3 --land --layout split";

const PRICE: &str = r#"# price CENTS COUNT prints the total, with 10% off from 10 items.
price() {
  total=$(($1 * $2))
  [ "$2" -gt 10 ] && total=$((total * 9 / 10))
  echo "$total"
}
"#;

const TEST: &str = r#"for file in lib/*.sh; do . "./$file"; done
check() { [ "$1" = "$2" ] && echo "ok $2" || { echo "FAIL: $1 is not $2"; exit 1; }; }
for file in tests/*.sh; do . "./$file"; done
"#;

/// One task, and what its agent does.
pub struct DemoTask {
    name: &'static str,
    pub prompt: &'static str,
    /// What it says, and the command that it then runs.
    commands: [(&'static str, &'static str); 2],
    summary: &'static str,
}

pub const TASKS: [DemoTask; 3] = [
    DemoTask {
        name: "discount",
        prompt: "Ten items get no discount. Fix it.",
        commands: [
            (
                "The bound is off by one.",
                "perl -pi -e 's/-gt/-ge/' lib/price.sh",
            ),
            (
                "Now a test.",
                "echo 'check $(price 100 10) 900' > tests/ten.sh; sh test.sh",
            ),
        ],
        summary: "Give the discount from ten items on",
    },
    DemoTask {
        name: "tax",
        prompt: "Add a function that adds 20% tax.",
        commands: [
            (
                "It gets a file of its own.",
                "echo 'tax() { echo $(($1 * 6 / 5)); }' > lib/tax.sh",
            ),
            (
                "Now a test.",
                "echo 'check $(tax 100) 120' > tests/tax.sh; sh test.sh",
            ),
        ],
        summary: "Add 20% tax",
    },
    DemoTask {
        name: "docs",
        prompt: "Explain the prices in the README.",
        commands: [
            ("First, the rules.", "head -1 lib/price.sh"),
            (
                "Writing them down.",
                "echo 'Ten items or more cost 10% less.' >> README.md",
            ),
        ],
        summary: "Explain the prices",
    },
];

/// Writes the project and the task file, and scripts the model. `last_step` may hold each report back.
pub fn install(sandbox: &Sandbox, last_step: impl Fn(Step) -> Step) {
    sandbox.commit("lib/price.sh", PRICE);
    sandbox.commit("tests/one.sh", "check $(price 100 1) 100\n");
    sandbox.commit("test.sh", TEST);
    sandbox.pi_settings(json!({ "quietStartup": true }));
    sandbox.settings(json!({ "inheritExtensions": false }));
    for (task, index) in TASKS.iter().zip(0..) {
        // Each at its own pace, so that they can be seen to end one by one.
        let pause = Duration::from_millis(3000 + 700 * index);
        let commands = task
            .commands
            .map(|(words, command)| Step::bash(command).saying(words));
        let report = last_step(Step::report(task.summary, "It is done."));
        let steps = commands.into_iter().chain([report]);
        sandbox
            .model
            .script(task.prompt, steps.map(|step| step.after(pause)));
    }
    let tasks = TASKS.map(|task| json!({ "name": task.name, "prompt": task.prompt }));
    let file = json!({ "label": "shop", "defaults": { "gate": "sh test.sh" }, "tasks": tasks });
    sandbox.write("tasks.json", file.to_string());
}
