//! Rules for an agent's tool calls.

use serde::{Deserialize, Serialize};

use crate::model::words::words;

words! {
    /// What becomes of a tool call that a rule covers.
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

/// How many tool calls an agent may make.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolBudget {
    /// At this many, it is told once to finish.
    pub soft: Option<u32>,
    pub hard: u32,
    /// The tools that are refused past `hard`. `None` stands for all but ours.
    pub block: Option<Vec<String>>,
}
