//! The private socket that wrappers connect to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use tempfile::TempDir;

use super::{LocalMessage, LocalSender};
use crate::attempt::handshake::{GO, READY, Welcome};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::process::{background, own_program, private_socket_folder, socket_base_folder};
use crate::store::files;

/// A wrapper sends only its token and one word.
const MOST_BYTES_READ: u64 = 1024;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

/// Names one opened pane. It is in the pane's command line, and its wrapper sends it back.
pub type LaunchToken = String;

/// Only a wrapper that was welcomed is heard of again after it connected.
pub enum WrapperNews {
    Connected(WrapperLink),
    Ready,
    HungUp,
}

/// Our end of one wrapper's connection. Dropping it before [`Self::welcome`] turns the wrapper away.
pub struct WrapperLink {
    stream: UnixStream,
    /// The connection's own thread does the writing, because a welcome may not fit into the socket's buffer.
    welcome: mpsc::Sender<Welcome>,
}

impl WrapperLink {
    pub fn welcome(&self, welcome: Welcome) {
        let _ = self.welcome.send(welcome);
    }

    /// A wrapper that has just died is noticed by its closed socket, so a failure is of no interest here.
    pub fn go(&mut self) {
        let _ = self.stream.write_all(GO.as_bytes());
    }
}

/// The private socket to which the run's wrappers connect.
pub struct WrapperSocket {
    folder: TempDir,
    program: PathBuf,
}

impl WrapperSocket {
    pub fn open(run: &Id, messages: LocalSender) -> Result<Self> {
        let socket = Self {
            folder: private_socket_folder(&prefix(run))?,
            program: own_program()?,
        };
        // Through this link the launch line stays short and plain, wherever we are installed.
        let link = socket.program_link();
        std::os::unix::fs::symlink(&socket.program, &link).at("create", &link)?;
        let listener = listen(&socket.path())?;
        background(move || accept_all(&listener, &messages))?;
        Ok(socket)
    }

    /// Removes what killed supervisors of this run left. Only the holder of the run's lock may call it.
    pub fn clear_stale(run: &Id) {
        let prefix = prefix(run);
        let user = nix::unistd::geteuid().as_raw();
        for path in files::list(&socket_base_folder()).unwrap_or_default() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let is_stale = name.starts_with(&prefix)
                && path
                    .symlink_metadata()
                    .is_ok_and(|folder| folder.is_dir() && folder.uid() == user);
            if is_stale {
                let _ = files::remove_dir(&path);
            }
        }
    }

    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Whether the files that [`Self::wrapper_argv`] names are still there.
    pub fn is_intact(&self) -> bool {
        self.path().exists() && self.program_link().is_symlink()
    }

    /// The command of a pane. With `is_remote` it starts no wrapper, and shows an attempt on another machine.
    pub fn wrapper_argv(&self, token: &str, is_remote: bool) -> Vec<String> {
        let mut argv = vec![self.program_link().display().to_string(), "internal".into()];
        if is_remote {
            argv.push("remote".into());
        }
        argv.extend([
            "pane".into(),
            self.path().display().to_string(),
            token.into(),
        ]);
        argv
    }

    fn program_link(&self) -> PathBuf {
        self.folder.path().join("herdr-subagents")
    }

    fn path(&self) -> PathBuf {
        self.folder.path().join("s")
    }
}

fn prefix(run: &Id) -> String {
    format!("subagents-{}-", run.short())
}

fn listen(path: &Path) -> Result<UnixListener> {
    match UnixListener::bind(path) {
        // We have just made the folder, so its permissions cannot be the reason.
        Err(cause) if cause.kind() == io::ErrorKind::PermissionDenied => {
            let message = format!(
                "cannot listen on {}: {cause}; a sandbox seems to deny Unix sockets",
                path.display()
            );
            let hint = "run the command outside the sandbox, or use the tools of `herdr-subagents mcp`, which run outside it";
            Err(Error::new(Code::Io, message).hint(hint).caused_by(cause))
        }
        other => other.at("listen on", path),
    }
}

/// Runs for the rest of the process. Once the socket's folder is removed, nobody can connect any more.
fn accept_all(listener: &UnixListener, messages: &LocalSender) {
    for stream in listener.incoming() {
        let Ok(stream) = stream else {
            // We are most likely out of descriptors, and spinning would not free any.
            std::thread::sleep(ACCEPT_RETRY);
            continue;
        };
        let messages = messages.clone();
        let _ = background(move || serve(&stream, &messages));
    }
}

fn serve(mut stream: &UnixStream, messages: &LocalSender) {
    let mut lines = BufReader::new(stream.take(MOST_BYTES_READ))
        .lines()
        .map_while(Result::ok);
    let (Some(token), Ok(copy)) = (lines.next(), stream.try_clone()) else {
        return;
    };
    let tell = |news| _ = messages.send(LocalMessage::Wrapper(token.clone(), news));
    let (welcome, welcomes) = mpsc::channel();
    tell(WrapperNews::Connected(WrapperLink {
        stream: copy,
        welcome,
    }));
    let Ok(welcome) = welcomes.recv() else {
        let _ = stream.shutdown(Shutdown::Both);
        return;
    };
    let sent = serde_json::to_string(&welcome)
        .map_err(io::Error::from)
        .and_then(|json| stream.write_all((json + "\n").as_bytes()));
    if sent.is_ok() {
        for line in lines {
            if line == READY.trim_end() {
                tell(WrapperNews::Ready);
            }
        }
    } else {
        let _ = stream.shutdown(Shutdown::Both);
    }
    tell(WrapperNews::HungUp);
}
