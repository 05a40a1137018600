//! What became of each branch of a landing.

use console::{Style, style};

use super::columns::table;
use crate::model::landing::{BranchLanding, LandingStatus, LandingView, UNCHECKED};
use crate::model::text::{one_line, printable};

/// The target, the branches, and the pull request if there is one.
pub fn landing_lines(landing: &LandingView) -> Vec<String> {
    let target = style(printable(&landing.target)).bold();
    let commit = landing.commit.get(..10).unwrap_or(&landing.commit);
    let mut lines = vec![format!("{target} is at {commit}")];
    lines.extend(landing_rows(landing));
    let has_moved = landing.branches.iter().any(|branch| {
        matches!(
            branch.status,
            LandingStatus::Landed | LandingStatus::Resolved
        )
    });
    if has_moved && !landing.checked {
        lines.push(style(UNCHECKED).yellow().to_string());
    }
    if let Some(address) = &landing.pull_request {
        lines.push(format!("pull request: {}", one_line(address, 300)));
    }
    lines
}

/// One line for each branch of a landing.
pub fn landing_rows(landing: &LandingView) -> Vec<String> {
    let rows: Vec<_> = landing.branches.iter().map(branch_row).collect();
    table(&rows)
}

fn branch_row(branch: &BranchLanding) -> Vec<String> {
    let colour = if branch.status.is_on_target() {
        Style::new().green()
    } else {
        Style::new().red()
    };
    let status = branch.status.to_string().replace('_', " ");
    vec![
        format!("  {}", colour.apply_to(status)),
        branch.branch.clone(),
        one_line(branch.reason.as_deref().unwrap_or_default(), 600),
    ]
}
