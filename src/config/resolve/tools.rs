//! Turns the tools that a persona lists into those of the runner that it gets.

use itertools::Itertools;

use crate::config::fields::same_key;
use crate::config::persona::tool_names::{self, WRITING};
use crate::model::guards::tools::{RuleAction, ToolRule};
use crate::model::spec::Access;
use crate::policy::permission;
use crate::policy::tool_names::rule_name;

/// Pi's tools that come from an extension of its own, which a child loads only on request.
const PI_EXTENSION_TOOLS: [(&str, &str); 2] = [
    ("codemode", "builtin:codemode"),
    ("tool_search", "builtin:tool-search"),
];

/// Claude Code's tools beyond the common ones.
const CLAUDE_TOOLS: [&str; 14] = [
    "Agent",
    "Task",
    "NotebookEdit",
    "Skill",
    "WebFetch",
    "WebSearch",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskUpdate",
    "TaskStop",
    "SendMessage",
    "Monitor",
    "ToolSearch",
];

/// Tools by which another program lets an agent plan, delegate or look after itself. The work can be done without them.
const HOUSEKEEPING: [&str; 21] = [
    "Agent",
    "Task",
    "subagent",
    "TodoRead",
    "TodoWrite",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskUpdate",
    "TaskStop",
    "TaskOutput",
    "SendMessage",
    "Skill",
    "SlashCommand",
    "EnterPlanMode",
    "ExitPlanMode",
    "BashOutput",
    "KillBash",
    "KillShell",
    "bg_wait",
    "watchdog_diff",
];

/// A persona's tools for one runner.
#[derive(Debug, Default, PartialEq)]
pub(super) struct ToolChoice {
    pub tools: Option<Vec<String>>,
    pub excluded: Vec<String>,
    /// Pi's own extensions that provide some of the tools.
    pub extensions: Vec<String>,
    /// Listed tools that only an extension or an MCP server can provide.
    pub expected: Vec<String>,
    /// Listed tools that the child will not have, and can do without.
    pub dropped: Vec<String>,
    /// Entries that the runner cannot honour, so that the task must be refused.
    pub impossible: Vec<String>,
}

/// `has_extensions` is true if the child loads extensions, whose tools are not known beforehand.
pub(super) fn for_pi(
    listed: Option<&[String]>,
    excluded: &[String],
    has_extensions: bool,
) -> ToolChoice {
    let mut choice = ToolChoice::default();
    let mut tools = Vec::new();
    for entry in listed.unwrap_or_default() {
        let (sign, written) = split_sign(entry);
        let name = pi_name(written);
        let own = PI_EXTENSION_TOOLS.iter().find(|(tool, _)| *tool == name);
        if name.starts_with("subagent_") && tool_names::common_name(&name).is_some() {
            // Every child has our tools.
            continue;
        } else if sign == "-" || tool_names::common_name(&name).is_some() || name == "powershell" {
            // An extension may have a tool of its own under what is elsewhere a name for one of Pi's.
            if has_extensions && !name.eq_ignore_ascii_case(written) {
                tools.push(entry.clone());
            }
        } else if let Some((_, extension)) = own {
            choice.extensions.push((*extension).into());
        } else if name.starts_with("mcp__") {
            choice.extensions.push("builtin:mcp".into());
            choice.expected.push(name.clone());
        } else if has_extensions {
            choice.expected.push(name.clone());
        } else if is_among(&HOUSEKEEPING, written) {
            choice.dropped.push(written.into());
            continue;
        } else {
            choice.impossible.push(written.into());
        }
        tools.push(format!("{sign}{name}"));
    }
    let is_only_changes = listed.is_some_and(tool_names::changes_defaults);
    if listed.is_some() && !(is_only_changes && tools.is_empty()) {
        choice.tools = Some(tools.into_iter().unique().collect());
    }
    for written in excluded {
        if tool_names::is_scoped(written) {
            choice.impossible.push(written.clone());
        }
        choice.excluded.push(pi_name(written));
        if has_extensions {
            choice.excluded.push(written.clone());
        }
    }
    choice.excluded = choice.excluded.into_iter().unique().collect();
    choice
        .expected
        .retain(|name| !choice.excluded.contains(name));
    choice
}

/// The common tools keep Pi's names, which the runner translates.
pub(super) fn for_claude(listed: Option<&[String]>, excluded: &[String]) -> ToolChoice {
    let mut choice = ToolChoice::default();
    let mut tools = Vec::new();
    let mut excluded = excluded.to_vec();
    for entry in listed.unwrap_or_default() {
        let (sign, written) = split_sign(entry);
        let name = claude_name(written);
        let is_common = tool_names::common_name(&name).is_some();
        if sign == "-" {
            excluded.push(name);
        } else if is_common && name.starts_with("subagent_") {
            // Every child has our tools.
        } else if is_common || is_among(&CLAUDE_TOOLS, &name) {
            tools.push(name);
        } else if name.starts_with("mcp__") {
            choice.expected.push(name);
        } else {
            // A newer Claude Code may have it, and an older one passes over it.
            choice.dropped.push(name.clone());
            tools.push(name);
        }
    }
    if listed.is_some_and(|listed| !tool_names::changes_defaults(listed)) {
        choice.tools = Some(tools.into_iter().unique().collect());
    }
    choice.excluded = excluded.iter().map(|it| claude_name(it)).unique().collect();
    choice
}

