//! Lists, shows and closes missions.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::Context;
use crate::model::error::Result;
use crate::model::time::Time;
use crate::model::view::RunSummary;
use crate::store::{Mission, Missions, snapshot};

/// A mission with its runs, as users and programs see it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MissionView {
    pub name: String,
    /// `open` or `closed`.
    pub status: &'static str,
    pub created_at: Time,
    pub closed_at: Option<Time>,
    pub state: BTreeMap<String, Value>,
    /// Newest first.
    pub runs: Vec<RunSummary>,
}

#[derive(Debug, Default, Serialize)]
pub struct MissionList {
    pub missions: Vec<MissionView>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<String>,
}

/// All missions. One that cannot be read is listed as damaged, and hides no other.
pub fn list(context: &Context) -> Result<MissionList> {
    let runs = runs_in_missions(context)?;
    let mut list = MissionList::default();
    for mission in Missions::of(&context.project).all()? {
        match mission {
            Ok(mission) => list.missions.push(view(mission, &runs)),
            Err(error) => list.damaged.push(error.message),
        }
    }
    Ok(list)
}

pub fn show(context: &Context, name: &str) -> Result<MissionView> {
    let mission = Missions::of(&context.project).load(name)?;
    let runs = runs_in_missions(context)?;
    Ok(view(mission, &runs))
}

/// A closed mission takes no new runs. Its live runs finish, and its state stays.
pub fn close(context: &Context, name: &str) -> Result<MissionView> {
    let mission = Missions::of(&context.project).close(name)?;
    let runs = runs_in_missions(context)?;
    Ok(view(mission, &runs))
}

fn runs_in_missions(context: &Context) -> Result<Vec<RunSummary>> {
    let runs = context.project.runs()?;
    let summaries = runs.filter_map(|run| snapshot::summary(&run).ok());
    Ok(summaries.filter(|run| run.mission.is_some()).collect())
}

fn view(mission: Mission, runs: &[RunSummary]) -> MissionView {
    let is_its_own = |run: &&RunSummary| run.mission.as_ref() == Some(&mission.name);
    let status = match mission.closed_at {
        Some(_) => "closed",
        None => "open",
    };
    MissionView {
        runs: runs.iter().filter(is_its_own).cloned().collect(),
        status,
        name: mission.name,
        created_at: mission.created_at,
        closed_at: mission.closed_at,
        state: mission.state,
    }
}
