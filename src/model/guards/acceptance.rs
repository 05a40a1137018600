//! What a task's work must meet, who judges it, and what they found.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Guards;
use crate::model::spec::{AgentSpec, Gate};
use crate::model::time::Millis;
use crate::model::words::words;

/// The criteria that a report must answer, and the checks that follow it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Acceptance {
    pub criteria: Vec<Criterion>,
    /// Further things that the agent and its reviewer are told. The report need not answer them one by one.
    pub notes: Vec<String>,
    /// They run after the task's other gates.
    pub verify: Vec<Gate>,
    pub review: Option<Reviewer>,
}

/// One thing that must be true of the finished work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Criterion {
    /// Its number, from 1, unless its author named it.
    pub id: String,
    pub text: String,
    /// An optional criterion may be left unanswered or unmet.
    pub optional: bool,
}

impl std::fmt::Display for Criterion {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mark = if self.optional { " (optional)" } else { "" };
        write!(out, "[{}]{mark} {}", self.id, self.text)
    }
}

/// What a report says of one [`Criterion`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CriterionAnswer {
    pub id: String,
    /// The criterion's own words. It is empty if the task has no criterion of this id.
    #[serde(default)]
    pub text: String,
    pub met: bool,
    pub evidence: String,
}

/// A read-only agent that judges a task's work. Its prompt is written when there is something to judge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Reviewer {
    pub agent: AgentSpec,
    /// What the user wants it to look for.
    pub focus: Option<String>,
    pub timeout: Millis,
    pub guards: Box<Guards>,
}

impl Reviewer {
    pub const DEFAULT_PERSONA: &str = "reviewer";
    pub const DEFAULT_TIMEOUT: Millis = Millis::seconds(30 * 60);
}

/// A reviewer that looks at the diff while the writer works.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watchdog {
    pub every_calls: u64,
    pub reviewer: Reviewer,
}

words! {
    /// How far a settled task's work was shown to meet its criteria.
    AcceptanceStatus { Attested = "attested", Verified = "verified", Reviewed = "reviewed", Rejected = "rejected" }
}

words! {
    ReviewVerdict { Approved = "approved", Blocked = "blocked" }
}

/// The outcome of a review.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Review {
    pub agent: String,
    pub verdict: ReviewVerdict,
    pub summary: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blockers: Vec<String>,
    /// The file with the reviewer's whole result. Only a view has it, since records can move.
    pub result_path: Option<PathBuf>,
}

/// An attempt's `checks.json`: what its work is compared with, and how far its checks have come.
#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CheckRecord {
    /// The Git tree of the checkout's files without the work of this attempt or of the task's earlier ones.
    pub files_before: Option<String>,
    /// The tree of the files when the attempt reported, before any gate ran.
    pub files_after: Option<String>,
    /// How many of the task's gates have run to a result.
    pub gates_run: usize,
    /// The places, from 0, of those among them that failed.
    pub gates_failed: Vec<usize>,
    pub review: Option<Review>,
}
