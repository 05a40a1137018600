//! Drives a run's script: replays its journal, then carries out its calls and journals each answer.

mod admission;
mod answers;
mod predecessor;

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::Value;

use self::predecessor::Predecessor;
use super::{Event, Supervisor};
use crate::model::attempt::StopCause;
use crate::model::error::Result;
use crate::model::text::quoted;
use crate::model::time::now;
use crate::scheduler::SchedulerEvent;
use crate::script::{CallAnswer, Engine, Op, Turn};
use crate::store::files::{self, Durability, Journal, Tail};

/// Bounds the journal of a script that loops over cheap calls.
const MOST_CALLS: u64 = 100_000;

pub struct Script {
    engine: Engine,
    journal: Journal,
    predecessor: Option<Predecessor>,
    /// The calls that have no answer yet, by id.
    pending: BTreeMap<u64, Op>,
    /// When to stop waiting for each message that has been sent.
    steers_due: BTreeMap<u64, Instant>,
    end: Option<Result<Option<Value>, String>>,
}

/// A task as a script gives it.
type Fields = serde_json::Map<String, Value>;

/// The host's word on a call: a value, or an error to be thrown in the script.
type Reply = Result<Value, String>;

impl Script {
    pub fn next_deadline(&self) -> Option<Instant> {
        self.steers_due.values().min().copied()
    }

    fn absorb(&mut self, turn: Turn) {
        self.pending
            .extend(turn.calls.into_iter().map(|call| (call.id, call.op)));
        let too_many = self
            .pending
            .keys()
            .next_back()
            .is_some_and(|id| *id > MOST_CALLS);
        if too_many {
            self.pending.clear();
        }
        self.end =
            turn.end.or(too_many
                .then(|| Err("the script made more than the limit of 100,000 calls".into())));
    }

    fn deliver(&mut self, answer: &CallAnswer) {
        self.steers_due.remove(&answer.id);
        if self.pending.remove(&answer.id).is_some() && self.end.is_none() {
            self.absorb(self.engine.answer(answer));
        }
    }
}

impl Supervisor {
    /// Brings the script to where it was. No call is carried out here, so no effect is repeated.
    pub(super) fn replay_script(&mut self, name: &str) -> Result<()> {
        let source = files::read_text(&self.dir.script_path())?
            .ok_or_else(|| files::damaged(&self.dir.script_path(), "it is missing"))?;
        let (engine, first_turn) = match Engine::start(name, &source, &self.run) {
            Ok(started) => started,
            Err(error) => return self.end_script(Err(error)),
        };
        let journal = Journal::open(self.dir.journal_path())?;
        let script = self.script.insert(Script {
            engine,
            journal,
            predecessor: Predecessor::of(&self.dir, &self.run),
            pending: BTreeMap::new(),
            steers_due: BTreeMap::new(),
            end: None,
        });
        script.absorb(first_turn);
        Tail::new(self.dir.journal_path(), 0).for_each_new_line(|line| {
            serde_json::from_slice(line)
                .iter()
                .for_each(|answer| script.deliver(answer))
        });
        Ok(())
    }

    /// Answers one call at most, so that a busy script cannot keep the supervisor from its other work.
    pub(super) fn drive_script(&mut self) -> Result<()> {
        let Some(mut script) = self.script.take() else {
            return Ok(());
        };
        let answered = self.next_reply(&mut script)?;
        if let Some((id, reply)) = &answered {
            let answer = CallAnswer {
                id: *id,
                at: now(),
                value: reply.clone().unwrap_or_default(),
                error: reply.clone().err(),
            };
            // Nothing rests on a logged line, and the next synced answer takes it to the disk.
            let is_output = matches!(
                script.pending.get(id),
                Some(Op::Log { .. } | Op::Emit { .. })
            );
            script.journal.append(
                &answer,
                if is_output {
                    Durability::Cached
                } else {
                    Durability::Synced
                },
            )?;
            script.deliver(&answer);
            let _ = self.sender.send(Event::ScriptMoved);
        } else if let Some(end) = script.end.take() {
            let end = end.and_then(|value| self.check_all_awaited(&script, value));
            return self.end_script(end);
        } else if script.pending.is_empty() {
            return self.end_script(Err(
                "the script waits for a promise that nothing will settle".into(),
            ));
        }
        self.script = Some(script);
        Ok(())
    }

    fn check_all_awaited(
        &mut self,
        script: &Script,
        value: Option<Value>,
    ) -> Result<Option<Value>, String> {
        let keys = script.pending.values().flat_map(|op| match op {
            Op::Admit { tasks } => tasks
                .iter()
                .filter_map(|task| task.get("key")?.as_str())
                .collect(),
            Op::Await { key } => vec![key.as_str()],
            _ => Vec::new(),
        });
        let unsettled = self
            .tasks
            .iter()
            .filter(|task| task.outcome().is_none())
            .map(|task| task.spec.name.as_str());
        let unawaited: std::collections::BTreeSet<String> =
            keys.chain(unsettled).map(quoted).collect();
        if unawaited.is_empty() {
            return Ok(value);
        }
        self.run.value = value;
        let names = unawaited.into_iter().collect::<Vec<_>>().join(", ");
        Err(format!(
            "the script ended with unawaited tasks, which were stopped: {names}; await or return every runs.run and runs.all"
        ))
    }

    /// Closes the run to more tasks. Those still live have nobody left to read their results.
    pub(super) fn end_script(&mut self, end: Result<Option<Value>, String>) -> Result<()> {
        self.script = None;
        match end {
            Ok(value) => self.run.value = value,
            Err(error) => self.run.error = Some(error),
        }
        self.pending_events.extend([
            SchedulerEvent::StopRun(StopCause::ScriptEnded),
            SchedulerEvent::Close,
        ]);
        self.dir.save(&self.run)
    }
}
