//! Ctrl-C must not end the lab on the spot, or its private servers and folders would stay behind.

use std::sync::atomic::{AtomicBool, Ordering};

use tokio::signal::unix::{SignalKind, signal};

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub fn catch() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .unwrap();
    let mut interrupts = runtime.block_on(async { signal(SignalKind::interrupt()).unwrap() });
    std::thread::spawn(move || {
        runtime.block_on(interrupts.recv());
        INTERRUPTED.store(true, Ordering::SeqCst);
    });
}

pub fn was_requested() -> bool {
    INTERRUPTED.load(Ordering::SeqCst)
}
