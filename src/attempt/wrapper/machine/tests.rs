//! Feeds the machine events at made-up times.

mod program_status;

use super::*;
use crate::model::attempt::{Answer, Delivery, Question, StopCause};
use crate::model::guards::tools::{RuleAction, ToolRule};
use crate::model::mail::{AgentEvent, Control, Decision, ToolCall};
use crate::model::spec::RunnerSpec;
use crate::model::usage::Usage;
use crate::runner::samples::attempt_spec;

const CANCELLED: Ending = Ending::Stopped {
    cause: StopCause::TaskCancelled,
};

/// A machine with a clock that only the test moves.
struct Scenario {
    machine: AttemptMachine,
    now: Instant,
    time_of_day: Time,
}

impl Scenario {
    /// The launch and the correction may take 30 seconds each, and silence counts after 300.
    fn prepared(adjust: impl FnOnce(&mut AttemptSpec)) -> Self {
        let mut spec = attempt_spec(RunnerSpec::Pi);
        adjust(&mut spec);
        Self {
            machine: AttemptMachine::new(&spec, AttemptState::default(), true),
            now: Instant::now(),
            time_of_day: spec.prepared_at,
        }
    }

    /// An agent that has taken its prompt.
    fn working(adjust: impl FnOnce(&mut AttemptSpec)) -> Self {
        let mut scenario = Self::prepared(adjust);
        scenario.boot();
        scenario.ready(true);
        scenario.go();
        assert_eq!(scenario.deliver(), ["the prompt"]);
        scenario
    }

    fn boot(&mut self) {
        self.machine.booting(Some("the prompt".into()), self.now);
    }

    fn go(&mut self) {
        self.machine.go(self.now);
    }

    fn ready(&mut self, authenticated: bool) {
        let model = Some("small".into());
        self.event(AgentEvent::Ready {
            model,
            authenticated,
            unpriced: false,
        });
    }

    fn event(&mut self, event: AgentEvent) {
        self.machine.receive(event, self.now);
    }

    fn dialog(&mut self) {
        self.event(AgentEvent::Dialog {
            title: "Trust?".into(),
        });
    }

    fn ask(&mut self, name: &str) {
        self.event(AgentEvent::Ask(Question {
            id: id(name),
            text: "Which?".into(),
            options: Vec::new(),
            schema: None,
            answer: None,
        }));
    }

    fn answer(&mut self, name: &str, text: &str) {
        let answer = Answer {
            id: Id::random(),
            text: text.into(),
        };
        let question_id = id(name);
        self.machine.obey(
            Control::Answer {
                question_id,
                answer,
            },
            self.now,
        );
    }

    fn first_answer(&self) -> Option<&str> {
        let answer = self.machine.state.questions[0].answer.as_ref()?;
        Some(&answer.text)
    }

    fn steer(&mut self, text: &str) {
        let message = Message {
            id: id(text),
            mode: SteerMode::Steer,
            text: text.into(),
        };
        self.machine.obey(Control::Steer(message), self.now);
    }

    /// Lets the agent read what is waiting for it, and returns the texts.
    fn deliver(&mut self) -> Vec<String> {
        let mut texts = Vec::new();
        for message in self.machine.take_outgoing() {
            self.event(AgentEvent::Delivered { id: message.id });
            texts.push(message.text);
        }
        texts
    }

    fn wait(&mut self, seconds: u32) {
        let length = Millis::seconds(seconds);
        self.now += length.duration();
        self.time_of_day = length.after(self.time_of_day);
        self.machine.check_clocks(self.now, self.time_of_day);
    }

    fn failure(&self) -> Option<ErrorKind> {
        match self.machine.ending.as_ref()? {
            Ending::Failed(failure) => Some(failure.error_kind),
            other => panic!("it ended as: {other}"),
        }
    }

    fn wants_restart(&self) -> bool {
        matches!(self.machine.interruption(), Some(Interruption::Restart))
    }
}

fn id(name: &str) -> Id {
    name.to_owned().into()
}

fn as_it_is(_: &mut AttemptSpec) {}

fn with_a_minute(spec: &mut AttemptSpec) {
    spec.task.timeout = Some(Millis::seconds(60));
}

#[test]
fn a_ready_agent_waits_for_the_go_with_no_clock_running() {
    let mut attempt = Scenario::prepared(with_a_minute);
    attempt.boot();
    attempt.ready(true);
    attempt.event(AgentEvent::TurnEnded);
    attempt.wait(3600);
    assert_eq!(attempt.failure(), None);
    assert!(attempt.deliver().is_empty());
    attempt.go();
    assert_eq!(attempt.deliver(), ["the prompt"]);
}

