//! Keeps inherited variables from pointing a worktree's child back at the user's checkout.

use std::path::Path;

use crate::git::LOCATION_VARIABLES;
use crate::model::spec::{TaskSpec, Worktree};
use crate::model::vars;
use crate::process::environment::Environment;

/// A shell keeps these for itself, and they say nothing of where a child should look.
const SHELL_VARIABLES: [&str; 3] = ["PWD", "OLDPWD", "_"];

/// Drops the variables that would send Git to the user's checkout.
pub fn drop_git_locations(environment: &mut Environment) {
    for name in LOCATION_VARIABLES.iter().chain(&["OLDPWD"]) {
        environment.remove(name);
    }
}

/// A warning that names the inherited variables which hold a path in the user's checkout.
pub fn warning(inherited: &Environment, task: &TaskSpec, worktree: &Worktree) -> Option<String> {
    let checkout = worktree.repository.to_str()?;
    // Where the home folder is itself in the checkout, nearly every path is.
    if inherited
        .get("HOME")
        .is_some_and(|home| Path::new(home).starts_with(checkout))
    {
        return None;
    }
    let mut names = Vec::new();
    for (name, value) in inherited.iter() {
        let name = name.to_string_lossy();
        let is_exempt = name.starts_with(vars::PREFIX)
            || SHELL_VARIABLES.contains(&&*name)
            || task.env.contains_key(&*name);
        if !is_exempt && names_a_path_in(&value.to_string_lossy(), checkout) {
            names.push(name);
        }
    }
    (!names.is_empty()).then(|| {
        format!(
            "tasks in worktrees inherit a path in your own checkout through {}, so they and their gates may use your files in place of their own; unset that, or set it in the tasks' \"env\"",
            names.join(", ")
        )
    })
}

/// Whether `value`, which may be a list of paths or of flags, names `folder` or something in it.
fn names_a_path_in(value: &str, folder: &str) -> bool {
    let is_named = value.match_indices(folder).any(|(start, _)| {
        let next = value[start + folder.len()..].chars().next();
        next.is_none_or(|next| "/:;, \"'".contains(next))
    });
    // The user may reach the checkout through a link.
    let is_reached = || {
        let mut paths = value
            .split(':')
            .map(Path::new)
            .filter(|path| path.is_absolute());
        paths.any(|path| {
            path.canonicalize()
                .is_ok_and(|real| real.starts_with(folder))
        })
    };
    is_named || is_reached()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_in_lists_and_flags_but_not_in_a_longer_name() {
        for value in [
            "/src/app",
            "/usr/lib:/src/app/lib",
            "--require /src/app/x.js",
            "-I/src/app -O2",
        ] {
            assert!(names_a_path_in(value, "/src/app"), "{value}");
        }
        for value in ["/src/app2", "/src/app-old/lib", "/src"] {
            assert!(!names_a_path_in(value, "/src/app"), "{value}");
        }
    }
}
