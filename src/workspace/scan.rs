//! Reads the files of one checkout into a tree, without changing the checkout.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::git::{Git, Gitlink, ScratchIndex, is_checkout};
use crate::model::error::Result;

/// The entries of `.pi/herdr-subagents` that hold records, or hide them from Git.
const RECORD_ENTRIES: [&str; 4] = ["runs", "missions", "schedules", ".gitignore"];

/// The files of one checkout at one moment.
pub struct Scan {
    /// Holds `tree`.
    pub index: ScratchIndex,
    pub tree: String,
    /// The repositories inside the checkout that Git does not track. `tree` has nothing of them.
    pub nested: Vec<PathBuf>,
}

/// Reads every file that Git tracks or does not ignore, except those that `is_left_out` names.
/// The tree has the submodules at the commits of `submodules`.
pub fn scan(
    git: &Git,
    submodules: &[Gitlink],
    is_left_out: impl Fn(&Path) -> bool,
) -> Result<Scan> {
    let index = ScratchIndex::copy_of(git)?;
    index.unhide_files()?;
    let mut files = Vec::new();
    let mut nested = Vec::new();
    for path in index.differing_files()?.into_iter().unique() {
        if is_record(&path) || is_left_out(&path) || submodules.iter().any(|link| link.path == path)
        {
            continue;
        }
        if !path.as_os_str().as_bytes().ends_with(b"/") {
            files.push(path);
        } else if is_checkout(&git.folder().join(&path)) {
            nested.push(path.components().collect());
        }
    }
    index.add(&files)?;
    index.set_gitlinks(submodules)?;
    let tree = index.write_tree()?;
    Ok(Scan {
        index,
        tree,
        nested,
    })
}

/// Whether `path` lies among some project's run records, which are never a part of its files.
pub fn is_record(path: &Path) -> bool {
    path.iter().tuple_windows().any(|(pi, ours, folder)| {
        pi == ".pi"
            && ours == "herdr-subagents"
            && RECORD_ENTRIES.iter().any(|name| folder == *name)
    })
}
