//! One launch, from writing its folder until its processes are gone. Pure: no clock, file or thread.
//!
//! The usual way is `Preparing`, `Opening`, `AwaitingWrapper`, `Booting`, `Ready`, `Working`, `Finalizing` and `Gone`.
//! Times are readings of the launch loop's clock.

#[cfg(test)]
mod tests;
mod wrapper_wait;

use std::time::Duration;

use self::wrapper_wait::WrapperWait;
use crate::executor::{AttemptEvent, StartMode};
use crate::model::attempt::{Ending, StopCause};
use crate::model::task::{Changes, ErrorKind, Failure};
use crate::model::time::Millis;

/// A wrapper that has not obeyed a stop by now is stuck, and is ended like any other process.
const STOP_TIMEOUT: Duration = Duration::from_secs(12);
/// A gate that is cut off again and again may be the cause of that itself.
const MOST_GATE_RERUNS: u32 = 2;

/// The state of one launch. [`Launch::step`] moves it on.
#[derive(Debug)]
pub struct Launch {
    stage: LaunchStage,
    /// A stop can come in any stage, and holds for all that follow.
    stop: Option<RequestedStop>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum LaunchStage {
    /// Its folder is being written.
    Preparing(LaunchPurpose),
    /// A call to the multiplexer is under way, to open its pane or to check on it.
    Opening(LaunchPurpose, WrapperWait),
    /// Its wrapper connected during such a call. It is welcomed only after the call, because it must outlast the
    /// pane's move, and because no line may be typed once it has started.
    Connected(LaunchPurpose, WrapperWait),
    AwaitingWrapper(LaunchPurpose, WrapperWait),
    /// Its wrapper gets its checkout and boots its agent.
    Booting(LaunchPurpose),
    /// It waits for its go.
    Ready(LaunchPurpose),
    Working {
        gate_reruns: u32,
    },
    /// Its end has been told, and its agent is still exiting.
    Exiting,
    /// Its processes are ended and its changes saved. For an adopted attempt, this begins with waiting for its end.
    Finalizing(Accounting),
    Gone,
}

/// What a wrapper is started for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LaunchPurpose {
    Task,
    Standby,
    /// The attempt has its report, and only its gate is left to run, for the `rerun`th time after the first.
    Gate {
        rerun: u32,
    },
}

/// How the end of a launch is to be counted.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Accounting {
    /// It had its go, and a supervisor saw it end.
    Worked {
        gate_reruns: u32,
    },
    /// It had its go, and ended while nobody supervised it.
    Unattended,
    /// It failed before its go, which counts as an attempt unless it was stopped.
    FailedToStart,
    /// It ended before its go through no fault of the task.
    Void,
    AlreadyTold,
}

#[derive(Debug, Clone, Copy)]
struct RequestedStop {
    cause: StopCause,
    /// When to end its wrapper by force. `None` if no wrapper has been told, or once that is done.
    force_at: Option<Duration>,
}

/// How an attempt of an earlier supervisor was found.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FoundAttempt {
    Working,
    Ended,
    NeverBegun,
}

/// What a step needs to know of the world outside the launch.
#[derive(Debug, Clone, Copy)]
pub struct LaunchContext {
    pub now: Duration,
    pub launch_timeout: Millis,
    /// Whether new panes can be opened.
    pub can_launch: bool,
}

/// Something that has happened to a launch.
#[derive(Debug, Clone, PartialEq)]
pub enum LaunchInput {
    Prepared,
    /// Its folder is written, but it cannot be launched.
    PreparationFailed(Failure),
    PreparationCancelled,
    PaneOpened,
    /// Its pane is still there.
    PaneChecked {
        retyped: bool,
    },
    /// Its pane could not be opened, or has closed.
    PaneFailed(Failure),
    /// No wrapper can start in its pane, for this reason, which is not the task's fault.
    Disrupted(String),
    WrapperConnected,
    WrapperReady,
    WrapperHungUp,
    Go,
    Stop(StopCause),
    /// Its agent has completed and ended its turn, and nothing is left to check or save.
    AtRest,
    Finalized(FinalOutcome),
    Tick,
}

/// What finalizing an attempt found.
#[derive(Debug, Clone, PartialEq)]
pub struct FinalOutcome {
    pub ending: Ending,
    pub changes: Option<Changes>,
    pub mishap: Option<Mishap>,
}

