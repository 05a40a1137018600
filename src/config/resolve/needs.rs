//! What a task needs of others, declared or implied by its placeholders.

use std::collections::HashSet;

use super::{Findings, Resolver, TaskDraft};

use crate::model::spec::{CommandLine, TaskSpec};
use crate::model::template::{self, Placeholder};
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
        let mut named: Vec<(String, usize)> = fields
            .needs
            .iter()
            .flat_map(|at| at.value.iter().map(|name| (name.trim().into(), at.line)))
            .collect();
        if let Some(choice) = &fields.worktree {
            named.extend(
                choice
                    .value
                    .named_tasks()
                    .iter()
                    .map(|name| (name.clone(), choice.line)),
            );
        }
        let line = fields
            .work_fields()
            .next()
            .map_or(draft.line, |(_, line)| line);
        if let Some(args) = self.args {
            let shell_lines = fields
                .command
                .iter()
                .map(|at| &at.value)
                .chain(fields.gate.iter().map(|at| &at.value.command));
            for text in shell_lines.filter_map(|command| {
                if let CommandLine::Shell(text) = command {
                    Some(text)
                } else {
                    None
                }
            }) {
                if template::placeholders(text).next().is_some() {
                    findings
                        .problem(draft, line, "has a placeholder in a shell line, where its value could run as code")
                        .hint("put it in \"env\" and write \"$NAME\", or give the command as a list of arguments");
                }
            }
            let base_ref = fields.base_ref.iter().map(|at| &at.value);
            for (_, placeholder) in spec
                .templates_mut()
                .into_iter()
                .map(|text| &*text)
                .chain(base_ref)
                .flat_map(|text| template::placeholders(text))
            {
                match placeholder {
                    Placeholder::Task(name, _) => named.push((name.into(), line)),
                    Placeholder::Arg(key) if args.contains_key(key) => {}
                    Placeholder::Arg(key) => findings
                        .problem(
                            draft,
                            line,
                            format_args!("uses the argument {}, which was not given", quoted(key)),
                        )
                        .hint(format!("add `--arg {key}=VALUE`")),
                    Placeholder::Malformed(text) => findings
                        .problem(
                            draft,
                            line,
                            format_args!("has the unknown placeholder {}", quoted(text)),
                        )
                        .hint("a task offers summary, result, resultPath, branch and data.PATH"),
                }
            }
        }
        let mut seen = HashSet::new();
        named.retain(|(name, _)| seen.insert(name.clone()));
        for (name, line) in named
            .iter()
            .filter(|(name, _)| !known.contains(name.as_str()))
        {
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

pub(super) fn check_branch_placeholders(
    drafts: &[TaskDraft],
    specs: &mut [TaskSpec],
    findings: &mut Findings<'_>,
) {
    let branchless: HashSet<&str> = drafts
        .iter()
        .zip(&*specs)
        .filter(|(_, spec)| spec.worktree.is_none())
        .map(|(draft, _)| draft.name.as_str())
        .collect();
    for (draft, spec) in drafts.iter().zip(specs) {
        for (_, placeholder) in spec
            .templates_mut()
            .into_iter()
            .flat_map(|text| template::placeholders(text))
        {
            if let Placeholder::Task(name, template::ResultField::Branch) = placeholder
                && branchless.contains(name)
            {
                findings
                    .problem(
                        draft,
                        draft.line,
                        format_args!("uses the branch of {}, which has none", quoted(name)),
                    )
                    .hint("give that task \"worktree\": true");
            }
        }
    }
}
