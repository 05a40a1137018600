//! The sandbox on macOS: a Seatbelt profile, in which the last rule that matches decides.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::agent_state::AgentState;
use super::path_rules::{PathAccess, PathRules};

/// All but writing is allowed, except the ways to have a program started outside the sandbox.
const BASE_PROFILE: &str = r#"(version 1)
(allow default)
(deny file-write*)
(allow file-write-data (literal "/dev/null" "/dev/zero" "/dev/tty" "/dev/ptmx" "/dev/dtracehelper"))
(allow file-write-data (subpath "/dev/fd"))
(allow file-write* (regex #"^/dev/ttys[0-9]+$"))
(deny appleevent-send lsopen job-creation user-preference-write)
(deny signal)
(allow signal (target same-sandbox))
"#;

/// A profile, and the paths that it refers to. They are parameters, so that no name is ever read as a rule.
struct Profile {
    text: String,
    definitions: Vec<OsString>,
}

impl Profile {
    /// Defines a parameter for `path`, and returns the expression that stands for it.
    fn parameter(&mut self, path: &Path) -> String {
        let name = format!("PATH_{}", self.definitions.len());
        let definition = [OsStr::new(&name), path.as_os_str()].join(OsStr::new("="));
        self.definitions.push(definition);
        format!("(param \"{name}\")")
    }

    fn add(&mut self, rule: &str) {
        self.text.push_str(rule);
        self.text.push('\n');
    }
}

/// The arguments for `sandbox-exec`, up to the program that it is to run.
pub fn args(rules: &PathRules, state: &AgentState) -> Vec<OsString> {
    let profile = profile(rules, state);
    let mut args = vec!["-p".into(), profile.text.into()];
    for definition in profile.definitions {
        args.extend(["-D".into(), definition]);
    }
    args.push("--".into());
    args
}

fn profile(rules: &PathRules, state: &AgentState) -> Profile {
    let mut profile = Profile {
        text: BASE_PROFILE.into(),
        definitions: Vec::new(),
    };
    for (path, access) in rules.in_order() {
        let path = profile.parameter(&path);
        match access {
            PathAccess::Write => {
                profile.add(&format!("(allow file-write* (subpath {path}))"));
                // As with a mount, the path itself stays where it is.
                profile.add(&format!("(deny file-write-unlink (literal {path}))"));
            }
            PathAccess::Read | PathAccess::ReplacedBy(_) => {
                profile.add(&format!("(deny file-write* (subpath {path}))"));
            }
            PathAccess::Hidden => {
                profile.add(&format!("(deny file-write* (subpath {path}))"));
                profile.add(&format!(
                    "(deny network-outbound (remote unix-socket (subpath {path})))"
                ));
            }
        }
    }
    // Nothing can stand in for a folder here, so the scratch entries are the real ones.
    for folder in &state.folders {
        for name in folder.layout.scratch {
            let (filter, name) = match name.strip_suffix('*') {
                Some(start) => ("prefix", start),
                None => ("subpath", *name),
            };
            let path = profile.parameter(&folder.path.join(name));
            profile.add(&format!("(allow file-write* ({filter} {path}))"));
        }
    }
    profile
}

#[cfg(test)]
mod tests {
    use super::super::agent_state::FoundFolder;
    use super::*;
    use crate::model::runners::state::CODEX;

    #[test]
    fn a_deeper_rule_comes_later_and_a_path_is_never_part_of_the_text() {
        let rules = PathRules::sample(&[
            ("/w\"ork)/.git", PathAccess::Read),
            ("/w\"ork)", PathAccess::Write),
            ("/x/tmux", PathAccess::Hidden),
        ]);
        let profile = profile(&rules, &AgentState::default());
        let added: Vec<&str> = profile.text[BASE_PROFILE.len()..].lines().collect();
        assert_eq!(
            added,
            [
                r#"(allow file-write* (subpath (param "PATH_0")))"#,
                r#"(deny file-write-unlink (literal (param "PATH_0")))"#,
                r#"(deny file-write* (subpath (param "PATH_1")))"#,
                r#"(deny file-write* (subpath (param "PATH_2")))"#,
                r#"(deny network-outbound (remote unix-socket (subpath (param "PATH_2"))))"#,
            ]
        );
        assert_eq!(
            profile.definitions,
            ["PATH_0=/w\"ork)", "PATH_1=/w\"ork)/.git", "PATH_2=/x/tmux"]
        );
    }

    #[test]
    fn an_agent_may_write_its_scratch_entries_and_not_their_folder() {
        let state = AgentState {
            folders: vec![FoundFolder {
                path: "/codex".into(),
                layout: &CODEX.folders[0],
            }],
            ..AgentState::default()
        };
        let profile = profile(&PathRules::default(), &state);
        let defines = |end: &str| {
            let mut definitions = profile.definitions.iter();
            definitions.position(|it| it.to_string_lossy().ends_with(end))
        };
        let databases = defines("=/codex/state_").unwrap();
        let rule = format!("(allow file-write* (prefix (param \"PATH_{databases}\")))");
        assert!(profile.text.contains(&rule));
        assert_eq!(defines("=/codex"), None);
    }
}
