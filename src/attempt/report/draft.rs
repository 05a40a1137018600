//! A report as a child hands it in.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::invalid;
use super::size::DataSize;
use crate::config::document::Node;
use crate::config::fields::{FromNode, Reader, fields, value};
use crate::model::error::Result;
use crate::model::guards::acceptance::CriterionAnswer;
use crate::model::report::{Document, ReportStatus};

fields! {
    /// `runner/child-tools.json` explains these to an agent.
    ReportFields {
        status: ReportStatus = "status",
        summary: String = "summary",
        result: String = "result",
        error: String = "error",
        documents: Vec<DocumentFields> = "documents",
        data: Value = "data",
        commit_message: String = "commitMessage",
        criteria: Vec<AnswerFields> = "criteria",
        notes: Vec<String> = "notes",
    }
}

fields! {
    AnswerFields {
        id: String = "id" | "criterion",
        met: bool = "met",
        evidence: String = "evidence",
    }
}

fields! {
    DocumentFields {
        path: String = "path",
        description: String = "description",
    }
}

/// A report that has not been checked yet. Its documents' paths may be relative.
#[derive(Serialize, Deserialize)]
pub struct ReportDraft {
    pub status: ReportStatus,
    pub summary: String,
    pub result: Vec<u8>,
    pub error: Option<String>,
    pub documents: Vec<Document>,
    pub data: Option<Value>,
    pub commit_message: Option<String>,
    /// Each names its criterion as the child wrote that.
    pub criteria: Vec<CriterionAnswer>,
    #[serde(default)]
    pub notes: Vec<String>,
}

impl ReportDraft {
    /// Reads the arguments of the `subagent_report` tool.
    pub fn from_tool_call(mut arguments: Value) -> Result<Self> {
        // The data may be large and has no fields to check, so it is moved past the field reader,
        // which would copy it.
        let data = arguments
            .get_mut("data")
            .map(Value::take)
            .filter(|data| !data.is_null());
        let mut reader = Reader::strict("report");
        let node = Node::from_json(&arguments, 1);
        let fields = ReportFields::read(&node, "the report", &mut reader).unwrap_or_default();
        if !reader.problems.is_empty() {
            let mut messages = reader.problems.iter().map(|problem| &problem.message);
            return Err(invalid(messages.join("; ")));
        }

        let missing = |field: &str| invalid(format_args!("\"{field}\" is missing"));
        let status = value(&fields.status).ok_or_else(|| missing("status"))?;
        let summary = value(&fields.summary).ok_or_else(|| missing("summary"))?;
        let result = fields.result.ok_or_else(|| missing("result"))?.value;
        let mut documents = Vec::new();
        for document in value(&fields.documents).unwrap_or_default() {
            documents.push(Document {
                path: value(&document.path).unwrap_or_default().into(),
                description: value(&document.description).unwrap_or_default(),
            });
        }
        let mut criteria = Vec::new();
        for answer in value(&fields.criteria).unwrap_or_default() {
            criteria.push(CriterionAnswer {
                id: value(&answer.id).unwrap_or_default(),
                text: String::new(),
                met: value(&answer.met).unwrap_or(true),
                evidence: value(&answer.evidence).unwrap_or_default(),
            });
        }
        let data = data.or(value(&fields.data));
        Ok(Self {
            status,
            summary,
            result: result.into_bytes(),
            error: value(&fields.error),
            documents,
            data: data.map(unquote).transpose()?,
            commit_message: value(&fields.commit_message),
            criteria,
            notes: value(&fields.notes).unwrap_or_default(),
        })
    }
}

/// A program's output as a report's data, or `None` if it is not JSON. It is measured first, since
/// parsed JSON can take many times the memory of its text.
pub fn data_in_output(output: &[u8]) -> Result<Option<Value>> {
    let Ok(size) = serde_json::from_slice::<DataSize>(output) else {
        return Ok(None);
    };
    size.check().map_err(invalid)?;
    Ok(serde_json::from_slice(output).ok())
}

/// Models often send an object or an array as JSON inside a string.
fn unquote(data: Value) -> Result<Value> {
    let Some(text) = data.as_str() else {
        return Ok(data);
    };
    match serde_json::from_str::<DataSize>(text) {
        Ok(size) if size.depth > 0 => {
            size.check().map_err(invalid)?;
            serde_json::from_str(text).map_err(invalid)
        }
        _ => Ok(data),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::attempt::report::submit;
    use crate::model::limits;
    use crate::model::spec::RunnerSpec;
    use crate::runner::samples::SampleAttempt;

    fn data_of(data: Value) -> Option<Value> {
        let arguments =
            json!({ "status": "completed", "summary": "s", "result": "", "data": data });
        ReportDraft::from_tool_call(arguments).unwrap().data
    }

    #[test]
    fn only_an_object_or_an_array_is_taken_out_of_a_string() {
        assert_eq!(data_of(json!(r#"{"a": [1]}"#)), Some(json!({ "a": [1] })));
        assert_eq!(data_of(json!("[]")), Some(json!([])));
        assert_eq!(data_of(json!("7")), Some(json!("7")));
        assert_eq!(data_of(json!("[broken")), Some(json!("[broken")));
        assert_eq!(data_of(json!(null)), None);
    }

    #[test]
    fn a_missing_field_is_named() {
        let arguments = json!({ "status": "completed", "summary": "s" });
        let error = ReportDraft::from_tool_call(arguments).err().unwrap();
        assert_eq!(error.message, r#"invalid report: "result" is missing"#);
    }

    #[test]
    fn a_commit_message_is_stored_unless_it_is_blank_or_too_long() {
        let stored = |message: &str| {
            let attempt = SampleAttempt::new(RunnerSpec::Pi);
            let arguments = json!({
                "status": "completed", "summary": "s", "result": "", "commitMessage": message,
            });
            let draft = ReportDraft::from_tool_call(arguments).unwrap();
            submit(&attempt.dir, &attempt.spec, draft)?;
            Result::<_>::Ok(attempt.dir.report().unwrap().commit_message)
        };
        assert_eq!(stored("Fix it\n\nWhy.").unwrap().unwrap(), "Fix it\n\nWhy.");
        assert_eq!(stored(" ").unwrap(), None);
        let refusal = stored(&"x".repeat(limits::SUMMARY + 1)).unwrap_err();
        assert!(refusal.message.contains(r#""commitMessage" is over"#));
    }

    #[test]
    fn output_is_data_only_if_it_is_json_within_the_limits() {
        assert_eq!(data_in_output(b"[1]\n").unwrap(), Some(json!([1])));
        assert_eq!(data_in_output(b"done").unwrap(), None);
        let too_many = format!("[{}0]", "0,".repeat(limits::DATA_VALUES));
        let error = data_in_output(too_many.as_bytes()).unwrap_err();
        assert!(error.message.contains("over the limit of 2000000 values"));
    }
}
