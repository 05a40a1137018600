//! Looks at the child's processes now and then, and records them for whoever ends the attempt.

use std::time::{Duration, Instant};

use crate::attempt::teardown;
use crate::model::attempt::ProcessId;
use crate::model::mail::AgentEvent;
use crate::model::time;
use crate::process::descendants::Descendants;
use crate::process::pid_snapshot::PidSnapshot;
use crate::process::table::{self, ProcessDetail, ProcessRow};
use crate::store::AttemptDir;

/// Processes are mostly started just after the child starts or calls a tool. The pause between two
/// scans starts short at those moments and then triples, so that an idle child costs next to nothing.
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// The child counts as quiet once the pause has grown to this, about four seconds after its start or last tool call.
const QUIET_PAUSE: Duration = Duration::from_secs(5);

/// Keeps the attempt's record of [`Descendants`] up to date.
pub struct ProcessTracker {
    dir: AttemptDir,
    /// The program that the wrapper is running, if any: the agent, a command or the gate.
    child: Option<ProcessId>,
    descendants: Descendants,
    /// What the record on disk holds.
    saved: Descendants,
    pause: Duration,
    next_scan: Instant,
    /// Each process that the agent says it has started, with its parent, until the next scan.
    spawns: Vec<(u32, u32)>,
    /// The processes that there were just before the latest scan, if the child was quiet then.
    scanned: Option<PidSnapshot>,
}

impl ProcessTracker {
    pub fn new(dir: &AttemptDir) -> Self {
        Self {
            dir: dir.clone(),
            child: None,
            descendants: Descendants::default(),
            saved: Descendants::default(),
            pause: FIRST_PAUSE,
            next_scan: Instant::now(),
            spawns: Vec::new(),
            scanned: None,
        }
    }

    /// When [`Self::catch_up`] should next be called.
    pub fn next_scan(&self) -> Option<Instant> {
        self.child.and(Some(self.next_scan))
    }

    /// Takes note of an event that tells of new processes.
    pub fn notice(&mut self, event: &AgentEvent) {
        match event {
            AgentEvent::Tool { name: Some(_) } => self.scan_soon(),
            AgentEvent::Spawned { pid, parent } => self.spawns.push((*pid, *parent)),
            _ => {}
        }
    }

    /// Scans if that is due. Otherwise it costs a few system calls at most.
    pub fn catch_up(&mut self, child: Option<ProcessId>, earlier: Option<&PidSnapshot>) {
        if child != self.child {
            self.child = child;
            self.scan_soon();
        }
        let Some(child) = child else {
            self.spawns.clear();
            return;
        };
        let seconds = time::now().timestamp().cast_unsigned();
        let is_due = Instant::now() >= self.next_scan;
        if is_due {
            self.pause = LONGEST_PAUSE.min(self.pause * 3);
            self.next_scan = Instant::now() + self.pause;
        }
        let are_sessions_renewed = self.descendants.renew_sessions(table::session_of, seconds);
        if is_due || !are_sessions_renewed || !self.spawns.is_empty() {
            self.scan(child, earlier, seconds);
        }
    }

    fn scan_soon(&mut self) {
        self.pause = FIRST_PAUSE;
        self.next_scan = Instant::now() + FIRST_PAUSE;
    }

    fn scan(&mut self, child: ProcessId, earlier: Option<&PidSnapshot>, seconds: u64) {
        let is_quiet = self.pause >= QUIET_PAUSE && self.spawns.is_empty();
        let scanned = self.scanned.take().filter(|_| is_quiet);
        if is_quiet {
            self.scanned = PidSnapshot::take();
        }
        let list = || table::list(earlier, ProcessDetail::Relations);
        // A spawn is believed only if its parent is known, and a new agent may not be known yet.
        if self
            .spawns
            .iter()
            .any(|(_, parent)| !self.descendants.knows(*parent))
        {
            self.descendants.update(&list(), child, seconds);
        }
        for (pid, parent) in self.spawns.drain(..) {
            self.descendants.note_spawn(pid, parent, seconds);
        }
        let rows = scanned.and_then(|scanned| self.list_changes(child, &scanned));
        self.descendants
            .update(&rows.unwrap_or_else(list), child, seconds);
        // A write that fails is tried again at the next scan.
        if self.saved != self.descendants
            && teardown::save_descendants(&self.dir, &self.descendants).is_ok()
        {
            self.saved = self.descendants.clone();
        }
    }

    /// The attempt's known processes, and all that are not in `scanned`. Those that an earlier scan found to be
    /// another's are left out, or every waiting wrapper would read the processes of all the others again and again.
    fn list_changes(&self, child: ProcessId, scanned: &PidSnapshot) -> Option<Vec<ProcessRow>> {
        let mut pids = scanned.new_pids()?;
        pids.push(child.pid);
        pids.extend(self.descendants.pids_of_interest());
        pids.sort_unstable();
        pids.dedup();
        Some(table::look_up(&pids))
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn the_scans_of_a_quiet_child_keep_its_old_processes_and_find_its_new_ones() {
        // The shell starts a process for each line that it reads, and ends them all when its input is closed.
        let script = "while read line; do sleep 600 & echo $!; all=\"$all $!\"; done; kill $all";
        let mut shell = Command::new("sh")
            .args(["-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let child = table::identify(shell.id()).unwrap();
        let mut input = shell.stdin.take().unwrap();
        let mut output = BufReader::new(shell.stdout.take().unwrap()).lines();
        let folder = tempfile::tempdir().unwrap();
        let mut tracker = ProcessTracker::new(&AttemptDir::at(folder.path().to_owned()));
        tracker.pause = QUIET_PAUSE;

        let mut started = Vec::new();
        for _ in 0..3 {
            writeln!(input).unwrap();
            started.push(output.next().unwrap().unwrap().parse::<u32>().unwrap());
            tracker.scan(child, None, time::now().timestamp().cast_unsigned());
        }
        drop(input);
        shell.wait().unwrap();

        assert!(started.iter().all(|pid| tracker.descendants.knows(*pid)));
    }
}
