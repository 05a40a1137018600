//! The session in the shapes of Herdr's replies.

use serde_json::{Value, json};

use crate::failure::Reply;
use crate::layout::{AREA, Tree};
use crate::session::{Session, Tab, workspace_of};

/// Herdr leaves out an absent field; it never sends `null`.
pub fn without_nulls(mut object: Value) -> Value {
    object
        .as_object_mut()
        .expect("an object")
        .retain(|_, value| !value.is_null());
    object
}

pub fn pane(session: &Session, id: &str) -> Reply {
    let mut view = shared_by_pane_and_agent(session, id)?;
    let screen = session.terminal(id)?.screen();
    view["label"] = json!(session.panes[id].label);
    view["scroll"] = json!({
        "offset_from_bottom": 0,
        "max_offset_from_bottom": screen.scrollback_rows(),
        "viewport_rows": screen.rows(),
    });
    Ok(without_nulls(view))
}

pub fn agent(session: &Session, pane: &str) -> Reply {
    let mut view = shared_by_pane_and_agent(session, pane)?;
    if let Some(agent) = &session.panes[pane].reports.agent {
        view["name"] = json!(agent.name);
        view["state_change_seq"] = json!(agent.state_change_seq);
    }
    Ok(without_nulls(view))
}

fn shared_by_pane_and_agent(session: &Session, id: &str) -> Reply {
    let terminal = session.terminal(id)?;
    let screen = terminal.screen();
    let pane = &session.panes[id];
    let reports = &pane.reports;
    Ok(json!({
        "pane_id": id,
        "terminal_id": terminal.id,
        "tab_id": session.tab_of(id)?.id,
        "workspace_id": workspace_of(id),
        "focused": session.focused_pane() == Some(id),
        "cwd": pane.cwd,
        "foreground_cwd": pane.cwd,
        "agent": reports.agent.as_ref().map(|agent| &agent.kind),
        "agent_status": reports.status(),
        "title": reports.title,
        "display_agent": reports.display_agent,
        "tokens": (!reports.tokens.is_empty()).then_some(&reports.tokens),
        "terminal_title": screen.title(),
        "terminal_title_stripped": screen.title(),
        "revision": reports.token_changes + screen.title_changes(),
    }))
}

pub fn tab(session: &Session, id: &str) -> Reply {
    let tab = session.tab(id)?;
    let position = session
        .tabs_in(Some(workspace_of(id)))
        .iter()
        .take_while(|each| each.id != id)
        .count()
        + 1;
    let panes = tab.tree.pane_ids();
    Ok(json!({
        "tab_id": id,
        "workspace_id": workspace_of(id),
        "number": tab.number,
        "label": tab.label.clone().unwrap_or(position.to_string()),
        "focused": session.focused_tab().is_some_and(|focused| focused.id == id),
        "pane_count": panes.len(),
        "agent_status": most_urgent_status(session, &panes),
    }))
}

pub fn workspace(session: &Session, id: &str) -> Reply {
    let workspace = session.workspace(Some(id))?;
    let tabs = session.tabs_in(Some(id));
    let panes: Vec<_> = tabs.iter().flat_map(|tab| tab.tree.pane_ids()).collect();
    Ok(json!({
        "workspace_id": id,
        "number": session.workspaces.iter().take_while(|each| each.id != id).count() + 1,
        "label": workspace.label,
        "focused": session.active_workspace.as_deref() == Some(id),
        "pane_count": panes.len(),
        "tab_count": tabs.len(),
        "active_tab_id": workspace.active_tab,
        "agent_status": most_urgent_status(session, &panes),
    }))
}

fn most_urgent_status(session: &Session, panes: &[String]) -> &'static str {
    let is_shown = |status: &&str| {
        panes
            .iter()
            .any(|id| session.panes[id].reports.status() == *status)
    };
    ["blocked", "done", "working", "idle"]
        .into_iter()
        .find(is_shown)
        .unwrap_or("unknown")
}

pub fn layout(tab: &Tab) -> Value {
    let mut panes = Vec::new();
    let mut splits = Vec::new();
    for placed in tab.tree.placed() {
        let path = if placed.path.is_empty() {
            "root"
        } else {
            &placed.path
        };
        match placed.node {
            Tree::Pane(id) => {
                panes.push(
                    json!({"pane_id": id, "focused": *id == tab.focused_pane, "rect": placed.rect}),
                );
            }
            Tree::Split {
                direction, ratio, ..
            } => splits.push(json!({
                "id": format!("split_{}_{}", splits.len(), path),
                "direction": direction,
                // Through text, or 0.3 would widen to 0.30000001192092896.
                "ratio": ratio.to_string().parse::<f64>().ok(),
                "rect": placed.rect,
            })),
        }
    }
    json!({
        "workspace_id": workspace_of(&tab.id),
        "tab_id": tab.id,
        "zoomed": tab.zoomed,
        "area": AREA,
        "focused_pane_id": tab.focused_pane,
        "panes": panes,
        "splits": splits,
    })
}
