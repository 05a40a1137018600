//! Personas: Markdown files whose frontmatter tunes an agent and whose body instructs it.
//!
//! Files that were written for pi-subagents or for Claude Code are read too. A field of theirs is
//! honoured, or named as ignored. If it would restrict or move the agent and cannot be honoured,
//! the persona is refused.

mod discovery;
mod frontmatter;
mod meaning;
mod overrides;
mod paths;
#[cfg(test)]
mod tests;
pub mod tool_names;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::guards::GuardFields;
use crate::model::error::{Problem, Result};
use crate::model::spec::{Access, OutputMode, PromptOptions, Thinking};
use crate::model::time::Millis;
use crate::store::Project;

pub use self::discovery::package_folders;
pub use self::paths::{MemoryChoice, MemoryScope};

/// What both a persona file and settings may say of an agent.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentOptions {
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub skills: Option<Vec<String>>,
    pub extensions: Option<Vec<String>>,
    pub inherit_extensions: Option<bool>,
    /// The folder of the file that it was read from, which relative paths start from.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
    /// True if its extensions may have been named by a file of the project.
    #[serde(skip)]
    pub is_projects: bool,
}

impl AgentOptions {
    /// These options, with their gaps filled from `weaker`.
    pub fn over(self, weaker: Self) -> Self {
        Self {
            model: self.model.or(weaker.model),
            thinking: self.thinking.or(weaker.thinking),
            skills: self.skills.or(weaker.skills),
            extensions: self.extensions.or(weaker.extensions),
            inherit_extensions: self.inherit_extensions.or(weaker.inherit_extensions),
            folder: self.folder,
            is_projects: self.is_projects || weaker.is_projects,
        }
    }
}

/// Which program a persona's file was written for.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Dialect {
    #[default]
    Ours,
    /// The Pi extension pi-subagents, and the others that read `.pi/agents`.
    PiSubagents,
    ClaudeCode,
}

/// A kind of agent: its instructions, and the defaults that it gives a task.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Persona {
    pub name: String,
    /// Other names by which a task may ask for it.
    pub aliases: Vec<String>,
    pub description: String,
    pub access: Access,
    pub runner: Option<String>,
    #[serde(flatten)]
    pub tuning: AgentOptions,
    /// As written, perhaps under another program's names. `None` leaves the agent its usual tools.
    pub tools: Option<Vec<String>>,
    pub exclude_tools: Vec<String>,
    pub fallback_models: Vec<String>,
    #[serde(rename = "timeoutMs")]
    pub timeout: Option<Millis>,
    /// Its file, or `built-in`.
    pub source: String,
    /// The keys of its frontmatter that have no effect here.
    pub ignored_fields: Vec<String>,
    /// The unknown keys of a file that was written for us, which are likely to be mistakes.
    #[serde(skip)]
    pub warnings: Vec<Problem>,
    /// The body of its file, which goes into the agent's system prompt.
    #[serde(skip)]
    pub prompt: String,
    #[serde(skip)]
    pub dialect: Dialect,
    #[serde(skip)]
    pub extras: PersonaExtras,
}

/// What a persona may ask for beyond a runner, a model and tools.
#[derive(Debug, Clone, Default)]
pub struct PersonaExtras {
    pub prompt_options: PromptOptions,
    /// A program that stands in for the agent: it reads the prompt and prints the result.
    pub command: Option<Vec<String>>,
    /// Files that the agent should read before it starts.
    pub reads: Vec<String>,
    /// Further folders in which its skills are looked for.
    pub skill_folders: Vec<String>,
    /// It forks its parent's conversation where there is one.
    pub prefers_fork: bool,
    pub wants_worktree: bool,
    /// The names of the machines on which it runs.
    pub machines: Vec<String>,
    pub output_schema: Option<serde_json::Value>,
    /// Where its tasks' results are saved, below the folder in which the run is started.
    pub output: Option<PathBuf>,
    pub output_mode: Option<OutputMode>,
    pub memory: Option<MemoryChoice>,
    /// A field that limits the agents which it may start. It holds only while it can start none.
    pub nesting_limit: Option<String>,
    pub guards: GuardFields,
}

impl Persona {
    /// A writer with no instructions and no wishes.
    fn blank(name: &str, source: &str, dialect: Dialect) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            description: String::new(),
            access: Access::Write,
            runner: None,
            tuning: AgentOptions::default(),
            tools: None,
            exclude_tools: Vec::new(),
            fallback_models: Vec::new(),
            timeout: None,
            source: source.into(),
            ignored_fields: Vec::new(),
            warnings: Vec::new(),
            prompt: String::new(),
            dialect,
            extras: PersonaExtras::default(),
        }
    }
}

/// Every persona by name. A broken or refused one keeps its place, so that a task never silently gets a weaker namesake.
///
/// The second part has the names of those whose files were written for another program.
pub struct Personas(pub BTreeMap<String, Result<Persona>>, BTreeSet<String>);

impl Personas {
    /// Reads the personas for a command that was typed in the current folder.
    pub fn load(project: &Project) -> Self {
        let cwd = std::env::current_dir().unwrap_or_default();
        Self::load_from(project, &cwd)
    }

    /// Reads the personas of the packages around `cwd`, the project's, the user's and the built-in ones.
    pub fn load_from(project: &Project, cwd: &Path) -> Self {
        let mut personas = BTreeMap::new();
        let mut borrowed = BTreeSet::new();
        for (name, found) in discovery::find_all(project, cwd) {
            if found.dialect != Dialect::Ours {
                borrowed.insert(name.clone());
            }
            personas.insert(name, found.persona);
        }
        Self(personas, borrowed)
    }

    /// The persona of that name, or else all that have it as an alias.
    pub fn matching(&self, name: &str) -> Vec<&Result<Persona>> {
        if let Some(exact) = self.0.get(name) {
            return vec![exact];
        }
        let has_alias = |persona: &Persona| persona.aliases.iter().any(|alias| alias == name);
        self.0
            .values()
            .filter(|found| found.as_ref().is_ok_and(has_alias))
            .collect()
    }

    /// True if the persona's file was written for another program, where it may be in perfect order.
    pub fn is_borrowed(&self, name: &str) -> bool {
        self.1.contains(name)
    }
}
