//! Talks to a running child. It goes straight to the wrapper, so it needs no supervisor.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::{FoundTask, request};
use crate::attempt::child::Child;
use crate::model::approval::Consent;
use crate::model::attempt::{Answer, AttemptState, Delivery, MessageReceipt, Question};
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::limits;
use crate::model::mail::{Control, Message, SteerMode};
use crate::model::request::Request;
use crate::model::task::TaskState;
use crate::model::text::quoted;
use crate::policy;
use crate::process::watch::FolderWatch;
use crate::runner::{self, Feature};
use crate::store::AttemptDir;

/// How long `respond` waits for the wrapper to take an answer.
const ACKNOWLEDGEMENT_DEADLINE: Duration = Duration::from_secs(10);
/// How long `steer` waits to see its message read, unless told otherwise.
pub const STEER_PATIENCE: Duration = Duration::from_secs(5);

/// What became of a message, as far as is known when `steer` returns.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Steered {
    pub message_id: Id,
    pub status: Delivery,
}

/// Fails if a text for an agent is empty or too long.
pub(super) fn check_text(text: &str) -> Result<()> {
    if text.trim().is_empty() || text.len() > limits::PROMPT {
        let limit = limits::size(limits::PROMPT);
        let message = format!("the text must be from 1 byte to the limit of {limit}");
        return Err(Error::new(Code::Usage, message));
    }
    Ok(())
}

/// Like [`respond`], for a person at the command line or the dashboard, who can also answer an approval.
pub fn respond_as_person(task: &FoundTask, text: String) -> Result<Question> {
    match approval_asked(task) {
        // An agent of ours is no person, even through its shell.
        Some(question) if Child::enclosing()?.is_none() => answer_approval(task, question, text),
        _ => respond(task, text),
    }
}

/// The question that the task's view shows, if that asks or has asked for approval.
fn approval_asked(task: &FoundTask) -> Option<&Question> {
    let shown = task.view.question.as_ref()?;
    task.dir.approval_path(&shown.id).exists().then_some(shown)
}

fn answer_approval(task: &FoundTask, question: &Question, text: String) -> Result<Question> {
    check_text(&text)?;
    let answer = Answer {
        id: Id::random(),
        text,
    };
    if Consent::of(&answer).is_none() {
        let message = format!("task {} waits for a yes or a no", quoted(&task.view.name));
        return Err(Error::new(Code::Usage, message)
            .hint("answer `yes` alone, or `no` with a reason if you like"));
    }
    let request = Request::Approve {
        order: task.record.order,
        question: question.id.clone(),
        answer: answer.clone(),
    };
    request::submit(&task.run_dir, &request)?;
    Ok(Question {
        answer: Some(answer),
        ..question.clone()
    })
}

/// Answers the task's oldest open question, and returns it. It refuses an approval, since the caller may be an agent.
pub fn respond(task: &FoundTask, text: String) -> Result<Question> {
    check_text(&text)?;
    if approval_asked(task).is_some() {
        let name = quoted(&task.view.name);
        let message = format!("task {name} waits for a person's approval, which no agent can give");
        let hint = format!(
            "show its question to the user, who answers in `watch` or with `herdr-subagents respond {} yes`",
            task.address()
        );
        return Err(Error::new(Code::Forbidden, message).hint(hint));
    }
    let Some(question) = &task.view.question else {
        let error = task.wrong_state(format!("is {} and has no open question", task.view.status));
        return Err(error.hint(
            "`steer` sends a message to a running task, and `continue` to one that has ended",
        ));
    };
    question.read_answer(&text)?;
    if policy::tools::lets_a_call_run(question, &text) {
        check_is_outside_the_run(task)?;
    }
    let answer = Answer {
        id: Id::random(),
        text,
    };
    let control = Control::Answer {
        question_id: question.id.clone(),
        answer: answer.clone(),
    };
    let is_closed = |state: &AttemptState| {
        state
            .open_question()
            .is_none_or(|open| open.id != question.id)
    };
    let state = send(
        &task.attempt()?,
        &control,
        ACKNOWLEDGEMENT_DEADLINE,
        is_closed,
    )?;

    // Someone else may have answered at the same moment, and the first answer stands.
    let recorded = state
        .questions
        .into_iter()
        .find(|asked| asked.id == question.id);
    match recorded.and_then(|asked| asked.answer) {
        Some(first) if first == answer => Ok(Question {
            answer: Some(answer),
            ..Question::clone(question)
        }),
        Some(first) => {
            Err(task.wrong_state(format!("was already answered: {}", quoted(&first.text))))
        }
        None => Err(task.wrong_state("did not take the answer")),
    }
}

