//! A run's summary as Markdown, for a pull request or a CI page.
//!
//! Whatever a user or an agent wrote goes into a code span or a code block. Backslashes would not
//! do: GitHub finds mentions, issue numbers and addresses in the text after it has removed them.

use itertools::Itertools;

use super::{COLUMNS, COMPARISON_COLUMNS, RunOverview, TaskOverview};
use crate::model::text::{clip, one_line, printable};

/// A code block does not wrap by itself.
const BLOCK_WIDTH: usize = 100;
/// Where a task's summary or error is cut. `result` has the whole of it.
const LONGEST_TEXT: usize = 2000;

/// A heading, the table of tasks, and then what each task said.
pub fn markdown(overview: &RunOverview) -> String {
    let run = &overview.run;
    let label = code_span(&one_line(&run.label, 100));
    let id = code_span(&one_line(run.id.short(), 8));
    let mut parts = vec![
        format!("### {label}: {} (run {id})", run.status),
        table(overview),
    ];
    for comparison in &overview.variants {
        parts.push(format!("#### {}", comparison.heading(code_span)));
        parts.push(table_of(COMPARISON_COLUMNS, comparison.rows(table_cell)));
    }
    parts.extend(overview.tasks.iter().filter_map(account));
    parts.join("\n\n") + "\n"
}

fn table(overview: &RunOverview) -> String {
    let rows = overview.tasks.iter().map(|task| task.cells(table_cell));
    table_of(COLUMNS, rows.chain([overview.total_cells()]))
}

fn table_of<const N: usize>(
    columns: [&str; N],
    body: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut rows = vec![columns.map(String::from), columns.map(|_| "---".into())];
    rows.extend(body);
    rows.iter()
        .map(|cells| format!("| {} |", cells.join(" | ")))
        .join("\n")
}

/// The task's own summary and its error, under its name. `None` if it has neither.
fn account(task: &TaskOverview) -> Option<String> {
    let said = [&task.summary, &task.error]
        .into_iter()
        .flatten()
        .map(|text| clip(printable(text).trim(), LONGEST_TEXT))
        .filter(|text| !text.is_empty())
        .unique()
        .join("\n\n");
    if said.is_empty() {
        return None;
    }
    let name = code_span(&one_line(&task.name, 100));
    Some(format!("#### {name}\n\n{}", code_block(&said)))
}

/// `line` as a code span that cannot end its cell.
fn table_cell(line: &str) -> String {
    // Renderers disagree on whether a backslash can cancel the one that protects a bar.
    let apart = line.replace("\\|", "\\ |");
    code_span(&apart.replace('|', "\\|"))
}

fn code_span(line: &str) -> String {
    if line.is_empty() {
        return String::new();
    }
    let ticks = "`".repeat(longest_run_of_backticks(line) + 1);
    let padding = if line.contains('`') { " " } else { "" };
    format!("{ticks}{padding}{line}{padding}{ticks}")
}

fn code_block(text: &str) -> String {
    let fence = "`".repeat(longest_run_of_backticks(text).max(2) + 1);
    let options = textwrap::Options::new(BLOCK_WIDTH).break_words(false);
    format!("{fence}text\n{}\n{fence}", textwrap::fill(text, options))
}

fn longest_run_of_backticks(text: &str) -> usize {
    let runs = text.split(|c| c != '`');
    runs.map(str::len).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_outlasts_the_backticks_in_it() {
        assert_eq!(code_span("@you #1 <b>"), "`@you #1 <b>`");
        assert_eq!(code_span("`a`` b"), "``` `a`` b ```");
        assert_eq!(code_span(""), "");
    }

    #[test]
    fn no_bar_ends_a_cell() {
        assert_eq!(table_cell(r"a|b\|c"), r"`a\|b\ \|c`");
    }

    #[test]
    fn a_block_outlasts_the_fences_in_it() {
        assert_eq!(code_block("plain"), "```text\nplain\n```");
        assert_eq!(code_block("````\n# big"), "`````text\n````\n# big\n`````");
    }
}
