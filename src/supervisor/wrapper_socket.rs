//! The private socket at which wrappers knock.

use std::io::{BufRead, BufReader, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use tokio::net::UnixListener;

use super::{Event, Sender};
use crate::attempt::handshake::READY;
use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::process::{background, own_program};
use crate::store::files;

const WRITE_DEADLINE: Duration = Duration::from_secs(5);
/// With the rest of its path, a socket's name must fit in about a hundred bytes.
const LONGEST_BASE: usize = 60;

pub struct WrapperSocket {
    folder: TempDir,
    pub program: PathBuf,
}

impl WrapperSocket {
    pub fn open(run: &Id, sender: Sender) -> Result<Self> {
        let base = base_folder();
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix(&prefix(run))
            .permissions(private)
            .tempdir_in(&base)
            .at("create a folder in", &base)?;
        let socket = Self {
            folder,
            program: own_program()?,
        };
        // Through this link the launch line stays short and plain, wherever we are installed.
        std::os::unix::fs::symlink(&socket.program, socket.link()).at("create", &socket.link())?;
        let listener = UnixListener::bind(socket.socket()).at("listen on", &socket.socket())?;
        tokio::spawn(async move {
            loop {
                match listener
                    .accept()
                    .await
                    .and_then(|(stream, _)| stream.into_std())
                {
                    Ok(stream) => {
                        let sender = sender.clone();
                        let _ = background(move || _ = attend(&stream, &sender));
                    }
                    // Out of descriptors, most likely; spinning would not free any.
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(socket)
    }

    /// Removes what killed supervisors of this run left. Only the holder of the run's lock may call it.
    pub fn clear_stale(run: &Id) {
        let is_stale = |path: &PathBuf| {
            path.file_name()
                .is_some_and(|name| name.to_string_lossy().starts_with(&prefix(run)))
                && path.symlink_metadata().is_ok_and(|folder| {
                    folder.is_dir() && folder.uid() == nix::unistd::geteuid().as_raw()
                })
        };
        files::list(&base_folder())
            .unwrap_or_default()
            .into_iter()
            .filter(is_stale)
            .for_each(|path| _ = files::remove_dir(&path));
    }

    pub fn wrapper_argv(&self, token: &str) -> Vec<String> {
        vec![
            self.link().display().to_string(),
            "internal".into(),
            "pane".into(),
            self.socket().display().to_string(),
            token.into(),
        ]
    }

    fn link(&self) -> PathBuf {
        self.folder.path().join("herdr-subagents")
    }

    fn socket(&self) -> PathBuf {
        self.folder.path().join("s")
    }
}

fn prefix(run: &Id) -> String {
    format!("subagents-{}-", run.short())
}

/// The temporary folder, unless its name is long or would need quoting in some shell.
fn base_folder() -> PathBuf {
    let is_plain = |name: &str| {
        name.len() <= LONGEST_BASE
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c))
    };
    Some(std::env::temp_dir())
        .filter(|path| path.is_absolute() && path.is_dir() && path.to_str().is_some_and(is_plain))
        .unwrap_or("/tmp".into())
}

fn attend(stream: &UnixStream, sender: &Sender) -> std::io::Result<()> {
    stream.set_nonblocking(false)?;
    stream.set_write_timeout(Some(WRITE_DEADLINE))?;
    let mut lines = BufReader::new(stream.take(1024))
        .lines()
        .map_while(Result::ok);
    let Some(token) = lines.next() else {
        return Ok(());
    };
    let _ = sender.send(Event::Connected(token.clone(), stream.try_clone()?));
    for _ in lines.filter(|line| line == READY.trim_end()) {
        let _ = sender.send(Event::Ready(token.clone()));
    }
    let _ = sender.send(Event::HungUp(token));
    Ok(())
}
