use std::path::PathBuf;

use chrono::{DateTime, Days, Local, NaiveDateTime, NaiveTime};
use serde_json::json;

use crate::cli::arg_flags::ArgFlags;
use crate::cli::output::Output;
use crate::cli::{Exit, Session, render};
use crate::model::calendar::Calendar;
use crate::model::error::Result;
use crate::model::text::one_line;
use crate::model::time::{Millis, Time, now};
use crate::ops::Context;
use crate::ops::schedule::{self, Due, DueAction, Schedule, Timing};

const CLOCK_ADVICE: &str = "Nothing starts until a clock calls `schedule run-due`. Add this with `crontab -e`, once for the project:";

/// Start runs by the clock, through cron, systemd or launchd
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents schedule add nightly audit.json --daily 03:00")]
pub struct ScheduleArgs {
    #[command(subcommand)]
    action: ScheduleCommand,
}

#[derive(clap::Subcommand)]
enum ScheduleCommand {
    /// Add a schedule, and print the line to install
    #[command(
        after_help = "Example:\n  herdr-subagents schedule add release check.js --at '2030-01-31 09:00'"
    )]
    Add(Box<AddScheduleArgs>),
    /// List the project's schedules
    #[command(after_help = "Example:\n  herdr-subagents schedule list")]
    List,
    /// Keep a schedule from starting
    #[command(after_help = "Example:\n  herdr-subagents schedule pause nightly")]
    Pause { name: String },
    /// Let a paused schedule start again
    #[command(after_help = "Example:\n  herdr-subagents schedule resume nightly")]
    Resume { name: String },
    /// Delete a schedule; its runs stay
    #[command(after_help = "Example:\n  herdr-subagents schedule remove nightly")]
    Remove { name: String },
    /// Start a schedule's run now, in the background; its next time stays
    #[command(after_help = "Example:\n  herdr-subagents schedule run nightly")]
    Run { name: String },
    /// Start what is due, in the background; this is what the clock calls
    #[command(after_help = "Example:\n  herdr-subagents schedule run-due")]
    RunDue,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("timing").required(true))]
struct AddScheduleArgs {
    /// Names the schedule and its runs
    name: String,
    /// A task file or a script
    file: PathBuf,
    /// Again and again, the first time this long from now
    #[arg(long, value_name = "D", group = "timing")]
    every: Option<Millis>,
    /// Every day at this local time, also when the clocks change
    #[arg(long, value_name = "HH:MM", group = "timing", value_parser = Calendar::daily)]
    daily: Option<Calendar>,
    /// Every week on this day, at this local time
    #[arg(long, value_name = "'DAY HH:MM'", group = "timing", value_parser = Calendar::weekly)]
    weekly: Option<Calendar>,
    /// Once: RFC 3339, local `YYYY-MM-DD HH:MM`, the next local `HH:MM`, or `+D`
    #[arg(long, value_name = "TIME", group = "timing", value_parser = parse_time)]
    at: Option<Time>,
    #[command(flatten)]
    args: ArgFlags,
    /// The mission that its runs belong to
    #[arg(long, value_name = "NAME")]
    mission: Option<String>,
}

pub fn run(args: ScheduleArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let out = session.out;
    match args.action {
        ScheduleCommand::Add(args) => add(*args, &context, out)?,
        ScheduleCommand::List => list(&context, out)?,
        ScheduleCommand::Pause { name } => {
            out.result(&schedule::set_paused(&context, &name, true)?, describe);
        }
        ScheduleCommand::Resume { name } => {
            out.result(&schedule::set_paused(&context, &name, false)?, describe);
        }
        ScheduleCommand::Remove { name } => {
            schedule::store(&context).remove(&name)?;
            let text = format!("removed {}", one_line(&name, 60));
            out.result(&json!({ "removed": name }), |_| text);
        }
        ScheduleCommand::Run { name } => {
            let due = schedule::run_now(&context, &name)?;
            out.result(&due, |due| render::table(&[due_row(due)]).concat());
            if matches!(due.action, DueAction::Skipped | DueAction::Failed) {
                return Ok(Exit::Failure);
            }
        }
        ScheduleCommand::RunDue => return run_due(&context, out),
    }
    Ok(Exit::Success)
}

fn add(args: AddScheduleArgs, context: &Context, out: Output) -> Result<()> {
    // The parser lets through exactly one of these flags.
    let timing = match (args.at, args.daily.or(args.weekly)) {
        (Some(time), _) => Timing::At(time),
        (None, Some(calendar)) => Timing::On(calendar),
        (None, None) => Timing::Every(args.every.unwrap_or_default()),
    };
    let values = args.args.parse()?;
    let added = schedule::add(
        context,
        &args.name,
        &args.file,
        timing,
        values,
        args.mission,
    )?;
    let command = schedule::clock_command(context)?;
    // To cron, a percent sign is a line break.
    let cron = format!("* * * * * {}", command.replace('%', "\\%"));
    let reply = json!({ "schedule": added, "command": command, "cron": cron });
    out.result(&reply, |_| {
        format!("{}\n\n{CLOCK_ADVICE}\n\n{cron}", describe(&added))
    });
    Ok(())
}

