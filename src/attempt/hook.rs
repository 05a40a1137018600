//! Answers one hook of Claude Code or Codex: tells the wrapper what happened, and the agent what is waiting for it.

use std::time::{Duration, Instant};

use serde_json::Value;

use super::child::Child;
use crate::model::error::Result;
use crate::model::mail::{AgentEvent, Message, SteerMode};
use crate::process::watch::FolderWatch;
use crate::runner::hooks::{self, Hook};
use crate::runner::{self, Style};
use crate::store::files;

/// For our tool server to start, or for the wrapper to decide on a reminder. Well within a hook's own timeout.
const PATIENCE: Duration = Duration::from_secs(20);
/// Claude Code takes a list of tools in some moments after it was sent, and gives no sign when it has.
const TOOL_LIST_LAG: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_millis(50);

impl Child {
    /// The reply for the agent, if there is one.
    pub fn hook(&self, event: &Value) -> Result<Option<Value>> {
        // An agent's own subagents fire the same hooks, and messages are not meant for them.
        let Some(hook) = Hook::of(event).filter(|hook| {
            event["agent_id"].is_null() || matches!(hook, Hook::PermissionNeeded(_))
        }) else {
            return Ok(None);
        };
        let by_hook = self.spec.task.agent().is_some_and(|agent| {
            runner::of(&agent.runner).style()
                == Style::Hooked {
                    prompt_by_hook: true,
                }
        });
        let post = |mail| self.dir.agent_events().post(&mail);
        let read =
            |path: std::path::PathBuf| files::read_text(&path).map(Option::unwrap_or_default);
        let context = match hook {
            Hook::SessionStarted { after_compaction } => {
                let (transcript, model) = (
                    event["transcript_path"].as_str().map(Into::into),
                    event["model"].as_str().map(Into::into),
                );
                post(AgentEvent::Session { transcript, model })?;
                match (by_hook, after_compaction) {
                    // Compaction drops whatever hooks have added.
                    (true, true) => Some(format!(
                        "{}\nYour task:\n\n{}",
                        read(self.dir.system_prompt_path())?,
                        self.spec.whole_prompt()
                    )),
                    (true, false) => Some(read(self.dir.system_prompt_path())?),
                    // Its first request would not wait for our tools.
                    (false, _) => {
                        self.wait_for(|| self.dir.tools_ready_path().exists().then_some(()));
                        std::thread::sleep(TOOL_LIST_LAG);
                        None
                    }
                }
            }
            Hook::PromptSubmitted => {
                post(AgentEvent::Working)?;
                let is_first = by_hook && files::create_new(&self.dir.prompt_sent_path())?;
                is_first.then(|| read(self.dir.prompt_path())).transpose()?
            }
            Hook::ToolStarted(name) => post(AgentEvent::Working)
                .and_then(|()| post(AgentEvent::Tool { name: Some(name) }))
                .map(|()| None)?,
            Hook::ToolsFinished if self.dir.report().is_some() => {
                return post(AgentEvent::TurnEnded).map(|()| Some(hooks::end_turn()));
            }
            Hook::ToolsFinished => {
                post(AgentEvent::Working).and_then(|()| post(AgentEvent::Tool { name: None }))?;
                self.take_messages(|message| message.mode == SteerMode::Steer)
            }
            Hook::PermissionNeeded(tool) => post(AgentEvent::Dialog {
                title: format!("permission to use {tool}"),
            })
            .map(|()| None)?,
            Hook::Failed(error) => post(AgentEvent::TurnFailed { error }).map(|()| None)?,
            Hook::Interrupted => post(AgentEvent::TurnAborted).map(|()| None)?,
            Hook::Stopping => return Ok(self.last_word()?.map(|text| hooks::go_on(&text))),
        };
        Ok(context.map(|text| hooks::add_context(event, &text)))
    }

    /// An idle agent cannot be woken, so its turn is held open until the wrapper has had its say.
    fn last_word(&self) -> Result<Option<String>> {
        let is_over = || self.dir.report().is_some() || self.dir.seal().is_some();
        if let Some(waiting) = (!is_over()).then(|| self.take_messages(|_| true)).flatten() {
            return Ok(Some(waiting));
        }
        self.dir.agent_events().post(&AgentEvent::TurnEnded)?;
        Ok(self
            .wait_for(|| {
                if is_over() {
                    Some(None)
                } else {
                    self.take_messages(|_| true).map(Some)
                }
            })
            .flatten())
    }

    fn take_messages(&self, wanted: impl Fn(&Message) -> bool) -> Option<String> {
        let messages = self.dir.outbox().take(wanted);
        messages.iter().for_each(|message| {
            _ = self.dir.agent_events().post(&AgentEvent::Delivered {
                id: message.id.clone(),
            })
        });
        messages
            .into_iter()
            .map(|message| format!("From whoever gave you this task: {}", message.text))
            .reduce(|all, next| format!("{all}\n\n{next}"))
    }

    fn wait_for<T>(&self, look: impl Fn() -> Option<T>) -> Option<T> {
        let (changes, started) = (FolderWatch::of(self.dir.path()), Instant::now());
        std::iter::from_fn(|| {
            (started.elapsed() < PATIENCE).then(|| look().ok_or_else(|| changes.wait(POLL)))
        })
        .find_map(Result::ok)
    }
}
