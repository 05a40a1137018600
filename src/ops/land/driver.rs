//! Drives a landing, on a thread of its own beside the run's supervisor.
//!
//! It keeps next to nothing of its own. What gates found and what agents reworked is in the run's
//! tasks, so after a crash it starts from the top and soon is where it was.

use std::time::Duration;

use super::candidate::{Candidates, Layers, account_of};
use super::gates::{LandingGates, LayerGates, ScratchWorktree};
use super::rework::{Misfit, ReworkRequest};
use crate::config::resolve::plain_worktree;
use crate::config::settings::Settings;
use crate::git::Git;
use crate::landing::blame::{self, Blame};
use crate::landing::commits::{Committed, PlannedCommit, commit_each};
use crate::landing::pull_request;
use crate::landing::target::TargetBranch;
use crate::model::error::{Code, Error, Result};
use crate::model::event::EventKind;
use crate::model::landing::{LandingRecord, LandingSpec, LandingStatus, LandingView};
use crate::model::mission::MissionReceipt;
use crate::model::spec::Worktree;
use crate::model::task::TaskRecord;
use crate::model::text::{last_lines, one_line};
use crate::ops::merge::{check_checkout_is_free, with_hint};
use crate::ops::mission;
use crate::process::background;
use crate::process::lock::Lock;
use crate::store::RunDir;
use crate::supervisor::inherit::NewTask;
use crate::supervisor::{DriverEnd, DriverRequest, RunLink, TaskOrigin};
use crate::workspace::Workspace;

const TURN_POLL: Duration = Duration::from_millis(50);
/// How often the work is built again for a target that has moved, before the landing gives up.
const MOST_BUILDS: usize = 10;

/// A landing at work. Its methods for gates and for reworks are in the files of those names.
pub struct LandingRun {
    pub(super) link: RunLink,
    pub(super) spec: LandingSpec,
    /// In the checkout that the branches came from. A cancel ends its calls.
    pub(super) git: Git,
    pub(super) scratch: Option<ScratchWorktree>,
    source: RunDir,
    target: TargetBranch,
}

/// Starts the landing of the run that `link` leads to.
pub fn start(link: RunLink) -> Result<()> {
    background(move || {
        let supervisor = link.supervisor.clone();
        let _exit = link.hold_run_open();
        supervisor.send(DriverRequest::CaughtUp);
        let request = match LandingRun::open(link).and_then(LandingRun::run) {
            Ok(view) => DriverRequest::End(DriverEnd {
                status: Some(view.run_status()),
                ..DriverEnd::default()
            }),
            // The surroundings are at fault, so the landing is left to be resumed.
            Err(error) if error.code == Code::Io => DriverRequest::Fail(error),
            Err(error) => DriverRequest::End(DriverEnd::failed(with_hint(&error))),
        };
        supervisor.send(request);
    })
}

impl LandingRun {
    fn open(link: RunLink) -> Result<Self> {
        let (Some(spec), Some(source)) = (link.run.landing.clone(), &link.run.parent_run_id) else {
            return Err(Error::new(Code::DamagedRecord, "this run is no landing"));
        };
        let source = link.dir.project().find_run(source.as_str())?;
        let repository = super::repository_of(&source, &spec.tasks)?;
        Ok(Self {
            git: Git::at(&repository).cancelled_by(&link.stopped),
            target: TargetBranch::new(&repository, &spec),
            scratch: None,
            link,
            spec,
            source,
        })
    }

    fn run(mut self) -> Result<LandingView> {
        let landed = self.land();
        self.release_scratch();
        let mut view = landed?;
        if let Some(request) = &self.spec.pull_request
            && view
                .branches
                .iter()
                .any(|branch| branch.status.is_on_target())
        {
            let (title, body) = super::pull_request_text(&self.source, &view)?;
            let url = pull_request::open(&self.git, request, &self.spec.target, &title, &body)?;
            view.pull_request = Some(url.clone());
            self.record(&view, None)?;
            if let Some(name) = &self.link.run.mission {
                let receipt = MissionReceipt {
                    url,
                    title: Some(title),
                    run_id: Some(self.link.run.id.clone()),
                };
                mission::add_receipt(&self.link.dir.project(), name, receipt)?;
            }
        }
        Ok(view)
    }

