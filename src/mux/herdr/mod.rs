//! Herdr: a tab in the caller's workspace, and each agent's state in the sidebar.

mod client;
mod identity;
mod layout;
mod machines;
mod placement;
mod receipt;
mod transport;

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use self::client::{HerdrClient, HerdrPane};
use self::identity::{PaneIdentity, record_of};
pub use self::machines::{SavedMachine, saved_machines};
pub use self::receipt::recover_pane;
use super::{AgentState, Mux, PaneGroup, PaneInfo, PaneRequest, PaneSlot, pane_gone, unavailable};
use crate::model::error::{Code, Error, Result};
use crate::model::pane::{Pane, Server};
use crate::model::text::one_line;
use crate::process::environment::Environment;

const PANE_ID: &str = "HERDR_PANE_ID";
/// Holds the pane's id in an agent for which [`PANE_ID`] is empty.
const HIDDEN_PANE_ID: &str = "HERDR_SUBAGENTS_HERDR_PANE";

/// Whether this process runs in a Herdr pane.
pub fn is_inside() -> bool {
    std::env::var_os("HERDR_ENV").is_some_and(|value| value == "1")
}

/// Finds the server of the pane that this process runs in, and makes sure that it answers.
pub fn locate() -> Result<Server> {
    if !is_inside() {
        return Err(
            Error::new(Code::MuxUnavailable, "this terminal is not a Herdr pane")
                .hint("run it inside Herdr, or choose `--mux tmux` or `--mux headless`"),
        );
    }
    let program =
        find_program().ok_or_else(|| unavailable("Herdr", "`herdr` is not on the PATH"))?;
    let socket = std::env::var_os("HERDR_SOCKET_PATH").map(PathBuf::from);
    let herdr = Herdr::new(&program, socket.as_deref());
    if let Err(mut error) = herdr.workspace() {
        error.code = Code::MuxUnavailable;
        return Err(error);
    }
    Ok(herdr.client.transport.server())
}

fn find_program() -> Option<PathBuf> {
    let named = std::env::var_os("HERDR_BIN_PATH").map(PathBuf::from);
    named
        .filter(|path| path.is_file())
        .or_else(|| which::which("herdr").ok())
}

/// A run's panes in one Herdr server.
pub struct Herdr {
    client: HerdrClient,
    /// Our panes, by id.
    own_panes: HashMap<String, OwnPane>,
    /// The identities of the panes that were started through a shell.
    shell_panes: HashSet<String>,
}

#[derive(Clone)]
struct OwnPane {
    identity: PaneIdentity,
    standby: bool,
}

/// The variables to set for an agent whose state we tell the sidebar ourselves.
///
/// Herdr's own integration in the agent would claim the pane, and Herdr would then drop our reports.
/// It does nothing without the pane's id, which is moved to where only this program looks.
pub fn variables_to_keep_sidebar(environment: &Environment) -> Vec<(&'static str, OsString)> {
    match environment.get(PANE_ID) {
        Some(id) => vec![(PANE_ID, OsString::new()), (HIDDEN_PANE_ID, id.to_owned())],
        None => Vec::new(),
    }
}

impl Herdr {
    pub fn new(program: &Path, socket: Option<&Path>) -> Self {
        Self {
            client: HerdrClient::new(program, socket),
            own_panes: HashMap::new(),
            shell_panes: HashSet::new(),
        }
    }

    fn caller_pane(&self) -> Result<Option<HerdrPane>> {
        let id = match std::env::var(PANE_ID) {
            Ok(id) if id.is_empty() => std::env::var(HIDDEN_PANE_ID),
            other => other,
        };
        match id {
            Ok(id) => self.client.pane(&id),
            Err(_) => Ok(None),
        }
    }

    /// The caller's workspace, never the focused one. Its pane knows best, as it may have been moved.
    fn workspace(&self) -> Result<String> {
        if let Some(caller) = self.caller_pane()? {
            return Ok(caller.workspace_id);
        }
        std::env::var("HERDR_WORKSPACE_ID")
            .map_err(|_| unavailable("Herdr", "HERDR_WORKSPACE_ID is not set"))
    }

