//! Merges a run's branches into the user's current branch, in order.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Context;
use super::branches::{self, Objection, RunBranch};
use crate::attempt::child::Child;
use crate::git::Git;
use crate::model::error::{Code, Error, Result};
use crate::model::paths::storable_paths;
use crate::model::words::words;
use crate::process::environment::Environment;
use crate::store::{Project, Tracker};
use crate::workspace::branch::has_changes_of;
use crate::workspace::checkout_lock::CheckoutLock;

words! {
    MergeStatus {
        Merged = "merged", WouldMerge = "would_merge", UpToDate = "up_to_date", Skipped = "skipped",
        Conflict = "conflict", Failed = "failed", NotReached = "not_reached",
    }
}

/// What `merge` did, or with `dry_run` would do.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Merges {
    pub dry_run: bool,
    pub branches: Vec<BranchMerge>,
    /// A branch was passed over because it lacks some of its tasks' work, or because no variant has won.
    #[serde(skip)]
    left_finished_work: bool,
}

/// What became of one branch. `conflicts` are the files, and `reason` is any other cause.
#[derive(Debug, Serialize)]
pub struct BranchMerge {
    pub branch: String,
    pub tasks: Vec<String>,
    pub status: MergeStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<PathBuf>,
}

impl Merges {
    fn has_stopped(&self) -> bool {
        self.branches
            .iter()
            .any(|branch| matches!(branch.status, MergeStatus::Conflict | MergeStatus::Failed))
    }

    /// Whether all finished work is, or would be, on the user's branch.
    pub fn succeeded(&self) -> bool {
        !self.has_stopped() && !self.left_finished_work
    }
}

/// Stops at the first branch that conflicts or fails, and leaves the checkout as it was before it.
pub fn merge(context: &Context, run: &str, names: &[String], dry_run: bool) -> Result<Merges> {
    let dir = branches::source_run(context, run)?;
    let tasks = dir.load_tasks(&dir.load()?)?;
    let view = Tracker::open(&dir)?.view;
    let mut merger = Merger {
        context,
        dry_run,
        trial_heads: HashMap::new(),
    };
    let mut merges = Merges {
        dry_run,
        branches: Vec::new(),
        left_finished_work: false,
    };
    for branch in branches::select(&tasks, &view, names, "HEAD")? {
        let mut entry = BranchMerge {
            branch: branch.worktree.branch.clone(),
            tasks: branch.task_names(),
            status: MergeStatus::NotReached,
            reason: None,
            conflicts: Vec::new(),
        };
        if merges.has_stopped() {
            merges.branches.push(entry);
            continue;
        }
        if let Some(objection) = &branch.objection {
            entry.status = if branch.is_named {
                MergeStatus::Failed
            } else {
                MergeStatus::Skipped
            };
            entry.reason = Some(objection.reason().to_owned());
            merges.left_finished_work |= !matches!(objection, Objection::NotReady(_));
        } else if let Err(error) = merger.merge(&branch, &mut entry) {
            entry.status = MergeStatus::Failed;
            entry.reason = Some(with_hint(&error));
        }
        merges.branches.push(entry);
    }
    Ok(merges)
}

/// An error and its hint on one line.
pub(super) fn with_hint(error: &Error) -> String {
    match &error.hint {
        Some(hint) => format!("{}; {hint}", error.message),
        None => error.message.clone(),
    }
}

struct Merger<'a> {
    context: &'a Context,
    dry_run: bool,
    /// Where each checkout's HEAD would be by now. With these a dry run foresees conflicts between
    /// the branches too.
    trial_heads: HashMap<PathBuf, String>,
}

impl Merger<'_> {
    /// A dry run makes every check that the real thing makes, and stops just short of the merge.
    fn merge(&mut self, branch: &RunBranch, entry: &mut BranchMerge) -> Result<()> {
        let checkout = &branch.worktree.repository;
        let git = Git::at(checkout);
        let head = match self.trial_heads.get(checkout) {
            Some(head) => head.clone(),
            None => git.text(&["rev-parse", "HEAD"])?,
        };
        let workspace = branch.workspace();
        if workspace.is_merged_into(&head)? {
            entry.status = MergeStatus::UpToDate;
            return Ok(());
        }
        let tip =
            workspace.commit_for(&head, &format!("The work of {}\n", entry.tasks.join(", ")))?;
        if workspace.tip()?.is_none() || has_changes_of(&git, &head, &tip)? {
            entry.status = MergeStatus::UpToDate;
            return if self.dry_run {
                Ok(())
            } else {
                workspace.publish(&tip)
            };
        }
        let merged = git.merge_commits(&head, &tip)?;
        if !merged.conflicts.is_empty() {
            entry.status = MergeStatus::Conflict;
            entry.conflicts = storable_paths(merged.conflicts);
            return Ok(());
        }
        let new_head = predict_merge(&git, &head, &tip, &merged.tree)?;
        check_checkout_is_free(&self.context.project, checkout)?;
        git.check_way_is_clear(&new_head)?;
        if self.dry_run {
            self.trial_heads.insert(checkout.clone(), new_head);
            entry.status = MergeStatus::WouldMerge;
        } else {
            workspace.publish(&tip)?;
            git.merge_branch(&branch.worktree.branch)?;
            entry.status = MergeStatus::Merged;
        }
        Ok(())
    }
}

/// A commit like the one that `git merge` would lead to, or the reason for which it would refuse.
fn predict_merge(git: &Git, head: &str, tip: &str, tree: &str) -> Result<String> {
    let setting = git
        .text(&["config", "--type=bool-or-str", "merge.ff"])
        .unwrap_or_default();
    if setting != "false" && git.contains(tip, head)? {
        return Ok(tip.to_owned());
    }
    if setting == "only" {
        let error = Error::new(
            Code::WrongState,
            "it is no fast-forward, and your merge.ff setting is \"only\"",
        );
        return Err(error.hint("`land` needs no merge commit"));
    }
    git.private_commit(tree, &[head, tip])
}

/// Refuses a checkout in which a task is writing, or in which the user has a merge or the like open.
pub(super) fn check_checkout_is_free(project: &Project, checkout: &Path) -> Result<()> {
    if let Some(operation) = Git::at(checkout).operation_under_way()? {
        let error = Error::new(
            Code::WrongState,
            format!("a {operation} is already under way in this checkout"),
        );
        return Err(error.hint("conclude or abort it first"));
    }
    // A task may merge into the checkout that it holds itself.
    let ancestors = match Child::enclosing()? {
        Some(_) => Environment::of_caller().lineage(),
        None => Vec::new(),
    };
    match CheckoutLock::of(checkout, project).holder(&ancestors) {
        Some(holder) => Err(Error::new(
            Code::WrongState,
            format!("the checkout is in use by {holder}"),
        )),
        None => Ok(()),
    }
}
