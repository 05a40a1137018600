//! New runs that build on an earlier one: `retry`, `continue` and `redo`. The earlier run is never changed.

use itertools::Itertools;

use super::launch::{self, NewRun, RunHandle};
use super::message::check_text;
use super::start::{self, Overrides};
use super::{Context, FoundTask, cancel, resume, retry_choice};
use crate::config::plan::Concurrency;
use crate::config::settings::Settings;
use crate::model::error::{Code, Error, Result};
use crate::model::request::Request;
use crate::model::run::{RunRecord, RunStatus, ScriptRecord};
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::runner::{self, Feature};
use crate::store::{RunDir, Tracker, files};
use crate::supervisor::inherit::NewTask;
use crate::workspace::furnish;

/// Runs again what did not complete: the named tasks with their skipped dependants, or else all of it.
/// If the run is live, its other tasks are carried over as they settle.
pub fn retry(
    context: &Context,
    run: &str,
    names: &[String],
    fresh: bool,
    overrides: &Overrides,
) -> Result<RunHandle> {
    let dir = context.project.find_run(run)?;
    let parent = dir.load()?;
    let view = Tracker::open(&dir)?.view;
    let id = parent.id.short();
    if parent.landing.is_some() {
        let hint = format!(
            "`herdr-subagents land {id}` tries what is left again, and `resume {id}` takes an interrupted landing up"
        );
        return Err(Error::new(Code::Usage, format!("run {id} is a landing")).hint(hint));
    }
    let is_live = view.summary.status == RunStatus::Running;
    let replays_script = parent.script.is_some() && names.is_empty();
    if !parent.status.is_settled() && (!is_live || replays_script) {
        let message = format!("run {id} is {}", view.summary.status);
        let hint =
            format!("`herdr-subagents resume {id}` sees it to its end, and `cancel {id}` stops it");
        return Err(Error::new(Code::WrongState, message).hint(hint));
    }
    if let Some(script) = &parent.script
        && names.is_empty()
        && parent.status != RunStatus::Completed
    {
        return retry_script(context, &dir, &parent, script, fresh, overrides);
    }
    let tasks = dir.load_tasks(&parent)?;
    let chosen = retry_choice::choose(&view, &tasks, names)?;
    let mut new_tasks = Vec::new();
    for task in &tasks {
        let is_chosen = chosen.contains(task.spec.name.as_str());
        new_tasks.push(match &task.follows {
            // It was only waited for in this run, and may be at work in its own to this day.
            Some(source) if task.outcome().is_some() => NewTask::following(source, task),
            _ if is_chosen => NewTask::again(&dir, task, fresh),
            _ if task.outcome().is_none() => NewTask::following(&parent.id, task),
            _ => NewTask::carried(&dir, task),
        });
    }
    link(context, &parent, new_tasks, overrides)
}

/// Gives a settled task a further prompt in its saved conversation.
pub fn continue_task(
    context: &Context,
    task: &FoundTask,
    prompt: String,
    overrides: &Overrides,
) -> Result<RunHandle> {
    check_text(&prompt)?;
    task.check_is_no_group()?;
    let name = quoted(&task.view.name);
    let agent = task.record.spec.agent();
    let can_continue =
        agent.is_some_and(|agent| runner::of(&agent.runner).supports(Feature::Continuing));
    if !can_continue {
        let message = format!("task {name} has no conversation to continue");
        return Err(Error::new(Code::Unsupported, message).hint("`redo` runs it again"));
    }
    if task.record.outcome().is_none() {
        return Err(task
            .wrong_state("has not settled")
            .hint("`steer` sends a message to a running task"));
    }
    let attempt = task.attempt()?;
    let session = files::existing(attempt.session_path()).ok_or_else(|| {
        task.wrong_state("saved no conversation")
            .hint("`retry` starts it again")
    })?;
    // The attempt's own spec has its placeholders filled in, and the model that it ended with.
    let mut spec = attempt.spec()?.task_to_repeat();
    if let Some(agent) = spec.agent_mut() {
        agent.prompt = prompt;
    }
    spec.needs.clear();
    spec.output_schema = None;
    spec.output = None;
    spec.drop_expectations();
    let record = TaskRecord {
        changes: task.record.pinned_base(),
        ..TaskRecord::new(&task.run.id, 1, spec)
    };
    let continued = NewTask {
        conversation: Some(session),
        ..record.into()
    };
    link(context, &task.run, vec![continued], overrides)
}

/// Starts a task over with more guidance: in its own run while it is live, else in a linked one.
pub fn redo(
    context: &Context,
    task: &FoundTask,
    guidance: String,
    overrides: &Overrides,
) -> Result<RunHandle> {
    check_text(&guidance)?;
    task.check_is_no_group()?;
    if task.record.spec.agent().is_none() {
        let name = quoted(&task.view.name);
        let message = format!("task {name} is a command, which takes no guidance");
        return Err(Error::new(Code::Unsupported, message).hint("`retry` runs it again"));
    }
    if task.record.is_running() {
        if overrides.model.is_some() {
            return Err(Error::new(Code::Usage, "a live task keeps its model")
                .hint("cancel the task first, then redo it with `--model`"));
        }
        if task.run_dir.is_supervised() {
            resume::check_can_change_live(&task.run, overrides)?;
        }
        request_redo(task, &guidance)?;
    }
    // A live task may have settled before its supervisor saw the request, so its record decides.
    let record = task.dir.load()?;
    let was_requeued = record.guidance.len() > task.record.guidance.len();
    if was_requeued {
        return resume::take_up(context, task.run_dir.name(), overrides);
    }
    if record.outcome().is_none() {
        return Err(task
            .wrong_state("is not running")
            .hint("redo it once it has started"));
    }
    let mut tasks = carried_needs(task)?;
    let mut redone = NewTask::again(&task.run_dir, &record, true);
    redone.record.guidance.push(guidance);
    tasks.push(redone);
    link(context, &task.run, tasks, overrides)
}

