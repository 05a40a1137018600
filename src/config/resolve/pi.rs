//! What a Pi child takes over from the user's own set-up, as it is when the run starts.

use std::path::PathBuf;
use std::rc::Rc;

use super::{Findings, Resolver, TaskDraft};
use crate::config::pi_setup::{
    LEFT_OUT_CURE, MISSING_PROVIDER_CURE, PiSetup, describe_left_out, describe_missing_provider,
};
use crate::config::{path_from, user_folder};
use crate::model::spec::{AgentSpec, PinnedModel};

impl Resolver<'_> {
    /// Completes `agent`. `inherits` is what the persona or the settings say of `inheritExtensions`, if anything.
    pub(super) fn apply_pi_setup(
        &self,
        draft: &TaskDraft,
        agent: &mut AgentSpec,
        inherits: Option<bool>,
        findings: &mut Findings<'_>,
    ) {
        let setup = pi_setup(draft, findings);
        agent.pi.append_system.clone_from(&setup.append_system);
        agent.pi.default_model = self.earlier_default(draft).or(setup.default_model.clone());
        if inherits == Some(true) {
            agent.pi.inherits_extensions = true;
            let of_project = setup.extensions.iter().filter(|it| it.is_in_project);
            agent.pi.project_extensions = of_project.map(|it| it.path.clone()).collect();
            return;
        }

        let left_out = setup.left_out(&agent.extensions);
        if inherits.is_none() && !left_out.is_empty() {
            findings.notice(format!("{}; {LEFT_OUT_CURE}", describe_left_out(&left_out)));
        }
        let default = agent.pi.default_model.as_ref().map(ToString::to_string);
        let first_model = agent.model.clone().or(default);
        for model in first_model.iter().chain(&agent.fallback_models) {
            // Pi's support for llama.cpp is an extension too, but needs nobody's leave.
            if model.starts_with("llama.cpp/") {
                agent.extensions.push("builtin:llama.cpp".into());
            }
            if let Some(provider) = left_out.iter().find(|it| setup.provides(it, model)) {
                findings
                    .problem(
                        draft,
                        draft.line,
                        describe_missing_provider(model, provider),
                    )
                    .hint(MISSING_PROVIDER_CURE);
            }
        }
    }

    /// The default that the run's earlier tasks got, which holds even if the user has chosen another since.
    fn earlier_default(&self, draft: &TaskDraft) -> Option<PinnedModel> {
        // A task that chooses its folder or environment may well have another default there.
        if draft.cwd != self.cwd || draft.fields.env.is_some() {
            return None;
        }
        self.earlier
            .iter()
            .filter(|task| task.cwd == self.cwd || task.worktree.is_some())
            .find_map(|task| task.agent()?.pi.default_model.clone())
    }
}

/// Pi's set-up in the task's folder. It is read once for all the tasks that share it.
fn pi_setup(draft: &TaskDraft, findings: &mut Findings<'_>) -> Rc<PiSetup> {
    let Some(user) = user_folder_of(draft) else {
        return Rc::default();
    };
    let entry = findings.pi_setups.entry((user.clone(), draft.cwd.clone()));
    let setup = entry.or_insert_with(|| Rc::new(PiSetup::load(&user, &draft.cwd)));
    Rc::clone(setup)
}

/// A task's own `env` may give its Pi another folder.
fn user_folder_of(draft: &TaskDraft) -> Option<PathBuf> {
    let variable = |name: &str| draft.fields.env.as_ref()?.value.get(name);
    if let Some(folder) = variable("PI_CODING_AGENT_DIR") {
        return Some(path_from(&draft.cwd, folder));
    }
    match variable("HOME") {
        Some(home) if std::env::var_os("PI_CODING_AGENT_DIR").is_none() => {
            Some(draft.cwd.join(home).join(".pi/agent"))
        }
        _ => user_folder(),
    }
}
