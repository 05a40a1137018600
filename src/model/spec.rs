//! A task, fully resolved: nothing here depends on a file or setting that might change later.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::text;
use super::time::Millis;
use super::words::{Word, words};

words! {
    /// Whether a task changes files. A writer never overlaps another task in its checkout.
    Access { Read = "read", Write = "write" }
}

words! {
    /// How hard the model thinks.
    Thinking {
        Off = "off", Minimal = "minimal", Low = "low", Medium = "medium", High = "high", Xhigh = "xhigh", Max = "max",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskSpec {
    pub name: String,
    pub label: Option<String>,
    pub phase: Option<String>,
    pub work: Work,
    pub access: Access,
    pub cwd: PathBuf,
    /// The working tree that holds `cwd`: the unit in which writers take turns.
    pub checkout: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Whether `{{…}}` placeholders are filled in. Text that a program composed stays as it is.
    pub templated: bool,
    pub timeout: Option<Millis>,
    pub ask_timeout: Option<Millis>,
    pub retries: u32,
    pub needs: Vec<String>,
    pub output_schema: Option<serde_json::Value>,
    pub output: Option<PathBuf>,
    pub gate: Option<Gate>,
    pub worktree: Option<Worktree>,
}

impl TaskSpec {
    pub fn title(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }

    pub fn agent(&self) -> Option<&AgentSpec> {
        match &self.work {
            Work::Agent(agent) => Some(agent),
            Work::Command(_) => None,
        }
    }

    pub fn agent_mut(&mut self) -> Option<&mut AgentSpec> {
        match &mut self.work {
            Work::Agent(agent) => Some(agent),
            Work::Command(_) => None,
        }
    }

    /// The texts in which placeholders may stand. A shell line is never among them.
    pub fn templates_mut(&mut self) -> Vec<&mut String> {
        if !self.templated {
            return Vec::new();
        }
        let mut texts: Vec<&mut String> = match &mut self.work {
            Work::Agent(agent) => vec![&mut agent.prompt],
            Work::Command(CommandLine::Argv(items)) => items.iter_mut().collect(),
            Work::Command(CommandLine::Shell(_)) => Vec::new(),
        };
        if let Some(Gate {
            command: CommandLine::Argv(items),
            ..
        }) = &mut self.gate
        {
            texts.extend(items);
        }
        texts.extend(self.env.values_mut());
        texts.extend(
            self.worktree
                .as_mut()
                .filter(|worktree| worktree.owner == self.name)
                .map(|worktree| &mut worktree.base),
        );
        texts
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    Agent(Box<AgentSpec>),
    Command(CommandLine),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentSpec {
    pub prompt: String,
    pub persona: String,
    pub persona_prompt: String,
    pub runner: RunnerSpec,
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub fallback_models: Vec<String>,
    /// It starts from a copy of its parent's conversation.
    pub forks: bool,
    pub tools: Option<Vec<String>>,
    pub exclude_tools: Vec<String>,
    pub skills: Option<Vec<PathBuf>>,
    pub extensions: Vec<String>,
}

impl AgentSpec {
    /// Switches to a model as written, with the thinking level that its name may end in.
    pub fn use_model(&mut self, written: &str) {
        let (model, thinking) = split_model(written);
        self.model = Some(model.to_owned());
        self.thinking = thinking.or(self.thinking);
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(
    tag = "kind",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum RunnerSpec {
    Pi,
    Claude {
        args: Vec<String>,
    },
    Codex {
        args: Vec<String>,
    },
    Custom {
        name: String,
        command: Vec<String>,
        mode: RunnerMode,
    },
}

words! {
    /// Whether a program stays on its terminal and reports, or reads its prompt and prints its result.
    RunnerMode { Interactive = "interactive", OneShot = "one-shot" }
}

impl RunnerSpec {
    pub fn name(&self) -> &str {
        match self {
            Self::Pi => "pi",
            Self::Claude { .. } => "claude",
            Self::Codex { .. } => "codex",
            Self::Custom { name, .. } => name,
        }
    }
}

/// An argv array, or a line for `sh -c`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum CommandLine {
    Argv(Vec<String>),
    Shell(String),
}

impl CommandLine {
    pub fn argv(&self) -> Vec<String> {
        match self {
            Self::Argv(items) => items.clone(),
            Self::Shell(line) => vec!["/bin/sh".into(), "-c".into(), line.clone()],
        }
    }
}

impl std::fmt::Display for CommandLine {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Argv(items) => out.write_str(
                &items
                    .iter()
                    .map(|item| text::shell_word(item))
                    .collect::<Vec<_>>()
                    .join(" "),
            ),
            Self::Shell(line) => out.write_str(line),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Gate {
    pub command: CommandLine,
    pub timeout: Millis,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Worktree {
    /// The task that it was made for.
    pub owner: String,
    /// The checkout that it branches from.
    pub repository: PathBuf,
    pub path: PathBuf,
    pub branch: String,
    /// A commit, or a text with placeholders that will name one.
    pub base: String,
    pub setup: Option<CommandLine>,
}

/// Splits a thinking level off a model's name: `gpt:high`. Any other suffix, as in `llama:8b`, is part of the name.
pub fn split_model(written: &str) -> (&str, Option<Thinking>) {
    let written = written.trim();
    match written
        .rsplit_once(':')
        .map(|(name, suffix)| (name, Thinking::from_word(suffix)))
    {
        Some((name, level @ Some(_))) => (name, level),
        _ => (written, None),
    }
}
