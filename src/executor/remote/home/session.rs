//! Follows an attempt over one stream, until the attempt has arrived or the link is lost.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::mpsc;

use super::arrival::{self, Homecoming};
use super::departure;
use super::follower::Follower;
use super::progress::Arrival;
use crate::executor::remote::channel::{Channel, out_of_turn};
use crate::executor::remote::link::Link;
use crate::executor::remote::protocol::{
    AttemptAddress, FarOutcome, FromMachine, INCOMING, Job, ToMachine,
};
use crate::executor::remote::transfer::{FilePiece, FileReceiver};
use crate::model::attempt::Ending;
use crate::model::error::{Code, Result};
use crate::model::task::ErrorKind;
use crate::model::text::quoted;
use crate::process::background;
use crate::process::watch::Watcher;
use crate::store::files;

/// How many messages may wait to be written. Beyond that the machine has to wait.
const MOST_WAITING: usize = 16;

enum SessionWake {
    InboxChanged,
    Machine(Result<(FromMachine, Vec<u8>)>),
}

pub struct FollowSession<'a> {
    follower: &'a mut Follower,
    channel: Channel,
    files: FileReceiver,
    /// The inbox's files that have been sent and not yet taken.
    sent_controls: HashSet<PathBuf>,
    /// Why a file was not taken. Only the first is told.
    refusal: Option<String>,
}

impl Drop for FollowSession<'_> {
    fn drop(&mut self) {
        self.channel.close();
    }
}

impl<'a> FollowSession<'a> {
    pub fn open(follower: &'a mut Follower) -> Result<Self> {
        let link = Link::open(&follower.machine)?;
        let channel = link.start(&Job::Follow(AttemptAddress::of(&follower.spec)))?;
        follower.progress.record_link_socket(&link.socket)?;
        Ok(Self {
            files: FileReceiver::new(follower.dir.path(), arrival::is_expected),
            follower,
            channel,
            sent_controls: HashSet::new(),
            refusal: None,
        })
    }

    /// Returns once the attempt's arrival is on record. After an error, another session can go on.
    pub fn run(mut self) -> Result<()> {
        if let Some(ending) = self.establish()? {
            return self.follower.end_without_machine(ending);
        }
        self.follower.progress.record_acknowledgement()?;
        self.follower.note_contact();

        let (sender, wakes) = mpsc::sync_channel(MOST_WAITING);
        let from_inbox = sender.clone();
        let mut watcher = Watcher::new(move |_| _ = from_inbox.try_send(SessionWake::InboxChanged));
        watcher.watch(self.follower.dir.inbox().folder());
        let channel = self.channel.clone();
        background(move || {
            loop {
                let reply = channel.reply();
                let is_last = reply.is_err();
                if sender.send(SessionWake::Machine(reply)).is_err() || is_last {
                    return;
                }
            }
        })?;
        loop {
            self.send_controls()?;
            let Ok(SessionWake::Machine(reply)) = wakes.recv_timeout(watcher.fallback_interval())
            else {
                continue;
            };
            match reply? {
                (FromMachine::State(state), _) => {
                    self.follower.publish(arrival::state_at_home(*state));
                }
                (FromMachine::Piece(piece), bytes) => self.write(&piece, &bytes)?,
                (FromMachine::Taken(name), _) => self.remove_control(&name),
                (FromMachine::Ended(outcome), _) => return self.take_in(*outcome),
                _ => return Err(out_of_turn()),
            }
        }
    }

    /// Sees to it that the machine has the attempt. Returns an ending if it is certain that it does not run there.
    fn establish(&mut self) -> Result<Option<Ending>> {
        let follower = &*self.follower;
        let machine = quoted(&follower.machine.name);
        match self.channel.reply()?.0 {
            FromMachine::Known => return Ok(None),
            FromMachine::Unknown => {}
            _ => return Err(out_of_turn()),
        }
        if follower.progress.was_acknowledged() {
            let message = format!("the machine {machine} no longer has it");
            return Ok(Some(Ending::cut_off(ErrorKind::Exited, message)));
        }
        match follower.pending_stop() {
            Some(cause) => self.channel.send(&ToMachine::CallOff(cause))?,
            None => departure::send_attempt(
                &self.channel,
                &follower.dir,
                &follower.spec,
                &follower.machine,
                follower.progress.departure()?,
            )?,
        }
        match self.channel.reply() {
            Ok((FromMachine::Known, _)) => Ok(None),
            Ok(_) => Err(out_of_turn()),
            Err(error) if error.code == Code::MachineUnreachable => Err(error),
            Err(refusal) => {
                let refusal = super::naming(&follower.machine, refusal);
                Ok(Some(Ending::Failed(refusal.into())))
            }
        }
    }

    fn send_controls(&mut self) -> Result<()> {
        for (path, control) in self.follower.dir.controls().peek() {
            if self.sent_controls.insert(path.clone()) {
                let name = path.display().to_string();
                self.channel.send(&ToMachine::Control { name, control })?;
            }
        }
        Ok(())
    }

    fn remove_control(&mut self, name: &str) {
        if let Some(path) = self.sent_controls.take(std::path::Path::new(name)) {
            let _ = std::fs::remove_file(path);
        }
    }

    /// A file that may not be written is left out, since the attempt may be alive and must still be followed.
    fn write(&mut self, piece: &FilePiece, bytes: &[u8]) -> Result<()> {
        match self.files.write(piece, bytes) {
            Err(error) if error.code == Code::InvalidReport => {
                self.refusal.get_or_insert(error.message);
                Ok(())
            }
            other => other,
        }
    }

    fn take_in(&mut self, outcome: FarOutcome) -> Result<()> {
        self.files.sync()?;
        let follower = &*self.follower;
        let mut arrival: Arrival = Homecoming {
            dir: &follower.dir,
            spec: &follower.spec,
            worktree: &follower.worktree,
            machine: &follower.machine.name,
            sent: &follower.progress.departure()?,
        }
        .take_in(outcome)?;
        let mut is_all_here = self.refusal.is_none();
        if let Some(changes) = &mut arrival.changes {
            is_all_here &= changes.unsaved.is_none();
            changes.warnings.extend(self.refusal.take());
        }
        follower.progress.record_arrival(&arrival)?;
        if is_all_here {
            // If this is lost, the machine keeps the worktree until `cleanup`.
            let _ = self.channel.send(&ToMachine::Received);
        }
        files::remove_dir(&follower.dir.path().join(INCOMING))
    }
}
