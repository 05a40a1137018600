//! The end of an attempt's transcript or output. However large the file, a bounded part of it is read.

use std::path::PathBuf;

use super::FoundTask;
use crate::model::error::Result;
use crate::model::spec::RunnerSpec;
use crate::model::text::strip_escapes;
use crate::runner::transcript::{Entry, Transcript};
use crate::store::files::Tail;

/// Most of a session is tool output and bookkeeping, of which little is shown.
const SESSION_WINDOW: u64 = 1 << 20;
const OUTPUT_WINDOW: u64 = 64 << 10;

pub struct LogTail {
    path: PathBuf,
    /// `None` for a command.
    runner: Option<RunnerSpec>,
    /// The offset that reading began at, and the reader.
    window: Option<(u64, Reader)>,
}

enum Reader {
    Session(Box<Transcript>),
    Output(Tail),
}

pub struct News {
    pub entries: Vec<Entry>,
    /// The window has moved on: `entries` replace all earlier ones, and do not begin at the beginning.
    pub skipped: bool,
}

impl LogTail {
    pub fn of(task: &FoundTask) -> Result<Self> {
        let (attempt, runner) = (task.attempt()?, task.record.spec.agent().map(|agent| agent.runner.clone()));
        let path = if runner.is_some() { attempt.session_path() } else { attempt.output_path() };
        Ok(Self { path, runner, window: None })
    }

    /// What is new since the last call. Once the task `has_ended`, an unfinished last line counts too.
    pub fn read(&mut self, has_ended: bool) -> News {
        let size = if self.runner.is_some() { SESSION_WINDOW } else { OUTPUT_WINDOW };
        let length = self.path.metadata().map_or(0, |metadata| metadata.len());
        self.window.take_if(|(start, _)| length.saturating_sub(*start) > 2 * size);
        let skipped = self.window.is_none() && length > size;
        let (_, reader) = self.window.get_or_insert_with(|| {
            let (path, start) = (self.path.clone(), length.saturating_sub(size));
            match &self.runner {
                Some(runner) => (start, Reader::Session(Box::new(Transcript::open(runner, path, start)))),
                None => (start, Reader::Output(Tail::new(path, start))),
            }
        });
        let mut entries = Vec::new();
        let output =
            |line: &[u8]| Entry::Output { text: String::from_utf8_lossy(&strip_escapes(line)).into() };
        match reader {
            Reader::Session(transcript) => _ = transcript.read(|entry| entries.push(entry)),
            Reader::Output(tail) if has_ended => tail.for_the_rest(|line| entries.push(output(line))),
            Reader::Output(tail) => tail.for_each_new_line(|line| entries.push(output(line))),
        }
        News { entries, skipped }
    }
}
