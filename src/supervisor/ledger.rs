//! The run's records: the supervisor's copy of them, and every change that it writes.
//!
//! Sums and counts over the tasks are kept up to date as the tasks change, so that no event costs a pass over them all.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use itertools::Itertools;

use super::admission::{TaskBatch, TaskOrigin};
use super::driver::{DriverEnd, DriverNews, RunLink};
use super::{SupervisorSender, run_output};
use crate::executor::AttemptPlan;
use crate::model::approval::Approval;
use crate::model::attempt::Ending;
use crate::model::error::Result;
use crate::model::event::EventKind;
use crate::model::machine::Machine;
use crate::model::occupancy::MostAtOnce;
use crate::model::provider_limit::{ProviderLimit, providers_of};
use crate::model::request::RunChange;
use crate::model::run::{RunOptions, RunRecord, RunStatus};
use crate::model::spec::{Access, TaskSpec, Worktree};
use crate::model::task::{Changes, Handover, Outcome, TaskRecord, TaskState, TaskStatus};
use crate::model::template;
use crate::model::template::Args;
use crate::model::text::one_line;
use crate::model::time::now;
use crate::model::usage::{Budget, Usage};
use crate::process::cancel::CancelToken;
use crate::runner::{self, Style};
use crate::scheduler::{Arrival, Job, RequeueReason, TaskIndex};
use crate::store::{AttemptDir, EventLog, RunDir, Verdict, files};

/// The run's record and its tasks' records, in memory and on disk.
pub struct RunLedger {
    dir: RunDir,
    run: RunRecord,
    options: Arc<RunOptions>,
    tasks: Vec<TaskRecord>,
    index_by_name: HashMap<String, TaskIndex>,
    checkouts: HashMap<PathBuf, CheckoutUse>,
    groups: HashMap<String, GroupMembers>,
    most_at_once: MostAtOnce,
    /// What this run's ended attempts have used. Its cost is the sum of those that are known.
    spent: Option<Usage>,
    settlements: usize,
    /// How the attempt ended that the scheduler is deciding about. The attempt's folder may say less, since saving
    /// its changes can fail after it is sealed.
    last_endings: HashMap<TaskIndex, Ending>,
    /// The records of the followed tasks that the scheduler is about to settle.
    carried_records: HashMap<TaskIndex, TaskRecord>,
    log: EventLog,
    notices_given: HashSet<String>,
    /// The run's driver, for as long as it has one.
    driver: Option<mpsc::Sender<DriverNews>>,
    driver_stopped: CancelToken,
    /// The status that the driver has given the run.
    status_by_driver: Option<RunStatus>,
}

/// What is known of the tasks that work in one checkout.
#[derive(Default)]
struct CheckoutUse {
    unsettled: usize,
    base_commit: Option<String>,
}

/// The items or variants of one group.
#[derive(Default)]
struct GroupMembers {
    all: Vec<TaskIndex>,
    unsettled: usize,
}

impl RunLedger {
    /// A ledger with no tasks in it yet.
    pub fn open(dir: RunDir, mut run: RunRecord) -> Result<Self> {
        // A record of an earlier release has only its effective concurrency, which may fall from here on.
        run.slots = Some(run.slots());
        // A crash may have left part of a batch that was never admitted.
        for task in dir.task_dirs()? {
            if task.order() > run.task_count {
                files::remove_dir(task.path())?;
            }
        }
        Ok(Self {
            log: EventLog::open(&dir)?,
            options: Arc::new(run.options.clone()),
            dir,
            run,
            tasks: Vec::new(),
            index_by_name: HashMap::new(),
            checkouts: HashMap::new(),
            groups: HashMap::new(),
            most_at_once: MostAtOnce::default(),
            spent: None,
            settlements: 0,
            last_endings: HashMap::new(),
            carried_records: HashMap::new(),
            notices_given: HashSet::new(),
            driver: None,
            driver_stopped: CancelToken::default(),
            status_by_driver: None,
        })
    }

