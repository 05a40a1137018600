//! Missions and their shared state.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::sandbox::{Sandbox, held_command};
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
