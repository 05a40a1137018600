//! `continue` and `redo`, and seeing what a child was told and did.

use serde_json::json;

use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, column, contents, held_command};
use crate::support::{assert_contains, text, wait_until};

#[test]
fn continue_adds_a_prompt_to_the_saved_conversation_in_a_linked_run() {
    let sandbox = Sandbox::new();
    sandbox.model.script(
        "MARK",
        ["first", "second", "third"].map(|summary| Step::report(summary, summary)),
    );
    let parent = sandbox.run(
        json!([{ "name": "before", "command": "true" }, { "name": "api", "prompt": "MARK" }]),
        0,
    );
    let records = contents(text(&parent["recordDirectory"]));
    let run = sandbox.json(&["continue", "last", "api", "- and {{args.x}}?"], 0);
    assert_eq!(
        (&run["parentRunId"], column(&run, "summary")),
        (&parent["id"], json!(["second"]))
    );
    assert_eq!(run["usage"]["inputTokens"], 100);
    assert_eq!(contents(text(&parent["recordDirectory"])), records);

    sandbox.json(&["cleanup", text(&parent["id"])], 0);
    sandbox.json(
        &[
            "continue",
            "last",
            "api",
            "once more",
            "--model",
            "scripted/backup",
        ],
        0,
    );
    let request = sandbox.wait_for_request("MARK", 3);
    assert_eq!(
        request.user_messages,
        ["MARK", "- and {{args.x}}?", "once more"]
    );
    assert_eq!(
        (request.model.as_str(), sandbox.result("api")),
        ("backup", "third".into())
    );
}

#[test]
fn redo_starts_over_as_a_new_attempt_while_live_and_as_a_linked_run_afterwards() {
    let sandbox = Sandbox::new();
    let steps = [
        Step::bash("echo WRONG-TURN"),
        Step::say("never").held(&Latch::new()),
        Step::report("ok", "ok"),
        Step::report("ok", "ok"),
    ];
    sandbox.model.script("MARK", steps);
    let tasks = json!([{ "name": "notes", "command": "echo noted" }, { "name": "api", "prompt": "MARK {{tasks.notes.summary}}" }]);
    let first = sandbox.detach(tasks, &[]);
    sandbox.wait_for_request("MARK", 2);
    let live = sandbox.json(
        &["redo", "last", "api", "--guidance", "Leave the lexer."],
        0,
    );
    assert_eq!(
        (&live["id"], column(&live, "attempts")),
        (&first["id"], json!([1, 2]))
    );
    let request = sandbox.wait_for_request("MARK", 3);
    assert!(
        request.user_messages.len() == 1
            && request.mentions("Leave the lexer.")
            && !request.mentions("WRONG-TURN")
    );

    let linked = sandbox.json(&["redo", "last", "api", "--guidance", "Add a test."], 0);
    assert_eq!(linked["parentRunId"], first["id"]);
    let [prompt] = &sandbox.wait_for_request("MARK", 4).user_messages[..] else {
        panic!("expected one message")
    };
    for words in ["MARK noted", "Leave the lexer.", "Add a test."] {
        assert_contains(prompt, words);
    }
}

#[test]
fn prompt_shows_what_was_written_what_was_added_and_what_the_model_got() {
    let sandbox = Sandbox::new();
    sandbox.write(".pi/herdr-subagents/agents/own.md", "Be brief.");
    sandbox.model.script("MARK", [Step::report("ok", "ok")]);
    let tasks = json!([{ "name": "notes", "command": "echo noted" }, { "agent": "own", "prompt": "MARK {{args.x}}", "needs": ["notes"] }]);
    sandbox.json(&["run", &sandbox.tasks(tasks), "--arg", "x=filled"], 0);
    let view = |name| sandbox.json(&["prompt", "last", "2", "--view", name], 0);
    assert_eq!(
        view("authored"),
        json!({ "view": "authored", "systemPrompt": "Be brief.", "prompt": "MARK {{args.x}}" })
    );
    let runtime = view("runtime");
    let effective = view("effective");
    let request = sandbox.wait_for_request("MARK", 1);
    assert!(text(&runtime["systemPrompt"]).starts_with("# Working as a subagent"));
    assert!(
        text(&runtime["prompt"]).contains("noted") && !text(&runtime["prompt"]).contains("MARK")
    );
    assert_eq!(request.user_messages, [text(&effective["prompt"])]);
    assert_contains(&request.system, text(&effective["systemPrompt"]).trim_end());
    assert_contains(
        sandbox.cli(&["prompt", "last", "2"]).exits(0).stdout,
        "MARK filled",
    );
}

#[test]
fn logs_follow_a_transcript_across_attempts_and_show_each_entry_once() {
    let sandbox = Sandbox::new();
    let looks = Step::bash(format!("{}; false", held_command("tool"))).saying("Let me look.");
    sandbox.model.script(
        "MARK",
        [
            looks,
            Step::error(402, "no credit"),
            Step::report("ok", "ok"),
        ],
    );
    sandbox.detach(
        json!({ "prompt": "MARK", "fallbackModels": ["scripted/backup"] }),
        &[],
    );
    let follower = sandbox.spawn(&["logs", "last", "1", "-f"]);
    wait_until("the tool call", || follower.stdout().contains("tool.go"));
    sandbox.release("tool");
    let followed = follower.finish().exits(0).stdout;
    for words in ["MARK", "Let me look.", "previous attempt"] {
        assert_eq!(followed.matches(words).count(), 1, "{words} in {followed}");
    }
    assert_eq!(
        sandbox.cli(&["logs", "last", "1"]).exits(0).stdout,
        followed
    );
    let entries = sandbox.json(&["logs", "last", "1"], 0)["entries"].take();
    let types: Vec<_> = entries
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| text(&entry["type"]))
        .collect();
    assert_eq!(
        types,
        [
            "user",
            "assistant",
            "tool_call",
            "tool_result",
            "error",
            "user",
            "tool_call",
            "tool_result"
        ]
    );
}

#[test]
fn logs_follow_a_commands_output_to_its_unfinished_last_line() {
    let sandbox = Sandbox::new();
    sandbox.detach(
        json!({ "command": format!("echo one; {}; printf end", held_command("a")) }),
        &[],
    );
    let follower = sandbox.spawn(&["logs", "last", "1", "-f"]);
    wait_until("the first line", || follower.stdout() == "one\n");
    sandbox.release("a");
    assert_eq!(follower.finish().exits(0).stdout, "one\na done\nend\n");
}
