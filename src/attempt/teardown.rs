//! The end of an attempt: stop its processes and keep what it made. The wrapper does this, or else whoever finds it dead.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use super::session::SessionFollower;
use super::{report, review};
use crate::model::attempt::{AttemptSpec, AttemptState, Delivery};
use crate::model::error::Result;
use crate::model::text::strip_escapes;
use crate::process::call::call;
use crate::process::descendants::Descendants;
use crate::process::sweep::ProcessMatcher;
use crate::process::{environment, own_program};
use crate::store::files::{self, Durability};
use crate::store::{AttemptDir, RunDir};

const NESTED_CANCEL_DEADLINE: Duration = Duration::from_secs(30);

/// Notes a run that the attempt started, so that it ends with the attempt.
pub fn register_nested_run(parent: &AttemptDir, run: &RunDir) -> Result<()> {
    let folder = parent.nested_runs_folder();
    files::create_dir(&folder)?;
    files::write_json(&folder.join(run.name()), &run.path(), Durability::Synced)
}

/// Records the processes seen so far, so that they can be ended even if the wrapper is killed.
pub fn save_descendants(dir: &AttemptDir, descendants: &Descendants) -> Result<()> {
    files::write_json(&descendants_path(dir), descendants, Durability::Cached)
}

/// Without a readable record, the attempt's processes are still looked for in the other ways.
pub fn load_descendants(dir: &AttemptDir) -> Descendants {
    match files::read_json(&descendants_path(dir)) {
        Ok(Some(descendants)) => descendants,
        Ok(None) | Err(_) => Descendants::default(),
    }
}

fn descendants_path(dir: &AttemptDir) -> PathBuf {
    dir.path().join("processes.json")
}

/// Cancels the runs that the attempt started, and then ends all its processes.
pub fn end_processes(dir: &AttemptDir, matcher: &ProcessMatcher<'_>) {
    for note in files::list(&dir.nested_runs_folder()).unwrap_or_default() {
        if let Ok(path) = files::require_json(&note) {
            cancel_nested_run(&find_nested_run(dir, path));
        }
    }
    matcher.end_with(&load_descendants(dir));
}

/// The run that a note names. A path inside the project in which the attempt was prepared is taken to be
/// inside the one in which it is found, so that a copy of a project never cancels the original's run.
fn find_nested_run(dir: &AttemptDir, noted: PathBuf) -> RunDir {
    // `AttemptDir::spec` would give the project's present place.
    if let Ok(stored) = files::require_json::<AttemptSpec>(&dir.spec_path())
        && let Ok(inside) = noted.strip_prefix(&stored.project)
    {
        let project = dir.task().run().project();
        return RunDir::at(project.root().join(inside));
    }
    RunDir::at(noted)
}

/// If this fails, the run's children are still ended, since their environment names the attempt.
fn cancel_nested_run(run: &RunDir) {
    let Ok(program) = own_program() else { return };
    let mut cancel = Command::new(program);
    cancel
        .args(["cancel", run.name(), "--project"])
        .arg(run.project().root());
    environment::leave_attempt(&mut cancel);
    let _ = call(&mut cancel, NESTED_CANCEL_DEADLINE);
}

/// Brings `state` and the attempt's files to their final form, once its processes are gone.
///
/// If no result was reported, the output, the report's summary or the agent's last answer is saved
/// as the result, whichever exists first.
pub fn save_partial_result(
    dir: &AttemptDir,
    state: &mut AttemptState,
    session: Option<&mut SessionFollower>,
) -> Result<()> {
    // Pi creates its session with the usual permissions, and our records are private.
    let _ = std::fs::set_permissions(dir.session_path(), std::fs::Permissions::from_mode(0o600));
    review::take_account(dir, session.is_some(), state);
    let mut last_answer = None;
    if let Some(session) = session {
        session.catch_up(state);
        last_answer = session.transcript.last_answer.clone();
    }
    clear_live_state(state);
    dir.outbox().take(|_| true);

    let has_result = dir
        .result_path()
        .metadata()
        .is_ok_and(|file| file.len() > 0);
    if has_result {
        return Ok(());
    }
    let stand_in = if let Some(output) = files::read(&dir.output_path())? {
        strip_escapes(&output)
    } else if let Some(summary) = report::summary(dir) {
        summary.into_bytes()
    } else if let Some(answer) = last_answer {
        answer.into_bytes()
    } else {
        return Ok(());
    };
    files::write(&dir.result_path(), &stand_in, Durability::Synced)
}

/// Removes what can only be true of a running attempt.
pub fn clear_live_state(state: &mut AttemptState) {
    for message in &mut state.messages {
        if message.delivery == Delivery::Queued {
            message.delivery = Delivery::Missed;
        }
    }
    state.attention = None;
    state.tool = None;
    state.waiting_for = None;
    state.stalled = false;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::RunnerSpec;
    use crate::runner::samples::attempt_spec;

    #[test]
    fn a_copied_project_finds_its_own_nested_run() {
        let copy = tempfile::tempdir().unwrap();
        let runs = copy.path().join(".pi/herdr-subagents/runs");
        let dir = AttemptDir::at(runs.join("outer/tasks/01-look/attempts/1"));
        std::fs::create_dir_all(dir.path()).unwrap();
        let spec = attempt_spec(RunnerSpec::Pi);
        files::write_json(&dir.spec_path(), &spec, Durability::Cached).unwrap();

        let original = spec.project.join(".pi/herdr-subagents/runs/inner");
        assert_eq!(find_nested_run(&dir, original).path(), runs.join("inner"));
        let elsewhere = PathBuf::from("/other/.pi/herdr-subagents/runs/inner");
        assert_eq!(find_nested_run(&dir, elsewhere.clone()).path(), elsewhere);
    }
}
