//! Makes a worktree in which the project runs.

use std::ffi::OsStr;
use std::path::Path;

use super::branch::Position;
use super::furnish::Furnishing;
use super::ledger::{Activity, Ledger, RepositoryState};
use super::locks::WorktreeUse;
use super::{Workspace, instructions};
use crate::git::{Git, ScratchIndex, is_checkout};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::text::{last_lines, one_line};
use crate::store::files;

impl Workspace {
    /// Makes the worktree unless it is there, on its branch if an earlier attempt left one.
    /// `attempt` has then entered a new one, as [`Activity::SettingUp`].
    /// Also returns what the user should be told.
    pub fn open(&self, attempt: &Id) -> Result<(WorktreeUse, Vec<String>)> {
        let _lock = self.lock()?;
        if self.worktree.path != self.expected_folder || !self.holds_its_folder() {
            let folder = self.expected_folder.display();
            let message = format!(
                "{folder} is no longer the folder of {}",
                self.worktree.branch
            );
            return Err(Error::new(Code::WrongState, message).hint("try again"));
        }
        let in_use = self.begin_use()?;
        if self.exists() {
            return Ok((in_use, Vec::new()));
        }
        let is_occupied = self
            .worktree
            .path
            .read_dir()
            .is_ok_and(|mut entries| entries.next().is_some());
        if is_occupied && !self.is_unfinished() {
            let message = format!(
                "{} is not a worktree of this repository",
                self.worktree.path.display()
            );
            let hint = "if the project has moved, run `git worktree repair` in it";
            return Err(Error::new(Code::WrongState, format!("{message}; {hint}")));
        }
        self.mark_unfinished()?;
        let position = self.position()?;
        let (mut ledger, notices) = match self.clean_for(&position) {
            Ok(Some(ledger)) => (ledger, Vec::new()),
            // Whatever stood in the way of cleaning goes with the folder.
            Ok(None) | Err(_) => self.make(position)?,
        };
        ledger.attempts.insert(attempt.clone(), Activity::SettingUp);
        self.save_ledger(&ledger)?;
        self.mark_finished()?;
        Ok((in_use, notices))
    }

    /// Makes the folder anew, and returns its ledger and what the user should be told.
    fn make(&self, position: Position) -> Result<(Ledger, Vec<String>)> {
        self.source.cancel_token().check()?;
        self.register(&position)?;
        let top = self.fill(Path::new(""), position)?;
        let notices = self.run_checkout_hook(&top.position)?;
        let mut ledger = Ledger::new(self.worktree.base.clone(), top);
        ledger.awaits_baseline = self.slot_folder().is_some();
        Ok((ledger, notices))
    }

    /// Whether `worktreeSetup` has yet to succeed here.
    pub fn needs_setup(&self) -> Result<bool> {
        Ok(self.worktree.setup.is_some() && self.load_ledger()?.setup != self.worktree.setup)
    }

    pub fn record_setup(&self) -> Result<()> {
        let _lock = self.lock()?;
        let mut ledger = self.load_ledger()?;
        ledger.setup.clone_from(&self.worktree.setup);
        self.save_ledger(&ledger)
    }

    /// Adds an empty worktree. The slow part, its files, then needs no lock on the repository.
    fn register(&self, position: &Position) -> Result<()> {
        let path = &self.worktree.path;
        self.delete_files()?;
        let _lock = self.lock_repository()?;
        self.unregister();
        if let Some(parent) = path.parent() {
            files::create_dir(parent)?;
            instructions::gather_above(&self.worktree.repository, parent)?;
        }
        self.source.set_ref(
            &format!("refs/heads/{}", self.worktree.branch),
            &position.branch,
        )?;
        let add = ["worktree", "add", "--quiet", "--no-checkout", "--"].map(OsStr::new);
        self.source
            .run(&[&add[..], &[path.as_os_str(), self.worktree.branch.as_ref()]].concat())?;
        Ok(())
    }

