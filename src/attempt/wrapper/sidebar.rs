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
use crate::mux::{self, AgentState, Mux};
use crate::process::background;

const DETECTION_INTERVAL: Duration = Duration::from_secs(1);
/// Herdr may recognise an agent a little after its last output.
const LOOKS_AFTER_OUTPUT: u32 = 4;

/// The child's entry in the multiplexer's list of agents.
pub struct Sidebar {
    pane: Pane,
    updates: mpsc::Sender<AgentState>,
    shown: Option<AgentState>,
    /// True if the child tells us its state, through hooks, status reports or by exiting.
    knows_state: bool,
}

impl Sidebar {
    pub fn new(pane: &Pane, spec: &AttemptSpec) -> Self {
        let agent = match spec.task.agent() {
            Some(agent) => agent.runner.name().to_owned(),
            None => "command".to_owned(),
        };
        let title = spec.task.title().to_owned();
        let own_pane = pane.clone();
        let (updates, pending) = mpsc::channel();
        // The calls are made on a thread, so that a stuck multiplexer delays nothing else.
        let _ = background(move || send_updates(&own_pane, &agent, &title, &pending));
        Self {
            pane: pane.clone(),
            updates,
            shown: None,
            knows_state: spec.task.agent().is_some() && !is_plain(spec),
        }
    }

    /// From now on the multiplexer is told the state of a child that it was left to detect.
    pub fn take_over(&mut self) {
        self.knows_state = true;
    }

    /// Tells the multiplexer the child's state, if that has changed.
    pub fn show(&mut self, state: &AttemptState, has_go: bool) {
        // A command may be an agent that the multiplexer knows; our word would silence its own detection.
        if !self.knows_state && state.questions.is_empty() {
            return;
        }
        let current = agent_state(state, has_go);
        // An agent that waits for its go is not listed until it has something to do.
        let has_never_worked = self.shown.is_none() && current == AgentState::Idle;
        if has_never_worked || self.shown.as_ref() == Some(&current) {
            return;
        }
        self.shown = Some(current.clone());
        let _ = self.updates.send(current);
    }

    /// Follows the state of whatever agent is in the pane, and sends each change to `wakes`. Given a
    /// count of the pane's output, it makes no calls while the pane is silent.
    pub fn observe(
        &self,
        wakes: UnboundedSender<Wake>,
        output_bytes: Option<Arc<AtomicUsize>>,
    ) -> Result<()> {
        if !matches!(self.pane.server, Server::Herdr { .. }) {
            return Ok(());
        }
        let pane = self.pane.clone();
        background(move || look_for_agents(&pane, &wakes, output_bytes.as_deref()))
    }
}

fn agent_state(state: &AttemptState, has_go: bool) -> AgentState {
    if !has_go || state.lingering {
        AgentState::Idle
    } else if let Some(question) = state.open_question() {
        AgentState::Blocked(question.text.clone())
    } else if let Some(reason) = &state.attention {
        AgentState::Blocked(reason.clone())
    } else {
        AgentState::Working
    }
}

/// All of this is decoration, so a call that fails is not repeated.
fn send_updates(pane: &Pane, agent: &str, title: &str, pending: &mpsc::Receiver<AgentState>) {
    let mux = mux::connect(&pane.server);
    let mut is_named = false;
    while let Ok(first) = pending.recv() {
        let latest = pending.try_iter().last().unwrap_or(first);
        let _ = mux.show_state(pane, agent, &latest);
        if !is_named {
            is_named = true;
            let _ = mux.name_agent(pane, &format!("{title} · {agent}"));
        }
        if let AgentState::Blocked(reason) = latest {
            let _ = mux.notify(&format!("{title} needs you"), &reason);
        }
    }
}

fn look_for_agents(pane: &Pane, wakes: &UnboundedSender<Wake>, output_bytes: Option<&AtomicUsize>) {
    let mux = mux::connect(&pane.server);
    let mut bytes_seen = 0;
    let mut looks_left = LOOKS_AFTER_OUTPUT;
    while !wakes.is_closed() {
        std::thread::sleep(DETECTION_INTERVAL);
        if let Some(counter) = output_bytes {
            let bytes = counter.load(Ordering::Relaxed);
            looks_left = if bytes == bytes_seen {
                looks_left.saturating_sub(1)
            } else {
                LOOKS_AFTER_OUTPUT
            };
            bytes_seen = bytes;
        }
        if looks_left > 0 {
            follow_agent(&*mux, pane, wakes);
        }
    }
}

/// Returns when the pane has no agent, which may be at once.
fn follow_agent(mux: &dyn Mux, pane: &Pane, wakes: &UnboundedSender<Wake>) {
    let mut last = None;
    while let Some(state) = mux.wait_for_state(pane, last.as_ref()) {
        let _ = wakes.send(Wake::Observed(state.clone()));
        last = Some(state);
    }
    if last.is_some() {
        // The agent has left the pane, so it needs nobody any more.
        let _ = wakes.send(Wake::Observed(AgentState::Working));
    }
}
