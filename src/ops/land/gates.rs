//! Which gates check a landing, and running them as its tasks.
//!
//! A gate's task is known by its command and by the commit that its worktree started from. So a
//! landing that is resumed finds every result in the run's own records, and runs no gate twice.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::candidate::{Candidates, Layers};
use super::driver::LandingRun;
use crate::landing::blame::{GateFailure, GateRunner, TrialTree};
use crate::landing::stack::Stacked;
use crate::model::attempt::Ending;
use crate::model::error::{Code, Error, Result};
use crate::model::guards::SandboxSpec;
use crate::model::landing::LandingSpec;
use crate::model::spec::{CommandLine, Gate, TaskSpec, Worktree};
use crate::model::task::{ErrorKind, Outcome, TaskRecord};
use crate::model::text::quoted;
use crate::workspace::{Workspace, WorktreeUse};

const RERUNS_AFTER_KILLS: usize = 2;

/// A gate, with what it needs to run as it did for its task.
#[derive(Debug, Clone, PartialEq)]
pub struct LandingGate {
    pub gate: Gate,
    /// Relative to the top of the worktree.
    folder: PathBuf,
    env: BTreeMap<String, String>,
    sandbox: Option<SandboxSpec>,
}

/// The distinct gates of a landing, which are known by their numbers.
pub struct LandingGates {
    all: Vec<LandingGate>,
    /// The gates that each candidate brings. `None` if one gate was chosen for the whole landing.
    of_candidates: Option<Vec<Vec<usize>>>,
}

impl LandingGates {
    pub fn of(spec: &LandingSpec, candidates: &Candidates) -> Self {
        if let Some(gate) = spec.gate.clone() {
            let chosen = LandingGate {
                gate,
                folder: PathBuf::new(),
                env: BTreeMap::new(),
                sandbox: sandbox_of(candidates),
            };
            return Self {
                all: vec![chosen],
                of_candidates: None,
            };
        }
        let mut all = Vec::new();
        let mut of_candidates = Vec::new();
        for candidate in &candidates.all {
            let mut numbers = Vec::new();
            for gate in candidate
                .branch
                .tasks
                .iter()
                .flat_map(|task| gates_of(candidates, task))
            {
                let known = all.iter().position(|known| *known == gate);
                numbers.push(known.unwrap_or(all.len()));
                if known.is_none() {
                    all.push(gate);
                }
            }
            of_candidates.push(numbers);
        }
        Self {
            all,
            of_candidates: Some(of_candidates),
        }
    }

    pub fn get(&self, number: usize) -> &LandingGate {
        &self.all[number]
    }

    /// A task's own gate may test what that task adds, so it applies only to trees that have its branch.
    pub fn for_candidates(&self, candidates: impl Iterator<Item = usize>) -> Vec<usize> {
        match &self.of_candidates {
            None => vec![0],
            Some(numbers) => candidates
                .flat_map(|index| numbers[index].iter().copied())
                .unique()
                .collect(),
        }
    }
}

/// The gates that had to pass for a task.
fn gates_of(candidates: &Candidates, task: &TaskRecord) -> Vec<LandingGate> {
    // Only the attempt has the placeholders filled in.
    let Ok(attempt) = candidates.source.task(task).attempt(task.attempts).spec() else {
        return Vec::new();
    };
    let spec = attempt.task_to_repeat();
    let folder = spec
        .cwd
        .strip_prefix(&spec.checkout)
        .unwrap_or(Path::new(""))
        .to_owned();
    let for_landing = |gate: &Gate| LandingGate {
        // Nothing reads the data of a landing's task, so the exit code alone decides.
        gate: Gate {
            name: None,
            gives_data: false,
            schema: None,
            ..gate.clone()
        },
        folder: folder.clone(),
        env: spec.env.clone(),
        sandbox: sandbox_of(candidates),
    };
    spec.gates()
        .filter(|gate| !gate.allow_failure)
        .map(for_landing)
        .collect()
}

