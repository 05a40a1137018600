//! The `machines` of the user's settings, and the names by which a task asks for them.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use super::fields::{At, Names, Reader, fields, value};
use super::settings::LinkPath;
use crate::model::machine::{Connection, LOCAL, Machine};
use crate::model::text::{did_you_mean, quoted};
use crate::mux::SavedMachine;

/// Stands for this machine and all that the settings define.
pub const ANY: &str = "any";

fields! {
    MachineFields {
        ssh: String = "ssh",
        connect: Vec<String> = "connect",
        slots: NonZeroUsize = "slots",
        env: Names = "env",
        files: Vec<LinkPath> = "files",
    }
}

/// Reads one entry of `machines`. It gets `usual_slots` unless it says otherwise.
pub fn define(
    name: &str,
    written: &At<MachineFields>,
    usual_slots: usize,
    reader: &mut Reader,
) -> Option<Machine> {
    let fields = &written.value;
    let connection = connection_of(name, fields).map_err(|fault| {
        let message = format!("the machine {} {fault}", quoted(name));
        reader.problem(written.line, message).hint(
            r#"write "box": {"ssh": "HOST"}, or "box": {"connect": ["docker", "exec", "-i", "NAME"]}"#,
        );
    });
    let files = value(&fields.files).unwrap_or_default();
    Some(Machine {
        name: name.into(),
        connection: Some(connection.ok()?),
        slots: value(&fields.slots).map_or(usual_slots, NonZeroUsize::get),
        env: value(&fields.env).unwrap_or_default().0,
        files: files.into_iter().map(|path| path.0).collect(),
    })
}

fn connection_of(name: &str, fields: &MachineFields) -> Result<Connection, &'static str> {
    if [LOCAL, ANY].contains(&name) {
        return Err("has a name that is taken");
    }
    if name.trim() != name || name.is_empty() || name.contains(',') {
        return Err("has a name that no task could give");
    }
    let is_blank = |word: &String| word.trim().is_empty();
    match (value(&fields.ssh), value(&fields.connect)) {
        (Some(_), Some(_)) => Err("has both \"ssh\" and \"connect\""),
        (Some(host), None) if host.trim().contains(char::is_whitespace) => {
            Err("has more than a host in \"ssh\"; options belong in your ~/.ssh/config")
        }
        (Some(host), None) if !is_blank(&host) => Ok(Connection::Ssh(host.trim().into())),
        (None, Some(argv)) if !argv.first().is_none_or(is_blank) => Ok(Connection::Connect(argv)),
        _ => Err("has neither \"ssh\" nor \"connect\""),
    }
}

/// Why a name stands for no machine.
#[derive(Debug, PartialEq)]
pub struct UnknownMachine {
    pub complaint: String,
    pub hint: String,
}

/// Finds the machines that tasks name.
pub struct MachineFinder<'a> {
    pub defined: &'a BTreeMap<String, Machine>,
    /// The slots of this machine, and of one that Herdr has saved.
    pub usual_slots: usize,
    /// It is called only for a name that is not defined.
    pub saved: &'a dyn Fn() -> &'a [SavedMachine],
}

