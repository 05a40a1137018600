//! How a child in a sandbox reports. It cannot write the attempt's records, so it leaves its draft in
//! its own folder, and the wrapper submits that and leaves the outcome beside it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::{Receipt, ReportDraft, invalid, submit};
use crate::model::attempt::AttemptSpec;
use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::model::limits;
use crate::model::mail::AgentEvent;
use crate::process::watch::FolderWatch;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

const DRAFT: &str = "draft";
const RESULT: &str = "result";
const OUTCOME: &str = "outcome";
/// How often a waiting child looks whether its attempt has ended.
const END_POLL: Duration = Duration::from_millis(200);

/// Hands `draft` to the wrapper, and waits to hear what became of it.
pub fn hand_in(dir: &AttemptDir, mut draft: ReportDraft) -> Result<Receipt> {
    let folder = dir.child_folder();
    let name = folder.join(Id::random().as_str());
    let changes = FolderWatch::of(&folder);
    let result = std::mem::take(&mut draft.result);
    files::write(&name.with_extension(RESULT), &result, Durability::Cached)?;
    let encoded = serde_json::to_vec(&draft).at("encode", &name)?;
    files::write(&name.with_extension(DRAFT), &encoded, Durability::Cached)?;
    dir.agent_events().post(&AgentEvent::Activity)?;
    loop {
        // This is read first, so that an outcome which came just before the end is still found.
        let has_ended = !dir.has_wrapper() || dir.seal().is_some();
        if let Some(outcome) = files::read_json(&name.with_extension(OUTCOME))? {
            return outcome;
        }
        if has_ended {
            return Ok(Receipt::Late);
        }
        changes.wait(END_POLL);
    }
}

/// Submits each draft that the child has handed in.
pub fn submit_handed_in(dir: &AttemptDir, spec: &AttemptSpec) {
    for path in drafts(dir) {
        let outcome = read_draft(&path).and_then(|draft| submit(dir, spec, draft));
        let _ = std::fs::remove_file(&path);
        let _ = std::fs::remove_file(path.with_extension(RESULT));
        // If this fails, the child waits until its attempt ends.
        let _ = files::write_json(&path.with_extension(OUTCOME), &outcome, Durability::Cached);
    }
}

fn drafts(dir: &AttemptDir) -> Vec<PathBuf> {
    let mut paths = files::list(&dir.child_folder()).unwrap_or_default();
    paths.retain(|path| path.extension().is_some_and(|it| it == DRAFT));
    paths
}

fn read_draft(path: &Path) -> Result<ReportDraft> {
    let over_limit = |what: &str, limit: usize| {
        invalid(format!(
            "{what} is over the limit of {}",
            limits::size(limit)
        ))
    };
    let encoded = files::read_plain(path, limits::REPORT_FILE)?
        .ok_or_else(|| over_limit("as JSON it", limits::REPORT_FILE))?;
    let mut draft: ReportDraft = serde_json::from_slice(&encoded).map_err(invalid)?;
    draft.result = files::read_plain(&path.with_extension(RESULT), limits::RESULT)?
        .ok_or_else(|| over_limit("\"result\"", limits::RESULT))?;
    Ok(draft)
}
