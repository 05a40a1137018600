//! Herdr: a tab in the caller's workspace, and each agent's state in the sidebar.

mod client;
mod layout;
mod placement;
mod receipt;
mod transport;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use self::client::{Client, HerdrPane};
pub use self::receipt::recover_pane;
use super::{AgentState, Mux, PaneGroup, PaneInfo, PaneRequest, PaneSlot, pane_gone};
use crate::model::error::{Code, Error, Result};
use crate::model::pane::{Pane, Server};
use crate::model::text::one_line;

pub fn is_inside() -> bool {
    std::env::var_os("HERDR_ENV").is_some_and(|value| value == "1")
}

pub fn locate() -> Result<Server> {
    if !is_inside() {
        return Err(
            Error::new(Code::MuxUnavailable, "this terminal is not a Herdr pane")
                .hint("run it inside Herdr, or choose `--mux tmux` or `--mux headless`"),
        );
    }
    let named = std::env::var_os("HERDR_BIN_PATH")
        .map(PathBuf::from)
        .filter(|path| path.is_file());
    let program = named
        .or_else(|| which::which("herdr").ok())
        .ok_or_else(|| super::unavailable("Herdr", "`herdr` is not on the PATH"))?;
    let herdr = Herdr::new(
        &program,
        std::env::var_os("HERDR_SOCKET_PATH")
            .as_deref()
            .map(Path::new),
    );
    herdr.workspace().map_err(|error| Error {
        code: Code::MuxUnavailable,
        ..error
    })?;
    Ok(herdr.client.server())
}

pub struct Herdr {
    client: Client,
    /// Our panes by `terminal_id`, and whether each is a standby.
    standby_by_terminal: HashMap<String, bool>,
    /// The panes that were started through a shell, by `terminal_id`.
    typed_into: HashSet<String>,
}

impl Herdr {
    pub fn new(program: &Path, socket: Option<&Path>) -> Self {
        Self {
            client: Client::new(program, socket),
            standby_by_terminal: HashMap::new(),
            typed_into: HashSet::new(),
        }
    }

    fn caller_pane(&self) -> Result<Option<HerdrPane>> {
        std::env::var("HERDR_PANE_ID").map_or(Ok(None), |id| self.client.pane(&id))
    }

    /// The caller's workspace, never the focused one. Its pane knows best, as it may have been moved.
    fn workspace(&self) -> Result<String> {
        let workspace = self
            .caller_pane()?
            .map(|pane| pane.workspace_id)
            .or_else(|| std::env::var("HERDR_WORKSPACE_ID").ok());
        workspace.ok_or_else(|| super::unavailable("Herdr", "HERDR_WORKSPACE_ID is not set"))
    }

    fn find(&self, pane: &Pane) -> Result<Option<HerdrPane>> {
        Ok(self
            .client
            .pane(&pane.id)?
            .filter(|found| found.terminal_id == pane.identity))
    }

    fn require(&self, pane: &Pane) -> Result<HerdrPane> {
        self.find(pane)?.ok_or_else(pane_gone)
    }

    fn handle(&self, pane: HerdrPane) -> Pane {
        Pane {
            server: self.client.server(),
            id: pane.pane_id,
            identity: pane.terminal_id,
        }
    }

    /// The leading space keeps the line out of the shell's history, and `exec` leaves no shell behind.
    fn type_launch_line(&self, pane_id: &str, request: &PaneRequest) -> Result<()> {
        self.client
            .type_line(pane_id, &format!(" exec {}", request.argv.join(" ")))
    }
}

impl Mux for Herdr {
    fn open(
        &mut self,
        site: &PaneGroup,
        request: &PaneRequest,
        record: &dyn Fn(&Pane),
    ) -> Result<Pane> {
        let pane = self.open_pane(site, request, record)?;
        Ok(self.handle(pane))
    }

    fn inspect(&self, pane: &Pane) -> Result<Option<PaneInfo>> {
        Ok(self.find(pane)?.map(|found| PaneInfo {
            focused: found.focused,
        }))
    }

    fn close(&self, pane: &Pane) -> Result<()> {
        self.find(pane)?
            .map_or(Ok(()), |found| self.client.close(&found.pane_id))
    }

    fn focus(&self, pane: &Pane) -> Result<()> {
        self.client.focus(&self.require(pane)?)
    }

    fn read_screen(&self, pane: &Pane) -> Result<String> {
        self.client.read(&self.require(pane)?.pane_id)
    }

    fn promote(
        &mut self,
        site: &PaneGroup,
        pane: &Pane,
        title: &str,
        room: Option<PaneSlot>,
    ) -> Result<()> {
        let found = self.require(pane)?;
        self.client.rename(&found.pane_id, title)?;
        self.place(site, &found, false, room)
    }

    fn room_of(&self, finished: &Pane) -> Result<Option<PaneSlot>> {
        Ok(self
            .find(finished)?
            .and_then(|found| self.room_among(&[&found])))
    }

    fn tidy(&mut self, _site: &PaneGroup) -> Result<()> {
        self.even_out_all()
    }

    fn name_agent(&self, pane: &Pane, name: &str) -> Result<()> {
        self.client.report_name(&pane.id, name)
    }

    fn adopt(&mut self, pane: &Pane) {
        self.standby_by_terminal
            .insert(pane.identity.clone(), false);
    }

    fn resend(&mut self, pane: &Pane, request: &PaneRequest) -> Result<bool> {
        let typed = self.typed_into.contains(&pane.identity);
        if typed {
            self.type_launch_line(&self.require(pane)?.pane_id, request)?;
        }
        Ok(typed)
    }

    fn show_state(&self, pane: &Pane, agent: &str, state: &AgentState) -> Result<()> {
        let (state, message) = match state {
            AgentState::Working => ("working", None),
            AgentState::Idle => ("idle", None),
            AgentState::Blocked(reason) => ("blocked", Some(one_line(reason, 120))),
        };
        self.client
            .report_state(&pane.id, agent, state, message.as_deref())
    }

    fn wait_for_state(&self, pane: &Pane, last: Option<&AgentState>) -> Option<AgentState> {
        let states: &[&str] = match last {
            // Herdr calls an agent idle until it knows better, so idle counts only after work.
            None | Some(AgentState::Idle) => &["working", "blocked"],
            Some(AgentState::Working) => &["blocked", "idle", "done"],
            Some(AgentState::Blocked(_)) => &["working", "idle", "done"],
        };
        Some(
            match self.client.wait_for_agent(&pane.id, states)?.as_str() {
                "working" => AgentState::Working,
                "blocked" => AgentState::Blocked("its agent is waiting for input".into()),
                _ => AgentState::Idle,
            },
        )
    }

    fn notify(&self, title: &str, body: &str) -> Result<()> {
        self.client.notify(title, &one_line(body, 200))
    }

    fn caller(&self) -> Option<Pane> {
        self.caller_pane()
            .ok()
            .flatten()
            .map(|pane| self.handle(pane))
    }
}
