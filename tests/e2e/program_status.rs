//! The Program Status Protocol: what children report, and what a foreground run reports.

use serde_json::{Value, json};

use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, contents, held_command};
use crate::support::tmux::Tmux;
use crate::support::{assert_contains, text, wait_for, wait_until};

const SPEAKER: &str = include_str!("program_status/speaker.mjs");

fn install_speaker(sandbox: &Sandbox) {
    let script = sandbox.write(sandbox.root().join("speaker.mjs"), SPEAKER);
    sandbox.install_script(
        "speaker",
        &format!(r#"exec node {} "$@""#, script.display()),
    );
    sandbox.settings(json!({ "abortGraceSeconds": 0.2, "runners": {
        "chatty": { "command": ["speaker", "{promptFile}"] },
        "once": { "command": ["speaker"], "mode": "one-shot" },
    } }));
}

/// Gives the speaker the text of its report number `number`, or `end`.
fn say(sandbox: &Sandbox, number: usize, line: &str) {
    let draft = sandbox.write(sandbox.root().join("draft"), line);
    std::fs::rename(draft, sandbox.root().join(format!("say-{number}"))).unwrap();
}

#[track_caller]
fn wait_for_value(sandbox: &Sandbox, field: &str, expected: Value) {
    wait_until(&format!("{field} to be {expected}"), || {
        sandbox.status()["tasks"][0][field] == expected
    });
}

/// Takes a custom runner through every state, and calls `when_blocked` with its task on the way.
fn follow_a_custom_runner(sandbox: &Sandbox, when_blocked: impl FnOnce(&Value)) {
    install_speaker(sandbox);
    let run = sandbox.start(json!({ "runner": "chatty", "prompt": "Go." }), &[]);
    say(sandbox, 1, "state=working:msg=Reading");
    wait_for_value(sandbox, "progress", json!("Reading"));
    say(sandbox, 2, "state=blocked:kind=permission:msg=May I?");
    wait_for_value(sandbox, "attention", json!("a dialog is open: May I?"));
    when_blocked(&sandbox.status()["tasks"][0]);
    say(sandbox, 3, "state=working");
    wait_for_value(sandbox, "attention", Value::Null);
    say(sandbox, 4, "state=done");
    let idle = json!("its agent is idle and has not reported");
    wait_for_value(sandbox, "attention", idle);
    assert_eq!(sandbox.status()["tasks"][0]["status"], "running");
    say(sandbox, 5, "end");
    let task = run.finish().exits(0).json()["tasks"][0].take();
    assert_eq!(task["attention"], Value::Null);
}

#[test]
fn a_headless_custom_runner_shows_its_state() {
    follow_a_custom_runner(&Sandbox::new(), |_| {});
}

#[test]
fn a_custom_runner_shows_its_state_in_tmux() {
    let mut sandbox = Sandbox::new();
    let _tmux = sandbox.enter_tmux((120, 40));
    follow_a_custom_runner(&sandbox, |_| {});
}

#[test]
fn a_custom_runner_shows_its_state_in_herdr_and_its_sidebar() {
    let mut sandbox = Sandbox::new();
    let herdr = sandbox.enter_herdr();
    follow_a_custom_runner(&sandbox, |task| {
        wait_until("the sidebar to show it as blocked", || {
            let pane = herdr.call(&["pane", "get", text(&task["paneId"])]);
            pane["pane"]["agent_status"] == "blocked"
        });
    });
}

#[test]
fn commands_and_one_shot_runners_are_heard_and_their_results_stay_clean() {
    for is_headless in [true, false] {
        for task in [
            json!({ "command": "speaker" }),
            json!({ "runner": "once", "prompt": "Go." }),
        ] {
            let mut sandbox = Sandbox::new();
            let _tmux = (!is_headless).then(|| sandbox.enter_tmux((120, 40)));
            install_speaker(&sandbox);
            let run = sandbox.start(task, &[]);
            say(&sandbox, 1, "state=blocked:id=login:kind=auth");
            let login = json!("a dialog is open: it asks for a login");
            wait_for_value(&sandbox, "attention", login);
            say(&sandbox, 2, "end");
            run.finish().exits(0);
            assert_eq!(sandbox.result("1"), "the end\n");
        }
    }
}

#[test]
fn in_an_unattended_run_a_program_that_waits_fails_with_its_message() {
    for report in ["state=blocked:msg=May I?", "state=done:msg=May I?"] {
        let sandbox = Sandbox::new();
        install_speaker(&sandbox);
        say(&sandbox, 1, report);
        let task = json!({ "runner": "chatty", "prompt": "Go." });
        let run = sandbox
            .start(task, &["--unattended"])
            .finish()
            .exits(1)
            .json();
        assert_eq!(run["tasks"][0]["errorKind"], "unattended");
        assert_contains(text(&run["tasks"][0]["error"]), "May I?");
    }
}

#[test]
fn a_program_in_a_pane_still_gets_its_modes_its_keys_and_its_size() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((120, 40));
    // Like curses, it sets the keyboard's modes through its output.
    let script = r#"stty -icanon -echo <&1; echo ready
key=$(dd bs=1 count=1 2>/dev/null); exec 3>&1
trap 'echo "$key in $(stty size <&3)"' WINCH; echo "got $key"
while :; do sleep 0.05; done"#;
    sandbox.install_script(
        "drawer",
        &format!("sh -c \"$(cat <<'END'\n{script}\nEND\n)\"; true"),
    );
    sandbox.settings(json!({ "runners": { "own": { "command": ["drawer", "{promptFile}"] } } }));
    let run = sandbox.start(json!({ "runner": "own", "prompt": "Go." }), &[]);
    let pane = sandbox.wait_for_field(0, "paneId");
    let pane = text(&pane);
    tmux.wait_for_text(pane, "ready");
    tmux.keys(pane, &["k"]);
    tmux.wait_for_text(pane, "got k");
    tmux.call(&["resize-window", "-t", pane, "-x", "77", "-y", "20"]);
    let size = tmux.call(&["display-message", "-p", "-t", pane, "#{pane_height} 77"]);
    tmux.wait_for_text(pane, &format!("k in {size}"));
    sandbox.cli(&["cancel", "last"]).exits(0);
    run.finish().exits(130);
}

