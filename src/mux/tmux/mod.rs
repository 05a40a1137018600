//! tmux: the current session, or from outside it a detached one.

mod placement;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{
    CALL_DEADLINE, Mux, PaneGroup, PaneInfo, PaneRequest, PaneSlot, pane_gone, refused, unavailable,
};
use crate::model::error::{Code, Error, Result};
use crate::model::pane::{Pane, Server};
use crate::model::text::one_line;
use crate::process::call::{call, text};
use crate::process::environment;

/// Pane ids start over with each server, so a pane is known by its server too.
const IDENTITY: &str = "#{pid}-#{start_time}";

pub fn locate() -> Result<Server> {
    let program = which::which("tmux").map_err(|_| {
        Error::new(Code::MuxUnavailable, "tmux is not on the PATH")
            .hint("install it, or choose `--mux headless`")
    })?;
    let tmux = Tmux::new(&program, current_socket().as_deref());
    if tmux.socket.is_some() {
        tmux.run(&[&["list-sessions"]])
            .map_err(|error| match error.code {
                Code::MuxUnavailable => error,
                _ => unavailable("tmux", error),
            })?;
    }
    Ok(Server::Tmux {
        program,
        socket: tmux.socket,
    })
}

/// The socket of the server that this process runs in.
fn current_socket() -> Option<PathBuf> {
    std::env::var("TMUX")
        .ok()?
        .rsplitn(3, ',')
        .last()
        .filter(|socket| !socket.is_empty())
        .map(PathBuf::from)
}

pub struct Tmux {
    program: PathBuf,
    /// `None` stands for the user's default server, which may not run yet.
    socket: Option<PathBuf>,
    /// Our panes, and whether each is a standby.
    standby_by_pane: HashMap<(String, String), bool>,
}

impl Tmux {
    pub fn new(program: &Path, socket: Option<&Path>) -> Self {
        Self {
            program: program.to_owned(),
            socket: socket.map(Path::to_owned),
            standby_by_pane: HashMap::new(),
        }
    }

    /// Runs several commands in one call.
    fn run(&self, commands: &[&[&str]]) -> Result<String> {
        let mut tmux = Command::new(&self.program);
        // `-u`: outside a UTF-8 locale tmux would print `_` for tabs and for other scripts.
        tmux.arg("-u").args(
            self.socket
                .iter()
                .flat_map(|socket| [Path::new("-S"), socket]),
        );
        environment::leave_attempt(&mut tmux);
        for (index, command) in commands.iter().enumerate() {
            // To tmux, an argument that ends in a semicolon ends the command.
            let escaped = command.iter().map(|arg| {
                arg.strip_suffix(';')
                    .map_or((*arg).to_owned(), |head| format!("{head}\\;"))
            });
            tmux.args((index > 0).then_some(";")).args(escaped);
        }
        let output = call(&mut tmux, CALL_DEADLINE).map_err(|cause| unavailable("tmux", cause))?;
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(refused("tmux", text(&output.stderr)))
        }
    }

    /// `format` for a pane, with its server's identity. `None` if there is no such pane.
    fn describe(&self, pane_id: &str, format: &str) -> Result<Option<(String, String)>> {
        match self.run(&[&[
            "display-message",
            "-p",
            "-t",
            pane_id,
            &format!("#{{pane_id}} {IDENTITY} {format}"),
        ]]) {
            Ok(line) => Ok(line
                .strip_prefix(&format!("{pane_id} "))
                .and_then(|rest| rest.split_once(' '))
                .map(|(a, b)| (a.into(), b.into()))),
            // A server that is gone took its panes with it.
            Err(error) if error.code == Code::WrongState => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn require<'a>(&self, pane: &'a Pane) -> Result<&'a str> {
        self.inspect(pane)?
            .map(|_| pane.id.as_str())
            .ok_or_else(pane_gone)
    }

    fn handle(&self, id: &str, identity: &str, socket: &str) -> Pane {
        let server = Server::Tmux {
            program: self.program.clone(),
            socket: Some(socket.into()),
        };
        Pane {
            server,
            id: id.to_owned(),
            identity: identity.to_owned(),
        }
    }
}

