//! Google's `streamGenerateContent` API, which Gemini CLI speaks.

use serde_json::{Value, json};

use super::reply::Message;
use super::wire::{Conversation, Wire, items, text_of};

pub struct Gemini;

/// The model that a request's path names, as in `/v1beta/models/NAME:streamGenerateContent`.
pub fn model_in(path: &str) -> Option<&str> {
    let rest = path.strip_prefix("/v1beta/models/")?;
    rest.strip_suffix(":streamGenerateContent")
}

impl Wire for Gemini {
    fn conversation(&self, body: &Value) -> Conversation {
        let mut conversation = Conversation {
            system: vec![text_of(&body["systemInstruction"]["parts"])],
            ..Conversation::default()
        };
        for group in items(&body["tools"]) {
            for tool in items(&group["functionDeclarations"]) {
                conversation.tools.push(text_of(&tool["name"]));
            }
        }
        let messages = items(&body["contents"]).iter();
        for message in messages.filter(|message| message["role"] == "user") {
            for part in items(&message["parts"]) {
                if let Some(text) = part["text"].as_str() {
                    conversation.user_messages.push(text.into());
                } else if let Some(response) = part.pointer("/functionResponse/response") {
                    let result = response.get("error").unwrap_or(&response["output"]);
                    conversation.tool_results.push(text_of(result));
                }
            }
        }
        conversation
    }

    fn events(&self, message: &Message) -> String {
        let mut parts = Vec::new();
        if let Some(text) = &message.text {
            parts.push(json!({ "text": text }));
        }
        if let Some(call) = &message.call {
            parts.push(json!({ "functionCall": { "name": call.name, "args": call.arguments } }));
        }
        let chunk = json!({
            "responseId": message.id.to_string(),
            "candidates": [{
                "content": { "role": "model", "parts": parts },
                "finishReason": if message.is_cut_off { "MAX_TOKENS" } else { "STOP" },
            }],
            "usageMetadata": {
                "promptTokenCount": message.input_tokens,
                "candidatesTokenCount": message.output_tokens,
                "totalTokenCount": message.input_tokens + message.output_tokens,
            },
        });
        format!("data: {chunk}\n\n")
    }

    fn error_body(&self, status: u16, message: &str) -> Value {
        json!({ "error": { "code": status, "message": message } })
    }
}
