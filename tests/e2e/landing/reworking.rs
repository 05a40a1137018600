//! A branch that does not fit goes back to its agent.

use serde_json::json;

use super::{assert_nothing_is_left, land, of_branches, subjects, writer};
use crate::support::model::Step;
use crate::support::sandbox::{Sandbox, column};
use crate::support::{assert_contains, text};

fn done(summary: &str) -> Step {
    Step::report(summary, "result")
}

#[test]
fn a_conflict_goes_back_to_its_agents_own_conversation_in_a_pane() {
    for runner in ["pi", "claude", "codex"] {
        let mut sandbox = Sandbox::with_agents(true);
        let _tmux = sandbox.enter_tmux((160, 50));
        let resolve = "echo both > README.md";
        sandbox.model.script(
            "SECOND",
            [
                Step::bash("echo second > README.md; echo seen earlier"),
                done("Say second"),
                Step::bash(resolve),
                done("Resolved"),
            ],
        );
        let tasks = json!([
            writer("first", "echo first > README.md; echo Say first"),
            { "name": "second", "prompt": "SECOND", "runner": runner, "worktree": true },
        ]);
        let source = sandbox.run(tasks, 0);
        let run = land(&sandbox, &["--gate", "grep both README.md"], 0);
        assert_eq!(
            of_branches(&run, "status"),
            json!(["landed", "resolved"]),
            "{runner}"
        );
        assert!(text(&run["tasks"][0]["paneId"]).starts_with('%'));
        let request = sandbox.wait_for_request("SECOND", 3);
        for told in ["seen earlier", "It conflicts in: README.md", "Say first"] {
            assert!(request.mentions(told), "{runner} was not told {told}");
        }
        assert_eq!(subjects(&sandbox, "HEAD~2.."), ["Say first", "Say second"]);
        assert_eq!(sandbox.read("README.md"), "both\n");
        assert_nothing_is_left(&sandbox);

        assert_eq!(
            of_branches(&land(&sandbox, &[], 0), "status"),
            json!(["up_to_date", "up_to_date"])
        );
        sandbox.json(&["cleanup", text(&source["id"]), text(&run["id"])], 0);
        assert_eq!(
            sandbox.git(&["for-each-ref", "--format=%(refname)"]),
            "refs/heads/main"
        );
    }
}

#[test]
fn a_commands_branch_that_turns_the_gate_red_goes_to_a_worker_for_two_tries() {
    let sandbox = Sandbox::new();
    sandbox.model.script(
        "is being landed",
        [done("Did nothing"), Step::bash("mv b c"), done("Renamed")],
    );
    sandbox.run(
        json!([writer("a", "touch a; echo Made a"), writer("b", "touch b")]),
        0,
    );
    let run = land(
        &sandbox,
        &[
            "--gate",
            "! { test -e a && test -e b && echo a and b clash; }",
        ],
        0,
    );
    assert_eq!(of_branches(&run, "status"), json!(["landed", "resolved"]));
    assert_eq!(sandbox.git(&["ls-files"]), "README.md\na\nc");
    let request = sandbox.wait_for_request("is being landed", 1);
    assert!(
        ["a and b clash", "Made a", "ran `touch b`"]
            .iter()
            .all(|told| request.mentions(told))
    );
}

#[test]
fn markers_that_are_left_never_land_and_the_branch_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.model.script(
        "is being landed",
        [done("Did nothing"), done("Nothing again")],
    );
    let source = sandbox.run(
        json!([
            writer("a", "echo a > same"),
            writer("b", "echo b > same"),
            writer("c", "touch c")
        ]),
        0,
    );
    let run = land(&sandbox, &[], 1);
    assert_eq!(
        of_branches(&run, "status"),
        json!(["landed", "conflict", "landed"])
    );
    assert_contains(
        text(&of_branches(&run, "reason")[1]),
        "conflicts in same; its agent tried twice",
    );
    assert_eq!(
        column(&run, "name"),
        json!(["resolve-b-1", "resolve-b-2", "prepare-3"])
    );
    assert_eq!(sandbox.read("same"), "a\n");
    assert_eq!(
        sandbox.git(&[
            "show",
            &format!("{}:same", text(&source["tasks"][1]["branch"]))
        ]),
        "b"
    );
}

#[test]
fn work_that_is_added_to_a_landed_branch_lands_by_itself() {
    let sandbox = Sandbox::new();
    sandbox.model.script(
        "WRITE",
        [
            Step::bash("echo 1 > a"),
            done("One"),
            Step::bash("echo 2 > a"),
            done("Two"),
        ],
    );
    let source = sandbox.run(
        json!({ "name": "a", "prompt": "WRITE", "worktree": true }),
        0,
    );
    land(&sandbox, &[], 0);
    sandbox.json(&["continue", text(&source["id"]), "a", "More."], 0);
    assert_eq!(
        of_branches(&land(&sandbox, &["--no-resolve"], 0), "status"),
        json!(["landed"])
    );
    assert_eq!(subjects(&sandbox, "HEAD~2.."), ["One", "Two"]);
}
