//! The host's side of each call that a script can make.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::resolve::{self, BatchResolver};
use super::{CallReply, TaskCall};
use crate::model::attempt::Delivery;
use crate::model::error::{Code, Result};
use crate::model::event::EventKind;
use crate::model::limits;
use crate::model::mail::{Control, Message};
use crate::model::output;
use crate::model::run::ScriptRecord;
use crate::model::spec::CommandLine;
use crate::model::task::{TaskRecord, TaskStatus};
use crate::model::text::{clip, quoted};
use crate::model::time::Millis;
use crate::policy::authority;
use crate::runner::{self, Feature};
use crate::script::{Op, ScriptQuestion};
use crate::store::{Missions, files, snapshot};
use crate::supervisor::admission::TaskOrigin;
use crate::supervisor::driver::RunLink;

const LONGEST_LOG_LINE: usize = 16_000;

/// Carries out calls. An `Err` from its methods is a fault of the disk, which stops the supervisor so that the run can
/// be resumed. Whatever else goes wrong is in the [`CallReply`], for the script to hear of.
pub struct CallServer {
    pub link: RunLink,
    origin: TaskOrigin,
    /// The only commands that the script may run, if it lists them.
    listed_commands: Option<Vec<CommandLine>>,
    resolver: BatchResolver,
    /// For each call whose message has been sent: when to stop waiting for it to be read.
    steers_due: HashMap<u64, Instant>,
}

impl CallServer {
    pub fn new(link: RunLink, script: ScriptRecord) -> Self {
        Self {
            origin: if script.trusted {
                TaskOrigin::User
            } else {
                TaskOrigin::Agent
            },
            listed_commands: script.commands.clone(),
            resolver: BatchResolver::new(&link, script),
            steers_due: HashMap::new(),
            link,
        }
    }

    /// Whether a call waits for a message to be read, of which the supervisor tells nothing.
    pub fn awaits_delivery(&self) -> bool {
        !self.steers_due.is_empty()
    }

    /// `None` if the call cannot be answered yet.
    pub fn carry_out(&mut self, id: u64, op: &Op) -> Result<Option<CallReply>> {
        let reply = match op {
            Op::Log { text } => self.record(EventKind::Log {
                text: clip(text, LONGEST_LOG_LINE),
            })?,
            Op::Emit { value } => self.record(EventKind::Emitted {
                value: value.clone(),
            })?,
            Op::SetState { key, entry } => self.with_mission(|missions, name| {
                let run = &self.link.run.id;
                missions.update(name, |mission| {
                    mission.set(key, entry.get("value"), run, id)
                })?;
                Ok(Value::Null)
            })?,
            Op::GetState { key } => self.with_mission(|missions, name| {
                Ok(match missions.load(name)?.state.get(key) {
                    Some(value) => json!({ "value": value }),
                    None => json!({}),
                })
            })?,
            Op::Budget { budget } => {
                self.link.narrow_budget(*budget)?;
                Ok(Value::Null)
            }
            Op::Admit { tasks } => {
                self.admit_once(tasks, |server| server.resolve_and_admit(tasks))?
            }
            Op::Ask { question } => self.ask(question)?,
            Op::Status { key } => self.find(key).and_then(|task| self.result_of(task)),
            Op::Await { key } => return Ok(self.find(key).err().map(Err)),
            Op::Steer {
                key,
                text,
                mode,
                patience_ms,
            } => {
                let message = Message {
                    id: format!("{}-{id}", self.link.run.id).into(),
                    mode: *mode,
                    text: text.clone(),
                };
                let timeout = Millis::from(*patience_ms).duration();
                let Some(reply) = self.steer(id, key, message, timeout)? else {
                    return Ok(None);
                };
                self.steers_due.remove(&id);
                reply
            }
        };
        Ok(Some(reply))
    }

    fn record(&self, event: EventKind) -> Result<CallReply> {
        self.link.log.record(None, event)?;
        Ok(Ok(Value::Null))
    }

    fn with_mission(
        &self,
        work: impl FnOnce(&Missions, &str) -> Result<Value>,
    ) -> Result<CallReply> {
        let Some(name) = &self.link.run.mission else {
            return Ok(Err("state needs a mission; run with --mission NAME".into()));
        };
        match work(&Missions::of(&self.link.dir.project()), name) {
            Ok(value) => Ok(Ok(value)),
            Err(error) if error.code.is_environmental() => Err(error),
            Err(error) => Ok(Err(error.message)),
        }
    }

    fn ask(&mut self, question: &ScriptQuestion) -> Result<CallReply> {
        let call = json!(question).as_object().cloned().unwrap_or_default();
        self.admit_once(std::slice::from_ref(&call), |server| {
            let task = server
                .resolver
                .resolve_question(&server.link, question, &call)?;
            // Its command is ours, whoever wrote the script.
            server.link.admit(TaskOrigin::User, vec![task], Vec::new())
        })
    }

