//! A run's part in its mission's budget.
//!
//! Other processes change the mission's record too, and one of them may be suspended while it holds the lock. So the
//! supervisor does not wait for that lock while the run goes on. It tries again at its next tick.

use std::time::{Duration, Instant};

use super::attempts::LiveAttempts;
use super::ledger::RunLedger;
use crate::model::error::Result;
use crate::model::mission::Mission;
use crate::model::text::quoted;
use crate::model::usage::Usage;
use crate::process::cancel::CancelToken;
use crate::store::Missions;

/// How long a run that is ending waits for the lock, since it will have no further tick.
const LAST_WAIT: Duration = Duration::from_secs(5);
const LAST_WAIT_IF_INTERRUPTED: Duration = Duration::from_millis(300);
const RETRY_INTERVAL: Duration = Duration::from_millis(10);

/// The run's mission, with all that the run has used counted in.
struct CountedMission {
    mission: Mission,
    /// False if the record on disk counts less, because another process held its lock.
    is_saved: bool,
}

/// Tells the run's mission what the run has used so far, and returns whether the run must start nothing more.
pub fn exchange(ledger: &mut RunLedger, attempts: &LiveAttempts) -> Result<bool> {
    let Some(CountedMission { mission, .. }) = count_usage(ledger, attempts)? else {
        return Ok(false);
    };
    // Work that is paid for can always be landed.
    if !mission.is_budget_spent() || ledger.run().landing.is_some() {
        return Ok(false);
    }
    ledger.notice(format!(
        "the budget of the mission {} is spent",
        quoted(&mission.name)
    ))?;
    Ok(true)
}

/// Tells the run's mission whatever an earlier call could not.
pub fn catch_up(ledger: &RunLedger, attempts: &LiveAttempts) -> Result<()> {
    count_usage(ledger, attempts)?;
    Ok(())
}

/// Like [`catch_up`], for a run that is ending. It waits a little for the lock, and gives a notice if that is in vain.
pub fn conclude(
    ledger: &mut RunLedger,
    attempts: &LiveAttempts,
    interrupt: &CancelToken,
) -> Result<()> {
    let began = Instant::now();
    while let Some(counted) = count_usage(ledger, attempts)?
        && !counted.is_saved
    {
        let longest_wait = if interrupt.is_cancelled() {
            LAST_WAIT_IF_INTERRUPTED
        } else {
            LAST_WAIT
        };
        if began.elapsed() > longest_wait {
            return ledger.notice(format!(
                "another process has locked the mission {}, so it does not count all that this run used",
                quoted(&counted.mission.name)
            ));
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
    Ok(())
}

/// Adds what the run has used to its mission, and saves that if the lock is free. `None` if the run has no mission.
fn count_usage(ledger: &RunLedger, attempts: &LiveAttempts) -> Result<Option<CountedMission>> {
    let run = ledger.run();
    let Some(name) = &run.mission else {
        return Ok(None);
    };
    let missions = Missions::of(&ledger.dir().project());
    let Some(mut mission) = missions.find(name)? else {
        return Ok(None);
    };
    let parts = ledger.spent().into_iter().chain(attempts.usage());
    let recorded = mission.spent.get(&run.id).map_or(0, |usage| usage.tokens());
    let mut is_saved = true;
    // A supervisor that has just taken over has not heard from every live attempt yet, so the sum only ever grows.
    if let Some(usage) = Usage::known_total(parts).filter(|usage| usage.tokens() > recorded) {
        mission.spent.insert(run.id.clone(), usage);
        match missions.try_save_usage(name, &run.id, usage)? {
            Some(saved) => mission = saved,
            None => is_saved = false,
        }
    }
    Ok(Some(CountedMission { mission, is_saved }))
}
