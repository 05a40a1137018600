//! How far an attempt is from the limits on what it may spend.

use crate::model::attempt::AttemptSpec;
use crate::model::usage::Usage;

/// From this share of a limit on, the agent is told to wrap up.
const NEARLY: f64 = 0.8;
/// Sums of prices are a little off, and must not fall just short of a limit that they have reached.
const ROUNDING: f64 = 1e-9;

/// Where an attempt stands.
#[derive(Debug, PartialEq)]
pub enum SpendingLevel {
    Within,
    /// It holds what to tell the agent.
    Nearly(String),
    /// It holds why the attempt must stop.
    Reached(String),
}

/// The task's `maxCost` and `maxTokens`, and what is left of the run's `--max-cost`.
pub struct SpendingLimits {
    max_cost: Option<f64>,
    max_tokens: Option<u64>,
    run_cost_left: Option<f64>,
    run_max_cost: Option<f64>,
    /// What the task's earlier attempts used.
    spent_before: Option<Usage>,
}

/// One limit, beside what has been used of it.
struct Gauge {
    share_used: f64,
    /// Such as `the task's maxCost of $1.00, with $0.85 spent`.
    description: String,
}

impl SpendingLimits {
    pub fn of(spec: &AttemptSpec) -> Self {
        Self {
            max_cost: spec.task.guards.max_cost,
            max_tokens: spec.task.guards.max_tokens,
            run_cost_left: spec.run_cost_left,
            run_max_cost: spec.run_max_cost,
            spent_before: spec.spent_before,
        }
    }

    /// Takes in what the run's other attempts have cost so far.
    pub fn note_cost_of_others(&mut self, cost: f64) {
        if let (Some(limit), Some(left)) = (self.run_max_cost, &mut self.run_cost_left) {
            *left = left.min(limit - cost);
        }
    }

    /// Why a model whose price is unknown cannot be used, if it cannot.
    pub fn need_for_a_price(&self, model: Option<&str>) -> Option<String> {
        let limit = match (self.max_cost, self.run_cost_left) {
            (Some(_), _) => "maxCost",
            (None, Some(_)) => "--max-cost",
            (None, None) => return None,
        };
        Some(format!(
            "{limit} cannot be enforced, because the price of {} is unknown; give the model a \"cost\" in Pi's \
             models.json, or use maxTokens",
            model.unwrap_or("a model that it uses")
        ))
    }

    /// `usage` is what this attempt has used so far.
    pub fn level(&self, usage: Option<Usage>) -> SpendingLevel {
        if usage.is_some_and(|usage| usage.cost.is_none())
            && let Some(reason) = self.need_for_a_price(None)
        {
            return SpendingLevel::Reached(reason);
        }
        let gauges = self.gauges(usage).into_iter();
        match gauges.max_by(|a, b| a.share_used.total_cmp(&b.share_used)) {
            Some(gauge) if gauge.share_used + ROUNDING >= 1.0 => {
                SpendingLevel::Reached(format!("it reached {}", gauge.description))
            }
            Some(gauge) if gauge.share_used + ROUNDING >= NEARLY => SpendingLevel::Nearly(format!(
                "Your budget is nearly used up: you are close to {}. You will be stopped at that limit, so wrap up \
                 now and call subagent_report with what you have.",
                gauge.description
            )),
            _ => SpendingLevel::Within,
        }
    }

    fn gauges(&self, usage: Option<Usage>) -> Vec<Gauge> {
        let cost_of = |usage: Option<Usage>| usage.and_then(|usage| usage.cost).unwrap_or(0.0);
        let mut gauges = Vec::new();
        if let Some(limit) = self.max_cost {
            let spent = cost_of(self.spent_before) + cost_of(usage);
            gauges.push(Gauge {
                share_used: share(spent, limit),
                description: format!(
                    "the task's maxCost of ${limit}, with {} spent",
                    dollars(spent)
                ),
            });
        }
        if let Some(limit) = self.max_tokens {
            let used = Usage::total([self.spent_before, usage]).map_or(0, Usage::tokens);
            gauges.push(Gauge {
                share_used: share(used as f64, limit as f64),
                description: format!("the task's maxTokens of {limit}, with {used} used"),
            });
        }
        if let Some(left) = self.run_cost_left {
            let limit = self.run_max_cost.unwrap_or(left);
            gauges.push(Gauge {
                share_used: share(limit - left + cost_of(usage), limit),
                description: "the run's --max-cost".into(),
            });
        }
        gauges
    }
}

/// A limit of nothing is used up from the start.
fn share(used: f64, limit: f64) -> f64 {
    if limit > 0.0 { used / limit } else { 1.0 }
}

fn dollars(amount: f64) -> String {
    let digits = if amount < 0.1 { 4 } else { 2 };
    format!("${amount:.digits$}")
}

#[cfg(test)]
mod tests {
    use super::SpendingLevel::{Nearly, Reached, Within};
    use super::*;

    const NO_LIMITS: SpendingLimits = SpendingLimits {
        max_cost: None,
        max_tokens: None,
        run_cost_left: None,
        run_max_cost: None,
        spent_before: None,
    };

    fn used(tokens: u64, cost: Option<f64>) -> Option<Usage> {
        Some(Usage {
            input_tokens: tokens,
            output_tokens: 0,
            cost,
        })
    }

    #[test]
    fn earlier_attempts_count_towards_the_tasks_limits() {
        let limits = SpendingLimits {
            max_cost: Some(0.8),
            max_tokens: Some(1000),
            spent_before: used(500, Some(0.1)),
            ..NO_LIMITS
        };
        assert_eq!(limits.level(used(299, Some(0.1))), Within);
        assert!(matches!(limits.level(used(300, Some(0.1))), Nearly(_)));
        let reason = "it reached the task's maxCost of $0.8, with $0.80 spent";
        assert_eq!(limits.level(used(0, Some(0.7))), Reached(reason.into()));
    }

    #[test]
    fn the_runs_remainder_is_this_attempts_alone() {
        let left = |dollars| SpendingLimits {
            run_cost_left: Some(dollars),
            spent_before: used(1, Some(9.0)),
            ..NO_LIMITS
        };
        assert_eq!(left(1.0).level(used(1, Some(0.5))), Within);
        assert!(matches!(left(0.0).level(None), Reached(_)));
    }

    #[test]
    fn what_other_attempts_cost_counts_towards_the_runs_limit() {
        let mut limits = SpendingLimits {
            run_cost_left: Some(1.0),
            run_max_cost: Some(1.0),
            ..NO_LIMITS
        };
        limits.note_cost_of_others(0.5);
        assert_eq!(limits.level(used(1, Some(0.2))), Within);
        assert!(matches!(limits.level(used(1, Some(0.3))), Nearly(_)));
        assert!(matches!(limits.level(used(1, Some(0.5))), Reached(_)));
    }

    #[test]
    fn an_unknown_price_stops_only_a_task_with_a_limit_on_cost() {
        assert_eq!(NO_LIMITS.level(used(1, None)), Within);
        let limits = SpendingLimits {
            max_cost: Some(5.0),
            ..NO_LIMITS
        };
        assert!(matches!(limits.level(used(1, None)), Reached(_)));
    }
}
