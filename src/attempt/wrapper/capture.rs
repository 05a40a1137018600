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
/// PaneSlot for the note that stands in for the middle.
const NOTE_ROOM: usize = 128;

pub struct Capture {
    path: PathBuf,
    /// The head goes to disk as it comes, so that it can be followed and survives a crash.
    file: File,
    written: usize,
    tail: VecDeque<u8>,
    dropped: usize,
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

    /// All that was kept.
    pub fn finish(&mut self) -> Result<Vec<u8>> {
        let mut rest = Vec::from(std::mem::take(&mut self.tail));
        if self.dropped > 0 {
            let (omitted, limit) = (self.dropped + NOTE_ROOM, limits::size(limits::RESULT));
            rest.splice(
                ..NOTE_ROOM,
                format!(
                    "\n[… {omitted} bytes omitted: the output was over the limit of {limit} …]\n"
                )
                .into_bytes(),
            );
        }
        self.fault
            .take()
            .map_or_else(|| self.file.write_all(&rest), Err)
            .at("write", &self.path)?;
        Ok(files::read(&self.path)?.unwrap_or_default())
    }
}

impl Sink for Capture {
    fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let (head, rest) = bytes.split_at(bytes.len().min(HALF - self.written));
        self.written += head.len();
        self.fault = self.fault.take().or(self.file.write_all(head).err());
        self.tail.extend(rest);
        let excess = self.tail.len().saturating_sub(HALF);
        self.tail.drain(..excess);
        self.dropped += excess;
        Vec::new()
    }
}
