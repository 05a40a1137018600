//! The rules of one attempt: its prompt, the reminder, questions, steering, deadlines and guards.
//!
//! The machine reads no clock and does no I/O. The wrapper tells it what happened and when, and then
//! asks it what to send to the agent and whether the attempt is over. Only the ids that it gives to
//! its own messages are random.

mod clocks;
mod guards;
mod idle;
mod mail;
mod program_status;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashSet};
use std::time::{Duration, Instant};

use self::clocks::Clock;
use self::guards::GuardState;
use self::idle::IdleReason;
use self::program_status::HeardStatus;
use super::Interruption;
use crate::model::attempt::{AttemptSpec, AttemptState, Ending};
use crate::model::id::Id;
use crate::model::mail::{Message, SteerMode};
use crate::model::run::Timeouts;
use crate::model::task::ErrorKind;
use crate::model::time::{Millis, Time};
use crate::mux::AgentState;
use crate::runner::{self, Feature, Style, hooks};

/// How long an agent that has reported may take to save its turn.
const AGENT_EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long a command that has reported may take to exit.
const COMMAND_EXIT_GRACE: Duration = Duration::from_secs(5);
/// How long an agent is taken to keep the processor busy after it got its prompt.
const GETTING_UNDER_WAY: Duration = Duration::from_millis(600);
const IDLE_WITHOUT_REPORT: &str = "its agent is idle and has not reported";

/// How far the attempt has come. It only moves forward.
#[derive(Debug, Clone, Copy, PartialEq)]
enum AttemptStage {
    /// It waits for the supervisor's go. A pre-started agent boots meanwhile.
    Prepared,
    Working,
    /// A valid report is in place, and the child is given a moment to finish.
    Reported,
    /// The work is over, and the task's gate is running.
    Gating,
}

/// Decides what each event and each passed deadline means for one attempt.
pub struct AttemptMachine {
    /// What the wrapper publishes for `status` and the dashboard.
    pub state: AttemptState,
    stage: AttemptStage,
    /// True if a person can get at the child's terminal, and so can answer a dialog.
    is_reachable: bool,
    /// True if nothing may wait for a person.
    is_unattended: bool,
    /// False for a command, and for an agent that reads no messages while it works.
    can_be_steered: bool,
    guards: GuardState,
    heard: HeardStatus,

    timeouts: Timeouts,
    task_timeout: Option<Millis>,
    ask_timeout: Option<Millis>,
    exit_grace: Duration,
    run_deadline: Option<Time>,
    /// When each running clock is due.
    clocks: BTreeMap<Clock, Instant>,
    /// What is left of the task's timeout while it is paused.
    paused_timeout: Option<Duration>,
    was_told_of_timeout: bool,
    /// When each question is answered for the user, if nobody has answered it.
    answers_due: Vec<(Id, Instant)>,

    /// True from an agent's start until it has its prompt and is past its opening dialogs.
    is_booting: bool,
    agent_is_ready: bool,
    /// The prompt, held back until the agent is ready and has the go.
    unsent_prompt: Option<Message>,
    restarts_for_login: u32,
    wants_restart: bool,

    outgoing: Vec<Message>,
    /// The messages that were sent to the agent and are not in its conversation yet.
    unread: HashSet<Id>,
    /// `None` while the agent is at work, or about to be.
    idle: Option<IdleReason>,
    /// True from a person's typed message until a steer, or until they take too long to reply.
    is_in_conversation: bool,
    /// True if the agent itself tells of its subagents as a turn ends, and wakes when they finish.
    agent_follows_its_subagents: bool,
    /// The ids of the subagents at work, for an agent that does not follow them.
    running_subagents: HashSet<String>,
    subagent_in_dialog: Option<String>,
    was_asked_about_waiting: bool,
    hit_output_limit: bool,
    was_reminded: bool,
    /// Why the child's latest report was refused.
    last_refusal: Option<String>,
    ending: Option<Ending>,
}