#[test]
fn an_early_message_follows_the_prompt() {
    let mut attempt = Scenario::prepared(as_it_is);
    attempt.boot();
    attempt.go();
    attempt.steer("early");
    assert!(attempt.deliver().is_empty());
    attempt.ready(true);
    assert_eq!(attempt.deliver(), ["the prompt", "early"]);
}

#[test]
fn a_prompt_that_is_not_taken_fails_the_launch() {
    let mut attempt = Scenario::prepared(as_it_is);
    attempt.boot();
    attempt.go();
    attempt.wait(20);
    attempt.ready(true);
    attempt.wait(29);
    assert_eq!(attempt.failure(), None);
    attempt.wait(1);
    assert_eq!(attempt.failure(), Some(ErrorKind::LaunchFailed));
}

#[test]
fn a_slow_start_or_a_dialog_fails_only_where_nobody_can_reach_it() {
    for shows_dialog in [false, true] {
        for (is_reachable, failure) in [(true, None), (false, Some(ErrorKind::LaunchFailed))] {
            let mut attempt = Scenario::prepared(as_it_is);
            attempt.machine.is_reachable = is_reachable;
            attempt.go();
            attempt.machine.booting(None, attempt.now);
            if shows_dialog {
                attempt.dialog();
            }
            attempt.wait(30);
            assert_eq!(attempt.failure(), failure);
            assert_eq!(
                attempt.machine.state.attention.is_some(),
                is_reachable || shows_dialog
            );
        }
    }
}

#[test]
fn an_agent_without_a_login_is_restarted_twice_and_then_fails() {
    let mut attempt = Scenario::prepared(as_it_is);
    for _ in 0..2 {
        attempt.boot();
        assert!(!attempt.wants_restart());
        attempt.ready(false);
        assert!(attempt.wants_restart());
    }
    attempt.boot();
    attempt.ready(false);
    assert_eq!(attempt.failure(), Some(ErrorKind::ProviderError));
}

#[test]
fn the_prompt_goes_to_the_restarted_agent_and_not_to_the_old_one() {
    let mut attempt = Scenario::prepared(as_it_is);
    attempt.boot();
    attempt.ready(true);
    attempt.machine.restart();
    attempt.go();
    attempt.ready(true);
    assert!(attempt.deliver().is_empty());
    attempt.boot();
    attempt.ready(true);
    assert_eq!(attempt.deliver(), ["the prompt"]);
}

#[test]
fn an_agent_is_reminded_once() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.event(AgentEvent::TurnEnded);
    assert!(attempt.deliver()[0].contains("subagent_report"));
    assert_eq!(attempt.failure(), None);
    attempt.event(AgentEvent::TurnEnded);
    assert_eq!(attempt.failure(), Some(ErrorKind::MissingReport));
}

#[test]
fn giving_up_after_a_refused_report_names_the_refusal() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.event(AgentEvent::ReportRefused {
        reason: "invalid report: x".into(),
    });
    attempt.event(AgentEvent::TurnEnded);
    attempt.event(AgentEvent::TurnEnded);
    let expected = Ending::failed(
        ErrorKind::InvalidReport,
        "it gave up after an invalid report: x",
    );
    assert_eq!(attempt.machine.ending, Some(expected));
}

#[test]
fn a_queued_message_is_sent_once_and_saves_the_reminder() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.steer("more");
    attempt.steer("more");
    attempt.event(AgentEvent::TurnEnded);
    assert_eq!(attempt.deliver(), ["more"]);
    assert_eq!(
        attempt.machine.state.messages[0].delivery,
        Delivery::Delivered
    );
    attempt.event(AgentEvent::TurnEnded);
    assert_eq!(attempt.failure(), None);
}

#[test]
fn a_message_after_the_report_is_missed() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.machine.reported(attempt.now);
    attempt.steer("late");
    assert!(attempt.deliver().is_empty());
    assert_eq!(attempt.machine.state.messages[0].delivery, Delivery::Missed);
}

#[test]
fn the_timeout_pauses_until_the_last_open_question_is_closed() {
    let mut attempt = Scenario::working(with_a_minute);
    attempt.wait(50);
    attempt.ask("first");
    attempt.ask("second");
    attempt.wait(1000);
    attempt.answer("first", "yes");
    attempt.wait(1000);
    attempt.event(AgentEvent::Withdraw {
        question_id: id("second"),
    });
    attempt.wait(9);
    assert_eq!(attempt.failure(), None);
    attempt.wait(1);
    assert_eq!(attempt.failure(), Some(ErrorKind::Timeout));
}

