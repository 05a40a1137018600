//! Tells home all that happens to one attempt, and passes on what home sends it.

use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;

use super::places::AttemptPlace;
use super::{begin, outcome, removal};
use crate::executor::remote::channel::{Channel, out_of_turn};
use crate::executor::remote::protocol::{
    AttemptAddress, DOCUMENTS, FINAL_FILES, FarOutcome, FromMachine, INCOMING, INCOMING_REPORT,
    LIVE_FILES, ToMachine,
};
use crate::executor::remote::transfer::FileSender;
use crate::model::attempt::AttemptState;
use crate::model::error::Result;
use crate::model::mail::Control;
use crate::process::background;
use crate::process::lock::{self, Lock};
use crate::process::watch::Watcher;

/// Nobody waits for a worktree's removal, so the task that starts in its slot gets the processors first.
const REMOVAL_DELAY: Duration = Duration::from_secs(2);

enum FollowWake {
    FilesChanged,
    HostGone,
    Home(Result<ToMachine>),
}

struct AttemptFeed<'a> {
    channel: &'a Channel,
    place: AttemptPlace,
    files: FileSender,
    sent_state: Option<AttemptState>,
}

pub fn run(channel: &Channel, address: &AttemptAddress) -> Result<()> {
    let place = AttemptPlace::of(address)?;
    if !place.path().exists() {
        channel.send(&FromMachine::Unknown)?;
        begin::receive(channel, address, &place)?;
    }
    channel.send(&FromMachine::Known)?;
    let (wakes, watcher) = listen(channel, &place)?;
    let mut feed = AttemptFeed {
        channel,
        place,
        files: FileSender::new(channel),
        sent_state: None,
    };
    let outcome = loop {
        feed.send_news()?;
        let first = wakes.recv_timeout(watcher.fallback_interval()).ok();
        let mut is_host_gone = false;
        for wake in first.into_iter().chain(wakes.try_iter()) {
            match wake {
                FollowWake::FilesChanged => {}
                FollowWake::HostGone => is_host_gone = true,
                FollowWake::Home(message) => feed.pass_on(message?)?,
            }
        }
        if is_host_gone && let Some(outcome) = feed.outcome()? {
            break outcome;
        }
    };
    feed.send_end(outcome)?;
    for wake in wakes {
        // A control that crossed the end has nobody left to read it.
        if let FollowWake::Home(message) = wake
            && let ToMachine::Received = message?
        {
            channel.close();
            std::thread::sleep(REMOVAL_DELAY);
            return removal::remove_if_all_saved(&feed.place);
        }
    }
    Ok(())
}

fn listen(
    channel: &Channel,
    place: &AttemptPlace,
) -> Result<(mpsc::Receiver<FollowWake>, Watcher)> {
    let (sender, wakes) = mpsc::channel();
    let from_files = sender.clone();
    let mut watcher = Watcher::new(move |_| _ = from_files.send(FollowWake::FilesChanged));
    watcher.watch(place.dir().path());
    let from_host = sender.clone();
    let host_lock = place.host_lock_path();
    let wrapper_lock = place.dir().lock_path();
    background(move || {
        lock::wait_until_free(&host_lock);
        // The wrapper of a host that was killed takes a moment to end its attempt.
        lock::wait_until_free(&wrapper_lock);
        let _ = from_host.send(FollowWake::HostGone);
    })?;
    let channel = channel.clone();
    background(move || {
        loop {
            let message = channel.receive().map(|(message, _)| message);
            let is_last = message.is_err();
            if sender.send(FollowWake::Home(message)).is_err() || is_last {
                return;
            }
        }
    })?;
    Ok((wakes, watcher))
}

impl AttemptFeed<'_> {
    fn send_news(&mut self) -> Result<()> {
        let dir = self.place.dir();
        let state = dir.state();
        for name in LIVE_FILES {
            self.send_file(name)?;
        }
        if self.sent_state.as_ref() != Some(&state) {
            self.sent_state = Some(state.clone());
            self.channel.send(&FromMachine::State(Box::new(state)))?;
        }
        Ok(())
    }

    fn send_file(&mut self, name: &str) -> Result<()> {
        let path = self.place.dir().path().join(name);
        self.files.send_tree::<FromMachine>(Path::new(name), &path)
    }

    /// A control may come twice. The wrapper knows a message or an answer again by its id.
    fn pass_on(&self, message: ToMachine) -> Result<()> {
        let ToMachine::Control { name, control } = message else {
            return Err(out_of_turn());
        };
        let dir = self.place.dir();
        match control {
            // An attempt that was called off has no inbox.
            _ if !dir.path().exists() => {}
            Control::Stop { cause } => {
                let was_told = removal::post_stop(&dir, cause);
                background(move || removal::enforce_stop(&dir, was_told))?;
            }
            other => dir.controls().post(&other)?,
        }
        self.channel.send(&FromMachine::Taken(name))
    }

    /// Call it once the host is gone. It finishes for one that died, as in a restart of the machine.
    fn outcome(&self) -> Result<Option<FarOutcome>> {
        let _lock = Lock::take(&self.place.host_lock_path())?;
        outcome::conclude(&self.place)?;
        self.place.outcome()
    }

    fn send_end(&mut self, outcome: FarOutcome) -> Result<()> {
        self.files.start_over();
        self.send_news()?;
        for name in FINAL_FILES.into_iter().chain([DOCUMENTS]) {
            self.send_file(name)?;
        }
        let dir = self.place.dir();
        let earlier_gates = (1..).map(|number| dir.earlier_gate_output_path(number));
        for path in earlier_gates.take_while(|path| path.exists()) {
            let name = Path::new(path.file_name().unwrap_or_default());
            self.files.send::<FromMachine>(name, &path)?;
        }
        if dir.report_without_data().is_some() {
            let name = Path::new(INCOMING_REPORT);
            self.files.send::<FromMachine>(name, &dir.report_path())?;
        }
        let packs = self.place.path().join(INCOMING);
        self.files
            .send_tree::<FromMachine>(Path::new(INCOMING), &packs)?;
        self.channel.send(&FromMachine::Ended(Box::new(outcome)))
    }
}
