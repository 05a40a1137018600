//! Lets a test decide when a reply is sent.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// Holds replies back until it is released, and then stays open. Clones share one state.
#[derive(Clone, Debug, Default)]
pub struct Latch(Arc<AtomicBool>);

impl Latch {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn release(&self) {
        self.0.store(true, Ordering::SeqCst);
    }

    pub fn is_released(&self) -> bool {
        self.0.load(Ordering::SeqCst)
    }
}
