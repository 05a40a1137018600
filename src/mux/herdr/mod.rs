//! Herdr, driven through its own binary.

mod client;
mod layout;
mod placement;
mod receipt;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use self::client::{Client, HerdrPane};
pub use self::receipt::recover_pane;
use super::{AgentState, Mux, PaneInfo, PaneRequest, Site, pane_gone};
use crate::model::error::{Code, Error, Result};
use crate::model::pane::{Pane, Server};
use crate::model::text::one_line;

const SOURCE: &str = "custom:herdr-subagents";

/// One `agent wait` lasts this long at most, so that none is left behind for long by a killed wrapper.
const WAIT_ROUND: Duration = Duration::from_secs(60);

pub fn is_inside() -> bool {
    std::env::var_os("HERDR_ENV").is_some_and(|value| value == "1")
}

pub fn locate() -> Result<Server> {
    if !is_inside() {
        return Err(Error::new(Code::MuxUnavailable, "this terminal is not a Herdr pane")
            .hint("run it inside Herdr, or choose `--mux tmux` or `--mux headless`"));
    }
    let named = std::env::var_os("HERDR_BIN_PATH").map(PathBuf::from).filter(|path| path.is_file());
    let program = named
        .or_else(|| which::which("herdr").ok())
        .ok_or_else(|| super::unavailable("Herdr", "`herdr` is not on the PATH"))?;
    let herdr = Herdr::new(&program, std::env::var_os("HERDR_SOCKET_PATH").as_deref().map(Path::new));
    herdr.workspace().map_err(|error| Error { code: Code::MuxUnavailable, ..error })?;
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
        Ok(self.client.pane(&pane.id)?.filter(|found| found.terminal_id == pane.identity))
    }

    fn require(&self, pane: &Pane) -> Result<HerdrPane> {
        self.find(pane)?.ok_or_else(pane_gone)
    }

    fn handle(&self, pane: HerdrPane) -> Pane {
        Pane { server: self.client.server(), id: pane.pane_id, identity: pane.terminal_id }
    }

    /// The leading space keeps the line out of the shell's history, and `exec` leaves no shell behind.
    fn type_launch_line(&self, pane_id: &str, request: &PaneRequest) -> Result<()> {
        self.client.run(&["pane", "run", pane_id, &format!(" exec {}", request.argv.join(" "))]).map(drop)
    }
}

impl Mux for Herdr {
    fn open(&mut self, site: &Site, request: &PaneRequest, record: &dyn Fn(&Pane)) -> Result<Pane> {
        let pane = self.open_pane(site, request, record)?;
        Ok(self.handle(pane))
    }

    fn inspect(&self, pane: &Pane) -> Result<Option<PaneInfo>> {
        Ok(self.find(pane)?.map(|found| PaneInfo { focused: found.focused }))
    }

    fn close(&self, pane: &Pane) -> Result<()> {
        self.find(pane)?.map_or(Ok(()), |found| self.client.run(&["pane", "close", &found.pane_id]).map(drop))
    }

    fn focus(&self, pane: &Pane) -> Result<()> {
        let found = self.require(pane)?;
        if self
            .client
            .ask::<serde_json::Value>("pane.focus", serde_json::json!({ "pane_id": found.pane_id }), "")?
            .is_some()
        {
            return Ok(());
        }
        // The binary alone can focus an agent's pane, but of any other pane only its tab.
        self.client
            .run(&["agent", "focus", &found.pane_id])
            .or_else(|_| self.client.run(&["tab", "focus", &found.tab_id]))
            .map(drop)
    }

    fn read_screen(&self, pane: &Pane) -> Result<String> {
        let id = self.require(pane)?.pane_id;
        self.client.run(&["pane", "read", &id, "--source", "recent-unwrapped", "--lines", "200"])
    }

    fn promote(&mut self, site: &Site, pane: &Pane, title: &str) -> Result<()> {
        let found = self.require(pane)?;
        self.client.run(&["pane", "rename", &found.pane_id, title])?;
        self.place(site, &found, false)
    }

    fn tidy(&mut self, _site: &Site) -> Result<()> {
        self.even_out_all()
    }

    fn name_agent(&self, pane: &Pane, name: &str) -> Result<()> {
        self.client
            .run(&[
                "pane",
                "report-metadata",
                &pane.id,
                "--source",
                SOURCE,
                "--display-agent",
                &as_argument(name),
            ])
            .map(drop)
    }

    fn adopt(&mut self, pane: &Pane) {
        self.standby_by_terminal.insert(pane.identity.clone(), false);
    }

    fn resend(&mut self, pane: &Pane, request: &PaneRequest) -> Result<bool> {
        let typed = self.typed_into.contains(&pane.identity);
        if typed {
            self.type_launch_line(&self.require(pane)?.pane_id, request)?;
        }
        Ok(typed)
    }

    fn show_state(&self, pane: &Pane, agent: &str, state: &AgentState) -> Result<()> {
        let message =
            if let AgentState::Blocked(reason) = state { one_line(reason, 120) } else { String::new() };
        let mut args =
            vec!["pane", "report-agent", &pane.id, "--source", SOURCE, "--agent", agent, "--state"];
        match state {
            AgentState::Working => args.push("working"),
            AgentState::Idle => args.push("idle"),
            AgentState::Blocked(_) => args.extend(["blocked", "--message", &message]),
        }
        self.client.run(&args).map(drop)
    }

    fn wait_for_state(&self, pane: &Pane, last: Option<&AgentState>) -> Option<AgentState> {
        let states: &[&str] = match last {
            // Herdr calls an agent idle until it knows better, so idle counts only after work.
            None | Some(AgentState::Idle) => &["working", "blocked"],
            Some(AgentState::Working) => &["blocked", "idle", "done"],
            Some(AgentState::Blocked(_)) => &["working", "idle", "done"],
        };
        let timeout = WAIT_ROUND.as_millis().to_string();
        let mut args = vec!["agent", "wait", &pane.id, "--timeout", &timeout];
        args.extend(states.iter().flat_map(|state| ["--until", state]));
        loop {
            match self.client.run_within(&args, WAIT_ROUND + super::CALL_DEADLINE).ok()? {
                Err(refusal) if refusal.code == "timeout" => {}
                reply => {
                    let reply: serde_json::Value = serde_json::from_str(&reply.ok()?).ok()?;
                    return Some(match reply["result"]["agent"]["agent_status"].as_str()? {
                        "working" => AgentState::Working,
                        "blocked" => AgentState::Blocked("its agent is waiting for input".into()),
                        _ => AgentState::Idle,
                    });
                }
            }
        }
    }

    fn notify(&self, title: &str, body: &str) -> Result<()> {
        self.client
            .run(&["notification", "show", &as_argument(title), "--body", &one_line(body, 200)])
            .map(drop)
    }

    fn caller(&self) -> Option<Pane> {
        self.caller_pane().ok().flatten().map(|pane| self.handle(pane))
    }
}

/// Herdr has no `--` to end its options, so free text must not start like one.
fn as_argument(text: &str) -> String {
    one_line(text.trim_start_matches(['-', ' ']), 80)
}
