//! One launch, from opening its pane to the go: `prepare`, a handshake, then `go`.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::panes::{Job, Nudged};
use super::{Supervisor, Token};
use crate::attempt::handshake::{GO, Welcome};
use crate::model::attempt::{AttemptState, Ending, StopCause};
use crate::model::error::{Code, IoContext, Result};
use crate::model::event::EventKind;
use crate::model::id::Id;
use crate::model::mail::Mail;
use crate::model::pane::{Pane, Server};
use crate::model::task::{ErrorKind, Standing};
use crate::model::text::one_line;
use crate::model::time::now;
use crate::mux::PaneRequest;
use crate::process::background;
use crate::process::environment::Environment;
use crate::process::sweep::Quarry;
use crate::scheduler::{self, TaskIndex};
use crate::store::AttemptDir;

const NUDGE_INTERVAL: Duration = Duration::from_millis(1500);
/// A standby's slot-mate has just been given its prompt, and a booting agent would slow its first request.
const STANDBY_DELAY: Duration = Duration::from_millis(300);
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
    pub excused: bool,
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

pub struct Opening {
    request: PaneRequest,
    /// The wrapper is welcomed only between calls: it must outlast the pane's move, and no line may be typed after it starts.
    mux_is_busy: bool,
    resent: bool,
    welcome_at: Instant,
    give_up_at: Instant,
    nudge_at: Instant,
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
            excused: false,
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
            Stage::Opening(opening) if opening.mux_is_busy => None,
            Stage::Opening(opening) if self.link.is_some() => Some(opening.welcome_at),
            Stage::Opening(opening) => Some(opening.nudge_at.min(opening.give_up_at)),
            _ => self.force_stop_at,
        }
    }

    /// Whether an errand may leave it as it is.
    pub fn is_left_working(&self) -> bool {
        self.begun && !self.orphaned && self.stop.is_none()
    }
}

impl Supervisor {
    pub(super) fn launch(&mut self, index: TaskIndex, standby: bool) -> Result<()> {
        let (dir, attempt_id, fault) = self.prepare(index)?;
        self.launches.insert(index, Launch { standby, ..Launch::new(dir, attempt_id, Stage::Preparing) });
        match fault {
            Some(failure) => self.call_off(index, Ending::Failed(failure)),
            None => {
                self.open_pane(index);
                Ok(())
            }
        }
    }

    pub(super) fn open_pane(&mut self, index: TaskIndex) {
        let (title, task) = (self.pane_title(index), &self.tasks[index].spec);
        let (Some(launch), Some((door, panes))) = (self.launches.get_mut(&index), &self.launcher) else {
            return;
        };
        let cwd = task.worktree.as_ref().map_or(&task.cwd, |worktree| &worktree.repository).clone();
        let request = PaneRequest {
            title,
            cwd,
            argv: door.wrapper_argv(&launch.token),
            standby: launch.standby,
            receipt: launch.dir.pane_receipt_path(),
        };
        panes.send(Job::Open(launch.token.clone(), request.clone(), launch.dir.clone()));
        self.watcher.watch(launch.dir.path());
        launch.stage = Stage::Opening(Opening {
            request,
            mux_is_busy: true,
            resent: false,
            welcome_at: Instant::now() + if launch.standby { STANDBY_DELAY } else { Duration::ZERO },
            give_up_at: Instant::now(),
            nudge_at: Instant::now(),
        });
    }

    fn pane_title(&self, index: TaskIndex) -> String {
        format!("{:02} · {}", index + 1, one_line(self.tasks[index].spec.title(), 60))
    }

