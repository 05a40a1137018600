//! Answers one hook of an agent: tells the wrapper what happened, and the agent what is waiting for it.

mod guards;

use std::path::Path;
use std::time::{Duration, Instant};

use nix::unistd::getppid;
use serde_json::Value;

use super::child::Child;
use super::requests::outlast_termination;
use crate::model::error::{Code, Error, Result};
use crate::model::mail::{AgentEvent, Message, SteerMode};
use crate::process::poll;
use crate::process::watch::FolderWatch;
use crate::runner::hooks::{self, Hook, PromptSource, SubagentStep};
use crate::runner::{Runner, Style};
use crate::store::files;

/// How long to wait for our tool server to start, or for the wrapper to decide on a reminder or to end the
/// agent. It is well within a hook's own timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(20);
/// How long a Claude Code that never confirms our tools is given to take in their list.
const TOOL_LIST_LAG: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);
/// For waits that are usually over sooner than a file watcher could be shut down.
const SHORT_POLL: Duration = Duration::from_millis(3);
const NOT_YOURS_TO_REPORT: &str = "Only the agent that started you can report on its task. Give what you found as \
    your final answer, and it will reach that agent.";

impl Child {
    /// Handles one hook's event as it came on stdin, and returns the reply for the agent if there is one.
    pub fn answer_hook(&self, input: &[u8]) -> Result<Option<Value>> {
        let Some(runner) = self.runner() else {
            return Ok(None);
        };
        let event = read_event(input);
        let reply = match &event {
            Ok(event) => self.translated_hook(&*runner, event),
            Err(error) => Err(error.clone()),
        };
        let reply = reply.or_else(|error| self.refuse_unchecked_call(input, error))?;
        Ok(runner.translate_reply(&event.unwrap_or_default(), reply, &self.spec))
    }

    fn translated_hook(&self, runner: &dyn Runner, event: &Value) -> Result<Option<Value>> {
        let translation = runner.translate_hook(event.clone(), &self.dir);
        for news in translation.news {
            self.post(news)?;
        }
        match translation.event {
            Some(event) => self.hook(&event),
            None => Ok(translation.reply),
        }
    }

    /// Handles an event in the common terms.
    fn hook(&self, event: &Value) -> Result<Option<Value>> {
        self.post_ended_calls(event)?;
        let runner = self.spec.task.agent().map(|agent| &agent.runner);
        if runner.is_some_and(|runner| hooks::is_part_of_a_batch(runner, event)) {
            return Ok(None);
        }
        let Some(hook) = Hook::of(event) else {
            return Ok(None);
        };
        let mut context = None;
        match hook {
            Hook::SessionStarted { after_compaction } => {
                self.post(AgentEvent::Session {
                    transcript: event["transcript_path"].as_str().map(Into::into),
                    model: event["model"].as_str().map(Into::into),
                    conversation_id: event["session_id"].as_str().map(Into::into),
                })?;
                if self.gets_prompt_by_hook() {
                    context = Some(self.opening_context(after_compaction)?);
                } else {
                    return Ok(Some(self.watch_for_wake_up(event)));
                }
            }
            // Claude Code forgets what it was told to watch when it changes its folder.
            Hook::FolderChanged => return Ok(Some(self.watch_for_wake_up(event))),
            Hook::PromptSubmitted => return self.on_prompt(event),
            Hook::Subagent { id, step } => return self.on_subagent_step(id, step, event),
            Hook::ToolStarted(name) => {
                self.post(AgentEvent::Working)?;
                self.post(AgentEvent::Tool { name: Some(name) })?;
                return Ok(self.check_tool_call(event));
            }
            Hook::ToolsFinished | Hook::Requesting if self.has_reported() => {
                self.end_turn_after_report()?;
                return Ok(Some(hooks::end_turn("Reported")));
            }
            Hook::ToolsFinished => {
                self.post(AgentEvent::Working)?;
                self.post(AgentEvent::Tool { name: None })?;
                if let Some(stop) = self.check_spending(event) {
                    return Ok(Some(stop));
                }
                context = self.take_messages(|message| message.mode == SteerMode::Steer);
            }
            Hook::Requesting => return Ok(self.check_spending(event)),
            Hook::PermissionNeeded(tool) => {
                let title = format!("permission to use {tool}");
                self.post(AgentEvent::Dialog { title })?;
            }
            Hook::DialogUnanswered(title) => {
                if self.dir.state().attention.is_none() {
                    self.post(AgentEvent::Dialog { title })?;
                }
            }
            Hook::Failed(error) => self.post(AgentEvent::TurnFailed { error })?,
            Hook::Interrupted => self.post(AgentEvent::TurnAborted)?,
            Hook::Stopping {
                has_background_work,
            } => {
                if let Some(stop) = self.check_spending(event) {
                    return Ok(Some(stop));
                }
                if let Some(text) = self.message_at_end_of_turn(has_background_work)? {
                    // The message has left the outbox, so it must be handed over whatever happens.
                    let _ = self.post(AgentEvent::Working);
                    return Ok(Some(hooks::go_on(&text)));
                }
            }
        }
        Ok(context.map(|text| hooks::add_context(event, &text)))
    }

