//! Finalizes an attempt here, and gets ready all that is to go home. Every step can be done again.

use std::path::{Path, PathBuf};

use super::places::AttemptPlace;
use crate::executor::local::finalize_attempt;
use crate::executor::remote::protocol::{
    DOCUMENTS, FarOutcome, INCOMING, outside_document_name, pack_name,
};
use crate::executor::remote::transfer::stays_inside;
use crate::git::Git;
use crate::model::error::Result;
use crate::model::spec::Worktree;
use crate::store::{AttemptDir, files};
use crate::workspace::Workspace;
use crate::workspace::branch::Position;

/// The caller holds the host's lock. It waits for the wrapper, if that is still there.
pub fn conclude(place: &AttemptPlace) -> Result<()> {
    if place.outcome()?.is_some() {
        return Ok(());
    }
    let dir = place.dir();
    let (ending, changes) = finalize_attempt(&dir)?;
    let mut outcome = FarOutcome::without_work(ending);
    outcome.seal = dir.seal().unwrap_or(outcome.seal);
    outcome.changes = changes;
    if let Some(worktree) = dir.spec()?.task.worktree {
        outcome.work = pack_work(place, &worktree)?;
        copy_outside_documents(&dir, &worktree.path);
        outcome.worktree = worktree.path;
    }
    place.save_outcome(&outcome)
}

fn pack_work(place: &AttemptPlace, worktree: &Worktree) -> Result<Vec<(PathBuf, Position)>> {
    let sent = place.sent_code()?;
    let workspace = Workspace::of(worktree);
    files::create_dir(&place.path().join(INCOMING))?;
    let mut work = Vec::new();
    for (repository, known) in sent.commits {
        let position = workspace.position_in(&repository)?;
        // A worktree that could not be made has no branch, and its position is then only its base.
        let has_moved = |position: &Position| {
            *position != sent.position && matches!(workspace.tip(), Ok(Some(_)))
        };
        let Some(position) = position.filter(has_moved) else {
            continue;
        };
        let pack = place.path().join(pack_name(work.len()));
        let git = Git::at(&worktree.repository).in_folder(&repository);
        git.write_pack(&position.commits(), &known, &pack)?;
        work.push((repository, position));
    }
    Ok(work)
}

/// A document outside the worktree stays where it is for a local task. From here it has to travel like the others.
fn copy_outside_documents(dir: &AttemptDir, worktree: &Path) {
    let Some(report) = dir.report_without_data() else {
        return;
    };
    for (index, document) in report.documents.iter().enumerate() {
        let original = &document.path;
        let is_inside = original.strip_prefix(worktree).is_ok_and(stays_inside);
        if is_inside || !original.is_file() {
            continue;
        }
        let name = outside_document_name(index, original);
        let copy = dir.path().join(DOCUMENTS).join(name);
        // A document that cannot be read is missing at home, as it would be for a local task.
        if files::create_dir(copy.parent().unwrap_or(&copy)).is_ok() {
            let _ = std::fs::copy(original, copy);
        }
    }
}
