//! The agent's part of a task: prompt, runner, model, skills and extensions.

use std::path::{Path, PathBuf};

use super::{Findings, Resolver, TaskDraft};
use crate::config::fields::value;
use crate::config::persona::{AgentOptions, Persona};
use crate::config::task_file::{ContextChoice, TaskFields};
use crate::config::{document, path_from, user_folder};
use crate::model::limits;
use crate::model::spec::{AgentSpec, RunnerSpec, Thinking, split_model};
use crate::model::text::{did_you_mean, quoted};
use crate::runner::{self, Feature};

impl Resolver<'_> {
    pub(super) fn agent(
        &self,
        draft: &TaskDraft,
        defaults: &TaskFields,
        persona: &Persona,
        findings: &mut Findings<'_>,
    ) -> AgentSpec {
        let fields = &draft.fields;
        let runner = self.runner(draft, persona, findings);
        let of_fields = |fields: &TaskFields| AgentOptions {
            model: value(&fields.model),
            thinking: value(&fields.thinking),
            ..AgentOptions::default()
        };
        let written = [
            of_fields(fields),
            AgentOptions {
                model: self.model_flag.map(str::to_owned),
                ..AgentOptions::default()
            },
            of_fields(defaults),
        ];
        let of_persona: Vec<&AgentOptions> = self
            .settings
            .personas
            .get(&persona.name)
            .into_iter()
            .flatten()
            .chain([&persona.tuning])
            .collect();
        // The `default*` settings name Pi's models and extensions, which mean nothing to another program.
        let general = (runner == RunnerSpec::Pi).then_some(&self.settings.defaults);
        let inherited = AgentOptions {
            model: general.and(self.parent.model.clone()),
            ..AgentOptions::default()
        };
        let layers = written
            .iter()
            .chain(of_persona.iter().copied())
            .chain(general)
            .chain([&inherited]);
        let (model, thinking) = model_and_thinking(layers);
        let extension_lists = general.into_iter().chain(
            of_persona
                .iter()
                .copied()
                .find(|tuning| tuning.extensions.is_some()),
        );
        let skills = of_persona.iter().find(|tuning| tuning.skills.is_some());
        let fallback_models =
            value(&fields.fallback_models).map_or(persona.fallback_models.clone(), |names| names.0);
        let mut agent = AgentSpec {
            prompt: self.prompt(draft, findings),
            persona: persona.name.clone(),
            persona_prompt: persona.prompt.clone(),
            runner,
            model,
            thinking,
            fallback_models,
            forks: self.forks(draft, findings),
            tools: persona.tools.clone(),
            exclude_tools: persona.exclude_tools.clone(),
            skills: skills.map(|tuning| self.skills(draft, tuning, findings)),
            extensions: self.extensions(draft, extension_lists, findings),
        };
        if self.ceilings.bound_thinking(&mut agent) {
            findings.notice(format!(
                "thinking is lowered to {}, the maxThinking setting",
                self.ceilings.max_thinking
            ));
        }
        check_support(draft, &agent, findings);
        agent
    }

    fn prompt(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> String {
        let (prompt, line) = match (&draft.fields.prompt, &draft.fields.prompt_file) {
            (Some(prompt), _) => (prompt.value.clone(), prompt.line),
            (None, Some(file)) => {
                match document::read_file(&path_from(self.file_folder, &file.value), limits::PROMPT)
                {
                    Ok(prompt) => (prompt, file.line),
                    Err(fault) => {
                        findings
                            .problem(
                                draft,
                                file.line,
                                format_args!("has a bad promptFile: {fault}"),
                            )
                            .hint("its path is relative to the task file");
                        return String::new();
                    }
                }
            }
            (None, None) => return String::new(),
        };
        if prompt.trim().is_empty() {
            findings.problem(draft, line, "has an empty prompt");
        } else if prompt.len() > limits::PROMPT {
            let message = format!(
                "has a prompt over the limit of {}",
                limits::size(limits::PROMPT)
            );
            findings
                .problem(draft, line, message)
                .hint("put the material in a file and name it in the prompt");
        }
        prompt
    }

    fn forks(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> bool {
        let fork = draft
            .fields
            .context
            .as_ref()
            .filter(|context| context.value == ContextChoice::Fork);
        if let Some(fork) = fork.filter(|_| {
            !self
                .parent
                .session
                .as_ref()
                .is_some_and(|session| session.is_file())
        }) {
            findings
                .problem(
                    draft,
                    fork.line,
                    "wants to fork its parent's conversation, and there is none",
                )
                .hint("only a parent Pi with a saved session can be forked; leave \"context\" out");
        }
        fork.is_some()
    }

    fn runner(
        &self,
        draft: &TaskDraft,
        persona: &Persona,
        findings: &mut Findings<'_>,
    ) -> RunnerSpec {
        let name = value(&draft.fields.runner)
            .or(persona.runner.clone())
            .unwrap_or("pi".into());
        self.settings
            .runners
            .get(name.trim())
            .cloned()
            .unwrap_or_else(|| {
                let line = draft
                    .fields
                    .runner
                    .as_ref()
                    .map_or(draft.line, |at| at.line);
                let known: Vec<&str> = self.settings.runners.keys().map(String::as_str).collect();
                findings
                    .problem(
                        draft,
                        line,
                        format_args!("names the unknown runner {}", quoted(&name)),
                    )
                    .hint(format!(
                        "{}the runners are: {}",
                        did_you_mean(&name, known.iter().copied()),
                        known.join(", ")
                    ));
                RunnerSpec::Pi
            })
    }

    fn skills(
        &self,
        draft: &TaskDraft,
        tuning: &AgentOptions,
        findings: &mut Findings<'_>,
    ) -> Vec<PathBuf> {
        let shelves = [
            Some(self.project.join(".pi/skills")),
            Some(self.project.join(".agents/skills")),
            user_folder().map(|user| user.join("skills")),
            std::env::home_dir().map(|home| home.join(".agents/skills")),
        ];
        let find = |skill: &String| {
            let shelved = shelves
                .iter()
                .flatten()
                .flat_map(|shelf| [shelf.join(skill), shelf.join(format!("{skill}.md"))]);
            let found = shelved
                .chain(self.candidates(tuning, skill))
                .find(|path| path.exists());
            if found.is_none() {
                findings
                    .problem(
                        draft,
                        draft.line,
                        format_args!("needs the skill {}, which was not found", quoted(skill)),
                    )
                    .hint("give its name under .pi/skills, or its path");
            }
            found
        };
        tuning.skills.iter().flatten().filter_map(find).collect()
    }

    fn extensions<'t>(
        &self,
        draft: &TaskDraft,
        lists: impl Iterator<Item = &'t AgentOptions>,
        findings: &mut Findings<'_>,
    ) -> Vec<String> {
        let mut extensions = Vec::new();
        for (tuning, written) in lists.flat_map(|tuning| {
            tuning
                .extensions
                .iter()
                .flatten()
                .map(move |written| (tuning, written))
        }) {
            let extension = match self.candidates(tuning, written).find(|path| path.exists()) {
                Some(path) => path.display().to_string(),
                // `npm:…`, `git:…` and `builtin:…` are Pi's to find.
                None if written.contains(':') => written.clone(),
                None => {
                    let message = format!(
                        "needs the extension {}, which was not found",
                        quoted(written)
                    );
                    findings
                        .problem(draft, draft.line, message)
                        .hint("its path is relative to the file that names it, or to the project");
                    continue;
                }
            };
            if !extensions.contains(&extension) {
                extensions.push(extension);
            }
        }
        extensions
    }

    fn candidates<'s>(
        &'s self,
        tuning: &'s AgentOptions,
        written: &'s str,
    ) -> impl Iterator<Item = PathBuf> + 's {
        tuning
            .folder
            .as_deref()
            .into_iter()
            .chain([self.project])
            .map(move |base: &Path| path_from(base, written))
    }
}

