//! What becomes of a worktree when work in it ends.

use crate::git::{Git, worktree};
use crate::model::attempt::AttemptSpec;
use crate::model::error::Result;
use crate::model::spec::Worktree;
use crate::model::task::Changes;
use crate::model::text::{one_line, printable};
use crate::store::{AttemptDir, Project, files};
use crate::workspace::checkout_lock::CheckoutLock;

/// Commits an attempt's changes to its branch. `None` if it has no branch.
pub fn save(dir: &AttemptDir, spec: &AttemptSpec, worktree: &Worktree) -> Option<Changes> {
    worktree::tip(worktree)?;
    let report = dir.report();
    // The worktree will be removed, and Git does not keep what it ignores.
    for document in report.iter().flat_map(|report| &report.documents) {
        if let Some(copy) = dir
            .document_copy(&document.path, worktree)
            .filter(|_| document.path.is_file())
        {
            let _ = copy
                .parent()
                .map(files::create_dir)
                .map(|_| files::copy_if_present(&document.path, &copy));
        }
    }
    let summary = report.map_or("unfinished work".into(), |report| report.summary);
    let subject = one_line(&format!("{}: {summary}", spec.task.name), 72);
    let message = format!(
        "{subject}\n\n{}\n\nRun {}, attempt {}.",
        printable(&summary),
        spec.run_id,
        spec.number
    );
    let unsaved = worktree::save(worktree, &message)
        .err()
        .map(|error| error.message);
    let files = Git(&worktree.repository)
        .changed_between(&worktree.base, &worktree.branch)
        .unwrap_or_default();
    Some(Changes {
        base_commit: Some(worktree.base.clone()),
        unsaved,
        ..Changes::of_files(files)
    })
}

/// Removes the folder, if its branch holds all of it.
pub fn retire(worktree: &Worktree, project: &Project) -> Result<()> {
    // A linked run may be working in it by now.
    match worktree::exists(worktree)
        && CheckoutLock::of(&worktree.path, project)
            .holder(&[])
            .is_some()
    {
        true => Ok(()),
        false => worktree::remove_if_saved(worktree),
    }
}

/// Takes back a worktree and its branch that were made for work that never began, if they hold nothing.
pub fn withdraw(worktree: &Worktree, project: &Project) {
    let is_untouched = worktree::tip(worktree).is_some_and(|tip| tip == worktree.base);
    if is_untouched && retire(worktree, project).is_ok() && !worktree::exists(worktree) {
        let _ = worktree::delete_branch(worktree);
    }
}
