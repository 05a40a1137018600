//! The rules of one attempt: reminders, questions, graces and clocks. It is told the time, and does no I/O.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::Interruption;
use crate::model::attempt::{Answer, AttemptSpec, AttemptState, Delivery, Ending, MessageReceipt, StopCause};
use crate::model::id::Id;
use crate::model::mail::{Mail, Message, SteerMode};
use crate::model::run::Patience;
use crate::model::task::ErrorKind;
use crate::model::text::one_line;
use crate::model::time::{Millis, Time, now};
use crate::mux::AgentState;
use crate::runner::{self, Style};

const REMINDER: &str = "You ended your turn without a report, so nobody has received your work. If the task is finished, \
    call subagent_report now. If it is not, carry on, and report when you are done or cannot go further.";
const NO_ANSWER: &str =
    "No answer came in time. Decide for yourself, carry on, and state your assumption in your report.";

/// After its report an agent gets this long to save its turn, and a command this long to exit.
const AGENT_EXIT_GRACE: Duration = Duration::from_secs(2);
const COMMAND_EXIT_GRACE: Duration = Duration::from_secs(5);
const RESTARTS_FOR_LOGIN: u32 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Clock {
    Launch,
    Timeout,
    Correction,
    Exit,
    Silence,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Stage {
    Prepared,
    Working,
    Reported,
    Gating,
}

pub struct Conduct {
    pub state: AttemptState,
    stage: Stage,
    is_agent: bool,
    /// Whether a person can get at its terminal.
    is_reachable: bool,
    is_booting: bool,
    patience: Patience,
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

impl Conduct {
    pub fn new(spec: &AttemptSpec, state: AttemptState, is_reachable: bool) -> Self {
        Self {
            state,
            stage: Stage::Prepared,
            is_agent: spec.task.agent().is_some(),
            is_reachable,
            is_booting: false,
            // A program with neither hooks nor a tap gives no signs of life to miss.
            patience: Patience {
                silence: if is_plain(spec) { Millis::default() } else { spec.patience.silence },
                ..spec.patience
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
        (self.prompt, self.is_booting) = (prompt.map(message), true);
        self.clocks.insert(Clock::Launch, now + self.patience.launch.duration());
    }

    pub fn go(&mut self, now: Instant) {
        self.stage = Stage::Working;
        self.clocks.extend(self.timeout.map(|timeout| (Clock::Timeout, now + timeout.duration())));
        self.alive(now);
        self.send_prompt(now);
    }

    pub fn reported(&mut self, now: Instant) {
        self.stage = Stage::Reported;
        self.clocks = HashMap::from([(
            Clock::Exit,
            now + if self.is_agent { AGENT_EXIT_GRACE } else { COMMAND_EXIT_GRACE },
        )]);
    }

    /// From here on only a stop, a hang-up and the run's deadline count.
    pub fn gating(&mut self) {
        self.stage = Stage::Gating;
        self.clocks.clear();
        self.ending.take_if(|ending| matches!(ending, Ending::Completed | Ending::Failed(_)));
    }

    /// The first ending stands, except that a stop or a hang-up must still reach the gate after a report.
    pub fn end(&mut self, ending: Ending) {
        if matches!(self.ending, None | Some(Ending::Completed)) {
            self.ending = Some(ending);
        }
    }

    pub fn alive(&mut self, now: Instant) {
        self.state.stalled = false;
        if self.stage == Stage::Working && !self.patience.silence.is_zero() {
            self.clocks.insert(Clock::Silence, now + self.patience.silence.duration());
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

    pub fn receive(&mut self, mail: Mail, now: Instant) {
        if !matches!(mail, Mail::Steer(_)) {
            self.alive(now);
        }
        match mail {
            Mail::Stop { cause } => self.end(Ending::Stopped { cause }),
            Mail::Steer(message) => self.steer(message),
            Mail::Delivered { id } => {
                self.clocks.remove(&Clock::Launch);
                self.state
                    .messages
                    .iter_mut()
                    .filter(|message| message.id == id)
                    .for_each(|message| message.delivery = Delivery::Delivered);
            }
            Mail::Progress { text } => self.state.progress = Some(text),
            Mail::Notice { text } if self.state.notices.contains(&text) => {}
            Mail::Notice { text } => self.state.notices.push(text),
            Mail::TurnEnded | Mail::TurnAborted | Mail::TurnFailed { .. }
                if self.stage == Stage::Reported =>
            {
                self.state.at_rest = true;
                self.end(Ending::Completed);
            }
            _ if matches!(self.stage, Stage::Reported | Stage::Gating) => {}
            Mail::Ready { model, authenticated } => self.ready(model, authenticated, now),
            Mail::Session { transcript, model } => {
                (self.is_booting, self.state.attention) = (false, None);
                self.state.transcript = self.state.transcript.take().or(transcript);
                self.state.model = model.or(self.state.model.take());
            }
            Mail::Ask(question) => {
                self.answers_due
                    .extend(self.ask_timeout.map(|timeout| (question.id.clone(), now + timeout.duration())));
                self.state.questions.push(question);
            }
            Mail::Answer { question_id, answer } => self.answer(&question_id, answer),
            Mail::Withdraw { question_id } => self
                .state
                .questions
                .retain(|question| question.id != question_id || question.answer.is_some()),
            Mail::ReportRefused { reason } => self.refusal = Some(reason),
            Mail::Corrected if self.clocks.remove(&Clock::Correction).is_some() => {
                self.state.attention = None
            }
            Mail::Activity | Mail::Corrected => {}
            Mail::Working => {
                self.clocks.retain(|clock, _| !matches!(clock, Clock::Correction | Clock::Launch));
                self.state.attention = None;
            }
            Mail::Tool { name } => self.state.tool = name,
            Mail::Dialog { title } => {
                // Where a person can settle this, it is no failed launch however long it takes.
                self.clocks.retain(|clock, _| *clock != Clock::Launch || !self.is_reachable);
                self.state.attention = Some(format!("a dialog is open: {}", one_line(&title, 200)));
            }
            Mail::DialogClosed if self.clocks.contains_key(&Clock::Correction) => {}
            Mail::DialogClosed => self.state.attention = None,
            _ if self.stage == Stage::Prepared => {}
            Mail::TurnEnded => self.turn_ended(),
            Mail::TurnAborted => {
                self.state.questions.retain(|question| question.answer.is_some());
                self.clocks.insert(Clock::Correction, now + self.patience.abort_grace.duration());
                self.state.attention = Some(format!(
                    "it was interrupted; give it a correction within {}",
                    self.patience.abort_grace
                ));
            }
            Mail::TurnFailed { error } => {
                self.end(Ending::failed(ErrorKind::ProviderError, one_line(&error, 2000)))
            }
        }
        self.pause_timeout_for_questions(now);
    }

    fn ready(&mut self, model: Option<String>, authenticated: bool, now: Instant) {
        if self.prompt.is_none() {
            return;
        }
        self.clocks.remove(&Clock::Launch);
        if authenticated {
            self.state.model = model;
            self.agent_is_ready = true;
            self.send_prompt(now);
        } else if self.restarts < RESTARTS_FOR_LOGIN {
            self.restarts += 1;
            self.wants_restart = true;
        } else {
            let model = model.map(|model| format!(" for {model}")).unwrap_or_default();
            self.end(Ending::failed(
                ErrorKind::ProviderError,
                format!("no login or API key{model}; log in to the agent, or set the provider's key"),
            ));
        }
    }

    fn send_prompt(&mut self, now: Instant) {
        if let Some(prompt) = self.prompt.take_if(|_| self.agent_is_ready && self.stage == Stage::Working) {
            self.is_booting = false;
            self.outgoing.insert(0, prompt);
            self.clocks.insert(Clock::Launch, now + self.patience.launch.duration());
        }
    }

    fn steer(&mut self, message: Message) {
        if self.state.messages.iter().any(|known| known.id == message.id) {
            return;
        }
        let in_time = matches!(self.stage, Stage::Prepared | Stage::Working);
        self.state.messages.push(MessageReceipt {
            id: message.id.clone(),
            mode: message.mode,
            preview: one_line(&message.text, 200),
            delivery: if in_time { Delivery::Queued } else { Delivery::Missed },
        });
        self.outgoing.extend(in_time.then_some(message));
    }

    fn answer(&mut self, question_id: &Id, answer: Answer) {
        if let Some(question) = self.state.questions.iter_mut().find(|question| question.id == *question_id) {
            question.answer.get_or_insert(answer);
        }
    }

    fn turn_ended(&mut self) {
        if self.state.messages.iter().any(|message| message.delivery == Delivery::Queued) {
            // That message will start another turn.
        } else if !std::mem::replace(&mut self.reminded, true) {
            self.outgoing.push(message(REMINDER.into()));
        } else {
            self.end(match &self.refusal {
                Some(reason) => {
                    Ending::failed(ErrorKind::InvalidReport, format!("it gave up after an {reason}"))
                }
                None => Ending::failed(
                    ErrorKind::MissingReport,
                    "it ended its turn without reporting, even after a reminder",
                ),
            });
        }
    }

    fn pause_timeout_for_questions(&mut self, now: Instant) {
        if self.state.open_question().is_some() {
            let left = self.clocks.remove(&Clock::Timeout).map(|due| due.saturating_duration_since(now));
            self.paused_timeout = self.paused_timeout.or(left);
        } else if let (Some(left), Stage::Working) = (self.paused_timeout.take(), self.stage) {
            self.clocks.insert(Clock::Timeout, now + left);
        }
    }

    pub fn check_clocks(&mut self, instant: Instant) {
        if self.has_go() && self.run_deadline.is_some_and(|deadline| deadline <= now()) {
            self.end(Ending::Stopped { cause: StopCause::Deadline });
        }
        for (question_id, _) in
            self.answers_due.extract_if(.., |(_, due)| *due <= instant).collect::<Vec<_>>()
        {
            self.receive(
                Mail::Answer { question_id, answer: Answer { id: Id::random(), text: NO_ANSWER.into() } },
                instant,
            );
        }
        for (clock, _) in self.clocks.extract_if(|_, due| *due <= instant).collect::<Vec<_>>() {
            let (kind, message) = match clock {
                // An agent with hooks has dialogs that we do not know of.
                Clock::Launch if self.is_booting && self.prompt.is_none() && self.is_reachable => {
                    self.state.attention = Some("it has not started; its pane may show why".into());
                    continue;
                }
                Clock::Launch => (
                    ErrorKind::LaunchFailed,
                    format!("the agent did not take its prompt within {}", self.patience.launch),
                ),
                Clock::Timeout => (
                    ErrorKind::Timeout,
                    format!("it ran past its timeout of {}", self.timeout.unwrap_or_default()),
                ),
                Clock::Correction => (
                    ErrorKind::Aborted,
                    format!(
                        "it was interrupted, and no correction came within {}",
                        self.patience.abort_grace
                    ),
                ),
                Clock::Exit => {
                    self.end(Ending::Completed);
                    continue;
                }
                Clock::Silence => {
                    self.state.stalled =
                        self.state.open_question().is_none() && self.state.attention.is_none();
                    continue;
                }
            };
            self.end(Ending::failed(kind, message));
        }
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        let run_deadline = self
            .run_deadline
            .filter(|_| self.has_go())
            .map(|deadline| Instant::now() + Millis::between(now(), deadline).duration());
        self.clocks
            .values()
            .chain(self.answers_due.iter().map(|(_, due)| due))
            .copied()
            .chain(run_deadline)
            .min()
    }

    /// Nothing goes out ahead of the prompt.
    pub fn take_outgoing(&mut self) -> Vec<Message> {
        if self.prompt.is_some() { Vec::new() } else { std::mem::take(&mut self.outgoing) }
    }

    pub fn take_interruption(&mut self) -> Option<Interruption> {
        self.ending
            .clone()
            .map(Interruption::Over)
            .or_else(|| std::mem::take(&mut self.wants_restart).then_some(Interruption::Restart))
    }
}

fn message(text: String) -> Message {
    Message { id: Id::random(), mode: SteerMode::Steer, text }
}

pub fn is_plain(spec: &AttemptSpec) -> bool {
    spec.task.agent().is_some_and(|agent| runner::of(&agent.runner).style() == Style::Plain)
}
