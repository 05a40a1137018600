use console::style;

use crate::cli::{Exit, Session};
use crate::model::error::Result;
use crate::model::text::{count, one_line, pad};
use crate::ops::doctor::{Check, DoctorReport, Health, examine};

const SUBJECT_WIDTH: usize = 12;

/// Check the multiplexer, agents, logins, settings, personas and machines; exits 1 on an error
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents doctor --json")]
pub struct DoctorArgs {
    /// Leave out your other machines
    #[arg(long)]
    local: bool,
}

pub fn run(args: DoctorArgs, session: &Session) -> Result<Exit> {
    let report = examine(&session.context()?, !args.local);
    session.out.result(&report, render_report);
    Ok(if report.ok {
        Exit::Success
    } else {
        Exit::Failure
    })
}

fn render_report(report: &DoctorReport) -> String {
    let total = |health| {
        let checks = report.checks.iter();
        checks.filter(|check| check.status == health).count()
    };
    let errors = count(total(Health::Error), "error");
    let warnings = count(total(Health::Warning), "warning");
    let mut lines: Vec<_> = report.checks.iter().map(render_check).collect();
    lines.push(format!("{errors}, {warnings}"));
    lines.join("\n")
}

fn render_check(check: &Check) -> String {
    let symbol = match check.status {
        Health::Ok => style("✓").green(),
        Health::Absent => style("-").dim(),
        Health::Warning => style("!").yellow(),
        Health::Error => style("✗").red(),
    };
    let subject = pad(check.subject, SUBJECT_WIDTH);
    let mut text = format!("{symbol} {subject} {}", one_line(&check.message, 400));
    if let Some(fix) = &check.fix {
        let indent = " ".repeat(SUBJECT_WIDTH);
        let label = style("fix:").cyan();
        text += &format!("\n  {indent} {label} {}", one_line(fix, 400));
    }
    text
}