    fn land(&mut self) -> Result<LandingView> {
        let intended = self.link.dir.landing().and_then(|record| record.intended);
        let _turn = self.wait_for_turn()?;
        self.wait_until(|link| link.tasks().iter().all(|task| task.outcome().is_some()))?;
        // The last supervisor may have been killed just before the move, during it or after it.
        if let Some(view) = intended
            && (self.target.contains(&view.commit)? || self.finish_interrupted_move(&view)?)
        {
            self.record(&view, Some(&view))?;
            return Ok(view);
        }
        for _ in 0..MOST_BUILDS {
            let mut candidates = self.candidates()?;
            match self.build_and_move(&mut candidates) {
                Ok(Some(view)) => return Ok(view),
                Ok(None) => self.notice(format!(
                    "{} has moved, so the branches are put on it again",
                    self.spec.target
                ))?,
                Err(error) => {
                    if self
                        .link
                        .dir
                        .landing()
                        .is_none_or(|record| record.view.result_branch.is_none())
                    {
                        self.record_progress(&candidates, "the landing stopped")?;
                    }
                    return Err(error);
                }
            }
        }
        Err(Error::new(
            Code::WrongState,
            format!("{} kept moving", self.spec.target),
        )
        .hint("land again when it is quiet"))
    }

    fn finish_interrupted_move(&self, intended: &LandingView) -> Result<bool> {
        let before = self.link.dir.landing().map(|record| record.view.commit);
        self.target.check_is_unlocked()?;
        let may_move = before == Some(self.target.head()?) && self.check_target_is_free().is_ok();
        if may_move && self.target.finish_advance(&intended.commit).is_err() {
            // The Git that the last supervisor started may have outlived it, and be making this very move.
            self.target.check_is_unlocked()?;
        }
        self.target.contains(&intended.commit)
    }

    fn candidates(&self) -> Result<Candidates> {
        let mut candidates = Candidates::load(
            self.git.clone(),
            &self.source,
            &self.spec.tasks,
            self.target.head()?,
        )?;
        for index in 0..candidates.all.len() {
            self.adopt_reworks(&mut candidates, index)?;
        }
        Ok(candidates)
    }

    /// Returns `None` if the target moved meanwhile.
    fn build_and_move(&mut self, candidates: &mut Candidates) -> Result<Option<LandingView>> {
        let gates = LandingGates::of(&self.spec, candidates);
        let (layers, commit) = loop {
            self.record_progress(candidates, "the landing has not finished")?;
            if let Some(built) = self.try_to_build(candidates, &gates)? {
                break built;
            }
        };
        let mut view = candidates.view(&self.spec.target, &commit, Some(&layers));
        let has_gates = !gates
            .for_candidates(layers.layers.iter().map(|(index, _)| *index))
            .is_empty();
        view.checked = has_gates && !layers.layers.is_empty();
        if self.target.head()? != candidates.head {
            return Ok(None);
        }
        if !has_gates && !layers.layers.is_empty() {
            self.notice(crate::model::landing::UNCHECKED.into())?;
        }
        self.note_what_lands(candidates, &view)?;
        if view
            .branches
            .iter()
            .any(|branch| branch.status.is_on_target())
            && !self.target.contains(&commit)?
        {
            self.record_intention(candidates, &view)?;
            if let Err(error) = self.move_target(&commit) {
                return self.keep_result(candidates, view, error);
            }
        }
        self.record(&view, Some(&view))?;
        Ok(Some(view))
    }