/// Something that ended an attempt and says nothing about its task.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mishap {
    /// The work was completed, and its gate was cut off.
    GateCutOff,
    /// The wrapper left without having claimed the attempt.
    NeverClaimed,
    /// The wrapper failed for lack of space, and could still record that.
    DiskFull,
    /// Neither a report nor a seal could be written, as on a disk that was full for a moment.
    EndNotRecorded,
    /// Its machine did not answer before its go.
    OutOfReach,
}

/// Something that the launch loop must do for a launch, in the order given.
#[derive(Debug, Clone, PartialEq)]
pub enum LaunchEffect {
    OpenPane(LaunchPurpose),
    CheckPane {
        retype: bool,
    },
    Welcome {
        purpose: LaunchPurpose,
        retyped: bool,
    },
    /// Tell the supervisor that the attempt waits for its go.
    TellReady,
    SendGo,
    /// Move a standby's pane in among the working ones.
    PromotePane,
    /// Cut short the slow work that is being done for it.
    CancelWork,
    PostStop(StopCause),
    KillWrapper,
    Finalize {
        /// The ending of an attempt whose wrapper was never welcomed.
        called_off: Option<Ending>,
        /// Whether what was made for the attempt may be taken back.
        is_void: bool,
    },
    /// Forget how the gate was cut off, so that it can run again.
    ResetGate,
    /// Offer the pane's place to the next launch.
    VacatePane,
    ReleasePane,
    Tell(AttemptEvent),
}

impl Launch {
    /// A launch whose preparation has been begun.
    pub fn new(mode: StartMode) -> Self {
        let purpose = match mode {
            StartMode::Now => LaunchPurpose::Task,
            StartMode::Standby => LaunchPurpose::Standby,
        };
        Self {
            stage: LaunchStage::Preparing(purpose),
            stop: None,
        }
    }

    /// A launch of an earlier supervisor. With no socket to its wrapper, all that can be done is to wait for its end.
    pub fn attached(found: FoundAttempt) -> (Self, Vec<LaunchEffect>) {
        let mut launch = Self::new(StartMode::Now);
        let accounting = match found {
            FoundAttempt::Working => Accounting::Worked { gate_reruns: 0 },
            FoundAttempt::Ended => Accounting::Unattended,
            FoundAttempt::NeverBegun => Accounting::Void,
        };
        let mut effects = launch.finalize(accounting, None);
        if found == FoundAttempt::Working {
            effects.push(LaunchEffect::Tell(AttemptEvent::Adopted));
        }
        (launch, effects)
    }

    /// Whether a wrapper that connects now is the one that this launch waits for.
    pub fn awaits_wrapper(&self) -> bool {
        matches!(
            self.stage,
            LaunchStage::Opening(..) | LaunchStage::AwaitingWrapper(..)
        )
    }

    /// When the next [`LaunchInput::Tick`] is due.
    pub fn next_deadline(&self, launch_timeout: Millis) -> Option<Duration> {
        match self.stage {
            LaunchStage::AwaitingWrapper(_, wait) => {
                Some(wait.next_check(launch_timeout.duration()))
            }
            _ => self.stop?.force_at,
        }
    }

