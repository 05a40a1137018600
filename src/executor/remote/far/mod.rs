//! What this program does on a machine that runs attempts for another: one job for each stream, and a host for each
//! attempt.

mod begin;
mod cache;
mod follow;
pub mod host;
mod outcome;
mod places;
mod relocate;
mod removal;
mod screen;

use std::io;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use self::places::AttemptPlace;
use super::channel::Channel;
use super::protocol::{AttemptAddress, FromMachine, Job, pack_name};
use super::transfer::FileSender;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::pane::Server;
use crate::model::spec::RunnerSpec;
use crate::process::call::call;
use crate::process::{background, own_program, take_stdin};
use crate::runner;
use crate::sandbox::Mechanism;
use crate::workspace::Workspace;

const DOCTOR_DEADLINE: Duration = Duration::from_secs(120);

/// Does the job of the stream that is its standard input.
pub fn run_job() -> Result<()> {
    let channel = Channel::new(take_stdin()?.into());
    let (job, _) = channel.receive()?;
    if let Err(error) = carry_out(job, &channel) {
        channel.send(&FromMachine::Refused(error))?;
        // Home may be in the middle of sending, and reads the refusal only after that.
        let _ = io::copy(&mut channel.stream(), &mut io::sink());
    }
    Ok(())
}

fn carry_out(job: Job, channel: &Channel) -> Result<()> {
    match job {
        Job::Check { runners, sandbox } => check(&runners, sandbox)?,
        Job::RemoveRun(run) => removal::remove_run(&run)?,
        Job::TakeCode {
            run,
            cache,
            place,
            uses_sha256,
        } => cache::take_code(channel, &run, &cache, &place, uses_sha256)?,
        Job::Doctor => return channel.send(&FromMachine::Examined(examine()?)),
        Job::Follow(address) => return follow::run(channel, &address),
        Job::View(address) => return view(channel, &address),
        Job::Preview(address) => return preview(channel, &address),
    }
    channel.send(&FromMachine::Done)
}

fn check(runners: &[RunnerSpec], needs_sandbox: bool) -> Result<()> {
    if needs_sandbox {
        Mechanism::working()?;
    }
    for spec in runners {
        // A program with a relative path is in the project, which has not been sent yet.
        let program = Path::new(runner::of(spec).program()).to_owned();
        if program.is_absolute() || program.components().count() == 1 {
            runner::check_program(spec, std::env::var_os("PATH"), Path::new("/"))?;
        }
    }
    Ok(())
}

fn examine() -> Result<serde_json::Value> {
    let mut doctor = Command::new(own_program()?);
    doctor.args(["doctor", "--json", "--local"]);
    let output = call(&mut doctor, DOCTOR_DEADLINE).during("run `doctor`")?;
    serde_json::from_slice(&output.stdout).during("read what `doctor` found")
}

/// Joins the stream to the attempt's terminal. It says nothing if there is none, since the stream shows on a screen.
fn view(channel: &Channel, address: &AttemptAddress) -> Result<()> {
    let pane = AttemptPlace::of(address)?.dir().pane();
    let Some(Server::Hosted { socket }) = pane.map(|pane| pane.server) else {
        return Ok(());
    };
    let Ok(screen) = UnixStream::connect(socket).map(Channel::new) else {
        return Ok(());
    };
    let keys = channel.clone();
    let keyboard = screen.clone();
    background(move || {
        let _ = io::copy(&mut keys.stream(), &mut keyboard.stream());
        keyboard.close();
    })?;
    let _ = io::copy(&mut screen.stream(), &mut channel.stream());
    Ok(())
}

/// Sends what a live attempt has changed so far, saved or not.
fn preview(channel: &Channel, address: &AttemptAddress) -> Result<()> {
    let place = AttemptPlace::of(address)?;
    let Some(worktree) = place.dir().spec()?.task.worktree else {
        return Err(Error::new(Code::WrongState, "it has no worktree"));
    };
    let position = Workspace::of(&worktree).position_so_far()?;
    let pack = tempfile::NamedTempFile::new().during("create a temporary file")?;
    let known = place.sent_code()?.position.commits();
    crate::git::Git::at(&worktree.repository).write_pack(
        &position.commits(),
        &known,
        pack.path(),
    )?;
    FileSender::new(channel).send::<FromMachine>(&pack_name(0), pack.path())?;
    channel.send(&FromMachine::WorkSoFar(position))
}
