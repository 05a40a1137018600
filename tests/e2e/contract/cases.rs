//! The cases of the contract. None of them names a runner.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::Row;
use crate::support::model::{Latch, Step};
use crate::support::sandbox::{Sandbox, paths_below, with};
use crate::support::tmux::Tmux;
use crate::support::{assert_contains, process, text, wait_until};

const PROMPT_LIMIT: usize = 1024 * 1024;
const PANE_SIZE: (u16, u16) = (160, 50);

impl Row {
    /// A task for this runner, with further `fields`.
    pub(super) fn task(&self, prompt: &str, fields: Value) -> Value {
        with(json!({ "runner": self.name, "prompt": prompt }), fields)
    }

    pub(super) fn write_step(&self, sandbox: &Sandbox, name: &str) -> Step {
        let path = sandbox.project.join(name);
        let (tool, arguments) = (self.write)(path.to_str().unwrap(), "written");
        Step::call(tool, arguments)
    }
}

fn ask(question: &str) -> Step {
    Step::call("subagent_ask", json!({ "question": question }))
}

pub(super) fn never() -> Step {
    Step::say("never").held(&Latch::new())
}

/// Pastes a message, and sends it. An agent may take an Enter that comes soon after for part of the paste.
fn send(sandbox: &Sandbox, tmux: &Tmux, pane: &str, message: &str) {
    tmux.call(&["set-buffer", message]);
    tmux.call(&["paste-buffer", "-p", "-t", pane]);
    tmux.wait_for_text(pane, message);
    wait_until("the message to be sent", || {
        tmux.keys(pane, &["Enter"]);
        std::thread::sleep(std::time::Duration::from_millis(300));
        !sandbox.model.requests(message).is_empty()
    });
}

pub(super) fn wait_for_attention(sandbox: &Sandbox, words: &str) {
    wait_until(words, || {
        let status = sandbox.status();
        let attention = status["tasks"][0]["attention"].as_str();
        attention.is_some_and(|reason| reason.contains(words))
    });
}

pub fn does_a_task_whose_prompt_is_at_the_limit(row: &Row) {
    let sandbox = Sandbox::with_agents(true);
    sandbox.write_home(row.instructions_file, "THE-USERS-OWN-RULE\n");
    let settings = sandbox.read(sandbox.home.join(row.settings_file));
    let start = "/!MARK $(touch pwned) <b>&amp; '\"é\n";
    let filler = "some words\n".repeat(PROMPT_LIMIT / 10);
    let prompt = format!("{start}{}END", &filler[..PROMPT_LIMIT - start.len() - 3]);
    let latch = Latch::new();
    let steps = [
        Step::call("subagent_progress", json!({ "text": "halfway" })).saying("On my way."),
        row.write_step(&sandbox, "made.txt"),
        Step::report("It is done", "The result").held(&latch),
    ];
    sandbox.model.script("MARK", steps);
    let fields = json!({ "agent": "worker", "model": row.model });
    let run = sandbox.start(row.task(&prompt, fields), &[]);

    sandbox.wait_for_request("MARK", 3);
    for process in sandbox.processes() {
        assert!(!process.command.contains("MARK"), "{}", process.command);
    }
    latch.release();
    let task = run.finish().exits(0).json()["tasks"][0].take();
    assert_eq!(task["summary"], "It is done");
    assert_eq!(task["progress"], "halfway");
    assert_eq!(task["usage"]["inputTokens"], 300);
    assert_eq!(task["usage"]["outputTokens"], 60);
    assert_eq!(sandbox.result("1"), "The result");

    let request = sandbox.wait_for_request("MARK", 1);
    assert!(request.mentions(&prompt), "the prompt was changed");
    assert!(request.mentions("subagent_report") && request.mentions("THE-USERS-OWN-RULE"));
    assert_contains(row.model, &request.model);
    assert_eq!(sandbox.model.all_requests().len(), 3);
    let logs = sandbox.cli(&["logs", "last", "1"]).exits(0).stdout;
    assert_eq!(logs.matches("On my way.").count(), 1);
    assert_eq!(logs.matches("subagent_progress halfway").count(), 1);
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "?? made.txt");
    // Pi and Codex note there which of their own news and tips they have shown.
    let mut now = sandbox.read(sandbox.home.join(row.settings_file));
    if let Ok(Value::Object(mut parsed)) = serde_json::from_str(&now)
        && parsed.shift_remove("lastChangelogVersion").is_some()
    {
        now = Value::Object(parsed).to_string();
    }
    assert_contains(now, &settings);
    sandbox.assert_no_children();
}

