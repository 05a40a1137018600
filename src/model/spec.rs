//! A task, fully resolved: nothing here depends on a file or setting that might change later.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::fan_out::{FanOut, Member};
use super::guards::Guards;
use super::guards::acceptance::{Criterion, Reviewer};
use super::id::Id;
use super::machine::Machine;
use super::memory::Memory;
use super::time::Millis;
use super::words::{Word, words};
use super::{template, text};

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

words! {
    /// Whether those who ask for a completed task's result get its text, or only where it is saved.
    OutputMode { Inline = "inline", FileOnly = "file-only" }
}

/// All that is needed to run a task, with its paths absolute.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskSpec {
    pub name: String,
    pub label: Option<String>,
    pub phase: Option<String>,
    pub work: Work,
    pub access: Access,
    /// Whether the task or its defaults gave `access`. A command is `read` without having said so.
    #[serde(default)]
    pub declares_access: bool,
    pub cwd: PathBuf,
    /// The working tree that holds `cwd`: the unit in which writers take turns.
    pub checkout: PathBuf,
    pub env: BTreeMap<String, String>,
    /// Whether `{{…}}` placeholders are filled in. Text that a program composed stays as it is.
    pub templated: bool,
    /// What stands for `{{task.port}}` once the other placeholders are filled in. Only the wrapper
    /// knows the port, and no text that was filled in can hold this marker.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port_marker: Option<String>,
    pub timeout: Option<Millis>,
    pub ask_timeout: Option<Millis>,
    pub retries: u32,
    pub needs: Vec<String>,
    pub output_schema: Option<serde_json::Value>,
    pub output: Option<PathBuf>,
    /// Its persona's `output`. An attempt's `output` is this, with the run and the task put into the file's name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_output: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output_mode: Option<OutputMode>,
    pub gate: Option<Gate>,
    pub worktree: Option<Worktree>,
    #[serde(default, skip_serializing_if = "Guards::is_empty")]
    pub guards: Guards,
    /// Where it may run, if not only here. An attempt's task has just the one that was chosen.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<Machine>,
    /// Present if the task stands for a group of items or variants.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fan_out: Option<FanOut>,
    /// Present if the task is one of such a group.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<Member>,
}

impl TaskSpec {
    /// A command that only reads, at the top of `worktree`.
    pub fn command(name: &str, command: CommandLine, worktree: Worktree) -> Self {
        let spec = Self::command_in(name, command, &worktree.path);
        Self {
            worktree: Some(worktree),
            ..spec
        }
    }

    /// A command that only reads, in `folder`.
    pub fn command_in(name: &str, command: CommandLine, folder: &Path) -> Self {
        Self {
            name: name.into(),
            label: None,
            phase: None,
            work: Work::Command(command),
            access: Access::Read,
            declares_access: true,
            cwd: folder.to_owned(),
            checkout: folder.to_owned(),
            env: BTreeMap::new(),
            templated: false,
            port_marker: None,
            timeout: None,
            ask_timeout: None,
            retries: 0,
            needs: Vec::new(),
            output_schema: None,
            output: None,
            default_output: None,
            output_mode: None,
            gate: None,
            worktree: None,
            guards: Guards::default(),
            machines: Vec::new(),
            fan_out: None,
            member: None,
        }
    }

    /// Its persona's memory, if it may add notes to that.
    pub fn memory_to_write(&self) -> Option<&Memory> {
        let memory = self.agent()?.memory.as_ref();
        memory.filter(|_| self.access == Access::Write)
    }

    pub fn is_file_only(&self) -> bool {
        self.output_mode == Some(OutputMode::FileOnly)
    }

    pub fn title(&self) -> &str {
        self.label.as_deref().unwrap_or(&self.name)
    }

