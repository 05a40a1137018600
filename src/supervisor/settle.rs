//! Records what the scheduler decided, and what the wrappers have to tell.

use std::collections::BTreeMap;
use std::path::Path;

use super::Supervisor;
use super::panes::Job;
use crate::model::attempt::{AttemptState, Ending};
use crate::model::error::{IoContext, Result};
use crate::model::event::EventKind;
use crate::model::run::{Request, RunStatus};
use crate::model::spec::Worktree;
use crate::model::task::{Handover, Outcome, TaskRecord, TaskState};
use crate::model::text::{one_line, quoted, tally};
use crate::model::time::now;
use crate::process::background;
use crate::scheduler::{RequeueReason, SchedulerEvent, TaskIndex};
use crate::store::{Verdict, files};
use crate::workspace::retire;

impl Supervisor {
    /// Logs whatever is new in an attempt's state.
    pub(super) fn relay_state(&mut self, index: TaskIndex) -> Result<()> {
        let Some(launch) = self.launches.get_mut(&index) else {
            return Ok(());
        };
        let state = launch.dir.state();
        let seen = std::mem::replace(&mut launch.seen, state.clone());
        let pane_id = launch.dir.pane().map(|pane| pane.id);
        news(&seen, &state, pane_id)
            .into_iter()
            .try_for_each(|kind| self.note(index, kind))?;
        if state.under_way && !seen.under_way {
            self.pending_events
                .push_back(SchedulerEvent::UnderWay(index));
        }
        if state.usage != seen.usage {
            self.check_budget();
        }
        state
            .notices
            .into_iter()
            .try_for_each(|text| self.notice(text))
    }

    pub(super) fn requeue(&mut self, index: TaskIndex, again: RequeueReason) -> Result<()> {
        let task = &mut self.tasks[index];
        let last = self.dir.task(task).attempt(task.attempts);
        if again == RequeueReason::Lost && !task.is_running() {
            return Ok(());
        }
        let ending = if let Verdict::Ended(ending) = last.verdict(task.spec.gate.is_some()) {
            ending
        } else {
            Ending::Completed
        };
        let plan = match again {
            RequeueReason::Retry { after } => {
                task.retries_used += 1;
                format!(
                    "retry {} of {} in {after}",
                    task.retries_used, task.spec.retries
                )
            }
            RequeueReason::Fallback => {
                task.fallbacks_used += 1;
                let model = task
                    .spec
                    .agent()
                    .and_then(|agent| agent.fallback_models.get(task.fallbacks_used as usize - 1));
                format!("falling back to {}", model.map_or("", String::as_str))
            }
            RequeueReason::Redo => {
                let key = Request::Redo {
                    order: task.order,
                    attempt: task.attempts,
                    guidance: String::new(),
                }
                .key();
                task.guidance
                    .extend(self.requests_seen.get(&key).and_then(Request::guidance));
                "starting over".into()
            }
            RequeueReason::Lost => "trying again".into(),
        };
        task.state = TaskState::Queued {
            handover: Some(Handover {
                ended: last.explain(&ending),
                fresh: again == RequeueReason::Redo,
            }),
        };
        self.save_task(index)?;
        self.note(
            index,
            EventKind::Requeued {
                reason: format!("{plan} ({})", one_line(&ending.to_string(), 200)),
            },
        )
    }

