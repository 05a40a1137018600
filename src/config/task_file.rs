//! The shape of a task file.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use super::document::{Node, Value};
use super::fan_out::{ForEach, Variants};
use super::fields::{At, FromNode, Names, OrFalse, Reader, fields, parse_flag, same_key, value};
use super::guards::GuardFields;
use crate::model::spec::{Access, CommandLine, DefaultFlags, Gate, OutputMode, Thinking};
use crate::model::text::quoted;
use crate::model::time::Millis;
use crate::model::words::words;

words! {
    ContextChoice { Fresh = "fresh", Fork = "fork" }
}

fields! {
    TaskFile {
        /// Names the run and its tab.
        label: String = "label",
        /// How many tasks run at once.
        concurrency: NonZeroUsize = "concurrency",
        /// Fields for every task that they apply to.
        defaults: TaskFields = "defaults",
        /// Once spent, nothing new starts.
        budget: BudgetFields = "budget",
        /// The only commands that its tasks and gates may run, whatever the arguments.
        commands: Vec<CommandLine> = "commands",
        /// They start in this order, as slots free up.
        tasks: Vec<At<TaskFields>> = "tasks",
    }
}

fields! {
    BudgetFields {
        /// Input and output together.
        tokens: u64 = "tokens",
        /// In US dollars.
        cost: f64 = "cost",
    }
}

fields! {
    TaskFields {
        /// Unique in the run; made from the prompt or command when absent.
        name: String = "name" | "key" | "id",
        /// What the agent is asked to do.
        prompt: String = "prompt" | "task",
        /// A file that holds the prompt, relative to the task file.
        prompt_file: String = "promptFile",
        /// An argv array or a `sh -c` line to run in place of an agent.
        command: CommandLine = "command",
        /// The persona; `worker` by default.
        agent: String = "agent",
        /// The agent program; `pi` by default.
        runner: String = "runner",
        /// The model, which may end in a thinking level such as `:high`.
        model: String = "model",
        /// How hard the model thinks.
        thinking: Thinking = "thinking",
        /// Tried in order after a provider error.
        fallback_models: Names = "fallbackModels",
        /// `fork` starts from the conversation of the parent Pi.
        context: ContextChoice = "context",
        /// The only skills that the agent gets, by name or path, in place of its persona's; `false` for none.
        skills: OrFalse<Names> = "skills" | "skill",
        /// Files for the agent to read before it starts, in place of its persona's; `false` for none.
        reads: OrFalse<Names> = "reads",
        /// Shown in place of the name.
        label: String = "label",
        /// Groups tasks in views.
        phase: String = "phase",
        /// The folder to work in, relative to where the command was typed.
        cwd: String = "cwd",
        /// Extra environment variables. They are stored in the run's records.
        env: BTreeMap<String, String> = "env",
        /// A writer never overlaps another task in its checkout.
        access: Access = "access",
        /// The longest that one attempt may work.
        timeout: Millis = "timeout",
        /// After this long with no answer, the agent decides for itself.
        ask_timeout: Millis = "askTimeout",
        /// Further attempts after a failure that the task did not itself report.
        retries: u32 = "retries",
        /// Tasks that must complete first.
        needs: Vec<String> = "needs" | "dependsOn",
        /// A JSON Schema that the report's `data` must match.
        output_schema: serde_json::Value = "outputSchema",
        /// A file that also receives the result.
        output: OrFalse<String> = "output",
        /// With `file-only`, whoever asks for a completed result is told where it is saved, and not its text.
        output_mode: OutputMode = "outputMode",
        /// A command that must pass after a completed report.
        gate: Gate = "gate",
        /// `true` for a checkout and branch of its own, the name of the task whose worktree to use, or a list of tasks whose work to start from.
        worktree: WorktreeChoice = "worktree",
        /// Where its worktree branches from; HEAD by default.
        base_ref: String = "baseRef",
        /// Where it runs: a machine of your settings, `local`, `any`, or a list of which the one with most free slots is taken.
        machine: Names = "machine",
        /// Makes one task for each item of a list, a glob or `{{tasks.NAME.data.PATH}}`. Each may use `{{item}}` and `{{index}}`.
        for_each: ForEach = "forEach",
        /// Makes rival tries, each in its own worktree: their number, or the fields that each one changes.
        variants: Variants = "variants",
    }
    ..guards: GuardFields
}

