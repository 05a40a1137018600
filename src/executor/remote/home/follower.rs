//! The process that takes a wrapper's place here while its attempt runs on another machine.
//!
//! It is detached from both the supervisor and the pane, so that a stop reaches the machine whenever a link can be had.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Instant;

use super::progress::{Arrival, RemoteProgress};
use super::session::FollowSession;
use super::{departure, naming};
use crate::attempt::handshake::{GO, READY};
use crate::attempt::wrapper::Sidebar;
use crate::attempt::{report, teardown};
use crate::executor::remote::link::{BackOff, Link};
use crate::executor::remote::protocol::SentCode;
use crate::model::attempt::{AttemptSpec, AttemptState, Ending, StopCause};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::machine::Machine;
use crate::model::mail::Control;
use crate::model::spec::Worktree;
use crate::model::task::ErrorKind;
use crate::model::text::{last_lines, quoted};
use crate::mux;
use crate::process::cancel::CancelToken;
use crate::process::lock::{self, Lock};
use crate::process::watch::{FolderWatch, Watcher};
use crate::process::{background, environment, own_program, take_stdin};
use crate::store::AttemptDir;
use crate::workspace::Workspace;

/// Sending the code is tried this often over a link that opens, before the fault is taken to be the task's.
const MOST_TRIES_TO_SEND: usize = 3;

pub struct Follower {
    pub(super) dir: AttemptDir,
    pub(super) spec: AttemptSpec,
    pub(super) machine: Machine,
    pub(super) worktree: Worktree,
    pub(super) progress: RemoteProgress,
    state: AttemptState,
    sidebar: Option<Sidebar>,
    back_off: BackOff,
}

/// What can happen before the go.
enum LaunchWake {
    InboxChanged,
    CodeSent(Result<SentCode>),
    Go,
    SupervisorGone,
}

/// The command that starts a follower. With `launch`, the id of a new attempt, its standard input must be the socket
/// to the supervisor. Without, it takes over an attempt that is away.
pub(super) fn command(dir: &Path, launch: Option<&Id>) -> Result<Command> {
    let mut command = Command::new(own_program()?);
    command
        .args(["internal", "remote", "follower"])
        .arg(dir)
        .args(launch.map(Id::as_str))
        .current_dir("/")
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    Ok(command)
}

/// Blocks until the attempt is no longer away, and starts a follower whenever it has none.
pub fn wait_for_arrival(dir: &AttemptDir) -> Result<()> {
    let mut back_off = BackOff::default();
    loop {
        lock::wait_until_free(&dir.lock_path());
        if !RemoteProgress::of(dir).is_away() {
            return Ok(());
        }
        let mut follower = command(dir.path(), None)?;
        environment::leave_attempt(&mut follower);
        let output = follower.stderr(Stdio::piped()).output();
        let output = output.during("follow a task on another machine")?;
        if output.status.signal().is_some() {
            std::thread::sleep(back_off.next_pause());
        } else if !output.status.success() {
            let said = last_lines(&String::from_utf8_lossy(&output.stderr), 2);
            let message = format!("cannot follow a task on another machine: {said}");
            return Err(Error::new(Code::Io, message));
        }
    }
}

/// Does the last step of a follower that was killed just after its attempt had arrived.
pub fn close_if_left_open(dir: &AttemptDir) -> Result<()> {
    let mut state = dir.state();
    if state.closed {
        return Ok(());
    }
    teardown::clear_live_state(&mut state);
    state.out_of_reach = None;
    state.closed = true;
    dir.save_state(&state)
}

/// Follows the attempt at `dir` until it has ended. An attempt that another follower has, or that was called off, is
/// no error.
pub fn run(dir: &Path, launch: Option<Id>) -> Result<()> {
    let _ = nix::unistd::setsid();
    // It is closed last, since the supervisor takes that to mean that the attempt's lock is free.
    let supervisor = UnixStream::from(take_stdin()?);
    let dir = AttemptDir::at(dir.to_owned());
    let Some(_lock) = Lock::try_take(&dir.lock_path())? else {
        return Ok(());
    };
    let spec = dir.spec()?;
    if let Some(id) = &launch
        && (*id != spec.id || !dir.claim()?)
    {
        return Ok(());
    }
    let mut follower = Follower::new(dir, spec)?;
    if launch.is_some() {
        follower.launch(&supervisor)?;
    }
    follower.follow()?;
    follower.close();
    Ok(())
}

impl Follower {
    fn new(dir: AttemptDir, spec: AttemptSpec) -> Result<Self> {
        let (Some(machine), Some(worktree)) = (spec.task.remote_machine(), &spec.task.worktree)
        else {
            let message = "the attempt has no other machine, or no worktree";
            return Err(Error::new(Code::DamagedRecord, message));
        };
        Ok(Self {
            machine: machine.clone(),
            worktree: worktree.clone(),
            progress: RemoteProgress::of(&dir),
            state: dir.state(),
            sidebar: dir.pane().map(|pane| Sidebar::new(&pane, &spec)),
            back_off: BackOff::default(),
            dir,
            spec,
        })
    }

    /// Sends the code and waits for the go. Afterwards the attempt has either departed or been sealed.
    fn launch(&mut self, supervisor: &UnixStream) -> Result<()> {
        let cancel = CancelToken::default();
        let launched = self.wait_for_go(supervisor, &cancel);
        cancel.cancel();
        match launched? {
            Ok(code) => self.progress.record_departure(&code),
            Err(ending) => report::seal(&self.dir, &self.spec, ending).map(drop),
        }
    }

