//! A real Pi on another machine.

use serde_json::json;

use super::on_box;
use crate::support::host::USER;
use crate::support::model::{Latch, Step};
use crate::support::sandbox::Sandbox;
use crate::support::sandbox::home::HOME_INSTRUCTION;
use crate::support::{assert_contains, text};

#[test]
fn it_is_the_machines_own_pi_and_is_asked_steered_ruled_and_followed_up() {
    let sandbox = Sandbox::new();
    let host = sandbox.add_host("box", json!({}));
    sandbox.write(
        host.home.join(".pi/agent/AGENTS.md"),
        "THE-MACHINES-OWN-RULE",
    );
    std::fs::remove_file(sandbox.bin.join("pi")).unwrap();
    let steps = [
        Step::bash("id -un | tee who.txt"),
        Step::bash("git push"),
        Step::call("subagent_ask", json!({ "question": "Which?" })),
        Step::report("Done there", "The result"),
    ];
    sandbox.model.script("FIRST", steps);
    let task = json!({ "prompt": "FIRST", "permission": { "bash(git push*)": "deny" } });
    let run = sandbox.start(on_box(task), &[]);
    assert_eq!(sandbox.wait_for_field(0, "question")["text"], "Which?");
    assert_contains(
        sandbox.cli(&["logs", "last", "1"]).exits(0).stdout,
        "who.txt",
    );
    sandbox.json(&["steer", "last", "1", "mind the gap", "--wait", "0.1"], 0);
    sandbox
        .cli(&["respond", "last", "1", "the blue one"])
        .exits(0);
    let task = run.finish().exits(0).json()["tasks"][0].take();

    let last = sandbox.wait_for_request("FIRST", 4);
    for part in [
        USER,
        "did not run",
        "the blue one",
        "mind the gap",
        "THE-MACHINES-OWN-RULE",
    ] {
        assert!(last.mentions(part), "{part}");
    }
    assert!(!last.mentions(HOME_INSTRUCTION));
    assert_eq!(task["usage"]["inputTokens"], 400);
    assert_eq!(sandbox.result("1"), "The result");
    assert_contains(sandbox.cli(&["logs", "last"]).exits(0).stdout, "git push");

    let steps = [Step::bash("cp who.txt again.txt"), Step::report("ok", "ok")];
    sandbox.model.script("SECOND", steps);
    let next = sandbox.json(&["continue", "last", "1", "SECOND"], 0)["tasks"][0].take();
    assert!(
        sandbox
            .wait_for_request("SECOND", 1)
            .mentions("the blue one")
    );
    assert_eq!(next["machine"], "box");
    assert_eq!(next["usage"]["inputTokens"], 200);
    let file = format!("{}:again.txt", text(&task["branch"]));
    assert_eq!(sandbox.git(&["show", &file]), USER);
    sandbox.assert_no_children();
}

#[test]
fn its_pane_shows_it_takes_keys_and_comes_back_after_a_lost_link() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((120, 40));
    let host = sandbox.add_host("box", json!({}));
    let steps = [
        Step::bash("echo SHOWN''42"),
        Step::say("never").held(&Latch::new()),
    ];
    sandbox.model.script("MARK", steps);
    sandbox
        .model
        .script("TYPED", [Step::report("ok", "ok").saying("HEARD-YOU")]);
    let run = sandbox.start(on_box(json!({ "prompt": "MARK" })), &[]);
    let pane = text(&sandbox.wait_for_field(0, "paneId")).to_owned();
    tmux.wait_for_text(&pane, "SHOWN42");
    sandbox.wait_for_request("MARK", 2);

    host.network.cut();
    tmux.wait_for_text(&pane, "is out of reach");
    host.network.restore();
    crate::support::wait_until("the screen to be drawn again", || {
        !tmux.screen(&pane).contains("is out of reach")
    });
    tmux.wait_for_text(&pane, "SHOWN42");
    tmux.keys(&pane, &["Escape"]);
    sandbox.wait_for_field(0, "attention");
    tmux.type_line(&pane, "TYPED");
    run.finish().exits(0);
    assert!(tmux.child_panes("#{pane_id}").is_empty());

    let opened = sandbox.json(&["open", "last", "1"], 0);
    tmux.wait_for_text(text(&opened["paneId"]), "HEARD-YOU");
}

#[test]
fn a_conflict_goes_back_to_its_agent_on_its_machine() {
    let sandbox = Sandbox::new();
    let _host = sandbox.add_host("box", json!({}));
    let steps = [
        Step::bash("echo there > README.md"),
        Step::report("ok", "ok"),
    ];
    sandbox.model.script("MARK", steps);
    let steps = [Step::bash("id -un > README.md"), Step::report("ok", "ok")];
    sandbox.model.script("is being landed", steps);
    let here = json!({ "command": "echo here > README.md", "access": "write" });
    let tasks = sandbox.tasks(json!([here, on_box(json!({ "prompt": "MARK" }))]));
    sandbox.cli(&["run", &tasks, "--land"]).exits(0);
    assert_eq!(sandbox.git(&["show", "HEAD:README.md"]), USER);
    assert!(
        sandbox
            .wait_for_request("is being landed", 1)
            .mentions("MARK")
    );
}