/// The sandbox for whatever runs on the branches' combined work: none if no task of theirs had one,
/// and else one with the paths of all.
pub(super) fn sandbox_of(candidates: &Candidates) -> Option<SandboxSpec> {
    let tasks = candidates.all.iter().flat_map(|it| &it.branch.tasks);
    let sandboxes: Vec<_> = tasks
        .filter_map(|it| it.spec.guards.sandbox.as_ref())
        .collect();
    let paths = sandboxes.iter().flat_map(|sandbox| &sandbox.write);
    let write = paths.unique().cloned().collect();
    (!sandboxes.is_empty()).then_some(SandboxSpec { write })
}

/// The worktree in which gates last ran. It is kept from one gate to the next, and for the commits.
pub struct ScratchWorktree {
    pub worktree: Worktree,
    _in_use: WorktreeUse,
}

impl LandingRun {
    /// Runs a gate on `tree`, unless it has run there. Returns its output if it fails.
    pub(super) fn check(
        &mut self,
        head: &str,
        tree: &str,
        gate: &LandingGate,
        about: &str,
    ) -> Result<Option<String>> {
        let commit = self.git.private_commit(tree, &[head])?;
        if let Some(known) = self.known_result(&commit, gate) {
            return Ok(known);
        }
        let task = self.run_in_scratch(&commit, Some(gate), about)?;
        self.result_of(&task).ok_or_else(|| cut_short(&task))
    }

    fn known_result(&self, commit: &str, gate: &LandingGate) -> Option<Option<String>> {
        let is_same = |task: &&TaskRecord| {
            task.spec
                .worktree
                .as_ref()
                .is_some_and(|worktree| worktree.scratch && worktree.base == commit)
                && task.spec.gate.as_ref() == Some(&gate.gate)
                && task.spec.env == gate.env
                && task.spec.cwd == task.spec.checkout.join(&gate.folder)
        };
        self.link
            .tasks()
            .iter()
            .filter(is_same)
            .find_map(|task| self.result_of(task))
    }

    /// `None` if the task ended in a way that says nothing of the tree.
    fn result_of(&self, task: &TaskRecord) -> Option<Option<String>> {
        match task.outcome()? {
            Outcome::Completed => Some(None),
            // A branch can break the set-up as well as the gate, for instance by a bad dependency.
            Outcome::Failed(failure)
                if failure.error_kind == ErrorKind::GateFailed
                    || failure.error.starts_with("worktreeSetup") =>
            {
                let attempt = self.link.dir.task(task).attempt(task.attempts);
                Some(Some(attempt.explain(&Ending::Failed(failure.clone()))))
            }
            _ => None,
        }
    }

    /// A scratch worktree that is furnished and set up, whichever commit it is at.
    pub(super) fn ready_worktree(&mut self, head: &str, tree: &str) -> Result<Worktree> {
        if let Some(scratch) = &self.scratch {
            let workspace = Workspace::of(&scratch.worktree);
            if workspace.exists() && !workspace.needs_setup()? {
                return Ok(scratch.worktree.clone());
            }
        }
        let commit = self.git.private_commit(tree, &[head])?;
        let task = self.run_in_scratch(&commit, None, "a worktree for the commits")?;
        match &task.spec.worktree {
            Some(worktree) if task.is_completed() => Ok(worktree.clone()),
            _ => Err(cut_short(&task)),
        }
    }

    /// A task that was killed says nothing of the tree, so it is run again in a new worktree.
    fn run_in_scratch(
        &mut self,
        commit: &str,
        gate: Option<&LandingGate>,
        about: &str,
    ) -> Result<TaskRecord> {
        for _ in 0..RERUNS_AFTER_KILLS {
            let task = self.run_once_in_scratch(commit, gate, about)?;
            if !was_killed(&task) || self.is_stopped() {
                return Ok(task);
            }
            self.release_scratch();
        }
        self.run_once_in_scratch(commit, gate, about)
    }

