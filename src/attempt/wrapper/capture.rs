//! Keeps a command's output. Past the limit on results, it keeps the head and the tail.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::terminal::Sink;
use crate::model::error::{IoContext, Result};
use crate::model::limits;
use crate::store::files::{self, Durability};

const HALF: usize = limits::RESULT / 2;
/// The bytes that the tail gives up to the note which stands in for the middle.
const NOTE_ROOM: usize = 128;

/// A command's output on its way into a file.
pub struct Capture {
    path: PathBuf,
    /// The head goes to disk as it comes, so that it can be followed and survives a crash.
    file: File,
    written: usize,
    tail: VecDeque<u8>,
    dropped: usize,
    /// The first write that failed. It is reported at the end, so that the command can run on.
    fault: Option<io::Error>,
}

impl Capture {
    pub fn create(path: &Path) -> Result<Self> {
        files::write(path, b"", Durability::Cached)?;
        Ok(Self {
            path: path.to_owned(),
            file: files::open_for_append(path)?,
            written: 0,
            tail: VecDeque::new(),
            dropped: 0,
            fault: None,
        })
    }

    /// Whether the output was over the limit, so that its middle is missing.
    pub fn is_cut(&self) -> bool {
        self.dropped > 0
    }

    /// Completes the file, and returns all that is in it.
    pub fn finish(&mut self) -> Result<Vec<u8>> {
        if let Some(fault) = self.fault.take() {
            return Err(fault).at("write", &self.path);
        }
        let mut tail = Vec::from(std::mem::take(&mut self.tail));
        if self.dropped > 0 {
            let omitted = self.dropped + NOTE_ROOM;
            let limit = limits::size(limits::RESULT);
            let note = format!(
                "\n[… {omitted} bytes omitted: the output was over the limit of {limit} …]\n"
            );
            tail.splice(..NOTE_ROOM, note.into_bytes());
        }
        self.file.write_all(&tail).at("write", &self.path)?;
        Ok(files::read(&self.path)?.unwrap_or_default())
    }
}

impl Sink for Capture {
    fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let room_in_head = HALF - self.written;
        let (head, rest) = bytes.split_at(bytes.len().min(room_in_head));
        self.written += head.len();
        if let Err(fault) = self.file.write_all(head) {
            self.fault.get_or_insert(fault);
        }
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(HALF);
        self.tail.drain(..excess);
        self.dropped += excess;
        Vec::new()
    }
}
