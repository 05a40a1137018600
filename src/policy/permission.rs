//! Which of a task's `permission` rules decides a tool call.
//!
//! A rule gives way to a narrower one that is sure to apply. Of the rules that are left, the strictest decides. So the
//! order in which rules are written makes no difference, and a call that no rule covers is allowed.

use super::pattern::{UNKNOWN, is_narrower, may_match, must_match};
use super::shell::ShellCommands;
use super::tool_names::{self, SHELL};
use crate::model::guards::tools::{RuleAction, ToolRule};
use crate::model::mail::ToolCall;

/// The rule that decides a call.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct RuleMatch<'a> {
    pub rule: &'a ToolRule,
    /// False if it applies only because some of the command cannot be told from its text.
    pub is_certain: bool,
}

/// The rule that holds or refuses `call`. `None` if the call may go ahead.
pub fn restriction<'a>(rules: &'a [ToolRule], call: &ToolCall) -> Option<RuleMatch<'a>> {
    let mut matches = Vec::new();
    for tool in tool_names::used_by(call) {
        let has_patterns = tool == SHELL && rules.iter().any(|rule| rule.pattern.is_some());
        if has_patterns {
            matches.extend(rules_for_shell_line(rules, call));
        } else {
            matches.extend(rule_for_tool(rules, &tool));
        }
    }
    strictest(matches).filter(|found| found.rule.action != RuleAction::Allow)
}

/// What becomes of a call to the tool with this rule name, leaving patterns for commands aside.
pub fn action_for_tool(rules: &[ToolRule], tool: &str) -> RuleAction {
    rule_for_tool(rules, tool).map_or(RuleAction::Allow, |found| found.rule.action)
}

/// True if no call to the tool with this rule name can run.
pub fn denies_outright(rules: &[ToolRule], tool: &str) -> bool {
    let is_an_exception = |rule: &ToolRule| {
        rule.action != RuleAction::Deny
            && tool_names::covers(tool, &tool_names::rule_name(&rule.tool))
    };
    action_for_tool(rules, tool) == RuleAction::Deny && !rules.iter().any(is_an_exception)
}

/// True if `rule` is milder than what `rules` say of everything that it covers.
pub fn loosens(rules: &[ToolRule], rule: &ToolRule) -> bool {
    let mut by_pattern = Vec::new();
    if let Some(pattern) = &rule.pattern {
        by_pattern = rules_for_command(rules, &pattern.replace('*', &UNKNOWN.to_string()));
        by_pattern.retain(|found| found.is_certain);
    }
    let tool = tool_names::rule_name(&rule.tool);
    let decisive = strictest(by_pattern).or_else(|| rule_for_tool(rules, &tool));
    decisive.is_some_and(|found| found.rule.action > rule.action)
}

fn rule_for_tool<'a>(rules: &'a [ToolRule], tool: &str) -> Option<RuleMatch<'a>> {
    let mut candidates = Vec::new();
    for rule in rules {
        if rule.pattern.is_none() && tool_names::covers(&rule.tool, tool) {
            let found = RuleMatch {
                rule,
                is_certain: true,
            };
            candidates.push((tool_names::rule_name(&rule.tool), found));
        }
    }
    strictest(without_overridden(&candidates))
}

/// Every command of the line is judged by itself, so that an allowed one cannot carry another through.
fn rules_for_shell_line<'a>(rules: &'a [ToolRule], call: &ToolCall) -> Vec<RuleMatch<'a>> {
    let line = tool_names::shell_line(call);
    let commands = line.map_or_else(ShellCommands::unknown, ShellCommands::of);
    let for_whole_tool = rule_for_tool(rules, SHELL);
    let mut matches = Vec::new();
    if commands.written.is_empty() {
        matches.extend(for_whole_tool);
    }
    for command in &commands.written {
        let by_pattern = rules_for_command(rules, command);
        if !by_pattern.iter().any(|found| found.is_certain) {
            matches.extend(for_whole_tool);
        }
        matches.extend(by_pattern);
    }
    // These can only restrict: `./git status` need not be the program that `git status*` allows.
    for command in &commands.implied {
        matches.extend(rules_for_command(rules, command));
    }
    matches
}

fn rules_for_command<'a>(rules: &'a [ToolRule], command: &str) -> Vec<RuleMatch<'a>> {
    let mut candidates = Vec::new();
    for rule in rules {
        let Some(pattern) = &rule.pattern else {
            continue;
        };
        // `git push *` covers a bare `git push` too.
        let spellings = [pattern, pattern.strip_suffix(" *").unwrap_or(pattern)];
        if spellings.iter().any(|it| may_match(it, command)) {
            let is_certain = spellings.iter().any(|it| must_match(it, command));
            candidates.push((pattern.clone(), RuleMatch { rule, is_certain }));
        }
    }
    without_overridden(&candidates)
}

