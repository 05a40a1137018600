//! Rate and usage limits of model providers: how one is told from other errors, and how long it is waited out.

use serde::{Deserialize, Serialize};

use super::spec::{AgentSpec, RunnerSpec};
use super::text::one_line;
use super::time::{Millis, Time};

const FIRST_PAUSE_SECONDS: u32 = 2;
const LONGEST_PAUSE_SECONDS: u32 = 600;

/// How providers and agent programs word a limit, in lower case and with spaces between the words.
const LIMIT_PHRASES: [&str; 11] = [
    " 429 ",
    " too many requests ",
    " rate limit",
    " ratelimit",
    " usage limit",
    " session limit ",
    " weekly limit ",
    " hour limit ",
    " hit your limit ",
    " quota ",
    " resource exhausted ",
];

/// A limit that a provider has been answering with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderLimit {
    pub provider: String,
    /// The provider's latest words.
    pub message: String,
    /// When it was first met. `--wait-for-limits` counts from here.
    pub since: Time,
    /// None of the provider's tasks starts before this.
    pub until: Time,
    /// How many pauses there have been.
    pub pauses: u32,
}

impl ProviderLimit {
    /// A limit that has just been met, and not yet waited for.
    pub fn met(provider: &str, now: Time) -> Self {
        Self {
            provider: provider.into(),
            message: String::new(),
            since: now,
            until: now,
            pauses: 0,
        }
    }

    /// The provider has answered with `message`. Returns false if `longest_wait` is used up, and otherwise makes
    /// sure that there is a pause. The last pause ends just as `longest_wait` does.
    pub fn wait_longer(&mut self, message: &str, longest_wait: Millis, now: Time) -> bool {
        // The other tasks that were live meet the same limit a moment later.
        if self.until > now {
            return true;
        }
        let give_up_at = longest_wait.after(self.since);
        if now >= give_up_at {
            return false;
        }
        let doubled = FIRST_PAUSE_SECONDS.saturating_mul(2_u32.saturating_pow(self.pauses));
        let backoff = Millis::seconds(doubled.min(LONGEST_PAUSE_SECONDS));
        let pause = backoff.max(pause_asked_for(message).unwrap_or_default());
        self.until = pause.after(now).min(give_up_at);
        self.pauses += 1;
        self.message = one_line(message, 200);
        true
    }
}

/// Whether a provider's error is a rate or usage limit, which passes with time.
pub fn is_limit(message: &str) -> bool {
    let words = message
        .to_lowercase()
        .replace(|c: char| !c.is_alphanumeric(), " ");
    let words = format!(" {words} ");
    LIMIT_PHRASES.iter().any(|phrase| words.contains(phrase))
}

/// The time in "try again in 20s" or "retry after 2 minutes".
fn pause_asked_for(message: &str) -> Option<Millis> {
    let message = message.to_lowercase();
    let (_, rest) = ["again in ", "retry after ", "retry in ", "resets in "]
        .iter()
        .find_map(|lead| message.split_once(lead))?;
    let words: Vec<&str> = rest
        .split_whitespace()
        .take(6)
        .map(|word| word.trim_matches(|c: char| !c.is_alphanumeric()))
        .collect();
    // The duration is the longest run of words that reads as one.
    (1..=words.len())
        .rev()
        .find_map(|count| words[..count].join(" ").parse().ok())
}

/// Who serves the agent's model, followed by who serves each of its fallbacks.
pub fn providers_of(agent: &AgentSpec) -> Vec<String> {
    let fallbacks = agent.fallback_models.iter().map(Some);
    std::iter::once(agent.model.as_ref())
        .chain(fallbacks)
        .map(|model| provider_of(agent, model).to_owned())
        .collect()
}

/// Only Pi is known to serve several providers. Where its model names none, the model stands for itself.
fn provider_of<'a>(agent: &'a AgentSpec, model: Option<&'a String>) -> &'a str {
    if agent.runner != RunnerSpec::Pi {
        return agent.runner.name();
    }
    match (model, &agent.pi.default_model) {
        (Some(model), _) => model.split('/').next().unwrap_or(model),
        (None, Some(default)) => &default.provider,
        (None, None) => agent.runner.name(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::time::now;

    #[test]
    fn a_limit_is_told_from_errors_that_waiting_does_not_mend() {
        for limit in [
            "429 slow down",
            r#"{"type":"rate_limit_error"}"#,
            "You've hit your usage limit. Try again at 3:10 PM.",
            "You've hit your limit · resets 3pm",
            "RESOURCE_EXHAUSTED",
        ] {
            assert!(is_limit(limit), "{limit}");
        }
        for other in [
            "401 key revoked",
            "402 Your credit balance is too low",
            "the prompt has 214290 tokens, over the context limit",
            "an accurate limit is needed",
        ] {
            assert!(!is_limit(other), "{other}");
        }
    }

    #[test]
    fn the_pause_that_a_provider_asks_for_is_read_from_its_words() {
        for (message, seconds) in [
            (
                "Rate limit reached. Please try again in 20s. Visit",
                Some(20),
            ),
            ("Retry after 90 seconds.", Some(90)),
            ("usage limit. Try again in ~45 min.", Some(2700)),
            ("try again in 2 hours 5 minutes, or upgrade", Some(7500)),
            ("try again in a while", None),
        ] {
            let expected = seconds.map(Millis::seconds);
            assert_eq!(pause_asked_for(message), expected, "{message}");
        }
    }

    #[test]
    fn pauses_double_until_the_longest_wait_is_used_up() {
        let start = now();
        let longest_wait = Millis::seconds(10);
        let mut limit = ProviderLimit::met("scripted", start);
        let mut ends = Vec::new();
        while limit.wait_longer("429", longest_wait, limit.until) {
            ends.push(Millis::between(start, limit.until));
        }
        assert_eq!(ends, [2, 6, 10].map(Millis::seconds));
    }

    #[test]
    fn a_limit_that_is_met_during_a_pause_does_not_lengthen_it() {
        let start = now();
        let mut limit = ProviderLimit::met("scripted", start);
        assert!(limit.wait_longer("429", Millis::seconds(60), start));
        let paused = limit.clone();
        assert!(limit.wait_longer("429", Millis::seconds(60), start));
        assert_eq!(limit, paused);
    }
}
