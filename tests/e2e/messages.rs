//! Questions and progress from a child to whoever runs it.

mod follow_ups;
mod steering;

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, held_command, held_task};
use crate::support::{assert_contains, text, wait_until};

fn ask(question: &str, options: &[&str]) -> Step {
    Step::call(
        "subagent_ask",
        json!({ "question": question, "options": options }),
    )
}

#[test]
fn a_question_blocks_its_task_in_its_slot_until_respond_answers_it() {
    let sandbox = Sandbox::new();
    sandbox.model.script(
        "MARK",
        [
            ask("Which region?", &["eu", "us"]),
            Step::report("ok", "ok"),
        ],
    );
    let tasks = json!([{ "name": "the api", "prompt": "MARK", "agent": "explorer" }, held_task("sibling"), held_task("last")]);
    let run = sandbox.start(tasks, &["-j", "2", "-q"]);
    let waited = sandbox.json(&["wait", "last"], 4);
    let question = &waited["tasks"][0]["question"];
    assert_eq!(
        json!([waited["waitReason"], question["text"], question["options"]]),
        json!(["question", "Which region?", ["eu", "us"]])
    );
    let command = format!(
        "herdr-subagents respond {} 'the api'",
        &text(&waited["id"])[..8]
    );
    wait_until("the command that answers", || {
        run.stderr().contains(&command)
    });
    sandbox.wait_until_begun("sibling");
    assert_eq!(
        column(&sandbox.status(), "status"),
        json!(["blocked", "running", "queued"])
    );
    for name in ["sibling", "last"] {
        sandbox.release(name);
    }
    sandbox.wait_for_status(2, "completed");

    sandbox.refusal(&["respond", "last", "1", " "], 2, "usage");
    let answer = "- eu, \"not\" $(us)\n- 日本語";
    assert_eq!(
        sandbox.json(&["respond", "last", "the api", answer], 0)["question"]["id"],
        question["id"]
    );
    run.finish().exits(0);
    assert_eq!(sandbox.wait_for_request("MARK", 2).tool_results, [answer]);
    assert_contains(
        sandbox.refusal(&["respond", "last", "1", "again"], 1, "wrong_state"),
        "no open question",
    );
}

