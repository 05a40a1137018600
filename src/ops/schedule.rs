//! Runs that start by the clock. The clock itself is cron's or the like, which calls [`run_due`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::start::{self, Overrides, Source, StartRequest};
use super::{Context, launch};
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::run::{FORMAT_VERSION, Parent, RunStatus};
use crate::model::text::{quoted, shell_word};
use crate::model::time::{Millis, Time, now};
use crate::model::words::words;
use crate::process::own_program;
use crate::store::{RecordStore, snapshot};

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Schedule {
    format_version: u64,
    pub name: String,
    /// Read afresh each time it is due.
    pub file: PathBuf,
    pub cwd: PathBuf,
    pub args: BTreeMap<String, String>,
    pub mission: Option<String>,
    #[serde(rename = "everyMs")]
    pub every: Option<Millis>,
    /// `None` once a one-off has been started.
    pub next_due: Option<Time>,
    pub paused: bool,
    pub last_run_id: Option<Id>,
    pub last_error: Option<String>,
}

pub enum Timing {
    Every(Millis),
    At(Time),
}

words! {
    DueAction { Started = "started", Resumed = "resumed", Skipped = "skipped", Failed = "failed" }
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Serialize)]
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

pub fn add(
    context: &Context,
    name: &str,
    file: &Path,
    timing: Timing,
    args: BTreeMap<String, String>,
    mission: Option<String>,
) -> Result<Schedule> {
    let store = store(context);
    store.check_name(name)?;
    let (every, next_due) = match timing {
        Timing::Every(every) if every.is_zero() => {
            return Err(Error::new(Code::Usage, "--every must be longer than zero"));
        }
        Timing::Every(every) => (Some(every), every.after(now())),
        Timing::At(time) => (None, time),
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
    };
    // A mistake in the file is better heard of now than at three in the morning.
    start::plan(context, schedule.request()?)?;
    let _turn = store.take_turn()?;
    if store.find(name)?.is_some() {
        return Err(Error::new(
            Code::Usage,
            format!("there is already a schedule {}", quoted(name)),
        )
        .hint("remove it first, or choose another name"));
    }
    store.save(name, &schedule).map(|()| schedule)
}

pub fn set_paused(context: &Context, name: &str, paused: bool) -> Result<Schedule> {
    store(context).update(name, |schedule| {
        schedule.paused = paused;
        Ok(())
    })
}

/// The shell line for the clock to call. A clock's own PATH seldom holds the agents, so it brings one.
pub fn clock_command(context: &Context) -> Result<String> {
    let programs = ["pi", "claude", "codex", "node", "tmux", "git"]
        .into_iter()
        .filter_map(|program| which::which(program).ok());
    let needed: BTreeSet<_> = programs
        .filter_map(|program| Some(program.parent()?.to_owned()))
        .chain(["/usr/bin".into(), "/bin".into()])
        .collect();
    let mut seen = BTreeSet::new();
    let folders: Vec<_> = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(|folder| needed.contains(folder) && seen.insert(folder.clone()))
        .collect();
    let word = |path: &Path| shell_word(&path.to_string_lossy());
    let path = std::env::join_paths(folders).unwrap_or_default();
    Ok(format!(
        "PATH={} {} --project {} schedule run-due --quiet",
        word(path.as_ref()),
        word(&own_program()?),
        word(context.project.root())
    ))
}

/// Starts what is due, in the background. However many times were missed, a schedule starts once.
pub fn run_due(context: &Context) -> Result<Vec<Due>> {
    let store = store(context);
    if store.all()?.is_empty() {
        return Ok(Vec::new());
    }
    let _turn = store.take_turn()?;
    let mut report = Vec::new();
    for schedule in store.all()? {
        let failed = |name: &str, error: Error| Due {
            name: name.into(),
            action: DueAction::Failed,
            run_id: None,
            reason: Some(error.message),
        };
        match schedule {
            Ok(schedule) if schedule.paused || schedule.next_due.is_none_or(|due| due > now()) => {}
            Ok(schedule) => report.push(fire(context, &store, &schedule).or_else(|error| {
                // It stays due, so the next call tries again.
                store
                    .save(
                        &schedule.name,
                        &Schedule {
                            last_error: Some(error.message.clone()),
                            ..schedule.clone()
                        },
                    )
                    .map(|()| failed(&schedule.name, error))
            })?),
            Err(error) => report.push(failed("", error)),
        }
    }
    Ok(report)
}

fn fire(context: &Context, store: &RecordStore<Schedule>, schedule: &Schedule) -> Result<Due> {
    let context = Context {
        project: context.project.clone(),
        cwd: schedule.cwd.clone(),
    };
    let mut fired = Schedule {
        next_due: schedule.time_after(now()),
        last_error: None,
        ..schedule.clone()
    };
    let last = schedule
        .last_run_id
        .as_ref()
        .and_then(|id| snapshot::summary(&context.project.find_run(id.as_str()).ok()?).ok());
    let (action, reason) = match last.filter(|run| !run.status.is_settled()) {
        Some(run) if run.status == RunStatus::Interrupted => {
            launch::resume(&context, run.id.as_str(), &Overrides::default())?.detach()?;
            store.save(&schedule.name, &fired)?;
            (
                DueAction::Resumed,
                Some("its last run had been interrupted".into()),
            )
        }
        Some(_) => {
            store.save(&schedule.name, &fired)?;
            (
                DueAction::Skipped,
                Some("its last run is still going".into()),
            )
        }
        None => {
            let planned = start::plan(&context, schedule.request()?)?;
            fired.last_run_id = Some(planned.run.id.clone());
            // Recorded first: a crash here loses one start, and can never make two.
            store.save(&schedule.name, &fired)?;
            let detached = start::start(&context, planned)?.detach();
            (
                DueAction::Started,
                detached.err().map(|error| error.message),
            )
        }
    };
    Ok(Due {
        name: schedule.name.clone(),
        action,
        run_id: fired.last_run_id,
        reason,
    })
}

impl Schedule {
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
        let (every, due) = (self.every?.duration().as_millis().max(1), self.next_due?);
        let late_by = Millis::between(due, time).duration().as_millis();
        Some(Millis::from(u64::try_from(every - late_by % every).ok()?).after(time))
    }
}
