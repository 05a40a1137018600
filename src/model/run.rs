//! A run's record.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::error::{Code, Error, Result};
use super::guards::models::ModelLimits;
use super::id::Id;
use super::landing::LandingSpec;
use super::pane::{LaunchMode, Layout, MuxChoice};
use super::provider_limit::ProviderLimit;
use super::spec::{Access, AgentSpec, CommandLine, DefaultFlags, TaskSpec, Thinking};
use super::task::TaskStatus;
use super::template::Args;
use super::text::quoted;
use super::time::{Millis, Time};
use super::usage::Budget;
use super::words::words;

pub const FORMAT_VERSION: u64 = 1;

words! {
    RunStatus {
        Running = "running", Interrupted = "interrupted",
        Completed = "completed", Partial = "partial", Failed = "failed", Cancelled = "cancelled",
    }
}

impl RunStatus {
    pub fn is_settled(self) -> bool {
        !matches!(self, Self::Running | Self::Interrupted)
    }

    /// The status of a run whose tasks ended like this, unless it was cancelled or its script failed.
    pub fn of_tasks(mut statuses: impl Iterator<Item = TaskStatus> + Clone) -> Self {
        let is_completed = |status| status == TaskStatus::Completed;
        if statuses.clone().all(is_completed) {
            Self::Completed
        } else if statuses.any(is_completed) {
            Self::Partial
        } else {
            Self::Failed
        }
    }
}

/// A run's `run.json`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunRecord {
    pub format_version: u64,
    pub id: Id,
    pub label: String,
    /// Never `interrupted`: the run's lock tells that.
    pub status: RunStatus,
    pub started_at: Time,
    pub completed_at: Option<Time>,
    pub requested_concurrency: usize,
    /// As many of the requested as the settings allow. Read it through [`Self::slots`].
    #[serde(default)]
    pub slots: Option<usize>,
    /// As many of the slots as the tasks can fill, given that writers take turns in a checkout.
    pub effective_concurrency: usize,
    /// No task starts until `resume`.
    #[serde(default)]
    pub paused: bool,
    /// The limits that `--wait-for-limits` has met, until their providers answer again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub provider_limits: Vec<ProviderLimit>,
    #[serde(default)]
    pub task_flags: TaskFlags,
    /// Raising it admits a batch; task folders beyond it do not count.
    pub task_count: usize,
    pub parent_run_id: Option<Id>,
    pub mission: Option<String>,
    pub options: RunOptions,
    pub script: Option<ScriptRecord>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub landing: Option<LandingSpec>,
    /// What its script returned.
    pub value: Option<serde_json::Value>,
    /// Why its script failed.
    pub error: Option<String>,
}

impl RunRecord {
    /// How many tasks may run at once on this machine.
    pub fn slots(&self) -> usize {
        self.slots.unwrap_or(self.effective_concurrency).max(1)
    }

    /// How many tasks may run at once on all machines together.
    pub fn total_slots(&self) -> usize {
        self.requested_concurrency.max(self.slots())
    }

    /// Whether its tasks come from a driver as it goes: a script, or a landing.
    pub fn is_driven(&self) -> bool {
        self.script.is_some() || self.landing.is_some()
    }
}

/// What the run's command line said of its tasks. Those that are added later get the same.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TaskFlags {
    pub defaults: DefaultFlags,
    pub model: Option<String>,
}

impl TaskFlags {
    /// The run's defaults, with those of a later command line on top.
    pub fn defaults_under(&self, later: &DefaultFlags) -> DefaultFlags {
        let own = &self.defaults;
        DefaultFlags {
            worktree: own.worktree || later.worktree,
            read_only: own.read_only || later.read_only,
            sandbox: own.sandbox || later.sandbox,
            agent: later.agent.clone().or_else(|| own.agent.clone()),
            runner: later.runner.clone().or_else(|| own.runner.clone()),
            machines: if later.machines.is_empty() {
                own.machines.clone()
            } else {
                later.machines.clone()
            },
        }
    }
}

/// How a script's tasks are to be resolved. Its source is kept beside the run's record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ScriptRecord {
    pub name: String,
    /// What `promptFile` is relative to.
    pub folder: PathBuf,
    /// The user chose it, so it may run commands.
    pub trusted: bool,
    /// The only commands that it may run, if it lists them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commands: Option<Vec<CommandLine>>,
    pub max_tasks: usize,
    #[serde(default)]
    pub defaults: DefaultFlags,
    pub model: Option<String>,
    pub parent: Parent,
    /// In a retry: failed tasks start new conversations.
    pub fresh: bool,
}

