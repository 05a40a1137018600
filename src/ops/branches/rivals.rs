//! Keeps the work of two rival variants from ever being taken together.
//!
//! Of each group, at most one variant stays among the branches: the one that the user named, or else the winner.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Objection, RunBranch, builds_on, has_work};
use crate::model::error::{Code, Error, Result};
use crate::model::spec::Worktree;
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::ops::rivalry::Rivalry;
use crate::store::RunDir;
use crate::workspace::Workspace;

/// A variant whose branch has work on it.
struct Rival {
    name: String,
    worktree: Worktree,
    is_merged: bool,
}

/// Leaves the losers of `rivalry` out of `branches`, and objects to whatever else would bring one in. It is an error if
/// the user named two rivals, or the rival of one that `target` has.
pub(super) fn keep_one(
    branches: &mut Vec<RunBranch>,
    rivalry: &Rivalry<'_>,
    run: &RunDir,
    target: &str,
) -> Result<()> {
    let rivals = rivals_with_work(rivalry, run, target)?;
    let merged: Vec<&str> = rivals
        .iter()
        .filter(|rival| rival.is_merged)
        .map(|rival| rival.name.as_str())
        .collect();
    let merged_rival_of = |name: &str| merged.first().filter(|_| !merged.contains(&name));

    let mut brought = Vec::new();
    for branch in branches.iter() {
        brought.push(variants_in(branch, rivalry, &rivals)?);
    }
    let of_named = branches.iter().zip(&brought).filter(|(it, _)| it.is_named);
    let named: Vec<&str> = of_named.flat_map(|(_, it)| it).unique().copied().collect();
    let winner = rivalry.winner.as_ref().map(|it| it.task.spec.name.as_str());
    let chosen = match named[..] {
        [] => winner.or_else(|reason| merged.first().copied().ok_or(reason)),
        [one] => match merged_rival_of(one) {
            Some(rival) => return Err(rival_is_merged(one, rival)),
            None => Ok(one),
        },
        [first, second, ..] => return Err(both_are_named(first, second)),
    };

    let mut kept = Vec::new();
    for (mut branch, variants) in std::mem::take(branches).into_iter().zip(brought) {
        let own = own_variant(&branch, rivalry);
        if own.is_some_and(|own| chosen.is_ok_and(|chosen| chosen != own)) {
            continue;
        }
        for variant in variants {
            let objection = match chosen {
                Ok(chosen) if chosen != variant => Objection::NotReady(format!(
                    "it builds on {}, which lost to {}",
                    quoted(variant),
                    quoted(chosen)
                )),
                Ok(_) => match merged_rival_of(variant) {
                    Some(rival) => {
                        Objection::NotReady(format!("its rival {} is merged", quoted(rival)))
                    }
                    None => continue,
                },
                Err(reason) => Objection::Undecided(format!("{reason}; name the one to take")),
            };
            branch.objection.get_or_insert(objection);
        }
        kept.push(branch);
    }
    *branches = kept;
    Ok(())
}

/// The variant whose own branch this is.
fn own_variant<'a>(branch: &RunBranch, rivalry: &Rivalry<'a>) -> Option<&'a str> {
    let mut names = rivalry.variants.iter().map(|it| it.spec.name.as_str());
    names.find(|name| *name == branch.worktree.owner)
}

/// The variants whose work `branch` would bring along.
fn variants_in<'a>(
    branch: &RunBranch,
    rivalry: &Rivalry<'a>,
    rivals: &'a [Rival],
) -> Result<Vec<&'a str>> {
    if let Some(own) = own_variant(branch, rivalry) {
        return Ok(vec![own]);
    }
    let mut variants = Vec::new();
    if has_work(&branch.tasks)? || branch.is_named {
        for rival in rivals {
            if builds_on(&branch.worktree, &rival.worktree)? {
                variants.push(rival.name.as_str());
            }
        }
    }
    Ok(variants)
}

/// `continue` and `redo` make a run with one variant in it, so its rivals are looked for in the runs before it too.
fn rivals_with_work(rivalry: &Rivalry<'_>, run: &RunDir, target: &str) -> Result<Vec<Rival>> {
    let mut variants: Vec<TaskRecord> = rivalry.variants.iter().copied().cloned().collect();
    let mut seen = HashSet::new();
    let mut parent = run.load()?.parent_run_id;
    while let Some(id) = parent.take().filter(|id| seen.insert(id.clone()))
        && let Ok(earlier) = run.project().find_run(id.as_str())
    {
        let record = earlier.load()?;
        let tasks = earlier.load_tasks(&record)?.into_iter();
        variants.extend(tasks.filter(|task| task.spec.rivalry() == Some(rivalry.name)));
        parent = record.parent_run_id;
    }
    let mut rivals = Vec::new();
    for task in variants.iter().unique_by(|task| &task.spec.name) {
        if let Some(worktree) = task.pinned_worktree()
            && has_work(std::slice::from_ref(task))?
        {
            rivals.push(Rival {
                name: task.spec.name.clone(),
                is_merged: Workspace::of(&worktree).is_merged_into(target)?,
                worktree,
            });
        }
    }
    Ok(rivals)
}

fn both_are_named(first: &str, second: &str) -> Error {
    let message = format!(
        "{} and {} are rival variants, and only one can be taken",
        quoted(first),
        quoted(second)
    );
    Error::new(Code::Usage, message).hint("`summary` compares them; name one")
}

fn rival_is_merged(named: &str, merged: &str) -> Error {
    let message = format!(
        "{} is a rival of {}, whose work your branch has",
        quoted(named),
        quoted(merged)
    );
    Error::new(Code::WrongState, message)
        .hint("reset your branch to before that work, or merge this branch with Git yourself")
}