    /// Whether it was declared to change nothing, so that what it does change is not saved.
    pub fn is_reader(&self) -> bool {
        self.access == Access::Read && (self.declares_access || self.agent().is_some())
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

    /// Puts the task's worktree in `folder`. The task works at the same place inside it.
    pub fn move_worktree(&mut self, folder: &Path) {
        let Some(worktree) = &mut self.worktree else {
            return;
        };
        let inside = self
            .cwd
            .strip_prefix(&self.checkout)
            .unwrap_or(Path::new(""));
        self.cwd = folder.join(inside).components().collect();
        self.checkout = folder.to_owned();
        worktree.path = folder.to_owned();
    }

    /// Whether `text`, which is one of its own, has a placeholder other than `{{task.port}}`.
    pub fn has_placeholder_in(&self, text: &str) -> bool {
        let of_item = || self.has_item() && template::item_placeholders(text).next().is_some();
        self.templated && (template::placeholders(text).next().is_some() || of_item())
    }

    /// Every gate, in the order in which they run: `gate`, `gates`, and then the acceptance's `verify`.
    pub fn gates(&self) -> impl Iterator<Item = &Gate> {
        let verify = self.guards.acceptance.iter().flat_map(|it| &it.verify);
        self.gate.iter().chain(&self.guards.gates).chain(verify)
    }

    pub fn criteria(&self) -> &[Criterion] {
        let acceptance = self.guards.acceptance.as_ref();
        acceptance.map_or(&[], |acceptance| &acceptance.criteria)
    }

    /// Who judges the finished work.
    pub fn reviewer(&self) -> Option<&Reviewer> {
        self.guards.acceptance.as_ref()?.review.as_ref()
    }

    /// Its reviewer and its watchdog's.
    pub fn reviewers(&self) -> impl Iterator<Item = &Reviewer> {
        let watchdog = self.guards.watchdog.iter().map(|it| &it.reviewer);
        self.reviewer().into_iter().chain(watchdog)
    }

    /// The task that one of its reviewers does: a reader in the same folder and sandbox, whose questions get no answer.
    pub fn for_reviewer(&self, reviewer: &Reviewer) -> Self {
        let mut guards = (*reviewer.guards).clone();
        guards.sandbox = self.guards.sandbox.clone().or(guards.sandbox);
        Self {
            label: Some(format!("review of {}", self.title())),
            work: Work::Agent(Box::new(reviewer.agent.clone())),
            access: Access::Read,
            declares_access: true,
            port_marker: None,
            timeout: Some(reviewer.timeout),
            ask_timeout: Some(Millis::default()),
            output_schema: None,
            output: None,
            default_output: None,
            gate: None,
            guards,
            ..self.clone()
        }
    }

    /// Every agent that is started for the task: its own, and then its reviewers.
    pub fn all_agents(&self) -> impl Iterator<Item = &AgentSpec> {
        let reviewers = self.reviewers().map(|reviewer| &reviewer.agent);
        self.agent().into_iter().chain(reviewers)
    }

    pub fn all_agents_mut(&mut self) -> Vec<&mut AgentSpec> {
        let mut agents = Vec::new();
        if let Work::Agent(agent) = &mut self.work {
            agents.push(&mut **agent);
        }
        let acceptance = self.guards.acceptance.iter_mut();
        let reviewers = acceptance.filter_map(|it| it.review.as_mut());
        let watchdog = self.guards.watchdog.iter_mut().map(|it| &mut it.reviewer);
        agents.extend(reviewers.chain(watchdog).map(|it| &mut it.agent));
        agents
    }

    /// The first of its machines that is not this one.
    pub fn remote_machine(&self) -> Option<&Machine> {
        self.machines.iter().find(|machine| machine.is_remote())
    }

    pub fn may_run_here(&self) -> bool {
        self.machines.is_empty() || !self.machines.iter().all(Machine::is_remote)
    }

    /// Whether a completed report is only provisional, because something may still fail the attempt.
    pub fn has_checks(&self) -> bool {
        self.gates().next().is_some()
            || self.guards.expect_changes
            || self.guards.acceptance.is_some()
    }

    /// Whether its `data` comes from a gate, and not from its report.
    pub fn has_data_from_gate(&self) -> bool {
        self.gates().any(|gate| gate.gives_data)
    }

    /// Drops what was asked of its work under its present prompt, for a task that is given another. Its gates stay.
    pub fn drop_expectations(&mut self) {
        self.guards.expect_changes = false;
        if let Some(acceptance) = self.guards.acceptance.take() {
            self.guards.gates.extend(acceptance.verify);
        }
    }

    /// The texts in which placeholders may stand. A shell line is never among them.
    pub fn templates_mut(&mut self) -> Vec<&mut String> {
        if !self.templated {
            return Vec::new();
        }
        let mut texts = match &mut self.work {
            Work::Agent(agent) => vec![&mut agent.prompt],
            Work::Command(command) => command.arguments_mut(),
        };
        let mut gates: Vec<_> = self.gate.iter_mut().chain(&mut self.guards.gates).collect();
        if let Some(acceptance) = &mut self.guards.acceptance {
            gates.extend(&mut acceptance.verify);
            texts.extend(
                acceptance
                    .criteria
                    .iter_mut()
                    .map(|criterion| &mut criterion.text),
            );
        }
        for gate in gates {
            texts.extend(gate.command.arguments_mut());
            texts.extend(gate.env.values_mut());
        }
        texts.extend(self.env.values_mut());
        if let Some(worktree) = &mut self.worktree
            && worktree.owner == self.name
        {
            texts.push(&mut worktree.base);
        }
        texts
    }

    /// The texts in which `{{task.port}}` may stand. A number is safe in a shell line too.
    pub fn port_texts_mut(&mut self) -> Vec<&mut String> {
        let mut texts = match &mut self.work {
            Work::Agent(agent) => vec![&mut agent.prompt],
            Work::Command(command) => command.texts_mut(),
        };
        let verify = self
            .guards
            .acceptance
            .iter_mut()
            .flat_map(|it| &mut it.verify);
        for gate in self
            .gate
            .iter_mut()
            .chain(&mut self.guards.gates)
            .chain(verify)
        {
            texts.extend(gate.command.texts_mut());
            texts.extend(gate.env.values_mut());
        }
        texts.extend(self.env.values_mut());
        texts
    }

    /// Puts a marker wherever the author wrote `{{task.port}}`. Call it before anything is filled in.
    pub fn mark_ports(&mut self) {
        let marker = self
            .port_marker
            .clone()
            .unwrap_or_else(|| format!("port-{}", Id::random()));
        let mut is_used = false;
        for text in self.port_texts_mut() {
            if let Some(marked) = template::replace_port(text, &marker) {
                *text = marked;
                is_used = true;
            }
        }
        if is_used {
            self.port_marker = Some(marker);
        }
    }
}

/// What a task runs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    Agent(Box<AgentSpec>),
    Command(CommandLine),
}

