//! How `permission` and `toolBudget` are read.

use serde_json::json;

use crate::config::document::{Member, Node, Value};
use crate::config::fields::{At, FromNode, Names, Reader, fields, value};
use crate::model::guards::tools::{RuleAction, ToolBudget, ToolRule};
use crate::model::text::quoted;
use crate::policy::permission;
use crate::policy::tool_names::{self, SHELL};

/// Every call is matched against every rule, so their number and their length are bounded.
const MOST_RULES: usize = 1000;
const LONGEST_KEY: usize = 1000;

/// The entries of `permission`.
#[derive(Debug, Clone)]
pub struct PermissionRules(pub Vec<ToolRule>);

impl PermissionRules {
    /// Adds the rules of `weaker`, so that setting one rule drops no other. Left out are those that one of these
    /// replaces, and those that would be an exception to one: a persona cannot allow what its task denies.
    pub fn add_missing(&mut self, weaker: &Self) {
        let mut added = weaker.0.clone();
        added.retain(|rule| !self.has_key_of(rule) && !permission::loosens(&self.0, rule));
        self.0.extend(added);
    }

    fn has_key_of(&self, rule: &ToolRule) -> bool {
        let tool = tool_names::rule_name(&rule.tool);
        let mut same_pattern = self.0.iter().filter(|own| own.pattern == rule.pattern);
        same_pattern.any(|own| tool_names::rule_name(&own.tool) == tool)
    }

    /// Reads `TOOL: ACTION`, or `TOOL: {PATTERN: ACTION}` as other programs write it.
    fn read_member(&mut self, member: &Member, field: &str, reader: &mut Reader) {
        let field = format!("{field}.{}", member.key);
        match &member.node.value {
            Value::Null => {}
            Value::Map(patterns) => {
                for pattern in patterns {
                    let key = format!("{}({})", member.key, pattern.key);
                    self.read_rule(&key, pattern, &field, reader);
                }
            }
            _ => self.read_rule(&member.key, member, &field, reader),
        }
    }

    fn read_rule(&mut self, key: &str, member: &Member, field: &str, reader: &mut Reader) {
        let Some(action) = RuleAction::read(&member.node, field, reader) else {
            return;
        };
        let rule = ToolRule::new(key, action);
        match check_rule(&rule) {
            Ok(()) => self.0.push(rule),
            Err(Flaw { complaint, hint }) => {
                let message = format!("{} {complaint}", quoted(field));
                reader.problem(member.line, message).hint(hint);
            }
        }
    }
}

impl FromNode for PermissionRules {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let Value::Map(members) = &node.value else {
            return reader.wrong_type(node, field, "tools, each with allow, ask or deny");
        };
        let count: usize = members
            .iter()
            .map(|it| it.node.members().len().max(1))
            .sum();
        if count > MOST_RULES {
            let message = format!("{} has more than {MOST_RULES} rules", quoted(field));
            reader.problem(node.line, message).hint("join some with *");
            return None;
        }
        let mut rules = Self(Vec::new());
        for member in members {
            rules.read_member(member, field, reader);
        }
        Some(rules)
    }

    fn schema() -> serde_json::Value {
        let action = RuleAction::schema();
        let patterns = json!({ "type": "object", "additionalProperties": action });
        json!({ "type": "object", "additionalProperties": { "anyOf": [action, patterns] } })
    }
}

/// Why a rule or a tool's name would not do what its author expects.
struct Flaw {
    complaint: &'static str,
    hint: String,
}

impl Flaw {
    fn new(complaint: &'static str, hint: impl Into<String>) -> Self {
        Self {
            complaint,
            hint: hint.into(),
        }
    }
}

fn check_rule(rule: &ToolRule) -> Result<(), Flaw> {
    if rule.to_string().len() > LONGEST_KEY {
        return Err(Flaw::new(
            "is too long",
            format!("a rule may have {LONGEST_KEY} bytes"),
        ));
    }
    if rule.action == RuleAction::Allow && tool_names::is_ours(&rule.tool) {
        return Ok(());
    }
    check_tool_name(&rule.tool)?;
    let Some(pattern) = &rule.pattern else {
        return Ok(());
    };
    if tool_names::rule_name(&rule.tool) != SHELL {
        let hint = "only bash takes a pattern; use \"sandbox\" to limit where a task can write";
        return Err(Flaw::new("covers only some uses of a tool", hint));
    }
    if pattern.is_empty() || pattern.contains(char::is_control) {
        return Err(Flaw::new(
            "has an empty or unprintable pattern",
            "write it like bash(git push*)",
        ));
    }
    let is_chain = pattern
        .split(' ')
        .any(|word| ["&&", "||", "|", ";"].contains(&word));
    if is_chain {
        let hint = "each command of a line is matched by itself, so write one rule for each";
        return Err(Flaw::new("has a pattern for several commands", hint));
    }
    Ok(())
}

/// Extensions and MCP servers bring tools of any name, so an unknown one is refused only if it looks like a slip.
fn check_tool_name(tool: &str) -> Result<(), Flaw> {
    let is_in_a_name = |letter: char| letter.is_alphanumeric() || "_-.*".contains(letter);
    if tool.is_empty() || !tool.chars().all(is_in_a_name) {
        let hint =
            "write a tool such as edit or mcp__SERVER__TOOL, or a command such as bash(git push*)";
        return Err(Flaw::new("is not a tool's name", hint));
    }
    if tool_names::is_ours(tool) {
        let hint = "an agent can always report, ask and post progress; leave it out";
        return Err(Flaw::new("names one of our own tools", hint));
    }
    let name = tool_names::rule_name(tool);
    let is_one_letter_off = |known: &&str| strsim::damerau_levenshtein(known, &name) == 1;
    match tool_names::rule_names()
        .filter(|known| known.len() > 3)
        .find(is_one_letter_off)
    {
        Some(known) if !name.contains('*') => Err(Flaw::new(
            "names an unknown tool",
            format!("did you mean {}?", quoted(known)),
        )),
        _ => Ok(()),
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
        if node
            .member("hard")
            .is_none_or(|hard| hard.value == Value::Null)
        {
            let message = format!("{} lacks \"hard\"", quoted(field));
            reader
                .problem(node.line, message)
                .hint("write it like {\"soft\": 40, \"hard\": 50}");
        }
        let hard = value(&budget.hard)?;
        if let Some(soft) = &budget.soft
            && !(1..=hard).contains(&soft.value)
        {
            let message = format!("\"soft\" must be from 1 to \"hard\", which is {hard}");
            reader.problem(soft.line, message);
        }
        if let Some(block) = &budget.block {
            check_blocked_tools(block, reader);
        }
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

fn check_blocked_tools(block: &At<Names>, reader: &mut Reader) {
    if block.value.0.is_empty() {
        reader
            .problem(block.line, "\"block\" names no tool")
            .hint("leave it out to block all tools but ours");
    }
    for tool in &block.value.0 {
        if let Err(Flaw { complaint, hint }) = check_tool_name(tool) {
            let message = format!("{} in \"block\" {complaint}", quoted(tool));
            reader.problem(block.line, message).hint(hint);
        }
    }
}
