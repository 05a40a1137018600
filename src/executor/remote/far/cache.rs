//! The repository that keeps a project's commits between tasks, so that only differences need to be sent.
//!
//! It has no commit checked out. Each submodule has a repository of its own at its usual place inside it, which is
//! where a new worktree looks for it.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::places;
use crate::executor::remote::channel::{Channel, out_of_turn};
use crate::executor::remote::protocol::{FromMachine, ToMachine, pack_name};
use crate::executor::remote::transfer::FileReceiver;
use crate::git::{Git, is_checkout};
use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::process::lock::Lock;
use crate::store::files::{self, Durability};

/// Below this, each run has a ref for every commit that it was sent.
const RECEIVED: &str = "refs/received";
/// This stays when a run is removed, and keeps the cache warm.
const LATEST: &str = "refs/latest";
const MOST_TIPS: &str = "--count=200";

/// Receives the commits for the repository at `place` of a cache.
pub fn take_code(
    channel: &Channel,
    run: &Id,
    cache: &str,
    place: &Path,
    uses_sha256: bool,
) -> Result<()> {
    let top = places::cache_folder(cache)?;
    let git = Git::at(&top.join(place));
    files::create_dir(git.folder())?;
    // Tasks that start together take turns here, so that only the first is sent the whole history.
    let _turn = lock(&top)?;
    if !is_checkout(git.folder()) {
        let format = if uses_sha256 { "sha256" } else { "sha1" };
        git.run(&["init", "--quiet", &format!("--object-format={format}")])?;
    }
    note_use(run, git.folder())?;
    let listing = git.text(&[
        "for-each-ref",
        "--sort=-committerdate",
        MOST_TIPS,
        "--format=%(objectname) %(refname)",
        LATEST,
        RECEIVED,
    ])?;
    let refs: Vec<(&str, &str)> = listing
        .lines()
        .filter_map(|line| line.split_once(' '))
        .collect();
    let tips = refs.iter().map(|(tip, _)| tip.to_string()).unique();
    channel.send(&FromMachine::Tips(tips.collect()))?;

    let git_folder = git.own_folder()?;
    let incoming = tempfile::tempdir_in(&git_folder).at("create a folder in", &git_folder)?;
    let mut receiver = FileReceiver::new(incoming.path(), |_| true);
    let (commits, shallow) = loop {
        match channel.receive()? {
            (ToMachine::Piece(piece), bytes) => receiver.write(&piece, &bytes)?,
            (ToMachine::Commits { commits, shallow }, _) => break (commits, shallow),
            _ => return Err(out_of_turn()),
        }
    };
    add_shallow_ends(&git_folder.join("shallow"), shallow)?;
    if let Some(pack) = files::existing(incoming.path().join(pack_name(0))) {
        git.add_pack(&pack)?;
    }
    let of_run = commits
        .iter()
        .map(|commit| (format!("{RECEIVED}/{run}/{commit}"), commit));
    let latest = commits.first().map(|commit| (LATEST.to_owned(), commit));
    // Most tasks of a run start from the same commits as its first.
    let is_new = |(name, commit): &(String, &String)| !refs.contains(&(commit, name));
    git.set_refs(of_run.chain(latest).filter(is_new))
}

/// Held while a cache, or a repository in it, is changed.
fn lock(top: &Path) -> Result<Lock> {
    Lock::take(&top.with_added_extension("lock"))
}

fn add_shallow_ends(path: &Path, ends: Vec<String>) -> Result<()> {
    if ends.is_empty() {
        return Ok(());
    }
    let earlier = files::read_text(path)?.unwrap_or_default();
    let all = earlier.lines().map(str::to_owned).chain(ends).unique();
    let text = all.map(|commit| commit + "\n").join("");
    files::write(path, text.as_bytes(), Durability::Synced)
}

fn repositories_folder(run: &Id) -> Result<PathBuf> {
    Ok(places::run_folder(run)?.join("repositories"))
}

/// Notes that `run` has refs in a repository, so that they can be removed with it.
fn note_use(run: &Id, repository: &Path) -> Result<()> {
    let folder = repositories_folder(run)?;
    let name = repository.as_os_str().as_encoded_bytes();
    let note = folder.join(uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, name).to_string());
    if note.exists() {
        return Ok(());
    }
    files::create_dir(&folder)?;
    files::write_json(&note, &repository, Durability::Cached)
}

/// Deletes a run's refs from every cache. The files that machines' settings had sent go with a cache's last run.
pub fn forget_run(run: &Id) -> Result<()> {
    for note in files::list(&repositories_folder(run)?)? {
        let Ok(repository) = files::require_json::<PathBuf>(&note) else {
            continue;
        };
        if !is_checkout(&repository) {
            continue;
        }
        let git = Git::at(&repository);
        let short = run.short();
        let patterns = [
            format!("{RECEIVED}/{run}"),
            format!("refs/heads/herdr-subagents/{short}"),
            format!("refs/herdr-subagents/{short}"),
        ];
        for pattern in patterns {
            git.delete_refs(&git.refs_matching(&pattern)?)?;
        }
        if git.refs_matching(RECEIVED)?.is_empty() {
            // With one `-f`, this leaves the submodules' repositories.
            git.run(&["clean", "-fdxq"])?;
            git.run(&["-c", "gc.autoDetach=false", "gc", "--auto", "--quiet"])?;
        }
    }
    Ok(())
}
