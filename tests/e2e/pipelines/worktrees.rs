//! A task's own checkout, and that no change in it is ever lost.

use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use super::{merge, writer};
use crate::support::sandbox::{Sandbox, column, held_command, with};
use crate::support::{assert_contains, text};

fn on_branch(sandbox: &Sandbox, task: &Value, file: &str) -> String {
    sandbox.git(&["show", &format!("{}:{file}", text(&task["branch"]))])
}

#[test]
fn eight_worktrees_start_at_once_outside_the_project_whatever_their_names() {
    let sandbox = Sandbox::new();
    sandbox.write("README.md", "uncommitted");
    let names = [
        "plain",
        "Plain",
        "a b",
        "a/b",
        "../x.lock",
        "🙂",
        "日本語",
        &"𠮷".repeat(100),
    ];
    let tasks: Vec<_> = names
        .iter()
        .zip(0..)
        .map(|(name, n)| {
            writer(
                name,
                &format!("cp README.md {n}; {}", held_command(&n.to_string())),
            )
        })
        .collect();
    let run = sandbox.start(json!(tasks), &["-j", "8"]);
    for n in 0..8 {
        sandbox.wait_until_begun(&n.to_string());
    }
    assert!(!Path::new(text(&sandbox.wait_for_field(0, "worktree"))).starts_with(&sandbox.project));
    for n in 0..8 {
        sandbox.release(&n.to_string());
    }
    let finished = run.finish().exits(0);
    assert_contains(&finished.stderr, "without your 1 uncommitted change");
    let run = finished.json();
    assert_eq!(
        run["tasks"][0]["branch"],
        format!("herdr-subagents/{}/plain", &text(&run["id"])[..8])
    );
    assert_eq!(column(&run, "worktree"), json!(vec![Value::Null; 8]));
    assert_eq!(merge(&sandbox, &[], 0), json!(vec!["merged"; 8]));
    assert_eq!(
        [sandbox.read("7"), sandbox.read("README.md")],
        ["A project.\n", "uncommitted"]
    );
}

#[test]
fn changes_reach_the_branch_however_the_task_ends_and_retry_goes_on_from_them() {
    let sandbox = Sandbox::new();
    // Saving needs neither an identity nor a hook's approval.
    sandbox.write_home(".gitconfig", "[user]\nuseConfigOnly = true\n");
    symlink(
        sandbox.install_script("refuse", "exit 1"),
        sandbox.project.join(".git/hooks/pre-commit"),
    )
    .unwrap();
    let tasks = [
        writer("fails", "echo try >> log; [ $(wc -l < log) -eq 2 ]"),
        writer(
            "cancelled",
            &format!("echo try >> log; {}", held_command("cancelled")),
        ),
    ];
    sandbox.detach(json!(tasks), &[]);
    sandbox.wait_until_begun("cancelled");
    let run = sandbox.json(&["cancel", "last"], 0);
    assert_eq!(column(&run, "changedFiles"), json!([["log"], ["log"]]));
    assert_eq!(
        [0, 1].map(|index| on_branch(&sandbox, &run["tasks"][index], "log")),
        ["try", "try"]
    );

    sandbox.release("cancelled");
    assert_eq!(
        column(&sandbox.json(&["retry", "last"], 0), "branch"),
        column(&run, "branch")
    );
    sandbox.json(&["cleanup", text(&run["id"])], 0);
    assert_contains(
        sandbox.cli(&["diff", "last", "fails"]).exits(0).stdout,
        "+try\n+try\n",
    );
}

#[test]
fn what_cannot_be_committed_stays_in_the_worktree_and_the_run_says_so() {
    let sandbox = Sandbox::new();
    let nested =
        "git init -q lib && cd lib && echo precious > file && git add . && git commit -qm work";
    let run = sandbox.run(writer("nested", nested), 0);
    assert_contains(sandbox.cli(&["status"]).stdout, "changes are still in");
    assert_eq!(merge(&sandbox, &[], 1), json!(["skipped"]));
    sandbox.refusal(&["cleanup", "last"], 1, "unmerged_work");
    sandbox.refusal(&["cleanup", "last", "--force"], 1, "git_failed");
    let worktree = Path::new(text(&run["tasks"][0]["worktree"]));
    assert_eq!(sandbox.read(worktree.join("lib/file")), "precious\n");
}

#[test]
fn a_shared_worktree_is_set_up_once_and_lasts_until_its_last_task_has_settled() {
    let sandbox = Sandbox::new();
    sandbox.commit("sub/.gitignore", "ignored*\n");
    sandbox.settings(json!({ "worktreeSetup": "echo set up >> sub/ignored" }));
    let report =
        "herdr-subagents report --status completed --summary s --document ignored.md=notes";
    let tasks = json!([
        with(writer("make", &format!("echo made > new; echo notes > ignored.md; {report}")), json!({ "cwd": "sub" })),
        { "name": "review", "command": "cat sub/new sub/ignored", "worktree": "make" },
        with(writer("stacked", "cat sub/new"), json!({ "baseRef": "{{tasks.make.branch}}" })),
    ]);
    let run = sandbox.run(tasks, 0);
    assert_eq!(
        [sandbox.result("review"), sandbox.result("stacked")],
        ["made\nset up\n", "made\n"]
    );
    assert_eq!(
        sandbox.read(text(&run["tasks"][0]["documents"][0]["path"])),
        "notes\n"
    );
    assert_eq!(sandbox.git(&["worktree", "list"]).lines().count(), 1);

    sandbox.settings(json!({ "worktreeSetup": "echo no network; false" }));
    let task = sandbox.run(writer("unprepared", "true"), 1)["tasks"][0].take();
    assert!(
        task["errorKind"] == "launch_failed" && text(&task["error"]).contains("no network"),
        "{task}"
    );
}

#[test]
fn a_folder_that_git_does_not_track_can_be_worked_in() {
    let sandbox = Sandbox::new();
    std::fs::create_dir(sandbox.project.join("new")).unwrap();
    let run = sandbox.run(with(writer("a", "touch file"), json!({ "cwd": "new" })), 0);
    assert_eq!(column(&run, "changedFiles"), json!([["new/file"]]));
}

#[test]
fn diff_is_a_patch_that_applies_while_the_task_runs_and_afterwards() {
    let sandbox = Sandbox::new();
    sandbox.git(&["config", "diff.noprefix", "true"]);
    let script = format!(
        r"echo changed > README.md; git commit -qam own; printf '\0\1' > 'new file'; {}",
        held_command("a")
    );
    sandbox.detach(
        json!([writer("a", &script), { "name": "plain", "command": "true" }]),
        &[],
    );
    sandbox.wait_until_begun("a");
    let live = sandbox.cli(&["diff", "last", "a"]).exits(0).stdout;
    sandbox.release("a");
    sandbox.json(&["wait", "last"], 0);
    sandbox.commit("later", "not part of the change");
    assert_eq!(sandbox.cli(&["diff", "last", "a"]).exits(0).stdout, live);
    sandbox.git(&["apply", sandbox.write_home("patch", live).to_str().unwrap()]);
    assert_eq!(
        [sandbox.read("README.md"), sandbox.read("new file")],
        ["changed\n", "\0\x01"]
    );
    assert_contains(
        sandbox.refusal(&["diff", "last", "plain"], 1, "wrong_state"),
        "no worktree",
    );
}
