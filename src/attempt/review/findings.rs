//! What a reviewer must report, and how that is put to the writer.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::model::attempt::AttemptSpec;
use crate::model::error::Result;
use crate::model::guards::acceptance::{Review, ReviewVerdict};
use crate::model::limits;
use crate::model::text::clip;
use crate::store::{AttemptDir, files};

const MOST_BLOCKERS: usize = 50;
const LONGEST_BLOCKER: usize = 2000;

/// The JSON Schema of a reviewer's `data`.
pub fn schema() -> Value {
    json!({
        "type": "object",
        "required": ["verdict"],
        "properties": {
            "verdict": { "enum": [ReviewVerdict::Approved, ReviewVerdict::Blocked] },
            "blockers": {
                "description": "If blocked: each thing that must be fixed, with its place",
                "type": "array",
                "items": { "type": "string" },
            },
        },
    })
}

#[derive(Deserialize)]
struct ReviewData {
    verdict: ReviewVerdict,
    #[serde(default)]
    blockers: Vec<String>,
}

/// All that a reviewer reported.
pub struct ReviewFindings {
    pub review: Review,
    pub result: String,
}

impl ReviewFindings {
    /// Reads the report of a review that has completed.
    pub(super) fn read(dir: &AttemptDir, spec: &AttemptSpec) -> Result<Self> {
        let unreadable = || files::damaged(&dir.report_path(), "it holds no verdict");
        let report = dir.report_with::<ReviewData>().ok_or_else(unreadable)?;
        let data = report.data.ok_or_else(unreadable)?;
        let blockers = data
            .blockers
            .iter()
            .filter(|blocker| !blocker.trim().is_empty());
        let review = Review {
            agent: spec
                .task
                .agent()
                .map(|agent| agent.persona.clone())
                .unwrap_or_default(),
            verdict: data.verdict,
            summary: report.summary,
            blockers: blockers
                .take(MOST_BLOCKERS)
                .map(|blocker| clip(blocker, LONGEST_BLOCKER))
                .collect(),
            result_path: None,
        };
        let result = files::read(&dir.result_path())?.unwrap_or_default();
        Ok(Self {
            review,
            result: String::from_utf8_lossy(&result).into_owned(),
        })
    }

    pub fn is_blocked(&self) -> bool {
        self.review.verdict == ReviewVerdict::Blocked
    }

    /// The blockers, one to a line. The summary stands in for them if the reviewer listed none.
    pub fn objections(&self) -> String {
        if self.review.blockers.is_empty() {
            return self.review.summary.clone();
        }
        let mut lines = self
            .review
            .blockers
            .iter()
            .map(|blocker| format!("- {blocker}"));
        lines.join("\n")
    }

    /// The objections with the start of the reviewer's reasoning, which is as much as a writer is told at once.
    pub fn explanation(&self) -> String {
        let result = self.result.trim();
        let head = &result[..result.floor_char_boundary(limits::SUMMARY)];
        format!("{}\n\n{head}", self.objections()).trim().to_owned()
    }
}
