//! How `permission` and `toolBudget` are read.

use std::collections::BTreeMap;

use crate::config::document::Node;
use crate::config::fields::{FromNode, Names, Reader, fields, value};
use crate::model::guards::tools::{RuleAction, ToolBudget, ToolRule};

/// The entries of `permission`.
#[derive(Debug, Clone)]
pub struct PermissionRules(pub Vec<ToolRule>);

impl FromNode for PermissionRules {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let mut rules = Vec::new();
        for (key, action) in BTreeMap::<String, RuleAction>::read(node, field, reader)? {
            let scoped = key.strip_suffix(')').and_then(|key| key.split_once('('));
            rules.push(ToolRule {
                tool: scoped.map_or(key.as_str(), |(tool, _)| tool).into(),
                pattern: scoped.map(|(_, pattern)| pattern.into()),
                action,
            });
        }
        Some(Self(rules))
    }

    fn schema() -> serde_json::Value {
        BTreeMap::<String, RuleAction>::schema()
    }
}

fields! {
    ToolBudgetFields {
        /// At this many calls, the agent is told once to finish.
        soft: u32 = "soft",
        /// Past this many calls, the tools in `block` return an error.
        hard: u32 = "hard",
        /// All tools but ours by default.
        block: Names = "block",
    }
}

impl FromNode for ToolBudget {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let budget = ToolBudgetFields::read(node, field, reader)?;
        let Some(hard) = value(&budget.hard) else {
            return reader.wrong_type(node, field, "an object with \"hard\"");
        };
        Some(Self {
            soft: value(&budget.soft),
            hard,
            block: value(&budget.block).map(|names| names.0),
        })
    }

    fn schema() -> serde_json::Value {
        ToolBudgetFields::schema()
    }
}
