//! Between an attempt's end and the scheduler hearing of it: nothing of it may still run, and its changes are saved.
//!
//! Every step here can be done again, so a crash in the middle loses nothing.

use super::launch::{Launch, Stage};
use super::panes::{Panes, Vacancy};
use super::wrapper_socket::WrapperSocket;
use super::{Event, Supervisor};
use crate::attempt::session::SessionFollower;
use crate::attempt::{report, teardown};
use crate::git::Git;
use crate::model::attempt::{AttemptSpec, AttemptState, Ending};
use crate::model::error::Result;
use crate::model::pane::{Pane, Server};
use crate::model::spec::{Access, RunnerSpec};
use crate::model::task::{Changes, ErrorKind};
use crate::model::text::{last_lines, printable};
use crate::model::usage::Usage;
use crate::mux;
use crate::process::sweep::ProcessMatcher;
use crate::process::{background, lock};
use crate::scheduler::{SchedulerEvent, TaskIndex};
use crate::store::files::{self, Durability};
use crate::store::{AttemptDir, Verdict};
use crate::workspace;

pub struct Finalized {
    ending: Ending,
    changes: Option<Changes>,
}

impl Supervisor {
    /// `called_off` says why, for an attempt whose wrapper never began.
    pub(super) fn finalize(&mut self, index: TaskIndex, called_off: Option<Ending>) -> Result<()> {
        let Some(launch) = self.launches.get_mut(&index) else {
            return Ok(());
        };
        launch.stage = Stage::Ending;
        let (dir, pane) = (
            launch.dir.clone(),
            launch.pane.clone().or_else(|| launch.dir.pane()),
        );
        let (token, sender) = (launch.token.clone(), self.sender.clone());
        let is_first_and_void = launch.is_void() && self.tasks[index].changes.is_none();
        background(move || {
            let finalized = finalize(&dir, pane.as_ref(), called_off, is_first_and_void);
            let _ = sender.send(Event::Finalized(token, finalized));
        })
    }

    pub(super) fn finalized(
        &mut self,
        index: TaskIndex,
        Finalized { ending, changes }: Finalized,
    ) -> Result<()> {
        self.relay_state(index)?;
        let Some(mut launch) = self.launches.remove(&index) else {
            return Ok(());
        };
        self.watcher.unwatch(launch.dir.path());
        if launch.settled_early {
            return Ok(());
        }
        vacate_pane(&mut launch, &mut self.launcher);
        let was_lost = launch.orphaned && matches!(ending, Ending::CutOff(_));
        if was_lost && launch.stop.is_none() && launch.dir.seal() == Some(Ending::Completed) {
            self.rerun_gate(index, launch);
            return Ok(());
        }
        let task = &mut self.tasks[index];
        task.changes = changes.or(task.changes.take());
        if launch.is_void() {
            // It is no attempt, and its number is free again.
            files::remove_dir(launch.dir.path())?;
            self.pending_events.push_back(if launch.standby {
                SchedulerEvent::StandbyGone(index)
            } else {
                SchedulerEvent::Lost(index)
            });
            return Ok(());
        }
        // These reach the disk together with what the scheduler decides, so a crash cannot count them twice.
        task.attempts += u32::from(!launch.begun);
        task.usage = Usage::total([task.usage, launch.seen.usage]);
        self.check_budget();
        self.read_requests();
        self.pending_events.push_back(if was_lost {
            SchedulerEvent::Lost(index)
        } else {
            SchedulerEvent::Ended(index, ending)
        });
        Ok(())
    }

    /// A Pi takes a moment to exit, and the next task need not wait for that when nothing is left to check or save.
    pub(super) fn settle_early_if_at_rest(&mut self, index: TaskIndex) {
        let Some(
            launch @ Launch {
                stage: Stage::Working,
                settled_early: false,
                ..
            },
        ) = self.launches.get_mut(&index)
        else {
            return;
        };
        let task = &mut self.tasks[index];
        let is_plain_reader = task.spec.access == Access::Read
            && task.spec.worktree.is_none()
            && task.spec.gate.is_none();
        launch.settled_early = launch.seen.at_rest
            && is_plain_reader
            && task
                .spec
                .agent()
                .is_some_and(|agent| agent.runner == RunnerSpec::Pi)
            && launch
                .dir
                .result_path()
                .metadata()
                .is_ok_and(|result| result.len() > 0)
            && launch.dir.verdict(false) == Verdict::Ended(Ending::Completed);
        if launch.settled_early {
            task.usage = Usage::total([task.usage, launch.seen.usage]);
            vacate_pane(launch, &mut self.launcher);
            self.read_requests();
            self.pending_events
                .push_back(SchedulerEvent::Ended(index, Ending::Completed));
        }
    }

