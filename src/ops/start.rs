//! Plans a new run from a task file, and creates it.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use super::Context;
use super::launch::{self, NewRun, RunHandle};
use super::source::Content;
pub use super::source::Source;
use crate::attempt::child::Child;
use crate::config::persona::Personas;
use crate::config::pi_setup::PiSetup;
use crate::config::plan::{Concurrency, Plan, PlanFlags};
use crate::config::resolve::{Resolver, can_be_file, without_symlinks};
use crate::config::settings::Settings;
use crate::config::user_folder;
use crate::executor;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::pane::{Layout, MuxChoice};
use crate::model::run::{
    Ceilings, FORMAT_VERSION, FailOn, Parent, RunOptions, RunRecord, RunStatus, ScriptRecord,
    TaskFlags,
};
use crate::model::spec::{DefaultFlags, TaskSpec};
use crate::model::task::TaskRecord;
use crate::model::template::Args;
use crate::model::text::one_line;
use crate::model::time::{Millis, now};
use crate::model::usage::Budget;
use crate::script;
use crate::store::Missions;
use crate::supervisor::inherit::NewTask;

/// A script says for itself what runs side by side, so one at a time would defeat it.
const SCRIPT_CONCURRENCY: usize = 4;

/// What a user may say about any run, new, resumed or linked. Each beats the file and the settings.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    pub concurrency: Option<NonZeroUsize>,
    pub label: Option<String>,
    pub model: Option<String>,
    pub mux: Option<MuxChoice>,
    pub layout: Option<Layout>,
    pub keep_panes: bool,
    pub fail_fast: bool,
    pub fail_on: Option<FailOn>,
    pub deadline: Option<Millis>,
    pub max_cost: Option<f64>,
    /// Each bound that it has replaces the run's.
    pub budget: Budget,
    pub wait_for_limits: Option<Millis>,
    pub unattended: bool,
    pub mission: Option<String>,
    /// Only a new run takes these.
    pub defaults: DefaultFlags,
    /// Whether a new run is landed once it has settled.
    pub lands: bool,
    /// The file that gets a new run's value or its error.
    pub output: Option<PathBuf>,
}

impl Overrides {
    /// Applies all but the model and the concurrency, which depend on the tasks.
    pub(super) fn apply(&self, run: &mut RunRecord) {
        if let Some(label) = &self.label {
            run.label = label.clone();
        }
        if let Some(mission) = &self.mission {
            run.mission = Some(mission.clone());
        }
        let options = &mut run.options;
        options.mux = self.mux.unwrap_or(options.mux);
        options.layout = self.layout.unwrap_or(options.layout);
        options.keep_panes |= self.keep_panes;
        options.fail_fast |= self.fail_fast;
        options.fail_on = self.fail_on.or(options.fail_on);
        options.unattended |= self.unattended;
        options.max_cost = self.max_cost.or(options.max_cost);
        options.budget.cost = self.budget.cost.or(options.budget.cost);
        options.budget.tokens = self.budget.tokens.or(options.budget.tokens);
        options.wait_for_limits = self.wait_for_limits.or(options.wait_for_limits);
        if let Some(deadline) = self.deadline {
            options.deadline = Some(deadline.after(now()));
        }
    }
}

/// All that a caller says about a new run.
pub struct StartRequest {
    pub source: Source,
    pub overrides: Overrides,
    pub args: Args,
    pub parent: Parent,
}

/// A run that is checked and resolved, and does not exist yet.
pub struct Planned {
    pub run: RunRecord,
    pub tasks: Vec<TaskSpec>,
    pub notices: Vec<String>,
    script: Option<String>,
    parent: Parent,
}

impl Planned {
    /// Checks the agents and keys that its script writes out. A real run leaves that to each call, since a script may
    /// never reach one, or catch its error.
    pub fn check_script(&self, context: &Context) -> Result<()> {
        let (Some(record), Some(text)) = (&self.run.script, &self.script) else {
            return Ok(());
        };
        let allowed = self.run.options.ceilings.allowed_agents.as_deref();
        script::check_literals(
            &record.name,
            text,
            &Personas::load_from(&context.project, &context.cwd),
            allowed,
        )
    }
}

