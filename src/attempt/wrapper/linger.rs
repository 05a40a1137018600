//! After the attempt: let go of everything, and stay only to keep the pane for someone who is looking.

use std::io::{BufRead, BufReader};
use std::net::Shutdown;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::Wrapper;
use super::ending_screen::{self, HIDE_CURSOR, RESET};
use super::event_loop::Wake;
use crate::model::attempt::Ending;
use crate::process::background;
use crate::process::lock::Lock;

/// How long the pane stays open for the next one to be put in its place.
const HAND_OVER_TIMEOUT: Duration = Duration::from_secs(1);
const FOCUS_POLL: Duration = Duration::from_millis(700);

impl Wrapper {
    /// Marks the attempt as closed and releases its locks. Returns when the pane may close.
    pub(super) async fn leave(mut self, lock: Lock, ending: Ending) {
        let has_something_to_show = self.machine.has_go() || matches!(ending, Ending::Failed(_));
        let stays = self.terminal.is_open_pane()
            && has_something_to_show
            && (self.spec.keep_pane || self.terminal.is_focused());
        self.machine.state.closed = true;
        self.machine.state.lingering = stays;
        self.publish_state();
        drop(self.hold.take());
        drop(lock);
        let _ = self.supervisor.shutdown(Shutdown::Write);
        if stays {
            self.show_ending(&ending);
            self.keep_pane().await;
        } else if self.terminal.is_open_pane() && self.machine.has_go() {
            // The supervisor hangs up once the next pane is in place to take over our room.
            let _ = self.supervisor.set_read_timeout(Some(HAND_OVER_TIMEOUT));
            let _ = std::io::copy(&mut self.supervisor, &mut std::io::sink());
        }
        self.terminal.leave_pane();
    }

    /// An agent that was ended leaves its input box on the screen, as if it still listened. This puts
    /// the end of its conversation there instead. The screen of an agent that never began, or whose
    /// conversation we cannot read, is all there is to see, and it stays.
    pub(super) fn replace_agent_screen(&mut self) {
        let shows_agent = std::mem::take(&mut self.shows_agent);
        if shows_agent
            && self.machine.has_begun()
            && self.terminal.is_open_pane()
            && let Some(text) = ending_screen::conversation(&self.dir, &self.spec)
        {
            self.terminal.write(text.into());
        }
    }

    fn show_ending(&mut self, ending: &Ending) {
        self.replace_agent_screen();
        self.terminal.hide_typing();
        self.terminal.write(format!("{RESET}{HIDE_CURSOR}").into());
        self.terminal
            .say(&ending_screen::closing_words(&self.spec, ending));
    }

    /// Waits for Enter, for a signal, or until there is no more reason to keep the pane.
    async fn keep_pane(&mut self) {
        if let Some(keyboard) = self.terminal.writer() {
            let _ = rustix::termios::tcflush(&keyboard, rustix::termios::QueueSelector::IFlush);
            let wakes = self.sources.sender.clone();
            let _ = background(move || {
                let _ = BufReader::new(keyboard).read_until(b'\n', &mut Vec::new());
                let _ = wakes.send(Wake::Dismissed);
            });
        }
        // The run's folder goes with `cleanup`, and so do its kept panes.
        while self.dir.path().exists() && (self.spec.keep_pane || self.terminal.is_focused()) {
            let wake = tokio::time::timeout(FOCUS_POLL, self.sources.wakes.recv()).await;
            match wake {
                Ok(Some(Wake::Signal(Signal::SIGHUP))) => {
                    self.terminal.hung_up();
                    return;
                }
                Ok(Some(Wake::Dismissed | Wake::Signal(Signal::SIGTERM | Signal::SIGINT))) => {
                    return;
                }
                _ => {}
            }
        }
    }
}
