//! A project's runs, a page at a time.

use std::num::NonZeroUsize;

use serde::Serialize;

use super::Context;
use crate::model::error::{Code, Error, Result};
use crate::model::run::RunStatus;
use crate::model::text::quoted;
use crate::model::view::{Damage, RunSummary};
use crate::store::{RunDir, snapshot};

/// One page of runs. If there are more, `next_cursor` asks for the next page.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct History {
    pub runs: Vec<RunSummary>,
    pub has_more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub damaged: Vec<Damage>,
}

/// A page of runs, newest first. A cursor is a folder name, so runs that come and go do not shift the pages.
pub fn history(
    context: &Context,
    limit: NonZeroUsize,
    cursor: Option<&str>,
    status: Option<RunStatus>,
) -> Result<History> {
    if let Some(cursor) = cursor
        && !RunDir::is_name(cursor)
    {
        let message = format!("{} is not a cursor", quoted(cursor));
        return Err(
            Error::new(Code::Usage, message).hint("pass the `nextCursor` of the page before")
        );
    }
    let mut page = History::default();
    let mut last_listed = None;
    for run in context.project.runs()? {
        if cursor.is_some_and(|cursor| run.name() >= cursor) {
            continue;
        }
        let summary = snapshot::summary(&run);
        if let Ok(summary) = &summary
            && status.is_some_and(|wanted| summary.status != wanted)
        {
            continue;
        }
        if page.runs.len() == limit.get() {
            page.has_more = true;
            page.next_cursor = last_listed;
            break;
        }
        match summary {
            Ok(summary) => {
                page.runs.push(summary);
                last_listed = Some(run.name().to_owned());
            }
            Err(error) => page.damaged.push(Damage {
                path: run.path().to_owned(),
                message: error.message,
            }),
        }
    }
    Ok(page)
}
