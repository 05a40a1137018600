//! Refuses the tool rules and spending limits that a task's runner could not enforce.

use crate::config::fields::At;
use crate::config::guards::tools::PermissionRules;
use crate::config::resolve::{Findings, TaskDraft};
use crate::model::guards::Guards;
use crate::model::guards::tools::{RuleAction, ToolRule};
use crate::model::spec::{RunnerSpec, Work};
use crate::model::text::quoted;
use crate::policy::tool_names::{self, WEB_SEARCH};
use crate::runner::{self, Feature};

/// A guard that a task has, with what it needs of the runner.
struct Wish {
    field: &'static str,
    needs: Feature,
    is_zero: bool,
}

/// A problem is placed at the task, because the guard may come from its persona's file.
pub(super) fn check(draft: &TaskDraft, work: &Work, guards: &Guards, findings: &mut Findings<'_>) {
    for Wish {
        field,
        needs,
        is_zero,
    } in wishes(guards)
    {
        let Work::Agent(agent) = work else {
            findings
                .problem(
                    draft,
                    draft.line,
                    format!("is a command, so \"{field}\" would have no effect"),
                )
                .hint("it applies to agents only; remove it");
            continue;
        };
        if is_zero {
            findings
                .problem(draft, draft.line, format!("has a {field} of zero"))
                .hint("leave it out for no limit");
        }
        if !runner::of(&agent.runner).supports(needs) {
            let (reason, hint) = match needs {
                Feature::LiveCost => (
                    "gives no cost while it works",
                    "use maxTokens, or the runner pi",
                ),
                Feature::LiveTokens => (
                    "gives no tokens while it works",
                    "use timeout, or another runner",
                ),
                _ => (
                    "does not ask before its tool calls",
                    "remove it from the task, its defaults or its persona, or choose another runner",
                ),
            };
            let runner = quoted(agent.runner.name());
            let message =
                format!("has \"{field}\", which cannot be enforced: the runner {runner} {reason}");
            findings.problem(draft, draft.line, message).hint(hint);
        }
    }
    check_web_search(draft, work, guards, findings);
    name_uncommon_tools(guards, findings);
}

/// An extension may bring a tool of any name. But whoever denies `rm` most likely means the command.
fn name_uncommon_tools(guards: &Guards, findings: &mut Findings<'_>) {
    let restricting = guards
        .permission
        .iter()
        .filter(|rule| rule.action != RuleAction::Allow);
    let blocked = guards
        .tool_budget
        .iter()
        .flat_map(|budget| budget.block.iter().flatten());
    for tool in restricting.map(|rule| &rule.tool).chain(blocked) {
        let name = tool_names::rule_name(tool);
        let is_known = name.starts_with("mcp__")
            || tool_names::rule_names().any(|known| tool_names::covers(&name, known));
        if !is_known {
            findings.notice(format!(
                "{} is none of the usual tools, so a rule for it holds only if the agent has a tool of that name; a \
                 rule for a shell command is written like \"bash(git push*)\"",
                quoted(tool)
            ));
        }
    }
}

fn wishes(guards: &Guards) -> Vec<Wish> {
    let mut wishes = Vec::new();
    let mut wish = |field, needs, is_zero| {
        wishes.push(Wish {
            field,
            needs,
            is_zero,
        })
    };
    if !guards.permission.is_empty() {
        wish("permission", Feature::ToolRules, false);
    }
    if guards.tool_budget.is_some() {
        wish("toolBudget", Feature::ToolRules, false);
    }
    if let Some(timeout) = guards.tool_timeout {
        wish("toolTimeout", Feature::ToolRules, timeout.is_zero());
    }
    if let Some(cost) = guards.max_cost {
        wish("maxCost", Feature::LiveCost, cost == 0.0);
    }
    if let Some(tokens) = guards.max_tokens {
        wish("maxTokens", Feature::LiveTokens, tokens == 0);
    }
    wishes
}

/// Codex's provider runs its searches, so they can be turned off but not held one by one.
fn check_web_search(draft: &TaskDraft, work: &Work, guards: &Guards, findings: &mut Findings<'_>) {
    let is_codex =
        matches!(work, Work::Agent(agent) if matches!(agent.runner, RunnerSpec::Codex { .. }));
    let asks = guards.permission.iter().any(|rule| {
        rule.action == RuleAction::Ask && tool_names::rule_name(&rule.tool) == WEB_SEARCH
    });
    if is_codex && asks {
        findings
            .problem(
                draft,
                draft.line,
                "asks before web_search, which the runner \"codex\" cannot hold",
            )
            .hint("use allow or deny for it");
    }
}

/// The rules that take effect. If all of them allow, there is nothing to enforce, and the task pays nothing.
pub(super) fn effective_rules(written: &Option<At<PermissionRules>>) -> Vec<ToolRule> {
    let rules = written.as_ref().map_or(&[][..], |written| &written.value.0);
    if rules.iter().all(|rule| rule.action == RuleAction::Allow) {
        return Vec::new();
    }
    rules.to_vec()
}
