//! A session file in terms common to every runner, read as it grows.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::mail::AgentEvent;
use crate::model::spec::RunnerSpec;
use crate::model::text::{count, printable};
use crate::model::time::Time;
use crate::model::usage::Usage;
use crate::store::files::Tail;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
/// One step of a conversation, as `logs` and the dashboard show it.
pub enum Entry {
    User {
        text: String,
    },
    Assistant {
        text: String,
    },
    ToolCall {
        name: String,
        arguments: Value,
    },
    ToolResult {
        text: String,
        is_error: bool,
    },
    Error {
        text: String,
    },
    /// A line of a command's output.
    Output {
        text: String,
    },
}

impl Entry {
    /// The entry as printable lines, with a tool's output cut to `tool_lines`.
    pub fn lines(&self, tool_lines: usize) -> Vec<String> {
        match self {
            Self::User { text } => prefixed_lines(text, "> ", "> ", usize::MAX),
            Self::Assistant { text } | Self::Output { text } => {
                prefixed_lines(text, "", "", usize::MAX)
            }
            Self::ToolCall { name, arguments } => {
                let text = format!("{name} {}", describe_arguments(arguments));
                prefixed_lines(&text, "● ", "  ", tool_lines)
            }
            Self::ToolResult { text, .. } => prefixed_lines(text, "  └ ", "    ", tool_lines),
            Self::Error { text } => prefixed_lines(text, "error: ", "  ", usize::MAX),
        }
    }
}

/// At most `most` lines of `text`, and then one that counts the rest.
fn prefixed_lines(text: &str, first_prefix: &str, later_prefix: &str, most: usize) -> Vec<String> {
    let text = printable(text.trim_end());
    let mut all_lines = text.split('\n');
    let mut shown = Vec::new();
    for line in all_lines.by_ref().take(most) {
        let prefix = if shown.is_empty() {
            first_prefix
        } else {
            later_prefix
        };
        shown.push(format!("{prefix}{line}"));
    }
    let hidden = all_lines.count();
    if hidden > 0 {
        shown.push(format!("{later_prefix}… {} more", count(hidden, "line")));
    }
    shown
}

/// A lone argument, such as a shell command or a path, reads best as it is.
fn describe_arguments(arguments: &Value) -> String {
    let plain = |value: &Value| match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    };
    match arguments.as_object() {
        Some(members) if members.len() == 1 => members.values().map(plain).collect(),
        Some(members) => members
            .iter()
            .map(|(key, value)| format!("\n{key}: {}", plain(value)))
            .collect(),
        None => plain(arguments),
    }
}

/// What one line of a session file holds.
#[derive(Debug, Default)]
pub struct TranscriptLine {
    pub entries: Vec<Entry>,
    pub usage: Option<Usage>,
    /// Lines with the same id are parts of one response, and each repeats its usage.
    pub response_id: Option<String>,
    /// The cost of the whole session so far, from an agent that prices no single response.
    pub session_cost: Option<f64>,
    /// A change of state that no hook tells of.
    pub event: Option<AgentEvent>,
}

/// Adds up the tokens and the cost of a session's responses.
#[derive(Default)]
struct UsageCounter {
    earlier: Option<Usage>,
    /// Kept apart, because the next line may be another part of the same response and replace it.
    latest: Option<Usage>,
    latest_response_id: Option<String>,
    session_cost: Option<f64>,
}

impl UsageCounter {
    fn count(&mut self, line: &TranscriptLine) {
        if line.session_cost.is_some() {
            self.session_cost = line.session_cost;
        }
        if line.usage.is_none() {
            return;
        }
        let is_same_response =
            line.response_id.is_some() && line.response_id == self.latest_response_id;
        if !is_same_response {
            self.earlier = self.total();
        }
        self.latest = line.usage;
        self.latest_response_id = line.response_id.clone();
    }

    fn total(&self) -> Option<Usage> {
        Usage::total([self.earlier, self.latest])
    }
}

/// Reads a session file, and keeps what must be known of the part that it has read.
pub struct Transcript {
    runner: RunnerSpec,
    tail: Tail,
    is_whole_session: bool,
    usage: UsageCounter,
    /// The agent's latest text.
    pub last_answer: Option<String>,
    /// True once a message to the agent has been read.
    pub has_prompt: bool,
}

impl Transcript {
    /// Prepares to read `session` from the byte `offset` on. The file need not exist yet.
    pub fn open(runner: &RunnerSpec, session: PathBuf, offset: u64) -> Self {
        Self {
            runner: runner.clone(),
            tail: Tail::new(session, offset),
            is_whole_session: offset == 0,
            usage: UsageCounter::default(),
            last_answer: None,
            has_prompt: false,
        }
    }

