//! What is sent to a machine, and what comes back.

use serde_json::json;

use super::{on_box, wait_until_nothing_runs};
use crate::support::host::USER;
use crate::support::sandbox::lived_in::*;
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::{assert_contains, text};

#[test]
fn work_on_a_lived_in_project_comes_home_as_a_branch_and_lands() {
    let sandbox = Sandbox::lived_in();
    let host = sandbox.add_host("box", json!({ "files": [ENV_FILE] }));
    let setup = format!(
        "mkdir -p node_modules/sum && echo 'module.exports = (a) => a[0] + a[1];' > {DEPENDENCY_FILE}"
    );
    sandbox.settings(json!({ "worktreeSetup": setup, "worktreeLink": [ENV_FILE] }));
    let before = sandbox.describe_checkout();
    let line = format!(
        "id -un; cat {UNSTAGED_FILE} {UNTRACKED_FILE}; echo '// More.' >> {CLEAN_FILE}; echo new > new.txt"
    );
    let task = on_box(json!({ "command": line, "access": "write", "gate": TEST_COMMAND }));
    let task = sandbox.run(task, 0)["tasks"][0].take();

    assert_eq!(task["machine"], "box");
    for part in [USER, UNSTAGED_LINE.trim(), "isReady"] {
        assert_contains(sandbox.result("1"), part);
    }
    assert_contains(sandbox.read(text(&task["gateOutputPath"])), TESTS_PASSED);
    let changed = sandbox.git(&["diff", "--name-only", "HEAD", text(&task["branch"])]);
    assert_eq!(changed, format!("new.txt\n{CLEAN_FILE}"));
    assert_eq!(sandbox.describe_checkout(), before);
    assert_contains(sandbox.cli(&["status"]).stdout, "command on box");

    let run = sandbox.status();
    sandbox.cli(&["land", "last"]).exits(0);
    assert_eq!(sandbox.git(&["show", "HEAD:new.txt"]), "new");
    sandbox.cli(&["cleanup", text(&run["id"])]).exits(0);
    assert!(host.kept("runs").is_empty(), "{:?}", host.kept("runs"));
    assert!(
        host.kept("worktrees").is_empty(),
        "{:?}",
        host.kept("worktrees")
    );
    assert!(
        !host
            .kept("caches")
            .iter()
            .any(|path| path.ends_with(ENV_FILE))
    );
    wait_until_nothing_runs(&sandbox);
}

#[test]
fn only_the_declared_variables_and_files_are_sent() {
    let mut sandbox = Sandbox::lived_in();
    sandbox.set_env("LISTED", "is-listed");
    sandbox.set_env("PRIVATE_KEY", "is-private");
    let host = sandbox.add_host("box", json!({ "env": ["LISTED"] }));
    let project = sandbox.project.display();
    let line = format!("env; ls -A; test ! -e {project}");
    sandbox.run(
        on_box(json!({ "command": line, "env": { "OWN": "is-own" } })),
        0,
    );
    let seen = sandbox.result("1");
    assert_contains(&seen, "LISTED=is-listed");
    assert_contains(&seen, "OWN=is-own");
    for unsent in ["is-private", ENV_FILE, "node_modules", BUILD_FOLDER] {
        let mut words = seen.split(['=', ' ', '\t', '\n']);
        assert!(!words.any(|word| word == unsent), "{unsent} in:\n{seen}");
    }
    for path in host.kept("runs") {
        let content = std::fs::read_to_string(&path).unwrap_or_default();
        assert!(!content.contains("is-private"), "{}", path.display());
    }
}

#[test]
fn a_later_task_is_sent_only_the_difference() {
    let sandbox = Sandbox::new();
    let noise: String = (0..40_000)
        .map(|_| uuid::Uuid::new_v4().to_string())
        .collect();
    sandbox.commit("large.txt", &noise);
    let host = sandbox.add_host("box", json!({}));
    sandbox.run(on_box(json!({ "command": "test -s large.txt" })), 0);
    sandbox.cli(&["cleanup", "last"]).exits(0);
    let at_first = host.network.bytes_sent();
    sandbox.commit("small.txt", "small");
    sandbox.run(
        on_box(json!({ "command": "test -s large.txt -a -s small.txt" })),
        0,
    );
    let later = host.network.bytes_sent() - at_first;
    assert!(later < noise.len() / 20, "{later} bytes");
}

