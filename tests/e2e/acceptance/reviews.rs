//! A second agent judges the finished work.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::{approves, attests, blocks};
use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, with};
use crate::support::{assert_contains, process, text, wait_until};

/// Words near the end of every reviewer's prompt, and so after the writer's marker.
const REVIEWER: &str = "List each of these in `blockers`";

fn reviewed(fields: Value) -> Value {
    let acceptance = json!({ "criteria": ["made.txt greets"], "review": true });
    with(
        json!({ "name": "work", "prompt": "WRITER", "acceptance": acceptance }),
        fields,
    )
}

fn writes(word: &str) -> Step {
    Step::bash(format!("echo {word} > made.txt"))
}

#[test]
fn blockers_go_back_to_the_writer_of_every_runner_and_the_reviews_are_its_cost() {
    for runner in ["pi", "claude", "codex"] {
        let sandbox = Sandbox::with_agents(true);
        sandbox.write("README.md", "the user's own edit\n");
        sandbox.model.script("WRITER", [writes("helo"), attests()]);
        sandbox
            .model
            .script("its reviewer blocked it", [writes("hello"), attests()]);
        sandbox
            .model
            .script(REVIEWER, [blocks("made.txt:1 is misspelt"), approves()]);
        let task = &sandbox.run(reviewed(json!({ "runner": runner })), 0)["tasks"][0];
        assert_eq!(task["acceptance"], "reviewed", "{runner}");
        assert_eq!(
            [&task["review"]["verdict"], &task["review"]["summary"]],
            ["approved", "It holds."]
        );
        assert_eq!(
            [&task["attempts"], &task["usage"]["inputTokens"]],
            [2, 600],
            "{runner}"
        );

        let first = sandbox.wait_for_request(REVIEWER, 1);
        for words in [
            "+helo",
            "[1] made.txt greets",
            "See made.txt:1",
            "This task is read-only",
        ] {
            assert!(first.mentions(words), "{runner}: {words}");
        }
        assert!(!first.mentions("the user's own edit"));
        assert!(
            !first
                .tools
                .iter()
                .any(|tool| tool.eq_ignore_ascii_case("write"))
        );
        let retry = sandbox.wait_for_request("its reviewer blocked it", 1);
        assert!(retry.mentions("made.txt:1 is misspelt") && retry.mentions("The reasoning."));
        assert!(
            sandbox
                .wait_for_request(REVIEWER, 2)
                .mentions("@@ -0,0 +1 @@\n+hello")
        );
        sandbox.assert_no_children();
    }
}

#[test]
fn rejected_work_fails_and_does_not_land_and_nothing_of_its_reviewer_is_saved() {
    let sandbox = Sandbox::lived_in();
    sandbox.write_home(
        ".pi/agent/herdr-subagents/agents/critic.md",
        "---\ndescription: Finds fault\naccess: write\nmodel: scripted/backup\n---\nYou are hard to please.\n",
    );
    sandbox.model.script("WRITER", [writes("hello"), attests()]);
    sandbox.model.script(
        REVIEWER,
        [
            Step::bash("echo meddled > made.txt"),
            blocks("it has no test"),
        ],
    );
    let acceptance =
        json!({ "criteria": ["made.txt greets"], "review": "critic", "verify": ["true"] });
    let fields = json!({ "worktree": true, "retries": 0, "acceptance": acceptance });
    let task = &sandbox.run(reviewed(fields), 1)["tasks"][0];
    assert_eq!(
        [&task["errorKind"], &task["acceptance"]],
        ["rejected", "rejected"]
    );
    assert_contains(text(&task["error"]), "it has no test");
    assert_contains(
        sandbox.read(text(&task["review"]["resultPath"])),
        "The reasoning.",
    );
    let request = sandbox.wait_for_request(REVIEWER, 1);
    assert!(request.model == "backup" && request.mentions("hard to please"));
    assert!(!request.tools.contains(&"write".into()));
    assert_eq!(
        sandbox.git(&["show", &format!("{}:made.txt", text(&task["branch"]))]),
        "hello"
    );

    let overview = &sandbox.json(&["summary", "last"], 0)["tasks"][0];
    assert_eq!(
        [&overview["gate"], &overview["acceptance"]],
        ["passed", "rejected"]
    );
    sandbox.cli(&["land", "last"]);
    assert!(!sandbox.project.join("made.txt").exists());
}

