//! What may be asked, and which answers fit.

use serde_json::Value;

use super::attempt::Question;
use super::error::{Code, Error, Result};
use super::{limits, schema_faults};

/// What an agent is told in place of an answer once its `askTimeout` has passed.
pub const NO_ANSWER: &str = "No answer came in time. Decide for yourself, carry on, and state your assumption in your report.";
/// What it is told in an unattended run.
pub const NOBODY_IS_THERE: &str = "The run is unattended, so nobody can answer. Decide for yourself, carry on, and state \
    your assumption in your report.";

impl Question {
    /// Fails if it is empty or too long, or if its schema is not a valid JSON Schema.
    pub fn check(&self) -> Result<()> {
        let options: usize = self.options.iter().map(String::len).sum();
        let schema = self.schema.as_ref().map_or(0, |it| it.to_string().len());
        if self.text.trim().is_empty() || self.text.len() + options + schema > limits::SUMMARY {
            let limit = limits::size(limits::SUMMARY);
            let message = format!("a question must be from 1 byte to {limit}");
            return Err(Error::new(Code::Usage, message));
        }
        if let Some(schema) = &self.schema {
            validator(schema)?;
        }
        Ok(())
    }

    /// Its text, with what a person must know of the answer's form.
    pub fn shown_text(&self) -> String {
        match &self.schema {
            Some(schema) => format!(
                "{}\n(The answer must match this JSON Schema: {schema})",
                self.text
            ),
            None => self.text.clone(),
        }
    }

    /// The value that `answer` stands for. Under a schema it is JSON, though a string needs no quotes.
    pub fn read_answer(&self, answer: &str) -> Result<Value> {
        let Some(schema) = &self.schema else {
            return Ok(answer.into());
        };
        let validator = validator(schema)?;
        let as_json = serde_json::from_str::<Value>(answer);
        let as_text = Value::from(answer.trim());
        if let Ok(json) = &as_json
            && validator.is_valid(json)
        {
            return Ok(json.clone());
        }
        if validator.is_valid(&as_text) {
            return Ok(as_text);
        }
        let reason = match &as_json {
            Ok(json) => schema_faults::describe(&validator, "answer", json),
            Err(fault) if answer.trim_start().starts_with(['{', '[']) => {
                format!("it is not JSON: {fault}")
            }
            Err(_) => schema_faults::describe(&validator, "answer", &as_text),
        };
        let message = format!("the answer does not fit the question's schema: {reason}");
        Err(Error::new(Code::Usage, message).hint("the question is still open"))
    }
}

fn validator(schema: &Value) -> Result<jsonschema::Validator> {
    jsonschema::validator_for(schema).map_err(|fault| {
        Error::new(
            Code::Usage,
            format!("the question's schema is invalid: {fault}"),
        )
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::id::Id;

    fn read(schema: Value, answer: &str) -> Result<Value, String> {
        let question = Question {
            id: Id::random(),
            text: "Which?".into(),
            options: Vec::new(),
            schema: Some(schema),
            answer: None,
        };
        question.read_answer(answer).map_err(|error| error.message)
    }

    #[test]
    fn an_answer_is_json_or_else_a_bare_string() {
        assert_eq!(read(json!({ "type": "integer" }), "3\n"), Ok(json!(3)));
        assert_eq!(read(json!({ "type": "string" }), "3"), Ok(json!("3")));
        assert_eq!(read(json!({ "enum": ["eu"] }), "eu"), Ok(json!("eu")));
        assert_eq!(read(json!({ "enum": ["eu"] }), "\"eu\""), Ok(json!("eu")));
    }

    #[test]
    fn a_misfit_is_refused_with_its_place_or_its_syntax_error() {
        let schema = json!({ "type": "object", "properties": { "n": { "maximum": 5 } } });
        assert!(
            read(schema.clone(), r#"{"n": 9}"#)
                .unwrap_err()
                .contains("answer/n: 9 is greater")
        );
        assert!(
            read(schema, "{n: 1}")
                .unwrap_err()
                .contains("it is not JSON")
        );
    }
}
