//! Remembers an attempt's processes while it runs, so that they are still known once they have lost
//! their parent. Their environment cannot be relied on for that: a process may clear it, and macOS
//! hides it for `sh`, `zsh`, `sleep` and its other system programs.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::table::ProcessRow;
use crate::model::attempt::ProcessId;

/// A session's number is free for reuse once the session is empty. So a process counts as a member
/// only if it started at most this many seconds after the session was last known to be the attempt's.
const SESSION_TRUST_SECONDS: u64 = 4;

/// The processes that were seen to descend from an attempt's child, and the sessions that they made.
///
/// Copies of this program are left out, with all that they start. Their environment can always be
/// read, and it says whether they belong to the attempt or have left it to serve another run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Descendants {
    processes: Vec<ProcessId>,
    sessions: BTreeMap<u32, KnownSession>,
}

/// When a session was the attempt's. Times are seconds since 1970, like a process's start.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct KnownSession {
    opened: u64,
    last_seen: u64,
    /// True if the latest update found no process in it.
    seemed_empty: bool,
}

impl KnownSession {
    fn new(opened: u64, last_seen: u64) -> Self {
        Self {
            opened,
            last_seen,
            seemed_empty: false,
        }
    }
}

impl Descendants {
    pub fn knows(&self, pid: u32) -> bool {
        self.processes.iter().any(|known| known.pid == pid)
    }

    /// The pids that an [`update`](Self::update) must be shown besides the new ones: the remembered processes, and
    /// whatever has the number of a remembered session.
    pub fn pids_of_interest(&self) -> impl Iterator<Item = u32> {
        let processes = self.processes.iter().map(|known| known.pid);
        processes.chain(self.sessions.keys().copied())
    }

    /// The living processes in `table` that are remembered or are in a remembered session.
    pub fn find<'t>(&self, table: &'t [ProcessRow]) -> Vec<&'t ProcessRow> {
        table
            .iter()
            .filter(|row| !row.is_own_program)
            .filter(|row| self.processes.contains(&row.id) || self.is_in_a_session(row, table))
            .collect()
    }

    /// Learns what descends from `child` and from the remembered processes, and forgets what is gone.
    pub fn update(&mut self, table: &[ProcessRow], child: ProcessId, now: u64) {
        let mut roots = self.find(table);
        roots.extend(table.iter().filter(|row| row.id == child));
        roots.retain(|row| !row.is_own_program);
        let others = table.iter().filter(|row| !row.is_own_program);
        let members = with_descendants(roots, others);

        let mut sessions = BTreeMap::new();
        for member in &members {
            let Some(session) = member.session else {
                continue;
            };
            // Any other session was inherited, and may hold processes that are not the attempt's.
            let opened = match self.sessions.get(&session) {
                _ if session == member.id.pid => member.id.started,
                Some(known) => known.opened,
                None => continue,
            };
            sessions.insert(session, KnownSession::new(opened, now));
        }
        // A list of processes is not taken in one instant, so it can miss both a shell that is exiting
        // and the process that it leaves behind. A session is forgotten only when two lists agree.
        for (number, known) in &self.sessions {
            if !known.seemed_empty {
                sessions.entry(*number).or_insert(KnownSession {
                    seemed_empty: true,
                    ..*known
                });
            }
        }
        self.sessions = sessions;
        self.processes = members.iter().map(|member| member.id).collect();
    }

    /// Takes an agent's word that its process `parent` has just started `pid`, which may have made a
    /// session and exited since. A parent that is not known is ignored: its pids may be a sandbox's.
    pub fn note_spawn(&mut self, pid: u32, parent: u32, now: u64) {
        if self.knows(parent) {
            let opened = now.saturating_sub(SESSION_TRUST_SECONDS);
            self.sessions
                .entry(pid)
                .or_insert(KnownSession::new(opened, now));
        }
    }

    /// Renews the sessions in which a remembered process still is, without a list of all processes.
    /// Returns false if that leaves one out, which calls for an [`update`](Self::update).
    pub fn renew_sessions(&mut self, session_of: impl Fn(u32) -> Option<u32>, now: u64) -> bool {
        let mut are_all_renewed = true;
        for (number, session) in &mut self.sessions {
            let is_recent = now <= session.last_seen + SESSION_TRUST_SECONDS;
            let mut processes = self.processes.iter();
            if is_recent && processes.any(|known| session_of(known.pid) == Some(*number)) {
                session.last_seen = now;
            } else {
                are_all_renewed = false;
            }
        }
        are_all_renewed
    }

    fn is_in_a_session(&self, row: &ProcessRow, table: &[ProcessRow]) -> bool {
        let Some((number, session)) = row
            .session
            .and_then(|number| self.sessions.get_key_value(&number))
        else {
            return false;
        };
        let trusted_starts = session.opened..=session.last_seen + SESSION_TRUST_SECONDS;
        let is_led_by_a_stranger = table
            .iter()
            .any(|other| other.id.pid == *number && !self.processes.contains(&other.id));
        trusted_starts.contains(&row.id.started) && !is_led_by_a_stranger
    }
}

