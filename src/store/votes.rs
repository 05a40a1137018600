//! Reads what tasks have said of the variants that they need.

use itertools::Itertools;

use super::RunDir;
use crate::model::fan_out::winner::{Vote, WinnerField};
use crate::model::task::TaskRecord;

/// The `data.winner` of each of `judges` that has completed and has one, in the order in which they settled.
pub fn votes_of<'a>(run: &RunDir, judges: impl Iterator<Item = &'a TaskRecord>) -> Vec<Vote> {
    let vote_of = |judge: &TaskRecord| {
        let attempt = run.task(judge).attempt(judge.attempts);
        Some(Vote {
            judge: judge.spec.name.clone(),
            winner: attempt.report_with::<WinnerField>()?.data?.winner,
        })
    };
    judges
        .filter(|judge| judge.is_completed())
        .sorted_by_key(|judge| judge.settlement_number())
        .filter_map(vote_of)
        .collect()
}