    fn wait_for_go(
        &mut self,
        mut supervisor: &UnixStream,
        cancel: &CancelToken,
    ) -> Result<Result<SentCode, Ending>> {
        let (sender, wakes) = mpsc::channel();
        let from_inbox = sender.clone();
        let mut watcher = Watcher::new(move |_| _ = from_inbox.send(LaunchWake::InboxChanged));
        watcher.watch(self.dir.inbox().folder());
        self.start_sending_code(sender.clone(), cancel.clone())?;
        let replies = supervisor.try_clone().during("hear from the supervisor")?;
        background(move || {
            let mut lines = BufReader::new(replies).lines().map_while(Result::ok);
            let has_go = lines.any(|line| line == GO.trim_end());
            let _ = sender.send(if has_go {
                LaunchWake::Go
            } else {
                LaunchWake::SupervisorGone
            });
        })?;

        let mut sent = None;
        loop {
            if let Some(cause) = self.pending_stop() {
                return Ok(Err(Ending::Stopped { cause }));
            }
            match wakes.recv_timeout(watcher.fallback_interval()) {
                Ok(LaunchWake::CodeSent(Ok(code))) => {
                    sent = Some(code);
                    let _ = supervisor.write_all(READY.as_bytes());
                }
                Ok(LaunchWake::CodeSent(Err(error))) => return Ok(Err(self.not_sent(error))),
                Ok(LaunchWake::Go) if let Some(code) = sent.take() => return Ok(Ok(code)),
                Ok(LaunchWake::SupervisorGone) => {
                    let message = "the supervisor left before the task began";
                    return Ok(Err(Ending::cut_off(ErrorKind::LaunchFailed, message)));
                }
                _ => {}
            }
        }
    }

    fn start_sending_code(
        &self,
        wakes: mpsc::Sender<LaunchWake>,
        cancel: CancelToken,
    ) -> Result<()> {
        let machine = self.machine.clone();
        let spec = self.spec.clone();
        let worktree = self.worktree.clone();
        let send = move || {
            let mut tries = 0;
            loop {
                let link = Link::open(&machine)?;
                tries += 1;
                match departure::send_code(&link, &spec, &worktree, &cancel) {
                    Err(error) if error.code != Code::MachineUnreachable => return Err(error),
                    Err(_) if tries < MOST_TRIES_TO_SEND => {}
                    Err(error) => {
                        Link::open(&machine)?;
                        let message = format!("its code could not be sent: {error}");
                        return Err(Error::new(Code::GitFailed, message));
                    }
                    Ok(code) => return Ok(code),
                }
            }
        };
        background(move || _ = wakes.send(LaunchWake::CodeSent(send())))
    }

    /// A machine that is out of reach is not the task's fault, which the state tells the executor.
    fn not_sent(&mut self, error: Error) -> Ending {
        if error.code == Code::MachineUnreachable {
            self.note_out_of_reach(&error);
        }
        Ending::Failed(naming(&self.machine, error).into())
    }

    /// Fails only for a fault of this machine, such as a full disk.
    fn follow(&mut self) -> Result<()> {
        while self.progress.is_away() {
            let Err(error) = FollowSession::open(self).and_then(FollowSession::run) else {
                continue;
            };
            if !self.dir.path().exists() {
                return Err(error);
            }
            self.note_out_of_reach(&error);
            let pause = self.back_off.next_pause();
            let changes = FolderWatch::of(self.dir.path());
            let paused = Instant::now();
            while !self.progress.is_abandoned() && paused.elapsed() < pause {
                changes.wait(pause.saturating_sub(paused.elapsed()));
            }
            if self.progress.is_abandoned() {
                let cause = self.pending_stop().unwrap_or(StopCause::TaskCancelled);
                self.state.notices.push(format!(
                    "task {} was given up while the machine {} was out of reach, and may still be running there",
                    quoted(&self.spec.task.name),
                    quoted(&self.machine.name)
                ));
                self.end_without_machine(Ending::Stopped { cause })?;
            }
        }
        Ok(())
    }

    pub(super) fn pending_stop(&self) -> Option<StopCause> {
        let mut controls = self.dir.controls().peek().into_iter();
        controls.find_map(|(_, control)| match control {
            Control::Stop { cause } => Some(cause),
            _ => None,
        })
    }

    /// Ends an attempt that has departed, and of which nothing will come back.
    pub(super) fn end_without_machine(&mut self, ending: Ending) -> Result<()> {
        Workspace::of(&self.worktree).create_branch_at(&self.progress.departure()?.position)?;
        let ending = report::seal(&self.dir, &self.spec, ending)?;
        self.progress.record_arrival(&Arrival {
            ending,
            changes: None,
        })
    }

    pub(super) fn note_contact(&mut self) {
        self.back_off = BackOff::default();
    }

    fn note_out_of_reach(&mut self, error: &Error) {
        let name = quoted(&self.machine.name);
        self.publish(AttemptState {
            waiting_for: Some(format!("the machine {name}, which is out of reach")),
            out_of_reach: Some(error.message.clone()),
            ..self.state.clone()
        });
    }

    /// A failed write is made good by the next, since a full disk must not end the following.
    pub(super) fn publish(&mut self, state: AttemptState) {
        self.state = state;
        let _ = self.dir.save_state(&self.state);
        if let Some(sidebar) = &mut self.sidebar {
            sidebar.show(&self.state, self.progress.has_departed());
        }
    }

    fn close(&mut self) {
        let mut state = self.state.clone();
        teardown::clear_live_state(&mut state);
        state.closed = true;
        if self.progress.has_departed() {
            state.out_of_reach = None;
            state.lingering = self.dir.pane().is_some_and(|pane| {
                let is_focused = || {
                    let info = mux::connect(&pane.server).inspect(&pane);
                    matches!(info, Ok(Some(info)) if info.focused)
                };
                self.spec.keep_pane || is_focused()
            });
        }
        self.publish(state);
    }
}
