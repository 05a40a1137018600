//! What `subagents` in Pi's settings says of personas, as pi-subagents reads it.

use std::path::{Path, PathBuf};

use crate::config::document::{Member, Node};
use crate::config::fields::same_key;
use crate::config::pi_setup::read_json;
use crate::config::user_folder;

/// A field of a persona, and the file that it stands in.
#[derive(Clone)]
pub(super) struct WrittenField {
    pub file: String,
    pub member: Member,
}

/// The `subagents` object of each of Pi's settings files, the strongest first.
#[derive(Default)]
pub(super) struct PiOverrides(pub Vec<(String, Node)>);

impl PiOverrides {
    pub fn load(roots: &[&Path]) -> Self {
        let mut homes: Vec<PathBuf> = roots.iter().map(|root| root.join(".pi")).collect();
        homes.extend(user_folder());
        let mut sections = Vec::new();
        for home in homes {
            let path = home.join("settings.json");
            if let Some(settings) = read_json(&path)
                && let Some(section) = settings.member("subagents")
            {
                sections.push((path.display().to_string(), section.clone()));
            }
        }
        Self(sections)
    }

    /// The fields under `agentOverrides.NAME`, the strongest first.
    pub fn of(&self, name: &str) -> Vec<WrittenField> {
        let mut fields = Vec::new();
        for (file, section) in &self.0 {
            let entry = section
                .member("agentOverrides")
                .and_then(|all| all.member(name));
            for member in entry.map(Node::members).unwrap_or_default() {
                fields.push(WrittenField {
                    file: file.clone(),
                    member: member.clone(),
                });
            }
        }
        fields
    }

    /// The files whose overrides give the persona `name` extensions. A path among its tools is one too.
    pub fn files_naming_extensions(&self, name: &str) -> impl Iterator<Item = String> {
        let names_extensions = |field: &WrittenField| {
            ["extensions", "subagentOnlyExtensions", "tools"]
                .iter()
                .any(|key| same_key(&field.member.key, key))
        };
        let fields = self.of(name).into_iter().filter(names_extensions);
        fields.map(|field| field.file)
    }

    /// `defaultModel` and `defaultThinking`, as the fields that they stand in for, the strongest first.
    pub fn defaults(&self) -> Vec<WrittenField> {
        let mut fields = Vec::new();
        for (file, section) in &self.0 {
            for (setting, key) in [("defaultModel", "model"), ("defaultThinking", "thinking")] {
                if let Some(node) = section.member(setting) {
                    let member = Member {
                        key: key.into(),
                        line: node.line,
                        node: node.clone(),
                    };
                    fields.push(WrittenField {
                        file: file.clone(),
                        member,
                    });
                }
            }
        }
        fields
    }
}