impl AttemptMachine {
    pub fn new(spec: &AttemptSpec, state: AttemptState, is_reachable: bool) -> Self {
        let mut timeouts = spec.timeouts;
        if is_plain(spec) {
            // Such a program gives no signs of life, so its silence means nothing.
            timeouts.silence = Millis::default();
        }
        let exit_grace = match spec.task.agent() {
            Some(_) => AGENT_EXIT_GRACE,
            None => COMMAND_EXIT_GRACE,
        };
        Self {
            state,
            stage: AttemptStage::Prepared,
            is_reachable,
            is_unattended: spec.unattended,
            can_be_steered: spec
                .task
                .agent()
                .is_some_and(|agent| runner::of(&agent.runner).supports(Feature::Steering)),
            guards: GuardState::of(spec),
            heard: HeardStatus::of(spec),
            timeouts,
            task_timeout: spec.task.timeout,
            ask_timeout: spec.task.ask_timeout,
            exit_grace,
            run_deadline: spec.deadline,
            clocks: BTreeMap::new(),
            paused_timeout: None,
            was_told_of_timeout: false,
            answers_due: Vec::new(),
            is_booting: false,
            agent_is_ready: false,
            unsent_prompt: None,
            restarts_for_login: 0,
            wants_restart: false,
            outgoing: Vec::new(),
            unread: HashSet::new(),
            idle: None,
            is_in_conversation: false,
            agent_follows_its_subagents: spec
                .task
                .agent()
                .is_some_and(|agent| hooks::follows_its_subagents(&agent.runner)),
            running_subagents: HashSet::new(),
            subagent_in_dialog: None,
            was_asked_about_waiting: false,
            hit_output_limit: false,
            was_reminded: false,
            last_refusal: None,
            ending: None,
        }
    }

    /// True once the supervisor has told the attempt to begin.
    pub fn has_go(&self) -> bool {
        self.stage != AttemptStage::Prepared
    }

    /// False while an agent is started but has not yet got as far as its prompt.
    pub fn has_begun(&self) -> bool {
        !self.is_booting
    }

    pub fn awaits_report(&self) -> bool {
        self.stage == AttemptStage::Working
    }

    fn is_work_over(&self) -> bool {
        matches!(self.stage, AttemptStage::Reported | AttemptStage::Gating)
    }

    /// The agent has been started. `prompt` is sent once it is ready and has the go; it is `None`
    /// for an agent that was started with its prompt.
    pub fn booting(&mut self, prompt: Option<String>, now: Instant) {
        self.unsent_prompt = prompt.map(new_message);
        self.is_booting = true;
        self.wants_restart = false;
        self.stop_clock(Clock::UnderWay);
        self.start_clock(Clock::Launch, self.timeouts.launch.duration(), now);
    }

    /// Asks the wrapper to start the agent afresh before it is sent its prompt.
    pub fn restart(&mut self) {
        self.wants_restart = true;
        self.agent_is_ready = false;
    }

    /// The supervisor has told the attempt to begin. The task's timeout counts from here.
    pub fn go(&mut self, now: Instant) {
        self.stage = AttemptStage::Working;
        if let Some(timeout) = self.task_timeout {
            self.start_clock(Clock::Timeout, timeout.duration(), now);
        }
        self.alive(now);
        if self.is_booting {
            self.send_prompt_if_ready(now);
        } else {
            self.begin_work(now);
        }
    }

    /// A valid report is in place, so no deadline can fail the work any more.
    pub fn reported(&mut self, now: Instant) {
        self.stage = AttemptStage::Reported;
        self.clocks.clear();
        self.start_clock(Clock::Exit, self.exit_grace, now);
    }

    /// The gate is about to run. From here on only a stop, a hang-up and the run's deadline count.
    pub fn gating(&mut self) {
        self.stage = AttemptStage::Gating;
        self.wants_restart = false;
        self.clocks.clear();
        if matches!(self.ending, Some(Ending::Completed | Ending::Failed(_))) {
            self.ending = None;
        }
    }

