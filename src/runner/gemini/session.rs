//! Gemini CLI's session files: the one that it imports, and the one that it keeps.
//!
//! It writes a message again whenever the message changes, under the same id.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::mail::AgentEvent;
use crate::model::text::one_line;
use crate::model::time;
use crate::model::usage::Usage;
use crate::runner::transcript::{Entry, TranscriptLine, sum_of, text_of};
use crate::store::AttemptDir;
use crate::store::files::{self, Durability, Tail};

/// Gemini leaves out of an imported session each message that starts with one of these.
const IGNORED_STARTS: [&str; 4] = ["/", "?", "<session_context>", "<hook_context>"];
/// The screen shows this many characters of a prompt, since Gemini is slow to draw a long one.
const LONGEST_SHOWN: usize = 2000;

/// Writes the conversation so far with the prompt as its last message, and returns the file's path.
pub fn write_import(dir: &AttemptDir) -> Result<PathBuf> {
    // Gemini replaces both values, and takes no file without them.
    let header = json!({ "sessionId": "imported", "projectHash": "imported" });
    let mut session = format!("{header}\n").into_bytes();
    session.extend(files::read(&dir.session_path())?.unwrap_or_default());
    if let Some(prompt) = files::read_text(&dir.prompt_path())? {
        session.extend(format!("{}\n", prompt_message(prompt)).bytes());
    }
    let path = dir.path().join("gemini-import.jsonl");
    files::write(&path, &session, Durability::Cached)?;
    Ok(path)
}

fn prompt_message(mut prompt: String) -> Value {
    let start = prompt.trim_start();
    if IGNORED_STARTS
        .iter()
        .any(|ignored| start.starts_with(ignored))
    {
        prompt.insert_str(0, "Task:\n");
    }
    let mut message = json!({
        "id": Id::random(),
        "type": "user",
        "timestamp": time::now(),
        "content": [{ "text": prompt }],
    });
    if prompt.len() > LONGEST_SHOWN {
        message["displayContent"] = json!([{ "text": one_line(&prompt, LONGEST_SHOWN) }]);
    }
    message
}

