//! The host's side of each call that a script can make.

use std::collections::btree_map::Entry;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Reply, Script};
use crate::model::attempt::Delivery;
use crate::model::error::Result;
use crate::model::event::EventKind;
use crate::model::limits;
use crate::model::mail::{Control, Message};
use crate::model::task::{TaskRecord, TaskStatus};
use crate::model::text::{clip, quoted};
use crate::model::time::Millis;
use crate::runner::{self, Feature};
use crate::script::Op;
use crate::store::{Missions, files, snapshot};
use crate::supervisor::Supervisor;

const LONGEST_LOG_LINE: usize = 16_000;

impl Supervisor {
    /// The first call that can be answered now: calls in the order they were made, then tasks in the order they settled.
    pub(super) fn next_reply(&mut self, script: &mut Script) -> Result<Option<(u64, Reply)>> {
        let has_ended = script.end.is_some();
        for (&id, op) in &script.pending {
            let reply = match op {
                Op::Log { text } => Some(
                    self.log
                        .record(
                            None,
                            EventKind::Log {
                                text: clip(text, LONGEST_LOG_LINE),
                            },
                        )
                        .map(|()| Ok(Value::Null))?,
                ),
                Op::Emit { value } => Some(
                    self.log
                        .record(
                            None,
                            EventKind::Emitted {
                                value: value.clone(),
                            },
                        )
                        .map(|()| Ok(Value::Null))?,
                ),
                Op::SetState { key, entry } => Some(self.with_mission(|missions, name| {
                    missions
                        .set(name, key, entry.get("value"), &self.run.id, id)
                        .map(|()| Value::Null)
                })?),
                _ if has_ended => None,
                Op::GetState { key } => Some(self.with_mission(|missions, name| {
                    Ok(missions
                        .load(name)?
                        .state
                        .get(key)
                        .map_or(json!({}), |value| json!({ "value": value })))
                })?),
                Op::Admit { tasks } => Some(
                    self.admit_from_script(tasks, script.predecessor.as_ref())?
                        .map(|()| Value::Null),
                ),
                Op::Status { key } => {
                    Some(self.task_by_key(key).map(|task| self.child_result(task)))
                }
                Op::Await { key } => self.task_by_key(key).err().map(Err),
                Op::Steer {
                    key,
                    text,
                    mode,
                    patience_ms,
                } => {
                    let message = Message {
                        id: format!("{}-{id}", self.run.id).into(),
                        mode: *mode,
                        text: text.clone(),
                    };
                    self.steer(
                        key,
                        message,
                        script.steers_due.entry(id),
                        Millis::from(*patience_ms).duration(),
                    )?
                }
            };
            if let Some(reply) = reply {
                return Ok(Some((id, reply)));
            }
        }
        let settled = script
            .pending
            .iter()
            .filter(|_| !has_ended)
            .filter_map(|(id, op)| {
                let Op::Await { key } = op else { return None };
                self.task_by_key(key)
                    .ok()
                    .and_then(|task| Some((task.settlement_number()?, *id, task)))
            });
        Ok(settled
            .min_by_key(|(number, ..)| *number)
            .map(|(_, id, task)| (id, Ok(self.child_result(task)))))
    }

    /// A fault of the disk stops the supervisor, to be resumed. Any other is the script's to hear of.
    fn with_mission(&self, work: impl FnOnce(&Missions, &str) -> Result<Value>) -> Result<Reply> {
        let Some(name) = &self.run.mission else {
            return Ok(Err("state needs a mission; run with --mission NAME".into()));
        };
        match work(&Missions::of(&self.dir.project()), name) {
            Err(error) if error.code.is_environmental() => Err(error),
            other => Ok(other.map_err(|error| error.message)),
        }
    }

    pub(super) fn task_by_key(&self, key: &str) -> Result<&TaskRecord, String> {
        let by_name = self.index_by_name.get(key).map(|index| &self.tasks[*index]);
        by_name
            .or_else(|| self.tasks.iter().find(|task| task.reference() == key))
            .ok_or_else(|| format!("no task has the key {}", quoted(key)))
    }

    fn child_result(&self, task: &TaskRecord) -> Value {
        let view = snapshot::task_view(&self.dir.task(task), task, true);
        let output = view
            .result_path
            .as_deref()
            .and_then(|path| files::read_text(path).ok().flatten());
        let mut result = json!({
            "key": view.name,
            "ok": view.status == TaskStatus::Completed,
            "status": view.status,
            "state": view.status,
            "summary": view.summary.unwrap_or_default(),
            "output": output.unwrap_or_default(),
            "structuredOutput": view.data,
            "error": view.error,
            "errorKind": view.error_kind,
            "runId": task.reference(),
            "outputReference": task.spec.output.clone().filter(|_| task.is_completed()).or(view.result_path),
            "branch": view.branch,
            "question": view.question,
            "progress": view.progress,
            "usage": view.usage,
        });
        result
            .as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|_, value| !value.is_null()));
        result
    }

    /// Sends the message once the task runs, and answers once its fate is known or `patience` is out.
    fn steer(
        &self,
        key: &str,
        message: Message,
        due: Entry<'_, u64, Instant>,
        patience: Duration,
    ) -> Result<Option<Reply>> {
        let receipt =
            |state: &str| Some(Ok(json!({ "key": key, "state": state, "status": state })));
        let task = match self.task_by_key(key) {
            Ok(_) if message.text.trim().is_empty() || message.text.len() > limits::PROMPT => {
                return Ok(Some(Err("the message is empty or too long".into())));
            }
            Ok(task) => task,
            Err(unknown) => return Ok(Some(Err(unknown))),
        };
        if !task
            .spec
            .agent()
            .is_some_and(|agent| runner::of(&agent.runner).supports(Feature::Steering))
        {
            return Ok(receipt("failed"));
        }
        let dir = self.dir.task(task);
        // An earlier supervisor may have sent it already, and died before it wrote that down.
        let known = dir
            .attempts()
            .iter()
            .flat_map(|attempt| attempt.state().messages)
            .find(|sent| sent.id == message.id);
        Ok(match (known.map(|sent| sent.delivery), due) {
            (Some(Delivery::Delivered), _) => receipt("delivered"),
            (Some(Delivery::Missed), _) => receipt("missed"),
            _ if task.outcome().is_some() => receipt("missed"),
            (_, Entry::Occupied(due)) => receipt("queued").filter(|_| *due.get() <= Instant::now()),
            (_, unsent) => {
                if task.is_running() {
                    dir.attempt(task.attempts)
                        .controls()
                        .post(&Control::Steer(message))?;
                    unsent.or_insert(Instant::now() + patience);
                }
                None
            }
        })
    }
}
