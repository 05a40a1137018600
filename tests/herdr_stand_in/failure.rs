//! The `error` half of a reply.

use serde::Serialize;
use serde_json::Value;

pub type Reply = Result<Value, Failure>;

#[derive(Debug, Serialize)]
pub struct Failure {
    code: String,
    message: String,
}

impl Failure {
    pub fn new(code: &str, message: impl ToString) -> Self {
        Self {
            code: code.to_owned(),
            message: message.to_string(),
        }
    }

    pub fn not_found(kind: &str, id: &str) -> Self {
        Self::new(
            &format!("{kind}_not_found"),
            format!("{kind} {id} not found"),
        )
    }

    /// A code that Herdr never sends, so that a gap here cannot pass for Herdr's own refusal.
    pub fn unsupported(what: &str) -> Self {
        Self::new(
            "stand_in_unsupported",
            format!("the Herdr stand-in does not support {what}"),
        )
    }
}