    /// What Herdr says of a pane of ours now. `None` if it has closed, even if another has its id.
    fn find(&self, pane: &Pane) -> Result<Option<HerdrPane>> {
        let Some(found) = self.client.pane(&pane.id)? else {
            return Ok(None);
        };
        let is_ours = PaneIdentity::parse(&pane.identity).matches(&self.client, &found)?;
        Ok(is_ours.then_some(found))
    }

    fn require(&self, pane: &Pane) -> Result<HerdrPane> {
        self.find(pane)?.ok_or_else(pane_gone)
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
        group: &PaneGroup,
        request: &PaneRequest,
        record: &dyn Fn(&Pane),
    ) -> Result<Pane> {
        let workspace = self.workspace()?;
        match self.open_directly(group, request, &workspace, record)? {
            Some(pane) => Ok(pane),
            None => self.open_through_shell(group, request, &workspace, record),
        }
    }

    fn inspect(&self, pane: &Pane) -> Result<Option<PaneInfo>> {
        let found = self.find(pane)?;
        Ok(found.map(|found| PaneInfo {
            focused: found.focused,
        }))
    }

    fn close(&self, pane: &Pane) -> Result<()> {
        match self.find(pane)? {
            Some(found) => self.client.close(&found.pane_id),
            None => Ok(()),
        }
    }

    /// In a pane that has been through a live upgrade, Herdr starts a shell when the first process exits.
    fn leave(&self, pane: &Pane) -> Result<()> {
        let first_terminal = PaneIdentity::parse(&pane.identity).terminal_id;
        match self.find(pane)? {
            Some(found) if found.terminal_id != first_terminal => self.client.close(&found.pane_id),
            _ => Ok(()),
        }
    }

    fn focus(&self, pane: &Pane) -> Result<()> {
        self.client.focus(&self.require(pane)?)
    }

    fn read_screen(&self, pane: &Pane) -> Result<String> {
        self.client.read(&self.require(pane)?.pane_id)
    }

    fn send_input(&self, pane: &Pane, text: &str) -> Result<()> {
        self.client.send_text(&self.require(pane)?.pane_id, text)
    }

    fn promote(
        &mut self,
        group: &PaneGroup,
        pane: &Pane,
        title: &str,
        slot: Option<PaneSlot>,
    ) -> Result<()> {
        let found = self.require(pane)?;
        self.client.rename(&found.pane_id, title)?;
        self.place(group, pane, &found, false, slot.as_ref())
    }

    fn room_of(&self, finished: &Pane) -> Result<Option<PaneSlot>> {
        let found = self.find(finished)?;
        Ok(found.and_then(|found| self.slot_among(&[found])))
    }

    fn tidy(&mut self, _group: &PaneGroup) -> Result<()> {
        self.even_out_all()
    }

    fn name_agent(&self, pane: &Pane, name: &str) -> Result<()> {
        self.client.report_name(&pane.id, name)
    }

    fn adopt(&mut self, pane: &Pane) {
        self.remember(pane, false);
    }

    fn resend(&mut self, pane: &Pane, request: &PaneRequest) -> Result<bool> {
        if !self.shell_panes.contains(&pane.identity) {
            return Ok(false);
        }
        let found = self.require(pane)?;
        self.type_launch_line(&found.pane_id, request)?;
        Ok(true)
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
        let reached = self.client.wait_for_agent(&pane.id, states)?;
        Some(match reached.as_str() {
            "working" => AgentState::Working,
            "blocked" => AgentState::Blocked("its agent is waiting for input".into()),
            _ => AgentState::Idle,
        })
    }

    fn notify(&self, title: &str, body: &str) -> Result<()> {
        self.client.notify(title, &one_line(body, 200))
    }

    fn caller(&self) -> Option<Pane> {
        let caller = self.caller_pane().ok()??;
        Some(record_of(&self.client, &caller))
    }
}
