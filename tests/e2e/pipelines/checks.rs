//! Results that one can trust: schemas, gates and output files.

use nix::sys::signal::Signal;
use serde_json::json;

use super::report_with;
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::{assert_contains, process, text, wait_until};

#[test]
fn the_child_sees_the_schema_and_a_mismatch_is_returned_to_it() {
    let sandbox = Sandbox::new();
    sandbox.model.script(
        "MARK",
        [json!({ "bugCount": "two" }), json!({ "bugCount": 2 })].map(report_with),
    );
    let schema = json!({ "type": "object", "required": ["bugCount"], "properties": { "bugCount": { "type": "integer" } } });
    let tasks = json!([{ "prompt": "MARK", "outputSchema": schema }, { "command": "true", "outputSchema": schema }]);
    let run = sandbox.run(tasks, 1);
    assert_eq!(column(&run, "data"), json!([{ "bugCount": 2 }, null]));
    assert_eq!(column(&run, "errorKind"), json!([null, "invalid_report"]));
    let request = sandbox.wait_for_request("MARK", 2);
    assert_contains(&request.system, "\"bugCount\"");
    assert_contains(&request.tool_results[0], "data/bugCount");
}

#[test]
fn a_gate_runs_in_the_tasks_folder_after_a_completed_report_and_decides() {
    let sandbox = Sandbox::new();
    sandbox.write("sub/here", "");
    let tasks = json!([
        { "command": "true", "cwd": "sub", "gate": ["test", "-e", "here"] },
        { "command": "echo the work", "gate": "echo 2 tests failed; exit 1", "output": "unverified.md" },
        { "command": "true", "gate": { "command": "sleep 600", "timeout": 0.1 } },
        { "command": "true", "gate": ["no-such-program"] },
        { "command": "false", "gate": "touch gated" },
    ]);
    let run = sandbox.run(tasks, 1);
    assert_eq!(
        column(&run, "errorKind"),
        json!([null, "gate_failed", "gate_failed", "gate_failed", "exited"])
    );
    assert_eq!(
        [
            sandbox.result("2"),
            sandbox.read(text(&run["tasks"][1]["gateOutputPath"]))
        ],
        ["the work\n", "2 tests failed\n"]
    );
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "?? sub/");
    sandbox.assert_no_children();
}

#[test]
fn a_gates_arguments_take_values() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(json!({ "command": "true", "gate": ["test", "-e", "{{args.file}}"] }));
    assert_eq!(
        sandbox.json(&["run", &file, "--arg", "file=README.md"], 0)["status"],
        "completed"
    );
}

#[test]
fn a_report_is_provisional_and_resume_reruns_only_a_gate_that_was_cut_off() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        { "name": "work", "command": "echo once >> log", "gate": held_command("gate") },
        { "command": "true", "needs": ["work"] },
    ]);
    sandbox.detach(tasks, &[]);
    sandbox.wait_until_begun("gate");
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for process in sandbox.processes() {
            process::send(process.pid, signal);
        }
    }
    wait_until("everything to be gone", || sandbox.processes().is_empty());
    let run = sandbox.status();
    assert_eq!(column(&run, "status"), json!(["running", "queued"]));
    assert_eq!(&run["tasks"][0]["waitingFor"], &json!("its gate"));
    sandbox.release("gate");
    assert_eq!(
        column(&sandbox.json(&["resume", "last"], 0), "attempts"),
        json!([1, 1])
    );
    assert_eq!(sandbox.read("log"), "once\n");
    assert_eq!(sandbox.times_begun("gate"), 2);
}

#[test]
fn a_task_that_is_cancelled_in_its_gate_has_not_completed() {
    let sandbox = Sandbox::new();
    sandbox.detach(
        json!({ "command": "true", "gate": held_command("gate") }),
        &[],
    );
    sandbox.wait_until_begun("gate");
    assert_eq!(
        column(&sandbox.json(&["cancel", "last"], 0), "status"),
        json!(["cancelled"])
    );
    sandbox.assert_no_children();
}

#[test]
fn an_output_file_gets_the_result_and_has_one_claimant() {
    let sandbox = Sandbox::new();
    let writes = |output: &str| json!({ "command": "echo found", "output": output });
    sandbox.run(writes("new/notes.md"), 0);
    assert_eq!(sandbox.read("new/notes.md"), "found\n");
    for (target, link) in [("new", "folder"), ("new/later.md", "dangling")] {
        std::os::unix::fs::symlink(target, sandbox.project.join(link)).unwrap();
    }
    for rival in ["./new/../new/later.md", "folder/later.md", "dangling"] {
        let file = sandbox.tasks(json!(["new/later.md", rival].map(writes)));
        assert_contains(
            sandbox.refusal(&["run", &file], 2, "invalid_input"),
            "both write their output",
        );
    }
    assert_contains(
        sandbox.refusal(&["run", &sandbox.tasks(writes("new"))], 2, "invalid_input"),
        "cannot be a file",
    );
}