#[test]
fn needs_carry_results_and_work_from_machine_to_machine() {
    let sandbox = Sandbox::new();
    let _hosts = ["box", "other"].map(|name| sandbox.add_host(name, json!({})));
    let output = sandbox.root().join("output.txt");
    let tasks = json!([
        { "name": "a", "machine": "box", "access": "write", "command": "echo from-a | tee a.txt" },
        {
            "name": "b", "machine": "other", "access": "write", "needs": ["a"], "output": output,
            "command": ["sh", "-c", "cat a.txt \"$0\" > b.txt && git log -1 --format=%H \"$1\"", "{{tasks.a.resultPath}}", "{{tasks.a.branch}}"],
        },
        { "name": "c", "needs": ["b"], "command": "cat b.txt" },
    ]);
    let run = sandbox.run(tasks, 0);
    assert_eq!(column(&run, "machine"), json!(["box", "other", null]));
    assert_eq!(sandbox.result("c").trim(), "from-a\nfrom-a");
    let tip = sandbox.git(&["rev-parse", text(&run["tasks"][0]["branch"])]);
    assert_contains(sandbox.read(output), &tip);
}

#[test]
fn documents_and_a_submodules_work_come_home_and_a_live_diff_shows_what_is_not_saved() {
    let sandbox = Sandbox::lived_in();
    let host = sandbox.add_host("box", json!({}));
    let line = format!(
        "echo '// Rates.' >> {SUBMODULE_FILE}; echo draft > work.txt; {}; mkdir build; echo inside > build/a.md; \
         echo outside > \"$HOME/b.md\"; \
         \"$HERDR_SUBAGENTS_BIN\" report --status completed --summary done --document build/a.md=A --document \"$HOME/b.md=B\"",
        held_command("a")
    );
    let run = sandbox.start(on_box(json!({ "command": line, "access": "write" })), &[]);
    host.wait_until_begun("a");
    assert_contains(
        sandbox.cli(&["diff", "last", "1"]).exits(0).stdout,
        "+draft",
    );
    host.release("a");
    let task = run.finish().exits(0).json()["tasks"][0].take();
    for (index, content) in ["inside\n", "outside\n"].into_iter().enumerate() {
        let copy = text(&task["documents"][index]["path"]);
        assert_contains(copy, "/attempts/1/documents/");
        assert_eq!(sandbox.read(copy), content);
    }
    let commit = sandbox.git(&[
        "rev-parse",
        &format!("{}:{SUBMODULE}", text(&task["branch"])),
    ]);
    let file = format!("{commit}:index.js");
    assert_contains(sandbox.git(&["-C", SUBMODULE, "show", &file]), "// Rates.");
}

#[test]
fn a_commit_that_would_write_into_git_is_not_taken() {
    let sandbox = Sandbox::new();
    let _host = sandbox.add_host("box", json!({}));
    let line = "export GIT_AUTHOR_NAME=a GIT_AUTHOR_EMAIL=a@a GIT_COMMITTER_NAME=a GIT_COMMITTER_EMAIL=a@a; \
        tree=$(printf '100644 blob %s\\t.git\\n' $(git rev-parse HEAD:README.md) | git mktree); \
        odd=$(git commit-tree -p HEAD -m odd $tree); \
        git update-ref HEAD $(git commit-tree -p $odd -m plain HEAD^{tree}); echo new > new.txt";
    let task =
        sandbox.run(on_box(json!({ "command": line, "access": "write" })), 0)["tasks"][0].take();
    assert_contains(text(&task["unsaved"]), "on the machine \"box\"");
    let commits = sandbox.git(&["log", "--all", "--format=%s"]);
    assert!(!commits.contains("odd"), "{commits}");
    assert_contains(
        sandbox.refusal(&["cleanup", "last"], 1, "unmerged_work"),
        "never came back",
    );
    sandbox.cli(&["cleanup", "last", "--force"]).exits(0);
}

#[test]
fn a_sandbox_holds_there() {
    let sandbox = Sandbox::new();
    let host = sandbox.add_host("box", json!({}));
    let line = "echo a > inside.txt && ! touch \"$HOME/outside.txt\"";
    let task = on_box(json!({ "command": line, "access": "write", "sandbox": true }));
    assert_eq!(
        sandbox.run(task, 0)["tasks"][0]["changedFiles"],
        json!(["inside.txt"])
    );
    assert!(!host.home.join("outside.txt").exists());
}
