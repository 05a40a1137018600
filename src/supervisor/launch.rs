//! One launch: `prepare`, a handshake, then `go`, or a stop.

use std::io::Write;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::opening::Opening;
use super::panes::Job;
use super::{Supervisor, Token};
use crate::attempt::handshake::GO;
use crate::model::attempt::{AttemptState, Ending, StopCause};
use crate::model::error::Result;
use crate::model::event::EventKind;
use crate::model::id::Id;
use crate::model::mail::Control;
use crate::model::pane::{Pane, Server};
use crate::model::task::TaskState;
use crate::model::time::now;
use crate::process::background;
use crate::process::sweep::ProcessMatcher;
use crate::scheduler::{SchedulerEvent, TaskIndex};
use crate::store::AttemptDir;

/// A wrapper that has not obeyed a stop by now is stuck, and is ended like any other process.
const STOP_PATIENCE: Duration = Duration::from_secs(12);

pub struct Launch {
    pub token: Token,
    pub dir: AttemptDir,
    pub attempt_id: Id,
    pub pane: Option<Pane>,
    pub stage: Stage,
    /// Pre-started: it has no slot, so it gets no go.
    pub standby: bool,
    /// Its pane is still among the standbys.
    needs_moving: bool,
    /// Its go is on record.
    pub begun: bool,
    pub gate_only: bool,
    /// Its task has settled, and only its processes are still to go.
    pub settled_early: bool,
    /// It ended while nobody supervised it.
    pub orphaned: bool,
    pub stop: Option<StopCause>,
    force_stop_at: Option<Instant>,
    pub link: Option<UnixStream>,
    /// The state whose news has been logged.
    pub seen: AttemptState,
}

pub enum Stage {
    /// No wrapper has been welcomed yet.
    Opening(Opening),
    Preparing,
    Ready,
    Working,
    /// Its wind-up is under way, which for an adopted attempt begins with waiting for it.
    Ending,
}

impl Launch {
    pub fn new(dir: AttemptDir, attempt_id: Id, stage: Stage) -> Self {
        Self {
            token: Id::random().short().into(),
            pane: None,
            standby: false,
            needs_moving: false,
            begun: false,
            gate_only: false,
            settled_early: false,
            orphaned: false,
            stop: None,
            force_stop_at: None,
            link: None,
            seen: AttemptState::default(),
            dir,
            attempt_id,
            stage,
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        match &self.stage {
            Stage::Opening(opening) => opening.next_deadline(),
            _ => self.force_stop_at,
        }
    }

    /// Whether it ends without having been told its task, through no failure that the task is to hear of.
    pub fn is_void(&self) -> bool {
        !self.begun && (self.standby || self.orphaned || self.stop.is_some())
    }

    /// Whether an errand may leave it as it is.
    pub fn is_left_working(&self) -> bool {
        self.begun && !self.orphaned && self.stop.is_none()
    }
}

impl Supervisor {
    pub(super) fn launch(&mut self, index: TaskIndex, standby: bool) -> Result<()> {
        let (dir, attempt_id, fault) = self.prepare(index)?;
        self.launches.insert(
            index,
            Launch {
                standby,
                ..Launch::new(dir, attempt_id, Stage::Preparing)
            },
        );
        match fault {
            Some(failure) => self.abort_launch(index, Ending::Failed(failure)),
            None => {
                self.open_pane(index);
                Ok(())
            }
        }
    }

    pub(super) fn ready(&mut self, index: TaskIndex) -> Result<()> {
        if let Some(
            launch @ Launch {
                stage: Stage::Preparing,
                ..
            },
        ) = self.launches.get_mut(&index)
        {
            launch.stage = Stage::Ready;
        }
        self.go_if_due(index)
    }

    pub(super) fn promote(&mut self, index: TaskIndex) -> Result<()> {
        let Some(launch) = self.launches.get_mut(&index) else {
            self.pending_events.push_back(SchedulerEvent::Lost(index));
            return Ok(());
        };
        launch.standby = false;
        // It died as a standby, which is no attempt; it is launched afresh.
        launch.orphaned |= matches!(launch.stage, Stage::Ending);
        launch.needs_moving = true;
        self.go_if_due(index)
    }

    fn go_if_due(&mut self, index: TaskIndex) -> Result<()> {
        let title = self.pane_title(index);
        let Some(
            launch @ Launch {
                stage: Stage::Ready,
                standby: false,
                stop: None,
                ..
            },
        ) = self.launches.get_mut(&index)
        else {
            return Ok(());
        };
        let task = &mut self.tasks[index];
        if !launch.gate_only {
            if task.spec.worktree.is_some() {
                let base = launch
                    .dir
                    .spec()?
                    .task
                    .worktree
                    .map(|worktree| worktree.base);
                task.changes.get_or_insert_default().base_commit = base;
            }
            task.attempts += 1;
            task.state = TaskState::Running;
            task.started_at.get_or_insert_with(now);
            self.dir.task(task).save(task)?;
        }
        (launch.stage, launch.begun) = (Stage::Working, true);
        // A wrapper that has just died is noticed by its closed socket.
        let _ = launch
            .link
            .as_mut()
            .map(|link| link.write_all(GO.as_bytes()));
        let pane = launch
            .pane
            .clone()
            .filter(|pane| pane.server != Server::Headless);
        if let (true, Some(pane), Some((_, panes))) =
            (launch.needs_moving, &pane, &mut self.launcher)
        {
            panes.place(Job::Promote(pane.clone(), title));
        }
        let started = EventKind::Started {
            attempt: task.attempts,
            pane_id: pane.map(|pane| pane.id),
        };
        self.note(index, started)
    }

    pub(super) fn stop(&mut self, index: TaskIndex, cause: StopCause) -> Result<()> {
        let Some(launch) = self.launches.get_mut(&index) else {
            self.pending_events
                .push_back(SchedulerEvent::Ended(index, Ending::Stopped { cause }));
            return Ok(());
        };
        launch.stop = Some(cause);
        if let Stage::Opening(_) = launch.stage {
            return self.advance_opening(index);
        }
        launch.force_stop_at = Some(Instant::now() + STOP_PATIENCE);
        if launch
            .dir
            .controls()
            .post(&Control::Stop { cause })
            .is_err()
        {
            // Even on a full disk, a cancelled child must end.
            launch.force_stop_at = Some(Instant::now());
        }
        Ok(())
    }

    /// What a launch needs when time has passed.
    pub(super) fn on_tick(&mut self, index: TaskIndex) -> Result<()> {
        if let Some(launch) = self.launches.get_mut(&index)
            && launch
                .force_stop_at
                .take_if(|due| *due <= Instant::now())
                .is_some()
        {
            let matcher =
                ProcessMatcher::new(launch.attempt_id.clone(), launch.dir.state().wrapper);
            background(move || matcher.end())?;
        }
        self.advance_opening(index)?;
        self.relay_state(index)
    }

    pub(super) fn hung_up(&mut self, index: TaskIndex) -> Result<()> {
        match self.launches.get_mut(&index) {
            Some(Launch {
                stage: Stage::Ending,
                ..
            })
            | None => Ok(()),
            // The next nudge finds its pane gone.
            Some(
                launch @ Launch {
                    stage: Stage::Opening(_),
                    ..
                },
            ) => {
                launch.link = None;
                Ok(())
            }
            Some(_) => self.finalize(index, None),
        }
    }
}
