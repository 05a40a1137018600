//! Finds what would keep a run from working, and says how to mend it. It changes nothing.

mod machines;
mod programs;
mod project;

use serde::Serialize;

use super::Context;
use crate::config::pi_setup::{PiSetup, describe_missing_provider};
use crate::config::settings::Settings;
use crate::config::trust::ExtensionChoice;
use crate::config::{path_from, user_folder};
use crate::model::error::{Error, Problem};
use crate::model::pane::MuxChoice;
use crate::model::spec::split_model;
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
pub fn examine(context: &Context, checks_machines: bool) -> DoctorReport {
    let loaded = Settings::load(context.project.root());
    let settings = loaded.as_ref().ok();
    let mux = settings.map_or(MuxChoice::Auto, |settings| settings.mux);
    let mut checks = vec![
        programs::multiplexer(mux),
        programs::git(),
        programs::sandbox(),
    ];
    let child = PlainChild::of(context, settings);
    checks.extend(programs::agents(context, settings, &child));
    checks.extend(project::settings(&loaded));
    checks.extend(project::extensions(&child));
    checks.extend(project::personas(context, settings, &child));
    checks.push(project::records(context));
    if checks_machines && let Some(settings) = settings {
        checks.extend(machines::all(settings));
    }
    DoctorReport {
        ok: checks.iter().all(|check| check.status != Health::Error),
        checks,
    }
}

/// What a Pi child in the current folder gets if its persona adds nothing.
struct PlainChild {
    setup: PiSetup,
    /// What the settings say of `inheritExtensions`, if anything.
    inherits: Option<bool>,
    extensions: Vec<String>,
    model: Option<String>,
}

impl PlainChild {
    fn of(context: &Context, settings: Option<&Settings>) -> Self {
        let setup = user_folder().map(|user| PiSetup::load(&user, &context.cwd));
        let setup = setup.unwrap_or_default();
        let defaults = settings.map(|it| it.defaults.clone()).unwrap_or_default();
        let project = context.project.root();
        let mut extensions = Vec::new();
        let layers = settings.map_or(&[][..], |it| &it.default_extensions);
        for list in ExtensionChoice::among(layers, project, &context.cwd).lists {
            for written in list.extensions.unwrap_or_default() {
                let bases = [list.folder.as_deref().unwrap_or(project), project];
                let paths = bases.map(|base| path_from(base, &written));
                match paths.iter().find(|path| path.exists()) {
                    Some(path) => extensions.push(path.display().to_string()),
                    None if written.contains(':') => extensions.push(written),
                    // Trying out the personas reports this one.
                    None => {}
                }
            }
        }
        let pis_default = setup.default_model.as_ref().map(ToString::to_string);
        Self {
            setup,
            inherits: defaults.inherit_extensions,
            extensions,
            model: defaults.model.or(pis_default),
        }
    }

    /// Says so if its model comes from an extension that it does not load.
    fn missing_provider(&self) -> Option<String> {
        if self.inherits == Some(true) {
            return None;
        }
        let (model, _) = split_model(self.model.as_deref()?);
        let left_out = self.setup.left_out(&self.extensions);
        let provider = left_out.iter().find(|it| self.setup.provides(it, model))?;
        Some(describe_missing_provider(model, provider))
    }

    /// The arguments that make Pi load what this child would.
    fn pi_args(&self) -> Vec<String> {
        let mut extensions = self.extensions.clone();
        let mut args = Vec::new();
        if self.inherits == Some(true) {
            // The check runs away from the project, so it would not find these.
            let of_project = self.setup.extensions.iter().filter(|it| it.is_in_project);
            extensions.extend(of_project.map(|it| it.path.display().to_string()));
        } else {
            args.push("--no-extensions".into());
            extensions.push("builtin:llama.cpp".into());
        }
        for extension in extensions {
            args.extend(["--extension".into(), extension]);
        }
        args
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
