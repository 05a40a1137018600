//! The records of a project's missions.

use super::Project;
use super::record_store::RecordStore;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::mission::Mission;
use crate::model::text::{quoted, shell_word};
use crate::model::usage::Usage;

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

    pub fn find(&self, name: &str) -> Result<Option<Mission>> {
        self.0.find(name)
    }

    /// Fails if the mission's runs have used up its budget.
    pub fn check_has_budget(&self, name: &str) -> Result<()> {
        if !self
            .find(name)?
            .is_some_and(|mission| mission.is_budget_spent())
        {
            return Ok(());
        }
        let message = format!("the budget of the mission {} is spent", quoted(name));
        let hint = format!(
            "`herdr-subagents mission set {}` raises it, with --budget-cost or --budget-tokens",
            shell_word(name)
        );
        Err(Error::new(Code::Usage, message).hint(hint))
    }

    /// Creates the mission unless it exists.
    pub fn open(&self, name: &str) -> Result<()> {
        self.check_takes_runs(name)?;
        self.create_or_update(name, |_| Ok(())).map(drop)
    }

    /// Changes a mission that exists, and returns it. Nothing is saved if `change` fails.
    pub fn update(
        &self,
        name: &str,
        change: impl FnOnce(&mut Mission) -> Result<()>,
    ) -> Result<Mission> {
        self.0.update(name, change)
    }

    /// Saves what a run has used, and returns the mission. It does not wait: `None` if another process holds the lock.
    pub fn try_save_usage(&self, name: &str, run: &Id, usage: Usage) -> Result<Option<Mission>> {
        let Some(_turn) = self.0.try_take_turn()? else {
            return Ok(None);
        };
        let mut mission = self.load(name)?;
        mission.spent.insert(run.clone(), usage);
        self.0.save(name, &mission)?;
        Ok(Some(mission))
    }

    /// Like [`Self::update`], and begins the mission if need be.
    pub fn create_or_update(
        &self,
        name: &str,
        change: impl FnOnce(&mut Mission) -> Result<()>,
    ) -> Result<Mission> {
        self.0.check_name(name)?;
        let _turn = self.0.take_turn()?;
        let mut mission = self.find(name)?.unwrap_or_else(|| Mission::new(name));
        change(&mut mission)?;
        self.0.save(name, &mission)?;
        Ok(mission)
    }
}
