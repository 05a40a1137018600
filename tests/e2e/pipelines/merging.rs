//! Which branches `merge` takes, and what it leaves alone.

use serde_json::{Value, json};

use super::{merge, writer};
use crate::support::sandbox::{Sandbox, held_task, with};
use crate::support::{assert_contains, text};

fn review(of: &str, verdict: &str) -> Value {
    let data = json!({ "verdict": verdict }).to_string();
    let report = [
        "herdr-subagents",
        "report",
        "--status",
        "completed",
        "--summary",
        "s",
        "--data",
        &data,
    ];
    json!({ "name": format!("{of} {verdict}"), "command": report, "worktree": of })
}

#[test]
fn failed_and_blocked_branches_merge_only_when_named() {
    let sandbox = Sandbox::new();
    let tasks = json!([
        writer("failed", "touch failed; false"),
        writer("blocked", "touch blocked"),
        review("blocked", "blocked"),
        writer("fixed", "touch fixed"),
        with(
            review("fixed", "approved"),
            json!({ "needs": ["fixed blocked"] })
        ),
        review("fixed", "blocked"),
        with(
            writer("stacked", "touch stacked"),
            json!({ "baseRef": "{{tasks.blocked.branch}}" })
        ),
    ]);
    sandbox.run(tasks, 1);
    assert_eq!(
        merge(&sandbox, &[], 0),
        json!(["skipped", "skipped", "merged", "skipped"])
    );
    assert_eq!(sandbox.git(&["ls-files"]), "README.md\nfixed");
    assert_contains(
        sandbox.cli(&["merge", "last"]).stdout,
        r#"the verdict of "blocked blocked" is blocked"#,
    );
    assert_eq!(
        merge(&sandbox, &["failed", "blocked"], 0),
        json!(["merged", "merged"])
    );
    assert_eq!(
        merge(&sandbox, &[], 0),
        json!(["up_to_date", "up_to_date", "up_to_date", "merged"])
    );
}

#[test]
fn a_dry_run_foresees_the_conflict_at_which_the_merge_stops() {
    let sandbox = Sandbox::new();
    sandbox.run(
        json!([
            writer("a", "echo a > 'both é'"),
            writer("b", "echo b > 'both é'; touch b"),
            writer("c", "touch c")
        ]),
        0,
    );
    let head = sandbox.git(&["rev-parse", "HEAD"]);
    assert_eq!(
        merge(&sandbox, &["--dry-run"], 1),
        json!(["would_merge", "conflict", "not_reached"])
    );
    assert_eq!(sandbox.git(&["rev-parse", "HEAD"]), head);

    sandbox.write("README.md", "my own edit");
    assert_eq!(
        sandbox.json(&["merge", "last"], 1)["branches"][1]["conflicts"],
        json!(["both é"])
    );
    assert_eq!(sandbox.git(&["status", "--porcelain"]), " M README.md");
    assert_eq!(
        [sandbox.read("both é"), sandbox.read("README.md")],
        ["a\n", "my own edit"]
    );

    assert_contains(
        sandbox.refusal(&["cleanup", "last"], 1, "unmerged_work"),
        "--force",
    );
    assert_eq!(
        sandbox.json(&["cleanup", "--older-than", "0"], 0)["removed"],
        json!([])
    );
    sandbox.json(&["cleanup", "last", "--force"], 0);
    assert_eq!(sandbox.git(&["branch"]), "* main");
}

#[test]
fn the_users_own_files_are_never_written_over() {
    let sandbox = Sandbox::new();
    sandbox.run(
        json!([
            writer("edits", "echo theirs > README.md"),
            writer("adds", "echo theirs > new"),
            writer("ignored", "echo theirs > .env")
        ]),
        0,
    );
    sandbox.write(".gitignore", ".env\n");
    for (task, file) in [("edits", "README.md"), ("adds", "new"), ("ignored", ".env")] {
        sandbox.write(file, "mine");
        let branch = sandbox.json(&["merge", "last", task], 1)["branches"][0].take();
        assert_contains(text(&branch["reason"]), file);
        assert_eq!(sandbox.read(file), "mine");
    }
}

#[test]
fn a_hook_that_refuses_the_merge_leaves_the_checkout_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.run(writer("a", "touch a"), 0);
    sandbox.commit("later", "");
    let hook = sandbox.install_script("refuse", "echo not today; exit 1");
    std::os::unix::fs::symlink(hook, sandbox.project.join(".git/hooks/pre-merge-commit")).unwrap();
    assert_contains(sandbox.cli(&["merge", "last"]).exits(1).stdout, "not today");
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "");
}

#[test]
fn carried_over_branches_merge_too_but_not_under_a_working_writer() {
    let sandbox = Sandbox::new();
    sandbox.run(
        json!([
            writer("first", "touch first"),
            writer("second", "test -e second || ! touch second")
        ]),
        1,
    );
    let retried = sandbox.json(&["retry", "last"], 0);
    sandbox.detach(with(held_task("busy"), json!({ "access": "write" })), &[]);
    sandbox.wait_until_begun("busy");
    assert_contains(
        sandbox
            .cli(&["merge", text(&retried["id"])])
            .exits(1)
            .stdout,
        "task \"busy\"",
    );
    sandbox.json(&["cancel", "last"], 0);
    sandbox.json(&["merge", text(&retried["id"])], 0);
    assert_eq!(sandbox.git(&["ls-files"]), "README.md\nfirst\nsecond");
}
