//! Notices a script that is stuck inside one of the engine's built-in functions, where its time limit is not checked.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use nix::time::{ClockId, clock_gettime};

use crate::model::error::Result;
use crate::process::background;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);

/// Watches the turns of one script from another thread, until it is dropped.
pub struct TurnWatchdog {
    /// Goes up as a turn begins and again as it ends, so it is odd during a turn.
    counter: Arc<AtomicU64>,
}

impl TurnWatchdog {
    /// Calls `on_stuck` if one turn lasts while this process uses `limit` of processor time. Not every system can
    /// read the clock of another thread, so `limit` has to leave room for the work of the other threads.
    /// A stuck turn cannot be ended, and goes on until the process exits.
    pub fn start(limit: Duration, on_stuck: impl FnOnce() + Send + 'static) -> Result<Self> {
        let counter = Arc::new(AtomicU64::new(0));
        let watched = Arc::downgrade(&counter);
        background(move || {
            if gets_stuck(&watched, limit) {
                on_stuck();
            }
        })?;
        Ok(Self { counter })
    }

    pub fn watch<T>(&self, turn: impl FnOnce() -> T) -> T {
        self.counter.fetch_add(1, Ordering::Relaxed);
        let outcome = turn();
        self.counter.fetch_add(1, Ordering::Relaxed);
        outcome
    }
}

fn gets_stuck(counter: &Weak<AtomicU64>, limit: Duration) -> bool {
    let mut last_count = 0;
    let mut first_seen_at = Duration::ZERO;
    loop {
        std::thread::sleep(LOOK_INTERVAL);
        let Some(counter) = counter.upgrade() else {
            return false;
        };
        let count = counter.load(Ordering::Relaxed);
        let used = clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)
            .map(Duration::from)
            .unwrap_or_default();
        if count != last_count {
            last_count = count;
            first_seen_at = used;
        } else if count % 2 == 1 && used.saturating_sub(first_seen_at) > limit {
            return true;
        }
    }
}
