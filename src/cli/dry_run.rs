//! The plan that `run --dry-run` shows.

use std::path::PathBuf;

use serde::Serialize;

use super::render;
use crate::model::fan_out::{GroupKind, Member};
use crate::model::guards::acceptance::Criterion;
use crate::model::spec::{Access, CommandLine, TaskSpec, Thinking, Work};
use crate::model::template;
use crate::model::text::{count, one_line};
use crate::ops::start::Planned;

/// A planned run, as `run --dry-run` prints it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DryRun<'a> {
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
#[serde(rename_all = "camelCase")]
struct PlannedTask<'a> {
    order: usize,
    name: &'a str,
    group: Option<&'a Member>,
    stands_for: Option<GroupKind>,
    /// The data from which its items will come.
    items_from: Option<String>,
    #[serialize_always]
    agent: Option<&'a str>,
    runner: Option<&'a str>,
    model: Option<&'a str>,
    thinking: Option<Thinking>,
    access: Access,
    /// Only ever `true`.
    sandbox: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    machines: Vec<&'a str>,
    cwd: &'a PathBuf,
    needs: &'a [String],
    prompt: Option<String>,
    command: Option<CommandLine>,
    gate: Option<&'a CommandLine>,
    /// Those of `gates` and of `verify`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    gates: Vec<&'a CommandLine>,
    /// Only ever `true`.
    expect_changes: Option<bool>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    criteria: &'a [Criterion],
    /// The persona that would review it.
    review: Option<&'a str>,
    /// The persona that would watch it.
    watchdog: Option<&'a str>,
    /// The task whose worktree it would use.
    worktree: Option<&'a str>,
}

impl<'a> DryRun<'a> {
    pub fn of(planned: &'a Planned) -> Self {
        let task = |(spec, order): (&'a TaskSpec, usize)| PlannedTask {
            order,
            name: &spec.name,
            group: spec.member.as_ref(),
            stands_for: spec.fan_out.as_ref().map(|fan_out| fan_out.kind),
            items_from: spec
                .fan_out
                .as_ref()
                .and_then(|it| Some(it.source.as_ref()?.to_string())),
            agent: spec.agent().map(|agent| agent.persona.as_str()),
            runner: spec.agent().map(|agent| agent.runner.name()),
            model: spec.agent().and_then(|agent| agent.model.as_deref()),
            thinking: spec.agent().and_then(|agent| agent.thinking),
            access: spec.access,
            sandbox: spec.guards.sandbox.is_some().then_some(true),
            machines: spec.machines.iter().map(|it| it.name.as_str()).collect(),
            cwd: &spec.cwd,
            needs: &spec.needs,
            prompt: spec.agent().map(|agent| with_item(&agent.prompt, spec)),
            command: match &spec.work {
                Work::Command(CommandLine::Argv(words)) => {
                    let words = words.iter().map(|word| with_item(word, spec));
                    Some(CommandLine::Argv(words.collect()))
                }
                Work::Command(line) => Some(line.clone()),
                Work::Agent(_) => None,
            },
            gate: spec.gate.as_ref().map(|gate| &gate.command),
            gates: spec
                .gates()
                .skip(spec.gate.iter().count())
                .map(|gate| &gate.command)
                .collect(),
            expect_changes: spec.guards.expect_changes.then_some(true),
            criteria: spec.criteria(),
            review: spec.reviewer().map(|it| it.agent.persona.as_str()),
            watchdog: spec
                .guards
                .watchdog
                .as_ref()
                .map(|it| it.reviewer.agent.persona.as_str()),
            worktree: spec
                .worktree
                .as_ref()
                .map(|worktree| worktree.owner.as_str()),
        };
        Self {
            dry_run: true,
            script: planned
                .run
                .script
                .as_ref()
                .map(|script| script.name.as_str()),
            label: &planned.run.label,
            requested_concurrency: planned.run.requested_concurrency,
            effective_concurrency: planned.run.effective_concurrency,
            tasks: planned.tasks.iter().zip(1..).map(task).collect(),
        }
    }

    pub fn render(&self) -> String {
        if let Some(script) = self.script {
            return format!(
                "{}: the syntax is sound, and so are the agents and keys that it writes out; its tasks are known only once it runs",
                one_line(script, 200)
            );
        }
        let row = |task: &PlannedTask<'_>| {
            let thinking = task
                .thinking
                .map(|level| format!(":{level}"))
                .unwrap_or_default();
            let model = task
                .runner
                .map(|runner| format!("{runner} {}{thinking}", task.model.unwrap_or("default")))
                .unwrap_or_default();
            let mut folder = task
                .worktree
                .map_or(task.cwd.display().to_string(), |owner| {
                    format!("worktree of {owner}")
                });
            if !task.machines.is_empty() {
                folder += &format!(" on {}", task.machines.join(" or "));
            }
            let needs = if task.needs.is_empty() {
                String::new()
            } else {
                format!("← {}", task.needs.join(", "))
            };
            let access = match task.sandbox {
                Some(_) => format!("{}, sandbox", task.access),
                None => task.access.to_string(),
            };
            let name = match (&task.items_from, task.stands_for) {
                (Some(source), _) => format!("{} (for each of {source})", task.name),
                (None, Some(kind)) => format!("{} (stands for its {kind})", task.name),
                (None, None) => task.name.to_owned(),
            };
            let cells = [
                name.as_str(),
                task.agent.unwrap_or("command"),
                &model,
                &access,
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
        [
            vec![heading],
            render::table(&self.tasks.iter().map(row).collect::<Vec<_>>()),
        ]
        .concat()
        .join("\n")
    }
}

/// The item is known already, unlike the results of other tasks.
fn with_item(text: &str, spec: &TaskSpec) -> String {
    match &spec.member {
        Some(member) if spec.has_item() => template::with_item(text, member),
        _ => text.to_owned(),
    }
}
