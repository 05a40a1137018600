//! Holds an agent to its task's tool rules and spending limits. `policy` decides; this keeps track of what waits.

use std::time::{Duration, Instant};

use super::clocks::Clock;
use super::{AttemptMachine, AttemptStage, new_message};
use crate::model::attempt::{AttemptSpec, Ending, Question};
use crate::model::id::Id;
use crate::model::mail::{Decision, ToolCall};
use crate::model::task::ErrorKind;
use crate::model::text::{one_line, quoted};
use crate::model::time::Millis;
use crate::model::usage::Usage;
use crate::policy::spending::{SpendingLevel, SpendingLimits};
use crate::policy::tool_names;
use crate::policy::tools::{self, CHOICES, Ruling, ToolPolicy, ToolRefusal};

/// The response that reaches a limit is paid for, and may hold the report or the last edit. Its calls get this long.
const LAST_CALLS_GRACE: Duration = Duration::from_secs(5);
const NO_APPROVAL: &str = "No answer came in time, so the call is denied.";

/// Something that the agent waits to be allowed.
pub enum AgentRequest {
    Tool(ToolCall),
    Model,
}

/// The guards of one attempt, and the requests and calls that they are watching.
pub struct GuardState {
    tools: ToolPolicy,
    pub spending: SpendingLimits,
    tool_timeout: Option<Millis>,
    /// The requests that have come since [`AttemptMachine::take_decisions`] was last called.
    pub new_requests: Vec<(Id, AgentRequest)>,
    /// The calls that wait for a person. The question about each has the id of its request.
    held_calls: Vec<(Id, ToolCall)>,
    running_calls: Vec<RunningCall>,
    was_told_of_spending: bool,
    reached_limit: Option<ReachedLimit>,
}

/// A call that `toolTimeout` bounds.
struct RunningCall {
    call: ToolCall,
    /// `None` while the agent waits for a person.
    due: Option<Instant>,
}

struct ReachedLimit {
    reason: String,
    /// The attempt's tokens at that moment.
    tokens: u64,
}

impl GuardState {
    pub fn of(spec: &AttemptSpec) -> Self {
        Self {
            tools: ToolPolicy::of(&spec.task.guards),
            spending: SpendingLimits::of(spec),
            tool_timeout: spec.task.guards.tool_timeout,
            new_requests: Vec::new(),
            held_calls: Vec::new(),
            running_calls: Vec::new(),
            was_told_of_spending: false,
            reached_limit: None,
        }
    }

    /// When the first of the running calls will have taken too long.
    pub fn next_call_deadline(&self) -> Option<Instant> {
        self.running_calls.iter().filter_map(|it| it.due).min()
    }

    pub fn end_call(&mut self, call_id: &str) {
        self.running_calls
            .retain(|running| running.call.id.as_deref() != Some(call_id));
    }

    pub fn end_all_calls(&mut self) {
        self.running_calls.clear();
    }
}

impl AttemptMachine {
    /// Checks the spending, and answers each request that can be answered now. The usage in the state must be up to
    /// date, and the outgoing messages must reach the agent before these decisions do.
    pub fn take_decisions(&mut self, now: Instant) -> Vec<(Id, Decision)> {
        self.check_spending(now);
        let mut decisions = Vec::new();
        for (id, request) in std::mem::take(&mut self.guards.new_requests) {
            let decision = match request {
                AgentRequest::Tool(call) => self.decide_call(&id, call, now),
                AgentRequest::Model => Some(self.decide_model_request()),
            };
            decisions.extend(decision.map(|decision| (id, decision)));
        }
        for (id, call) in std::mem::take(&mut self.guards.held_calls) {
            match self.decide_held_call(&id, &call) {
                Some(decision) => decisions.push((id, decision)),
                None => self.guards.held_calls.push((id, call)),
            }
        }
        self.pause_timeout_for_people(now);
        self.check_running_calls(now);
        decisions
    }

    /// Takes in what the run's other attempts have cost so far.
    pub fn note_cost_of_others(&mut self, cost: f64) {
        self.guards.spending.note_cost_of_others(cost);
    }

    /// Ends the attempt if it has reached a spending limit. Call it wherever the agent would go on to its model.
    pub(super) fn stop_if_limit_reached(&mut self) {
        if self.stage == AttemptStage::Working
            && let Some(reached) = &self.guards.reached_limit
        {
            self.stop_for(ErrorKind::Budget, reached.reason.clone());
        }
    }

    /// Ends the attempt because of a guard, and notes that for the run's events.
    pub fn stop_for(&mut self, kind: ErrorKind, reason: String) {
        if self.ending.is_none() {
            self.state.refusals.push(format!("further work ({reason})"));
            self.fail(kind, reason);
        }
    }

    /// True if the attempt is ending because of its spending, so that a message would only start another request.
    pub(super) fn is_out_of_budget(&self) -> bool {
        matches!(&self.ending, Some(Ending::Failed(failure)) if failure.error_kind == ErrorKind::Budget)
    }