#[test]
fn the_first_answer_stands() {
    let mut attempt = Scenario::working(|spec| spec.task.ask_timeout = Some(Millis::seconds(5)));
    attempt.ask("which");
    attempt.answer("which", "left");
    attempt.answer("which", "right");
    attempt.wait(5);
    assert_eq!(attempt.first_answer(), Some("left"));
}

#[test]
fn after_the_ask_timeout_the_agent_decides_for_itself() {
    let mut attempt = Scenario::working(|spec| spec.task.ask_timeout = Some(Millis::seconds(5)));
    attempt.ask("which");
    attempt.wait(4);
    assert_eq!(attempt.first_answer(), None);
    attempt.wait(1);
    assert!(
        attempt
            .first_answer()
            .unwrap()
            .contains("Decide for yourself")
    );
}

#[test]
fn an_interrupted_agent_loses_its_question_and_fails_without_a_correction() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.ask("which");
    attempt.event(AgentEvent::TurnAborted);
    attempt.event(AgentEvent::DialogClosed);
    assert!(attempt.machine.state.questions.is_empty());
    assert!(attempt.machine.state.attention.is_some());
    attempt.wait(30);
    assert_eq!(attempt.failure(), Some(ErrorKind::Aborted));
}

#[test]
fn a_correction_lets_an_interrupted_agent_go_on() {
    for correction in [AgentEvent::Corrected, AgentEvent::Working] {
        let mut attempt = Scenario::working(as_it_is);
        attempt.event(AgentEvent::TurnAborted);
        attempt.event(correction);
        attempt.wait(30);
        assert_eq!(attempt.failure(), None);
        assert_eq!(attempt.machine.state.attention, None);
    }
}

#[test]
fn silence_is_a_stall_unless_the_agent_waits_for_a_person() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.wait(300);
    assert!(attempt.machine.state.stalled);
    attempt.dialog();
    assert!(!attempt.machine.state.stalled);
    attempt.wait(300);
    assert!(!attempt.machine.state.stalled);
}

#[test]
fn after_a_report_neither_the_timeout_nor_a_failed_turn_fails_the_work() {
    let mut slow = Scenario::working(with_a_minute);
    slow.wait(59);
    slow.machine.reported(slow.now);
    slow.wait(1);
    assert_eq!(slow.machine.ending, None);
    slow.wait(1);
    assert_eq!(slow.machine.ending, Some(Ending::Completed));

    let mut failing = Scenario::working(as_it_is);
    failing.machine.reported(failing.now);
    failing.event(AgentEvent::TurnFailed {
        error: "429".into(),
    });
    assert_eq!(failing.machine.ending, Some(Ending::Completed));
    assert!(failing.machine.state.at_rest);
}

#[test]
fn a_stop_after_the_report_reaches_the_gate_and_completion_does_not() {
    for stop in [None, Some(CANCELLED)] {
        let mut attempt = Scenario::working(as_it_is);
        attempt.machine.reported(attempt.now);
        attempt.event(AgentEvent::TurnEnded);
        if let Some(stop) = &stop {
            attempt.machine.end(stop.clone());
        }
        attempt.machine.gating();
        assert_eq!(attempt.machine.ending, stop);
    }
}

#[test]
fn the_runs_deadline_is_not_paused_by_a_question() {
    let mut attempt = Scenario::working(|spec| {
        spec.deadline = Some(Millis::seconds(10).after(spec.prepared_at));
    });
    attempt.ask("which");
    attempt.wait(4);
    let due = attempt
        .machine
        .next_deadline(attempt.now, attempt.time_of_day);
    assert_eq!(due, Some(attempt.now + Duration::from_secs(6)));
    attempt.wait(6);
    let cause = StopCause::Deadline;
    assert_eq!(attempt.machine.ending, Some(Ending::Stopped { cause }));
}

impl Scenario {
    /// A person types a message, and the agent answers it in prose.
    fn chat(&mut self) {
        self.event(AgentEvent::Typed);
        self.event(AgentEvent::Working);
        self.event(AgentEvent::TurnEnded);
    }

    fn waits_for_you(&self) -> bool {
        let attention = self.machine.state.attention.as_deref();
        attention.is_some_and(|reason| reason.contains("waiting for you"))
    }
}

#[test]
fn a_conversation_has_no_reminder_and_pauses_the_timeout_between_turns() {
    let mut attempt = Scenario::working(with_a_minute);
    attempt.wait(50);
    assert_eq!(attempt.deliver().len(), 1, "it is told that time is short");
    for _ in 0..3 {
        attempt.chat();
        attempt.wait(3600);
        assert!(attempt.waits_for_you());
        assert!(attempt.deliver().is_empty());
    }
    attempt.event(AgentEvent::Working);
    assert!(!attempt.waits_for_you());
    attempt.wait(9);
    assert_eq!(attempt.failure(), None);
    attempt.wait(1);
    assert_eq!(attempt.failure(), Some(ErrorKind::Timeout));
}

