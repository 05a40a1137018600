//! How `acceptance`, `expectChanges` and `watchdog` are read, in our spelling and in that of pi-subagents.

use std::num::NonZeroUsize;

use itertools::Itertools;
use serde_json::json;

use crate::config::document::{self, Node, Value};
use crate::config::fields::{At, FromNode, Reader, fields, parse_flag, value};
use crate::model::guards::acceptance::{Criterion, Reviewer};
use crate::model::limits;
use crate::model::spec::Gate;
use crate::model::text::quoted;
use crate::model::words::{Word, words};

/// Stands in where a level asks for evidence, and no criterion says of what.
const GENERAL_CRITERION: &str = "The task is done as it was asked, and no more than that.";

/// A field that only a writer has a use for. A reader that is given it by the defaults or by a persona passes it by.
#[derive(Debug, Clone)]
pub struct ForWriters<T> {
    pub value: T,
    pub is_inherited: bool,
}

impl<T: Clone> ForWriters<T> {
    /// The task's own field, or else the `weaker` one.
    pub fn or(own: Option<At<Self>>, weaker: &Option<At<Self>>) -> Option<At<Self>> {
        own.or_else(|| {
            let mut inherited = weaker.clone()?;
            inherited.value.is_inherited = true;
            Some(inherited)
        })
    }
}

impl<T: FromNode> FromNode for ForWriters<T> {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        Some(Self {
            value: T::read(node, field, reader)?,
            is_inherited: false,
        })
    }

    fn schema() -> serde_json::Value {
        T::schema()
    }
}

words! {
    /// How much pi-subagents asks of a report.
    AcceptanceLevel {
        None = "none", Auto = "auto", Attested = "attested", Checked = "checked", Verified = "verified",
        Reviewed = "reviewed",
    }
}

words! {
    /// What pi-subagents can ask a report to show.
    EvidenceKind {
        ChangedFiles = "changed-files", TestsAdded = "tests-added", CommandsRun = "commands-run",
        ValidationOutput = "validation-output", ResidualRisks = "residual-risks", NoStagedFiles = "no-staged-files",
        DiffSummary = "diff-summary", ReviewFindings = "review-findings", ManualNotes = "manual-notes",
    }
}

words! {
    Severity { Required = "required", Recommended = "recommended" }
}

fields! {
    AcceptanceFields {
        /// The report must answer each of these with evidence.
        criteria: Vec<WrittenCriterion> = "criteria",
        /// Commands that run as gates.
        verify: Vec<Gate> = "verify",
        /// `true`, or the persona that judges the diff against the criteria.
        review: ReviewChoice = "review",
        /// As in pi-subagents. `none` turns acceptance off.
        level: AcceptanceLevel = "level",
        /// As in pi-subagents: what the agent is told to show.
        evidence: Vec<EvidenceKind> = "evidence",
        /// As in pi-subagents: when the agent is told to stop.
        stop_rules: Vec<String> = "stopRules",
        /// As in pi-subagents: the agent is told to leave Git's index alone.
        preserve_staged_index: bool = "preserveStagedIndex",
        /// As in pi-subagents. The evidence is always a part of the report.
        report: bool = "report",
        /// A comment.
        reason: String = "reason",
    }
}

/// A task's `acceptance` as it was written. It is `None` where that turns acceptance off.
#[derive(Debug, Clone)]
pub struct AcceptanceChoice(pub Option<WrittenAcceptance>);

impl AcceptanceChoice {
    /// What a command takes from the defaults: the `verify` commands. The rest is addressed to an agent.
    pub fn for_command(inherited: &At<Self>) -> Option<At<Self>> {
        let verify = inherited.value.0.as_ref()?.verify.clone();
        if verify.is_empty() {
            return None;
        }
        let acceptance = WrittenAcceptance {
            criteria: Vec::new(),
            notes: Vec::new(),
            verify,
            review: None,
        };
        Some(At {
            value: Self(Some(acceptance)),
            line: inherited.line,
        })
    }
}

/// An acceptance whose reviewer is still only a name.
#[derive(Debug, Clone)]
pub struct WrittenAcceptance {
    pub criteria: Vec<Criterion>,
    pub notes: Vec<String>,
    pub verify: Vec<Gate>,
    pub review: Option<WrittenReviewer>,
}

