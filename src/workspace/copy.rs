//! Copies files and folders so that the copy shares nothing with the original.

use std::fs;
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, utimensat};
use nix::sys::time::TimeSpec;
use walkdir::{DirEntry, WalkDir};

use super::scan::is_record;
use super::side_by_side;
use crate::model::error::{IoContext, Result};
use crate::process::cancel::CancelToken;

/// Files are gathered until there are this many, and then copied side by side.
const BATCH_SIZE: usize = 4096;

/// Copies from one folder to the same places in another.
pub struct Copier<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    pub cancel: &'a CancelToken,
}

impl Copier<'_> {
    /// Copies the file, link or whole folder at `path`. What is there already stays as it is.
    pub fn copy(&self, path: &Path) -> Result<()> {
        self.copy_all(&[path.to_owned()])
    }

    /// Like [`Self::copy`], for each of `paths`.
    pub fn copy_all(&self, paths: &[PathBuf]) -> Result<()> {
        let mut batch = Vec::new();
        for path in paths {
            if let Some(parent) = self.to.join(path).parent() {
                fs::create_dir_all(parent).at("create", parent)?;
            }
            let source = self.from.join(path);
            let entries = WalkDir::new(&source).follow_root_links(false).into_iter();
            for entry in entries.filter_entry(|entry| !is_record(self.inside(entry.path()))) {
                self.cancel.check()?;
                match entry {
                    Ok(entry) if entry.file_type().is_file() => batch.push(entry.into_path()),
                    Ok(entry) => check_copied(self.copy_folder_or_link(&entry), entry.path())?,
                    Err(error) => check_copied(Err(error.into()), &source)?,
                }
                if batch.len() == BATCH_SIZE {
                    self.copy_files(&std::mem::take(&mut batch))?;
                }
            }
        }
        self.copy_files(&batch)
    }

    fn inside<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.from).unwrap_or(path)
    }

    /// Creates a folder without its content. Sockets, pipes and devices belong to running programs, and are passed over.
    fn copy_folder_or_link(&self, entry: &DirEntry) -> io::Result<()> {
        let target = self.to.join(self.inside(entry.path()));
        if entry.file_type().is_dir() {
            fs::create_dir(target)?;
        } else if entry.file_type().is_symlink() {
            let destination = fs::read_link(entry.path())?;
            // An absolute link into the original would lead the copy's user back there.
            match destination.strip_prefix(self.from) {
                Ok(inside) => symlink(self.to.join(inside), target)?,
                Err(_) => symlink(&destination, target)?,
            }
        }
        Ok(())
    }

    fn copy_files(&self, sources: &[PathBuf]) -> Result<()> {
        side_by_side::for_each(sources, self.cancel, |source| {
            let target = self.to.join(self.inside(source));
            check_copied(copy_file(source, &target), source)
        })
    }
}

/// It is no fault that the target is there already, or that a build in the user's checkout has just deleted the source.
fn check_copied(outcome: io::Result<()>, source: &Path) -> Result<()> {
    match outcome {
        Err(error)
            if matches!(
                error.kind(),
                io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound
            ) =>
        {
            Ok(())
        }
        other => other.at("copy", source),
    }
}

/// The standard library makes a reflink where the file system can, and never a hard link.
/// The file keeps its time, by which build tools tell what is up to date.
fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    if target.symlink_metadata().is_ok() {
        return Ok(());
    }
    let metadata = source.symlink_metadata()?;
    fs::copy(source, target)?;
    let modified = TimeSpec::new(metadata.mtime(), metadata.mtime_nsec());
    let accessed = TimeSpec::UTIME_OMIT;
    let flags = UtimensatFlags::NoFollowSymlink;
    Ok(utimensat(AT_FDCWD, target, &accessed, &modified, flags)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_files_than_one_batch_arrive_with_their_times_and_replace_nothing() {
        let from = tempfile::tempdir().unwrap();
        let to = tempfile::tempdir().unwrap();
        for top in [&from, &to] {
            fs::create_dir(top.path().join("packages")).unwrap();
        }
        let name = |number: usize| format!("packages/{number}");
        for number in 0..=BATCH_SIZE {
            fs::write(from.path().join(name(number)), number.to_string()).unwrap();
        }
        fs::write(to.path().join(name(0)), "was there").unwrap();

        let copier = Copier {
            from: from.path(),
            to: to.path(),
            cancel: &CancelToken::default(),
        };
        copier.copy(Path::new("packages")).unwrap();

        let copied = |number| fs::read_to_string(to.path().join(name(number))).unwrap();
        let time = |top: &Path, number| top.join(name(number)).metadata().unwrap().modified().ok();
        assert_eq!(copied(0), "was there");
        for number in 1..=BATCH_SIZE {
            assert_eq!(copied(number), number.to_string());
            assert_eq!(time(to.path(), number), time(from.path(), number));
        }
    }
}
