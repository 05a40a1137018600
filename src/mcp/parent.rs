//! The tools with which any MCP client starts and follows runs.

use std::num::NonZeroUsize;

use rmcp::model::{Tool, ToolAnnotations};
use serde_json::{Value, json};

use super::arguments::{self, read, required, schema};
use super::digest;
use super::server::{self, Call, Toolbox};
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
(set `concurrency`); a writer runs beside others only with `worktree: true`. `needs` orders tasks.
A `script` is for steps that depend on results. It is the body of an async JavaScript function: \
`await runs.run(key, {agent, prompt, ...})` runs one task and throws if it fails; `await runs.all([{key, prompt, ...}])` \
runs several and does not. A result has `ok`, `output`, and `structuredOutput` if the task had an `outputSchema`. What the \
script returns is the run's `value`. It has no files, network, commands or gates.";

words! {
    Name {
        Start = "start", Wait = "wait", Status = "status", Result = "result", Respond = "respond",
        Steer = "steer", Cancel = "cancel", History = "history", Personas = "personas",
    }
}

pub fn serve(context: Context, longest_wait: Millis) -> Result<()> {
    server::serve(Tools {
        context,
        longest_wait,
    })
}

struct Tools {
    context: Context,
    longest_wait: Millis,
}

impl Toolbox for Tools {
    fn instructions(&self) -> &str {
        INSTRUCTIONS
    }

    fn tools(&self) -> Vec<Tool> {
        Name::ALL.iter().copied().map(describe).collect()
    }

    fn call(&self, call: Call<'_>) -> Result<String, String> {
        let name = Name::from_word(call.tool).ok_or("unknown tool")?;
        match self.run(name, &call) {
            Ok(reply) => Ok(reply.to_string()),
            Err(error) => Err(digest::error(&error).to_string()),
        }
    }
}

fn describe(name: Name) -> Tool {
    let (description, schema) = match name {
        Name::Start => (START, schema::<arguments::Start>(&[])),
        Name::Wait => (
            "Wait until a run ends or a task needs you, and show the run. `waitReason` says why it returned early; \
             on `timeout` the run is still going, so call it again.",
            schema::<arguments::Wait>(&["run"]),
        ),
        Name::Status => (
            "Show a run and its tasks as they are now. To follow a run, use `wait`.",
            schema::<arguments::Status>(&[]),
        ),
        Name::Result => (
            "Read the full result of a task, or of every task of a run. A long one comes in pages.",
            schema::<arguments::Read>(&["run"]),
        ),
        Name::Respond => (
            "Answer the question that a task is blocked on. Ask the user first if the decision is theirs.",
            schema::<arguments::Respond>(&["run", "task", "text"]),
        ),
        Name::Steer => (
            "Send a correction to a running agent. The reply says whether it was delivered, queued or missed.",
            schema::<arguments::Steer>(&["run", "task", "text"]),
        ),
        Name::Cancel => (
            "Stop a run or one task, and return once its processes are gone. Finished results stay.",
            schema::<arguments::Cancel>(&["run"]),
        ),
        Name::History => (
            "List this project's runs, newest first.",
            schema::<arguments::History>(&[]),
        ),
        Name::Personas => (
            "List the personas that a task's `agent` can name, with what each is for and whether it writes.",
            json!({ "type": "object", "properties": {} }),
        ),
    };
    let only_reads = !matches!(
        name,
        Name::Start | Name::Respond | Name::Steer | Name::Cancel
    );
    Tool::new(
        name.word(),
        description,
        schema.as_object().cloned().unwrap_or_default(),
    )
    .annotate(ToolAnnotations::new().read_only(only_reads))
}

