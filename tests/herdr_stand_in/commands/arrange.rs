//! Showing and changing where panes sit.

use serde_json::{Value, json};

use super::panes;
use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::launch::Launch;
use crate::layout::{Direction, Tree};
use crate::session::{Session, workspace_of};
use crate::views::{self, without_nulls};

pub fn layout(session: &Session, command: &Command) -> Reply {
    let tab = session.tab_of(&panes::chosen(session, command)?)?;
    Ok(json!({"type": "pane_layout", "layout": views::layout(tab)}))
}

pub fn split(session: &mut Session, command: &Command) -> Reply {
    let target = panes::chosen(session, command)?;
    let tab = session.tab_of(&target)?.id.clone();
    let pane = session
        .start_pane(&tab, Launch::shell(command))
        .map_err(|error| Failure::new("pane_split_failed", error))?;
    let tab = session.tab_mut(&tab)?;
    tab.tree.split(
        &target,
        &pane,
        Direction::of_side(command.required("--direction")),
        ratio(command),
    );
    tab.zoomed = false;
    if command.has("--focus") {
        session.focus_pane(&pane)?;
    }
    panes::get(session, &pane)
}

fn ratio(command: &Command) -> f32 {
    command.number("--ratio").unwrap_or(0.5)
}

pub fn move_pane(session: &mut Session, command: &Command) -> Reply {
    let pane = command.target();
    let source = session
        .tab_of(pane)
        .map_err(|_| Failure::new("pane_not_found", "source pane not found"))?;
    let destination = command
        .value("--tab")
        .map(|id| session.tab(id))
        .transpose()?;
    let refusal = match destination {
        _ if source.zoomed => Some(("zoomed_tab", source)),
        Some(tab) if tab.id == source.id => Some(("same_tab", tab)),
        Some(tab) if tab.zoomed => Some(("zoomed_tab", tab)),
        _ => None,
    };
    let source = source.id.clone();
    if let Some((reason, tab)) = refusal {
        return move_result(
            session,
            pane,
            &source,
            &tab.id,
            json!({"changed": false, "reason": reason}),
        );
    }
    let workspace = command
        .value("--workspace")
        .or(command.value("--tab"))
        .unwrap_or(pane);
    if session.workspace(Some(workspace_of(workspace)))?.id != workspace_of(pane) {
        return Err(Failure::unsupported("moving a pane to another workspace"));
    }

    let tab = match destination.map(|tab| tab.id.clone()) {
        Some(tab) => {
            let target = move_target(session, &tab, command)?;
            session.detach_pane(pane)?;
            let direction = Direction::of_side(command.required("--split"));
            session
                .tab_mut(&tab)?
                .tree
                .split(&target, pane, direction, ratio(command));
            tab
        }
        None => {
            session.detach_pane(pane)?;
            session.add_tab(command.value("--label"), pane)
        }
    };
    // Unlike the other commands, a move takes the focus unless told not to.
    if !command.has("--no-focus") {
        session.focus_pane(pane)?;
    }
    let outcome = json!({
        "changed": true,
        "created_tab": command.has("--new-tab").then(|| views::tab(session, &tab)).transpose()?,
        "closed_tab_id": session.tab(&source).is_err().then_some(&source),
    });
    move_result(session, pane, &source, &tab, outcome)
}

fn move_target(session: &Session, tab: &str, command: &Command) -> Result<String, Failure> {
    let target = command
        .value("--target-pane")
        .unwrap_or(&session.tab(tab)?.focused_pane);
    let problem = match session.tab_of(target) {
        Ok(holder) if holder.id == tab => return Ok(target.to_owned()),
        Ok(_) => format!("is not in tab {tab}"),
        Err(_) => "not found".to_owned(),
    };
    Err(Failure::new(
        "target_pane_not_found",
        format!("target pane {target} {problem}"),
    ))
}

fn move_result(
    session: &Session,
    pane: &str,
    source: &str,
    destination: &str,
    mut result: Value,
) -> Reply {
    let destination = session.tab(destination)?;
    result["pane"] = views::pane(session, pane)?;
    result["previous_pane_id"] = json!(pane);
    result["previous_tab_id"] = json!(source);
    result["previous_workspace_id"] = json!(workspace_of(pane));
    result["source_layout"] = json!(session.tab(source).ok().map(views::layout));
    result["target_layout"] = views::layout(destination);
    result["focused_pane_id"] = json!(destination.focused_pane);
    Ok(json!({"type": "pane_move", "move_result": without_nulls(result)}))
}

pub fn resize(session: &mut Session, command: &Command) -> Reply {
    let pane = panes::chosen(session, command)?;
    let amount = command
        .number::<f32>("--amount")
        .unwrap_or(0.05)
        .abs()
        .min(0.5);
    let tab = session.tab_of_mut(&pane)?;
    let changed = tab
        .tree
        .resize(&pane, command.required("--direction"), amount);
    let resize = json!({
        "changed": changed,
        "reason": (!changed).then_some("unchanged"),
        "pane_id": pane,
        "focused_pane_id": tab.focused_pane,
        "layout": views::layout(tab),
    });
    Ok(json!({"type": "pane_resize", "resize": without_nulls(resize)}))
}

pub fn zoom(session: &mut Session, command: &Command) -> Reply {
    let pane = panes::chosen(session, command)?;
    let focus_changed = session.focused_pane() != Some(&pane);
    session.focus_pane(&pane)?;
    let tab = session.tab_of_mut(&pane)?;
    let refusal = match tab.tree {
        Tree::Pane(_) => Some("single_pane"),
        _ if tab.zoomed && command.has("--on") => Some("already_zoomed"),
        _ if !tab.zoomed && command.has("--off") => Some("already_unzoomed"),
        _ => None,
    };
    if refusal.is_none() {
        tab.zoomed = !tab.zoomed;
    }
    let zoom = json!({
        "changed": refusal.is_none() || focus_changed,
        "zoom_changed": refusal.is_none(),
        "focus_changed": focus_changed,
        "reason": refusal,
        "pane_id": pane,
        "focused_pane_id": tab.focused_pane,
        "zoomed": tab.zoomed,
        "layout": views::layout(tab),
    });
    Ok(json!({"type": "pane_zoom", "zoom": without_nulls(zoom)}))
}
