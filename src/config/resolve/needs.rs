//! What a task needs of others, declared or implied by its placeholders.

use std::collections::{HashMap, HashSet};

use super::{Findings, Resolver, TaskDraft};
use crate::model::spec::{CommandLine, TaskSpec};
use crate::model::template::Args;
use crate::model::template::{self, Placeholder, ResultField};
use crate::model::text::{did_you_mean, quoted};

impl Resolver<'_> {
    /// The declared needs, and those implied by placeholders and by a shared worktree.
    pub(super) fn needs(
        &self,
        draft: &TaskDraft,
        spec: &mut TaskSpec,
        known: &HashSet<&str>,
        findings: &mut Findings<'_>,
    ) -> Vec<String> {
        let fields = &draft.fields;
        // Each name comes with the line that names it.
        let mut named: Vec<(String, usize)> = Vec::new();
        if let Some(needs) = &fields.needs {
            for name in &needs.value {
                named.push((name.trim().into(), needs.line));
            }
        }
        if let Some(choice) = &fields.worktree {
            for name in choice.value.named_tasks() {
                named.push((name.clone(), choice.line));
            }
        }
        if let Some(source) = spec.fan_out.as_ref().and_then(|it| it.source.as_ref()) {
            named.push((source.task.clone(), draft.line));
        }
        if let Some(args) = self.args {
            let work = fields.work_fields().next();
            let line = work.map_or(draft.line, |(_, line)| line);
            check_shell_lines(draft, spec, line, findings);
            for name in tasks_in_placeholders(draft, spec, args, line, findings) {
                named.push((name, line));
            }
        }
        let mut seen = HashSet::new();
        named.retain(|(name, _)| seen.insert(name.clone()));
        for (name, line) in &named {
            if known.contains(name.as_str()) {
                continue;
            }
            // Searching every name for each of many mistakes would take long, and help nobody.
            let guess = if findings.reader.problems.len() < 20 {
                did_you_mean(name, known.iter().copied())
            } else {
                String::new()
            };
            findings
                .problem(
                    draft,
                    *line,
                    format_args!("needs the unknown task {}", quoted(name)),
                )
                .hint(format!("{guess}tasks are needed by name"));
        }
        named.into_iter().map(|(name, _)| name).collect()
    }
}

fn check_shell_lines(draft: &TaskDraft, spec: &TaskSpec, line: usize, findings: &mut Findings<'_>) {
    let command = draft.fields.command.as_ref().map(|at| &at.value);
    let gates = spec.gates().map(|gate| &gate.command);
    for command in command.into_iter().chain(gates) {
        if let CommandLine::Shell(text) = command
            && spec.has_placeholder_in(text)
        {
            let message = "has a placeholder in a shell line, where its value could run as code";
            findings.problem(draft, line, message).hint(
                "put it in \"env\" and write \"$NAME\", or give the command as a list of arguments",
            );
        }
    }
}

/// The tasks that the placeholders name. A placeholder that could never be filled is a problem.
fn tasks_in_placeholders(
    draft: &TaskDraft,
    spec: &mut TaskSpec,
    args: &Args,
    line: usize,
    findings: &mut Findings<'_>,
) -> Vec<String> {
    let mut texts: Vec<&String> = spec.templates_mut().into_iter().map(|it| &*it).collect();
    if let Some(base_ref) = &draft.fields.base_ref {
        texts.push(&base_ref.value);
    }
    let mut names = Vec::new();
    for text in texts {
        for (_, placeholder) in template::placeholders(text) {
            match placeholder {
                Placeholder::Task(name, _) => names.push(name.to_owned()),
                Placeholder::Arg(key) if args.contains_key(key) => {}
                Placeholder::Arg(key) => {
                    let message = format!("uses the argument {}, which was not given", quoted(key));
                    findings
                        .problem(draft, line, message)
                        .hint(format!("add `--arg {key}=VALUE`"));
                }
                Placeholder::Malformed(text) => {
                    let message = format!("has the unknown placeholder {}", quoted(text));
                    findings
                        .problem(draft, line, message)
                        .hint("a task offers summary, result, resultPath, branch and data.PATH, and one with forEach or variants offers results");
                }
            }
        }
    }
    names
}

impl Resolver<'_> {
    /// Only a task with a worktree has a branch to name, and only a group has results.
    pub(super) fn check_quoted_fields(
        &self,
        drafts: &[TaskDraft],
        specs: &mut [TaskSpec],
        findings: &mut Findings<'_>,
    ) {
        if self.args.is_none() {
            return;
        }
        let mut offers = HashMap::new();
        for spec in self.earlier.iter().chain(&*specs) {
            offers.insert(spec.name.clone(), Offer::of(spec));
        }
        for (draft, spec) in drafts.iter().zip(specs) {
            let source = spec.fan_out.as_ref().and_then(|it| it.source.clone());
            let texts = spec.templates_mut().into_iter();
            let placeholders = texts.flat_map(|text| template::placeholders(text));
            let of_source = source
                .iter()
                .map(|it| Placeholder::Task(&it.task, ResultField::Data(&it.path)));
            for placeholder in placeholders.map(|(_, found)| found).chain(of_source) {
                if let Placeholder::Task(name, field) = placeholder
                    && let Some(offer) = offers.get(name)
                    && let Some((message, hint)) = offer.refusal(name, field)
                {
                    findings.problem(draft, draft.line, message).hint(hint);
                }
            }
        }
    }
}

/// What sort of task a placeholder quotes.
enum Offer {
    InCheckout,
    OnBranch,
    Group,
}

impl Offer {
    fn of(spec: &TaskSpec) -> Self {
        if spec.is_group() {
            Self::Group
        } else if spec.worktree.is_some() {
            Self::OnBranch
        } else {
            Self::InCheckout
        }
    }

    /// The problem and its hint, if the task `name` has no such field.
    fn refusal(&self, name: &str, field: ResultField<'_>) -> Option<(String, String)> {
        let task = quoted(name);
        match (self, field) {
            (Self::InCheckout, ResultField::Branch) => Some((
                format!("uses the branch of {task}, which has none"),
                "give that task \"worktree\": true".into(),
            )),
            (Self::Group, ResultField::Branch | ResultField::Data(_)) => Some((
                format!("uses the branch or the data of {task}, which stands for several tasks"),
                format!("{{{{tasks.{name}.results}}}} has those of each"),
            )),
            (Self::InCheckout | Self::OnBranch, ResultField::Results) => Some((
                format!("uses the results of {task}, which has no forEach or variants"),
                format!("one task has {{{{tasks.{name}.result}}}}"),
            )),
            _ => None,
        }
    }
}