    pub fn dir(&self) -> &RunDir {
        &self.dir
    }

    pub fn run(&self) -> &RunRecord {
        &self.run
    }

    pub fn tasks(&self) -> &[TaskRecord] {
        &self.tasks
    }

    /// The items or variants of the group called `name`, as far as they have been admitted.
    pub fn members_of(&self, name: &str) -> &[TaskIndex] {
        self.groups.get(name).map_or(&[], |group| &group.all)
    }

    pub fn members_have_settled(&self, name: &str) -> bool {
        let group = self.groups.get(name);
        group.is_none_or(|group| group.unsettled == 0)
    }

    pub fn spent(&self) -> Option<Usage> {
        self.spent
    }

    /// The folder of the task's running attempt, or else of the one that is to come.
    pub fn live_attempt_dir(&self, index: TaskIndex) -> AttemptDir {
        let task = &self.tasks[index];
        let number = task.attempts + u32::from(!task.is_running());
        self.dir.task(task).attempt(number)
    }

    pub fn link_driver(&mut self, supervisor: SupervisorSender) -> RunLink {
        let (driver, news) = mpsc::channel();
        self.driver = Some(driver);
        let link = RunLink::new(
            self.dir.clone(),
            self.run.clone(),
            self.tasks.clone(),
            self.log.clone(),
            supervisor,
            news,
        );
        self.driver_stopped = link.stopped.clone();
        link
    }

    pub fn has_driver(&self) -> bool {
        self.driver.is_some()
    }

    /// Stops the driver, and keeps how it ended.
    pub fn end_driver(&mut self, end: DriverEnd) -> Result<()> {
        self.driver = None;
        self.run.value = end.value;
        self.run.error = end.error;
        self.status_by_driver = end.status;
        self.dir.save(&self.run)
    }

    /// Stops the driver, if there is one, because the run is being stopped. `error` is on record once the run ends.
    pub fn stop_driver(&mut self, error: Option<&str>) {
        self.driver_stopped.cancel();
        if self.driver.take().is_some()
            && let Some(error) = error
        {
            self.run.error = Some(error.to_owned());
        }
    }

    fn tell_driver(&self, news: impl FnOnce() -> DriverNews) {
        if let Some(driver) = &self.driver {
            let _ = driver.send(news());
        }
    }

    /// Makes the tasks of a batch count, and returns what the scheduler needs to know of them.
    pub fn admit(&mut self, batch: TaskBatch) -> Result<Vec<Job>> {
        for task in batch.tasks() {
            if task.carried_from.is_none() {
                self.most_at_once.add(&task.spec);
            }
        }
        let effective = self.most_at_once.within_run(&self.run);
        let was_effective = std::mem::replace(&mut self.run.effective_concurrency, effective);
        if batch.origin() != TaskOrigin::Records {
            let count = batch.tasks().len();
            self.run.task_count += count;
            self.dir.save(&self.run)?;
            self.log.record(None, EventKind::Admitted { count })?;
            self.tell_driver(|| DriverNews::Recorded);
        } else if effective != was_effective {
            self.dir.save(&self.run)?;
        }
        let first = self.tasks.len();
        if first == 0 {
            // Copying the list would double the memory that a large run needs as it starts.
            self.tasks = batch.into_tasks();
        } else {
            self.tasks.extend(batch.into_tasks());
        }
        for index in first..self.tasks.len() {
            self.count_in(index);
        }
        Ok((first..self.tasks.len())
            .map(|index| self.job(index))
            .collect())
    }

    /// Adds a newly admitted task to the ledger's sums and indexes.
    fn count_in(&mut self, index: TaskIndex) {
        let task = &self.tasks[index];
        self.index_by_name.insert(task.spec.name.clone(), index);
        self.settlements = self.settlements.max(task.settlement_number().unwrap_or(0));
        let checkout = self
            .checkouts
            .entry(task.spec.checkout.clone())
            .or_default();
        checkout.unsettled += usize::from(task.outcome().is_none());
        if let Some(name) = task.spec.group() {
            let group = self.groups.entry(name.to_owned()).or_default();
            group.all.push(index);
            group.unsettled += usize::from(task.outcome().is_none());
        }
        if task.carried_from.is_none() {
            self.spend(task.usage);
        }
        self.remember_base(index);
    }

