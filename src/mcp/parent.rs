//! The tools with which any MCP client starts and follows runs.

use std::num::NonZeroUsize;

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};

use super::arguments::{
    self, CancelArguments, HistoryArguments, RespondArguments, ResultArguments, StartArguments,
    StatusArguments, SteerArguments, WaitArguments, read, required, schema,
};
use super::digest;
use super::server::{self, ToolCall, Toolbox};
use crate::config::fields::value;
use crate::model::error::Result;
use crate::model::mail::SteerMode;
use crate::model::run::Parent;
use crate::model::time::{Millis, now};
use crate::model::view::WaitReason;
use crate::model::words::{Word, words};
use crate::ops::start::{self, Overrides, Source, StartRequest};
use crate::ops::wait::{self, WaitOptions};
use crate::ops::{Context, cancel, history, message, setup};
use crate::store::{RunDir, Tracker};

/// A wait looks this often at whether its client still wants the reply.
const WAIT_SLICE: Millis = Millis::seconds(5);
const HISTORY_PAGE: NonZeroUsize = NonZeroUsize::new(10).unwrap();

const INSTRUCTIONS: &str = "Delegates work to coding agents that run in terminal panes the user can watch. \
`start` a run, then `wait` until its status is no longer `running`, answering any question with `respond`. \
Replies carry summaries and paths; `result` has the full text. A run goes on when this server or your session ends.";

const START: &str = "Start a run of subagents, and return its id. Give one of `tasks`, `script` and `workflow`.
A child sees none of your conversation, so its prompt must hold the goal, the relevant paths, and what to hand back. \
The default persona, `worker`, edits files; `explorer`, `reviewer` and `analyst` only read. Readers can run side by side \
(set `concurrency`); writers that could overlap each get a worktree and a branch. `needs` orders tasks.
A `script` is for steps that depend on results. It is the body of an async JavaScript function: \
`await runs.run(key, {agent, prompt, ...})` runs one task and throws if it fails; `await runs.all([{key, prompt, ...}])` \
runs several and does not. A result has `ok`, `output`, and `structuredOutput` if the task had an `outputSchema`. What the \
script returns is the run's `value`. It has no files, network, commands or gates.";

words! {
    /// The tools, by the names that a client calls them by.
    ParentTool {
        Start = "start", Wait = "wait", Status = "status", Result = "result", Respond = "respond",
        Steer = "steer", Cancel = "cancel", History = "history", Personas = "personas",
    }
}

/// Serves until the client hangs up. No call waits for a run for longer than `longest_wait`.
pub fn serve(context: Context, longest_wait: Millis) -> Result<()> {
    server::serve(ParentToolbox {
        context,
        longest_wait,
    })
}

struct ParentToolbox {
    context: Context,
    longest_wait: Millis,
}

impl Toolbox for ParentToolbox {
    fn instructions(&self) -> &str {
        INSTRUCTIONS
    }

    fn tools(&self) -> Vec<Tool> {
        ParentTool::ALL.iter().copied().map(describe).collect()
    }

    fn call(&self, call: ToolCall<'_>) -> Result<String, String> {
        let name = ParentTool::from_word(call.tool).ok_or("unknown tool")?;
        match self.run(name, &call) {
            Ok(reply) => Ok(reply.to_string()),
            Err(error) => Err(digest::error(&error).to_string()),
        }
    }
}

fn describe(name: ParentTool) -> Tool {
    let (description, schema) = match name {
        ParentTool::Start => (START, schema::<StartArguments>(&[])),
        ParentTool::Wait => (
            "Wait until a run ends or a task needs you, and show the run. `waitReason` says why it returned early; \
             on `timeout` the run is still going, so call it again.",
            schema::<WaitArguments>(&["run"]),
        ),
        ParentTool::Status => (
            "Show a run and its tasks as they are now. To follow a run, use `wait`.",
            schema::<StatusArguments>(&[]),
        ),
        ParentTool::Result => (
            "Read the full result of a task, or of every task of a run. A long one comes in pages.",
            schema::<ResultArguments>(&["run"]),
        ),
        ParentTool::Respond => (
            "Answer the question that a task is blocked on. Ask the user first if the decision is theirs.",
            schema::<RespondArguments>(&["run", "task", "text"]),
        ),
        ParentTool::Steer => (
            "Send a correction to a running agent. The reply says whether it was delivered, queued or missed.",
            schema::<SteerArguments>(&["run", "task", "text"]),
        ),
        ParentTool::Cancel => (
            "Stop a run or one task, and return once its processes are gone. Finished results stay.",
            schema::<CancelArguments>(&["run"]),
        ),
        ParentTool::History => (
            "List this project's runs, newest first.",
            schema::<HistoryArguments>(&[]),
        ),
        ParentTool::Personas => (
            "List the personas that a task's `agent` can name, with what each is for and whether it writes.",
            json!({ "type": "object", "properties": {} }),
        ),
    };
    let only_reads = !matches!(
        name,
        ParentTool::Start | ParentTool::Respond | ParentTool::Steer | ParentTool::Cancel
    );
    let schema = schema.as_object().cloned().unwrap_or_default();
    let annotations = ToolAnnotations::new().read_only(only_reads);
    Tool::new(name.word(), description, schema).annotate(annotations)
}

impl ParentToolbox {
    fn run(&self, tool: ParentTool, call: &ToolCall<'_>) -> Result<Value> {
        let arguments = &call.arguments;
        match tool {
            ParentTool::Start => self.start(&read(arguments)?, call),
            ParentTool::Wait => self.wait(&read(arguments)?, call),
            ParentTool::Status => self.status(&read(arguments)?),
            ParentTool::Result => self.result(&read(arguments)?),
            ParentTool::Respond => self.respond(&read(arguments)?),
            ParentTool::Steer => self.steer(&read(arguments)?),
            ParentTool::Cancel => self.cancel(&read(arguments)?),
            ParentTool::History => self.history(&read(arguments)?),
            ParentTool::Personas => self.personas(),
        }
    }

