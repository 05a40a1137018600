//! Between an attempt's end and the supervisor hearing of it: nothing of it may still run, its changes are saved, and
//! its `output` is written.
//!
//! Every step here can be done again, so a crash in the middle loses nothing.

use nix::errno::Errno;

use super::launch::{FinalOutcome, Mishap};
use super::worktrees;
use crate::attempt::session::SessionFollower;
use crate::attempt::{output, report, teardown};
use crate::executor::background;
use crate::executor::remote::home::{RemoteProgress, follower};
use crate::model::attempt::{AttemptSpec, Ending};
use crate::model::error::Result;
use crate::model::pane::{Pane, Server};
use crate::model::task::{Changes, ErrorKind};
use crate::model::text::{last_lines, printable};
use crate::mux;
use crate::process::cancel::CancelToken;
use crate::process::lock;
use crate::process::sweep::ProcessMatcher;
use crate::sandbox;
use crate::store::files::{self, Durability};
use crate::store::{AttemptDir, Verdict};

const SCREEN_LINES_QUOTED: usize = 8;

/// The finalizing of one attempt.
pub struct Finalization {
    pub dir: AttemptDir,
    pub pane: Option<Pane>,
    /// The ending of an attempt whose wrapper was never welcomed.
    pub called_off: Option<Ending>,
    /// No attempt has worked in the task's worktree, so it may be taken back.
    pub withdraws_worktree: bool,
    pub cancellation: CancelToken,
}

/// Finalizes an attempt that no launch loop has: one that runs here for another machine.
pub fn finalize_attempt(dir: &AttemptDir) -> Result<(Ending, Option<Changes>)> {
    let finalization = Finalization {
        dir: dir.clone(),
        pane: None,
        called_off: None,
        withdraws_worktree: false,
        cancellation: CancelToken::default(),
    };
    let outcome = finalization.run()?;
    Ok((outcome.ending, outcome.changes))
}

impl Finalization {
    /// Blocks for as long as the attempt's wrapper holds its lock, or the attempt is on another machine.
    pub fn run(self) -> Result<FinalOutcome> {
        let dir = &self.dir;
        // If no wrapper has claimed the attempt by now, none ever will.
        let was_unclaimed = dir.claim()?;
        lock::wait_until_free(&dir.lock_path());
        follower::wait_for_arrival(dir)?;
        let spec = dir.spec()?;
        let mut outcome = match RemoteProgress::of(dir).arrival()? {
            Some(arrival) => {
                follower::close_if_left_open(dir)?;
                FinalOutcome {
                    ending: arrival.ending,
                    changes: arrival.changes,
                    mishap: None,
                }
            }
            None => self.finalize_here(&spec, was_unclaimed)?,
        };
        if let Some(notice) = background::keep_notes(dir, &spec) {
            outcome
                .changes
                .get_or_insert_default()
                .warnings
                .push(notice);
        }
        if outcome.ending == Ending::Completed
            && let Some(path) = &spec.task.output
            && let Err(failure) = output::deliver(&dir.result_path(), path, &self.cancellation)
        {
            outcome.ending = Ending::Failed(failure);
        }
        Ok(outcome)
    }

    /// For an attempt that ran on this machine, or that never left it.
    fn finalize_here(&self, spec: &AttemptSpec, was_unclaimed: bool) -> Result<FinalOutcome> {
        let dir = &self.dir;
        // This must be asked before we seal the attempt ourselves.
        let is_unrecorded = self.called_off.is_none() && dir.failed_to_record_its_end();
        let ending = match dir.verdict(spec.task.has_checks()) {
            Verdict::Ended(ending) if dir.state().closed => ending,
            _ => self.finish_for_wrapper(spec, is_unrecorded)?,
        };
        let mishap = if was_unclaimed && self.called_off.is_none() {
            Some(Mishap::NeverClaimed)
        } else if dir.state().out_of_reach.is_some() {
            Some(Mishap::OutOfReach)
        } else if matches!(ending, Ending::CutOff(_)) && dir.seal() == Some(Ending::Completed) {
            Some(Mishap::GateCutOff)
        } else if met_full_disk(&ending) {
            Some(Mishap::DiskFull)
        } else if is_unrecorded {
            Some(Mishap::EndNotRecorded)
        } else {
            None
        };
        let mut changes = worktrees::save(dir, spec, &ending, &self.cancellation);
        if self.withdraws_worktree && worktrees::withdraw(spec, &self.cancellation) {
            changes = None;
        }
        Ok(FinalOutcome {
            ending,
            changes,
            mishap,
        })
    }

