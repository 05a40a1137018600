//! Gives tasks their worktrees: a place, a branch, and what each starts from.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::places::without_symlinks;
use super::{Findings, Resolver, TaskDraft};
use crate::config::fields::{At, value};
use crate::config::settings::Settings;
use crate::config::task_file::WorktreeChoice;
use crate::git::{self, Git};
use crate::model::error::Result;
use crate::model::fan_out::{GroupKind, UniqueNames};
use crate::model::id::Id;
use crate::model::spec::{Access, TaskSpec, Worktree};
use crate::model::text::{count, quoted, slug};
use crate::process::user_folder;
use crate::workspace::furnish;

const NAMES_SHOWN: usize = 5;

/// What a new worktree starts from.
enum Origin {
    /// The task's `baseRef`, or else HEAD.
    Commit,
    /// The checkout as the user sees it.
    Snapshot,
    Tasks(Vec<String>),
}

/// The placing of one batch.
struct Placer<'a, 'r> {
    resolver: &'a Resolver<'a>,
    findings: &'a mut Findings<'r>,
    /// The tasks that have been placed, each with its worktree if it has one.
    placed: HashMap<String, Option<Worktree>>,
    branches: UniqueNames,
    /// The tasks that stand for groups.
    groups: HashSet<String>,
    /// For each variant, and each task that stands for variants, the name of the group.
    rivalries: HashMap<String, String>,
    /// Commits already looked up, by checkout and reference.
    commits: HashMap<(PathBuf, String), Option<String>>,
    /// The checkouts of whose worktrees the user has been told.
    announced: HashSet<PathBuf>,
}

impl Resolver<'_> {
    /// Goes through the tasks in `order`, so that a worktree is known before those who build on it.
    pub(super) fn place_in_worktrees(
        &self,
        drafts: &[TaskDraft],
        specs: &mut [TaskSpec],
        order: &[usize],
        isolated: &BTreeSet<usize>,
        findings: &mut Findings<'_>,
    ) {
        // A task that is added to a run may need one that is isolated.
        let is_addition = self.args.is_some() && !self.earlier.is_empty();
        if isolated.is_empty()
            && !is_addition
            && drafts
                .iter()
                .all(|draft| draft.fields.worktree.is_none() && draft.fields.base_ref.is_none())
        {
            return;
        }
        let mut writers = isolated.clone();
        writers.retain(|task| {
            specs[*task].access == Access::Write || specs[*task].machines.is_empty()
        });
        if !writers.is_empty() {
            findings.notice(isolation_notice(&writers, specs));
        }
        let earlier_worktrees = || {
            self.earlier
                .iter()
                .filter_map(|spec| spec.worktree.as_ref())
        };
        let mut placer = Placer {
            resolver: self,
            findings,
            placed: self
                .earlier
                .iter()
                .map(|spec| (spec.name.clone(), spec.worktree.clone()))
                .collect(),
            branches: UniqueNames::without(earlier_worktrees().map(|it| it.branch.as_str())),
            groups: HashSet::new(),
            rivalries: HashMap::new(),
            commits: HashMap::new(),
            announced: earlier_worktrees()
                .map(|worktree| worktree.repository.clone())
                .collect(),
        };
        for spec in self.earlier.iter().chain(&*specs) {
            placer.note_group(spec);
        }
        for &index in order {
            let spec = &mut specs[index];
            spec.worktree = placer.worktree_for(&drafts[index], spec, isolated.contains(&index));
            if let Some(worktree) = &spec.worktree {
                let inside = spec
                    .cwd
                    .strip_prefix(&worktree.repository)
                    .unwrap_or(Path::new(""));
                spec.cwd = worktree.path.join(inside).components().collect();
                spec.checkout = worktree.path.clone();
            }
            placer
                .placed
                .insert(spec.name.clone(), spec.worktree.clone());
        }
    }
}

fn branch_prefix(run: &Id) -> String {
    format!("herdr-subagents/{}/", run.short())
}

/// A worktree from HEAD for the task `owner` of `run`. `leaf` ends the names of its folder and its branch.
pub fn plain_worktree(
    repository: &Path,
    run: &Id,
    owner: &str,
    leaf: &str,
    settings: &Settings,
) -> Result<Worktree> {
    let repository_name = slug(
        &repository.file_name().unwrap_or_default().to_string_lossy(),
        40,
    );
    let folder = user_folder("XDG_DATA_HOME", ".local/share")?.join(format!(
        "worktrees/{repository_name}-{}/{leaf}",
        run.short()
    ));
    let mut worktree = Worktree {
        owner: owner.into(),
        repository: repository.to_owned(),
        path: without_symlinks(&folder),
        branch: branch_prefix(run) + leaf,
        base: "HEAD".into(),
        setup: None,
        links: Vec::new(),
        automatic: false,
        snapshot: None,
        starts_from: Vec::new(),
        scratch: false,
        borrows_folder: false,
    };
    settings.apply_to_worktree(&mut worktree);
    Ok(worktree)
}

