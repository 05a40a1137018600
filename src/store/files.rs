//! Private files that appear whole or not at all.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::OFlag;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::model::error::{Code, Error, IoContext, Result};
use crate::process::watch::is_hidden;

/// Whether a write must outlast a power cut.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Durability {
    /// On the disk before it has its name.
    Synced,
    /// For what can be derived again, or matters only while its writer lives.
    Cached,
}

/// Creates or replaces a file that only the user can read. A reader sees the old content or the new, never a part.
pub fn write(path: &Path, bytes: &[u8], durability: Durability) -> Result<()> {
    write_through_draft(path, bytes, durability).at("write", path)
}

fn write_through_draft(path: &Path, bytes: &[u8], durability: Durability) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut draft = tempfile::Builder::new()
        .prefix(".draft-")
        .tempfile_in(folder)?;
    draft.as_file_mut().write_all(bytes)?;
    if durability == Durability::Synced {
        draft.as_file().sync_all()?;
    }
    draft.persist(path)?;
    Ok(())
}

pub fn write_json(path: &Path, value: &impl Serialize, durability: Durability) -> Result<()> {
    let mut bytes = serde_json::to_vec_pretty(value).at("encode", path)?;
    bytes.push(b'\n');
    write(path, &bytes, durability)
}

/// `None` when there is no such file.
pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some).at("read", path),
    }
}

/// Reads a file that a confined child may have made. It follows no link and waits for no pipe.
/// `None` if the file is larger than `limit`.
pub fn read_plain(path: &Path, limit: usize) -> Result<Option<Vec<u8>>> {
    let file = open_ordinary(path, OFlag::O_NOFOLLOW).at("read", path)?;
    let mut bytes = Vec::new();
    let mut start = file.take(limit as u64 + 1);
    start.read_to_end(&mut bytes).at("read", path)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// Opens a file for reading, unless it is a pipe or a device, on which a read might never end.
fn open_ordinary(path: &Path, flags: OFlag) -> io::Result<File> {
    let flags = flags | OFlag::O_NONBLOCK;
    let file = File::options()
        .read(true)
        .custom_flags(flags.bits())
        .open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not an ordinary file"));
    }
    Ok(file)
}

/// Like [`read`]. Bytes that are not UTF-8 are replaced.
pub fn read_text(path: &Path) -> Result<Option<String>> {
    Ok(read(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

/// Like [`read`]. A file that does not parse is a damaged record.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let Some(bytes) = read(path)? else {
        return Ok(None);
    };
    let value = serde_json::from_slice(&bytes).map_err(|cause| damaged(path, cause))?;
    Ok(Some(value))
}

/// Like [`read_json`], for a record that must exist.
pub fn require_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    read_json(path)?.ok_or_else(|| damaged(path, "it is missing"))
}

/// The error for a record that is missing or makes no sense.
pub fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::DamagedRecord,
        format!("{} is damaged: {cause}", path.display()),
    )
    .hint("restore the file, or remove its run with `herdr-subagents cleanup --force RUN`")
}

pub fn copy_if_present(from: &Path, to: &Path) -> Result<()> {
    match read(from)? {
        Some(bytes) => write(to, &bytes, Durability::Synced),
        None => Ok(()),
    }
}

/// Copies a file, or a folder with all that it holds, into private files. A missing one is no error.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    if !from.is_dir() {
        return copy_if_present(from, to);
    }
    create_dir(to)?;
    for entry in fs::read_dir(from).at("list", from)? {
        let entry = entry.at("list", from)?;
        copy_tree(&entry.path(), &to.join(entry.file_name()))?;
    }
    Ok(())
}

/// Creates a folder that only the user can enter, and any missing above it.
pub fn create_dir(path: &Path) -> Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .at("create", path)
}

/// Removes a folder with all that it holds. A missing one is no error.
pub fn remove_dir(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other.at("remove", path),
    }
}

/// Creates an empty file, and says whether the caller was the first to.
pub fn create_new(path: &Path) -> Result<bool> {
    let created = OpenOptions::new()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path);
    match created {
        Ok(_) => Ok(true),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
        Err(error) => Err(error).at("create", path),
    }
}

