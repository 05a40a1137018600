//! What a task's work must meet, and who judges it.

use serde::{Deserialize, Serialize};

use crate::model::spec::Gate;

/// The criteria that a report must answer, and the checks that follow it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Acceptance {
    pub criteria: Vec<String>,
    pub verify: Vec<Gate>,
    /// The persona that judges the diff.
    pub review: Option<String>,
}

/// A reviewer that looks at the diff while the writer works.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watchdog {
    pub every_calls: usize,
    pub agent: String,
}