    fn job(&self, index: TaskIndex) -> Job {
        let task = &self.tasks[index];
        let is_followed = task.follows.is_some();
        let is_external = task.spec.is_group() || is_followed;
        let providers = task.spec.agent().map(providers_of).unwrap_or_default();
        let arrival = match task.outcome() {
            Some(Outcome::Completed) => Arrival::Completed,
            Some(Outcome::Failed(_)) if task.carried_from.is_none() => Arrival::Failed,
            Some(_) => Arrival::Dropped,
            None if is_external => Arrival::Queued,
            None if task.is_running() => Arrival::Active,
            // An attempt that was prepared and never had its go holds its place until it has been cleared away.
            None if self.live_attempt_dir(index).path().exists() => Arrival::Active,
            None => Arrival::Queued,
        };
        Job {
            name: task.spec.name.clone(),
            checkout: task.spec.checkout.clone(),
            writes: task.spec.access == Access::Write && !is_external,
            // A followed task has its needs met in the run where it is at work.
            needs: self.needs_of(task).filter(|_| !is_followed).collect(),
            retries_left: task.retries_left(),
            fallbacks_left: task.fallbacks_left(),
            can_prestart: self.options.prestart && can_prestart(&task.spec),
            is_external,
            needs_approval: task.spec.guards.approve,
            providers: providers
                .into_iter()
                .skip(task.fallbacks_used as usize)
                .collect(),
            machines: task.spec.machines.clone(),
            latest_machine: task.machine.clone(),
            arrival,
        }
    }

    fn needs_of(&self, task: &TaskRecord) -> impl Iterator<Item = TaskIndex> {
        let names = task.spec.needs.iter();
        names.filter_map(|name| self.index_by_name.get(name).copied())
    }

    /// Notes where the task's next attempt goes. This reaches the disk with that attempt's go.
    pub fn choose_machine(&mut self, index: TaskIndex, name: &str) {
        let task = &mut self.tasks[index];
        if !task.spec.machines.is_empty() {
            task.machine = Some(name.to_owned());
        }
    }

    pub fn plan(&self, index: TaskIndex, slot: usize) -> AttemptPlan {
        let task = &self.tasks[index];
        let checkout = self.checkouts.get(&task.spec.checkout);
        let spent = self.spent.and_then(|usage| usage.cost).unwrap_or(0.0);
        let is_chosen = |machine: &&Machine| Some(&machine.name) == task.machine.as_ref();
        AttemptPlan {
            run: self.dir.clone(),
            options: self.options.clone(),
            mission: self.run.mission.clone(),
            task: task.clone(),
            upstream: self
                .needs_of(task)
                .map(|need| self.tasks[need].clone())
                .collect(),
            pinned_base: checkout.and_then(|checkout| checkout.base_commit.clone()),
            slot,
            machine: task.spec.machines.iter().find(is_chosen).cloned(),
            run_cost_left: self.options.max_cost.map(|limit| limit - spent),
        }
    }

    /// Records what a user has changed in the live run.
    pub fn change(&mut self, change: &RunChange) -> Result<()> {
        let was_paused = self.run.paused;
        change.apply_to(&mut self.run);
        self.run.effective_concurrency = self.most_at_once.within_run(&self.run);
        self.save_options()?;
        match (was_paused, self.run.paused) {
            (false, true) => self.log.record(None, EventKind::Paused),
            (true, false) => self.log.record(None, EventKind::Resumed),
            _ => Ok(()),
        }
    }

    pub fn add_args(&mut self, args: &Args) -> Result<()> {
        if args.is_empty() {
            return Ok(());
        }
        self.run.options.args.extend(args.clone());
        self.save_options()
    }

