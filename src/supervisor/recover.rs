//! Takes a run over from its records. A new run is the case in which nothing has happened yet.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};

use super::launch::{Launch, Stage};
use super::panes::{self, Panes};
use super::wrapper_socket::WrapperSocket;
use super::{Event, Sender, Supervisor, SupervisorMode};
use crate::model::attempt::{Ending, StopCause};
use crate::model::error::Result;
use crate::model::pane::Server;
use crate::model::run::RunRecord;
use crate::model::spec::{Access, TaskSpec};
use crate::model::task::{Outcome, TaskRecord, TaskState};
use crate::model::template;
use crate::model::text::one_line;
use crate::mux::{self, PaneGroup};
use crate::process::watch::Watcher;
use crate::runner::{self, Style};
use crate::scheduler::{Arrival, Job, Scheduler, SchedulerEvent, TaskIndex};
use crate::store::{AttemptDir, EventLog, RunDir, Verdict, files};

impl Supervisor {
    pub(super) fn take_over(
        dir: RunDir,
        run: RunRecord,
        mode: SupervisorMode,
        sender: Sender,
    ) -> Result<Self> {
        let tasks = dir.load_tasks(&run)?;
        // A crash may have left part of a batch that was never admitted.
        dir.task_dirs()?
            .iter()
            .filter(|task| task.order() > run.task_count)
            .try_for_each(|task| files::remove_dir(task.path()))?;
        let to_loop = sender.clone();
        let mut watcher = Watcher::new(move |path| _ = to_loop.send(Event::Changed(path)));
        watcher.watch(&dir.requests_folder());
        WrapperSocket::clear_stale(&run.id);
        let mut supervisor = Self {
            scheduler: Scheduler::new(run.effective_concurrency.max(1), run.options.fail_fast),
            // Nothing starts until the scheduler has heard all that happened while nobody listened.
            pending_events: VecDeque::from([SchedulerEvent::Hold(true)]),
            settlements: tasks
                .iter()
                .filter_map(TaskRecord::settlement_number)
                .max()
                .unwrap_or(0),
            log: EventLog::open(&dir)?,
            tasks: Vec::new(),
            index_by_name: HashMap::new(),
            launches: BTreeMap::new(),
            launcher: None,
            script: None,
            requests_seen: HashMap::new(),
            notices_seen: HashSet::new(),
            deadline_passed: false,
            was_interrupted: false,
            all_settled: false,
            fault: None,
            dir,
            run,
            watcher,
            sender,
        };
        if let SupervisorMode::Supervise(server) = mode {
            supervisor.open_for_launches(&server)?;
        }
        supervisor.admit(tasks);
        (0..supervisor.tasks.len()).try_for_each(|index| supervisor.adopt(index))?;
        match supervisor.run.script.clone() {
            Some(script) if supervisor.launcher.is_some() => {
                supervisor.replay_script(&script.name)?
            }
            Some(_) => {}
            None => supervisor.pending_events.push_back(SchedulerEvent::Close),
        }
        supervisor.read_requests();
        supervisor.check_deadline();
        supervisor.check_budget();
        supervisor
            .pending_events
            .push_back(SchedulerEvent::Hold(supervisor.launcher.is_none()));
        Ok(supervisor)
    }

    fn open_for_launches(&mut self, server: &Server) -> Result<()> {
        let (mux, options) = (mux::connect(server), &self.run.options);
        let site = PaneGroup {
            label: one_line(&self.run.label, 40),
            short_id: self.run.id.short().into(),
            layout: options.layout,
            launch: options.launch,
        };
        mux.caller()
            .map_or(Ok(()), |caller| self.dir.save_caller_pane(&caller))?;
        self.launcher = Some((
            WrapperSocket::open(&self.run.id, self.sender.clone())?,
            Panes::start(mux, site, self.sender.clone())?,
        ));
        Ok(())
    }

