//! Takes in what a machine sends back. All of it is data: nothing that the machine says names a place or a process here.

use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

use super::progress::Arrival;
use crate::attempt::report;
use crate::executor::remote::protocol::{
    DOCUMENTS, FINAL_FILES, FarOutcome, INCOMING, INCOMING_REPORT, LIVE_FILES, SentCode,
    outside_document_name, pack_name,
};
use crate::executor::remote::transfer::stays_inside;
use crate::git::{Git, is_object_name};
use crate::model::attempt::{AttemptSpec, AttemptState, Ending};
use crate::model::error::{Code, Error, Result};
use crate::model::limits;
use crate::model::report::Report;
use crate::model::spec::Worktree;
use crate::model::task::{Changes, ErrorKind};
use crate::model::text::quoted;
use crate::model::time::now;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};
use crate::workspace::Workspace;
use crate::workspace::branch::Position;

/// Whether a machine may write the file `name` in an attempt's folder.
pub fn is_expected(name: &Path) -> bool {
    let text = name.to_string_lossy();
    let number = text
        .strip_prefix("gate-")
        .and_then(|rest| rest.strip_suffix(".txt"));
    let is_below = |folder| name.starts_with(folder) && name != Path::new(folder);
    LIVE_FILES.contains(&&*text)
        || FINAL_FILES.contains(&&*text)
        || number.is_some_and(|number| number.parse::<u16>().is_ok())
        || is_below(DOCUMENTS)
        || is_below(INCOMING)
}

/// What is kept of the state that the wrapper there has written. Every field is named, so that a new one cannot come
/// in without a decision.
pub fn state_at_home(far: AttemptState) -> AttemptState {
    let is_plain = |id: &String| {
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
        id.chars().all(is_allowed) && !id.starts_with('-')
    };
    AttemptState {
        out_of_reach: None,
        wrapper: None,
        process: None,
        transcript: None,
        subagent_transcripts: Vec::new(),
        at_rest: false,
        closed: false,
        lingering: false,
        conversation_id: far.conversation_id.filter(is_plain),
        model: far.model.filter(|model| !model.starts_with('-')),
        waiting_for: far.waiting_for,
        attention: far.attention,
        stalled: far.stalled,
        times_left_idle: far.times_left_idle,
        tool: far.tool,
        progress: far.progress,
        usage: far.usage,
        review_usage: far.review_usage,
        notices: far.notices,
        refusals: far.refusals,
        questions: far.questions,
        messages: far.messages,
        under_way: far.under_way,
    }
}

/// An attempt that has ended on its machine, with its files already in its folder here.
pub struct Homecoming<'a> {
    pub dir: &'a AttemptDir,
    pub spec: &'a AttemptSpec,
    pub worktree: &'a Worktree,
    pub machine: &'a str,
    pub sent: &'a SentCode,
}

