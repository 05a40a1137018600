//! The process at the far end of a link. It starts a process for each stream, and listens on no port.

use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use super::bootstrap::{MARK, VERSION};
use super::multiplex::{self, Stream};
use crate::model::error::{IoContext, Result};
use crate::process::{environment, own_program, runtime};

/// Serves the link on its standard input and output, until that is lost.
pub fn run() -> Result<()> {
    let mut stdout = io::stdout();
    writeln!(stdout, "\n{MARK}{VERSION}")
        .and_then(|()| stdout.flush())
        .during("answer the link")?;
    let runtime = runtime()?;
    runtime.block_on(serve());
    // A thread may be waiting for input that will never come.
    runtime.shutdown_background();
    Ok(())
}

async fn serve() {
    let pipe = tokio::io::join(tokio::io::stdin(), tokio::io::stdout());
    let (_opener, mut arrivals) = multiplex::start(pipe, yamux::Mode::Server);
    let Some(heartbeat) = arrivals.recv().await else {
        return;
    };
    let start_jobs = async {
        while let Some(stream) = arrivals.recv().await {
            tokio::spawn(run_job(stream));
        }
    };
    tokio::select! {
        () = multiplex::echo_beats(heartbeat) => {}
        () = start_jobs => {}
    }
}

/// A job is a process of its own, so that one which is removing a worktree can finish after the link has gone.
async fn run_job(mut stream: Stream) -> io::Result<()> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut command = tokio::process::Command::new(own_program().map_err(io::Error::other)?);
    command
        .args(["internal", "remote", "job"])
        .env_remove("REMOTE_PROGRAM")
        .current_dir("/")
        .process_group(0)
        .stdin(OwnedFd::from(theirs))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    environment::leave_attempt(command.as_std_mut());
    let mut job = command.spawn()?;
    drop(command);
    ours.set_nonblocking(true)?;
    let mut ours = tokio::net::UnixStream::from_std(ours)?;
    let _ = tokio::io::copy_bidirectional(&mut stream, &mut ours).await;
    drop((stream, ours));
    job.wait().await?;
    Ok(())
}
