//! What every built-in runner must do, tested against its real program.
//!
//! Each case in `cases.rs` is written once, and runs for each row below. The agents are slow to start, so a
//! case takes one conversation through several clauses of the contract.

mod cases;
mod particulars;

use serde_json::{Value, json};

use crate::support::sandbox::Sandbox;

/// The little that a case must know of a runner.
pub struct Row {
    name: &'static str,
    /// It writes its own `events.jsonl` a moment after it has told us of an event.
    saves_late: bool,
    /// A model other than its default, as a task names it.
    model: &'static str,
    /// The user's settings, from their home folder.
    settings_file: &'static str,
    /// The user's own instructions, from their home folder.
    instructions_file: &'static str,
    /// Its tool that makes a file, with the arguments that write `content` at `path`.
    write: fn(path: &str, content: &str) -> (&'static str, Value),
    /// The keys that interrupt its turn.
    interrupt: &'static [&'static str],
}

/// Makes a module of tests for each runner: the whole contract, and those of `particulars.rs` that follow `also`.
macro_rules! rows {
    ($($runner:ident: { $($fields:tt)* } also [$($particular:ident),* $(,)?]),+ $(,)?) => {
        const NAMES: &[&str] = &[$(stringify!($runner)),+];

        $(mod $runner {
            use super::*;

            const ROW: Row = Row { name: stringify!($runner), $($fields)* };

            tests! { cases:
                does_a_task_whose_prompt_is_at_the_limit,
                asks_reads_a_steer_cannot_write_and_is_followed_up,
                talks_with_a_person_wakes_for_a_steer_and_is_reminded_once,
                is_reopened_for_a_person,
                fails_with_the_providers_error,
                goes_on_after_a_crash_and_is_cancelled_with_all_that_it_started,
                obeys_tool_rules_and_a_token_limit,
                asks_its_model_nothing_after_its_report
            }
            tests! { particulars: $($particular),* }
        })+
    };
}

macro_rules! tests {
    ($file:ident: $($case:ident),*) => {
        $(#[test]
        fn $case() {
            $file::$case(&ROW);
        })*
    };
}

rows! {
    pi: {
        saves_late: false,
        model: "scripted/backup",
        settings_file: ".pi/agent/settings.json",
        instructions_file: ".pi/agent/AGENTS.md",
        write: |path, content| ("write", json!({ "path": path, "content": content })),
        interrupt: &["Escape"],
    } also [],
    claude: {
        saves_late: false,
        model: "claude-scripted[1m]",
        settings_file: ".claude/settings.json",
        instructions_file: ".claude/CLAUDE.md",
        write: |path, content| ("Write", json!({ "file_path": path, "content": content })),
        interrupt: &["Escape"],
    } also [gets_the_reply_to_its_report_before_our_tool_server_leaves],
    codex: {
        saves_late: false,
        model: "backup",
        settings_file: ".codex/config.toml",
        instructions_file: ".codex/AGENTS.md",
        write: |path, content| ("exec_command", json!({ "cmd": format!("printf {content} > {path}") })),
        interrupt: &["Escape"],
    } also [],
    copilot: {
        saves_late: true,
        model: "backup",
        settings_file: ".copilot/settings.json",
        instructions_file: ".copilot/copilot-instructions.md",
        write: |path, content| ("create", json!({ "path": path, "file_text": content })),
        interrupt: &["C-c"],
    } also [
        yields_to_a_custom_runner_and_is_known_to_doctor,
        shows_its_own_dialog_for_a_permission,
        holds_an_mcp_tool_to_a_rule_and_a_command_to_its_timeout,
        works_in_a_sandbox_and_is_followed_up,
        works_in_a_worktree_of_a_trusted_project,
        waits_until_its_folder_is_trusted,
        counts_a_subagents_tokens_and_refuses_its_report,
    ],
    opencode: {
        saves_late: false,
        model: "scripted/backup",
        settings_file: ".config/opencode/opencode.json",
        instructions_file: ".config/opencode/AGENTS.md",
        write: |path, content| ("write", json!({ "filePath": path, "content": content })),
        interrupt: &["Escape", "Escape"],
    } also [
        yields_to_a_custom_runner_and_is_known_to_doctor,
        shows_its_own_dialog_for_a_permission,
        holds_an_mcp_tool_to_a_rule_and_a_command_to_its_timeout,
        works_in_a_sandbox_and_is_followed_up,
        works_in_a_worktree_of_a_trusted_project,
        counts_a_subagents_tokens_and_refuses_its_report,
        tells_its_cost_and_needs_a_price_for_a_limit,
    ],
    gemini: {
        saves_late: false,
        model: "gemini-2.5-flash-lite",
        settings_file: ".gemini/settings.json",
        instructions_file: ".gemini/GEMINI.md",
        write: |path, content| ("write_file", json!({ "file_path": path, "content": content })),
        interrupt: &["Escape"],
    } also [
        yields_to_a_custom_runner_and_is_known_to_doctor,
        shows_its_own_dialog_for_a_permission,
        holds_an_mcp_tool_to_a_rule_and_a_command_to_its_timeout,
        works_in_a_sandbox_and_is_followed_up,
        works_in_a_worktree_of_a_trusted_project,
        waits_until_its_folder_is_trusted,
        gives_its_commands_the_users_own_node_options,
    ],
}

#[test]
fn every_built_in_runner_has_a_row() {
    let sandbox = Sandbox::new();
    let tasks = sandbox.tasks(json!({ "runner": "?", "prompt": "Hello." }));
    let refusal = sandbox.cli(&["run", &tasks]).exits(2).stderr;
    let (_, rest) = refusal.split_once("the runners are: ").unwrap();
    let mut names = NAMES.to_vec();
    names.sort_unstable();
    assert_eq!(rest.lines().next().unwrap(), names.join(", "));
}