/// Asks the task's supervisor to start it over, and waits until its present attempt has ended.
fn request_redo(task: &FoundTask, guidance: &str) -> Result<()> {
    let attempt = task.record.attempts;
    let request = Request::Redo {
        order: task.record.order,
        attempt,
        guidance: guidance.to_owned(),
    };
    cancel::deliver(&task.run_dir, &request, || {
        let record = task.dir.load()?;
        Ok(!record.is_running() || record.attempts > attempt)
    })?;
    Ok(())
}

/// The tasks that `task` needs, to be carried over. All of them must have completed.
fn carried_needs(task: &FoundTask) -> Result<Vec<NewTask>> {
    let mut carried = Vec::new();
    for other in task.run_dir.load_tasks(&task.run)? {
        if !task.record.spec.needs.contains(&other.spec.name) {
            continue;
        }
        if !other.is_completed() {
            let state = format!("needs {}, which did not complete", quoted(&other.spec.name));
            return Err(task.wrong_state(state).hint("`retry` runs both again"));
        }
        carried.push(NewTask::carried(&task.run_dir, &other));
    }
    Ok(carried)
}

/// Runs a script again from its start. Each call that the earlier run completed is answered from there.
fn retry_script(
    context: &Context,
    dir: &RunDir,
    parent: &RunRecord,
    script: &ScriptRecord,
    fresh: bool,
    overrides: &Overrides,
) -> Result<RunHandle> {
    let mut new = successor(context, parent, overrides)?;
    new.run.script = Some(ScriptRecord {
        fresh,
        model: overrides.model.clone().or(script.model.clone()),
        ..script.clone()
    });
    new.script = files::read_text(&dir.script_path())?;
    launch::create(context, new)
}

/// A run with no tasks yet, that goes on as `parent` did under today's settings.
pub(super) fn successor(
    context: &Context,
    parent: &RunRecord,
    overrides: &Overrides,
) -> Result<NewRun> {
    let settings = Settings::load(context.project.root())?;
    let mut run = start::new_record(context, &settings)?;
    run.options.cwd = parent.options.cwd.clone();
    run.options.mux = parent.options.mux;
    run.options.layout = parent.options.layout;
    run.options.budget = parent.options.budget;
    run.options.max_cost = parent.options.max_cost;
    run.options.wait_for_limits = parent.options.wait_for_limits;
    run.task_flags = parent.task_flags.clone();
    run.options.args = parent.options.args.clone();
    run.label = parent.label.clone();
    run.mission = parent.mission.clone();
    run.parent_run_id = Some(parent.id.clone());
    overrides.apply(&mut run);
    let mut notices = Vec::new();
    // With other machines, it may have had more tasks at work than there are slots here.
    let as_before = parent.slots().max(parent.effective_concurrency);
    let requested = overrides.concurrency.map_or(as_before, Into::into);
    let concurrency = Concurrency::within(&settings, requested, &mut notices);
    start::set_concurrency(&mut run, concurrency, &settings);
    Ok(NewRun {
        run,
        tasks: Vec::new(),
        script: None,
        notices,
    })
}

/// Creates a run of `tasks` that is linked to `parent`. Those that are to run are held to today's settings.
fn link(
    context: &Context,
    parent: &RunRecord,
    mut tasks: Vec<NewTask>,
    overrides: &Overrides,
) -> Result<RunHandle> {
    let mut new = successor(context, parent, overrides)?;
    let run = &mut new.run;
    let queued = tasks
        .iter()
        .filter(|task| task.record.carried_from.is_none());
    run.effective_concurrency = run.effective_concurrency.min(queued.count().max(1));
    let settings = Settings::load(context.project.root())?;
    for (NewTask { record, .. }, order) in tasks.iter_mut().zip(1..) {
        record.run_id = run.id.clone();
        record.order = order;
        if record.carried_from.is_some() {
            continue;
        }
        run.options.ceilings.check(&record.spec)?;
        if let Some(agent) = record.spec.agent_mut() {
            if let Some(model) = &overrides.model {
                agent.use_model(model);
            }
            run.options.ceilings.bound_thinking(agent);
        }
        if let Some(worktree) = &mut record.spec.worktree {
            settings.apply_to_worktree(worktree);
        }
    }
    let queued = tasks
        .iter()
        .filter(|task| task.record.carried_from.is_none());
    let worktrees = queued.filter_map(|task| task.record.spec.worktree.as_ref());
    for worktree in worktrees.unique_by(|worktree| &worktree.repository) {
        new.notices.extend(furnish::notices(worktree)?);
    }
    launch::create(context, NewRun { tasks, ..new })
}
