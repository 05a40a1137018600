//! Tells a pane that we opened from a later one with the same id.
//!
//! A restarted Herdr brings our panes back as plain shells, under their old ids and labels but on new terminals.
//! A live upgrade gives each pane a new terminal too, but keeps its processes. So a pane is ours if it has
//! either the terminal or the first process that it had when we opened it.

use std::fmt;

use super::client::{HerdrClient, HerdrPane};
use crate::model::attempt::ProcessId;
use crate::model::error::Result;
use crate::model::pane::Pane;
use crate::process::sweep;

/// What [`Pane::identity`] holds for Herdr: `TERMINAL PID STARTED`, or the terminal's id alone.
#[derive(Debug, Clone, PartialEq)]
pub struct PaneIdentity {
    pub terminal_id: String,
    /// `None` in the records of earlier versions, and where the process could not be seen.
    first_process: Option<ProcessId>,
}

impl PaneIdentity {
    pub fn parse(text: &str) -> Self {
        let (terminal_id, process) = text.split_once(' ').unwrap_or((text, ""));
        Self {
            terminal_id: terminal_id.to_owned(),
            first_process: parse_process(process),
        }
    }

    /// Whether `found`, which has the id of our pane, is still that pane.
    pub fn matches(&self, client: &HerdrClient, found: &HerdrPane) -> Result<bool> {
        if found.terminal_id == self.terminal_id {
            return Ok(true);
        }
        let Some(ours) = self.first_process else {
            return Ok(false);
        };
        Ok(first_process(client, found)? == Some(ours))
    }
}

impl fmt::Display for PaneIdentity {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.terminal_id)?;
        if let Some(process) = self.first_process {
            write!(formatter, " {} {}", process.pid, process.started)?;
        }
        Ok(())
    }
}

/// The record by which a pane that is known to be ours can be found again.
pub fn record_of(client: &HerdrClient, pane: &HerdrPane) -> Pane {
    let identity = PaneIdentity {
        terminal_id: pane.terminal_id.clone(),
        // The pane exists and must be recorded, even if only by its terminal.
        first_process: first_process(client, pane).unwrap_or(None),
    };
    Pane {
        server: client.transport.server(),
        id: pane.pane_id.clone(),
        identity: identity.to_string(),
    }
}

fn first_process(client: &HerdrClient, pane: &HerdrPane) -> Result<Option<ProcessId>> {
    let pid = client.first_pid(&pane.pane_id)?;
    Ok(pid.and_then(sweep::identify))
}

fn parse_process(text: &str) -> Option<ProcessId> {
    let (pid, started) = text.split_once(' ')?;
    Some(ProcessId {
        pid: pid.parse().ok()?,
        started: started.parse().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_identity_reads_back_as_it_was_written() {
        let identity = PaneIdentity::parse("term_1 42 1700");
        let process = ProcessId {
            pid: 42,
            started: 1700,
        };
        assert_eq!(identity.terminal_id, "term_1");
        assert_eq!(identity.first_process, Some(process));
        assert_eq!(identity.to_string(), "term_1 42 1700");
    }

    #[test]
    fn an_earlier_versions_record_names_only_the_terminal() {
        let identity = PaneIdentity::parse("term_1");
        assert_eq!(identity.first_process, None);
        assert_eq!(identity.to_string(), "term_1");
    }
}
