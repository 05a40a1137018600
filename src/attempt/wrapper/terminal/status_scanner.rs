//! Finds the Program Status Protocol's sequences in output that comes in pieces.

use crate::process::program_status::{INTRODUCER, LONGEST_SEQUENCE, StatusReport};

const ESCAPE: u8 = 0x1b;
const BELL: u8 = 0x07;

/// A whole sequence that the program has written.
#[derive(Debug, PartialEq)]
pub enum StatusSequence {
    Query,
    Report(StatusReport),
}

/// Follows one stream of output.
#[derive(Default)]
pub struct StatusScanner {
    /// How many bytes of the introducer the stream has just matched. With all of them, the body follows.
    matched: usize,
    body: Vec<u8>,
}

impl StatusScanner {
    /// Returns the sequences that end in `output`.
    ///
    /// The wrapper answers a query itself, and the pane's own terminal must not answer it again. So
    /// its question mark is blanked in `output`, which leaves a report that says nothing.
    pub fn scan(&mut self, output: &mut [u8]) -> Vec<StatusSequence> {
        let mut found = Vec::new();
        for byte in output {
            if let Some(expected) = INTRODUCER.as_bytes().get(self.matched) {
                if byte == expected {
                    self.matched += 1;
                } else {
                    self.start_over(*byte);
                }
            } else if byte.is_ascii_control() || self.body.len() >= LONGEST_SEQUENCE {
                // Terminals act on a sequence at the escape with which its terminator begins.
                if matches!(*byte, ESCAPE | BELL) {
                    found.extend(self.sequence());
                }
                self.body.clear();
                self.start_over(*byte);
            } else {
                self.body.push(*byte);
                if self.body == b"?" {
                    *byte = b' ';
                }
            }
        }
        found
    }

    /// `byte` has ended a match, and may begin the next.
    fn start_over(&mut self, byte: u8) {
        self.matched = usize::from(byte == ESCAPE);
    }

    fn sequence(&self) -> Option<StatusSequence> {
        if self.body == b"?" {
            return Some(StatusSequence::Query);
        }
        StatusReport::parse(str::from_utf8(&self.body).ok()?).map(StatusSequence::Report)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(body: &str) -> StatusSequence {
        StatusSequence::Report(StatusReport::parse(body).unwrap())
    }

    #[test]
    fn sequences_are_found_however_the_output_is_cut() {
        let output = "a\x1b\x1b]7501;?\x1b\\\x1b]0;?\x07\x1b]7501;state=idle\x07b?";
        for size in 1..=output.len() {
            let mut bytes = output.as_bytes().to_vec();
            let mut scanner = StatusScanner::default();
            let pieces = bytes.chunks_mut(size);
            let found: Vec<_> = pieces.flat_map(|piece| scanner.scan(piece)).collect();
            assert_eq!(found, [StatusSequence::Query, report("state=idle")]);
            assert_eq!(bytes, output.replace("7501;?", "7501; ").as_bytes());
        }
    }

    #[test]
    fn a_sequence_that_is_too_long_or_never_ends_hides_no_later_one() {
        let padding = "x".repeat(LONGEST_SEQUENCE);
        let output = format!(
            "\x1b]7501;state=idle:{padding}\x07\x1b]7501;state=idle\n\x1b]7501;state=done\x07"
        );
        let found = StatusScanner::default().scan(&mut output.into_bytes());
        assert_eq!(found, [report("state=done")]);
    }
}
