//! The end of an attempt: stop its processes and keep what it made. The wrapper does this, or else whoever finds it dead.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::Duration;

use super::session::SessionFollower;
use crate::model::attempt::{AttemptState, Delivery};
use crate::model::error::Result;
use crate::model::text::strip_escapes;
use crate::process::call::call;
use crate::process::sweep::ProcessMatcher;
use crate::process::{environment, own_program};
use crate::store::files::{self, Durability};
use crate::store::{AttemptDir, RunDir};

const NESTED_CANCEL_DEADLINE: Duration = Duration::from_secs(30);

/// Notes a run that the attempt started, so that it ends with the attempt.
pub fn register_nested_run(parent: &AttemptDir, run: &RunDir) -> Result<()> {
    files::create_dir(&parent.nested_runs_folder())?;
    files::write_json(
        &parent.nested_runs_folder().join(run.name()),
        &run.path(),
        Durability::Synced,
    )
}

pub fn end_processes(dir: &AttemptDir, matcher: &ProcessMatcher<'_>) {
    for note in files::list(&dir.nested_runs_folder()).unwrap_or_default() {
        let (Ok(run), Ok(program)) = (files::require_json(&note).map(RunDir::at), own_program())
        else {
            continue;
        };
        let mut cancel = Command::new(program);
        cancel
            .args(["cancel", run.name(), "--project"])
            .arg(run.project().root());
        environment::leave_attempt(&mut cancel);
        let _ = call(&mut cancel, NESTED_CANCEL_DEADLINE);
    }
    matcher.end();
}

/// Closes the books once the processes are gone. With no reported result, the last answer or the output stands in.
pub fn save_partial_result(
    dir: &AttemptDir,
    state: &mut AttemptState,
    session: Option<&mut SessionFollower>,
) -> Result<()> {
    // Pi creates it with the usual permissions.
    let _ = std::fs::set_permissions(dir.session_path(), std::fs::Permissions::from_mode(0o600));
    let last_answer = session.and_then(|session| {
        session.catch_up(state);
        session
            .transcript
            .last_answer
            .clone()
            .map(String::into_bytes)
    });
    state
        .messages
        .iter_mut()
        .filter(|message| message.delivery == Delivery::Queued)
        .for_each(|message| message.delivery = Delivery::Missed);
    (
        state.attention,
        state.tool,
        state.waiting_for,
        state.stalled,
    ) = (None, None, None, false);
    dir.outbox().take(|_| true);

    if dir
        .result_path()
        .metadata()
        .is_ok_and(|result| result.len() > 0)
    {
        return Ok(());
    }
    let output = files::read(&dir.output_path())?.map(|output| strip_escapes(&output));
    let stand_in = output
        .or(dir.report().map(|report| report.summary.into_bytes()))
        .or(last_answer);
    stand_in.map_or(Ok(()), |result| {
        files::write(&dir.result_path(), &result, Durability::Synced)
    })
}
