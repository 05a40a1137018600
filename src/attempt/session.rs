//! Follows an attempt's conversation. Agents that keep it in a place of their own have it copied into the records.

use std::io::Write;
use std::path::Path;

use crate::model::attempt::{AttemptSpec, AttemptState};
use crate::model::mail::AgentEvent;
use crate::model::spec::RunnerSpec;
use crate::model::time::Time;
use crate::runner::{self, transcript::Transcript};
use crate::store::AttemptDir;
use crate::store::files::{self, Tail};

pub struct SessionFollower {
    pub transcript: Transcript,
    dir: AttemptDir,
    runner: RunnerSpec,
    prepared_at: Time,
    /// How far the agent's own file has been copied, once that is known.
    copied: Option<Tail>,
    own_offset: u64,
}

impl SessionFollower {
    /// `None` for a command.
    pub fn of(dir: &AttemptDir, spec: &AttemptSpec) -> Option<Self> {
        let runner = spec.task.agent()?.runner.clone();
        let transcript = Transcript::open(&runner, dir.session_path(), spec.session_offset);
        Some(Self {
            transcript,
            dir: dir.clone(),
            runner,
            prepared_at: spec.prepared_at,
            copied: None,
            own_offset: spec.session_offset,
        })
    }

    /// Reads what is new, updates the usage in `state`, and returns what the lines tell that no hook does.
    pub fn catch_up(&mut self, state: &mut AttemptState) -> Vec<AgentEvent> {
        if let Some(original) = &state.transcript {
            // Best effort, and tried again: the original stays where it is.
            let _ = self.copy_from(original);
        }
        let signs = self.transcript.read(drop);
        state.usage = self.transcript.usage();
        signs
    }

    fn copy_from(&mut self, original: &Path) -> Option<()> {
        let (runner, mut lines) = (runner::of(&self.runner), Vec::new());
        let mut tail = self
            .copied
            .take()
            .unwrap_or_else(|| Tail::new(original.to_owned(), 0));
        let starts_over = tail.is_at_start();
        tail.for_each_new_line(|line| {
            lines.extend_from_slice(if runner.is_repeated(line, self.prepared_at) {
                &[]
            } else {
                line
            })
        });
        if !lines.is_empty() {
            let mut copy = files::open_for_append(&self.dir.session_path()).ok()?;
            // A wrapper before us may have copied some of it.
            if starts_over {
                copy.set_len(self.own_offset).ok()?;
            }
            copy.write_all(&lines).ok()?;
        }
        self.copied = Some(tail);
        Some(())
    }
}
