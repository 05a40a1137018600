//! Turns the tasks that a script asks for into tasks that the run can admit.

use std::path::PathBuf;

use itertools::{Itertools, izip};
use serde_json::{Value, json};

use super::TaskCall;
use super::predecessor::Predecessor;
use crate::attempt::script_question;
use crate::config::document::Node;
use crate::config::fields::{At, FromNode, Reader, same_key};
use crate::config::persona::Personas;
use crate::config::resolve::{Isolation, Resolver};
use crate::config::settings::Settings;
use crate::config::task_file::TaskFields;
use crate::model::attempt::Question;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::run::ScriptRecord;
use crate::model::spec::TaskSpec;
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::model::time::Millis;
use crate::runner::{self, Feature};
use crate::script::{self, ScriptQuestion};
use crate::store::{RunDir, files};
use crate::supervisor::driver::RunLink;
use crate::supervisor::inherit::NewTask;

/// Turns the fields that a script gives into resolved tasks.
pub struct BatchResolver {
    script: ScriptRecord,
    predecessor: Option<Predecessor>,
    /// The specs of the run's tasks. Each is copied once, however many batches follow it.
    earlier: Vec<TaskSpec>,
}

/// An earlier task whose conversation a new one goes on with.
struct Resumed {
    task: TaskRecord,
    session: PathBuf,
}

impl BatchResolver {
    pub fn new(link: &RunLink, script: ScriptRecord) -> Self {
        Self {
            script,
            predecessor: Predecessor::of(&link.dir, &link.run),
            earlier: Vec::new(),
        }
    }

    fn check_has_room(&self, link: &RunLink, more: usize) -> Result<()> {
        let most = self.script.max_tasks;
        if link.tasks().len() + more > most {
            let message =
                format!("this would be more than {most} tasks, the maxTasksPerScript setting");
            return Err(refusal(message));
        }
        Ok(())
    }

    /// The task that asks the user. A retry keeps the answer that the run before it got to the same `call`.
    pub fn resolve_question(
        &self,
        link: &RunLink,
        asked: &ScriptQuestion,
        call: &TaskCall,
    ) -> Result<NewTask> {
        self.check_has_room(link, 1)?;
        let question = Question {
            id: Id::random(),
            text: asked.text.clone(),
            options: asked.options.clone(),
            schema: asked.schema.clone(),
            answer: None,
        };
        question.check()?;
        let mut spec = script_question::task(&asked.key, &question, link.dir.path());
        spec.ask_timeout = asked.timeout_ms.map(Millis::from);
        let predecessor = self.predecessor.as_ref();
        let answered = predecessor
            .and_then(|earlier| earlier.hand_down(call, &link.run, &self.script))
            .filter(|task| task.record.is_completed());
        let mut task = answered.unwrap_or_else(|| TaskRecord::new(&link.run.id, 0, spec).into());
        task.record.script_call = Some(call.clone());
        Ok(task)
    }

    /// Returns a task for each call, and the notices that came up. Nothing is written.
    pub fn resolve(
        &mut self,
        link: &RunLink,
        calls: &[TaskCall],
    ) -> Result<(Vec<NewTask>, Vec<String>)> {
        let script = &self.script;
        self.check_has_room(link, calls.len())?;
        for task in link.tasks().iter().skip(self.earlier.len()) {
            self.earlier.push(task.spec.clone());
        }
        let project = link.dir.project();
        let settings = Settings::load(project.root())?;
        let personas = Personas::load_from(&project, &link.run.options.cwd);
        let mut resumed = Vec::new();
        let mut written = Vec::new();
        for call in calls {
            let earlier = match call.get("resume") {
                None | Some(Value::Null) => None,
                Some(reference) => Some(find_resumed(link, reference)?),
            };
            written.push(task_fields(call, earlier.as_ref(), &personas));
            resumed.push(earlier);
        }

        let mut reader = Reader::strict(&script.name);
        let document = Node::from_json(&Value::Array(written), 1);
        let fields =
            Vec::<At<TaskFields>>::read(&document, "tasks", &mut reader).unwrap_or_default();
        let resolver = Resolver {
            project: project.root(),
            cwd: &link.run.options.cwd,
            file_folder: &script.folder,
            run_id: &link.run.id,
            settings: &settings,
            personas: &personas,
            ceilings: &link.run.options.ceilings,
            model_flag: script.model.as_deref(),
            args: None,
            parent: &script.parent,
            earlier: &self.earlier,
        };
        let mut defaults = TaskFields::default().with_flags(&script.defaults);
        let mut isolation = Isolation::None;
        if link.run.options.land_on.is_some() {
            isolation = Isolation::EveryWriter;
            // A script orders its tasks by waiting, so each starts from the isolated work that has ended before it.
            let is_isolated = |task: &&TaskRecord| {
                task.spec
                    .worktree
                    .as_ref()
                    .is_some_and(|worktree| worktree.automatic)
            };
            let done = link
                .tasks()
                .iter()
                .filter(is_isolated)
                .filter(|task| task.is_completed() && task.branch().is_some());
            defaults.needs = Some(At {
                value: done.map(|task| task.spec.name.clone()).collect(),
                line: 1,
            });
        }
        let resolved = resolver.batch(fields, &defaults, isolation, &mut reader);
        reader.check()?;

        let mut tasks = Vec::new();
        for (spec, call, resumed) in izip!(resolved.specs, calls, resumed) {
            let predecessor = self.predecessor.as_ref();
            let inherited =
                predecessor.and_then(|earlier| earlier.hand_down(call, &link.run, script));
            // The task gets its place in the run when it is admitted.
            let record = TaskRecord::new(&link.run.id, 0, spec);
            let mut task = match (inherited, resumed) {
                (Some(inherited), _) => inherited,
                (None, Some(resumed)) => continuation(record, call, resumed)?,
                (None, None) => NewTask {
                    conversation: script.parent.conversation_for(&record.spec),
                    ..record.into()
                },
            };
            task.record.script_call = Some(call.clone());
            if task.record.outcome().is_none()
                && let Some(worktree) = &mut task.record.spec.worktree
            {
                settings.apply_to_worktree(worktree);
            }
            tasks.push(task);
        }
        Ok((tasks, resolved.notices))
    }
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message)
}

