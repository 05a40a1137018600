//! Decides which tasks get a worktree that their author did not ask for.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use fixedbitset::FixedBitSet;

use super::{Findings, TaskDraft};
use crate::config::fields::value;
use crate::config::graph::Ordering;
use crate::config::task_file::WorktreeChoice;
use crate::git::{self, Git};
use crate::model::fan_out::GroupKind;
use crate::model::spec::{Access, TaskSpec};
use crate::model::text::quoted;

const OVERLAPS_SHOWN: usize = 10;

/// Which writers are kept out of the user's checkout.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Isolation {
    /// Writers take turns in it.
    None,
    /// Those that could run beside another task there.
    WhereWritersOverlap,
    /// All that have not chosen their place, since they join a run whose tasks could be at work beside them.
    EveryWriterThatMay,
    /// All of them, so that their work can be landed.
    EveryWriter,
}

/// Where a task would work if nothing were isolated.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum WorkPlace<'a> {
    Checkout(&'a Path),
    WorktreeOf(&'a str),
}

impl Isolation {
    /// The indexes of the tasks to isolate. An overlap that the author has ruled out mending is
    /// a problem, and one that cannot be mended is a notice.
    pub(super) fn tasks(
        self,
        drafts: &[TaskDraft],
        specs: &[TaskSpec],
        order: &[usize],
        findings: &mut Findings<'_>,
    ) -> BTreeSet<usize> {
        let mut isolated = always_isolated(drafts, specs, findings);
        if self == Self::None || specs.iter().all(|spec| spec.access == Access::Read) {
            return isolated;
        }
        let mut places = work_places(drafts, specs, order);
        for &task in &isolated {
            places[task] = WorkPlace::WorktreeOf(&drafts[task].name);
        }
        let mut tasks_in: HashMap<WorkPlace<'_>, FixedBitSet> = HashMap::new();
        for (task, place) in places.iter().enumerate() {
            tasks_in.entry(*place).or_default().grow_and_insert(task);
        }
        let ordering = Ordering::of(specs, order);
        let mut can_branch = HashMap::new();
        let mut refused = BTreeSet::new();
        for writer in (0..specs.len()).filter(|task| specs[*task].access == Access::Write) {
            let mut rivals = ordering
                .could_overlap(writer, &tasks_in[&places[writer]])
                .peekable();
            let must_leave =
                self == Self::EveryWriter && matches!(places[writer], WorkPlace::Checkout(_));
            let may_leave = self == Self::EveryWriterThatMay
                && matches!(places[writer], WorkPlace::Checkout(_));
            if rivals.peek().is_none() && !must_leave && !may_leave {
                continue;
            }
            let checkout = &specs[writer].checkout;
            let draft = &drafts[writer];
            if must_leave
                && (draft.fields.worktree.is_some()
                    || !*can_branch
                        .entry(checkout)
                        .or_insert_with(|| has_a_commit(checkout)))
            {
                findings.problem(draft, draft.line, "would write outside a worktree, from where nothing can be landed").hint("leave out \"worktree\": false, and work in a Git repository with a commit; or leave out `--land`");
            } else if draft.fields.worktree.is_some() {
                for rival in rivals.take(OVERLAPS_SHOWN) {
                    let pair = (writer.min(rival), writer.max(rival));
                    if refused.len() < OVERLAPS_SHOWN && refused.insert(pair) {
                        refuse_overlap(draft, &drafts[rival], findings);
                    }
                }
            } else if *can_branch
                .entry(checkout)
                .or_insert_with(|| has_a_commit(checkout))
            {
                isolated.insert(writer);
            } else {
                findings.notice(format!(
                    "writers take turns in {}, since worktrees need a Git repository with a commit",
                    checkout.display()
                ));
            }
        }
        isolated
    }
}

/// Variants and writing items have a branch each, however many tasks run at once. Where there can be no branch, items
/// are treated like any other writers. A task that may run on another machine gets its code by way of a branch too.
fn always_isolated(
    drafts: &[TaskDraft],
    specs: &[TaskSpec],
    findings: &mut Findings<'_>,
) -> BTreeSet<usize> {
    let mut isolated = BTreeSet::new();
    let mut can_branch = HashMap::new();
    for (task, (draft, spec)) in drafts.iter().zip(specs).enumerate() {
        let kind = spec.group_kind();
        let is_rival = kind == Some(GroupKind::Variants);
        let is_writing_item = kind == Some(GroupKind::Items) && spec.access == Access::Write;
        let may_leave = spec.remote_machine().is_some();
        if draft.fields.worktree.is_some() || !(is_rival || is_writing_item || may_leave) {
            continue;
        }
        let checkout = &spec.checkout;
        if *can_branch
            .entry(checkout)
            .or_insert_with(|| has_a_commit(checkout))
        {
            isolated.insert(task);
        } else if may_leave {
            let message = "may run on another machine, which needs a Git repository with a commit";
            findings
                .problem(draft, draft.line, message)
                .hint("run `git init` and make a first commit");
        } else if spec.rivalry().is_some() {
            let message = "has variants, whose worktrees need a Git repository with a commit";
            findings
                .problem(draft, draft.line, message)
                .hint("run `git init` and make a first commit");
        }
    }
    isolated
}

fn work_places<'a>(
    drafts: &'a [TaskDraft],
    specs: &'a [TaskSpec],
    order: &[usize],
) -> Vec<WorkPlace<'a>> {
    let mut places: Vec<_> = specs
        .iter()
        .map(|spec| WorkPlace::Checkout(&spec.checkout))
        .collect();
    let mut owners: HashMap<&str, &str> = HashMap::new();
    for &task in order {
        let draft = &drafts[task];
        let owner = match draft.fields.worktree.as_ref().map(|choice| &choice.value) {
            None | Some(WorktreeChoice::No) => continue,
            Some(WorktreeChoice::Of(named)) => owners.get(named.as_str()).copied().unwrap_or(named),
            Some(_) => &draft.name,
        };
        owners.insert(&draft.name, owner);
        places[task] = WorkPlace::WorktreeOf(owner);
    }
    places
}

fn has_a_commit(checkout: &Path) -> bool {
    git::is_checkout(checkout) && matches!(Git::at(checkout).commit("HEAD"), Ok(Some(_)))
}

fn refuse_overlap(writer: &TaskDraft, rival: &TaskDraft, findings: &mut Findings<'_>) {
    let message = format!(
        "writes, and would run beside {} in one checkout",
        quoted(rival.group.as_ref().unwrap_or(&rival.name))
    );
    let own_worktree = match value(&writer.fields.worktree) {
        Some(WorktreeChoice::Of(owner)) => format!("[{}]", quoted(&owner)),
        _ => "true".into(),
    };
    findings.problem(writer, writer.line, message).hint(format!(
        "use `--concurrency 1`, order them with \"needs\", give the writer \"worktree\": {own_worktree}, or make it \"access\": \"read\""
    ));
}
