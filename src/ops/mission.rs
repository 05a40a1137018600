use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::Context;
use crate::model::error::Result;
use crate::model::time::Time;
use crate::model::view::RunSummary;
use crate::store::{Mission, Missions, snapshot};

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

pub fn list(context: &Context) -> Result<MissionList> {
    let (runs, mut list) = (runs_in_missions(context)?, MissionList::default());
    for mission in Missions::of(&context.project).all()? {
        match mission {
            Ok(mission) => list.missions.push(view(mission, &runs)),
            Err(error) => list.damaged.push(error.message),
        }
    }
    Ok(list)
}

pub fn show(context: &Context, name: &str) -> Result<MissionView> {
    Ok(view(
        Missions::of(&context.project).load(name)?,
        &runs_in_missions(context)?,
    ))
}

/// A closed mission takes no new runs. Its live runs finish, and its state stays.
pub fn close(context: &Context, name: &str) -> Result<MissionView> {
    Ok(view(
        Missions::of(&context.project).close(name)?,
        &runs_in_missions(context)?,
    ))
}

fn runs_in_missions(context: &Context) -> Result<Vec<RunSummary>> {
    Ok(context
        .project
        .runs()?
        .filter_map(|run| snapshot::summary(&run).ok())
        .filter(|run| run.mission.is_some())
        .collect())
}

fn view(mission: Mission, runs: &[RunSummary]) -> MissionView {
    MissionView {
        runs: runs
            .iter()
            .filter(|run| run.mission.as_ref() == Some(&mission.name))
            .cloned()
            .collect(),
        status: if mission.closed_at.is_some() {
            "closed"
        } else {
            "open"
        },
        name: mission.name,
        created_at: mission.created_at,
        closed_at: mission.closed_at,
        state: mission.state,
    }
}