    fn admit_once(
        &mut self,
        calls: &[TaskCall],
        admit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<CallReply> {
        // An earlier supervisor may have admitted the batch, and died before it wrote the answer down.
        let is_admitted = |call: &TaskCall| {
            let key = call.get("key").and_then(Value::as_str);
            let task = key.and_then(|key| self.link.find(key));
            task.is_some_and(|task| task.script_call.as_ref() == Some(call))
        };
        if calls.iter().all(is_admitted) {
            return Ok(Ok(Value::Null));
        }
        match admit(self) {
            Ok(()) => Ok(Ok(Value::Null)),
            Err(error) if error.code == Code::Io => Err(error),
            Err(error) => {
                // The script may catch the error, and the user should still learn what it tried.
                let explanation = resolve::explain(&error);
                let reason = explanation.clone();
                self.link.log.record(None, EventKind::Refused { reason })?;
                Ok(Err(explanation))
            }
        }
    }

    fn resolve_and_admit(&mut self, calls: &[TaskCall]) -> Result<()> {
        let (tasks, notices) = self.resolver.resolve(&self.link, calls)?;
        if let Some(listed) = &self.listed_commands {
            let project = self.link.dir.project();
            for task in &tasks {
                authority::check_from_listing_script(&task.record.spec, listed, project.root())?;
            }
        }
        self.link.admit(self.origin, tasks, notices)
    }

    fn find(&self, key: &str) -> Result<&TaskRecord, String> {
        let task = self.link.find(key);
        task.ok_or_else(|| format!("no task has the key {}", quoted(key)))
    }

    /// A task's result so far, in the form that a script gets it.
    pub fn result_of(&self, task: &TaskRecord) -> CallReply {
        let view = snapshot::task_view(&self.link.dir.task(task), task, true);
        let mut output = match &view.result_path {
            Some(path) => files::read_text(path).map_err(|error| error.message)?,
            None => None,
        };
        if output.is_none() && task.is_completed() {
            let name = quoted(&task.spec.name);
            return Err(format!("task {name} completed, but its result is missing"));
        }
        if let Some(path) = view.saved_to() {
            output = output.map(|text| output::pointer(path, text.as_bytes()));
        }
        let records = [
            &view.output_path,
            &view.result_path,
            &view.report_path,
            &view.session_path,
        ];
        let documents = view.documents.iter().map(|document| &document.path);
        let artifacts: Vec<_> = records.into_iter().flatten().chain(documents).collect();
        let mut result = json!({
            "key": view.name,
            "ok": view.status == TaskStatus::Completed,
            "status": view.status,
            "state": view.status,
            "summary": view.summary.unwrap_or_default(),
            "output": output.unwrap_or_default(),
            "structuredOutput": view.data,
            "acceptance": view.acceptance,
            "review": view.review,
            "error": view.error,
            "errorKind": view.error_kind,
            "runId": task.reference(),
            "outputReference": view.output_path.as_ref().or(view.result_path.as_ref()),
            "artifactPaths": artifacts,
            "branch": view.branch,
            "question": view.question,
            "progress": view.progress,
            "usage": view.usage,
        });
        if let Some(fields) = result.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        Ok(result)
    }

    /// Sends the message once the task runs, and answers once its fate is known or `timeout` has run out.
    fn steer(
        &mut self,
        id: u64,
        key: &str,
        message: Message,
        timeout: Duration,
    ) -> Result<Option<CallReply>> {
        let receipt =
            |state: &str| Some(Ok(json!({ "key": key, "state": state, "status": state })));
        let task = match self.find(key) {
            Ok(task) => task,
            Err(unknown) => return Ok(Some(Err(unknown))),
        };
        if message.text.trim().is_empty() || message.text.len() > limits::PROMPT {
            return Ok(Some(Err("the message is empty or too long".into())));
        }
        let agent = task.spec.agent();
        if !agent.is_some_and(|agent| runner::of(&agent.runner).supports(Feature::Steering)) {
            return Ok(receipt("failed"));
        }
        let dir = self.link.dir.task(task);
        // An earlier supervisor may have sent it already, and died before it wrote that down.
        let known = dir
            .attempts()
            .iter()
            .flat_map(|attempt| attempt.state().messages)
            .find(|sent| sent.id == message.id);
        match known.map(|sent| sent.delivery) {
            Some(Delivery::Delivered) => return Ok(receipt("delivered")),
            Some(Delivery::Missed) => return Ok(receipt("missed")),
            _ if task.outcome().is_some() => return Ok(receipt("missed")),
            _ => {}
        }
        match self.steers_due.get(&id) {
            Some(due) if *due <= Instant::now() => return Ok(receipt("queued")),
            None if task.is_running() => {
                let controls = dir.attempt(task.attempts).controls();
                controls.post(&Control::Steer(message))?;
                self.steers_due.insert(id, Instant::now() + timeout);
            }
            _ => {}
        }
        Ok(None)
    }
}
