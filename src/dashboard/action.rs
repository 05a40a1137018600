//! What the dashboard does to runs. Each may take seconds, so none runs on the thread that draws.

use super::command::Command;
use crate::model::attempt::{Delivery, Question};
use crate::model::error::{Code, Error, Result};
use crate::model::mail::SteerMode;
use crate::model::task::TaskStatus;
use crate::model::text::quoted;
use crate::model::view::TaskView;
use crate::ops::cancel::cancel;
use crate::ops::launch::RunHandle;
use crate::ops::run_list::ListedRun;
use crate::ops::start::Overrides;
use crate::ops::{Context, FoundTask, linked, message};

/// Fixed when the user begins, since the roster may reorder while they type.
#[derive(Debug, Clone, PartialEq)]
pub struct Target {
    pub run: String,
    /// `None` for the whole run.
    pub task: Option<String>,
    pub title: String,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Verb {
    Focus,
    Answer(Question),
    Steer(SteerMode),
    Redo,
    Continue,
    Stop,
}

/// What `command` would do to the selection, or why it does not apply.
pub fn verb_for(
    command: Command,
    run: &ListedRun,
    task: Option<&TaskView>,
) -> Result<Verb, &'static str> {
    if run.is_legacy {
        return Err("The Pi extension made this run; control it from Pi.");
    }
    let Some(task) = task else {
        return match run.view() {
            Err(_) => Err("This run's record is damaged."),
            Ok(_) if command != Command::Stop => Err("Select one of the run's tasks first."),
            Ok(view) if view.summary.status.is_settled() => Err("This run has already ended."),
            Ok(_) => Ok(Verb::Stop),
        };
    };
    let has_ended = task.status.is_settled();
    match command {
        Command::Stop if has_ended => Err("This task has already ended."),
        Command::Stop => Ok(Verb::Stop),
        _ if task.status == TaskStatus::Queued => Err("This task has not started yet."),
        Command::Answer(_) => task
            .question
            .clone()
            .map(Verb::Answer)
            .ok_or("This task has no open question."),
        Command::Open => Ok(Verb::Focus),
        _ if task.agent.is_none() => Err("This task is a command, which takes no messages."),
        Command::Steer if has_ended => Err("This task has ended; c continues its conversation."),
        Command::Steer => Ok(Verb::Steer(SteerMode::Steer)),
        Command::Continue if has_ended => Ok(Verb::Continue),
        Command::Continue => Err("This task has not ended; s sends it a message."),
        _ => Ok(Verb::Redo),
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Action {
    pub verb: Verb,
    pub target: Target,
    pub text: String,
}

impl Action {
    pub fn in_progress(&self) -> String {
        let doing = match self.verb {
            Verb::Focus => "going to",
            Verb::Answer(_) => "answering",
            Verb::Steer(_) => "steering",
            Verb::Redo => "redoing",
            Verb::Continue => "continuing",
            Verb::Stop => "stopping",
        };
        format!("{doing} {}…", quoted(&self.target.title))
    }

    /// Says what came of it.
    pub fn perform(&self, context: &Context) -> Result<String> {
        let Target { run, task, title } = &self.target;
        let (title, text) = (quoted(title), self.text.clone());
        let find = || context.find_task(run, task.as_deref().unwrap_or_default());
        match &self.verb {
            Verb::Focus => find()?
                .focus()
                .map(|()| format!("went to the pane of {title}")),
            Verb::Answer(question) => {
                // The answer is to the question that was on the screen, not to one asked since.
                let mut task = find()?;
                task.view.question = Some(question.clone());
                message::respond(&task, text).map(|_| format!("answered {title}"))
            }
            Verb::Steer(mode) => {
                match message::steer(&find()?, text, *mode, message::STEER_PATIENCE)?.status {
                    Delivery::Delivered => Ok(format!("message to {title} delivered")),
                    Delivery::Queued => Ok(format!(
                        "message to {title} queued: it has not been read yet"
                    )),
                    Delivery::Missed => Err(Error::new(
                        Code::WrongState,
                        format!("message to {title} missed"),
                    )
                    .hint("the task ended before it was read; c continues its conversation")),
                }
            }
            Verb::Redo => {
                let task = find()?;
                let handle = linked::redo(context, &task, text, &Overrides::default())?;
                Ok(format!("{title} starts over{}", detach(handle, &task)?))
            }
            Verb::Continue => {
                let task = find()?;
                let handle = linked::continue_task(context, &task, text, &Overrides::default())?;
                Ok(format!("{title} continues{}", detach(handle, &task)?))
            }
            Verb::Stop => {
                let view = cancel(context, run, task.as_deref())?;
                // It may have ended in another way first.
                Ok(match task {
                    Some(task) => format!("{title} is {}", view.task(task)?.status),
                    None => format!("run {title} is {}", view.summary.status),
                })
            }
        }
    }
}

/// Lets the run outlive the dashboard, and names it if it is a new one.
fn detach(handle: RunHandle, origin: &FoundTask) -> Result<String> {
    let dir = handle.detach()?;
    Ok(if dir == origin.run_dir {
        String::new()
    } else {
        format!(" in run {}", dir.short_id())
    })
}
