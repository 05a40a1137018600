//! Turns the tasks that a script asks for into a batch of the run: all of them, or none.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::Fields;
use super::predecessor::Predecessor;
use crate::config::document::Node;
use crate::config::fields::{At, FromNode, Reader, same_key};
use crate::config::persona::Personas;
use crate::config::resolve::Resolver;
use crate::config::settings::Settings;
use crate::config::task_file::TaskFields;
use crate::model::error::{Code, Error, Result};
use crate::model::event::EventKind;
use crate::model::run::ScriptRecord;
use crate::model::spec::{TaskSpec, Work};
use crate::model::task::{TaskRecord, TaskState};
use crate::model::text::quoted;
use crate::runner::{self, Feature};
use crate::store::files;
use crate::supervisor::Supervisor;
use crate::supervisor::inherit::NewTask;

/// The built-in agents of pi-subagents that have a counterpart here, unless a persona takes their name.
const COUNTERPARTS: [(&str, &str); 4] = [
    ("scout", "explorer"),
    ("researcher", "analyst"),
    ("oracle", "analyst"),
    ("delegate", "worker"),
];

/// An earlier task whose conversation a new one goes on with.
struct Resumed {
    task: TaskRecord,
    session: PathBuf,
}

fn refusal(message: impl Into<String>) -> Error {
    Error::new(Code::InvalidInput, message)
}

impl Supervisor {
    /// The inner error is the script's own, and is thrown there.
    pub(super) fn admit_from_script(
        &mut self,
        calls: &[Fields],
        predecessor: Option<&Predecessor>,
    ) -> Result<Result<(), String>> {
        // An earlier supervisor may have admitted it, and died before it wrote the answer down.
        if calls.iter().all(|call| {
            self.tasks
                .iter()
                .any(|task| task.script_call.as_ref() == Some(call))
        }) {
            return Ok(Ok(()));
        }
        let (batch, notices) = match self.resolve_batch(calls, predecessor) {
            Ok(resolved) => resolved,
            Err(error) if error.code == Code::Io => return Err(error),
            Err(error) => return Ok(Err(explain(&error))),
        };
        batch
            .iter()
            .try_for_each(|task| task.write_into(&self.dir))?;
        self.run.task_count += batch.len();
        self.dir.save(&self.run)?;
        self.log
            .record(None, EventKind::Admitted { count: batch.len() })?;
        self.admit(batch.into_iter().map(|task| task.record).collect());
        notices
            .into_iter()
            .try_for_each(|notice| self.notice(notice))
            .map(Ok)
    }

    fn resolve_batch(
        &mut self,
        calls: &[Fields],
        predecessor: Option<&Predecessor>,
    ) -> Result<(Vec<NewTask>, Vec<String>)> {
        let script = self
            .run
            .script
            .clone()
            .ok_or_else(|| refusal("this run has no script"))?;
        if self.tasks.len() + calls.len() > script.max_tasks {
            return Err(refusal(format!(
                "this would be more than {} tasks, the maxTasksPerScript setting",
                script.max_tasks
            )));
        }
        let project = self.dir.project();
        let (settings, personas) = (Settings::load(project.root())?, Personas::load(&project));
        let resumed = calls.iter().map(|call| {
            call.get("resume")
                .filter(|value| !value.is_null())
                .map(|value| self.find_resumed(value))
                .transpose()
        });
        let resumed = resumed.collect::<Result<Vec<_>>>()?;

        let mut reader = Reader::strict(&script.name);
        let fields = calls
            .iter()
            .zip(&resumed)
            .map(|(call, resumed)| task_fields(call, resumed.as_ref(), &personas));
        let tasks = Vec::<At<TaskFields>>::read(
            &Node::from_json(&fields.collect(), 1),
            "tasks",
            &mut reader,
        )
        .unwrap_or_default();
        let resolver = Resolver {
            project: project.root(),
            cwd: &self.run.options.cwd,
            file_folder: &script.folder,
            run_id: &self.run.id,
            settings: &settings,
            personas: &personas,
            ceilings: &self.run.options.ceilings,
            model_flag: script.model.as_deref(),
            args: None,
            parent: &script.parent,
            earlier: &self
                .tasks
                .iter()
                .map(|task| task.spec.clone())
                .collect::<Vec<_>>(),
        };
        let resolved = resolver.batch(tasks, &TaskFields::default(), &mut reader);
        reader.check()?;

        let mut batch = Vec::new();
        for (((spec, call), resumed), order) in resolved
            .specs
            .into_iter()
            .zip(calls)
            .zip(resumed)
            .zip(self.tasks.len() + 1..)
        {
            check_permitted(&spec, &script, project.root())?;
            let inherited =
                predecessor.and_then(|earlier| earlier.hand_down(call, &self.run, &script));
            let mut task =
                inherited.map_or_else(|| self.new_task(spec, call, resumed, &script), Ok)?;
            (
                task.record.run_id,
                task.record.order,
                task.record.script_call,
            ) = (self.run.id.clone(), order, Some(call.clone()));
            if let TaskState::Settled { number, .. } = &task.record.state {
                self.settlements = self.settlements.max(*number);
            }
            batch.push(task);
        }
        runner::check_installed(
            batch
                .iter()
                .filter(|task| task.record.outcome().is_none())
                .map(|task| &task.record.spec),
        )?;
        Ok((batch, resolved.notices))
    }

