//! What each piece of mail means for the attempt.

use std::time::Instant;

use super::clocks::Clock;
use super::{AttemptMachine, Stage, message};
use crate::model::attempt::{Answer, Delivery, Ending, MessageReceipt};
use crate::model::id::Id;
use crate::model::mail::{AgentEvent, Control, InboxItem, Message};
use crate::model::task::ErrorKind;
use crate::model::text::one_line;

const REMINDER: &str = "You ended your turn without a report, so nobody has received your work. If the task is finished, \
    call subagent_report now. If it is not, carry on, and report when you are done or cannot go further.";
const RESTARTS_FOR_LOGIN: u32 = 2;

impl AttemptMachine {
    pub fn read_inbox_item(&mut self, item: InboxItem, now: Instant) {
        match item {
            InboxItem::Control(control) => self.obey(control, now),
            InboxItem::Agent(event) => self.receive(event, now),
        }
    }

    pub fn obey(&mut self, control: Control, now: Instant) {
        match control {
            Control::Stop { cause } => self.end(Ending::Stopped { cause }),
            Control::Steer(message) => self.steer(message),
            Control::Answer {
                question_id,
                answer,
            } => {
                self.alive(now);
                if !matches!(self.stage, Stage::Reported | Stage::Gating) {
                    self.answer(&question_id, answer);
                }
            }
        }
        self.pause_timeout_for_questions(now);
    }

    pub fn receive(&mut self, event: AgentEvent, now: Instant) {
        self.alive(now);
        match event {
            AgentEvent::Delivered { id } => {
                self.clocks.remove(&Clock::Launch);
                self.state
                    .messages
                    .iter_mut()
                    .filter(|message| message.id == id)
                    .for_each(|message| message.delivery = Delivery::Delivered);
            }
            AgentEvent::Progress { text } => self.state.progress = Some(text),
            AgentEvent::Notice { text } if self.state.notices.contains(&text) => {}
            AgentEvent::Notice { text } => self.state.notices.push(text),
            AgentEvent::TurnEnded | AgentEvent::TurnAborted | AgentEvent::TurnFailed { .. }
                if self.stage == Stage::Reported =>
            {
                self.state.at_rest = true;
                self.end(Ending::Completed);
            }
            _ if matches!(self.stage, Stage::Reported | Stage::Gating) => {}
            AgentEvent::Ready {
                model,
                authenticated,
            } => self.ready(model, authenticated, now),
            AgentEvent::Session { transcript, model } => {
                self.begin(now);
                self.state.attention = None;
                self.state.transcript = self.state.transcript.take().or(transcript);
                self.state.model = model.or(self.state.model.take());
            }
            AgentEvent::Ask(question) => {
                self.answers_due.extend(
                    self.ask_timeout
                        .map(|timeout| (question.id.clone(), now + timeout.duration())),
                );
                self.state.questions.push(question);
            }
            AgentEvent::Withdraw { question_id } => self
                .state
                .questions
                .retain(|question| question.id != question_id || question.answer.is_some()),
            AgentEvent::ReportRefused { reason } => self.refusal = Some(reason),
            AgentEvent::Corrected if self.clocks.remove(&Clock::Correction).is_some() => {
                self.state.attention = None
            }
            AgentEvent::Activity | AgentEvent::Corrected => {}
            AgentEvent::Working => {
                self.clocks
                    .retain(|clock, _| !matches!(clock, Clock::Correction | Clock::Launch));
                self.state.attention = None;
            }
            AgentEvent::Tool { name } => self.state.tool = name,
            AgentEvent::Dialog { title } => {
                // Where a person can settle this, it is no failed launch however long it takes.
                self.clocks
                    .retain(|clock, _| *clock != Clock::Launch || !self.is_reachable);
                self.state.attention = Some(format!("a dialog is open: {}", one_line(&title, 200)));
            }
            AgentEvent::DialogClosed if self.clocks.contains_key(&Clock::Correction) => {}
            AgentEvent::DialogClosed => self.state.attention = None,
            _ if self.stage == Stage::Prepared => {}
            AgentEvent::TurnEnded => self.turn_ended(),
            AgentEvent::TurnAborted => {
                self.state
                    .questions
                    .retain(|question| question.answer.is_some());
                self.clocks.insert(
                    Clock::Correction,
                    now + self.timeouts.abort_grace.duration(),
                );
                self.state.attention = Some(format!(
                    "it was interrupted; give it a correction within {}",
                    self.timeouts.abort_grace
                ));
            }
            AgentEvent::TurnFailed { error } => self.end(Ending::failed(
                ErrorKind::ProviderError,
                one_line(&error, 2000),
            )),
        }
        self.pause_timeout_for_questions(now);
    }

    fn ready(&mut self, model: Option<String>, authenticated: bool, now: Instant) {
        if self.prompt.is_none() || self.wants_restart {
            return;
        }
        self.clocks.remove(&Clock::Launch);
        if authenticated {
            self.state.model = model;
            self.agent_is_ready = true;
            self.send_prompt(now);
        } else if self.restarts < RESTARTS_FOR_LOGIN {
            self.restarts += 1;
            self.restart();
        } else {
            let model = model
                .map(|model| format!(" for {model}"))
                .unwrap_or_default();
            self.end(Ending::failed(
                ErrorKind::ProviderError,
                format!(
                    "no login or API key{model}; log in to the agent, or set the provider's key"
                ),
            ));
        }
    }

    fn steer(&mut self, message: Message) {
        if self
            .state
            .messages
            .iter()
            .any(|known| known.id == message.id)
        {
            return;
        }
        let in_time = matches!(self.stage, Stage::Prepared | Stage::Working);
        self.state.messages.push(MessageReceipt {
            id: message.id.clone(),
            mode: message.mode,
            preview: one_line(&message.text, 200),
            delivery: if in_time {
                Delivery::Queued
            } else {
                Delivery::Missed
            },
        });
        self.outgoing.extend(in_time.then_some(message));
    }

    fn answer(&mut self, question_id: &Id, answer: Answer) {
        if let Some(question) = self
            .state
            .questions
            .iter_mut()
            .find(|question| question.id == *question_id)
        {
            question.answer.get_or_insert(answer);
        }
    }

    fn turn_ended(&mut self) {
        if self
            .state
            .messages
            .iter()
            .any(|message| message.delivery == Delivery::Queued)
        {
            // That message will start another turn.
        } else if !std::mem::replace(&mut self.reminded, true) {
            self.outgoing.push(message(REMINDER.into()));
        } else {
            self.end(match &self.refusal {
                Some(reason) => Ending::failed(
                    ErrorKind::InvalidReport,
                    format!("it gave up after an {reason}"),
                ),
                None => Ending::failed(
                    ErrorKind::MissingReport,
                    "it ended its turn without reporting, even after a reminder",
                ),
            });
        }
    }
}
