//! The first part of a launch: from asking for its pane to welcoming its wrapper.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use super::Supervisor;
use super::launch::{Launch, Stage};
use super::panes::{Job, Nudged};
use crate::attempt::handshake::Welcome;
use crate::model::attempt::Ending;
use crate::model::error::{Code, IoContext, Result};
use crate::model::pane::Pane;
use crate::model::task::ErrorKind;
use crate::model::text::one_line;
use crate::mux::PaneRequest;
use crate::process::environment::Environment;
use crate::scheduler::{SchedulerEvent, TaskIndex};

const NUDGE_INTERVAL: Duration = Duration::from_millis(1500);

pub struct Opening {
    request: PaneRequest,
    /// The wrapper is welcomed only between calls: it must outlast the pane's move,
    /// and no line may be typed after it starts.
    mux_is_busy: bool,
    resent: bool,
    give_up_at: Instant,
    nudge_at: Instant,
}

impl Opening {
    pub fn next_deadline(&self) -> Option<Instant> {
        (!self.mux_is_busy).then(|| self.nudge_at.min(self.give_up_at))
    }
}

impl Supervisor {
    pub(super) fn open_pane(&mut self, index: TaskIndex) {
        let (title, task) = (self.pane_title(index), &self.tasks[index].spec);
        let (Some(launch), Some((socket, panes))) =
            (self.launches.get_mut(&index), &mut self.launcher)
        else {
            return;
        };
        let cwd = task
            .worktree
            .as_ref()
            .map_or(&task.cwd, |worktree| &worktree.repository)
            .clone();
        let request = PaneRequest {
            title,
            cwd,
            argv: socket.wrapper_argv(&launch.token),
            standby: launch.standby,
            room: None,
            receipt: launch.dir.pane_receipt_path(),
        };
        let job = Job::Open(launch.token.clone(), request.clone(), launch.dir.clone());
        if launch.standby {
            panes.send(job)
        } else {
            panes.place(job)
        }
        self.watcher.watch(launch.dir.path());
        launch.stage = Stage::Opening(Opening {
            request,
            mux_is_busy: true,
            resent: false,
            give_up_at: Instant::now(),
            nudge_at: Instant::now(),
        });
    }

    pub(super) fn pane_title(&self, index: TaskIndex) -> String {
        format!(
            "{:02} · {}",
            index + 1,
            one_line(self.tasks[index].spec.title(), 60)
        )
    }

    pub(super) fn opened(&mut self, index: TaskIndex, opened: Result<Pane>) -> Result<()> {
        let Some(
            launch @ Launch {
                stage: Stage::Opening(_),
                ..
            },
        ) = self.launches.get_mut(&index)
        else {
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
                self.pending_events.push_back(SchedulerEvent::Hold(true));
                return self.abort_launch(index, ending);
            }
            Err(error) => {
                return self.abort_launch(
                    index,
                    Ending::failed(ErrorKind::LaunchFailed, error.message),
                );
            }
        };
        launch.pane = Some(pane);
        if let Stage::Opening(opening) = &mut launch.stage {
            opening.give_up_at = Instant::now() + self.run.options.timeouts.launch.duration();
        }
        self.nudged(index, Nudged::Unchanged)
    }

    pub(super) fn nudged(&mut self, index: TaskIndex, nudged: Nudged) -> Result<()> {
        let Some(Launch {
            stage: Stage::Opening(opening),
            ..
        }) = self.launches.get_mut(&index)
        else {
            return Ok(());
        };
        opening.mux_is_busy = false;
        opening.nudge_at = Instant::now() + NUDGE_INTERVAL;
        opening.resent |= matches!(nudged, Nudged::Resent);
        match nudged {
            Nudged::Gone => self.abort_launch(
                index,
                Ending::failed(
                    ErrorKind::PaneClosed,
                    "its pane closed before the task began",
                ),
            ),
            _ => self.advance_opening(index),
        }
    }

    pub(super) fn connected(&mut self, token: &str, stream: UnixStream) -> Result<()> {
        match self
            .launches
            .iter_mut()
            .find(|(_, launch)| launch.token == token)
        {
            Some((
                &index,
                launch @ Launch {
                    stage: Stage::Opening(_),
                    link: None,
                    ..
                },
            )) => {
                launch.link = Some(stream);
                self.advance_opening(index)
            }
            _ => {
                turn_away(&stream);
                Ok(())
            }
        }
    }

    pub(super) fn advance_opening(&mut self, index: TaskIndex) -> Result<()> {
        let (Some(launch), Some((socket, panes))) = (self.launches.get_mut(&index), &self.launcher)
        else {
            return Ok(());
        };
        let (
            Stage::Opening(
                opening @ Opening {
                    mux_is_busy: false, ..
                },
            ),
            Some(pane),
        ) = (&mut launch.stage, &launch.pane)
        else {
            return Ok(());
        };
        if let Some(cause) = launch.stop {
            return self.abort_launch(index, Ending::Stopped { cause });
        } else if let Some(link) = &mut launch.link {
            let welcome = Welcome {
                attempt_dir: launch.dir.path().to_owned(),
                attempt_id: launch.attempt_id.clone(),
                program: socket.program.clone(),
                pane: pane.clone(),
                resent: opening.resent,
                standby: launch.standby,
                gate_only: launch.gate_only,
                environment: Environment::of_caller().to_bytes(),
            };
            let line = serde_json::to_string(&welcome).during("welcome a wrapper")? + "\n";
            launch.stage = Stage::Preparing;
            if link.write_all(line.as_bytes()).is_err() {
                return self.hung_up(index);
            }
        } else if opening.give_up_at <= Instant::now() {
            let message = format!(
                "its pane did not start the task within {}",
                self.run.options.timeouts.launch
            );
            return self.abort_launch(index, Ending::failed(ErrorKind::LaunchFailed, message));
        } else if opening.nudge_at <= Instant::now() {
            opening.mux_is_busy = true;
            panes.send(Job::Nudge(
                launch.token.clone(),
                pane.clone(),
                opening.request.clone(),
            ));
        }
        Ok(())
    }

    /// Ends a launch whose wrapper was never welcomed.
    pub(super) fn abort_launch(&mut self, index: TaskIndex, ending: Ending) -> Result<()> {
        self.launches
            .get_mut(&index)
            .and_then(|launch| launch.link.take())
            .inspect(turn_away);
        self.finalize(index, Some(ending))
    }
}

fn turn_away(stream: &UnixStream) {
    let _ = stream.shutdown(Shutdown::Both);
}
