//! The rival tries of a task with `variants`.

use crate::config::fan_out::Variants;
use crate::config::fields::{At, value};
use crate::config::resolve::{Findings, ResolvedTasks, Resolver, TaskDraft};
use crate::config::task_file::{TaskFields, WorktreeChoice};
use crate::model::fan_out::{FanOut, GroupKind, Member};
use crate::model::spec::TaskSpec;

impl Resolver<'_> {
    /// Each variant is resolved and checked as a task of its own, since it may change any field.
    pub(super) fn add_variants(
        &self,
        draft: TaskDraft,
        variants: At<Variants>,
        defaults: &TaskFields,
        tasks: &mut ResolvedTasks,
        findings: &mut Findings<'_>,
    ) {
        if !tasks.has_room_for(variants.value.count(), &draft, findings) {
            return;
        }
        let overrides = match variants.value {
            Variants::Overrides(overrides) => overrides,
            Variants::Alike(count) => {
                let value = TaskFields::default();
                let line = draft.line;
                vec![At { value, line }; count]
            }
        };
        let mut group = None;
        for (index, changes) in overrides.into_iter().enumerate() {
            check_overrides(&draft, &changes.value, findings);
            let given = value(&changes.value.name).map(|name| name.trim().to_owned());
            let key = given
                .filter(|name| !name.is_empty())
                .unwrap_or_else(|| (index + 1).to_string());
            let name = tasks.names.take(&format!("{}.{key}", draft.name));
            let has_own_label = changes.value.label.is_some();
            let mut variant = draft.for_member(&name);
            variant.fields = changes.value.overriding(&draft.fields);
            variant.line = changes.line;

            let mut spec = self.resolve_one(&mut variant, defaults, findings);
            check_has_own_worktree(&variant, findings);
            group.get_or_insert_with(|| group_task(&draft, &spec));
            if !has_own_label {
                spec.label = spec.label.map(|label| format!("{label}: {key}"));
            }
            spec.member = Some(Member {
                name: draft.name.clone(),
                kind: GroupKind::Variants,
                index,
                item: serde_json::Value::Null,
            });
            tasks.push(variant, spec, findings);
            if tasks.is_over_limit {
                return;
            }
        }
        if let Some(group) = group {
            // It needs nothing but its variants, each of which has needs of its own.
            let fields = TaskFields::default();
            tasks.push(TaskDraft { fields, ..draft }, group, findings);
        }
    }
}

fn group_task(draft: &TaskDraft, first_variant: &TaskSpec) -> TaskSpec {
    TaskSpec {
        name: draft.name.clone(),
        label: value(&draft.fields.label),
        templated: false,
        output: None,
        default_output: None,
        fan_out: Some(FanOut {
            kind: GroupKind::Variants,
            source: None,
        }),
        ..first_variant.clone()
    }
}

fn check_overrides(draft: &TaskDraft, changes: &TaskFields, findings: &mut Findings<'_>) {
    for (field, line) in changes.fan_out_fields() {
        findings
            .problem(draft, line, format!("has a variant with {field}"))
            .hint("a variant is one task; remove that field");
    }
}

fn check_has_own_worktree(variant: &TaskDraft, findings: &mut Findings<'_>) {
    if let Some(choice) = &variant.fields.worktree
        && matches!(choice.value, WorktreeChoice::No | WorktreeChoice::Of(_))
    {
        let message = "has variants, each of which needs a worktree of its own";
        findings.problem(variant, choice.line, message).hint(
            "leave \"worktree\" out, or list the tasks whose work they start from, as in [\"build\"]",
        );
    }
}
