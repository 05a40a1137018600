//! `agent …`, and the reports that make a pane an agent.

use serde_json::json;

use super::ok;
use crate::agent::Agent;
use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::session::Session;
use crate::views;

pub fn report(session: &mut Session, command: &Command) -> Reply {
    let pane = command.target();
    let source = command.required("--source");
    let state = command.required("--state");
    let kind = command.required("--agent").trim();
    let is_in_view = session
        .focused_tab()
        .is_some_and(|tab| tab.tree.contains(pane));
    let change_seq = session.state_changes + 1;
    let reports = &mut session.pane_mut(pane)?.reports;
    if !reports.state_order.admit(source, command.number("--seq")) {
        return ok();
    }
    let agent = reports.agent.get_or_insert_default();
    let was_known = agent.kind == kind;
    agent.source = source.to_owned();
    agent.kind = kind.to_owned();
    if agent.state != state {
        agent.finished_unseen = state == "idle" && was_known && !is_in_view;
        agent.state = state.to_owned();
        agent.state_change_seq = change_seq;
        session.state_changes = change_seq;
    }
    ok()
}

pub fn release(session: &mut Session, command: &Command) -> Reply {
    let source = command.required("--source");
    let reports = &mut session.pane_mut(command.target())?.reports;
    let is_owner =
        |agent: &Agent| agent.source == source && agent.kind == command.required("--agent");
    if reports.agent.as_ref().is_some_and(is_owner)
        && reports.state_order.admit(source, command.number("--seq"))
    {
        reports.agent = None;
        session.state_changes += 1;
    }
    ok()
}

/// Each agent with its pane's id, in display order.
fn all(session: &Session) -> impl Iterator<Item = (String, &Agent)> {
    let panes = session
        .tabs_in(None)
        .into_iter()
        .flat_map(|tab| tab.tree.pane_ids());
    panes.filter_map(|id| {
        session.panes[&id]
            .reports
            .agent
            .as_ref()
            .map(|agent| (id, agent))
    })
}

/// The pane of the agent that `target` names, by pane id or by name.
pub fn find(session: &Session, target: &str) -> Result<String, Failure> {
    let found =
        all(session).find(|(pane, agent)| pane == target || agent.name.as_deref() == Some(target));
    let missing = || {
        Failure::new(
            "agent_not_found",
            format!("agent target {target} not found"),
        )
    };
    found.map(|(pane, _)| pane).ok_or_else(missing)
}

pub fn get(session: &Session, target: &str) -> Reply {
    Ok(json!({"type": "agent_info", "agent": views::agent(session, &find(session, target)?)?}))
}

pub fn list(session: &Session) -> Reply {
    let agents = all(session)
        .map(|(pane, _)| views::agent(session, &pane))
        .collect::<Result<Vec<_>, _>>()?;
    Ok(json!({"type": "agent_list", "agents": agents}))
}

pub fn focus(session: &mut Session, target: &str) -> Reply {
    session.focus_pane(&find(session, target)?)?;
    get(session, target)
}

pub fn rename(session: &mut Session, command: &Command) -> Reply {
    let pane = find(session, command.target())?;
    let name = Some(command.text()).filter(|name| name != "--clear");
    if let Some(name) = &name {
        check_name(name)?;
        if let Some(holder) = find(session, name).ok().filter(|holder| *holder != pane) {
            let message =
                format!("agent name {name} is already used; candidates: pane_id={holder}");
            return Err(Failure::new("agent_name_taken", message));
        }
    }
    session
        .pane_mut(&pane)?
        .reports
        .agent
        .as_mut()
        .expect("it was just found")
        .name = name;
    get(session, &pane)
}

fn check_name(name: &str) -> Result<(), Failure> {
    let is_allowed = |letter| matches!(letter, 'a'..='z' | '0'..='9' | '-' | '_');
    if name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.len() <= 32
        && name.chars().all(is_allowed)
    {
        return Ok(());
    }
    Err(Failure::new(
        "invalid_agent_name",
        "agent name must start with a lowercase letter and contain only lowercase letters, digits, \
         '-' or '_' (1-32 characters)",
    ))
}

/// How `agent wait` ends, or nothing while it has to go on.
pub fn wait_outcome(session: &Session, pane: &str, command: &Command) -> Option<Reply> {
    if find(session, pane).is_err() {
        return Some(Err(Failure::new(
            "agent_not_running",
            "agent is no longer running in the target pane",
        )));
    }
    let status = session.panes[pane].reports.status();
    let is_awaited = if command.has("--until") {
        command.values("--until").any(|awaited| awaited == status)
    } else {
        matches!(status, "idle" | "done" | "blocked")
    };
    is_awaited.then(|| get(session, pane))
}
