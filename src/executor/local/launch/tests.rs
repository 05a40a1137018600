//! The launch machine, fed with inputs.

use super::*;
use {AttemptEvent as Told, LaunchEffect as Do, LaunchInput as On};

const CANCELLED: StopCause = StopCause::TaskCancelled;

struct FedLaunch {
    launch: Launch,
    context: LaunchContext,
}

impl FedLaunch {
    fn of(launch: Launch) -> Self {
        let context = LaunchContext {
            now: Duration::ZERO,
            launch_timeout: Millis::seconds(10),
            can_launch: true,
        };
        Self { launch, context }
    }

    /// A launch that has had the first `steps` of the inputs that lead to its go.
    fn after(steps: usize, mode: StartMode) -> Self {
        let mut fed = Self::of(Launch::new(mode));
        let usual = [
            On::Prepared,
            On::PaneOpened,
            On::WrapperConnected,
            On::WrapperReady,
            On::Go,
        ];
        for input in usual.into_iter().take(steps) {
            fed.feed(input);
        }
        fed
    }

    fn working() -> Self {
        Self::after(5, StartMode::Now)
    }

    fn feed(&mut self, input: LaunchInput) -> Vec<LaunchEffect> {
        self.launch.step(input, self.context)
    }

    fn finalized(&mut self, ending: Ending, mishap: Option<Mishap>) -> Vec<LaunchEffect> {
        self.feed(On::Finalized(FinalOutcome {
            ending,
            changes: None,
            mishap,
        }))
    }

    fn tick_when_due(&mut self) -> Vec<LaunchEffect> {
        self.context.now = self
            .launch
            .next_deadline(self.context.launch_timeout)
            .unwrap();
        self.feed(On::Tick)
    }
}

fn killed() -> Ending {
    Ending::cut_off(ErrorKind::Exited, "killed")
}

fn told(effects: Vec<LaunchEffect>) -> Vec<AttemptEvent> {
    let event_of = |effect| match effect {
        Do::Tell(event) => Some(event),
        _ => None,
    };
    effects.into_iter().filter_map(event_of).collect()
}

#[test]
fn a_wrapper_that_connects_during_a_call_is_welcomed_after_it() {
    let mut fed = FedLaunch::after(1, StartMode::Now);
    assert_eq!(fed.feed(On::WrapperConnected), []);
    assert!(!fed.launch.awaits_wrapper());
    let welcome = Do::Welcome {
        purpose: LaunchPurpose::Task,
        retyped: false,
    };
    assert_eq!(fed.feed(On::PaneOpened), [welcome]);
    assert_eq!(fed.feed(On::WrapperReady), [Do::TellReady]);
    assert_eq!(fed.feed(On::Go), [Do::SendGo]);
}

#[test]
fn an_early_end_is_told_once_and_gone_follows_later() {
    let mut fed = FedLaunch::working();
    assert_eq!(
        told(fed.feed(On::AtRest)),
        [Told::Ended(Ending::Completed, None)]
    );
    assert_eq!(fed.feed(On::AtRest), []);
    fed.feed(On::WrapperHungUp);
    assert_eq!(told(fed.finalized(Ending::Completed, None)), [Told::Gone]);
}

#[test]
fn a_stop_at_any_point_before_the_go_costs_no_attempt() {
    for steps in 0..5 {
        let mut fed = FedLaunch::after(steps, StartMode::Now);
        let mut effects = fed.feed(On::Stop(CANCELLED));
        for input in [On::Prepared, On::PaneOpened, On::WrapperHungUp] {
            effects.extend(fed.feed(input));
        }
        let is_finalize = |effect: &&Do| matches!(effect, Do::Finalize { is_void: true, .. });
        assert_eq!(effects.iter().filter(is_finalize).count(), 1, "{steps}");
        let ending = Ending::Stopped { cause: CANCELLED };
        assert_eq!(
            told(fed.finalized(ending, None)),
            [Told::NotStarted(None), Told::Gone]
        );
    }
}