#[test]
fn escape_in_a_conversation_starts_no_grace() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.event(AgentEvent::Typed);
    attempt.event(AgentEvent::TurnAborted);
    attempt.event(AgentEvent::DialogClosed);
    attempt.wait(3600);
    assert!(attempt.waits_for_you());
    assert_eq!(attempt.failure(), None);
}

#[test]
fn a_steer_ends_a_conversation_and_wakes_the_agent_until_it_is_read() {
    let mut attempt = Scenario::working(as_it_is);
    attempt.chat();
    assert!(!attempt.machine.take_wake_up(attempt.now));
    attempt.steer("take B");
    assert!(!attempt.waits_for_you());
    let message = attempt.machine.take_outgoing().remove(0);
    assert!(attempt.machine.take_wake_up(attempt.now));
    assert!(!attempt.machine.take_wake_up(attempt.now));
    attempt.wait(30);
    assert!(attempt.machine.take_wake_up(attempt.now));
    attempt.event(AgentEvent::Delivered { id: message.id });
    attempt.event(AgentEvent::Working);
    attempt.event(AgentEvent::TurnEnded);
    assert!(attempt.deliver()[0].contains("without a report"));
}

#[test]
fn the_ask_timeout_ends_a_conversation_and_counts_from_the_latest_reply() {
    let mut attempt = Scenario::working(|spec| spec.task.ask_timeout = Some(Millis::seconds(60)));
    attempt.chat();
    attempt.wait(59);
    attempt.chat();
    attempt.wait(59);
    assert!(attempt.deliver().is_empty());
    attempt.wait(1);
    assert!(attempt.deliver()[0].contains("Decide for yourself"));
    assert!(!attempt.waits_for_you());
}

#[test]
fn the_grace_counts_from_the_last_key() {
    let mut attempt = Scenario::working(as_it_is);
    let before_escape = attempt.now;
    attempt.wait(10);
    attempt.event(AgentEvent::TurnAborted);
    attempt.machine.key_pressed(before_escape);
    attempt.wait(29);
    attempt.machine.key_pressed(attempt.now);
    attempt.wait(29);
    assert_eq!(attempt.failure(), None);
    attempt.wait(1);
    assert_eq!(attempt.failure(), Some(ErrorKind::Aborted));
}

#[test]
fn waiting_for_background_work_is_working_and_is_questioned_once() {
    let mut attempt = Scenario::working(as_it_is);
    for _ in 0..3 {
        attempt.event(AgentEvent::TurnSuspended);
    }
    assert!(attempt.deliver().is_empty());
    assert_eq!(attempt.machine.state.attention, None);
    attempt.wait(300);
    assert!(attempt.deliver()[0].contains("waited a long time"));
    attempt.event(AgentEvent::TurnSuspended);
    attempt.wait(300);
    assert!(attempt.deliver().is_empty());
    assert!(attempt.machine.state.stalled);
    assert_eq!(attempt.failure(), None);
}

#[test]
fn only_the_subagent_that_opened_a_dialog_closes_it() {
    let mut attempt = Scenario::working(as_it_is);
    let working = |id: &str| AgentEvent::SubagentWorking {
        id: id.into(),
        transcript: None,
    };
    attempt.event(AgentEvent::SubagentDialog {
        id: "a".into(),
        title: "Allow?".into(),
    });
    attempt.event(working("b"));
    assert!(attempt.machine.state.attention.is_some());
    attempt.event(working("a"));
    assert_eq!(attempt.machine.state.attention, None);
}

#[test]
fn the_output_limit_is_the_cause_only_if_the_last_turn_hit_it() {
    for (hits_it_again, kind) in [
        (true, ErrorKind::ProviderError),
        (false, ErrorKind::MissingReport),
    ] {
        let mut attempt = Scenario::working(as_it_is);
        attempt.event(AgentEvent::OutputLimitHit);
        attempt.event(AgentEvent::TurnEnded);
        attempt.deliver();
        if hits_it_again {
            attempt.event(AgentEvent::OutputLimitHit);
        }
        attempt.event(AgentEvent::TurnEnded);
        assert_eq!(attempt.failure(), Some(kind));
    }
}

/// Makes a request, and returns the decisions that follow.
fn request(attempt: &mut Scenario, event: AgentEvent) -> Vec<Decision> {
    attempt.event(event);
    decisions(attempt)
}

