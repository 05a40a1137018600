use std::io::Read;
use std::path::{Path, PathBuf};

use crate::attempt::child::Child;
use crate::attempt::report::{ReportDraft, invalid};
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::model::limits;
use crate::model::report::{Document, ReportStatus};

/// In a child: hand in the task's outcome
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  \"$HERDR_SUBAGENTS_BIN\" report --status completed --summary 'No leaks' --result-file notes.md"
)]
pub struct ReportArgs {
    /// Whether the task was achieved
    #[arg(long)]
    status: ReportStatus,
    /// The outcome in a few sentences
    #[arg(long, allow_hyphen_values = true)]
    summary: String,
    /// The full result [default: the command's output]
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    result: Option<String>,
    /// A file that holds the full result; `-` is stdin
    #[arg(long, value_name = "FILE", conflicts_with = "result")]
    result_file: Option<PathBuf>,
    /// What went wrong
    #[arg(long, allow_hyphen_values = true)]
    error: Option<String>,
    /// A file worth opening
    #[arg(long = "document", value_name = "PATH=DESCRIPTION")]
    documents: Vec<String>,
    /// Structured output
    #[arg(long, value_name = "JSON", allow_hyphen_values = true)]
    data: Option<String>,
}

pub fn run(args: ReportArgs, session: &Session) -> Result<Exit> {
    let child = Child::current()?;
    child.report(args.into_draft())?;
    session.out.result(
        &serde_json::json!({ "accepted": true, "reportPath": child.dir.report_path() }),
        |_| String::new(),
    );
    Ok(Exit::Success)
}

impl ReportArgs {
    fn into_draft(self) -> Result<ReportDraft> {
        let document = |written: &String| {
            let (path, description) = written.split_once('=').unwrap_or((written, ""));
            Document {
                path: std::path::absolute(path).unwrap_or_default(),
                description: description.into(),
            }
        };
        let result = match (self.result.as_deref(), &self.result_file) {
            (Some("-"), _) => read_result(Path::new("-"))?,
            (_, Some(file)) => read_result(file)?,
            (text, None) => text.unwrap_or_default().into(),
        };
        let data = self.data.map(|json| {
            serde_json::from_str(&json)
                .map_err(|fault| invalid(format_args!("\"data\" is not JSON: {fault}")))
        });
        Ok(ReportDraft {
            status: self.status,
            summary: self.summary,
            result,
            error: self.error,
            documents: self.documents.iter().map(document).collect(),
            data: data.transpose()?,
        })
    }
}

/// Reads one byte past the limit at most, which is enough for the report to be refused.
fn read_result(file: &Path) -> Result<Vec<u8>> {
    let read = || -> std::io::Result<Vec<u8>> {
        let source: Box<dyn Read> = if file.as_os_str() == "-" {
            Box::new(std::io::stdin())
        } else {
            Box::new(std::fs::File::open(file)?)
        };
        let mut bytes = Vec::new();
        source
            .take(limits::RESULT as u64 + 1)
            .read_to_end(&mut bytes)
            .map(|_| bytes)
    };
    read().map_err(|cause| {
        invalid(format_args!(
            "the \"result\" file {} cannot be read: {cause}",
            file.display()
        ))
    })
}
