//! Tasks that need one another, and the example pipeline from end to end.

mod checks;
mod fan_out;
mod merging;
mod worktrees;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, held_task, repository, with};
use crate::support::{assert_contains, text, wait_until};

fn report_with(data: Value) -> Step {
    Step::call(
        "subagent_report",
        json!({ "status": "completed", "summary": "ok", "result": "ok", "data": data }),
    )
}

/// A command that writes in a worktree of its own.
fn writer(name: &str, command: &str) -> Value {
    json!({ "name": name, "command": command, "worktree": true, "access": "write" })
}

/// The statuses of the newest run's branches after `merge`.
#[track_caller]
fn merge(sandbox: &Sandbox, args: &[&str], exit: i32) -> Value {
    let merged = sandbox.json(&[&["merge", "last"], args].concat(), exit);
    merged["branches"]
        .as_array()
        .unwrap()
        .iter()
        .map(|branch| branch["status"].clone())
        .collect()
}

#[test]
fn the_example_survives_a_failed_gate_a_killed_supervisor_and_a_conflict() {
    let mut sandbox = Sandbox::new();
    let _tmux = sandbox.enter_tmux((200, 50));
    let model = &sandbox.model;
    let halfway = Latch::new();
    model.script(
        "GOAL",
        [report_with(
            json!({ "parts": ["PART-1", "PART-2", "PART-3"] }),
        )],
    );
    model.script(
        "PART-1",
        [
            Step::bash("echo one > one.txt; echo one > README.md"),
            Step::report("DID-1", "ok").held(&halfway),
        ],
    );
    model.script(
        "PART-2",
        [
            Step::bash("echo a BUG > two.txt"),
            Step::report("hasty", "ok").held(&halfway),
        ],
    );
    model.script(
        "PART-2",
        [
            Step::bash("echo two > two.txt"),
            Step::report("DID-2", "ok"),
        ],
    );
    model.script(
        "PART-3",
        [
            Step::bash("echo three > README.md"),
            Step::report("DID-3", "ok").held(&halfway),
        ],
    );
    for author in ["DID-1", "DID-2", "DID-3"] {
        model.script(
            author,
            [
                Step::bash("git diff main"),
                report_with(json!({ "verdict": "approved" })),
            ],
        );
    }
    let example = repository().join("examples/pipeline.json");
    let run = sandbox.spawn(&[
        "run",
        example.to_str().unwrap(),
        "--arg",
        "goal=GOAL",
        "--arg",
        "check=! grep BUG *",
    ]);
    for part in ["PART-1", "PART-2", "PART-3"] {
        sandbox.wait_for_request(part, 2);
    }
    run.signal(Signal::SIGKILL);
    halfway.release();
    sandbox.wait_for_status(1, "completed");
    sandbox.json(&["resume", "last", "--detach"], 0);
    for index in 0..7 {
        sandbox.wait_for_status(index, "completed");
    }

    assert_eq!(
        column(&sandbox.json(&["wait", "last"], 0), "attempts"),
        json!([1, 1, 2, 1, 1, 1, 1])
    );
    assert_eq!(model.all_requests().len(), 15, "no step was paid for twice");
    assert_contains(
        sandbox
            .wait_for_request("PART-2", 3)
            .user_messages
            .last()
            .unwrap(),
        "two.txt:a BUG",
    );
    assert_contains(
        &sandbox.wait_for_request("DID-2", 2).tool_results[0],
        "+two",
    );
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);

    let stopped = sandbox.cli(&["merge", "last"]).exits(1);
    let conflict: Vec<_> = stopped
        .stdout
        .lines()
        .last()
        .unwrap()
        .split_whitespace()
        .collect();
    assert_eq!([conflict[0], conflict[2]], ["conflict", "README.md"]);
    assert_eq!(
        ["README.md", "one.txt", "two.txt"].map(|file| sandbox.read(file)),
        ["one\n", "one\n", "two\n"]
    );
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "");
    sandbox.refusal(&["cleanup", "last"], 1, "unmerged_work");
    sandbox.git(&[
        "merge",
        "--strategy-option=theirs",
        "--no-edit",
        conflict[1],
    ]);
    assert_eq!(merge(&sandbox, &[], 0), json!(vec!["up_to_date"; 3]));
    sandbox.json(&["cleanup", "last"], 0);
    assert_eq!(sandbox.git(&["branch"]), "* main");
    sandbox.assert_no_children();
}

#[test]
fn a_task_waits_only_for_its_own_needs_and_retry_brings_the_skipped() {
    let sandbox = Sandbox::new();
    let after =
        |name: &str, need: &str| json!({ "name": name, "command": "true", "needs": [need] });
    let tasks = json!([
        after("grandchild", "child"), after("child", "fails"), { "name": "fails", "command": "test -e mended" },
        held_task("slow"), after("late", "slow"), { "name": "quick", "command": "true" }, after("early", "quick"),
    ]);
    let run = sandbox.start(tasks, &["-j", "2"]);
    sandbox.wait_for_status(6, "completed");
    assert_eq!(sandbox.status()["tasks"][4]["waitingFor"], "\"slow\"");
    sandbox.release("slow");
    let run = run.finish().exits(1).json();
    assert_eq!(
        column(&run, "errorKind"),
        json!([
            "dependency_failed",
            "dependency_failed",
            "exited",
            null,
            null,
            null,
            null
        ])
    );
    assert_eq!(run["tasks"][0]["status"], "skipped");
    sandbox.write("mended", "");
    assert_eq!(
        sandbox.json(&["retry", "last", "fails"], 0)["status"],
        "completed"
    );
    assert_eq!(sandbox.times_begun("slow"), 1);
}

