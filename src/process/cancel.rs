//! Lets one thread call off slow work that another is doing.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::background;
use crate::model::error::{Code, Error, Result};

/// How often a wait looks for a stop. Work that takes less than this is never given up.
const POLL: Duration = Duration::from_millis(500);

/// Shared between the work, which looks at it now and then, and whoever may cancel that work.
#[derive(Debug, Clone)]
pub struct CancelToken {
    cancelled_at: Arc<OnceLock<Instant>>,
    began: Instant,
    grace: Duration,
}

impl Default for CancelToken {
    fn default() -> Self {
        Self {
            cancelled_at: Arc::default(),
            began: Instant::now(),
            grace: Duration::ZERO,
        }
    }
}

impl CancelToken {
    pub fn cancel(&self) {
        self.cancelled_at.get_or_init(Instant::now);
    }

    /// A token for work that begins now and is worth finishing: it takes effect `grace` after this
    /// one is cancelled, and never before the work has had that long.
    pub fn with_grace(&self, grace: Duration) -> Self {
        Self {
            cancelled_at: self.cancelled_at.clone(),
            began: Instant::now(),
            grace,
        }
    }

    pub fn is_cancelled(&self) -> bool {
        self.cancelled_at
            .get()
            .is_some_and(|at| self.began.max(*at).elapsed() >= self.grace)
    }

    /// Fails once the work is cancelled.
    pub fn check(&self) -> Result<()> {
        if self.is_cancelled() {
            return Err(Error::new(Code::WrongState, "it was cancelled"));
        }
        Ok(())
    }

    /// Waits for `work`, which cannot be interrupted, on another thread. Gives `None` after a stop, or once `timeout`
    /// is used up. The work then goes on unheard.
    pub fn wait_for<T: Send + 'static>(
        &self,
        timeout: Duration,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<Option<T>> {
        let (sender, outcome) = mpsc::channel();
        background(move || _ = sender.send(work()))?;
        // The waits are counted instead of the clock, so that time spent suspended does not count.
        let mut waited = Duration::ZERO;
        loop {
            match outcome.recv_timeout(POLL) {
                Ok(value) => return Ok(Some(value)),
                Err(RecvTimeoutError::Disconnected) => return Ok(None),
                Err(RecvTimeoutError::Timeout) => waited += POLL,
            }
            if self.is_cancelled() || waited >= timeout {
                return Ok(None);
            }
        }
    }
}
