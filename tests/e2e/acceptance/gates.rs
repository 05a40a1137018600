//! Several gates, and a gate that gives the task's data.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::report_with;
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::{assert_contains, process, text, wait_until};

fn outcomes(task: &Value) -> Vec<&str> {
    let gates = task["gates"].as_array().unwrap();
    gates.iter().map(|gate| text(&gate["outcome"])).collect()
}

#[test]
fn gates_run_in_order_until_one_fails_that_must_not() {
    let sandbox = Sandbox::new();
    sandbox.write("sub/here", "");
    let task = json!({
        "command": "true",
        "gate": ["sh", "-c", "echo first >> order"],
        "gates": [
            { "command": "test -e here && echo $WORD >> ../order", "cwd": "sub", "env": { "WORD": "{{args.word}}" } },
            { "command": "echo tolerated; false", "allowFailure": true },
            { "name": "lint", "command": "echo 3 warnings; false" },
        ],
        "acceptance": { "verify": ["echo last >> order"] },
    });
    let run = sandbox.json(&["run", &sandbox.tasks(task), "--arg", "word=second"], 1);
    let task = &run["tasks"][0];
    assert_eq!(sandbox.read("order"), "first\nsecond\n");
    assert_eq!(
        outcomes(task),
        ["passed", "passed", "failed", "failed", "not_run"]
    );
    assert_eq!(
        [&task["errorKind"], &task["acceptance"]],
        ["gate_failed", "rejected"]
    );
    assert_contains(
        text(&task["error"]),
        "the gate `lint` exited with status 1:\n3 warnings",
    );
    let log = std::path::Path::new(text(&task["gateOutputPath"]));
    assert_eq!(sandbox.read(log), "3 warnings\n");
    assert_eq!(
        sandbox.read(log.with_file_name("gate-3.txt")),
        "tolerated\n"
    );
    assert_eq!(
        sandbox.json(&["summary", "last"], 0)["tasks"][0]["gate"],
        "failed"
    );
}

#[test]
fn a_json_gate_gives_the_data_that_later_tasks_and_schemas_see() {
    let sandbox = Sandbox::new();
    sandbox.model.script(
        "MARK",
        [report_with(json!({ "data": { "claimed": true } }))],
    );
    let prints = |json: &str| json!({ "command": format!("echo progress >&2; echo '{json}'"), "output": "json" });
    let schema = json!({ "required": ["passed"] });
    let tasks = json!([
        { "name": "work", "prompt": "MARK", "outputSchema": schema, "gates": [prints(r#"{"passed": 7}"#), "true"] },
        { "name": "next", "command": ["echo", "{{tasks.work.data.passed}}"] },
        { "command": "true", "gate": prints("all fine") },
        { "command": "true", "gate": prints("{}"), "outputSchema": schema },
    ]);
    let run = sandbox.run(tasks, 1);
    assert_eq!(
        column(&run, "data"),
        json!([{ "passed": 7 }, null, null, null])
    );
    assert_eq!(
        column(&run, "errorKind"),
        json!([null, null, "gate_failed", "gate_failed"])
    );
    assert_eq!(sandbox.result("next"), "7\n");
    assert_contains(text(&run["tasks"][2]["error"]), "not one JSON value");
    assert_eq!(
        sandbox.read(text(&run["tasks"][2]["gateOutputPath"])),
        "progress\nall fine\n"
    );
    assert_contains(text(&run["tasks"][3]["error"]), "passed");
    let attempt = std::path::Path::new(text(&run["tasks"][0]["resultPath"]));
    assert_contains(
        sandbox.read(attempt.with_file_name("own-report.json")),
        "claimed",
    );
}

#[test]
fn gates_that_cannot_work_are_refused() {
    let sandbox = Sandbox::new();
    let gives_data = json!({ "command": "true", "output": "json" });
    for (gates, words) in [
        (json!([gives_data, gives_data]), "more than one gate"),
        (
            json!(["true", "echo {{args.x}}"]),
            "placeholder in a shell line",
        ),
        (
            json!([["echo", "{{tasks.nobody.summary}}"]]),
            "unknown task",
        ),
        (
            json!([{ "command": "true", "output": "xml" }]),
            "one of text, json",
        ),
        (
            json!([{ "command": "true", "schema": {} }]),
            "its output is not read",
        ),
    ] {
        let file = sandbox.tasks(json!({ "command": "true", "gates": gates }));
        assert_contains(sandbox.refusal(&["run", &file], 2, "invalid_input"), words);
    }
}

#[test]
fn after_a_kill_the_gates_run_again_without_the_work() {
    let sandbox = Sandbox::new();
    let task = json!({
        "command": "echo once >> log",
        "access": "write",
        "expectChanges": true,
        "gates": [{ "command": "echo 1", "output": "json" }, held_command("gate")],
    });
    sandbox.detach(task, &[]);
    sandbox.wait_until_begun("gate");
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for process in sandbox.processes() {
            process::send(process.pid, signal);
        }
    }
    wait_until("everything to be gone", || sandbox.processes().is_empty());
    assert_eq!(sandbox.status()["tasks"][0]["status"], "running");
    sandbox.release("gate");
    let task = &sandbox.json(&["resume", "last"], 0)["tasks"][0];
    assert_eq!([&task["attempts"], &task["data"]], [1, 1]);
    assert_eq!(outcomes(task), ["passed", "passed"]);
    assert_eq!(sandbox.read("log"), "once\n");
}

#[test]
fn a_landing_runs_every_gate_of_its_tasks() {
    let sandbox = Sandbox::new();
    let writes = |name: &str, gates: Value| {
        json!({ "name": name, "command": format!("touch {name}"), "access": "write", "worktree": true,
                "gates": ["true"], "acceptance": { "verify": gates } })
    };
    let tolerated = json!({ "command": "false", "allowFailure": true });
    let tasks = json!([
        writes("left", json!([tolerated])),
        writes("right", json!(["test ! -e left"]))
    ]);
    assert_eq!(
        column(&sandbox.run(tasks, 0), "acceptance"),
        json!(["verified", "verified"])
    );
    let preview = sandbox.json(&["land", "last", "--dry-run"], 0);
    assert_eq!(preview["gates"], json!(["true", "test ! -e left"]));
    sandbox.json(&["land", "last", "--no-resolve"], 1);
    assert!(sandbox.project.join("left").exists() && !sandbox.project.join("right").exists());
}
