//! Validating a report, submitting it, and sealing an attempt. Whichever of the last two comes first wins.

use std::path::Path;

use serde_json::Value;

use crate::config::document::Node;
use crate::config::fields::{FromNode, Reader, fields, value};
use crate::model::attempt::{AttemptSpec, Ending};
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::limits;
use crate::model::report::{Document, Report, ReportStatus};
use crate::model::task::ErrorKind;
use crate::model::text::one_line;
use crate::model::time::now;
use crate::process::lock::Lock;
use crate::store::AttemptDir;
use crate::store::files::{self, Durability};

const SCHEMA_FAULTS_SHOWN: usize = 8;

fields! {
    /// `runner/child-tools.json` explains these to an agent.
    ReportFields {
        status: ReportStatus = "status",
        summary: String = "summary",
        result: String = "result",
        error: String = "error",
        documents: Vec<DocumentFields> = "documents",
        data: Value = "data",
    }
}

fields! {
    DocumentFields {
        path: String = "path",
        description: String = "description",
    }
}

/// A report as a child hands it in.
pub struct ReportDraft {
    pub status: ReportStatus,
    pub summary: String,
    pub result: Vec<u8>,
    pub error: Option<String>,
    pub documents: Vec<Document>,
    pub data: Option<Value>,
}

pub enum Receipt {
    Accepted,
    /// The attempt had ended already. The report is kept, and changes nothing.
    Late,
}

pub fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(Code::InvalidReport, format!("invalid report: {message}"))
        .hint("correct it and report again")
}

impl ReportDraft {
    /// From the arguments of the `subagent_report` tool.
    pub fn from_tool_call(arguments: &Value) -> Result<Self> {
        let mut reader = Reader::strict("report");
        let fields = ReportFields::read(&Node::from_json(arguments, 1), "the report", &mut reader)
            .unwrap_or_default();
        if !reader.problems.is_empty() {
            return Err(invalid(
                reader
                    .problems
                    .iter()
                    .map(|problem| problem.message.as_str())
                    .collect::<Vec<_>>()
                    .join("; "),
            ));
        }
        let missing = |field: &str| invalid(format_args!("\"{field}\" is missing"));
        let document = |fields: DocumentFields| Document {
            path: value(&fields.path).unwrap_or_default().into(),
            description: value(&fields.description).unwrap_or_default(),
        };
        Ok(Self {
            status: value(&fields.status).ok_or_else(|| missing("status"))?,
            summary: value(&fields.summary).ok_or_else(|| missing("summary"))?,
            result: fields
                .result
                .ok_or_else(|| missing("result"))?
                .value
                .into_bytes(),
            error: value(&fields.error),
            documents: value(&fields.documents)
                .unwrap_or_default()
                .into_iter()
                .map(document)
                .collect(),
            // Models often send JSON inside a string.
            data: value(&fields.data).map(|data| {
                match data
                    .as_str()
                    .and_then(|text| serde_json::from_str(text).ok())
                {
                    Some(inner @ (Value::Object(_) | Value::Array(_))) => inner,
                    _ => data,
                }
            }),
        })
    }
}

pub fn submit(dir: &AttemptDir, spec: &AttemptSpec, draft: ReportDraft) -> Result<Receipt> {
    if draft.result.len() > limits::RESULT {
        return Err(invalid(format_args!(
            "\"result\" is over the limit of {}",
            limits::size(limits::RESULT)
        )));
    }
    if draft
        .documents
        .iter()
        .any(|document| document.path.as_os_str().is_empty())
    {
        return Err(invalid("an entry of \"documents\" has no \"path\""));
    }
    let resolve = |document: Document| Document {
        path: spec.task.cwd.join(document.path).components().collect(),
        ..document
    };
    let report = Report {
        attempt_id: spec.id.clone(),
        status: draft.status,
        summary: draft.summary,
        documents: draft.documents.into_iter().map(resolve).collect(),
        error: draft.error.filter(|error| !error.trim().is_empty()),
        data: draft.data,
        reported_at: now(),
    };
    check(&report, spec).map_err(invalid)?;

    let _turn = Lock::take(&dir.seal_lock_path())?;
    if let Some(first) = dir.report().filter(|first| check(first, spec).is_ok()) {
        let same_result =
            files::read(&dir.result_path())?.is_some_and(|result| result == draft.result);
        return match same_result
            && report
                == (Report {
                    reported_at: report.reported_at,
                    ..first
                }) {
            true => Ok(Receipt::Accepted),
            false => Err(Error::new(
                Code::ReportConflict,
                "this attempt has already reported, and its first report stands",
            )),
        };
    }
    let (result_path, report_path, receipt) = match dir.seal() {
        None => (dir.result_path(), dir.report_path(), Receipt::Accepted),
        Some(_) => (
            dir.late_result_path(),
            dir.late_report_path(),
            Receipt::Late,
        ),
    };
    files::write(&result_path, &draft.result, Durability::Synced)?;
    files::write_json(&report_path, &report, Durability::Synced)?;
    sync_names(dir.path())?;
    Ok(receipt)
}

