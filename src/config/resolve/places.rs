//! Where a task works and writes: its folder, checkout, worktree and output file.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{Findings, Resolver, TaskDraft};
use crate::config::fields::{At, value};
use crate::config::path_from;
use crate::config::task_file::WorktreeChoice;
use crate::git::{self, Git};
use crate::model::spec::{TaskSpec, Worktree};
use crate::model::template;
use crate::model::text::{count, quoted, slug};
use crate::process::user_folder;

/// As many as Linux follows before it gives up.
const MOST_SYMLINKS: usize = 40;

/// Commits already looked up, by checkout and reference.
type Commits = HashMap<(PathBuf, String), Option<String>>;

impl Resolver<'_> {
    pub(super) fn folder(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> PathBuf {
        let Some(written) = &draft.fields.cwd else {
            return self.cwd.to_owned();
        };
        let path = path_from(self.cwd, &written.value);
        path.canonicalize()
            .ok()
            .filter(|path| path.is_dir())
            .unwrap_or_else(|| {
                let message = format!("has the cwd {}, which is not a folder", path.display());
                findings
                    .problem(draft, written.line, message)
                    .hint("cwd is relative to where the command was typed");
                self.cwd.to_owned()
            })
    }

    pub(super) fn checkout_of(&self, cwd: &Path) -> PathBuf {
        git::top_level(cwd)
            .or(cwd.starts_with(self.project).then_some(self.project))
            .unwrap_or(cwd)
            .to_owned()
    }

    pub(super) fn output(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> Option<PathBuf> {
        let written = draft.fields.output.as_ref()?;
        let path = without_symlinks(&path_from(self.cwd, &written.value), MOST_SYMLINKS);
        if path.is_dir()
            || written.value.ends_with('/')
            || path.ancestors().skip(1).any(Path::is_file)
        {
            findings.problem(
                draft,
                written.line,
                format_args!("has the output {}, which cannot be a file", path.display()),
            );
        }
        Some(path)
    }

    /// Goes through the tasks in `order`, so that a worktree is known before those who share it.
    pub(super) fn place_in_worktrees(
        &self,
        drafts: &[TaskDraft],
        specs: &mut [TaskSpec],
        order: &[usize],
        findings: &mut Findings<'_>,
    ) {
        let mut worktrees: HashMap<String, Option<Worktree>> = self
            .earlier
            .iter()
            .map(|spec| (spec.name.clone(), spec.worktree.clone()))
            .collect();
        let mut branches: HashSet<String> = worktrees
            .values()
            .flatten()
            .map(|worktree| worktree.branch.to_lowercase())
            .collect();
        let mut commits = Commits::new();
        for &index in order {
            let (draft, spec) = (&drafts[index], &mut specs[index]);
            let choice = value(&draft.fields.worktree).unwrap_or(WorktreeChoice::No);
            if let Some(base_ref) = draft
                .fields
                .base_ref
                .as_ref()
                .filter(|_| choice != WorktreeChoice::Own)
            {
                findings
                    .problem(
                        draft,
                        base_ref.line,
                        "has a baseRef but no worktree of its own",
                    )
                    .hint("add \"worktree\": true");
            }
            let line = draft
                .fields
                .worktree
                .as_ref()
                .map_or(draft.line, |at| at.line);
            spec.worktree = match choice {
                WorktreeChoice::No => None,
                WorktreeChoice::Own => {
                    self.new_worktree(draft, &spec.cwd, &mut branches, &mut commits, findings)
                }
                WorktreeChoice::Of(owner) => worktrees.get(&owner).cloned().and_then(|shared| {
                    if shared.is_none() {
                        let message =
                            format!("wants the worktree of {}, which has none", quoted(&owner));
                        findings
                            .problem(draft, line, message)
                            .hint("give that task \"worktree\": true");
                    }
                    shared
                }),
            };
            if let Some(worktree) = &spec.worktree {
                spec.cwd = worktree
                    .path
                    .join(
                        spec.cwd
                            .strip_prefix(&worktree.repository)
                            .unwrap_or(Path::new("")),
                    )
                    .components()
                    .collect();
                spec.checkout = worktree.path.clone();
            }
            worktrees.insert(spec.name.clone(), spec.worktree.clone());
        }
    }

    fn new_worktree(
        &self,
        draft: &TaskDraft,
        cwd: &Path,
        branches: &mut HashSet<String>,
        commits: &mut Commits,
        findings: &mut Findings<'_>,
    ) -> Option<Worktree> {
        let Some(repository) = git::top_level(cwd) else {
            let message = format!(
                "wants a worktree, but {} is not in a Git repository",
                cwd.display()
            );
            findings
                .problem(draft, draft.line, message)
                .hint("run `git init` and make a first commit");
            return None;
        };
        let base = self.base(draft, repository, commits, findings)?;
        let home = user_folder("XDG_DATA_HOME", ".local/share")
            .map_err(|error| _ = findings.problem(draft, draft.line, error))
            .ok()?;
        let prefix = format!("herdr-subagents/{}/", self.run_id.short());
        let stem = Some(slug(&draft.name, 50))
            .filter(|stem| !stem.is_empty())
            .unwrap_or("task".into());
        let mut leaves =
            std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
        let leaf = leaves.find(|leaf| branches.insert(format!("{prefix}{leaf}").to_lowercase()))?;
        let repository_name = slug(
            &repository.file_name().unwrap_or_default().to_string_lossy(),
            40,
        );
        let folder = home
            .join("worktrees")
            .join(format!("{repository_name}-{}", self.run_id.short()))
            .join(&leaf);
        Some(Worktree {
            owner: draft.name.clone(),
            repository: repository.to_owned(),
            path: without_symlinks(&folder, MOST_SYMLINKS),
            branch: prefix + &leaf,
            base,
            setup: self.settings.worktree_setup.clone(),
        })
    }

    /// Pins the commit now, so that all of a batch's worktrees start alike however late they open.
    fn base(
        &self,
        draft: &TaskDraft,
        repository: &Path,
        commits: &mut Commits,
        findings: &mut Findings<'_>,
    ) -> Option<String> {
        let At {
            value: reference,
            line,
        } = draft.fields.base_ref.clone().unwrap_or(At {
            value: "HEAD".into(),
            line: draft.line,
        });
        if self.args.is_some() && template::placeholders(&reference).next().is_some() {
            return Some(reference);
        }
        let commit = commits
            .entry((repository.to_owned(), reference.clone()))
            .or_insert_with(|| {
                let left_behind = if reference == "HEAD" {
                    Git(repository).uncommitted().unwrap_or_default()
                } else {
                    Vec::new()
                };
                if let Some(first) = left_behind.first() {
                    let changes = count(left_behind.len(), "uncommitted change");
                    findings.notice(format!(
                        "worktrees start from HEAD, without your {changes} (such as {})",
                        first.display()
                    ));
                }
                Git(repository).commit(&reference)
            });
        if commit.is_none() {
            findings
                .problem(
                    draft,
                    line,
                    format_args!(
                        "branches from {}, which is not a commit",
                        quoted(&reference)
                    ),
                )
                .hint("name a branch, tag or commit that exists");
        }
        commit.clone()
    }
}

/// Like `canonicalize`, for a path that need not exist and links that may point at nothing yet.
fn without_symlinks(path: &Path, links_left: usize) -> PathBuf {
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == std::path::Component::ParentDir {
            resolved.pop();
            continue;
        }
        resolved.push(component);
        if let (Ok(target), 1..) = (resolved.read_link(), links_left) {
            resolved.pop();
            resolved = without_symlinks(&resolved.join(target), links_left - 1);
        }
    }
    resolved
}
