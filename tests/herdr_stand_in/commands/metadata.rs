//! `pane report-metadata`: a pane's title and sidebar tokens.

use super::ok;
use crate::failure::{Failure, Reply};
use crate::grammar::Command;
use crate::session::Session;

pub fn report(session: &mut Session, command: &Command) -> Reply {
    let reports = &mut session.pane_mut(command.target())?.reports;
    let set = command
        .values("--token")
        .filter_map(|pair| pair.split_once('='));
    let tokens: Vec<_> = set
        .chain(command.values("--clear-token").map(|name| (name, "")))
        .collect();
    if let Some((name, _)) = tokens.iter().find(|(name, _)| !is_token_name(name)) {
        return Err(Failure::new(
            "invalid_metadata_token",
            format!("invalid metadata token key: {name}"),
        ));
    }
    let changes = [
        ("--title", "--clear-title"),
        ("--display-agent", "--clear-display-agent"),
    ]
    .map(|(set, clear)| (command.value(set).and_then(presentable), command.has(clear)));
    if tokens.is_empty() && changes.iter().all(|(text, clear)| text.is_none() && !clear) {
        return Err(Failure::new(
            "invalid_metadata_request",
            "missing metadata field to set or clear",
        ));
    }
    if !reports
        .metadata_order
        .admit(command.required("--source"), command.number("--seq"))
    {
        return ok();
    }

    for (field, (text, clear)) in [&mut reports.title, &mut reports.display_agent]
        .into_iter()
        .zip(changes)
    {
        if text.is_some() || clear {
            *field = text;
        }
    }
    let before = reports.tokens.clone();
    for (name, value) in tokens {
        match presentable(value) {
            Some(value) => reports.tokens.insert(name.to_owned(), value),
            None => reports.tokens.remove(name),
        };
    }
    reports.token_changes += u64::from(reports.tokens != before);
    ok()
}

fn is_token_name(name: &str) -> bool {
    (1..=32).contains(&name.len())
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Herdr keeps 80 printable characters.
fn presentable(text: &str) -> Option<String> {
    let kept: String = text
        .trim()
        .chars()
        .filter(|letter| !letter.is_control())
        .take(80)
        .collect();
    Some(kept.trim().to_owned()).filter(|kept| !kept.is_empty())
}
