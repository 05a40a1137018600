//! Turns an attempt as it was prepared at home into one for this machine. Pure.

use std::path::{Path, PathBuf};

use crate::executor::remote::protocol::{Assignment, input_name};
use crate::model::attempt::AttemptSpec;
use crate::model::id::Id;
use crate::model::spec::{AgentSpec, PinnedModel};
use crate::model::time::Time;

/// What this machine puts in the place of home's folders and settings.
pub struct Surroundings {
    /// The attempt's id here. It differs from the one at home, so that on a machine which is both, neither side takes
    /// the other's processes for its own.
    pub id: Id,
    pub now: Time,
    pub cache: PathBuf,
    /// The folder of the run's worktrees.
    pub worktrees: PathBuf,
    pub attempt_folder: PathBuf,
    pub user_home: Option<PathBuf>,
    pub pi_default_model: Option<PinnedModel>,
    pub pi_append_system: Option<PathBuf>,
}

/// Pairs of a folder at home and its counterpart here. The first that holds a path counts.
struct PathMap(Vec<(PathBuf, PathBuf)>);

impl PathMap {
    fn apply(&self, path: &Path) -> PathBuf {
        for (home, here) in &self.0 {
            if let Ok(inside) = path.strip_prefix(home) {
                return here.join(inside);
            }
        }
        path.to_owned()
    }
}

/// `None` if the attempt has no worktree, which every attempt that leaves its machine must have.
pub fn relocate(assignment: &Assignment, here: &Surroundings) -> Option<AttemptSpec> {
    let mut spec = assignment.spec.clone();
    let worktree = spec.task.worktree.as_mut()?;
    // An earlier attempt's worktree may still be here, with the branch checked out.
    worktree.branch = format!("{}-{}", worktree.branch, spec.id.short());
    let folder = here.worktrees.join(worktree.leaf());
    let mut paths = PathMap(vec![(worktree.repository.clone(), folder.clone())]);
    let homes = assignment.user_home.clone().zip(here.user_home.clone());
    paths.0.extend(homes);
    worktree.repository.clone_from(&here.cache);
    worktree.links.clone_from(&assignment.files);
    worktree.snapshot = None;
    worktree.starts_from.clear();
    worktree.borrows_folder = false;
    spec.task.move_worktree(&folder);

    point_at_inputs(&mut spec, &here.attempt_folder);
    let limits_models = !spec.ceilings.models.is_empty() || !spec.task.guards.models.is_empty();
    for agent in spec.task.all_agents_mut() {
        relocate_agent(agent, &paths, here, limits_models);
    }
    if let Some(sandbox) = &mut spec.task.guards.sandbox {
        for path in &mut sandbox.write {
            *path = paths.apply(path);
        }
    }
    for (name, value) in &assignment.env {
        let own = spec.task.env.entry(name.clone());
        own.or_insert_with(|| value.clone());
    }
    spec.id = here.id.clone();
    spec.prepared_at = here.now;
    spec.deadline = assignment.time_left.map(|left| left.after(here.now));
    spec.project.clone_from(&here.cache);
    spec.keep_pane = false;
    spec.run_max_cost = None;
    spec.task.machines.clear();
    spec.task.output = None;
    for memory in spec
        .task
        .all_agents_mut()
        .into_iter()
        .flat_map(|agent| &mut agent.memory)
    {
        // Notes go home in the report. The copy that is made here goes with the attempt's folder.
        memory.root.clone_from(&here.attempt_folder);
    }
    Some(spec)
}

fn point_at_inputs(spec: &mut AttemptSpec, attempt_folder: &Path) {
    for (index, original) in std::mem::take(&mut spec.inputs).iter().enumerate() {
        let copy = attempt_folder.join(input_name(index, original));
        let from = original.display().to_string();
        let to = copy.display().to_string();
        let texts = spec.task.port_texts_mut().into_iter();
        for text in texts.chain([&mut spec.note]).chain(&mut spec.previous) {
            *text = text.replace(&from, &to);
        }
    }
}

/// An agent keeps the default model of home only where that was checked against limits on models.
fn relocate_agent(agent: &mut AgentSpec, paths: &PathMap, here: &Surroundings, keeps_model: bool) {
    for skill in agent.skills.iter_mut().flatten() {
        *skill = paths.apply(skill);
    }
    for extension in &mut agent.extensions {
        *extension = paths.apply(Path::new(extension)).display().to_string();
    }
    agent.pi.project_extensions.clear();
    agent.pi.append_system.clone_from(&here.pi_append_system);
    if !keeps_model {
        agent.pi.default_model.clone_from(&here.pi_default_model);
    }
}

#[cfg(test)]
mod tests;