    /// One round: stacks, checks and commits the branches. Returns `None` if one of them did not
    /// fit, and has now been reworked or left out.
    fn try_to_build(
        &mut self,
        candidates: &mut Candidates,
        gates: &LandingGates,
    ) -> Result<Option<(Layers, String)>> {
        let (layers, clash) = candidates.stack()?;
        if let Some(clash) = clash {
            if !candidates.leave_out_if_uncommitted(&clash)? {
                let request = ReworkRequest {
                    candidate: clash.candidate,
                    others: candidates.that_change(&layers, &clash.files)?,
                    misfit: Misfit::Conflict(clash.files),
                    below: layers.top().tree.clone(),
                    tree: clash.tree,
                };
                self.rework(candidates, request)?;
            }
            return Ok(None);
        }
        if layers.layers.is_empty() {
            return Ok(Some((layers, candidates.head.clone())));
        }

        let mut runner = LayerGates {
            run: self,
            candidates,
            gates,
            layers: &layers,
        };
        let (position, misfit) = match blame::find(&mut runner, layers.layers.len())? {
            Blame::Target(failure) => {
                let command = &gates.get(failure.gate).gate.command;
                let message = format!(
                    "{} fails `{}` by itself, so no branch is to blame: {}",
                    self.spec.target,
                    one_line(&command.to_string(), 80),
                    last_lines(&failure.output, 8)
                );
                return Err(
                    Error::new(Code::WrongState, message).hint("mend that, then land again")
                );
            }
            Blame::Branch(position, failure) => {
                let command = gates.get(failure.gate).gate.command.to_string();
                (
                    position,
                    Misfit::Gate {
                        command,
                        output: failure.output,
                    },
                )
            }
            Blame::Nobody => match self.commit(candidates, gates, &layers)? {
                Committed::All(commit) => return Ok(Some((layers, commit))),
                Committed::Refused(position, output) => (position, Misfit::Hook(output)),
            },
        };
        let request = ReworkRequest {
            candidate: layers.layers[position].0,
            others: layers.layers[..position]
                .iter()
                .map(|(index, _)| *index)
                .collect(),
            misfit,
            below: layers.first(position).tree.clone(),
            tree: layers.first(position + 1).tree.clone(),
        };
        self.rework(candidates, request)?;
        Ok(None)
    }

    fn commit(
        &mut self,
        candidates: &Candidates,
        gates: &LandingGates,
        layers: &Layers,
    ) -> Result<Committed> {
        let mut planned = Vec::new();
        for (index, stack) in &layers.layers {
            let reworks = self.reworks_of(candidates, *index);
            let reworded = reworks
                .iter()
                .rev()
                .find_map(|task| account_of(&self.link.dir, task).message);
            planned.push(PlannedCommit {
                tree: stack.tree.clone(),
                message: candidates.commit_message(*index, reworded),
            });
        }
        let head = &candidates.head;
        let worktree = self.ready_worktree(head, &layers.top().tree)?;
        let committed = commit_each(&self.git.in_folder(&worktree.path), head, &planned);
        // Its files are no longer those that it was made with, so no gate may run in it.
        self.release_scratch();
        let committed = committed?;
        let Committed::All(commit) = &committed else {
            return Ok(committed);
        };

        // This runs nothing unless a hook has changed the files.
        let tree = self.git.tree_of(commit)?;
        for gate in gates.for_candidates(layers.layers.iter().map(|(index, _)| *index)) {
            if let Some(output) = self.check(
                head,
                &tree,
                gates.get(gate),
                "the files as the hooks left them",
            )? {
                let message = format!(
                    "your commit hooks changed the files, and a gate fails on them: {}",
                    last_lines(&output, 8)
                );
                return Err(Error::new(Code::WrongState, message));
            }
        }
        Ok(committed)
    }

    /// These notes count only once the target has the commit, so they can be made before the move.
    fn note_what_lands(&self, candidates: &Candidates, view: &LandingView) -> Result<()> {
        for (index, entry) in view.branches.iter().enumerate() {
            let candidate = &candidates.all[index];
            if !entry.status.is_on_target() || candidate.status == LandingStatus::UpToDate {
                continue;
            }
            candidate
                .branch
                .workspace()
                .note_landing(&candidate.change.tip, &view.commit)?;
            for worktree in self
                .reworks_of(candidates, index)
                .iter()
                .filter_map(TaskRecord::pinned_worktree)
            {
                let workspace = Workspace::of(&worktree);
                workspace.note_landing(&workspace.position()?.work, &view.commit)?;
            }
        }
        Ok(())
    }

    fn check_target_is_free(&self) -> Result<()> {
        match self.target.checkout()? {
            Some(checkout) => check_checkout_is_free(&self.link.dir.project(), &checkout),
            None => Ok(()),
        }
    }