/// The strongest model and the strongest thinking level. A level in a model's name counts only with that model.
fn model_and_thinking<'a>(
    layers: impl Iterator<Item = &'a AgentOptions>,
) -> (Option<String>, Option<Thinking>) {
    let (mut model, mut thinking) = (None, None);
    for layer in layers {
        thinking = thinking.or(layer.thinking);
        if let (None, Some(written)) = (
            &model,
            layer
                .model
                .as_deref()
                .filter(|written| !written.trim().is_empty()),
        ) {
            let (name, level) = split_model(written);
            (model, thinking) = (Some(name.to_owned()), thinking.or(level));
        }
    }
    (model, thinking)
}

fn check_support(draft: &TaskDraft, agent: &AgentSpec, findings: &mut Findings<'_>) {
    let asked = [
        (agent.model.is_some() || !agent.fallback_models.is_empty())
            .then(|| (Feature::Model, "model".into())),
        agent
            .thinking
            .map(|level| (Feature::Thinking(level), format!("thinking: {level}"))),
        (agent.tools.is_some() || !agent.exclude_tools.is_empty())
            .then(|| (Feature::Tools, "tools".into())),
        agent
            .skills
            .as_ref()
            .filter(|skills| !skills.is_empty())
            .map(|_| (Feature::Skills, "skills".into())),
        (!agent.extensions.is_empty()).then(|| (Feature::Extensions, "extensions".into())),
        agent
            .forks
            .then(|| (Feature::Forking, "context: fork".into())),
    ];
    let runner = runner::of(&agent.runner);
    for (_, wish) in asked
        .into_iter()
        .flatten()
        .filter(|(feature, _)| !runner.supports(*feature))
    {
        let message = format!(
            "asks for `{wish}`, which the runner {} does not support",
            quoted(agent.runner.name())
        );
        findings
            .problem(draft, draft.line, message)
            .hint("remove it from the task or its persona, or choose another runner");
    }
}
