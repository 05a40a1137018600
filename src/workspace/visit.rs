//! A person's stay in a worktree, outside any run.
//!
//! No supervisor is there to save the changes if the visitor is killed. So a visit leaves a note
//! beside the worktree's locks, from which any later process can finish it.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ledger::Activity;
use super::save::SaveOptions;
use super::{Workspace, WorktreeUse};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::task::Changes;
use crate::process::lock::{self, Lock};
use crate::process::sweep::ProcessMatcher;
use crate::store::files::{self, Durability};

const NOTE: &str = "visit.json";
/// Held by the visitor for as long as it lives.
const VISITOR_LOCK: &str = "visitor.lock";
/// Held to begin a visit, or to finish one that was abandoned.
const NOTE_LOCK: &str = "visit.lock";

/// All that it takes to finish a visit.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct VisitNote {
    /// Stands for the visit in the ledger, and marks its processes, as an attempt's id does.
    pub id: Id,
    /// For the commit that saves the changes.
    pub message: String,
    /// Where to keep the changes that are made while the visitor is only to read.
    pub reader_patch: PathBuf,
}

/// A visit that has begun. The caller must [`finish`](Self::finish) it, whatever else fails.
pub struct WorktreeVisit {
    workspace: Workspace,
    note: VisitNote,
    in_use: Option<WorktreeUse>,
    _visitor_lock: Lock,
}

impl Workspace {
    /// Begins a visit, once any abandoned one is finished. There is one visit at a time.
    pub fn begin_visit(&self, note: VisitNote) -> Result<WorktreeVisit> {
        let _lock = Lock::take(&self.control_file(NOTE_LOCK)?)?;
        self.finish_abandoned_visit_locked()?;
        let note_path = self.control_file(NOTE)?;
        let visitor_lock = Lock::try_take(&self.control_file(VISITOR_LOCK)?)?;
        let Some(visitor_lock) = visitor_lock else {
            let message = format!("the worktree of {} is open already", self.worktree.branch);
            return Err(Error::new(Code::WrongState, message).hint("leave it there first"));
        };
        if note_path.exists() {
            let message = format!("a task is working on {}", self.worktree.branch);
            return Err(Error::new(Code::WrongState, message).hint("try again once it has ended"));
        }
        files::write_json(&note_path, &note, Durability::Synced)?;
        Ok(WorktreeVisit {
            workspace: self.clone(),
            note,
            in_use: None,
            _visitor_lock: visitor_lock,
        })
    }

    /// If a visitor was killed here, ends its processes, saves its changes and retires the worktree.
    /// Call it before judging the branch. It costs one look at the disk if there is nothing to do.
    pub fn finish_abandoned_visit(&self) -> Result<()> {
        let has_note = self
            .control_folder()
            .is_ok_and(|folder| folder.join(NOTE).exists());
        if !has_note {
            return Ok(());
        }
        let _lock = Lock::take(&self.control_file(NOTE_LOCK)?)?;
        self.finish_abandoned_visit_locked()
    }

    fn finish_abandoned_visit_locked(&self) -> Result<()> {
        if lock::is_held(&self.control_file(VISITOR_LOCK)?) {
            return Ok(());
        }
        let Some(note) = files::read_json::<VisitNote>(&self.control_file(NOTE)?)? else {
            return Ok(());
        };
        ProcessMatcher::new(note.id.clone(), None).end();
        // Saving now would cut into the work of a task that has entered since.
        if !self.is_in_use()? {
            self.finish_visit(&note)?;
        }
        Ok(())
    }

    fn finish_visit(&self, note: &VisitNote) -> Result<Changes> {
        let mut changes = Changes::default();
        if self.exists() && self.load_ledger()?.attempts.contains_key(&note.id) {
            self.turn_to(&note.id, None, &note.save_options())?;
            let mut ledger = self.load_ledger()?;
            changes.warnings = ledger.warnings.remove(&note.id).unwrap_or_default();
            changes.commit_first = ledger.commit_first;
            changes.unsaved = ledger.unsaved;
        }
        changes.set_files(self.changed_files()?);
        self.retire()?;
        remove_note(&self.control_file(NOTE)?)?;
        Ok(changes)
    }
}

fn remove_note(path: &Path) -> Result<()> {
    std::fs::remove_file(path).at("remove", path)
}

impl VisitNote {
    fn save_options(&self) -> SaveOptions<'_> {
        SaveOptions {
            message: &self.message,
            reader_patch: &self.reader_patch,
        }
    }
}

impl WorktreeVisit {
    pub fn workspace(&self) -> &Workspace {
        &self.workspace
    }

    /// Makes the worktree unless it is there, and returns what the user should be told.
    pub fn enter(&mut self) -> Result<Vec<String>> {
        let (in_use, notices) = self.workspace.open(&self.note.id)?;
        self.in_use = Some(in_use);
        Ok(notices)
    }

    /// Accounts for what has changed so far, and records what the visitor does next.
    pub fn turn_to(&self, activity: Activity) -> Result<()> {
        self.workspace
            .turn_to(&self.note.id, Some(activity), &self.note.save_options())
    }

    /// Saves the changes and retires the worktree. The visit's processes must be gone.
    /// Returns where all of the branch's changes are now.
    pub fn finish(mut self) -> Result<Changes> {
        self.in_use = None;
        self.workspace.finish_visit(&self.note)
    }
}
