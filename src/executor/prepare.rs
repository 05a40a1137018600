//! Writes an attempt's folder: everything that its wrapper and its agent will read.

use super::briefing::{self, Upstream};
use super::{AttemptPlan, background};
use crate::attempt::system_prompt::system_prompt;
use crate::model::attempt::AttemptSpec;
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::output;
use crate::model::spec::TaskSpec;
use crate::model::task::{ErrorKind, Failure, Handover, TaskState};
use crate::model::time::now;
use crate::runner::{self, Feature};
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// An attempt whose folder is not written yet. Making one changes nothing on the disk.
pub struct AttemptDraft<'a> {
    plan: &'a AttemptPlan,
    upstream: Vec<Upstream>,
    /// The task as this attempt runs it.
    pub task: TaskSpec,
}

/// The saved conversation that an attempt goes on from.
struct Conversation {
    session: Vec<u8>,
    holds_prompt: bool,
}

impl<'a> AttemptDraft<'a> {
    pub fn new(plan: &'a AttemptPlan) -> Self {
        let upstream = plan
            .upstream
            .iter()
            .map(|need| Upstream::of(&plan.run.task(need), need))
            .collect();
        let mut task = plan.task.spec.clone();
        task.machines = plan.machine.iter().cloned().collect();
        if let Some(default) = &task.default_output {
            let record = &plan.task;
            let path = output::unique_path(default, &record.run_id, record.order, &task.name);
            task.output = Some(path);
        }
        if let Some(agent) = task.agent_mut()
            && let Some(last_used) = plan.task.fallbacks_used.checked_sub(1)
            && let Some(fallback) = agent.fallback_models.get(last_used as usize).cloned()
        {
            agent.use_model(&fallback);
            plan.options.ceilings.bound_thinking(agent);
        }
        Self {
            plan,
            upstream,
            task,
        }
    }

    pub fn fill_placeholders(&mut self) -> Result<(), Failure> {
        self.task.mark_ports();
        self.fill_all_but_ports()
    }

    /// Leaves `{{task.port}}` as it was written.
    pub fn fill_all_but_ports(&mut self) -> Result<(), Failure> {
        briefing::fill_placeholders(&mut self.task, &self.upstream, &self.plan.options.args)
            .map_err(|message| Failure::new(ErrorKind::LaunchFailed, message))
    }

    /// What would follow the prompt, or stand in for it.
    pub fn note(&self) -> Result<String> {
        let handover = self.handover();
        let conversation = self.conversation(handover)?;
        let briefed = conversation.is_some_and(|earlier| earlier.holds_prompt);
        let task = &self.plan.task;
        Ok(briefing::note(task, &self.upstream, handover, briefed))
    }

    fn handover(&self) -> Option<&'a Handover> {
        match &self.plan.task.state {
            TaskState::Queued { handover } => handover.as_ref(),
            _ => None,
        }
    }

    /// Writes the folder, and returns the spec that is in it.
    pub fn write(mut self) -> Result<AttemptSpec> {
        background::add_to(&mut self.task, self.plan)?;
        let record = &self.plan.task;
        let options = &self.plan.options;
        let handover = self.handover();
        let conversation = self.conversation(handover)?;
        let (briefed, session_offset) = match &conversation {
            Some(earlier) => (earlier.holds_prompt, earlier.session.len() as u64),
            None => (false, 0),
        };
        let mut attempt = AttemptSpec {
            id: Id::random(),
            number: record.attempts + 1,
            prepared_at: now(),
            run_id: record.run_id.clone(),
            order: record.order,
            project: self.plan.run.project().root().to_owned(),
            note: briefing::note(record, &self.upstream, handover, briefed),
            previous: handover.map(|handover| handover.ended.clone()),
            briefed,
            inputs: Vec::new(),
            upstream_branches: Vec::new(),
            session_offset,
            deadline: options.deadline,
            timeouts: options.timeouts,
            keep_pane: options.keep_panes,
            unattended: options.unattended,
            spent_before: record.usage,
            run_cost_left: self.plan.run_cost_left,
            run_max_cost: options.max_cost,
            ceilings: options.ceilings.clone(),
            depth: options.depth,
            slot: Some(self.plan.slot),
            task: self.task,
            task_without_port: None,
        };
        if attempt.task.remote_machine().is_some() {
            for task in &self.upstream {
                attempt.inputs.push(task.result_path.clone());
                attempt.upstream_branches.extend(task.branch.clone());
            }
        }
        let session = conversation.map(|earlier| earlier.session);
        write_folder(&self.plan.dir(), &attempt, session.as_deref())?;
        Ok(attempt)
    }

    fn conversation(&self, handover: Option<&Handover>) -> Result<Option<Conversation>> {
        let Some(agent) = self.task.agent() else {
            return Ok(None);
        };
        let runner = runner::of(&agent.runner);
        if !runner.supports(Feature::Continuing) {
            return Ok(None);
        }
        let task_dir = self.plan.run.task(&self.plan.task);
        let last = task_dir.attempt(self.plan.task.attempts);
        let is_within_reach = || {
            runner.supports(Feature::MovingConversation)
                || last
                    .spec()
                    .is_ok_and(|last| self.is_on_machine_of(&last.task))
        };
        let holds_prompt = handover.is_some_and(|handover| !handover.fresh)
            && briefing::was_briefed(&last)
            && is_within_reach();
        let path = if holds_prompt {
            last.session_path()
        } else {
            task_dir.context_path()
        };
        let Some(mut session) = files::read(&path)? else {
            return Ok(None);
        };
        // A killed agent may have left half a line.
        let last_break = session.iter().rposition(|byte| *byte == b'\n');
        session.truncate(last_break.map_or(0, |position| position + 1));
        Ok(Some(Conversation {
            session: runner.rewrite_cwd(session, &self.task.cwd),
            holds_prompt,
        }))
    }

    fn is_on_machine_of(&self, earlier: &TaskSpec) -> bool {
        let name = |task: &TaskSpec| task.remote_machine().map(|it| it.name.clone());
        name(&self.task) == name(earlier)
    }
}

/// The [`AttemptPlan::slot`] that an attempt was started with. Earlier releases recorded none.
pub fn recorded_slot(dir: &AttemptDir) -> Option<usize> {
    dir.spec().ok()?.slot
}

/// Writes an attempt's folder. `session` is the conversation that it goes on from.
pub(super) fn write_folder(
    dir: &AttemptDir,
    attempt: &AttemptSpec,
    session: Option<&[u8]>,
) -> Result<()> {
    dir.create()?;

    if let Some(agent) = attempt.task.agent() {
        files::write(
            &dir.system_prompt_path(),
            system_prompt(&attempt.task, agent).as_bytes(),
            Durability::Synced,
        )?;
    }
    files::write(
        &dir.prompt_path(),
        attempt.message().as_bytes(),
        Durability::Synced,
    )?;
    if let Some(session) = session {
        files::write(&dir.session_path(), session, Durability::Synced)?;
    }
    // The spec comes last, so a folder that has one is whole.
    files::write_json(&dir.spec_path(), attempt, Durability::Synced)
}
