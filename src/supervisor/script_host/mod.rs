//! Drives a run from its script, on a thread of its own: replays the journal, then carries out the script's calls and
//! journals each answer.

mod answers;
mod calls;
mod predecessor;
mod resolve;

use std::collections::BTreeSet;
use std::time::Duration;

use itertools::Itertools;
use serde_json::Value;

use self::answers::CallServer;
use self::calls::OpenCalls;
use super::driver::{DriverEnd, DriverRequest, RunLink};
use crate::model::error::{IoContext, Result};
use crate::model::text::quoted;
use crate::model::time::now;
use crate::script::{CallAnswer, Engine, Op, Turn};
use crate::store::files::{self, Durability, Journal, Tail};

/// As much as a main thread has. The engine's own limit on recursion counts on it.
const STACK: usize = 8 * 1024 * 1024;
/// How often the fate of a steering message is looked up while a script waits for it.
const STEER_POLL: Duration = Duration::from_millis(25);

/// A task as a script gives it.
type TaskCall = serde_json::Map<String, Value>;

/// The host's answer to a call: a value, or an error to be thrown in the script.
type CallReply = Result<Value, String>;

struct ScriptHost {
    engine: Engine,
    journal: Journal,
    calls: OpenCalls,
    server: CallServer,
    /// What the script returned, or why it failed, once it has ended.
    end: Option<Result<Option<Value>, String>>,
}

/// Starts the script of the run that `link` leads to.
pub fn start(link: RunLink) -> Result<()> {
    let supervisor = link.supervisor.clone();
    let drive = move || match drive(link) {
        Ok(Some(end)) => supervisor.send(DriverRequest::End(end)),
        Ok(None) => {}
        Err(error) => supervisor.send(DriverRequest::Fail(error)),
    };
    let thread = std::thread::Builder::new().stack_size(STACK).spawn(drive);
    thread.map(drop).during("start a thread")
}

/// Returns how the script ended, or `None` if the supervisor stopped it.
fn drive(link: RunLink) -> Result<Option<DriverEnd>> {
    let Some(script) = link.run.script.clone() else {
        return Ok(Some(DriverEnd::failed("this run has no script")));
    };
    let path = link.dir.script_path();
    let source = files::read_text(&path)?.ok_or_else(|| files::damaged(&path, "it is missing"))?;
    let supervisor = link.supervisor.clone();
    let on_stuck =
        move |error: String| supervisor.send(DriverRequest::End(DriverEnd::failed(error)));
    let (engine, first_turn) = match Engine::start(&script.name, &source, &link.run, on_stuck) {
        Ok(started) => started,
        Err(error) => return Ok(Some(DriverEnd::failed(error))),
    };
    let mut host = ScriptHost {
        engine,
        journal: Journal::open(link.dir.journal_path())?,
        calls: OpenCalls::default(),
        server: CallServer::new(link, script),
        end: None,
    };
    host.absorb(first_turn);
    host.replay();
    if host.end.is_none() {
        host.server.link.supervisor.send(DriverRequest::CaughtUp);
    }
    host.serve()
}

impl ScriptHost {
    /// Brings the script to where it was. No call is carried out here, so no effect is repeated.
    fn replay(&mut self) {
        let mut journal = Tail::new(self.server.link.dir.journal_path(), 0);
        journal.for_each_new_line(|line| {
            // A line that a crash tore was never delivered.
            if let Ok(answer) = serde_json::from_slice(line) {
                self.deliver(&answer);
            }
        });
    }

    fn serve(mut self) -> Result<Option<DriverEnd>> {
        let mut timeout = Duration::ZERO;
        loop {
            let Some(changed) = self.server.link.changed_tasks(timeout) else {
                return Ok(None);
            };
            for index in changed {
                self.calls.task_changed(&self.server.link.tasks()[index]);
            }
            if let Some((id, reply)) = self.next_reply()? {
                self.answer(id, reply)?;
                timeout = Duration::ZERO;
            } else if let Some(end) = self.end.take() {
                return Ok(Some(self.conclude(end)));
            } else if self.calls.is_empty() {
                let error = "the script waits for a promise that nothing will settle";
                return Ok(Some(DriverEnd::failed(error)));
            } else if self.server.awaits_delivery() {
                timeout = STEER_POLL;
            } else {
                timeout = Duration::MAX;
            }
        }
    }

    /// The first call that can be answered now: calls in the order they were made, then tasks in the order they settled.
    fn next_reply(&mut self) -> Result<Option<(u64, CallReply)>> {
        let has_ended = self.end.is_some();
        let mut last_tried = 0;
        while let Some((id, op)) = self.calls.next_to_try(last_tried) {
            last_tried = id;
            // A script need not wait for what it logs or stores, so those calls are carried out even after its end.
            let outlasts_script =
                matches!(op, Op::Log { .. } | Op::Emit { .. } | Op::SetState { .. });
            if has_ended && !outlasts_script {
                self.calls.set_aside(id);
            } else if let Op::Await { key } = op
                && let Some(task) = self.server.link.find(key)
            {
                self.calls.await_task(id, task);
            } else if let Some(reply) = self.server.carry_out(id, op)? {
                return Ok(Some((id, reply)));
            }
        }
        match self.calls.first_settled() {
            Some((id, index)) if !has_ended => {
                let task = &self.server.link.tasks()[index];
                Ok(Some((id, self.server.result_of(task))))
            }
            _ => Ok(None),
        }
    }

    fn answer(&mut self, id: u64, reply: CallReply) -> Result<()> {
        let (value, error) = match reply {
            Ok(value) => (value, None),
            Err(error) => (Value::Null, Some(error)),
        };
        let answer = CallAnswer {
            id,
            at: now(),
            value,
            error,
        };
        let durability = match self.calls.get(id) {
            // Nothing rests on a logged line, and the next synced answer takes it to the disk.
            Some(Op::Log { .. } | Op::Emit { .. }) => Durability::Cached,
            _ => Durability::Synced,
        };
        self.journal.append(&answer, durability)?;
        self.deliver(&answer);
        Ok(())
    }

    fn deliver(&mut self, answer: &CallAnswer) {
        match self.calls.close(answer) {
            Ok(true) if self.end.is_none() => self.absorb(self.engine.answer(answer)),
            Ok(_) => {}
            Err(over_limit) => self.end = Some(Err(over_limit)),
        }
    }

    fn absorb(&mut self, turn: Turn) {
        let opened = self.calls.open(turn.calls);
        self.end = match (turn.end, opened) {
            (Some(Err(error)), _) | (_, Err(error)) => Some(Err(error)),
            (end, Ok(())) => end,
        };
    }

    fn conclude(&self, end: Result<Option<Value>, String>) -> DriverEnd {
        let value = match end {
            Ok(value) => value,
            Err(error) => return DriverEnd::failed(error),
        };
        let mut unawaited: BTreeSet<&str> = self.calls.task_keys().into_iter().collect();
        for task in self.server.link.tasks() {
            if task.outcome().is_none() {
                unawaited.insert(&task.spec.name);
            }
        }
        if unawaited.is_empty() {
            return DriverEnd {
                value,
                ..DriverEnd::default()
            };
        }
        let names = unawaited.into_iter().map(quoted).join(", ");
        let error = format!(
            "the script ended with unawaited tasks, which were stopped: {names}; await or return every runs.run and runs.all"
        );
        DriverEnd {
            value,
            ..DriverEnd::failed(error)
        }
    }
}
