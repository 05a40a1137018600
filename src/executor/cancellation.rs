//! Lets a stop reach the slow work that is done for an attempt on other threads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use crate::model::error::Result;
use crate::process::background;

/// How often a wait looks for a stop. Work that takes less than this is never given up.
const POLL: Duration = Duration::from_millis(500);

/// Set once the attempt has been told to stop. All clones share one flag.
#[derive(Debug, Clone, Default)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Waits for `work`, which cannot be interrupted, on another thread. Gives `None` after a stop, or once `patience`
    /// is used up. The work then goes on unheard.
    pub fn wait_for<T: Send + 'static>(
        &self,
        patience: Duration,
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
            if self.is_cancelled() || waited >= patience {
                return Ok(None);
            }
        }
    }
}