    /// Hands recorded tasks to the scheduler.
    pub(super) fn admit(&mut self, batch: Vec<TaskRecord>) {
        let first = self.tasks.len();
        self.index_by_name
            .extend(batch.iter().map(|task| task.spec.name.clone()).zip(first..));
        self.tasks.extend(batch);
        let jobs = self.tasks[first..]
            .iter()
            .map(|task| self.job(task))
            .collect();
        self.pending_events.push_back(SchedulerEvent::Admit(jobs));
    }

    fn job(&self, task: &TaskRecord) -> Job {
        let spec = &task.spec;
        Job {
            name: spec.name.clone(),
            checkout: spec.checkout.clone(),
            writes: spec.access == Access::Write,
            needs: spec
                .needs
                .iter()
                .filter_map(|name| self.index_by_name.get(name).copied())
                .collect(),
            retries_left: task.retries_left(),
            fallbacks_left: task.fallbacks_left(),
            can_prestart: self.run.options.prestart && can_prestart(spec),
            arrival: match &task.state {
                TaskState::Settled {
                    outcome: Outcome::Completed,
                    ..
                } => Arrival::Completed,
                TaskState::Settled {
                    outcome: Outcome::Failed(_),
                    ..
                } if task.carried_from.is_none() => Arrival::Failed,
                TaskState::Settled { .. } => Arrival::Dropped,
                TaskState::Queued { .. } if !self.leftover(task).path().exists() => Arrival::Queued,
                // A prepared attempt holds its place until it has been cleared away.
                TaskState::Queued { .. } | TaskState::Running => Arrival::Active,
            },
        }
    }

    /// The folder of an attempt that was prepared and never had its go.
    fn leftover(&self, task: &TaskRecord) -> AttemptDir {
        self.dir.task(task).attempt(task.attempts + 1)
    }

    fn adopt(&mut self, index: TaskIndex) -> Result<()> {
        let task = &self.tasks[index];
        let begun = task.is_running();
        let dir = if begun {
            self.dir.task(task).attempt(task.attempts)
        } else {
            self.leftover(task)
        };
        if !begun && !dir.path().exists() {
            return Ok(());
        }
        let spec = match dir.spec() {
            Ok(spec) if begun || task.outcome().is_none() => spec,
            Err(error) if begun => return Err(error),
            // No pane opens before its folder is whole, and a standby ends with its supervisor.
            _ => {
                return files::remove_dir(dir.path())
                    .map(|()| self.pending_events.push_back(SchedulerEvent::Lost(index)));
            }
        };
        let was_cut_off = matches!(
            dir.verdict(task.spec.gate.is_some()),
            Verdict::Ended(Ending::CutOff(_))
        );
        let mut launch = Launch::new(dir.clone(), spec.id, Stage::Ending);
        (launch.begun, launch.pane) = (begun, dir.pane());
        launch.orphaned = !begun || was_cut_off || !dir.has_wrapper();
        if let (Some(pane), Some((_, panes)), false) =
            (&launch.pane, &self.launcher, launch.orphaned)
        {
            panes.send(panes::Job::Adopt(pane.clone()));
        }
        self.watcher.watch(dir.path());
        self.launches.insert(index, launch);
        self.finalize(index, None)?;
        if begun {
            self.relay_state(index)
        } else {
            self.stop(index, StopCause::TaskCancelled)
        }
    }
}

fn can_prestart(task: &TaskSpec) -> bool {
    let boots_idle = task
        .agent()
        .is_some_and(|agent| runner::of(&agent.runner).style() == Style::Standby);
    boots_idle
        && match &task.worktree {
            // A writer holds its checkout from before it boots, and a queued one would keep other runs waiting.
            None => task.access == Access::Read,
            // A set-up command is work, which needs a slot; and a base with placeholders may still move.
            Some(worktree) => {
                worktree.owner == task.name
                    && worktree.setup.is_none()
                    && template::placeholders(&worktree.base).next().is_none()
            }
        }
}
