//! Pauses a run. `resume` goes on with it.

use super::{Context, request};
use crate::model::error::Result;
use crate::model::request::{Request, RunChange};
use crate::model::view::RunView;
use crate::store::Tracker;

/// Once this returns, no task of the run starts. Those that are live go on to their end.
pub fn pause(context: &Context, run: &str) -> Result<RunView> {
    let dir = context.project.find_run(run)?;
    request::check_not_ended(&dir.load()?)?;
    let mut change = RunChange::nothing();
    change.paused = Some(true);
    request::submit(&dir, &Request::Change(change))?;
    Ok(Tracker::open(&dir)?.view)
}
