//! Keeps what set-up, a gate or a reader did out of the branch.

use std::path::{Path, PathBuf};

use crate::git::is_checkout;
use crate::model::error::Result;
use crate::model::paths::path_list;
use crate::model::paths::storable_paths;
use crate::store::files::{self, Durability};
use crate::workspace::Workspace;
use crate::workspace::branch::Position;
use crate::workspace::ledger::{Activity, RepositoryState};

/// What a reader changed, in all of the worktree's repositories.
#[derive(Default)]
struct ReaderChanges {
    files: Vec<PathBuf>,
    patch: Vec<u8>,
}

impl Workspace {
    /// Records the changes since the last look as `author`'s, and returns the warnings for it.
    ///
    /// What set-up did stays in place, and so do new files, which a later task may want to read.
    /// A gate's or a reader's edits are undone, so that the next gate checks what is on the branch.
    pub(super) fn set_aside(
        &self,
        top: &mut RepositoryState,
        author: Activity,
        reader_patch: &Path,
    ) -> Result<Vec<String>> {
        let mut changes = ReaderChanges::default();
        self.set_aside_in(Path::new(""), top, author, &mut changes)?;
        if changes.files.is_empty() {
            return Ok(Vec::new());
        }
        files::write(reader_patch, &changes.patch, Durability::Synced)?;
        Ok(vec![format!(
            "it was only to read, but changed {}; that is not on the branch, and is kept in {}",
            path_list(&changes.files),
            reader_patch.display()
        )])
    }

    fn set_aside_in(
        &self,
        place: &Path,
        state: &mut RepositoryState,
        author: Activity,
        changes: &mut ReaderChanges,
    ) -> Result<()> {
        let git = self.git().in_folder(place);
        for link in git.gitlinks()? {
            let submodule = git.in_folder(&link.path);
            // Set-up may have initialised a submodule that the user's checkout lacks.
            if !state.submodules.contains_key(&link.path)
                && is_checkout(submodule.folder())
                && submodule.commit(&link.commit)?.is_some()
            {
                let files = submodule.tree_of(&link.commit)?;
                state.submodules.insert(
                    link.path,
                    RepositoryState::new(Position::at(&link.commit), files),
                );
            }
        }
        for (path, submodule) in &mut state.submodules {
            if is_checkout(&git.folder().join(path)) {
                self.set_aside_in(&place.join(path), submodule, author, changes)?;
            }
        }

        let (found, _) = self.scan_files(place, state)?;
        for path in storable_paths(found.nested.clone()) {
            state.nested.entry(path).or_insert(false);
        }
        let added = git.added_between(&state.files, &found.tree)?;
        let mut files = found.tree.clone();
        if author == Activity::SettingUp {
            state.made_by_setup.extend(storable_paths(added));
        } else if files != state.files {
            if author == Activity::Reading {
                let changed = git.changed_between(&state.files, &files)?;
                changes
                    .files
                    .extend(changed.iter().map(|path| place.join(path)));
                changes.patch.extend(git.patch(&state.files, &files)?);
            }
            files = git.tree_with_files_of(&state.files, &found.tree, &added)?;
            found.index.switch_files(&found.tree, &files)?;
        }
        state.files = files;
        self.reset_to(place, &state.position, found.index)
    }
}
