//! What lands, how it is checked, and what its commits are.

use serde_json::json;

use super::{
    assert_nothing_is_left, counted, gate_runs, land, of_branches, run_writers, subjects, writer,
};
use crate::support::model::Step;
use crate::support::sandbox::lived_in::*;
use crate::support::sandbox::{Sandbox, column, with};
use crate::support::{assert_contains, text};

#[test]
fn one_command_takes_a_plain_task_file_to_a_checked_branch_and_leaves_the_users_edits() {
    let sandbox = Sandbox::lived_in();
    sandbox.settings(json!({ "landGate": counted(TEST_COMMAND) }));
    sandbox.write_script(
        ".git/hooks/commit-msg",
        &format!(r#"{DEPENDENCY_PROGRAM} && echo 'Hooked: yes' >> "$1""#),
    );
    let report = json!({ "status": "completed", "summary": "s", "result": "r", "commitMessage": "Add one\n\n# Because." });
    sandbox.model.script(
        "ONE",
        [
            Step::bash("touch one"),
            Step::call("subagent_report", report),
        ],
    );
    sandbox.model.script(
        "TWO",
        [
            Step::bash(format!("touch {SUBMODULE}/two")),
            Step::report("Added two. It works.", "r"),
        ],
    );
    let edits = sandbox.git(&["status", "--porcelain", "-uall"]);
    let start = sandbox.git(&["rev-parse", "HEAD"]);

    let tasks = sandbox
        .tasks(json!([{ "name": "one", "prompt": "ONE" }, { "name": "two", "prompt": "TWO" }]));
    let run = sandbox.json(&["run", &tasks, "--land"], 0);
    assert_eq!(column(&run, "name"), json!(["one", "two"]));
    assert_eq!(of_branches(&run, "status"), json!(["landed", "landed"]));
    assert_eq!(
        run["landing"]["commit"],
        sandbox.git(&["rev-parse", "main"])
    );
    assert_eq!(
        subjects(&sandbox, &format!("{start}..")),
        ["Add one", "Added two"]
    );
    let body = sandbox.git(&["log", "-1", "--format=%b", "main~1"]);
    assert!(
        body.starts_with("# Because.") && body.ends_with("Hooked: yes"),
        "{body}"
    );
    assert_eq!(gate_runs(&sandbox), 1);
    assert_eq!(sandbox.git(&["status", "--porcelain", "-uall"]), edits);
    assert!(sandbox.project.join(SUBMODULE).join("two").exists());
    assert_nothing_is_left(&sandbox);

    assert_eq!(sandbox.status()["parentRunId"], run["id"]);
    assert_contains(
        sandbox.refusal(&["logs", "last", "one"], 2, "unknown_task"),
        &format!("it is the landing of run {}", &text(&run["id"])[..8]),
    );
    let again = land(&sandbox, &[], 0);
    assert_eq!(
        of_branches(&again, "status"),
        json!(["up_to_date", "up_to_date"])
    );
    assert_eq!(
        (&again["landing"]["commit"], gate_runs(&sandbox)),
        (&run["landing"]["commit"], 1)
    );
    sandbox.json(&["cleanup", text(&run["id"])], 0);
}

#[test]
fn one_bad_branch_among_sixteen_is_left_out_after_few_gate_runs() {
    let sandbox = Sandbox::new();
    let names: Vec<String> = (1..=16).map(|number| format!("f{number}")).collect();
    run_writers(
        &sandbox,
        &names.iter().map(String::as_str).collect::<Vec<_>>(),
    );
    let gate = counted("test ! -e f11 || ! echo f11 is bad");
    let run = land(&sandbox, &["--gate", &gate, "--no-resolve"], 1);
    let mut expected = vec!["landed"; 16];
    expected[10] = "gate_failed";
    assert_eq!(of_branches(&run, "status"), json!(expected));
    assert_contains(text(&of_branches(&run, "reason")[10]), "f11 is bad");
    assert_eq!(run["status"], "partial");
    assert_eq!(gate_runs(&sandbox), 6);
    assert_eq!(sandbox.git(&["ls-files", "f*"]).lines().count(), 15);
    sandbox.refusal(&["cleanup", text(&run["parentRunId"])], 1, "unmerged_work");
    assert_nothing_is_left(&sandbox);
}

#[test]
fn the_tasks_own_gates_check_the_combined_tree_and_what_builds_on_a_bad_branch_stays_out() {
    let sandbox = Sandbox::new();
    let gated = |name: &str, gate: &str| {
        with(
            writer(name, &format!("touch {name}")),
            json!({ "gate": gate }),
        )
    };
    let tasks = json!([
        gated("a", "test -e a"),
        gated("b", "test -e b && test ! -e a"),
        with(writer("on-b", "touch on-b"), json!({ "worktree": ["b"] })),
        with(
            writer("on-a", "echo more > a"),
            json!({ "worktree": ["a"] })
        ),
        writer("failed", "touch failed; false"),
        writer("idle", "true"),
    ]);
    sandbox.run(tasks, 1);
    let run = land(&sandbox, &["--no-resolve"], 1);
    assert_eq!(
        of_branches(&run, "status"),
        json!([
            "landed",
            "gate_failed",
            "skipped",
            "landed",
            "skipped",
            "up_to_date"
        ])
    );
    assert_eq!(sandbox.git(&["ls-files"]), "README.md\na");
    assert_eq!(sandbox.read("a"), "more\n");
    assert_eq!(
        of_branches(&land(&sandbox, &["failed"], 0), "status"),
        json!(["landed"])
    );
}

#[test]
fn a_target_that_fails_by_itself_stops_the_landing_and_no_branch_is_blamed() {
    let sandbox = Sandbox::new();
    run_writers(&sandbox, &["a", "b"]);
    sandbox.commit("broken", "");
    let head = sandbox.git(&["rev-parse", "HEAD"]);
    let run = land(&sandbox, &["--gate", "test ! -e broken"], 1);
    assert_contains(
        text(&run["error"]),
        "main fails `test ! -e broken` by itself",
    );
    assert_eq!(of_branches(&run, "status"), json!(["skipped", "skipped"]));
    assert_eq!(sandbox.git(&["rev-parse", "HEAD"]), head);
    assert!(sandbox.model.all_requests().is_empty());
}

#[test]
fn without_a_gate_it_says_that_nothing_was_checked() {
    let sandbox = Sandbox::new();
    run_writers(&sandbox, &["a"]);
    assert_contains(
        sandbox.cli(&["land", "last"]).exits(0).stdout,
        "nothing was checked",
    );
    assert_eq!(sandbox.status()["landing"]["checked"], false);
    assert_nothing_is_left(&sandbox);
}

#[test]
fn a_hook_may_refuse_a_branch_and_what_a_hook_changes_is_checked_too() {
    let sandbox = Sandbox::new();
    run_writers(&sandbox, &["a", "secret", "b"]);
    let hook = "test ! -e secret || { echo no secrets; exit 1; }; echo formatted > a; git add a";
    sandbox.write_script(".git/hooks/pre-commit", hook);
    let refused = land(
        &sandbox,
        &["--no-resolve", "--gate", "grep -qv formatted a"],
        1,
    );
    assert_contains(text(&refused["error"]), "hooks changed the files");
    assert!(!sandbox.project.join("a").exists());

    let run = land(&sandbox, &["--no-resolve", "--gate", "true"], 1);
    assert_eq!(
        of_branches(&run, "status"),
        json!(["landed", "gate_failed", "landed"])
    );
    assert_contains(text(&of_branches(&run, "reason")[1]), "no secrets");
    assert_eq!(sandbox.read("a"), "formatted\n");
}

#[test]
fn a_dry_run_foresees_conflicts_and_changes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.run(
        json!([
            writer("a", "echo a > same"),
            writer("b", "echo b > same"),
            writer("c", "touch c")
        ]),
        0,
    );
    let refs = sandbox.git(&["for-each-ref"]);
    let preview = land(
        &sandbox,
        &["--dry-run", "--into", "new", "--gate", "false"],
        1,
    );
    assert_eq!(
        of_branches(&preview, "status"),
        json!(["landed", "conflict", "landed"])
    );
    assert_eq!(preview["gates"], json!(["false"]));
    assert_eq!(sandbox.git(&["for-each-ref"]), refs);
    assert_eq!(
        sandbox.json(&["history"], 0)["runs"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
    assert_eq!(
        of_branches(&land(&sandbox, &["--no-resolve"], 1), "status"),
        of_branches(&preview, "status")
    );
}

#[test]
fn what_cannot_be_landed_is_refused_with_the_reason() {
    let sandbox = Sandbox::new();
    let reader = sandbox.tasks(json!({ "command": "true" }));
    assert_contains(
        sandbox.refusal(&["run", &reader, "--land"], 2, "usage"),
        "nothing to land",
    );
    sandbox.json(&["run", &reader], 0);
    assert_contains(
        sandbox.refusal(&["land", "last"], 1, "wrong_state"),
        "worked in your own checkout",
    );

    let idle = sandbox.tasks(json!({ "command": "true", "access": "write" }));
    assert_contains(
        text(&sandbox.json(&["run", &idle, "--land"], 1)["error"]),
        "changed nothing",
    );
    let in_place =
        sandbox.tasks(json!({ "command": "true", "access": "write", "worktree": false }));
    assert_contains(
        sandbox.refusal(&["run", &in_place, "--land"], 2, "invalid_input"),
        "outside a worktree",
    );

    run_writers(&sandbox, &["a"]);
    sandbox.refusal(&["land", "last", "--pr"], 2, "usage");
    sandbox.refusal(&["land", "last", "--into", "a..b"], 2, "usage");
    sandbox.git(&["checkout", "--quiet", "--detach"]);
    assert_contains(
        sandbox.refusal(&["land", "last"], 1, "wrong_state"),
        "--into",
    );
}

#[test]
fn run_with_land_fails_if_a_task_did_and_also_works_in_the_background_and_for_a_script() {
    let sandbox = Sandbox::new();
    let tasks = json!([{ "command": "touch a", "access": "write" }, { "command": "false" }]);
    let id = sandbox.detach(tasks, &["--land"])["id"].take();
    assert_eq!(
        of_branches(&sandbox.json(&["wait", text(&id)], 1), "status"),
        json!(["landed"])
    );

    let script = "await runs.run('b', { command: 'echo b > b', access: 'write' });
                  await runs.run('c', { command: 'cp b c', access: 'write' });";
    sandbox.json(
        &[
            "run",
            sandbox.write_home("s.js", script).to_str().unwrap(),
            "--land",
        ],
        0,
    );
    assert_eq!(sandbox.git(&["ls-files"]), "README.md\na\nb\nc");
}
