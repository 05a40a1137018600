//! Whether `allowedModels` and `deniedModels` let an agent use a model.

use wildmatch::WildMatch;

use crate::model::guards::models::ModelLimits;
use crate::model::spec::{AgentSpec, split_model};
use crate::model::text::quoted;

/// Why a model may not be used.
#[derive(Debug, PartialEq)]
pub struct ModelRefusal {
    /// Words that follow a task's name in a sentence.
    pub complaint: String,
    pub hint: String,
}

/// Checks every model that `agent` may come to use: its own or Pi's default, and its fallbacks.
///
/// An agent that is left to choose its model is refused by any limit, since nothing can be checked.
pub fn check_agent(limits: &ModelLimits, agent: &AgentSpec) -> Result<(), ModelRefusal> {
    if limits.is_empty() {
        return Ok(());
    }
    let default = agent.pi.default_model.as_ref().map(ToString::to_string);
    let Some(first) = agent.model.clone().or(default) else {
        return Err(ModelRefusal {
            complaint: format!(
                "leaves its model to the runner {}, so allowedModels and deniedModels cannot be enforced",
                quoted(agent.runner.name())
            ),
            hint: "give it a \"model\"".into(),
        });
    };
    check_model(limits, &first)?;
    for fallback in &agent.fallback_models {
        check_model(limits, fallback)?;
    }
    Ok(())
}

/// Checks one model, as a task writes it or as an agent names it.
pub fn check_model(limits: &ModelLimits, model: &str) -> Result<(), ModelRefusal> {
    check_not_denied(limits, model)?;
    let allows_it = |list: &&Vec<String>| list.iter().any(|glob| is_match(glob, model));
    let Some(list) = limits.allowed.iter().find(|list| !allows_it(list)) else {
        return Ok(());
    };
    let hint = if list.is_empty() {
        "that list is empty, so no agent can run".into()
    } else {
        format!("write one of these models in full: {}", list.join(", "))
    };
    Err(ModelRefusal {
        complaint: format!(
            "would use the model {}, which allowedModels does not allow",
            quoted(model)
        ),
        hint,
    })
}

/// Checks only `deniedModels`. This suits the full name of a model that was allowed by an alias.
pub fn check_not_denied(limits: &ModelLimits, model: &str) -> Result<(), ModelRefusal> {
    let Some(glob) = limits.denied.iter().find(|glob| is_match(glob, model)) else {
        return Ok(());
    };
    Err(ModelRefusal {
        complaint: format!(
            "would use the model {}, which deniedModels denies as {}",
            quoted(model),
            quoted(glob)
        ),
        hint: "choose another model".into(),
    })
}

/// A glob matches a model's whole name or the part after its provider, in any case. A thinking level is no part of either.
fn is_match(glob: &str, model: &str) -> bool {
    let glob = WildMatch::new_case_insensitive(split_model(glob).0);
    let (name, _) = split_model(model);
    let without_provider = name.split_once('/').map(|(_, id)| id);
    glob.matches(name) || without_provider.is_some_and(|id| glob.matches(id))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::spec::{PinnedModel, RunnerSpec};
    use crate::runner::samples::attempt_spec;

    fn limits(allowed: Option<&[&str]>, denied: &[&str]) -> ModelLimits {
        let owned = |globs: &[&str]| globs.iter().map(|glob| (*glob).to_owned()).collect();
        ModelLimits::new(allowed.map(owned), Some(owned(denied)))
    }

    #[test]
    fn a_glob_matches_with_or_without_the_provider_the_case_and_the_level() {
        for glob in ["acme/*", "big-?", "ACME/Big-1", "*big*", "big-1:low"] {
            assert!(is_match(glob, "acme/big-1:high"), "{glob}");
        }
        for glob in ["acme", "big", "other/*", "other/big-1", ""] {
            assert!(!is_match(glob, "acme/big-1"), "{glob}");
        }
        assert!(is_match("opus[1m]", "opus[1m]"));
    }

    #[test]
    fn a_denial_beats_a_permission_and_every_list_must_allow() {
        let users = limits(Some(&["acme/*"]), &["*-huge"]);
        let both = users.narrowed_by(&limits(Some(&["*-small", "*-huge"]), &[]));
        assert_eq!(check_model(&both, "acme/a-small"), Ok(()));
        for model in ["acme/a-huge", "acme/a-medium", "other/a-small"] {
            assert!(check_model(&both, model).is_err(), "{model}");
        }
        assert!(check_model(&limits(Some(&[]), &[]), "any").is_err());
    }

    #[test]
    fn the_default_and_the_fallbacks_count_and_an_unknown_model_is_refused() {
        let mut agent = attempt_spec(RunnerSpec::Pi).task.agent().unwrap().clone();
        let limits = limits(None, &["huge"]);
        assert_eq!(check_agent(&ModelLimits::default(), &agent), Ok(()));
        assert!(check_agent(&limits, &agent).is_err());
        agent.pi.default_model = Some(PinnedModel {
            provider: "acme".into(),
            id: "huge".into(),
        });
        assert!(check_agent(&limits, &agent).is_err());
        agent.model = Some("small".into());
        assert_eq!(check_agent(&limits, &agent), Ok(()));
        agent.fallback_models.push("acme/huge:low".into());
        assert!(check_agent(&limits, &agent).is_err());
    }
}