#[test]
fn a_question_can_be_answered_in_the_childs_own_pane() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((120, 40));
    sandbox.model.script(
        "MARK",
        [
            ask("Which region?", &["eu", "us"]),
            ask("And why?", &[]),
            Step::report("ok", "ok"),
        ],
    );
    let command = json!({ "command": r#"echo "got $(herdr-subagents ask 'Go on?')""# });
    let run = sandbox.start(json!([{ "prompt": "MARK" }, command]), &[]);
    let pane = sandbox.wait_for_field(0, "paneId");
    tmux.wait_for_text(text(&pane), "Type an answer…");
    tmux.keys(text(&pane), &["Down", "Enter"]);
    wait_until("the second question", || {
        sandbox.status()["tasks"][0]["question"]["text"] == "And why?"
    });
    tmux.wait_for_text(text(&pane), "submit");
    tmux.type_line(text(&pane), "it is near");
    assert_eq!(
        sandbox.wait_for_request("MARK", 3).tool_results,
        ["us", "it is near"]
    );

    let pane = sandbox.wait_for_status(1, "blocked")["paneId"].take();
    tmux.wait_for_text(text(&pane), "answer:");
    tmux.type_line(text(&pane), "yes");
    run.finish().exits(0);
    assert_eq!(sandbox.result("2"), "got yes\n");
}

#[test]
fn questions_and_answers_need_no_supervisor() {
    let sandbox = Sandbox::new();
    let latch = Latch::new();
    sandbox.model.script(
        "MARK",
        [ask("Which?", &[]).held(&latch), Step::report("ok", "ok")],
    );
    let run = sandbox.start(json!({ "prompt": "MARK" }), &[]);
    sandbox.wait_for_request("MARK", 1);
    run.signal(Signal::SIGKILL);
    latch.release();
    sandbox.wait_for_status(0, "blocked");
    assert_eq!(sandbox.json(&["wait", "last"], 4)["waitReason"], "question");
    sandbox
        .cli_with_input(&["respond", "last", "1", "-"], "from stdin")
        .exits(0);
    sandbox.wait_for_status(0, "completed");
    assert_eq!(
        sandbox.wait_for_request("MARK", 2).tool_results,
        ["from stdin"]
    );
}

#[test]
fn of_two_answers_at_once_one_is_taken_and_the_other_refused() {
    let sandbox = Sandbox::new();
    sandbox.detach(json!({ "command": "herdr-subagents ask 'Which?'" }), &[]);
    sandbox.wait_for_status(0, "blocked");
    let answers = ["one", "two"].map(|answer| sandbox.spawn(&["respond", "last", "1", answer]));
    let codes = answers.map(|answer| answer.finish().code.unwrap());
    sandbox.json(&["wait", "last"], 0);
    let outcome = (codes, sandbox.result("1"));
    assert!(
        outcome == ([0, 1], "one\n".into()) || outcome == ([1, 0], "two\n".into()),
        "{outcome:?}"
    );
}

#[test]
fn a_question_pauses_the_timeout_and_an_unanswered_one_is_left_to_the_child() {
    let sandbox = Sandbox::new();
    sandbox
        .model
        .script("MARK", [ask("Which?", &[]), Step::report("ok", "ok")]);
    let outwaits_its_timeout = json!({ "command": "herdr-subagents ask 'Which?'; echo went on; sleep 600", "timeout": 3, "askTimeout": 4 });
    let tasks =
        json!([{ "prompt": "MARK", "agent": "explorer", "askTimeout": 0.2 }, outwaits_its_timeout]);
    let run = sandbox.run(json!({ "concurrency": 2, "tasks": tasks }), 1);
    assert_eq!(column(&run, "errorKind"), json!([null, "timeout"]));
    assert_contains(
        &sandbox.wait_for_request("MARK", 2).tool_results[0],
        "state your assumption",
    );
    assert_contains(sandbox.result("2"), "went on");
}

#[test]
fn cancelling_a_blocked_task_withdraws_its_question() {
    let sandbox = Sandbox::new();
    let file = sandbox.tasks(json!({ "command": "herdr-subagents ask 'Which?'" }));
    assert_eq!(
        sandbox.json(&["run", &file, "--wait", "1h"], 4)["waitReason"],
        "question"
    );
    let task = sandbox.json(&["cancel", "last"], 0)["tasks"][0].take();
    assert_eq!(
        (&task["status"], &task["question"]),
        (&json!("cancelled"), &json!(null))
    );
    sandbox.assert_no_children();
}

#[test]
fn progress_the_current_tool_and_usage_show_while_the_child_works() {
    let sandbox = Sandbox::new();
    let posts =
        Step::call("subagent_progress", json!({ "text": "3 of 8\ntables" })).input_tokens(1000);
    sandbox.model.script(
        "MARK",
        [
            posts,
            Step::bash(held_command("tool")),
            Step::report("ok", "ok"),
        ],
    );
    let run = sandbox.start(json!({ "prompt": "MARK" }), &[]);
    wait_until("the progress line", || {
        run.stderr().contains("3 of 8 tables")
    });
    wait_until("the tool and the tokens so far", || {
        let task = sandbox.status()["tasks"][0].take();
        json!([task["progress"], task["tool"], task["usage"]["inputTokens"]])
            == json!(["3 of 8 tables", "bash", 1100])
    });
    sandbox.release("tool");
    let usage = run.finish().exits(0).json()["usage"].take();
    assert_eq!(
        (&usage["inputTokens"], &usage["outputTokens"]),
        (&json!(1200), &json!(60))
    );
    assert!(
        (usage["cost"].as_f64().unwrap() - 0.0045).abs() < 1e-9,
        "{usage}"
    );
    assert_contains(sandbox.cli(&["status"]).stdout, "1.3k tokens, $0.0045");
}
