//! Sends files in pieces, and writes those that arrive into one folder and nowhere else.

use std::collections::HashMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};

use nix::fcntl::OFlag;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::channel::Channel;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::limits;
use crate::model::text::quoted;
use crate::store::files;

const PIECE: u64 = 128 * 1024;
/// The most that the files of one stream may hold together.
const MOST_BYTES: usize = 4096 * 1024 * 1024;
const MOST_FILES: usize = limits::DOCUMENTS + 100;

/// Says where the bytes of a message belong.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct FilePiece {
    pub name: PathBuf,
    pub offset: u64,
    /// The size of the whole file, by which a copy that is too long is cut.
    pub size: u64,
}

/// Sends files over one stream, and of a file that was sent before only what is new.
pub struct FileSender {
    channel: Channel,
    /// For each name, the inode that was sent and how much of it.
    sent: HashMap<PathBuf, (u64, u64)>,
}

impl FileSender {
    pub fn new(channel: &Channel) -> Self {
        Self {
            channel: channel.clone(),
            sent: HashMap::new(),
        }
    }

    /// Sends the file at `path` as `name`, in messages of the type `M`. What is no ordinary file is left out.
    pub fn send<M: From<FilePiece> + Serialize>(&mut self, name: &Path, path: &Path) -> Result<()> {
        if !path.is_file() || name.to_str().is_none() {
            return Ok(());
        }
        let mut file = File::open(path).at("read", path)?;
        let metadata = file.metadata().at("read", path)?;
        let size = metadata.len();
        let mut offset = match self.sent.get(name) {
            Some(&(inode, sent)) if inode == metadata.ino() && sent == size => return Ok(()),
            Some(&(inode, sent)) if inode == metadata.ino() && sent < size => sent,
            _ => 0,
        };
        file.seek(SeekFrom::Start(offset)).at("read", path)?;
        loop {
            let mut bytes = Vec::new();
            let mut next = (&file).take(PIECE.min(size - offset));
            next.read_to_end(&mut bytes).at("read", path)?;
            let name = name.to_owned();
            let piece = FilePiece { name, offset, size };
            self.channel.send_with(&M::from(piece), &bytes)?;
            offset += bytes.len() as u64;
            if offset == size || bytes.is_empty() {
                break;
            }
        }
        self.sent.insert(name.to_owned(), (metadata.ino(), offset));
        Ok(())
    }

    /// Like [`Self::send`], for a file or for all the files below a folder. It follows no link below that folder.
    pub fn send_tree<M: From<FilePiece> + Serialize>(
        &mut self,
        name: &Path,
        path: &Path,
    ) -> Result<()> {
        if !path.is_dir() {
            return self.send::<M>(name, path);
        }
        for entry in WalkDir::new(path).into_iter().flatten() {
            if entry.file_type().is_file()
                && let Ok(inside) = entry.path().strip_prefix(path)
            {
                self.send::<M>(&name.join(inside), entry.path())?;
            }
        }
        Ok(())
    }

    /// Has every file sent whole again, since one may have been rewritten in place.
    pub fn start_over(&mut self) {
        self.sent.clear();
    }
}

/// Writes the pieces of one stream. It makes only ordinary files, so no later piece can be led through a link.
pub struct FileReceiver {
    folder: PathBuf,
    is_expected: fn(&Path) -> bool,
    /// How far each file has been written.
    lengths: HashMap<PathBuf, u64>,
    total: u64,
}

impl FileReceiver {
    pub fn new(folder: &Path, is_expected: fn(&Path) -> bool) -> Self {
        Self {
            folder: folder.to_owned(),
            is_expected,
            lengths: HashMap::new(),
            total: 0,
        }
    }

    /// A piece that may not be written is an error with [`Code::InvalidReport`].
    pub fn write(&mut self, piece: &FilePiece, bytes: &[u8]) -> Result<()> {
        self.count(piece, bytes.len() as u64).map_err(|fault| {
            let name = quoted(&piece.name.to_string_lossy());
            let message = format!("the file {name} was not taken, because {fault}");
            Error::new(Code::InvalidReport, message)
        })?;
        let path = self.folder.join(&piece.name);
        if let Some(parent) = path.parent() {
            files::create_dir(parent)?;
        }
        let file = File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .mode(0o600)
            .custom_flags(OFlag::O_NOFOLLOW.bits())
            .open(&path)
            .at("write", &path)?;
        file.write_all_at(bytes, piece.offset).at("write", &path)?;
        if file.metadata().at("write", &path)?.len() > piece.size {
            file.set_len(piece.size).at("write", &path)?;
        }
        Ok(())
    }

