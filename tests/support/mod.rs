//! A sandbox for each test: its own HOME, project, multiplexer and scripted model.
// The tests and the lab each use only a part of this.
#![allow(dead_code)]

pub mod herdr;
pub mod host;
pub mod model;
mod network;
pub mod process;
pub mod sandbox;
mod signals;
pub mod tmux;

use std::time::{Duration, Instant};

/// Far longer than anything takes, even on a busy machine. It only turns a hang into a failure.
pub fn patience() -> Duration {
    let seconds = match std::env::var("TEST_PATIENCE_SECONDS") {
        Ok(seconds) => seconds.parse().unwrap(),
        Err(_) => 120,
    };
    Duration::from_secs(seconds)
}

/// Waits until `look` finds something, and returns it.
#[track_caller]
pub fn wait_for<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < patience(), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub fn assert_contains(text: impl AsRef<str>, part: &str) {
    assert!(
        text.as_ref().contains(part),
        "expected {part:?} in:\n{}",
        text.as_ref()
    );
}

/// A JSON string, which the test knows to be there.
#[track_caller]
pub fn text(value: &serde_json::Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("expected text, found {value}"))
}
