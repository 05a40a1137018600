//! Turns a batch of tasks as written into specs that depend on nothing else.

mod agent;
mod checks;
mod fan_out;
mod guards;
mod isolation;
mod machines;
mod memory;
mod names;
mod needs;
mod pi;
mod places;
mod resolved_tasks;
mod resources;
mod sandbox;
mod tools;
mod worktrees;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use itertools::Itertools;

pub use self::isolation::Isolation;
pub use self::places::{can_be_file, without_symlinks};
use self::resolved_tasks::ResolvedTasks;
pub use self::worktrees::plain_worktree;
use super::fields::{At, Names, Reader, value};
use super::graph;
use super::persona::{Persona, Personas};
use super::pi_setup::PiSetup;
use super::settings::Settings;
use super::task_file::{TaskFields, WorktreeChoice};
use crate::model::error::Problem;
use crate::model::guards::GuardSources;
use crate::model::id::Id;
use crate::model::limits;
use crate::model::run::{Ceilings, Parent};
use crate::model::spec::{Access, CommandLine, TaskSpec, Work};
use crate::model::template::Args;
use crate::model::text::{did_you_mean, quoted};
use crate::mux::SavedMachine;

/// Everything outside a batch that its tasks depend on.
pub struct Resolver<'a> {
    pub project: &'a Path,
    /// Where the command was typed.
    pub cwd: &'a Path,
    /// What `promptFile` is relative to.
    pub file_folder: &'a Path,
    pub run_id: &'a Id,
    pub settings: &'a Settings,
    pub personas: &'a Personas,
    pub ceilings: &'a Ceilings,
    pub model_flag: Option<&'a str>,
    pub parent: &'a Parent,
    /// The values for `{{args.KEY}}`; `None` where placeholders are plain text.
    pub args: Option<&'a Args>,
    /// The run's tasks from earlier batches.
    pub earlier: &'a [TaskSpec],
}

/// The resolved tasks, and what the user should be told of them.
pub struct Batch {
    pub specs: Vec<TaskSpec>,
    pub notices: Vec<String>,
}

/// A task on its way to a spec.
#[derive(Clone)]
struct TaskDraft {
    fields: TaskFields,
    name: String,
    /// The name of the task as written, if this is one of its items or variants.
    group: Option<String>,
    line: usize,
    /// The folder that it works in, before any worktree takes its place.
    cwd: PathBuf,
    guard_sources: GuardSources,
}

impl TaskDraft {
    /// A copy for the item or variant called `name`.
    fn for_member(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            group: Some(self.name.clone()),
            ..self.clone()
        }
    }
}

/// What resolving finds out besides the specs.
struct Findings<'a> {
    reader: &'a mut Reader,
    /// The first lines of the tasks in which the reader found a problem before resolving began.
    misread: HashSet<usize>,
    notices: Vec<String>,
    /// Pi's set-up, by the user's folder and the task's.
    pi_setups: HashMap<(PathBuf, PathBuf), Rc<PiSetup>>,
    /// Herdr is asked for these at most once.
    saved_machines: Rc<OnceCell<Vec<SavedMachine>>>,
}

impl Findings<'_> {
    fn problem(
        &mut self,
        draft: &TaskDraft,
        line: usize,
        message: impl std::fmt::Display,
    ) -> &mut Problem {
        let name = quoted(draft.group.as_ref().unwrap_or(&draft.name));
        self.reader.problem(line, format!("task {name} {message}"))
    }

    fn notice(&mut self, text: String) {
        if !self.notices.contains(&text) {
            self.notices.push(text);
        }
    }
}

