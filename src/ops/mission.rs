//! Lists, shows and changes missions.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::Context;
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::limits;
use crate::model::mission::{Mission, MissionDecision, MissionReceipt};
use crate::model::run::RunStatus;
use crate::model::time::{Time, now};
use crate::model::usage::{Budget, Usage};
use crate::model::view::RunSummary;
use crate::store::{Missions, Project, RunDir, snapshot};

/// A mission with its runs, as users and programs see it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct MissionView {
    pub name: String,
    /// `open` or `closed`.
    pub status: &'static str,
    pub created_at: Time,
    pub closed_at: Option<Time>,
    pub objective: Option<String>,
    pub budget: Budget,
    pub usage: Option<Usage>,
    pub budget_left: Budget,
    pub decisions: Vec<MissionDecision>,
    pub receipts: Vec<MissionReceipt>,
    pub next: Option<OpenItem>,
    pub state: BTreeMap<String, Value>,
    /// Newest first.
    pub runs: Vec<RunSummary>,
}

/// What to see to next: the oldest open decision, or else the newest run if that has not completed.
#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum OpenItem {
    Decision { number: usize, question: String },
    Run { id: Id, status: RunStatus },
}

#[derive(Debug, Default, Serialize)]
pub struct MissionList {
    pub missions: Vec<MissionView>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<String>,
}

/// What `mission set` changes. Whatever is `None` stays.
pub struct MissionChange {
    pub objective: Option<String>,
    /// Removes both bounds, before those of `budget` are set.
    pub drops_budget: bool,
    pub budget: Budget,
}

/// A run that belongs to some mission.
type MissionRun = (RunDir, RunSummary);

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
    Ok(view(mission, &runs_in_missions(context)?))
}

/// Begins the mission if there is none of that name.
pub fn set(context: &Context, name: &str, change: &MissionChange) -> Result<MissionView> {
    let runs = runs_in_missions(context)?;
    let mission = Missions::of(&context.project).create_or_update(name, |mission| {
        if let Some(objective) = &change.objective {
            mission.set_objective(objective)?;
        }
        if change.drops_budget {
            mission.budget = Budget::default();
        }
        mission.budget.cost = change.budget.cost.or(mission.budget.cost);
        mission.budget.tokens = change.budget.tokens.or(mission.budget.tokens);
        count_unrecorded_runs(mission, &runs);
        Ok(())
    })?;
    Ok(view(mission, &runs))
}

/// See [`Mission::decide`].
pub fn decide(
    context: &Context,
    name: &str,
    question: &str,
    answer: Option<&str>,
) -> Result<MissionView> {
    Missions::of(&context.project).update(name, |mission| mission.decide(question, answer))?;
    show(context, name)
}

pub fn add_receipt(project: &Project, name: &str, receipt: MissionReceipt) -> Result<()> {
    let size = receipt.url.len() + receipt.title.as_ref().map_or(0, String::len);
    if receipt.url.trim().is_empty() || size > limits::SUMMARY {
        let limit = limits::size(limits::SUMMARY);
        return Err(Error::new(
            Code::Usage,
            format!("a link must be from 1 byte to {limit}"),
        ));
    }
    Missions::of(project).update(name, |mission| {
        mission.add_receipt(receipt);
        Ok(())
    })?;
    Ok(())
}

/// A closed mission takes no new runs. Its live runs finish, and its state stays.
pub fn close(context: &Context, name: &str) -> Result<MissionView> {
    Missions::of(&context.project).update(name, |mission| {
        mission.closed_at.get_or_insert_with(now);
        Ok(())
    })?;
    show(context, name)
}

fn runs_in_missions(context: &Context) -> Result<Vec<MissionRun>> {
    let mut runs = Vec::new();
    for dir in context.project.runs()? {
        if let Ok(summary) = snapshot::summary(&dir)
            && summary.mission.is_some()
        {
            runs.push((dir, summary));
        }
    }
    Ok(runs)
}

/// The runs of earlier releases did not tell their mission what they used.
fn count_unrecorded_runs(mission: &mut Mission, runs: &[MissionRun]) {
    for (dir, run) in runs {
        if run.mission.as_ref() == Some(&mission.name)
            && !mission.spent.contains_key(&run.id)
            && let Some(usage) = dir.total_usage()
        {
            mission.spent.insert(run.id.clone(), usage);
        }
    }
}

fn view(mut mission: Mission, all_runs: &[MissionRun]) -> MissionView {
    count_unrecorded_runs(&mut mission, all_runs);
    let summaries = all_runs.iter().map(|(_, run)| run);
    let runs: Vec<_> = summaries
        .filter(|run| run.mission.as_ref() == Some(&mission.name))
        .cloned()
        .collect();
    let status = match mission.closed_at {
        Some(_) => "closed",
        None => "open",
    };
    MissionView {
        status,
        usage: mission.usage(),
        budget_left: mission.budget_left(),
        next: next_open_item(&mission, &runs),
        runs,
        name: mission.name,
        created_at: mission.created_at,
        closed_at: mission.closed_at,
        objective: mission.objective,
        budget: mission.budget,
        decisions: mission.decisions,
        receipts: mission.receipts,
        state: mission.state,
    }
}

fn next_open_item(mission: &Mission, runs: &[RunSummary]) -> Option<OpenItem> {
    if let Some(open) = mission.decisions.iter().find(|it| it.answer.is_none()) {
        return Some(OpenItem::Decision {
            number: open.number,
            question: open.question.clone(),
        });
    }
    let newest = runs
        .first()
        .filter(|run| run.status != RunStatus::Completed)?;
    Some(OpenItem::Run {
        id: newest.id.clone(),
        status: newest.status,
    })
}
