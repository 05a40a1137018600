use console::style;

use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::model::text::{count, one_line, pad};
use crate::ops::doctor::{Check, DoctorReport, Health, examine};

const SUBJECT_WIDTH: usize = 12;

/// Check the multiplexer, agents, logins, settings and personas; exits 1 on an error
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents doctor --json")]
pub struct DoctorArgs {}

pub fn run(DoctorArgs {}: DoctorArgs, session: &Session) -> Result<Exit> {
    let checkup = examine(&session.context()?);
    session.out.result(&checkup, render_checkup);
    Ok(if checkup.ok {
        Exit::Success
    } else {
        Exit::Failure
    })
}

fn render_checkup(checkup: &DoctorReport) -> String {
    let total = |health| {
        checkup
            .checks
            .iter()
            .filter(|check| check.status == health)
            .count()
    };
    let totals = format!(
        "{}, {}",
        count(total(Health::Error), "error"),
        count(total(Health::Warning), "warning")
    );
    checkup
        .checks
        .iter()
        .map(render_check)
        .chain([totals])
        .collect::<Vec<_>>()
        .join("\n")
}

fn render_check(check: &Check) -> String {
    let symbol = match check.status {
        Health::Ok => style("✓").green(),
        Health::Absent => style("-").dim(),
        Health::Warning => style("!").yellow(),
        Health::Error => style("✗").red(),
    };
    let mut text = format!(
        "{symbol} {} {}",
        pad(check.subject, SUBJECT_WIDTH),
        one_line(&check.message, 400)
    );
    text.extend(check.fix.iter().map(|fix| {
        format!(
            "\n  {:SUBJECT_WIDTH$} {} {}",
            "",
            style("fix:").cyan(),
            one_line(fix, 400)
        )
    }));
    text
}
