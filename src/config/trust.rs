//! What a project's own files may have loaded unasked: nothing, unless Pi trusts the project.

use std::path::Path;

use super::persona::AgentOptions;
use super::{path_from, pi_setup, user_folder};

/// Whether Pi trusts `project` for a command that is typed in `cwd`.
pub fn pi_trusts(project: &Path, cwd: &Path) -> bool {
    // Trust is often given to one package of a monorepo.
    let folder = if cwd.starts_with(project) {
        cwd
    } else {
        project
    };
    user_folder().is_some_and(|user| pi_setup::trusts(&user, folder))
}

/// The extensions that a child loads, out of several lists of which the strongest counts.
#[derive(Default)]
pub struct ExtensionChoice {
    /// Each has the extensions to load, and the folder that their paths start from.
    pub lists: Vec<AgentOptions>,
    /// Those that are left out because Pi does not trust the project.
    pub untrusted: Vec<String>,
}

impl ExtensionChoice {
    /// `layers` has the strongest first. An untrusted project's list does not displace the user's,
    /// and counts only for Pi's built-in extensions and the user's own.
    pub fn among(layers: &[AgentOptions], project: &Path, cwd: &Path) -> Self {
        let mut choice = Self::default();
        for layer in layers {
            let Some(names) = &layer.extensions else {
                continue;
            };
            if !layer.is_projects || pi_trusts(project, cwd) {
                choice.lists.push(layer.clone());
                break;
            }
            let (harmless, untrusted): (Vec<_>, Vec<_>) =
                names.iter().cloned().partition(|name| is_users_own(name));
            choice.untrusted.extend(untrusted);
            choice.lists.push(AgentOptions {
                extensions: Some(harmless),
                ..layer.clone()
            });
        }
        choice
    }

    /// What the user should be told, if anything was left out.
    pub fn notice(&self) -> Option<String> {
        if self.untrusted.is_empty() {
            return None;
        }
        Some(format!(
            "Pi does not trust this project, so the extensions that it names are left out: {}; use /trust in Pi to load them",
            self.untrusted.join(", ")
        ))
    }
}

fn is_users_own(name: &str) -> bool {
    if name.starts_with("builtin:") {
        return true;
    }
    let Some(user) = user_folder() else {
        return false;
    };
    let is_relative = !name.starts_with(['/', '~']);
    let path = path_from(&user, name);
    !is_relative && path.starts_with(user.join("extensions")) && !name.contains("..")
}