    /// An input that does not apply to the present stage came too late, and changes nothing.
    pub fn step(&mut self, input: LaunchInput, context: LaunchContext) -> Vec<LaunchEffect> {
        use {LaunchEffect as Do, LaunchInput as On, LaunchStage as In};
        match (self.stage, input) {
            (In::Gone, _) => Vec::new(),
            (_, On::Stop(cause)) => self.request_stop(cause, context.now),

            (In::Preparing(purpose), On::Prepared) => match self.stop {
                Some(stop) => self.call_off(purpose, Ending::Stopped { cause: stop.cause }),
                None => self.open_pane(purpose, context.now),
            },
            (In::Preparing(purpose), On::PreparationFailed(failure)) => {
                self.call_off(purpose, Ending::Failed(failure))
            }
            (In::Preparing(_), On::PreparationCancelled) => {
                self.leave(Some(AttemptEvent::NotStarted(None)), Do::ReleasePane)
            }

            (In::Opening(purpose, _) | In::Connected(purpose, _), On::PaneOpened) => {
                self.call_returned(purpose, WrapperWait::starting(context.now), context)
            }
            (
                In::Opening(purpose, wait) | In::Connected(purpose, wait),
                On::PaneChecked { retyped },
            ) => self.call_returned(purpose, wait.after_check(retyped, context.now), context),
            (In::Opening(purpose, _) | In::Connected(purpose, _), On::PaneFailed(failure)) => {
                self.call_off(purpose, Ending::Failed(failure))
            }
            (In::Opening(purpose, _) | In::Connected(purpose, _), On::Disrupted(reason)) => {
                let accounting = match purpose {
                    LaunchPurpose::Gate { rerun } => Accounting::Worked { gate_reruns: rerun },
                    LaunchPurpose::Task | LaunchPurpose::Standby => Accounting::Void,
                };
                let ending = Ending::cut_off(ErrorKind::LaunchFailed, reason);
                self.finalize(accounting, Some(ending))
            }
            (In::Opening(purpose, wait), On::WrapperConnected) => {
                self.stage = In::Connected(purpose, wait);
                Vec::new()
            }
            (In::AwaitingWrapper(purpose, wait), On::WrapperConnected) => {
                self.welcome(purpose, wait)
            }
            (In::AwaitingWrapper(purpose, wait), On::Tick) => {
                let timeout = context.launch_timeout.duration();
                if context.now < wait.next_check(timeout) {
                    return Vec::new();
                }
                // Even a wait that is over ends with a check, which may find a better explanation.
                self.stage = In::Opening(purpose, wait);
                let retype = wait.should_retype(context.now, timeout);
                vec![Do::CheckPane { retype }]
            }

            (In::Booting(purpose), On::WrapperReady) => {
                self.stage = In::Ready(purpose);
                vec![Do::TellReady]
            }
            (In::Booting(purpose), On::WrapperHungUp) => {
                self.finalize(purpose.accounting_before_go(), None)
            }
            (In::Ready(purpose), On::WrapperHungUp) => {
                let mut effects = vec![Do::Tell(AttemptEvent::NoLongerReady)];
                effects.extend(self.finalize(purpose.accounting_before_go(), None));
                effects
            }
            (In::Ready(purpose), On::Go) => self.go(purpose),

            (In::Working { .. }, On::AtRest) => {
                self.stage = In::Exiting;
                let ended = AttemptEvent::Ended(Ending::Completed, None);
                vec![Do::VacatePane, Do::Tell(ended)]
            }
            (In::Working { gate_reruns }, On::WrapperHungUp) => {
                self.finalize(Accounting::Worked { gate_reruns }, None)
            }
            (In::Exiting, On::WrapperHungUp) => self.finalize(Accounting::AlreadyTold, None),
            (In::Finalizing(accounting), On::Finalized(outcome)) => {
                self.conclude(accounting, outcome, context)
            }
            (_, On::Tick) => self.force_stop_if_due(context.now),
            _ => Vec::new(),
        }
    }

    fn open_pane(&mut self, purpose: LaunchPurpose, now: Duration) -> Vec<LaunchEffect> {
        self.stage = LaunchStage::Opening(purpose, WrapperWait::starting(now));
        vec![LaunchEffect::OpenPane(purpose)]
    }

    fn call_returned(
        &mut self,
        purpose: LaunchPurpose,
        wait: WrapperWait,
        context: LaunchContext,
    ) -> Vec<LaunchEffect> {
        if let Some(stop) = self.stop {
            return self.call_off(purpose, Ending::Stopped { cause: stop.cause });
        }
        if let LaunchStage::Connected(..) = self.stage {
            return self.welcome(purpose, wait);
        }
        let timeout = context.launch_timeout;
        if wait.is_over(context.now, timeout.duration()) {
            let message = format!("its pane did not start the task within {timeout}");
            return self.call_off(purpose, Ending::failed(ErrorKind::LaunchFailed, message));
        }
        self.stage = LaunchStage::AwaitingWrapper(purpose, wait);
        Vec::new()
    }

    fn welcome(&mut self, purpose: LaunchPurpose, wait: WrapperWait) -> Vec<LaunchEffect> {
        self.stage = LaunchStage::Booting(purpose);
        let retyped = wait.was_retyped();
        vec![LaunchEffect::Welcome { purpose, retyped }]
    }

    fn go(&mut self, purpose: LaunchPurpose) -> Vec<LaunchEffect> {
        let gate_reruns = match purpose {
            LaunchPurpose::Gate { rerun } => rerun,
            LaunchPurpose::Task | LaunchPurpose::Standby => 0,
        };
        self.stage = LaunchStage::Working { gate_reruns };
        let mut effects = vec![LaunchEffect::SendGo];
        if purpose == LaunchPurpose::Standby {
            effects.push(LaunchEffect::PromotePane);
        }
        effects
    }

