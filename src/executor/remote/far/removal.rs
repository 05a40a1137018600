//! Stops attempts here, and removes what they and their runs leave.

use std::time::Duration;

use super::places::{self, AttemptPlace};
use super::{cache, outcome};
use crate::attempt::teardown;
use crate::executor::remote::protocol::INCOMING;
use crate::git::is_checkout;
use crate::model::attempt::StopCause;
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::mail::Control;
use crate::model::spec::Worktree;
use crate::process::lock::{self, Lock};
use crate::process::sweep::ProcessMatcher;
use crate::store::{AttemptDir, files};
use crate::workspace::Workspace;

/// A wrapper that has not obeyed a stop by now is stuck, and is ended like any other process.
const STOP_TIMEOUT: Duration = Duration::from_secs(12);

/// Returns false if the stop could not be left for the wrapper, as on a full disk.
pub fn post_stop(dir: &AttemptDir, cause: StopCause) -> bool {
    dir.controls().post(&Control::Stop { cause }).is_ok()
}

/// Ends the attempt's wrapper by force, unless it `was_told` to stop and does so in time.
pub fn enforce_stop(dir: &AttemptDir, was_told: bool) {
    if was_told && lock::is_freed_within(&dir.lock_path(), STOP_TIMEOUT) {
        return;
    }
    if let Ok(spec) = dir.spec() {
        let matcher = ProcessMatcher::new(spec.id, dir.state().wrapper);
        matcher.end_with(&teardown::load_descendants(dir));
    }
}

fn worktree_of(place: &AttemptPlace) -> Option<Worktree> {
    let worktree = place.dir().spec().ok()?.task.worktree?;
    is_checkout(&worktree.repository).then_some(worktree)
}

/// Call it once home has all that was sent. A worktree with work that Git could not save stays, with its records.
pub fn remove_if_all_saved(place: &AttemptPlace) -> Result<()> {
    // Home does not wait for this, so a `cleanup` there may be removing the same things already.
    let _lock = Lock::take(&place.host_lock_path())?;
    let Some(worktree) = worktree_of(place) else {
        // The record of an attempt that was called off must stay, in case its `Begin` is still on its way.
        return Ok(());
    };
    let workspace = Workspace::of(&worktree);
    workspace.retire()?;
    if workspace.exists() {
        return Ok(());
    }
    workspace.delete()?;
    // The outcome stays for the same reason, and takes little room.
    files::remove_dir(&place.path().join("attempts"))?;
    files::remove_dir(&place.path().join(INCOMING))
}

/// Ends whatever of the run is still alive, and removes it all, except for work that Git cannot save.
pub fn remove_run(run: &Id) -> Result<()> {
    for place in AttemptPlace::all_of(run)? {
        let dir = place.dir();
        if place.outcome()?.is_none() {
            enforce_stop(&dir, post_stop(&dir, StopCause::RunCancelled));
        }
        let _lock = Lock::take(&place.host_lock_path())?;
        outcome::conclude(&place)?;
        if let Some(worktree) = worktree_of(&place) {
            Workspace::of(&worktree).delete()?;
        }
        // Whoever gets the lock next must find nothing left to remove.
        files::remove_dir(&place.path().join("attempts"))?;
    }
    cache::forget_run(run)?;
    files::remove_dir(&places::run_folder(run)?)
}
