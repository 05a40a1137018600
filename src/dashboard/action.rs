//! What the dashboard does to runs. Each may take seconds, so none runs on the thread that draws.

use itertools::Itertools;

use super::command::UiCommand;
use crate::model::attempt::{Delivery, Question};
use crate::model::error::{Code, Error, Result};
use crate::model::mail::SteerMode;
use crate::model::run::RunStatus;
use crate::model::task::TaskStatus;
use crate::model::text::quoted;
use crate::model::view::{RunSummary, TaskView};
use crate::ops::add::{self, AddRequest};
use crate::ops::cancel::cancel;
use crate::ops::land::{self, LandRequest};
use crate::ops::launch::RunHandle;
use crate::ops::open::{self, OpenMode, OpenRequest, Opened};
use crate::ops::run_list::ListedRun;
use crate::ops::start::{Overrides, Source};
use crate::ops::{Context, FoundTask, linked, message, pause, resume};
use crate::store::RunDir;

/// The run or task that an action is for. It is fixed when the user begins, since the run tree may reorder while they type.
#[derive(Debug, Clone, PartialEq)]
pub struct ActionTarget {
    pub run: RunDir,
    /// `None` for the whole run.
    pub task: Option<String>,
    pub title: String,
}

impl ActionTarget {
    pub fn of(run: &ListedRun, task: Option<&TaskView>) -> Self {
        let title = match (task, run.view()) {
            (Some(task), _) => task.title(),
            (None, Ok(view)) => &view.summary.label,
            (None, Err(_)) => "",
        };
        Self {
            run: run.dir.clone(),
            task: task.map(|task| task.name.clone()),
            title: title.to_owned(),
        }
    }

    /// The context of its own project, which need not be the dashboard's.
    fn context(&self, dashboards: &Context) -> Context {
        dashboards.in_project(self.run.project())
    }

    pub fn find_task(&self, context: &Context) -> Result<FoundTask> {
        let task = self.task.as_deref().unwrap_or_default();
        self.context(context).find_task(self.run.name(), task)
    }
}

/// What an action does.
#[derive(Debug, Clone, PartialEq)]
pub enum ActionKind {
    Focus,
    Answer(Question),
    Steer(SteerMode),
    Redo,
    Continue,
    Reopen(OpenMode),
    Stop,
    Land,
    Add,
    Pause,
    Resume,
    Retry,
}

/// What `command` would do to the selection, or why it does not apply.
pub fn action_kind_for(
    command: UiCommand,
    run: &ListedRun,
    task: Option<&TaskView>,
) -> Result<ActionKind, &'static str> {
    if run.is_legacy {
        return Err("The Pi extension made this run; control it from Pi.");
    }
    let Ok(view) = run.view() else {
        return Err("This run's record is damaged.");
    };
    match task {
        Some(task) if !command.is_for_whole_run() => action_kind_for_task(command, task),
        _ => action_kind_for_run(command, &view.summary),
    }
}

fn action_kind_for_run(command: UiCommand, run: &RunSummary) -> Result<ActionKind, &'static str> {
    let has_ended = run.status.is_settled();
    match command {
        UiCommand::Land if has_ended => Ok(ActionKind::Land),
        UiCommand::Land => Err("This run has not ended yet."),
        UiCommand::Retry if run.status == RunStatus::Completed => Err("All of this run completed."),
        UiCommand::Retry => Ok(ActionKind::Retry),
        UiCommand::Stop | UiCommand::Add | UiCommand::TogglePause if has_ended => {
            Err("This run has already ended.")
        }
        UiCommand::Stop => Ok(ActionKind::Stop),
        UiCommand::Add => Ok(ActionKind::Add),
        UiCommand::TogglePause if run.paused || run.status == RunStatus::Interrupted => {
            Ok(ActionKind::Resume)
        }
        UiCommand::TogglePause => Ok(ActionKind::Pause),
        _ => Err("Select one of the run's tasks first."),
    }
}

