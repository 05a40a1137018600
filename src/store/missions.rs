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

pub struct Missions(RecordStore<Mission>);

impl Missions {
    pub fn of(project: &Project) -> Self {
        Self(RecordStore::new(project, "mission"))
    }

    pub fn load(&self, name: &str) -> Result<Mission> {
        self.0.load(name)
    }

    pub fn all(&self) -> Result<Vec<Result<Mission>>> {
        self.0.all()
    }

    pub fn check_takes_runs(&self, name: &str) -> Result<()> {
        self.0.check_name(name)?;
        match self.0.find(name)?.and_then(|mission| mission.closed_at) {
            Some(_) => Err(Error::new(
                Code::Usage,
                format!("the mission {} is closed", quoted(name)),
            )
            .hint("give the run another mission")),
            None => Ok(()),
        }
    }

    /// A mission begins with its first run.
    pub fn open(&self, name: &str) -> Result<()> {
        self.check_takes_runs(name)?;
        let _turn = self.0.take_turn()?;
        if self.0.find(name)?.is_some() {
            return Ok(());
        }
        let (state, applied) = Default::default();
        self.0.save(
            name,
            &Mission {
                format_version: FORMAT_VERSION,
                name: name.into(),
                created_at: now(),
                closed_at: None,
                state,
                applied,
            },
        )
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
        let change = |mission: &mut Mission| {
            if mission.applied.get(run).is_some_and(|last| *last >= call) {
                return Ok(());
            }
            mission.applied.insert(run.clone(), call);
            match value {
                Some(value) => mission.state.insert(key.into(), value.clone()),
                None => mission.state.remove(key),
            };
            match serde_json::json!(mission.state).to_string().len() > limits::MISSION_STATE {
                true => Err(Error::new(
                    Code::InvalidInput,
                    format!(
                        "the mission's state would be over the limit of {}",
                        limits::size(limits::MISSION_STATE)
                    ),
                )),
                false => Ok(()),
            }
        };
        self.0.update(name, change).map(drop)
    }
}