impl Resolver<'_> {
    /// The specs are sound only if `reader` has no problems afterwards.
    pub fn batch(
        &self,
        tasks: Vec<At<TaskFields>>,
        defaults: &TaskFields,
        isolation: Isolation,
        reader: &mut Reader,
    ) -> Batch {
        let mut findings = Findings {
            misread: lines_of_misread_tasks(&tasks, reader),
            reader,
            notices: Vec::new(),
            pi_setups: HashMap::new(),
            saved_machines: Rc::default(),
        };
        let mut specs = fan_out::missing_group_tasks(self.earlier);
        let mut earlier = Cow::Borrowed(self.earlier);
        if !specs.is_empty() {
            earlier.to_mut().extend(specs.iter().cloned());
        }
        let resolver = Resolver {
            earlier: &earlier,
            ..*self
        };
        let resolved = resolver.resolve_all(tasks, defaults, isolation, &mut findings);
        specs.extend(resolved.specs);
        fan_out::drop_unused_group_tasks(&mut specs, self.earlier);
        if self.earlier.len() + specs.len() > limits::TASKS
            && let Some(last) = resolved.drafts.last()
        {
            resolved_tasks::report_too_many(last, &mut findings);
        }
        // What is wrong with a group is wrong with each of its members, and is said once.
        let problems = std::mem::take(&mut findings.reader.problems).into_iter();
        findings.reader.problems = problems.unique_by(Problem::to_string).collect();
        Batch {
            specs,
            notices: findings.notices,
        }
    }

    fn resolve_all(
        &self,
        tasks: Vec<At<TaskFields>>,
        defaults: &TaskFields,
        isolation: Isolation,
        findings: &mut Findings<'_>,
    ) -> ResolvedTasks {
        let written = names::name_tasks(tasks, self.earlier, findings);
        let mut resolved = ResolvedTasks::new(&written, self.earlier);
        for draft in written {
            self.fan_out(draft, defaults, &mut resolved, findings);
            if resolved.is_over_limit {
                return ResolvedTasks::new(&[], &[]);
            }
        }

        let ResolvedTasks { drafts, specs, .. } = &mut resolved;
        let mut known: HashSet<&str> = drafts.iter().map(|draft| draft.name.as_str()).collect();
        known.extend(self.earlier.iter().map(|spec| spec.name.as_str()));
        for (draft, spec) in drafts.iter().zip(specs.iter_mut()) {
            spec.needs = self.needs(draft, spec, &known, findings);
        }
        match graph::order(specs) {
            Ok(order) => {
                let isolated = isolation.tasks(drafts, specs, &order, findings);
                self.place_in_worktrees(drafts, specs, &order, &isolated, findings);
            }
            Err(cycle) => report_cycle(&cycle, drafts, findings.reader),
        }
        self.check_claims_on_outputs(drafts, specs, findings);
        self.check_quoted_fields(drafts, specs, findings);
        resolved
    }

    /// Completes `draft` from its defaults and its persona. The spec has no needs and no worktree yet.
    fn resolve_one(
        &self,
        draft: &mut TaskDraft,
        defaults: &TaskFields,
        findings: &mut Findings<'_>,
    ) -> TaskSpec {
        let persona = self.persona(draft, defaults, findings);
        if let Some(persona) = persona {
            add_persona_defaults(draft, defaults, persona);
        }
        draft.fields = std::mem::take(&mut draft.fields).with_defaults(defaults);
        draft.guard_sources = sandbox::guard_sources(&draft.fields, defaults, persona);
        if let Some(persona) = persona {
            let guards = std::mem::take(&mut draft.fields.guards);
            draft.fields.guards = guards.over(&persona.extras.guards, false);
        }
        draft.cwd = self.folder(draft, findings);
        check_work_fields(draft, findings);
        let mut spec = self.spec(draft, defaults, persona, findings);
        self.add_checks(draft, &mut spec, findings);
        spec
    }

    fn spec(
        &self,
        draft: &TaskDraft,
        defaults: &TaskFields,
        persona: Option<&Persona>,
        findings: &mut Findings<'_>,
    ) -> TaskSpec {
        let fields = &draft.fields;
        let access = value(&fields.access)
            .or(persona.map(|persona| persona.access))
            .unwrap_or(Access::Read);
        if access > self.ceilings.max_access {
            findings
                .problem(draft, draft.line, "would write, but maxAccess is \"read\"")
                .hint("give it \"access\": \"read\", or a read persona");
        }
        let work = match (value(&fields.command), persona) {
            (Some(command), _) => {
                for (field, line) in fields.agent_fields() {
                    findings
                        .problem(
                            draft,
                            line,
                            format_args!("is a command, so {} does not apply", quoted(field)),
                        )
                        .hint("remove that field");
                }
                Work::Command(command)
            }
            (None, Some(persona)) => Work::Agent(Box::new(
                self.agent(draft, defaults, persona, access, findings),
            )),
            (None, None) => Work::Command(CommandLine::Argv(Vec::new())),
        };
        check_values(draft, findings);
        TaskSpec {
            name: draft.name.clone(),
            label: value(&fields.label),
            phase: value(&fields.phase),
            guards: self.guards(draft, &work, findings),
            work,
            access,
            declares_access: fields.access.is_some(),
            port_marker: None,
            checkout: self.checkout_of(&draft.cwd),
            cwd: draft.cwd.clone(),
            env: value(&fields.env).unwrap_or_default(),
            templated: self.args.is_some(),
            timeout: value(&fields.timeout).or(persona.and_then(|persona| persona.timeout)),
            ask_timeout: value(&fields.ask_timeout),
            retries: value(&fields.retries).unwrap_or(0),
            needs: Vec::new(),
            output_schema: value(&fields.output_schema),
            output: self.output(draft, findings),
            default_output: persona.and_then(|persona| self.default_output(draft, persona)),
            output_mode: value(&fields.output_mode)
                .or(persona.and_then(|persona| persona.extras.output_mode)),
            gate: value(&fields.gate),
            worktree: None,
            machines: self.machines(draft, findings),
            fan_out: None,
            member: None,
        }
    }

    /// The persona of an agent's task. `None` for a command, and after a problem.
    fn persona(
        &self,
        draft: &TaskDraft,
        defaults: &TaskFields,
        findings: &mut Findings<'_>,
    ) -> Option<&Persona> {
        if draft.fields.command.is_some() {
            return None;
        }
        let written = draft.fields.agent.as_ref().or(defaults.agent.as_ref());
        let name = written.map_or("worker", |at| at.value.trim());
        let line = written.map_or(draft.line, |at| at.line);
        let persona = match self.personas.matching(name).as_slice() {
            [Ok(persona)] => Some(persona),
            [Err(broken)] => {
                findings.reader.problems.extend(broken.problems.clone());
                None
            }
            [] => {
                let guess = did_you_mean(name, self.personas.0.keys().map(String::as_str));
                findings
                    .problem(
                        draft,
                        line,
                        format!("names the unknown agent {}", quoted(name)),
                    )
                    .hint(format!("{guess}`herdr-subagents agents` lists them all"));
                None
            }
            several => {
                let owners = several.iter().copied().flatten().map(|it| &it.name);
                let message = format!("names {}, an alias of several agents", quoted(name));
                findings
                    .problem(draft, line, message)
                    .hint(format!("choose one of: {}", itertools::join(owners, ", ")));
                None
            }
        };
        let name = persona.map_or(name, |persona| &persona.name);
        if let Some(allowed) = &self.ceilings.allowed_agents
            && !allowed.iter().any(|allowed| allowed == name)
        {
            let name = quoted(name);
            let message = format!("names the agent {name}, which allowedAgents does not allow");
            findings
                .problem(draft, line, message)
                .hint(format!("allowed here: {}", allowed.join(", ")));
        }
        persona
    }

    fn check_claims_on_outputs(
        &self,
        drafts: &[TaskDraft],
        specs: &[TaskSpec],
        findings: &mut Findings<'_>,
    ) {
        let mut claims: HashMap<&PathBuf, &str> = HashMap::new();
        for spec in self.earlier {
            if let Some(path) = &spec.output {
                claims.insert(path, &spec.name);
            }
        }
        for (draft, spec) in drafts.iter().zip(specs) {
            if let (Some(path), Some(field)) = (&spec.output, &draft.fields.output)
                && let Some(rival) = claims.insert(path, &spec.name)
            {
                let message = format!(
                    "and task {} both write their output to {}",
                    quoted(rival),
                    path.display()
                );
                findings
                    .problem(draft, field.line, message)
                    .hint("give each its own path");
            }
        }
    }
}

