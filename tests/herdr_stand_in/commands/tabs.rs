//! `tab …`, and `layout.apply`, which opens a tab.

use serde::Deserialize;
use serde_json::json;

use super::ok;
use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::launch::Launch;
use crate::session::{Session, Tab};
use crate::views;

#[derive(Deserialize)]
pub struct LayoutRequest {
    workspace_id: Option<String>,
    tab_id: Option<String>,
    tab_label: Option<String>,
    #[serde(default)]
    focus: bool,
    root: LayoutNode,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum LayoutNode {
    Pane(Launch),
    Split {},
}

pub fn apply_layout(session: &mut Session, request: LayoutRequest) -> Reply {
    let (LayoutNode::Pane(launch), None) = (request.root, request.tab_id) else {
        return Err(Failure::unsupported("layout.apply with splits or a tab_id"));
    };
    let workspace = session
        .workspace(request.workspace_id.as_deref())?
        .id
        .clone();
    if launch.command.as_ref().is_some_and(Vec::is_empty) {
        return Err(Failure::new(
            "invalid_layout",
            "pane command must not be empty",
        ));
    }
    let argv = launch.command.clone();
    let (tab, id) = session
        .start_tab(&workspace, request.tab_label.as_deref(), launch)
        .map_err(|error| Failure::new("layout_apply_failed", error))?;
    if request.focus {
        session.focus_tab(&tab)?;
    }
    let pane = &session.panes[&id];
    let root = json!({"type": "pane", "pane_id": id, "label": pane.label, "cwd": pane.cwd, "command": argv});
    let layout = json!({
        "workspace_id": workspace,
        "tab_id": tab,
        "zoomed": false,
        "focused_pane_id": id,
        "root": views::without_nulls(root),
    });
    Ok(json!({"type": "layout_apply", "layout": layout}))
}

pub fn create(session: &mut Session, command: &Command) -> Reply {
    let workspace = session.workspace(command.value("--workspace"))?.id.clone();
    let (tab, pane) = session
        .start_tab(&workspace, command.value("--label"), Launch::shell(command))
        .map_err(|error| Failure::new("tab_create_failed", error))?;
    if command.has("--focus") {
        session.focus_tab(&tab)?;
    }
    let tab = views::tab(session, &tab)?;
    let pane = views::pane(session, &pane)?;
    Ok(json!({"type": "tab_created", "tab": tab, "root_pane": pane}))
}

pub fn get(session: &Session, id: &str) -> Reply {
    Ok(json!({"type": "tab_info", "tab": views::tab(session, id)?}))
}

/// The tabs that `--workspace` selects.
pub fn selected<'a>(session: &'a Session, command: &Command) -> Result<Vec<&'a Tab>, Failure> {
    let workspace = command.value("--workspace");
    if workspace.is_some() {
        session.workspace(workspace)?;
    }
    Ok(session.tabs_in(workspace))
}

pub fn list(session: &Session, command: &Command) -> Reply {
    let tabs = selected(session, command)?
        .into_iter()
        .map(|tab| views::tab(session, &tab.id));
    Ok(json!({"type": "tab_list", "tabs": tabs.collect::<Result<Vec<_>, _>>()?}))
}

pub fn focus(session: &mut Session, id: &str) -> Reply {
    session.focus_tab(id)?;
    get(session, id)
}

pub fn rename(session: &mut Session, command: &Command) -> Reply {
    session.tab_mut(command.target())?.label = Some(command.text());
    get(session, command.target())
}

pub fn close(session: &mut Session, id: &str) -> Reply {
    for pane in session.tab(id)?.tree.pane_ids() {
        session.close_pane(&pane)?;
    }
    ok()
}
