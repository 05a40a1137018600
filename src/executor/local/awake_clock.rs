//! A clock that stands still while this process is suspended, so that no launch times out for that.

use std::time::{Duration, Instant};

/// Whoever waits for a deadline on this clock must read it at least this often.
pub const READING_INTERVAL: Duration = Duration::from_millis(200);
/// A longer gap between two readings means that we were not running.
const LONGEST_STEP: Duration = Duration::from_millis(400);

/// A clock that leaves out the time for which this process was suspended.
pub struct AwakeClock {
    last_reading: Instant,
    elapsed: Duration,
}

impl AwakeClock {
    pub fn new(now: Instant) -> Self {
        Self {
            last_reading: now,
            elapsed: Duration::ZERO,
        }
    }

    /// The time since the clock was made, less the long gaps between readings.
    pub fn read(&mut self, now: Instant) -> Duration {
        let gap = now.saturating_duration_since(self.last_reading);
        self.last_reading = now;
        self.elapsed += gap.min(LONGEST_STEP);
        self.elapsed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suspension_counts_as_one_short_step() {
        let start = Instant::now();
        let mut clock = AwakeClock::new(start);
        assert_eq!(clock.read(start + READING_INTERVAL), READING_INTERVAL);
        let an_hour_later = start + Duration::from_secs(3600);
        assert_eq!(clock.read(an_hour_later), READING_INTERVAL + LONGEST_STEP);
    }
}
