//! The guards as a task, its `defaults` or its persona write them.

pub mod acceptance;
mod gates;
pub mod tools;

use self::acceptance::{AcceptanceChoice, ForWriters, WatchdogChoice};
use self::tools::PermissionRules;
use super::fields::{Names, fields};
use crate::model::guards::tools::ToolBudget;
use crate::model::spec::Gate;
use crate::model::time::Millis;

fields! {
    GuardFields {
        /// Confines the task and its gates to writing in its own checkout.
        sandbox: bool = "sandbox",
        /// Further paths that a confined task may write to.
        sandbox_write: Vec<String> = "sandboxWrite",
        /// Tools, or shell commands such as `bash(git push*)`, each with `allow`, `ask` or `deny`.
        permission: PermissionRules = "permission",
        /// Bounds the number of tool calls.
        tool_budget: ToolBudget = "toolBudget",
        /// The longest that one tool call may take.
        tool_timeout: Millis = "toolTimeout",
        /// Holds the task until a person has seen its prompt and said yes.
        approve: bool = "approve",
        /// The most that the task may cost, in US dollars.
        max_cost: f64 = "maxCost",
        /// The most tokens that the task may use, input and output together.
        max_tokens: u64 = "maxTokens",
        /// Globs, of which its model and each fallback must match one.
        allowed_models: Names = "allowedModels",
        /// Globs, of which its model and its fallbacks must match none.
        denied_models: Names = "deniedModels",
        /// Commands that must all pass after a completed report.
        gates: Vec<Gate> = "gates",
        /// Fails a writer that changed nothing.
        expect_changes: ForWriters<bool> = "expectChanges",
        /// Criteria that the report must answer, and how they are checked.
        acceptance: AcceptanceChoice = "acceptance",
        /// Has a reviewer look at the diff while the writer works.
        watchdog: ForWriters<WatchdogChoice> = "watchdog",
    }
}

impl GuardFields {
    /// Fills the gaps from `weaker`. A command takes none of the guards that only an agent has a use for.
    pub fn over(self, weaker: &Self, is_command: bool) -> Self {
        fn or<T: Clone>(own: Option<T>, weaker: &Option<T>) -> Option<T> {
            own.or_else(|| weaker.clone())
        }
        let none = Self::default();
        let for_agents = if is_command { &none } else { weaker };
        let mut permission = self.permission;
        if let (Some(own), Some(weaker)) = (&mut permission, &for_agents.permission) {
            own.value.add_missing(&weaker.value);
        }
        let inherited_acceptance = match &weaker.acceptance {
            Some(acceptance) if is_command => AcceptanceChoice::for_command(acceptance),
            other => other.clone(),
        };
        Self {
            sandbox: or(self.sandbox, &weaker.sandbox),
            sandbox_write: or(self.sandbox_write, &weaker.sandbox_write),
            approve: or(self.approve, &weaker.approve),
            gates: or(self.gates, &weaker.gates),
            expect_changes: ForWriters::or(self.expect_changes, &weaker.expect_changes),
            permission: or(permission, &for_agents.permission),
            tool_budget: or(self.tool_budget, &for_agents.tool_budget),
            tool_timeout: or(self.tool_timeout, &for_agents.tool_timeout),
            max_cost: or(self.max_cost, &for_agents.max_cost),
            max_tokens: or(self.max_tokens, &for_agents.max_tokens),
            allowed_models: or(self.allowed_models, &for_agents.allowed_models),
            denied_models: or(self.denied_models, &for_agents.denied_models),
            acceptance: self.acceptance.or(inherited_acceptance),
            watchdog: ForWriters::or(self.watchdog, &for_agents.watchdog),
        }
    }
}
