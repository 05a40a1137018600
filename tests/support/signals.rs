//! Keeps signals that the tests inherited as ignored or blocked from reaching their children that way.

use std::process::Command;
use std::sync::Once;

use nix::sys::signal::{SigSet, Signal};
use tokio::signal::unix::{SignalKind, signal};

/// `nohup` ignores the first, and a script's `&` the next two. A child would inherit that.
const OFTEN_IGNORED: [Signal; 5] = [
    Signal::SIGHUP,
    Signal::SIGINT,
    Signal::SIGQUIT,
    Signal::SIGTERM,
    Signal::SIGTSTP,
];

/// From now on, programs that this thread starts get default signals.
pub fn restore_defaults() {
    static ONCE: Once = Once::new();
    SigSet::empty().thread_set_mask().unwrap();
    ONCE.call_once(|| {
        for signal in OFTEN_IGNORED {
            if is_ignored(signal) {
                catch_and_discard(signal);
            }
        }
    });
}

/// Asks a shell, which cannot trap a signal that was ignored when it started. Asking the system needs `unsafe`.
fn is_ignored(signal: Signal) -> bool {
    let name = signal.as_str().trim_start_matches("SIG");
    Command::new("/bin/sh")
        .arg("-c")
        .arg(format!("trap 'exit 1' {name}; kill -s {name} $$; exit 0"))
        .status()
        .unwrap()
        .success()
}

/// The signal still does nothing to this process, but `exec` resets a caught signal to its default.
fn catch_and_discard(ignored: Signal) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .unwrap();
    let _context = runtime.enter();
    // Tokio never removes a handler, so it outlives both the listener and the runtime.
    let _listener = signal(SignalKind::from_raw(ignored as i32)).unwrap();
}
