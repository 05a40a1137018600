//! The HOME of someone who has used Pi, Git and tmux for a while. Every sandbox has it.
//!
//! Each setting here is common, and changes something that a careless program would rely on.

use super::Sandbox;

/// A sentence in the user's own `~/.pi/agent/AGENTS.md`.
pub const HOME_INSTRUCTION: &str = "Write dates as year, month, day.";
/// The tool that the user's own Pi extension adds.
pub const HOME_EXTENSION_TOOL: &str = "personal_notes";
/// A file name that only the user's global excludes file ignores.
pub const GLOBALLY_IGNORED_FILE: &str = "scratch.swp";
/// Relative to HOME.
pub const TMUX_CONFIG_FILE: &str = ".tmux.conf";

const GIT_CONFIG: &str = "\
[user]
name = Test
email = test@example.com
[init]
defaultBranch = main
[core]
excludesFile = ~/.gitignore_global
[alias]
co = checkout
st = status --short
last = log -1 HEAD
[diff]
noprefix = true
renames = copies
[merge]
conflictStyle = diff3
[status]
showUntrackedFiles = no
branch = true
[pull]
rebase = true
[rebase]
autoStash = true
[branch]
sort = -committerdate
";

/// Undoes the settings above that change what Git prints, so that a test's own look at a repository misses nothing.
pub(super) const DEFAULT_GIT_OUTPUT: [&str; 4] = [
    "status.showUntrackedFiles=normal",
    "status.branch=false",
    "diff.noprefix=false",
    "branch.sort=refname",
];

const TMUX_CONFIG: &str = "\
set -g base-index 1
set -gw pane-base-index 1
set -g renumber-windows on
set -g prefix C-a
set -g mouse on
set -g history-limit 10000
set -gw mode-keys vi
";

impl Sandbox {
    pub(super) fn write_user_configuration(&self) {
        self.write_home(".gitconfig", GIT_CONFIG);
        self.write_home(".gitignore_global", ".DS_Store\n*.swp\n");
        self.write_home(TMUX_CONFIG_FILE, TMUX_CONFIG);
        self.write_home(".pi/agent/AGENTS.md", format!("{HOME_INSTRUCTION}\n"));
        let extension = format!(
            r#"export default function (pi) {{
  pi.registerTool({{
    name: "{HOME_EXTENSION_TOOL}",
    label: "Notes",
    description: "Reads the user's notes.",
    parameters: {{ type: "object", properties: {{}} }},
    execute: async () => ({{ content: [{{ type: "text", text: "No notes." }}], details: {{}} }}),
  }});
}}
"#
        );
        self.write_home(".pi/agent/extensions/notes.js", extension);
    }
}
