//! What a worktree held when it was last looked at, and who has been in it since.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Workspace;
use super::branch::Position;
use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::model::spec::CommandLine;
use crate::store::files::{self, Durability};

/// What an attempt is doing in a worktree. Only a writer's changes are work.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Activity {
    SettingUp,
    Writing,
    Reading,
    Gating,
}

/// It lies in Git's folder for the worktree, and goes with it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// The commit at which the branch began.
    pub base: String,
    pub top: RepositoryState,
    /// The attempts that have entered and not left.
    pub attempts: BTreeMap<Id, Activity>,
    /// The `worktreeSetup` that has succeeded here.
    pub setup: Option<CommandLine>,
    /// The last save failed, so the changes that are there include somebody's work.
    pub save_failed: bool,
    /// Why some work is in the worktree alone.
    pub unsaved: Option<String>,
    /// A reported document has no copy elsewhere.
    pub holds_documents: bool,
    /// The user's uncommitted files, without which the work cannot go on the branch.
    pub commit_first: Vec<PathBuf>,
    pub warnings: BTreeMap<Id, Vec<String>>,
    /// It is a slot's new folder, in which nothing but set-up has happened yet.
    #[serde(default)]
    pub awaits_baseline: bool,
    /// It has just been put back to its baseline, so the next look at it would find nothing.
    #[serde(default)]
    pub is_just_cleaned: bool,
}

/// The state of the worktree's own repository, or of one submodule in it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RepositoryState {
    pub position: Position,
    /// The tree of the files at the last look.
    pub files: String,
    /// What was copied or linked from the user's checkout.
    pub furnished: BTreeSet<PathBuf>,
    /// The files that set-up made.
    pub made_by_setup: BTreeSet<PathBuf>,
    /// The repositories inside this one that are no submodules, each with whether a writer made it.
    pub nested: BTreeMap<PathBuf, bool>,
    pub submodules: BTreeMap<PathBuf, RepositoryState>,
}

impl RepositoryState {
    /// For files that are just what `position` holds, as the tree `files`.
    pub fn new(position: Position, files: String) -> Self {
        Self {
            position,
            files,
            furnished: BTreeSet::new(),
            made_by_setup: BTreeSet::new(),
            nested: BTreeMap::new(),
            submodules: BTreeMap::new(),
        }
    }

    /// Whether `path` came from the user's checkout at `source`, and not from the task.
    pub fn is_furnished(&self, path: &Path, source: &Path) -> bool {
        path.ancestors().any(|place| self.furnished.contains(place))
            && source.join(path).symlink_metadata().is_ok()
    }
}

impl Ledger {
    pub fn new(base: String, top: RepositoryState) -> Self {
        Self {
            base,
            top,
            attempts: BTreeMap::new(),
            setup: None,
            save_failed: false,
            unsaved: None,
            holds_documents: false,
            commit_first: Vec::new(),
            warnings: BTreeMap::new(),
            awaits_baseline: false,
            is_just_cleaned: false,
        }
    }

    /// Whose the changes since the last look are, now that `attempt` turns to `next`.
    /// `None` means that others are still at work, and the look is left to them.
    pub fn author_of_changes(&self, attempt: &Id, next: Option<Activity>) -> Option<Activity> {
        let own = self.attempts.get(attempt).copied();
        let another_writes = self
            .attempts
            .iter()
            .any(|(other, activity)| other != attempt && *activity == Activity::Writing);
        match own {
            Some(Activity::Writing) => own,
            _ if another_writes => None,
            _ if self.save_failed => Some(Activity::Writing),
            Some(_) => own,
            // Nobody of ours was here, so a person made them, and they are worth keeping.
            None if self.attempts.is_empty() => Some(Activity::Writing),
            None if next == Some(Activity::Writing) => self.attempts.values().next().copied(),
            None => None,
        }
    }

    pub fn warn(&mut self, attempt: &Id, warnings: Vec<String>) {
        if !warnings.is_empty() {
            self.warnings
                .entry(attempt.clone())
                .or_default()
                .extend(warnings);
        }
    }
}

impl Workspace {
    pub(super) fn load_ledger(&self) -> Result<Ledger> {
        if let Some(ledger) = files::read_json(&self.ledger_path()?)? {
            return Ok(ledger);
        }
        // A worktree that an earlier release made has no ledger, and all that is in it is work.
        let position = self.position()?;
        let files = self.source.tree_of(&position.work)?;
        let mut ledger = Ledger::new(
            self.worktree.base.clone(),
            RepositoryState::new(position, files),
        );
        ledger.save_failed = true;
        if self
            .git()
            .own_folder()?
            .join("herdr-subagents-setup-done")
            .exists()
        {
            ledger.setup.clone_from(&self.worktree.setup);
        }
        Ok(ledger)
    }

    pub(super) fn save_ledger(&self, ledger: &Ledger) -> Result<()> {
        files::write_json(&self.ledger_path()?, ledger, Durability::Synced)
    }

    pub(super) fn has_ledger(&self) -> bool {
        self.ledger_path().is_ok_and(|path| path.exists())
    }

    /// Call it only while the worktree is marked as unfinished.
    pub(super) fn remove_ledger(&self) -> Result<()> {
        let path = self.ledger_path()?;
        if path.exists() {
            std::fs::remove_file(&path).at("remove", &path)?;
        }
        Ok(())
    }

    fn ledger_path(&self) -> Result<PathBuf> {
        Ok(self.git().own_folder()?.join("herdr-subagents.json"))
    }
}

#[cfg(test)]
mod tests {
    use super::Activity::*;
    use super::*;

    fn author(
        present: &[(&str, Activity)],
        next: Option<Activity>,
        save_failed: bool,
    ) -> Option<Activity> {
        let mut ledger = Ledger::new(
            "c".into(),
            RepositoryState::new(Position::at("c"), "t".into()),
        );
        ledger.save_failed = save_failed;
        for (name, activity) in present {
            ledger.attempts.insert(name.to_string().into(), *activity);
        }
        ledger.author_of_changes(&"me".to_owned().into(), next)
    }

    #[test]
    fn changes_belong_to_what_the_attempt_was_doing() {
        for activity in [SettingUp, Writing, Reading, Gating] {
            assert_eq!(author(&[("me", activity)], None, false), Some(activity));
        }
    }

    #[test]
    fn a_live_writers_changes_are_never_taken_for_a_readers() {
        assert_eq!(
            author(&[("me", Reading), ("other", Writing)], None, false),
            None
        );
        assert_eq!(author(&[("other", Writing)], Some(Reading), false), None);
    }

    #[test]
    fn a_writer_does_not_inherit_a_live_readers_changes() {
        assert_eq!(
            author(&[("other", Reading)], Some(Writing), false),
            Some(Reading)
        );
        assert_eq!(author(&[("other", Reading)], Some(Reading), false), None);
    }

    #[test]
    fn changes_that_a_person_or_a_failed_save_left_are_work() {
        assert_eq!(author(&[], Some(Reading), false), Some(Writing));
        assert_eq!(author(&[("me", Gating)], None, true), Some(Writing));
    }
}