#[test]
fn a_death_before_the_go_counts_only_for_a_task_whose_wrapper_had_claimed_it() {
    for (mode, mishap, expected) in [
        (StartMode::Now, None, Told::Ended(killed(), None)),
        (
            StartMode::Now,
            Some(Mishap::NeverClaimed),
            Told::NotStarted(None),
        ),
        (
            StartMode::Now,
            Some(Mishap::DiskFull),
            Told::NotStarted(None),
        ),
        (StartMode::Standby, None, Told::NotStarted(None)),
    ] {
        let mut fed = FedLaunch::after(4, mode);
        assert_eq!(told(fed.feed(On::WrapperHungUp)), [Told::NoLongerReady]);
        assert_eq!(fed.feed(On::Go), []);
        assert_eq!(
            told(fed.finalized(killed(), mishap)),
            [expected, Told::Gone]
        );
    }
}

#[test]
fn trouble_in_the_surroundings_is_not_charged_to_the_task() {
    let mut fed = FedLaunch::after(1, StartMode::Now);
    fed.feed(On::Disrupted("tmux is gone".into()));
    assert_eq!(
        told(fed.finalized(killed(), None))[0],
        Told::NotStarted(None)
    );

    let mut fed = FedLaunch::working();
    fed.feed(On::WrapperHungUp);
    assert_eq!(
        told(fed.finalized(killed(), Some(Mishap::DiskFull)))[0],
        Told::Lost(None)
    );
}

#[test]
fn retyping_backs_off_and_the_timeout_counts_from_the_last_time() {
    for (has_shell, typings, end) in [(true, vec![1.5, 4.5, 10.5], 20.5), (false, vec![], 10.0)] {
        let mut fed = FedLaunch::after(2, StartMode::Now);
        let mut typed_at = Vec::new();
        loop {
            let [Do::CheckPane { retype }] = fed.tick_when_due()[..] else {
                panic!("no check was due");
            };
            let retyped = retype && has_shell;
            if retyped {
                typed_at.push(fed.context.now.as_secs_f64());
            }
            if !fed.feed(On::PaneChecked { retyped }).is_empty() {
                break;
            }
        }
        assert_eq!(typed_at, typings);
        assert_eq!(fed.context.now, Duration::from_secs_f64(end));
    }
}

#[test]
fn a_wrapper_that_ignores_a_stop_is_killed_once() {
    let mut fed = FedLaunch::working();
    assert_eq!(
        fed.feed(On::Stop(CANCELLED)),
        [Do::CancelWork, Do::PostStop(CANCELLED)]
    );
    assert_eq!(fed.feed(On::Tick), []);
    assert_eq!(fed.tick_when_due(), [Do::KillWrapper]);
    assert_eq!(fed.feed(On::Tick), []);
}

#[test]
fn a_gate_that_is_cut_off_runs_again_but_not_for_ever() {
    let mut fed = FedLaunch::working();
    for rerun in 1..=MOST_GATE_RERUNS {
        fed.feed(On::WrapperHungUp);
        let open = Do::OpenPane(LaunchPurpose::Gate { rerun });
        assert_eq!(
            fed.finalized(killed(), Some(Mishap::GateCutOff)),
            [Do::ReleasePane, Do::ResetGate, open]
        );
        for input in [
            On::PaneOpened,
            On::WrapperConnected,
            On::WrapperReady,
            On::Go,
        ] {
            fed.feed(input);
        }
    }
    fed.feed(On::WrapperHungUp);
    let events = told(fed.finalized(killed(), Some(Mishap::GateCutOff)));
    assert_eq!(events, [Told::Ended(killed(), None), Told::Gone]);
}

#[test]
fn an_attached_attempt_is_counted_by_how_it_was_found() {
    for (found, mishap, expected) in [
        (FoundAttempt::Working, None, Told::Ended(killed(), None)),
        (FoundAttempt::Ended, None, Told::Lost(None)),
        (FoundAttempt::NeverBegun, None, Told::NotStarted(None)),
        // Its gate cannot be run now, so it is left for `resume`.
        (FoundAttempt::Ended, Some(Mishap::GateCutOff), Told::Gone),
    ] {
        let (launch, effects) = Launch::attached(found);
        assert_eq!(
            told(effects) == [Told::Adopted],
            found == FoundAttempt::Working
        );
        let mut fed = FedLaunch::of(launch);
        fed.context.can_launch = false;
        assert_eq!(told(fed.finalized(killed(), mishap))[0], expected);
    }
}
