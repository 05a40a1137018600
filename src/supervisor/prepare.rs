//! Writes an attempt's folder: everything that its wrapper and its agent will read.

use super::Supervisor;
use super::briefing::{self, Upstream};
use crate::git::Git;
use crate::model::attempt::AttemptSpec;
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::spec::TaskSpec;
use crate::model::task::{ErrorKind, Failure, Handover, TaskState};
use crate::model::text::quoted;
use crate::runner::{self, Feature};
use crate::scheduler::TaskIndex;
use crate::store::files::{self, Durability};
use crate::store::{AttemptDir, TaskDir};

/// The saved conversation that an attempt goes on from.
struct Conversation {
    session: Vec<u8>,
    holds_prompt: bool,
}

impl Supervisor {
    /// Also returns why the attempt cannot be launched, if it cannot.
    pub(super) fn prepare(&self, index: TaskIndex) -> Result<(AttemptDir, Id, Option<Failure>)> {
        let needs = self.tasks[index]
            .spec
            .needs
            .iter()
            .filter_map(|name| self.index_by_name.get(name));
        let upstream: Vec<_> = needs
            .map(|need| Upstream::of(&self.dir.task(&self.tasks[*need]), &self.tasks[*need]))
            .collect();
        let mut spec = self.tasks[index].spec.clone();
        let fault = briefing::fill_placeholders(&mut spec, &upstream, &self.run.options.args)
            .and_then(|()| self.pin_base(&mut spec))
            .err();

        let (task, options) = (&self.tasks[index], &self.run.options);
        let task_dir = self.dir.task(task);
        if let Some(agent) = spec.agent_mut()
            && let Some(fallback) = task
                .fallbacks_used
                .checked_sub(1)
                .and_then(|last| agent.fallback_models.get(last as usize))
                .cloned()
        {
            agent.use_model(&fallback);
            options.ceilings.bound_thinking(agent);
        }
        let handover = if let TaskState::Queued { handover } = &task.state {
            handover.as_ref()
        } else {
            None
        };
        let conversation = conversation(&task_dir, task.attempts, &spec, handover)?;
        let briefed = conversation
            .as_ref()
            .is_some_and(|conversation| conversation.holds_prompt);
        let attempt = AttemptSpec {
            id: Id::random(),
            number: task.attempts + 1,
            prepared_at: crate::model::time::now(),
            run_id: self.run.id.clone(),
            order: task.order,
            project: self.dir.project().root().to_owned(),
            note: briefing::note(task, &upstream, handover, briefed),
            previous: handover.map(|handover| handover.ended.clone()),
            briefed,
            session_offset: conversation
                .as_ref()
                .map_or(0, |conversation| conversation.session.len() as u64),
            deadline: options.deadline,
            timeouts: options.timeouts,
            keep_pane: options.keep_panes,
            ceilings: options.ceilings.clone(),
            depth: options.depth,
            task: spec,
        };
        let dir = task_dir.attempt(attempt.number);
        write_folder(&dir, &attempt, conversation)?;
        Ok((
            dir,
            attempt.id,
            fault.map(|message| Failure::new(ErrorKind::LaunchFailed, message)),
        ))
    }

    /// Turns the worktree's base into a commit, the same one for every task that shares it.
    fn pin_base(&self, spec: &mut TaskSpec) -> Result<(), String> {
        let Some(worktree) = &mut spec.worktree else {
            return Ok(());
        };
        let mut sharers = self
            .tasks
            .iter()
            .filter(|task| task.spec.checkout == worktree.path);
        let pinned = sharers.find_map(|task| task.changes.as_ref()?.base_commit.clone());
        let commit = pinned.or_else(|| Git(&worktree.repository).commit(&worktree.base));
        worktree.base = commit
            .ok_or_else(|| format!("its baseRef {} is not a commit", quoted(&worktree.base)))?;
        Ok(())
    }
}

fn conversation(
    task: &TaskDir,
    attempts: u32,
    spec: &TaskSpec,
    handover: Option<&Handover>,
) -> Result<Option<Conversation>> {
    let Some(runner) = spec
        .agent()
        .map(|agent| runner::of(&agent.runner))
        .filter(|runner| runner.supports(Feature::Continuing))
    else {
        return Ok(None);
    };
    let last = task.attempt(attempts);
    let holds_prompt =
        handover.is_some_and(|handover| !handover.fresh) && briefing::was_briefed(&last);
    let Some(mut session) = files::read(&if holds_prompt {
        last.session_path()
    } else {
        task.context_path()
    })?
    else {
        return Ok(None);
    };
    // A killed agent may have left half a line.
    session.truncate(
        session
            .iter()
            .rposition(|byte| *byte == b'\n')
            .map_or(0, |last_break| last_break + 1),
    );
    Ok(Some(Conversation {
        session: runner.rewrite_cwd(session, &spec.cwd),
        holds_prompt,
    }))
}

fn write_folder(
    dir: &AttemptDir,
    attempt: &AttemptSpec,
    conversation: Option<Conversation>,
) -> Result<()> {
    dir.create()?;
    if let Some(agent) = attempt.task.agent() {
        files::write(
            &dir.system_prompt_path(),
            briefing::system_prompt(&attempt.task, agent).as_bytes(),
            Durability::Synced,
        )?;
    }
    files::write(
        &dir.prompt_path(),
        attempt.message().as_bytes(),
        Durability::Synced,
    )?;
    if let Some(conversation) = conversation {
        files::write(
            &dir.session_path(),
            &conversation.session,
            Durability::Synced,
        )?;
    }
    files::write_json(&dir.spec_path(), attempt, Durability::Synced)
}
