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
use crate::model::id::Id;
use crate::model::spec::{TaskSpec, Worktree};
use crate::model::template;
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
    /// In lower case, since some file systems tell no case apart.
    branches: HashSet<String>,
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
        if isolated.is_empty()
            && drafts
                .iter()
                .all(|draft| draft.fields.worktree.is_none() && draft.fields.base_ref.is_none())
        {
            return;
        }
        if !isolated.is_empty() {
            findings.notice(isolation_notice(isolated, specs));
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
            branches: earlier_worktrees()
                .map(|worktree| worktree.branch.to_lowercase())
                .collect(),
            commits: HashMap::new(),
            announced: earlier_worktrees()
                .map(|worktree| worktree.repository.clone())
                .collect(),
        };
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
    let mut names = isolated
        .iter()
        .take(NAMES_SHOWN)
        .map(|index| quoted(&specs[*index].name))
        .join(", ");
    if isolated.len() > NAMES_SHOWN {
        names += &format!(" and {} more", isolated.len() - NAMES_SHOWN);
    }
    format!(
        "each writer that needs it works in a worktree of its own, made from your checkout as it is now ({names}); `land` or `merge` brings the work back"
    )
}

impl Placer<'_, '_> {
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
        self.new_worktree(draft, &spec.cwd, origin)
    }

    /// The tasks that `spec` needs and that have a worktree of its repository.
    fn needs_with_worktrees(&self, spec: &TaskSpec) -> Vec<String> {
        let has_one = |name: &&String| matches!(self.placed.get(*name), Some(Some(worktree)) if worktree.repository == spec.checkout);
        spec.needs.iter().filter(has_one).cloned().collect()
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

    fn new_worktree(&mut self, draft: &TaskDraft, cwd: &Path, origin: Origin) -> Option<Worktree> {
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
        let leaf = self.free_name(&prefix, &draft.name);
        let mut worktree = match plain_worktree(
            repository,
            self.resolver.run_id,
            &draft.name,
            &leaf,
            self.resolver.settings,
        ) {
            Ok(worktree) => worktree,
            Err(error) => {
                self.findings.problem(draft, draft.line, error);
                return None;
            }
        };
        worktree.automatic = draft.fields.worktree.is_none();
        match origin {
            Origin::Commit => worktree.base = self.base(draft, repository)?,
            // No task's branch can have this name, since it has a dot.
            Origin::Snapshot => worktree.snapshot = Some(format!("refs/{prefix}checkout.snapshot")),
            Origin::Tasks(names) => worktree.starts_from = names,
        }
        self.announce(&worktree, draft);
        Some(worktree)
    }

    /// The last part of a branch's name, made from the task's.
    fn free_name(&mut self, prefix: &str, task: &str) -> String {
        let mut stem = slug(task, 50);
        if stem.is_empty() {
            stem = "task".into();
        }
        let mut name = stem.clone();
        let mut number = 1;
        while !self
            .branches
            .insert(format!("{prefix}{name}").to_lowercase())
        {
            number += 1;
            name = format!("{stem}-{number}");
        }
        name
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
    fn base(&mut self, draft: &TaskDraft, repository: &Path) -> Option<String> {
        let head = At {
            value: "HEAD".into(),
            line: draft.line,
        };
        let At {
            value: reference,
            line,
        } = draft.fields.base_ref.clone().unwrap_or(head);
        if self.resolver.args.is_some() && template::placeholders(&reference).next().is_some() {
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
