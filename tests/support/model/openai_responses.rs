//! OpenAI's responses API, which Codex speaks.

use serde_json::{Value, json};

use super::reply::{Message, ToolCall};
use super::wire::{Conversation, Wire, items, named_events, text_of};

pub struct OpenAiResponses;

impl Wire for OpenAiResponses {
    fn conversation(&self, body: &Value) -> Conversation {
        let mut conversation = Conversation {
            system: vec![text_of(&body["instructions"])],
            tools: tool_names(&body["tools"]),
            ..Conversation::default()
        };
        for item in items(&body["input"]) {
            match (item["type"].as_str(), item["role"].as_str()) {
                (Some("function_call_output" | "custom_tool_call_output"), _) => {
                    conversation.tool_results.push(text_of(&item["output"]));
                }
                // Where Codex lists the tools for its newer models.
                (Some("additional_tools"), _) => {
                    conversation.tools.extend(tool_names(&item["tools"]))
                }
                (_, Some("system" | "developer")) => {
                    conversation.system.push(text_of(&item["content"]))
                }
                (_, Some("user")) => conversation.user_messages.push(text_of(&item["content"])),
                _ => {}
            }
        }
        conversation
    }

    fn events(&self, message: &Message) -> String {
        let id = format!("resp_{}", message.id);
        let text = message
            .text
            .as_ref()
            .map(|text| text_item(text, message.id));
        let call = message
            .call
            .as_ref()
            .map(|call| call_item(call, message.id));

        let mut events = vec![json!({ "type": "response.created", "response": { "id": id } })];
        for (index, item) in text.into_iter().chain(call).enumerate() {
            events.push(
                json!({ "type": "response.output_item.done", "output_index": index, "item": item }),
            );
        }
        let usage = json!({
            "input_tokens": message.input_tokens,
            "output_tokens": message.output_tokens,
            "total_tokens": message.input_tokens + message.output_tokens,
        });
        let mut last =
            json!({ "type": "response.completed", "response": { "id": id, "usage": usage } });
        if message.is_cut_off {
            last["type"] = json!("response.incomplete");
            last["response"]["incomplete_details"] = json!({ "reason": "max_output_tokens" });
        }
        events.push(last);
        named_events(&events)
    }

    fn error_body(&self, _status: u16, message: &str) -> Value {
        json!({ "error": { "message": message } })
    }
}

fn tool_names(tools: &Value) -> Vec<String> {
    let names_of = |tool: &Value| {
        // Built-in tools such as web search have only a type.
        let name = text_of(tool.get("name").unwrap_or(&tool["type"]));
        if tool["type"] == "namespace" {
            tool_names(&tool["tools"])
                .iter()
                .map(|member| format!("{name}.{member}"))
                .collect()
        } else {
            vec![name]
        }
    };
    items(tools).iter().flat_map(names_of).collect()
}

fn text_item(text: &str, id: u64) -> Value {
    json!({
        "type": "message",
        "id": format!("msg_{id}"),
        "role": "assistant",
        "content": [{ "type": "output_text", "text": text }],
    })
}

fn call_item(call: &ToolCall, id: u64) -> Value {
    let mut item = json!({
        "type": "function_call",
        "call_id": format!("call_{id}"),
        "name": call.name,
        "arguments": call.arguments.to_string(),
    });
    if let Some((namespace, name)) = call.name.split_once('.') {
        item["namespace"] = json!(namespace);
        item["name"] = json!(name);
    }
    item
}