/// The child stops once it hears that we have its report, so the file's name must survive a power cut too.
fn sync_names(folder: &Path) -> Result<()> {
    std::fs::File::open(folder)
        .and_then(|folder| folder.sync_all())
        .at("write", folder)
}

/// Whether a valid report is in place.
pub fn has_arrived(dir: &AttemptDir, spec: &AttemptSpec) -> bool {
    matches!(read_checked(dir, spec), Ok(Some(_)))
}

/// Closes the attempt with `ending`, unless a report or another ending came first. Returns the one that stands.
pub fn seal(dir: &AttemptDir, spec: &AttemptSpec, ending: Ending) -> Result<Ending> {
    let _turn = Lock::take(&dir.seal_lock_path())?;
    if let Some(first) = dir.seal() {
        return Ok(first);
    }
    let (ending, durability) = match (read_checked(dir, spec), ending) {
        (Ok(Some(report)), _) => (AttemptDir::ending_of(&report), Durability::Cached),
        (Err(fault), Ending::Failed(_) | Ending::Completed) => (
            Ending::failed(
                ErrorKind::InvalidReport,
                format!("its report.json is invalid: {fault}"),
            ),
            Durability::Synced,
        ),
        (_, ending) => (ending, Durability::Synced),
    };
    files::write_json(&dir.seal_path(), &ending, durability)?;
    Ok(ending)
}

/// A child can write `report.json` without us, so it is checked again when it is read.
fn read_checked(dir: &AttemptDir, spec: &AttemptSpec) -> Result<Option<Report>, String> {
    let report: Option<Report> =
        files::read_json(&dir.report_path()).map_err(|error| error.message)?;
    report
        .map(|report| check(&report, spec).map(|()| report))
        .transpose()
}

fn check(report: &Report, spec: &AttemptSpec) -> Result<(), String> {
    let over_limit = |field: &str| {
        Err(format!(
            "\"{field}\" is over the limit of {}; details belong in \"result\"",
            limits::size(limits::SUMMARY)
        ))
    };
    if report.attempt_id != spec.id {
        return Err("\"attemptId\" is that of another attempt".into());
    } else if report.summary.trim().is_empty() {
        return Err("\"summary\" is empty".into());
    } else if report.summary.len() > limits::SUMMARY {
        return over_limit("summary");
    } else if report
        .error
        .as_ref()
        .is_some_and(|error| error.len() > limits::SUMMARY)
    {
        return over_limit("error");
    } else if report
        .data
        .as_ref()
        .is_some_and(|data| depth(data) > limits::NESTING)
    {
        return Err(format!(
            "\"data\" is nested deeper than the limit of {}",
            limits::NESTING
        ));
    }
    match (&spec.task.output_schema, report.status) {
        (Some(schema), ReportStatus::Completed) => check_data(report.data.as_ref(), schema),
        _ => Ok(()),
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

fn check_data(data: Option<&Value>, schema: &Value) -> Result<(), String> {
    let data =
        data.ok_or_else(|| format!("\"data\" is missing; it must match this schema: {schema}"))?;
    let validator = jsonschema::validator_for(schema)
        .map_err(|fault| format!("the task's outputSchema is invalid: {fault}"))?;
    let describe = |fault: jsonschema::ValidationError<'_>| {
        format!(
            "data{}: {}",
            fault.instance_path(),
            one_line(&fault.to_string(), 300)
        )
    };
    let faults: Vec<_> = validator
        .iter_errors(data)
        .take(SCHEMA_FAULTS_SHOWN)
        .map(describe)
        .collect();
    if faults.is_empty() {
        Ok(())
    } else {
        Err(format!(
            "\"data\" does not match the output schema: {}",
            faults.join("; ")
        ))
    }
}
