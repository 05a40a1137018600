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
struct LogFile {
    path: PathBuf,
    /// The runner whose session it is, or `None` for plain output.
    runner: Option<RunnerSpec>,
}

/// Reads a [`LogFile`] a line at a time.
enum LogReader {
    Session(Box<Transcript>),
    Output(Tail),
}

impl LogFile {
    fn of(task: &TaskSpec, attempt: &AttemptDir) -> Self {
        match task.agent() {
            Some(agent) if runner::of(&agent.runner).style() != Style::OneShot => Self {
                path: attempt.session_path(),
                runner: Some(agent.runner.clone()),
            },
            _ => Self {
                path: attempt.output_path(),
                runner: None,
            },
        }
    }

    fn reader(&self, offset: u64) -> LogReader {
        let path = self.path.clone();
        match &self.runner {
            Some(runner) => LogReader::Session(Box::new(Transcript::open(runner, path, offset))),
            None => LogReader::Output(Tail::new(path, offset)),
        }
    }
}

impl LogReader {
    /// Passes on each entry that is new since the last call. Once the attempt `has_ended`, an unfinished last
    /// line counts too.
    fn read(&mut self, has_ended: bool, mut each: impl FnMut(Entry)) {
        match self {
            Self::Session(transcript) => {
                transcript.read(each);
            }
            Self::Output(tail) if has_ended => tail.for_the_rest(|line| each(output_entry(line))),
            Self::Output(tail) => tail.for_each_new_line(|line| each(output_entry(line))),
        }
    }
}

fn output_entry(line: &[u8]) -> Entry {
    let plain = strip_escapes(line);
    let text = String::from_utf8_lossy(&plain).trim_end().to_owned();
    Entry::Output { text }
}

/// A task's whole log, followed from one attempt to the next.
///
/// It holds one line of the file at a time, so its memory depends on the longest line and not on the file's size.
pub struct TaskLog {
    dir: TaskDir,
    /// The number of the attempt that `reader` reads.
    attempt: u32,
    reader: Option<LogReader>,
}

impl TaskLog {
    pub fn of(dir: TaskDir) -> Self {
        Self {
            dir,
            attempt: 0,
            reader: None,
        }
    }

    /// Passes on each entry that is new since the last call, and returns true if no more will come.
    /// If it fails, it does so before the first entry.
    pub fn read(&mut self, mut each: impl FnMut(Entry)) -> Result<bool> {
        let task = self.dir.load()?;
        let latest = self.dir.attempt(task.attempts);
        let has_ended =
            task.outcome().is_some() || (!self.dir.run().is_supervised() && !latest.has_wrapper());
        if self.attempt != task.attempts {
            let mut offset = 0;
            if let Some(earlier) = &mut self.reader {
                earlier.read(true, &mut each);
                // A continued session begins with what has been shown already.
                offset = latest.spec().map_or(0, |spec| spec.session_offset);
            }
            self.attempt = task.attempts;
            self.reader = Some(LogFile::of(&task.spec, &latest).reader(offset));
        }
        if let Some(reader) = &mut self.reader {
            reader.read(has_ended, each);
        }
        Ok(has_ended)
    }
}

/// The end of the log of a task's latest attempt. However large the file, a bounded part of it is read.
pub struct LogTail {
    file: LogFile,
    /// The offset at which `reader` began.
    start: u64,
    reader: Option<LogReader>,
}

/// What [`LogTail::read`] found.
pub struct LogUpdate {
    pub entries: Vec<Entry>,
    /// True if a part of the file was passed over. Then `entries` replace all earlier ones.
    pub skipped: bool,
}

impl LogTail {
    pub fn of(task: &FoundTask) -> Result<Self> {
        Ok(Self {
            file: LogFile::of(&task.record.spec, &task.attempt()?),
            start: 0,
            reader: None,
        })
    }

    /// Reads what is new since the last call. Once the attempt `has_ended`, an unfinished last line counts too.
    pub fn read(&mut self, has_ended: bool) -> LogUpdate {
        let window = match self.file.runner {
            Some(_) => SESSION_WINDOW,
            None => OUTPUT_WINDOW,
        };
        let length = self.file.path.metadata().map_or(0, |file| file.len());
        // Reading starts afresh near the end once two windows have built up, so that the caller's copy stays bounded.
        let starts_afresh = self.reader.is_none() || length.saturating_sub(self.start) > 2 * window;
        if starts_afresh {
            self.start = length.saturating_sub(window);
            self.reader = Some(self.file.reader(self.start));
        }
        let mut entries = Vec::new();
        if let Some(reader) = &mut self.reader {
            reader.read(has_ended, |entry| entries.push(entry));
        }
        LogUpdate {
            entries,
            skipped: starts_afresh && self.start > 0,
        }
    }
}
