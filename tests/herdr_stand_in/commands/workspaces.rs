//! `workspace …`

use std::path::Path;

use serde_json::json;

use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::launch::Launch;
use crate::session::{Session, Workspace, id_digits};
use crate::views;

pub fn create(session: &mut Session, command: &Command) -> Reply {
    let launch = Launch::shell(command);
    let folder = Path::new(&launch.directory())
        .file_name()
        .unwrap_or_default()
        .display()
        .to_string();
    let label = command.value("--label").map_or(folder, String::from);
    session.workspaces_opened += 1;
    let id = format!("w{}", id_digits(session.workspaces_opened));
    session.workspaces.push(Workspace {
        id: id.clone(),
        label,
        ..Workspace::default()
    });
    let started = session.start_tab(&id, None, launch);
    session.repair_focus();
    let (tab, pane) = started.map_err(|error| Failure::new("workspace_create_failed", error))?;
    if command.has("--focus") {
        session.focus_tab(&tab)?;
    }
    Ok(json!({
        "type": "workspace_created",
        "workspace": views::workspace(session, &id)?,
        "tab": views::tab(session, &tab)?,
        "root_pane": views::pane(session, &pane)?,
    }))
}

pub fn focus(session: &mut Session, id: &str) -> Reply {
    let tab = session.workspace(Some(id))?.active_tab.clone();
    session.focus_tab(&tab)?;
    Ok(json!({"type": "workspace_info", "workspace": views::workspace(session, id)?}))
}
