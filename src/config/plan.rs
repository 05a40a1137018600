//! A whole task file, checked and resolved, with its concurrency settled.

use super::document::Node;
use super::fields::{Reader, value};
use super::graph;
use super::resolve::Resolver;
use super::settings::Settings;
use super::task_file::TaskFile;
use crate::model::error::Result;
use crate::model::spec::{Access, TaskSpec};
use crate::model::text::quoted;
use crate::model::usage::Budget;

const OVERLAPS_SHOWN: usize = 10;

pub struct Plan {
    pub label: Option<String>,
    pub concurrency: Concurrency,
    pub budget: Budget,
    pub tasks: Vec<TaskSpec>,
    pub notices: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
pub struct Concurrency {
    pub requested: usize,
    pub effective: usize,
}

impl Concurrency {
    pub fn within(settings: &Settings, requested: usize, notices: &mut Vec<String>) -> Self {
        if requested > settings.max_concurrency {
            notices.push(format!(
                "concurrency {requested} is lowered to {}, the maxConcurrency setting",
                settings.max_concurrency
            ));
        }
        Self {
            requested,
            effective: requested.min(settings.max_concurrency),
        }
    }
}

impl Plan {
    pub fn new(
        file_name: &str,
        document: &Node,
        resolver: &Resolver<'_>,
        concurrency_flag: Option<usize>,
    ) -> Result<Self> {
        let mut reader = Reader::strict(file_name);
        let file = TaskFile::from_document(document, &mut reader);
        let defaults = value(&file.defaults).unwrap_or_default();
        defaults.check_as_defaults(&mut reader);
        let batch = resolver.batch(
            file.tasks.map(|tasks| tasks.value).unwrap_or_default(),
            &defaults,
            &mut reader,
        );
        let (tasks, mut notices) = (batch.specs, batch.notices);

        let asked = concurrency_flag.or(value(&file.concurrency).map(Into::into));
        let mut concurrency = Concurrency::within(
            resolver.settings,
            asked.or(resolver.settings.default_concurrency).unwrap_or(1),
            &mut notices,
        );
        if asked.is_some() && concurrency.effective > 1 {
            refuse_overlaps(&tasks, &batch.lines, &mut reader);
        }
        reader.check()?;
        concurrency.effective = concurrency.effective.min(most_at_once(&tasks));

        let budget = value(&file.budget).map_or_else(Budget::default, |budget| Budget {
            tokens: value(&budget.tokens),
            cost: value(&budget.cost),
        });
        Ok(Self {
            label: value(&file.label),
            concurrency,
            budget,
            tasks,
            notices,
        })
    }
}

fn refuse_overlaps(tasks: &[TaskSpec], lines: &[usize], reader: &mut Reader) {
    for (writer, other) in graph::overlaps(tasks, OVERLAPS_SHOWN) {
        let message = format!(
            "task {} writes, and would run beside {} in one checkout",
            quoted(&tasks[writer].name),
            quoted(&tasks[other].name)
        );
        reader.problem(lines[writer], message).hint(
            "use `--concurrency 1`, order them with \"needs\", give the writer \"worktree\": true, or make it \"access\": \"read\"",
        );
    }
}

/// Each checkout holds all of its readers at once, or one writer.
fn most_at_once(tasks: &[TaskSpec]) -> usize {
    let mut readers = std::collections::HashMap::<_, usize>::new();
    tasks.iter().for_each(|task| {
        *readers.entry(&task.checkout).or_default() += usize::from(task.access == Access::Read)
    });
    readers.values().map(|count| *count.max(&1)).sum()
}