impl MachineFinder<'_> {
    pub fn find(&self, name: &str) -> Result<Vec<Machine>, UnknownMachine> {
        let local = Machine::local(self.usual_slots);
        match (name, self.defined.get(name)) {
            (LOCAL, _) => Ok(vec![local]),
            (ANY, _) => Ok([&local]
                .into_iter()
                .chain(self.defined.values())
                .cloned()
                .collect()),
            (_, Some(machine)) => Ok(vec![machine.clone()]),
            (_, None) => Ok(vec![self.find_saved(name)?]),
        }
    }

    /// As in Herdr, an id counts before a label.
    fn find_saved(&self, name: &str) -> Result<Machine, UnknownMachine> {
        let saved = (self.saved)();
        let mut found: Vec<_> = saved.iter().filter(|it| it.id == name).collect();
        if found.is_empty() {
            found.extend(saved.iter().filter(|it| it.label.as_deref() == Some(name)));
        }
        let named = quoted(name);
        let (complaint, hint) = match found[..] {
            [machine] if machine.enabled != Some(false) => {
                return Ok(Machine {
                    name: name.into(),
                    connection: Some(Connection::Ssh(machine.target.clone())),
                    ..Machine::local(self.usual_slots)
                });
            }
            [machine] => (
                format!("names the machine {named}, which is disabled in Herdr"),
                format!("run `herdr machine enable {}`", machine.id),
            ),
            [] => {
                let labels = saved.iter().filter_map(|it| it.label.as_deref());
                let known = self.defined.keys().map(String::as_str).chain(labels);
                let guess = did_you_mean(name, known.chain([LOCAL, ANY]));
                (
                    format!("names the unknown machine {named}"),
                    format!(
                        "{guess}define it under \"machines\" in your own settings, ~/.pi/agent/herdr-subagents.json"
                    ),
                )
            }
            _ => (
                format!("names {named}, the label of several of Herdr's machines"),
                "name one by its id, which `herdr machine list` shows".into(),
            ),
        };
        Err(UnknownMachine { complaint, hint })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::config::document::Node;
    use crate::config::fields::FromNode;

    fn defined(name: &str, fields: serde_json::Value) -> Result<Machine, String> {
        let mut reader = Reader::strict("settings");
        let written = At::read(&Node::from_json(&fields, 1), name, &mut reader).unwrap();
        let machine = define(name, &written, 16, &mut reader);
        reader.check().map_err(|error| error.message)?;
        Ok(machine.unwrap())
    }

    #[test]
    fn a_machine_needs_one_way_to_reach_it_and_a_name_of_its_own() {
        assert_eq!(
            defined("box", json!({ "ssh": "me@box" })).unwrap().slots,
            16
        );
        for (name, fields, words) in [
            ("box", json!({}), "neither"),
            ("box", json!({ "connect": [] }), "neither"),
            ("box", json!({ "ssh": "a", "connect": ["b"] }), "both"),
            ("box", json!({ "ssh": "-p 22 box" }), "more than a host"),
            (
                "box",
                json!({ "ssh": "a", "files": ["../key"] }),
                "inside the repository",
            ),
            ("any", json!({ "ssh": "a" }), "taken"),
        ] {
            let fault = defined(name, fields).unwrap_err();
            assert!(fault.contains(words), "{fault}");
        }
    }

    #[test]
    fn a_name_is_found_in_the_settings_and_then_among_herdrs_machines() {
        let own = defined("box", json!({ "ssh": "mine" })).unwrap();
        let saved: Vec<SavedMachine> = serde_json::from_value(json!([
            { "id": "1", "label": "box", "target": "shadowed" },
            { "id": "2", "label": "gpu", "target": "me@gpu", "enabled": true },
            { "id": "3", "label": "old", "target": "old", "enabled": false },
            { "id": "4", "label": "twin", "target": "first" },
            { "id": "5", "label": "twin", "target": "second" },
        ]))
        .unwrap();
        let finder = MachineFinder {
            defined: &BTreeMap::from([("box".into(), own.clone())]),
            usual_slots: 4,
            saved: &|| &saved,
        };
        let host = |name| finder.find(name).unwrap().remove(0).connection.unwrap();
        assert_eq!(host("box"), Connection::Ssh("mine".into()));
        assert_eq!(host("gpu"), Connection::Ssh("me@gpu".into()));
        assert_eq!(host("5"), Connection::Ssh("second".into()));
        assert_eq!(finder.find(ANY).unwrap(), [Machine::local(4), own]);
        for (name, words) in [
            ("old", "disabled"),
            ("twin", "several"),
            ("gpus", "unknown"),
        ] {
            assert!(finder.find(name).unwrap_err().complaint.contains(words));
        }
    }
}
