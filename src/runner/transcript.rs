//! A session file in terms common to every runner, read as it grows.

use std::path::PathBuf;

use serde::Serialize;
use serde_json::Value;

use crate::model::mail::AgentEvent;
use crate::model::spec::RunnerSpec;
use crate::model::text::{count, printable};
use crate::model::usage::Usage;
use crate::store::files::Tail;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(
    tag = "type",
    rename_all = "snake_case",
    rename_all_fields = "camelCase"
)]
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
        let (first, rest, text, most) = match self {
            Self::User { text } => ("> ", "> ", text.clone(), usize::MAX),
            Self::Assistant { text } | Self::Output { text } => ("", "", text.clone(), usize::MAX),
            Self::ToolCall { name, arguments } => (
                "● ",
                "  ",
                format!("{name} {}", describe_arguments(arguments)),
                tool_lines,
            ),
            Self::ToolResult { text, .. } => ("  └ ", "    ", text.clone(), tool_lines),
            Self::Error { text } => ("error: ", "  ", text.clone(), usize::MAX),
        };
        let text = printable(text.trim_end());
        let mut lines: Vec<_> = text
            .split('\n')
            .take(most)
            .enumerate()
            .map(|(index, line)| format!("{}{line}", if index == 0 { first } else { rest }))
            .collect();
        let hidden = text.split('\n').count() - lines.len();
        lines.extend((hidden > 0).then(|| format!("{rest}… {} more", count(hidden, "line"))));
        lines
    }
}

/// A lone argument, such as a shell command or a path, reads best as it is.
fn describe_arguments(arguments: &Value) -> String {
    let plain = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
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

#[derive(Debug, Default)]
pub struct Record {
    pub entries: Vec<Entry>,
    pub usage: Option<Usage>,
    /// Lines with the same id are parts of one response, and each repeats its usage.
    pub response_id: Option<String>,
    /// The cost of the whole session so far, from an agent that prices no single response.
    pub session_cost: Option<f64>,
    /// A change of state that no hook tells of.
    pub sign: Option<AgentEvent>,
}

pub struct Transcript {
    runner: RunnerSpec,
    tail: Tail,
    is_whole_session: bool,
    earlier_usage: Option<Usage>,
    latest_response: (Option<String>, Option<Usage>),
    session_cost: Option<f64>,
    pub last_answer: Option<String>,
    pub has_prompt: bool,
}

impl Transcript {
    pub fn open(runner: &RunnerSpec, session: PathBuf, offset: u64) -> Self {
        Self {
            runner: runner.clone(),
            tail: Tail::new(session, offset),
            is_whole_session: offset == 0,
            earlier_usage: None,
            latest_response: (None, None),
            session_cost: None,
            last_answer: None,
            has_prompt: false,
        }
    }

    pub fn usage(&self) -> Option<Usage> {
        let usage = Usage::total([self.earlier_usage, self.latest_response.1])?;
        Some(Usage {
            cost: usage.cost.or(self
                .session_cost
                .filter(|cost| self.is_whole_session && *cost > 0.0)),
            ..usage
        })
    }

    /// Reads what was added since the last call, and returns the signs among it.
    pub fn read(&mut self, mut each: impl FnMut(Entry)) -> Vec<AgentEvent> {
        let (runner, mut signs) = (super::of(&self.runner), Vec::new());
        self.tail.for_each_new_line(|line| {
            let Ok(line) = serde_json::from_slice(line) else {
                return;
            };
            let record = runner.read_line(&line);
            if record.usage.is_some() {
                let (id, usage) = std::mem::replace(
                    &mut self.latest_response,
                    (record.response_id, record.usage),
                );
                let is_repeated = id.is_some() && id == self.latest_response.0;
                self.earlier_usage =
                    Usage::total([self.earlier_usage, usage.filter(|_| !is_repeated)]);
            }
            self.session_cost = record.session_cost.or(self.session_cost);
            signs.extend(record.sign);
            for entry in record.entries {
                match &entry {
                    Entry::Assistant { text } => self.last_answer = Some(text.clone()),
                    Entry::User { .. } => self.has_prompt = true,
                    _ => {}
                }
                each(entry);
            }
        });
        signs
    }

    pub fn caught_up(mut self) -> Self {
        self.read(drop);
        self
    }
}

/// The text of a message's `content`: a string, or blocks of which some are text.
pub(super) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        blocks => blocks_of(blocks)
            .filter_map(|block| block["text"].as_str())
            .collect::<Vec<_>>()
            .join("\n"),
    }
}

pub(super) fn blocks_of(content: &Value) -> impl Iterator<Item = &Value> {
    content.as_array().into_iter().flatten()
}

pub(super) fn sum_of(counts: &Value, fields: &[&str]) -> u64 {
    fields
        .iter()
        .filter_map(|field| counts[field].as_u64())
        .fold(0, u64::saturating_add)
}
