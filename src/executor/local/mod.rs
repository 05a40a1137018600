//! Runs attempts on this machine, each under a wrapper in a pane of its own.
//!
//! [`LocalExecutor`] only passes messages to a thread, [`launch_loop`], which feeds each attempt's state machine,
//! [`launch`], and carries out its effects. Whatever may be slow gets a further thread and answers with a message.

mod awake_clock;
mod finalize;
mod handovers;
mod launch;
mod launch_loop;
mod launcher;
mod local_attempt;
mod panes;
mod preparation;
mod sources;
mod worktrees;
mod wrapper_socket;

use std::path::PathBuf;
use std::sync::mpsc;

pub(super) use self::finalize::finalize_attempt;
use self::handovers::FolderHandovers;
use self::launch::FinalOutcome;
use self::launch_loop::LaunchLoop;
use self::launcher::Launcher;
use self::panes::PaneNews;
use self::preparation::{Preparations, Prepared};
use self::wrapper_socket::{LaunchToken, WrapperNews, WrapperSocket};
use super::remote::home;
use super::{
    AttemptControl, AttemptKey, AttemptPlan, EventSink, Executor, ExecutorEvent, StartMode,
};
use crate::attempt::direct_stop::stop_and_wait;
use crate::model::error::{Error, IoContext, Result};
use crate::model::machine::Machine;
use crate::model::pane::Server;
use crate::model::request::Request;
use crate::model::run::RunRecord;
use crate::model::spec::Worktree;
use crate::model::task::TaskRecord;
use crate::process::background;
use crate::process::cancel::CancelToken;
use crate::store::RunDir;

/// Everything that the launch loop hears: from the supervisor, and from its own helper threads.
enum LocalMessage {
    Start(AttemptKey, Box<AttemptPlan>, StartMode),
    Attach(AttemptKey, Box<TaskRecord>),
    Control(AttemptKey, AttemptControl),
    Announce { title: String, body: String },
    Shutdown,
    Changed(PathBuf),
    Prepared(AttemptKey, Result<Prepared>),
    Pane(AttemptKey, PaneNews),
    Wrapper(LaunchToken, WrapperNews),
    Finalized(AttemptKey, Result<FinalOutcome>),
}

type LocalSender = mpsc::Sender<LocalMessage>;

/// The [`Executor`] for this machine.
pub struct LocalExecutor {
    retirements: CancelToken,
    /// Ends the threads that watch machines.
    watches: CancelToken,
    handovers: FolderHandovers,
    run: RunDir,
    messages: LocalSender,
    events: EventSink,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl LocalExecutor {
    /// With no `server` it can attach to attempts and stop them, but start none. The caller holds the run's lock.
    pub fn new(
        dir: &RunDir,
        run: &RunRecord,
        server: Option<&Server>,
        events: EventSink,
    ) -> Result<Self> {
        let (messages, inbox) = mpsc::channel();
        WrapperSocket::clear_stale(&run.id);
        let launcher = match server {
            Some(server) => Some(Launcher::new(dir, run, server, &messages)?),
            None => None,
        };
        let handovers = FolderHandovers::default();
        let preparations = Preparations::new(handovers.clone());
        let launch_loop = LaunchLoop::new(
            dir,
            run,
            launcher,
            preparations,
            messages.clone(),
            events.clone(),
        );
        let thread = std::thread::Builder::new()
            .spawn(move || launch_loop.run(&inbox))
            .during("start a thread")?;
        Ok(Self {
            retirements: CancelToken::default(),
            watches: CancelToken::default(),
            handovers,
            run: dir.clone(),
            messages,
            events,
            thread: Some(thread),
        })
    }

    fn post(&self, message: LocalMessage) {
        // A loop that has ended has already told the supervisor why.
        let _ = self.messages.send(message);
    }

    /// Does `retire` on a thread, and answers with the errors that it returns.
    fn retire_in_background(
        &self,
        retire: impl FnOnce(&CancelToken) -> Vec<Error> + Send + 'static,
    ) {
        let cancel = self.retirements.clone();
        let events = self.events.clone();
        let started = background(move || events(ExecutorEvent::Retired(retire(&cancel))));
        if let Err(error) = started {
            (self.events)(ExecutorEvent::Retired(vec![error]));
        }
    }

    /// Waits for the last calls to the multiplexer, which takes a few seconds at most.
    fn shut_down(&mut self) {
        self.watches.cancel();
        self.post(LocalMessage::Shutdown);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}

impl Executor for LocalExecutor {
    fn start(&mut self, key: AttemptKey, plan: AttemptPlan, mode: StartMode) {
        self.post(LocalMessage::Start(key, Box::new(plan), mode));
    }

    fn attach(&mut self, key: AttemptKey, task: TaskRecord) {
        self.post(LocalMessage::Attach(key, Box::new(task)));
    }

    fn send(&mut self, key: AttemptKey, control: AttemptControl) {
        self.post(LocalMessage::Control(key, control));
    }

    fn retire(&mut self, worktrees: Vec<Worktree>) {
        // This is counted here and not on the thread, so that the attempt which is started next cannot miss it.
        let has_borrowed = worktrees.iter().any(|worktree| worktree.borrows_folder);
        let handover = has_borrowed.then(|| self.handovers.begin());
        self.retire_in_background(move |cancel| {
            let _handover = handover;
            worktrees::retire(&worktrees, cancel)
        });
    }

    fn retire_last(&mut self, worktrees: Vec<Worktree>) {
        self.retire_in_background(move |cancel| worktrees::retire_last(&worktrees, cancel));
    }

    fn cancel_retirements(&mut self) {
        self.retirements.cancel();
    }

    fn watch_machine(&mut self, machine: Machine) {
        let events = self.events.clone();
        let name = machine.name.clone();
        let tell = move |fault| events(ExecutorEvent::Reach(name.clone(), fault));
        if let Err(error) = home::watch(machine, self.watches.clone(), tell) {
            (self.events)(ExecutorEvent::Unavailable(error));
        }
    }

    fn announce(&mut self, title: String, body: String) {
        self.post(LocalMessage::Announce { title, body });
    }

    fn abandon(&mut self) {
        self.post(LocalMessage::Shutdown);
        stop_and_wait(&self.run, &Request::CancelRun);
    }
}

impl Drop for LocalExecutor {
    fn drop(&mut self) {
        self.shut_down();
    }
}