/// An `ask` rule would hold nothing back if the agents that it is meant for could say yes.
fn check_is_outside_the_run(task: &FoundTask) -> Result<()> {
    if Child::enclosing()?.is_none_or(|caller| caller.spec.run_id != task.run.id) {
        return Ok(());
    }
    let message = "no task can allow a call that is held in its own run";
    Err(Error::new(Code::Forbidden, message).hint("whoever started the run answers that question"))
}

/// Sends a message to a running agent, and waits up to `timeout` to see it read.
pub fn steer(
    task: &FoundTask,
    text: String,
    mode: SteerMode,
    timeout: Duration,
) -> Result<Steered> {
    let message = Message {
        id: Id::random(),
        mode,
        text,
    };
    steer_as(task, message, timeout)
}

/// Like [`steer`], with an id that the caller chose. Sending the same message twice delivers it once.
pub fn steer_as(task: &FoundTask, message: Message, timeout: Duration) -> Result<Steered> {
    check_text(&message.text)?;
    check_takes_messages(task)?;
    let message_id = message.id.clone();
    let Some(attempt) = task.attempt().ok().filter(AttemptDir::has_wrapper) else {
        let status = final_delivery(&task.view.messages, &message_id);
        return Ok(Steered { message_id, status });
    };

    let is_decided =
        |state: &AttemptState| delivery(&state.messages, &message_id) != Delivery::Queued;
    let state = send(&attempt, &Control::Steer(message), timeout, is_decided)?;
    let status = if attempt.has_wrapper() {
        delivery(&state.messages, &message_id)
    } else {
        final_delivery(&state.messages, &message_id)
    };
    Ok(Steered { message_id, status })
}

fn check_takes_messages(task: &FoundTask) -> Result<()> {
    let agent = task.record.spec.agent();
    if !agent.is_some_and(|agent| runner::of(&agent.runner).supports(Feature::Steering)) {
        let message = format!(
            "task {} has no way to receive messages",
            quoted(&task.view.name)
        );
        let hint = format!(
            "`herdr-subagents focus {}` takes you to its pane",
            task.address()
        );
        return Err(Error::new(Code::Unsupported, message).hint(hint));
    }
    if matches!(task.record.state, TaskState::Queued { .. }) {
        return Err(task
            .wrong_state("has not started yet")
            .hint("steer it once it is running"));
    }
    Ok(())
}

/// What became of a message so far. One that has no receipt yet is still in the inbox.
fn delivery(receipts: &[MessageReceipt], message_id: &Id) -> Delivery {
    let receipt = receipts.iter().find(|receipt| receipt.id == *message_id);
    receipt.map_or(Delivery::Queued, |receipt| receipt.delivery)
}

/// What became of a message once the wrapper is gone, and nothing more can be read.
fn final_delivery(receipts: &[MessageReceipt], message_id: &Id) -> Delivery {
    match delivery(receipts, message_id) {
        Delivery::Delivered => Delivery::Delivered,
        Delivery::Queued | Delivery::Missed => Delivery::Missed,
    }
}

/// Posts `control`, and returns the attempt's state once it `is_enough`, the wrapper is gone, or `timeout` has passed.
fn send(
    attempt: &AttemptDir,
    control: &Control,
    timeout: Duration,
    is_enough: impl Fn(&AttemptState) -> bool,
) -> Result<AttemptState> {
    let changes = FolderWatch::of(attempt.path());
    let started = Instant::now();
    attempt.controls().post(control)?;
    loop {
        // The lock is tried first, so that the state of a wrapper that is gone is its last.
        let is_gone = !attempt.has_wrapper();
        let state = attempt.state();
        let left = timeout.saturating_sub(started.elapsed());
        if is_gone || state.closed || is_enough(&state) || left.is_zero() {
            return Ok(state);
        }
        changes.wait(left);
    }
}
