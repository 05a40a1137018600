//! Adds tasks to a run that has not ended.

use serde::Serialize;

use super::source::{Content, Source};
use super::{Context, request, start};
use crate::config::fields::{Reader, value};
use crate::config::persona::Personas;
use crate::config::resolve::{Batch, Isolation, Resolver};
use crate::config::settings::Settings;
use crate::config::task_file::TaskFile;
use crate::executor;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::request::{Addition, Request};
use crate::model::run::{Parent, RunRecord, RunStatus};
use crate::model::spec::{Access, DefaultFlags, TaskSpec};
use crate::model::task::TaskRecord;
use crate::model::template::Args;
use crate::model::text::quoted;
use crate::model::view::RunView;
use crate::process::lock::Lock;
use crate::store::Tracker;

/// All that a caller says about the tasks that it adds.
pub struct AddRequest {
    pub source: Source,
    /// These go on top of the flags that the run was started with.
    pub defaults: DefaultFlags,
    pub model: Option<String>,
    pub args: Args,
    pub parent: Parent,
}

impl AddRequest {
    /// The tasks of `source`, with no flags.
    pub fn of(source: Source) -> Self {
        Self {
            source,
            defaults: DefaultFlags::default(),
            model: None,
            args: Args::new(),
            parent: Parent::default(),
        }
    }
}

/// The run as it stands with its new tasks.
#[derive(Debug, Serialize)]
pub struct Added {
    /// The names of the new tasks.
    pub added: Vec<String>,
    #[serde(skip)]
    pub notices: Vec<String>,
    #[serde(flatten)]
    pub run: RunView,
}

/// Adds all of the tasks or none, and returns once they are on record.
pub fn add(context: &Context, run: &str, request: AddRequest) -> Result<Added> {
    let dir = context.project.find_run(run)?;
    check_takes_tasks(&dir.load()?)?;
    // Names and branches are chosen to differ from those that the run has, so callers take turns.
    let _turn = Lock::take(&dir.add_lock_path())?;
    let run = dir.load()?;
    let earlier = dir.load_tasks(&run)?;
    let Batch { specs, mut notices } = resolve(context, &run, &earlier, &request)?;
    context.check_supplied(&specs)?;
    executor::check_runnable(&run, specs.iter(), executor::IfOutOfReach::Refuse)?;
    notices.extend(notices_of_unmet_needs(&specs, &earlier));

    let added = specs.iter().map(|spec| spec.name.clone()).collect();
    let addition = Addition {
        id: Id::random(),
        // A task gets its place in the run when it is admitted.
        tasks: specs
            .into_iter()
            .map(|spec| TaskRecord::new(&run.id, 0, spec))
            .collect(),
        args: request.args,
        parent: request.parent,
    };
    request::submit(&dir, &Request::Add(Box::new(addition)))?;

    let run = Tracker::open(&dir)?.view;
    let id = run.summary.id.short();
    if run.summary.paused || run.summary.status == RunStatus::Interrupted {
        notices.push(format!(
            "nothing starts until `herdr-subagents resume {id}`"
        ));
    }
    Ok(Added {
        added,
        notices,
        run,
    })
}

fn check_takes_tasks(run: &RunRecord) -> Result<()> {
    request::check_not_ended(run)?;
    if !run.is_driven() {
        return Ok(());
    }
    let driver = if run.script.is_some() {
        "a script"
    } else {
        "a landing"
    };
    let id = run.id.short();
    let message = format!("run {id} is {driver}, which decides for itself what tasks it has");
    Err(Error::new(Code::Unsupported, message).hint("`run` starts the tasks beside it"))
}

