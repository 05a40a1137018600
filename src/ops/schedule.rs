//! Runs that start by the clock. The clock itself is cron's or the like, which calls [`run_due`].

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::start::{self, Overrides, Source, StartRequest};
use super::{Context, resume};
use crate::model::calendar::Calendar;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::run::{FORMAT_VERSION, Parent, RunStatus};
use crate::model::runners::BUILT_IN;
use crate::model::template::Args;
use crate::model::text::{quoted, shell_word};
use crate::model::time::{Millis, Time, now};
use crate::model::words::words;
use crate::process::{call, own_program};
use crate::store::{RecordStore, snapshot};

/// A task file or script, and the times at which to run it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    format_version: u64,
    pub name: String,
    /// Read afresh each time it is due.
    pub file: PathBuf,
    pub cwd: PathBuf,
    pub args: Args,
    pub mission: Option<String>,
    #[serde(rename = "everyMs")]
    pub every: Option<Millis>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub calendar: Option<Calendar>,
    /// The `PATH` of its author's shell. Earlier releases recorded none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// `None` once a one-off has been started.
    pub next_due: Option<Time>,
    pub paused: bool,
    pub last_run_id: Option<Id>,
    pub last_error: Option<String>,
}

/// Whether a schedule repeats or runs once.
pub enum Timing {
    Every(Millis),
    On(Calendar),
    At(Time),
}

words! {
    /// Why a schedule is acted on: because it is due, or because the user asks for a run now.
    Occasion { Due = "due", Asked = "asked" }
}

words! {
    DueAction { Started = "started", Resumed = "resumed", Skipped = "skipped", Failed = "failed" }
}

/// What [`run_due`] did about one schedule.
#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Due {
    pub name: String,
    pub action: DueAction,
    pub run_id: Option<Id>,
    pub reason: Option<String>,
}

pub fn store(context: &Context) -> RecordStore<Schedule> {
    RecordStore::new(&context.project, "schedule")
}

/// Saves a new schedule, once its file has been found to be valid.
pub fn add(
    context: &Context,
    name: &str,
    file: &Path,
    timing: Timing,
    args: Args,
    mission: Option<String>,
) -> Result<Schedule> {
    let store = store(context);
    store.check_name(name)?;
    let (every, calendar, next_due) = match timing {
        Timing::Every(every) if every.is_zero() => {
            return Err(Error::new(Code::Usage, "--every must be longer than zero"));
        }
        Timing::Every(every) => (Some(every), None, every.after(now())),
        Timing::On(calendar) => {
            let first = calendar.next_after(now())?;
            (None, Some(calendar), first)
        }
        Timing::At(time) => (None, None, time),
    };
    let schedule = Schedule {
        format_version: FORMAT_VERSION,
        name: name.into(),
        file: context.cwd.join(file),
        cwd: context.cwd.clone(),
        next_due: Some(next_due),
        paused: false,
        last_run_id: None,
        last_error: None,
        args,
        mission,
        every,
        calendar,
        path: std::env::var("PATH").ok(),
    };
    // A mistake in the file is better heard of now than at three in the morning.
    start::plan(context, schedule.request()?)?;
    let _lock = store.take_turn()?;
    if store.find(name)?.is_some() {
        return Err(Error::new(
            Code::Usage,
            format!("there is already a schedule {}", quoted(name)),
        )
        .hint("remove it first, or choose another name"));
    }
    store.save(name, &schedule)?;
    Ok(schedule)
}

pub fn set_paused(context: &Context, name: &str, paused: bool) -> Result<Schedule> {
    store(context).update(name, |schedule| {
        schedule.paused = paused;
        Ok(())
    })
}

/// The shell line for the clock to call. A clock's own PATH seldom holds the agents, so it brings one.
pub fn clock_command(context: &Context) -> Result<String> {
    let word = |path: &Path| shell_word(&path.to_string_lossy());
    let path = word(path_for_the_clock().as_ref());
    let program = word(&own_program()?);
    let project = word(context.project.root());
    Ok(format!(
        "PATH={path} {program} --project {project} schedule run-due --quiet"
    ))
}

/// The caller's PATH, cut down to the system's folders and those that hold a program which a run needs.
fn path_for_the_clock() -> std::ffi::OsString {
    let mut needed = BTreeSet::from([PathBuf::from("/usr/bin"), PathBuf::from("/bin")]);
    let agents = BUILT_IN.iter().map(|runner| runner.name);
    for name in agents.chain(["node", "tmux", "git"]) {
        if let Ok(program) = which::which(name)
            && let Some(folder) = program.parent()
        {
            needed.insert(folder.to_owned());
        }
    }
    let callers_path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&callers_path).filter(|folder| needed.contains(folder));
    std::env::join_paths(folders.unique()).unwrap_or_default()
}

/// Starts what is due, in the background. However many times were missed, a schedule starts once.
pub fn run_due(context: &Context) -> Result<Vec<Due>> {
    let store = store(context);
    if store.all()?.is_empty() {
        return Ok(Vec::new());
    }
    let _lock = store.take_turn()?;
    let mut report = Vec::new();
    for schedule in store.all()? {
        let schedule = match schedule {
            Ok(schedule) => schedule,
            Err(error) => {
                report.push(Due::failed("", error));
                continue;
            }
        };
        if !schedule.is_due(now()) {
            continue;
        }
        report.push(act_with_authors_path(context, &schedule, Occasion::Due));
    }
    Ok(report)
}