fn action_kind_for_task(command: UiCommand, task: &TaskView) -> Result<ActionKind, &'static str> {
    let has_ended = task.status.is_settled();
    match command {
        UiCommand::Stop if has_ended => Err("This task has already ended."),
        UiCommand::Stop => Ok(ActionKind::Stop),
        UiCommand::Retry if task.status == TaskStatus::Completed => {
            Err("This task completed; r redoes it.")
        }
        UiCommand::Retry if has_ended => Ok(ActionKind::Retry),
        UiCommand::Retry => Err("This task has not ended."),
        _ if task.status == TaskStatus::Queued => Err("This task has not started yet."),
        UiCommand::Answer(_) => match &task.question {
            Some(question) => Ok(ActionKind::Answer(Question::clone(question))),
            None => Err("This task has no open question."),
        },
        _ if task.stands_for.is_some() => Err("This task stands for a group; select a member."),
        _ if task.needs_approval => Err("This task starts once you approve it; a answers."),
        UiCommand::Open => Ok(ActionKind::Focus),
        UiCommand::Reopen(_) if !has_ended => Err("This task has not ended; f goes to its pane."),
        UiCommand::Reopen(_) if task.attempts == 0 => Err("This task never started."),
        UiCommand::Reopen(OpenMode::Agent) if task.agent.is_none() => {
            Err("This task is a command; O opens a shell in its folder.")
        }
        UiCommand::Reopen(mode) => Ok(ActionKind::Reopen(mode)),
        _ if task.agent.is_none() => Err("This task is a command, which takes no messages."),
        UiCommand::Steer if has_ended => Err("This task has ended; c continues its conversation."),
        UiCommand::Steer => Ok(ActionKind::Steer(SteerMode::Steer)),
        UiCommand::Continue if has_ended => Ok(ActionKind::Continue),
        UiCommand::Continue => Err("This task has not ended; s sends it a message."),
        _ => Ok(ActionKind::Redo),
    }
}

/// Something that the user has asked to be done to a run or a task.
#[derive(Debug, Clone, PartialEq)]
pub struct UserAction {
    pub kind: ActionKind,
    pub target: ActionTarget,
    /// The answer, message or guidance. It is empty for the kinds that take none.
    pub text: String,
}

impl UserAction {
    /// What to show while it is being carried out.
    pub fn in_progress(&self) -> String {
        let doing = match self.kind {
            ActionKind::Focus => "going to",
            ActionKind::Answer(_) => "answering",
            ActionKind::Steer(_) => "steering",
            ActionKind::Redo => "redoing",
            ActionKind::Continue => "continuing",
            ActionKind::Reopen(_) => "opening",
            ActionKind::Stop => "stopping",
            ActionKind::Land => "starting to land",
            ActionKind::Add => "adding a task to",
            ActionKind::Pause => "pausing",
            ActionKind::Resume => "resuming",
            ActionKind::Retry => "retrying",
        };
        format!("{doing} {}…", quoted(&self.target.title))
    }

