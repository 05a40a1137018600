//! Which of several rival variants has won.

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use crate::model::task::TaskRecord;
use crate::model::text::quoted;

/// The part of a report's `data` that names a winner. The rest, which may be large, is not kept.
#[derive(Deserialize)]
pub struct WinnerField {
    pub winner: Value,
}

/// What a completed task that needs the variants has said of them.
pub struct Vote {
    pub judge: String,
    pub winner: Value,
}

/// The variant that won, and the task that named it. None did if it is the only one that completed.
pub struct Winner<'a> {
    pub task: &'a TaskRecord,
    pub judge: Option<String>,
}

/// Decides between `rivals`, the variants of `group`. `votes` come oldest first, and the last that names one of them
/// counts, since a task may judge several groups. The error says why there is no winner.
pub fn decide<'a>(
    group: &str,
    rivals: &[&'a TaskRecord],
    votes: &[Vote],
) -> Result<Winner<'a>, String> {
    for vote in votes.iter().rev() {
        if let Some(task) = rivals.iter().find(|it| is_named(it, group, &vote.winner)) {
            if !task.is_completed() {
                let judge = quoted(&vote.judge);
                let name = quoted(&task.spec.name);
                return Err(format!("{judge} chose {name}, which did not complete"));
            }
            return Ok(Winner {
                task,
                judge: Some(vote.judge.clone()),
            });
        }
    }
    let group = quoted(group);
    if let Some(vote) = votes.last() {
        let judge = quoted(&vote.judge);
        let named = quoted(&text_of(&vote.winner));
        return Err(format!(
            "{judge} gave the winner as {named}, which is no variant of {group}"
        ));
    }
    let standing = rivals
        .iter()
        .filter(|task| task.is_completed() || task.outcome().is_none());
    match standing.at_most_one() {
        Ok(Some(task)) if task.is_completed() => Ok(Winner { task, judge: None }),
        Ok(None) => Err(format!("no variant of {group} completed")),
        _ => Err(format!(
            "no task has named a winner among the variants of {group}"
        )),
    }
}

/// A variant may be named in full, by the end of its name, or by its branch.
fn is_named(task: &TaskRecord, group: &str, winner: &Value) -> bool {
    let winner = text_of(winner);
    let name = &task.spec.name;
    *name == winner || *name == format!("{group}.{winner}") || task.branch() == Some(&winner)
}

fn text_of(winner: &Value) -> String {
    match winner {
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::id::Id;
    use crate::model::task::{Outcome, TaskState};
    use crate::model::time::now;

    /// The name of the winner among variants that completed, or did not, as `completed` says.
    fn winner(completed: &[bool], winners: &[Value]) -> Result<String, String> {
        let mut records = Vec::new();
        for (is_completed, number) in completed.iter().zip(1..) {
            let spec = json!({
                "name": format!("try.{number}"), "work": { "command": "true" }, "access": "write", "cwd": "/",
                "checkout": "/", "env": {}, "templated": false, "retries": 0, "needs": [],
            });
            let spec = serde_json::from_value(spec).unwrap();
            let mut record = TaskRecord::new(&Id::random(), number, spec);
            let outcome = if *is_completed {
                Outcome::Completed
            } else {
                Outcome::Cancelled { reason: "".into() }
            };
            record.state = TaskState::Settled {
                number,
                outcome,
                completed_at: now(),
            };
            records.push(record);
        }
        let vote = |winner: &Value| Vote {
            judge: "judge".into(),
            winner: winner.clone(),
        };
        let votes: Vec<_> = winners.iter().map(vote).collect();
        let rivals: Vec<_> = records.iter().collect();
        decide("try", &rivals, &votes).map(|winner| winner.task.spec.name.clone())
    }

    #[test]
    fn the_last_vote_that_names_a_variant_counts() {
        for vote in [json!("try.2"), json!(" 2 "), json!(2)] {
            let votes = [json!("try.1"), vote, json!("other.1")];
            assert_eq!(winner(&[true, true], &votes).unwrap(), "try.2");
        }
    }

    #[test]
    fn with_no_vote_only_a_sole_survivor_wins() {
        assert_eq!(winner(&[false, true], &[]).unwrap(), "try.2");
        assert!(winner(&[true, true], &[]).unwrap_err().contains("no task"));
        assert!(winner(&[false], &[]).unwrap_err().contains("no variant"));
    }

    #[test]
    fn a_vote_for_a_failed_variant_or_for_none_gives_no_winner() {
        let failed = winner(&[false, true], &[json!(1)]).unwrap_err();
        assert!(failed.contains("did not complete"), "{failed}");
        let unknown = winner(&[false, true], &[json!(null)]).unwrap_err();
        assert!(unknown.contains("no variant of"), "{unknown}");
    }
}
