//! Finding, naming and reading panes.

use serde_json::json;

use super::tabs;
use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::session::Session;
use crate::views;

/// The pane of a command that need not name one. It falls back on whichever has the user's focus.
pub fn chosen(session: &Session, command: &Command) -> Result<String, Failure> {
    let means_caller = match command.name.as_str() {
        "pane current" => true,
        // To these two, Herdr's `--current` means the focused pane.
        "pane resize" | "pane zoom" => false,
        _ => command.has("--current"),
    };
    let named = command
        .value("--pane")
        .or(command.words.first().map(String::as_str));
    let id = named
        .or(command.caller.as_deref().filter(|_| means_caller))
        .or(session.focused_pane());
    let existing = id.filter(|id| session.panes.contains_key(*id));
    existing
        .map(String::from)
        .ok_or_else(|| Failure::new("pane_not_found", "pane not found"))
}

pub fn list(session: &Session, command: &Command) -> Reply {
    let ids = tabs::selected(session, command)?
        .into_iter()
        .flat_map(|tab| tab.tree.pane_ids());
    let panes = ids
        .map(|id| views::pane(session, &id))
        .collect::<Result<Vec<_>, _>>()?;
    Ok(json!({"type": "pane_list", "panes": panes}))
}

pub fn get(session: &Session, id: &str) -> Reply {
    Ok(json!({"type": "pane_info", "pane": views::pane(session, id)?}))
}

pub fn current(session: &Session, command: &Command) -> Reply {
    Ok(json!({"type": "pane_current", "pane": views::pane(session, &chosen(session, command)?)?}))
}

pub fn process_info(session: &Session, command: &Command) -> Reply {
    let id = chosen(session, command)?;
    let pid = session.terminal(&id)?.leader.pid().as_raw();
    Ok(json!({"type": "pane_process_info", "process_info": {"pane_id": id, "shell_pid": pid}}))
}

pub fn focus(session: &mut Session, id: &str) -> Reply {
    session.focus_pane(id)?;
    get(session, id)
}

pub fn rename(session: &mut Session, command: &Command) -> Reply {
    let label = command.text().trim().to_owned();
    session.pane_mut(command.target())?.label =
        (!label.is_empty() && label != "--clear").then_some(label);
    get(session, command.target())
}

pub fn read(session: &Session, command: &Command) -> Reply {
    let source = command.value("--source").unwrap_or("recent");
    let text = session
        .terminal(command.target())?
        .screen()
        .text(source, command.number("--lines"));
    Ok(json!({"type": "pane_read", "read": {"text": text}}))
}
