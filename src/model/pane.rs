//! Where a child can be seen.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::words::words;

words! {
    /// What shows the children.
    MuxChoice { Auto = "auto", Herdr = "herdr", Tmux = "tmux", Headless = "headless" }
}

words! {
    /// Where their panes go: in a tab of their own, or beside the caller.
    Layout { Tab = "tab", Split = "split" }
}

words! {
    /// How a Herdr pane starts its child: with no shell, or through the user's own.
    LaunchMode { Direct = "direct", Shell = "shell" }
}

/// A multiplexer's server, reachable from any terminal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "mux", rename_all = "camelCase")]
pub enum Server {
    Herdr {
        program: PathBuf,
        socket: Option<PathBuf>,
    },
    Tmux {
        program: PathBuf,
        socket: Option<PathBuf>,
    },
    Headless,
    /// A terminal that one of our own processes keeps, for an attempt that runs for another machine.
    Hosted {
        socket: PathBuf,
    },
}

/// The record of a pane, with all that it takes to find it again from another process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Pane {
    pub server: Server,
    pub id: String,
    /// Tells this pane from a later one with the same id, as a restarted server hands out.
    /// Only the pane's own multiplexer knows how to read it.
    pub identity: String,
}