impl TaskFile {
    /// Reads any of the three forms: an object with `tasks`, a bare array, or one bare task.
    pub fn from_document(node: &Node, reader: &mut Reader) -> Self {
        let members = node.members();
        let find = |key: &str| members.iter().find(|member| same_key(&member.key, key));
        let has = |key: &str| find(key).is_some();
        let has_task_list =
            find("task").is_some_and(|member| matches!(member.node.value, Value::List(_)));
        let is_one_task = !has("tasks")
            && !has_task_list
            && ["prompt", "task", "promptFile", "command", "name", "agent"]
                .into_iter()
                .any(has);
        let file = match &node.value {
            Value::Map(_) if !is_one_task => Self::read(node, "the file", reader),
            Value::Map(_) | Value::List(_) => {
                let tasks = Vec::read(node, "tasks", reader).map(|value| At {
                    value,
                    line: node.line,
                });
                Some(Self {
                    tasks,
                    ..Self::default()
                })
            }
            Value::Null => None,
            _ => reader.wrong_type(
                node,
                "the file",
                "a task, a list of tasks, or an object with \"tasks\"",
            ),
        };
        let file = file.unwrap_or_default();
        let has_tasks = file.tasks.as_ref().is_some_and(|it| !it.value.is_empty());
        if !has_tasks && reader.problems.is_empty() {
            reader
                .problem(node.line, "there are no tasks")
                .hint(r#"write {"tasks": [{"prompt": "…"}]}"#);
        }
        file
    }
}

impl TaskFields {
    /// The fields that only an agent has a use for, with the lines of those that are set.
    pub fn agent_fields(&self) -> impl Iterator<Item = (&'static str, usize)> {
        given([
            ("agent", line(&self.agent)),
            ("runner", line(&self.runner)),
            ("model", line(&self.model)),
            ("thinking", line(&self.thinking)),
            ("fallbackModels", line(&self.fallback_models)),
            ("context", line(&self.context)),
            ("skills", line(&self.skills)),
            ("reads", line(&self.reads)),
        ])
    }

    /// Its `output`, unless that is `false`.
    pub fn output_file(&self) -> Option<At<String>> {
        let At { value, line } = self.output.clone()?;
        Some(At {
            value: value.0?,
            line,
        })
    }

    /// The fields that say what a task does, with the lines of those that are set.
    pub fn work_fields(&self) -> impl Iterator<Item = (&'static str, usize)> {
        given([
            ("prompt", line(&self.prompt)),
            ("promptFile", line(&self.prompt_file)),
            ("command", line(&self.command)),
        ])
    }

    /// The fields that make several tasks of one, with the lines of those that are set.
    pub fn fan_out_fields(&self) -> impl Iterator<Item = (&'static str, usize)> {
        given([
            ("forEach", line(&self.for_each)),
            ("variants", line(&self.variants)),
        ])
    }

    /// The fields of one variant: these, and those of its `task` in the gaps.
    pub fn overriding(self, task: &Self) -> Self {
        let has_own_work = self.work_fields().next().is_some();
        let mut fields = self.with_defaults(task);
        // These are the fields that `with_defaults` does not always pass on.
        fields.base_ref = fields.base_ref.or_else(|| task.base_ref.clone());
        if fields.command.is_none() {
            fields.model = fields.model.or_else(|| task.model.clone());
            fields.thinking = fields.thinking.or_else(|| task.thinking.clone());
        }
        if !has_own_work {
            fields.prompt.clone_from(&task.prompt);
            fields.prompt_file.clone_from(&task.prompt_file);
            fields.command.clone_from(&task.command);
        }
        fields.name.clone_from(&task.name);
        fields
    }

    /// Refuses the fields that cannot be the same for every task.
    pub fn check_as_defaults(&self, reader: &mut Reader) {
        let output = self.output_file().map(|file| file.line);
        let unique = given([("name", line(&self.name)), ("output", output)]);
        for (field, line) in self
            .work_fields()
            .chain(unique)
            .chain(self.fan_out_fields())
        {
            reader
                .problem(line, format!("{} cannot be a default", quoted(field)))
                .hint("give it to each task");
        }
    }

    /// These defaults, with the flags of `run` laid over them.
    pub fn with_flags(mut self, flags: &DefaultFlags) -> Self {
        fn flag<T>(value: T) -> Option<At<T>> {
            Some(At { value, line: 1 })
        }
        if flags.worktree {
            self.worktree = flag(WorktreeChoice::ByFlag);
        }
        if flags.read_only {
            self.access = flag(Access::Read);
        }
        if flags.sandbox {
            self.guards.sandbox = flag(true);
        }
        if let Some(agent) = &flags.agent {
            self.agent = flag(agent.clone());
        }
        if let Some(runner) = &flags.runner {
            self.runner = flag(runner.clone());
        }
        if !flags.machines.is_empty() {
            self.machine = flag(Names(flags.machines.clone()));
        }
        self
    }

