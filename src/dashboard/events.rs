//! All that wakes the dashboard, gathered on one channel so that it can sleep in between.

use std::collections::HashSet;
use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::signal::unix::{SignalKind, signal};

use super::action::{ActionTarget, UserAction};
use super::detail::BYTES_SHOWN;
use super::diff_view::read_patch;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::ops::Context;
use crate::process::watch::Watcher;
use crate::process::{background, runtime};

/// A reason for the dashboard to wake.
pub enum DashboardEvent {
    Input(crossterm::event::Event),
    /// All input so far has been passed on. No more is read until the sender is dropped, so the
    /// terminal can be lent to another program while earlier input is handled.
    InputPaused(Sender<()>),
    PatchRead(ActionTarget, Result<String>),
    /// Something changed in a folder that holds runs.
    RunsChanged,
    /// An action has ended, with a line for the user or an error.
    Finished(Box<UserAction>, Result<String>),
    /// A signal asks the dashboard to end.
    Interrupted,
    /// The terminal is gone.
    HungUp,
}

/// The channel, and the sources that feed it.
pub struct DashboardEvents {
    sender: Sender<DashboardEvent>,
    receiver: Receiver<DashboardEvent>,
    watcher: Watcher,
    watched: HashSet<PathBuf>,
}

impl DashboardEvents {
    /// Starts to listen for signals. The runs and the terminal are added with the methods below.
    pub fn listen() -> Result<Self> {
        let (sender, receiver) = channel();
        forward_signals(&sender)?;
        let changes = sender.clone();
        let watcher = Watcher::new(move |_| {
            let _ = changes.send(DashboardEvent::RunsChanged);
        });
        Ok(Self {
            sender,
            receiver,
            watcher,
            watched: HashSet::new(),
        })
    }

    /// Watches those of `folders` that have appeared. A project's runs have a folder only from the first of them on.
    pub fn watch(&mut self, folders: Vec<PathBuf>) {
        let existing: HashSet<_> = folders.into_iter().filter(|it| it.is_dir()).collect();
        for folder in existing.difference(&self.watched) {
            self.watcher.watch(folder);
        }
        self.watched = existing;
    }

    /// Starts to pass on the terminal's input, and its hanging up.
    pub fn read_terminal(&self) -> Result<()> {
        let sender = self.sender.clone();
        background(move || forward_input(&sender))?;
        let sender = self.sender.clone();
        background(move || forward_hang_up(&sender))
    }

    /// Carries `action` out on a thread of its own. Exactly one [`DashboardEvent::Finished`] follows.
    pub fn perform(&self, context: Context, action: UserAction) {
        let sender = self.sender.clone();
        let performed = Box::new(action.clone());
        let started = background(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| performed.perform(&context)))
                .unwrap_or_else(|_| Err(Error::new(Code::Io, "the operation crashed")));
            let _ = sender.send(DashboardEvent::Finished(performed, outcome));
        });
        if let Err(error) = started {
            let failed = DashboardEvent::Finished(Box::new(action), Err(error));
            let _ = self.sender.send(failed);
        }
    }

    /// Reads a task's patch on a thread of its own. Exactly one [`DashboardEvent::PatchRead`] follows.
    pub fn read_patch(&self, context: Context, target: ActionTarget) {
        let sender = self.sender.clone();
        let task = target.clone();
        let started = background(move || {
            let patch = read_patch(&context, &task, BYTES_SHOWN + 1);
            let _ = sender.send(DashboardEvent::PatchRead(task, patch));
        });
        if let Err(error) = started {
            let failed = DashboardEvent::PatchRead(target, Err(error));
            let _ = self.sender.send(failed);
        }
    }

    /// The next event, or `None` if there is none within `timeout`.
    pub fn next(&self, timeout: Duration) -> Option<DashboardEvent> {
        self.receiver.recv_timeout(timeout).ok()
    }
}

fn forward_input(sender: &Sender<DashboardEvent>) {
    while let Ok(input) = crossterm::event::read() {
        if sender.send(DashboardEvent::Input(input)).is_err() {
            return;
        }
        if !crossterm::event::poll(Duration::ZERO).unwrap_or(false) {
            let (pause, resumed) = channel();
            let _ = sender.send(DashboardEvent::InputPaused(pause));
            let _ = resumed.recv();
        }
    }
    let _ = sender.send(DashboardEvent::HungUp);
}

/// Crossterm reads a closed terminal for ever, and SIGHUP does not reach every process that used it. So this
/// asks the terminal itself.
fn forward_hang_up(sender: &Sender<DashboardEvent>) {
    let stdin = std::io::stdin();
    let mut terminal = [PollFd::new(stdin.as_fd(), PollFlags::empty())];
    while poll(&mut terminal, PollTimeout::NONE) == Err(Errno::EINTR) {}
    let seen = terminal[0].revents().unwrap_or(PollFlags::empty());
    if seen.contains(PollFlags::POLLHUP) {
        let _ = sender.send(DashboardEvent::HungUp);
    }
}

fn forward_signals(sender: &Sender<DashboardEvent>) -> Result<()> {
    let runtime = runtime()?;
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::quit(),
        SignalKind::hangup(),
    ] {
        let _inside_runtime = runtime.enter();
        let mut signals = signal(kind).during("listen for signals")?;
        let sender = sender.clone();
        runtime.spawn(async move {
            while signals.recv().await.is_some() {
                let event = if kind == SignalKind::hangup() {
                    DashboardEvent::HungUp
                } else {
                    DashboardEvent::Interrupted
                };
                if sender.send(event).is_err() {
                    break;
                }
            }
        });
    }
    background(move || runtime.block_on(std::future::pending()))
}
