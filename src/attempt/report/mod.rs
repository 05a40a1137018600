//! Submitting a report, and sealing an attempt. Both take one lock, and whichever comes first wins.

mod criteria;
mod draft;
mod gate_data;
pub mod handover;
mod rules;
mod size;

use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::criteria::unmet as unmet_criteria;
pub use self::draft::{ReportDraft, data_in_output};
pub use self::gate_data::set_data_from_gate;
use self::size::DataSize;
use crate::model::attempt::{AttemptSpec, Ending};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::limits;
use crate::model::report::Report;
use crate::model::task::ErrorKind;
use crate::model::time::now;
use crate::process::lock::Lock;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

/// Indentation can make a report many times larger, so one with more values than this gets none.
const MOST_VALUES_INDENTED: usize = 10_000;

/// A report with the size of its data in place of the data, which is all that most readers need.
type ReportOutline = Report<DataSize>;

/// What became of a valid report.
#[derive(Serialize, Deserialize)]
pub enum Receipt {
    Accepted,
    /// The attempt had ended already. The report is kept, and changes nothing.
    Late,
}

/// The error that tells a child to correct its report.
pub fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidReport, format!("invalid report: {message}"))
        .hint("correct it and report again")
}

/// Checks a report and stores it. The first valid report of an attempt stands: the same one again is
/// accepted, and a different one is refused.
pub fn submit(dir: &AttemptDir, spec: &AttemptSpec, mut draft: ReportDraft) -> Result<Receipt> {
    let result = std::mem::take(&mut draft.result);
    if result.len() > limits::RESULT {
        let limit = limits::size(limits::RESULT);
        return Err(invalid(format_args!(
            "\"result\" is over the limit of {limit}"
        )));
    }
    let report = complete(draft, spec)?;
    let encoded = check_and_encode(&report, spec).map_err(invalid)?;

    let _lock = Lock::take(&dir.seal_lock_path())?;
    if has_arrived(dir, spec)
        && let Some(first) = dir.report()
    {
        let repeated = Report {
            reported_at: first.reported_at,
            ..report
        };
        if repeated == first && files::read(&dir.result_path())? == Some(result) {
            return Ok(Receipt::Accepted);
        }
        return Err(Error::new(
            Code::ReportConflict,
            "this attempt has already reported, and its first report stands",
        ));
    }
    let (result_path, report_path, receipt) = match dir.seal() {
        None => (dir.result_path(), dir.report_path(), Receipt::Accepted),
        Some(_) => (
            dir.late_result_path(),
            dir.late_report_path(),
            Receipt::Late,
        ),
    };
    // The result goes first, because readers take the report to mean that both are there.
    files::write(&result_path, &result, Durability::Synced)?;
    files::write(&report_path, &encoded, Durability::Synced)?;
    sync_names(dir.path())?;
    Ok(receipt)
}

/// True if a valid report is in place.
pub fn has_arrived(dir: &AttemptDir, spec: &AttemptSpec) -> bool {
    matches!(read_checked(dir, spec), Ok(Some(_)))
}

/// The summary of the report that stands: none if the attempt was sealed before it came.
pub fn summary(dir: &AttemptDir) -> Option<String> {
    let outline: ReportOutline = read(dir).ok()??;
    match dir.seal() {
        Some(seal) if seal != ending_of(&outline) => None,
        _ => Some(outline.summary),
    }
}

/// Closes the attempt with `ending`, unless a report or another ending came first. Returns the one that stands.
pub fn seal(dir: &AttemptDir, spec: &AttemptSpec, ending: Ending) -> Result<Ending> {
    let _lock = Lock::take(&dir.seal_lock_path())?;
    if let Some(first) = dir.seal() {
        return Ok(first);
    }
    let mut durability = Durability::Synced;
    let ending = match read_checked(dir, spec) {
        Ok(Some(outline)) => {
            // The report is on the disk already, and this seal can be derived from it again.
            durability = Durability::Cached;
            ending_of(&outline)
        }
        Err(fault) if matches!(ending, Ending::Failed(_) | Ending::Completed) => {
            let message = format!("its report.json is invalid: {fault}");
            Ending::failed(ErrorKind::InvalidReport, message)
        }
        Ok(None) | Err(_) => ending,
    };
    files::write_json(&dir.seal_path(), &ending, durability)?;
    Ok(ending)
}

