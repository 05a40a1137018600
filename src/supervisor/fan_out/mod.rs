//! Takes each task that stands for a group from its turn to its outcome: it has the late items made, waits for the
//! members, and has their outcomes listed. Both steps read reports, which may be large, so each gets a thread.
//!
//! Nothing here is on record. After a crash, a group whose members are in the ledger has been expanded, and its list
//! is simply written again.

mod expansion;
mod outcomes;

use std::collections::BTreeMap;

use super::inherit::NewTask;
use super::ledger::RunLedger;
use super::{SupervisorEvent, SupervisorSender};
use crate::model::error::Result;
use crate::model::task::{Failure, Outcome};
use crate::process::background;
use crate::scheduler::TaskIndex;

/// What a thread has done for a group.
pub enum GroupNews {
    /// The tasks for its items, which are yet to be admitted.
    Expanded(Result<Vec<NewTask>, Failure>),
    /// Its members' outcomes are listed in its result, and this is its own.
    Listed(Result<Outcome>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum GroupPhase {
    Unexpanded,
    Expanding,
    /// Its items are on their way into the run.
    Admitting,
    AwaitingMembers,
    Listing,
}

/// The groups whose needs are met and that have not settled.
pub struct DueGroups {
    supervisor: SupervisorSender,
    phases: BTreeMap<TaskIndex, GroupPhase>,
    /// Threads that have not answered. Their groups may have been cancelled since.
    threads: usize,
}

impl DueGroups {
    pub fn new(supervisor: SupervisorSender) -> Self {
        Self {
            supervisor,
            phases: BTreeMap::new(),
            threads: 0,
        }
    }

    pub fn add(&mut self, index: TaskIndex, ledger: &RunLedger) {
        let spec = &ledger.tasks()[index].spec;
        let phase = if spec.expands_later() && ledger.members_of(&spec.name).is_empty() {
            GroupPhase::Unexpanded
        } else {
            GroupPhase::AwaitingMembers
        };
        self.phases.insert(index, phase);
    }

    pub fn is_idle(&self) -> bool {
        self.threads == 0
    }

    /// Starts each step that is due. A [`SupervisorEvent::Group`] answers each.
    pub fn advance(&mut self, ledger: &RunLedger, may_expand: bool) -> Result<()> {
        self.phases
            .retain(|index, _| ledger.tasks()[*index].outcome().is_none());
        for (&index, phase) in &mut self.phases {
            let name = &ledger.tasks()[index].spec.name;
            let supervisor = self.supervisor.clone();
            let answer = move |news| _ = supervisor.send(SupervisorEvent::Group(index, news));
            match phase {
                // An expansion is named and counted against the run as it is, so there is one at a time.
                GroupPhase::Unexpanded if may_expand && self.threads == 0 => {
                    *phase = GroupPhase::Expanding;
                    let expansion = expansion::Expansion::of(index, ledger);
                    background(move || answer(GroupNews::Expanded(expansion.make_tasks())))?;
                }
                GroupPhase::AwaitingMembers if ledger.members_have_settled(name) => {
                    *phase = GroupPhase::Listing;
                    let listing = outcomes::OutcomeListing::of(index, ledger);
                    background(move || answer(GroupNews::Listed(listing.write())))?;
                }
                _ => continue,
            }
            self.threads += 1;
        }
        Ok(())
    }

    /// Call it for each [`SupervisorEvent::Group`].
    pub fn note_answer(&mut self, index: TaskIndex) {
        self.threads = self.threads.saturating_sub(1);
        if let Some(phase @ GroupPhase::Expanding) = self.phases.get_mut(&index) {
            *phase = GroupPhase::Admitting;
        }
    }

    /// All of the group's items, if it has any, are in the run now.
    pub fn note_admission(&mut self, index: TaskIndex) {
        self.phases.insert(index, GroupPhase::AwaitingMembers);
    }
}
