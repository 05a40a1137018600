//! Shows a command's question on its terminal, and takes an answer that is typed there.

use std::fs::File;
use std::io::{BufRead, BufReader, IsTerminal, Write};

use crate::model::attempt::{Answer, Question};
use crate::model::error::Result;
use crate::model::id::Id;
use crate::model::mail::Control;
use crate::model::text::printable;
use crate::process::background;
use crate::store::AttemptDir;

/// It returns at once. It bypasses stderr, which would end up in the task's result.
pub fn offer(dir: &AttemptDir, question: &Question) -> Result<()> {
    if !std::io::stdin().is_terminal() {
        return Ok(());
    }
    let Ok(terminal) = File::options().read(true).write(true).open("/dev/tty") else {
        return Ok(());
    };
    let mut text = question.shown_text();
    for option in &question.options {
        text += &format!("\n  - {option}");
    }
    prompt(&terminal, &text);
    let inbox = dir.controls();
    let question = question.clone();
    background(move || {
        if let Some(text) = read_fitting_answer(&terminal, &question) {
            let answer = Answer {
                id: Id::random(),
                text,
            };
            let _ = inbox.post(&Control::Answer {
                question_id: question.id,
                answer,
            });
        }
    })
}

fn prompt(mut terminal: &File, text: &str) {
    let _ = write!(terminal, "\n{}\nanswer: ", printable(text));
}

fn read_fitting_answer(terminal: &File, question: &Question) -> Option<String> {
    let lines = BufReader::new(terminal).lines().map_while(Result::ok);
    for line in lines.filter(|line| !line.trim().is_empty()) {
        match question.read_answer(&line) {
            Ok(_) => return Some(line),
            Err(misfit) => prompt(terminal, &misfit.message),
        }
    }
    None
}