    pub(super) fn opened(&mut self, index: TaskIndex, opened: Result<Pane>) -> Result<()> {
        let Some(launch @ Launch { stage: Stage::Opening(_), .. }) = self.launches.get_mut(&index) else {
            return Ok(());
        };
        let pane = match opened {
            Ok(pane) => pane,
            Err(error) if error.code == Code::MuxUnavailable => {
                // No task is to blame, so none fails: the queue stays as it is for `resume`.
                let ending = Ending::cut_off(ErrorKind::LaunchFailed, &error.message);
                launch.orphaned = true;
                self.notice(format!("{error}; nothing more is started"))?;
                self.fault = Some(error.hint(format!(
                    "once it is back, `herdr-subagents resume {}` goes on",
                    self.run.id.short()
                )));
                self.untold.push_back(scheduler::Event::Hold(true));
                return self.call_off(index, ending);
            }
            Err(error) => {
                return self.call_off(index, Ending::failed(ErrorKind::LaunchFailed, error.message));
            }
        };
        launch.pane = Some(pane);
        if let Stage::Opening(opening) = &mut launch.stage {
            opening.give_up_at = Instant::now() + self.run.options.patience.launch.duration();
        }
        self.nudged(index, Nudged::Unchanged)
    }

    pub(super) fn nudged(&mut self, index: TaskIndex, nudged: Nudged) -> Result<()> {
        let Some(Launch { stage: Stage::Opening(opening), .. }) = self.launches.get_mut(&index) else {
            return Ok(());
        };
        opening.mux_is_busy = false;
        opening.nudge_at = Instant::now() + NUDGE_INTERVAL;
        opening.resent |= matches!(nudged, Nudged::Resent);
        match nudged {
            Nudged::Gone => self.call_off(
                index,
                Ending::failed(ErrorKind::PaneClosed, "its pane closed before the task began"),
            ),
            _ => self.advance_opening(index),
        }
    }

    pub(super) fn knocked(&mut self, token: &str, stream: UnixStream) -> Result<()> {
        match self.launches.iter_mut().find(|(_, launch)| launch.token == token) {
            Some((&index, launch @ Launch { stage: Stage::Opening(_), link: None, .. })) => {
                launch.link = Some(stream);
                self.advance_opening(index)
            }
            _ => {
                turn_away(&stream);
                Ok(())
            }
        }
    }

    fn advance_opening(&mut self, index: TaskIndex) -> Result<()> {
        let (Some(launch), Some((door, panes))) = (self.launches.get_mut(&index), &self.launcher) else {
            return Ok(());
        };
        let (Stage::Opening(opening @ Opening { mux_is_busy: false, .. }), Some(pane)) =
            (&mut launch.stage, &launch.pane)
        else {
            return Ok(());
        };
        if let Some(cause) = launch.stop {
            return self.call_off(index, Ending::Stopped { cause });
        } else if let Some(link) = &mut launch.link {
            if launch.standby && opening.welcome_at > Instant::now() {
                return Ok(());
            }
            let welcome = Welcome {
                attempt_dir: launch.dir.path().to_owned(),
                attempt_id: launch.attempt_id.clone(),
                program: door.program.clone(),
                pane: pane.clone(),
                resent: opening.resent,
                gate_only: launch.gate_only,
                environment: Environment::of_caller().to_bytes(),
            };
            let line = serde_json::to_string(&welcome).during("welcome a wrapper")? + "\n";
            launch.stage = Stage::Preparing;
            if link.write_all(line.as_bytes()).is_err() {
                return self.hung_up(index);
            }
        } else if opening.give_up_at <= Instant::now() {
            let message =
                format!("its pane did not start the task within {}", self.run.options.patience.launch);
            return self.call_off(index, Ending::failed(ErrorKind::LaunchFailed, message));
        } else if opening.nudge_at <= Instant::now() {
            opening.mux_is_busy = true;
            panes.send(Job::Nudge(launch.token.clone(), pane.clone(), opening.request.clone()));
        }
        Ok(())
    }

    pub(super) fn ready(&mut self, index: TaskIndex) -> Result<()> {
        if let Some(launch @ Launch { stage: Stage::Preparing, .. }) = self.launches.get_mut(&index) {
            launch.stage = Stage::Ready;
        }
        self.go_if_due(index)
    }