    fn start(&self, given: &StartArguments, call: &ToolCall<'_>) -> Result<Value> {
        let overrides = Overrides {
            label: value(&given.label),
            concurrency: value(&given.concurrency),
            fail_fast: value(&given.fail_fast).unwrap_or(false),
            ..Overrides::default()
        };
        let args = value(&given.args).unwrap_or_default();
        let request = StartRequest {
            source: self.source(given)?,
            overrides,
            args,
            parent: Parent::default(),
        };
        let plan = start::plan(&self.context, request)?;
        let handle = start::start(&self.context, plan)?;
        let mut notices = handle.notices.clone();
        if let Some(directions) = handle.directions() {
            notices.push(directions);
        }
        let dir = handle.detach()?;
        let mut reply = match value(&given.wait) {
            Some(timeout) => self.wait_for_run(&dir, timeout, call)?,
            None => digest::run(&Tracker::open(&dir)?.view),
        };
        reply["notices"] = notices.into();
        Ok(digest::without_blanks(reply))
    }

    /// What to run: the tasks, the script or the saved workflow, whichever one was given.
    fn source(&self, given: &StartArguments) -> Result<Source> {
        let tasks = value(&given.tasks);
        let defaults = value(&given.defaults);
        let budget = value(&given.budget).map(|budget| budget.0);
        if tasks.is_none() && (defaults.is_some() || budget.is_some()) {
            return Err(arguments::refusal(
                r#""defaults" and "budget" go with "tasks""#,
            ));
        }
        match (tasks, value(&given.script), value(&given.workflow)) {
            (Some(tasks), None, None) => {
                let file = json!({ "tasks": tasks.0, "defaults": defaults, "budget": budget });
                Source::text(arguments::ORIGIN, &file.to_string())
            }
            (None, Some(script), None) => Ok(Source::inline_script(&script)),
            (None, None, Some(name)) => Source::workflow(&self.context, &name),
            _ => Err(arguments::refusal(
                r#"give exactly one of "tasks", "script" and "workflow""#,
            )),
        }
    }

    fn wait(&self, given: &WaitArguments, call: &ToolCall<'_>) -> Result<Value> {
        let run = required(&given.run, "run")?;
        let dir = self.context.project.find_run(&run)?;
        let timeout = value(&given.timeout).unwrap_or(self.longest_wait);
        self.wait_for_run(&dir, timeout, call)
    }

    /// Waits until the run ends or needs someone, the time is up, or the client stops listening.
    fn wait_for_run(&self, dir: &RunDir, timeout: Millis, call: &ToolCall<'_>) -> Result<Value> {
        let deadline = timeout.min(self.longest_wait).after(now());
        loop {
            let time_left = Millis::between(now(), deadline);
            let options = WaitOptions {
                timeout: Some(time_left.min(WAIT_SLICE)),
                ..WaitOptions::default()
            };
            let run = wait::wait(Tracker::open(dir)?, options, |_, _| {})?;
            let has_news = run.wait_reason != Some(WaitReason::Timeout);
            let is_time_up = time_left <= WAIT_SLICE;
            if has_news || is_time_up || (call.is_abandoned)() {
                return Ok(digest::run(&run));
            }
        }
    }

    fn status(&self, given: &StatusArguments) -> Result<Value> {
        let run = value(&given.run);
        let view = self.context.status(run.as_deref().unwrap_or("last"))?;
        Ok(digest::run(&view))
    }

    fn result(&self, given: &ResultArguments) -> Result<Value> {
        let view = self.context.status(&required(&given.run, "run")?)?;
        let task = value(&given.task);
        let offset = value(&given.offset).unwrap_or(0);
        let offset = usize::try_from(offset).unwrap_or(usize::MAX);
        digest::result(&view, task.as_deref(), offset)
    }

    fn respond(&self, given: &RespondArguments) -> Result<Value> {
        let run = required(&given.run, "run")?;
        let name = required(&given.task, "task")?;
        let task = self.context.find_task(&run, &name)?;
        let question = message::respond(&task, required(&given.text, "text")?)?;
        Ok(json!({ "status": "answered", "question": question.text }))
    }

    fn steer(&self, given: &SteerArguments) -> Result<Value> {
        let run = required(&given.run, "run")?;
        let name = required(&given.task, "task")?;
        let task = self.context.find_task(&run, &name)?;
        let text = required(&given.text, "text")?;
        let mode = value(&given.mode).unwrap_or(SteerMode::Steer);
        let steered = message::steer(&task, text, mode, message::STEER_PATIENCE)?;
        Ok(json!(steered))
    }

    fn cancel(&self, given: &CancelArguments) -> Result<Value> {
        let run = required(&given.run, "run")?;
        let task = value(&given.task);
        let view = cancel::cancel(&self.context, &run, task.as_deref())?;
        Ok(digest::run(&view))
    }

    fn history(&self, given: &HistoryArguments) -> Result<Value> {
        let limit = value(&given.limit).unwrap_or(HISTORY_PAGE);
        let cursor = value(&given.cursor);
        let status = value(&given.status);
        let page = history::history(&self.context, limit, cursor.as_deref(), status)?;
        Ok(json!(page))
    }

    fn personas(&self) -> Result<Value> {
        let list = setup::personas(&self.context)?;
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
        Ok(digest::without_blanks(reply))
    }
}