/// Checks and resolves all that can be known before the run starts. It writes no record.
pub fn plan(context: &Context, request: StartRequest) -> Result<Planned> {
    let StartRequest {
        source,
        overrides,
        args,
        parent,
    } = request;
    let settings = Settings::load(context.project.root())?;
    let mut run = new_record(context, &settings)?;
    if let Some(name) = &overrides.mission {
        let missions = Missions::of(&context.project);
        missions.check_takes_runs(name)?;
        missions.check_has_budget(name)?;
    }
    if let Some(file) = &overrides.output {
        run.options.output = Some(output_file(&context.cwd.join(file))?);
    }
    if overrides.lands {
        run.options.land_on = Some(super::land::target_for_new_run(&context.cwd)?);
    }
    let folder = context.cwd.join(source.folder.unwrap_or_default());
    let concurrency = overrides.concurrency.map(Into::into);
    let mut script = None;
    let plan = match source.content {
        Content::Tasks {
            document,
            has_placeholders,
        } => {
            let resolver = Resolver {
                project: context.project.root(),
                cwd: &context.cwd,
                file_folder: &folder,
                run_id: &run.id,
                settings: &settings,
                personas: &Personas::load_from(&context.project, &context.cwd),
                ceilings: &run.options.ceilings,
                model_flag: overrides.model.as_deref(),
                args: has_placeholders.then_some(&args),
                parent: &parent,
                earlier: &[],
            };
            let flags = PlanFlags {
                concurrency,
                defaults: &overrides.defaults,
                lands: overrides.lands,
            };
            let plan = Plan::new(&source.name, &document, &resolver, &flags)?;
            if !source.is_saved {
                context.check_supplied(&plan.tasks)?;
            }
            plan
        }
        Content::Script { text, trusted } => {
            script::check_syntax(&source.name, &text)?;
            let commands = script::listed_commands(&source.name, &text)?;
            script = Some(text);
            run.script = Some(ScriptRecord {
                name: source.name,
                folder,
                trusted: trusted && (source.is_saved || !context.no_commands),
                commands,
                max_tasks: settings.max_tasks_per_script,
                model: overrides.model.clone(),
                defaults: overrides.defaults.clone(),
                parent: with_default_model(&parent, &context.cwd),
                fresh: false,
            });
            script_plan(&settings, concurrency)
        }
    };
    let may_make_branches =
        script.is_some() || plan.tasks.iter().any(|task| task.worktree.is_some());
    if overrides.lands && !may_make_branches {
        let message = "no task writes, so `--land` would have nothing to land";
        let hint = "give a command that changes files \"access\": \"write\"";
        return Err(Error::new(Code::Usage, message).hint(hint));
    }
    let first_task = plan.tasks.first().map(|task| one_line(task.title(), 60));
    run.label = plan
        .label
        .or(source.label)
        .or(first_task)
        .unwrap_or("script".into());
    set_concurrency(&mut run, plan.concurrency, &settings);
    run.options.budget = plan.budget;
    run.options.args = args;
    run.task_flags = TaskFlags {
        defaults: overrides.defaults.clone(),
        model: overrides.model.clone(),
    };
    overrides.apply(&mut run);
    for task in &plan.tasks {
        executor::check_cost_can_be_limited(&run, task)?;
    }
    Ok(Planned {
        run,
        tasks: plan.tasks,
        notices: settings.warning_lines().chain(plan.notices).collect(),
        script,
        parent,
    })
}

fn output_file(written: &Path) -> Result<PathBuf> {
    let path = without_symlinks(written);
    if !can_be_file(&path) || written.to_string_lossy().ends_with('/') {
        let message = format!("--output {} cannot be a file", written.display());
        return Err(Error::new(Code::Usage, message));
    }
    Ok(path)
}

