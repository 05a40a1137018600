//! The calls of a script that have no answer yet, and the bounds on its journal. Plain data: no I/O.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use crate::model::limits;
use crate::model::task::TaskRecord;
use crate::scheduler::TaskIndex;
use crate::script::{Call, CallAnswer, Op};

/// Bounds the journal of a script that loops over cheap calls.
const MOST_CALLS: u64 = 100_000;
/// Bounds the answers that a script is given together with the values that it emits, all of which go to the disk.
const MOST_BYTES: usize = 1024 * 1024 * 1024;

/// The calls that a script has made and that have no answer yet.
#[derive(Default)]
pub struct OpenCalls {
    by_id: BTreeMap<u64, Op>,
    /// The calls that are tried each time. Those that wait for a task are not among them, as there may be thousands.
    to_try: BTreeSet<u64>,
    awaiting: HashMap<TaskIndex, Vec<u64>>,
    /// The calls whose task has settled, as the settlement's number, the call and the task.
    settled: BTreeSet<(usize, u64, TaskIndex)>,
    bytes_recorded: usize,
}

impl OpenCalls {
    /// Going over a bound drops every open call, and gives the script's error.
    pub fn open(&mut self, calls: Vec<Call>) -> Result<(), String> {
        for call in calls {
            if call.id > MOST_CALLS {
                *self = Self::default();
                return Err("the script made more than the limit of 100,000 calls".into());
            }
            self.to_try.insert(call.id);
            self.by_id.insert(call.id, call.op);
        }
        Ok(())
    }

    /// Says whether the call was open. Going over a bound drops every open call, and gives the script's error.
    pub fn close(&mut self, answer: &CallAnswer) -> Result<bool, String> {
        let Some(op) = self.by_id.remove(&answer.id) else {
            return Ok(false);
        };
        self.to_try.remove(&answer.id);
        self.bytes_recorded += size_of_json(&answer.value);
        self.bytes_recorded += answer.error.as_ref().map_or(0, String::len);
        if let Op::Emit { value } = &op {
            self.bytes_recorded += size_of_json(value);
        }
        if self.bytes_recorded > MOST_BYTES {
            *self = Self::default();
            return Err(format!(
                "the script's answers and emitted values came to more than the limit of {}",
                limits::size(MOST_BYTES)
            ));
        }
        Ok(true)
    }

    pub fn get(&self, id: u64) -> Option<&Op> {
        self.by_id.get(&id)
    }

    pub fn is_empty(&self) -> bool {
        self.by_id.is_empty()
    }

    /// The first call after the one with the id `after` that is neither set aside nor waiting for a task.
    pub fn next_to_try(&self, after: u64) -> Option<(u64, &Op)> {
        let id = *self.to_try.range(after + 1..).next()?;
        Some((id, self.by_id.get(&id)?))
    }

    /// Leaves a call open, never to be tried again.
    pub fn set_aside(&mut self, id: u64) {
        self.to_try.remove(&id);
    }

    /// Lets a call wait until `task` has settled, which it may have already.
    pub fn await_task(&mut self, id: u64, task: &TaskRecord) {
        self.set_aside(id);
        self.awaiting.entry(task.order - 1).or_default().push(id);
        self.task_changed(task);
    }

    pub fn task_changed(&mut self, task: &TaskRecord) {
        let Some(number) = task.settlement_number() else {
            return;
        };
        let index = task.order - 1;
        for id in self.awaiting.remove(&index).unwrap_or_default() {
            self.settled.insert((number, id, index));
        }
    }

    /// Takes the waiting call whose task settled first.
    pub fn first_settled(&mut self) -> Option<(u64, TaskIndex)> {
        let (_, id, index) = self.settled.pop_first()?;
        Some((id, index))
    }

    /// The keys of the tasks that open calls would start or wait for.
    pub fn task_keys(&self) -> Vec<&str> {
        let mut keys = Vec::new();
        for op in self.by_id.values() {
            match op {
                Op::Admit { tasks } => {
                    keys.extend(tasks.iter().filter_map(|task| task.get("key")?.as_str()));
                }
                Op::Ask { question } => keys.push(question.key.as_str()),
                Op::Await { key } => keys.push(key.as_str()),
                _ => {}
            }
        }
        keys
    }
}

fn size_of_json(value: &Value) -> usize {
    value.to_string().len()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::time::Time;

    fn emit(id: u64) -> Call {
        let value = json!("12345678");
        Call {
            id,
            op: Op::Emit { value },
        }
    }

    fn answer(id: u64) -> CallAnswer {
        CallAnswer {
            id,
            at: Time::UNIX_EPOCH,
            value: json!("12345678"),
            error: None,
        }
    }

    #[test]
    fn answers_and_emitted_values_share_one_bound() {
        let mut calls = OpenCalls {
            bytes_recorded: MOST_BYTES - 20,
            ..OpenCalls::default()
        };
        calls.open(vec![emit(1), emit(2), emit(3)]).unwrap();
        assert_eq!(calls.close(&answer(1)), Ok(true));
        assert_eq!(calls.close(&answer(1)), Ok(false));
        assert!(calls.close(&answer(2)).unwrap_err().contains("1024 MiB"));
        assert!(calls.is_empty());
    }

    #[test]
    fn one_call_too_many_drops_them_all() {
        let mut calls = OpenCalls::default();
        calls.open(vec![emit(MOST_CALLS)]).unwrap();
        assert!(calls.open(vec![emit(MOST_CALLS + 1)]).is_err());
        assert!(calls.is_empty());
    }
}