#[test]
fn values_fill_arguments_and_environment_in_one_pass_and_never_run() {
    let sandbox = Sandbox::new();
    let data = r#"{"list": [{"n": 7}], "text": "é"}"#;
    let report = [
        "herdr-subagents",
        "report",
        "--status",
        "completed",
        "--summary",
        "{{args.raw}}",
        "--result",
        "$(touch ran)",
        "--data",
        data,
    ];
    let quotes = [
        "printf",
        "%s|",
        "{{tasks.v1.2.summary}}",
        "{{ tasks.v1.2.data.list.0.n }}",
        "{{tasks.v1.2.data.list}}",
        "{{tasks.v1.2.data.text}}",
        "{{other}} ${x}",
    ];
    let tasks = json!([
        { "name": "argv", "command": quotes },
        { "name": "env", "command": r#"echo "$TEXT"; cat "$FILE""#, "env": { "TEXT": "{{tasks.v1.2.result}}", "FILE": "{{tasks.v1.2.resultPath}}" } },
        { "name": "absent", "command": ["echo", "{{tasks.v1.2.data.nope}}"] },
        { "name": "v1.2", "command": report },
    ]);
    let run = sandbox.json(
        &["run", &sandbox.tasks(tasks), "--arg", "raw={{args.raw}}=x"],
        1,
    );
    assert_eq!(
        sandbox.result("argv"),
        r#"{{args.raw}}=x|7|[{"n":7}]|é|{{other}} ${x}|"#
    );
    assert_eq!(sandbox.result("env"), "$(touch ran)\n$(touch ran)");
    assert_contains(text(&run["tasks"][2]["error"]), "has no data at \"nope\"");
    assert!(!sandbox.project.join("ran").exists());
}

#[test]
fn graphs_that_cannot_run_are_refused() {
    let sandbox = Sandbox::new();
    let a = |fields| with(json!({ "name": "a", "prompt": "x" }), fields);
    let cases = [
        (a(json!({ "needs": ["c"] })), r#""a" -> "c" -> "b" -> "a""#),
        (
            a(json!({ "prompt": "{{tasks.a.result}}" })),
            r#""a" -> "a""#,
        ),
        (
            a(json!({ "prompt": "{{tasks.nobody.result}}" })),
            r#"unknown task "nobody""#,
        ),
        (
            a(json!({ "prompt": "{{tasks.d.sumary}}" })),
            "unknown placeholder",
        ),
        (a(json!({ "prompt": "{{args.key}}" })), "--arg key=VALUE"),
        (
            a(json!({ "prompt": "{{tasks.d.branch}}" })),
            r#"branch of "d", which has none"#,
        ),
        (
            a(json!({ "gate": "test {{tasks.d.summary}}" })),
            "in a shell line",
        ),
        (
            json!({ "name": "a", "command": "echo {{tasks.d.summary}}" }),
            "in a shell line",
        ),
        (
            a(json!({ "worktree": "d" })),
            r#"worktree of "d", which has none"#,
        ),
        (
            a(json!({ "worktree": true, "baseRef": "nowhere" })),
            "not a commit",
        ),
        (
            a(json!({ "outputSchema": { "type": "thing" } })),
            "invalid outputSchema",
        ),
    ];
    for (task, words) in cases {
        let others = [("b", Some("a")), ("c", Some("b")), ("d", None)]
            .map(|(name, needs)| json!({ "name": name, "prompt": "x", "needs": needs }));
        let file = sandbox.tasks(json!([&[task][..], &others].concat()));
        assert_contains(sandbox.refusal(&["run", &file], 2, "invalid_input"), words);
    }
}

#[test]
fn once_the_budget_is_spent_nothing_new_starts() {
    for budget in [json!({ "tokens": 1000 }), json!({ "cost": 0.003 })] {
        let sandbox = Sandbox::new();
        let latch = Latch::new();
        sandbox.model.script(
            "MARK",
            [
                Step::bash("true").input_tokens(1000),
                Step::report("ok", "ok").held(&latch),
            ],
        );
        let run = sandbox.start(
            json!({ "budget": budget, "tasks": [{ "prompt": "MARK" }, held_task("next")] }),
            &[],
        );
        wait_until("the rest to be skipped", || {
            run.stderr().contains("skipped")
        });
        latch.release();
        let run = run.finish().exits(1).json();
        assert_eq!(column(&run, "status"), json!(["completed", "skipped"]));
        assert_eq!(column(&run, "errorKind"), json!([null, "budget"]));
    }
}