#[test]
fn attention_ends_when_a_command_is_allowed_and_not_when_it_ends() {
    let held = held_command("allowed");
    let escalate =
        json!({ "cmd": held, "sandbox_permissions": "require_escalated", "justification": "wait" });
    for (runner, step) in [
        ("claude", Step::bash(&held)),
        ("codex", Step::call("exec_command", escalate)),
    ] {
        let mut sandbox = Sandbox::with_agents(true);
        let tmux = sandbox.enter_tmux((120, 40));
        // Codex gives up waiting for a command, so its next request waits too.
        let latch = Latch::new();
        sandbox
            .model
            .script("MARK", [step, Step::report("ok", "ok").held(&latch)]);
        let run = sandbox.start(json!({ "runner": runner, "prompt": "MARK" }), &[]);
        sandbox.wait_for_field(0, "attention");
        let pane = sandbox.wait_for_field(0, "paneId");
        tmux.wait_for_text(text(&pane), "1. Yes");
        // A dialog ignores keys for its first moments.
        wait_until("the command to be allowed", || {
            tmux.keys(text(&pane), &["Enter"]);
            sandbox.times_begun("allowed") == 1
        });
        wait_for_value(&sandbox, "attention", Value::Null);
        sandbox.release("allowed");
        latch.release();
        run.finish().exits(0);
    }
}

