//! A mission: runs towards one goal, with what they share.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::error::{Code, Error, Result};
use super::id::Id;
use super::limits;
use super::run::FORMAT_VERSION;
use super::text::quoted;
use super::time::{Time, now};
use super::usage::{Budget, Usage};

/// The most that the objective and the settled decisions may come to, since every task is told them.
const LONGEST_BRIEFING: usize = 64 * 1024;

/// A mission's record. Its runs are not listed here: each of them names its mission.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mission {
    format_version: u64,
    pub name: String,
    pub created_at: Time,
    pub closed_at: Option<Time>,
    pub objective: Option<String>,
    #[serde(default)]
    pub budget: Budget,
    /// What each run has used. It is kept here so that cleaning a run up gives none of the budget back.
    #[serde(default)]
    pub spent: BTreeMap<Id, Usage>,
    #[serde(default)]
    pub decisions: Vec<MissionDecision>,
    #[serde(default)]
    pub receipts: Vec<MissionReceipt>,
    pub state: BTreeMap<String, Value>,
    /// For each run, its last call that changed the state. It keeps a replay from writing over a later value.
    applied: BTreeMap<Id, u64>,
}

/// Something that has to be decided. It is open until it has an answer.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MissionDecision {
    /// Counts from 1.
    pub number: usize,
    pub question: String,
    pub answer: Option<String>,
}

/// A link to something that the mission has brought about.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MissionReceipt {
    pub url: String,
    pub title: Option<String>,
    /// The run that added it.
    pub run_id: Option<Id>,
}

