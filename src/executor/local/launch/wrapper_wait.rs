//! The timing of the wait for a wrapper to connect from its new pane.

use std::time::Duration;

/// How often the pane is checked, and the first pause before its launch line is typed again.
const CHECK_INTERVAL: Duration = Duration::from_millis(1500);

/// A slow shell may swallow its launch line, so the line is typed again. Some shells discard input for as long as it
/// keeps coming, so each pause is twice the last, and the timeout counts from the last typing. The wait ends when a
/// pause would be longer than the timeout.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct WrapperWait {
    typed_at: Duration,
    times_retyped: u32,
    checked_at: Duration,
}

impl WrapperWait {
    pub fn starting(now: Duration) -> Self {
        Self {
            typed_at: now,
            times_retyped: 0,
            checked_at: now,
        }
    }

    pub fn after_check(mut self, retyped: bool, now: Duration) -> Self {
        self.checked_at = now;
        if retyped {
            self.typed_at = now;
            self.times_retyped += 1;
        }
        self
    }

    pub fn next_check(self, timeout: Duration) -> Duration {
        let give_up_at = self.typed_at.saturating_add(timeout);
        give_up_at.min(self.checked_at + CHECK_INTERVAL)
    }

    pub fn should_retype(self, now: Duration, timeout: Duration) -> bool {
        let pause = CHECK_INTERVAL.saturating_mul(2_u32.saturating_pow(self.times_retyped));
        now.saturating_sub(self.typed_at) >= pause && !self.is_over(now, timeout)
    }

    pub fn is_over(self, now: Duration, timeout: Duration) -> bool {
        now.saturating_sub(self.typed_at) >= timeout
    }

    pub fn was_retyped(self) -> bool {
        self.times_retyped > 0
    }
}
