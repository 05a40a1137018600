//! Missions and their shared state.

use std::fs::File;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::model::Step;
use crate::support::process::Running;
use crate::support::sandbox::{Sandbox, column, held_command};
use crate::support::{assert_contains, text};

#[test]
fn state_outlives_runs_and_a_closed_mission_takes_no_more() {
    let sandbox = Sandbox::new();
    sandbox.write("count.js", "const n = (await state.get('n')) ?? 0;\nawait state.set('n', n + 1);\nawait state.set('none', null);\nreturn [n, await state.get('none'), typeof await state.get('x')];");
    let run = ["run", "count.js", "--mission", "../the goal"];
    assert_eq!(
        sandbox.json(&run, 0)["value"],
        json!([0, null, "undefined"])
    );
    let second = sandbox.json(&run, 0);
    assert_eq!(
        (&second["value"][0], &second["mission"]),
        (&json!(1), &json!("../the goal"))
    );

    let shown = sandbox.json(&["mission", "show", "../the goal"], 0);
    assert_eq!(
        (&shown["state"], &shown["runs"][0]["id"]),
        (&json!({ "n": 2, "none": null }), &second["id"])
    );
    assert_contains(
        sandbox.cli(&["mission", "list"]).exits(0).stdout,
        "../the goal  open  2 runs",
    );
    assert_eq!(
        sandbox.json(&["mission", "close", "../the goal"], 0)["status"],
        "closed"
    );
    assert_contains(sandbox.cli(&run).exits(2).stderr, "is closed");
    sandbox.cli(&["mission", "show", "other"]).exits(2);
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "?? count.js");
}

#[test]
fn runs_that_write_at_once_lose_no_key() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "fill.js",
        "for (let n = 0; n < 20; n++) await state.set(args.who + n, n);",
    );
    let runs = ["a", "b", "c"].map(|who| {
        sandbox.spawn(&[
            "run",
            "fill.js",
            "--mission",
            "m",
            "--arg",
            &format!("who={who}"),
        ])
    });
    for run in runs {
        run.finish().exits(0);
    }
    assert_eq!(
        sandbox.json(&["mission", "show", "m"], 0)["state"]
            .as_object()
            .unwrap()
            .len(),
        60
    );
}

#[test]
fn a_replay_does_not_write_over_a_later_value_even_if_its_journal_lost_the_answer() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "slow.js",
        format!(
            "await state.set('owner', 'first');\nawait runs.host('held', {{ command: {} }});",
            json!(held_command("held"))
        ),
    );
    let first = sandbox.spawn(&["run", "slow.js", "--mission", "m"]);
    sandbox.wait_until_begun("held");
    first.signal(Signal::SIGKILL);
    let interrupted = sandbox.status();
    sandbox.write(
        format!("{}/journal.jsonl", text(&interrupted["recordDirectory"])),
        "{\"id\":1,\"at\":\"20",
    );

    sandbox.write("later.js", "await state.set('owner', 'second');");
    sandbox.json(&["run", "later.js", "--mission", "m"], 0);
    sandbox.release("held");
    sandbox.json(&["resume", text(&interrupted["id"])], 0);
    assert_eq!(
        sandbox.json(&["mission", "show", "m"], 0)["state"]["owner"],
        "second"
    );
    assert_eq!(sandbox.times_begun("held"), 1);
}

#[test]
fn tasks_are_told_the_objective_and_the_settled_decisions() {
    let sandbox = Sandbox::new();
    sandbox.json(&["mission", "set", "m", "--objective", "THE-GOAL"], 0);
    sandbox.json(&["mission", "decide", "m", "Which store?"], 0);
    sandbox.json(&["mission", "decide", "m", "STILL-OPEN?"], 0);
    let shown = sandbox.json(&["mission", "decide", "m", "1", "PLAIN-FILES"], 0);
    assert_eq!(
        shown["next"],
        json!({ "kind": "decision", "number": 2, "question": "STILL-OPEN?" })
    );
    sandbox.model.script("WORK", [Step::report("ok", "ok")]);
    sandbox.json(&["run", "--prompt", "WORK", "--mission", "m"], 0);
    let system = sandbox.wait_for_request("WORK", 1).system;
    assert_eq!(
        ["THE-GOAL", "PLAIN-FILES", "STILL-OPEN"].map(|part| system.contains(part)),
        [true, true, false]
    );

    sandbox.json(
        &[
            "mission",
            "link",
            "m",
            "https://example.com/1",
            "--title",
            "Plan",
        ],
        0,
    );
    let shown = sandbox.cli(&["mission", "show", "m"]).exits(0).stdout;
    for line in [
        "decision 2, open: STILL-OPEN?",
        "receipt: https://example.com/1 Plan",
        "used: ",
    ] {
        assert_contains(&shown, line);
    }
}

