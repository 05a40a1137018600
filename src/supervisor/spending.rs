//! Holds a run to its budget, which ends its queue, and to its `--max-cost`, which also stops its live agents.

use super::attempts::LiveAttempts;
use super::ledger::RunLedger;
use crate::model::attempt::StopCause;
use crate::model::usage::Budget;
use crate::scheduler::{SchedulerEvent, TaskIndex};

/// Watches what a run's attempts use.
#[derive(Default)]
pub struct SpendingWatch {
    has_reached_max_cost: bool,
    /// The request that reached `--max-cost` is paid for, and may be the one that reports. So the task that made it
    /// is left to its wrapper, which allows it no further one.
    spared: Option<TaskIndex>,
}

impl SpendingWatch {
    /// Returns what the scheduler must hear. `spender` is the live task whose usage has just grown, if one has.
    pub fn check(
        &mut self,
        ledger: &RunLedger,
        attempts: &LiveAttempts,
        spender: Option<TaskIndex>,
    ) -> Vec<SchedulerEvent> {
        let usage = ledger.spent().into_iter().chain(attempts.usage());
        let options = &ledger.run().options;
        let max_cost = Budget {
            cost: options.max_cost,
            tokens: None,
        };
        if !max_cost.is_spent(usage.clone()) {
            let is_spent = options.budget.is_spent(usage);
            return Vec::from_iter(is_spent.then_some(SchedulerEvent::BudgetSpent));
        }
        if !self.has_reached_max_cost {
            self.has_reached_max_cost = true;
            self.spared = spender;
        } else if self.spared == spender {
            // A wrapper that started before the run had its limit knows of none.
            self.spared = None;
        }

        let mut events = vec![SchedulerEvent::BudgetSpent];
        for index in attempts.unstopped_tasks() {
            // A command costs nothing, and an agent that has reported is done.
            let may_spend = ledger.tasks()[index].spec.agent().is_some()
                && !ledger.live_attempt_dir(index).report_path().exists();
            if may_spend && self.spared != Some(index) {
                events.push(SchedulerEvent::StopTask(index, StopCause::MaxCost));
            }
        }
        events
    }
}