/// A script's tasks are resolved as it goes. They get the model that is Pi's default now, whatever
/// the user makes it later.
fn with_default_model(parent: &Parent, cwd: &Path) -> Parent {
    let default = || PiSetup::load(&user_folder()?, cwd).default_model;
    let model = parent
        .model
        .clone()
        .or_else(|| Some(default()?.to_string()));
    Parent {
        model,
        ..parent.clone()
    }
}

/// A script's tasks come as it runs, so only its concurrency is planned.
fn script_plan(settings: &Settings, concurrency: Option<usize>) -> Plan {
    let requested = concurrency
        .or(settings.default_concurrency)
        .unwrap_or(SCRIPT_CONCURRENCY.min(settings.max_concurrency));
    let mut notices = Vec::new();
    let concurrency = Concurrency::within(settings, requested, &mut notices);
    Plan {
        label: None,
        concurrency,
        budget: Budget::default(),
        tasks: Vec::new(),
        notices,
    }
}

/// Writes the records of a planned run.
pub fn start(context: &Context, planned: Planned) -> Result<RunHandle> {
    let mut tasks = Vec::new();
    for (spec, order) in planned.tasks.into_iter().zip(1..) {
        tasks.push(NewTask {
            conversation: planned.parent.conversation_for(&spec),
            ..TaskRecord::new(&planned.run.id, order, spec).into()
        });
    }
    let new = NewRun {
        run: planned.run,
        tasks,
        script: planned.script,
        notices: planned.notices,
    };
    launch::create(context, new)
}

pub(super) fn set_concurrency(run: &mut RunRecord, concurrency: Concurrency, settings: &Settings) {
    run.requested_concurrency = concurrency.requested;
    run.slots = Some(concurrency.requested.min(settings.max_concurrency));
    run.effective_concurrency = concurrency.effective;
}

/// A run with no tasks yet, as the settings and the enclosing attempt would have it.
pub(super) fn new_record(context: &Context, settings: &Settings) -> Result<RunRecord> {
    let (depth, ceilings) = nesting(settings)?;
    Ok(RunRecord {
        format_version: FORMAT_VERSION,
        id: Id::random(),
        label: String::new(),
        status: RunStatus::Running,
        started_at: now(),
        completed_at: None,
        requested_concurrency: 1,
        slots: Some(1),
        effective_concurrency: 1,
        paused: false,
        provider_limits: Vec::new(),
        task_flags: TaskFlags::default(),
        task_count: 0,
        parent_run_id: None,
        mission: None,
        script: None,
        landing: None,
        value: None,
        error: None,
        options: RunOptions {
            cwd: context.cwd.clone(),
            mux: settings.mux,
            layout: settings.layout,
            launch: settings.launch,
            keep_panes: false,
            fail_fast: false,
            fail_on: None,
            prestart: settings.prestart,
            land_on: None,
            output: None,
            deadline: None,
            budget: Budget::default(),
            max_cost: None,
            wait_for_limits: None,
            unattended: Child::enclosing()?.is_some_and(|parent| parent.spec.unattended),
            args: Args::new(),
            timeouts: settings.timeouts,
            ceilings,
            depth,
        },
    })
}

/// How deep a run started from here would be, and its ceilings. A child can only narrow its parent's.
pub(super) fn nesting(settings: &Settings) -> Result<(u32, Ceilings)> {
    let mut depth = 1;
    let mut ceilings = settings.ceilings.clone();
    if let Some(parent) = Child::enclosing()? {
        let guards = &parent.spec.task.guards;
        if guards.sandbox.is_some() {
            return Err(
                Error::new(Code::Forbidden, "a task in a sandbox cannot start a run")
                    .hint("do the work in this task"),
            );
        }
        depth += parent.spec.depth;
        ceilings = ceilings.narrowed_by(&parent.spec.ceilings);
        ceilings.models = ceilings.models.narrowed_by(&guards.models);
    }
    let max_depth = ceilings.max_depth;
    if depth > max_depth {
        let message = format!("this run would be nested {depth} deep, and maxDepth is {max_depth}");
        let hint = "do the work in this task, or raise maxDepth in the settings before the outer run starts";
        return Err(Error::new(Code::Forbidden, message).hint(hint));
    }
    Ok((depth, ceilings))
}