/// A reviewer's persona, and what it is to look for.
#[derive(Debug, Clone)]
pub struct WrittenReviewer {
    pub persona: String,
    pub focus: Option<String>,
}

impl WrittenReviewer {
    fn named(persona: Option<String>) -> Self {
        Self {
            persona: persona.unwrap_or(Reviewer::DEFAULT_PERSONA.into()),
            focus: None,
        }
    }
}

impl FromNode for AcceptanceChoice {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        const EXPECTED: &str = "an object with \"criteria\", a list of criteria, or false";
        let line = node.line;
        let mut written = AcceptanceFields::default();
        match (&node.value, node.scalar().map(str::trim)) {
            (Value::Map(_), _) => written = AcceptanceFields::read(node, field, reader)?,
            (Value::List(_), _) => written.criteria = Some(At::read(node, field, reader)?),
            // A model often sends an object as JSON inside a string.
            (_, Some(text)) if text.starts_with('{') => {
                let Ok(parsed) = document::parse("acceptance.json", text) else {
                    return reader.wrong_type(node, field, EXPECTED);
                };
                let placed = Node::from_json(&parsed.to_json(), line);
                written = AcceptanceFields::read(&placed, field, reader)?;
            }
            (_, Some(text)) if parse_flag(text) == Some(false) => return Some(Self(None)),
            (_, text) => {
                let Some(value) = text.and_then(AcceptanceLevel::from_word) else {
                    return reader.wrong_type(node, field, EXPECTED);
                };
                written.level = Some(At { value, line });
            }
        }
        Some(Self(written.interpret(line, reader)))
    }

    fn schema() -> serde_json::Value {
        json!({ "anyOf": [
            AcceptanceFields::schema(),
            Vec::<WrittenCriterion>::schema(),
            AcceptanceLevel::schema(),
            { "const": false },
        ] })
    }
}

impl AcceptanceFields {
    fn interpret(&self, line: usize, reader: &mut Reader) -> Option<WrittenAcceptance> {
        let level = value(&self.level);
        if level == Some(AcceptanceLevel::None) {
            return None;
        }
        let mut acceptance = WrittenAcceptance {
            criteria: number_criteria(value(&self.criteria).unwrap_or_default(), line, reader),
            notes: self.notes(),
            verify: value(&self.verify).unwrap_or_default(),
            review: value(&self.review).and_then(|choice| choice.0),
        };
        if level == Some(AcceptanceLevel::Reviewed) && self.review.is_none() {
            acceptance.review = Some(WrittenReviewer::named(None));
        }
        if level == Some(AcceptanceLevel::Verified) && acceptance.verify.is_empty() {
            reader
                .problem(
                    line,
                    "the acceptance level \"verified\" has no command to verify with",
                )
                .hint("list the commands in \"verify\"");
        }
        let has_check = !acceptance.verify.is_empty() || acceptance.review.is_some();
        let asks_for_evidence = !acceptance.notes.is_empty()
            || matches!(
                level,
                Some(AcceptanceLevel::Attested | AcceptanceLevel::Checked)
            );
        if acceptance.criteria.is_empty() && asks_for_evidence {
            acceptance.criteria.push(Criterion {
                id: "1".into(),
                text: GENERAL_CRITERION.into(),
                optional: false,
            });
        }
        if !acceptance.criteria.is_empty() || has_check {
            return Some(acceptance);
        }
        if level.is_none() && self.review.is_none() {
            reader
                .problem(line, "\"acceptance\" asks for nothing")
                .hint("give it criteria, verify or review; false turns it off");
        }
        None
    }

    fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        notes.extend(evidence_wanted(&value(&self.evidence).unwrap_or_default()));
        if value(&self.preserve_staged_index) == Some(true) {
            notes.push("Git's index must stay as it was found.".into());
        }
        for rule in value(&self.stop_rules).unwrap_or_default() {
            notes.push(format!("A rule for when to stop: {rule}"));
        }
        notes
    }
}

fn evidence_wanted(kinds: &[EvidenceKind]) -> Option<String> {
    if kinds.is_empty() {
        return None;
    }
    let mut phrases = kinds.iter().map(|kind| kind.word().replace('-', " "));
    Some(format!("The evidence must show: {}.", phrases.join(", ")))
}

