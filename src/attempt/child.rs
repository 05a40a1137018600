//! What a child can do: report, ask, and post progress. It needs only its folder, so it works in a sandbox.

use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::report::{self, Receipt, ReportDraft};
use crate::model::attempt::{AttemptSpec, Question};
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::mail::AgentEvent;
use crate::model::words::words;
use crate::model::{limits, text, vars};
use crate::process::watch::FolderWatch;
use crate::store::AttemptDir;

const LONGEST_PROGRESS_LINE: usize = 500;

words! {
    Tool { Report = "report", Ask = "ask", Progress = "progress" }
}

pub struct Child {
    pub dir: AttemptDir,
    pub spec: AttemptSpec,
}

impl Child {
    /// The attempt that this process belongs to, if any.
    pub fn enclosing() -> Result<Option<Self>> {
        let folder = std::env::var_os(vars::ATTEMPT_DIR).filter(|folder| !folder.is_empty());
        folder
            .map(|folder| AttemptDir::at(folder.into()))
            .map(|dir| {
                Ok(Self {
                    spec: dir.spec()?,
                    dir,
                })
            })
            .transpose()
    }

    pub fn current() -> Result<Self> {
        Self::enclosing()?.ok_or_else(|| {
            Error::new(Code::NotAChild, "this command works only inside a task").hint(format!(
                "a task's processes have {} set; this one has not",
                vars::ATTEMPT_DIR
            ))
        })
    }

    pub fn report(&self, draft: Result<ReportDraft>) -> Result<()> {
        match draft.and_then(|draft| report::submit(&self.dir, &self.spec, draft)) {
            Ok(Receipt::Accepted) => Ok(()),
            Ok(Receipt::Late) => Err(Error::new(
                Code::WrongState,
                "the attempt has already ended; the report is kept, but changes nothing",
            )),
            Err(error) => {
                if error.code == Code::InvalidReport {
                    let _ = self.dir.agent_events().post(&AgentEvent::ReportRefused {
                        reason: error.message.clone(),
                    });
                }
                Err(error)
            }
        }
    }

    pub fn progress(&self, line: &str) -> Result<()> {
        self.dir.agent_events().post(&AgentEvent::Progress {
            text: text::one_line(line, LONGEST_PROGRESS_LINE),
        })
    }

    /// Blocks until the question is answered.
    pub fn ask(&self, id: Id, question: String, options: Vec<String>) -> Result<String> {
        let size = question.len() + options.iter().map(String::len).sum::<usize>();
        if question.trim().is_empty() || size > limits::SUMMARY {
            return Err(Error::new(
                Code::Usage,
                format!(
                    "a question must be from 1 byte to {}",
                    limits::size(limits::SUMMARY)
                ),
            ));
        }
        let changes = FolderWatch::of(self.dir.path());
        self.dir.agent_events().post(&AgentEvent::Ask(Question {
            id: id.clone(),
            text: question,
            options,
            answer: None,
        }))?;
        loop {
            let over = !self.dir.has_wrapper() || self.dir.seal().is_some();
            match self
                .dir
                .state()
                .questions
                .into_iter()
                .find(|question| question.id == id)
                .and_then(|question| question.answer)
            {
                Some(answer) => return Ok(answer.text),
                None if over => {
                    return Err(Error::new(
                        Code::WrongState,
                        "the attempt ended before an answer came",
                    ));
                }
                None => changes.wait(Duration::MAX),
            }
        }
    }

    /// Runs a tool for an agent, and returns what the agent is told.
    pub fn call(&self, tool: Tool, arguments: Value) -> Result<String> {
        #[derive(Deserialize)]
        struct Ask {
            id: Option<Id>,
            question: String,
            options: Option<Vec<String>>,
        }
        #[derive(Deserialize)]
        struct Progress {
            text: String,
        }
        let refuse = |fault: serde_json::Error| {
            Error::new(Code::Usage, format!("invalid arguments: {fault}"))
        };
        match tool {
            Tool::Report => self
                .report(ReportDraft::from_tool_call(&arguments))
                .map(|()| "Report accepted. Your work is done: stop here.".into()),
            Tool::Ask => {
                let ask: Ask = serde_json::from_value(arguments).map_err(refuse)?;
                self.ask(
                    ask.id.unwrap_or_else(Id::random),
                    ask.question,
                    ask.options.unwrap_or_default(),
                )
            }
            Tool::Progress => self
                .progress(
                    &serde_json::from_value::<Progress>(arguments)
                        .map_err(refuse)?
                        .text,
                )
                .map(|()| "Noted.".into()),
        }
    }
}
