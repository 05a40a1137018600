//! What each command does to the session.

pub mod agents;
mod arrange;
mod input;
mod metadata;
mod notifications;
pub mod panes;
pub mod tabs;
mod workspaces;

use serde_json::json;

use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::session::Session;

pub fn run(session: &mut Session, command: &Command) -> Reply {
    match command.name.as_str() {
        "server live-handoff" => {
            for terminal in session.terminals.values_mut() {
                terminal.renew_id();
            }
            ok()
        }
        "workspace create" => workspaces::create(session, command),
        "workspace focus" => workspaces::focus(session, command.target()),
        "tab create" => tabs::create(session, command),
        "tab get" => tabs::get(session, command.target()),
        "tab list" => tabs::list(session, command),
        "tab focus" => tabs::focus(session, command.target()),
        "tab rename" => tabs::rename(session, command),
        "tab close" => tabs::close(session, command.target()),
        "pane list" => panes::list(session, command),
        "pane get" => panes::get(session, command.target()),
        "pane current" => panes::current(session, command),
        "pane process-info" => panes::process_info(session, command),
        "pane rename" => panes::rename(session, command),
        "pane read" => panes::read(session, command),
        "pane close" => session.close_pane(command.target()).and_then(|()| ok()),
        "pane layout" => arrange::layout(session, command),
        "pane split" => arrange::split(session, command),
        "pane move" => arrange::move_pane(session, command),
        "pane resize" => arrange::resize(session, command),
        "pane zoom" => arrange::zoom(session, command),
        "pane run" => input::run(session, command),
        "pane send-text" => input::send_text(session, command),
        "pane send-keys" => input::send_keys(session, command),
        "pane report-agent" => agents::report(session, command),
        "pane release-agent" => agents::release(session, command),
        "pane report-metadata" => metadata::report(session, command),
        "agent get" => agents::get(session, command.target()),
        "agent list" => agents::list(session),
        "agent focus" => agents::focus(session, command.target()),
        "agent rename" => agents::rename(session, command),
        "notification show" => notifications::show(command),
        other => Err(Failure::unsupported(other)),
    }
}

fn ok() -> Reply {
    Ok(json!({"type": "ok"}))
}
