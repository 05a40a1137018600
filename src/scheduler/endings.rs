//! What follows when an attempt ends or a stop is asked for.

use super::{Phase, RequeueReason, Scheduler, SchedulerEffect, TaskIndex};
use crate::model::attempt::{Ending, StopCause};
use crate::model::task::{ErrorKind, Failure, Outcome};
use crate::model::text::quoted;
use crate::model::time::{Millis, Time};

const LONGEST_BACKOFF_SECONDS: u32 = 60;

impl Scheduler {
    pub(super) fn attempt_ended(&mut self, index: TaskIndex, ending: Ending, now: Time) {
        let Phase::Active { stopping } = self.tasks[index].phase else {
            return;
        };
        self.vacate(index);
        match (ending, stopping) {
            (Ending::Completed, _) => self.settle(index, Outcome::Completed),
            (_, Some(StopCause::Redo))
            | (
                Ending::Stopped {
                    cause: StopCause::Redo,
                },
                None,
            ) => {
                self.requeue(index, RequeueReason::Redo, now);
            }
            (Ending::Failed(failure), Some(_)) => self.settle(index, Outcome::Failed(failure)),
            (_, Some(cause)) | (Ending::Stopped { cause }, None) => {
                self.settle(index, stopped_in_flight(cause))
            }
            (Ending::Failed(failure) | Ending::CutOff(failure), None) => {
                match self.another_try(index, &failure) {
                    Some(again) => self.requeue(index, again, now),
                    None => self.settle(index, Outcome::Failed(failure)),
                }
            }
        }
    }

    pub(super) fn attempt_lost(&mut self, index: TaskIndex, now: Time) {
        let Phase::Active { stopping } = self.tasks[index].phase else {
            return;
        };
        self.vacate(index);
        match stopping {
            None => self.requeue(index, RequeueReason::Lost, now),
            Some(StopCause::Redo) => self.requeue(index, RequeueReason::Redo, now),
            Some(StopCause::MaxCost) => self.settle(index, over_budget()),
            Some(cause) => self.settle(index, cancelled(cause)),
        }
    }

    /// A fallback that another provider serves need not wait.
    pub(super) fn attempt_limited(&mut self, index: TaskIndex, ending: Ending, now: Time) {
        let task = &self.tasks[index];
        let can_fall_back = task.job.fallbacks_left > 0 && self.held_until(index, 1, now).is_none();
        if can_fall_back || self.budget_spent || task.phase != (Phase::Active { stopping: None }) {
            return self.attempt_ended(index, ending, now);
        }
        self.vacate(index);
        self.requeue(index, RequeueReason::Limit, now);
    }

    /// Settles an external task, or one that awaits its approval.
    pub(super) fn settle_unlaunched(&mut self, index: TaskIndex, outcome: Outcome) {
        let task = &self.tasks[index];
        let is_waiting = task.job.is_external || self.awaiting_approval.contains(&index);
        if is_waiting && task.phase == Phase::Queued {
            self.settle(index, outcome);
        }
    }

    fn another_try(&mut self, index: TaskIndex, failure: &Failure) -> Option<RequeueReason> {
        let task = &mut self.tasks[index];
        // The agent gave up on purpose, the work is done and only its copy is missing, or nothing is left to spend.
        // Doing it again mends none of these.
        let is_final = matches!(
            failure.error_kind,
            ErrorKind::Reported | ErrorKind::OutputFailed | ErrorKind::Budget
        );
        if self.budget_spent || is_final {
            return None;
        }
        if failure.error_kind == ErrorKind::ProviderError && task.job.fallbacks_left > 0 {
            task.job.fallbacks_left -= 1;
            if !task.job.providers.is_empty() {
                task.job.providers.remove(0);
            }
            return Some(RequeueReason::Fallback);
        }
        task.job.retries_left = task.job.retries_left.checked_sub(1)?;
        let seconds = 2_u32
            .saturating_pow(task.retries_made)
            .min(LONGEST_BACKOFF_SECONDS);
        task.retries_made += 1;
        Some(RequeueReason::Retry {
            after: Millis::seconds(seconds),
        })
    }

    fn requeue(&mut self, index: TaskIndex, again: RequeueReason, now: Time) {
        if self.budget_spent {
            return self.settle(index, over_budget());
        }
        self.effects.push(SchedulerEffect::Requeue(index, again));
        let not_before = match again {
            RequeueReason::Retry { after } => Some(after.after(now)),
            _ => self.held_until(index, 0, now),
        };
        if let Some(time) = not_before {
            self.backing_off.insert((time, index));
        } else {
            self.make_ready(index);
        }
    }

