//! What it takes to start wrappers: a socket for them to connect to, and panes to run in.

use super::LocalSender;
use super::panes::Panes;
use super::wrapper_socket::WrapperSocket;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::pane::Server;
use crate::model::run::RunRecord;
use crate::model::text::one_line;
use crate::mux::{self, PaneGroup};
use crate::store::RunDir;

/// What it takes to start a wrapper: the panes, and the socket that it connects to.
pub struct Launcher {
    pub socket: WrapperSocket,
    pub panes: Panes,
    run_id: Id,
    messages: LocalSender,
}

impl Launcher {
    pub fn new(
        dir: &RunDir,
        run: &RunRecord,
        server: &Server,
        messages: &LocalSender,
    ) -> Result<Self> {
        let mux = mux::connect(server);
        if let Some(caller) = mux.caller() {
            dir.save_caller_pane(&caller)?;
        }
        let group = PaneGroup {
            label: one_line(&run.label, 40),
            short_id: run.id.short().into(),
            layout: run.options.layout,
            launch: run.options.launch,
        };
        Ok(Self {
            socket: WrapperSocket::open(&run.id, messages.clone())?,
            panes: Panes::start(mux, group, messages.clone())?,
            run_id: run.id.clone(),
            messages: messages.clone(),
        })
    }

    /// Makes sure that a wrapper can be started and can reach us. A socket that was removed, as cleaners of the
    /// temporary folder do, is replaced by one at a new path.
    pub fn repair(&mut self) -> Result<()> {
        let program = self.socket.program();
        if let Err(cause) = program.metadata() {
            let message = format!(
                "cannot start tasks, because this program is no longer at {}",
                program.display()
            );
            return Err(Error::new(Code::ProgramMissing, message).caused_by(cause));
        }
        if !self.socket.is_intact() {
            tracing::debug!("the wrappers' socket is gone; opening another");
            self.socket = WrapperSocket::open(&self.run_id, self.messages.clone())?;
        }
        Ok(())
    }
}
