use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};

use super::text_or_stdin;
use crate::attempt::child::Child;
use crate::cli::{Exit, Session};
use crate::model::attempt::Answer;
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::mail::Control;
use crate::model::text::printable;
use crate::process::background;

/// In a child: ask a question, wait, and print the answer
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  answer=$(\"$HERDR_SUBAGENTS_BIN\" ask 'Which region?' --option eu --option us)"
)]
pub struct AskArgs {
    /// The question; `-` is stdin
    #[arg(allow_hyphen_values = true)]
    question: String,
    /// A likely answer
    #[arg(long = "option", value_name = "TEXT", allow_hyphen_values = true)]
    options: Vec<String>,
}

pub fn run(args: AskArgs, session: &Session) -> Result<Exit> {
    let child = Child::current()?;
    let id = Id::random();
    let question = text_or_stdin(args.question)?;
    offer_in_pane(&child, &id, &question, &args.options)?;
    let answer = child.ask(id, question, args.options)?;
    session
        .out
        .result(&serde_json::json!({ "answer": answer }), |_| answer.clone());
    Ok(Exit::Success)
}

/// Lets a person answer in this very pane. It bypasses stderr, which would end up in the task's result.
fn offer_in_pane(child: &Child, id: &Id, question: &str, options: &[String]) -> Result<()> {
    if !std::io::stdin().is_terminal() {
        return Ok(());
    }
    let Ok(mut terminal) = File::options().read(true).write(true).open("/dev/tty") else {
        return Ok(());
    };
    let mut prompt = question.to_owned();
    for option in options {
        prompt += &format!("\n  - {option}");
    }
    let _ = write!(terminal, "\n{}\nanswer: ", printable(&prompt));
    let inbox = child.dir.controls();
    let question_id = id.clone();
    background(move || {
        let mut lines = BufReader::new(terminal).lines().map_while(Result::ok);
        let Some(text) = lines.find(|line| !line.trim().is_empty()) else {
            return;
        };
        let answer = Answer {
            id: Id::random(),
            text,
        };
        let _ = inbox.post(&Control::Answer {
            question_id,
            answer,
        });
    })
}