#[test]
fn runs_share_the_budget_and_a_cleanup_gives_none_of_it_back() {
    let sandbox = Sandbox::new();
    sandbox.json(&["mission", "set", "m", "--budget-tokens", "1500"], 0);
    sandbox.model.script(
        "SPEND",
        vec![Step::report("ok", "ok").input_tokens(1000); 2],
    );
    let spend = ["run", "--prompt", "SPEND", "--read-only", "--mission", "m"];
    let first = sandbox.json(&spend, 0);
    sandbox.json(&["cleanup", text(&first["id"])], 0);
    let used = 1000 + first["usage"]["outputTokens"].as_u64().unwrap();
    let shown = sandbox.json(&["mission", "show", "m"], 0);
    assert_eq!(
        (&shown["budgetLeft"]["tokens"], &shown["usage"]),
        (&json!(1500 - used), &first["usage"])
    );

    let tasks = json!([{ "command": held_command("held") }, { "command": "true" }]);
    let waiting = sandbox.start(tasks, &["--mission", "m"]);
    sandbox.wait_until_begun("held");
    sandbox.json(&spend, 0);
    sandbox.release("held");
    assert_eq!(
        column(&waiting.finish().exits(1).json(), "errorKind"),
        json!([null, "budget"])
    );
    assert_contains(sandbox.refusal(&spend, 2, "usage"), "is spent");
    sandbox.json(&["mission", "set", "m", "--no-budget"], 0);
    sandbox.json(&[&spend[..], &["--dry-run"]].concat(), 0);
}

/// Holds the lock of the project's missions, as a supervisor that was suspended at the wrong moment would.
fn lock_missions(sandbox: &Sandbox) -> File {
    let lock = File::open(sandbox.project.join(".pi/herdr-subagents/missions/.lock")).unwrap();
    lock.lock().unwrap();
    lock
}

/// Starts a run of the mission `m`, and lets its agent work while the missions are locked. Returns the run, which
/// waits in the command `after`, and the lock.
fn spend_while_locked(sandbox: &Sandbox) -> (Running, File) {
    let report = Step::report("ok", "ok").input_tokens(1000);
    sandbox.model.script("SPEND", [report]);
    let tasks = json!([
        { "name": "before", "command": held_command("before") },
        { "name": "spend", "agent": "explorer", "prompt": "SPEND", "needs": ["before"] },
        { "command": held_command("after"), "needs": ["spend"] },
    ]);
    let run = sandbox.start(tasks, &["--mission", "m"]);
    sandbox.wait_until_begun("before");
    let lock = lock_missions(sandbox);
    sandbox.release("before");
    sandbox.wait_until_begun("after");
    (run, lock)
}

#[test]
fn a_run_goes_on_while_its_mission_is_locked_and_is_counted_afterwards() {
    let sandbox = Sandbox::new();
    let (run, lock) = spend_while_locked(&sandbox);

    drop(lock);
    sandbox.release("after");
    let run = run.finish().exits(0).json();
    sandbox.json(&["cleanup", text(&run["id"])], 0);
    let mission = sandbox.json(&["mission", "show", "m"], 0);
    assert_eq!(mission["usage"]["inputTokens"], 1000);
}

#[test]
fn ctrl_c_ends_a_run_whose_mission_stays_locked() {
    let sandbox = Sandbox::new();
    let (run, _lock) = spend_while_locked(&sandbox);

    let ended = run.signal(Signal::SIGINT).exits(130);
    assert_contains(ended.stderr, "does not count all that this run used");
    sandbox.assert_no_children();
}