/// Gives each criterion that has no id its number, and refuses those that could not be told apart.
fn number_criteria(
    written: Vec<WrittenCriterion>,
    line: usize,
    reader: &mut Reader,
) -> Vec<Criterion> {
    if written.len() > limits::CRITERIA {
        let limit = limits::CRITERIA;
        reader
            .problem(
                line,
                format!("\"criteria\" is over the limit of {limit} entries"),
            )
            .hint("split the task");
        return vec![written[0].0.clone()];
    }
    let mut criteria = Vec::new();
    for (WrittenCriterion(mut criterion), number) in written.into_iter().zip(1..) {
        if criterion.id.is_empty() {
            criterion.id = format!("{number}");
        }
        criteria.push(criterion);
    }
    for id in criteria.iter().map(|criterion| &criterion.id).duplicates() {
        reader
            .problem(line, format!("two criteria have the id {}", quoted(id)))
            .hint("give each its own");
    }
    criteria
}

fields! {
    CriterionFields {
        /// What the report calls it; its number by default.
        id: String = "id",
        /// What must be true.
        must: String = "must" | "text",
        /// What the agent is told to show for it.
        evidence: Vec<EvidenceKind> = "evidence",
        /// A `recommended` criterion may be left unmet.
        severity: Severity = "severity",
    }
}

/// A criterion whose id is empty if its author gave none.
#[derive(Debug, Clone)]
pub struct WrittenCriterion(Criterion);

impl FromNode for WrittenCriterion {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let mut written = CriterionFields::default();
        if matches!(node.value, Value::Map(_)) {
            written = CriterionFields::read(node, field, reader)?;
        } else {
            written.must = Some(At::read(node, field, reader)?);
        }
        let mut text = value(&written.must).unwrap_or_default().trim().to_owned();
        if text.is_empty() {
            reader
                .problem(node.line, "a criterion is empty")
                .hint("say what must be true, as text or in \"must\"");
        } else if text.len() > limits::SUMMARY {
            let limit = limits::size(limits::SUMMARY);
            reader.problem(
                node.line,
                format!("a criterion is over the limit of {limit}"),
            );
        }
        if let Some(wanted) = evidence_wanted(&value(&written.evidence).unwrap_or_default()) {
            text = format!("{text} ({wanted})");
        }
        Some(Self(Criterion {
            id: value(&written.id).unwrap_or_default().trim().into(),
            text,
            optional: value(&written.severity) == Some(Severity::Recommended),
        }))
    }

    fn schema() -> serde_json::Value {
        json!({ "anyOf": [String::schema(), CriterionFields::schema()] })
    }
}

fields! {
    ReviewFields {
        /// The persona that judges; `reviewer` by default.
        agent: String = "agent",
        /// What it is to look for.
        focus: String = "focus",
        /// With `false` there is no review.
        required: bool = "required",
    }
}

/// The `review` of an acceptance. It is `None` where that asks for none.
#[derive(Debug, Clone)]
pub struct ReviewChoice(Option<WrittenReviewer>);

impl FromNode for ReviewChoice {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        if matches!(node.value, Value::Map(_)) {
            let written = ReviewFields::read(node, field, reader)?;
            let reviewer = WrittenReviewer {
                focus: value(&written.focus),
                ..WrittenReviewer::named(value(&written.agent))
            };
            let is_required = value(&written.required).unwrap_or(true);
            return Some(Self(is_required.then_some(reviewer)));
        }
        let Some(text) = node.scalar() else {
            return reader.wrong_type(node, field, "true, false or a persona's name");
        };
        Some(Self(match parse_flag(text) {
            Some(true) => Some(WrittenReviewer::named(None)),
            Some(false) => None,
            None => Some(WrittenReviewer::named(Some(text.into()))),
        }))
    }

    fn schema() -> serde_json::Value {
        json!({ "anyOf": [{ "type": ["boolean", "string"] }, ReviewFields::schema()] })
    }
}

fields! {
    WatchdogFields {
        /// How many tool calls of the writer's lie between two looks.
        every_calls: NonZeroUsize = "everyCalls",
        /// The persona that looks; `reviewer` by default.
        agent: String = "agent",
    }
}