fn decisions(attempt: &mut Scenario) -> Vec<Decision> {
    let decided = attempt.machine.take_decisions(attempt.now);
    decided.into_iter().map(|(_, decision)| decision).collect()
}

fn call_to(tool: &str) -> AgentEvent {
    AgentEvent::ToolRequest {
        id: id(tool),
        call: ToolCall::new(Some(tool), tool, &serde_json::json!({})),
    }
}

fn use_tokens(attempt: &mut Scenario, input_tokens: u64) {
    attempt.machine.state.usage = Some(Usage {
        input_tokens,
        output_tokens: 0,
        cost: None,
    });
    decisions(attempt);
}

fn with_held_edits(spec: &mut AttemptSpec) {
    spec.task.guards.permission = vec![ToolRule::new("edit", RuleAction::Ask)];
    spec.task.guards.tool_timeout = Some(Millis::seconds(10));
}

#[test]
fn no_call_times_out_while_another_is_held_for_a_person() {
    let mut attempt = Scenario::working(with_held_edits);
    assert_eq!(request(&mut attempt, call_to("read")), [Decision::Allow]);
    assert_eq!(request(&mut attempt, call_to("edit")), []);
    attempt.wait(100);
    attempt.answer("edit", "yes");
    assert_eq!(decisions(&mut attempt), [Decision::Approved]);
    let call_id = "read".into();
    attempt.wait(9);
    request(&mut attempt, AgentEvent::ToolEnded { call_id });
    assert_eq!(attempt.failure(), None);
    attempt.wait(1);
    decisions(&mut attempt);
    assert_eq!(attempt.failure(), Some(ErrorKind::Timeout));
    assert!(attempt.machine.state.refusals[0].contains("(edit: {})"));
}

#[test]
fn a_held_call_is_refused_when_its_turn_is_interrupted() {
    let mut attempt = Scenario::working(with_held_edits);
    request(&mut attempt, call_to("edit"));
    let decided = request(&mut attempt, AgentEvent::TurnAborted);
    assert!(matches!(decided[..], [Decision::Refuse { .. }]));
}

#[test]
fn a_reached_limit_ends_the_attempt_whatever_comes_next() {
    let next_steps: [fn(&mut Scenario); 4] = [
        |attempt| {
            drop(request(
                attempt,
                AgentEvent::ModelRequest { id: id("next") },
            ))
        },
        |attempt| attempt.event(AgentEvent::TurnEnded),
        |attempt| attempt.wait(5),
        |attempt| use_tokens(attempt, 101),
    ];
    for next_step in next_steps {
        let mut attempt = Scenario::working(|spec| spec.task.guards.max_tokens = Some(100));
        use_tokens(&mut attempt, 100);
        assert_eq!(request(&mut attempt, call_to("edit")), [Decision::Allow]);
        assert_eq!(attempt.failure(), None);
        next_step(&mut attempt);
        assert_eq!(attempt.failure(), Some(ErrorKind::Budget));
        assert!(attempt.deliver().is_empty());
    }
}

#[test]
fn an_attempt_with_nothing_left_to_spend_is_not_given_its_prompt() {
    let mut attempt = Scenario::prepared(|spec| spec.run_cost_left = Some(0.0));
    attempt.boot();
    attempt.ready(true);
    attempt.go();
    decisions(&mut attempt);
    assert_eq!(attempt.failure(), Some(ErrorKind::Budget));
    assert!(attempt.deliver().is_empty());
}

#[test]
fn an_agent_is_told_of_its_timeout_once_and_not_while_it_is_paused() {
    let mut attempt = Scenario::working(with_a_minute);
    attempt.wait(47);
    attempt.ask("which");
    attempt.wait(100);
    attempt.answer("which", "that");
    assert!(attempt.deliver().is_empty());
    attempt.wait(1);
    assert!(attempt.deliver()[0].contains("timeout of 1m"));
    attempt.wait(1);
    assert!(attempt.deliver().is_empty());
}

#[test]
fn an_unattended_agent_waits_neither_for_a_reply_nor_idly() {
    let mut attempt = Scenario::working(|spec| spec.unattended = true);
    attempt.event(AgentEvent::Typed);
    attempt.event(AgentEvent::TurnEnded);
    assert!(attempt.deliver()[0].contains("without a report"));

    attempt.machine.observed(AgentState::Idle, attempt.now);
    attempt.wait(29);
    assert_eq!(attempt.failure(), None);
    attempt.wait(1);
    assert_eq!(attempt.failure(), Some(ErrorKind::Unattended));
}
