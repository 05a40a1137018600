//! What makes a report valid. Each function returns what is wrong, in words for the child.

use serde_json::Value;

use super::criteria;
use super::size::DataSize;
use crate::model::attempt::AttemptSpec;
use crate::model::limits;
use crate::model::memory::{LONGEST_NOTE, MOST_NOTES};
use crate::model::report::{Document, Report, ReportStatus};
use crate::model::schema_faults;

/// Checks all that can be told without the data itself.
pub fn check_outline(report: &Report<DataSize>, spec: &AttemptSpec) -> Result<(), String> {
    if report.attempt_id != spec.id {
        return Err("\"attemptId\" is that of another attempt".into());
    }
    if report.summary.trim().is_empty() {
        return Err("\"summary\" is empty".into());
    }
    check_short_text("summary", &report.summary)?;
    if let Some(error) = &report.error {
        check_short_text("error", error)?;
    }
    if let Some(message) = &report.commit_message {
        check_short_text("commitMessage", message)?;
    }
    if let Some(size) = report.data {
        size.check()?;
    }
    criteria::check_size(&report.criteria)?;
    if report.status == ReportStatus::Completed {
        criteria::check_answered(&report.criteria, spec.task.criteria())?;
    }
    check_notes(&report.notes, spec)?;
    check_documents(&report.documents)
}

fn check_notes(notes: &[String], spec: &AttemptSpec) -> Result<(), String> {
    if !notes.is_empty() && spec.task.memory_to_write().is_none() {
        return Err(
            "\"notes\" are only for a writer whose persona has a memory; put them in \"result\""
                .into(),
        );
    }
    let is_too_long = |note: &String| note.chars().count() > LONGEST_NOTE;
    if notes.len() > MOST_NOTES || notes.iter().any(is_too_long) {
        return Err(format!(
            "\"notes\" may be at most {MOST_NOTES}, of {LONGEST_NOTE} characters each"
        ));
    }
    Ok(())
}

/// The schema that a report with this status must meet. A failed task owes no data, and nor does one whose
/// gate gives that.
pub fn required_schema(status: ReportStatus, spec: &AttemptSpec) -> Option<&Value> {
    match status {
        ReportStatus::Completed if spec.task.has_data_from_gate() => None,
        ReportStatus::Completed => spec.task.output_schema.as_ref(),
        ReportStatus::Failed => None,
    }
}

pub fn check_against_schema(data: Option<&Value>, schema: &Value) -> Result<(), String> {
    let Some(data) = data else {
        return Err(format!(
            "\"data\" is missing; it must match this schema: {schema}"
        ));
    };
    let validator = jsonschema::validator_for(schema)
        .map_err(|fault| format!("the task's outputSchema is invalid: {fault}"))?;
    if validator.is_valid(data) {
        return Ok(());
    }
    let faults = schema_faults::describe(&validator, "data", data);
    Err(format!(
        "\"data\" does not match the output schema: {faults}"
    ))
}

fn check_short_text(field: &str, text: &str) -> Result<(), String> {
    if text.len() <= limits::SUMMARY {
        return Ok(());
    }
    let limit = limits::size(limits::SUMMARY);
    Err(format!(
        "\"{field}\" is over the limit of {limit}; details belong in \"result\""
    ))
}

fn check_documents(documents: &[Document]) -> Result<(), String> {
    if documents.len() > limits::DOCUMENTS {
        let limit = limits::DOCUMENTS;
        return Err(format!(
            "\"documents\" is over the limit of {limit} entries; name their folder instead"
        ));
    }
    let text: usize = documents
        .iter()
        .map(|document| document.path.as_os_str().len() + document.description.len())
        .sum();
    if text > limits::DOCUMENTS_TEXT {
        let limit = limits::size(limits::DOCUMENTS_TEXT);
        return Err(format!(
            "\"documents\" is over the limit of {limit} of paths and descriptions"
        ));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn documents(count: usize, description_length: usize) -> Vec<Document> {
        vec![
            Document {
                path: "a".into(),
                description: "d".repeat(description_length)
            };
            count
        ]
    }

    #[test]
    fn documents_are_bounded_in_number_and_in_text() {
        assert_eq!(check_documents(&documents(limits::DOCUMENTS, 0)), Ok(()));
        let too_many = check_documents(&documents(limits::DOCUMENTS + 1, 0));
        assert!(too_many.unwrap_err().contains("100000 entries"));

        let half = limits::DOCUMENTS_TEXT / 2;
        assert_eq!(check_documents(&documents(2, half - 1)), Ok(()));
        let too_long = check_documents(&documents(2, half));
        assert!(too_long.unwrap_err().contains("32 MiB"));
    }
}
