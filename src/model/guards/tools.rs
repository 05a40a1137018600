//! Rules for an agent's tool calls.

use serde::{Deserialize, Serialize};

use crate::model::attempt::AttemptSpec;
use crate::model::words::words;

words! {
    /// What becomes of a tool call that a rule covers, from the mildest to the strictest.
    RuleAction { Allow = "allow", Ask = "ask", Deny = "deny" }
}

/// One entry of `permission`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolRule {
    pub tool: String,
    /// The shell commands that it covers. With none, it covers every use of the tool.
    pub pattern: Option<String>,
    pub action: RuleAction,
}

impl ToolRule {
    /// Reads a key such as `edit` or `bash(git push*)`. Claude Code's `Bash(git push:*)` means `git push *`.
    pub fn new(key: &str, action: RuleAction) -> Self {
        let key = key.trim();
        let scoped = key.strip_suffix(')').and_then(|key| key.split_once('('));
        let (tool, written) = scoped.unwrap_or((key, "*"));
        let mut pattern = written.split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some(prefix) = pattern.strip_suffix(":*") {
            pattern = format!("{prefix} *");
        }
        Self {
            tool: tool.trim().into(),
            pattern: (pattern != "*").then_some(pattern),
            action,
        }
    }
}

/// Shows the rule's key.
impl std::fmt::Display for ToolRule {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.pattern {
            Some(pattern) => write!(out, "{}({pattern})", self.tool),
            None => out.write_str(&self.tool),
        }
    }
}

/// How many tool calls an agent may make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolBudget {
    /// At this many, it is told once to finish.
    pub soft: Option<u32>,
    pub hard: u32,
    /// The tools that are refused past `hard`. `None` stands for all but ours.
    pub block: Option<Vec<String>>,
}

impl AttemptSpec {
    /// True if its agent must ask the wrapper before each tool call.
    pub fn has_call_guards(&self) -> bool {
        let guards = &self.task.guards;
        !guards.permission.is_empty()
            || guards.tool_budget.is_some()
            || guards.tool_timeout.is_some()
    }

    /// True if its agent must ask the wrapper before each request to its model.
    pub fn has_spending_limit(&self) -> bool {
        let guards = &self.task.guards;
        guards.max_cost.is_some() || guards.max_tokens.is_some() || self.run_cost_left.is_some()
    }

    /// True if some guard would not hold without the agent's hooks.
    pub fn has_guards_in_hooks(&self) -> bool {
        self.has_call_guards() || self.has_spending_limit()
    }
}