    /// Does what the wrapper would have done, had it started and not been killed.
    fn finish_for_wrapper(&self, spec: &AttemptSpec, is_unrecorded: bool) -> Result<Ending> {
        let dir = &self.dir;
        let mut state = dir.state();
        if state.wrapper.is_some() {
            teardown::end_processes(dir, &ProcessMatcher::new(spec.id.clone(), state.process));
        }
        for attempt in dir.reviews().iter().chain([dir]) {
            state.notices.extend(sandbox::clean_up(attempt));
        }
        let mut ending = match &self.called_off {
            Some(ending) => ending.clone(),
            None if is_unrecorded => {
                Ending::cut_off(ErrorKind::Exited, "its end could not be recorded")
            }
            None => Ending::cut_off(ErrorKind::Exited, "its wrapper was killed"),
        };
        self.close_panes(&mut ending)?;
        let sealed = report::seal(dir, spec, ending.clone())?;
        let mut session = SessionFollower::of(dir, spec);
        teardown::save_partial_result(dir, &mut state, session.as_mut())?;
        match dir.verdict(spec.task.has_checks()) {
            Verdict::AwaitingGate => {
                files::write_json(&dir.gate_path(), &ending, Durability::Synced)?;
            }
            Verdict::Ended(recorded) => ending = recorded,
            Verdict::Open => ending = sealed,
        }
        state.closed = true;
        state.lingering = false;
        dir.save_state(&state)?;
        Ok(ending)
    }

    /// What a pane showed is added to a failure, since it is often the only sign of the cause.
    fn close_panes(&self, ending: &mut Ending) -> Result<()> {
        // A gate that was run again has a pane of its own, so there may be two.
        let unrecorded = mux::recover_pane(&self.dir.pane_receipt_path())
            .filter(|found| Some(found) != self.pane.as_ref());
        for pane in self.pane.iter().chain(&unrecorded) {
            if pane.server == Server::Headless {
                continue;
            }
            let mux = mux::connect(&pane.server);
            if let Ending::Failed(failure) = ending
                && let Ok(screen) = mux.read_screen(pane)
            {
                let path = self.dir.screen_path();
                files::write(&path, screen.as_bytes(), Durability::Cached)?;
                let screen = printable(&screen);
                let shown = last_lines(&screen, SCREEN_LINES_QUOTED);
                failure.error = format!("{}; it showed:\n{shown}", failure.error);
            }
            let _ = mux.close(pane);
        }
        Ok(())
    }
}

/// Whether the wrapper's own work, and not the task's, failed for lack of space.
/// The wrapper and Git pass the system's error on only as text.
fn met_full_disk(ending: &Ending) -> bool {
    let Ending::Failed(failure) = ending else {
        return false;
    };
    let names = |errno: Errno| {
        let error = std::io::Error::from(errno).to_string();
        failure.error.contains(&error) || failure.error.contains(errno.desc())
    };
    failure.error_kind == ErrorKind::LaunchFailed && (names(Errno::ENOSPC) || names(Errno::EDQUOT))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::error::IoContext;

    #[test]
    fn a_full_disk_is_a_mishap_only_when_the_wrapper_itself_met_it() {
        let error = Err::<(), _>(Errno::ENOSPC).during("write").unwrap_err();
        let failed = |kind| Ending::failed(kind, &error.message);
        assert!(met_full_disk(&failed(ErrorKind::LaunchFailed)));
        assert!(!met_full_disk(&failed(ErrorKind::Exited)));
        let other = Ending::failed(ErrorKind::LaunchFailed, "no such program");
        assert!(!met_full_disk(&other));
    }
}
