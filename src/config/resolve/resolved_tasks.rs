//! The tasks of a batch so far, kept within the limits on their number and their size.

use super::{Findings, TaskDraft};
use crate::config::fields::value;
use crate::model::fan_out::UniqueNames;
use crate::model::limits;
use crate::model::spec::TaskSpec;

/// Each draft has its spec at the same index.
pub(super) struct ResolvedTasks {
    pub drafts: Vec<TaskDraft>,
    pub specs: Vec<TaskSpec>,
    /// The names that are still free for items and variants.
    pub names: UniqueNames,
    /// A limit has been passed and reported, so nothing more is to be resolved.
    pub is_over_limit: bool,
    /// Those of earlier batches count too. Tasks that stand for groups do not, since most are dropped in the end.
    count: usize,
    size: usize,
}

impl ResolvedTasks {
    pub fn new(written: &[TaskDraft], earlier: &[TaskSpec]) -> Self {
        // A script brings many small batches, and none of them has a use for the names.
        let fans_out = |draft: &TaskDraft| draft.fields.fan_out_fields().next().is_some();
        let mut names = UniqueNames::default();
        if written.iter().any(fans_out) {
            let taken = written.iter().map(|draft| draft.name.as_str());
            names = UniqueNames::without(taken.chain(earlier.iter().map(|it| it.name.as_str())));
        }
        Self {
            drafts: Vec::new(),
            specs: Vec::new(),
            names,
            is_over_limit: false,
            count: earlier.len(),
            size: 0,
        }
    }

    /// Whether the run can have `more` tasks, which `draft` brings. If not, that is a problem.
    pub fn has_room_for(
        &mut self,
        more: usize,
        draft: &TaskDraft,
        findings: &mut Findings<'_>,
    ) -> bool {
        if self.count.saturating_add(more) > limits::TASKS {
            report_too_many(draft, findings);
            self.is_over_limit = true;
        }
        !self.is_over_limit
    }

    pub fn push(&mut self, draft: TaskDraft, spec: TaskSpec, findings: &mut Findings<'_>) {
        self.count += usize::from(!spec.is_group());
        self.size += approximate_size(&spec, &draft);
        if self.size > limits::BATCH {
            let message = format!(
                "takes the tasks' prompts and other fields over the limit of {} in all",
                limits::size(limits::BATCH)
            );
            findings
                .problem(&draft, draft.line, message)
                .hint("put the material that they share in a file, and name it in their prompts");
            self.is_over_limit = true;
        }
        self.drafts.push(draft);
        self.specs.push(spec);
    }
}

pub(super) fn report_too_many(draft: &TaskDraft, findings: &mut Findings<'_>) {
    let message = format!("takes the run over the limit of {} tasks", limits::TASKS);
    findings
        .problem(draft, draft.line, message)
        .hint("split the work into several runs");
}

/// The bytes that a task takes. Its prompts, which may be long, are not encoded to find that out.
fn approximate_size(spec: &TaskSpec, draft: &TaskDraft) -> usize {
    let prompts = spec
        .agent()
        .map_or(0, |agent| agent.prompt.len() + agent.persona_prompt.len());
    let needs = value(&draft.fields.needs);
    let others = (
        &spec.label,
        &spec.phase,
        &spec.env,
        &spec.gate,
        &spec.guards,
        &spec.output_schema,
        needs,
    );
    prompts + serde_json::to_vec(&others).map_or(0, |encoded| encoded.len())
}
