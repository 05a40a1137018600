//! A run's part in its mission's budget.

use super::attempts::LiveAttempts;
use super::ledger::RunLedger;
use crate::model::error::Result;
use crate::model::text::quoted;
use crate::model::usage::Usage;
use crate::store::Missions;

/// Tells the run's mission what the run has used so far, and returns whether the run must start nothing more.
pub fn exchange(ledger: &mut RunLedger, attempts: &LiveAttempts) -> Result<bool> {
    let run = ledger.run();
    let Some(name) = &run.mission else {
        return Ok(false);
    };
    let missions = Missions::of(&ledger.dir().project());
    let Some(mut mission) = missions.find(name)? else {
        return Ok(false);
    };
    let parts = ledger.spent().into_iter().chain(attempts.usage());
    let recorded = mission.spent.get(&run.id).map_or(0, |usage| usage.tokens());
    // A supervisor that has just taken over has not heard from every live attempt yet, so the sum only ever grows.
    if let Some(usage) = Usage::known_total(parts).filter(|usage| usage.tokens() > recorded) {
        mission = missions.update(name, |mission| {
            mission.spent.insert(run.id.clone(), usage);
            Ok(())
        })?;
    }
    // Work that is paid for can always be landed.
    if !mission.is_budget_spent() || run.landing.is_some() {
        return Ok(false);
    }
    ledger.notice(format!(
        "the budget of the mission {} is spent",
        quoted(name)
    ))?;
    Ok(true)
}
