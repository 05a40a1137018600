//! Removes what a run has left on other machines.

use std::collections::BTreeMap;

use crate::executor::remote::home::{self, RemoteProgress};
use crate::model::error::{Code, Error, Result};
use crate::model::id::Id;
use crate::model::machine::Machine;
use crate::model::text::quoted;
use crate::process::in_parallel;
use crate::store::RunDir;

/// What a run may have left on other machines.
#[derive(Default)]
pub struct RemoteTraces {
    run: Option<Id>,
    /// Each machine that a task named, and whether an attempt was handed to it. Any other has at most some code.
    machines: BTreeMap<String, (Machine, bool)>,
    /// A task, and the machine on which some of its work may have stayed.
    stranded_work: Option<(String, String)>,
}

impl RemoteTraces {
    /// A run that cannot be read has none.
    pub fn of(dir: &RunDir) -> Self {
        let mut traces = Self::default();
        let Ok(run) = dir.load() else {
            return traces;
        };
        for task in dir.load_tasks(&run).unwrap_or_default() {
            if task.spec.machines.is_empty() || task.carried_from.is_some() {
                continue;
            }
            for machine in task.spec.machines.iter().filter(|it| it.is_remote()) {
                let entry = traces.machines.entry(machine.name.clone());
                entry.or_insert_with(|| (machine.clone(), false));
            }
            for attempt in dir.task(&task).attempts() {
                let progress = RemoteProgress::of(&attempt);
                let Some(spec) = attempt.spec().ok().filter(|spec| spec.run_id == run.id) else {
                    continue;
                };
                let Some(machine) = spec
                    .task
                    .remote_machine()
                    .filter(|_| progress.has_departed())
                else {
                    continue;
                };
                traces
                    .machines
                    .insert(machine.name.clone(), (machine.clone(), true));
                if progress.has_left_work_behind() {
                    traces.stranded_work = Some((task.spec.name.clone(), machine.name.clone()));
                }
            }
        }
        traces.run = Some(run.id);
        traces
    }

    /// Fails if removing them could lose work.
    pub fn check_all_is_home(&self) -> Result<()> {
        let Some((task, machine)) = &self.stranded_work else {
            return Ok(());
        };
        let message = format!(
            "task {} may have work on the machine {} that never came back",
            quoted(task),
            quoted(machine)
        );
        let hint = "look for it there, below ~/.local/share/herdr-subagents/remote; `cleanup --force` drops it";
        Err(Error::new(Code::UnmergedWork, message).hint(hint))
    }

    /// Returns a warning for each machine that was passed over. That takes `force` if an attempt ran there.
    pub fn remove(&self, force: bool) -> Result<Vec<String>> {
        let Some(run) = &self.run else {
            return Ok(Vec::new());
        };
        let machines: Vec<_> = self.machines.values().collect();
        let outcomes = in_parallel(&machines, |(machine, _)| home::remove_run(machine, run));
        let mut warnings = Vec::new();
        for ((_, was_used), outcome) in machines.into_iter().zip(outcomes) {
            match outcome {
                Err(error) if *was_used && !force => {
                    return Err(
                        error.hint("try again later; `cleanup --force` removes the run here alone")
                    );
                }
                Err(error) if *was_used => {
                    warnings.push(format!(
                        "{error}; what run {} left there stays",
                        run.short()
                    ));
                }
                _ => {}
            }
        }
        Ok(warnings)
    }
}