/// Gives a task the fields that its persona asks for, unless it or the file's defaults have them.
fn add_persona_defaults(draft: &mut TaskDraft, defaults: &TaskFields, persona: &Persona) {
    let line = draft.line;
    let fields = &mut draft.fields;
    if persona.extras.wants_worktree && defaults.worktree.is_none() {
        let value = WorktreeChoice::Own;
        fields.worktree.get_or_insert(At { value, line });
    }
    if !persona.extras.machines.is_empty() && defaults.machine.is_none() {
        let value = Names(persona.extras.machines.clone());
        fields.machine.get_or_insert(At { value, line });
    }
    if defaults.output_schema.is_none()
        && let Some(value) = persona.extras.output_schema.clone()
    {
        fields.output_schema.get_or_insert(At { value, line });
    }
}

/// A task needs exactly one of a prompt, a prompt file and a command.
fn check_work_fields(draft: &TaskDraft, findings: &mut Findings<'_>) {
    let was_misread = findings.misread.contains(&draft.line);
    let given: Vec<_> = draft.fields.work_fields().collect();
    match given[..] {
        // A misspelt or mistyped field has been reported already, and is the likelier cause.
        [] if !was_misread => findings
            .problem(draft, draft.line, "has nothing to do")
            .hint("give it one of prompt, promptFile and command"),
        [(first, _), (second, line), ..] => findings
            .problem(draft, line, format_args!("has both {first} and {second}"))
            .hint("keep one of them"),
        _ => {}
    }
}

