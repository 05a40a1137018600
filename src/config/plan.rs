//! A whole task file, checked and resolved, with its concurrency settled.

use super::document::Node;
use super::fields::{Reader, value};
use super::resolve::{Isolation, Resolver};
use super::settings::Settings;
use super::task_file::TaskFile;
use crate::model::error::Result;
use crate::model::occupancy::MostAtOnce;
use crate::model::spec::{DefaultFlags, TaskSpec};
use crate::model::usage::Budget;
use crate::policy::authority;

/// The tasks of one file, and what the file says of their run.
pub struct Plan {
    pub label: Option<String>,
    pub concurrency: Concurrency,
    pub budget: Budget,
    pub tasks: Vec<TaskSpec>,
    pub notices: Vec<String>,
}

/// How many tasks at once were asked for, and how many the settings and the tasks allow.
#[derive(Debug, Clone, Copy)]
pub struct Concurrency {
    pub requested: usize,
    pub effective: usize,
}

impl Concurrency {
    pub fn within(settings: &Settings, requested: usize, notices: &mut Vec<String>) -> Self {
        if requested > settings.max_concurrency {
            let place = if settings.machines.is_empty() {
                ""
            } else {
                " on this machine"
            };
            notices.push(format!(
                "concurrency {requested} is lowered to {}{place}, the maxConcurrency setting",
                settings.max_concurrency
            ));
        }
        Self {
            requested,
            effective: requested.min(settings.max_concurrency),
        }
    }
}

/// What the command line says of a task file.
pub struct PlanFlags<'a> {
    pub concurrency: Option<usize>,
    pub defaults: &'a DefaultFlags,
    pub lands: bool,
}

impl Plan {
    pub fn new(
        file_name: &str,
        document: &Node,
        resolver: &Resolver<'_>,
        flags: &PlanFlags<'_>,
    ) -> Result<Self> {
        let mut reader = Reader::strict(file_name);
        let file = TaskFile::from_document(document, &mut reader);
        let defaults = value(&file.defaults).unwrap_or_default();
        defaults.check_as_defaults(&mut reader);

        let settings = resolver.settings;
        let asked = flags
            .concurrency
            .or(value(&file.concurrency).map(Into::into));
        let requested = asked.or(settings.default_concurrency).unwrap_or(1);
        let mut notices = Vec::new();
        let mut concurrency = Concurrency::within(settings, requested, &mut notices);
        // A concurrency from the settings is no wish to run these very writers side by side.
        let isolation = if flags.lands {
            Isolation::EveryWriter
        } else if asked.is_some() && concurrency.effective > 1 {
            Isolation::WhereWritersOverlap
        } else {
            Isolation::None
        };

        let tasks = file.tasks.map(|tasks| tasks.value).unwrap_or_default();
        let batch = resolver.batch(
            tasks,
            &defaults.with_flags(flags.defaults),
            isolation,
            &mut reader,
        );
        reader.check()?;
        if let Some(listed) = &file.commands {
            let args = resolver.args.cloned().unwrap_or_default();
            for task in &batch.specs {
                authority::check_from_listing_file(task, &listed.value, &args)?;
            }
        }
        if !batch.specs.is_empty() && !batch.specs.iter().any(TaskSpec::may_run_here) {
            // The limit of this machine is then no news.
            notices.clear();
        }
        notices.extend(batch.notices);
        concurrency.effective =
            MostAtOnce::of(&batch.specs).within(requested, concurrency.effective);
        let budget = value(&file.budget).unwrap_or_default();
        Ok(Self {
            label: value(&file.label),
            concurrency,
            budget: Budget {
                tokens: value(&budget.tokens),
                cost: value(&budget.cost),
            },
            tasks: batch.specs,
            notices,
        })
    }
}
