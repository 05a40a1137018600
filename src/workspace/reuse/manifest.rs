//! Lists every file in a folder, and later undoes what has happened to those that Git cannot restore.
//!
//! A listing is a path and a stamp for each entry, each ended by a NUL, so that any name fits. No file's content is
//! read: like a build tool, we take a file with the same size, time and mode to be unchanged.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, DirEntry, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use crate::model::error::{IoContext, Result};
use crate::process::cancel::CancelToken;
use crate::workspace::copy::Copier;

/// The first byte of a stamp says what the entry is. A file's size, time and mode follow it, and so does a link's target.
const FOLDER: u8 = b'd';
const FILE: u8 = b'f';
const LINK: u8 = b'l';
/// A file or a link that Git restores.
const TRACKED: u8 = b't';

/// The folder to list or to restore.
pub struct FolderScope<'a> {
    pub top: &'a Path,
    /// Paths in it that are neither listed nor changed.
    pub left_alone: Vec<PathBuf>,
    pub cancel: &'a CancelToken,
}

/// What a walk does after one entry.
enum Step {
    Enter,
    Skip,
}

impl FolderScope<'_> {
    /// Calls `visit` with each entry and its path in the folder. Links are not followed.
    ///
    /// The entry's own `metadata` asks the open folder, which is far quicker than looking up a whole path. That counts
    /// here, since every file in `node_modules` is looked at between any two items.
    fn walk(&self, mut visit: impl FnMut(&Path, &DirEntry) -> io::Result<Step>) -> Result<()> {
        let mut pending = vec![PathBuf::new()];
        while let Some(folder) = pending.pop() {
            let whole = self.top.join(&folder);
            for entry in fs::read_dir(&whole).at("list", &whole)? {
                self.cancel.check()?;
                let entry = entry.at("list", &whole)?;
                let path = folder.join(entry.file_name());
                if self.left_alone.contains(&path) {
                    continue;
                }
                let step = visit(&path, &entry).at("clean", &whole)?;
                if matches!(step, Step::Enter) && is_folder(&entry) {
                    pending.push(path);
                }
            }
        }
        Ok(())
    }

    /// `None` for a socket, a pipe or a device, which belongs to a program that has ended.
    fn stamp(&self, path: &Path, entry: &Metadata) -> io::Result<Option<Vec<u8>>> {
        Ok(if entry.is_dir() {
            Some(vec![FOLDER])
        } else if entry.is_symlink() {
            let target = fs::read_link(self.top.join(path))?;
            Some([&[LINK], target.as_os_str().as_bytes()].concat())
        } else if entry.is_file() {
            let time = format!("{}.{}", entry.mtime(), entry.mtime_nsec());
            let details = format!("{} {time} {:o}", entry.len(), entry.mode());
            Some([&[FILE], details.as_bytes()].concat())
        } else {
            None
        })
    }
}

fn is_folder(entry: &DirEntry) -> bool {
    entry.file_type().is_ok_and(|kind| kind.is_dir())
}

/// The folder's listing. `tracked` are the files that Git can restore.
pub fn list(scope: &FolderScope<'_>, tracked: &HashSet<PathBuf>) -> Result<Vec<u8>> {
    let mut listing = Vec::new();
    scope.walk(|path, entry| {
        let stamp = if !is_folder(entry) && tracked.contains(path) {
            Some(vec![TRACKED])
        } else {
            scope.stamp(path, &entry.metadata()?)?
        };
        if let Some(stamp) = stamp {
            for field in [path.as_os_str().as_bytes(), &stamp] {
                listing.extend_from_slice(field);
                listing.push(0);
            }
        }
        Ok(Step::Enter)
    })?;
    Ok(listing)
}

