//! Finds the `blocked` verdicts that still stand when a run has ended, for `--fail-on blocked`.

use std::collections::{HashMap, HashSet};

use crate::model::error::Result;
use crate::model::run::FailOn;
use crate::model::spec::Access;
use crate::model::text::quoted;
use crate::model::view::is_blocking;
use crate::store::{RunDir, Stored, Tracker};

/// A task, as far as its verdict goes.
struct Judge<'a> {
    name: &'a str,
    needs: &'a [String],
    is_writer: bool,
    verdict: Option<&'a str>,
}

/// Says whose verdict blocks a run that has ended, if `flag` or the run itself asks for that.
///
/// A verdict stands unless a writer built on it and that work was judged again, as in review, fix and review. A
/// script that returns a verdict has weighed those of its tasks, so that one alone counts.
pub fn blocked_by(dir: &RunDir, flag: Option<FailOn>) -> Result<Option<String>> {
    let Stored::Ours(record) = dir.load_any()? else {
        return Ok(None);
    };
    if flag.or(record.options.fail_on).is_none() || !record.status.is_settled() {
        return Ok(None);
    }
    let run = Tracker::open(dir)?.view;
    if let Some(verdict) = run
        .value
        .as_ref()
        .and_then(|value| value["verdict"].as_str())
    {
        return Ok(is_blocking(verdict).then(|| "the script".into()));
    }
    if !run.tasks.iter().any(|task| task.is_blocked_by_verdict()) {
        return Ok(None);
    }
    let records = dir.load_tasks(&record)?;
    let verdicts: HashMap<_, _> = run
        .tasks
        .iter()
        .map(|task| (task.order, task.verdict()))
        .collect();
    let judges: Vec<_> = records
        .iter()
        .map(|task| Judge {
            name: &task.spec.name,
            needs: &task.spec.needs,
            is_writer: task.spec.access == Access::Write,
            verdict: verdicts.get(&task.order).copied().flatten(),
        })
        .collect();
    Ok(first_that_stands(&judges).map(|name| format!("task {}", quoted(name))))
}

fn first_that_stands<'a>(judges: &[Judge<'a>]) -> Option<&'a str> {
    let judged = needed_by(judges, |judge| judge.verdict.is_some());
    let is_judged_fix = |judge: &Judge<'_>| {
        judge.is_writer && (judge.verdict.is_some() || judged.contains(judge.name))
    };
    let replaced = needed_by(judges, is_judged_fix);
    let stands = |judge: &&Judge<'_>| {
        judge.verdict.is_some_and(is_blocking) && !replaced.contains(judge.name)
    };
    judges.iter().find(stands).map(|judge| judge.name)
}

/// The names of all that the chosen tasks need, directly or not.
fn needed_by<'a>(judges: &[Judge<'a>], is_chosen: impl Fn(&Judge<'a>) -> bool) -> HashSet<&'a str> {
    let needs_of: HashMap<_, _> = judges
        .iter()
        .map(|judge| (judge.name, judge.needs))
        .collect();
    let chosen = judges.iter().filter(|judge| is_chosen(judge));
    let mut to_visit: Vec<&'a String> = chosen.flat_map(|judge| judge.needs).collect();
    let mut needed = HashSet::new();
    while let Some(name) = to_visit.pop() {
        if needed.insert(name.as_str()) {
            to_visit.extend(needs_of.get(name.as_str()).copied().unwrap_or_default());
        }
    }
    needed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_verdict_is_replaced_only_by_one_on_work_that_followed_it() {
        let on_first = ["first".to_owned()];
        let on_fix = ["fix".to_owned()];
        let judge = |name, needs, verdict| Judge {
            name,
            needs,
            is_writer: name == "fix",
            verdict,
        };
        let mut judges = vec![
            judge("first", &[][..], Some("Blocked")),
            judge("unrelated", &[], Some("approved")),
            judge("second-opinion", &on_first, Some("approved")),
            judge("fix", &on_first, None),
        ];
        assert_eq!(first_that_stands(&judges), Some("first"));
        judges.push(judge("after-fix", &on_fix, Some("approved")));
        assert_eq!(first_that_stands(&judges), None);
    }
}
