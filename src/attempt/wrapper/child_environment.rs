//! What a child learns of its attempt: its environment, and its port.

use itertools::Itertools;

use crate::attempt::handshake::Welcome;
use crate::model::attempt::AttemptSpec;
use crate::model::error::{Code, Error, Result};
use crate::model::vars;
use crate::process::environment::Environment;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};
use crate::workspace::environment::drop_git_locations;

/// The caller's environment, as far as it holds for this attempt, and marked as the attempt's.
pub fn inherited(caller: Environment, spec: &AttemptSpec) -> Environment {
    let mut environment = caller;
    if spec.task.worktree.is_some() {
        drop_git_locations(&mut environment);
    }
    let lineage = environment.lineage().iter().chain([&spec.id]).join(":");
    environment.set(vars::LINEAGE, lineage);
    environment
}

/// What the child, its gate and its worktree's set-up get. The task's `env` beats what is
/// inherited, and ours beat both.
pub fn for_child(
    inherited: &Environment,
    dir: &AttemptDir,
    spec: &AttemptSpec,
    welcome: &Welcome,
    port: Option<u16>,
) -> Environment {
    let mut environment = inherited.clone();
    environment.set("PWD", &spec.task.cwd);
    for (name, value) in &spec.task.env {
        environment.set(name, value);
    }
    environment.set(
        vars::LINEAGE,
        inherited.get(vars::LINEAGE).unwrap_or_default(),
    );
    environment.set(vars::BIN, &welcome.program);
    environment.set(vars::RUN_ID, spec.run_id.as_str());
    environment.set(vars::ATTEMPT, spec.number.to_string());
    environment.set(vars::ATTEMPT_DIR, dir.path());
    environment.set(vars::PROJECT, &spec.project);
    environment.set(vars::TASK, spec.task.name.replace('\0', ""));
    environment.set(vars::SLOT, spec.slot.unwrap_or(0).to_string());
    if let Some(port) = port {
        environment.set(vars::PORT, port.to_string());
    }
    if let Some(ended) = &spec.previous {
        environment.set(vars::PREVIOUS, ended.replace('\0', ""));
    }
    environment
}

/// `spec` with the child's whole environment as its task's `env`, so that a runner finds the user's
/// settings where the agent will. It may hold secrets, and must not be saved.
pub fn spec_with_whole_env(spec: &AttemptSpec, environment: &Environment) -> AttemptSpec {
    let mut spec = spec.clone();
    for (name, value) in environment.iter() {
        if let Some(name) = name.to_str()
            && let Some(value) = value.to_str()
        {
            spec.task.env.insert(name.into(), value.into());
        }
    }
    spec
}

/// Puts `port` wherever the task's author wrote `{{task.port}}`, in `spec` and in the attempt's files.
pub fn fill_port(dir: &AttemptDir, spec: &mut AttemptSpec, port: Option<u16>) -> Result<()> {
    let without_port = spec.task_without_port.as_deref().unwrap_or(&spec.task);
    let Some(marker) = without_port.port_marker.clone() else {
        return Ok(());
    };
    let Some(port) = port.map(|port| port.to_string()) else {
        return Err(Error::new(
            Code::Io,
            "it uses {{task.port}}, and no ten ports in a row are free",
        ));
    };
    let without_port = without_port.clone();
    spec.task = without_port.clone();
    spec.task_without_port = Some(Box::new(without_port));
    for text in spec.task.port_texts_mut() {
        *text = text.replace(&marker, &port);
    }
    for path in [dir.prompt_path(), dir.system_prompt_path()] {
        if let Some(text) = files::read_text(&path)? {
            files::write(
                &path,
                text.replace(&marker, &port).as_bytes(),
                Durability::Synced,
            )?;
        }
    }
    files::write_json(&dir.spec_path(), spec, Durability::Synced)
}