    fn move_target(&self, commit: &str) -> Result<()> {
        self.check_target_is_free()?;
        if let Some(checkout) = self.target.checkout()? {
            Git::at(&checkout).check_way_is_clear(commit)?;
        }
        self.link.stopped.check()?;
        self.target.advance(commit)
    }

    /// After a move that failed: builds again if the target has moved, and otherwise leaves the
    /// checked result on a branch.
    fn keep_result(
        &self,
        candidates: &Candidates,
        mut view: LandingView,
        cause: Error,
    ) -> Result<Option<LandingView>> {
        if self.target.contains(&view.commit)? {
            self.record(&view, Some(&view))?;
            return Ok(Some(view));
        }
        if self.is_stopped() {
            return Err(cause);
        }
        if self.target.head()? != candidates.head {
            return Ok(None);
        }
        let branch = format!("landed/{}", self.link.dir.short_id());
        self.git
            .set_ref(&format!("refs/heads/{branch}"), &view.commit)?;
        view.withhold(&format!("it is on {branch}, since {}", cause.message));
        view.commit.clone_from(&candidates.head);
        view.result_branch = Some(branch.clone());
        self.record(&view, None)?;
        let message = format!("{} was not moved: {}", self.spec.target, cause.message);
        let hint = format!(
            "the result is on {branch}; once that is mended, land again or `git merge {branch}`"
        );
        Err(Error::new(Code::WrongState, message).hint(hint))
    }

    fn record_progress(&self, candidates: &Candidates, reason: &str) -> Result<()> {
        let mut view = candidates.view(&self.spec.target, &candidates.head, None);
        view.withhold(reason);
        self.record(&view, None)
    }

    fn record_intention(&self, candidates: &Candidates, intended: &LandingView) -> Result<()> {
        let mut view = LandingView {
            commit: candidates.head.clone(),
            ..intended.clone()
        };
        view.withhold("the landing has not finished");
        self.record(&view, Some(intended))
    }

    fn record(&self, view: &LandingView, intended: Option<&LandingView>) -> Result<()> {
        self.link.dir.save_landing(&LandingRecord {
            view: view.clone(),
            intended: intended.cloned(),
        })
    }

    fn notice(&self, text: String) -> Result<()> {
        self.link.log.record(None, EventKind::Notice { text })
    }

    /// Landings in one repository take turns, or each would move the target under the other.
    fn wait_for_turn(&self) -> Result<Lock> {
        let path = self
            .git
            .common_folder()?
            .join("herdr-subagents-landing.lock");
        let mut has_told = false;
        loop {
            if let Some(lock) = Lock::try_take(&path)? {
                return Ok(lock);
            }
            if !has_told {
                // Whoever looks meanwhile should see which branches are waiting.
                if self.link.dir.landing().is_none() {
                    self.record_progress(&self.candidates()?, "the landing has not finished")?;
                }
                self.notice("waiting for another landing in this repository".into())?;
                has_told = true;
            }
            self.link.stopped.check()?;
            std::thread::sleep(TURN_POLL);
        }
    }

    pub(super) fn is_stopped(&self) -> bool {
        self.link.stopped.is_cancelled()
    }

    /// A worktree of this landing at `commit`, furnished by today's settings.
    pub(super) fn new_worktree(&self, name: &str, commit: &str) -> Result<Worktree> {
        let settings = Settings::load(self.link.dir.project().root())?;
        let mut worktree =
            plain_worktree(self.git.folder(), &self.link.run.id, name, name, &settings)?;
        worktree.base = commit.to_owned();
        worktree.automatic = true;
        Ok(worktree)
    }

    /// Adds a task to the run, and returns it once it has settled.
    pub(super) fn run_task(&mut self, task: NewTask) -> Result<TaskRecord> {
        let index = self.link.tasks().len();
        self.link.admit(TaskOrigin::User, vec![task], Vec::new())?;
        self.wait_until(|link| link.tasks()[index].outcome().is_some())?;
        Ok(self.link.tasks()[index].clone())
    }

    fn wait_until(&mut self, holds: impl Fn(&RunLink) -> bool) -> Result<()> {
        while !holds(&self.link) {
            if self.link.changed_tasks(Duration::MAX).is_none() {
                return Err(Error::new(Code::WrongState, "the landing was stopped"));
            }
        }
        Ok(())
    }
}
