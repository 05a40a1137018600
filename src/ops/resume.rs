//! Goes on with a run: one that was interrupted gets a new supervisor, and a live one is told what is to change.

use std::time::{Duration, Instant};

use super::launch::{self, RunHandle};
use super::start::{self, Overrides};
use super::{Context, request};
use crate::config::plan::Concurrency;
use crate::config::settings::Settings;
use crate::model::error::{Code, Error, Result};
use crate::model::event::EventKind;
use crate::model::occupancy::MostAtOnce;
use crate::model::request::{ConcurrencyChange, Request, RunChange};
use crate::model::run::RunRecord;
use crate::model::spec::TaskSpec;
use crate::model::task::TaskRecord;
use crate::model::text::count;
use crate::process::lock::Lock;
use crate::store::{EventLog, Missions, RunDir};
use crate::{executor, mux};

const HANDOVER_PATIENCE: Duration = Duration::from_secs(1);
const HANDOVER_POLL: Duration = Duration::from_millis(20);

/// What a user's `resume` does: it ends a pause, and is otherwise [`take_up`].
pub fn resume(context: &Context, run: &str, overrides: &Overrides) -> Result<RunHandle> {
    go_on(context, run, overrides, true)
}

/// Takes the lock of an interrupted run, which stays paused if it was. For any other run, the handle carries a
/// notice that says why not. Each of the `overrides` takes effect, or else is refused or named in a notice.
pub fn take_up(context: &Context, run: &str, overrides: &Overrides) -> Result<RunHandle> {
    go_on(context, run, overrides, false)
}

fn go_on(
    context: &Context,
    run: &str,
    overrides: &Overrides,
    ends_pause: bool,
) -> Result<RunHandle> {
    let dir = context.project.find_run(run)?;
    let settings = Settings::load(context.project.root())?;
    if overrides.model.is_some() {
        return Err(Error::new(Code::Usage, "a run's tasks keep their model")
            .hint("`retry --model` runs them again with another"));
    }
    let mut notices = Vec::new();
    let mut change = RunChange::nothing();
    change.wait_for_limits = overrides.wait_for_limits;
    change.concurrency = overrides.concurrency.map(|requested| ConcurrencyChange {
        requested: requested.get(),
        slots: Concurrency::within(&settings, requested.get(), &mut notices).effective,
    });

    let before = dir.load()?;
    if before.status.is_settled() {
        let notice = notice_of_end(&before, overrides);
        return Ok(RunHandle::to_follow(dir, before, vec![notice]));
    }
    if ends_pause && (before.paused || dir.has_unanswered_change()) {
        change.paused = Some(false);
    }
    // A live supervisor is told at once. The lock is still waited for, since that supervisor may be about to go.
    let can_change_live = check_can_change_live(&before, overrides);
    let mut is_changed = false;
    if can_change_live.is_ok() && dir.is_supervised() {
        is_changed = tell_supervisor(&dir, &change)?;
    }
    let lock = wait_for_lock(&dir)?;
    if lock.is_none() && !is_changed {
        can_change_live?;
        is_changed = tell_supervisor(&dir, &change)?;
    }

    // It may have changed or settled since the first look.
    let mut run = dir.load()?;
    if run.status.is_settled() {
        if !is_changed {
            notices = vec![notice_of_end(&run, overrides)];
        }
        return Ok(RunHandle::to_follow(dir, run, notices));
    }
    let Some(lock) = lock else {
        let id = run.id.short();
        if change.is_nothing() {
            notices.push(format!("run {id} already has a supervisor"));
        } else if !is_changed {
            let notice = format!("run {id} is coming to its end, so nothing is changed");
            notices = vec![notice];
        } else if change.concurrency.is_some() {
            notices.extend(notice_of_turns(&run, &dir.load_tasks(&run)?));
        }
        return Ok(RunHandle::to_follow(dir, run, notices));
    };

    let was_paused = run.paused;
    start::nesting(&settings)?;
    overrides.apply(&mut run);
    change.apply_to(&mut run);
    if overrides.mission.is_some()
        && let Some(name) = &run.mission
    {
        Missions::of(&context.project).open(name)?;
    }
    let tasks = dir.load_tasks(&run)?;
    launch::check_queued(&run, tasks.iter(), executor::IfOutOfReach::Wait)?;
    for task in tasks.iter().filter(|task| task.is_running()) {
        executor::check_cost_can_be_limited(&run, &task.spec)?;
    }
    run.effective_concurrency = MostAtOnce::of(own_specs(&tasks)).within_run(&run);
    if change.concurrency.is_some() {
        notices.extend(notice_of_turns(&run, &tasks));
    }
    let server = mux::choose(run.options.mux)?;
    if dir.has_unanswered_change() && !change.is_nothing() {
        // The new supervisor will carry out the older change, which must not undo this one.
        dir.request(&Request::Change(change))?;
    }
    dir.save(&run)?;
    if was_paused && !run.paused {
        EventLog::open(&dir)?.record(None, EventKind::Resumed)?;
    }
    Ok(RunHandle::to_supervise(dir, run, notices, lock, server))
}

