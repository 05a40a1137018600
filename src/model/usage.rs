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

    /// `None` when no part is known.
    pub fn total(parts: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        parts.into_iter().flatten().reduce(|a, b| Self {
            input_tokens: a.input_tokens.saturating_add(b.input_tokens),
            output_tokens: a.output_tokens.saturating_add(b.output_tokens),
            cost: a.cost.zip(b.cost).map(|(a, b)| a + b),
        })
    }

    pub fn brief_tokens(self) -> String {
        match self.tokens() {
            few @ 0..1000 => few.to_string(),
            many @ 1000..1_000_000 => format!("{:.1}k", many as f64 / 1e3),
            most => format!("{:.1}M", most as f64 / 1e6),
        }
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{} tokens, ", self.brief_tokens())?;
        match self.cost {
            Some(cost) if cost < 0.1 => write!(out, "${cost:.4}"),
            Some(cost) => write!(out, "${cost:.2}"),
            None => write!(out, "cost unknown"),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Budget {
    pub tokens: Option<u64>,
    pub cost: Option<f64>,
}

impl Budget {
    /// Whether `parts` reach either bound. A part of unknown price does not hide the others' cost.
    pub fn is_spent(self, parts: impl Iterator<Item = Usage> + Clone) -> bool {
        self.tokens.is_some_and(|bound| {
            parts
                .clone()
                .map(Usage::tokens)
                .fold(0, u64::saturating_add)
                >= bound
        }) || self
            .cost
            .is_some_and(|bound| parts.filter_map(|part| part.cost).sum::<f64>() >= bound)
    }
}
