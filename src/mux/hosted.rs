//! A terminal that one of our own processes keeps, for an attempt that runs for another machine.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{CALL_DEADLINE, Mux, PaneGroup, PaneInfo, PaneRequest};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::pane::Pane;

/// One line to the socket of such a terminal.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ScreenRequest {
    /// The reply is the text on the screen, after which the socket is closed.
    Text,
    Keys(Vec<u8>),
    /// Gives the terminal this size. From the first of these on, the socket carries what draws the screen.
    Watch {
        columns: u16,
        rows: u16,
    },
}

impl ScreenRequest {
    pub fn write_to(&self, mut stream: &UnixStream) -> io::Result<()> {
        let mut line = serde_json::to_vec(self)?;
        line.push(b'\n');
        stream.write_all(&line)
    }
}

/// The wrapper's view of that terminal.
pub struct Hosted {
    pub socket: PathBuf,
}

impl Hosted {
    fn send(&self, request: &ScreenRequest) -> io::Result<UnixStream> {
        let stream = UnixStream::connect(&self.socket)?;
        stream.set_read_timeout(Some(CALL_DEADLINE))?;
        request.write_to(&stream)?;
        Ok(stream)
    }
}

impl Mux for Hosted {
    fn open(&mut self, _: &PaneGroup, _: &PaneRequest, _: &dyn Fn(&Pane)) -> Result<Pane> {
        Err(has_one_screen())
    }

    fn inspect(&self, _pane: &Pane) -> Result<Option<PaneInfo>> {
        Ok(self.socket.exists().then_some(PaneInfo { focused: false }))
    }

    /// The terminal goes with its attempt.
    fn close(&self, _pane: &Pane) -> Result<()> {
        Ok(())
    }

    fn focus(&self, _pane: &Pane) -> Result<()> {
        Err(has_one_screen())
    }

    fn read_screen(&self, _pane: &Pane) -> Result<String> {
        let mut text = String::new();
        self.send(&ScreenRequest::Text)
            .and_then(|mut stream| stream.read_to_string(&mut text))
            .during("read the screen")?;
        Ok(text)
    }

    fn send_input(&self, _pane: &Pane, text: &str) -> Result<()> {
        self.send(&ScreenRequest::Keys(text.into()))
            .during("write to the terminal")?;
        Ok(())
    }
}

fn has_one_screen() -> Error {
    let message = "this task's pane is on the machine that started it";
    Error::new(Code::WrongState, message)
}
