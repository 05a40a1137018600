//! What a Claude Code child may do without asking.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::model::attempt::AttemptSpec;
use crate::model::spec::{Access, TaskSpec};
use crate::runner::user_args::UserArgs;
use crate::store::{Project, files};

const MODE_OPTION: &str = "--permission-mode";
const BYPASS_FLAG: &str = "--dangerously-skip-permissions";
const GATEWAY_VARIABLE: &str = "ANTHROPIC_BASE_URL";
/// The modes in which nothing is written unless a person or one of the user's rules allows it.
const MODES_THAT_ASK: [&str; 4] = ["default", "manual", "dontAsk", "plan"];

/// The permissions of one launch.
pub struct LaunchPermissions {
    /// `None` leaves the mode to the user's arguments, or to Claude Code's own default.
    pub mode: Option<&'static str>,
    /// To be merged into the launch's settings.
    pub settings: Value,
    /// True if the user's or the project's settings turn every hook off.
    pub are_hooks_disabled: bool,
}

/// Decides the permissions, and removes from `args` what a reader must not get. `given_settings` are
/// those that the user's arguments name.
pub fn decide(
    spec: &AttemptSpec,
    args: &mut UserArgs,
    given_settings: &Value,
) -> LaunchPermissions {
    let saved = SavedMode::read(&spec.task, given_settings);
    let mut settings = json!({});
    let mut allowed = vec![rule_to_read_results(&spec.project)];
    if spec.task.access == Access::Read {
        args.take_if(&[MODE_OPTION], |mode| !MODES_THAT_ASK.contains(&mode));
        args.remove_flags(&[BYPASS_FLAG]);
        // The user's sandbox would let any command write in the checkout.
        settings["sandbox"] = json!({ "autoAllowBashIfSandboxed": false });
    }
    let mode = if args.find(&[MODE_OPTION, BYPASS_FLAG]).is_some() {
        None
    } else if spec.task.access == Access::Read {
        Some(saved.for_reader())
    } else {
        // Where the model or the account has no auto mode, Claude Code would ask before every edit.
        allowed.push("Edit(./**)".into());
        // `--add-dir` would do the same, but opens a dialog about trust.
        for path in spec.task.sandbox_write_paths() {
            let pattern = absolute_pattern(&path);
            allowed.extend([format!("Edit({pattern})"), format!("Edit({pattern}/**)")]);
        }
        saved.for_writer()
    };
    settings["permissions"] = json!({ "allow": allowed });
    LaunchPermissions {
        mode,
        settings,
        are_hooks_disabled: saved.are_hooks_disabled,
    }
}

/// Results lie in the project's records, which are outside a worktree or a sub-folder.
fn rule_to_read_results(project: &Path) -> String {
    let runs = Project::at(project.to_owned()).runs_folder();
    format!("Read({}/**)", absolute_pattern(&runs))
}

/// A rule holds a pattern, in which some characters do not stand for themselves, and one slash means the project.
fn absolute_pattern(path: &Path) -> String {
    let pattern = path.to_string_lossy().replace(['[', ']', '\\', '?'], "*");
    format!("/{pattern}")
}

/// What the user's settings say of the permission mode and of hooks.
#[derive(Default)]
struct SavedMode {
    name: Option<String>,
    is_auto_disabled: bool,
    /// True if requests go to some address other than Anthropic's.
    uses_gateway: bool,
    are_hooks_disabled: bool,
}

impl SavedMode {
    fn read(task: &TaskSpec, given_settings: &Value) -> Self {
        let mut saved = Self {
            uses_gateway: variable(task, GATEWAY_VARIABLE).is_some(),
            ..Self::default()
        };
        if let Some(folder) = config_folder(task) {
            saved.apply(&read_settings(&folder.join("settings.json")));
        }
        let mut folders = vec![&task.checkout, &task.cwd];
        if let Some(worktree) = &task.worktree {
            folders.insert(0, &worktree.repository);
        }
        for name in [".claude/settings.json", ".claude/settings.local.json"] {
            for folder in &folders {
                let settings = read_settings(&folder.join(name));
                // A repository cannot choose auto mode for the user.
                if settings["permissions"]["defaultMode"] != "auto" {
                    saved.apply(&settings);
                }
            }
        }
        saved.apply(given_settings);
        saved
    }