    /// Tells the wrapper that it may end the agent. An agent that would go back to its model meanwhile is kept
    /// waiting for this hook until it is gone.
    fn end_turn_after_report(&self) -> Result<()> {
        let goes_on = self
            .runner()
            .is_some_and(|runner| runner.goes_on_after_its_report());
        if !goes_on {
            return self.post(AgentEvent::TurnEnded);
        }
        let agent = getppid();
        outlast_termination();
        self.post(AgentEvent::TurnEnded)?;
        // A process gets another parent when its own has exited.
        poll::until(LONGEST_WAIT, SHORT_POLL, || getppid() != agent);
        Ok(())
    }

    fn on_prompt(&self, event: &Value) -> Result<Option<Value>> {
        let is_the_task = files::create_new(&self.dir.prompt_sent_path())?;
        if is_the_task {
            self.post(AgentEvent::Working)?;
            if !self.gets_prompt_by_hook() {
                self.wait_for_our_tools();
                return Ok(None);
            }
            let task = read_or_empty(&self.dir.prompt_path())?;
            return Ok(Some(hooks::add_context(event, &task)));
        }
        match PromptSource::of(event["prompt"].as_str().unwrap_or_default()) {
            PromptSource::Person => {
                self.post(AgentEvent::Typed)?;
                self.post(AgentEvent::Working)?;
            }
            PromptSource::Program => self.post(AgentEvent::Working)?,
            PromptSource::WakeUp { is_alone } => {
                let messages = self.take_messages(|_| true);
                if messages.is_none() && is_alone {
                    return Ok(Some(hooks::drop_prompt("That message was read already.")));
                }
                // The messages have left the outbox, so they must be handed over whatever happens.
                let _ = self.post(AgentEvent::Working);
                return Ok(messages.map(|text| hooks::add_context(event, &text)));
            }
        }
        Ok(None)
    }

    fn on_subagent_step(
        &self,
        id: String,
        step: SubagentStep,
        event: &Value,
    ) -> Result<Option<Value>> {
        let is_before_a_call = step == SubagentStep::ToolStarted;
        let is_before_a_request = matches!(
            step,
            SubagentStep::Started { .. } | SubagentStep::ToolsFinished
        );
        let news = match step {
            SubagentStep::Reporting => return Ok(Some(hooks::refuse_tool(NOT_YOURS_TO_REPORT))),
            SubagentStep::Started { transcript } => AgentEvent::SubagentWorking { id, transcript },
            SubagentStep::Working | SubagentStep::ToolStarted | SubagentStep::ToolsFinished => {
                AgentEvent::SubagentWorking {
                    id,
                    transcript: None,
                }
            }
            SubagentStep::PermissionNeeded(tool) => {
                let title = format!("permission to use {tool}");
                AgentEvent::SubagentDialog { id, title }
            }
            SubagentStep::Ended { transcript } => AgentEvent::SubagentEnded { id, transcript },
        };
        self.post(news)?;
        if is_before_a_call {
            Ok(self.check_tool_call(event))
        } else if is_before_a_request {
            Ok(self.check_spending(event))
        } else {
            Ok(None)
        }
    }

    fn watch_for_wake_up(&self, event: &Value) -> Value {
        hooks::watch_file(event, &hooks::wake_path(&self.dir))
    }

    fn gets_prompt_by_hook(&self) -> bool {
        let by_hook = Style::Hooked {
            prompt_by_hook: true,
        };
        self.runner()
            .is_some_and(|runner| runner.style() == by_hook)
    }

    /// The system prompt. Compaction drops whatever hooks have added, so after it the task comes too.
    fn opening_context(&self, after_compaction: bool) -> Result<String> {
        let system_prompt = read_or_empty(&self.dir.system_prompt_path())?;
        if !after_compaction {
            return Ok(system_prompt);
        }
        let task = self.spec.whole_prompt();
        Ok(format!("{system_prompt}\nYour task:\n\n{task}"))
    }

    /// Holds the prompt back, since the agent's first request would not wait for our tools.
    ///
    /// Claude Code takes in a list of tools some moments after it was sent. A hook that runs beside this
    /// one calls [`hooks::CONFIRMING_TOOL`] once it has, but an older version may not wait to do so.
    fn wait_for_our_tools(&self) {
        let are_ready = || self.dir.tools_ready_path().exists();
        poll::until(LONGEST_WAIT, SHORT_POLL, are_ready);
        let runner = self.spec.task.agent().map(|agent| &agent.runner);
        if runner.is_some_and(hooks::confirms_our_tools) {
            let are_confirmed = || self.dir.tools_confirmed_path().exists();
            poll::until(TOOL_LIST_LAG, SHORT_POLL, are_confirmed);
        }
    }

    fn is_over(&self) -> bool {
        self.has_reported() || self.dir.seal().is_some()
    }