    pub fn narrow_budget(&mut self, budget: Budget) -> Result<()> {
        self.run.options.budget = self.run.options.budget.narrowed_by(budget);
        self.save_options()?;
        self.tell_driver(|| DriverNews::Recorded);
        Ok(())
    }

    fn save_options(&mut self) -> Result<()> {
        self.options = Arc::new(self.run.options.clone());
        self.dir.save(&self.run)
    }

    pub fn provider_limit(&self, provider: &str) -> Option<&ProviderLimit> {
        let mut limits = self.run.provider_limits.iter();
        limits.find(|limit| limit.provider == provider)
    }

    /// Records the limit that `provider` answers with, or that it has none any more.
    pub fn set_provider_limit(
        &mut self,
        provider: &str,
        limit: Option<ProviderLimit>,
    ) -> Result<()> {
        if self.provider_limit(provider) == limit.as_ref() {
            return Ok(());
        }
        let limits = &mut self.run.provider_limits;
        limits.retain(|known| known.provider != provider);
        limits.extend(limit);
        self.dir.save(&self.run)
    }

    pub fn set_approval(&mut self, index: TaskIndex, approval: Approval) -> Result<()> {
        self.tasks[index].approval = Some(Box::new(approval));
        self.save_task(index)
    }

    /// Has [`Self::settle`] keep `record`, with which a followed task has settled in its own run. With no record,
    /// the task is no longer followed, so that a retry runs it.
    pub fn stop_following(&mut self, index: TaskIndex, record: Option<TaskRecord>) {
        match record {
            Some(record) => _ = self.carried_records.insert(index, record),
            None => self.tasks[index].follows = None,
        }
    }

    /// Records the go of the task's next attempt.
    pub fn record_go(&mut self, index: TaskIndex, base_commit: Option<String>) -> Result<()> {
        let task = &mut self.tasks[index];
        if base_commit.is_some() {
            task.changes.get_or_insert_default().base_commit = base_commit;
        }
        task.attempts += 1;
        task.state = TaskState::Running;
        task.started_at.get_or_insert_with(now);
        self.remember_base(index);
        self.save_task(index)
    }

    /// Counts the listing of a group's outcomes as its one attempt. This reaches the disk with its settlement.
    pub fn count_listing(&mut self, index: TaskIndex) {
        let members = self.members_of(&self.tasks[index].spec.name).iter();
        let first_start = members.filter_map(|it| self.tasks[*it].started_at).min();
        let task = &mut self.tasks[index];
        task.attempts += 1;
        task.state = TaskState::Running;
        task.started_at = first_start.or_else(|| Some(now()));
    }

    pub fn keep_changes(&mut self, index: TaskIndex, changes: Option<Changes>) {
        if changes.is_some() {
            self.tasks[index].changes = changes;
            self.remember_base(index);
        }
    }

    /// Counts an attempt that has ended. Nothing is written yet: this reaches the disk together with what the
    /// scheduler decides, so that a crash cannot count it twice.
    pub fn count_attempt(
        &mut self,
        index: TaskIndex,
        ending: Option<Ending>,
        usage: Option<Usage>,
    ) {
        let task = &mut self.tasks[index];
        if !task.is_running() {
            task.attempts += 1;
        }
        task.usage = Usage::total([task.usage, usage]);
        self.spend(usage);
        if let Some(ending) = ending {
            self.last_endings.insert(index, ending);
        }
    }

    fn spend(&mut self, usage: Option<Usage>) {
        let priced = usage.map(|usage| Usage {
            cost: usage.cost.or(Some(0.0)),
            ..usage
        });
        self.spent = Usage::total([self.spent, priced]);
    }

    fn remember_base(&mut self, index: TaskIndex) {
        let task = &self.tasks[index];
        if let Some(changes) = &task.changes
            && let Some(checkout) = self.checkouts.get_mut(&task.spec.checkout)
            && checkout.base_commit.is_none()
        {
            checkout.base_commit = changes.base_commit.clone();
        }
    }

