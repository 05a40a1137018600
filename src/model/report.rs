//! What a child says when it is done.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::guards::acceptance::CriterionAnswer;
use super::id::Id;
use super::time::Time;
use super::words::words;

words! {
    ReportStatus { Completed = "completed", Failed = "failed" }
}

/// The contents of `report.json`. The result, which may be long, is in a file of its own.
///
/// A reader that has no use for `data` picks a `Data` that does not keep it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<Data = serde_json::Value> {
    pub attempt_id: Id,
    pub status: ReportStatus,
    pub summary: String,
    #[serde(default)]
    pub documents: Vec<Document>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Data>,
    /// A commit subject and body for the child's changes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit_message: Option<String>,
    /// Its answers to the task's acceptance criteria.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub criteria: Vec<CriterionAnswer>,
    /// What the child wants its persona to remember.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    pub reported_at: Time,
}

/// A file that the child thinks worth opening.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub path: PathBuf,
    #[serde(default)]
    pub description: String,
}

impl<Data> Report<Data> {
    /// The same report with other data.
    pub fn with_data<Other>(&self, data: Option<Other>) -> Report<Other> {
        Report {
            attempt_id: self.attempt_id.clone(),
            status: self.status,
            summary: self.summary.clone(),
            documents: self.documents.clone(),
            error: self.error.clone(),
            data,
            commit_message: self.commit_message.clone(),
            criteria: self.criteria.clone(),
            notes: self.notes.clone(),
            reported_at: self.reported_at,
        }
    }
}
