//! What the launch loop holds for one attempt, and the I/O that concerns that attempt alone.

use std::path::PathBuf;

use super::finalize::Finalization;
use super::launch::{Launch, LaunchPurpose};
use super::launcher::Launcher;
use super::panes::{PaneJob, Panes, Vacancy};
use super::wrapper_socket::{LaunchToken, WrapperLink};
use crate::attempt::handshake::Welcome;
use crate::attempt::teardown;
use crate::executor::{AttemptKey, ReadyAttempt};
use crate::model::attempt::{AttemptState, Ending, StopCause};
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::mail::Control;
use crate::model::pane::{Pane, Server};
use crate::model::spec::Access;
use crate::model::task::TaskRecord;
use crate::model::text::one_line;
use crate::mux::PaneRequest;
use crate::process::background;
use crate::process::cancel::CancelToken;
use crate::process::environment::Environment;
use crate::process::sweep::ProcessMatcher;
use crate::runner::{self, Style};
use crate::store::{AttemptDir, Verdict};

/// One live attempt: its state machine, its pane and the link to its wrapper.
pub struct LocalAttempt {
    pub launch: Launch,
    pub dir: AttemptDir,
    pub cancellation: CancelToken,
    task: TaskFacts,
    /// Known once its folder is written.
    pub id: Option<Id>,
    pub base_commit: Option<String>,
    /// It runs on another machine, and has a follower in place of a wrapper here.
    pub is_remote: bool,
    /// The finished pane whose room its own is to take.
    pub room: Option<Vacancy>,
    /// The latest request for a pane. An adopted attempt has none.
    pub requested: Option<(LaunchToken, PaneRequest)>,
    pub pane: Option<Pane>,
    pub link: Option<WrapperLink>,
    /// The state that the supervisor was last told.
    told_state: AttemptState,
}

/// The little that a launch needs of its task's record.
struct TaskFacts {
    pane_title: String,
    pane_cwd: PathBuf,
    has_earlier_changes: bool,
    /// Its agent says when it is at rest, and nothing has to be checked, saved or written after it.
    can_end_early: bool,
}

impl TaskFacts {
    fn of(task: &TaskRecord) -> Self {
        let spec = &task.spec;
        let tells_when_at_rest = spec
            .agent()
            .is_some_and(|agent| runner::of(&agent.runner).style() == Style::Standby);
        Self {
            pane_title: format!("{:02} · {}", task.order, one_line(spec.title(), 60)),
            // A worktree does not exist until the wrapper has made it.
            pane_cwd: match &spec.worktree {
                Some(worktree) => worktree.repository.clone(),
                None => spec.cwd.clone(),
            },
            has_earlier_changes: task.changes.is_some(),
            can_end_early: tells_when_at_rest
                && spec.access == Access::Read
                && spec.worktree.is_none()
                && !spec.has_checks()
                && spec.output.is_none()
                && spec.default_output.is_none(),
        }
    }
}

impl LocalAttempt {
    pub fn new(launch: Launch, dir: AttemptDir, task: &TaskRecord) -> Self {
        Self {
            launch,
            dir,
            cancellation: CancelToken::default(),
            task: TaskFacts::of(task),
            id: None,
            base_commit: None,
            is_remote: false,
            room: None,
            requested: None,
            pane: None,
            link: None,
            told_state: AttemptState::default(),
        }
    }

    pub fn has_token(&self, token: &str) -> bool {
        self.requested.as_ref().is_some_and(|(own, _)| own == token)
    }

    /// Whether its launch line names the socket that `launcher` listens on now.
    pub fn can_reach(&self, launcher: &Launcher) -> bool {
        self.requested.as_ref().is_some_and(|(token, request)| {
            request.argv == launcher.socket.wrapper_argv(token, self.is_remote)
        })
    }

    pub fn open_pane(&mut self, key: AttemptKey, purpose: LaunchPurpose, launcher: &Launcher) {
        let token = Id::random().short().to_owned();
        let request = PaneRequest {
            title: self.task.pane_title.clone(),
            cwd: self.task.pane_cwd.clone(),
            argv: launcher.socket.wrapper_argv(&token, self.is_remote),
            standby: purpose == LaunchPurpose::Standby,
            room: None,
            receipt: self.dir.pane_receipt_path(),
        };
        let job = PaneJob::Open(key, request.clone(), self.dir.clone());
        launcher.panes.place(job, self.room.take());
        self.requested = Some((token, request));
    }

