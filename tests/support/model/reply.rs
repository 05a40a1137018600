//! What the model answers, before it is put into one API's words.

use serde_json::Value;

pub enum Reply {
    Message(Message),
    Error { status: u16, message: String },
}

pub struct Message {
    /// Unique within the server, because agents merge messages and calls that share an id.
    pub id: u64,
    pub model: String,
    pub text: Option<String>,
    pub call: Option<ToolCall>,
    /// True if the model stopped at its limit on output tokens.
    pub is_cut_off: bool,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

pub struct ToolCall {
    pub name: String,
    pub arguments: Value,
}
