//! Turns a writer's changes into commits, in the worktree's repository and in its submodules.

use std::collections::{BTreeMap, HashSet};

use std::path::{Path, PathBuf};

use super::history::OwnCommits;
use crate::git::{Git, Gitlink, is_checkout};
use crate::model::error::{Code, Error, Result};
use crate::model::paths::path_list;
use crate::workspace::Workspace;
use crate::workspace::branch::Position;
use crate::workspace::ledger::RepositoryState;
use crate::workspace::scan::Scan;

/// One save. [`Self::prepare`] only makes commits, and [`Self::apply`] moves the refs to them.
pub struct Saver<'a> {
    workspace: &'a Workspace,
    message: &'a str,
    /// Submodules come before the repository that holds them.
    updates: Vec<RepositoryUpdate>,
    /// Why some of the work stays in the worktree alone, while the rest is saved.
    pub unsaved: Vec<String>,
    pub commit_first: Vec<PathBuf>,
    pub warnings: Vec<String>,
}

struct RepositoryUpdate {
    place: PathBuf,
    found: Scan,
    /// The tree that the files are to become. It differs if commits from elsewhere were merged in.
    files: String,
    position: Position,
    /// A submodule's new commits must be copied to the user's checkout, since this clone will go.
    /// This is the commit that they follow.
    exports_from: Option<String>,
}

/// The trees of one repository after a writer's changes.
struct Trees {
    /// The snapshot and the work.
    work: String,
    /// The work alone. `None` if it cannot stand without the snapshot.
    branch: Option<String>,
}

