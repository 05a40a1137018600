//! Moments and lengths of time, as records hold them and people write them.

use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

pub type Time = DateTime<Utc>;

/// The present moment, to the millisecond, so that it reads back from a record unchanged.
pub fn now() -> Time {
    Utc::now().trunc_subsecs(3)
}

/// A length of time, short enough that adding it to any clock cannot overflow.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "u64")]
pub struct Millis(u64);

const CENTURY: u64 = 100 * 365 * 24 * 3600 * 1000;

impl Millis {
    pub const fn seconds(seconds: u32) -> Self {
        Self(seconds as u64 * 1000)
    }

    /// Zero when `to` is the earlier one.
    pub fn between(from: Time, to: Time) -> Self {
        Self::from(u64::try_from((to - from).num_milliseconds()).unwrap_or(0))
    }

    pub fn duration(self) -> Duration {
        Duration::from_millis(self.0)
    }

    /// The moment that lies this long after `time`.
    pub fn after(self, time: Time) -> Time {
        time + TimeDelta::milliseconds(self.0 as i64)
    }

    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// Rounded for a glance: `0.4s`, `12s`, `3m05s`, `2h10m`, `4d`.
    pub fn brief(self) -> String {
        let seconds = self.0 / 1000;
        let minutes = seconds / 60;
        let hours = minutes / 60;
        if seconds < 10 {
            format!("{:.1}s", self.0 as f64 / 1000.0)
        } else if minutes == 0 {
            format!("{seconds}s")
        } else if hours == 0 {
            format!("{minutes}m{:02}s", seconds % 60)
        } else if hours < 48 {
            format!("{hours}h{:02}m", minutes % 60)
        } else {
            format!("{}d", hours / 24)
        }
    }
}

impl From<u64> for Millis {
    fn from(millis: u64) -> Self {
        Self(millis.min(CENTURY))
    }
}

impl FromStr for Millis {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let parsed = match text.parse::<f64>() {
            Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
            // To humantime `M` is months; whoever writes `15M` here means minutes.
            Err(_) => humantime::parse_duration(&text.to_lowercase()).ok(),
        };
        let Some(duration) = parsed else {
            return Err(format!(
                "{text:?} is not a duration such as 90s, 15m, 2h or 30d"
            ));
        };
        let millis = u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        Ok(Self::from(millis))
    }
}

impl std::fmt::Display for Millis {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        humantime::format_duration(self.duration()).fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_brief_duration_has_at_most_two_units() {
        let briefs =
            [400, 12_000, 185_000, 7_800_000, 345_600_000].map(|millis| Millis(millis).brief());
        assert_eq!(briefs, ["0.4s", "12s", "3m05s", "2h10m", "4d"]);
    }

    #[test]
    fn durations_read_as_people_write_them() {
        for (text, millis) in [
            ("90", 90_000),
            ("0.5", 500),
            ("15M", 900_000),
            ("1h 30m", 5_400_000),
        ] {
            assert_eq!(text.parse(), Ok(Millis(millis)), "{text}");
        }
        assert_eq!("1e18".parse(), Ok(Millis(CENTURY)));
        for text in ["-1", "NaN", "soon", ""] {
            assert!(text.parse::<Millis>().is_err(), "{text}");
        }
    }
}
