//! Where a run's records came from: whether they are the user's own, and where their project was when they were written.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use super::files::{self, Durability};
use super::relocation::{Relocation, guess_former_root};
use super::{RunDir, TaskDir, cloned};
use crate::model::error::{Code, Error, Result};
use crate::model::run::RunRecord;

/// Lists every project root that the run's records may name.
const ROOTS_FILE: &str = "projects.json";

/// Every load of a record asks, and finding out may start Git, so each process finds out once for each run.
static KNOWN: Mutex<BTreeMap<PathBuf, Arc<Provenance>>> = Mutex::new(BTreeMap::new());

/// Where a run's records came from, which decides how their paths are read and whether they may be acted on.
#[derive(Debug)]
pub struct Provenance {
    run: RunDir,
    is_cloned: bool,
    roots: Vec<PathBuf>,
    relocation: Option<Relocation>,
}

impl Provenance {
    /// Records that a new run is the user's own, and which project it was started in.
    pub fn record_new(run: &RunDir) -> Result<()> {
        cloned::mark_as_own(run.path())?;
        let roots = [run.project().root().to_owned()];
        files::write_json(&run.path().join(ROOTS_FILE), &roots, Durability::Cached)
    }

    pub fn of(run: &RunDir) -> Arc<Self> {
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(provenance) = known.get(run.path()) {
            return Arc::clone(provenance);
        }
        let provenance = Arc::new(Self::find_out(run));
        known.insert(run.path().to_owned(), Arc::clone(&provenance));
        provenance
    }

    fn find_out(run: &RunDir) -> Self {
        let roots = match files::read_json(&run.path().join(ROOTS_FILE)) {
            Ok(Some(roots)) => roots,
            _ => Vec::from_iter(root_named_by_records(run)),
        };
        let is_in_project = is_in_a_project(run);
        Self {
            run: run.clone(),
            is_cloned: is_in_project && cloned::is_cloned(run.path()),
            relocation: Relocation::to(&run.project(), &roots).filter(|_| is_in_project),
            roots,
        }
    }

    /// `None` if the project is where the run was started.
    pub fn relocation(&self) -> Option<&Relocation> {
        self.relocation.as_ref()
    }

    /// Whether a pane that the run names is this project's to touch. `root` tells which project opened it.
    pub fn owns_panes_opened_in(&self, root: impl FnOnce() -> Option<PathBuf>) -> bool {
        if self.is_cloned {
            return false;
        }
        let Some(relocation) = &self.relocation else {
            return true;
        };
        let root = root();
        !relocation
            .originals()
            .iter()
            .any(|original| Some(original.root()) == root.as_deref())
    }

    /// Must pass before anything that the run's records name is run or changed.
    pub fn prepare_to_act(&self) -> Result<()> {
        if self.is_cloned {
            return Err(cloned::refusal(self.run.path()));
        }
        if self.relocation.is_none() {
            return Ok(());
        }
        // Records that are saved from now on name this place, which a later move must know of.
        let root = self.run.project().root().to_owned();
        let path = self.run.path().join(ROOTS_FILE);
        let listed: Vec<PathBuf> = files::read_json(&path).ok().flatten().unwrap_or_default();
        if !listed.contains(&root) {
            let mut roots = self.roots.clone();
            roots.push(root);
            // If this cannot be written, neither can any record that would need it.
            let _ = files::write_json(&path, &roots, Durability::Synced);
        }
        Ok(())
    }

    /// Fails if `task` was copied from a project that still works on it. The copy would take the original's processes
    /// for leftovers of its own, and end them.
    pub fn check_original_is_idle(&self, task: &TaskDir) -> Result<()> {
        let project = self.run.project();
        let (Some(relocation), Ok(inside)) =
            (&self.relocation, task.path().strip_prefix(project.root()))
        else {
            return Ok(());
        };
        for original in relocation.originals() {
            let twin = TaskDir::at(original.root().join(inside));
            if twin.attempts().iter().any(|attempt| attempt.has_wrapper()) {
                let root = original.root().display();
                let message = format!(
                    "run {} is a copy of one that is still going in {root}",
                    self.run.short_id()
                );
                return Err(Error::new(Code::WrongState, message)
                    .hint("wait for it, or cancel it in that project"));
            }
        }
        Ok(())
    }
}

/// Makes the record of `run` fit to act on: refuses one that came with a repository, and resolves its paths against the
/// project in which it was found. Doing it twice changes nothing.
pub fn adopt_run(run: &RunDir, mut record: RunRecord) -> Result<RunRecord> {
    let provenance = Provenance::of(run);
    provenance.prepare_to_act()?;
    if let Some(relocation) = provenance.relocation() {
        relocation.apply_to_run(&mut record);
    }
    Ok(record)
}

/// False for a folder that is kept anywhere but in a project's folder of runs.
pub fn is_in_a_project(run: &RunDir) -> bool {
    run.path().parent() == Some(&run.project().runs_folder())
}

/// Where the project was, for a run from before runs listed their roots.
fn root_named_by_records(run: &RunDir) -> Option<PathBuf> {
    let tasks = run.task_dirs().unwrap_or_default();
    let mut attempts = tasks.iter().flat_map(TaskDir::attempts);
    if let Some(root) = attempts.find_map(|attempt| attempt.stored_project()) {
        return Some(root);
    }
    let record: Value = files::read_json(&run.path().join("run.json")).ok()??;
    let cwd = record["options"]["cwd"].as_str()?;
    guess_former_root(&run.project(), run.path(), Path::new(cwd))
}