    /// Checks out and furnishes the repository at `place` in the worktree, and its submodules.
    /// Its HEAD is at `position.branch`, so a snapshot shows as uncommitted, as it does for the user.
    fn fill(&self, place: &Path, position: Position) -> Result<RepositoryState> {
        let source = self.source.in_folder(place);
        let git = self.git().in_folder(place);
        share_filter_keys(&source, &git)?;
        git.run(&[
            "read-tree",
            "--reset",
            "-u",
            "--no-recurse-submodules",
            "HEAD",
        ])?;
        if position.has_snapshot() {
            ScratchIndex::copy_of(&git)?.switch_files(&position.branch, &position.work)?;
        }
        let on_branch = git.gitlinks_of(&position.branch)?;
        let in_work = if position.has_snapshot() {
            git.gitlinks_of(&position.work)?
        } else {
            on_branch.clone()
        };
        let files = git.tree_of(&position.work)?;
        let mut state = RepositoryState::new(position, files);
        for link in in_work {
            let place = place.join(&link.path);
            // The user has left this submodule out of their own checkout, or a sparse one does.
            if !is_checkout(&self.worktree.repository.join(&place))
                || !self.worktree.path.join(&place).is_dir()
            {
                continue;
            }
            let recorded = on_branch
                .iter()
                .find(|recorded| recorded.path == link.path)
                .unwrap_or(&link);
            let position = Position {
                branch: recorded.commit.clone(),
                work: link.commit.clone(),
                published: link.commit,
            };
            self.clone_submodule(&place, &position)?;
            state
                .submodules
                .insert(link.path, self.fill(&place, position)?);
        }
        let furnishing = Furnishing::plan(&self.worktree, &self.source, place)?;
        let _lock = self.lock_copying()?;
        state.furnished = furnishing.carry_out(&source, git.folder())?;
        Ok(state)
    }

    /// The clone borrows the objects of the user's own, so it needs no network and little room.
    fn clone_submodule(&self, place: &Path, position: &Position) -> Result<()> {
        let source = self.source.in_folder(place);
        let git = self.git().in_folder(place);
        let clone = [
            "clone",
            "--quiet",
            "--shared",
            "--no-checkout",
            "--origin=origin",
            "--",
        ]
        .map(Path::new);
        self.source
            .run(&[&clone[..], &[source.folder(), git.folder()]].concat())?;
        if let Ok(url) = source.text(&["config", "remote.origin.url"]) {
            git.run(&["config", "remote.origin.url", &url])?;
        }
        // Filters such as git-crypt's are set up in each clone, and are not cloned.
        let filters = source
            .text(&["config", "--local", "--get-regexp", r"^filter\."])
            .unwrap_or_default();
        for (key, value) in filters.lines().filter_map(|line| line.split_once(' ')) {
            git.run(&["config", key, value])?;
        }
        if git.commit(&position.branch)?.is_none() {
            // The branch records a commit that the user has not fetched.
            git.run(&["fetch", "--quiet", "origin", &position.branch])?;
        }
        git.set_ref("HEAD", &position.branch)
    }

    /// Runs the hook once the worktree has what such hooks rely on, such as installed packages.
    /// Git does not undo a checkout whose hook fails, and neither do we.
    fn run_checkout_hook(&self, position: &Position) -> Result<Vec<String>> {
        let no_commit = "0".repeat(position.branch.len());
        let hook = [
            "hook",
            "run",
            "--ignore-missing",
            "post-checkout",
            "--",
            &no_commit,
            &position.branch,
            "1",
        ];
        let Err(error) = self.git().run(&hook) else {
            return Ok(Vec::new());
        };
        self.source.cancel_token().check()?;
        // Without the worktree's own name, one notice serves for every task.
        let said = error.message.replace(
            &format!("git failed in {}: ", self.worktree.path.display()),
            "",
        );
        let said = one_line(&last_lines(&said, 3), 300);
        Ok(vec![format!(
            "the post-checkout hook failed in a worktree, and the task goes on: {said}"
        )])
    }
}

/// git-crypt looks for its keys in Git's folder for the working tree, which a new one has to itself.
fn share_filter_keys(source: &Git, git: &Git) -> Result<()> {
    let candidates =
        [source.own_folder()?, source.common_folder()?].map(|folder| folder.join("git-crypt"));
    if let Some(keys) = candidates.iter().find(|keys| keys.exists()) {
        let link = git.own_folder()?.join("git-crypt");
        std::os::unix::fs::symlink(keys, &link).at("create", &link)?;
    }
    Ok(())
}