    fn request_stop(&mut self, cause: StopCause, now: Duration) -> Vec<LaunchEffect> {
        let mut stop = RequestedStop {
            cause,
            force_at: None,
        };
        let mut effects = vec![LaunchEffect::CancelWork];
        match self.stage {
            // The stop takes effect when the thread or the call that is under way answers.
            LaunchStage::Preparing(_) | LaunchStage::Opening(..) | LaunchStage::Connected(..) => {}
            LaunchStage::AwaitingWrapper(purpose, _) => {
                self.stop = Some(stop);
                effects.extend(self.call_off(purpose, Ending::Stopped { cause }));
            }
            _ => {
                stop.force_at = Some(now + STOP_TIMEOUT);
                effects.push(LaunchEffect::PostStop(cause));
            }
        }
        self.stop = Some(stop);
        effects
    }

    fn force_stop_if_due(&mut self, now: Duration) -> Vec<LaunchEffect> {
        match &mut self.stop {
            Some(stop) if stop.force_at.is_some_and(|due| due <= now) => {
                stop.force_at = None;
                vec![LaunchEffect::KillWrapper]
            }
            _ => Vec::new(),
        }
    }

    /// Ends a launch whose wrapper was never welcomed.
    fn call_off(&mut self, purpose: LaunchPurpose, ending: Ending) -> Vec<LaunchEffect> {
        self.finalize(purpose.accounting_before_go(), Some(ending))
    }

    fn finalize(
        &mut self,
        accounting: Accounting,
        called_off: Option<Ending>,
    ) -> Vec<LaunchEffect> {
        self.stage = LaunchStage::Finalizing(accounting);
        vec![LaunchEffect::Finalize {
            called_off,
            is_void: self.is_void(accounting),
        }]
    }

    fn is_void(&self, accounting: Accounting) -> bool {
        accounting == Accounting::Void
            || accounting == Accounting::FailedToStart && self.stop.is_some()
    }

    fn conclude(
        &mut self,
        accounting: Accounting,
        outcome: FinalOutcome,
        context: LaunchContext,
    ) -> Vec<LaunchEffect> {
        let FinalOutcome {
            ending,
            changes,
            mishap,
        } = outcome;
        let gate_reruns = match accounting {
            Accounting::Worked { gate_reruns } => gate_reruns,
            Accounting::Unattended => 0,
            Accounting::AlreadyTold => return self.leave(None, LaunchEffect::ReleasePane),
            Accounting::Void | Accounting::FailedToStart => {
                let end = if self.is_void(accounting) || mishap.is_some() {
                    AttemptEvent::NotStarted(changes)
                } else {
                    AttemptEvent::Ended(ending, changes)
                };
                return self.leave(Some(end), LaunchEffect::ReleasePane);
            }
        };
        if mishap == Some(Mishap::GateCutOff) && self.stop.is_none() {
            if !context.can_launch {
                return self.leave(None, LaunchEffect::ReleasePane);
            }
            if gate_reruns < MOST_GATE_RERUNS {
                let purpose = LaunchPurpose::Gate {
                    rerun: gate_reruns + 1,
                };
                let mut effects = vec![LaunchEffect::ReleasePane, LaunchEffect::ResetGate];
                effects.extend(self.open_pane(purpose, context.now));
                return effects;
            }
        }
        let vanished = accounting == Accounting::Unattended && matches!(ending, Ending::CutOff(_));
        let met_disk_fault = matches!(mishap, Some(Mishap::DiskFull | Mishap::EndNotRecorded));
        let end = if vanished || met_disk_fault {
            AttemptEvent::Lost(changes)
        } else {
            AttemptEvent::Ended(ending, changes)
        };
        self.leave(Some(end), LaunchEffect::VacatePane)
    }

    fn leave(&mut self, end: Option<AttemptEvent>, for_pane: LaunchEffect) -> Vec<LaunchEffect> {
        self.stage = LaunchStage::Gone;
        let mut effects = vec![for_pane];
        if let Some(end) = end {
            effects.push(LaunchEffect::Tell(end));
        }
        effects.push(LaunchEffect::Tell(AttemptEvent::Gone));
        effects
    }
}

impl LaunchPurpose {
    /// How a launch with this purpose is counted if it ends before its go.
    fn accounting_before_go(self) -> Accounting {
        match self {
            Self::Task => Accounting::FailedToStart,
            // Should the fault be the task's, an ordinary launch will meet it again.
            Self::Standby => Accounting::Void,
            Self::Gate { rerun } => Accounting::Worked { gate_reruns: rerun },
        }
    }
}
