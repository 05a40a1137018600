//! What an agent's hooks do for a task's guards.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::attempt::child::Child;
use crate::model::error::{Error, Result};
use crate::model::mail::{AgentEvent, Decision, SteerMode};
use crate::runner::hooks;
use crate::store::files::Tail;

/// How long to wait for a response to appear in a transcript, if its call's id can be looked for.
const LONGEST_TRANSCRIPT_WAIT: Duration = Duration::from_secs(5);
/// How long to wait for one that has no call.
const TRANSCRIPT_LAG: Duration = Duration::from_millis(150);
const TRANSCRIPT_POLL: Duration = Duration::from_millis(5);
/// Codex and Copilot go on to their model whatever a hook replies, so the hook holds them back while the wrapper
/// ends them.
const TIME_TO_BE_ENDED: Duration = Duration::from_secs(1);
/// Codex's own way to ask. It opens a dialog of which no hook tells.
const CODEX_ASKING_TOOL: &str = "request_user_input";

impl Child {
    /// The reply to a `PreToolUse` event. `None` leaves the call to the agent's own checks.
    pub(super) fn check_tool_call(&self, event: &Value) -> Option<Value> {
        let call = hooks::tool_call(event);
        if self.spec.unattended && call.tool.ends_with(CODEX_ASKING_TOOL) {
            return Some(hooks::refuse_tool("Use subagent_ask for questions."));
        }
        match self.request_tool(call) {
            Decision::Allow => None,
            Decision::Approved => self.runner()?.takes_approvals().then(hooks::approve_tool),
            Decision::Refuse { mut reason } => {
                // Codex fires no hook after a refused call, so this is its only chance to read what waits.
                let is_subagent = event["agent_id"].is_string();
                if !is_subagent
                    && let Some(text) = self.take_messages(|it| it.mode == SteerMode::Steer)
                {
                    reason = format!("{reason}\n\n{text}");
                }
                Some(hooks::refuse_tool(&reason))
            }
        }
    }

    /// An agent runs a call whose hook has failed. So under guards, a failure before a call becomes a refusal.
    pub(super) fn refuse_unchecked_call(
        &self,
        input: &[u8],
        error: Error,
    ) -> Result<Option<Value>> {
        let is_before_a_call = self.runner().is_some_and(|runner| {
            let quoted_name = format!("\"{}\"", runner.hook_before_call());
            String::from_utf8_lossy(input).contains(&quoted_name)
        });
        if !is_before_a_call || !self.spec.has_call_guards() {
            return Err(error);
        }
        let reason = format!("The task's rules could not be checked: {}", error.message);
        Ok(Some(hooks::refuse_tool(&reason)))
    }

    /// The reply that stops an agent which may make no further request to its model. `None` if it may.
    pub(super) fn check_spending(&self, event: &Value) -> Option<Value> {
        if !self.spec.has_spending_limit() || self.has_reported() {
            return None;
        }
        self.wait_for_transcript(event);
        let Decision::Refuse { reason } = self.request_model() else {
            return None;
        };
        std::thread::sleep(TIME_TO_BE_ENDED);
        Some(hooks::end_turn(&reason))
    }

    pub(super) fn post_ended_calls(&self, event: &Value) -> Result<()> {
        if self.spec.task.guards.tool_timeout.is_some() {
            for call_id in hooks::ended_calls(event) {
                let call_id = call_id.into();
                self.post(AgentEvent::ToolEnded { call_id })?;
            }
        }
        Ok(())
    }

    /// The wrapper reads the usage from the transcript, which must first hold the response that led to `event`.
    fn wait_for_transcript(&self, event: &Value) {
        let agent = self.spec.task.agent();
        let Some(path) = agent.and_then(|agent| hooks::late_transcript(&agent.runner, event))
        else {
            return;
        };
        let Some(call_id) = hooks::ended_calls(event).pop() else {
            return std::thread::sleep(TRANSCRIPT_LAG);
        };
        let mut transcript = Tail::new(path, 0);
        let started = Instant::now();
        loop {
            let mut is_there = false;
            transcript
                .for_each_new_line(|line| is_there |= hooks::is_response_with_call(line, call_id));
            if is_there || started.elapsed() > LONGEST_TRANSCRIPT_WAIT {
                return;
            }
            std::thread::sleep(TRANSCRIPT_POLL);
        }
    }
}
