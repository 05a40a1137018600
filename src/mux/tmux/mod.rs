//! tmux: the current session, or from outside it a detached one.

mod client;
mod destination;
mod placement;

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use self::client::{TmuxClient, literal, reply_format};
use super::{Mux, PaneGroup, PaneInfo, PaneRequest, PaneSlot, pane_gone, unavailable};
use crate::model::error::{Code, Error, Result};
use crate::model::pane::{Pane, Server};
use crate::model::text::one_line;

/// Pane ids start over with each server, so a pane is known by its server too.
const IDENTITY: &str = "#{pid}-#{start_time}";

/// Finds tmux. Inside it, this also makes sure that its server answers.
pub fn locate() -> Result<Server> {
    let program = which::which("tmux").map_err(|_| {
        Error::new(Code::MuxUnavailable, "tmux is not on the PATH")
            .hint("install it, or choose `--mux headless`")
    })?;
    let socket = current_socket();
    if socket.is_some() {
        let client = TmuxClient::new(&program, socket.as_deref());
        match client.query(&[&["list-sessions", "-F", &reply_format("#{session_id}")]]) {
            Ok(_) => {}
            Err(error) if error.code == Code::MuxUnavailable => return Err(error),
            Err(error) => return Err(unavailable("tmux", error)),
        }
    }
    Ok(Server::Tmux { program, socket })
}

/// The socket of the server that this process runs in.
fn current_socket() -> Option<PathBuf> {
    // The variable holds `SOCKET,PID,SESSION`, and the socket's path may have commas of its own.
    let variable = std::env::var("TMUX").ok()?;
    let socket = variable.rsplitn(3, ',').last()?;
    (!socket.is_empty()).then(|| PathBuf::from(socket))
}

/// The name of the detached session that a run gets when it is started outside tmux.
fn own_session(short_id: &str) -> String {
    format!("subagents-{short_id}")
}

/// A run's panes in one tmux server.
pub struct Tmux {
    client: TmuxClient,
    /// Our panes by id and identity, and whether each is a standby.
    standby_by_pane: HashMap<(String, String), bool>,
}

/// What tmux said about a pane.
struct PaneDescription {
    identity: String,
    /// The format that was asked for, expanded.
    fields: String,
}

impl Tmux {
    pub fn new(program: &Path, socket: Option<&Path>) -> Self {
        Self {
            client: TmuxClient::new(program, socket),
            standby_by_pane: HashMap::new(),
        }
    }

    /// Expands `fields` for whichever pane has this id now. `None` if there is no such pane.
    fn describe(&self, pane_id: &str, fields: &str) -> Result<Option<PaneDescription>> {
        let format = reply_format(&format!("#{{pane_id}} {IDENTITY} {fields}"));
        let command = ["display-message", "-p", "-t", pane_id, &format];
        let replies = match self.client.query(&[&command]) {
            Ok(replies) => replies,
            // A server that is gone took its panes with it.
            Err(error) if error.code == Code::WrongState => return Ok(None),
            Err(error) => return Err(error),
        };
        let Some(reply) = replies.first() else {
            return Ok(None);
        };
        // For a pane that is missing, tmux describes another or none.
        match reply.splitn(3, ' ').collect_tuple() {
            Some((id, identity, fields)) if id == pane_id => Ok(Some(PaneDescription {
                identity: identity.to_owned(),
                fields: fields.to_owned(),
            })),
            _ => Ok(None),
        }
    }

    /// Expands `fields` for a pane of ours. `None` if it has closed.
    fn describe_own(&self, pane: &Pane, fields: &str) -> Result<Option<String>> {
        match self.describe(&pane.id, fields)? {
            Some(found) if found.identity == pane.identity => Ok(Some(found.fields)),
            _ => Ok(None),
        }
    }

    fn ensure_open(&self, pane: &Pane) -> Result<()> {
        match self.inspect(pane)? {
            Some(_) => Ok(()),
            None => Err(pane_gone()),
        }
    }

    /// The record by which a pane can be found again, from any terminal.
    fn record_of(&self, id: &str, identity: &str, socket: &str) -> Pane {
        Pane {
            server: Server::Tmux {
                program: self.client.program.clone(),
                socket: Some(socket.into()),
            },
            id: id.to_owned(),
            identity: identity.to_owned(),
        }
    }