impl<'a> Saver<'a> {
    pub fn new(workspace: &'a Workspace, message: &'a str) -> Self {
        Self {
            workspace,
            message,
            updates: Vec::new(),
            unsaved: Vec::new(),
            commit_first: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// Returns the state that the worktree will be in after [`Self::apply`].
    pub fn prepare(&mut self, top: &RepositoryState) -> Result<RepositoryState> {
        self.prepare_repository(Path::new(""), top)
    }

    fn prepare_repository(
        &mut self,
        place: &Path,
        before: &RepositoryState,
    ) -> Result<RepositoryState> {
        let git = self.workspace.git().in_folder(place);
        let is_top = place.as_os_str().is_empty();
        let index = git.index_summary()?;
        check_no_conflict_is_left(&git, index.unmerged)?;
        let mut state = before.clone();
        state.submodules = self.prepare_submodules(place, before, index.gitlinks)?;
        let (found, staged) = self.workspace.scan_files(place, &state)?;
        self.warn_of_left_out(place, &staged, "came from your checkout");
        self.note_nested(place, &mut state, &found.nested);

        let mut not_the_work: HashSet<PathBuf> = staged.into_iter().collect();
        not_the_work.extend(git.changed_between(&before.position.branch, &before.files)?);
        let users_checkout = is_top.then_some(&self.workspace.source);
        let history = OwnCommits::read(&git, before, &not_the_work, users_checkout)?;
        let trees = self.separate_work(&git, place, before, &state, &found.tree, &history)?;

        state.files = found.tree.clone();
        state.position = self.commit(&git, &before.position, trees, &history)?;
        if is_top && !state.position.awaits_commit() {
            self.merge_commits_left_elsewhere(&git, before, &mut state, &history, &not_the_work)?;
        }
        let needs_export = !is_top
            && state.position != before.position
            && self.check_can_export(place, &state.position)?;
        self.updates.push(RepositoryUpdate {
            place: place.to_owned(),
            found,
            files: state.files.clone(),
            position: state.position.clone(),
            exports_from: needs_export.then(|| before.position.branch.clone()),
        });
        Ok(state)
    }

    fn prepare_submodules(
        &mut self,
        place: &Path,
        before: &RepositoryState,
        in_index: Vec<Gitlink>,
    ) -> Result<BTreeMap<PathBuf, RepositoryState>> {
        let git = self.workspace.git().in_folder(place);
        let mut paths: Vec<PathBuf> = in_index.into_iter().map(|link| link.path).collect();
        paths.extend(before.submodules.keys().cloned());
        let mut submodules = BTreeMap::new();
        for path in paths {
            let submodule = git.in_folder(&path);
            if submodules.contains_key(&path) {
                continue;
            }
            if !is_checkout(submodule.folder()) {
                if submodule
                    .folder()
                    .read_dir()
                    .is_ok_and(|mut entries| entries.next().is_some())
                {
                    let shown = place.join(&path);
                    self.unsaved.push(format!(
                        "{} is a submodule that is not initialised",
                        shown.display()
                    ));
                }
                continue;
            }
            let known = match before.submodules.get(&path) {
                Some(known) => known.clone(),
                None => self.adopt_submodule(&place.join(&path))?,
            };
            let saved = self.prepare_repository(&place.join(&path), &known)?;
            submodules.insert(path, saved);
        }
        Ok(submodules)
    }

    /// The state of a submodule that the task itself has initialised or added.
    fn adopt_submodule(&self, place: &Path) -> Result<RepositoryState> {
        let git = self.workspace.git().in_folder(place);
        let head = git.text(&["rev-parse", "HEAD"])?;
        if !git.is_on_a_remote(&head)? {
            return Err(no_home_for(place));
        }
        Ok(RepositoryState::new(
            Position::at(&head),
            git.tree_of(&head)?,
        ))
    }

    /// Whether a submodule's new commits are to be copied. It fails if they would be lost.
    fn check_can_export(&self, place: &Path, position: &Position) -> Result<bool> {
        if is_checkout(&self.workspace.worktree.repository.join(place)) {
            return Ok(true);
        }
        if self
            .workspace
            .git()
            .in_folder(place)
            .is_on_a_remote(&position.branch)?
        {
            return Ok(false);
        }
        Err(no_home_for(place))
    }

    fn note_nested(&mut self, place: &Path, state: &mut RepositoryState, nested: &[PathBuf]) {
        state.nested.retain(|path, _| nested.contains(path));
        for path in nested {
            let is_work = *state.nested.entry(path.clone()).or_insert(true);
            if is_work {
                self.unsaved.push(format!(
                    "{} is a repository of its own",
                    place.join(path).display()
                ));
            }
        }
    }

    /// Takes the change from the last look to `files`, and applies it to what was saved before.
    fn separate_work(
        &mut self,
        git: &Git,
        place: &Path,
        before: &RepositoryState,
        now: &RepositoryState,
        files: &str,
        history: &OwnCommits,
    ) -> Result<Trees> {
        let old_work = git.tree_of(&before.position.work)?;
        let applied = git.apply_change(&before.files, files, &old_work)?;
        // Where the task changed what set-up or a gate had changed, the file is now the task's.
        let mut taken_whole = applied.conflicts;
        taken_whole.extend(history.merged_from_user.iter().cloned());
        let (of_setup, taken_whole): (Vec<_>, Vec<_>) = taken_whole
            .into_iter()
            .partition(|path| before.made_by_setup.contains(path));
        self.warn_of_left_out(place, &of_setup, "came from the worktree's set-up");
        let work = git.tree_with_files_of(&applied.tree, files, &taken_whole)?;
        let work = git.tree_with_files_of(&work, &old_work, &of_setup)?;
        if !before.position.has_snapshot() {
            return Ok(Trees {
                branch: Some(work.clone()),
                work,
            });
        }

        let published = git.tree_of(&before.position.published)?;
        let applied =
            git.apply_change(&published, &work, &git.tree_of(&before.position.branch)?)?;
        let moved = moved_submodules(before, now);
        let mut conflicts = applied.conflicts;
        conflicts.retain(|path| {
            !now.submodules.contains_key(path) && !history.merged_from_user.contains(path)
        });
        if conflicts.is_empty() {
            let branch = git.tree_with_files_of(&applied.tree, &work, &history.merged_from_user)?;
            let branch = Some(git.tree_with_gitlinks(&branch, &moved)?);
            return Ok(Trees { work, branch });
        }
        if !place.as_os_str().is_empty() {
            let files: Vec<_> = conflicts.iter().map(|path| place.join(path)).collect();
            let message = format!(
                "its changes in a submodule build on your uncommitted {}",
                path_list(&files)
            );
            return Err(Error::new(Code::GitFailed, message));
        }
        self.commit_first = crate::model::paths::storable_paths(conflicts);
        Ok(Trees { work, branch: None })
    }

    fn commit(
        &self,
        git: &Git,
        before: &Position,
        trees: Trees,
        history: &OwnCommits,
    ) -> Result<Position> {
        let mut position = before.clone();
        if let Some(tree) = &trees.branch {
            let parents: Vec<&str> = history.parents.iter().map(String::as_str).collect();
            position.branch = match parents[..] {
                [only] if git.tree_of(only)? == *tree => only.to_owned(),
                _ => git.commit_tree(tree, &parents, self.message)?,
            };
        }
        if !before.has_snapshot() {
            return Ok(Position::at(&position.branch));
        }
        if git.tree_of(&before.work)? != trees.work {
            position.work = git.private_commit(&trees.work, &[&before.work])?;
        }
        if trees.branch.is_some() {
            position.published = position.work.clone();
        }
        Ok(position)
    }

    /// The task may have committed in one place and ended in another.
    fn merge_commits_left_elsewhere(
        &mut self,
        git: &Git,
        before: &RepositoryState,
        state: &mut RepositoryState,
        history: &OwnCommits,
        not_the_work: &HashSet<PathBuf>,
    ) -> Result<()> {
        let branch = &self.workspace.worktree.branch;
        let mut wanted: Vec<String> = self.workspace.tip()?.into_iter().collect();
        // What it left on another branch is its work only if it has no other. Otherwise it is
        // likelier a try that it gave up, which its gate never saw.
        let has_other_work = state.position != before.position;
        for commit in git.commits_left_by_checkouts().unwrap_or_default() {
            if wanted.contains(&commit) || git.contains(&history.head, &commit)? {
                continue;
            }
            if has_other_work || wanted.len() > 1 {
                self.warnings.push(format!(
                    "it also made the commit {commit}, which is not on {branch}"
                ));
            } else {
                wanted.push(commit);
            }
        }
        for commit in wanted {
            if git.contains(&history.head, &commit)?
                || git.contains(&state.position.branch, &commit)?
            {
                continue;
            }
            let ours = state.position.branch.clone();
            let merged = git.merge_commits(&ours, &commit)?;
            let touched = git.changed_by_commits(&commit, &[&ours])?;
            let is_entangled = commit != before.position.branch
                && touched.iter().any(|path| not_the_work.contains(path));
            if !merged.conflicts.is_empty() || is_entangled {
                let message = format!(
                    "the worktree was moved off {branch}, and what it holds does not merge with the commit {commit}"
                );
                return Err(Error::new(Code::GitFailed, message));
            }
            let our_tree = git.tree_of(&ours)?;
            let follow = |tree: &str| -> Result<String> {
                let applied = git.apply_change(&our_tree, &merged.tree, tree)?;
                git.tree_with_files_of(&applied.tree, &merged.tree, &applied.conflicts)
            };
            let tip = if git.contains(&commit, &ours)? {
                commit
            } else {
                git.commit_tree(&merged.tree, &[&commit, &ours], self.message)?
            };
            state.files = follow(&state.files)?;
            state.position = if state.position.has_snapshot() {
                let tree = follow(&git.tree_of(&state.position.work)?)?;
                let work = git.private_commit(&tree, &[&state.position.work])?;
                Position {
                    branch: tip,
                    published: work.clone(),
                    work,
                }
            } else {
                Position::at(&tip)
            };
        }
        Ok(())
    }

    fn warn_of_left_out(&mut self, place: &Path, paths: &[PathBuf], reason: &str) {
        if !paths.is_empty() {
            let paths: Vec<_> = paths.iter().map(|path| place.join(path)).collect();
            self.warnings.push(format!(
                "its branch leaves out {}, which {reason}",
                path_list(&paths)
            ));
        }
    }

    pub fn apply(&mut self) -> Result<()> {
        for update in std::mem::take(&mut self.updates) {
            if let Some(before) = &update.exports_from {
                self.export(&update, before)?;
            }
            if update.files != update.found.tree {
                update
                    .found
                    .index
                    .switch_files(&update.found.tree, &update.files)?;
            }
            self.workspace
                .reset_to(&update.place, &update.position, update.found.index)?;
        }
        Ok(())
    }

    /// Puts a submodule's commits on a branch in the user's own copy of that submodule, from where
    /// the merged work can be checked out and pushed.
    fn export(&self, update: &RepositoryUpdate, before: &str) -> Result<()> {
        let branch = &self.workspace.worktree.branch;
        let clone = self.workspace.worktree.path.join(&update.place);
        let mut refspecs = vec![format!("+{}:refs/heads/{branch}", update.position.branch)];
        if update.position.has_snapshot() {
            refspecs.push(format!("+{}:refs/{branch}/work", update.position.work));
        }
        self.workspace
            .source
            .in_folder(&update.place)
            .fetch_commits(&clone, &refspecs)?;
        self.keep_changed_files(update, before)
    }

    /// A submodule's repository is easily deleted and cloned again, and the task's branch would then
    /// point at nothing. So the files that changed are kept in the main repository too, until `cleanup`.
    fn keep_changed_files(&self, update: &RepositoryUpdate, before: &str) -> Result<()> {
        let git = self.workspace.git().in_folder(&update.place);
        let tip = &update.position.branch;
        let files = git.tree_of_files(tip, &git.changed_between(before, tip)?)?;
        let commit = git.private_commit(&files, &[])?;
        let refspec = format!(
            "+{commit}:refs/{}/submodule-files-{tip}",
            self.workspace.worktree.branch
        );
        self.workspace
            .source
            .fetch_commits(git.folder(), &[refspec])
    }
}

/// The submodules whose own branch has moved, at its new tip.
fn moved_submodules(before: &RepositoryState, now: &RepositoryState) -> Vec<Gitlink> {
    let earlier = super::gitlinks(before, |position| &position.branch);
    let mut links = super::gitlinks(now, |position| &position.branch);
    links.retain(|link| !earlier.contains(link));
    links
}

fn no_home_for(place: &Path) -> Error {
    let message = format!(
        "{} is a repository of its own, with commits that neither your checkout nor a remote can hold",
        place.display()
    );
    Error::new(Code::GitFailed, message)
}

/// A conflict counts as resolved once its file has no markers, whether or not it was staged.
fn check_no_conflict_is_left(git: &Git, mut unresolved: Vec<PathBuf>) -> Result<()> {
    if git.operation_under_way()? == Some("rebase") {
        return Err(Error::new(
            Code::GitFailed,
            "the worktree is in the middle of a rebase",
        ));
    }
    unresolved.retain(|path| {
        std::fs::read(git.folder().join(path)).is_ok_and(|content| has_conflict_markers(&content))
    });
    if unresolved.is_empty() {
        return Ok(());
    }
    let message = format!(
        "the worktree has unresolved conflicts in {}",
        path_list(&unresolved)
    );
    Err(Error::new(Code::GitFailed, message))
}

fn has_conflict_markers(content: &[u8]) -> bool {
    let mut lines = content.split(|byte| *byte == b'\n');
    lines.any(|line| line.starts_with(b"<<<<<<<") || line.starts_with(b">>>>>>>"))
}
