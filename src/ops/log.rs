//! What a child did: an agent's transcript, or a command's output.

use std::path::PathBuf;

use super::FoundTask;
use crate::model::error::Result;
use crate::model::spec::{RunnerSpec, TaskSpec};
use crate::model::text::strip_escapes;
use crate::runner::transcript::{Entry, Transcript};
use crate::runner::{self, Style};
use crate::store::files::Tail;
use crate::store::{AttemptDir, TaskDir};

/// Most of a session is tool output and bookkeeping, of which little is shown.
const SESSION_WINDOW: u64 = 1 << 20;
const OUTPUT_WINDOW: u64 = 64 << 10;

/// The file that tells what one attempt did.
struct Origin {
    path: PathBuf,
    /// `None` for plain output.
    runner: Option<RunnerSpec>,
}

enum Reader {
    Session(Box<Transcript>),
    Output(Tail),
}

impl Origin {
    fn of(task: &TaskSpec, attempt: &AttemptDir) -> Self {
        let runner = task
            .agent()
            .map(|agent| agent.runner.clone())
            .filter(|runner| runner::of(runner).style() != Style::OneShot);
        Self {
            path: if runner.is_some() {
                attempt.session_path()
            } else {
                attempt.output_path()
            },
            runner,
        }
    }

    fn reader(&self, offset: u64) -> Reader {
        match &self.runner {
            Some(runner) => Reader::Session(Box::new(Transcript::open(
                runner,
                self.path.clone(),
                offset,
            ))),
            None => Reader::Output(Tail::new(self.path.clone(), offset)),
        }
    }
}

impl Reader {
    /// What is new since the last call. Once the attempt `has_ended`, an unfinished last line counts too.
    fn read(&mut self, has_ended: bool) -> Vec<Entry> {
        let mut entries = Vec::new();
        let output = |line: &[u8]| Entry::Output {
            text: String::from_utf8_lossy(&strip_escapes(line))
                .trim_end()
                .into(),
        };
        match self {
            Self::Session(transcript) => _ = transcript.read(|entry| entries.push(entry)),
            Self::Output(tail) if has_ended => tail.for_the_rest(|line| entries.push(output(line))),
            Self::Output(tail) => tail.for_each_new_line(|line| entries.push(output(line))),
        }
        entries
    }
}

/// All of it, followed from one attempt to the next.
pub struct Log {
    dir: TaskDir,
    attempt: u32,
    reader: Option<Reader>,
}

impl Log {
    pub fn of(dir: TaskDir) -> Self {
        Self {
            dir,
            attempt: 0,
            reader: None,
        }
    }

    /// What is new since the last call, and whether nothing more will come.
    pub fn read(&mut self) -> Result<(Vec<Entry>, bool)> {
        let task = self.dir.load()?;
        let latest = self.dir.attempt(task.attempts);
        let is_last =
            task.outcome().is_some() || !self.dir.run().is_supervised() && !latest.has_wrapper();
        let mut entries = Vec::new();
        if std::mem::replace(&mut self.attempt, task.attempts) != task.attempts {
            // A continued session begins with what has been shown already.
            let shown = self
                .reader
                .as_ref()
                .and_then(|_| latest.spec().ok())
                .map_or(0, |spec| spec.session_offset);
            let earlier = self
                .reader
                .replace(Origin::of(&task.spec, &latest).reader(shown));
            entries.extend(earlier.into_iter().flat_map(|mut reader| reader.read(true)));
        }
        entries.extend(
            self.reader
                .iter_mut()
                .flat_map(|reader| reader.read(is_last)),
        );
        Ok((entries, is_last))
    }
}

/// The end of the latest attempt's. However large the file, a bounded part of it is read.
pub struct LogTail {
    origin: Origin,
    /// The offset that reading began at, and the reader.
    window: Option<(u64, Reader)>,
}

pub struct News {
    pub entries: Vec<Entry>,
    /// The window has moved on: `entries` replace all earlier ones, and do not begin at the beginning.
    pub skipped: bool,
}

impl LogTail {
    pub fn of(task: &FoundTask) -> Result<Self> {
        Ok(Self {
            origin: Origin::of(&task.record.spec, &task.attempt()?),
            window: None,
        })
    }

    pub fn read(&mut self, has_ended: bool) -> News {
        let size = if self.origin.runner.is_some() {
            SESSION_WINDOW
        } else {
            OUTPUT_WINDOW
        };
        let length = self
            .origin
            .path
            .metadata()
            .map_or(0, |metadata| metadata.len());
        self.window
            .take_if(|(start, _)| length.saturating_sub(*start) > 2 * size);
        let (skipped, start) = (
            self.window.is_none() && length > size,
            length.saturating_sub(size),
        );
        let (_, reader) = self
            .window
            .get_or_insert_with(|| (start, self.origin.reader(start)));
        News {
            entries: reader.read(has_ended),
            skipped,
        }
    }
}