    /// Queues a task again. `guidance` is what a redo adds to its prompt.
    pub fn requeue(
        &mut self,
        index: TaskIndex,
        reason: RequeueReason,
        guidance: Option<String>,
    ) -> Result<()> {
        let task = &mut self.tasks[index];
        if reason == RequeueReason::Lost && !task.is_running() {
            return Ok(());
        }
        let last = self.dir.task(task).attempt(task.attempts);
        let ending = self.last_endings.remove(&index).unwrap_or_else(|| {
            match last.verdict(task.spec.has_checks()) {
                Verdict::Ended(ending) => ending,
                Verdict::Open | Verdict::AwaitingGate => Ending::Completed,
            }
        });
        let next_step = match reason {
            RequeueReason::Retry { after } => {
                task.retries_used += 1;
                format!(
                    "retry {} of {} in {after}",
                    task.retries_used, task.spec.retries
                )
            }
            RequeueReason::Fallback => {
                let position = task.fallbacks_used as usize;
                task.fallbacks_used += 1;
                let agent = task.spec.agent();
                let model = agent.and_then(|agent| agent.fallback_models.get(position));
                format!("falling back to {}", model.map_or("", String::as_str))
            }
            RequeueReason::Redo => {
                task.guidance.extend(guidance);
                "starting over".into()
            }
            RequeueReason::Limit => "waiting for its provider's limit to pass".into(),
            RequeueReason::Lost => "trying again".into(),
        };
        task.state = TaskState::Queued {
            handover: Some(Handover {
                ended: last.explain(&ending),
                fresh: reason == RequeueReason::Redo,
            }),
        };
        self.save_task(index)?;
        let reason = format!("{next_step} ({})", one_line(&ending.to_string(), 200));
        self.note(index, EventKind::Requeued { reason })
    }

    /// Records a task's outcome. Returns its worktree if no other task has any more use for it.
    pub fn settle(&mut self, index: TaskIndex, outcome: Outcome) -> Result<Option<Worktree>> {
        self.last_endings.remove(&index);
        let mut completed_at = now();
        // A stop may have come first, and then the task settles with no work of its own.
        let carried = self.carried_records.remove(&index);
        if let Some(record) = carried.filter(|record| record.outcome() == Some(&outcome)) {
            completed_at = record.completed_at().unwrap_or(completed_at);
            self.tasks[index] = record;
            self.remember_base(index);
        }
        let task = &mut self.tasks[index];
        let task_dir = self.dir.task(task);
        let attempt = task_dir.attempt(task.attempts);
        let has_own_end = task.is_running() || task.is_completed();
        let report = attempt.report_without_data().filter(|_| has_own_end);
        if report.is_some() {
            files::copy_if_present(&attempt.report_path(), &task_dir.report_path())?;
        }
        let detail = match &outcome {
            Outcome::Completed => report.map(|report| report.summary).unwrap_or_default(),
            Outcome::Failed(failure) | Outcome::Skipped(failure) => failure.to_string(),
            Outcome::Cancelled { reason } => reason.clone(),
        };
        let event = EventKind::Settled {
            status: outcome.status(),
            detail: one_line(&detail, 400),
        };
        self.settlements += 1;
        task.state = TaskState::Settled {
            number: self.settlements,
            outcome,
            completed_at,
        };
        task_dir.save(task)?;
        self.note(index, event)?;
        // The driver hears last, so that whatever it logs in answer comes after the settlement.
        self.tell_driver_of(index);

        let task = &self.tasks[index];
        if let Some(group) = task.spec.group().and_then(|name| self.groups.get_mut(name)) {
            group.unsettled = group.unsettled.saturating_sub(1);
        }
        let checkout = self
            .checkouts
            .entry(task.spec.checkout.clone())
            .or_default();
        checkout.unsettled = checkout.unsettled.saturating_sub(1);
        if checkout.unsettled > 0 || task.carried_from.is_some() {
            return Ok(None);
        }
        Ok(self.worktree_of(task))
    }

