//! Looking beyond the current project: at all of the user's, or for the one that holds a run.

use itertools::Itertools;

use super::Context;
use crate::model::error::{Code, Error, Result};
use crate::model::text::quoted;
use crate::store::{KnownProjects, Project, RunDir};

/// A shorter prefix of an id is too easily a slip of the hand to be looked for in other projects.
const SHORTEST_PREFIX: usize = 4;

/// Whose runs a listing covers.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum ProjectScope {
    #[default]
    Current,
    /// Every project in which the user has runs.
    All,
}

impl ProjectScope {
    /// The scope that an option called `all` asks for.
    pub fn all_if(is_all: bool) -> Self {
        if is_all { Self::All } else { Self::Current }
    }

    /// The projects in the scope, with `current` first.
    pub fn projects(self, current: &Project) -> Result<Vec<Project>> {
        let mut projects = vec![current.clone()];
        if self == Self::All {
            projects.extend(other_projects(current)?);
        }
        Ok(projects)
    }
}

fn other_projects(current: &Project) -> Result<Vec<Project>> {
    let mut projects = KnownProjects::of_user()?.list()?;
    projects.retain(|project| project.root() != current.root());
    Ok(projects)
}

impl Context {
    /// The context in which to act on `run`: this one, unless only another of the user's projects has a run with that
    /// id. `last` and labels never lead to another project. Finding no run at all is left for the operation to report.
    pub fn holding(&self, run: &str) -> Result<Self> {
        if self.keeps_to_project || run == "last" || run.len() < SHORTEST_PREFIX {
            return Ok(self.clone());
        }
        let is_unknown_here = self
            .project
            .find_run(run)
            .is_err_and(|error| error.code == Code::UnknownRun);
        if !is_unknown_here {
            return Ok(self.clone());
        }
        let mut matching = Vec::new();
        for project in other_projects(&self.project).unwrap_or_default() {
            matching.extend(project.runs_with_id(run).unwrap_or_default());
        }
        match matching.as_slice() {
            [] => Ok(self.clone()),
            [only] => Ok(self.in_project(only.project())),
            many => Err(ambiguous(run, many)),
        }
    }

    /// This context if `project` is its own, and else that of a command typed at the top of `project`.
    pub fn in_project(&self, project: Project) -> Self {
        if project.root() == self.project.root() {
            return self.clone();
        }
        project.protect_records();
        Self {
            cwd: project.root().to_owned(),
            project,
            ..self.clone()
        }
    }
}

fn ambiguous(wanted: &str, runs: &[RunDir]) -> Error {
    let message = format!(
        "{} runs in other projects match {}",
        runs.len(),
        quoted(wanted)
    );
    let place = |run: &RunDir| format!("{} in {}", run.short_id(), run.project().root().display());
    let places = runs.iter().take(5).map(place).join(", ");
    Error::new(Code::AmbiguousRun, message).hint(format!(
        "give more of the id, or name the project with `--project DIR`: {places}"
    ))
}
