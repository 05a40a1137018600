//! The places from which Git takes programs to run, besides its own folder.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::{Git, records};
use crate::model::error::Result;

/// Where one checkout's hooks and further settings are. They need not exist.
pub struct SettingSources {
    pub hooks_folder: PathBuf,
    /// The files that `include.path` and `includeIf` name.
    pub included_files: Vec<PathBuf>,
}

impl Git {
    pub fn setting_sources(&self) -> Result<SettingSources> {
        let mut sources = SettingSources {
            hooks_folder: self.common_folder()?.join("hooks"),
            included_files: Vec::new(),
        };
        let keys = r"^(core\.hookspath|include\.path|includeif\..*\.path)$";
        let query = [
            "config",
            "-z",
            "--show-origin",
            "--type=path",
            "--get-regexp",
            keys,
        ];
        let listing = self.query(&query)?.unwrap_or_default();
        // Each setting is its origin, and then its key and value with a line break between them.
        for (origin, setting) in records(listing.as_bytes()).tuples() {
            let mut parts = setting.splitn(2, |byte| *byte == b'\n');
            let (Some(key), Some(value)) = (parts.next(), parts.next()) else {
                continue;
            };
            let value = Path::new(OsStr::from_bytes(value));
            if key == b"core.hookspath" {
                sources.hooks_folder = without_dots(&self.folder.join(value));
            } else if let Some(file) = origin.strip_prefix(b"file:") {
                let file = self.folder.join(OsStr::from_bytes(file));
                let included = file.with_file_name("").join(value);
                sources.included_files.push(without_dots(&included));
            }
        }
        Ok(sources)
    }
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == std::path::Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
