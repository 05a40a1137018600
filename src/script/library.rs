//! Named workflows: the project's, then the user's, then the built-in ones.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::config::user_folder;
use crate::model::error::{Code, Error, Result};
use crate::model::text::{did_you_mean, quoted};
use crate::store::{Project, files};

const BUILT_IN: [(&str, &str); 2] = [
    ("review", include_str!("../../workflows/review.js")),
    (
        "review-loop",
        include_str!("../../workflows/review-loop.js"),
    ),
];

const EXTENSIONS: [&str; 6] = ["js", "json", "jsonc", "jsonl", "yaml", "yml"];

/// A workflow that was found by name: a saved file, or the text of a built-in script.
pub enum Workflow {
    File(PathBuf),
    BuiltIn(&'static str),
}

pub fn find(project: &Project, name: &str) -> Result<Workflow> {
    let mut known = BTreeMap::new();
    let folders = [
        Some(project.home().join("workflows")),
        user_folder().map(|user| user.join("herdr-subagents/workflows")),
    ];
    for paths in folders
        .iter()
        .flatten()
        .map(|folder| files::list(folder).unwrap_or_default())
    {
        for extension in EXTENSIONS {
            for path in paths
                .iter()
                .filter(|path| path.extension().is_some_and(|found| found == extension))
            {
                let stem = path
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned();
                known.entry(stem).or_insert(Workflow::File(path.clone()));
            }
        }
    }
    for (name, source) in BUILT_IN {
        known
            .entry(name.into())
            .or_insert(Workflow::BuiltIn(source));
    }
    known.remove(name).ok_or_else(|| {
        let names: Vec<&str> = known.keys().map(String::as_str).collect();
        Error::new(
            Code::Usage,
            format!("there is no workflow {}", quoted(name)),
        )
        .hint(format!(
            "{}the workflows are: {}",
            did_you_mean(name, names.iter().copied()),
            names.join(", ")
        ))
    })
}
