//! Carries out a call of one of a parent's tools.

use std::num::NonZeroUsize;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::arguments::{
    self, AddArguments, CancelArguments, CleanupArguments, ContinueArguments, HistoryArguments,
    LandArguments, PageArguments, RespondArguments, RetryArguments, StartArguments,
    StatusArguments, SteerArguments, WaitArguments, is_set, read, required,
};
use super::table::ParentTool;
use super::{digest, pages, sources};
use crate::config::fields::{At, value};
use crate::model::error::Result;
use crate::model::mail::SteerMode;
use crate::model::run::Parent;
use crate::model::task::TaskStatus;
use crate::model::time::{Millis, now};
use crate::model::usage::Budget;
use crate::model::view::{RunView, WaitReason};
use crate::ops::add::{self, AddRequest};
use crate::ops::history::{self, HistoryQuery};
use crate::ops::land::{self, LandRequest};
use crate::ops::launch::RunHandle;
use crate::ops::projects::ProjectScope;
use crate::ops::start::{self, Overrides, StartRequest};
use crate::ops::wait::{self, WaitOptions};
use crate::ops::{Context, FoundTask, cancel, cleanup, diff, linked, message, setup};
use crate::store::{RunDir, Tracker};

/// A wait looks this often at whether its caller still wants the reply.
const WAIT_SLICE: Millis = Millis::seconds(5);
const HISTORY_PAGE: NonZeroUsize = NonZeroUsize::new(10).unwrap();

/// The tools, as one parent has them for one call.
pub struct Toolset<'a> {
    pub context: &'a Context,
    /// What children inherit, if the parent is a Pi.
    pub parent: &'a Parent,
    /// No call waits for a run for longer than this.
    pub longest_wait: Millis,
    /// Whether the caller has stopped waiting for the reply.
    pub is_abandoned: &'a dyn Fn() -> bool,
}

/// What a tool gives back. Each front end words a run in its own way.
#[derive(Serialize)]
#[serde(untagged)]
pub enum ToolReply {
    Run {
        run: Box<RunView>,
        /// The names of the tasks that the call added to it.
        added: Vec<String>,
        notices: Vec<String>,
    },
    Data {
        data: Value,
    },
}

impl ToolReply {
    fn of_run(run: RunView) -> Self {
        Self::with_notices(run, Vec::new())
    }

    fn with_notices(run: RunView, notices: Vec<String>) -> Self {
        Self::Run {
            run: Box::new(run),
            added: Vec::new(),
            notices,
        }
    }

    fn of_data(data: impl Serialize) -> Self {
        Self::Data { data: json!(data) }
    }
}