pub fn open_for_append(path: &Path) -> Result<File> {
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
        .at("open", path)
}

/// The entries of a folder in name order, without drafts. A missing folder has none.
pub fn list(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.at("list", folder)?,
    };
    let mut paths: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| !is_hidden(path))
        .collect();
    paths.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(paths)
}

/// The path, if something is there.
pub fn existing(path: PathBuf) -> Option<PathBuf> {
    path.exists().then_some(path)
}

/// Follows a growing file line by line. A half-written last line waits for the next read.
#[derive(Debug, Clone)]
pub struct Tail {
    path: PathBuf,
    offset: u64,
}

impl Tail {
    /// Starts `offset` bytes into the file, which need not exist yet.
    pub fn new(path: PathBuf, offset: u64) -> Self {
        Self { path, offset }
    }

    pub fn is_at_start(&self) -> bool {
        self.offset == 0
    }

    /// Calls `each` with every whole line that was added since the last read, its line break included.
    pub fn for_each_new_line(&mut self, each: impl FnMut(&[u8])) {
        self.read_lines(false, each);
    }

    /// For a file that will not grow again, whose last line may have no end.
    pub fn for_the_rest(&mut self, each: impl FnMut(&[u8])) {
        self.read_lines(true, each);
    }

    fn read_lines(&mut self, unfinished_too: bool, mut each: impl FnMut(&[u8])) {
        let Ok(mut reader) = open_ordinary(&self.path, OFlag::empty()).map(BufReader::new) else {
            return;
        };
        if reader.seek(SeekFrom::Start(self.offset)).is_err() {
            return;
        }
        let mut line = Vec::new();
        while let Ok(1..) = reader.read_until(b'\n', &mut line) {
            if !unfinished_too && !line.ends_with(b"\n") {
                return;
            }
            self.offset += line.len() as u64;
            each(&line);
            line.clear();
        }
    }

    /// The new lines that parse; a line torn by a crash is passed over.
    pub fn new_records<T: DeserializeOwned>(&mut self) -> Vec<T> {
        let mut records = Vec::new();
        self.for_each_new_line(|line| {
            if let Ok(record) = serde_json::from_slice(line) {
                records.push(record);
            }
        });
        records
    }
}

/// A JSON Lines file that one process appends to.
#[derive(Debug)]
pub struct Journal {
    path: PathBuf,
    file: File,
}

impl Journal {
    pub fn open(path: PathBuf) -> Result<Self> {
        let mut file = open_for_append(&path)?;
        // A crash may have torn the last line; ours must not be joined to it.
        if ends_in_mid_line(&path).at("read", &path)? {
            file.write_all(b"\n").at("write", &path)?;
        }
        Ok(Self { path, file })
    }

    pub fn append(&mut self, record: &impl Serialize, durability: Durability) -> Result<()> {
        let mut line = serde_json::to_vec(record).at("encode", &self.path)?;
        line.push(b'\n');
        self.file.write_all(&line).at("write", &self.path)?;
        if durability == Durability::Synced {
            self.file.sync_data().at("write", &self.path)?;
        }
        Ok(())
    }
}

fn ends_in_mid_line(path: &Path) -> io::Result<bool> {
    let file = File::open(path)?;
    let Some(last_position) = file.metadata()?.len().checked_sub(1) else {
        return Ok(false);
    };
    let mut last = [0];
    file.read_exact_at(&mut last, last_position)?;
    Ok(last != *b"\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_line_is_passed_over_and_spoils_no_later_one() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal.jsonl");
        fs::write(&path, "[1]\n[2").unwrap();
        let mut tail = Tail::new(path.clone(), 0);
        assert_eq!(tail.new_records::<[u32; 1]>(), [[1]]);
        let mut journal = Journal::open(path).unwrap();
        journal.append(&[3], Durability::Cached).unwrap();
        assert_eq!(tail.new_records::<[u32; 1]>(), [[3]]);
    }
}