    /// Takes the piece into the account of what has come, or says what is wrong with it.
    fn count(&mut self, piece: &FilePiece, length: u64) -> Result<(), String> {
        if !stays_inside(&piece.name) || !(self.is_expected)(&piece.name) {
            return Err("no such file is expected".into());
        }
        let written = self.lengths.get(&piece.name).copied();
        if piece.offset > written.unwrap_or(0) {
            return Err("a part of it is missing".into());
        }
        let grown = (piece.offset + length).saturating_sub(written.unwrap_or(0));
        if self.total + grown > MOST_BYTES as u64 || piece.size > MOST_BYTES as u64 {
            let limit = limits::size(MOST_BYTES);
            return Err(format!("the files are over the limit of {limit}"));
        }
        if written.is_none() && self.lengths.len() >= MOST_FILES {
            return Err(format!("there are over {MOST_FILES} files"));
        }
        self.total += grown;
        *self.lengths.entry(piece.name.clone()).or_default() += grown;
        Ok(())
    }

    /// Makes sure that all which has come outlasts a power cut, since the sender may then delete its own.
    pub fn sync(&self) -> Result<()> {
        for name in self.lengths.keys() {
            let path = self.folder.join(name);
            if let Ok(file) = File::open(&path) {
                file.sync_all().at("write", &path)?;
            }
        }
        Ok(())
    }
}

/// Whether `name`, joined to a folder, names something below that folder.
pub fn stays_inside(name: &Path) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(_));
    !name.as_os_str().is_empty() && name.components().all(is_plain)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::net::UnixStream;

    use super::*;

    fn piece(name: &str, offset: u64, size: u64) -> FilePiece {
        let name = name.into();
        FilePiece { name, offset, size }
    }

    #[test]
    fn a_growing_file_is_sent_once_and_a_replaced_one_anew() {
        let from = tempfile::tempdir().unwrap();
        let to = tempfile::tempdir().unwrap();
        let (one, other) = UnixStream::pair().unwrap();
        let mut sender = FileSender::new(&Channel::new(one));
        let arriving = Channel::new(other);
        let mut receiver = FileReceiver::new(to.path(), |_| true);
        let log = from.path().join("log");
        let mut carry = || {
            sender.send::<FilePiece>(Path::new("log"), &log).unwrap();
            let (piece, bytes) = arriving.receive::<FilePiece>().unwrap();
            receiver.write(&piece, &bytes).unwrap();
            let copy = fs::read_to_string(to.path().join("log")).unwrap();
            (String::from_utf8(bytes).unwrap(), copy)
        };

        fs::write(&log, "one").unwrap();
        assert_eq!(carry(), ("one".into(), "one".into()));
        fs::write(&log, "one two").unwrap();
        assert_eq!(carry(), (" two".into(), "one two".into()));
        files::write(&log, b"new", files::Durability::Cached).unwrap();
        assert_eq!(carry(), ("new".into(), "new".into()));
    }

    #[test]
    fn no_name_offset_or_size_writes_outside_the_folder_or_past_the_limit() {
        let parent = tempfile::tempdir().unwrap();
        let folder = parent.path().join("attempt");
        let outside = parent.path().join("outside");
        let mut receiver = FileReceiver::new(&folder, |name| !name.ends_with("attempt.json"));
        for bad in [
            piece("../outside", 0, 1),
            piece("documents/../../outside", 0, 1),
            piece(outside.to_str().unwrap(), 0, 1),
            piece("", 0, 1),
            piece("attempt.json", 0, 1),
            piece("sparse", 1 << 30, 1 << 31),
            piece("huge", 0, u64::MAX),
        ] {
            let error = receiver.write(&bad, b"x").unwrap_err();
            assert_eq!(error.code, Code::InvalidReport, "{bad:?}");
        }
        assert_eq!(fs::read_dir(parent.path()).unwrap().count(), 0);
    }
}
