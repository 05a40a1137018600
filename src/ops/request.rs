//! Has a run's supervisor change the run, and waits for its answer.

use std::time::{Duration, Instant};

use crate::model::error::{Code, Error, Result};
use crate::model::request::{Request, RequestReply};
use crate::model::run::RunRecord;
use crate::process::lock::Lock;
use crate::store::RunDir;
use crate::supervisor::{self, SupervisorMode};

/// Long enough to write the folders of the most tasks that a run can have.
const DEADLINE_TO_ADD: Duration = Duration::from_secs(120);
const DEADLINE: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(10);

/// Returns once the request's effect is on record, or fails with the supervisor's refusal. If the run has no
/// supervisor, this process stands in for one.
pub(super) fn submit(dir: &RunDir, request: &Request) -> Result<()> {
    let key = request.key();
    let deadline = match request {
        Request::Add(_) => DEADLINE_TO_ADD,
        _ => DEADLINE,
    };
    dir.request(request)?;
    let started = Instant::now();
    while started.elapsed() < deadline {
        if let Some(reply) = dir.reply(&key) {
            return outcome_of(reply);
        }
        if let Some(lock) = Lock::try_take(&dir.lock_path())? {
            let stood_in = supervisor::supervise(dir, lock, SupervisorMode::RequestsOnly, || {});
            if let Some(reply) = dir.reply(&key) {
                return outcome_of(reply);
            }
            // The sender is told that it failed, so no later supervisor may carry it out.
            dir.remove_request(&key);
            stood_in?;
            check_not_ended(&dir.load()?)?;
            let message = format!("the answer of run {} could not be written", dir.short_id());
            return Err(Error::new(Code::Io, message).hint("`status` shows how the run stands"));
        }
        std::thread::sleep(POLL);
    }
    let message = format!("the supervisor of run {} does not respond", dir.short_id());
    let hint = "the request is on record, and is carried out once a suspended `run` is back (`fg`), or at the next `resume`";
    Err(Error::new(Code::Unresponsive, message).hint(hint))
}

pub(super) fn check_not_ended(run: &RunRecord) -> Result<()> {
    if !run.status.is_settled() {
        return Ok(());
    }
    let message = format!("run {} has already ended ({})", run.id.short(), run.status);
    Err(Error::new(Code::WrongState, message)
        .hint("`run` starts new tasks, and `retry`, `continue` and `redo` build on this run's"))
}

fn outcome_of(reply: RequestReply) -> Result<()> {
    match reply {
        RequestReply::Accepted => Ok(()),
        RequestReply::Refused { error } => Err(error),
    }
}
