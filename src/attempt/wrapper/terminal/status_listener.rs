//! The terminal's side of the Program Status Protocol, for one stream of a child's output.

use std::sync::Arc;

use super::status_board::StatusBoard;
use super::status_scanner::{StatusScanner, StatusSequence};

/// Reads the reports in a stream, and answers its queries.
pub struct StatusListener {
    scanner: StatusScanner,
    board: Arc<StatusBoard>,
    answer_query: Box<dyn FnMut() + Send>,
}

impl StatusListener {
    /// `answer_query` puts the protocol's reply in the child's input.
    pub fn new(board: Arc<StatusBoard>, answer_query: impl FnMut() + Send + 'static) -> Self {
        Self {
            scanner: StatusScanner::default(),
            board,
            answer_query: Box::new(answer_query),
        }
    }

    /// Call this before `output` is shown. Programs follow their query with one that every terminal
    /// answers, and give up if that answer comes first.
    pub fn listen(&mut self, output: &mut [u8]) {
        let mut was_asked = false;
        for sequence in self.scanner.scan(output) {
            match sequence {
                StatusSequence::Query => was_asked = true,
                StatusSequence::Report(report) => self.board.post(report),
            }
        }
        if was_asked {
            (self.answer_query)();
        }
    }
}
