use std::io::Read;
use std::path::{Path, PathBuf};

use crate::attempt::child::Child;
use crate::attempt::report::{ReportDraft, invalid};
use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::model::guards::acceptance::CriterionAnswer;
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
    /// A commit subject and body for the task's changes
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    commit_message: Option<String>,
    /// What shows that an acceptance criterion is met
    #[arg(long, value_name = "ID=TEXT")]
    evidence: Vec<String>,
    /// Why an acceptance criterion is not met
    #[arg(long, value_name = "ID=TEXT")]
    unmet: Vec<String>,
    /// A short note for the persona's memory
    #[arg(long = "note", value_name = "TEXT", allow_hyphen_values = true)]
    notes: Vec<String>,
}

pub fn run(args: ReportArgs, session: &Session) -> Result<Exit> {
    let child = Child::current()?;
    child.report(args.into_draft())?;
    let reply = serde_json::json!({ "accepted": true, "reportPath": child.dir.report_path() });
    session.out.json_only(&reply);
    Ok(Exit::Success)
}

impl ReportArgs {
    fn into_draft(self) -> Result<ReportDraft> {
        let result = match (self.result.as_deref(), &self.result_file) {
            (Some("-"), _) => read_result(Path::new("-"))?,
            (_, Some(file)) => read_result(file)?,
            (text, None) => text.unwrap_or_default().into(),
        };
        let data = self.data.as_deref().map(parse_data).transpose()?;
        let met = self.evidence.iter().map(|text| parse_answer(text, true));
        let unmet = self.unmet.iter().map(|text| parse_answer(text, false));
        let criteria = met.chain(unmet).collect::<Result<_>>()?;
        Ok(ReportDraft {
            status: self.status,
            summary: self.summary,
            result,
            error: self.error,
            documents: self
                .documents
                .iter()
                .map(|text| parse_document(text))
                .collect(),
            data,
            commit_message: self.commit_message,
            criteria,
            notes: self.notes,
        })
    }
}

/// Reads `PATH=DESCRIPTION`, or a path alone.
fn parse_document(text: &str) -> Document {
    let (path, description) = text.split_once('=').unwrap_or((text, ""));
    Document {
        path: std::path::absolute(path).unwrap_or_default(),
        description: description.into(),
    }
}

fn parse_answer(text: &str, met: bool) -> Result<CriterionAnswer> {
    let Some((id, evidence)) = text.split_once('=') else {
        return Err(invalid(
            "--evidence and --unmet take a criterion's id, `=` and a text",
        ));
    };
    Ok(CriterionAnswer {
        id: id.into(),
        text: String::new(),
        met,
        evidence: evidence.into(),
    })
}

fn parse_data(json: &str) -> Result<serde_json::Value> {
    serde_json::from_str(json)
        .map_err(|fault| invalid(format_args!("\"data\" is not JSON: {fault}")))
}

/// Reads one byte past the limit at most, which is enough for the report to be refused. `-` is stdin.
fn read_result(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |cause: std::io::Error| {
        let path = path.display();
        invalid(format_args!(
            "the \"result\" file {path} cannot be read: {cause}"
        ))
    };
    let source: Box<dyn Read> = if path.as_os_str() == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path).map_err(unreadable)?)
    };
    let mut bytes = Vec::new();
    let mut head = source.take(limits::RESULT as u64 + 1);
    head.read_to_end(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}
