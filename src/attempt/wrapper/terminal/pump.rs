//! Empties a pseudo-terminal into a sink, so that its writer never blocks.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

/// More than a terminal can hold, so one round empties it unless someone is still writing.
const MOST_AT_ONCE: u64 = 256 * 1024;
/// Less than this at once cannot have filled a terminal, so its writer was not kept waiting.
const TRICKLE: usize = if cfg!(target_os = "linux") { 8192 } else { 768 };
const FIRST_PAUSE: Duration = Duration::from_millis(5);

pub trait Sink: Send + 'static {
    /// How long, at most, to let a trickle of output gather, such as an agent's spinner that nobody watches.
    const GATHER: Duration = Duration::ZERO;

    /// Returns what the terminal answers.
    fn feed(&mut self, bytes: &[u8]) -> Vec<u8>;
}

pub struct Pump<S>(Arc<(File, Mutex<S>)>);

impl<S: Sink> Pump<S> {
    pub fn start(
        master: File,
        sink: S,
        mut relay: impl FnMut(&[u8]) + Send + 'static,
    ) -> io::Result<Self> {
        fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        let shared = Arc::new((master, Mutex::new(sink)));
        let pump = Self(shared.clone());
        std::thread::Builder::new().spawn(move || {
            let mut pause = Duration::ZERO;
            loop {
                let mut ready = [PollFd::new(pump.0.0.as_fd(), PollFlags::POLLIN)];
                let _ = poll(&mut ready, PollTimeout::NONE);
                // Relayed outside the lock: a pane that takes nothing must not keep the wrapper from the output.
                let ((), bytes) = pump.drained(|_| ());
                relay(&bytes);
                let has_hung_up = ready[0]
                    .revents()
                    .is_some_and(|events| !(events - PollFlags::POLLIN).is_empty());
                if bytes.is_empty() && has_hung_up {
                    return;
                }
                // It grows as the trickle lasts, so an agent that asks its terminal something at start is answered at once.
                pause = if bytes.len() < TRICKLE {
                    (pause * 5 / 4 + FIRST_PAUSE).min(S::GATHER)
                } else {
                    Duration::ZERO
                };
                std::thread::sleep(pause);
            }
        })?;
        Ok(Self(shared))
    }

    /// Looks at the sink once all that is waiting has gone into it. Also returns those bytes.
    pub fn drained<T>(&self, look: impl FnOnce(&mut S) -> T) -> (T, Vec<u8>) {
        let (master, sink) = (&mut &self.0.0, &self.0.1);
        let mut sink = sink.lock().unwrap_or_else(PoisonError::into_inner);
        let mut bytes = Vec::new();
        // It ends in an error either way: nothing more for now, or nothing more ever.
        let _ = master.take(MOST_AT_ONCE).read_to_end(&mut bytes);
        let _ = master.write_all(&sink.feed(&bytes));
        (look(&mut sink), bytes)
    }
}
