//! Missions: a name for runs towards one goal, and the state that their scripts share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Project;
use super::record_store::RecordStore;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::limits;
use crate::model::run::FORMAT_VERSION;
use crate::model::text::quoted;
use crate::model::time::{Time, now};

/// A mission's record. Its runs are not listed here: each of them names its mission.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Mission {
    format_version: u64,
    pub name: String,
    pub created_at: Time,
    pub closed_at: Option<Time>,
    pub state: BTreeMap<String, Value>,
    /// For each run, its last call that changed the state. It keeps a replay from writing over a later value.
    applied: BTreeMap<Id, u64>,
}

impl Mission {
    fn new(name: &str) -> Self {
        Self {
            format_version: FORMAT_VERSION,
            name: name.into(),
            created_at: now(),
            closed_at: None,
            state: BTreeMap::new(),
            applied: BTreeMap::new(),
        }
    }

    fn set(&mut self, key: &str, value: Option<&Value>, run: &Id, call: u64) -> Result<()> {
        if self.applied.get(run).is_some_and(|last| *last >= call) {
            return Ok(());
        }
        self.applied.insert(run.clone(), call);
        match value {
            Some(value) => self.state.insert(key.into(), value.clone()),
            None => self.state.remove(key),
        };
        let size = serde_json::json!(self.state).to_string().len();
        if size > limits::MISSION_STATE {
            let limit = limits::size(limits::MISSION_STATE);
            let message = format!("the mission's state would be over the limit of {limit}");
            return Err(Error::new(Code::InvalidInput, message));
        }
        Ok(())
    }
}

/// A project's missions.
pub struct Missions(RecordStore<Mission>);

impl Missions {
    pub fn of(project: &Project) -> Self {
        Self(RecordStore::new(project, "mission").accepting_cloned())
    }

    pub fn load(&self, name: &str) -> Result<Mission> {
        self.0.load(name)
    }

    pub fn all(&self) -> Result<Vec<Result<Mission>>> {
        self.0.all()
    }

    /// Fails if the name is unfit for a mission, or is that of a closed one.
    pub fn check_takes_runs(&self, name: &str) -> Result<()> {
        self.0.check_name(name)?;
        let mission = self.0.find(name)?;
        if mission.is_some_and(|mission| mission.closed_at.is_some()) {
            let message = format!("the mission {} is closed", quoted(name));
            return Err(Error::new(Code::Usage, message).hint("give the run another mission"));
        }
        Ok(())
    }

    /// Creates the mission unless it exists. A mission begins with its first run.
    pub fn open(&self, name: &str) -> Result<()> {
        self.check_takes_runs(name)?;
        let _turn = self.0.take_turn()?;
        if self.0.find(name)?.is_some() {
            return Ok(());
        }
        self.0.save(name, &Mission::new(name))
    }

    pub fn close(&self, name: &str) -> Result<Mission> {
        self.0.update(name, |mission| {
            mission.closed_at.get_or_insert_with(now);
            Ok(())
        })
    }

    /// Sets a key, or with no value removes it, unless this call of this run has been applied before.
    pub fn set(
        &self,
        name: &str,
        key: &str,
        value: Option<&Value>,
        run: &Id,
        call: u64,
    ) -> Result<()> {
        self.0
            .update(name, |mission| mission.set(key, value, run, call))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_replayed_call_does_not_write_over_a_later_value() {
        let mut mission = Mission::new("goal");
        let first = Id::random();
        let second = Id::random();
        mission.set("seen", Some(&json!(1)), &first, 4).unwrap();
        mission.set("seen", Some(&json!(2)), &second, 1).unwrap();
        mission.set("seen", Some(&json!(1)), &first, 4).unwrap();
        assert_eq!(mission.state["seen"], 2);
        mission.set("seen", None, &first, 5).unwrap();
        assert!(mission.state.is_empty());
    }
}