    pub fn check_pane(&self, key: AttemptKey, retype: bool, panes: &Panes) {
        if let (Some(pane), Some((_, request))) = (&self.pane, &self.requested) {
            let request = retype.then(|| request.clone());
            panes.send(PaneJob::Check(key, pane.clone(), request));
        }
    }

    pub fn promote_pane(&self, panes: &mut Panes) {
        if let Some(pane) = self.visible_pane() {
            let job = PaneJob::Promote(pane.clone(), self.task.pane_title.clone());
            let room = panes.take_vacancy();
            panes.place(job, room);
        }
    }

    /// Gives up its pane, if it has a visible one.
    pub fn take_pane(&mut self) -> Option<Vacancy> {
        let pane = self.visible_pane()?.clone();
        self.pane = None;
        Some(Vacancy {
            pane,
            attempt: self.dir.clone(),
            link: self.link.take(),
        })
    }

    fn visible_pane(&self) -> Option<&Pane> {
        self.pane
            .as_ref()
            .filter(|pane| pane.server != Server::Headless)
    }

    pub fn welcome(&self, purpose: LaunchPurpose, retyped: bool, launcher: &Launcher) {
        let (Some(link), Some(id), Some(pane)) = (&self.link, &self.id, &self.pane) else {
            return;
        };
        link.welcome(Welcome {
            attempt_dir: self.dir.path().to_owned(),
            attempt_id: id.clone(),
            program: launcher.socket.program().to_owned(),
            pane: pane.clone(),
            resent: retyped,
            standby: purpose == LaunchPurpose::Standby,
            gate_only: matches!(purpose, LaunchPurpose::Gate { .. }),
            environment: Environment::of_caller().to_bytes(),
        });
    }

    pub fn as_ready(&self) -> ReadyAttempt {
        ReadyAttempt {
            pane_id: self.visible_pane().map(|pane| pane.id.clone()),
            base_commit: self.base_commit.clone(),
        }
    }

    pub fn post_stop(&self, cause: StopCause) -> Result<()> {
        match self.dir.controls().post(&Control::Stop { cause }) {
            Ok(()) => Ok(()),
            // Even on a full disk, a cancelled child must end.
            Err(_) => self.kill_wrapper(),
        }
    }

    pub fn kill_wrapper(&self) -> Result<()> {
        let Some(id) = self.id.clone() else {
            return Ok(());
        };
        let matcher = ProcessMatcher::new(id, self.dir.state().wrapper);
        let dir = self.dir.clone();
        background(move || matcher.end_with(&teardown::load_descendants(&dir)))
    }

    pub fn finalization(&mut self, called_off: Option<Ending>, is_void: bool) -> Finalization {
        if called_off.is_some() {
            // This turns away a wrapper that waits for its welcome.
            self.link = None;
        }
        Finalization {
            dir: self.dir.clone(),
            pane: self.pane.clone().or_else(|| self.dir.pane()),
            called_off,
            withdraws_worktree: is_void && !self.task.has_earlier_changes,
            cancellation: self.cancellation.clone(),
        }
    }

    pub fn reset_gate(&mut self) {
        self.pane = None;
        self.link = None;
        // The attempt is open again, so that whoever finalizes it after a crash looks for its new pane.
        let mut state = self.dir.state();
        state.closed = false;
        let _ = self.dir.save_state(&state);
        let _ = std::fs::remove_file(self.dir.gate_path());
    }

    /// The wrapper's state, if it has changed since the last call.
    pub fn new_state(&mut self) -> Option<AttemptState> {
        let state = self.dir.state();
        if state == self.told_state {
            return None;
        }
        self.told_state = state.clone();
        Some(state)
    }

    /// An agent takes a moment to exit, and the next task need not wait for that when the outcome cannot change.
    pub fn is_at_rest(&self) -> bool {
        let has_result = || {
            let metadata = self.dir.result_path().metadata();
            metadata.is_ok_and(|result| result.len() > 0)
        };
        self.task.can_end_early
            && self.told_state.at_rest
            && has_result()
            && self.dir.verdict(false) == Verdict::Ended(Ending::Completed)
    }
}