fn resolve(
    context: &Context,
    run: &RunRecord,
    earlier: &[TaskRecord],
    request: &AddRequest,
) -> Result<Batch> {
    let source = &request.source;
    let Content::Tasks {
        document,
        has_placeholders,
    } = &source.content
    else {
        let message = format!("{} is a script, and only tasks can be added", source.name);
        return Err(Error::new(Code::Usage, message).hint("`run` starts a script"));
    };
    let settings = Settings::load(context.project.root())?;
    let (_, callers_ceilings) = start::nesting(&settings)?;
    let mut args = run.options.args.clone();
    args.extend(request.args.clone());
    let earlier_specs: Vec<TaskSpec> = earlier.iter().map(|task| task.spec.clone()).collect();
    let resolver = Resolver {
        project: context.project.root(),
        cwd: &context.cwd,
        file_folder: &context.cwd.join(source.folder.clone().unwrap_or_default()),
        run_id: &run.id,
        settings: &settings,
        personas: &Personas::load(&context.project),
        ceilings: &run.options.ceilings.narrowed_by(&callers_ceilings),
        model_flag: request.model.as_deref().or(run.task_flags.model.as_deref()),
        args: has_placeholders.then_some(&args),
        parent: &request.parent,
        earlier: &earlier_specs,
    };

    let mut reader = Reader::strict(&source.name);
    let file = TaskFile::from_document(document, &mut reader);
    let notices = check_run_fields(&file, &mut reader);
    let defaults = value(&file.defaults).unwrap_or_default();
    defaults.check_as_defaults(&mut reader);
    let flags = run.task_flags.defaults_under(&request.defaults);
    let mut batch = resolver.batch(
        file.tasks.map(|tasks| tasks.value).unwrap_or_default(),
        &defaults.with_flags(&flags),
        isolation(run, earlier, &settings),
        &mut reader,
    );
    reader.check()?;
    batch.notices.extend(notices);
    Ok(batch)
}

/// A task file may also say things of its whole run. A guard that would not hold is refused, and the rest is told.
fn check_run_fields(file: &TaskFile, reader: &mut Reader) -> Vec<String> {
    if let Some(budget) = &file.budget {
        reader
            .problem(budget.line, "added tasks cannot have a budget of their own")
            .hint("remove it, and give the tasks \"maxCost\" or \"maxTokens\"");
    }
    let mut notices = Vec::new();
    if file.label.is_some() {
        notices.push("the run keeps its own label, and not the file's".into());
    }
    if file.concurrency.is_some() {
        notices.push(
            "the run keeps its own concurrency, and not the file's; `resume --concurrency` changes it".into(),
        );
    }
    notices
}

/// Added writers work where the run's own do, so that one `land` takes them all.
fn isolation(run: &RunRecord, earlier: &[TaskRecord], settings: &Settings) -> Isolation {
    let is_isolated = |task: &TaskRecord| {
        let worktree = task.spec.worktree.as_ref();
        worktree.is_some_and(|worktree| worktree.automatic)
    };
    let writes_in_place =
        |task: &TaskRecord| task.spec.access == Access::Write && task.spec.worktree.is_none();
    // A concurrency from the settings is no wish to run writers side by side.
    let wants_overlap =
        run.slots() > 1 && settings.default_concurrency != Some(run.requested_concurrency);
    if run.options.land_on.is_some() {
        Isolation::EveryWriter
    } else if earlier.iter().any(is_isolated)
        || wants_overlap && !earlier.iter().any(writes_in_place)
    {
        Isolation::EveryWriterThatMay
    } else {
        Isolation::None
    }
}

fn notices_of_unmet_needs(specs: &[TaskSpec], earlier: &[TaskRecord]) -> Vec<String> {
    let mut notices = Vec::new();
    for need in earlier {
        if need.outcome().is_none() || need.is_completed() {
            continue;
        }
        let name = &need.spec.name;
        if let Some(spec) = specs.iter().find(|spec| spec.needs.contains(name)) {
            notices.push(format!(
                "task {} needs {}, which did not complete; `retry` runs both",
                quoted(&spec.name),
                quoted(name)
            ));
        }
    }
    notices
}
