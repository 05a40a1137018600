//! Talks to a running child. It goes straight to the wrapper, so it needs no supervisor.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::FoundTask;
use crate::model::attempt::{Answer, AttemptState, Delivery, Question};
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::limits;
use crate::model::mail::{Control, Message, SteerMode};
use crate::model::task::TaskStatus;
use crate::model::text::quoted;
use crate::process::watch::FolderWatch;
use crate::runner::{self, Feature};
use crate::store::AttemptDir;

const ACKNOWLEDGEMENT_DEADLINE: Duration = Duration::from_secs(10);
/// How long `steer` waits to see its message read, unless told otherwise.
pub const STEER_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Steered {
    pub message_id: Id,
    pub status: Delivery,
}

pub(super) fn check_text(text: &str) -> Result<()> {
    if text.trim().is_empty() || text.len() > limits::PROMPT {
        return Err(Error::new(
            Code::Usage,
            format!(
                "the text must be from 1 byte to the limit of {}",
                limits::size(limits::PROMPT)
            ),
        ));
    }
    Ok(())
}

/// Answers the task's oldest open question, and returns it.
pub fn respond(task: &FoundTask, text: String) -> Result<Question> {
    check_text(&text)?;
    let question = task.view.question.as_ref().ok_or_else(|| {
        task.wrong_state(format_args!(
            "is {} and has no open question",
            task.view.status
        ))
        .hint("`steer` sends a message to a running task, and `continue` to one that has ended")
    })?;
    let (attempt, answer) = (
        task.attempt()?,
        Answer {
            id: Id::random(),
            text,
        },
    );
    let answered = |state: &AttemptState| {
        state
            .questions
            .iter()
            .find(|asked| asked.id == question.id && asked.answer.is_some())
            .cloned()
    };
    let mail = Control::Answer {
        question_id: question.id.clone(),
        answer: answer.clone(),
    };
    let is_closed = |state: &AttemptState| {
        state
            .open_question()
            .is_none_or(|open| open.id != question.id)
    };
    match answered(&send(&attempt, &mail, ACKNOWLEDGEMENT_DEADLINE, is_closed)?) {
        Some(question) if question.answer == Some(answer) => Ok(question),
        Some(Question {
            answer: Some(first),
            ..
        }) => Err(task.wrong_state(format_args!(
            "was already answered: {}",
            quoted(&first.text)
        ))),
        _ => Err(task.wrong_state("did not take the answer")),
    }
}

pub fn steer(
    task: &FoundTask,
    text: String,
    mode: SteerMode,
    patience: Duration,
) -> Result<Steered> {
    steer_as(
        task,
        Message {
            id: Id::random(),
            mode,
            text,
        },
        patience,
    )
}

/// Sending the same message twice delivers it once.
pub fn steer_as(task: &FoundTask, message: Message, patience: Duration) -> Result<Steered> {
    check_text(&message.text)?;
    if !task
        .record
        .spec
        .agent()
        .is_some_and(|agent| runner::of(&agent.runner).supports(Feature::Steering))
    {
        return Err(Error::new(
            Code::Unsupported,
            format!(
                "task {} has no way to receive messages",
                quoted(&task.view.name)
            ),
        )
        .hint(format!(
            "`herdr-subagents focus {}` takes you to its pane",
            task.address()
        )));
    }
    if task.view.status == TaskStatus::Queued {
        return Err(task
            .wrong_state("has not started yet")
            .hint("steer it once it is running"));
    }
    let message_id = message.id.clone();
    let delivery = |state: &AttemptState| {
        state
            .messages
            .iter()
            .find(|sent| sent.id == message_id)
            .map(|sent| sent.delivery)
    };
    let Some(attempt) = task.attempt().ok().filter(AttemptDir::has_wrapper) else {
        let earlier = task
            .view
            .messages
            .iter()
            .find(|sent| sent.id == message_id && sent.delivery == Delivery::Delivered);
        return Ok(Steered {
            status: earlier.map_or(Delivery::Missed, |sent| sent.delivery),
            message_id,
        });
    };
    let state = send(&attempt, &Control::Steer(message), patience, |state| {
        delivery(state).is_some_and(|known| known != Delivery::Queued)
    })?;
    let status = match delivery(&state) {
        Some(Delivery::Queued) | None if attempt.has_wrapper() => Delivery::Queued,
        Some(Delivery::Delivered) => Delivery::Delivered,
        _ => Delivery::Missed,
    };
    Ok(Steered { message_id, status })
}

/// Posts `mail`, and returns the attempt's state once `is_enough`, the wrapper is gone, or patience is out.
fn send(
    attempt: &AttemptDir,
    mail: &Control,
    patience: Duration,
    is_enough: impl Fn(&AttemptState) -> bool,
) -> Result<AttemptState> {
    let (changes, started) = (FolderWatch::of(attempt.path()), Instant::now());
    attempt.controls().post(mail)?;
    loop {
        let is_gone = !attempt.has_wrapper();
        let state = attempt.state();
        if is_gone || state.closed || is_enough(&state) || started.elapsed() >= patience {
            return Ok(state);
        }
        changes.wait(patience.saturating_sub(started.elapsed()));
    }
}
