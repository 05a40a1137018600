//! `add`.

use serde_json::{Value, json};

use super::kill_supervisor;
use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column, held_command, held_task};
use crate::support::{assert_contains, text};

#[track_caller]
fn add(sandbox: &Sandbox, tasks: Value, flags: &[&str]) -> Value {
    let file = sandbox.tasks(tasks);
    sandbox.json(&[&["add", "last", &file], flags].concat(), 0)
}

#[test]
fn added_tasks_build_on_earlier_ones_and_fill_the_free_slots() {
    let sandbox = Sandbox::new();
    let run = sandbox.start(held_task("a"), &["-j", "3", "--arg", "old=1"]);
    sandbox.wait_until_begun("a");
    assert_eq!(sandbox.status()["effectiveConcurrency"], 1);
    let echo = ["echo", "{{tasks.a.summary}} {{args.old}} {{args.new}}"];
    let tasks = json!([held_task("b"), { "name": "c", "command": echo }]);
    let added = add(&sandbox, tasks, &["--arg", "new=2"]);
    assert_eq!(added["added"], json!(["b", "c"]));
    assert_eq!(added["effectiveConcurrency"], 3);
    sandbox.wait_until_begun("b");
    sandbox.release("a");
    sandbox.release("b");
    let ended = run.finish().exits(0).json();
    assert_eq!(ended["tasks"][2]["summary"], "a done 1 2");
}

#[test]
fn an_added_prompt_gets_the_runs_flags_and_what_it_needs() {
    let sandbox = Sandbox::new();
    sandbox.model.script("MARK", [Step::report("ok", "ok")]);
    sandbox.detach(held_task("a"), &["--model", "scripted/backup"]);
    let flags = ["--name", "later", "--needs", "a", "--read-only"];
    sandbox.json(
        &[&["add", "last", "--prompt", "MARK"], &flags[..]].concat(),
        0,
    );
    sandbox.release("a");
    let run = sandbox.json(&["wait", "last"], 0);
    assert_eq!(column(&run, "name"), json!(["a", "later"]));
    let request = sandbox.wait_for_request("MARK", 1);
    assert_eq!(request.model, "backup");
    assert!(request.mentions("a done") && request.mentions("read-only"));
}

#[test]
fn a_refused_addition_adds_nothing() {
    let sandbox = Sandbox::new();
    sandbox.detach(held_task("a"), &["--arg", "key=1"]);
    let good = json!({ "name": "good", "command": "true" });
    let bad_files = [
        (json!([good, { "name": "a", "command": "true" }]), "already"),
        (
            json!([good, { "command": "true", "needs": ["z"] }]),
            "unknown task",
        ),
        (
            json!({ "budget": { "cost": 1 }, "tasks": [good] }),
            "budget",
        ),
    ];
    for (tasks, complaint) in bad_files {
        let refused = sandbox.cli(&["add", "last", &sandbox.tasks(tasks)]);
        assert_contains(refused.exits(2).stderr, complaint);
    }
    let file = sandbox.tasks(good);
    let other_value = ["add", "last", &file, "--arg", "key=2"];
    assert_contains(sandbox.refusal(&other_value, 2, "usage"), "already");
    let script = sandbox.write("flow.js", "return 1;");
    sandbox.refusal(&["add", "last", script.to_str().unwrap()], 2, "usage");

    sandbox.release("a");
    assert_eq!(sandbox.json(&["wait", "last"], 0)["taskCount"], 1);
    let too_late = sandbox.refusal(&["add", "last", &file], 1, "wrong_state");
    assert_contains(too_late, "has already ended");
}

#[test]
fn a_script_takes_no_tasks_from_outside() {
    let sandbox = Sandbox::new();
    let script = format!(
        "await runs.run('a', {});",
        json!({ "command": held_command("a") })
    );
    sandbox.write("flow.js", script);
    sandbox.json(&["run", "flow.js", "--detach"], 0);
    let refusal = sandbox.refusal(&["add", "last", "--prompt", "x"], 2, "unsupported");
    assert_contains(refusal, "is a script");
}

#[test]
fn additions_at_one_moment_all_count_and_survive_a_crash() {
    let sandbox = Sandbox::new();
    sandbox.detach(held_task("a"), &[]);
    sandbox.wait_until_begun("a");
    let file = sandbox.tasks(json!({ "command": "echo ran >> log" }));
    let adders = [(); 3].map(|()| sandbox.spawn(&["add", "last", &file]));
    for adder in adders {
        adder.finish().exits(0);
    }
    kill_supervisor(&sandbox);
    let unsupervised = sandbox.cli(&["add", "last", &file]).exits(0);
    assert_contains(unsupervised.stderr, "nothing starts until");

    sandbox.release("a");
    assert_eq!(sandbox.json(&["resume", "last"], 0)["taskCount"], 5);
    assert_eq!(sandbox.read("log"), "ran\n".repeat(4));
}

#[test]
fn an_added_writer_gets_a_worktree_where_the_runs_own_do_and_is_landed_with_them() {
    let sandbox = Sandbox::lived_in();
    let writer = |name: &str| {
        let command = format!("{}; echo {name} > {name}.txt", held_command(name));
        json!({ "name": name, "access": "write", "command": command })
    };
    sandbox.detach(json!([writer("a"), writer("b")]), &["-j", "3"]);
    add(&sandbox, writer("c"), &[]);
    for name in ["c", "a", "b"] {
        sandbox.wait_until_begun(name);
        sandbox.release(name);
    }
    let run = sandbox.json(&["wait", "last"], 0);
    assert!(!sandbox.project.join("c.txt").exists());
    sandbox.json(&["land", text(&run["id"]), "--gate", "true"], 0);
    assert_eq!(sandbox.git(&["show", "HEAD:c.txt"]), "c");
}
