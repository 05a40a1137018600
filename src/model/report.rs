//! What a child says when it is done.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::id::Id;
use super::time::Time;
use super::words::words;

words! {
    ReportStatus { Completed = "completed", Failed = "failed" }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub attempt_id: Id,
    pub status: ReportStatus,
    pub summary: String,
    #[serde(default)]
    pub documents: Vec<Document>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<serde_json::Value>,
    pub reported_at: Time,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Document {
    pub path: PathBuf,
    #[serde(default)]
    pub description: String,
}
