//! Finds what would keep a run from working, and says how to mend it. It changes nothing.

mod programs;
mod project;

use serde::Serialize;

use super::Context;
use crate::config::settings::Settings;
use crate::model::error::{Error, Problem};
use crate::model::pane::MuxChoice;
use crate::model::words::words;

words! {
    /// `Absent` is something optional that is not installed.
    Health { Ok = "ok", Absent = "absent", Warning = "warning", Error = "error" }
}

#[derive(Serialize)]
pub struct DoctorReport {
    /// True if no check found an error.
    pub ok: bool,
    pub checks: Vec<Check>,
}

/// One thing that was looked at. Unless it is in order, `fix` says what to do.
#[serde_with::skip_serializing_none]
#[derive(Serialize)]
pub struct Check {
    pub subject: &'static str,
    pub status: Health,
    pub message: String,
    pub fix: Option<String>,
}

/// Runs every check. Broken settings are one finding, and do not keep the others from running.
pub fn examine(context: &Context) -> DoctorReport {
    let loaded = Settings::load(context.project.root());
    let settings = loaded.as_ref().ok();
    let mux = settings.map_or(MuxChoice::Auto, |settings| settings.mux);
    let mut checks = vec![programs::multiplexer(mux), programs::git()];
    checks.extend(programs::agents(context, settings));
    checks.extend(project::settings(&loaded));
    checks.extend(project::personas(context, settings));
    checks.push(project::records(context));
    DoctorReport {
        ok: checks.iter().all(|check| check.status != Health::Error),
        checks,
    }
}

impl Check {
    fn passed(subject: &'static str, message: impl Into<String>) -> Self {
        Self {
            subject,
            status: Health::Ok,
            message: message.into(),
            fix: None,
        }
    }

    fn finding(
        subject: &'static str,
        status: Health,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) -> Self {
        Self {
            subject,
            status,
            message: message.into(),
            fix: Some(fix.into()),
        }
    }

    fn of_problem(subject: &'static str, status: Health, problem: &Problem) -> Self {
        Self::finding(
            subject,
            status,
            problem.to_string(),
            problem.hint.as_deref().unwrap_or("correct that file"),
        )
    }

    fn of_error(subject: &'static str, status: Health, error: &Error) -> Self {
        Self::finding(
            subject,
            status,
            &error.message,
            error.hint.as_deref().unwrap_or("mend the cause"),
        )
    }

    /// One for each of the error's problems.
    fn of_each_problem(subject: &'static str, error: &Error) -> Vec<Self> {
        match error.problems.as_slice() {
            [] => vec![Self::of_error(subject, Health::Error, error)],
            problems => problems
                .iter()
                .map(|problem| Self::of_problem(subject, Health::Error, problem))
                .collect(),
        }
    }
}
