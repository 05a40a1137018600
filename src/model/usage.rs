//! The tokens and money that agents use, and the bounds on them.

use serde::{Deserialize, Serialize};

/// What a model was asked and paid. Input counts cached tokens too.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
    /// In US dollars; `None` when the price of any part is unknown.
    #[serde(serialize_with = "without_float_noise")]
    pub cost: Option<f64>,
}

/// Writes 0.3 where a sum of prices came out as 0.30000000000000004.
fn without_float_noise<S: serde::Serializer>(
    cost: &Option<f64>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    cost.map(|cost| (cost * 1e9).round() / 1e9)
        .serialize(serializer)
}

impl Usage {
    pub fn tokens(self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// The sum of the parts that are known, or `None` if none is.
    pub fn total(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        parts.into_iter().flatten().reduce(|a, b| Self {
            input_tokens: a.input_tokens.saturating_add(b.input_tokens),
            output_tokens: a.output_tokens.saturating_add(b.output_tokens),
            cost: a.cost.zip(b.cost).map(|(a, b)| a + b),
        })
    }

    /// Like [`Self::total`], but a part of unknown price does not hide the others' cost. With no cost at all, the cost
    /// is unknown.
    pub fn known_total(parts: impl Iterator<Item = Self> + Clone) -> Option<Self> {
        let cost: f64 = parts.clone().filter_map(|part| part.cost).sum();
        Some(Self {
            cost: (cost > 0.0).then_some(cost),
            ..Self::total(parts.map(Some))?
        })
    }

    /// The cost for a narrow column, or the tokens if that is unknown.
    pub fn brief_cost(self) -> String {
        match self.cost {
            Some(cost) => dollars(cost),
            None => format!("{} tokens", self.brief_tokens()),
        }
    }

    /// The tokens, rounded for a glance: `950`, `12.3k`, `1.5M`.
    pub fn brief_tokens(self) -> String {
        match self.tokens() {
            few @ 0..1000 => few.to_string(),
            many @ 1000..1_000_000 => format!("{:.1}k", many as f64 / 1e3),
            most => format!("{:.1}M", most as f64 / 1e6),
        }
    }
}

fn dollars(cost: f64) -> String {
    if cost < 0.1 {
        format!("${cost:.4}")
    } else {
        format!("${cost:.2}")
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} tokens, ", self.brief_tokens())?;
        match self.cost {
            Some(cost) => write!(out, "{}", dollars(cost)),
            None => write!(out, "cost unknown"),
        }
    }
}

/// The most that a run may use. The cost is in US dollars.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
}

impl Budget {
    /// The stricter of the two, bound by bound.
    pub fn narrowed_by(self, other: Self) -> Self {
        Self {
            tokens: self.tokens.into_iter().chain(other.tokens).min(),
            cost: self.cost.into_iter().chain(other.cost).reduce(f64::min),
        }
    }

    /// Whether `parts` reach either bound. A part of unknown price does not hide the others' cost.
    pub fn is_spent(self, parts: impl Iterator<Item = Usage> + Clone) -> bool {
        if self == Self::default() {
            return false;
        }
        let tokens = parts
            .clone()
            .map(Usage::tokens)
            .fold(0, u64::saturating_add);
        let cost: f64 = parts.filter_map(|part| part.cost).sum();
        let is_out_of_tokens = self.tokens.is_some_and(|bound| tokens >= bound);
        let is_out_of_money = self.cost.is_some_and(|bound| cost >= bound);
        is_out_of_tokens || is_out_of_money
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_price_hides_the_total_cost_but_not_a_spent_budget() {
        let priced = Usage {
            input_tokens: 900,
            output_tokens: 100,
            cost: Some(2.0),
        };
        let unpriced = Usage {
            cost: None,
            ..priced
        };
        let total = Usage::total([Some(priced), None, Some(unpriced)]).unwrap();
        assert_eq!(total.to_string(), "2.0k tokens, cost unknown");

        let is_spent =
            |tokens, cost| Budget { tokens, cost }.is_spent([priced, unpriced].into_iter());
        assert!(is_spent(None, Some(2.0)));
        assert!(is_spent(Some(2000), None));
        assert!(!is_spent(Some(2001), Some(2.5)));
    }
}