    fn new_task(
        &self,
        spec: TaskSpec,
        call: &Fields,
        resumed: Option<Resumed>,
        script: &ScriptRecord,
    ) -> Result<NewTask> {
        let mut record = TaskRecord::new(&self.run.id, 0, spec);
        let Some(Resumed {
            task: earlier,
            session,
        }) = resumed
        else {
            let conversation = script.parent.conversation_for(&record.spec);
            return Ok(NewTask {
                conversation,
                ..record.into()
            });
        };
        if record.spec.agent().map(|agent| &agent.runner)
            != earlier.spec.agent().map(|agent| &agent.runner)
        {
            return Err(refusal(format!(
                "task {} must keep the runner of the task that it resumes",
                quoted(&record.spec.name)
            )));
        }
        if !has_field(call, "cwd") && !has_field(call, "worktree") {
            record.changes = earlier.pinned_base();
            (record.spec.cwd, record.spec.checkout, record.spec.worktree) = (
                earlier.spec.cwd,
                earlier.spec.checkout,
                earlier.spec.worktree,
            );
        }
        Ok(NewTask {
            conversation: Some(session),
            ..record.into()
        })
    }

    /// `resume` names a task of this run by its key, or any task of the project by its result's `runId`.
    fn find_resumed(&self, reference: &Value) -> Result<Resumed> {
        let reference = reference
            .as_str()
            .ok_or_else(|| refusal("\"resume\" must be an earlier result's runId, or its key"))?;
        let elsewhere = || {
            let run = self
                .dir
                .project()
                .find_run(reference.split_once(':')?.0)
                .ok()?;
            let task = run
                .load_tasks(&run.load().ok()?)
                .ok()?
                .into_iter()
                .find(|task| task.reference() == reference)?;
            Some((run, task))
        };
        let found = self
            .task_by_key(reference)
            .ok()
            .map(|task| (self.dir.clone(), task.clone()))
            .or_else(elsewhere);
        let (run, task) = found
            .ok_or_else(|| refusal(format!("there is no task {} to resume", quoted(reference))))?;
        let can_continue = task.outcome().is_some()
            && task
                .spec
                .agent()
                .is_some_and(|agent| runner::of(&agent.runner).supports(Feature::Continuing));
        let session = files::existing(run.task(&task).attempt(task.attempts).session_path())
            .filter(|_| can_continue);
        let session = session.ok_or_else(|| {
            refusal(format!(
                "task {} has no finished conversation to resume",
                quoted(&task.spec.name)
            ))
        })?;
        Ok(Resumed { task, session })
    }
}

fn has_field(call: &Fields, name: &str) -> bool {
    call.iter()
        .any(|(key, value)| same_key(key, name) && !value.is_null())
}

/// A call's fields as a task file would have them.
fn task_fields(call: &Fields, resumed: Option<&Resumed>, personas: &Personas) -> Value {
    let mut fields = call.clone();
    fields.retain(|key, value| key != "resume" && !(key == "output" && *value == json!(false)));
    if let Some(millis) = fields.remove("timeoutMs").filter(|value| !value.is_null()) {
        fields.insert(
            "timeout".into(),
            millis
                .as_f64()
                .map_or(millis.clone(), |millis| json!(millis / 1000.0)),
        );
    }
    let counterpart = COUNTERPARTS.iter().find(|(theirs, _)| {
        fields.get("agent") == Some(&json!(theirs)) && !personas.0.contains_key(*theirs)
    });
    fields.extend(counterpart.map(|(_, ours)| ("agent".into(), json!(ours))));
    if let Some((spec, agent)) =
        resumed.and_then(|resumed| Some((&resumed.task.spec, resumed.task.spec.agent()?)))
    {
        let kept = [
            ("agent", json!(agent.persona)),
            ("runner", json!(agent.runner.name())),
            ("model", json!(agent.model)),
            ("thinking", json!(agent.thinking)),
        ];
        let access = (!has_field(call, "agent")).then(|| ("access", json!(spec.access)));
        fields.extend(
            kept.into_iter()
                .chain(access)
                .filter(|(name, _)| !has_field(call, name))
                .map(|(name, value)| (name.into(), value)),
        );
    }
    fields.into()
}

/// A script that an agent wrote may start agents, and nothing else.
/// An environment can run code too, through PATH and the like.
fn check_permitted(
    spec: &TaskSpec,
    script: &ScriptRecord,
    project: &std::path::Path,
) -> Result<()> {
    let is_plain_output = |path: &PathBuf| {
        path.strip_prefix(project)
            .is_ok_and(|inside| !inside.iter().any(|part| part == ".git" || part == ".pi"))
    };
    let wishes = [
        (matches!(spec.work, Work::Command(_)), "run a command"),
        (spec.gate.is_some(), "run a gate's command"),
        (!spec.env.is_empty(), "set environment variables"),
        (
            !spec.output.iter().all(is_plain_output),
            "write an output outside the project's own files",
        ),
    ];
    match wishes
        .into_iter()
        .find(|(wished, _)| *wished && !script.trusted)
    {
        Some((_, wish)) => Err(Error::new(
            Code::Forbidden,
            format!(
                "task {}: an inline script may not {wish}",
                quoted(&spec.name)
            ),
        )
        .hint("the user can save it as a named workflow, or run it from the command line")),
        None => Ok(()),
    }
}

/// The script's own line is added where this is thrown, so the problems' places are left out.
fn explain(error: &Error) -> String {
    let with_hint = |message: &str, hint: &Option<String>| {
        hint.as_ref()
            .map_or(message.to_owned(), |hint| format!("{message} ({hint})"))
    };
    match &error.problems[..] {
        [] => with_hint(&error.message, &error.hint),
        problems => problems
            .iter()
            .map(|problem| with_hint(&problem.message, &problem.hint))
            .collect::<Vec<_>>()
            .join("; "),
    }
}
