//! Turns a task with `forEach` or `variants` into its members, followed by the task that stands for them.

mod glob;
mod items;
mod variants;

use std::collections::HashSet;

use itertools::Itertools;

use super::{Findings, ResolvedTasks, Resolver, TaskDraft};
use crate::config::task_file::TaskFields;
use crate::model::fan_out::FanOut;
use crate::model::spec::TaskSpec;
use crate::model::text::slug;

impl Resolver<'_> {
    /// Adds the tasks that `draft` stands for, which is just one unless it has `forEach` or `variants`.
    pub(super) fn fan_out(
        &self,
        mut draft: TaskDraft,
        defaults: &TaskFields,
        tasks: &mut ResolvedTasks,
        findings: &mut Findings<'_>,
    ) {
        let for_each = draft.fields.for_each.take();
        let variants = draft.fields.variants.take();
        let field = match (&for_each, &variants) {
            (Some(for_each), _) => Some(("forEach", for_each.line)),
            (None, Some(variants)) => Some(("variants", variants.line)),
            (None, None) => None,
        };
        if let Some((field, line)) = field {
            self.check_may_fan_out(&mut draft, field, line, findings);
        }
        if let (Some(_), Some(variants)) = (&for_each, &variants) {
            findings
                .problem(&draft, variants.line, "has both forEach and variants")
                .hint("keep one of them");
        }
        match (for_each, variants) {
            (Some(for_each), _) => self.add_items(draft, for_each, defaults, tasks, findings),
            (None, Some(variants)) => self.add_variants(draft, variants, defaults, tasks, findings),
            (None, None) => {
                let spec = self.resolve_one(&mut draft, defaults, findings);
                tasks.push(draft, spec, findings);
            }
        }
    }

    fn check_may_fan_out(
        &self,
        draft: &mut TaskDraft,
        field: &str,
        line: usize,
        findings: &mut Findings<'_>,
    ) {
        // A script's call is answered with one task's result.
        if self.args.is_none() {
            findings
                .problem(
                    draft,
                    line,
                    format!("has {field}, which only a task file takes"),
                )
                .hint("in a script, start one task for each in a loop");
        }
        if let Some(output) = draft.fields.output_file() {
            draft.fields.output = None;
            let message = format!("has {field}, so all of its tasks would write to one output");
            findings.problem(draft, output.line, message).hint(format!(
                "give \"output\" to a task that uses {{{{tasks.{}.results}}}}",
                draft.name
            ));
        }
    }
}

/// A task for each group of `earlier` that has none, so that a later batch can need the group.
pub(super) fn missing_group_tasks(earlier: &[TaskSpec]) -> Vec<TaskSpec> {
    let members = earlier
        .iter()
        .filter_map(|it| Some((it, it.member.as_ref()?)));
    let first_members: Vec<_> = members.unique_by(|(_, member)| &member.name).collect();
    if first_members.is_empty() {
        return Vec::new();
    }
    let names: HashSet<&str> = earlier.iter().map(|spec| spec.name.as_str()).collect();
    let mut groups = Vec::new();
    for (first, member) in first_members {
        if names.contains(member.name.as_str()) {
            continue;
        }
        let mut group = TaskSpec {
            name: member.name.clone(),
            label: None,
            needs: Vec::new(),
            output: None,
            default_output: None,
            member: None,
            fan_out: Some(FanOut {
                kind: member.kind,
                source: None,
            }),
            ..first.clone()
        };
        if let Some(worktree) = group.worktree.as_mut().filter(|it| it.owner == first.name) {
            // No other task's branch can have this name, since it has a dot.
            let prefix = worktree.branch.trim_end_matches(worktree.leaf());
            worktree.branch = format!("{prefix}{}.group", slug(&member.name, 50));
            worktree.owner.clone_from(&member.name);
            worktree.starts_from.clear();
            let folder = worktree.own_folder();
            group.move_worktree(&folder);
        }
        groups.push(group);
    }
    groups
}

/// Removes each task that stands for a group and has no use: nothing needs it, and it has members, so it neither has
/// items to make nor has to say that there are none.
pub(super) fn drop_unused_group_tasks(specs: &mut Vec<TaskSpec>, earlier: &[TaskSpec]) {
    if !specs.iter().any(TaskSpec::is_group) {
        return;
    }
    let all = specs.iter().chain(earlier);
    let mut unused: HashSet<String> = all.filter_map(|it| Some(it.group()?.into())).collect();
    for need in specs.iter().flat_map(|spec| &spec.needs) {
        unused.remove(need);
    }
    specs.retain(|spec| !(spec.is_group() && unused.contains(&spec.name)));
}
