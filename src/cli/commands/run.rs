use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;

use super::text_or_stdin;
use crate::cli::foreground::RunFlags;
use crate::cli::{Exit, Session, render};
use crate::config::document;
use crate::model::error::{Code, Error, Result};
use crate::model::limits;
use crate::model::run::Parent;
use crate::model::spec::{Access, CommandLine, TaskSpec, Thinking, Work};
use crate::model::text::{count, one_line, quoted};
use crate::ops::start::{self, Planned, Request, Source};

/// Run a task file, a script or one prompt, and wait for the outcome
#[derive(clap::Args)]
#[command(after_help = "Examples:
  herdr-subagents run tasks.json --concurrency 3
  herdr-subagents run --prompt 'Where are retries handled?' --agent explorer
  herdr-subagents run tasks.yaml --arg ticket=412 --wait 5m --json
  herdr-subagents run --workflow review-loop --arg task='Add a --verbose flag'")]
#[command(group = clap::ArgGroup::new("source").required(true))]
pub struct Args {
    /// A task file in JSON, JSON Lines or YAML (`-` is stdin), or a script that ends in .js
    #[arg(group = "source")]
    file: Option<PathBuf>,
    /// Run one task with this prompt; `-` is stdin
    #[arg(long, group = "source", value_name = "TEXT", allow_hyphen_values = true)]
    prompt: Option<String>,
    /// Run a named workflow: your own, or the built-in review or review-loop
    #[arg(long, group = "source", value_name = "NAME")]
    workflow: Option<String>,
    /// The persona for --prompt [default: worker]
    #[arg(long, conflicts_with_all = ["file", "workflow"])]
    agent: Option<String>,
    /// A value for {{args.KEY}}, or for a script's `args`
    #[arg(long = "arg", value_name = "KEY=VALUE")]
    args: Vec<String>,
    /// Check everything and show the plan, but start nothing
    #[arg(long)]
    dry_run: bool,
    /// For the extension of a parent Pi: its model, which children inherit
    #[arg(long, hide = true)]
    parent_model: Option<String>,
    /// For the extension of a parent Pi: its session file, which children may fork
    #[arg(long, hide = true)]
    parent_session: Option<PathBuf>,
    #[command(flatten)]
    flags: RunFlags,
}

pub fn run(args: Args, session: &Session) -> Result<Exit> {
    let (context, values) = (session.context()?, parse_args(&args.args)?);
    let source = match (args.file, args.prompt) {
        (Some(file), _) if file.as_os_str() == "-" => {
            Source::text("stdin", &document::read_limited("stdin", std::io::stdin(), limits::TASK_FILE)?)?
        }
        (Some(file), _) => Source::file(&file)?,
        _ if let Some(name) = &args.workflow => Source::workflow(&context, name)?,
        (None, prompt) => Source::prompt(
            &text_or_stdin(prompt.unwrap_or_default())?,
            args.agent.as_deref(),
            !values.is_empty(),
        ),
    };
    let parent = Parent { model: args.parent_model, session: args.parent_session };
    let planned =
        start::plan(&context, Request { source, overrides: args.flags.overrides(), args: values, parent })?;
    if args.dry_run {
        planned.notices.iter().for_each(|notice| session.out.warning(notice));
        session.out.result(&DryRun::of(&planned), DryRun::render);
        return Ok(Exit::Success);
    }
    args.flags.see_through(start::start(&context, planned)?, session.out)
}

pub fn parse_args(pairs: &[String]) -> Result<BTreeMap<String, String>> {
    let mut values = BTreeMap::new();
    for pair in pairs {
        let malformed = || {
            Error::new(Code::Usage, format!("--arg {} has no key and value", quoted(pair)))
                .hint("write `--arg KEY=VALUE`")
        };
        let (key, value) = pair.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or_else(malformed)?;
        if values.insert(key.to_owned(), value.to_owned()).is_some() {
            return Err(Error::new(Code::Usage, format!("--arg {} is given twice", quoted(key)))
                .hint("keep one of them"));
        }
    }
    Ok(values)
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct DryRun<'a> {
    dry_run: bool,
    label: &'a str,
    requested_concurrency: usize,
    effective_concurrency: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    script: Option<&'a str>,
    tasks: Vec<PlannedTask<'a>>,
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
struct PlannedTask<'a> {
    order: usize,
    name: &'a str,
    #[serialize_always]
    agent: Option<&'a str>,
    runner: Option<&'a str>,
    model: Option<&'a str>,
    thinking: Option<Thinking>,
    access: Access,
    cwd: &'a PathBuf,
    needs: &'a [String],
    prompt: Option<&'a str>,
    command: Option<&'a CommandLine>,
    gate: Option<&'a CommandLine>,
    /// The task whose worktree it would use.
    worktree: Option<&'a str>,
}

impl<'a> DryRun<'a> {
    fn of(planned: &'a Planned) -> Self {
        let task = |(spec, order): (&'a TaskSpec, usize)| PlannedTask {
            order,
            name: &spec.name,
            agent: spec.agent().map(|agent| agent.persona.as_str()),
            runner: spec.agent().map(|agent| agent.runner.name()),
            model: spec.agent().and_then(|agent| agent.model.as_deref()),
            thinking: spec.agent().and_then(|agent| agent.thinking),
            access: spec.access,
            cwd: &spec.cwd,
            needs: &spec.needs,
            prompt: spec.agent().map(|agent| agent.prompt.as_str()),
            command: if let Work::Command(command) = &spec.work { Some(command) } else { None },
            gate: spec.gate.as_ref().map(|gate| &gate.command),
            worktree: spec.worktree.as_ref().map(|worktree| worktree.owner.as_str()),
        };
        Self {
            dry_run: true,
            script: planned.run.script.as_ref().map(|script| script.name.as_str()),
            label: &planned.run.label,
            requested_concurrency: planned.run.requested_concurrency,
            effective_concurrency: planned.run.effective_concurrency,
            tasks: planned.tasks.iter().zip(1..).map(task).collect(),
        }
    }

    fn render(&self) -> String {
        if let Some(script) = self.script {
            return format!(
                "{}: the syntax is sound; its tasks are known only once it runs",
                one_line(script, 200)
            );
        }
        let row = |task: &PlannedTask<'_>| {
            let thinking = task.thinking.map(|level| format!(":{level}")).unwrap_or_default();
            let model = task
                .runner
                .map(|runner| format!("{runner} {}{thinking}", task.model.unwrap_or("default")))
                .unwrap_or_default();
            let folder =
                task.worktree.map_or(task.cwd.display().to_string(), |owner| format!("worktree of {owner}"));
            let needs =
                if task.needs.is_empty() { String::new() } else { format!("← {}", task.needs.join(", ")) };
            let cells = [
                task.name,
                task.agent.unwrap_or("command"),
                &model,
                &task.access.to_string(),
                &folder,
                &needs,
            ];
            std::iter::once(format!("{:>3}", task.order))
                .chain(cells.map(|cell| one_line(cell, 120)))
                .collect()
        };
        let heading = format!(
            "{}: {}, {} at a time",
            one_line(self.label, 60),
            count(self.tasks.len(), "task"),
            self.effective_concurrency
        );
        [vec![heading], render::table(&self.tasks.iter().map(row).collect::<Vec<_>>())].concat().join("\n")
    }
}
