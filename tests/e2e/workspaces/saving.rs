//! All of a task's work reaches its branch, and nothing else does.

use std::path::Path;

use serde_json::json;

use super::{
    assert_no_worktrees, files_in_history, on_branch, own_writer, plain_writer, run_at_once,
};
use crate::support::sandbox::lived_in::*;
use crate::support::sandbox::{Sandbox, column, with};
use crate::support::{assert_contains, text};

#[test]
fn what_set_up_and_gates_make_or_change_is_never_committed() {
    let sandbox = Sandbox::new();
    sandbox.commit("lock", "1\n");
    sandbox.settings(json!({ "worktreeSetup": "echo KEY=secret > .env; echo 2 > lock" }));
    let work = "echo try >> work; echo MORE=1 >> .env; git add -A; git commit -qm all";
    let gate = "touch coverage; echo formatted > README.md; [ $(wc -l < work) -eq 2 ]";
    let run = sandbox.run(
        with(own_writer("a", work), json!({ "gate": gate, "retries": 1 })),
        0,
    );
    assert_eq!(files_in_history(&sandbox, &run["tasks"][0]), ["work"]);
    assert_eq!(on_branch(&sandbox, &run["tasks"][0], "work"), "try\ntry");
    assert_contains(text(&run["tasks"][0]["warning"]), "leaves out .env");
    assert_no_worktrees(&sandbox);
}

#[test]
fn a_reader_that_changes_files_is_flagged_and_a_command_without_access_is_saved() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        own_writer("build", "echo good > a"),
        { "name": "review", "worktree": "build", "access": "read", "command": "echo broken > a; touch notes; git commit -qam sneaked" },
        { "name": "format", "worktree": "build", "needs": "review", "command": "cp a b" },
    ]);
    let run = sandbox.run(tasks, 0);
    assert_eq!(files_in_history(&sandbox, &run["tasks"][0]), ["a", "b"]);
    assert_eq!(
        ["a", "b"].map(|file| on_branch(&sandbox, &run["tasks"][0], file)),
        ["good", "good"]
    );
    let warning = text(&run["tasks"][1]["warning"]);
    assert_contains(warning, "only to read, but changed a, notes");
    assert_contains(sandbox.read(warning.rsplit(' ').next().unwrap()), "+broken");
}

#[test]
fn work_is_found_wherever_the_task_took_head() {
    let sandbox = Sandbox::new();
    sandbox.commit("later", "");
    let commit = |file: &str| format!("touch {file}; git add {file}; git commit -qm {file}");
    let tasks = json!([
        own_writer(
            "branched",
            &format!("git checkout -qb feature; {}; touch more", commit("a"))
        ),
        own_writer("detached", "git checkout -q --detach; touch b"),
        own_writer(
            "went-back",
            &format!("{}; git checkout -q main~1; touch d", commit("c"))
        ),
        own_writer(
            "came-back",
            &format!("git checkout -qb side; {}; git checkout -q -", commit("e"))
        ),
    ]);
    let run = sandbox.run(tasks, 0);
    assert_eq!(
        column(&run, "changedFiles"),
        json!([["a", "more"], ["b"], ["c", "d"], ["e"]])
    );
    assert_no_worktrees(&sandbox);
}

#[test]
fn a_file_and_a_folder_may_change_places_and_a_name_need_not_be_text() {
    let sandbox = Sandbox::new();
    sandbox.commit("folder/file", "");
    let work = r#"rm -r folder README.md; touch folder; mkdir README.md; touch README.md/file "$(printf 'caf\351')""#;
    let run = sandbox.run(own_writer("a", work), 0);
    let files = sandbox.git(&[
        "ls-tree",
        "-r",
        "--name-only",
        text(&run["tasks"][0]["branch"]),
    ]);
    assert_eq!(files, "README.md/file\n\"caf\\351\"\nfolder");
}