    pub(super) fn settle(&mut self, index: TaskIndex, outcome: Outcome) -> Result<()> {
        let task_dir = self.dir.task(&self.tasks[index]);
        let attempt = task_dir.attempt(self.tasks[index].attempts);
        let report = attempt.report().filter(|_| self.tasks[index].is_running());
        if report.is_some() {
            files::copy_if_present(&attempt.report_path(), &task_dir.report_path())?;
        }
        if let (Outcome::Completed, Some(output)) = (&outcome, &self.tasks[index].spec.output)
            && let Err(error) = deliver(&attempt.result_path(), output)
        {
            self.notice(format!(
                "{error}; the result of {} is in {}",
                quoted(&self.tasks[index].spec.name),
                attempt.result_path().display()
            ))?;
        }
        let detail = match (outcome.error_kind(), outcome.error()) {
            (Some(kind), Some(error)) => format!("{kind}: {error}"),
            (_, reason) => reason
                .map(str::to_owned)
                .or(report.map(|report| report.summary))
                .unwrap_or_default(),
        };
        let event = EventKind::Settled {
            status: outcome.status(),
            detail: one_line(&detail, 400),
        };
        self.settlements += 1;
        self.tasks[index].state = TaskState::Settled {
            number: self.settlements,
            outcome,
            completed_at: now(),
        };
        self.save_task(index)?;
        self.note(index, event)?;

        let is_done_with = |worktree: &Worktree| {
            self.tasks
                .iter()
                .all(|task| task.spec.checkout != worktree.path || task.outcome().is_some())
        };
        let project = self.dir.project();
        self.tasks[index]
            .spec
            .worktree
            .clone()
            .filter(is_done_with)
            .map_or(Ok(()), |worktree| {
                background(move || _ = retire(&worktree, &project))
            })
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        let own_tasks = self.tasks.iter().filter(|task| task.carried_from.is_none());
        let worktrees: BTreeMap<_, _> = own_tasks
            .filter_map(|task| task.spec.worktree.clone())
            .map(|worktree| (worktree.path.clone(), worktree))
            .collect();
        for error in worktrees
            .values()
            .filter_map(|worktree| retire(worktree, &self.dir.project()).err())
            .collect::<Vec<_>>()
        {
            self.notice(format!("a worktree is kept: {error}"))?;
        }
        let statuses = self
            .tasks
            .iter()
            .filter_map(TaskRecord::outcome)
            .map(Outcome::status);
        self.run.status = match self.requests_seen.contains_key(&Request::CancelRun.key()) {
            true => RunStatus::Cancelled,
            false if self.run.error.is_some() => RunStatus::Failed,
            false => RunStatus::of_tasks(statuses.clone()),
        };
        self.run.completed_at = Some(now());
        self.log.record(
            None,
            EventKind::Finished {
                status: self.run.status,
            },
        )?;
        self.dir.save(&self.run)?;
        if let Some((_, panes)) = &self.launcher {
            panes.send(Job::Notify {
                title: format!("{} {}", one_line(&self.run.label, 60), self.run.status),
                body: tally(statuses),
            });
        }
        Ok(())
    }
}

fn news(seen: &AttemptState, state: &AttemptState, pane_id: Option<String>) -> Vec<EventKind> {
    let fresh = |field: fn(&AttemptState) -> &Option<String>| {
        field(state).clone().filter(|_| field(seen) != field(state))
    };
    let mut news = Vec::new();
    news.extend(fresh(|state| &state.waiting_for).map(|reason| EventKind::Waiting { reason }));
    news.extend(fresh(|state| &state.progress).map(|text| EventKind::Progress { text }));
    news.extend(
        fresh(|state| &state.attention).map(|reason| EventKind::Attention { reason, pane_id }),
    );
    news.extend((state.stalled && !seen.stalled).then_some(EventKind::Stalled));
    for question in &state.questions {
        let known = seen.questions.iter().find(|known| known.id == question.id);
        news.extend(known.is_none().then(|| EventKind::Asked {
            question: question.clone(),
        }));
        let answer = question
            .answer
            .as_ref()
            .filter(|_| known.is_none_or(|known| known.answer.is_none()));
        news.extend(answer.map(|answer| EventKind::Answered {
            text: answer.text.clone(),
        }));
    }
    news
}

/// An `output` file is the user's, so it gets ordinary permissions and not those of a record.
fn deliver(result: &Path, output: &Path) -> Result<()> {
    output
        .parent()
        .map_or(Ok(()), std::fs::create_dir_all)
        .at("create the folder of", output)?;
    std::fs::write(output, files::read(result)?.unwrap_or_default()).at("write", output)
}