/// A task's `watchdog`: how often it looks, and who. It is `None` where that turns the watchdog off.
#[derive(Debug, Clone)]
pub struct WatchdogChoice(pub Option<(NonZeroUsize, WrittenReviewer)>);

impl FromNode for WatchdogChoice {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        const EXPECTED: &str = "an object with \"everyCalls\", or false";
        if node.scalar().and_then(parse_flag) == Some(false) {
            return Some(Self(None));
        }
        if !matches!(node.value, Value::Map(_)) {
            return reader.wrong_type(node, field, EXPECTED);
        }
        let problems_before = reader.problems.len();
        let written = WatchdogFields::read(node, field, reader)?;
        match value(&written.every_calls) {
            Some(calls) => Some(Self(Some((
                calls,
                WrittenReviewer::named(value(&written.agent)),
            )))),
            None if reader.problems.len() > problems_before => None,
            None => reader.wrong_type(node, field, EXPECTED),
        }
    }

    fn schema() -> serde_json::Value {
        json!({ "anyOf": [WatchdogFields::schema(), { "const": false }] })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(written: serde_json::Value) -> Result<Option<WrittenAcceptance>, String> {
        let mut reader = Reader::strict("t.json");
        let choice =
            AcceptanceChoice::read(&Node::from_json(&written, 1), "acceptance", &mut reader);
        match reader.problems.first() {
            Some(problem) => Err(problem.message.clone()),
            None => Ok(choice.unwrap().0),
        }
    }

    fn criteria_of(written: serde_json::Value) -> Vec<String> {
        let criteria = read(written).unwrap().unwrap().criteria;
        criteria.iter().map(Criterion::to_string).collect()
    }

    #[test]
    fn criteria_are_numbered_in_each_form() {
        for written in [
            json!({ "criteria": ["a", "b"] }),
            json!(["a", "b"]),
            json!(r#"{"criteria": ["a", "b"]}"#),
        ] {
            assert_eq!(criteria_of(written), ["[1] a", "[2] b"]);
        }
    }

    #[test]
    fn the_whole_spelling_of_pi_subagents_is_read() {
        let written = json!({
            "level": "verified",
            "report": "on",
            "criteria": ["a", { "id": "docs", "must": "b", "severity": "recommended" }],
            "evidence": ["changed-files", "tests-added"],
            "verify": [{ "id": "unit", "command": "npm test", "timeoutMs": 120_000, "allowFailure": true }],
            "review": { "required": true, "agent": "critic", "focus": "races" },
            "stopRules": ["no new dependency"],
        });
        assert_eq!(
            criteria_of(written.clone()),
            ["[1] a", "[docs] (optional) b"]
        );
        let acceptance = read(written).unwrap().unwrap();
        assert_eq!(
            acceptance.notes[0],
            "The evidence must show: changed files, tests added."
        );
        assert_eq!(acceptance.verify[0].timeout.duration().as_secs(), 120);
        let review = acceptance.review.unwrap();
        assert_eq!(review.persona, "critic");
        assert_eq!(review.focus.as_deref(), Some("races"));
    }

    #[test]
    fn a_level_alone_asks_for_general_evidence_or_for_nothing() {
        assert_eq!(
            criteria_of(json!("checked")),
            [format!("[1] {GENERAL_CRITERION}")]
        );
        for off in [
            json!(false),
            json!("auto"),
            json!({ "level": "none", "reason": "a lookup" }),
        ] {
            assert!(read(off).unwrap().is_none());
        }
    }

    #[test]
    fn what_would_check_nothing_or_is_unclear_is_refused() {
        for (written, words) in [
            (json!({}), "asks for nothing"),
            (json!(true), "must be an object"),
            (json!("the tests pass"), "must be an object"),
            (json!("verified"), "no command to verify with"),
            (json!([" "]), "a criterion is empty"),
            (
                json!(["a", { "id": 1, "must": "b" }]),
                "two criteria have the id",
            ),
            (json!(vec!["a"; limits::CRITERIA + 1]), "over the limit"),
        ] {
            let problem = read(written).unwrap_err();
            assert!(problem.contains(words), "{problem}");
        }
    }
}
