//! What the machine makes of a child's status reports.

use super::*;
use crate::model::spec::RunnerMode;
use crate::process::program_status::ProgramState::{self, Blocked, Done, Idle, Working};
use crate::process::program_status::ProgramStatus;

impl Scenario {
    /// A custom runner that has been started with its prompt.
    fn custom(mode: RunnerMode, adjust: impl FnOnce(&mut AttemptSpec)) -> Self {
        let mut scenario = Self::prepared(|spec| {
            *spec = attempt_spec(RunnerSpec::Custom {
                name: "own".into(),
                command: vec!["own".into()],
                mode,
            });
            adjust(spec);
        });
        scenario.go();
        scenario
    }

    fn hear(&mut self, state: ProgramState, message: &str) {
        let status = ProgramStatus::new(state, None, message);
        self.machine.hear_status(Some(status), self.now);
    }

    fn shown_attention(&self) -> Option<&str> {
        self.machine.state.attention.as_deref()
    }
}

#[test]
fn a_wait_needs_a_person_only_once_it_has_lasted() {
    let mut attempt = Scenario::custom(RunnerMode::Interactive, as_it_is);
    attempt.hear(Idle, "");
    assert_eq!(attempt.shown_attention(), None);
    attempt.hear(Working, "");
    attempt.wait(5);
    assert_eq!(attempt.shown_attention(), None);

    attempt.hear(Blocked, "First?");
    attempt.wait(1);
    assert_eq!(attempt.shown_attention(), Some("a dialog is open: First?"));
    attempt.hear(Blocked, "Second?");
    assert_eq!(attempt.shown_attention(), Some("a dialog is open: Second?"));
    attempt.machine.hear_status(None, attempt.now);
    assert_eq!(attempt.shown_attention(), None);
}

#[test]
fn done_completes_nothing_and_needs_a_person_until_the_report() {
    let mut attempt = Scenario::custom(RunnerMode::Interactive, as_it_is);
    attempt.hear(Done, "");
    attempt.wait(3600);
    assert_eq!(attempt.machine.ending, None);
    assert_eq!(attempt.shown_attention(), Some(IDLE_WITHOUT_REPORT));
    attempt.machine.reported(attempt.now);
    attempt.hear(Done, "");
    assert_eq!(attempt.shown_attention(), None);
}

#[test]
fn done_means_nothing_from_a_program_that_has_hooks_or_ends_by_exiting() {
    let one_shot = Scenario::custom(RunnerMode::OneShot, as_it_is);
    for mut attempt in [Scenario::working(as_it_is), one_shot] {
        attempt.hear(Done, "");
        attempt.wait(5);
        assert_eq!(attempt.machine.ending, None);
        assert_eq!(attempt.shown_attention(), None);
    }
}

#[test]
fn a_dialog_keeps_its_hooks_title_and_ends_when_the_program_works_again() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.dialog();
    attempt.hear(Blocked, "Other words");
    attempt.wait(5);
    assert_eq!(attempt.shown_attention(), Some("a dialog is open: Trust?"));
    attempt.hear(Working, "its session's name");
    assert_eq!(attempt.shown_attention(), None);
    assert_eq!(attempt.machine.state.progress, None);
}

#[test]
fn our_own_question_is_not_also_a_dialog() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.ask("which");
    attempt.hear(Blocked, "Which?");
    attempt.wait(5);
    assert_eq!(attempt.shown_attention(), None);
}

#[test]
fn reports_overrule_what_the_multiplexer_sees() {
    let mut attempt = Scenario::custom(RunnerMode::Interactive, as_it_is);
    attempt.machine.observed(AgentState::Idle, attempt.now);
    assert_eq!(attempt.shown_attention(), Some(IDLE_WITHOUT_REPORT));
    attempt.hear(Working, "");
    attempt.machine.observed(AgentState::Idle, attempt.now);
    assert_eq!(attempt.shown_attention(), None);
}

#[test]
fn of_messages_in_quick_succession_the_first_and_the_last_are_shown() {
    let mut attempt = Scenario::custom(RunnerMode::OneShot, as_it_is);
    for message in ["1%", "2%", "3%"] {
        attempt.hear(Working, message);
        assert_eq!(attempt.machine.state.progress.as_deref(), Some("1%"));
    }
    attempt.wait(1);
    assert_eq!(attempt.machine.state.progress.as_deref(), Some("3%"));
}

#[test]
fn unattended_a_dialog_fails_the_task_and_idleness_has_a_grace() {
    let unattended = || Scenario::custom(RunnerMode::Interactive, |spec| spec.unattended = true);
    let mut blocked = unattended();
    blocked.hear(Blocked, "");
    blocked.wait(1);
    assert_eq!(blocked.failure(), Some(ErrorKind::Unattended));

    let mut idle = unattended();
    idle.hear(Idle, "");
    idle.wait(1);
    idle.wait(29);
    idle.hear(Working, "");
    idle.wait(60);
    assert_eq!(idle.failure(), None);
    idle.hear(Idle, "");
    idle.wait(1);
    idle.wait(30);
    assert_eq!(idle.failure(), Some(ErrorKind::Unattended));
}