fn isolation_notice(isolated: &BTreeSet<usize>, specs: &[TaskSpec]) -> String {
    let as_written = |index: &usize| specs[*index].group().unwrap_or(&specs[*index].name);
    let all: Vec<&str> = isolated.iter().map(as_written).unique().collect();
    let mut names = all.iter().take(NAMES_SHOWN).map(|it| quoted(it)).join(", ");
    if all.len() > NAMES_SHOWN {
        names += &format!(" and {} more", all.len() - NAMES_SHOWN);
    }
    format!(
        "each writer that needs it works in a worktree of its own, made from your checkout as it is now ({names}); `land` or `merge` brings the work back"
    )
}

impl Placer<'_, '_> {
    fn note_group(&mut self, spec: &TaskSpec) {
        if spec.is_group() {
            self.groups.insert(spec.name.clone());
        }
        if spec.group_kind() == Some(GroupKind::Variants) {
            let group = spec.group().unwrap_or(&spec.name);
            self.rivalries.insert(spec.name.clone(), group.into());
        }
    }

    fn worktree_for(
        &mut self,
        draft: &TaskDraft,
        spec: &TaskSpec,
        is_isolated: bool,
    ) -> Option<Worktree> {
        let choice = value(&draft.fields.worktree);
        let base_ref = draft.fields.base_ref.as_ref();
        if let Some(base_ref) =
            base_ref.filter(|_| !choice.as_ref().is_some_and(WorktreeChoice::takes_base_ref))
        {
            self.findings
                .problem(
                    draft,
                    base_ref.line,
                    "has a baseRef but no worktree of its own to start there",
                )
                .hint("give it \"worktree\": true");
        }
        let sources = self.needs_with_worktrees(spec);
        let origin = match choice {
            Some(WorktreeChoice::No) => return None,
            Some(WorktreeChoice::Of(owner)) if self.groups.contains(&owner) => {
                let owner = quoted(&owner);
                let message = format!("wants the worktree of {owner}, which stands for several");
                self.findings
                    .problem(draft, worktree_line(draft), message)
                    .hint(format!("\"worktree\": [{owner}] starts from their work"));
                return None;
            }
            Some(WorktreeChoice::Of(owner)) => return self.worktree_of(&owner, draft),
            Some(WorktreeChoice::StartingFrom(names)) => {
                self.check_sources(&names, draft, spec);
                Origin::Tasks(names)
            }
            Some(WorktreeChoice::ByFlag) if base_ref.is_none() && !sources.is_empty() => {
                Origin::Tasks(sources)
            }
            Some(WorktreeChoice::Own | WorktreeChoice::ByFlag) => Origin::Commit,
            None if is_isolated && sources.is_empty() => Origin::Snapshot,
            None if is_isolated || sources.iter().any(|name| self.is_automatic(name)) => {
                Origin::Tasks(sources)
            }
            None => return None,
        };
        self.new_worktree(draft, spec, origin)
    }

    /// The tasks that `spec` needs and that have a worktree of its repository. A task that needs rival variants is
    /// there to compare them, so it starts from none of them.
    fn needs_with_worktrees(&self, spec: &TaskSpec) -> Vec<String> {
        let has_one = |name: &&String| matches!(self.placed.get(*name), Some(Some(worktree)) if worktree.repository == spec.checkout);
        let rivals = self.rivals_among(&spec.needs);
        let is_rival = |name: &&String| {
            let group = self.rivalries.get(*name);
            group.is_some_and(|group| group == *name || rivals.contains(group))
        };
        let sources = spec.needs.iter().filter(has_one);
        sources.filter(|name| !is_rival(name)).cloned().collect()
    }

    /// The groups of variants that come up more than once in `names`.
    fn rivals_among(&self, names: &[String]) -> Vec<String> {
        let groups = names
            .iter()
            .unique()
            .filter_map(|it| self.rivalries.get(it));
        groups.duplicates().cloned().collect()
    }

    fn is_automatic(&self, name: &str) -> bool {
        matches!(self.placed.get(name), Some(Some(worktree)) if worktree.automatic)
    }

    /// An unknown name has been reported already, as a need.
    fn worktree_of(&mut self, owner: &str, draft: &TaskDraft) -> Option<Worktree> {
        let worktree = self.placed.get(owner)?.clone();
        if worktree.is_none() {
            let message = format!("wants the worktree of {}, which has none", quoted(owner));
            self.findings
                .problem(draft, worktree_line(draft), message)
                .hint("give that task \"worktree\": true");
        }
        worktree
    }

