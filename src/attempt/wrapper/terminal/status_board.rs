//! What the child has reported of itself, shared between the threads that read its output and the wrapper.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::process::program_status::{ProgramStatus, StatusReport};

/// The protocol asks a terminal to keep at least this many parts.
const MOST_PARTS: usize = 64;

/// Holds the status of each part of a program's work.
pub struct StatusBoard {
    parts: Mutex<StatusParts>,
    on_news: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct StatusParts {
    /// Each part's id and status, the most recently reported last.
    by_age: Vec<(String, ProgramStatus)>,
    has_news: bool,
}

impl StatusBoard {
    /// `on_news` is called when the board changes, and not again until it has been read.
    pub fn new(on_news: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            parts: Mutex::default(),
            on_news: Box::new(on_news),
        }
    }

    pub fn post(&self, report: StatusReport) {
        let StatusReport { id, status } = report;
        let mut parts = self.parts();
        if let Some(status) = status {
            parts.by_age.retain(|(known, _)| *known != id);
            if parts.by_age.len() == MOST_PARTS {
                parts.by_age.remove(0);
            }
            parts.by_age.push((id, status));
        } else {
            parts.by_age.retain(|(known, _)| !is_within(known, &id));
        }
        if !parts.has_news {
            parts.has_news = true;
            (self.on_news)();
        }
    }

    /// Forgets all that was reported, for a program that has ended.
    pub fn clear(&self) {
        self.parts().by_age.clear();
    }

    /// The status of the program as a whole: that of its most pressing part, and among equals the latest.
    pub fn read(&self) -> Option<ProgramStatus> {
        let mut parts = self.parts();
        parts.has_news = false;
        let statuses = parts.by_age.iter().map(|(_, status)| status);
        statuses.max_by_key(|status| status.state).cloned()
    }

    fn parts(&self) -> MutexGuard<'_, StatusParts> {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// True if the part `id` is `ancestor` or lies below it.
fn is_within(id: &str, ancestor: &str) -> bool {
    let Some(rest) = id.strip_prefix(ancestor) else {
        return false;
    };
    ancestor.is_empty() || rest.is_empty() || rest.starts_with('/')
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;
    use crate::process::program_status::ProgramState::{self, Blocked, Done, Working};

    fn state_after(board: &StatusBoard, body: &str) -> Option<ProgramState> {
        board.post(StatusReport::parse(body).unwrap());
        board.read().map(|status| status.state)
    }

    #[test]
    fn the_most_pressing_part_speaks_for_the_program_until_it_is_cleared() {
        let board = StatusBoard::new(|| {});
        for (body, expected) in [
            ("state=done", Some(Done)),
            ("state=working:id=ab", Some(Working)),
            ("state=blocked:id=a/b", Some(Blocked)),
            ("state=working", Some(Blocked)),
            ("state=done", Some(Blocked)),
            ("state=clear:id=a", Some(Working)),
            ("state=clear", None),
        ] {
            assert_eq!(state_after(&board, body), expected, "{body}");
        }
    }

    #[test]
    fn the_oldest_part_makes_room() {
        let board = StatusBoard::new(|| {});
        state_after(&board, "state=blocked:id=old");
        for number in 1..MOST_PARTS {
            let body = format!("state=done:id={number}");
            assert_eq!(state_after(&board, &body), Some(Blocked));
        }
        assert_eq!(state_after(&board, "state=done:id=new"), Some(Done));
    }

    #[test]
    fn a_flood_of_reports_wakes_the_reader_once() {
        let (sender, wakes) = mpsc::channel();
        let board = StatusBoard::new(move || sender.send(()).unwrap());
        for _ in 0..2 {
            for _ in 0..100 {
                board.post(StatusReport::parse("state=working").unwrap());
            }
            assert_eq!(wakes.try_iter().count(), 1);
            board.read();
        }
    }
}
