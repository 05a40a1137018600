//! Takes an attempt in. Its folder is filled under another name and then renamed, so that of two streams which bring
//! the same attempt, only one begins it.

use std::path::Path;
use std::process::{Command, Stdio};

use super::places::{self, AttemptPlace};
use super::relocate::{Surroundings, relocate};
use crate::config::pi_setup::PiSetup;
use crate::executor::prepare::write_folder;
use crate::executor::remote::channel::{Channel, out_of_turn};
use crate::executor::remote::protocol::{
    Assignment, AttemptAddress, FarOutcome, SENT_FILES, ToMachine,
};
use crate::executor::remote::transfer::FileReceiver;
use crate::git::Git;
use crate::model::attempt::{AttemptSpec, Ending};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::id::Id;
use crate::model::time::now;
use crate::process::lock::Lock;
use crate::process::{background, own_program};
use crate::store::files::{self, Durability};
use crate::{config, runner};

/// Returns once the attempt is on record here, whether it was begun or called off. After an error it is not.
pub fn receive(channel: &Channel, address: &AttemptAddress, place: &AttemptPlace) -> Result<()> {
    let parent = place.path().parent().unwrap_or(place.path());
    files::create_dir(parent)?;
    let draft_folder = tempfile::Builder::new()
        .prefix(".draft-")
        .tempdir_in(parent)
        .at("create a folder in", parent)?;
    let draft = AttemptPlace::at(draft_folder.path().to_owned());
    let mut receiver = FileReceiver::new(draft.dir().path(), |_| true);
    let host_lock = loop {
        match channel.receive()? {
            (ToMachine::Piece(piece), bytes) => receiver.write(&piece, &bytes)?,
            (ToMachine::Begin(assignment), _) => {
                fill(&draft, place, address, &assignment)?;
                break Some(Lock::take(&draft.host_lock_path())?);
            }
            (ToMachine::CallOff(cause), _) => {
                draft.save_outcome(&FarOutcome::without_work(Ending::Stopped { cause }))?;
                break None;
            }
            _ => return Err(out_of_turn()),
        }
    };
    match std::fs::rename(draft.path(), place.path()) {
        Err(_) if place.path().exists() => return Ok(()),
        renamed => renamed.at("create", place.path())?,
    }
    if let Some(lock) = host_lock
        && let Err(error) = start_host(place, lock)
    {
        let ending = Ending::Failed(error.into());
        place.save_outcome(&FarOutcome::without_work(ending))?;
    }
    Ok(())
}

fn fill(
    draft: &AttemptPlace,
    place: &AttemptPlace,
    address: &AttemptAddress,
    assignment: &Assignment,
) -> Result<()> {
    let cache = places::cache_folder(&assignment.code.cache)?;
    let pi = config::user_folder().map(|user| PiSetup::load(&user, &cache));
    let pi = pi.unwrap_or_default();
    let here = Surroundings {
        id: Id::random(),
        now: now(),
        worktrees: places::worktrees_folder(&address.run)?,
        attempt_folder: place.dir().path().to_owned(),
        user_home: std::env::home_dir(),
        pi_default_model: pi.default_model,
        pi_append_system: pi.append_system,
        cache,
    };
    let mut spec = relocate(assignment, &here)
        .ok_or_else(|| Error::new(Code::WrongState, "it has no worktree"))?;
    check_resources(&spec)?;
    let dir = draft.dir();
    move_conversation(&dir.session_path(), &mut spec)?;
    for file in &assignment.files {
        let sent = dir.path().join(SENT_FILES).join(file);
        put_in_cache(&sent, &here.cache.join(file))?;
    }
    files::remove_dir(&dir.path().join(SENT_FILES))?;
    // Another task may be setting the same branches just now, and then they are set anyway.
    let branches = assignment.code.branches.iter();
    let refs = branches.map(|(name, tip)| (format!("refs/heads/{name}"), tip));
    let _ = Git::at(&here.cache).set_refs(refs);
    draft.save_sent_code(&assignment.code)?;
    write_folder(&dir, &spec, None)
}

/// Skills and extensions are not sent. Those of the project come with its code, and the others must be here already.
fn check_resources(spec: &AttemptSpec) -> Result<()> {
    for agent in spec.task.all_agents() {
        let skills = agent.skills.iter().flatten().map(Path::new);
        for path in skills.chain(agent.extensions.iter().map(Path::new)) {
            if path.is_absolute() && !path.starts_with(&spec.task.checkout) && !path.exists() {
                let path = path.display();
                let message = format!("it uses the skill or extension {path}, which is not there");
                return Err(Error::new(Code::ProgramMissing, message));
            }
        }
    }
    Ok(())
}

/// Makes the conversation that the attempt goes on from fit its folder here.
fn move_conversation(path: &Path, spec: &mut AttemptSpec) -> Result<()> {
    let (Some(agent), Some(session)) = (spec.task.agent(), files::read(path)?) else {
        return Ok(());
    };
    let session = runner::of(&agent.runner).rewrite_cwd(session, &spec.task.cwd);
    spec.session_offset = session.len() as u64;
    files::write(path, &session, Durability::Synced)
}

/// Worktrees link to these. Each file is replaced in one step, since other tasks may be reading it.
fn put_in_cache(sent: &Path, place: &Path) -> Result<()> {
    if sent.is_dir() {
        for entry in std::fs::read_dir(sent).at("list", sent)?.flatten() {
            put_in_cache(&entry.path(), &place.join(entry.file_name()))?;
        }
    } else if sent.exists() {
        files::create_dir(place.parent().unwrap_or(place))?;
        std::fs::rename(sent, place).at("write", place)?;
    }
    Ok(())
}

/// The host is handed its lock, so that the attempt never seems to have lost a host which it is yet to get.
fn start_host(place: &AttemptPlace, lock: Lock) -> Result<()> {
    let mut host = Command::new(own_program()?)
        .args(["internal", "remote", "host"])
        .arg(place.path())
        .stdin(lock.into_file())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .during("start the attempt's host")?;
    background(move || _ = host.wait())
}
