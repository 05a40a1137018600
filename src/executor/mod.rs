//! Gets one attempt run somewhere, and tells what became of it.
//!
//! The supervisor decides what runs and keeps the task records. An executor does everything that is slow or that
//! depends on where the attempt runs: Git, panes, processes and the user's `output` files.

mod background;
pub mod briefing;
mod launch_text;
pub mod local;
mod preflight;
mod prepare;
pub mod remote;

use std::sync::Arc;

pub use self::launch_text::describe_launch;
pub use self::preflight::{IfOutOfReach, check_cost_can_be_limited, check_runnable};
pub use self::prepare::recorded_slot;
use crate::model::attempt::{AttemptState, Ending, StopCause};
use crate::model::error::Error;
use crate::model::machine::Machine;
use crate::model::run::RunOptions;
use crate::model::spec::Worktree;
use crate::model::task::{Changes, TaskRecord};
use crate::store::{AttemptDir, RunDir};

/// Runs attempts. Except for [`Self::abandon`], every method returns at once, and the answers come as
/// [`ExecutorEvent`]s. Dropping an executor leaves the attempts that had their go working.
pub trait Executor {
    /// Prepares an attempt, up to the point at which it waits for [`AttemptControl::Go`].
    fn start(&mut self, key: AttemptKey, plan: AttemptPlan, mode: StartMode);

    /// Takes over the attempt that an earlier supervisor left of `task`: the running one if the task is running, and
    /// otherwise the one that was prepared and never had its go.
    fn attach(&mut self, key: AttemptKey, task: TaskRecord);

    /// A control for an attempt that has moved on in the meantime has no effect.
    fn send(&mut self, key: AttemptKey, control: AttemptControl);

    /// Removes those of the worktrees whose branches hold all of their work. One [`ExecutorEvent::Retired`] answers.
    fn retire(&mut self, worktrees: Vec<Worktree>);

    /// Like [`Self::retire`], once the run's last task has settled. The folders that its slots lent go too.
    fn retire_last(&mut self, worktrees: Vec<Worktree>) {
        self.retire(worktrees);
    }

    /// Gives the removal of worktrees, now and from here on, only a few more seconds.
    fn cancel_retirements(&mut self) {}

    /// From now on, tells with [`ExecutorEvent::Reach`] whenever `machine` stops or starts answering.
    fn watch_machine(&mut self, _machine: Machine) {}

    /// Tells the user, where there is a place for that.
    fn announce(&mut self, title: String, body: String);

    /// Ends the processes of every attempt, records nothing, and waits until they are gone.
    /// This is how a cancel is obeyed when the records cannot be written.
    fn abandon(&mut self);
}

/// Names one attempt for the life of a supervisor. No key is used twice, so late news of one attempt cannot be taken
/// for news of the next.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptKey(pub u64);

/// Everything that an attempt is made from.
#[derive(Debug, Clone)]
pub struct AttemptPlan {
    pub run: RunDir,
    pub options: Arc<RunOptions>,
    /// The name of the run's mission.
    pub mission: Option<String>,
    /// The task as it is on record, with its placeholders still in it.
    pub task: TaskRecord,
    /// The tasks that it needs, all of them completed.
    pub upstream: Vec<TaskRecord>,
    /// The commit that its worktree started from, if a task has worked there already.
    pub pinned_base: Option<String>,
    /// The lowest number, from 0, that none of the run's other live attempts has. Standbys have one too.
    pub slot: usize,
    /// The one of the task's machines that it is to run on. `None` for a task that names none.
    pub machine: Option<Machine>,
    /// What the attempts that have ended have left of the run's `--max-cost`.
    pub run_cost_left: Option<f64>,
}

impl AttemptPlan {
    pub fn dir(&self) -> AttemptDir {
        self.run.task(&self.task).attempt(self.task.attempts + 1)
    }
}

/// Whether an attempt is started for its turn or ahead of it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum StartMode {
    /// The go follows as soon as the attempt is ready.
    Now,
    /// The attempt boots out of the way and waits for its turn. If it fails before its go, it was no attempt.
    Standby,
}

/// What the supervisor may tell an executor about one attempt.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum AttemptControl {
    /// The go is on record, so the work may begin.
    Go,
    Stop(StopCause),
    /// Whatever follows from the attempt's end has been started, so its place need not be kept for a successor.
    Release,
}

/// Where an executor sends its events, from any thread.
pub type EventSink = Arc<dyn Fn(ExecutorEvent) + Send + Sync>;

/// What an executor tells the supervisor.
#[derive(Debug)]
pub enum ExecutorEvent {
    Attempt(AttemptKey, AttemptEvent),
    /// The answer to [`Executor::retire`], with the reason for each worktree that was kept.
    Retired(Vec<Error>),
    /// Nothing more can be started, and no task is to blame. The attempts that are working go on.
    Unavailable(Error),
    /// The machine of this name is out of reach for this reason, or with none, answers again.
    Reach(String, Option<Error>),
    /// An attempt's records cannot be read or written, so the supervisor has to stop.
    Failed(Error),
}

/// What is told of one attempt. At most one of `Ended`, `Lost` and `NotStarted` comes, and `Gone` always comes last.
/// `Gone` comes without any of the three when the attempt is left, as it is, for a later supervisor.
#[derive(Debug, Clone, PartialEq)]
pub enum AttemptEvent {
    /// It waits for its go. This comes again when its gate has to be run a second time.
    Ready(ReadyAttempt),
    /// It died while it waited, so it must not be given a go. Its end follows.
    NoLongerReady,
    /// The attached attempt is still working.
    Adopted,
    State(Box<AttemptState>),
    /// It counts as an attempt, and its changes are saved.
    Ended(Ending, Option<Changes>),
    /// Its work was cut off through no fault of the task, so another attempt costs no retry.
    Lost(Option<Changes>),
    /// It ended before its go through no fault of the task, so it does not count as an attempt.
    NotStarted(Option<Changes>),
    /// None of its processes is left.
    Gone,
}

/// What the supervisor records of an attempt when it gives the go.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ReadyAttempt {
    pub pane_id: Option<String>,
    /// The commit that its worktree started from.
    pub base_commit: Option<String>,
}