    /// Counts `pane` as one of ours from now on.
    fn remember(&mut self, pane: &Pane, standby: bool) {
        let key = (pane.id.clone(), pane.identity.clone());
        self.standby_by_pane.insert(key, standby);
    }
}

impl Mux for Tmux {
    fn open(
        &mut self,
        group: &PaneGroup,
        request: &PaneRequest,
        record: &dyn Fn(&Pane),
    ) -> Result<Pane> {
        let pane = self.open_pane(group, request)?;
        record(&pane);
        Ok(pane)
    }

    fn inspect(&self, pane: &Pane) -> Result<Option<PaneInfo>> {
        let focus = self.describe_own(pane, "#{&&:#{pane_active},#{window_active_clients}}")?;
        Ok(focus.map(|flag| PaneInfo {
            focused: flag == "1",
        }))
    }

    fn close(&self, pane: &Pane) -> Result<()> {
        if self.inspect(pane)?.is_some() {
            self.client.run(&[&["kill-pane", "-t", &pane.id]])?;
        }
        Ok(())
    }

    fn focus(&self, pane: &Pane) -> Result<()> {
        self.ensure_open(pane)?;
        let id = pane.id.as_str();
        self.client
            .run(&[&["select-window", "-t", id], &["select-pane", "-t", id]])?;
        if current_socket() == self.client.socket {
            // It fails when no client is attached, and then there is nobody to switch.
            let _ = self.client.run(&[&["switch-client", "-t", id]]);
        }
        Ok(())
    }

    fn read_screen(&self, pane: &Pane) -> Result<String> {
        // The identity comes in the same call as the screen, so that both are from the same server.
        let printed = self.client.run(&[
            &["display-message", "-p", "-t", &pane.id, IDENTITY],
            &["capture-pane", "-p", "-J", "-S", "-200", "-t", &pane.id],
        ])?;
        let (identity, screen) = printed.split_once('\n').unwrap_or((&printed, ""));
        if identity != pane.identity {
            return Err(pane_gone());
        }
        Ok(screen.to_owned())
    }

    fn send_input(&self, pane: &Pane, text: &str) -> Result<()> {
        let bytes = text.bytes().map(|byte| format!("{byte:02x}")).join(" ");
        let send = format!("send-keys -t {} -H {bytes}", pane.id);
        // Copy mode would take the bytes for its own commands, and synchronized panes would all get them.
        let is_diverted = "#{||:#{pane_in_mode},#{pane_synchronized}}";
        let is_ours = format!("#{{==:{IDENTITY},{}}}", pane.identity);
        let may_send = format!("#{{?{is_diverted},0,{is_ours}}}");
        self.client
            .run(&[&["if-shell", "-F", "-t", &pane.id, &may_send, &send]])?;
        Ok(())
    }

    fn promote(
        &mut self,
        group: &PaneGroup,
        pane: &Pane,
        title: &str,
        slot: Option<PaneSlot>,
    ) -> Result<()> {
        self.ensure_open(pane)?;
        self.move_among_working(group, pane, title, slot)
    }

    fn room_of(&self, finished: &Pane) -> Result<Option<PaneSlot>> {
        let fields = self.describe_own(finished, destination::SLOT_FIELDS)?;
        Ok(fields.and_then(|fields| destination::slot_in(&finished.id, &fields)))
    }

    fn tidy(&mut self, group: &PaneGroup) -> Result<()> {
        self.tile_own_windows(group)
    }

    fn adopt(&mut self, pane: &Pane) {
        self.remember(pane, false);
    }

    fn notify(&self, title: &str, body: &str) -> Result<()> {
        let line = one_line(&format!("{title}: {body}"), 160);
        // A message also goes through `strftime`.
        let message = literal(&line).replace('%', "%%");
        self.client.run(&[&["display-message", "--", &message]])?;
        Ok(())
    }

    fn caller(&self) -> Option<Pane> {
        // Outside tmux there is no socket, and no pane to be in.
        self.client.socket.as_ref()?;
        let id = std::env::var("TMUX_PANE").ok()?;
        let found = self.describe(&id, "#{socket_path}").ok()??;
        Some(self.record_of(&id, &found.identity, &found.fields))
    }

    fn directions(&self, short_id: &str) -> Option<String> {
        if self.client.socket.is_some() {
            return None;
        }
        let session = own_session(short_id);
        Some(format!("watch the panes with: tmux attach -t {session}"))
    }
}