/// Takes rules with their patterns, and drops each that is wider than one which is sure to apply.
fn without_overridden<'a>(candidates: &[(String, RuleMatch<'a>)]) -> Vec<RuleMatch<'a>> {
    let is_overridden = |wide: &str| {
        let mut others = candidates.iter();
        others.any(|(narrow, other)| other.is_certain && is_narrower(narrow, wide))
    };
    let kept = candidates
        .iter()
        .filter(|(pattern, _)| !is_overridden(pattern));
    kept.map(|(_, found)| *found).collect()
}

fn strictest(matches: Vec<RuleMatch<'_>>) -> Option<RuleMatch<'_>> {
    let matches = matches.into_iter();
    matches.max_by_key(|found| (found.rule.action, found.is_certain))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::RuleAction::{Allow, Ask, Deny};
    use super::*;

    fn rules_of(written: &[(&str, RuleAction)]) -> Vec<ToolRule> {
        let written = written.iter();
        written
            .map(|(key, action)| ToolRule::new(key, *action))
            .collect()
    }

    fn action(rules: &[(&str, RuleAction)], tool: &str, line: &str) -> RuleAction {
        let call = ToolCall::new(None, tool, &json!({ "command": line }));
        restriction(&rules_of(rules), &call).map_or(Allow, |found| found.rule.action)
    }

    #[test]
    fn a_rule_loosens_those_that_are_stricter_for_all_that_it_covers() {
        let rules = rules_of(&[
            ("*", Ask),
            ("bash(git *)", Allow),
            ("bash(git push*)", Deny),
        ]);
        for (key, action, expected) in [
            ("edit", Allow, true),
            ("edit", Deny, false),
            ("bash(ls*)", Allow, true),
            ("bash(git log*)", Allow, false),
            ("bash(git p*)", Allow, false),
            ("bash(git push origin*)", Ask, true),
        ] {
            let rule = ToolRule::new(key, action);
            assert_eq!(loosens(&rules, &rule), expected, "{key}");
        }
    }

    #[test]
    fn a_tool_with_an_exception_is_not_denied_outright() {
        let rules = rules_of(&[("*", Deny), ("bash(ls)", Ask), ("mcp__docs__read", Allow)]);
        assert!(denies_outright(&rules, "edit"));
        for tool in ["bash", "mcp__docs__*", "*"] {
            assert!(!denies_outright(&rules, tool), "{tool}");
        }
    }

    #[test]
    fn a_tools_own_rule_beats_a_wildcard_and_no_rule_allows() {
        let rules = [("*", Deny), ("read", Allow), ("mcp__docs", Ask)];
        assert_eq!(action(&rules, "Read", ""), Allow);
        assert_eq!(action(&rules, "mcp__docs__search", ""), Ask);
        assert_eq!(action(&rules, "Bash", "ls"), Deny);
        assert_eq!(action(&[("edit", Deny)], "bash", "ls"), Allow);
    }

    #[test]
    fn an_allowed_command_carries_no_other_through() {
        let rules = [("bash", Deny), ("bash(git status*)", Allow)];
        assert_eq!(action(&rules, "bash", "git status; git status -s"), Allow);
        for line in [
            "git status; rm a",
            "git status $(rm a)",
            "git status | sh",
            "PATH=.; git status",
            "PAGER=rm git status",
            "./git status",
            "git status; > a",
            "git $verb",
            "git status '",
            "",
        ] {
            assert_eq!(action(&rules, "bash", line), Deny, "{line}");
        }
    }

    #[test]
    fn a_narrower_pattern_is_an_exception_and_an_overlapping_one_is_not() {
        let rules = [
            ("bash(git *)", Deny),
            ("bash(git push origin*)", Allow),
            ("bash(git commit:*)", Ask),
            ("bash(*--force*)", Deny),
        ];
        for (line, expected) in [
            ("git push origin", Allow),
            ("git push origin --force", Deny),
            ("git commit", Ask),
            ("git commit -a && git reset", Deny),
            ("git", Deny),
            ("git $verb", Deny),
            ("ls", Allow),
        ] {
            assert_eq!(action(&rules, "bash", line), expected, "{line}");
        }
    }

    #[test]
    fn a_line_in_another_language_may_be_anything() {
        let rules = [("bash(git push*)", Ask)];
        assert_eq!(action(&rules, "PowerShell", "ls"), Ask);
    }
}
