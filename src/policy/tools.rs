//! Whether an agent's tool call may go ahead, by its task's `permission` and `toolBudget`.

use super::permission::{self, RuleMatch};
use super::tool_names;
use crate::model::attempt::Question;
use crate::model::guards::Guards;
use crate::model::guards::tools::{RuleAction, ToolBudget, ToolRule};
use crate::model::mail::ToolCall;
use crate::model::text::{count, one_line};
use crate::model::words::Word;

/// The answers that the question about a held call offers.
pub const CHOICES: [&str; 2] = ["allow", "deny"];
const CONSENTS: [&str; 7] = ["allow", "yes", "y", "ok", "approve", "approved", "allowed"];

/// What is to be done with one call.
#[derive(Debug, PartialEq)]
pub enum Ruling {
    Allow,
    /// The call waits until a person has answered `question`.
    Ask {
        question: String,
    },
    Refuse(ToolRefusal),
}

/// Why a call does not run.
#[derive(Debug, PartialEq)]
pub struct ToolRefusal {
    /// For the run's events and for the agent.
    pub cause: String,
    /// For the agent alone: what to do instead.
    pub advice: &'static str,
}

impl ToolRefusal {
    /// The refusal of a call that was held for a person, because of `cause`.
    pub fn not_approved(cause: &str) -> Self {
        Self {
            cause: format!("it needs approval, and {cause}"),
            advice: DO_WITHOUT,
        }
    }
}

const DO_WITHOUT: &str =
    "Do not try to do the same another way. Go on without it, and say so in your report.";

/// Judges the calls of one attempt, and counts them.
pub struct ToolPolicy {
    rules: Vec<ToolRule>,
    budget: Option<ToolBudget>,
    calls: u32,
    has_warned: bool,
}

impl ToolPolicy {
    pub fn of(guards: &Guards) -> Self {
        Self {
            rules: guards.permission.clone(),
            budget: guards.tool_budget.clone(),
            calls: 0,
            has_warned: false,
        }
    }

    /// Counts the call, even if it is refused. Our own tools are neither counted nor refused.
    pub fn judge(&mut self, call: &ToolCall) -> Ruling {
        if tool_names::is_ours(&call.tool) {
            return Ruling::Allow;
        }
        self.calls = self.calls.saturating_add(1);
        if let Some(budget) = &self.budget
            && self.calls > budget.hard
            && is_blocked(budget, call)
        {
            let calls = count(budget.hard as usize, "tool call");
            return Ruling::Refuse(ToolRefusal {
                cause: format!("the task's tool budget of {calls} is used up"),
                advice: "Call subagent_report now, and report with what you have.",
            });
        }
        match permission::restriction(&self.rules, call) {
            None => Ruling::Allow,
            Some(found) if found.rule.action == RuleAction::Ask => Ruling::Ask {
                question: question(call, found.rule),
            },
            Some(found) => Ruling::Refuse(denial(found)),
        }
    }

    /// What to tell the agent, once, when its calls have reached the soft limit.
    pub fn take_warning(&mut self) -> Option<String> {
        let budget = self.budget.as_ref()?;
        if self.has_warned || self.calls < budget.soft? {
            return None;
        }
        self.has_warned = true;
        Some(format!(
            "You have used {} of a tool budget of {}. Finish now: wrap up, and call subagent_report.",
            count(self.calls as usize, "tool call"),
            budget.hard
        ))
    }
}

/// Only a plain yes lets a held call run. "Yes, but not on main" is a denial whose words reach the agent.
pub fn is_consent(answer: &str) -> bool {
    let word = answer.trim().trim_end_matches(['.', '!']);
    CONSENTS.iter().any(|it| word.eq_ignore_ascii_case(it))
}

/// True if `answer` would let a held call run.
pub fn lets_a_call_run(question: &Question, answer: &str) -> bool {
    question.options == CHOICES && is_consent(answer)
}

/// A call on one line, such as `bash: git push`.
pub fn describe(call: &ToolCall) -> String {
    let tools = tool_names::used_by(call).join(" and ");
    one_line(&format!("{tools}: {}", call.subject()), 200)
}

fn is_blocked(budget: &ToolBudget, call: &ToolCall) -> bool {
    let Some(blocked) = &budget.block else {
        return true;
    };
    let is_listed = |tool: &String| blocked.iter().any(|it| tool_names::covers(it, tool));
    tool_names::used_by(call).iter().any(is_listed)
}

fn question(call: &ToolCall, rule: &ToolRule) -> String {
    let tools = tool_names::used_by(call).join(" and ");
    let subject = call.subject();
    let shown = &subject[..subject.floor_char_boundary(ToolCall::LONGEST_SHOWN)];
    let rest = if shown.len() < subject.len() {
        "\n(It goes on, and is too long to show whole.)"
    } else {
        ""
    };
    format!("Allow this call? {tools}: {shown}{rest}\nThe rule \"{rule}\" asks.")
}

fn denial(found: RuleMatch<'_>) -> ToolRefusal {
    let rule = format!(
        "the rule \"{}\": \"{}\"",
        found.rule,
        found.rule.action.word()
    );
    if found.is_certain {
        return ToolRefusal {
            cause: format!("denied by {rule}"),
            advice: DO_WITHOUT,
        };
    }
    ToolRefusal {
        cause: format!("denied, because {rule} may apply and the command's text does not tell"),
        advice: "If it is something else, write it out plainly, with no variables or nested shells.",
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(soft: Option<u32>, hard: u32, block: Option<&str>) -> ToolPolicy {
        let block = block.map(|tool| vec![tool.into()]);
        ToolPolicy::of(&Guards {
            tool_budget: Some(ToolBudget { soft, hard, block }),
            ..Guards::default()
        })
    }

    fn allows(policy: &mut ToolPolicy, tool: &str) -> bool {
        policy.judge(&ToolCall::new(None, tool, &json!({}))) == Ruling::Allow
    }

    #[test]
    fn the_budget_warns_once_and_then_blocks_all_but_our_tools() {
        let mut policy = policy(Some(2), 3, None);
        assert!(allows(&mut policy, "subagent_progress"));
        let mut warnings = Vec::new();
        for _ in 0..3 {
            assert!(allows(&mut policy, "read"));
            warnings.push(policy.take_warning().is_some());
        }
        assert_eq!(warnings, [false, true, false]);
        assert!(!allows(&mut policy, "bash"));
        assert!(allows(&mut policy, "mcp__subagents__subagent_report"));
    }

    #[test]
    fn only_the_listed_tools_are_blocked() {
        let mut policy = policy(None, 0, Some("read"));
        assert!(!allows(&mut policy, "Read"));
        assert!(allows(&mut policy, "Edit"));
    }

    #[test]
    fn only_a_plain_yes_is_consent() {
        assert!(is_consent(" Yes. ") && is_consent("allow"));
        assert!(!is_consent("yes, but not on main") && !is_consent("") && !is_consent("deny"));
    }
}