fn list(context: &Context, out: Output) -> Result<()> {
    let mut schedules = Vec::new();
    for loaded in schedule::store(context).all()? {
        match loaded {
            Ok(schedule) => schedules.push(schedule),
            Err(damage) => out.warning(&damage.message),
        }
    }
    let rows: Vec<_> = schedules.iter().map(row).collect();
    out.result(&json!({ "schedules": schedules }), |_| {
        if rows.is_empty() {
            "no schedules".into()
        } else {
            render::table(&rows).join("\n")
        }
    });
    Ok(())
}

fn run_due(context: &Context, out: Output) -> Result<Exit> {
    let all_due = schedule::run_due(context)?;
    let has_failed = |due: &Due| due.action == DueAction::Failed;
    // cron mails whatever is printed, so `--quiet` prints only failures.
    let shown = all_due.iter().filter(|due| !out.quiet || has_failed(due));
    let rows: Vec<_> = shown.map(due_row).collect();
    out.result(&json!({ "due": all_due }), |_| {
        render::table(&rows).join("\n")
    });
    if all_due.iter().any(has_failed) {
        return Ok(Exit::Failure);
    }
    Ok(Exit::Success)
}

fn describe(schedule: &Schedule) -> String {
    render::table(&[row(schedule)]).concat()
}

fn row(schedule: &Schedule) -> Vec<String> {
    let interval = match (schedule.every, &schedule.calendar) {
        (Some(every), _) => format!("every {every}"),
        (None, Some(calendar)) => calendar.to_string(),
        (None, None) => "once".into(),
    };
    let next = match schedule.next_due {
        _ if schedule.paused => "paused".into(),
        Some(due) => format!(
            "next {}",
            due.with_timezone(&Local).format("%Y-%m-%d %H:%M")
        ),
        None => "done".into(),
    };
    let last = match (&schedule.last_error, &schedule.last_run_id) {
        (Some(error), _) => error.clone(),
        (None, Some(id)) => format!("last run {}", id.short()),
        (None, None) => String::new(),
    };
    let file = schedule.file.display().to_string();
    let cells = [&schedule.name, &interval, &next, &file, &last];
    cells.iter().map(|cell| one_line(cell, 200)).collect()
}

fn due_row(due: &Due) -> Vec<String> {
    let action = due.action.to_string();
    let run = due.run_id.as_ref().map_or("", |id| id.short());
    let reason = due.reason.as_deref().unwrap_or_default();
    let cells = [&due.name, &action, run, reason];
    cells.iter().map(|cell| one_line(cell, 400)).collect()
}

/// Reads the value of `--at`.
fn parse_time(text: &str) -> Result<Time, String> {
    if let Some(delay) = text.strip_prefix('+') {
        return Ok(delay.parse::<Millis>()?.after(now()));
    }
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Ok(time.to_utc());
    }
    let local = parse_local_time(text, Local::now().naive_local());
    match local.and_then(|time| time.and_local_timezone(Local).earliest()) {
        Some(time) => Ok(time.to_utc()),
        None => Err(
            "write a time such as 2030-01-31T09:00:00Z, '2030-01-31 09:00', 09:00 or +2h".into(),
        ),
    }
}

/// Reads a date with a time, or a time alone, which means its next occurrence after `now`.
fn parse_local_time(text: &str, now: NaiveDateTime) -> Option<NaiveDateTime> {
    let spaced = text.replacen('T', " ", 1);
    for format in ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S"] {
        if let Ok(time) = NaiveDateTime::parse_from_str(&spaced, format) {
            return Some(time);
        }
    }
    let time_of_day = NaiveTime::parse_from_str(text, "%H:%M").ok()?;
    let today = now.date().and_time(time_of_day);
    if today > now {
        Some(today)
    } else {
        today.checked_add_days(Days::new(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_means_its_next_occurrence() {
        let now = "2030-01-31T12:00:00".parse().unwrap();
        let parse = |text| parse_local_time(text, now).map(|time| time.to_string());
        assert_eq!(parse("12:01").unwrap(), "2030-01-31 12:01:00");
        assert_eq!(parse("12:00").unwrap(), "2030-02-01 12:00:00");
        assert_eq!(parse("2029-05-06T07:08").unwrap(), "2029-05-06 07:08:00");
        assert_eq!(parse("noon"), None);
    }
}