/// The file into which Gemini has imported the session `id`, once the model's history holds it too.
/// `named` is the transcript that a hook names, which until then is another file in the same folder.
pub fn imported_transcript(named: &Path, id: &str) -> Option<PathBuf> {
    let ending = format!("-{}.jsonl", id.get(..8)?);
    let is_imported = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let stamp = name
            .strip_prefix("session-")
            .and_then(|rest| rest.strip_suffix(&ending));
        stamp.is_some_and(|stamp| stamp.parse::<u64>().is_ok())
    };
    let path = files::list(named.parent()?)
        .ok()?
        .into_iter()
        .find(is_imported)?;
    // Its last step is to put the file's messages in the history's order.
    let mut is_loaded = false;
    Tail::new(path.clone(), 0)
        .for_each_new_line(|line| is_loaded |= line.starts_with(br#"{"$patch""#));
    is_loaded.then_some(path)
}

/// What Gemini has noted of how its latest request ended, if that was not well.
pub fn trouble_with_last_request(transcript: &Path) -> Option<AgentEvent> {
    let mut lines = read_all(transcript);
    let steps = lines.iter().rfind(|line| line.get("$set").is_none());
    // It takes back the message of a request that has failed.
    let was_taken_back = steps.is_some_and(|last| last.get("$rewindTo").is_some());
    // What its screen shows goes to the file that it began before the import.
    lines.extend(companions(transcript).flat_map(|path| read_all(&path)));
    lines.sort_by_cached_key(|line| text_of(&line["timestamp"]));
    let mut trouble = None;
    for line in lines {
        let text = text_of(&line["content"]);
        match line["type"].as_str() {
            Some("gemini") => trouble = None,
            Some("user") if !was_taken_back => trouble = None,
            Some("error") if is_failed_request(&text) => {
                trouble = Some(AgentEvent::TurnFailed { error: text });
            }
            Some("info") if text.contains("Response truncated due to token limits") => {
                trouble = Some(AgentEvent::OutputLimitHit);
            }
            _ => {}
        }
    }
    trouble
}

fn read_all(transcript: &Path) -> Vec<Value> {
    let mut lines = Vec::new();
    Tail::new(transcript.to_owned(), 0)
        .for_each_new_line(|bytes| lines.extend(serde_json::from_slice::<Value>(bytes)));
    lines
}

/// The other files of the session of `transcript`. Their names end in the same part of its id.
fn companions(transcript: &Path) -> impl Iterator<Item = PathBuf> {
    let ending = |path: &Path| Some(path.to_str()?.rsplit_once('-')?.1.to_owned());
    let neighbours = transcript
        .parent()
        .and_then(|folder| files::list(folder).ok());
    let neighbours = neighbours.unwrap_or_default().into_iter();
    neighbours.filter(move |path| path != transcript && ending(path) == ending(transcript))
}

/// Its other errors, such as a mistyped command, do not end a turn.
fn is_failed_request(error: &str) -> bool {
    error.starts_with("[API Error")
}

/// What one line of the session holds.
pub fn read_line(line: &Value) -> TranscriptLine {
    let text = text_of(&line["content"]);
    let mut read = TranscriptLine::default();
    match line["type"].as_str() {
        Some("user") => return read_user_message(&line["content"], text),
        Some("gemini") => return read_response(line, text),
        Some("error") => {
            if is_failed_request(&text) {
                let error = text.clone();
                read.event = Some(AgentEvent::TurnFailed { error });
            }
            read.entries.push(Entry::Error { text });
        }
        // Esc fires no hook, and leaves only this line.
        Some("info") if text == "Request cancelled." => read.event = Some(AgentEvent::TurnAborted),
        _ => {}
    }
    read
}

/// A message in the user's name holds the results of all of a response's calls, or a text.
fn read_user_message(content: &Value, text: String) -> TranscriptLine {
    let mut read = TranscriptLine::default();
    for part in content.as_array().into_iter().flatten() {
        let Some(response) = part.pointer("/functionResponse/response") else {
            continue;
        };
        let error = response.get("error");
        read.entries.push(Entry::ToolResult {
            text: text_of(error.unwrap_or(&response["output"])),
            is_error: error.is_some(),
        });
        // A call that was not allowed to run fires no hook as it ends.
        read.event = Some(AgentEvent::CallsEnded);
    }
    if !text.is_empty() && !text.starts_with("<session_context>") {
        read.event.get_or_insert(AgentEvent::Corrected);
        read.entries.push(Entry::User { text });
    }
    read
}

/// A response is written with its text, then with its calls, and again as they end.
fn read_response(line: &Value, text: String) -> TranscriptLine {
    let mut read = TranscriptLine::default();
    match line["toolCalls"].as_array() {
        None if !text.trim().is_empty() => read.entries.push(Entry::Assistant { text }),
        Some(calls) if calls.iter().all(|call| call["status"] == "scheduled") => {
            for call in calls {
                read.entries.push(Entry::ToolCall {
                    name: text_of(&call["name"]),
                    arguments: call["args"].clone(),
                });
            }
        }
        _ => {}
    }
    if line["tokens"].is_object() {
        read.usage = Some(Usage {
            input_tokens: sum_of(&line["tokens"], &["input", "tool"]),
            output_tokens: sum_of(&line["tokens"], &["output", "thoughts"]),
            cost: None,
        });
        read.response_id = line["id"].as_str().map(str::to_owned);
    }
    read
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_never_starts_as_a_command_does() {
        let text = |prompt: &str| text_of(&prompt_message(prompt.into())["content"]);
        assert_eq!(text(" /clear"), "Task:\n /clear");
        assert_eq!(text("<b> is bold"), "<b> is bold");
    }

    #[test]
    fn a_response_that_is_written_three_times_is_shown_once() {
        let with_call = |status| json!({ "type": "gemini", "content": "Looking.", "toolCalls": [{ "name": "glob", "status": status }] });
        let first = json!({ "type": "gemini", "content": "Looking." });
        let lines = [first, with_call("scheduled"), with_call("success")];
        assert_eq!(lines.map(|line| read_line(&line).entries.len()), [1, 1, 0]);
    }

    #[test]
    fn trouble_counts_only_until_the_next_message() {
        let folder = tempfile::tempdir().unwrap();
        let transcript = folder.path().join("session-1-abc.jsonl");
        let trouble = |lines: &[&Value]| {
            let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
            std::fs::write(&transcript, text).unwrap();
            trouble_with_last_request(&transcript)
        };
        let message = json!({ "type": "user", "content": "Go on." });
        let error = json!({ "type": "error", "content": "[API Error: 401]" });
        assert!(matches!(
            trouble(&[&message, &error]),
            Some(AgentEvent::TurnFailed { .. })
        ));
        assert_eq!(trouble(&[&error, &message]), None);
    }
}