pub fn asks_reads_a_steer_cannot_write_and_is_followed_up(row: &Row) {
    let sandbox = Sandbox::with_agents(true);
    let incomplete = json!({ "status": "completed", "summary": "", "result": "" });
    let steps = [
        ask("Which?"),
        row.write_step(&sandbox, "made.txt"),
        Step::call("subagent_report", incomplete),
        Step::report("ok", "ok"),
    ];
    sandbox.model.script("FIRST", steps);
    let run = sandbox.start(row.task("FIRST", json!({ "agent": "reviewer" })), &[]);
    let waited = sandbox.json(&["wait", "last"], 4);
    assert_eq!(waited["tasks"][0]["question"]["text"], "Which?");
    sandbox.json(&["steer", "last", "1", "mind the gap", "--wait", "0.1"], 0);
    sandbox
        .cli(&["respond", "last", "1", "the blue one"])
        .exits(0);
    let first = run.finish().exits(0).json();

    assert_eq!(first["tasks"][0]["messages"][0]["delivery"], "delivered");
    let second = sandbox.wait_for_request("FIRST", 2);
    assert!(
        second.mentions("You find what is wrong"),
        "the persona is missing"
    );
    assert!(second.mentions("the blue one") && second.mentions("mind the gap"));
    assert_eq!(sandbox.git(&["status", "--porcelain"]), "");
    let results = sandbox.wait_for_request("FIRST", 4).tool_results;
    assert_contains(&results[2], "invalid report");

    let follow_up = |marker: &str| {
        sandbox.model.script(marker, [Step::report("ok", "ok")]);
        let run = sandbox.json(&["continue", text(&first["id"]), "1", marker], 0);
        assert_eq!(run["tasks"][0]["usage"]["inputTokens"], 100, "{marker}");
        let request = sandbox.wait_for_request(marker, 1);
        assert!(
            request.mentions("FIRST") && request.mentions("the blue one"),
            "{marker}"
        );
        request
    };
    follow_up("SECOND");
    // A follow-up leaves the conversation that it starts from as it was.
    assert!(!follow_up("INSTEAD").mentions("SECOND"));
}

pub fn talks_with_a_person_wakes_for_a_steer_and_is_reminded_once(row: &Row) {
    let mut sandbox = Sandbox::with_agents(true);
    let tmux = sandbox.enter_tmux(PANE_SIZE);
    sandbox
        .model
        .script("MARK", [Step::bash("echo one"), never()]);
    sandbox.model.script(
        "OPTIONS",
        ["A or B?", "I take B.", "last answer"].map(Step::say),
    );
    sandbox.detach(row.task("MARK", json!({})), &[]);
    sandbox.wait_for_request("MARK", 2);
    let pane = text(&sandbox.wait_for_field(0, "paneId")).to_owned();
    for key in row.interrupt {
        tmux.keys(&pane, &[key]);
        // Two escapes that are read together are another key.
        std::thread::sleep(std::time::Duration::from_millis(400));
    }
    wait_for_attention(&sandbox, "interrupted");

    send(&sandbox, &tmux, &pane, "OPTIONS");
    tmux.wait_for_text(&pane, "A or B?");
    wait_for_attention(&sandbox, "waiting for you");
    let steered = sandbox.json(&["steer", "last", "1", "take B", "--wait", "50"], 0);
    assert_eq!(steered["status"], "delivered");
    let request = sandbox.wait_for_request("OPTIONS", 2);
    assert!(request.mentions("take B") && !request.mentions("without a report"));

    let task = sandbox.wait_for_status(0, "failed");
    assert_eq!(task["errorKind"], "missing_report");
    assert!(
        sandbox
            .wait_for_request("OPTIONS", 3)
            .mentions("without a report")
    );
    assert_eq!(sandbox.model.requests("OPTIONS").len(), 3);
    assert_eq!(sandbox.result("1"), "last answer");
}

pub fn is_reopened_for_a_person(row: &Row) {
    let mut sandbox = Sandbox::with_agents(true);
    let tmux = sandbox.enter_tmux(PANE_SIZE);
    let report = Step::report("Done.", "r").saying("ANSWER-TO-THE-TASK");
    sandbox.model.script("THE-TASK", [report]);
    let fields = json!({ "agent": "worker", "model": row.model, "worktree": true });
    let run = sandbox.run(row.task("THE-TASK", fields), 0);

    for (earlier, message) in [("THE-TASK", "ONCE"), ("ONCE", "TWICE")] {
        let answer = format!("ANSWER-TO-{message}");
        sandbox.model.script(message, [Step::say(&answer)]);
        let opened = sandbox.json(&["open", "last", "1"], 0);
        let pane = text(&opened["paneId"]);
        tmux.wait_for_text(pane, &format!("ANSWER-TO-{earlier}"));
        send(&sandbox, &tmux, pane, message);
        tmux.wait_for_text(pane, &answer);
        let request = sandbox.wait_for_request(message, 1);
        assert!(request.mentions(earlier) && request.mentions("Talking with the user"));
        assert_contains(row.model, &request.model);
        assert!(!request.tools.iter().any(|tool| tool.contains("subagent_")));
        tmux.call(&["kill-pane", "-t", pane]);
        wait_until("`open` to end", || {
            let is_open =
                |process: &process::Process| process.command.contains("internal after-open");
            !sandbox.processes().iter().any(is_open)
        });
    }
    assert_eq!(sandbox.status(), run);
}