    fn check_sources(&mut self, names: &[String], draft: &TaskDraft, spec: &TaskSpec) {
        for group in self.rivals_among(names) {
            let group = quoted(&group);
            let message = format!("starts from the work of rival variants of {group}");
            self.findings
                .problem(draft, worktree_line(draft), message)
                .hint(format!(
                    "name one of them, or write [{group}] for the winner"
                ));
        }
        for name in names {
            if self
                .worktree_of(name, draft)
                .is_some_and(|source| source.repository != spec.checkout)
            {
                let message = format!(
                    "starts from the work of {}, which is in another repository",
                    quoted(name)
                );
                self.findings
                    .problem(draft, worktree_line(draft), message)
                    .hint("give both tasks a cwd in one repository");
            }
        }
    }

    fn new_worktree(
        &mut self,
        draft: &TaskDraft,
        spec: &TaskSpec,
        origin: Origin,
    ) -> Option<Worktree> {
        let cwd = &spec.cwd;
        let Some(repository) = git::top_level(cwd) else {
            let message = format!(
                "wants a worktree, but {} is not in a Git repository",
                cwd.display()
            );
            self.findings
                .problem(draft, draft.line, message)
                .hint("run `git init` and make a first commit");
            return None;
        };
        let prefix = branch_prefix(self.resolver.run_id);
        let branch = self.branches.take_branch(&prefix, &draft.name);
        let mut worktree = match plain_worktree(
            repository,
            self.resolver.run_id,
            &draft.name,
            &branch[prefix.len()..],
            self.resolver.settings,
        ) {
            Ok(worktree) => worktree,
            Err(error) => {
                self.findings.problem(draft, draft.line, error);
                return None;
            }
        };
        worktree.automatic = draft.fields.worktree.is_none();
        worktree.borrows_folder = spec.has_item() && spec.machines.is_empty();
        match origin {
            Origin::Commit => worktree.base = self.base(draft, spec, repository)?,
            // No task's branch can have this name, since it has a dot.
            Origin::Snapshot => worktree.snapshot = Some(format!("refs/{prefix}checkout.snapshot")),
            Origin::Tasks(names) => {
                // A list may turn out to be empty, and the task then starts where its items would have.
                if let Some(group) = names.iter().find(|name| self.groups.contains(*name))
                    && let Some(Some(of_group)) = self.placed.get(group)
                {
                    worktree.snapshot.clone_from(&of_group.snapshot);
                    if !of_group.base.contains("{{") {
                        worktree.base.clone_from(&of_group.base);
                    }
                }
                worktree.starts_from = names;
            }
        }
        if spec.may_run_here() {
            self.announce(&worktree, draft);
        }
        Some(worktree)
    }

    /// Says once for each checkout what its worktrees will lack.
    fn announce(&mut self, worktree: &Worktree, draft: &TaskDraft) {
        if !self.announced.insert(worktree.repository.clone()) {
            return;
        }
        match furnish::notices(worktree) {
            Ok(notices) => {
                for notice in notices {
                    self.findings.notice(notice);
                }
            }
            Err(error) if !error.problems.is_empty() => {
                self.findings.reader.problems.extend(error.problems)
            }
            Err(error) => {
                self.findings.problem(
                    draft,
                    draft.line,
                    format_args!("cannot have a worktree: {error}"),
                );
            }
        }
    }

    /// Pins the commit now, so that all of a batch's worktrees start alike however late they open.
    fn base(&mut self, draft: &TaskDraft, spec: &TaskSpec, repository: &Path) -> Option<String> {
        let head = At {
            value: "HEAD".into(),
            line: draft.line,
        };
        let At {
            value: reference,
            line,
        } = draft.fields.base_ref.clone().unwrap_or(head);
        if spec.has_placeholder_in(&reference) {
            return Some(reference);
        }
        let key = (repository.to_owned(), reference.clone());
        if !self.commits.contains_key(&key) {
            let git = Git::at(repository);
            if reference == "HEAD" {
                self.warn_of_uncommitted(&git);
            }
            self.commits
                .insert(key.clone(), git.commit(&reference).ok().flatten());
        }
        let commit = self.commits[&key].clone();
        if commit.is_none() {
            let message = format!(
                "branches from {}, which is not a commit",
                quoted(&reference)
            );
            self.findings
                .problem(draft, line, message)
                .hint("name a branch, tag or commit that exists");
        }
        commit
    }

    fn warn_of_uncommitted(&mut self, git: &Git) {
        let left_behind = git.uncommitted().unwrap_or_default();
        if let Some(first) = left_behind.first() {
            let changes = count(left_behind.len(), "uncommitted change");
            self.findings.notice(format!(
                "worktrees start from HEAD, without your {changes} (such as {})",
                first.display()
            ));
        }
    }
}

fn worktree_line(draft: &TaskDraft) -> usize {
    draft
        .fields
        .worktree
        .as_ref()
        .map_or(draft.line, |at| at.line)
}