/// Starts a schedule's run now, even if it is paused. Its next time stays as it is.
pub fn run_now(context: &Context, name: &str) -> Result<Due> {
    let store = store(context);
    // Taking the lock creates the folder, which a mistyped name should not do.
    store.load(name)?;
    let _lock = store.take_turn()?;
    Ok(act_with_authors_path(
        context,
        &store.load(name)?,
        Occasion::Asked,
    ))
}

/// A run finds its programs by the environment of the process that starts it. So that is a process of its own, with
/// the `PATH` of the schedule's author, in which [`act_on`] is called.
fn act_with_authors_path(context: &Context, schedule: &Schedule, occasion: Occasion) -> Due {
    let act = || {
        let mut command = Command::new(own_program()?);
        command.arg("--project").arg(context.project.root());
        command.args([
            "internal",
            "schedule",
            "--",
            &schedule.name,
            &occasion.to_string(),
        ]);
        if let Some(path) = &schedule.path {
            command.env("PATH", path);
        }
        let output = command.output().during("start the schedule's run")?;
        serde_json::from_slice(&output.stdout)
            .map_err(|_| Error::new(Code::Io, call::text(&output.stderr)))
    };
    act().unwrap_or_else(|error| Due::failed(&schedule.name, error))
}

/// Starts a run for a schedule, unless its last run is unfinished. The process that started this one holds
/// the schedules' lock.
pub fn act_on(context: &Context, name: &str, occasion: Occasion) -> Due {
    let store = store(context);
    let acted = store
        .load(name)
        .and_then(|schedule| start_or_resume(context, &store, &schedule, occasion));
    acted.unwrap_or_else(|error| {
        // If it was due it stays so, and the next call tries again.
        if let Ok(mut schedule) = store.load(name) {
            schedule.last_error = Some(error.message.clone());
            let _ = store.save(name, &schedule);
        }
        Due::failed(name, error)
    })
}

fn start_or_resume(
    context: &Context,
    store: &RecordStore<Schedule>,
    schedule: &Schedule,
    occasion: Occasion,
) -> Result<Due> {
    let context = Context::new(context.project.clone(), schedule.cwd.clone());
    let next_due = match (occasion, &schedule.calendar) {
        (Occasion::Asked, _) => schedule.next_due,
        (Occasion::Due, Some(calendar)) => Some(calendar.next_after(now())?),
        (Occasion::Due, None) => schedule.time_after(now()),
    };
    let mut updated = Schedule {
        next_due,
        last_error: None,
        ..schedule.clone()
    };
    let last_run = schedule.last_run_id.as_ref().and_then(|id| {
        let dir = context.project.find_run(id.as_str()).ok()?;
        snapshot::summary(&dir).ok()
    });
    let (action, reason) = match last_run {
        Some(run) if run.status == RunStatus::Interrupted => {
            resume::take_up(&context, run.id.as_str(), &Overrides::default())?.detach()?;
            store.save(&schedule.name, &updated)?;
            let reason = "its last run had been interrupted";
            (DueAction::Resumed, Some(reason.into()))
        }
        Some(run) if !run.status.is_settled() => {
            store.save(&schedule.name, &updated)?;
            let reason = "its last run is still going";
            (DueAction::Skipped, Some(reason.into()))
        }
        _ => {
            let planned = start::plan(&context, schedule.request()?)?;
            updated.last_run_id = Some(planned.run.id.clone());
            // It is recorded first, so that a crash here loses one start and can never make two.
            store.save(&schedule.name, &updated)?;
            let detached = start::start(&context, planned)?.detach();
            let reason = detached.err().map(|error| error.message);
            (DueAction::Started, reason)
        }
    };
    Ok(Due {
        name: updated.name,
        action,
        run_id: updated.last_run_id,
        reason,
    })
}

impl Due {
    fn failed(name: &str, error: Error) -> Self {
        Self {
            name: name.into(),
            action: DueAction::Failed,
            run_id: None,
            reason: Some(error.message),
        }
    }
}

impl Schedule {
    fn is_due(&self, time: Time) -> bool {
        !self.paused && self.next_due.is_some_and(|due| due <= time)
    }

    fn request(&self) -> Result<StartRequest> {
        let overrides = Overrides {
            label: Some(self.name.clone()),
            mission: self.mission.clone(),
            ..Overrides::default()
        };
        Ok(StartRequest {
            source: Source::file(&self.file)?,
            overrides,
            args: self.args.clone(),
            parent: Parent::default(),
        })
    }

    /// The first time after `time` that is in step with the earlier ones, so that a late call causes no drift.
    fn time_after(&self, time: Time) -> Option<Time> {
        let interval = self.every?.duration().as_millis().max(1);
        let late_by = Millis::between(self.next_due?, time).duration().as_millis();
        let until_next = u64::try_from(interval - late_by % interval).ok()?;
        Some(Millis::from(until_next).after(time))
    }
}