/// Adds what the child does not say: the attempt, the time, the documents' full paths and the criteria's words.
fn complete(mut draft: ReportDraft, spec: &AttemptSpec) -> Result<Report> {
    for document in &mut draft.documents {
        if document.path.as_os_str().is_empty() {
            return Err(invalid("an entry of \"documents\" has no \"path\""));
        }
        document.path = spec.task.cwd.join(&document.path).components().collect();
    }
    criteria::identify(&mut draft.criteria, spec.task.criteria());
    Ok(Report {
        attempt_id: spec.id.clone(),
        status: draft.status,
        summary: draft.summary,
        documents: draft.documents,
        error: draft.error.filter(|error| !error.trim().is_empty()),
        data: draft.data,
        commit_message: draft.commit_message.filter(|text| !text.trim().is_empty()),
        criteria: draft.criteria,
        notes: draft.notes,
        reported_at: now(),
    })
}

/// The bytes of `report.json`, or what is wrong with the report.
fn check_and_encode(report: &Report, spec: &AttemptSpec) -> Result<Vec<u8>, String> {
    let measured = report.data.as_ref().map(DataSize::deserialize).transpose();
    let size = measured.map_err(|fault| fault.to_string())?;
    rules::check_outline(&report.with_data(size), spec)?;
    if let Some(schema) = rules::required_schema(report.status, spec) {
        rules::check_against_schema(report.data.as_ref(), schema)?;
    }
    let encoded = if size.is_some_and(|size| size.values > MOST_VALUES_INDENTED) {
        serde_json::to_vec(report)
    } else {
        serde_json::to_vec_pretty(report)
    };
    let mut bytes = encoded.map_err(|fault| fault.to_string())?;
    bytes.push(b'\n');
    check_file_size(bytes.len() as u64)?;
    Ok(bytes)
}

/// A child can write `report.json` without us, so it is checked again when it is read. Its data is
/// parsed only if it is within the limits and has a schema to meet.
fn read_checked(dir: &AttemptDir, spec: &AttemptSpec) -> Result<Option<ReportOutline>, String> {
    let Some(outline) = read::<DataSize>(dir)? else {
        return Ok(None);
    };
    rules::check_outline(&outline, spec)?;
    if let Some(schema) = rules::required_schema(outline.status, spec) {
        let data = read::<Value>(dir)?.and_then(|report| report.data);
        rules::check_against_schema(data.as_ref(), schema)?;
    }
    Ok(Some(outline))
}

fn read<Data: DeserializeOwned>(dir: &AttemptDir) -> Result<Option<Report<Data>>, String> {
    let path = dir.report_path();
    if let Ok(file) = path.metadata() {
        check_file_size(file.len())?;
    }
    files::read_json(&path).map_err(|error| error.message)
}

fn check_file_size(bytes: u64) -> Result<(), String> {
    if bytes <= limits::REPORT_FILE as u64 {
        return Ok(());
    }
    let limit = limits::size(limits::REPORT_FILE);
    Err(format!("as JSON it is over the limit of {limit}"))
}

fn ending_of(outline: &ReportOutline) -> Ending {
    AttemptDir::ending_of(&outline.with_data(None))
}

/// The child stops once it hears that we have its report, so the file's name must survive a power cut too.
fn sync_names(folder: &Path) -> Result<()> {
    let opened = std::fs::File::open(folder).at("write", folder)?;
    opened.sync_all().at("write", folder)
}