    /// The tokens and the cost of what has been read, if the agent records them.
    pub fn usage(&self) -> Option<Usage> {
        let mut usage = self.usage.total()?;
        // The cost of a continued session includes that of earlier attempts.
        if usage.cost.is_none() && self.is_whole_session {
            usage.cost = self.usage.session_cost.filter(|cost| *cost > 0.0);
        }
        Some(usage)
    }

    /// Passes each entry added since the last call to `on_entry`, and returns the events among them.
    /// A line that is not JSON is skipped.
    pub fn read(&mut self, mut on_entry: impl FnMut(Entry)) -> Vec<AgentEvent> {
        let runner = super::of(&self.runner);
        let mut events = Vec::new();
        self.tail.for_each_new_line(|bytes| {
            let Ok(json) = serde_json::from_slice(bytes) else {
                return;
            };
            let line = runner.read_line(&json);
            self.usage.count(&line);
            if let Some(event) = line.event {
                events.push(event);
            }
            for entry in line.entries {
                match &entry {
                    Entry::Assistant { text } => self.last_answer = Some(text.clone()),
                    Entry::User { .. } => self.has_prompt = true,
                    _ => {}
                }
                on_entry(entry);
            }
        });
        events
    }

    /// Reads to the end of the file, for a caller that wants only the totals.
    pub fn caught_up(mut self) -> Self {
        self.read(drop);
        self
    }
}

/// True if a transcript's `line` has a `timestamp` from before `time`.
pub(super) fn is_stamped_before(line: &[u8], time: Time) -> bool {
    let line: Value = serde_json::from_slice(line).unwrap_or_default();
    let timestamp = line["timestamp"].as_str().unwrap_or_default();
    timestamp.parse::<Time>().is_ok_and(|stamp| stamp < time)
}

/// The text of a message's `content`: a string, or blocks of which some are text.
pub(super) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        blocks => blocks
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(|block| block["text"].as_str())
            .join("\n"),
    }
}

/// The blocks of a message's `content` that have this type.
pub(super) fn blocks_of<'a>(
    content: &'a Value,
    block_type: &'a str,
) -> impl Iterator<Item = &'a Value> {
    let blocks = content.as_array().into_iter().flatten();
    blocks.filter(move |block| block["type"] == block_type)
}

/// The sum of those `fields` that `counts` has.
pub(super) fn sum_of(counts: &Value, fields: &[&str]) -> u64 {
    fields
        .iter()
        .filter_map(|field| counts[field].as_u64())
        .fold(0, u64::saturating_add)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_tools_long_output_is_cut_and_counted() {
        let entry = Entry::ToolResult {
            text: "a\nb\nc\nd\n".into(),
            is_error: false,
        };
        assert_eq!(entry.lines(2), ["  └ a", "    b", "    … 2 lines more"]);
    }

    #[test]
    fn a_lone_argument_is_shown_without_its_name() {
        let call = |arguments| Entry::ToolCall {
            name: "bash".into(),
            arguments,
        };
        assert_eq!(call(json!({ "command": "ls" })).lines(9), ["● bash ls"]);
        assert_eq!(
            call(json!({ "a": 1, "b": "x" })).lines(9)[1..],
            ["  a: 1", "  b: x"]
        );
    }

    #[test]
    fn a_response_in_parts_counts_once_and_a_continued_session_has_no_cost() {
        let part = |id: &str, tokens: u64| {
            let message = json!({ "id": id, "content": id, "usage": { "output_tokens": tokens } });
            json!({ "type": "assistant", "message": message })
        };
        let cost = json!({ "type": "cost-state", "totalCostUSD": 0.5 });
        let session = tempfile::NamedTempFile::new().unwrap();
        let lines = [part("a", 1), part("a", 10), part("b", 100), cost]
            .iter()
            .join("\n");
        std::fs::write(&session, format!("torn\n{lines}\n")).unwrap();

        let claude = RunnerSpec::Claude { args: Vec::new() };
        for (offset, cost) in [(0, Some(0.5)), (5, None)] {
            let transcript = Transcript::open(&claude, session.path().into(), offset).caught_up();
            let usage = transcript.usage().unwrap();
            assert_eq!(usage.output_tokens, 110);
            assert_eq!(usage.cost, cost);
            assert_eq!(transcript.last_answer.as_deref(), Some("b"));
        }
    }
}
