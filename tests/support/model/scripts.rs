//! Which script answers a request, and the record of what was asked.

use std::collections::{BTreeMap, VecDeque};

use super::{Request, Step};

#[derive(Default)]
pub struct Scripts {
    remaining_steps: BTreeMap<String, VecDeque<Step>>,
    turns: Vec<Turn>,
    side_requests: Vec<Request>,
}

struct Turn {
    marker: Option<String>,
    request: Request,
}

impl Scripts {
    pub fn add(&mut self, marker: &str, steps: impl IntoIterator<Item = Step>) {
        self.remaining_steps
            .entry(marker.to_owned())
            .or_default()
            .extend(steps);
    }

    /// Records `request` and takes the step that answers it.
    pub fn next_step(&mut self, request: &Request) -> Step {
        if request.is_side_request() {
            self.side_requests.push(request.clone());
            return Step::say("Scripted side answer.");
        }
        let marker = self.latest_marker(request);
        let step = marker
            .as_ref()
            .and_then(|marker| self.remaining_steps.get_mut(marker)?.pop_front());
        self.turns.push(Turn {
            marker,
            request: request.clone(),
        });
        step.unwrap_or_else(|| Step::say("Nothing more is scripted."))
    }

    pub fn requests_for(&self, marker: &str) -> Vec<Request> {
        let turns = self
            .turns
            .iter()
            .filter(|turn| turn.marker.as_deref() == Some(marker));
        turns.map(|turn| turn.request.clone()).collect()
    }

    pub fn turn_requests(&self) -> Vec<Request> {
        self.turns.iter().map(|turn| turn.request.clone()).collect()
    }

    pub fn side_requests(&self) -> Vec<Request> {
        self.side_requests.clone()
    }

    fn latest_marker(&self, request: &Request) -> Option<String> {
        // A prompt that a hook delivers reaches the model as a system message.
        request
            .user_messages
            .iter()
            .rev()
            .chain([&request.system])
            .find_map(|message| {
                // The length breaks ties, so that `task-10` is not taken for `task-1`.
                let found = self.remaining_steps.keys().filter_map(|marker| {
                    let start = message.rfind(marker)?;
                    Some(((start + marker.len(), marker.len()), marker))
                });
                found.max().map(|(_, marker)| marker.clone())
            })
    }
}