/// Deletes what `listing` lacks, and puts back what has changed or gone, except the tracked files. Returns false if
/// `copier` has no file like one of those, as when set-up made it.
pub fn restore(scope: &FolderScope<'_>, listing: &[u8], copier: &Copier<'_>) -> Result<bool> {
    let mut missing: HashMap<&[u8], &[u8]> = listing.split(|byte| *byte == 0).tuples().collect();
    scope.walk(|path, entry| {
        let is_folder = is_folder(entry);
        let name = path.as_os_str().as_bytes();
        let is_unchanged = match missing.get(name) {
            None => false,
            Some([FOLDER]) => is_folder,
            Some([TRACKED]) => !is_folder,
            Some(stamp) => scope.stamp(path, &entry.metadata()?)?.as_deref() == Some(*stamp),
        };
        if is_unchanged {
            missing.remove(name);
            return Ok(Step::Enter);
        }
        if is_folder {
            fs::remove_dir_all(scope.top.join(path))?;
        } else {
            fs::remove_file(scope.top.join(path))?;
        }
        Ok(Step::Skip)
    })?;

    // In this order, a folder comes before all that is in it.
    for (name, stamp) in missing.into_iter().sorted_unstable() {
        let path = Path::new(OsStr::from_bytes(name));
        let whole = scope.top.join(path);
        match stamp {
            [TRACKED] => {}
            [FOLDER] => fs::create_dir(&whole).at("create", &whole)?,
            [LINK, target @ ..] => {
                symlink(OsStr::from_bytes(target), &whole).at("create", &whole)?
            }
            _ => {
                copier.copy(path)?;
                let copied = whole
                    .symlink_metadata()
                    .and_then(|it| scope.stamp(path, &it));
                if copied.ok().flatten().as_deref() != Some(stamp) {
                    return Ok(false);
                }
            }
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(top: &Path, path: &str, content: &str) {
        let path = top.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Lists a furnished folder, lets `work` change it, and returns whether restoring it brings its listing back.
    fn is_restored_after(work: impl FnOnce(&Path, &Path)) -> bool {
        let temporary = tempfile::tempdir().unwrap();
        let checkout = temporary.path().join("checkout");
        let top = temporary.path().join("slot");
        write(&checkout, "packages/a/index.js", "a");
        symlink("a/index.js", checkout.join("packages/bin")).unwrap();
        let cancel = CancelToken::default();
        let copier = Copier {
            from: &checkout,
            to: &top,
            cancel: &cancel,
        };
        copier.copy(Path::new("packages")).unwrap();
        write(&top, "built/by-setup", "made");
        write(&top, ".git", "left alone");
        let scope = FolderScope {
            top: &top,
            left_alone: vec![".git".into()],
            cancel: &cancel,
        };
        let before = list(&scope, &HashSet::new()).unwrap();

        work(&top, &checkout);
        let is_restored = restore(&scope, &before, &copier).unwrap();
        assert!(top.join(".git").exists());
        let entries = |listing: &[u8]| -> HashSet<(Vec<u8>, Vec<u8>)> {
            let fields = listing.split(|byte| *byte == 0).map(<[u8]>::to_vec);
            fields.tuples().collect()
        };
        let after = list(&scope, &HashSet::new()).unwrap();
        assert_eq!(entries(&after) == entries(&before), is_restored);
        is_restored
    }

    #[test]
    fn new_files_go_and_changed_copies_are_copied_again() {
        assert!(is_restored_after(|top, _| {
            write(top, "packages/.cache/x", "new");
            write(top, "packages/a/index.js", "patched");
            fs::remove_file(top.join("packages/bin")).unwrap();
        }));
    }

    #[test]
    fn a_link_in_place_of_a_folder_is_not_followed() {
        assert!(is_restored_after(|top, checkout| {
            fs::remove_dir_all(top.join("packages")).unwrap();
            symlink(checkout.join("packages"), top.join("packages")).unwrap();
        }));
    }

    #[test]
    fn a_file_that_the_checkout_cannot_replace_is_beyond_repair() {
        assert!(!is_restored_after(|top, _| write(
            top,
            "built/by-setup",
            "edited"
        )));
        assert!(!is_restored_after(|top, checkout| {
            fs::remove_file(top.join("packages/a/index.js")).unwrap();
            write(checkout, "packages/a/index.js", "upgraded since");
        }));
    }
}
