//! The slots of each machine that a run's tasks may use.

use std::cmp::Reverse;
use std::collections::HashMap;

use crate::model::machine::{LOCAL, Machine};

/// Counts the attempts on each machine. This one is called [`LOCAL`].
#[derive(Debug, Default)]
pub struct MachineSlots {
    local_slots: usize,
    /// The machines that any task has named.
    by_name: HashMap<String, MachineUse>,
}

#[derive(Debug, Default)]
struct MachineUse {
    /// `None` for this machine, whose slots the user can change while the run works.
    slots: Option<usize>,
    active: usize,
    is_out_of_reach: bool,
}

impl MachineSlots {
    pub fn local_slots(&self) -> usize {
        self.local_slots
    }

    pub fn set_local_slots(&mut self, slots: usize) {
        self.local_slots = slots;
    }

    /// Takes note of the machines of one task. A task that names none runs here.
    pub fn add(&mut self, machines: &[Machine]) {
        if machines.is_empty() && !self.by_name.contains_key(LOCAL) {
            self.by_name.insert(LOCAL.into(), MachineUse::default());
        }
        for machine in machines {
            let known = self.by_name.entry(machine.name.clone()).or_default();
            known.slots = machine.is_remote().then_some(machine.slots);
        }
    }

    pub fn set_reachable(&mut self, name: &str, is_reachable: bool) {
        if let Some(machine) = self.by_name.get_mut(name) {
            machine.is_out_of_reach = !is_reachable;
        }
    }

    pub fn has_any_free(&self) -> bool {
        self.by_name.keys().any(|name| self.free_slots(name) > 0)
    }

    /// The one of a task's machines with the most free slots, or the first of those that tie. `None` if all are full
    /// or out of reach.
    pub fn choose<'a>(&self, machines: &'a [Machine]) -> Option<&'a str> {
        let named = machines.iter().map(|machine| machine.name.as_str());
        let best = named.min_by_key(|name| Reverse(self.free_slots(name)));
        Some(best.unwrap_or(LOCAL)).filter(|name| self.free_slots(name) > 0)
    }

    pub fn occupy(&mut self, name: &str) {
        if let Some(machine) = self.by_name.get_mut(name) {
            machine.active += 1;
        }
    }

    pub fn vacate(&mut self, name: &str) {
        if let Some(machine) = self.by_name.get_mut(name) {
            machine.active -= 1;
        }
    }

    fn free_slots(&self, name: &str) -> usize {
        match self.by_name.get(name) {
            Some(machine) if !machine.is_out_of_reach => {
                let slots = machine.slots.unwrap_or(self.local_slots);
                slots.saturating_sub(machine.active)
            }
            _ => 0,
        }
    }
}
