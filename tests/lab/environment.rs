//! A sandbox with one of the three places where children can run.

use nix::sys::signal::Signal;

use crate::support::herdr::Herdr;
use crate::support::sandbox::Sandbox;
use crate::support::tmux::Tmux;
use crate::support::{process, text, wait_until};

const WINDOW: (u16, u16) = (200, 50);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Mux {
    Headless,
    Tmux,
    Herdr,
}

impl Mux {
    pub fn name(self) -> &'static str {
        match self {
            Self::Headless => "headless",
            Self::Tmux => "tmux",
            Self::Herdr => "Herdr",
        }
    }
}

pub fn has_real_herdr() -> bool {
    std::env::var_os("HERDR_TEST_BIN").is_some_and(|path| !path.is_empty())
}

pub enum Server {
    None,
    Tmux(Tmux),
    Herdr(Herdr),
}

pub struct Environment {
    // Declared first, so that it stops while its folder still exists.
    pub server: Server,
    pub sandbox: Sandbox,
    pub mux: Mux,
    is_down: bool,
    /// The caller's pane, and those that a restarted Herdr brought back as plain shells.
    foreign_panes: Vec<String>,
}

impl Environment {
    pub fn open(mux: Mux) -> Self {
        Self::around(Sandbox::new(), mux)
    }

    /// Starts the multiplexer for a sandbox that the caller has made.
    pub fn around(sandbox: Sandbox, mux: Mux) -> Self {
        let mut environment = Self {
            server: Server::None,
            sandbox,
            mux,
            is_down: true,
            foreign_panes: Vec::new(),
        };
        environment.ensure_server();
        environment
    }

    /// Starts the server unless it runs. Later commands are as if typed in its first pane.
    pub fn ensure_server(&mut self) {
        if !self.is_down {
            return;
        }
        self.is_down = false;
        match (self.mux, &mut self.server) {
            (Mux::Headless, _) => {}
            (Mux::Tmux, _) => self.server = Server::Tmux(self.sandbox.enter_tmux(WINDOW)),
            (Mux::Herdr, Server::Herdr(herdr)) => {
                herdr.restart();
                self.sandbox.enter(herdr.caller_env());
            }
            (Mux::Herdr, _) => self.server = Server::Herdr(self.sandbox.enter_herdr()),
        }
        self.foreign_panes = self.all_panes();
    }

    /// Says whether there was a server to kill.
    pub fn kill_server(&mut self) -> bool {
        match &mut self.server {
            Server::Tmux(tmux) => {
                process::send(tmux.pid(), Signal::SIGKILL);
                wait_until("tmux to die", || {
                    tmux.try_call(&["list-sessions"]).is_none()
                });
                self.server = Server::None;
            }
            Server::Herdr(herdr) if !self.is_down => herdr.kill(),
            _ => return false,
        }
        self.is_down = true;
        true
    }

    /// The ids of the panes that were opened since the server started.
    pub fn panes(&self) -> Vec<String> {
        self.all_panes()
            .into_iter()
            .filter(|pane| !self.foreign_panes.contains(pane))
            .collect()
    }

    pub fn screen(&self, pane: &str) -> String {
        match &self.server {
            Server::None => String::new(),
            Server::Tmux(tmux) => tmux.screen(pane),
            Server::Herdr(herdr) => herdr.screen(pane),
        }
    }

    pub fn close_pane(&self, pane: &str) {
        match &self.server {
            Server::None => {}
            Server::Tmux(tmux) => {
                tmux.call(&["kill-pane", "-t", pane]);
            }
            Server::Herdr(herdr) => {
                herdr.call(&["pane", "close", pane]);
            }
        }
    }

    fn all_panes(&self) -> Vec<String> {
        match &self.server {
            Server::Tmux(tmux) => tmux.child_panes("#{pane_id}"),
            Server::Herdr(herdr) if !self.is_down => herdr
                .panes()
                .iter()
                .map(|pane| text(&pane["pane_id"]).to_owned())
                .collect(),
            _ => Vec::new(),
        }
    }
}