impl Toolset<'_> {
    /// Checks `arguments` against the tool's row in the table, and does what it says.
    pub fn call(&self, tool: ParentTool, arguments: &Value) -> Result<ToolReply> {
        match tool {
            ParentTool::Start => self.start(&read(arguments)?),
            ParentTool::Wait => self.wait(&read(arguments)?),
            ParentTool::Status => self.status(&read(arguments)?),
            ParentTool::Result => self.result(&read(arguments)?),
            ParentTool::Respond => self.respond(&read(arguments)?),
            ParentTool::Steer => self.steer(&read(arguments)?),
            ParentTool::Cancel => self.cancel(&read(arguments)?),
            ParentTool::History => self.history(&read(arguments)?),
            ParentTool::Personas => self.personas(),
            ParentTool::Add => self.add(&read(arguments)?),
            ParentTool::Retry => self.retry(&read(arguments)?),
            ParentTool::Continue => self.continue_task(&read(arguments)?),
            ParentTool::Logs => self.logs(&read(arguments)?),
            ParentTool::Diff => self.diff(&read(arguments)?),
            ParentTool::Land => self.land(&read(arguments)?),
            ParentTool::Cleanup => self.cleanup(&read(arguments)?),
        }
    }

    /// The context of the run that must be named, and its name.
    fn named_run(&self, run: &Option<At<String>>) -> Result<(Context, String)> {
        let run = required(run, "run")?;
        Ok((self.context.holding(&run)?, run))
    }

    /// Like [`Self::named_run`], with the project's newest run by default.
    fn named_or_newest_run(&self, run: &Option<At<String>>) -> Result<(Context, String)> {
        let run = value(run).unwrap_or_else(|| "last".to_owned());
        Ok((self.context.holding(&run)?, run))
    }

    /// The task that is named, or else the run's only task with this status.
    fn named_or_only_task(
        &self,
        run: &Option<At<String>>,
        task: &Option<At<String>>,
        status: TaskStatus,
    ) -> Result<FoundTask> {
        let (context, run) = self.named_run(run)?;
        if let Some(task) = value(task) {
            return context.find_task(&run, &task);
        }
        let view = context.status(&run)?;
        let candidates = view.tasks.iter().filter(|task| task.status == status);
        match candidates.exactly_one() {
            Ok(only) => context.find_task(view.summary.id.as_str(), &only.name),
            Err(others) => Err(arguments::refusal(format!(
                "\"task\" is missing, and {} tasks are {status}",
                others.count()
            ))),
        }
    }

    fn start(&self, given: &StartArguments) -> Result<ToolReply> {
        let returns_on_stall = is_set(&given.on_stall);
        if returns_on_stall && given.wait.is_none() {
            return Err(arguments::refusal(r#""onStall" goes with "wait""#));
        }
        let budget = value(&given.budget).unwrap_or_default();
        let request = StartRequest {
            source: sources::to_start(self.context, given)?,
            overrides: Overrides {
                label: value(&given.label),
                concurrency: value(&given.concurrency),
                budget: Budget {
                    tokens: value(&budget.tokens),
                    cost: value(&budget.cost),
                },
                mission: value(&given.mission),
                fail_fast: is_set(&given.fail_fast),
                ..Overrides::default()
            },
            args: value(&given.args).unwrap_or_default(),
            parent: self.parent.clone(),
        };
        let plan = start::plan(self.context, request)?;
        let handle = start::start(self.context, plan)?;
        self.hand_over(handle, value(&given.wait), returns_on_stall)
    }

    /// Lets a new run go on in the background, and shows it: at once, or after a wait.
    fn hand_over(
        &self,
        handle: RunHandle,
        wait: Option<Millis>,
        returns_on_stall: bool,
    ) -> Result<ToolReply> {
        let mut notices = handle.notices.clone();
        notices.extend(handle.directions());
        let dir = handle.detach()?;
        let run = match wait {
            Some(timeout) => self.wait_for_run(&dir, timeout, returns_on_stall)?,
            None => Tracker::open(&dir)?.view,
        };
        Ok(ToolReply::with_notices(run, notices))
    }

    fn wait(&self, given: &WaitArguments) -> Result<ToolReply> {
        let (context, run) = self.named_run(&given.run)?;
        let dir = context.project.find_run(&run)?;
        let timeout = value(&given.timeout).unwrap_or(self.longest_wait);
        let run = self.wait_for_run(&dir, timeout, is_set(&given.on_stall))?;
        Ok(ToolReply::of_run(run))
    }

    /// Waits until the run ends or needs someone, the time is up, or the caller stops listening.
    fn wait_for_run(
        &self,
        dir: &RunDir,
        timeout: Millis,
        returns_on_stall: bool,
    ) -> Result<RunView> {
        let deadline = timeout.min(self.longest_wait).after(now());
        loop {
            let time_left = Millis::between(now(), deadline);
            let options = WaitOptions {
                timeout: Some(time_left.min(WAIT_SLICE)),
                returns_on_stall,
                ..WaitOptions::default()
            };
            let reason = wait::wait(Tracker::open(dir)?, options, |_, _| {})?;
            let run = wait::view_after(dir, reason)?;
            let has_news = run.wait_reason != Some(WaitReason::Timeout);
            let is_time_up = time_left <= WAIT_SLICE;
            if has_news || is_time_up || (self.is_abandoned)() {
                return Ok(run);
            }
        }
    }

    fn status(&self, given: &StatusArguments) -> Result<ToolReply> {
        let (context, run) = self.named_or_newest_run(&given.run)?;
        Ok(ToolReply::of_run(context.status(&run)?))
    }

    fn result(&self, given: &PageArguments) -> Result<ToolReply> {
        let (context, run) = self.named_or_newest_run(&given.run)?;
        let task = value(&given.task);
        let offset = offset_of(given).unwrap_or(0);
        let page = pages::result(&context.status(&run)?, task.as_deref(), offset)?;
        Ok(ToolReply::of_data(page))
    }

    fn logs(&self, given: &PageArguments) -> Result<ToolReply> {
        let (context, run) = self.named_or_newest_run(&given.run)?;
        let page = match value(&given.task) {
            Some(task) => {
                pages::transcript(&context.find_task(&run, &task)?.dir, offset_of(given))?
            }
            None => pages::events(&context.project.find_run(&run)?, offset_of(given))?,
        };
        Ok(ToolReply::of_data(page))
    }

    fn diff(&self, given: &PageArguments) -> Result<ToolReply> {
        let (context, run) = self.named_or_newest_run(&given.run)?;
        let changes = match value(&given.task) {
            Some(task) => vec![diff::of_task(&context.find_task(&run, &task)?)?],
            None => diff::of_run(&context, &run)?,
        };
        let page = pages::patches(&changes, offset_of(given).unwrap_or(0))?;
        Ok(ToolReply::of_data(page))
    }

    fn respond(&self, given: &RespondArguments) -> Result<ToolReply> {
        let task = self.named_or_only_task(&given.run, &given.task, TaskStatus::Blocked)?;
        let question = message::respond(&task, required(&given.text, "text")?)?;
        let reply = json!({ "status": "answered", "question": question.text });
        Ok(ToolReply::of_data(reply))
    }

    fn steer(&self, given: &SteerArguments) -> Result<ToolReply> {
        let task = self.named_or_only_task(&given.run, &given.task, TaskStatus::Running)?;
        let text = required(&given.text, "text")?;
        let mode = value(&given.mode).unwrap_or(SteerMode::Steer);
        let steered = message::steer(&task, text, mode, message::STEER_PATIENCE)?;
        Ok(ToolReply::of_data(steered))
    }

    fn cancel(&self, given: &CancelArguments) -> Result<ToolReply> {
        let (context, run) = self.named_run(&given.run)?;
        let task = value(&given.task);
        let run = cancel::cancel(&context, &run, task.as_deref())?;
        Ok(ToolReply::of_run(run))
    }

    fn history(&self, given: &HistoryArguments) -> Result<ToolReply> {
        let query = HistoryQuery {
            scope: ProjectScope::all_if(is_set(&given.all)),
            limit: value(&given.limit).unwrap_or(HISTORY_PAGE),
            cursor: value(&given.cursor),
            status: value(&given.status),
            since: value(&given.since),
        };
        Ok(ToolReply::of_data(history::history(self.context, &query)?))
    }

    fn personas(&self) -> Result<ToolReply> {
        let list = setup::personas(self.context)?;
        let mut personas = Vec::new();
        for persona in &list.agents {
            personas.push(digest::without_blanks(json!({
                "name": persona.name,
                "description": persona.description,
                "access": persona.access,
                "runner": persona.runner,
                "model": persona.tuning.model,
            })));
        }
        let problems: Vec<_> = list.problems.iter().map(ToString::to_string).collect();
        let reply = json!({ "personas": personas, "problems": problems });
        Ok(ToolReply::of_data(digest::without_blanks(reply)))
    }

    fn add(&self, given: &AddArguments) -> Result<ToolReply> {
        let (context, run) = self.named_run(&given.run)?;
        let request = AddRequest {
            parent: self.parent.clone(),
            ..AddRequest::of(sources::to_add(given)?)
        };
        let added = add::add(&context, &run, request)?;
        Ok(ToolReply::Run {
            run: Box::new(added.run),
            added: added.added,
            notices: added.notices,
        })
    }

    fn retry(&self, given: &RetryArguments) -> Result<ToolReply> {
        let (context, run) = self.named_run(&given.run)?;
        let names = value(&given.tasks).unwrap_or_default();
        let overrides = with_model(&given.model);
        let handle = linked::retry(&context, &run, &names, is_set(&given.fresh), &overrides)?;
        self.hand_over(handle, value(&given.wait), false)
    }

    fn continue_task(&self, given: &ContinueArguments) -> Result<ToolReply> {
        let (context, run) = self.named_run(&given.run)?;
        let task = context.find_task(&run, &required(&given.task, "task")?)?;
        let prompt = required(&given.text, "text")?;
        let handle = linked::continue_task(&context, &task, prompt, &with_model(&given.model))?;
        self.hand_over(handle, value(&given.wait), false)
    }

    fn land(&self, given: &LandArguments) -> Result<ToolReply> {
        let (context, run) = self.named_run(&given.run)?;
        if given.gate.is_some() {
            context.check_supplied_command("gate")?;
        }
        let request = LandRequest {
            tasks: value(&given.tasks).unwrap_or_default(),
            into: value(&given.into),
            gate: value(&given.gate),
            ..LandRequest::default()
        };
        if is_set(&given.dry_run) {
            return Ok(ToolReply::of_data(land::preview(&context, &run, &request)?));
        }
        let handle = land::start(&context, &run, &request)?;
        self.hand_over(handle, value(&given.wait), false)
    }

    fn cleanup(&self, given: &CleanupArguments) -> Result<ToolReply> {
        let (context, run) = self.named_run(&given.run)?;
        let removed = cleanup::remove_runs(&context, &[run], false)?;
        Ok(ToolReply::of_data(removed))
    }
}

fn offset_of(given: &PageArguments) -> Option<usize> {
    value(&given.offset).map(|offset| usize::try_from(offset).unwrap_or(usize::MAX))
}

fn with_model(model: &Option<At<String>>) -> Overrides {
    Overrides {
        model: value(model),
        ..Overrides::default()
    }
}