    fn rerun_gate(&mut self, index: TaskIndex, cut_off: Launch) {
        if self.launcher.is_some() && self.fault.is_none() {
            // Open again, so that whoever winds it up after a crash looks for its new pane.
            let _ = cut_off.dir.save_state(&AttemptState {
                closed: false,
                ..cut_off.dir.state()
            });
            let _ = std::fs::remove_file(cut_off.dir.gate_path());
            let mut launch = Launch::new(cut_off.dir, cut_off.attempt_id, Stage::Preparing);
            (launch.gate_only, launch.begun, launch.seen) = (true, true, cut_off.seen);
            self.launches.insert(index, launch);
            self.open_pane(index);
        }
    }
}

fn vacate_pane(launch: &mut Launch, launcher: &mut Option<(WrapperSocket, Panes)>) {
    let pane = launch
        .pane
        .clone()
        .filter(|pane| pane.server != Server::Headless);
    if let (Some((_, panes)), Some(pane)) = (launcher, pane) {
        let vacancy = Vacancy {
            pane,
            attempt: launch.dir.clone(),
            link: launch.link.take(),
        };
        // A standby's room is not among the working panes.
        if launch.begun {
            panes.vacate(vacancy)
        } else {
            panes.release(vacancy)
        }
    }
}

fn finalize(
    dir: &AttemptDir,
    pane: Option<&Pane>,
    called_off: Option<Ending>,
    is_first_and_void: bool,
) -> Result<Finalized> {
    // If no wrapper has claimed the attempt by now, none ever will.
    dir.claim()?;
    lock::wait_until_free(&dir.lock_path());
    let spec = dir.spec()?;
    let ending = match dir.verdict(spec.task.gate.is_some()) {
        Verdict::Ended(ending) if dir.state().closed => ending,
        _ => finish_for_wrapper(dir, &spec, pane, called_off)?,
    };
    let changes = match &spec.task.worktree {
        Some(worktree) => {
            if is_first_and_void && worktree.owner == spec.task.name {
                workspace::withdraw(worktree, &dir.task().run().project());
            }
            workspace::save(dir, &spec, worktree)
        }
        // What a writer left half done is worth pointing to.
        None if spec.task.access == Access::Write
            && ending != Ending::Completed
            && spec.task.checkout.join(".git").exists() =>
        {
            Some(Changes::of_files(
                Git(&spec.task.checkout).uncommitted().unwrap_or_default(),
            ))
        }
        None => None,
    };
    Ok(Finalized { ending, changes })
}

/// Does what the wrapper would have done, had it started and not been killed.
fn finish_for_wrapper(
    dir: &AttemptDir,
    spec: &AttemptSpec,
    pane: Option<&Pane>,
    called_off: Option<Ending>,
) -> Result<Ending> {
    let mut state = dir.state();
    if state.wrapper.is_some() {
        teardown::end_processes(dir, &ProcessMatcher::new(spec.id.clone(), state.process));
    }
    let mut ending =
        called_off.unwrap_or_else(|| Ending::cut_off(ErrorKind::Exited, "its wrapper was killed"));
    // A gate that was run again has a pane of its own, so there may be two.
    let unrecorded =
        mux::recover_pane(&dir.pane_receipt_path()).filter(|found| Some(found) != pane);
    for pane in pane
        .into_iter()
        .chain(&unrecorded)
        .filter(|pane| pane.server != Server::Headless)
    {
        let mux = mux::connect(&pane.server);
        if let (Ending::Failed(failure), Ok(screen)) = (&mut ending, mux.read_screen(pane)) {
            files::write(&dir.screen_path(), screen.as_bytes(), Durability::Cached)?;
            failure.error = format!(
                "{}; it showed:\n{}",
                failure.error,
                last_lines(&printable(&screen), 8)
            );
        }
        let _ = mux.close(pane);
    }
    let sealed = report::seal(dir, spec, ending.clone())?;
    teardown::save_partial_result(dir, &mut state, SessionFollower::of(dir, spec).as_mut())?;
    match dir.verdict(spec.task.gate.is_some()) {
        Verdict::AwaitingGate => files::write_json(&dir.gate_path(), &ending, Durability::Synced)?,
        Verdict::Ended(recorded) => ending = recorded,
        Verdict::Open => ending = sealed,
    }
    (state.closed, state.lingering) = (true, false);
    dir.save_state(&state)?;
    Ok(ending)
}
