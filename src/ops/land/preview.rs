//! `land --dry-run`: what would land, as far as that can be told without a gate or an agent.

use serde::Serialize;

use super::candidate::Candidates;
use super::{LandRequest, gates, plan};
use crate::git::Git;
use crate::landing::target::TargetBranch;
use crate::model::error::Result;
use crate::model::landing::{LandingStatus, LandingView};
use crate::model::paths::path_list;
use crate::ops::Context;
use crate::ops::merge::{check_checkout_is_free, with_hint};

/// The outcome that a landing would have if its gates passed and no conflict were resolved.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct LandingPreview {
    dry_run: bool,
    pub landing: LandingView,
    /// The commands that would check the result.
    pub gates: Vec<String>,
}

pub fn preview(context: &Context, run: &str, request: &LandRequest) -> Result<LandingPreview> {
    let plan = plan(context, run, request)?;
    let target = TargetBranch::new(&plan.repository, &plan.spec);
    let git = Git::at(&plan.repository);
    let mut candidates =
        Candidates::load(git.clone(), &plan.source, &plan.spec.tasks, target.head()?)?;
    let layers = loop {
        let (layers, clash) = candidates.stack()?;
        let Some(clash) = clash else { break layers };
        if !candidates.leave_out_if_uncommitted(&clash)? {
            let cure = if plan.spec.resolves {
                "; it would go back to its agent"
            } else {
                ""
            };
            let reason = format!("it conflicts in {}{cure}", path_list(&clash.files));
            candidates.leave_out(clash.candidate, LandingStatus::Conflict, reason)?;
        }
    };
    let mut landing = candidates.view(&target.name, &candidates.head, Some(&layers));
    if let Some(checkout) = target.checkout()? {
        let clear = check_checkout_is_free(&context.project, &checkout)
            .and_then(|()| Git::at(&checkout).check_way_is_clear(&layers.top().tree));
        if let Err(error) = clear {
            landing.withhold(&with_hint(&error));
        }
    }
    let all_gates = gates::LandingGates::of(&plan.spec, &candidates);
    let wanted = all_gates.for_candidates(layers.layers.iter().map(|(index, _)| *index));
    let gates = wanted
        .into_iter()
        .map(|gate| all_gates.get(gate).gate.command.to_string())
        .collect();
    Ok(LandingPreview {
        dry_run: true,
        landing,
        gates,
    })
}
