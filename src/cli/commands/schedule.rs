use std::path::PathBuf;

use chrono::{DateTime, Days, Local, NaiveDateTime, NaiveTime};
use serde_json::json;

use crate::cli::{Exit, Session, render};
use crate::model::error::Result;
use crate::model::text::one_line;
use crate::model::time::{Millis, Time, now};
use crate::ops::schedule::{self, Due, DueAction, Schedule, Timing};

const CLOCK_ADVICE: &str = "Nothing starts until a clock calls `schedule run-due`. Add this with `crontab -e`, once for the project:";

/// Start runs by the clock, through cron, systemd or launchd
#[derive(clap::Args)]
#[command(after_help = "Example:\n  herdr-subagents schedule add nightly audit.json --every 24h")]
pub struct ScheduleArgs {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a schedule, and print the line to install
    #[command(
        after_help = "Example:\n  herdr-subagents schedule add release check.js --at '2030-01-31 09:00'"
    )]
    Add(Add),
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
    /// Start what is due, in the background; this is what the clock calls
    #[command(after_help = "Example:\n  herdr-subagents schedule run-due")]
    RunDue,
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("timing").required(true))]
struct Add {
    /// Names the schedule and its runs
    name: String,
    /// A task file or a script
    file: PathBuf,
    /// Again and again, the first time this long from now
    #[arg(long, value_name = "D", group = "timing")]
    every: Option<Millis>,
    /// Once: RFC 3339, local `YYYY-MM-DD HH:MM`, the next local `HH:MM`, or `+D`
    #[arg(long, value_name = "TIME", group = "timing", value_parser = parse_time)]
    at: Option<Time>,
    /// A value for {{args.KEY}}, or for a script's `args`
    #[arg(long = "arg", value_name = "KEY=VALUE")]
    args: Vec<String>,
    /// The mission that its runs belong to
    #[arg(long, value_name = "NAME")]
    mission: Option<String>,
}

pub fn run(args: ScheduleArgs, session: &Session) -> Result<Exit> {
    let (context, out) = (session.context()?, session.out);
    let show = |schedule: Schedule| {
        out.result(&schedule, |schedule| {
            render::table(&[row(schedule)]).concat()
        })
    };
    match args.action {
        Action::Add(add) => {
            let timing = add
                .at
                .map_or(Timing::Every(add.every.unwrap_or_default()), Timing::At);
            let added = schedule::add(
                &context,
                &add.name,
                &add.file,
                timing,
                super::parse_args(&add.args)?,
                add.mission,
            )?;
            let command = schedule::clock_command(&context)?;
            // To cron, a percent sign is a line break.
            let cron = format!("* * * * * {}", command.replace('%', "\\%"));
            out.result(
                &json!({ "schedule": added, "command": command, "cron": cron }),
                |_| [&render::table(&[row(&added)]).concat(), CLOCK_ADVICE, &cron].join("\n\n"),
            );
        }
        Action::List => {
            let all = schedule::store(&context).all()?.into_iter();
            let schedules: Vec<_> = all
                .filter_map(|schedule| schedule.map_err(|damage| out.warning(&damage.message)).ok())
                .collect();
            let lines = render::table(&schedules.iter().map(row).collect::<Vec<_>>());
            out.result(&json!({ "schedules": schedules }), |_| {
                if lines.is_empty() {
                    "no schedules".into()
                } else {
                    lines.join("\n")
                }
            });
        }
        Action::Pause { name } => show(schedule::set_paused(&context, &name, true)?),
        Action::Resume { name } => show(schedule::set_paused(&context, &name, false)?),
        Action::Remove { name } => {
            schedule::store(&context).remove(&name)?;
            out.result(&json!({ "removed": name }), |_| {
                format!("removed {}", one_line(&name, 60))
            });
        }
        Action::RunDue => {
            let due = schedule::run_due(&context)?;
            let failed = |due: &&Due| due.action == DueAction::Failed;
            // cron mails whatever is printed, so `--quiet` prints only failures.
            let shown: Vec<_> = due
                .iter()
                .filter(|due| !out.quiet || failed(due))
                .map(due_row)
                .collect();
            out.result(&json!({ "due": due }), |_| render::table(&shown).join("\n"));
            return Ok(if due.iter().any(|due| failed(&due)) {
                Exit::Failure
            } else {
                Exit::Success
            });
        }
    }
    Ok(Exit::Success)
}

fn row(schedule: &Schedule) -> Vec<String> {
    let next = match schedule.next_due {
        _ if schedule.paused => "paused".into(),
        Some(due) => due
            .with_timezone(&Local)
            .format("next %Y-%m-%d %H:%M")
            .to_string(),
        None => "done".into(),
    };
    let last = schedule.last_error.clone().or(schedule
        .last_run_id
        .as_ref()
        .map(|id| format!("last run {}", id.short())));
    let cells = [
        schedule.name.clone(),
        schedule
            .every
            .map_or("once".into(), |every| format!("every {every}")),
        next,
        schedule.file.display().to_string(),
        last.unwrap_or_default(),
    ];
    cells.map(|cell| one_line(&cell, 200)).into()
}

fn due_row(due: &Due) -> Vec<String> {
    let run = due.run_id.as_ref().map_or("", |id| id.short());
    [
        &due.name,
        &due.action.to_string(),
        run,
        due.reason.as_deref().unwrap_or_default(),
    ]
    .map(|cell| one_line(cell, 400))
    .into()
}

fn parse_time(text: &str) -> Result<Time, String> {
    if let Some(delay) = text.strip_prefix('+') {
        return Ok(delay.parse::<Millis>()?.after(now()));
    }
    let today = Local::now().naive_local();
    let next_at = |time: NaiveTime| {
        today
            .date()
            .checked_add_days(Days::new((time <= today.time()).into()))
            .map(|day| day.and_time(time))
    };
    let dated = ["%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S"]
        .iter()
        .find_map(|format| NaiveDateTime::parse_from_str(&text.replacen('T', " ", 1), format).ok());
    let local = dated
        .or_else(|| next_at(NaiveTime::parse_from_str(text, "%H:%M").ok()?))
        .and_then(|time| time.and_local_timezone(Local).earliest());
    let time = DateTime::parse_from_rfc3339(text)
        .map(|time| time.to_utc())
        .ok()
        .or(local.map(|time| time.to_utc()));
    time.ok_or_else(|| {
        "write a time such as 2030-01-31T09:00:00Z, '2030-01-31 09:00', 09:00 or +2h".into()
    })
}
