//! How a hook asks the wrapper whether its agent may go on. The Pi extension does the same in `child.ts`.
//!
//! A request is an [`AgentEvent`] in the inbox, and its answer is a [`Decision`] in a file named after it. Only a
//! task with guards makes requests. Whatever goes wrong, the answer is a refusal.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal};

use super::child::Child;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::mail::{AgentEvent, Decision, ToolCall};
use crate::runner::TOOL_TIMEOUT_SECONDS;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// An answer takes about a millisecond, which is less than it takes to set up a file watcher and close it.
const SHORTEST_PAUSE: Duration = Duration::from_micros(250);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);
/// An agent runs a call whose hook has timed out, so the hook gives up first.
const LONGEST_WAIT: Duration = Duration::from_secs(TOOL_TIMEOUT_SECONDS - 3600);

/// Gives the wrapper's answer to whoever waits for it.
pub fn answer(dir: &AttemptDir, request_id: &Id, decision: &Decision) -> Result<()> {
    files::write_json(&answer_path(dir, request_id), decision, Durability::Cached)
}

/// The id comes from the agent's side, so it is kept from naming a file elsewhere.
fn answer_path(dir: &AttemptDir, request_id: &Id) -> PathBuf {
    let name = request_id.as_str().replace('/', "_");
    dir.answers_folder().join(format!("{name}.json"))
}

impl Child {
    /// Asks whether `call` may run. Under an `ask` rule, this blocks until a person has answered.
    pub fn request_tool(&self, call: ToolCall) -> Decision {
        if !self.spec.has_call_guards() {
            return Decision::Allow;
        }
        let id = Id::random();
        self.request(&id.clone(), AgentEvent::ToolRequest { id, call })
    }

    /// Asks whether the agent may make another request to its model.
    pub fn request_model(&self) -> Decision {
        if !self.spec.has_spending_limit() {
            return Decision::Allow;
        }
        let id = Id::random();
        self.request(&id.clone(), AgentEvent::ModelRequest { id })
    }

    fn request(&self, id: &Id, request: AgentEvent) -> Decision {
        outlast_termination();
        let answered = self.post(request).and_then(|()| self.wait_for_answer(id));
        answered.unwrap_or_else(|error| Decision::Refuse {
            reason: format!("The task's rules could not be checked: {}", error.message),
        })
    }

    fn wait_for_answer(&self, id: &Id) -> Result<Decision> {
        let path = answer_path(&self.dir, id);
        let asked = Instant::now();
        loop {
            // The longer an answer has taken, the likelier it is that a person has to give it.
            let pause = (asked.elapsed() / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            std::thread::sleep(pause);
            if let Some(decision) = files::read_json(&path)? {
                let _ = std::fs::remove_file(&path);
                return Ok(decision);
            }
            if self.dir.seal().is_some() || !self.dir.has_wrapper() {
                return Err(Error::new(Code::WrongState, "the attempt has ended"));
            }
            if asked.elapsed() > LONGEST_WAIT {
                let question_id = id.clone();
                self.post(AgentEvent::Withdraw { question_id })?;
                return Err(Error::new(Code::WrongState, "no answer came"));
            }
        }
    }
}

/// An agent goes on if its hook was killed. So when the attempt's processes are told to end, this one ignores
/// that, and stays until it has replied.
pub(super) fn outlast_termination() {
    let signals = SigSet::from_iter([Signal::SIGTERM, Signal::SIGHUP, Signal::SIGINT]);
    let _ = signals.thread_block();
}