/// `roots`, and those of `candidates` that descend from one of them, in the order of their pids.
pub fn with_descendants<'t>(
    roots: Vec<&'t ProcessRow>,
    candidates: impl Iterator<Item = &'t ProcessRow> + Clone,
) -> Vec<&'t ProcessRow> {
    let mut members = Vec::new();
    let mut visited = HashSet::new();
    let mut to_visit = roots;
    while let Some(member) = to_visit.pop() {
        if visited.insert(member.id.pid) {
            members.push(member);
            to_visit.extend(
                candidates
                    .clone()
                    .filter(|row| row.parent == Some(member.id.pid)),
            );
        }
    }
    members.sort_by_key(|member| member.id.pid);
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHILD: ProcessId = ProcessId {
        pid: 10,
        started: 100,
    };

    /// The child, in its pane's session 5, with a shell that leads the session 20.
    fn child_with_a_shell() -> Descendants {
        let table = [
            ProcessRow::sample(10, 9, 5, 100),
            ProcessRow::sample(20, 10, 20, 100),
        ];
        let mut descendants = Descendants::default();
        descendants.update(&table, CHILD, 100);
        descendants
    }

    fn found(descendants: &Descendants, table: &[ProcessRow]) -> Vec<u32> {
        descendants
            .find(table)
            .iter()
            .map(|row| row.id.pid)
            .collect()
    }

    #[test]
    fn an_orphan_is_known_by_its_pid_and_start_or_by_its_session() {
        let descendants = child_with_a_shell();
        assert_eq!(
            found(&descendants, &[ProcessRow::sample(20, 1, 20, 100)]),
            [20]
        );
        assert_eq!(
            found(&descendants, &[ProcessRow::sample(21, 1, 20, 101)]),
            [21]
        );
    }

    #[test]
    fn an_inherited_session_and_a_reused_number_are_not_the_attempts() {
        let descendants = child_with_a_shell();
        let in_the_panes_session = [ProcessRow::sample(6, 1, 5, 101)];
        let new_leader = [
            ProcessRow::sample(20, 1, 20, 102),
            ProcessRow::sample(21, 20, 20, 102),
        ];
        let much_later = [ProcessRow::sample(21, 1, 20, 200)];
        for table in [&in_the_panes_session[..], &new_leader, &much_later] {
            assert!(found(&descendants, table).is_empty(), "{table:?}");
        }
    }

    #[test]
    fn a_session_is_trusted_for_as_long_as_it_is_renewed() {
        let mut descendants = child_with_a_shell();
        for now in (100..=200).step_by(2) {
            assert!(descendants.renew_sessions(Some, now));
        }
        assert!(!descendants.renew_sessions(|_| None, 202));
        assert_eq!(
            found(&descendants, &[ProcessRow::sample(21, 1, 20, 201)]),
            [21]
        );
    }

    #[test]
    fn a_session_is_forgotten_when_it_is_found_empty_twice() {
        let mut descendants = child_with_a_shell();
        let orphan = [ProcessRow::sample(21, 1, 20, 101)];
        descendants.update(&[], CHILD, 101);
        assert_eq!(found(&descendants, &orphan), [21]);
        descendants.update(&[], CHILD, 101);
        assert_eq!(descendants, Descendants::default());
    }

    #[test]
    fn a_spawn_is_believed_only_of_a_known_parent() {
        let mut descendants = child_with_a_shell();
        descendants.note_spawn(30, 10, 110);
        descendants.note_spawn(40, 2, 110);
        let table = [
            ProcessRow::sample(31, 1, 30, 110),
            ProcessRow::sample(41, 1, 40, 110),
        ];
        assert_eq!(found(&descendants, &table), [31]);
    }

    #[test]
    fn a_copy_of_this_program_is_not_remembered_nor_is_what_it_starts() {
        let mut supervisor = ProcessRow::sample(30, 10, 30, 100);
        supervisor.is_own_program = true;
        let table = [
            ProcessRow::sample(10, 9, 5, 100),
            supervisor,
            ProcessRow::sample(31, 30, 30, 100),
        ];
        let mut descendants = Descendants::default();
        descendants.update(&table, CHILD, 100);
        assert_eq!(found(&descendants, &table), [10]);
    }
}
