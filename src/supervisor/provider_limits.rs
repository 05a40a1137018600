//! Keeps the record of providers' limits as attempts end, for `--wait-for-limits`.

use super::ledger::RunLedger;
use crate::model::attempt::Ending;
use crate::model::error::Result;
use crate::model::provider_limit::{ProviderLimit, is_limit, providers_of};
use crate::model::task::ErrorKind;
use crate::model::time::{Millis, now};
use crate::model::usage::Usage;
use crate::scheduler::{SchedulerEvent, TaskIndex};

/// How the scheduler is to hear of an attempt's end. A provider that is at its limit is held first.
pub fn end_events(
    ledger: &mut RunLedger,
    index: TaskIndex,
    ending: Ending,
    usage: Option<Usage>,
) -> Result<Vec<SchedulerEvent>> {
    Ok(match after_attempt(ledger, index, &ending, usage)? {
        None => vec![SchedulerEvent::Ended(index, ending)],
        Some(limit) => vec![
            SchedulerEvent::HoldProvider(limit.provider, limit.until),
            SchedulerEvent::Limited(index, ending),
        ],
    })
}

/// Learns from an attempt of the task that has ended after using `usage`. Returns its provider's limit if the task
/// is to wait for that to pass.
fn after_attempt(
    ledger: &mut RunLedger,
    index: TaskIndex,
    ending: &Ending,
    usage: Option<Usage>,
) -> Result<Option<ProviderLimit>> {
    let task = &ledger.tasks()[index];
    let Some(longest_wait) = ledger.run().options.wait_for_limits else {
        return Ok(None);
    };
    let providers = task.spec.agent().map(providers_of).unwrap_or_default();
    let Some(provider) = providers.get(task.fallbacks_used as usize) else {
        return Ok(None);
    };
    let now = now();
    let mut known = ledger.provider_limit(provider).cloned();
    // The provider has answered since the pause, so a limit that comes now is a new one.
    let was_served = *ending == Ending::Completed || usage.is_some_and(|it| it.output_tokens > 0);
    known.take_if(|limit| was_served && limit.until <= now);

    let Some(message) = limit_message(ending) else {
        ledger.set_provider_limit(provider, known)?;
        return Ok(None);
    };
    let mut limit = known.unwrap_or_else(|| ProviderLimit::met(provider, now));
    let was_held_until = limit.until;
    let waits = limit.wait_longer(message, longest_wait, now);
    ledger.set_provider_limit(provider, Some(limit.clone()))?;
    if !waits {
        ledger.notice(format!(
            "{provider} is still at its limit after {longest_wait}, so its tasks no longer wait"
        ))?;
    } else if limit.until != was_held_until {
        let pause = Millis::between(now, limit.until).brief();
        ledger.notice(format!(
            "{provider} is at a limit, so its tasks are held for {pause}"
        ))?;
    }
    Ok(waits.then_some(limit))
}

fn limit_message(ending: &Ending) -> Option<&str> {
    let Ending::Failed(failure) = ending else {
        return None;
    };
    let is_limited = failure.error_kind == ErrorKind::ProviderError && is_limit(&failure.error);
    is_limited.then_some(&failure.error)
}
