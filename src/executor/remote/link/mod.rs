//! One connection to each machine, which all of a user's processes share.
//!
//! A *carrier* process here starts `ssh` or the machine's `connect` command, and through it a *server* process there.
//! Each client of the carrier's private socket gets a stream of its own inside that one connection, so sshd's limit on
//! sessions does not matter. Both processes exit when the connection is lost or has had no client for a while.

mod bootstrap;
pub mod carrier;
mod multiplex;
pub mod server;

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use super::channel::Channel;
use super::protocol::Job;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::machine::{Connection, Machine};
use crate::model::text::quoted;
use crate::process::lock::Lock;
use crate::process::{background, environment, own_program, user_folder};
use crate::store::files::{self, Durability};

/// A carrier may exit just as a client comes, and the client then starts the next one.
const MOST_TRIES: usize = 3;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// The way to a machine that has just answered.
pub struct Link {
    /// The carrier's socket.
    pub socket: PathBuf,
    /// The carrier stays for as long as this is open, and closes it when the connection is lost.
    pub(super) hold: Channel,
}

impl Link {
    /// Connects, unless a connection is open already. A failure has the code [`Code::MachineUnreachable`], or else
    /// names what the machine lacks.
    pub fn open(machine: &Machine) -> Result<Self> {
        let Some(connection) = &machine.connection else {
            let message = format!("{} is this machine", quoted(&machine.name));
            return Err(Error::new(Code::Usage, message));
        };
        let folder = folder_of(connection)?;
        for _ in 0..MOST_TRIES {
            let Some((socket, stream)) = find_or_start_carrier(&folder, connection)? else {
                continue;
            };
            let hold = Channel::new(stream);
            if let Ok((greeting, _)) = hold.receive::<Result<()>>() {
                greeting?;
                return Ok(Self { socket, hold });
            }
        }
        Err(unreachable("the link closes as soon as it is opened"))
    }

    pub(super) fn start(&self, job: &Job) -> Result<Channel> {
        start_job(&self.socket, job)
    }
}

/// Starts a job over the carrier at `socket`, if that is still there.
pub(super) fn start_job(socket: &Path, job: &Job) -> Result<Channel> {
    let stream = UnixStream::connect(socket).map_err(|_| unreachable("the link was lost"))?;
    let channel = Channel::new(stream);
    channel.receive::<Result<()>>()?.0?;
    channel.send(job)?;
    Ok(channel)
}

fn unreachable(cause: impl Into<String>) -> Error {
    Error::new(Code::MachineUnreachable, cause)
}

/// Another build of this program has a link of its own, since both ends must be the same.
fn folder_of(connection: &Connection) -> Result<PathBuf> {
    let identity = format!("{connection:?} {}", bootstrap::build_name()?);
    let key = uuid::Uuid::new_v5(&uuid::Uuid::NAMESPACE_URL, identity.as_bytes());
    let folder = user_folder("XDG_STATE_HOME", ".local/state")?.join(format!("links/{key}"));
    files::create_dir(&folder)?;
    Ok(folder)
}

/// `None` if the new carrier has gone already, as it soon does when the machine refuses it.
fn find_or_start_carrier(
    folder: &Path,
    connection: &Connection,
) -> Result<Option<(PathBuf, UnixStream)>> {
    let _starting = Lock::take(&folder.join("lock"))?;
    let address = folder.join("socket.json");
    // The carrier holds this lock, so a socket that someone else has made in the place of a dead one's is not used.
    let is_running = crate::process::lock::is_held(&folder.join(carrier::LOCK));
    if is_running
        && let Ok(Some(socket)) = files::read_json::<PathBuf>(&address)
        && let Ok(stream) = UnixStream::connect(&socket)
    {
        return Ok(Some((socket, stream)));
    }
    let socket = start_carrier(folder, connection)?;
    files::write_json(&address, &socket, Durability::Cached)?;
    let stream = UnixStream::connect(&socket).ok();
    Ok(stream.map(|stream| (socket, stream)))
}

/// Returns the carrier's socket once that is listened on.
fn start_carrier(folder: &Path, connection: &Connection) -> Result<PathBuf> {
    let (ours, theirs) = UnixStream::pair().during("start a link")?;
    let mut command = Command::new(own_program()?);
    command
        .args(["internal", "remote", "carrier"])
        .arg(folder)
        .current_dir("/")
        .stdin(std::os::fd::OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    environment::leave_attempt(&mut command);
    let mut carrier = command.spawn().during("start a link")?;
    drop(command);
    background(move || _ = carrier.wait())?;
    let channel = Channel::new(ours);
    channel.send(connection)?;
    channel.receive::<Result<PathBuf>>()?.0
}

/// The pauses between tries to reach a machine, each twice the last.
#[derive(Default)]
pub(super) struct BackOff {
    last: Duration,
}

impl BackOff {
    pub fn next_pause(&mut self) -> Duration {
        self.last = (self.last * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE);
        self.last
    }
}