/// An agent's prompt, with its persona and the settings already applied.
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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub memory: Option<Memory>,
    /// What it is told of its run's mission. Each attempt gets this anew.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mission: Option<String>,
    #[serde(default, skip_serializing_if = "PiOptions::is_default")]
    pub pi: PiOptions,
}

/// What only Pi is told. Most of it comes from the user's own set-up, as it was when the run started.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PiOptions {
    /// Pi's default model, which the task gets if it has no model of its own.
    pub default_model: Option<PinnedModel>,
    /// The user's `APPEND_SYSTEM.md`.
    pub append_system: Option<PathBuf>,
    /// Whether Pi loads the user's own extensions, besides those that the task names.
    pub inherits_extensions: bool,
    /// The inherited extensions that lie in the project. A worktree lacks those that Git does not track.
    pub project_extensions: Vec<PathBuf>,
    /// The persona's tools that some extension should provide.
    pub expected_tools: Vec<String>,
    pub prompt_options: PromptOptions,
}

impl PiOptions {
    fn is_default(&self) -> bool {
        *self == Self::default()
    }
}

/// A model together with its provider, so that no other provider can stand in.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct PinnedModel {
    pub provider: String,
    pub id: String,
}

impl std::fmt::Display for PinnedModel {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}/{}", self.provider, self.id)
    }
}

/// What a persona leaves out of Pi's usual system prompt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PromptOptions {
    /// The persona's prompt stands in place of Pi's own, not after it.
    pub replaces_base: bool,
    /// No `AGENTS.md` or `CLAUDE.md` at all.
    pub without_context_files: bool,
    /// Not the `AGENTS.md` in the user's own folder.
    pub without_user_context: bool,
    /// No skills but those that the persona names.
    pub without_skills: bool,
}

impl AgentSpec {
    /// Switches to a model as written, with the thinking level that its name may end in.
    pub fn use_model(&mut self, written: &str) {
        let (model, thinking) = split_model(written);
        self.model = Some(model.to_owned());
        self.thinking = thinking.or(self.thinking);
    }
}