words! {
    /// What makes a command fail although its run has completed.
    FailOn { Blocked = "blocked" }
}

/// How a run is carried out, fixed from its flags, its file and the settings.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunOptions {
    /// Where the command was typed.
    pub cwd: PathBuf,
    pub mux: MuxChoice,
    pub layout: Layout,
    pub launch: LaunchMode,
    pub keep_panes: bool,
    pub fail_fast: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fail_on: Option<FailOn>,
    pub prestart: bool,
    /// The branch on which the run is landed once it has settled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub land_on: Option<String>,
    /// The file that gets the run's value or its error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<PathBuf>,
    pub deadline: Option<Time>,
    pub budget: Budget,
    /// The most that the run's tasks may cost together, in US dollars. Unlike `budget`, it stops live tasks too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub max_cost: Option<f64>,
    /// For how long a provider's rate or usage limit holds its tasks before they fail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wait_for_limits: Option<Millis>,
    /// Nobody is there, so nothing may wait for a person.
    #[serde(default)]
    pub unattended: bool,
    pub args: Args,
    #[serde(rename = "patience")]
    pub timeouts: Timeouts,
    pub ceilings: Ceilings,
    /// 1 for a run that no child started.
    pub depth: u32,
}

/// The Pi that started a run, when one did.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Parent {
    /// For Pi children that are given no other.
    pub model: Option<String>,
    /// Its conversation, for tasks that fork it.
    pub session: Option<PathBuf>,
}

impl Parent {
    /// The conversation that `task` starts from, if it forks.
    pub fn conversation_for(&self, task: &TaskSpec) -> Option<PathBuf> {
        if !task.agent()?.forks {
            return None;
        }
        self.session.clone()
    }
}

/// How long a child is given before we act.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Timeouts {
    pub launch: Millis,
    pub abort_grace: Millis,
    /// Zero turns the warning off.
    pub silence: Millis,
}

/// Bounds on every task of a run and of the runs nested in it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ceilings {
    pub allowed_agents: Option<Vec<String>>,
    pub max_access: Access,
    pub max_thinking: Thinking,
    pub max_depth: u32,
    #[serde(default, skip_serializing_if = "ModelLimits::is_empty")]
    pub models: ModelLimits,
}

impl Ceilings {
    /// For a task that was resolved earlier, perhaps under other ceilings.
    pub fn check(&self, task: &TaskSpec) -> Result<()> {
        let is_allowed = |agent: &AgentSpec| {
            self.allowed_agents
                .as_ref()
                .is_none_or(|allowed| allowed.contains(&agent.persona))
        };
        let setting = if task.access > self.max_access {
            "maxAccess"
        } else if !task.all_agents().all(is_allowed) {
            "allowedAgents"
        } else {
            return Ok(());
        };
        let message = format!(
            "task {} goes beyond the {setting} setting",
            quoted(&task.name)
        );
        Err(Error::new(Code::Forbidden, message))
    }

    /// Keeps an agent's thinking within bounds, and says whether a chosen level had to be lowered.
    pub fn bound_thinking(&self, agent: &mut AgentSpec) -> bool {
        let chosen = agent.thinking;
        if self.max_thinking < Thinking::Max {
            // Left to itself, the agent might think harder than allowed.
            agent.thinking = Some(chosen.unwrap_or(Thinking::Medium).min(self.max_thinking));
        }
        chosen > agent.thinking
    }

    /// The stricter of the two, bound by bound.
    pub fn narrowed_by(&self, other: &Self) -> Self {
        let allowed_agents = match (&self.allowed_agents, &other.allowed_agents) {
            (Some(ours), Some(theirs)) => {
                let mut both = ours.clone();
                both.retain(|name| theirs.contains(name));
                Some(both)
            }
            (Some(only), None) | (None, Some(only)) => Some(only.clone()),
            (None, None) => None,
        };
        Self {
            allowed_agents,
            max_access: self.max_access.min(other.max_access),
            max_thinking: self.max_thinking.min(other.max_thinking),
            max_depth: self.max_depth.min(other.max_depth),
            models: self.models.narrowed_by(&other.models),
        }
    }
}
