//! The names that different programs give to the same tools. Case, `_` and `-` make no difference.

use itertools::Itertools;

use super::pattern;
use crate::model::mail::ToolCall;

/// The tool that runs shell commands, and so the only one whose rules take a pattern.
pub const SHELL: &str = "bash";
pub const WEB_SEARCH: &str = "web_search";

const OUR_TOOLS: [&str; 3] = ["subagent_report", "subagent_ask", "subagent_progress"];
/// What the runners put before the names of our tools.
const OUR_PREFIXES: [&str; 2] = ["", "mcp__subagents__"];

/// Each tool that every agent has in some form, by Pi's name, with its names elsewhere.
const COMMON: [(&str, &[&str]); 10] = [
    ("read", &["read_file", "view", "NotebookRead"]),
    (
        SHELL,
        &["shell", "run_shell_command", "run_terminal_cmd", "execute"],
    ),
    ("edit", &["MultiEdit", "edit_file", "apply_patch", "patch"]),
    ("write", &["write_file", "create_file"]),
    ("grep", &["search_file_content", "grep_search"]),
    ("find", &["glob", "file_search"]),
    ("ls", &["list", "list_dir", "list_directory"]),
    (
        "subagent_ask",
        &["contact_supervisor", "AskUserQuestion", "intercom"],
    ),
    ("subagent_progress", &[]),
    ("subagent_report", &["structured_output"]),
];

/// Further tools that a rule for the first name covers. Unlike those above, one cannot stand in for another.
const ALSO_COVERED: [(&str, &[&str]); 7] = [
    ("read", &["view_image", "read_many_files"]),
    (
        SHELL,
        &["exec_command", "shell_command", "Monitor", "powershell"],
    ),
    ("edit", &["NotebookEdit", "replace"]),
    ("grep", &["rg"]),
    ("web_fetch", &[]),
    (WEB_SEARCH, &["google_web_search"]),
    ("agent", &["Task", "Workflow", "spawn_agent", "subagent"]),
];

/// Pi's name for a tool that every agent has in some form.
pub fn common_name(name: &str) -> Option<&'static str> {
    look_up(&COMMON, name)
}

/// The names under which rules mean the same for every runner.
pub fn rule_names() -> impl Iterator<Item = &'static str> {
    let names = COMMON.iter().chain(&ALSO_COVERED).map(|(name, _)| *name);
    names.filter(|name| !is_ours(name)).unique()
}

/// The one spelling by which a tool, or a pattern of tools, is compared.
pub fn rule_name(written: &str) -> String {
    if let Some(name) = common_name(written).or(look_up(&ALSO_COVERED, written)) {
        return name.into();
    }
    let name = written.to_lowercase().replace('-', "_");
    match name.strip_prefix("mcp__") {
        // An MCP server alone stands for all of its tools.
        Some(server) if !server.contains("__") && !server.contains('*') => format!("{name}__*"),
        _ => name,
    }
}

/// True if `written`, a name or a pattern from a rule, covers the tool that has the rule name `tool`.
pub fn covers(written: &str, tool: &str) -> bool {
    pattern::must_match(&rule_name(written), tool)
}

/// True for the tools by which an agent reports, asks and posts progress. No rule applies to them.
pub fn is_ours(name: &str) -> bool {
    OUR_PREFIXES
        .iter()
        .filter_map(|prefix| name.strip_prefix(prefix))
        .any(|name| OUR_TOOLS.contains(&name))
}

/// The rule names of what a call does. A patch counts as `write` if it adds a file, and as `edit` if it does more.
pub fn used_by(call: &ToolCall) -> Vec<String> {
    let name = rule_name(&call.tool);
    let (Some(patch), "edit") = (&call.command, name.as_str()) else {
        return vec![name];
    };
    let adds = patch.contains("*** Add File:");
    let changes = patch.contains("*** Update File:") || patch.contains("*** Delete File:");
    match (adds, changes) {
        (true, false) => vec!["write".into()],
        (true, true) => vec!["write".into(), name],
        (false, _) => vec![name],
    }
}

/// The line that a shell tool is to run. `None` if there is none, or if it is in another language.
pub fn shell_line(call: &ToolCall) -> Option<&str> {
    let line = call.command.as_deref()?;
    (!is_same_name(&call.tool, "powershell")).then_some(line)
}

fn look_up(table: &[(&'static str, &[&str])], name: &str) -> Option<&'static str> {
    let is_it = |known: &&str| is_same_name(name, known);
    let mut rows = table.iter();
    let row = rows.find(|(first, others)| is_it(first) || others.iter().any(is_it))?;
    Some(row.0)
}

fn is_same_name(one: &str, other: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        let letters = name.bytes().filter(|byte| !b"_- ".contains(byte));
        letters.map(|byte| byte.to_ascii_lowercase())
    }
    letters(one).eq(letters(other))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn one_name_covers_each_runners_tool() {
        for (written, own) in [
            ("bash", "Bash"),
            ("Bash", "exec_command"),
            ("find", "Glob"),
            ("web_fetch", "WebFetch"),
            ("agent", "spawn_agent"),
            ("edit", "replace"),
            ("web_search", "google_web_search"),
            ("mcp__my-docs", "mcp__my_docs__search"),
            ("mcp__*", "mcp__docs__read"),
        ] {
            assert!(covers(written, &rule_name(own)), "{written} for {own}");
        }
        assert!(!covers("read", &rule_name("mcp__docs__read")));
        assert!(!covers("mcp__git", &rule_name("mcp__github__merge")));
    }

    #[test]
    fn another_servers_tool_is_not_ours_whatever_its_name() {
        assert!(is_ours("subagent_report") && is_ours("mcp__subagents__subagent_ask"));
        assert!(!is_ours("mcp__other__subagent_report"));
    }

    #[test]
    fn a_patch_is_a_write_or_an_edit_by_what_it_does() {
        let used = |patch| {
            used_by(&ToolCall::new(
                None,
                "apply_patch",
                &json!({ "command": patch }),
            ))
        };
        assert_eq!(used("*** Add File: a"), ["write"]);
        assert_eq!(used("*** Delete File: a"), ["edit"]);
        assert_eq!(
            used("*** Add File: a\n*** Update File: b"),
            ["write", "edit"]
        );
    }
}
