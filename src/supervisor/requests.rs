//! Reads the requests that other processes leave for the supervisor, and replies to each.

use std::collections::{HashMap, HashSet};

use crate::model::error::{Code, Error, Result};
use crate::model::request::{Request, RequestReply};
use crate::model::task::TaskRecord;
use crate::model::text::quoted;
use crate::store::RunDir;

/// Reads the requests that others leave in the run's folder, and replies to each.
pub struct RequestReader {
    dir: RunDir,
    /// Accepted requests stay on the disk for the next supervisor, so those that were seen are remembered by key.
    seen: HashMap<String, Request>,
    /// The keys of the requests that are removed once they are carried out, and that have been handed on.
    handed_on: HashSet<String>,
}

impl RequestReader {
    pub fn new(dir: RunDir) -> Self {
        Self {
            dir,
            seen: HashMap::new(),
            handed_on: HashSet::new(),
        }
    }

    /// Returns the new requests that are to be carried out. Those that stay on record have had their reply, and
    /// [`Self::conclude`] must follow for each of the others.
    pub fn accept_new(&mut self, tasks: &[TaskRecord]) -> Vec<Request> {
        let mut accepted = Vec::new();
        for key in self.dir.request_keys() {
            if self.seen.contains_key(&key) || self.handed_on.contains(&key) {
                continue;
            }
            let request = match self.dir.read_request(&key) {
                Ok(Some(request)) => request,
                Err(error) if error.code == Code::Unsupported => {
                    self.refuse(&key, error);
                    continue;
                }
                // It cannot be read just now, and is tried again at the next look.
                Ok(None) | Err(_) => continue,
            };
            let was_accepted = matches!(self.dir.reply(&key), Some(RequestReply::Accepted));
            match check(&request, tasks) {
                Ok(()) if !request.stays_on_record() => {
                    if was_accepted {
                        self.dir.remove_request(&key);
                    } else {
                        accepted.push(request);
                    }
                    self.handed_on.insert(key);
                    continue;
                }
                Ok(()) => {
                    tracing::debug!(key, "request accepted");
                    self.dir.set_reply(&key, &RequestReply::Accepted);
                    accepted.push(request.clone());
                }
                // An earlier supervisor carried it out.
                Err(_) if was_accepted => {}
                Err(error) => {
                    self.refuse(&key, error);
                    continue;
                }
            }
            self.seen.insert(key, request);
        }
        accepted
    }

    /// Replies to a request whose effect is in the run's records by now, or never will be.
    pub fn conclude(&self, key: &str, outcome: Result<()>) {
        if let Err(error) = outcome {
            return self.refuse(key, error);
        }
        tracing::debug!(key, "request carried out");
        self.dir.set_reply(key, &RequestReply::Accepted);
        self.dir.remove_request(key);
    }

    /// The request is removed, so that no later supervisor does what its sender was told would not be done.
    fn refuse(&self, key: &str, error: Error) {
        tracing::debug!(key, %error, "request refused");
        self.dir.remove_request(key);
        self.dir.set_reply(key, &RequestReply::Refused { error });
    }

    pub fn run_is_cancelled(&self) -> bool {
        self.seen.contains_key(&Request::CancelRun.key())
    }

    /// The guidance that came with the request to redo the task's latest attempt.
    pub fn guidance_for(&self, task: &TaskRecord) -> Option<String> {
        match self
            .seen
            .get(&Request::redo_key(task.order, task.attempts))?
        {
            Request::Redo { guidance, .. } => Some(guidance.clone()),
            _ => None,
        }
    }
}

fn check(request: &Request, tasks: &[TaskRecord]) -> Result<()> {
    let find = |order: usize| {
        let task = order.checked_sub(1).and_then(|index| tasks.get(index));
        task.ok_or_else(|| Error::new(Code::UnknownTask, format!("the run has no task {order}")))
    };
    match request {
        Request::CancelRun | Request::Change(_) | Request::Add(_) => Ok(()),
        Request::CancelTask { order } | Request::Approve { order, .. } => find(*order).map(drop),
        Request::Redo { order, attempt, .. } => {
            let task = find(*order)?;
            if task.is_running() && task.attempts == *attempt {
                return Ok(());
            }
            let name = quoted(&task.spec.name);
            let message = format!("attempt {attempt} of task {name} is not running");
            Err(Error::new(Code::WrongState, message))
        }
    }
}
