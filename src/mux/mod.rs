//! Where children are shown: Herdr, tmux, or nowhere.

mod headless;
mod herdr;
mod hosted;
mod tiling;
mod tmux;

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use self::herdr::recover_pane;
pub use self::herdr::variables_to_keep_sidebar;
pub use self::herdr::{SavedMachine, saved_machines};
pub use self::hosted::ScreenRequest;
use self::tiling::Direction;
use crate::model::error::{Code, Error, Result};
use crate::model::pane::{LaunchMode, Layout, MuxChoice, Pane, Server};

/// How long a multiplexer may take over one call before it counts as hung.
const CALL_DEADLINE: Duration = Duration::from_secs(10);

/// A run's panes in one multiplexer. Each call checks that a pane is still the one that we opened.
pub trait Mux: Send {
    /// Opens a pane that runs the request's command.
    /// Calls `record` as soon as the pane exists, so that a crash cannot leave one that nobody knows of.
    fn open(
        &mut self,
        group: &PaneGroup,
        request: &PaneRequest,
        record: &dyn Fn(&Pane),
    ) -> Result<Pane>;

    /// `Ok(None)` means gone. An error means unknown.
    fn inspect(&self, pane: &Pane) -> Result<Option<PaneInfo>>;

    /// Closes the pane. One that has closed already is no error.
    fn close(&self, pane: &Pane) -> Result<()>;

    /// For the pane's own first process, as its last act: closes the pane if it would not close by itself.
    /// The caller may be ended before this returns.
    fn leave(&self, _pane: &Pane) -> Result<()> {
        Ok(())
    }

    /// Brings the pane into the user's view.
    fn focus(&self, pane: &Pane) -> Result<()>;

    /// The text that the pane shows, with the last of its scrollback.
    fn read_screen(&self, pane: &Pane) -> Result<String>;

    /// Puts `text` in the pane's input byte for byte, as a terminal does with its reply to a query.
    fn send_input(&self, _pane: &Pane, _text: &str) -> Result<()> {
        Ok(())
    }

    /// Moves a pane that was opened as a standby in among the working ones.
    fn promote(
        &mut self,
        _group: &PaneGroup,
        _pane: &Pane,
        _title: &str,
        _slot: Option<PaneSlot>,
    ) -> Result<()> {
        Ok(())
    }

    /// Where a pane can go to take over the space of `finished` when that closes, so that no other pane moves.
    fn room_of(&self, _finished: &Pane) -> Result<Option<PaneSlot>> {
        Ok(None)
    }

    /// Shares out the space that closed panes have left.
    fn tidy(&mut self, _group: &PaneGroup) -> Result<()> {
        Ok(())
    }

    /// Counts a pane of an earlier supervisor as ours, so that new ones join it.
    fn adopt(&mut self, _pane: &Pane) {}

    /// Types the launch line again, if the pane was started through a shell. Says whether it did.
    fn resend(&mut self, _pane: &Pane, _request: &PaneRequest) -> Result<bool> {
        Ok(false)
    }

    /// Tells the multiplexer what the pane's agent is doing, if it can show that.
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

    /// Shows the user a short message outside any pane.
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

/// A pane to open.
#[derive(Debug, Clone)]
pub struct PaneRequest {
    pub title: String,
    pub cwd: PathBuf,
    /// Short, and free of anything that a shell would interpret.
    pub argv: Vec<String>,
    /// Keep it out of the working panes' way until it is promoted.
    pub standby: bool,
    /// Where it goes, if not wherever there is most space.
    pub room: Option<PaneSlot>,
    /// A file in which the multiplexer's reply may be kept, for [`recover_pane`].
    pub receipt: PathBuf,
}

/// A place for a new pane: one half of a pane that is open.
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

/// What is known of a pane that is open.
#[derive(Debug, Clone, Copy)]
pub struct PaneInfo {
    pub focused: bool,
}

/// What an agent is doing, as a multiplexer shows it.
#[derive(Debug, Clone, PartialEq)]
pub enum AgentState {
    Working,
    /// It waits for a person, for this reason.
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

/// A handle on `server`. Nothing is sent until it is used.
pub fn connect(server: &Server) -> Box<dyn Mux> {
    match server {
        Server::Herdr { program, socket } => {
            Box::new(herdr::Herdr::new(program, socket.as_deref()))
        }
        Server::Tmux { program, socket } => Box::new(tmux::Tmux::new(program, socket.as_deref())),
        Server::Headless => Box::new(headless::Headless::default()),
        Server::Hosted { socket } => Box::new(hosted::Hosted {
            socket: socket.clone(),
        }),
    }
}

/// The program to run for a server. An upgrade may remove the file that was recorded, and then the one on the
/// PATH is its successor.
fn current_program(recorded: &Path, name: &str) -> PathBuf {
    if !recorded.exists()
        && let Ok(successor) = which::which(name)
    {
        return successor;
    }
    recorded.to_owned()
}

/// The multiplexer did not answer.
fn unavailable(name: &str, cause: impl Display) -> Error {
    Error::new(
        Code::MuxUnavailable,
        format!("cannot reach {name}: {cause}"),
    )
    .hint(format!(
        "check that {name} is running, or choose another multiplexer with `--mux`"
    ))
}

/// This process may not open the multiplexer's socket.
fn denied(name: &str, cause: impl Display) -> Error {
    let message = format!("access to {name}'s socket is denied: {cause}");
    Error::new(Code::MuxUnavailable, message).hint(
        "run this as the user who owns the socket and outside any sandbox, or choose `--mux headless`",
    )
}

/// The multiplexer answered, and said no.
fn refused(name: &str, cause: impl Display) -> Error {
    Error::new(Code::WrongState, format!("{name}: {cause}"))
}

fn pane_gone() -> Error {
    Error::new(Code::WrongState, "the pane is closed")
}
