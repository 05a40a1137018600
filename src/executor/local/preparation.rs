//! Prepares attempts, each on a thread of its own.

use std::sync::mpsc;
use std::time::Duration;

use super::handovers::FolderHandovers;
use super::{LocalMessage, LocalSender, worktrees};
use crate::executor::prepare::AttemptDraft;
use crate::executor::{AttemptKey, AttemptPlan};
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::task::Failure;
use crate::process::background;
use crate::process::cancel::CancelToken;

/// How long a prepared attempt waits for the one that was started before it.
const ORDER_TIMEOUT: Duration = Duration::from_millis(500);

/// What came of writing an attempt's folder.
pub enum Prepared {
    /// The attempt's folder is whole.
    Written {
        attempt_id: Id,
        base_commit: Option<String>,
        /// Why the attempt cannot be launched, if it cannot.
        failure: Option<Failure>,
    },
    /// It was stopped before anything was written.
    Cancelled,
}

/// Answers in the order in which the attempts were started, so that panes open in the order of their tasks.
/// A slow preparation loses its place instead of holding up the others.
pub struct Preparations {
    handovers: FolderHandovers,
    /// Disconnects when the latest preparation has answered.
    latest: Option<mpsc::Receiver<()>>,
}

impl Preparations {
    pub fn new(handovers: FolderHandovers) -> Self {
        Self {
            handovers,
            latest: None,
        }
    }

    pub fn begin(
        &mut self,
        key: AttemptKey,
        plan: AttemptPlan,
        cancellation: CancelToken,
        messages: LocalSender,
    ) -> Result<()> {
        let (unanswered, answered) = mpsc::channel();
        let previous = self.latest.replace(answered);
        let handovers = self.handovers.clone();
        background(move || {
            let prepared = prepare(&plan, &handovers, &cancellation);
            if let Some(previous) = previous {
                let _ = previous.recv_timeout(ORDER_TIMEOUT);
            }
            let _ = messages.send(LocalMessage::Prepared(key, prepared));
            drop(unanswered);
        })
    }
}

fn prepare(
    plan: &AttemptPlan,
    handovers: &FolderHandovers,
    cancellation: &CancelToken,
) -> Result<Prepared> {
    let mut draft = AttemptDraft::new(plan);
    let failure = draft
        .fill_placeholders()
        .and_then(|()| worktrees::pin_base(&mut draft.task, plan, cancellation))
        .and_then(|()| worktrees::borrow_folder(&mut draft.task, plan, handovers, cancellation))
        .err();
    if cancellation.is_cancelled() {
        return Ok(Prepared::Cancelled);
    }
    let spec = draft.write()?;
    Ok(Prepared::Written {
        attempt_id: spec.id,
        base_commit: spec.task.worktree.map(|worktree| worktree.base),
        failure,
    })
}
