//! Confines what a task's processes can write, with bubblewrap on Linux and Seatbelt on macOS.
//!
//! Everything is read-only to begin with. [`Confinement::prepare`] works out the exceptions for one
//! launch as a [`PathRules`], and the system's [`Mechanism`] turns those into a command line.

mod agent_state;
mod bubblewrap;
mod checkout;
mod leftovers;
mod mechanism;
mod path_rules;
mod seatbelt;
mod user_places;

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use self::agent_state::AgentState;
use self::leftovers::Leftovers;
pub use self::leftovers::{clean_up, restore_checkout};
pub use self::mechanism::{Mechanism, check_available};
use self::path_rules::{PathAccess, PathRules};
use crate::model::attempt::AttemptSpec;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::pane::Server;
use crate::model::runners::BuiltInRunner;
use crate::model::spec::TaskSpec;
use crate::model::text::quoted;
use crate::process::environment::Environment;
use crate::store::{AttemptDir, files};

/// The launch that is to be confined.
pub struct LaunchToConfine<'a> {
    pub dir: &'a AttemptDir,
    pub spec: &'a AttemptSpec,
    /// The caller's environment, which the task has had no say in.
    pub inherited: &'a Environment,
    /// The environment that the program gets.
    pub environment: &'a Environment,
    /// The multiplexer that shows the attempt.
    pub server: &'a Server,
    /// The built-in runner that is started, if one is. A gate or a command gets no agent's state.
    pub runner: Option<&'static BuiltInRunner>,
}

/// The sandbox of one launch. Once its processes are gone, drop it and call [`restore_checkout`].
pub struct Confinement {
    mechanism: Mechanism,
    /// The mechanism's arguments, up to the program that it is to run.
    args: Vec<OsString>,
    temp_folder: PathBuf,
    /// Keeps other attempts from removing the empty folders that this one has made read-only.
    _placeholder_locks: Vec<File>,
}

impl Confinement {
    /// Makes the folders that the sandbox needs. They are on record first, so that [`clean_up`] finds them after a crash.
    pub fn prepare(launch: &LaunchToConfine<'_>) -> Result<Self> {
        let task = &launch.spec.task;
        let mechanism = Mechanism::find(launch.inherited.get("PATH"), task)?;
        let mut leftovers = Leftovers::of(launch.dir, launch.inherited)?;
        let temp_folder = leftovers.private_folder.join("tmp");
        files::create_dir(&temp_folder)?;

        let mut rules = PathRules::default();
        user_places::protect(&mut rules, launch);
        if task.may_write_in_sandbox() {
            let protected = checkout::ProtectedPaths::of(task, launch.inherited)?;
            leftovers.watch(launch.dir, &protected)?;
            rules.set(&task.checkout, PathAccess::Write);
            protected.add_to(&mut rules);
        }
        let placeholder_locks = leftovers.make_placeholders()?;
        for placeholder in &leftovers.placeholders {
            rules.set(placeholder, PathAccess::Read);
        }
        for path in task.sandbox_write_paths() {
            make_writable_path(&path)?;
            rules.set(&path, PathAccess::Write);
        }
        allow_own_records(&mut rules, launch)?;
        rules.set(&temp_folder, PathAccess::Write);

        let state = match launch.runner {
            Some(runner) => AgentState::prepare(runner.state, launch, &temp_folder)?,
            None => AgentState::default(),
        };
        state.add_to(&mut rules);
        let args = match mechanism {
            Mechanism::Bubblewrap(_) => {
                bubblewrap::replace_state(&mut rules, &state, &leftovers.private_folder)?;
                bubblewrap::args(&rules)
            }
            Mechanism::Seatbelt(_) => seatbelt::args(&rules, &state),
        };
        Ok(Self {
            mechanism,
            args,
            temp_folder,
            _placeholder_locks: placeholder_locks,
        })
    }

    /// A command that runs `program` in this sandbox, in `cwd` and with `environment`. Further arguments go to `program`.
    pub fn command(&self, program: &OsStr, cwd: &Path, environment: &Environment) -> Command {
        let mut command = Command::new(self.mechanism.program());
        command.current_dir(cwd).env_clear().args(&self.args);
        // These would load code into the mechanism itself, before anything is confined.
        let mut for_the_loader = Vec::new();
        for (name, value) in environment.iter() {
            let bytes = name.as_encoded_bytes();
            if bytes.starts_with(b"LD_") || bytes.starts_with(b"DYLD_") {
                for_the_loader.push([name.as_os_str(), value].join(OsStr::new("=")));
            } else {
                command.env(name, value);
            }
        }
        if !for_the_loader.is_empty() {
            command.arg("/usr/bin/env").args(for_the_loader);
        }
        for name in ["TMPDIR", "TMP", "TEMP", "CLAUDE_CODE_TMPDIR"] {
            command.env(name, &self.temp_folder);
        }
        command.arg(program);
        command
    }
}

/// Fails if a sandbox would not confine `task`, because its checkout holds the user's whole home folder.
pub fn check_confines(task: &TaskSpec) -> Result<()> {
    let home = std::env::home_dir().and_then(|home| home.canonicalize().ok());
    if !task.may_write_in_sandbox() || !home.is_some_and(|home| home.starts_with(&task.checkout)) {
        return Ok(());
    }
    let message = format!(
        "task {} would write in {}, which holds all your settings, so no sandbox can confine it",
        quoted(&task.name),
        task.checkout.display()
    );
    Err(Error::new(Code::Forbidden, message).hint("give it a worktree, or another \"cwd\""))
}

/// Makes a path of `sandboxWrite` a folder if it is missing.
fn make_writable_path(path: &Path) -> Result<()> {
    // The path had no links in it when the task was accepted. A writer could have pointed one anywhere.
    if let Some(link) = path.ancestors().find(|it| it.is_symlink()) {
        let message = format!(
            "{}, which sandboxWrite names, has become a symbolic link",
            link.display()
        );
        return Err(Error::new(Code::Forbidden, message));
    }
    if !path.exists() {
        std::fs::create_dir_all(path).at("create", path)?;
    }
    Ok(())
}

/// The attempt's folder says what runs next and how the attempt ended, so only its mailboxes are opened up.
fn allow_own_records(rules: &mut PathRules, launch: &LaunchToConfine<'_>) -> Result<()> {
    let dir = launch.dir;
    rules.set(dir.path(), PathAccess::Read);
    for folder in dir.folders_written_by_child() {
        files::create_dir(&folder)?;
        rules.set(&folder, PathAccess::Write);
    }
    if launch.runner.is_some_and(|it| it.state.writes_session) {
        files::create_new(&dir.session_path())?;
        rules.set(&dir.session_path(), PathAccess::Write);
    }
    Ok(())
}