/// A runner that cannot choose tools can still keep a reader from writing, and the task's `rules` may already deny
/// what the persona leaves out. What is left is for the caller to refuse.
pub(super) fn for_other(
    listed: Option<&[String]>,
    excluded: &[String],
    access: Access,
    rules: &[ToolRule],
) -> ToolChoice {
    let listed = listed.filter(|listed| !denies_all_but(listed, rules));
    let mut excluded = excluded.to_vec();
    excluded.retain(|name| !permission::denies_outright(rules, &rule_name(name)));
    if access == Access::Read {
        excluded
            .retain(|name| !tool_names::common_name(name).is_some_and(|it| WRITING.contains(&it)));
    }
    ToolChoice {
        tools: listed.map(<[String]>::to_vec),
        excluded,
        ..ToolChoice::default()
    }
}

/// True if `rules` let no tool run but the `listed` ones.
fn denies_all_but(listed: &[String], rules: &[ToolRule]) -> bool {
    let is_listed = |tool: &str| listed.iter().any(|name| rule_name(name) == rule_name(tool));
    let mut exceptions = rules.iter().filter(|rule| rule.action != RuleAction::Deny);
    permission::action_for_tool(rules, "*") == RuleAction::Deny
        && exceptions.all(|rule| is_listed(&rule.tool))
}

fn split_sign(entry: &str) -> (&str, &str) {
    entry.split_at(usize::from(entry.starts_with(['+', '-'])))
}

fn is_among(names: &[&str], written: &str) -> bool {
    names.iter().any(|name| same_key(name, written))
}

fn pi_name(written: &str) -> String {
    if let Some(common) = tool_names::common_name(written) {
        return common.into();
    }
    let own = PI_EXTENSION_TOOLS
        .iter()
        .find(|(it, _)| same_key(it, written));
    match (own, written) {
        (Some((own, _)), _) => (*own).into(),
        (None, "WebSearch") => "web_search".into(),
        (None, "WebFetch") => "web_fetch".into(),
        // Pi writes `_` for `-` in the names of MCP tools.
        _ => mcp_name(written).map_or(written.into(), |name| name.replace('-', "_")),
    }
}

fn claude_name(written: &str) -> String {
    let own = CLAUDE_TOOLS.into_iter().find(|it| same_key(it, written));
    match own.or(tool_names::common_name(written)) {
        Some(name) => name.into(),
        None => mcp_name(written).unwrap_or(written.into()),
    }
}

/// `mcp:server/tool` or `mcp__server__tool` in the second form. A server alone stands for all of its tools.
fn mcp_name(written: &str) -> Option<String> {
    let path = match written.strip_prefix("mcp:") {
        Some(path) => path.replace('/', "__"),
        None => written.strip_prefix("mcp__")?.to_owned(),
    };
    let is_server = !path.contains("__") && !path.ends_with('*');
    Some(format!("mcp__{path}{}", if is_server { "__*" } else { "" }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list(text: &str) -> Vec<String> {
        tool_names::split_list(text)
    }

    #[test]
    fn pi_gets_its_own_names_and_the_extensions_behind_them() {
        let listed = list("Read Glob Bash(*) contact_supervisor codemode mcp:my-docs TodoWrite");
        let choice = for_pi(Some(&listed), &list("MultiEdit"), false);
        let tools = list("read find bash codemode mcp__my_docs__*");
        assert_eq!(choice.tools, Some(tools));
        assert_eq!(choice.extensions, ["builtin:codemode", "builtin:mcp"]);
        assert_eq!(choice.dropped, ["TodoWrite"]);
        assert_eq!(choice.excluded, ["edit"]);
        assert!(choice.impossible.is_empty());
    }

    #[test]
    fn an_unknown_tool_is_impossible_for_pi_unless_an_extension_may_have_it() {
        let listed = list("read web_search");
        assert_eq!(for_pi(Some(&listed), &[], false).impossible, ["web_search"]);
        assert_eq!(for_pi(Some(&listed), &[], true).expected, ["web_search"]);
        let scoped = list("Bash(rm *)");
        assert_eq!(for_pi(None, &scoped, true).impossible, scoped);
    }

    #[test]
    fn a_runner_need_not_choose_among_tools_that_the_rules_deny() {
        let rules = [("*", RuleAction::Deny), ("bash", RuleAction::Ask)];
        let rules = rules.map(|(key, action)| ToolRule::new(key, action));
        let choose = |listed, excluded| {
            for_other(Some(&list(listed)), &list(excluded), Access::Write, &rules)
        };
        assert_eq!(choose("Bash", "Write"), ToolChoice::default());
        let left = choose("read", "bash");
        assert_eq!(left.tools, Some(list("read")));
        assert_eq!(left.excluded, ["bash"]);
    }

    #[test]
    fn claude_gets_changes_to_the_defaults_as_exclusions() {
        let choice = for_claude(Some(&list("+grep -web_search")), &list("Bash(rm *)"));
        assert_eq!(choice.tools, None);
        assert_eq!(choice.excluded, ["Bash(rm *)", "WebSearch"]);
    }
}