    /// Fills the gaps from `defaults`. Every field is named here, so a new one cannot be accepted as
    /// a default and then forgotten.
    pub fn with_defaults(self, defaults: &Self) -> Self {
        fn or<T: Clone>(own: Option<T>, default: &Option<T>) -> Option<T> {
            own.or_else(|| default.clone())
        }
        let none = Self::default();
        let for_agents = if self.command.is_none() {
            defaults
        } else {
            &none
        };
        // Only `false` can be the same for every task.
        let no_output = defaults.output.clone().filter(|it| it.value.0.is_none());
        let worktree = or(self.worktree, &defaults.worktree);
        let for_own_worktree = if value(&worktree).is_some_and(|choice| choice.takes_base_ref()) {
            defaults
        } else {
            &none
        };
        Self {
            label: or(self.label, &defaults.label),
            phase: or(self.phase, &defaults.phase),
            cwd: or(self.cwd, &defaults.cwd),
            access: or(self.access, &defaults.access),
            timeout: or(self.timeout, &defaults.timeout),
            ask_timeout: or(self.ask_timeout, &defaults.ask_timeout),
            retries: or(self.retries, &defaults.retries),
            gate: or(self.gate, &defaults.gate),
            machine: or(self.machine, &defaults.machine),
            agent: or(self.agent, &for_agents.agent),
            runner: or(self.runner, &for_agents.runner),
            fallback_models: or(self.fallback_models, &for_agents.fallback_models),
            context: or(self.context, &for_agents.context),
            skills: or(self.skills, &for_agents.skills),
            reads: or(self.reads, &for_agents.reads),
            output: or(self.output, &no_output),
            output_mode: or(self.output_mode, &defaults.output_mode),
            output_schema: or(self.output_schema, &for_agents.output_schema),
            base_ref: or(self.base_ref, &for_own_worktree.base_ref),
            worktree,
            guards: self.guards.over(&defaults.guards, self.command.is_some()),
            needs: self
                .needs
                .or_else(|| defaults.needs_other_than(value(&self.name))),
            env: merge_env(self.env, &defaults.env),
            // The resolver applies these defaults itself, since `--model` ranks between the two.
            model: self.model,
            thinking: self.thinking,
            // `check_as_defaults` refuses these as defaults.
            name: self.name,
            prompt: self.prompt,
            prompt_file: self.prompt_file,
            command: self.command,
            for_each: self.for_each,
            variants: self.variants,
        }
    }

    /// A task that the defaults make every task need does not need itself.
    fn needs_other_than(&self, name: Option<String>) -> Option<At<Vec<String>>> {
        let mut needs = self.needs.clone()?;
        needs.value.retain(|need| Some(need) != name.as_ref());
        Some(needs)
    }
}

type Env = At<BTreeMap<String, String>>;

fn merge_env(own: Option<Env>, defaults: &Option<Env>) -> Option<Env> {
    let Some(mut merged) = defaults.clone() else {
        return own;
    };
    merged.value.extend(value(&own).unwrap_or_default());
    Some(merged)
}

fn line<T>(field: &Option<At<T>>) -> Option<usize> {
    field.as_ref().map(|at| at.line)
}

fn given<const N: usize>(
    fields: [(&'static str, Option<usize>); N],
) -> impl Iterator<Item = (&'static str, usize)> {
    fields
        .into_iter()
        .filter_map(|(name, line)| Some((name, line?)))
}

/// What a task says of its worktree.
#[derive(Debug, Clone, PartialEq)]
pub enum WorktreeChoice {
    /// It stays in the checkout, and is refused where it would overlap another task there.
    No,
    Own,
    /// One of its own by `--worktree`, which starts from the work of the tasks that it needs.
    ByFlag,
    /// That of the named task.
    Of(String),
    /// One of its own, which starts from the work of the named tasks.
    StartingFrom(Vec<String>),
}

impl WorktreeChoice {
    pub fn takes_base_ref(&self) -> bool {
        matches!(self, Self::Own | Self::ByFlag)
    }

    /// The tasks that it names, which are then needed.
    pub fn named_tasks(&self) -> &[String] {
        match self {
            Self::No | Self::Own | Self::ByFlag => &[],
            Self::Of(owner) => std::slice::from_ref(owner),
            Self::StartingFrom(names) => names,
        }
    }
}

impl FromNode for WorktreeChoice {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        if matches!(&node.value, Value::List(items) if !items.is_empty()) {
            let names = Vec::<String>::read(node, field, reader)?;
            let trimmed = names.iter().map(|name| name.trim().to_owned());
            return Some(Self::StartingFrom(trimmed.collect()));
        }
        let Some(text) = node.scalar() else {
            return reader.wrong_type(
                node,
                field,
                "true, false, a task's name or a list of at least one name",
            );
        };
        Some(match parse_flag(text) {
            Some(true) => Self::Own,
            Some(false) => Self::No,
            None => Self::Of(text.trim().into()),
        })
    }

    fn schema() -> serde_json::Value {
        serde_json::json!({ "type": ["boolean", "string", "array"], "items": { "type": "string" } })
    }
}
