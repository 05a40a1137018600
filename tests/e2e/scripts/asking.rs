//! Questions from a script, and questions with a schema.

use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::model::Step;
use crate::support::process::Running;
use crate::support::sandbox::{Sandbox, held_command};
use crate::support::{assert_contains, text, wait_until};

fn start_script(sandbox: &Sandbox) -> Running {
    let running = sandbox.spawn(&["run", "flow.js"]);
    wait_until("the run's first task", || {
        sandbox.cli(&["status", "--json"]).json()["taskCount"].as_u64() > Some(0)
    });
    running
}

#[test]
fn a_scripts_question_outlives_a_crash_and_is_answered_once() {
    let sandbox = Sandbox::new();
    let source = format!(
        r#"const region = await runs.ask("Which region?", {{ options: ["eu", "us"] }});
           const count = await runs.ask("How many?", {{ schema: {{ type: "integer", maximum: 5 }} }});
           await runs.run("held", {{ command: {} }});
           return [region, count];"#,
        json!(held_command("held"))
    );
    sandbox.write("flow.js", source);
    let first = start_script(&sandbox);
    assert_eq!(
        sandbox.wait_for_field(0, "question")["options"],
        json!(["eu", "us"])
    );
    first.signal(Signal::SIGKILL);
    sandbox.json(&["respond", "last", "ask-1", "eu"], 0);

    let second = sandbox.spawn(&["resume", "last"]);
    wait_until("the second question", || {
        sandbox.status()["tasks"][1]["question"].is_object()
    });
    let reason = sandbox.refusal(&["respond", "last", "ask-2", "9"], 2, "usage");
    assert_contains(reason, "9 is greater than the maximum of 5");
    sandbox.json(&["respond", "last", "ask-2", "3"], 0);
    sandbox.wait_until_begun("held");
    second.signal(Signal::SIGKILL);
    sandbox.release("held");
    let run = sandbox.json(&["resume", "last"], 0);
    assert_eq!(
        (&run["value"], &run["taskCount"]),
        (&json!(["eu", 3]), &json!(3))
    );
}

#[test]
fn a_question_that_nobody_can_answer_throws() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "flow.js",
        "return runs.ask('Go on?', { timeoutMs: args.wait });",
    );
    let unattended = sandbox.json(&["run", "flow.js", "--unattended"], 1);
    assert_contains(text(&unattended["error"]), "the run is unattended");
    let late = sandbox.json(&["run", "flow.js", "--arg-json", "wait=50"], 1);
    assert_contains(text(&late["error"]), "no answer came in time");
    sandbox.write(
        "flow.js",
        "return runs.ask('Go on?', { schema: { type: 'maybe' } });",
    );
    assert_contains(
        text(&sandbox.json(&["run", "flow.js"], 1)["error"]),
        "schema is invalid",
    );
}

#[test]
fn a_question_keeps_no_writer_waiting_and_a_retry_keeps_its_answer() {
    let sandbox = Sandbox::new();
    let source = r#"const asked = runs.ask("Name?");
        await runs.run("write", { command: "touch written", access: "write" });
        const name = await asked;
        await runs.run("check", { command: "test -e mended" });
        return name;"#;
    sandbox.write("flow.js", source);
    let run = start_script(&sandbox);
    wait_until("the writer's end", || {
        sandbox.status()["tasks"][1]["status"] == "completed"
    });
    sandbox.wait_for_field(0, "question");
    sandbox.json(&["respond", "last", "1", "$(blue) {{x}}"], 0);
    run.finish().exits(1);
    sandbox.write("mended", "");
    assert_eq!(
        sandbox.json(&["retry", "last"], 0)["value"],
        "$(blue) {{x}}"
    );
}

#[test]
fn an_answer_that_is_typed_in_a_pane_is_asked_for_again_until_it_fits() {
    let mut sandbox = Sandbox::new();
    let tmux = sandbox.enter_tmux((200, 50));
    let ask = json!({ "question": "How many?", "schema": { "type": "integer" } });
    sandbox.model.script(
        "COUNT",
        [Step::call("subagent_ask", ask), Step::report("ok", "ok")],
    );
    let command = r#""$HERDR_SUBAGENTS_BIN" ask 'How many?' --schema '{"type": "integer"}'"#;
    for task in [json!({ "prompt": "COUNT" }), json!({ "command": command })] {
        let run = sandbox.start(task, &[]);
        let pane = text(&sandbox.wait_for_status(0, "blocked")["paneId"]).to_owned();
        tmux.wait_for_text(&pane, "must match");
        tmux.type_line(&pane, "a few");
        tmux.wait_for_text(&pane, "does not fit");
        tmux.type_line(&pane, "4");
        run.finish().exits(0);
    }
    assert_eq!(sandbox.wait_for_request("COUNT", 2).tool_results, ["4"]);
    assert_eq!(sandbox.result("1").trim(), "4");
}
