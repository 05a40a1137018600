//! What a slot's folder held when it was ready for its first item, and how it is brought back to that.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::manifest::{self, FolderScope};
use crate::git::{ScratchIndex, is_checkout};
use crate::model::error::{IoContext, Result};
use crate::model::spec::CommandLine;
use crate::store::files::{self, Durability};
use crate::workspace::Workspace;
use crate::workspace::branch::Position;
use crate::workspace::copy::Copier;
use crate::workspace::ledger::{Ledger, RepositoryState};

/// Both lie in Git's folder for the worktree, and go with it.
const BASELINE_FILE: &str = "herdr-subagents-baseline.json";
const MANIFEST_FILE: &str = "herdr-subagents-manifest";
/// The files in that folder which change how Git treats the worktree.
const GIT_SETTINGS: [&str; 2] = ["config.worktree", "info/sparse-checkout"];

/// A folder as it was after furnishing and set-up, and before any task worked in it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    top: RepositoryState,
    setup: Option<CommandLine>,
    links: Vec<PathBuf>,
    /// The names in Git's folder for the worktree.
    git_entries: HashSet<String>,
    git_settings: BTreeMap<String, String>,
}

impl Baseline {
    /// The commit at which its branch began.
    pub fn commit(&self) -> &str {
        &self.top.position.branch
    }
}

impl Workspace {
    /// Records the folder as it is now. The caller holds the lock, and `ledger` has accounted for every change.
    pub(in crate::workspace) fn record_baseline(&self, ledger: &Ledger) -> Result<()> {
        let git_folder = self.git().own_folder()?;
        let mut tracked = HashSet::new();
        for (place, state) in repositories(&ledger.top) {
            let git = self.git().in_folder(&place);
            let listing = git.run(&["ls-tree", "-r", "-z", "--name-only", &state.files])?;
            let names = listing.split(|byte| *byte == 0);
            tracked.extend(names.map(|name| place.join(OsStr::from_bytes(name))));
        }
        let listing = manifest::list(&self.scope(&ledger.top), &tracked)?;
        files::write(
            &git_folder.join(MANIFEST_FILE),
            &listing,
            Durability::Synced,
        )?;
        let baseline = Baseline {
            top: ledger.top.clone(),
            setup: ledger.setup.clone(),
            links: self.worktree.links.clone(),
            git_entries: entry_names(&git_folder)?,
            git_settings: read_git_settings(&git_folder)?,
        };
        // This comes last, so a folder that has a baseline has its manifest.
        files::write_json(
            &git_folder.join(BASELINE_FILE),
            &baseline,
            Durability::Synced,
        )
    }

    pub(super) fn load_baseline(&self) -> Option<Baseline> {
        if !self.is_registered_here() {
            return None;
        }
        let path = self.git().own_folder().ok()?.join(BASELINE_FILE);
        files::read_json(&path).ok()?
    }

    /// Brings a folder that another branch has left back to its baseline, and puts this branch in it at `position`.
    /// `None` means that it has to be made anew, and it may then be in any state. The worktree is marked as unfinished.
    pub(in crate::workspace) fn clean_for(&self, position: &Position) -> Result<Option<Ledger>> {
        let Some(mut baseline) = self.slot_folder().and_then(|_| self.load_baseline()) else {
            return Ok(None);
        };
        if !self.fits(&baseline, position)? {
            return Ok(None);
        }
        baseline.top.position = position.clone();
        let git_folder = self.git().own_folder()?;
        remove_later_entries(&git_folder, &baseline.git_entries)?;

        let listing = files::read(&git_folder.join(MANIFEST_FILE))?.unwrap_or_default();
        let copier = Copier {
            from: &self.worktree.repository,
            to: &self.worktree.path,
            cancel: self.source.cancel_token(),
        };
        if !manifest::restore(&self.scope(&baseline.top), &listing, &copier)? {
            return Ok(None);
        }
        for (place, state) in repositories(&baseline.top) {
            let git = self.git().in_folder(&place);
            // Git would otherwise act on the repository around this one.
            if !is_checkout(git.folder()) {
                return Ok(None);
            }
            ScratchIndex::copy_of(&git)?.check_out(&state.files)?;
            self.reset_to(&place, &state.position, ScratchIndex::copy_of(&git)?)?;
        }
        let mut ledger = Ledger::new(self.worktree.base.clone(), baseline.top);
        ledger.setup = baseline.setup;
        ledger.is_just_cleaned = true;
        Ok(Some(ledger))
    }

    /// Whether a new worktree at `position` would be like `baseline`. What set-up makes may depend on any file.
    fn fits(&self, baseline: &Baseline, position: &Position) -> Result<bool> {
        let git = &self.source;
        let is_set_up_alike =
            baseline.setup == self.worktree.setup && baseline.links == self.worktree.links;
        let git_settings = read_git_settings(&self.git().own_folder()?)?;
        if !is_set_up_alike || git_settings != baseline.git_settings {
            return Ok(false);
        }
        let first = &baseline.top.position;
        for (theirs, ours) in [
            (&first.branch, &position.branch),
            (&first.work, &position.work),
        ] {
            if theirs != ours && git.tree_of(theirs)? != git.tree_of(ours)? {
                return Ok(false);
            }
        }
        // Making it anew lets Git refuse a branch that the user has checked out.
        let elsewhere = git.checkout_of_branch(&self.worktree.branch)?;
        Ok(elsewhere.is_none_or(|folder| folder == self.worktree.path))
    }

    fn scope(&self, top: &RepositoryState) -> FolderScope<'_> {
        let places = repositories(top).into_iter();
        FolderScope {
            top: &self.worktree.path,
            left_alone: places.map(|(place, _)| place.join(".git")).collect(),
            cancel: self.source.cancel_token(),
        }
    }
}

/// The worktree's own repository and then its submodules, at any depth, each with its place in the worktree.
fn repositories(top: &RepositoryState) -> Vec<(PathBuf, &RepositoryState)> {
    let mut all = vec![(PathBuf::new(), top)];
    for (path, submodule) in &top.submodules {
        for (inner, state) in repositories(submodule) {
            all.push((path.join(inner).components().collect(), state));
        }
    }
    all
}

fn entry_names(folder: &Path) -> Result<HashSet<String>> {
    let paths = files::list(folder)?;
    let names = paths.iter().filter_map(|path| path.file_name());
    Ok(names.map(|name| name.to_string_lossy().into()).collect())
}

/// Removes what Git has noted since, such as a bisection under way or the locks of a Git that was killed.
fn remove_later_entries(git_folder: &Path, known: &HashSet<String>) -> Result<()> {
    for name in entry_names(git_folder)?.difference(known) {
        let path = git_folder.join(name);
        // A split index keeps its shared part under a name that changes.
        if name.starts_with("herdr-subagents") || name.starts_with("sharedindex.") {
            continue;
        }
        if path.is_dir() {
            files::remove_dir(&path)?;
        } else {
            fs::remove_file(&path).at("remove", &path)?;
        }
    }
    Ok(())
}

fn read_git_settings(git_folder: &Path) -> Result<BTreeMap<String, String>> {
    let mut settings = BTreeMap::new();
    for name in GIT_SETTINGS {
        if let Some(text) = files::read_text(&git_folder.join(name))? {
            settings.insert(name.to_owned(), text);
        }
    }
    Ok(settings)
}