/// The agent program, with the arguments that the user's settings add.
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
    Copilot {
        args: Vec<String>,
    },
    Opencode {
        args: Vec<String>,
    },
    Gemini {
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
            Self::Copilot { .. } => "copilot",
            Self::Opencode { .. } => "opencode",
            Self::Gemini { .. } => "gemini",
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
    fn arguments_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Argv(items) => items.iter_mut().collect(),
            Self::Shell(_) => Vec::new(),
        }
    }

    fn texts_mut(&mut self) -> Vec<&mut String> {
        match self {
            Self::Argv(items) => items.iter_mut().collect(),
            Self::Shell(line) => vec![line],
        }
    }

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
            Self::Argv(items) => {
                let words: Vec<_> = items.iter().map(|item| text::shell_word(item)).collect();
                out.write_str(&words.join(" "))
            }
            Self::Shell(line) => out.write_str(line),
        }
    }
}

/// A command that must exit with 0 for completed work to count.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gate {
    pub command: CommandLine,
    pub name: Option<String>,
    pub timeout: Millis,
    /// Its standard output is JSON, which becomes the task's `data`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gives_data: bool,
    /// What that JSON must match.
    pub schema: Option<serde_json::Value>,
    /// Relative to the task's folder.
    pub cwd: Option<PathBuf>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
    /// Its failure is noted, and fails nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_failure: bool,
}

impl Gate {
    pub const DEFAULT_TIMEOUT: Millis = Millis::seconds(30 * 60);

    pub fn of(command: CommandLine) -> Self {
        Self {
            command,
            name: None,
            timeout: Self::DEFAULT_TIMEOUT,
            gives_data: false,
            schema: None,
            cwd: None,
            env: BTreeMap::new(),
            allow_failure: false,
        }
    }

    /// Its name, or else its command.
    pub fn title(&self) -> String {
        self.name
            .clone()
            .unwrap_or_else(|| self.command.to_string())
    }

    /// The folder in which it runs, for a task that works in `task_folder`.
    pub fn folder_in(&self, task_folder: &Path) -> PathBuf {
        match &self.cwd {
            Some(own) => task_folder.join(own),
            None => task_folder.to_owned(),
        }
    }
}

/// A checkout of a task's own, on a branch of its own. Other tasks may share it.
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
    /// The paths that are linked to the checkout's own.
    #[serde(default)]
    pub links: Vec<PathBuf>,
    /// The user did not ask for it, so it leaves no branch if nothing changes in it.
    #[serde(default)]
    pub automatic: bool,
    /// The ref of the snapshot of the checkout that it starts from, in place of `base`.
    #[serde(default)]
    pub snapshot: Option<String>,
    /// The tasks whose work it starts from, in place of `base` and `snapshot`.
    #[serde(default)]
    pub starts_from: Vec<String>,
    /// Nothing in it is work, so it goes with its branch whatever it holds.
    #[serde(default)]
    pub scratch: bool,
    /// Its attempts borrow the folder of their slot, which serves one branch after another. `path` is then used only
    /// by `open`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub borrows_folder: bool,
}

impl Worktree {
    /// The last part of its branch's name.
    pub fn leaf(&self) -> &str {
        self.branch.rsplit('/').next().unwrap_or_default()
    }

    /// The folder that is named after its branch, whichever one `path` names now.
    pub fn own_folder(&self) -> PathBuf {
        self.path.with_file_name(self.leaf())
    }
}

/// The flags of `run` that give a default to every task of a file or a script.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DefaultFlags {
    pub worktree: bool,
    pub read_only: bool,
    #[serde(default)]
    pub sandbox: bool,
    pub agent: Option<String>,
    pub runner: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<String>,
}

/// Splits a thinking level off a model's name: `gpt:high`. Any other suffix, as in `llama:8b`, is part of the name.
pub fn split_model(written: &str) -> (&str, Option<Thinking>) {
    let written = written.trim();
    if let Some((name, suffix)) = written.rsplit_once(':')
        && let Some(level) = Thinking::from_word(suffix)
    {
        return (name, Some(level));
    }
    (written, None)
}