#[test]
fn pis_login_dialog_fires_no_hook_and_needs_attention_until_it_closes() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((120, 40));
    let latch = Latch::new();
    sandbox
        .model
        .script("MARK", [Step::report("ok", "ok").held(&latch)]);
    let run = sandbox.start(json!({ "prompt": "MARK" }), &[]);
    sandbox.wait_for_request("MARK", 1);
    let pane = sandbox.wait_for_field(0, "paneId");
    // This provider's login only asks for a key.
    tmux.type_line(text(&pane), "/login groq");
    let attention = wait_for("the dialog to open", || {
        let attention = sandbox.status()["tasks"][0]["attention"].take();
        // The first Enter may only have taken the provider's name from a list of completions.
        if attention.is_null() && tmux.screen(text(&pane)).contains("/login groq") {
            tmux.keys(text(&pane), &["Enter"]);
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        attention.as_str().map(str::to_owned)
    });
    assert_contains(attention, "Log in to");
    tmux.keys(text(&pane), &["Escape"]);
    wait_for_value(&sandbox, "attention", Value::Null);
    latch.release();
    run.finish().exits(0);
}

#[test]
fn a_foreground_run_reports_to_a_terminal_that_answers() {
    // The terminal that a wrapper gives a command is one that answers.
    let mut sandbox = Sandbox::new();
    let _tmux = sandbox.enter_tmux((120, 40));
    sandbox.settings(json!({ "maxDepth": 2 }));
    let asks = json!({ "name": "asker", "command": r#""$HERDR_SUBAGENTS_BIN" ask 'Which one?'"# });
    let inner = sandbox.write(sandbox.root().join("inner.json"), asks.to_string());
    let command = json!(["herdr-subagents", "run", inner, "--label", "inner"]);
    let outer = sandbox.detach(json!({ "command": command }), &[]);
    let id = text(&outer["id"]);
    wait_until("the inner run's question", || {
        let attention = &sandbox.json(&["status", id], 0)["tasks"][0]["attention"];
        attention == "a dialog is open: asker asks: Which one?"
    });
    sandbox
        .cli(&["respond", "last", "asker", "That one"])
        .exits(0);
    sandbox.cli(&["wait", "last"]).exits(0);
    wait_until("the outer run to end", || {
        sandbox.json(&["status", id], 0)["status"] == "completed"
    });

    let files = contents(text(&outer["recordDirectory"]));
    let (_, output) = files
        .iter()
        .find(|(path, _)| path.ends_with("output.txt"))
        .unwrap();
    let (_, last_report) = output.rsplit_once("\x1b]7501;").unwrap();
    // The message is "inner: 1 of 1 tasks ended".
    let done = "state=done:app=herdr-subagents:msg=aW5uZXI6IDEgb2YgMSB0YXNrcyBlbmRlZA==\x1b\\";
    assert!(last_report.starts_with(done), "{last_report:?}");
}

#[test]
fn a_terminal_that_does_not_answer_gets_no_reports_and_keeps_what_was_typed_ahead() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((120, 40));
    let caller = Tmux::CALLER;
    let seen = sandbox.root().join("seen");
    tmux.call(&[
        "pipe-pane",
        "-t",
        caller,
        &format!("cat > {}", seen.display()),
    ]);
    let tasks = sandbox.tasks(json!({ "command": "true" }));
    let run = format!("herdr-subagents run {tasks}");
    tmux.type_line(
        caller,
        &format!("{run}; echo first-$?; {}; {run}", held_command("gap")),
    );
    sandbox.wait_until_begun("gap");
    tmux.type_line(caller, "echo typed-$((40 + 2))");
    tmux.wait_for_text(caller, "40 + 2");
    sandbox.release("gap");
    wait_until("the typed line to run", || {
        sandbox.read(&seen).contains("typed-42")
    });
    let seen = sandbox.read(&seen);
    assert_contains(&seen, "first-0");
    assert_eq!(
        seen.matches("\x1b]7501;").count(),
        1,
        "only the first run's query"
    );
}
