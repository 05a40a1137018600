//! The process at this end of a link. It gives each client of its socket a stream to the machine.

use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::bootstrap::RemoteShell;
use super::multiplex::{self, StreamOpener};
use super::unreachable;
use crate::executor::remote::channel::Channel;
use crate::model::error::{Error, IoContext, Result};
use crate::model::machine::Connection;
use crate::process::lock::Lock;
use crate::process::{private_socket_folder, runtime, take_stdin};

/// The file, in a link's folder, whose lock its carrier holds.
pub const LOCK: &str = "carrier.lock";
/// Long enough for a run's supervisor to take over the connection that checked its machines.
const IDLE_EXIT: Duration = Duration::from_secs(3);
/// For how long after a failure the clients that were waiting are told of it.
const REFUSAL_TIME: Duration = Duration::from_millis(50);

/// Is told its [`Connection`] on its standard input, and answers there with the path of its socket.
pub fn run(folder: &Path) -> Result<()> {
    // Without a terminal, ssh cannot prompt, and no Ctrl-C or closed pane ends the link that others share.
    let _ = nix::unistd::setsid();
    let starter = Channel::new(take_stdin()?.into());
    let (connection, _) = starter.receive::<Connection>()?;
    let listening = Listening::open(folder);
    let socket = listening.as_ref().map(|it| &it.socket);
    starter.send(&socket)?;
    drop(starter);
    let listening = listening?;
    runtime()?.block_on(async {
        let listener = listening.listener.try_clone();
        let listener = listener
            .and_then(tokio::net::UnixListener::from_std)
            .during("listen for clients")?;
        if let Err(error) = carry(&listener, &connection).await {
            refuse_waiting_clients(&listener, error).await;
        }
        Ok(())
    })
}

struct Listening {
    listener: UnixListener,
    socket: PathBuf,
    _folder: TempDir,
    _lock: Option<Lock>,
}

impl Listening {
    fn open(link_folder: &Path) -> Result<Self> {
        let folder = private_socket_folder("subagents-link-")?;
        let socket = folder.path().join("s");
        let listener = UnixListener::bind(&socket).at("listen on", &socket)?;
        listener.set_nonblocking(true).at("listen on", &socket)?;
        Ok(Self {
            listener,
            socket,
            _folder: folder,
            // A carrier whose socket was removed still holds it, and goes on serving the clients that it has.
            _lock: Lock::try_take(&link_folder.join(LOCK))?,
        })
    }
}

/// Fails if the machine cannot be reached. Returns when the connection is lost or idle.
async fn carry(listener: &tokio::net::UnixListener, connection: &Connection) -> Result<()> {
    let RemoteShell {
        process: _process,
        input,
        output,
        ..
    } = RemoteShell::start_server(connection).await?;
    let (opener, mut arrivals) =
        multiplex::start(tokio::io::join(output, input), yamux::Mode::Client);
    // The server takes the first stream that it hears of for the heartbeat.
    let silent = || unreachable("its server does not answer");
    let mut heartbeat = opener.open().await.ok_or_else(silent)?;
    let first_beat = multiplex::beat(&mut heartbeat).await;
    first_beat.map_err(|_| silent())?;

    let mut beating = std::pin::pin!(multiplex::keep_beating(heartbeat));
    let mut clients = JoinSet::new();
    loop {
        tokio::select! {
            () = &mut beating => return Ok(()),
            // The machine has no reason to open a stream, so this is the end of the connection.
            _ = arrivals.recv() => return Ok(()),
            () = sleep(IDLE_EXIT), if clients.is_empty() => return Ok(()),
            Some(_) = clients.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((client, _)) => _ = clients.spawn(serve(client, opener.clone())),
                // We are most likely out of descriptors, and spinning would not free any.
                Err(_) => sleep(REFUSAL_TIME).await,
            },
        }
    }
}

async fn serve(client: tokio::net::UnixStream, opener: StreamOpener) -> Option<()> {
    let mut client = greet(client, &Ok(())).ok()?;
    // A client that only holds the link open never sends anything, and needs no stream.
    let first = client.read_u8().await.ok()?;
    let mut stream = opener.open().await?;
    stream.write_u8(first).await.ok()?;
    let (mut from_client, mut to_client) = client.split();
    let (mut from_machine, mut to_machine) = tokio::io::split(stream);
    // No job goes on once either end has finished, so the first direction to end ends both.
    tokio::select! {
        _ = tokio::io::copy(&mut from_client, &mut to_machine) => {}
        _ = tokio::io::copy(&mut from_machine, &mut to_client) => {}
    }
    to_machine.shutdown().await.ok()
}

async fn refuse_waiting_clients(listener: &tokio::net::UnixListener, error: Error) {
    let refusal = Err(error);
    let refuse_all = async {
        while let Ok((client, _)) = listener.accept().await {
            let _ = greet(client, &refusal);
        }
    };
    let _ = timeout(REFUSAL_TIME, refuse_all).await;
}

/// Tells a client whether the machine was reached. That always fits into a new socket's buffer.
fn greet(client: tokio::net::UnixStream, greeting: &Result<()>) -> Result<tokio::net::UnixStream> {
    let client = client.into_std().during("greet a client")?;
    Channel::new(client.try_clone().during("greet a client")?).send(greeting)?;
    tokio::net::UnixStream::from_std(client).during("greet a client")
}