    pub(super) fn stop_run(&mut self, cause: StopCause) {
        let cause = *self.stopping.get_or_insert(cause);
        // The live attempts come first, since recording a long queue as cancelled takes a while.
        for index in 0..self.tasks.len() {
            if let Phase::Active { .. } = self.tasks[index].phase {
                self.stop_task(index, cause);
            }
        }
        self.clear_queue_if_over(0);
    }

    pub(super) fn stop_task(&mut self, index: TaskIndex, cause: StopCause) {
        match self.tasks[index].phase {
            Phase::Queued if cause != StopCause::Redo => self.settle(index, cancelled(cause)),
            // A stop only escalates: any other cause overrides a redo, and nothing overrides the others.
            Phase::Active {
                stopping: earlier @ (None | Some(StopCause::Redo)),
            } => {
                self.tasks[index].phase = Phase::Active {
                    stopping: Some(cause),
                };
                if earlier.is_none() {
                    self.effects.push(SchedulerEffect::Stop(index, cause));
                }
            }
            _ => {}
        }
    }

    pub(super) fn spend_budget(&mut self) {
        if !self.budget_spent {
            self.budget_spent = true;
            self.clear_queue_if_over(0);
        }
    }

    /// Settles the queued tasks from `first` on, if the run is to start nothing more.
    pub(super) fn clear_queue_if_over(&mut self, first: TaskIndex) {
        let outcome = match self.stopping {
            Some(cause) => cancelled(cause),
            None if self.budget_spent => over_budget(),
            None => return,
        };
        for index in first..self.tasks.len() {
            let task = &self.tasks[index];
            // An external task that is due costs nothing, so a spent budget does not concern it.
            let is_free = self.stopping.is_none() && task.job.is_external && task.unmet_needs == 0;
            if task.phase == Phase::Queued && !is_free {
                self.record(index, outcome.clone());
            }
        }
    }

    pub(super) fn skip_if_need_failed(&mut self, index: TaskIndex) {
        let task = &self.tasks[index];
        let failed_need = task.job.needs.iter().find(|need| {
            self.tasks[**need].phase
                == Phase::Settled {
                    feeds_dependants: false,
                }
        });
        if let (Phase::Queued, Some(&need)) = (task.phase, failed_need) {
            self.settle(index, self.skipped_for(need));
        }
    }

    /// Settles a task, and with it whatever can no longer run.
    fn settle(&mut self, index: TaskIndex, outcome: Outcome) {
        let failed = matches!(outcome, Outcome::Failed(_));
        self.record(index, outcome);
        let mut just_settled = vec![index];
        while let Some(need) = just_settled.pop() {
            for dependant in std::mem::take(&mut self.tasks[need].dependants) {
                if self.tasks[dependant].phase != Phase::Queued {
                    continue;
                }
                if self.tasks[need].phase
                    == (Phase::Settled {
                        feeds_dependants: true,
                    })
                {
                    self.tasks[dependant].unmet_needs -= 1;
                    if self.tasks[dependant].unmet_needs == 0 {
                        self.make_ready(dependant);
                    }
                } else {
                    self.record(dependant, self.skipped_for(need));
                    just_settled.push(dependant);
                }
            }
        }
        if failed && self.fail_fast && self.stopping.is_none() {
            self.stop_run(StopCause::FailFast);
        }
    }

    fn record(&mut self, index: TaskIndex, outcome: Outcome) {
        self.discard_standby(index);
        self.ready.remove(index, &self.tasks[index].job.checkout);
        self.awaiting_approval.remove(&index);
        self.backing_off.retain(|(_, waiting)| *waiting != index);
        self.occupancy_mut(index).unsettled_writers.remove(&index);
        self.tasks[index].phase = Phase::Settled {
            feeds_dependants: outcome == Outcome::Completed && !self.unsaved.contains(&index),
        };
        self.unsettled -= 1;
        self.effects.push(SchedulerEffect::Settle(index, outcome));
    }

    fn skipped_for(&self, need: TaskIndex) -> Outcome {
        let fault = if self.unsaved.contains(&need) {
            "whose work could not be saved"
        } else {
            "which did not complete"
        };
        let message = format!("it needs {}, {fault}", quoted(&self.tasks[need].job.name));
        Outcome::Skipped(Failure::new(ErrorKind::DependencyFailed, message))
    }
}

fn cancelled(cause: StopCause) -> Outcome {
    Outcome::Cancelled {
        reason: cause.reason().into(),
    }
}

fn stopped_in_flight(cause: StopCause) -> Outcome {
    match cause {
        StopCause::Deadline => Outcome::Failed(Failure::new(ErrorKind::Timeout, cause.reason())),
        StopCause::MaxCost => Outcome::Failed(Failure::new(ErrorKind::Budget, cause.reason())),
        _ => cancelled(cause),
    }
}

fn over_budget() -> Outcome {
    Outcome::Skipped(Failure::new(ErrorKind::Budget, "the run's budget is spent"))
}