    /// The task's worktree, with the commit that it started from once any task has started there.
    fn worktree_of(&self, task: &TaskRecord) -> Option<Worktree> {
        let mut worktree = task.spec.worktree.clone()?;
        if let Some(base) = &self.checkouts.get(&task.spec.checkout)?.base_commit {
            worktree.base.clone_from(base);
        }
        Some(worktree)
    }

    /// Each worktree in which this run's own tasks worked.
    pub fn worktrees(&self) -> Vec<Worktree> {
        let own_tasks = self.tasks.iter().filter(|task| task.carried_from.is_none());
        own_tasks
            .filter_map(|task| self.worktree_of(task))
            .unique_by(|worktree| worktree.path.clone())
            .collect()
    }

    pub fn statuses(&self) -> impl Iterator<Item = TaskStatus> + Clone {
        let outcomes = self.tasks.iter().filter_map(TaskRecord::outcome);
        outcomes.map(Outcome::status)
    }

    /// Settles the run itself.
    pub fn finish(&mut self, was_cancelled: bool, interrupt: &CancelToken) -> Result<()> {
        let status = if was_cancelled {
            RunStatus::Cancelled
        } else if self.run.error.is_some() {
            RunStatus::Failed
        } else if let Some(status) = self.status_by_driver {
            status
        } else {
            RunStatus::of_tasks(self.statuses())
        };
        self.run.status = status;
        if let Some(file) = &self.run.options.output
            && let Err(failure) =
                run_output::write(&self.dir, &self.run, &self.tasks, file, interrupt)?
        {
            self.run
                .error
                .get_or_insert(format!("the run {}", failure.error));
            if !was_cancelled {
                self.run.status = RunStatus::Failed;
            }
        }
        let status = self.run.status;
        self.run.paused = false;
        self.run.provider_limits.clear();
        self.run.completed_at = Some(now());
        self.dir.save_total_usage(&self.tasks);
        self.log.record(None, EventKind::Finished { status })?;
        self.dir.save(&self.run)
    }

    /// Adds a line about a task to the run's events.
    pub fn note(&self, index: TaskIndex, kind: EventKind) -> Result<()> {
        self.log.record(Some(&self.tasks[index]), kind)
    }

    /// Each distinct notice is given once, however many tasks it concerns.
    pub fn notice(&mut self, text: String) -> Result<()> {
        if self.notices_given.insert(text.clone()) {
            self.log.record(None, EventKind::Notice { text })?;
        }
        Ok(())
    }

    /// A notice of something that can happen more than once, and is news each time.
    pub fn notice_again(&self, text: String) -> Result<()> {
        self.log.record(None, EventKind::Notice { text })
    }

    fn save_task(&self, index: TaskIndex) -> Result<()> {
        let task = &self.tasks[index];
        self.dir.task(task).save(task)?;
        self.tell_driver_of(index);
        Ok(())
    }

    fn tell_driver_of(&self, index: TaskIndex) {
        self.tell_driver(|| DriverNews::TaskChanged(Box::new(self.tasks[index].clone())));
    }
}

fn can_prestart(task: &TaskSpec) -> bool {
    let boots_idle = task
        .agent()
        .is_some_and(|agent| runner::of(&agent.runner).style() == Style::Standby);
    if !boots_idle || task.guards.approve || !task.machines.is_empty() {
        return false;
    }
    match &task.worktree {
        // A writer holds its checkout from before it boots, and a queued one would keep other runs waiting.
        None => task.access == Access::Read,
        // A slot's folder is not free until the task before this one has ended.
        Some(worktree) if worktree.borrows_folder => false,
        // A set-up command is work, which needs a slot; and a base with placeholders may still move.
        Some(worktree) => {
            worktree.owner == task.name
                && worktree.setup.is_none()
                && template::placeholders(&worktree.base).next().is_none()
        }
    }
}
