//! A reviewer that looks on while the writer works.

use serde_json::json;

use super::{approves, blocks, report_with};
use crate::support::model::{Latch, Step};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_contains, wait_until};

/// Words near the end of every watchdog's prompt, and so after the writer's marker.
const WATCHDOG: &str = "which that agent is then sent";

fn messages(sandbox: &Sandbox) -> usize {
    sandbox.status()["tasks"][0]["messages"]
        .as_array()
        .map_or(0, Vec::len)
}

#[test]
fn a_serious_finding_reaches_the_writer_of_every_runner() {
    for runner in ["pi", "claude", "codex"] {
        let sandbox = Sandbox::with_agents(true);
        sandbox.commit("WATCHDOG.md", "Nobody may touch the vault.");
        let warned = Latch::new();
        let progress = Step::call("subagent_progress", json!({ "text": "Going on" }));
        let steps = [
            Step::bash("echo secret > vault.txt"),
            Step::bash("echo second call"),
            progress.held(&warned),
            report_with(json!({})),
        ];
        sandbox.model.script("WRITER", steps);
        sandbox
            .model
            .script(WATCHDOG, [blocks("Leave vault.txt alone")]);
        sandbox.detach(
            json!({ "runner": runner, "prompt": "WRITER", "watchdog": { "everyCalls": 2 } }),
            &[],
        );
        wait_until("the warning", || messages(&sandbox) == 1);
        warned.release();
        let task = &sandbox.json(&["wait", "last"], 0)["tasks"][0];
        // The writer makes four requests and the watchdog one. On a slow machine it may begin a second look.
        assert!(
            task["usage"]["inputTokens"].as_u64() >= Some(500),
            "{runner}"
        );
        let look = sandbox.wait_for_request(WATCHDOG, 1);
        assert!(look.mentions("+secret") && look.mentions("Nobody may touch the vault."));
        assert!(
            sandbox
                .wait_for_request("WRITER", 4)
                .mentions("Leave vault.txt alone"),
            "{runner}"
        );
        sandbox.assert_no_children();
    }
}

#[test]
fn it_stops_after_three_equal_warnings() {
    let sandbox = Sandbox::new();
    let latches = [(); 3].map(|()| Latch::new());
    sandbox.model.script(
        "WRITER",
        [Step::bash("echo x > made.txt"), Step::bash("true")],
    );
    for latch in &latches {
        sandbox.model.script(
            "WRITER",
            [Step::bash("true").held(latch), Step::bash("true")],
        );
    }
    sandbox
        .model
        .script("WRITER", [Step::bash("true"), report_with(json!({}))]);
    sandbox
        .model
        .script(WATCHDOG, vec![blocks("Wrong file"); 4]);
    let running = sandbox.start(
        json!({ "prompt": "WRITER", "watchdog": { "everyCalls": 2 } }),
        &[],
    );
    for (latch, count) in latches.iter().zip(1..) {
        wait_until("a warning", || messages(&sandbox) == count);
        latch.release();
    }
    assert_contains(running.finish().exits(0).stderr, "same warning 3 times");
    let session = sandbox.status()["tasks"][0]["sessionPath"]
        .as_str()
        .unwrap()
        .to_owned();
    let reviews = std::path::Path::new(&session).with_file_name("reviews");
    assert_eq!(std::fs::read_dir(reviews).unwrap().count(), 3);
}

#[test]
fn it_says_nothing_when_all_is_well_and_does_not_outlast_the_writer() {
    let sandbox = Sandbox::new();
    let [first_look, second_look, never] = [(); 3].map(|()| Latch::new());
    let steps = [
        Step::bash("echo one > made.txt"),
        Step::bash("true"),
        Step::bash("echo two > made.txt").held(&first_look),
        Step::bash("true"),
        report_with(json!({})).held(&second_look),
    ];
    sandbox.model.script("WRITER", steps);
    sandbox
        .model
        .script(WATCHDOG, [approves(), blocks("Too late").held(&never)]);
    sandbox.detach(
        json!({ "prompt": "WRITER", "worktree": true, "watchdog": { "everyCalls": 2 } }),
        &[],
    );
    sandbox.wait_for_request(WATCHDOG, 1);
    first_look.release();
    assert!(sandbox.wait_for_request(WATCHDOG, 2).mentions("+two"));
    second_look.release();
    sandbox.json(&["wait", "last"], 0);
    assert_eq!(messages(&sandbox), 0);
    assert!(!sandbox.wait_for_request("WRITER", 5).mentions("watchdog"));
    sandbox.assert_no_children();
}

#[test]
fn it_is_refused_where_it_could_do_nothing() {
    let sandbox = Sandbox::new();
    let watchdog = json!({ "everyCalls": 5 });
    for (task, words) in [
        (
            json!({ "command": "true", "watchdog": watchdog }),
            "cannot be steered",
        ),
        (
            json!({ "prompt": "Look.", "agent": "explorer", "watchdog": watchdog }),
            "only reads",
        ),
        (
            json!({ "prompt": "Write.", "watchdog": { "agent": "reviewer" } }),
            "everyCalls",
        ),
        (
            json!({ "prompt": "Write.", "watchdog": { "everyCalls": 0 } }),
            "from 1 up",
        ),
    ] {
        assert_contains(
            sandbox.refusal(&["run", &sandbox.tasks(task)], 2, "invalid_input"),
            words,
        );
    }
}
