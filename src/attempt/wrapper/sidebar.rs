//! Tells the multiplexer the child's true state, and hears what it sees of agents that have no hooks.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;

use super::event_loop::Wake;
use super::machine::is_plain;
use crate::model::attempt::{AttemptSpec, AttemptState};
use crate::model::error::Result;
use crate::model::pane::{Pane, Server};
use crate::mux::{self, AgentState};
use crate::process::background;

const DETECTION_INTERVAL: Duration = Duration::from_secs(1);
/// Herdr may recognise an agent a little after its last output.
const LOOKS_AFTER_OUTPUT: u32 = 4;

pub struct Sidebar {
    pane: Pane,
    updates: mpsc::Sender<AgentState>,
    shown: Option<AgentState>,
    knows_state: bool,
}

impl Sidebar {
    /// Its calls are made on a thread, so that a stuck multiplexer delays nothing else.
    pub fn new(pane: &Pane, spec: &AttemptSpec) -> Self {
        let (updates, pending) = mpsc::channel();
        let agent = spec
            .task
            .agent()
            .map_or("command", |agent| agent.runner.name())
            .to_owned();
        let (own_pane, title) = (pane.clone(), spec.task.title().to_owned());
        let _ = background(move || {
            let mux = mux::connect(&own_pane.server);
            let mut name = Some(format!("{title} · {agent}"));
            while let Ok(first) = pending.recv() {
                let latest = pending.try_iter().last().unwrap_or(first);
                let _ = mux.show_state(&own_pane, &agent, &latest);
                let _ = name.take().map(|name| mux.name_agent(&own_pane, &name));
                if let AgentState::Blocked(reason) = latest {
                    let _ = mux.notify(&format!("{title} needs you"), &reason);
                }
            }
        });
        Self {
            pane: pane.clone(),
            updates,
            shown: None,
            knows_state: spec.task.agent().is_some() && !is_plain(spec),
        }
    }

    pub fn show(&mut self, state: &AttemptState, has_go: bool) {
        // A command may be an agent that the multiplexer knows; our word would silence its own detection.
        if self.knows_state || !state.questions.is_empty() {
            self.set(
                match state
                    .open_question()
                    .map(|question| &question.text)
                    .or(state.attention.as_ref())
                {
                    _ if !has_go || state.lingering => AgentState::Idle,
                    Some(reason) => AgentState::Blocked(reason.clone()),
                    None => AgentState::Working,
                },
            );
        }
    }

    fn set(&mut self, state: AgentState) {
        if self.shown.as_ref() != Some(&state)
            && (self.shown.is_some() || state != AgentState::Idle)
        {
            self.shown = Some(state.clone());
            let _ = self.updates.send(state);
        }
    }

    /// Follows the state of whatever agent is in the pane. Where its output is counted, silence costs no calls.
    pub fn observe(
        &self,
        wakes: UnboundedSender<Wake>,
        output_bytes: Option<Arc<AtomicUsize>>,
    ) -> Result<()> {
        if !matches!(self.pane.server, Server::Herdr { .. }) {
            return Ok(());
        }
        let pane = self.pane.clone();
        background(move || {
            let mux = mux::connect(&pane.server);
            let (mut bytes_seen, mut looks_left) = (0, LOOKS_AFTER_OUTPUT);
            while !wakes.is_closed() {
                std::thread::sleep(DETECTION_INTERVAL);
                let bytes = output_bytes
                    .as_ref()
                    .map_or(bytes_seen + 1, |counter| counter.load(Ordering::Relaxed));
                looks_left = if std::mem::replace(&mut bytes_seen, bytes) == bytes {
                    looks_left.saturating_sub(1)
                } else {
                    LOOKS_AFTER_OUTPUT
                };
                let mut last = None;
                while let Some(state) = (looks_left > 0)
                    .then(|| mux.wait_for_state(&pane, last.as_ref()))
                    .flatten()
                {
                    let _ = wakes.send(Wake::Observed(last.insert(state).clone()));
                }
                // The agent has left the pane, so it needs nobody any more.
                let _ = last.map(|_| wakes.send(Wake::Observed(AgentState::Working)));
            }
        })
    }
}
