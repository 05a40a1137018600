//! All that wakes the dashboard, gathered on one channel so that it can sleep in between.

use std::os::fd::AsFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::signal::unix::{SignalKind, signal};

use super::action::Action;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::ops::Context;
use crate::process::watch::Watcher;
use crate::process::{background, runtime};

pub enum Event {
    Input(crossterm::event::Event),
    RunsChanged,
    Finished(Box<Action>, Result<String>),
    Interrupted,
    HungUp,
}

pub struct Events {
    sender: Sender<Event>,
    receiver: Receiver<Event>,
    watcher: Watcher,
    runs_folder: PathBuf,
    is_watching: bool,
}

impl Events {
    pub fn listen(runs_folder: PathBuf) -> Result<Self> {
        let (sender, receiver) = channel();
        forward_signals(&sender)?;
        let changes = sender.clone();
        let watcher = Watcher::new(move |_| _ = changes.send(Event::RunsChanged));
        Ok(Self {
            sender,
            receiver,
            watcher,
            runs_folder,
            is_watching: false,
        })
    }

    /// The folder exists only from the project's first run on.
    pub fn watch_runs(&mut self) {
        let was_watching = std::mem::replace(&mut self.is_watching, self.runs_folder.is_dir());
        if self.is_watching && !was_watching {
            self.watcher.watch(&self.runs_folder);
        }
    }

    pub fn read_terminal(&self) -> Result<()> {
        let (inputs, hang_up) = (self.sender.clone(), self.sender.clone());
        background(move || {
            while crossterm::event::read()
                .is_ok_and(|input| inputs.send(Event::Input(input)).is_ok())
            {}
            let _ = inputs.send(Event::HungUp);
        })?;
        // Crossterm reads a closed terminal for ever, and SIGHUP does not reach every process that used it.
        background(move || {
            let stdin = std::io::stdin();
            let mut terminal = [PollFd::new(stdin.as_fd(), PollFlags::empty())];
            while poll(&mut terminal, PollTimeout::NONE) == Err(Errno::EINTR) {}
            if terminal[0]
                .revents()
                .is_some_and(|seen| seen.contains(PollFlags::POLLHUP))
            {
                let _ = hang_up.send(Event::HungUp);
            }
        })
    }

    /// Carries `action` out on a thread of its own. Exactly one [`Event::Finished`] follows.
    pub fn perform(&self, context: Context, action: Action) {
        let (sender, own) = (self.sender.clone(), action.clone());
        let started = background(move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| own.perform(&context)))
                .unwrap_or_else(|_| Err(Error::new(Code::Io, "the operation crashed")));
            let _ = sender.send(Event::Finished(own.into(), outcome));
        });
        if let Err(error) = started {
            let _ = self.sender.send(Event::Finished(action.into(), Err(error)));
        }
    }

    pub fn next(&self, patience: Duration) -> Option<Event> {
        self.receiver.recv_timeout(patience).ok()
    }
}

fn forward_signals(sender: &Sender<Event>) -> Result<()> {
    let runtime = runtime()?;
    for kind in [
        SignalKind::interrupt(),
        SignalKind::terminate(),
        SignalKind::quit(),
        SignalKind::hangup(),
    ] {
        let _inside = runtime.enter();
        let (mut signals, sender) = (signal(kind).during("listen for signals")?, sender.clone());
        let event = move || {
            if kind == SignalKind::hangup() {
                Event::HungUp
            } else {
                Event::Interrupted
            }
        };
        runtime.spawn(async move {
            while signals.recv().await.is_some() && sender.send(event()).is_ok() {}
        });
    }
    background(move || runtime.block_on(std::future::pending()))
}