    pub(super) fn promote(&mut self, index: TaskIndex) -> Result<()> {
        let Some(launch) = self.launches.get_mut(&index) else {
            self.untold.push_back(scheduler::Event::Lost(index));
            return Ok(());
        };
        launch.standby = false;
        // It died as a standby, which is no attempt; it is launched afresh.
        launch.orphaned |= matches!(launch.stage, Stage::Ending);
        launch.needs_moving = true;
        self.advance_opening(index)?;
        self.go_if_due(index)
    }

    fn go_if_due(&mut self, index: TaskIndex) -> Result<()> {
        let title = self.pane_title(index);
        let Some(launch @ Launch { stage: Stage::Ready, standby: false, stop: None, .. }) =
            self.launches.get_mut(&index)
        else {
            return Ok(());
        };
        let task = &mut self.tasks[index];
        if !launch.gate_only {
            task.attempts += 1;
            task.standing = Standing::Running;
            task.started_at.get_or_insert_with(now);
            self.dir.task(task).save(task)?;
        }
        (launch.stage, launch.begun) = (Stage::Working, true);
        // A wrapper that has just died is noticed by its closed socket.
        let _ = launch.link.as_mut().map(|link| link.write_all(GO.as_bytes()));
        let pane = launch.pane.clone().filter(|pane| pane.server != Server::Headless);
        if let (true, Some(pane), Some((_, panes))) = (launch.needs_moving, &pane, &self.launcher) {
            panes.send(Job::Promote(pane.clone(), title));
        }
        let started = EventKind::Started { attempt: task.attempts, pane_id: pane.map(|pane| pane.id) };
        self.note(index, started)
    }

    pub(super) fn stop(&mut self, index: TaskIndex, cause: StopCause) -> Result<()> {
        let Some(launch) = self.launches.get_mut(&index) else {
            self.untold.push_back(scheduler::Event::Ended(index, Ending::Stopped { cause }));
            return Ok(());
        };
        launch.stop = Some(cause);
        if let Stage::Opening(_) = launch.stage {
            return self.advance_opening(index);
        }
        launch.force_stop_at = Some(Instant::now() + STOP_PATIENCE);
        if launch.dir.inbox().post(&Mail::Stop { cause }).is_err() {
            // Even on a full disk, a cancelled child must end.
            launch.force_stop_at = Some(Instant::now());
        }
        Ok(())
    }

    /// What a launch needs when time has passed.
    pub(super) fn look_after(&mut self, index: TaskIndex) -> Result<()> {
        if let Some(launch) = self.launches.get_mut(&index)
            && launch.force_stop_at.take_if(|due| *due <= Instant::now()).is_some()
        {
            let quarry = Quarry {
                attempt: launch.attempt_id.clone(),
                child: launch.dir.state().wrapper,
                own_group: false,
            };
            background(move || quarry.end())?;
        }
        self.advance_opening(index)?;
        self.relay_state(index)
    }

    pub(super) fn hung_up(&mut self, index: TaskIndex) -> Result<()> {
        match self.launches.get_mut(&index) {
            Some(Launch { stage: Stage::Ending, .. }) | None => Ok(()),
            // The next nudge finds its pane gone.
            Some(launch @ Launch { stage: Stage::Opening(_), .. }) => {
                launch.link = None;
                Ok(())
            }
            Some(_) => self.wind_up(index, None),
        }
    }

    /// Ends a launch whose wrapper was never welcomed.
    fn call_off(&mut self, index: TaskIndex, ending: Ending) -> Result<()> {
        self.launches.get_mut(&index).and_then(|launch| launch.link.take()).inspect(turn_away);
        self.wind_up(index, Some(ending))
    }
}

fn turn_away(stream: &UnixStream) {
    let _ = stream.shutdown(Shutdown::Both);
}