impl Homecoming<'_> {
    /// Puts the work on its branch, and the report and the ending on record. It can be done twice. Work that cannot be
    /// taken is no error: it stays on the machine, and the changes say so.
    pub fn take_in(&self, outcome: FarOutcome) -> Result<Arrival> {
        let workspace = Workspace::of(self.worktree);
        let far_changes = outcome.changes.clone().unwrap_or_default();
        let fault = self.take_work(&workspace, &outcome.work).err();
        let unsaved = fault.map(|error| error.message).or(far_changes.unsaved);
        let mut changes = Changes {
            base_commit: Some(self.worktree.base.clone()),
            unsaved: unsaved.map(|reason| self.still_on_machine(&reason, &outcome.worktree)),
            ..far_changes
        };
        changes.commit_first.retain(|path| stays_inside(path));
        changes.set_files(workspace.changed_files().unwrap_or_default());

        self.take_report(&outcome.worktree)?;
        let ending = self.record_ending(outcome)?;
        Ok(Arrival {
            ending,
            changes: Some(changes),
        })
    }

    fn still_on_machine(&self, reason: &str, folder: &Path) -> String {
        let machine = quoted(self.machine);
        format!(
            "{reason}; its worktree is {} on the machine {machine}",
            folder.display()
        )
    }

    fn take_work(&self, workspace: &Workspace, work: &[(PathBuf, Position)]) -> Result<()> {
        // A worktree that the user did not ask for leaves no branch if nothing changed, so none is made.
        if work.is_empty() && self.worktree.automatic {
            return Ok(());
        }
        workspace.create_branch_at(&self.sent.position)?;
        let mut of_top = None;
        for (index, (place, position)) in work.iter().enumerate() {
            let commits = position.commits();
            let is_sound = commits.iter().all(|commit| is_object_name(commit));
            if !is_sound || !self.sent.commits.contains_key(place) {
                let message = "the machine named work that cannot be this task's";
                return Err(Error::new(Code::InvalidReport, message));
            }
            let git = Git::at(&self.worktree.repository).in_folder(place);
            git.add_checked_pack(&self.dir.path().join(pack_name(index)), &commits)?;
            if place.as_os_str().is_empty() {
                of_top = Some(position);
            } else {
                workspace.take_submodule_work(place, position)?;
            }
        }
        // The branch moves last, so that it never names a submodule's commit that is not here.
        let Some(position) = of_top else {
            return Ok(());
        };
        let spare = format!("{}-{}", self.worktree.branch, self.spec.id.short());
        workspace.take_work(&self.sent.position, position, &spare)
    }

    /// A report that cannot be read is left out, and the ending then says so.
    fn take_report(&self, far_worktree: &Path) -> Result<()> {
        let incoming = self.dir.path().join(INCOMING_REPORT);
        let Ok(Some(bytes)) = files::read_plain(&incoming, limits::REPORT_FILE) else {
            return Ok(());
        };
        let Ok(mut report) = serde_json::from_slice::<Report<Box<RawValue>>>(&bytes) else {
            return Ok(());
        };
        report.attempt_id = self.spec.id.clone();
        report.reported_at = now();
        for (index, document) in report.documents.iter_mut().enumerate() {
            let name = document_name(index, &document.path, far_worktree);
            document.path = self.worktree.path.join(name);
        }
        files::write_json(&self.dir.report_path(), &report, Durability::Synced)
    }

    fn record_ending(&self, outcome: FarOutcome) -> Result<Ending> {
        let FarOutcome { seal, ending, .. } = outcome;
        let result = self.dir.result_path().metadata();
        let is_too_long = result.is_ok_and(|file| file.len() > limits::RESULT as u64);
        if is_too_long {
            files::write(&self.dir.result_path(), b"", Durability::Cached)?;
        }
        let is_believed = !is_too_long && report::has_arrived(self.dir, self.spec);
        let has_report = seal == Ending::Completed && is_believed;
        let (seal, ending) = if ending == Ending::Completed && !has_report {
            let message = "its machine said that it completed, and sent no valid report";
            let failed = Ending::failed(ErrorKind::InvalidReport, message);
            (failed.clone(), failed)
        } else {
            (seal, ending)
        };
        if seal == Ending::Completed {
            files::write_json(&self.dir.gate_path(), &ending, Durability::Synced)?;
        }
        files::write_json(&self.dir.seal_path(), &seal, Durability::Synced)?;
        Ok(ending)
    }
}

/// The place below the worktree here by which a report's Nth document is known. Its copy has the same name.
fn document_name(index: usize, far_path: &Path, far_worktree: &Path) -> PathBuf {
    match far_path.strip_prefix(far_worktree) {
        Ok(inside) if stays_inside(inside) => inside.to_owned(),
        _ => outside_document_name(index, far_path),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::attempt::ProcessId;

    #[test]
    fn a_machine_writes_logs_and_documents_but_no_record_that_is_acted_on() {
        for name in ["result.md", "session.jsonl", "gate-2.txt", "documents/a/b"] {
            assert!(is_expected(Path::new(name)), "{name}");
        }
        for name in [
            "attempt.json",
            "state.json",
            "pane.json",
            "processes.json",
            "report.json",
            "link.json",
            "nested/run",
            "inbox/1.json",
            "gate-x/y.txt",
            "documents",
        ] {
            assert!(!is_expected(Path::new(name)), "{name}");
        }
    }

    #[test]
    fn a_state_from_elsewhere_names_no_process_or_file_here() {
        let process = Some(ProcessId { pid: 1, started: 1 });
        let far = AttemptState {
            wrapper: process,
            process,
            transcript: Some("/private/notes".into()),
            conversation_id: Some("../other".into()),
            progress: Some("half-way".into()),
            closed: true,
            ..AttemptState::default()
        };
        let expected = AttemptState {
            progress: Some("half-way".into()),
            ..AttemptState::default()
        };
        assert_eq!(state_at_home(far), expected);
    }

    #[test]
    fn every_document_gets_a_name_below_the_worktree() {
        let name = |path| document_name(3, Path::new(path), Path::new("/far/tree"));
        assert_eq!(name("/far/tree/docs/a.md"), Path::new("docs/a.md"));
        assert_eq!(name("/far/notes.md"), Path::new(".elsewhere/3/notes.md"));
        assert_eq!(name("/far/tree/../../x"), Path::new(".elsewhere/3/x"));
        assert_eq!(name("/far/tree/.."), Path::new(".elsewhere/3/document"));
    }
}
