//! Follows an attempt's conversation. Agents that keep it in a place of their own have it copied into the records.

use std::io::Write;
use std::path::Path;

use crate::model::attempt::{AttemptSpec, AttemptState};
use crate::model::error::{IoContext, Result};
use crate::model::mail::AgentEvent;
use crate::model::spec::RunnerSpec;
use crate::model::time::Time;
use crate::model::usage::Usage;
use crate::runner::{self, transcript::Transcript};
use crate::store::AttemptDir;
use crate::store::files::{self, Tail};

/// Reads an attempt's `session.jsonl` as it grows.
pub struct SessionFollower {
    pub transcript: Transcript,
    /// Those of the agent's own subagents, in the order of the state's list. They are read for their tokens.
    subagents: Vec<Transcript>,
    dir: AttemptDir,
    runner: RunnerSpec,
    prepared_at: Time,
    /// How far the agent's own file has been copied, once that is known.
    copied: Option<Tail>,
    /// Where this attempt's part of the session file begins.
    own_offset: u64,
}

impl SessionFollower {
    /// `None` for a command.
    pub fn of(dir: &AttemptDir, spec: &AttemptSpec) -> Option<Self> {
        let runner = spec.task.agent()?.runner.clone();
        let transcript = Transcript::open(&runner, dir.session_path(), spec.session_offset);
        Some(Self {
            transcript,
            subagents: Vec::new(),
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
        let mut events = self.transcript.read(drop);
        state.usage = self.transcript.usage();
        events.extend(self.read_subagents(state));
        state.usage = Usage::total([state.usage, state.review_usage]);
        events
    }

    /// Adds the subagents' tokens to `state`, and returns the ends of their tool calls. The cost stays as it is: an
    /// agent that tells its cost includes its subagents in it.
    fn read_subagents(&mut self, state: &mut AttemptState) -> Vec<AgentEvent> {
        let mut events = Vec::new();
        for path in state.subagent_transcripts.iter().skip(self.subagents.len()) {
            self.subagents
                .push(Transcript::open(&self.runner, path.clone(), 0));
        }
        for subagent in &mut self.subagents {
            events.extend(subagent.read(drop));
            if let Some(total) = &mut state.usage
                && let Some(part) = subagent.usage()
            {
                total.input_tokens = total.input_tokens.saturating_add(part.input_tokens);
                total.output_tokens = total.output_tokens.saturating_add(part.output_tokens);
            }
        }
        events.retain(|event| matches!(event, AgentEvent::ToolEnded { .. }));
        events
    }

    /// Appends the new lines of `original` to the records. After a failure, the next call starts over.
    fn copy_from(&mut self, original: &Path) -> Result<()> {
        let mut tail = match self.copied.take() {
            Some(tail) => tail,
            None => Tail::new(original.to_owned(), 0),
        };
        let starts_over = tail.is_at_start();
        let runner = runner::of(&self.runner);
        let mut new_lines = Vec::new();
        tail.for_each_new_line(|line| {
            if !runner.is_repeated(line, self.prepared_at) {
                new_lines.extend_from_slice(line);
            }
        });
        if !new_lines.is_empty() {
            let path = self.dir.session_path();
            let mut copy = files::open_for_append(&path)?;
            if starts_over {
                // A wrapper before us may have copied some of it.
                copy.set_len(self.own_offset).at("write", &path)?;
            }
            copy.write_all(&new_lines).at("write", &path)?;
        }
        self.copied = Some(tail);
        Ok(())
    }
}
