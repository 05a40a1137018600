//! Decides whether a task that has `approve` may be launched, and takes a person's answer.

use super::ledger::RunLedger;
use crate::executor;
use crate::model::approval::{Approval, Consent};
use crate::model::attempt::Answer;
use crate::model::error::{Code, Error, Result};
use crate::model::event::EventKind;
use crate::model::id::Id;
use crate::model::task::{ErrorKind, Failure, Outcome};
use crate::model::text::{one_line, quoted};
use crate::model::view::address;
use crate::scheduler::TaskIndex;
use crate::store::files::{self, Durability};

/// Where a task's next launch stands with the person who must approve it.
#[derive(Debug, PartialEq)]
pub enum Clearance {
    Given,
    Awaited,
    /// It will not be launched, and settles like this.
    Denied(Outcome),
}

/// Asks for approval of the task's next launch, unless just that launch has been asked about. It is safe to repeat.
pub fn seek(ledger: &mut RunLedger, index: TaskIndex) -> Result<Clearance> {
    let launch = match executor::describe_launch(&ledger.plan(index, 0))? {
        Ok(launch) => launch,
        Err(failure) => return Ok(Clearance::Denied(Outcome::Failed(failure))),
    };
    let task = &ledger.tasks()[index];
    let task_dir = ledger.dir().task(task);
    let mut asked = task.next_approval();
    if let Some(approval) = asked {
        let shown = files::read_text(&task_dir.approval_path(&approval.question.id))?;
        asked = asked.filter(|_| shown.as_ref() == Some(&launch));
    }
    if let Some(answer) = asked.and_then(|approval| approval.question.answer.as_ref()) {
        return Ok(clearance_from(answer));
    }
    if ledger.run().options.unattended {
        // A blank line comes before the command or prompt. It would be lost on one line, so a colon takes its place.
        let description = launch.replacen("\n\n", ": ", 1);
        let message = format!(
            "it needs a person's approval, and the run is unattended:\n{}",
            one_line(&description, 2000)
        );
        let failure = Failure::new(ErrorKind::Unattended, message);
        return Ok(Clearance::Denied(Outcome::Failed(failure)));
    }
    if asked.is_some() {
        return Ok(Clearance::Awaited);
    }

    let address = address(&task.run_id, &task.spec.name, task.order);
    let approval = Approval::new(task.attempts + 1, &launch, &address);
    let path = task_dir.approval_path(&approval.question.id);
    files::write(&path, launch.as_bytes(), Durability::Synced)?;
    let question = approval.question.clone();
    ledger.set_approval(index, approval)?;
    ledger.note(index, EventKind::Asked { question })?;
    Ok(Clearance::Awaited)
}

fn clearance_from(answer: &Answer) -> Clearance {
    if Consent::of(answer) == Some(Consent::Given) {
        return Clearance::Given;
    }
    let message = format!("it was not approved: {}", one_line(&answer.text, 400));
    let failure = Failure::new(ErrorKind::NotApproved, message);
    Clearance::Denied(Outcome::Skipped(failure))
}

/// Puts the answer to the task's open approval on record. The inner error is a refusal, for the sender.
pub fn record_answer(
    ledger: &mut RunLedger,
    index: TaskIndex,
    question: &Id,
    answer: Answer,
) -> Result<Result<()>> {
    let task = &ledger.tasks()[index];
    let refusal = |complaint: &str| {
        let message = format!("task {} {complaint}", quoted(&task.spec.name));
        Ok(Err(Error::new(Code::WrongState, message)))
    };
    let asked = task.approval.as_deref();
    let Some(approval) = asked.filter(|approval| approval.question.id == *question) else {
        return refusal("no longer asks that; `status` shows what it would run now");
    };
    match &approval.question.answer {
        // An earlier supervisor recorded it, and died before it replied.
        Some(first) if *first == answer => return Ok(Ok(())),
        Some(first) => return refusal(&format!("was already answered: {}", quoted(&first.text))),
        None if task.outcome().is_some() => return refusal("has already ended"),
        None => {}
    }
    let text = answer.text.clone();
    let mut answered = approval.clone();
    answered.question.answer = Some(answer);
    ledger.set_approval(index, answered)?;
    ledger.note(index, EventKind::Answered { text })?;
    Ok(Ok(()))
}
