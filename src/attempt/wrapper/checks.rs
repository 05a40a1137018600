//! What follows a completed report: `expectChanges`, the criteria, the gates and the review, in that order.
//!
//! The cheapest check comes first, and the first that fails ends the attempt. All of them can be run again, which is
//! what happens when a wrapper is cut off among them.

use super::{Interruption, Wrapper};
use crate::attempt::review::prompt::{self, WriterReport};
use crate::attempt::review::{ReviewFindings, ReviewJob};
use crate::attempt::{output, report};
use crate::git::is_checkout;
use crate::model::attempt::Ending;
use crate::model::error::Result;
use crate::model::guards::acceptance::{CheckRecord, Reviewer};
use crate::model::task::{ErrorKind, Failure};
use crate::model::text::{clip, one_line};
use crate::process::cancel::CancelToken;
use crate::store::files::{self, Durability};
use crate::workspace::{Activity, own_work};

/// How much of a reviewer's objections a task's `error` holds. The next attempt is told more.
const LONGEST_OBJECTIONS: usize = 2000;

impl Wrapper {
    /// Notes what the checkout holds before the work begins, if any check will ask what the task changed.
    pub(super) async fn note_files_before(&mut self) -> Result<(), Interruption> {
        let task = &self.spec.task;
        let is_asked = task.guards.expect_changes || task.reviewers().next().is_some();
        if !is_asked || task.is_reader() || !is_checkout(&task.checkout) {
            return Ok(());
        }
        let task_dir = self.dir.task();
        let earlier = (0..self.spec.number)
            .rev()
            .map(|number| task_dir.attempt(number).checks())
            .find(|record| record.files_before.is_some());
        let files = self
            .with_git(move |git| own_work::files_without_work(git, earlier.as_ref()))
            .await?;
        Ok(self.dir.save_checks(&CheckRecord {
            files_before: Some(files),
            ..CheckRecord::default()
        })?)
    }

    /// Runs every check of the task. The ending is `Completed` only if all of them pass.
    pub(super) async fn run_checks(&mut self) -> Result<Ending, Interruption> {
        self.machine.gating();
        // The work is saved first, so that nothing which a gate or a reviewer makes is taken for it.
        self.begin(Activity::Gating).await?;
        self.replace_agent_screen();
        let mut record = self.start_record().await?;
        if let Some(failure) = self
            .check_changes(&record)
            .or_else(|| self.check_criteria())
        {
            return Ok(Ending::Failed(failure));
        }
        if let Err(failure) = self.save_output_for_gates() {
            return Ok(Ending::Failed(failure));
        }
        let gated = self.run_gates(&mut record).await?;
        match self.spec.task.reviewer().cloned() {
            Some(reviewer) if gated == Ending::Completed => self.run_review(reviewer, record).await,
            _ => Ok(gated),
        }
    }

    /// A `file-only` result is meant to be read from its file, so the gates find it there.
    fn save_output_for_gates(&self) -> Result<(), Failure> {
        match &self.spec.task.output {
            Some(path) if self.spec.task.is_file_only() => {
                output::deliver(&self.dir.result_path(), path, &CancelToken::default())
            }
            _ => Ok(()),
        }
    }

    /// A record with no check made. The files stay as they were first seen, since a gate may have run since.
    async fn start_record(&mut self) -> Result<CheckRecord, Interruption> {
        let saved = self.dir.checks();
        let mut record = CheckRecord {
            files_before: saved.files_before,
            files_after: saved.files_after,
            ..CheckRecord::default()
        };
        if record.files_before.is_some() && record.files_after.is_none() {
            record.files_after = Some(self.with_git(own_work::read_files).await?);
        }
        self.dir.save_checks(&record)?;
        Ok(record)
    }

    fn check_changes(&self, record: &CheckRecord) -> Option<Failure> {
        let has_changed_nothing = record.files_before == record.files_after;
        (self.spec.task.guards.expect_changes && has_changed_nothing).then(|| {
            let message =
                "it reported success, but changed no file, and the task has expectChanges";
            Failure::new(ErrorKind::NoChanges, message)
        })
    }

    fn check_criteria(&self) -> Option<Failure> {
        let answers = self.dir.report_without_data()?.criteria;
        let mut message = "its own report says that a criterion is not met:".to_owned();
        let unmet = report::unmet_criteria(&answers, self.spec.task.criteria());
        for answer in &unmet {
            let criterion = one_line(&answer.text, 200);
            message += &format!("\n- {criterion}: {}", one_line(&answer.evidence, 400));
        }
        (!unmet.is_empty()).then(|| Failure::new(ErrorKind::Rejected, message))
    }

    async fn run_review(
        &mut self,
        reviewer: Reviewer,
        mut record: CheckRecord,
    ) -> Result<Ending, Interruption> {
        // This undoes the gates' edits in a worktree, so that the reviewer reads what is on the branch.
        self.begin(Activity::Gating).await?;
        self.terminal
            .say(&format!("Review: {}", reviewer.agent.persona));
        self.machine.state.waiting_for = Some("its reviewer".into());
        let reviewed = self.wait_for_review(reviewer, &record).await;
        self.machine.state.waiting_for = None;
        self.count_review_usage();
        if let Some(session) = &mut self.session {
            session.catch_up(&mut self.machine.state);
        }
        let findings = match reviewed? {
            Ok(findings) => findings,
            Err(failure) if failure.error_kind == ErrorKind::Budget => {
                let message = format!("its reviewer was stopped: {}", failure.error);
                return Ok(Ending::failed(ErrorKind::Budget, message));
            }
            Err(failure) => {
                let message = format!("its reviewer gave no verdict: {failure}");
                return Ok(Ending::failed(ErrorKind::ReviewFailed, message));
            }
        };
        let text = format!("{}\n\n{}\n", findings.objections(), findings.result.trim());
        files::write(&self.dir.review_path(), text.as_bytes(), Durability::Synced)?;
        record.review = Some(findings.review.clone());
        self.dir.save_checks(&record)?;
        if !findings.is_blocked() {
            return Ok(Ending::Completed);
        }
        let objections = clip(&findings.objections(), LONGEST_OBJECTIONS);
        Ok(Ending::failed(
            ErrorKind::Rejected,
            format!("its reviewer blocked it:\n{objections}"),
        ))
    }

    async fn wait_for_review(
        &mut self,
        reviewer: Reviewer,
        record: &CheckRecord,
    ) -> Result<Result<ReviewFindings, Failure>, Interruption> {
        let job = self.review_job(reviewer);
        let trees = record.files_before.clone().zip(record.files_after.clone());
        self.with_git(move |git| {
            let diff = match &trees {
                Some((before, after)) => Some(own_work::readable_diff(git, before, after)?),
                None => None,
            };
            let diff = diff.as_deref();
            let report = writer_report(&job)?;
            let prompt =
                |path: &_| prompt::for_review(&job.spec, &job.reviewer, &report, diff, path);
            job.run(diff, prompt, git.cancel_token())
        })
        .await
    }
}

fn writer_report(job: &ReviewJob) -> Result<WriterReport> {
    let missing = || files::damaged(&job.dir.report_path(), "it cannot be read");
    let report = job.dir.report_without_data().ok_or_else(missing)?;
    let result = files::read(&job.dir.result_path())?.unwrap_or_default();
    Ok(WriterReport {
        summary: report.summary,
        result: String::from_utf8_lossy(&result).into_owned(),
        answers: report.criteria,
    })
}
