//! Keeps the wrapper listening, whatever step it is waiting for.

use std::io::{BufRead, BufReader};
use std::os::unix::net::UnixStream;
use std::time::Instant;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getpgrp};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;

use super::{Interruption, Wrapper};
use crate::attempt::handshake::GO;
use crate::attempt::report;
use crate::model::attempt::Ending;
use crate::model::error::{IoContext, Result};
use crate::model::task::ErrorKind;
use crate::mux::AgentState;
use crate::process::background;
use crate::process::watch::Watcher;
use crate::store::AttemptDir;

pub enum Wake {
    Files,
    Go,
    SupervisorGone,
    Signal(Signal),
    /// What the multiplexer saw of an agent that has no hooks.
    Observed(AgentState),
    /// The user pressed Enter in a pane that was kept.
    Dismissed,
}

pub struct EventSources {
    pub sender: mpsc::UnboundedSender<Wake>,
    pub wakes: mpsc::UnboundedReceiver<Wake>,
    watcher: Watcher,
}

impl EventSources {
    pub fn new(dir: &AttemptDir, supervisor: BufReader<UnixStream>) -> Result<Self> {
        let (sender, wakes) = mpsc::unbounded_channel();
        // INT and QUIT from the keyboard are for the child, which shares our group; we only have to survive them.
        for kind in [
            Signal::SIGHUP,
            Signal::SIGTERM,
            Signal::SIGINT,
            Signal::SIGQUIT,
            Signal::SIGTSTP,
            Signal::SIGWINCH,
        ] {
            let (mut stream, sender) = (
                signal(SignalKind::from_raw(kind as i32)).during("listen for signals")?,
                sender.clone(),
            );
            tokio::spawn(async move {
                while stream.recv().await.is_some() && sender.send(Wake::Signal(kind)).is_ok() {}
            });
        }
        let (to_loop, report, inbox) = (
            sender.clone(),
            dir.report_path(),
            dir.inbox().folder().to_owned(),
        );
        let mut watcher = Watcher::new(move |path| {
            if path.starts_with(&inbox) || path == report {
                let _ = to_loop.send(Wake::Files);
            }
        });
        watcher.watch(dir.path());
        watcher.watch(dir.inbox().folder());
        let to_loop = sender.clone();
        background(move || {
            let go = supervisor
                .lines()
                .map_while(Result::ok)
                .any(|line| line == GO.trim_end());
            let _ = to_loop.send(if go { Wake::Go } else { Wake::SupervisorGone });
        })?;
        Ok(Self {
            sender,
            wakes,
            watcher,
        })
    }
}

impl Wrapper {
    /// Waits for `step`, unless the attempt ends first.
    pub(super) async fn until<T>(
        &mut self,
        step: impl Future<Output = T>,
    ) -> Result<T, Interruption> {
        let mut step = std::pin::pin!(step);
        loop {
            self.catch_up()?;
            tokio::select! {
                biased;
                wake = self.next_wake() => self.handle(wake),
                done = &mut step => return Ok(done),
            }
        }
    }

    pub(super) async fn until_go(&mut self) -> Result<(), Interruption> {
        loop {
            self.catch_up()?;
            if self.machine.has_go() {
                return Ok(());
            }
            let wake = self.next_wake().await;
            self.handle(wake);
        }
    }

    async fn next_wake(&mut self) -> Wake {
        let fallback = Instant::now() + self.sources.watcher.fallback_interval();
        let due = self
            .machine
            .next_deadline()
            .map_or(fallback, |deadline| deadline.min(fallback));
        tokio::time::timeout_at(due.into(), self.sources.wakes.recv())
            .await
            .ok()
            .flatten()
            .unwrap_or(Wake::Files)
    }

    fn handle(&mut self, wake: Wake) {
        match wake {
            Wake::Go => {
                if self
                    .no_writer_since
                    .take()
                    .is_some_and(|no_writer_since| !no_writer_since.has_lasted())
                {
                    self.machine.restart();
                }
                self.machine.go(Instant::now());
            }
            Wake::SupervisorGone => self.machine.end(Ending::cut_off(
                ErrorKind::LaunchFailed,
                "the supervisor left before the task began",
            )),
            Wake::Signal(Signal::SIGHUP) => {
                self.terminal.hung_up();
                self.machine.end(Ending::cut_off(
                    ErrorKind::PaneClosed,
                    "its pane was closed",
                ));
            }
            Wake::Signal(Signal::SIGTERM) => self.machine.end(Ending::cut_off(
                ErrorKind::Exited,
                "its wrapper was sent SIGTERM",
            )),
            // There is no shell in this pane to bring a suspended child back.
            Wake::Signal(Signal::SIGTSTP) => _ = killpg(getpgrp(), Signal::SIGCONT),
            Wake::Signal(Signal::SIGWINCH) => {
                if let (true, Some(child)) =
                    (self.terminal.pass_on_size(), self.machine.state.process)
                {
                    // The child was told along with us, which was too early to see the new size.
                    let _ = kill(Pid::from_raw(child.pid.cast_signed()), Signal::SIGWINCH);
                }
            }
            Wake::Observed(state) => self.machine.observed(state),
            Wake::Files | Wake::Signal(_) | Wake::Dismissed => {}
        }
    }

    fn catch_up(&mut self) -> Result<(), Interruption> {
        self.read_mail();
        let signs = self
            .session
            .as_mut()
            .map(|session| session.catch_up(&mut self.machine.state));
        signs
            .into_iter()
            .flatten()
            .for_each(|sign| self.machine.receive(sign, Instant::now()));
        if self.terminal.has_new_output() {
            self.machine.alive(Instant::now());
        }
        self.machine.check_clocks(Instant::now());
        for message in self.machine.take_outgoing() {
            self.dir.outbox().post(&message)?;
        }
        self.publish_state();
        self.machine.interruption().map_or(Ok(()), Err)
    }

    pub(super) fn read_mail(&mut self) {
        // The inbox comes first: a turn that ended after its report must not look like one that ended without.
        let mail = self.dir.inbox().take(|_| true);
        if self.machine.awaits_report() && report::has_arrived(&self.dir, &self.spec) {
            self.machine.reported(Instant::now());
        }
        mail.into_iter()
            .for_each(|mail| self.machine.read_inbox_item(mail, Instant::now()));
    }

    /// A failed write is tried again at the next wake: a full disk must not end the work.
    pub(super) fn publish_state(&mut self) {
        let state = &self.machine.state;
        if self.saved_state.as_ref() != Some(state) && self.dir.save_state(state).is_ok() {
            self.saved_state = Some(state.clone());
        }
        self.sidebar.show(state, self.machine.has_go());
    }
}
