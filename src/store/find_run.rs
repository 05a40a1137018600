//! Finds the run that a user means: by its id, by its label, or as the only one that is live.

use itertools::Itertools;

use super::{Project, RunDir, snapshot};
use crate::model::error::{Code, Error, Result};
use crate::model::run::RunStatus;
use crate::model::text::{one_line, quoted};
use crate::model::view::RunSummary;

const RUNS_SHOWN: usize = 5;

impl Project {
    /// Finds a run by `last`, its folder name, its id, its label, or a unique prefix of its id, in that order.
    pub fn find_run(&self, wanted: &str) -> Result<RunDir> {
        if wanted == "last" {
            return self.last_run();
        }
        let matching = self.runs_with_id(wanted)?;
        // A label such as "db" may happen to begin an id, and must not reach that other run.
        let is_only_a_prefix = matching
            .iter()
            .all(|run| wanted.len() < run.short_id().len());
        if is_only_a_prefix && let Some(labelled) = self.labelled_run(wanted)? {
            return Ok(labelled);
        }
        match matching.as_slice() {
            [only] => Ok(only.clone()),
            [] => {
                let message = format!(
                    "no run in {} matches {}",
                    self.root().display(),
                    quoted(wanted)
                );
                Err(Error::new(Code::UnknownRun, message)
                    .hint("`herdr-subagents history` lists the runs, and with `--all` those of every project"))
            }
            many => {
                let message = format!("{} runs match {}", many.len(), quoted(wanted));
                let names = many.iter().take(RUNS_SHOWN).map(RunDir::name).join(", ");
                Err(Error::new(Code::AmbiguousRun, message)
                    .hint(format!("give more of the id, or a folder name: {names}")))
            }
        }
    }

    /// The runs whose folder is called `wanted`, or whose id begins with it.
    pub fn runs_with_id(&self, wanted: &str) -> Result<Vec<RunDir>> {
        Ok(self.runs()?.filter(|run| is_named(run, wanted)).collect())
    }

    /// The run that `wanted` names, or with no name, the only run that has a supervisor.
    pub fn find_run_or_only_live(&self, wanted: Option<&str>) -> Result<RunDir> {
        if let Some(wanted) = wanted {
            return self.find_run(wanted);
        }
        let supervised = self.runs()?.filter(RunDir::is_supervised);
        let live: Vec<_> = with_summaries(supervised).filter(is_live).collect();
        match live.as_slice() {
            [(only, _)] => Ok(only.clone()),
            [] => {
                let message = format!("no run in {} is live", self.root().display());
                Err(Error::new(Code::UnknownRun, message)
                    .hint("name the run; `herdr-subagents history` lists them"))
            }
            many => Err(ambiguous(format!("{} runs are live", many.len()), many)),
        }
    }

    /// Retries and schedules give one label to many runs. It means the live one, or else the newest.
    fn labelled_run(&self, label: &str) -> Result<Option<RunDir>> {
        let mut labelled: Vec<_> = with_summaries(self.runs()?)
            .filter(|(_, summary)| !label.is_empty() && summary.label == label)
            .collect();
        if labelled.iter().any(is_live) {
            labelled.retain(is_live);
            if labelled.len() > 1 {
                let count = labelled.len();
                let message = format!("{count} live runs have the label {}", quoted(label));
                return Err(ambiguous(message, &labelled));
            }
        }
        Ok(labelled.into_iter().next().map(|(dir, _)| dir))
    }

    fn last_run(&self) -> Result<RunDir> {
        self.runs()?.next().ok_or_else(|| {
            let message = format!("there are no runs in {}", self.root().display());
            let hint = "start one with `herdr-subagents run`, or name another project with `--project DIR`";
            Error::new(Code::UnknownRun, message).hint(hint)
        })
    }
}

/// A run whose record is damaged is left out. Its id still finds it.
fn with_summaries(
    runs: impl Iterator<Item = RunDir>,
) -> impl Iterator<Item = (RunDir, RunSummary)> {
    runs.filter_map(|dir| {
        let summary = snapshot::summary(&dir).ok()?;
        Some((dir, summary))
    })
}

fn is_live((_, summary): &(RunDir, RunSummary)) -> bool {
    summary.status == RunStatus::Running
}

fn ambiguous(message: String, runs: &[(RunDir, RunSummary)]) -> Error {
    let choices = runs
        .iter()
        .take(RUNS_SHOWN)
        .map(|(dir, summary)| format!("{} ({})", dir.short_id(), one_line(&summary.label, 40)))
        .join(", ");
    Error::new(Code::AmbiguousRun, message).hint(format!("name one by its id: {choices}"))
}

/// Whether `wanted` is the name of the run's folder, or the start of its id.
fn is_named(run: &RunDir, wanted: &str) -> bool {
    if run.name() == wanted {
        return true;
    }
    let prefix = wanted.to_ascii_lowercase();
    if prefix.starts_with(run.short_id()) {
        // The folder's name holds only the start of the id. A run whose record is damaged must still be found.
        return prefix == run.short_id()
            || run.stored_id().is_none_or(|id| id.starts_with(&prefix));
    }
    !prefix.is_empty() && run.short_id().starts_with(&prefix)
}