#[test]
fn a_reviewer_that_gives_no_verdict_accepts_nothing() {
    let sandbox = Sandbox::new();
    sandbox.model.script("WRITER", [attests()]);
    sandbox
        .model
        .script(REVIEWER, vec![Step::error(401, "no such key"); 2]);
    let task = &sandbox.run(reviewed(json!({ "retries": 0 })), 1)["tasks"][0];
    assert_eq!(
        [&task["errorKind"], &task["acceptance"]],
        ["review_failed", "rejected"]
    );
    assert_contains(text(&task["error"]), "no such key");
    assert_eq!(sandbox.model.requests(REVIEWER).len(), 2);
}

#[test]
fn a_reviewer_waits_for_no_person() {
    for runner in ["pi", "claude", "codex"] {
        let sandbox = Sandbox::with_agents(true);
        sandbox.model.script("WRITER", [attests()]);
        let question = Step::call("subagent_ask", json!({ "question": "Is it good?" }));
        sandbox
            .model
            .script(REVIEWER, [question, Step::bash("touch probe"), approves()]);
        let run = sandbox.run(reviewed(json!({ "runner": runner })), 0);
        assert_eq!(column(&run, "attempts"), json!([1]), "{runner}");
    }
}

/// Starts a run whose reviewer has made one request, and is held at its second.
fn held_in_review(sandbox: &Sandbox) -> Latch {
    let latch = Latch::new();
    sandbox.model.script("WRITER", [writes("hello"), attests()]);
    sandbox.model.script(
        REVIEWER,
        [
            Step::bash("sleep 600 >/dev/null 2>&1 &"),
            approves().held(&latch),
        ],
    );
    sandbox.detach(reviewed(json!({ "worktree": true })), &[]);
    sandbox.wait_for_request(REVIEWER, 2);
    latch
}

#[test]
fn a_review_can_be_cancelled_and_leaves_no_process() {
    let sandbox = Sandbox::new();
    held_in_review(&sandbox);
    assert_eq!(sandbox.status()["tasks"][0]["waitingFor"], "its reviewer");
    let task = &sandbox.json(&["cancel", "last"], 0)["tasks"][0];
    assert_eq!(
        [&task["status"], &task["acceptance"]],
        [&json!("cancelled"), &Value::Null]
    );
    assert_eq!(task["usage"]["inputTokens"], 300);
    sandbox.assert_no_children();
}

#[test]
fn a_review_needs_no_supervisor() {
    let sandbox = Sandbox::new();
    let latch = held_in_review(&sandbox);
    for process in sandbox
        .processes()
        .iter()
        .filter(|it| it.is_background_supervisor())
    {
        process::send(process.pid, Signal::SIGKILL);
    }
    latch.release();
    assert_eq!(sandbox.wait_for_field(0, "acceptance"), "reviewed");
    assert_eq!(
        column(&sandbox.json(&["resume", "last"], 0), "attempts"),
        json!([1])
    );
}

#[test]
fn a_reviewer_ends_with_its_tasks_wrapper_and_resume_reviews_again_without_the_writer() {
    let sandbox = Sandbox::new();
    held_in_review(&sandbox);
    let mut owners = sandbox.processes();
    owners.retain(|it| it.is_background_supervisor() || it.is_wrapper());
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for process in &owners {
            process::send(process.pid, signal);
        }
    }
    wait_until("everything to be gone", || sandbox.processes().is_empty());
    sandbox.model.script(REVIEWER, [approves()]);
    let task = &sandbox.json(&["resume", "last"], 0)["tasks"][0];
    assert_eq!(task["acceptance"], "reviewed");
    assert_eq!([&task["attempts"], &task["usage"]["inputTokens"]], [1, 400]);
    assert!(sandbox.wait_for_request(REVIEWER, 3).mentions("+hello"));
}

#[test]
fn a_reviewer_is_held_to_the_ceilings_before_the_run_starts() {
    let sandbox = Sandbox::new();
    let unknown = reviewed(json!({ "acceptance": { "review": "reviwer" } }));
    assert_contains(
        sandbox.refusal(&["run", &sandbox.tasks(unknown)], 2, "invalid_input"),
        "unknown agent",
    );
    sandbox.settings(json!({ "allowedAgents": ["worker"] }));
    let file = sandbox.tasks(reviewed(json!({})));
    assert_contains(
        sandbox.refusal(&["run", &file], 2, "invalid_input"),
        "allowedAgents",
    );
}