impl Mission {
    pub fn new(name: &str) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            name: name.into(),
            created_at: now(),
            closed_at: None,
            objective: None,
            budget: Budget::default(),
            spent: BTreeMap::new(),
            decisions: Vec::new(),
            receipts: Vec::new(),
            state: BTreeMap::new(),
            applied: BTreeMap::new(),
        }
    }

    /// What its runs have used, with the cost that is known.
    pub fn usage(&self) -> Option<Usage> {
        Usage::known_total(self.spent.values().copied())
    }

    pub fn is_budget_spent(&self) -> bool {
        self.budget.is_spent(self.spent.values().copied())
    }

    pub fn budget_left(&self) -> Budget {
        let used = self.usage();
        let tokens = used.map_or(0, Usage::tokens);
        let cost = used.and_then(|usage| usage.cost).unwrap_or(0.0);
        Budget {
            tokens: self.budget.tokens.map(|bound| bound.saturating_sub(tokens)),
            cost: self
                .budget
                .cost
                .map(|bound| ((bound - cost).max(0.0) * 1e9).round() / 1e9),
        }
    }

    pub fn set_objective(&mut self, objective: &str) -> Result<()> {
        self.objective = Some(objective.trim().to_owned()).filter(|text| !text.is_empty());
        self.check_briefing()
    }

    /// Opens a decision, or with an `answer` settles it. `question` is a decision's text or its number.
    pub fn decide(&mut self, question: &str, answer: Option<&str>) -> Result<()> {
        let question = question.trim();
        let answer = answer.map(str::trim);
        if question.is_empty() || answer == Some("") || question.len() > limits::SUMMARY {
            let limit = limits::size(limits::SUMMARY);
            let message =
                format!("a decision's question and its answer must be from 1 byte to {limit}");
            return Err(Error::new(Code::Usage, message));
        }
        let number = question.parse::<usize>().ok();
        let is_meant = |known: &&mut MissionDecision| {
            known.question == question || Some(known.number) == number
        };
        let answer = answer.map(str::to_owned);
        if let Some(known) = self.decisions.iter_mut().find(is_meant) {
            if let (None, Some(settled)) = (&answer, &known.answer) {
                let message = format!(
                    "decision {} is settled already: {}",
                    known.number,
                    quoted(settled)
                );
                return Err(
                    Error::new(Code::Usage, message).hint("give another answer to change it")
                );
            }
            known.answer = answer;
        } else if number.is_some() {
            let message = format!("the mission has no decision {question}");
            return Err(Error::new(Code::Usage, message).hint("`mission show` lists them"));
        } else {
            self.decisions.push(MissionDecision {
                number: self.decisions.len() + 1,
                question: question.into(),
                answer,
            });
        }
        self.check_briefing()
    }

    /// A link is listed once, with its latest title.
    pub fn add_receipt(&mut self, receipt: MissionReceipt) {
        match self
            .receipts
            .iter_mut()
            .find(|known| known.url == receipt.url)
        {
            Some(known) => *known = receipt,
            None => self.receipts.push(receipt),
        }
    }

    /// What its tasks are told. `None` if there is nothing to tell.
    pub fn briefing(&self) -> Option<String> {
        let mut parts = Vec::new();
        if let Some(objective) = &self.objective {
            parts.push(format!(
                "Your task is one step towards this objective:\n\n{objective}"
            ));
        }
        let settled = |decision: &MissionDecision| {
            Some(format!(
                "- {}\n  Decided: {}",
                decision.question,
                decision.answer.as_ref()?
            ))
        };
        let decisions = self.decisions.iter().filter_map(settled).join("\n");
        if !decisions.is_empty() {
            parts.push(format!(
                "These decisions are settled. Keep to them:\n\n{decisions}"
            ));
        }
        (!parts.is_empty()).then(|| format!("# The mission\n\n{}", parts.join("\n\n")))
    }

    fn check_briefing(&self) -> Result<()> {
        if self
            .briefing()
            .is_none_or(|text| text.len() <= LONGEST_BRIEFING)
        {
            return Ok(());
        }
        let limit = limits::size(LONGEST_BRIEFING);
        let message =
            format!("the objective and the settled decisions would be over the limit of {limit}");
        Err(Error::new(Code::Usage, message).hint("put the details in a file, and name that"))
    }

    /// Sets a key of the state, or with no value removes it, unless this call of this run has been applied before.
    pub fn set(&mut self, key: &str, value: Option<&Value>, run: &Id, call: u64) -> Result<()> {
        if self.applied.get(run).is_some_and(|last| *last >= call) {
            return Ok(());
        }
        self.applied.insert(run.clone(), call);
        match value {
            Some(value) => self.state.insert(key.into(), value.clone()),
            None => self.state.remove(key),
        };
        let size = serde_json::json!(self.state).to_string().len();
        if size > limits::MISSION_STATE {
            let limit = limits::size(limits::MISSION_STATE);
            let message = format!("the mission's state would be over the limit of {limit}");
            return Err(Error::new(Code::InvalidInput, message));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_replayed_call_does_not_write_over_a_later_value() {
        let mut mission = Mission::new("goal");
        let first = Id::random();
        let second = Id::random();
        mission.set("seen", Some(&json!(1)), &first, 4).unwrap();
        mission.set("seen", Some(&json!(2)), &second, 1).unwrap();
        mission.set("seen", Some(&json!(1)), &first, 4).unwrap();
        assert_eq!(mission.state["seen"], 2);
        mission.set("seen", None, &first, 5).unwrap();
        assert!(mission.state.is_empty());
    }

    #[test]
    fn only_settled_decisions_are_told_and_a_number_names_one() {
        let mut mission = Mission::new("goal");
        mission.decide("Which database?", None).unwrap();
        assert_eq!(mission.briefing(), None);
        assert!(mission.decide("2", Some("SQLite")).is_err());
        mission.decide("1", Some("SQLite")).unwrap();
        assert!(mission.decide("Which database?", None).is_err());
        assert!(
            mission
                .briefing()
                .unwrap()
                .ends_with("- Which database?\n  Decided: SQLite")
        );
        assert_eq!(mission.decisions.len(), 1);
    }

    #[test]
    fn the_budget_left_is_never_below_nothing() {
        let mut mission = Mission::new("goal");
        mission.budget = Budget {
            tokens: Some(100),
            cost: Some(0.3),
        };
        for cost in [Some(0.1), None] {
            let usage = Usage {
                input_tokens: 60,
                output_tokens: 0,
                cost,
            };
            mission.spent.insert(Id::random(), usage);
        }
        assert_eq!(
            mission.budget_left(),
            Budget {
                tokens: Some(0),
                cost: Some(0.2)
            }
        );
        assert!(mission.is_budget_spent());
    }
}
