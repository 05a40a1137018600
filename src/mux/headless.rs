//! No multiplexer: the wrapper is a plain background process, and makes its own terminal.

use std::collections::HashMap;
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};

use super::{Mux, PaneGroup, PaneInfo, PaneRequest};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::pane::{Pane, Server};
use crate::process::{background, environment};

/// The wrappers that this process has started in the background.
#[derive(Default)]
pub struct Headless {
    /// By pane id. The thread that reaps a wrapper holds the strong reference for as long as the wrapper runs.
    running: HashMap<String, Weak<()>>,
}

impl Mux for Headless {
    fn open(
        &mut self,
        _group: &PaneGroup,
        request: &PaneRequest,
        _record: &dyn Fn(&Pane),
    ) -> Result<Pane> {
        let (program, args) = request.argv.split_first().ok_or_else(no_panes)?;
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir("/")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        environment::leave_attempt(&mut command);
        let mut wrapper = command.spawn().during("start a wrapper")?;
        let id = format!("headless:{}", wrapper.id());
        let alive = Arc::new(());
        self.running.retain(|_, wrapper| wrapper.strong_count() > 0);
        self.running.insert(id.clone(), Arc::downgrade(&alive));
        background(move || {
            let _ = wrapper.wait();
            drop(alive);
        })?;
        Ok(Pane {
            server: Server::Headless,
            id,
            identity: String::new(),
        })
    }

    fn inspect(&self, pane: &Pane) -> Result<Option<PaneInfo>> {
        let is_running = self
            .running
            .get(&pane.id)
            .is_some_and(|wrapper| wrapper.strong_count() > 0);
        Ok(is_running.then_some(PaneInfo { focused: false }))
    }

    /// A wrapper with nothing to show exits by itself.
    fn close(&self, _pane: &Pane) -> Result<()> {
        Ok(())
    }

    fn focus(&self, _pane: &Pane) -> Result<()> {
        Err(no_panes())
    }

    fn read_screen(&self, _pane: &Pane) -> Result<String> {
        Err(no_panes())
    }
}

fn no_panes() -> Error {
    Error::new(Code::WrongState, "a headless run has no panes")
        .hint("`herdr-subagents logs RUN TASK -f` follows a task")
}