    /// Ends the attempt. The first ending stands, except that `Completed` gives way: a stop or a
    /// hang-up that comes after a report must still reach the gate.
    pub fn end(&mut self, ending: Ending) {
        if matches!(self.ending, None | Some(Ending::Completed)) {
            self.ending = Some(ending);
        }
    }

    /// The child gave a sign of life.
    pub fn alive(&mut self, now: Instant) {
        self.state.stalled = false;
        if self.stage == AttemptStage::Working && !self.timeouts.silence.is_zero() {
            self.start_clock(Clock::Silence, self.timeouts.silence.duration(), now);
        }
    }

    /// The multiplexer saw an agent that has no hooks in this state.
    pub fn observed(&mut self, seen: AgentState, now: Instant) {
        // Once the child has asked a question, the multiplexer only repeats what we told it.
        if self.stage != AttemptStage::Working || !self.state.questions.is_empty() {
            return;
        }
        if self.heard.overrules_multiplexer() {
            return;
        }
        match seen {
            AgentState::Working => {
                self.stop_clock(Clock::Unattended);
                self.state.attention = None;
            }
            AgentState::Blocked(reason) => self.needs_a_person(reason),
            AgentState::Idle => self.on_idle_without_report(IDLE_WITHOUT_REPORT.into(), now),
        }
    }

    fn on_idle_without_report(&mut self, reason: String, now: Instant) {
        // An agent can look idle for a moment as it starts, and between two steps.
        if self.is_unattended && !self.clocks.contains_key(&Clock::Unattended) {
            self.start_clock(Clock::Unattended, self.timeouts.abort_grace.duration(), now);
        }
        self.state.attention = Some(reason);
    }

    /// The messages to send to the agent now, in order. None goes out ahead of the prompt.
    pub fn take_outgoing(&mut self) -> Vec<Message> {
        if self.unsent_prompt.is_some() || self.is_out_of_budget() {
            return Vec::new();
        }
        for message in &self.outgoing {
            self.unread.insert(message.id.clone());
        }
        std::mem::take(&mut self.outgoing)
    }

    /// Why the wrapper must stop waiting for its current step, if it must.
    pub fn interruption(&self) -> Option<Interruption> {
        match &self.ending {
            Some(ending) => Some(Interruption::Over(ending.clone())),
            None if self.wants_restart => Some(Interruption::Restart),
            None => None,
        }
    }

    fn begin_work(&mut self, now: Instant) {
        self.is_booting = false;
        self.start_clock(Clock::UnderWay, GETTING_UNDER_WAY, now);
    }

    fn send_prompt_if_ready(&mut self, now: Instant) {
        if !self.agent_is_ready || self.stage != AttemptStage::Working {
            return;
        }
        let Some(prompt) = self.unsent_prompt.take() else {
            return;
        };
        self.begin_work(now);
        self.outgoing.insert(0, prompt);
        self.start_clock(Clock::Launch, self.timeouts.launch.duration(), now);
    }

    /// Shows `reason` until a person has dealt with it. In an unattended run nobody will, so the attempt ends.
    fn needs_a_person(&mut self, reason: String) {
        if self.is_unattended {
            let message = format!("{reason}; the run is unattended, so nobody can deal with that");
            self.stop_for(ErrorKind::Unattended, message);
        } else {
            self.state.attention = Some(reason);
        }
    }

    fn fail(&mut self, kind: ErrorKind, message: impl Into<String>) {
        self.end(Ending::failed(kind, message));
    }
}

fn new_message(text: String) -> Message {
    Message {
        id: Id::random(),
        mode: SteerMode::Steer,
        text,
    }
}

/// True if the attempt runs an agent that has no hooks and whose output we do not read.
pub fn is_plain(spec: &AttemptSpec) -> bool {
    spec.task
        .agent()
        .is_some_and(|agent| runner::of(&agent.runner).style() == Style::Plain)
}