impl Mux for Tmux {
    fn open(
        &mut self,
        site: &PaneGroup,
        request: &PaneRequest,
        record: &dyn Fn(&Pane),
    ) -> Result<Pane> {
        self.open_pane(site, request).inspect(record)
    }

    fn inspect(&self, pane: &Pane) -> Result<Option<PaneInfo>> {
        let found = self.describe(&pane.id, "#{&&:#{pane_active},#{window_active_clients}}")?;
        Ok(found
            .filter(|(identity, _)| *identity == pane.identity)
            .map(|(_, focused)| PaneInfo {
                focused: focused == "1",
            }))
    }

    fn close(&self, pane: &Pane) -> Result<()> {
        self.inspect(pane)?.map_or(Ok(()), |_| {
            self.run(&[&["kill-pane", "-t", &pane.id]]).map(drop)
        })
    }

    fn focus(&self, pane: &Pane) -> Result<()> {
        let id = self.require(pane)?;
        self.run(&[&["select-window", "-t", id], &["select-pane", "-t", id]])?;
        if current_socket() == self.socket {
            // It fails when no client is attached, and then there is nobody to switch.
            let _ = self.run(&[&["switch-client", "-t", id]]);
        }
        Ok(())
    }

    fn read_screen(&self, pane: &Pane) -> Result<String> {
        let identify = ["display-message", "-p", "-t", &pane.id, IDENTITY];
        let printed = self.run(&[
            &identify,
            &["capture-pane", "-p", "-J", "-S", "-200", "-t", &pane.id],
        ])?;
        let (identity, screen) = printed.split_once('\n').unwrap_or((&printed, ""));
        (identity == pane.identity)
            .then(|| screen.to_owned())
            .ok_or_else(pane_gone)
    }

    fn promote(
        &mut self,
        site: &PaneGroup,
        pane: &Pane,
        title: &str,
        room: Option<PaneSlot>,
    ) -> Result<()> {
        self.require(pane)?;
        self.move_to_work(site, pane, title, room)
    }

    fn room_of(&self, finished: &Pane) -> Result<Option<PaneSlot>> {
        let found = self.describe(&finished.id, placement::ROOM_FORMAT)?;
        let found = found.filter(|(identity, _)| *identity == finished.identity);
        Ok(found.and_then(|(_, description)| placement::room_in(finished, &description)))
    }

    fn tidy(&mut self, site: &PaneGroup) -> Result<()> {
        self.tile_own_windows(site)
    }

    fn adopt(&mut self, pane: &Pane) {
        self.standby_by_pane
            .insert((pane.id.clone(), pane.identity.clone()), false);
    }

    fn notify(&self, title: &str, body: &str) -> Result<()> {
        self.run(&[&[
            "display-message",
            "--",
            &literal(&one_line(&format!("{title}: {body}"), 160)).replace('%', "%%"),
        ]])
        .map(drop)
    }

    fn caller(&self) -> Option<Pane> {
        let id = std::env::var("TMUX_PANE")
            .ok()
            .filter(|_| self.socket.is_some())?;
        self.describe(&id, "#{socket_path}")
            .ok()
            .flatten()
            .map(|(identity, socket)| self.handle(&id, &identity, &socket))
    }

    fn directions(&self, short_id: &str) -> Option<String> {
        self.socket.is_none().then(|| {
            format!(
                "watch the panes with: tmux attach -t {}",
                placement::own_session(short_id)
            )
        })
    }
}

/// Text for a place where tmux expands formats, and with them `#(shell commands)`.
fn literal(text: &str) -> String {
    text.replace('#', "##")
}