    /// What the agent should read before it stops, if anything. Waking an idle agent is slow, so its turn
    /// is held open until the wrapper has sent a reminder, ended the attempt or chosen to leave it idle.
    fn message_at_end_of_turn(&self, has_background_work: bool) -> Result<Option<String>> {
        if !self.is_over()
            && let Some(waiting) = self.take_messages(|_| true)
        {
            return Ok(Some(waiting));
        }
        let times_left_idle = self.dir.state().times_left_idle;
        if has_background_work {
            self.post(AgentEvent::TurnSuspended)?;
        } else {
            self.post(AgentEvent::TurnEnded)?;
        }
        let mut message = None;
        self.wait_until(|| {
            if self.is_over() {
                return true;
            }
            message = self.take_messages(|_| true);
            message.is_some() || self.dir.state().times_left_idle > times_left_idle
        });
        Ok(message)
    }

    /// Takes the `wanted` messages out of the outbox, and joins them into one text for the agent.
    fn take_messages(&self, wanted: impl Fn(&Message) -> bool) -> Option<String> {
        let mut paragraphs = Vec::new();
        for message in self.dir.outbox().take(wanted) {
            paragraphs.push(format!("{}{}", hooks::MESSAGE_PREFIX, message.text));
            // The message has left the outbox, so it must be handed over even if its receipt is lost.
            let _ = self.post(AgentEvent::Delivered { id: message.id });
        }
        if paragraphs.is_empty() {
            return None;
        }
        Some(paragraphs.join("\n\n"))
    }

    /// Gives up after [`LONGEST_WAIT`].
    fn wait_until(&self, mut is_done: impl FnMut() -> bool) {
        let changes = FolderWatch::of(self.dir.path());
        let started = Instant::now();
        while started.elapsed() < LONGEST_WAIT && !is_done() {
            changes.wait(POLL);
        }
    }
}

fn read_event(input: &[u8]) -> Result<Value> {
    let event = serde_json::from_slice(input).map_err(|fault| {
        Error::new(
            Code::Usage,
            format!("the hook's event cannot be read: {fault}"),
        )
    })?;
    Ok(Value::Object(event))
}

fn read_or_empty(path: &Path) -> Result<String> {
    Ok(files::read_text(path)?.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::id::Id;
    use crate::model::spec::RunnerSpec;
    use crate::runner::samples::SampleAttempt;

    fn child_of(attempt: &SampleAttempt) -> Child {
        Child {
            dir: attempt.dir.clone(),
            spec: attempt.spec.clone(),
        }
    }

    fn context_added(child: &Child, event: Value) -> Option<String> {
        let reply = child.hook(&event).unwrap()?;
        Some(
            reply["hookSpecificOutput"]["additionalContext"]
                .as_str()?
                .to_owned(),
        )
    }

    #[test]
    fn the_task_is_added_to_the_first_prompt_and_again_after_compaction() {
        let attempt = SampleAttempt::new(RunnerSpec::Codex { args: Vec::new() });
        let child = child_of(&attempt);
        let prompt = json!({ "hook_event_name": "UserPromptSubmit" });
        assert_eq!(
            context_added(&child, prompt.clone()).unwrap(),
            "Look around."
        );
        assert_eq!(context_added(&child, prompt), None);
        let compacted = json!({ "hook_event_name": "SessionStart", "source": "compact" });
        assert_eq!(
            context_added(&child, compacted).unwrap(),
            "Be brief.\nYour task:\n\nLook around."
        );
    }

    #[test]
    fn a_steer_is_read_after_a_tool_and_a_follow_up_at_the_end_of_the_turn() {
        let attempt = SampleAttempt::new(RunnerSpec::Claude { args: Vec::new() });
        let child = child_of(&attempt);
        for (mode, text) in [(SteerMode::FollowUp, "later"), (SteerMode::Steer, "now")] {
            let message = Message {
                id: Id::random(),
                mode,
                text: text.into(),
            };
            attempt.dir.outbox().post(&message).unwrap();
        }
        let after_tool = context_added(&child, json!({ "hook_event_name": "PostToolBatch" }));
        assert_eq!(after_tool.unwrap(), "From whoever gave you this task: now");
        let at_stop = child.hook(&json!({ "hook_event_name": "Stop" })).unwrap();
        assert_eq!(
            at_stop,
            Some(hooks::go_on("From whoever gave you this task: later"))
        );
    }

    #[test]
    fn a_wake_up_hands_over_what_waits_and_is_dropped_if_nothing_does() {
        let attempt = SampleAttempt::new(RunnerSpec::Codex { args: Vec::new() });
        files::create_new(&attempt.dir.prompt_sent_path()).unwrap();
        let message = Message {
            id: Id::random(),
            mode: SteerMode::FollowUp,
            text: "go".into(),
        };
        attempt.dir.outbox().post(&message).unwrap();
        let child = child_of(&attempt);
        let wake_up = json!({ "hook_event_name": "UserPromptSubmit", "prompt": hooks::WAKE_TEXT });
        assert_eq!(
            context_added(&child, wake_up.clone()).unwrap(),
            "From whoever gave you this task: go"
        );
        assert_eq!(child.hook(&wake_up).unwrap().unwrap()["decision"], "block");
    }
}
