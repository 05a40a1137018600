//! A landing: a linked run that puts another run's branches on one branch of the user's.

use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::run::RunStatus;
use super::spec::Gate;
use super::words::words;

/// What the user is told of a landing that had no gate.
pub const UNCHECKED: &str =
    "nothing was checked, since there is no gate; give one with `--gate` or the landGate setting";

/// What a landing was asked to do. The branches are those of its parent run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LandingSpec {
    /// The tasks whose branches were named. None means all.
    pub tasks: Vec<String>,
    pub target: String,
    /// Where the target begins if it does not exist yet.
    pub start: String,
    /// `None` means the gates of the tasks.
    pub gate: Option<Gate>,
    /// Whether a branch that does not fit goes back to its agent.
    pub resolves: bool,
    pub pull_request: Option<PullRequestSpec>,
}

/// Where the target is pushed, and what its pull request is opened against.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PullRequestSpec {
    pub remote: String,
    /// The branch to merge into. `None` means the repository's default.
    pub base: Option<String>,
}

words! {
    LandingStatus {
        Landed = "landed", Resolved = "resolved", Conflict = "conflict", GateFailed = "gate_failed",
        Skipped = "skipped", UpToDate = "up_to_date",
    }
}

impl LandingStatus {
    pub fn is_on_target(self) -> bool {
        matches!(self, Self::Landed | Self::Resolved | Self::UpToDate)
    }
}

/// A landing as users and programs see it. This shape is a promise: add, never change.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LandingView {
    pub target: String,
    /// The commit that the target is at, as far as the landing knows.
    pub commit: String,
    pub branches: Vec<BranchLanding>,
    /// Whether a gate passed on what was landed.
    pub checked: bool,
    /// Holds the finished result when the target could not be moved to it.
    pub result_branch: Option<String>,
    pub pull_request: Option<String>,
}

/// What became of one branch. One that is not on the target has a reason.
#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BranchLanding {
    pub branch: String,
    pub tasks: Vec<String>,
    pub status: LandingStatus,
    pub reason: Option<String>,
}

impl LandingView {
    /// A landing's run is judged by its branches. Its tasks are only means, and some may well fail.
    pub fn run_status(&self) -> RunStatus {
        let on_target = self
            .branches
            .iter()
            .filter(|branch| branch.status.is_on_target())
            .count();
        match on_target {
            all if all == self.branches.len() => RunStatus::Completed,
            0 => RunStatus::Failed,
            _ => RunStatus::Partial,
        }
    }

    /// Makes the view say that the branches which were to land did not, and why.
    pub fn withhold(&mut self, reason: &str) {
        for branch in &mut self.branches {
            if matches!(
                branch.status,
                LandingStatus::Landed | LandingStatus::Resolved
            ) {
                branch.status = LandingStatus::Skipped;
                branch.reason = Some(reason.to_owned());
            }
        }
    }
}

/// A landing's `landing.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LandingRecord {
    pub view: LandingView,
    /// What will be true once the target has moved. It is recorded before the move.
    pub intended: Option<LandingView>,
}
