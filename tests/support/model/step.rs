//! One scripted answer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};

use super::reply::{Message, Reply, ToolCall};
use super::{Latch, Request};

const DEFAULT_INPUT_TOKENS: u64 = 100;
const OUTPUT_TOKENS: u64 = 20;

/// Each agent's shell tool, and the argument that takes the command.
const SHELL_TOOLS: [(&str, &str); 5] = [
    ("bash", "command"),
    ("run_shell_command", "command"),
    ("Bash", "command"),
    ("exec_command", "cmd"),
    ("shell_command", "command"),
];

#[derive(Clone)]
pub struct Step {
    action: Action,
    text: Option<String>,
    input_tokens: Option<u64>,
    pub(super) delay: Duration,
    pub(super) latches: Vec<Latch>,
}

#[derive(Clone)]
enum Action {
    Say,
    CutOff,
    Call { tool: String, arguments: Value },
    Fail { status: u16, message: String },
    Decide(Arc<dyn Fn(&Request) -> Step + Send + Sync>),
}

impl Step {
    /// Answers in prose, which ends the agent's turn.
    pub fn say(text: impl Into<String>) -> Self {
        Self::new(Action::Say).saying(text)
    }

    /// Begins an answer in prose, and stops at the limit on output tokens.
    pub fn cut_off(text: impl Into<String>) -> Self {
        Self::new(Action::CutOff).saying(text)
    }

    /// Calls the offered tool whose name is, or ends with, `tool`. If there is none, the call goes out
    /// under that name all the same, so that a test can see the agent refuse it.
    pub fn call(tool: impl Into<String>, arguments: Value) -> Self {
        Self::new(Action::Call {
            tool: tool.into(),
            arguments,
        })
    }

    /// Runs `command` with whichever shell tool the agent has.
    pub fn bash(command: impl Into<String>) -> Self {
        let command = command.into();
        Self::with(move |request| {
            let offered = SHELL_TOOLS
                .into_iter()
                .find(|(tool, _)| request.find_tool(tool).is_some());
            let (tool, argument) = offered.unwrap_or(SHELL_TOOLS[0]);
            let mut arguments = json!({ argument: command });
            // Copilot CLI, which is known by this tool, runs no command without a description.
            if request.tools.iter().any(|tool| tool == "read_bash") {
                arguments["description"] = "A scripted command".into();
            }
            Self::call(tool, arguments)
        })
    }

    /// Reports the task as completed.
    pub fn report(summary: impl Into<String>, result: impl Into<String>) -> Self {
        let report =
            json!({ "status": "completed", "summary": summary.into(), "result": result.into() });
        Self::call("subagent_report", report)
    }

    /// Fails the request as a provider would.
    pub fn error(http_status: u16, message: impl Into<String>) -> Self {
        Self::new(Action::Fail {
            status: http_status,
            message: message.into(),
        })
    }

    /// Chooses the step when the request arrives.
    pub fn with(decide: impl Fn(&Request) -> Step + Send + Sync + 'static) -> Self {
        Self::new(Action::Decide(Arc::new(decide)))
    }

    /// Puts `text` before the tool call.
    pub fn saying(mut self, text: impl Into<String>) -> Self {
        self.text = Some(text.into());
        self
    }

    /// Waits before answering; when the step is also held, from its release.
    pub fn after(mut self, delay: Duration) -> Self {
        self.delay += delay;
        self
    }

    /// Answers only once `latch` is released.
    pub fn held(mut self, latch: &Latch) -> Self {
        self.latches.push(latch.clone());
        self
    }

    pub fn input_tokens(mut self, count: u64) -> Self {
        self.input_tokens = Some(count);
        self
    }

    fn new(action: Action) -> Self {
        Self {
            action,
            text: None,
            input_tokens: None,
            delay: Duration::ZERO,
            latches: Vec::new(),
        }
    }

    /// Replaces a [`Step::with`] by the step that it chooses, keeping the modifiers of both.
    pub(super) fn decide(self, request: &Request) -> Self {
        let Action::Decide(decide) = &self.action else {
            return self;
        };
        let chosen = decide(request).decide(request);
        Self {
            action: chosen.action,
            text: self.text.or(chosen.text),
            input_tokens: self.input_tokens.or(chosen.input_tokens),
            delay: self.delay + chosen.delay,
            latches: [self.latches, chosen.latches].concat(),
        }
    }

    pub(super) fn into_reply(self, request: &Request, id: u64) -> Reply {
        let is_cut_off = matches!(self.action, Action::CutOff);
        let call = match self.action {
            Action::Say | Action::CutOff => None,
            Action::Call { tool, arguments } => Some(ToolCall {
                name: request.find_tool(&tool).unwrap_or(&tool).to_owned(),
                arguments,
            }),
            Action::Fail { status, message } => return Reply::Error { status, message },
            Action::Decide(_) => return self.decide(request).into_reply(request, id),
        };
        Reply::Message(Message {
            id,
            model: request.model.clone(),
            text: self.text,
            call,
            is_cut_off,
            input_tokens: self.input_tokens.unwrap_or(DEFAULT_INPUT_TOKENS),
            output_tokens: OUTPUT_TOKENS,
        })
    }
}
