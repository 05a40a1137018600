//! Decides what becomes of the commits that a task made by itself.

use std::collections::HashSet;
use std::path::PathBuf;

use itertools::Itertools;

use crate::git::Git;
use crate::model::error::Result;
use crate::workspace::ledger::RepositoryState;

/// What a task did to HEAD since the last look.
pub struct OwnCommits {
    pub head: String,
    /// For the commit that saves the work. They are the task's own commits, unless one of those
    /// took in something that is not its work, as `git add --all` does. Then all are replaced.
    pub parents: Vec<String>,
    /// Files that were not the task's work, and that the user has since committed and the task has
    /// merged. Leaving their changes out would now undo the user's commit.
    pub merged_from_user: Vec<PathBuf>,
}

impl OwnCommits {
    /// `not_the_work` are the files that differed from the branch before the task began.
    pub fn read(
        git: &Git,
        before: &RepositoryState,
        not_the_work: &HashSet<PathBuf>,
        users_checkout: Option<&Git>,
    ) -> Result<Self> {
        let saved = before.position.branch.as_str();
        let head = git.commit("HEAD")?.unwrap_or_else(|| saved.to_owned());
        let mut parents = vec![head.clone()];
        if git.operation_under_way()? == Some("merge") {
            parents.extend(git.commit("MERGE_HEAD")?);
        }
        let mut history = Self {
            head,
            parents,
            merged_from_user: Vec::new(),
        };
        if not_the_work.is_empty() || history.parents == [saved] {
            return Ok(history);
        }

        let mut known = vec![saved.to_owned()];
        if let Some(users_head) = users_checkout
            .map(|checkout| checkout.commit("HEAD"))
            .transpose()?
            .flatten()
        {
            for parent in &history.parents {
                if let Some(shared) = git.merge_base(parent, &users_head)?
                    && !git.contains(saved, &shared)?
                {
                    let fork = git
                        .merge_base(saved, &shared)?
                        .unwrap_or_else(|| saved.to_owned());
                    let changed = git.changed_between(&fork, &shared)?;
                    history.merged_from_user.extend(
                        changed
                            .into_iter()
                            .filter(|path| not_the_work.contains(path)),
                    );
                    known.push(shared);
                }
            }
        }

        let known_commits: Vec<&str> = known.iter().map(String::as_str).collect();
        let touched = git.changed_by_commits(&history.head, &known_commits)?;
        if touched.iter().any(|path| not_the_work.contains(path)) {
            let fork = git
                .merge_base(saved, &history.head)?
                .unwrap_or_else(|| saved.to_owned());
            let merged = history.parents.drain(1..).chain(known.drain(1..));
            history.parents = std::iter::once(fork).chain(merged).unique().collect();
        }
        Ok(history)
    }
}