/// A task that goes on in an earlier one's conversation, and in its folder unless the call names another.
fn continuation(mut record: TaskRecord, call: &TaskCall, resumed: Resumed) -> Result<NewTask> {
    let earlier = resumed.task;
    let runner = record.spec.agent().map(|agent| &agent.runner);
    if runner != earlier.spec.agent().map(|agent| &agent.runner) {
        return Err(refusal(format!(
            "task {} must keep the runner of the task that it resumes",
            quoted(&record.spec.name)
        )));
    }
    if !has_field(call, "cwd") && !has_field(call, "worktree") {
        record.changes = earlier.pinned_base();
        record.spec.cwd = earlier.spec.cwd;
        record.spec.checkout = earlier.spec.checkout;
        record.spec.worktree = earlier.spec.worktree;
    }
    Ok(NewTask {
        conversation: Some(resumed.session),
        ..record.into()
    })
}

/// `resume` names a task of this run by its key, or any task of the project by its result's `runId`.
fn find_resumed(link: &RunLink, reference: &Value) -> Result<Resumed> {
    let reference = reference
        .as_str()
        .ok_or_else(|| refusal("\"resume\" must be an earlier result's runId, or its key"))?;
    let found = match link.find(reference) {
        Some(task) => Some((link.dir.clone(), task.clone())),
        None => find_in_other_run(&link.dir, reference),
    };
    let Some((run, task)) = found else {
        return Err(refusal(format!(
            "there is no task {} to resume",
            quoted(reference)
        )));
    };
    let agent = task.spec.agent();
    let can_continue = task.outcome().is_some()
        && agent.is_some_and(|agent| runner::of(&agent.runner).supports(Feature::Continuing));
    match files::existing(run.task(&task).attempt(task.attempts).session_path()) {
        Some(session) if can_continue => Ok(Resumed { task, session }),
        _ => Err(refusal(format!(
            "task {} has no finished conversation to resume",
            quoted(&task.spec.name)
        ))),
    }
}

fn find_in_other_run(own: &RunDir, reference: &str) -> Option<(RunDir, TaskRecord)> {
    let (run_id, _) = reference.split_once(':')?;
    let run = own.project().find_run(run_id).ok()?;
    let tasks = run.load_tasks(&run.load().ok()?).ok()?;
    let task = tasks
        .into_iter()
        .find(|task| task.reference() == reference)?;
    Some((run, task))
}

fn has_field(call: &TaskCall, name: &str) -> bool {
    call.iter()
        .any(|(key, value)| same_key(key, name) && !value.is_null())
}

/// A call's fields as a task file would have them.
fn task_fields(call: &TaskCall, resumed: Option<&Resumed>, personas: &Personas) -> Value {
    let mut fields = call.clone();
    fields.retain(|key, _| key != "resume" && key != "async");
    for (theirs, ours) in [("timeoutMs", "timeout"), ("toolTimeoutMs", "toolTimeout")] {
        if let Some(millis) = fields.remove(theirs).filter(|value| !value.is_null()) {
            let timeout = match millis.as_f64() {
                Some(millis) => json!(millis / 1000.0),
                None => millis,
            };
            fields.insert(ours.into(), timeout);
        }
    }
    if let Some(Value::String(agent)) = fields.get_mut("agent") {
        *agent = script::persona_meant(agent, personas).to_owned();
    }
    if let Some(resumed) = resumed
        && let Some(agent) = resumed.task.spec.agent()
    {
        let pinned = agent.pi.default_model.as_ref().map(ToString::to_string);
        let mut kept = vec![
            ("agent", json!(agent.persona)),
            ("runner", json!(agent.runner.name())),
            ("model", json!(agent.model.clone().or(pinned))),
            ("thinking", json!(agent.thinking)),
        ];
        if !has_field(call, "agent") {
            kept.push(("access", json!(resumed.task.spec.access)));
        }
        for (name, value) in kept {
            if !has_field(call, name) {
                fields.insert(name.into(), value);
            }
        }
    }
    fields.into()
}

/// A refusal as a script is told it. The script's own line is added where it is thrown, so places are left out.
pub fn explain(error: &Error) -> String {
    let with_hint = |message: &str, hint: &Option<String>| match hint {
        Some(hint) => format!("{message} ({hint})"),
        None => message.to_owned(),
    };
    if error.problems.is_empty() {
        return with_hint(&error.message, &error.hint);
    }
    let problems = error.problems.iter();
    problems
        .map(|problem| with_hint(&problem.message, &problem.hint))
        .join("; ")
}
