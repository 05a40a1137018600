//! What cuts work short: people's requests, the run's deadline, and its budget.

use super::Supervisor;
use crate::model::attempt::StopCause;
use crate::model::run::Request;
use crate::model::time::now;
use crate::scheduler::{SchedulerEvent, TaskIndex};

impl Supervisor {
    pub(super) fn read_requests(&mut self) {
        for request in self.dir.requests() {
            if self
                .requests_seen
                .insert(request.key(), request.clone())
                .is_some()
            {
                continue;
            }
            let task = |order: usize| {
                order
                    .checked_sub(1)
                    .filter(|index| *index < self.tasks.len())
            };
            let event = match request {
                Request::CancelRun => {
                    self.stop_run(StopCause::RunCancelled);
                    continue;
                }
                Request::CancelTask { order } => task(order)
                    .map(|index| SchedulerEvent::StopTask(index, StopCause::TaskCancelled)),
                Request::Redo { order, attempt, .. } => {
                    let is_current = |index: &TaskIndex| {
                        self.tasks[*index].is_running() && self.tasks[*index].attempts == attempt
                    };
                    task(order)
                        .filter(is_current)
                        .map(|index| SchedulerEvent::StopTask(index, StopCause::Redo))
                }
            };
            self.pending_events.extend(event);
        }
    }

    pub(super) fn check_deadline(&mut self) {
        if !self.deadline_passed
            && self
                .run
                .options
                .deadline
                .is_some_and(|deadline| deadline <= now())
        {
            self.deadline_passed = true;
            self.stop_run(StopCause::Deadline);
        }
    }

    fn stop_run(&mut self, cause: StopCause) {
        if self.script.take().is_some() && cause == StopCause::Deadline {
            self.run.error = Some(cause.reason().into());
        }
        self.pending_events
            .extend([SchedulerEvent::StopRun(cause), SchedulerEvent::Close]);
    }

    pub(super) fn check_budget(&mut self) {
        let ended = self
            .tasks
            .iter()
            .filter(|task| task.carried_from.is_none())
            .filter_map(|task| task.usage);
        if self.run.options.budget.is_spent(
            ended.chain(
                self.launches
                    .values()
                    .filter(|launch| !launch.settled_early)
                    .filter_map(|launch| launch.seen.usage),
            ),
        ) {
            self.pending_events.push_back(SchedulerEvent::BudgetSpent);
        }
    }
}
