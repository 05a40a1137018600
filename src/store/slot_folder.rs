//! The folders that a run's slots lend to its items, and who holds each.
//!
//! They lie beside the run's other worktrees. Beside each is a symbolic link whose target is the name of the branch
//! that holds it. A link is made whole or not at all, and only where there is none, so two branches never hold one
//! folder, whatever is killed when.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::files;
use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::model::spec::Worktree;

/// No task's own folder starts like this, since none has a dot in its name but at its end.
const PREFIX: &str = "slot.";
const HOLDER_EXTENSION: &str = "holder";

/// One such folder, whether or not it exists.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct SlotFolder(PathBuf);

impl SlotFolder {
    /// The folders that `slot` of `run` may lend to `worktree`, in the order in which they are to be tried. There is no
    /// end to them, since any number may be kept for the work that is in them.
    pub fn candidates(worktree: &Worktree, run: &Id, slot: usize) -> impl Iterator<Item = Self> {
        let first = format!("{PREFIX}{}.{slot}", run.short());
        (1..).map(move |number| {
            let name = match number {
                1 => first.clone(),
                _ => format!("{first}-{number}"),
            };
            Self(worktree.path.with_file_name(name))
        })
    }

    /// Those that exist or are held, in the folder that `worktree` lies in.
    pub fn all_beside(worktree: &Worktree) -> Vec<Self> {
        let parent = worktree.path.parent().unwrap_or(&worktree.path);
        let mut paths = files::list(parent).unwrap_or_default();
        for path in &mut paths {
            if path.extension().is_some_and(|it| it == HOLDER_EXTENSION) {
                path.set_extension("");
            }
        }
        let folders = paths.iter().filter_map(|path| Self::at(path));
        folders.unique().collect()
    }

    /// `None` if `path` is a task's own folder.
    pub fn at(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let is_slot = name.strip_prefix(PREFIX)?.contains('.');
        is_slot.then(|| Self(path.to_owned()))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    fn holder_link(&self) -> PathBuf {
        self.0.with_added_extension(HOLDER_EXTENSION)
    }

    pub fn is_held_by(&self, holder: &str) -> bool {
        fs::read_link(self.holder_link()).is_ok_and(|target| target == Path::new(holder))
    }

    /// Gives the folder to `holder` unless someone has it, and says whether it did.
    pub fn take_for(&self, holder: &str) -> Result<bool> {
        let link = self.holder_link();
        match std::os::unix::fs::symlink(holder, &link) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            other => other.at("create", &link)?,
        }
        // Work will be done there, and must be found again after a power cut.
        let parent = link.parent().unwrap_or(&link);
        let synced = File::open(parent).and_then(|folder| folder.sync_all());
        synced.at("write", parent)?;
        Ok(true)
    }

    /// Only its holder may call this, and only once nothing in the folder is needed.
    pub fn give_back(&self) -> Result<()> {
        let link = self.holder_link();
        fs::remove_file(&link).at("remove", &link)
    }
}

/// Where `worktree` is now, or would be made by `open`: in the slot's folder that it holds, or else in its own.
pub fn folder_of(worktree: &Worktree) -> PathBuf {
    if !worktree.borrows_folder {
        return worktree.path.clone();
    }
    let mut folders = SlotFolder::all_beside(worktree).into_iter();
    match folders.find(|folder| folder.is_held_by(&worktree.branch)) {
        Some(folder) => folder.0,
        None => worktree.own_folder(),
    }
}