/// Returns whether the run was changed. One that is coming to its end is not, and can be followed all the same.
fn tell_supervisor(dir: &RunDir, change: &RunChange) -> Result<bool> {
    if change.is_nothing() {
        return Ok(false);
    }
    match request::submit(dir, &Request::Change(change.clone())) {
        Ok(()) => Ok(true),
        Err(refusal) if refusal.code == Code::WrongState => Ok(false),
        Err(error) => Err(error),
    }
}

/// A supervisor that is just dying, or a `cancel` that stands in for one, still holds the lock for a moment.
fn wait_for_lock(dir: &RunDir) -> Result<Option<Lock>> {
    let started = Instant::now();
    loop {
        match Lock::try_take(&dir.lock_path())? {
            None if started.elapsed() < HANDOVER_PATIENCE => std::thread::sleep(HANDOVER_POLL),
            taken => return Ok(taken),
        }
    }
}

/// Refuses the flags that a run's live panes and wrappers could not follow.
pub(super) fn check_can_change_live(run: &RunRecord, overrides: &Overrides) -> Result<()> {
    let flags = fixed_flags_changed(run, overrides);
    if flags.is_empty() {
        return Ok(());
    }
    let message = format!(
        "run {} is live, so {} cannot be changed",
        run.id.short(),
        flags.join(" and ")
    );
    Err(Error::new(Code::Usage, message)
        .hint("a live run takes `--concurrency` and `--wait-for-limits`; for the rest, `cancel` it and `retry` it"))
}

/// Says why a run does not fill the slots that it was just given, if writers are the cause.
fn notice_of_turns(run: &RunRecord, tasks: &[TaskRecord]) -> Option<String> {
    let effective = run.effective_concurrency;
    let to_run = own_specs(tasks).filter(|spec| !spec.is_group()).count();
    let most = count(effective, "task");
    (effective < run.slots().min(to_run))
        .then(|| format!("writers take turns in their checkout, so at most {most} can run at once"))
}

fn own_specs(tasks: &[TaskRecord]) -> impl Iterator<Item = &TaskSpec> {
    let own = tasks.iter().filter(|task| task.carried_from.is_none());
    own.map(|task| &task.spec)
}

fn notice_of_end(run: &RunRecord, overrides: &Overrides) -> String {
    let mut flags = fixed_flags_changed(run, overrides);
    flags.extend(overrides.concurrency.map(|_| "--concurrency"));
    flags.extend(overrides.wait_for_limits.map(|_| "--wait-for-limits"));
    let mut notice = format!("run {} has already ended", run.id.short());
    if !flags.is_empty() {
        notice += &format!(", so nothing comes of {}", flags.join(" and "));
    }
    notice
}

/// The flags that are fixed while a run is live, and that ask for something other than the run has.
fn fixed_flags_changed(run: &RunRecord, overrides: &Overrides) -> Vec<&'static str> {
    let mut wanted = run.clone();
    overrides.apply(&mut wanted);
    let old = &run.options;
    let new = &wanted.options;
    let differences = [
        ("--label", run.label != wanted.label),
        ("--mission", run.mission != wanted.mission),
        ("--mux", old.mux != new.mux),
        ("--layout", old.layout != new.layout),
        ("--keep-panes", old.keep_panes != new.keep_panes),
        ("--fail-fast", old.fail_fast != new.fail_fast),
        ("--deadline", old.deadline != new.deadline),
        ("--max-cost", old.max_cost != new.max_cost),
        ("--budget-cost", old.budget.cost != new.budget.cost),
        ("--budget-tokens", old.budget.tokens != new.budget.tokens),
        ("--unattended", old.unattended != new.unattended),
    ];
    differences
        .into_iter()
        .filter_map(|(flag, differs)| differs.then_some(flag))
        .collect()
}
