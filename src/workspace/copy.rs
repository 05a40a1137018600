//! Copies files and folders so that the copy shares nothing with the original.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use walkdir::WalkDir;

use super::scan::is_record;
use crate::model::error::{IoContext, Result};
use crate::process::cancel::CancelToken;

/// Copies from one folder to the same places in another.
pub struct Copier<'a> {
    pub from: &'a Path,
    pub to: &'a Path,
    pub cancel: &'a CancelToken,
}

impl Copier<'_> {
    /// Copies the file, link or whole folder at `path`. What is there already stays as it is.
    pub fn copy(&self, path: &Path) -> Result<()> {
        if let Some(parent) = self.to.join(path).parent() {
            fs::create_dir_all(parent).at("create", parent)?;
        }
        let entries = WalkDir::new(self.from.join(path))
            .follow_root_links(false)
            .into_iter();
        for entry in entries.filter_entry(|entry| !is_record(self.inside(entry.path()))) {
            self.cancel.check()?;
            let copied = entry.map_err(io::Error::from).and_then(|entry| {
                let target = self.to.join(self.inside(entry.path()));
                self.copy_entry(entry.path(), &entry.path().symlink_metadata()?, &target)
            });
            match copied {
                // A build in the user's checkout may delete a file while we are copying.
                Err(error)
                    if matches!(
                        error.kind(),
                        io::ErrorKind::AlreadyExists | io::ErrorKind::NotFound
                    ) => {}
                other => other.at("copy", &self.from.join(path))?,
            }
        }
        Ok(())
    }

    fn inside<'p>(&self, path: &'p Path) -> &'p Path {
        path.strip_prefix(self.from).unwrap_or(path)
    }

    /// Sockets, pipes and devices belong to running programs, and are passed over.
    fn copy_entry(&self, source: &Path, metadata: &Metadata, target: &Path) -> io::Result<()> {
        if metadata.is_dir() {
            fs::create_dir(target)?;
        } else if metadata.is_file() {
            copy_file(source, metadata, target)?;
        } else if metadata.is_symlink() {
            let destination = fs::read_link(source)?;
            // An absolute link into the original would lead the copy's user back there.
            match destination.strip_prefix(self.from) {
                Ok(inside) => symlink(self.to.join(inside), target)?,
                Err(_) => symlink(&destination, target)?,
            }
        }
        Ok(())
    }
}

/// The standard library makes a reflink where the file system can, and never a hard link.
/// The file keeps its time, by which build tools tell what is up to date.
fn copy_file(source: &Path, metadata: &Metadata, target: &Path) -> io::Result<()> {
    if target.symlink_metadata().is_ok() {
        return Ok(());
    }
    fs::copy(source, target)?;
    File::open(target)?.set_modified(metadata.modified()?)
}