/// The first lines of the tasks in which the reader has already found a problem.
fn lines_of_misread_tasks(tasks: &[At<TaskFields>], reader: &Reader) -> HashSet<usize> {
    // A task's lines run up to the next task's first.
    let starts: BTreeSet<usize> = tasks.iter().map(|task| task.line).collect();
    let lines = reader.problems.iter().filter_map(|problem| problem.line);
    lines
        .filter_map(|line| starts.range(..=line).next_back().copied())
        .collect()
}

fn report_cycle(cycle: &[usize], drafts: &[TaskDraft], reader: &mut Reader) {
    let names = cycle
        .iter()
        .chain(cycle.first())
        .map(|index| quoted(&drafts[*index].name));
    let message = format!(
        "tasks need each other in a cycle: {}",
        itertools::join(names, " -> ")
    );
    let line = cycle.first().map_or(1, |first| drafts[*first].line);
    reader
        .problem(line, message)
        .hint("remove one of these needs");
}

fn check_values(draft: &TaskDraft, findings: &mut Findings<'_>) {
    let fields = &draft.fields;
    if let Some(env) = &fields.env {
        for (name, text) in &env.value {
            if name.is_empty() || name.contains(['=', '\0']) || text.contains('\0') {
                let message = format!("has the impossible environment variable {}", quoted(name));
                findings.problem(draft, env.line, message);
            }
        }
    }
    if let Some(timeout) = &fields.timeout
        && timeout.value.is_zero()
    {
        findings
            .problem(draft, timeout.line, "has a timeout of zero")
            .hint("leave it out for no limit");
    }
    if let Some(schema) = &fields.output_schema
        && let Err(fault) = jsonschema::validator_for(&schema.value)
    {
        findings.problem(
            draft,
            schema.line,
            format_args!("has an invalid outputSchema: {fault}"),
        );
    }
}