pub fn fails_with_the_providers_error(row: &Row) {
    let sandbox = Sandbox::with_agents(true);
    sandbox
        .model
        .script("MARK", vec![Step::error(400, "no such model"); 12]);
    let run = sandbox.run(row.task("MARK", json!({})), 1);
    assert_eq!(run["tasks"][0]["errorKind"], "provider_error");
    assert_contains(text(&run["tasks"][0]["error"]), "no such model");
    sandbox.assert_no_children();
}

pub fn goes_on_after_a_crash_and_is_cancelled_with_all_that_it_started(row: &Row) {
    let sandbox = Sandbox::with_agents(true);
    let steps = [
        Step::bash("echo EARLIER''42"),
        never(),
        Step::bash("echo begun && sleep 987"),
    ];
    sandbox.model.script("MARK", steps);
    sandbox.detach(row.task("MARK", json!({})), &[]);
    sandbox.wait_for_request("MARK", 2);
    wait_until("the work to be on record", || {
        sandbox
            .cli(&["logs", "last", "1"])
            .stdout
            .contains("EARLIER42")
    });
    // What an agent has not saved yet is lost in a crash, whatever we do.
    wait_until("the agent to have saved it", || {
        let mut own = paths_below(&sandbox.home);
        own.retain(|path| path.ends_with("events.jsonl"));
        // The result is in the events of its hooks first, and those are no part of the conversation.
        let is_the_result = |line: &str| {
            line.contains("tool.execution_complete")
                && line.contains("EARLIER42")
                && line.ends_with('\n')
        };
        let has_it = |path| {
            let events = std::fs::read_to_string(path).unwrap_or_default();
            events.split_inclusive('\n').any(is_the_result)
        };
        !row.saves_late || own.iter().any(has_it)
    });
    for signal in [Signal::SIGSTOP, Signal::SIGKILL] {
        for process in sandbox.processes() {
            process::send(process.pid, signal);
        }
    }
    wait_until("the run to be interrupted", || {
        sandbox.processes().is_empty() && sandbox.status()["status"] == "interrupted"
    });

    let resumed = sandbox.spawn(&["resume", "last", "--json"]);
    assert!(sandbox.wait_for_request("MARK", 3).mentions("EARLIER42"));
    wait_until("the command to run", || {
        sandbox
            .processes()
            .iter()
            .any(|process| process.command == "sleep 987")
    });
    sandbox.wait_for_field(0, "tool");
    sandbox.cli(&["cancel", "last"]).exits(0);
    let task = resumed.finish().exits(130).json()["tasks"][0].take();
    assert_eq!(task["status"], "cancelled");
    assert_eq!(task["attempts"], 2);
    sandbox.assert_no_children();
}

pub fn obeys_tool_rules_and_a_token_limit(row: &Row) {
    let sandbox = Sandbox::with_agents(true);
    let steps = [
        Step::bash("echo forbidden > denied.txt"),
        Step::bash("echo asked"),
        Step::bash("echo costly").input_tokens(9000),
        Step::report("ok", "ok"),
    ];
    sandbox.model.script("MARK", steps);
    let rules = json!({ "bash(echo forbidden*)": "deny", "bash(echo asked*)": "ask" });
    let fields = json!({ "agent": "worker", "permission": rules, "maxTokens": 5000 });
    let run = sandbox.start(row.task("MARK", fields), &[]);
    assert_contains(
        text(&sandbox.wait_for_field(0, "question")["text"]),
        "echo asked",
    );
    sandbox.cli(&["respond", "last", "1", "yes"]).exits(0);

    assert_eq!(
        run.finish().exits(1).json()["tasks"][0]["errorKind"],
        "budget"
    );
    let results = sandbox.wait_for_request("MARK", 3).tool_results;
    assert_contains(&results[0], "This call did not run");
    assert_contains(&results[1], "asked");
    assert!(!results[1].contains("did not run"), "{}", results[1]);
    assert_eq!(sandbox.model.requests("MARK").len(), 3);
    assert!(!sandbox.project.join("denied.txt").exists());
}

pub fn asks_its_model_nothing_after_its_report(row: &Row) {
    let sandbox = Sandbox::with_agents(true);
    let latch = Latch::new();
    let report = Step::report("ok", "ok").held(&latch);
    sandbox.model.script("MARK", [report]);
    let run = sandbox.start(row.task("MARK", json!({})), &[]);
    sandbox.wait_for_request("MARK", 1);

    // On a busy machine the wrapper is slow to end an agent that has reported.
    let wrapper = sandbox.wrappers()[0].pid;
    process::send(wrapper, Signal::SIGSTOP);
    latch.release();
    // The test cannot wait for the report, since an agent may block on the terminal that nobody reads meanwhile.
    std::thread::sleep(std::time::Duration::from_secs(2));
    process::send(wrapper, Signal::SIGCONT);

    let task = run.finish().exits(0).json()["tasks"][0].take();
    assert_eq!(sandbox.model.all_requests().len(), 1);
    assert_eq!(task["usage"]["inputTokens"], 100);
    sandbox.assert_no_children();
}