impl Tools {
    fn run(&self, name: Name, call: &Call<'_>) -> Result<Value> {
        let context = &self.context;
        match name {
            Name::Start => self.start(&read(&call.arguments)?, call),
            Name::Wait => {
                let arguments::Wait { run, timeout } = read(&call.arguments)?;
                self.wait(
                    &context.project.find_run(&required(&run, "run")?)?,
                    value(&timeout),
                    call,
                )
            }
            Name::Status => {
                let arguments::Status { run } = read(&call.arguments)?;
                Ok(digest::run(
                    &context.status(value(&run).as_deref().unwrap_or("last"))?,
                ))
            }
            Name::Result => {
                let arguments::Read { run, task, offset } = read(&call.arguments)?;
                let offset = value(&offset).unwrap_or(0).try_into().unwrap_or(usize::MAX);
                digest::result(
                    &context.status(&required(&run, "run")?)?,
                    value(&task).as_deref(),
                    offset,
                )
            }
            Name::Respond => {
                let arguments::Respond { run, task, text } = read(&call.arguments)?;
                let task = context.find_task(&required(&run, "run")?, &required(&task, "task")?)?;
                let question = message::respond(&task, required(&text, "text")?)?;
                Ok(json!({ "status": "answered", "question": question.text }))
            }
            Name::Steer => {
                let arguments::Steer {
                    run,
                    task,
                    text,
                    mode,
                } = read(&call.arguments)?;
                let task = context.find_task(&required(&run, "run")?, &required(&task, "task")?)?;
                let mode = value(&mode).unwrap_or(SteerMode::Steer);
                Ok(json!(message::steer(
                    &task,
                    required(&text, "text")?,
                    mode,
                    message::STEER_PATIENCE
                )?))
            }
            Name::Cancel => {
                let arguments::Cancel { run, task } = read(&call.arguments)?;
                Ok(digest::run(&cancel::cancel(
                    context,
                    &required(&run, "run")?,
                    value(&task).as_deref(),
                )?))
            }
            Name::History => {
                let arguments::History {
                    limit,
                    cursor,
                    status,
                } = read(&call.arguments)?;
                let limit = value(&limit).unwrap_or(HISTORY_PAGE);
                Ok(json!(history::history(
                    context,
                    limit,
                    value(&cursor).as_deref(),
                    value(&status)
                )?))
            }
            Name::Personas => self.personas(),
        }
    }

    fn start(&self, given: &arguments::Start, call: &Call<'_>) -> Result<Value> {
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
        let handle = start::start(&self.context, start::plan(&self.context, request)?)?;
        let notices: Vec<_> = handle
            .notices
            .iter()
            .cloned()
            .chain(handle.directions())
            .collect();
        let dir = handle.detach()?;
        let mut reply = match value(&given.wait) {
            Some(timeout) => self.wait(&dir, Some(timeout), call)?,
            None => digest::run(&Tracker::open(&dir)?.view),
        };
        reply["notices"] = notices.into();
        Ok(digest::without_blanks(reply))
    }

    fn source(&self, given: &arguments::Start) -> Result<Source> {
        let (defaults, budget) = (
            value(&given.defaults),
            value(&given.budget).map(|budget| budget.0),
        );
        match (
            value(&given.tasks),
            value(&given.script),
            value(&given.workflow),
        ) {
            (Some(tasks), None, None) => {
                let file = json!({ "tasks": tasks.0, "defaults": defaults, "budget": budget });
                Source::text(arguments::ORIGIN, &file.to_string())
            }
            (None, ..) if defaults.is_some() || budget.is_some() => Err(arguments::refusal(
                r#""defaults" and "budget" go with "tasks""#,
            )),
            (None, Some(script), None) => Ok(Source::inline_script(&script)),
            (None, None, Some(name)) => Source::workflow(&self.context, &name),
            _ => Err(arguments::refusal(
                r#"give exactly one of "tasks", "script" and "workflow""#,
            )),
        }
    }

    fn wait(&self, dir: &RunDir, timeout: Option<Millis>, call: &Call<'_>) -> Result<Value> {
        let deadline = timeout
            .unwrap_or(self.longest_wait)
            .min(self.longest_wait)
            .after(now());
        loop {
            let left = Millis::between(now(), deadline);
            let patience = WaitOptions {
                timeout: Some(left.min(WAIT_SLICE)),
                ..WaitOptions::default()
            };
            let run = wait::wait(Tracker::open(dir)?, patience, |_, _| {})?;
            if run.wait_reason != Some(WaitReason::Timeout)
                || left <= WAIT_SLICE
                || (call.is_abandoned)()
            {
                return Ok(digest::run(&run));
            }
        }
    }

    fn personas(&self) -> Result<Value> {
        let roster = setup::personas(&self.context)?;
        let personas = roster.agents.iter().map(|persona| {
            digest::without_blanks(json!({
                "name": persona.name,
                "description": persona.description,
                "access": persona.access,
                "runner": persona.runner,
                "model": persona.tuning.model,
            }))
        });
        let problems: Vec<_> = roster.problems.iter().map(ToString::to_string).collect();
        Ok(digest::without_blanks(
            json!({ "personas": personas.collect::<Vec<_>>(), "problems": problems }),
        ))
    }
}
