//! Where children are shown: Herdr, tmux, or nowhere.

mod headless;
mod herdr;
mod tiling;
mod tmux;

use std::path::PathBuf;
use std::time::Duration;

pub use self::herdr::recover_pane;
use self::tiling::Direction;
use crate::model::error::{Code, Error, Result};
use crate::model::pane::{LaunchMode, Layout, MuxChoice, Pane, Server};

/// How long a multiplexer may take over one call before it counts as hung.
const CALL_DEADLINE: Duration = Duration::from_secs(10);

/// A run's panes in one multiplexer. Each call checks that a pane is still the one that we opened.
pub trait Mux: Send {
    /// Calls `record` as soon as the pane exists, so that a crash cannot leave one that nobody knows of.
    fn open(
        &mut self,
        site: &PaneGroup,
        request: &PaneRequest,
        record: &dyn Fn(&Pane),
    ) -> Result<Pane>;

    /// `Ok(None)` means gone. An error means unknown.
    fn inspect(&self, pane: &Pane) -> Result<Option<PaneInfo>>;

    fn close(&self, pane: &Pane) -> Result<()>;

    fn focus(&self, pane: &Pane) -> Result<()>;

    fn read_screen(&self, pane: &Pane) -> Result<String>;

    /// Moves a pane that was opened as a standby in among the working ones.
    fn promote(
        &mut self,
        _site: &PaneGroup,
        _pane: &Pane,
        _title: &str,
        _room: Option<PaneSlot>,
    ) -> Result<()> {
        Ok(())
    }

    /// Where a pane can go to take over the room of `finished` when that closes, so that no other pane moves.
    fn room_of(&self, _finished: &Pane) -> Result<Option<PaneSlot>> {
        Ok(None)
    }

    /// Shares out the room that closed panes have left.
    fn tidy(&mut self, _site: &PaneGroup) -> Result<()> {
        Ok(())
    }

    /// Counts a pane of an earlier supervisor as ours, so that new ones join it.
    fn adopt(&mut self, _pane: &Pane) {}

    /// Types the launch line again, if the pane was started through a shell. Says whether it did.
    fn resend(&mut self, _pane: &Pane, _request: &PaneRequest) -> Result<bool> {
        Ok(false)
    }

    fn show_state(&self, _pane: &Pane, _agent: &str, _state: &AgentState) -> Result<()> {
        Ok(())
    }

    /// Shows the pane's agent under its task's name.
    fn name_agent(&self, _pane: &Pane, _name: &str) -> Result<()> {
        Ok(())
    }

    /// Blocks until the multiplexer sees the pane's agent leave `last`. `None` if it sees no agent there.
    fn wait_for_state(&self, _pane: &Pane, _last: Option<&AgentState>) -> Option<AgentState> {
        None
    }

    fn notify(&self, _title: &str, _body: &str) -> Result<()> {
        Ok(())
    }

    /// The pane that this process runs in.
    fn caller(&self) -> Option<Pane> {
        None
    }

    /// How to get to see the panes, when they are not in view.
    fn directions(&self, _short_id: &str) -> Option<String> {
        None
    }
}

/// Where a run's panes go.
#[derive(Debug, Clone)]
pub struct PaneGroup {
    pub label: String,
    pub short_id: String,
    pub layout: Layout,
    pub launch: LaunchMode,
}

#[derive(Debug, Clone)]
pub struct PaneRequest {
    pub title: String,
    pub cwd: PathBuf,
    /// Short, and free of anything that a shell would interpret.
    pub argv: Vec<String>,
    /// Keep it out of the working panes' way until it is promoted.
    pub standby: bool,
    /// Where it goes, if not wherever there is most room.
    pub room: Option<PaneSlot>,
    /// A file in which the multiplexer's reply may be kept, for [`recover_pane`].
    pub receipt: PathBuf,
}

/// One half of an open pane.
#[derive(Debug, Clone)]
pub struct PaneSlot {
    tab: String,
    pane: String,
    split: Direction,
    /// Taking it also closes that pane, in the same step.
    pub closes_pane: bool,
}

impl PaneGroup {
    fn tab_label(&self, standby: bool) -> String {
        if standby {
            format!("{} · up next", self.label)
        } else {
            self.label.clone()
        }
    }
}

impl PaneRequest {
    fn pane_label(&self) -> String {
        if self.standby {
            format!("up next · {}", self.title)
        } else {
            self.title.clone()
        }
    }
}

#[derive(Debug, Clone, Copy)]
pub struct PaneInfo {
    pub focused: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub enum AgentState {
    Working,
    Blocked(String),
    Idle,
}

/// Picks the multiplexer for a new supervisor, and makes sure that it answers.
pub fn choose(choice: MuxChoice) -> Result<Server> {
    match choice {
        MuxChoice::Auto if herdr::is_inside() => herdr::locate(),
        MuxChoice::Auto if which::which("tmux").is_ok() => tmux::locate(),
        MuxChoice::Herdr => herdr::locate(),
        MuxChoice::Tmux => tmux::locate(),
        MuxChoice::Auto | MuxChoice::Headless => Ok(Server::Headless),
    }
}

pub fn connect(server: &Server) -> Box<dyn Mux> {
    match server {
        Server::Herdr { program, socket } => {
            Box::new(herdr::Herdr::new(program, socket.as_deref()))
        }
        Server::Tmux { program, socket } => Box::new(tmux::Tmux::new(program, socket.as_deref())),
        Server::Headless => Box::new(headless::Headless::default()),
    }
}

fn unavailable(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(
        Code::MuxUnavailable,
        format!("cannot reach {name}: {cause}"),
    )
    .hint(format!(
        "check that {name} is running, or choose another multiplexer with `--mux`"
    ))
}

/// The multiplexer answered, and said no.
fn refused(name: &str, cause: impl std::fmt::Display) -> Error {
    Error::new(Code::WrongState, format!("{name}: {cause}"))
}

fn pane_gone() -> Error {
    Error::new(Code::WrongState, "the pane is closed")
}