    /// Takes in settings that rank above all those before.
    fn apply(&mut self, settings: &Value) {
        let permissions = &settings["permissions"];
        if let Some(name) = permissions["defaultMode"].as_str() {
            self.name = Some(name.to_owned());
        }
        if settings["disableAutoMode"] == "disable" || permissions["disableAutoMode"] == "disable" {
            self.is_auto_disabled = true;
        }
        if let Some(are_disabled) = settings["disableAllHooks"].as_bool() {
            self.are_hooks_disabled = are_disabled;
        }
        if settings["env"][GATEWAY_VARIABLE].is_string() {
            self.uses_gateway = true;
        }
    }

    fn for_reader(&self) -> &'static str {
        match self.name.as_deref() {
            Some("dontAsk") => "dontAsk",
            _ => "default",
        }
    }

    fn for_writer(&self) -> Option<&'static str> {
        match self.name.as_deref() {
            _ if self.is_auto_disabled => Some("acceptEdits"),
            // A gateway may not pass on auto mode's checks, and Claude Code then stops at a dialog.
            None if self.uses_gateway => Some("acceptEdits"),
            // Claude Code's own default is auto mode, for those who have it.
            None => None,
            Some("auto") => Some("auto"),
            Some(_) => Some("acceptEdits"),
        }
    }
}

/// The folder of the user's own settings.
fn config_folder(task: &TaskSpec) -> Option<PathBuf> {
    match variable(task, "CLAUDE_CONFIG_DIR") {
        Some(folder) => Some(folder.into()),
        None => Some(Path::new(&variable(task, "HOME")?).join(".claude")),
    }
}

/// A variable as the agent will see it, unless it is empty. In a wrapper, the task's `env` is the
/// child's whole environment, and this process's own is that of the multiplexer.
fn variable(task: &TaskSpec, name: &str) -> Option<String> {
    let is_whole = task.env.contains_key("HOME");
    let value = match task.env.get(name) {
        Some(value) => value.clone(),
        None if is_whole => return None,
        None => std::env::var(name).ok()?,
    };
    (!value.is_empty()).then_some(value)
}

/// A file that cannot be read sets nothing. Claude Code tells the user of it.
fn read_settings(path: &Path) -> Value {
    files::read_json(path).ok().flatten().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::RunnerSpec;
    use crate::runner::samples::attempt_spec;

    /// The mode that we choose and the arguments that remain, for a user with these `permissions`.
    fn launch(access: Access, permissions: Value, args: &[&str]) -> (Option<&'static str>, usize) {
        let home = tempfile::tempdir().unwrap();
        std::fs::create_dir(home.path().join(".claude")).unwrap();
        let settings = json!({ "permissions": permissions }).to_string();
        std::fs::write(home.path().join(".claude/settings.json"), settings).unwrap();
        let mut spec = attempt_spec(RunnerSpec::Claude { args: Vec::new() });
        spec.task.access = access;
        let home = home.path().display().to_string();
        spec.task.env.insert("HOME".into(), home);
        let args: Vec<_> = args.iter().map(|arg| (*arg).to_owned()).collect();
        let mut args = UserArgs::new(&args);
        let mode = decide(&spec, &mut args, &json!({})).mode;
        (mode, args.into_vec().len())
    }

    #[test]
    fn a_writer_keeps_auto_mode_and_otherwise_may_edit() {
        let writer = |permissions| launch(Access::Write, permissions, &[]).0;
        assert_eq!(writer(json!({})), None);
        assert_eq!(writer(json!({ "defaultMode": "auto" })), Some("auto"));
        for other in ["default", "plan", "bypassPermissions"] {
            assert_eq!(writer(json!({ "defaultMode": other })), Some("acceptEdits"));
        }
        let disabled = json!({ "disableAutoMode": "disable" });
        assert_eq!(writer(disabled), Some("acceptEdits"));
        assert_eq!(launch(Access::Write, json!({}), &[BYPASS_FLAG]), (None, 1));
    }

    #[test]
    fn a_reader_never_gets_a_mode_that_writes_unasked() {
        let asks = (Some("default"), 0);
        for mode in ["auto", "acceptEdits", "bypassPermissions"] {
            assert_eq!(
                launch(Access::Read, json!({ "defaultMode": mode }), &[]),
                asks
            );
            assert_eq!(launch(Access::Read, json!({}), &[MODE_OPTION, mode]), asks);
        }
        assert_eq!(launch(Access::Read, json!({}), &[BYPASS_FLAG]), asks);
        let own_choice = launch(Access::Read, json!({}), &[MODE_OPTION, "dontAsk"]);
        assert_eq!(own_choice, (None, 2));
    }
}
