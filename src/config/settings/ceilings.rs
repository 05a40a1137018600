//! Keeps a project's settings within the ceilings that the user has set.

use std::path::Path;

use serde::Serialize;

use super::SettingsFile;
use crate::config::fields::At;
use crate::model::error::Problem;

/// Takes out of the project's file, which is at `path`, whatever would widen one of the user's
/// ceilings. Returns a warning for each. Lists of models need no such care, since all of them apply.
pub fn narrow(path: &Path, project: &mut SettingsFile, user: &SettingsFile) -> Vec<Problem> {
    let excesses = [
        lower("maxAccess", &mut project.max_access, &user.max_access),
        lower("maxThinking", &mut project.max_thinking, &user.max_thinking),
        lower("maxDepth", &mut project.max_depth, &user.max_depth),
        lower(
            "maxConcurrency",
            &mut project.max_concurrency,
            &user.max_concurrency,
        ),
        lower(
            "maxTasksPerScript",
            &mut project.max_tasks_per_script,
            &user.max_tasks_per_script,
        ),
        keep_common_agents(project, user),
    ];
    let mut warnings = Vec::new();
    for excess in excesses.into_iter().flatten() {
        let mut warning = Problem::new(path.display(), Some(excess.line), excess.value);
        warning.hint("a project can only narrow your ceilings; raise it in your own settings");
        warnings.push(warning);
    }
    warnings
}

/// Drops the project's value if it is above the user's, and describes it.
fn lower<T: PartialOrd + Serialize>(
    key: &str,
    projects: &mut Option<At<T>>,
    users: &Option<At<T>>,
) -> Option<At<String>> {
    let ceiling = &users.as_ref()?.value;
    let excess = projects.take_if(|given| given.value > *ceiling)?;
    Some(At {
        value: format!("a {key} above your own {}", serde_json::json!(ceiling)),
        line: excess.line,
    })
}

/// Drops the project's agents that the user does not allow, and describes them.
fn keep_common_agents(project: &mut SettingsFile, user: &SettingsFile) -> Option<At<String>> {
    let allowed = &user.allowed_agents.as_ref()?.value.0;
    let listed = project.allowed_agents.as_mut()?;
    let names = &mut listed.value.0;
    let added: Vec<String> = names.extract_if(.., |it| !allowed.contains(it)).collect();
    if added.is_empty() {
        return None;
    }
    Some(At {
        value: format!("an addition to your allowedAgents ({})", added.join(", ")),
        line: listed.line,
    })
}
