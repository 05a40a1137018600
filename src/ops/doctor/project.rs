//! Checks of the project's own files.

use std::collections::BTreeMap;

use itertools::Itertools;
use nix::unistd::{AccessFlags, access};

use super::{Check, Health, PlainChild};
use crate::config::persona::{Persona, Personas};
use crate::config::pi_setup::{LEFT_OUT_CURE, MISSING_PROVIDER_CURE, describe_left_out};
use crate::config::settings::Settings;
use crate::model::error::{Code, Result};
use crate::model::run::Parent;
use crate::model::text::{count, quoted};
use crate::ops::Context;
use crate::ops::start::{self, Overrides, Source, StartRequest};

/// The name of the task with which a persona is tried out.
const TRIAL: &str = "trial";

pub fn settings(loaded: &Result<Settings>) -> Vec<Check> {
    let settings = match loaded {
        Ok(settings) => settings,
        Err(error) => return Check::of_each_problem("settings", error),
    };
    let sources = settings
        .in_effect
        .values()
        .map(|setting| setting.source.as_str());
    let files: Vec<_> = sources
        .filter(|source| *source != "default")
        .sorted()
        .dedup()
        .collect();
    let summary = if files.is_empty() {
        "the defaults".into()
    } else {
        format!("from {}", files.join(" and "))
    };
    let warnings = settings
        .warnings
        .iter()
        .map(|unknown| Check::of_problem("settings", Health::Warning, unknown));
    or_passed(warnings.collect(), "settings", summary)
}

/// Names the user's Pi extensions that children go without. It has nothing to say to a user who has none.
pub fn extensions(child: &PlainChild) -> Option<Check> {
    const SUBJECT: &str = "extensions";
    if child.setup.extensions.is_empty() {
        return None;
    }
    if let Some(fault) = child.missing_provider() {
        let message = format!("Pi children {fault}");
        return Some(Check::finding(
            SUBJECT,
            Health::Error,
            message,
            MISSING_PROVIDER_CURE,
        ));
    }
    let left_out = child.setup.left_out(&child.extensions);
    if child.inherits == Some(true) || left_out.is_empty() {
        return Some(Check::passed(SUBJECT, "Pi children load your extensions"));
    }
    let message = describe_left_out(&left_out);
    Some(match child.inherits {
        Some(_) => Check::passed(SUBJECT, message),
        None => Check::finding(SUBJECT, Health::Warning, message, LEFT_OUT_CURE),
    })
}

pub fn personas(context: &Context, settings: Option<&Settings>, child: &PlainChild) -> Vec<Check> {
    let personas = Personas::load(&context.project);
    let mut findings = Vec::new();
    for (name, persona) in &personas.0 {
        let mut errors = match persona {
            Err(error) => Check::of_each_problem("personas", error),
            Ok(persona) => {
                for warning in &persona.warnings {
                    findings.push(Check::of_problem("personas", Health::Warning, warning));
                }
                // A persona that the settings rule out is refused on purpose, which is no finding.
                if settings.is_some_and(|settings| is_allowed(persona, settings)) {
                    try_out(context, persona)
                } else {
                    Vec::new()
                }
            }
        };
        // The user may never mean to run here what was written for another program.
        if personas.is_borrowed(name) {
            for check in &mut errors {
                check.status = Health::Warning;
            }
        }
        findings.extend(errors);
    }
    // This one would be repeated for every persona, and is reported with the extensions.
    if let Some(fault) = child.missing_provider() {
        findings.retain(|check| !check.message.ends_with(&fault));
    }
    let summary = format!("{} ready", count(personas.0.len(), "persona"));
    or_passed(findings, "personas", summary)
}

fn is_allowed(persona: &Persona, settings: &Settings) -> bool {
    let ceilings = &settings.ceilings;
    let is_listed = match &ceilings.allowed_agents {
        Some(allowed) => allowed.contains(&persona.name),
        None => true,
    };
    is_listed && persona.access <= ceilings.max_access
}

/// Plans a task for it, which looks for its runner, skills and extensions.
fn try_out(context: &Context, persona: &Persona) -> Vec<Check> {
    let request = StartRequest {
        source: Source::prompt(TRIAL, Some(&persona.name), false),
        overrides: Overrides::default(),
        args: BTreeMap::new(),
        parent: Parent::default(),
    };
    let problems = match start::plan(context, request) {
        Err(error) if error.code == Code::InvalidInput => error.problems,
        _ => return Vec::new(),
    };
    // The user wrote no such task, so each problem is laid at the persona's file.
    let trial_task = format!("task {}", quoted(TRIAL));
    let culprit = format!("persona {}", quoted(&persona.name));
    let mut findings = Vec::new();
    for mut problem in problems {
        problem.message = problem.message.replacen(&trial_task, &culprit, 1);
        problem.file = persona.source.clone();
        problem.line = None;
        findings.push(Check::of_problem("personas", Health::Error, &problem));
    }
    findings
}

/// Checks that the folder for runs can be written, or can be made.
pub fn records(context: &Context) -> Check {
    let runs = context.project.runs_folder();
    let nearest = runs
        .ancestors()
        .find(|folder| folder.exists())
        .unwrap_or(&runs);
    if nearest.is_dir() && access(nearest, AccessFlags::W_OK | AccessFlags::X_OK).is_ok() {
        return Check::passed("records", runs.to_string_lossy());
    }
    Check::finding(
        "records",
        Health::Error,
        format!(
            "{} is not a folder that you can write to",
            nearest.display()
        ),
        "make it one, or keep the records elsewhere with `--project DIR`",
    )
}

/// The findings, or one passed check with `summary` if there are none.
fn or_passed(findings: Vec<Check>, subject: &'static str, summary: String) -> Vec<Check> {
    if findings.is_empty() {
        vec![Check::passed(subject, summary)]
    } else {
        findings
    }
}