    fn check_spending(&mut self, now: Instant) {
        if self.stage != AttemptStage::Working {
            return;
        }
        let tokens = self.state.usage.map_or(0, Usage::tokens);
        if let Some(reached) = &self.guards.reached_limit {
            // Some requests pass no hook, such as the one that follows a failed call in Codex.
            if tokens > reached.tokens {
                self.stop_if_limit_reached();
            }
            return;
        }
        match self.guards.spending.level(self.state.usage) {
            SpendingLevel::Within => {}
            SpendingLevel::Nearly(_) if self.guards.was_told_of_spending => {}
            SpendingLevel::Nearly(warning) => {
                self.guards.was_told_of_spending = true;
                self.outgoing.push(new_message(warning));
            }
            SpendingLevel::Reached(reason) => {
                self.guards.reached_limit = Some(ReachedLimit { reason, tokens });
                self.start_clock(Clock::LastCalls, LAST_CALLS_GRACE, now);
                let has_calls_to_finish = tokens > 0 && self.idle.is_none();
                if !has_calls_to_finish {
                    self.stop_if_limit_reached();
                }
            }
        }
    }

    fn decide_model_request(&mut self) -> Decision {
        self.stop_if_limit_reached();
        let cause = match (&self.guards.reached_limit, &self.ending) {
            (Some(reached), _) => &reached.reason,
            (None, Some(Ending::Failed(failure))) => &failure.error,
            (None, _) => return Decision::Allow,
        };
        Decision::Refuse {
            reason: format!("The task is stopped: {cause}"),
        }
    }

    /// `None` if the call is held for a person.
    fn decide_call(&mut self, id: &Id, call: ToolCall, now: Instant) -> Option<Decision> {
        let ruling = self.guards.tools.judge(&call);
        if let Some(warning) = self.guards.tools.take_warning() {
            self.outgoing.push(new_message(warning));
        }
        let refusal = match ruling {
            Ruling::Allow => {
                self.start_call(&call);
                return Some(Decision::Allow);
            }
            Ruling::Refuse(refusal) => refusal,
            Ruling::Ask { .. } if self.is_unattended => {
                ToolRefusal::not_approved("the run is unattended, so it is denied")
            }
            Ruling::Ask { .. } if self.is_work_over() => {
                ToolRefusal::not_approved("the task has already reported")
            }
            Ruling::Ask { question } => {
                let question = Question {
                    id: id.clone(),
                    text: question,
                    options: CHOICES.map(str::to_owned).into(),
                    schema: None,
                    answer: None,
                };
                self.on_question(question, now);
                self.guards.held_calls.push((id.clone(), call));
                return None;
            }
        };
        Some(self.refuse_call(&call, &refusal))
    }

    /// `None` while its question is open.
    fn decide_held_call(&mut self, id: &Id, call: &ToolCall) -> Option<Decision> {
        let mut questions = self.state.questions.iter();
        let cause = match questions.find(|question| question.id == *id) {
            None => "it was interrupted before an answer came".to_owned(),
            Some(question) => match &question.answer {
                None if self.is_work_over() => "the task has already reported".to_owned(),
                None => return None,
                Some(answer) if tools::is_consent(&answer.text) => {
                    self.start_call(call);
                    return Some(Decision::Approved);
                }
                Some(answer) if answer.text == NO_APPROVAL => {
                    "no answer came in time, so it is denied".into()
                }
                Some(answer) => format!("it was denied: {}", quoted(&one_line(&answer.text, 1000))),
            },
        };
        Some(self.refuse_call(call, &ToolRefusal::not_approved(&cause)))
    }

    /// What stands as the answer to a question that nobody answered in time, if the question holds a call.
    pub(super) fn overdue_answer_for_call(&self, question_id: &Id) -> Option<&'static str> {
        let mut held = self.guards.held_calls.iter();
        held.any(|(id, _)| id == question_id).then_some(NO_APPROVAL)
    }

    fn refuse_call(&mut self, call: &ToolCall, refusal: &ToolRefusal) -> Decision {
        let ToolRefusal { cause, advice } = refusal;
        let record = format!("{} ({cause})", tools::describe(call));
        self.state.refusals.push(record);
        // The agent's next step is a request to its model, and after a refusal Codex passes no hook on the way.
        self.stop_if_limit_reached();
        Decision::Refuse {
            reason: format!("This call did not run: {cause}. {advice}"),
        }
    }

    fn start_call(&mut self, call: &ToolCall) {
        // Without an id, its end could not be told.
        let is_bounded = self.guards.tool_timeout.is_some() && call.id.is_some();
        if is_bounded && !tool_names::is_ours(&call.tool) {
            self.guards.running_calls.push(RunningCall {
                call: call.clone(),
                due: None,
            });
        }
    }

    /// A call may be waiting for the same person as the agent, so its time starts over when that wait ends.
    fn check_running_calls(&mut self, now: Instant) {
        let Some(timeout) = self.guards.tool_timeout else {
            return;
        };
        let is_paused = self.stage != AttemptStage::Working
            || self.state.open_question().is_some()
            || self.state.attention.is_some();
        let mut overdue = None;
        for running in &mut self.guards.running_calls {
            if is_paused {
                running.due = None;
            } else if *running.due.get_or_insert(now + timeout.duration()) <= now {
                overdue.get_or_insert(tools::describe(&running.call));
            }
        }
        if let Some(call) = overdue {
            let reason = format!("a tool call ran past the toolTimeout of {timeout} ({call})");
            self.stop_for(ErrorKind::Timeout, reason);
        }
    }
}
