use std::num::NonZeroUsize;

use serde::Serialize;

use super::Context;
use crate::model::error::{Code, Error, Result};
use crate::model::run::RunStatus;
use crate::model::text::quoted;
use crate::model::view::{Damage, RunSummary};
use crate::store::{RunDir, snapshot};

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
    if let Some(cursor) = cursor.filter(|cursor| !RunDir::is_name(cursor)) {
        return Err(
            Error::new(Code::Usage, format!("{} is not a cursor", quoted(cursor)))
                .hint("pass the `nextCursor` of the page before"),
        );
    }
    let (mut page, mut last) = (History::default(), None);
    for run in context
        .project
        .runs()?
        .filter(|run| cursor.is_none_or(|cursor| run.name() < cursor))
    {
        let is_full = page.runs.len() == limit.get();
        match snapshot::summary(&run) {
            Ok(summary) if status.is_some_and(|wanted| summary.status != wanted) => {}
            _ if is_full => {
                return Ok(History {
                    has_more: true,
                    next_cursor: last,
                    ..page
                });
            }
            Ok(summary) => {
                page.runs.push(summary);
                last = Some(run.name().to_owned());
            }
            Err(error) => page.damaged.push(Damage {
                path: run.path().to_owned(),
                message: error.message,
            }),
        }
    }
    Ok(page)
}