    fn run_once_in_scratch(
        &mut self,
        commit: &str,
        gate: Option<&LandingGate>,
        about: &str,
    ) -> Result<TaskRecord> {
        let kind = if gate.is_some() { "check" } else { "prepare" };
        let name = format!("{kind}-{}", self.link.tasks().len() + 1);
        let worktree = match &self.scratch {
            Some(scratch) if scratch.worktree.base == commit => scratch.worktree.clone(),
            // Each tree gets a worktree of its own, so nothing that a gate has built is used for another.
            _ => self.replace_scratch(&name, commit)?,
        };
        let mut spec = TaskSpec::command(
            &name,
            CommandLine::Argv(vec!["echo".into(), about.into()]),
            worktree,
        );
        if let Some(gate) = gate {
            spec.cwd = spec.checkout.join(&gate.folder).components().collect();
            spec.env = gate.env.clone();
            spec.guards.sandbox = gate.sandbox.clone();
            spec.gate = Some(gate.gate.clone());
        }
        self.run_task(TaskRecord::new(&self.link.run.id, 0, spec).into())
    }

    fn replace_scratch(&mut self, name: &str, commit: &str) -> Result<Worktree> {
        self.release_scratch();
        let mut worktree = self.new_worktree(name, commit)?;
        worktree.scratch = true;
        let in_use = Workspace::of(&worktree).hold()?;
        self.scratch = Some(ScratchWorktree {
            worktree: worktree.clone(),
            _in_use: in_use,
        });
        Ok(worktree)
    }

    /// If it cannot be removed now, the supervisor tries again when the run ends, and says why.
    pub(super) fn release_scratch(&mut self) {
        if let Some(ScratchWorktree {
            worktree,
            _in_use: in_use,
        }) = self.scratch.take()
        {
            drop(in_use);
            let _ = Workspace::of(&worktree)
                .cancelled_by(self.git.cancel_token())
                .retire();
        }
    }
}

fn was_killed(task: &TaskRecord) -> bool {
    let Some(Outcome::Failed(failure)) = task.outcome() else {
        return false;
    };
    matches!(
        failure.error_kind,
        ErrorKind::Exited | ErrorKind::PaneClosed
    )
}

fn cut_short(task: &TaskRecord) -> Error {
    let cause = task.outcome().and_then(Outcome::error).unwrap_or_default();
    Error::new(
        Code::WrongState,
        format!(
            "the task {} did not finish: {cause}",
            quoted(&task.spec.name)
        ),
    )
}

/// Runs the gates for a search among `layers`.
pub struct LayerGates<'a> {
    pub run: &'a mut LandingRun,
    pub candidates: &'a Candidates,
    pub gates: &'a LandingGates,
    pub layers: &'a Layers,
}

impl GateRunner for LayerGates<'_> {
    fn gates_of_first(&self, count: usize) -> Vec<usize> {
        self.gates
            .for_candidates(self.layers.layers[..count].iter().map(|(index, _)| *index))
    }

    fn has_passed(&self, count: usize) -> bool {
        let commit = self
            .run
            .git
            .private_commit(&self.layers.first(count).tree, &[&self.candidates.head]);
        commit.is_ok_and(|commit| {
            let passed =
                |gate: &usize| self.run.known_result(&commit, self.gates.get(*gate)) == Some(None);
            self.gates_of_first(count).iter().all(passed)
        })
    }

    fn run(&mut self, tree: TrialTree, gates: &[usize]) -> Result<Option<GateFailure>> {
        let target = &self.run.spec.target;
        let (tree, about) = match tree {
            TrialTree::First(0) => (
                self.layers.bottom.tree.clone(),
                format!("{target} by itself"),
            ),
            TrialTree::First(first) => {
                let noun = if first == 1 { "branch" } else { "branches" };
                (
                    self.layers.first(first).tree.clone(),
                    format!("{target} with {first} {noun}"),
                )
            }
            TrialTree::Only(position) => {
                let candidate = &self.candidates.all[self.layers.layers[position].0];
                let Stacked::Added(alone) =
                    self.layers.bottom.add(&self.run.git, &candidate.change)?
                else {
                    // It cannot stand without the others, so nothing speaks against the target.
                    return Ok(None);
                };
                (
                    alone.tree,
                    format!("{target} with {}", candidate.branch.worktree.branch),
                )
            }
        };
        for &gate in gates {
            if let Some(output) =
                self.run
                    .check(&self.candidates.head, &tree, self.gates.get(gate), &about)?
            {
                return Ok(Some(GateFailure { gate, output }));
            }
        }
        Ok(None)
    }
}
