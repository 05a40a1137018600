//! The rules of one attempt: reminders, questions, graces and clocks. It is told the time, and does no I/O.

mod clocks;
mod mail;

use std::collections::HashMap;
use std::time::{Duration, Instant};

use self::clocks::Clock;
use super::Interruption;
use crate::model::attempt::{AttemptSpec, AttemptState, Ending};
use crate::model::id::Id;
use crate::model::mail::{Message, SteerMode};
use crate::model::run::Timeouts;
use crate::model::time::{Millis, Time};
use crate::mux::AgentState;
use crate::runner::{self, Style};

/// After its report an agent gets this long to save its turn, and a command this long to exit.
const AGENT_EXIT_GRACE: Duration = Duration::from_secs(2);
const COMMAND_EXIT_GRACE: Duration = Duration::from_secs(5);
/// Time for the first request to leave. A task that is over sooner could hide no other agent's boot anyway.
const GETTING_UNDER_WAY: Duration = Duration::from_millis(600);

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Prepared,
    Working,
    Reported,
    Gating,
}

pub struct AttemptMachine {
    pub state: AttemptState,
    stage: Stage,
    is_agent: bool,
    /// Whether a person can get at its terminal.
    is_reachable: bool,
    is_booting: bool,
    timeouts: Timeouts,
    timeout: Option<Millis>,
    ask_timeout: Option<Millis>,
    run_deadline: Option<Time>,
    clocks: HashMap<Clock, Instant>,
    /// What is left of the timeout while a question pauses it.
    paused_timeout: Option<Duration>,
    answers_due: Vec<(Id, Instant)>,
    /// Held back until the agent is ready and has the go.
    prompt: Option<Message>,
    agent_is_ready: bool,
    outgoing: Vec<Message>,
    reminded: bool,
    refusal: Option<String>,
    restarts: u32,
    wants_restart: bool,
    ending: Option<Ending>,
}

impl AttemptMachine {
    pub fn new(spec: &AttemptSpec, state: AttemptState, is_reachable: bool) -> Self {
        Self {
            state,
            stage: Stage::Prepared,
            is_agent: spec.task.agent().is_some(),
            is_reachable,
            is_booting: false,
            // A program with neither hooks nor a tap gives no signs of life to miss.
            timeouts: Timeouts {
                silence: if is_plain(spec) {
                    Millis::default()
                } else {
                    spec.timeouts.silence
                },
                ..spec.timeouts
            },
            timeout: spec.task.timeout,
            ask_timeout: spec.task.ask_timeout,
            run_deadline: spec.deadline,
            clocks: HashMap::new(),
            paused_timeout: None,
            answers_due: Vec::new(),
            prompt: None,
            agent_is_ready: false,
            outgoing: Vec::new(),
            reminded: false,
            refusal: None,
            restarts: 0,
            wants_restart: false,
            ending: None,
        }
    }

    pub fn has_go(&self) -> bool {
        self.stage != Stage::Prepared
    }

    /// Whether the agent got as far as being sent its prompt.
    pub fn has_begun(&self) -> bool {
        !self.is_booting
    }

    pub fn awaits_report(&self) -> bool {
        self.stage == Stage::Working
    }

    /// The agent has been started. Unless it has its prompt already, it is sent `prompt` when it is ready.
    pub fn booting(&mut self, prompt: Option<String>, now: Instant) {
        (self.prompt, self.is_booting, self.wants_restart) = (prompt.map(message), true, false);
        self.clocks.remove(&Clock::UnderWay);
        self.clocks
            .insert(Clock::Launch, now + self.timeouts.launch.duration());
    }

    fn begin(&mut self, now: Instant) {
        self.is_booting = false;
        self.clocks.insert(Clock::UnderWay, now + GETTING_UNDER_WAY);
    }

    /// The agent is to be started afresh before it is sent its prompt.
    pub fn restart(&mut self) {
        (self.wants_restart, self.agent_is_ready) = (true, false);
    }

    pub fn go(&mut self, now: Instant) {
        self.stage = Stage::Working;
        self.clocks.extend(
            self.timeout
                .map(|timeout| (Clock::Timeout, now + timeout.duration())),
        );
        self.alive(now);
        if self.is_booting {
            self.send_prompt(now)
        } else {
            self.begin(now)
        }
    }

    pub fn reported(&mut self, now: Instant) {
        self.stage = Stage::Reported;
        self.clocks = HashMap::from([(
            Clock::Exit,
            now + if self.is_agent {
                AGENT_EXIT_GRACE
            } else {
                COMMAND_EXIT_GRACE
            },
        )]);
    }

    /// From here on only a stop, a hang-up and the run's deadline count.
    pub fn gating(&mut self) {
        (self.stage, self.wants_restart) = (Stage::Gating, false);
        self.clocks.clear();
        self.ending
            .take_if(|ending| matches!(ending, Ending::Completed | Ending::Failed(_)));
    }

    /// The first ending stands, except that a stop or a hang-up must still reach the gate after a report.
    pub fn end(&mut self, ending: Ending) {
        if matches!(self.ending, None | Some(Ending::Completed)) {
            self.ending = Some(ending);
        }
    }

    pub fn alive(&mut self, now: Instant) {
        self.state.stalled = false;
        if self.stage == Stage::Working && !self.timeouts.silence.is_zero() {
            self.clocks
                .insert(Clock::Silence, now + self.timeouts.silence.duration());
        }
    }

    pub fn observed(&mut self, seen: AgentState) {
        // Once it has asked, the multiplexer only repeats what we told it.
        if self.stage == Stage::Working && self.state.questions.is_empty() {
            self.state.attention = match seen {
                AgentState::Working => None,
                AgentState::Blocked(reason) => Some(reason),
                AgentState::Idle => Some("its agent is idle and has not reported".into()),
            };
        }
    }

    fn send_prompt(&mut self, now: Instant) {
        if let Some(prompt) = self
            .prompt
            .take_if(|_| self.agent_is_ready && self.stage == Stage::Working)
        {
            self.begin(now);
            self.outgoing.insert(0, prompt);
            self.clocks
                .insert(Clock::Launch, now + self.timeouts.launch.duration());
        }
    }

    /// Nothing goes out ahead of the prompt.
    pub fn take_outgoing(&mut self) -> Vec<Message> {
        if self.prompt.is_some() {
            Vec::new()
        } else {
            std::mem::take(&mut self.outgoing)
        }
    }

    pub fn interruption(&self) -> Option<Interruption> {
        self.ending
            .clone()
            .map(Interruption::Over)
            .or(self.wants_restart.then_some(Interruption::Restart))
    }
}

fn message(text: String) -> Message {
    Message {
        id: Id::random(),
        mode: SteerMode::Steer,
        text,
    }
}

pub fn is_plain(spec: &AttemptSpec) -> bool {
    spec.task
        .agent()
        .is_some_and(|agent| runner::of(&agent.runner).style() == Style::Plain)
}