    /// Carries it out, and returns a line that tells the user what came of it.
    pub fn perform(&self, context: &Context) -> Result<String> {
        let context = &self.target.context(context);
        let run = self.target.run.name();
        let title = quoted(&self.target.title);
        let text = self.text.clone();
        match &self.kind {
            ActionKind::Focus => {
                self.target.find_task(context)?.focus()?;
                Ok(format!("went to the pane of {title}"))
            }
            ActionKind::Answer(question) => {
                // The answer is to the question that was on the screen, not to one asked since.
                let mut task = self.target.find_task(context)?;
                task.view.question = Some(Box::new(question.clone()));
                message::respond_as_person(&task, text)?;
                Ok(format!("answered {title}"))
            }
            ActionKind::Steer(mode) => {
                let task = self.target.find_task(context)?;
                let steered = message::steer(&task, text, *mode, message::STEER_PATIENCE)?;
                describe_delivery(steered.status, &title)
            }
            ActionKind::Redo => {
                let task = self.target.find_task(context)?;
                let handle = linked::redo(context, &task, text, &Overrides::default())?;
                Ok(format!("{title} starts over{}", detach(handle, &task)?))
            }
            ActionKind::Continue => {
                let task = self.target.find_task(context)?;
                let handle = linked::continue_task(context, &task, text, &Overrides::default())?;
                Ok(format!("{title} continues{}", detach(handle, &task)?))
            }
            ActionKind::Reopen(mode) => {
                let task = self.target.find_task(context)?;
                let request = open::prepare(context, &task, *mode)?;
                if request.needs_this_terminal() {
                    return Err(Error::new(Code::MuxUnavailable, "the multiplexer is gone"));
                }
                self.open(request, &|_| {})
            }
            ActionKind::Land => {
                let handle = land::start(context, run, &LandRequest::default())?;
                let landing = handle.detach()?;
                Ok(format!(
                    "{title} is being landed in run {}",
                    landing.short_id()
                ))
            }
            ActionKind::Add => {
                let request = AddRequest::of(Source::prompt(&text, None, false));
                let added = add::add(context, run, request)?;
                let names = added.added.iter().map(|name| quoted(name)).join(", ");
                let mut parts = vec![format!("added {names} to {title}")];
                parts.extend(added.notices);
                Ok(parts.join("; "))
            }
            ActionKind::Pause => {
                pause::pause(context, run)?;
                Ok(format!(
                    "{title} is paused; its live tasks go on to their end"
                ))
            }
            ActionKind::Resume => {
                resume::resume(context, run, &Overrides::default())?.detach()?;
                Ok(format!("{title} goes on"))
            }
            ActionKind::Retry => {
                let tasks = self.target.task.as_slice();
                let handle = linked::retry(context, run, tasks, false, &Overrides::default())?;
                let retry = handle.detach()?;
                Ok(format!("{title} runs again in run {}", retry.short_id()))
            }
            ActionKind::Stop => {
                let task = self.target.task.as_deref();
                let view = cancel(context, run, task)?;
                // It may have ended in another way first, so its status is read back.
                Ok(match task {
                    Some(task) => format!("{title} is {}", view.task(task)?.status),
                    None => format!("run {title} is {}", view.summary.status),
                })
            }
        }
    }

    /// What it opens, if that takes the dashboard's own terminal for want of a multiplexer.
    pub fn terminal_request(&self, context: &Context) -> Option<OpenRequest> {
        let ActionKind::Reopen(mode) = self.kind else {
            return None;
        };
        // A refusal comes again, and is shown, when the action is performed.
        let task = self.target.find_task(context).ok()?;
        let request = open::prepare(&self.target.context(context), &task, mode).ok()?;
        request.needs_this_terminal().then_some(request)
    }

    /// Opens `request`, and returns a line that tells the user what came of it.
    pub fn open(&self, request: OpenRequest, tell: &dyn Fn(&str)) -> Result<String> {
        let opened = request.open(tell)?;
        let mut parts = vec![opened.describe(&self.target.title)];
        if let Opened::Left(outcome) = opened {
            parts.extend(outcome.warnings);
        }
        Ok(parts.join("; "))
    }
}

fn describe_delivery(delivery: Delivery, title: &str) -> Result<String> {
    let message = format!("message to {title} {delivery}");
    match delivery {
        Delivery::Delivered => Ok(message),
        Delivery::Queued => Ok(format!("{message}: it has not been read yet")),
        Delivery::Missed => Err(Error::new(Code::WrongState, message)
            .hint("the task ended before it was read; c continues its conversation")),
    }
}

/// Lets the run outlive the dashboard. If it is a new run, this returns words that name it.
fn detach(handle: RunHandle, origin: &FoundTask) -> Result<String> {
    let dir = handle.detach()?;
    if dir == origin.run_dir {
        return Ok(String::new());
    }
    Ok(format!(" in run {}", dir.short_id()))
}
