//! Waits for something by looking for it again and again.

use std::time::{Duration, Instant};

/// Calls `look` until it finds something, with a `pause` between two calls. `None` once `longest` has passed.
pub fn until_found<T>(
    longest: Duration,
    pause: Duration,
    look: impl Fn() -> Option<T>,
) -> Option<T> {
    let started = Instant::now();
    loop {
        let found = look();
        if found.is_some() || started.elapsed() > longest {
            return found;
        }
        std::thread::sleep(pause);
    }
}

/// Like [`until_found`], for a condition. Returns whether it came to hold.
pub fn until(longest: Duration, pause: Duration, holds: impl Fn() -> bool) -> bool {
    until_found(longest, pause, || holds().then_some(())).is_some()
}
