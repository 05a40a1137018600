//! What has been reported about a pane's agent.

use std::collections::BTreeMap;

#[derive(Default)]
pub struct Reports {
    pub agent: Option<Agent>,
    pub title: Option<String>,
    pub display_agent: Option<String>,
    pub tokens: BTreeMap<String, String>,
    pub token_changes: u64,
    pub state_order: Order,
    pub metadata_order: Order,
}

#[derive(Default)]
pub struct Agent {
    pub source: String,
    pub kind: String,
    pub name: Option<String>,
    pub state: String,
    /// It went idle in a tab that nobody has looked at since.
    pub finished_unseen: bool,
    pub state_change_seq: u64,
}

/// The last `--seq` of each source.
#[derive(Default)]
pub struct Order(BTreeMap<String, u64>);

impl Reports {
    pub fn status(&self) -> &str {
        match &self.agent {
            Some(agent) if agent.finished_unseen => "done",
            Some(agent) => &agent.state,
            None => "unknown",
        }
    }
}

impl Order {
    /// Once a source has numbered a report, its older and unnumbered ones are silently dropped.
    pub fn admit(&mut self, source: &str, seq: Option<u64>) -> bool {
        let last = self.0.get(source).copied();
        let is_fresh = last.is_none() || seq > last;
        if let Some(seq) = seq.filter(|_| is_fresh) {
            self.0.insert(source.to_owned(), seq);
        }
        is_fresh
    }
}