#[test]
fn work_in_a_submodule_is_merged_and_can_be_checked_out_without_the_users_edits_there() {
    let sandbox = Sandbox::lived_in();
    sandbox.write(format!("{SUBMODULE}/mine"), "mine\n");
    let work = format!("cp {SUBMODULE}/mine {SUBMODULE}/new");
    let task = with(
        plain_writer("a", &work),
        json!({ "gate": format!("touch {SUBMODULE}/coverage") }),
    );
    let run = run_at_once(
        &sandbox,
        json!([task, plain_writer("b", "git submodule update --init")]),
        0,
    );
    assert_eq!(column(&run, "changedFiles"), json!([[SUBMODULE], null]));
    let kept = sandbox.git(&[
        "for-each-ref",
        "--format=%(refname)",
        "refs/herdr-subagents/*/a/submodule-files-*",
    ]);
    assert_eq!(sandbox.git(&["show", &format!("{kept}:new")]), "mine");
    assert_no_worktrees(&sandbox);

    sandbox.json(&["merge", "last"], 0);
    sandbox.json(&["cleanup", "last"], 0);
    sandbox.git(&["-C", SUBMODULE, "gc", "--quiet", "--prune=now"]);
    sandbox.git(&["submodule", "update", "--no-fetch"]);
    assert_eq!(sandbox.git(&["-C", SUBMODULE, "ls-files"]), "index.js\nnew");
    assert_eq!(
        sandbox.git(&["-C", SUBMODULE, "status", "--porcelain", "-uall"]),
        "?? mine"
    );
}

#[test]
fn work_that_cannot_be_saved_feeds_nobody_and_keeps_merge_from_succeeding() {
    let sandbox = Sandbox::lived_in();
    sandbox.git(&["submodule", "deinit", "--all"]);
    let tasks = json!([
        own_writer("a", &format!("touch a {SUBMODULE}/precious")),
        { "name": "next", "command": "true", "needs": "a" },
    ]);
    let run = sandbox.run(tasks, 1);
    assert_eq!(
        column(&run, "errorKind"),
        json!([null, "dependency_failed"])
    );
    assert_eq!(column(&run, "status"), json!(["completed", "skipped"]));
    for args in [&["merge", "last"][..], &["merge", "last", "a"]] {
        assert_contains(sandbox.cli(args).exits(1).stdout, "not initialised");
    }

    let worktree = Path::new(text(&run["tasks"][0]["worktree"]));
    std::fs::rename(
        worktree.join(SUBMODULE).join("precious"),
        worktree.join("precious"),
    )
    .unwrap();
    sandbox.json(&["merge", "last", "a"], 0);
    assert!(sandbox.project.join("precious").exists());
}

#[test]
fn a_conflict_that_was_resolved_in_the_file_counts_as_resolved() {
    let sandbox = Sandbox::new();
    sandbox.git(&["branch", "old"]);
    sandbox.commit("README.md", "ours\n");
    let conflict = "echo theirs > README.md; git commit -qam theirs; git merge main";
    let tasks = json!({
        "defaults": { "baseRef": "old" },
        "tasks": [own_writer("resolved", &format!("{conflict}; echo both > README.md")), own_writer("left", &format!("{conflict}; true"))],
    });
    let run = sandbox.run(tasks, 0);
    assert_contains(
        text(&run["tasks"][1]["unsaved"]),
        "unresolved conflicts in README.md",
    );
    sandbox.json(&["merge", "last", "resolved"], 0);
    assert_eq!(sandbox.read("README.md"), "both\n");
}

#[test]
fn a_reported_folder_outlives_the_worktree() {
    let sandbox = Sandbox::lived_in();
    let work = "mkdir -p build/html; echo page > build/html/index; herdr-subagents report --status completed --summary s --document build=site";
    let run = sandbox.run(own_writer("a", work), 0);
    assert_no_worktrees(&sandbox);
    assert_eq!(
        sandbox.read(Path::new(text(&run["tasks"][0]["documents"][0]["path"])).join("html/index")),
        "page\n"
    );
}
