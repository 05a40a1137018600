//! Long texts, a page at a time: results, logs and patches.

use serde_json::{Value, json};

use crate::model::error::Result;
use crate::model::view::RunView;
use crate::ops::diff::BranchDiffRange;
use crate::ops::log::TaskLog;
use crate::ops::results::TaskResult;
use crate::ops::run_log::RunLog;
use crate::store::{RunDir, TaskDir};

const PAGE_BYTES: usize = 24_000;
/// A tool's call and its output are each cut to so many lines in a transcript.
const TOOL_LINES: usize = 20;

/// Is given a whole text piece by piece, and keeps only one page of it.
struct PageCutter {
    /// Where the page begins in the whole text.
    offset: usize,
    /// How much of the whole text has been given.
    length: usize,
    page: String,
    /// Where the next page begins, once this one is full and the text goes on.
    next_offset: Option<usize>,
}

impl PageCutter {
    fn at(offset: usize) -> Self {
        Self {
            offset,
            length: 0,
            page: String::new(),
            next_offset: None,
        }
    }

    fn push(&mut self, piece: &str) {
        let position = self.length;
        self.length += piece.len();
        if self.is_full() {
            return;
        }
        let start = piece.floor_char_boundary(self.offset.saturating_sub(position));
        let end = piece.floor_char_boundary(start + PAGE_BYTES - self.page.len());
        self.page.push_str(&piece[start..end]);
        if end < piece.len() {
            self.next_offset = Some(position + end);
        }
    }

    fn is_full(&self) -> bool {
        self.next_offset.is_some()
    }

    fn finish(self) -> Value {
        let mut page = json!({ "text": self.page });
        if let Some(offset) = self.next_offset {
            page["nextOffset"] = offset.into();
        }
        page
    }
}

/// A page of one task's result, or of the run's value and all of its results under headings.
pub fn result(run: &RunView, task: Option<&str>, offset: usize) -> Result<Value> {
    let mut cutter = PageCutter::at(offset);
    if let Some(task) = task {
        cutter.push(&result_text(&TaskResult::required(run.task(task)?)?));
        return Ok(cutter.finish());
    }
    if let Some(value) = &run.value {
        cutter.push(&format!("## Value\n\n{value}\n\n"));
    }
    for task in &run.tasks {
        if cutter.is_full() {
            break;
        }
        let body = result_text(&TaskResult::of(task)?);
        cutter.push(&format!("## {} ({})\n\n", task.name, task.status));
        cutter.push(body.trim_end());
        cutter.push("\n\n");
    }
    Ok(cutter.finish())
}

fn result_text(TaskResult { task, result }: &TaskResult) -> String {
    let mut text = match result {
        Some(result) => String::from_utf8_lossy(result).into_owned(),
        None => format!("(no result) {}", task.headline()),
    };
    if let Some(data) = &task.data {
        text += &format!("\n\ndata: {data}");
    }
    text
}

/// A page of the patches of these branches, each under a heading.
pub fn patches(changes: &[BranchDiffRange], offset: usize) -> Result<Value> {
    let mut cutter = PageCutter::at(offset);
    for change in changes {
        if cutter.is_full() {
            break;
        }
        let patch = change.patch()?;
        let body = if change.is_gone {
            "(the branch has been deleted)\n".into()
        } else if patch.is_empty() {
            "(no changes)\n".into()
        } else {
            String::from_utf8_lossy(&patch)
        };
        cutter.push(&format!("{}\n", change.heading()));
        cutter.push(&body);
    }
    Ok(cutter.finish())
}

/// A page of a task's transcript. With no offset, it is the last.
pub fn transcript(task: &TaskDir, offset: Option<usize>) -> Result<Value> {
    last_page_by_default(offset, |cutter| {
        TaskLog::of(task.clone()).read(|entry| {
            cutter.push(&entry.lines(TOOL_LINES).join("\n"));
            cutter.push("\n");
        })?;
        Ok(())
    })
}

/// A page of a run's events, as one line of JSON each. With no offset, it is the last.
pub fn events(run: &RunDir, offset: Option<usize>) -> Result<Value> {
    last_page_by_default(offset, |cutter| {
        let (events, _status) = RunLog::open(run)?.read()?;
        for event in events {
            cutter.push(&format!("{}\n", json!(event)));
        }
        Ok(())
    })
}

/// The page at `offset` of the text that `write` gives. With no offset it is the last page, which says where it begins.
fn last_page_by_default(
    offset: Option<usize>,
    write: impl Fn(&mut PageCutter) -> Result<()>,
) -> Result<Value> {
    let mut cutter = PageCutter::at(offset.unwrap_or(0));
    write(&mut cutter)?;
    if offset.is_some() || !cutter.is_full() {
        return Ok(cutter.finish());
    }
    // The page may begin up to one character early, and must still reach the end.
    let start = cutter.length - PAGE_BYTES + char::MAX_LEN_UTF8;
    let mut cutter = PageCutter::at(start);
    write(&mut cutter)?;
    let mut page = cutter.finish();
    page["offset"] = start.into();
    Ok(page)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write_lines(cutter: &mut PageCutter) -> Result<()> {
        for number in 0..5000 {
            cutter.push(&format!("日本語 {number}\n"));
        }
        Ok(())
    }

    #[test]
    fn the_pages_make_up_the_text_however_it_was_cut_into_pieces() {
        let mut whole = String::new();
        let mut offset = Some(0);
        while offset.is_some() {
            let page = last_page_by_default(offset, write_lines).unwrap();
            let text = page["text"].as_str().unwrap();
            assert!(text.len() <= PAGE_BYTES);
            whole += text;
            offset = page["nextOffset"].as_u64().map(|next| next as usize);
        }
        let expected: String = (0..5000).map(|at| format!("日本語 {at}\n")).collect();
        assert!(whole == expected);
    }

    #[test]
    fn with_no_offset_a_log_is_read_from_its_end() {
        let page = last_page_by_default(None, write_lines).unwrap();
        assert!(page["text"].as_str().unwrap().ends_with("日本語 4999\n"));
        assert!(page["offset"].is_u64() && page["nextOffset"].is_null());
    }

    #[test]
    fn an_offset_past_the_end_gives_an_empty_page() {
        let page = last_page_by_default(Some(usize::MAX), write_lines).unwrap();
        assert_eq!(page, json!({ "text": "" }));
    }
}
