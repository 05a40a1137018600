//! The agent's part of a task: its prompt, runner, model and tools.

use itertools::Itertools;

use super::{Findings, Resolver, TaskDraft, tools};
use crate::config::fields::value;
use crate::config::persona::{AgentOptions, Dialect, Persona};
use crate::config::task_file::{ContextChoice, TaskFields};
use crate::config::{document, path_from};
use crate::model::error::Problem;
use crate::model::spec::{
    Access, AgentSpec, PiOptions, RunnerMode, RunnerSpec, Thinking, split_model,
};
use crate::model::text::{did_you_mean, quoted};
use crate::model::{limits, runners};
use crate::runner::custom::{Custom, USE_FILES_HINT};
use crate::runner::{self, Feature};

impl Resolver<'_> {
    pub(super) fn agent(
        &self,
        draft: &TaskDraft,
        defaults: &TaskFields,
        persona: &Persona,
        access: Access,
        findings: &mut Findings<'_>,
    ) -> AgentSpec {
        let runner = self.runner(draft, persona, findings);
        let is_pi = runner == Some(RunnerSpec::Pi);
        // After an unknown runner Pi only stands in, so that the task's other problems are found too.
        let runner = runner.unwrap_or(RunnerSpec::Pi);
        let options = self.persona_options(persona, &runner, findings);
        let (model, thinking) = self.model_and_thinking(draft, defaults, &options, is_pi);
        let fallback_models = match value(&draft.fields.fallback_models) {
            Some(names) => names.0,
            None => persona.fallback_models.clone(),
        };
        let mut agent = AgentSpec {
            prompt: self.prompt(draft, findings),
            persona: persona.name.clone(),
            persona_prompt: persona_prompt(persona, &draft.fields),
            forks: self.forks(draft, persona, &runner, findings),
            runner,
            model,
            thinking,
            fallback_models,
            tools: None,
            exclude_tools: Vec::new(),
            skills: None,
            extensions: Vec::new(),
            memory: self.memory(draft, persona, findings),
            mission: None,
            pi: PiOptions::default(),
        };

        self.add_skills(draft, persona, &options, &mut agent, findings);
        // The `default*` settings name Pi's models and extensions, which mean nothing to another program.
        if is_pi {
            agent.extensions = self.extensions(draft, &self.settings.default_extensions, findings);
        }
        let own_extensions = self.extensions(draft, &options, findings);
        agent.extensions.extend(own_extensions);
        if is_pi {
            let inherits = options.iter().find_map(|it| it.inherit_extensions);
            let inherits = inherits.or(self.settings.defaults.inherit_extensions);
            agent.pi.prompt_options = persona.extras.prompt_options;
            self.apply_pi_setup(draft, &mut agent, inherits, findings);
        }
        choose_tools(draft, persona, access, &mut agent, findings);
        agent.extensions = agent.extensions.into_iter().unique().collect();

        if self.ceilings.bound_thinking(&mut agent) {
            findings.notice(format!(
                "thinking is lowered to {}, the maxThinking setting",
                self.ceilings.max_thinking
            ));
        }
        check_support(draft, &agent, findings);
        check_prompts_in_arguments(draft, &agent, findings);
        self.check_models(draft, &agent, findings);
        self.check_nesting_limit(draft, persona, findings);
        name_ignored_fields(persona, is_pi, findings);
        agent
    }

    /// The settings' overrides of a persona and then its own options: the strongest first.
    fn persona_options(
        &self,
        persona: &Persona,
        runner: &RunnerSpec,
        findings: &mut Findings<'_>,
    ) -> Vec<AgentOptions> {
        let mut own = persona.tuning.clone();
        // Another program would take `sonnet` for part of a name, and choose a provider for it by itself.
        if persona.dialect == Dialect::ClaudeCode
            && persona.runner.as_deref() != Some(runner.name())
            && let Some(model) = own.model.take()
        {
            findings.notice(format!(
                "the model {} of persona {} is Claude Code's, and is ignored for the runner {}",
                quoted(&model),
                quoted(&persona.name),
                quoted(runner.name())
            ));
        }
        let overrides = self.settings.personas.get(&persona.name);
        let mut options = overrides.cloned().unwrap_or_default();
        options.push(own);
        options
    }

    /// The strongest model and the strongest thinking level. A level in a model's name counts only with that model.
    fn model_and_thinking(
        &self,
        draft: &TaskDraft,
        defaults: &TaskFields,
        of_persona: &[AgentOptions],
        is_pi: bool,
    ) -> (Option<String>, Option<Thinking>) {
        let mut layers = vec![
            (value(&draft.fields.model), value(&draft.fields.thinking)),
            (self.model_flag.map(str::to_owned), None),
            (value(&defaults.model), value(&defaults.thinking)),
        ];
        for options in of_persona {
            layers.push((options.model.clone(), options.thinking));
        }
        if is_pi {
            let general = &self.settings.defaults;
            layers.push((general.model.clone(), general.thinking));
            layers.push((self.parent.model.clone(), None));
        }

        let mut model = None;
        let mut thinking = None;
        for (written, level) in layers {
            thinking = thinking.or(level);
            if model.is_none()
                && let Some(written) = written
            {
                let (name, level_in_name) = split_model(&written);
                thinking = thinking.or(level_in_name);
                if !name.is_empty() {
                    model = Some(name.to_owned());
                }
            }
        }
        (model, thinking)
    }

    fn prompt(&self, draft: &TaskDraft, findings: &mut Findings<'_>) -> String {
        let (prompt, line) = match (&draft.fields.prompt, &draft.fields.prompt_file) {
            (Some(prompt), _) => (prompt.value.clone(), prompt.line),
            (None, Some(file)) => {
                let path = path_from(self.file_folder, &file.value);
                match document::read_file(&path, limits::PROMPT) {
                    Ok(prompt) => (prompt, file.line),
                    Err(fault) => {
                        findings
                            .problem(draft, file.line, format!("has a bad promptFile: {fault}"))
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
            let limit = limits::size(limits::PROMPT);
            findings
                .problem(
                    draft,
                    line,
                    format!("has a prompt over the limit of {limit}"),
                )
                .hint("put the material in a file and name it in the prompt");
        }
        prompt
    }

    /// A task that asks for a fork must get one. A persona only prefers it.
    fn forks(
        &self,
        draft: &TaskDraft,
        persona: &Persona,
        runner: &RunnerSpec,
        findings: &mut Findings<'_>,
    ) -> bool {
        let has_conversation = || self.parent.session.as_ref().is_some_and(|it| it.is_file());
        let Some(context) = &draft.fields.context else {
            return persona.extras.prefers_fork
                && has_conversation()
                && runner::of(runner).supports(Feature::Forking);
        };
        let forks = context.value == ContextChoice::Fork;
        if forks && !has_conversation() {
            let message = "wants to fork its parent's conversation, and there is none";
            findings
                .problem(draft, context.line, message)
                .hint("only a parent Pi with a saved session can be forked; leave \"context\" out");
        }
        forks
    }

    /// The task's runner, or `None` after a problem.
    fn runner(
        &self,
        draft: &TaskDraft,
        persona: &Persona,
        findings: &mut Findings<'_>,
    ) -> Option<RunnerSpec> {
        let chosen = value(&draft.fields.runner).or(persona.runner.clone());
        let name = chosen.as_deref().unwrap_or(runners::DEFAULT.name).trim();
        if let Some(command) = &persona.extras.command
            && persona.runner.as_deref() == Some(name)
        {
            return Some(RunnerSpec::Custom {
                name: name.into(),
                command: command.clone(),
                mode: RunnerMode::OneShot,
            });
        }
        if draft.fields.runner.is_none() && falls_back_to_pi(persona) {
            findings.notice(format!(
                "persona {} was written for Claude Code, which is not installed, so Pi runs it",
                quoted(&persona.name)
            ));
            return Some(RunnerSpec::Pi);
        }
        if let Some(runner) = self.settings.runners.get(name) {
            return Some(runner.clone());
        }
        let line = draft
            .fields
            .runner
            .as_ref()
            .map_or(draft.line, |at| at.line);
        let known: Vec<&str> = self.settings.runners.keys().map(String::as_str).collect();
        let guess = did_you_mean(name, known.iter().copied());
        let mut hint = format!("{guess}the runners are: {}", known.join(", "));
        if draft.fields.runner.is_none() {
            hint += "; its persona asks for this one, which you can define under \"runners\" in the settings";
        }
        let message = format!("names the unknown runner {}", quoted(name));
        findings.problem(draft, line, message).hint(hint);
        None
    }

    fn check_nesting_limit(
        &self,
        draft: &TaskDraft,
        persona: &Persona,
        findings: &mut Findings<'_>,
    ) {
        if let Some(field) = &persona.extras.nesting_limit
            && self.ceilings.max_depth > 1
        {
            let message = format!(
                "has a persona whose {} cannot be enforced while children may start runs",
                quoted(field)
            );
            findings
                .problem(draft, draft.line, message)
                .hint("set maxDepth to 1, or remove that field");
        }
    }
}

/// For a custom runner that takes prompts as arguments: says that they can be seen, and refuses those
/// that are known not to fit. What the run adds to them is checked as the task starts.
fn check_prompts_in_arguments(draft: &TaskDraft, agent: &AgentSpec, findings: &mut Findings<'_>) {
    let RunnerSpec::Custom {
        name,
        command,
        mode,
    } = &agent.runner
    else {
        return;
    };
    let runner = Custom {
        command,
        mode: *mode,
    };
    if !runner.takes_text() {
        return;
    }
    let name = quoted(name);
    findings.notice(format!(
        "the runner {name} gets prompts as arguments, which anyone on this machine can read in a process listing"
    ));
    if let Some(fault) = runner.argument_fault(&agent.persona_prompt, &agent.prompt) {
        let message = format!("cannot be started: the runner {name} {fault}");
        findings
            .problem(draft, draft.line, message)
            .hint(USE_FILES_HINT);
    }
}

/// True for a persona of Claude Code's that asks for none of its models, where that program is missing.
fn falls_back_to_pi(persona: &Persona) -> bool {
    let claude = runners::CLAUDE.name;
    persona.dialect == Dialect::ClaudeCode
        && persona.runner.as_deref() == Some(claude)
        && persona.tuning.model.is_none()
        && which::which(claude).is_err()
}

/// The persona's body, with what its fields add to it.
fn persona_prompt(persona: &Persona, task: &TaskFields) -> String {
    let mut prompt = persona.prompt.clone();
    if prompt.contains("contact_supervisor") {
        prompt += "\n\nIn place of `contact_supervisor`, use `subagent_ask` for a decision and `subagent_progress` for an update.";
    }
    let reads = match value(&task.reads) {
        Some(own) => own.0.unwrap_or_default().0,
        None => persona.extras.reads.clone(),
    };
    if !reads.is_empty() {
        let files = reads.join(", ");
        prompt += &format!("\n\nBefore you start, read those of these files that exist: {files}");
    }
    prompt
}

fn choose_tools(
    draft: &TaskDraft,
    persona: &Persona,
    access: Access,
    agent: &mut AgentSpec,
    findings: &mut Findings<'_>,
) {
    let listed = persona.tools.as_deref();
    let excluded = &persona.exclude_tools;
    let has_extensions = agent.pi.inherits_extensions
        || agent
            .extensions
            .iter()
            .any(|it| !it.starts_with("builtin:"));
    let choice = match agent.runner {
        RunnerSpec::Pi => tools::for_pi(listed, excluded, has_extensions),
        RunnerSpec::Claude { .. } => tools::for_claude(listed, excluded),
        _ => {
            let rules = draft.fields.guards.permission.as_ref();
            let rules = rules.map_or(&[][..], |rules| &rules.value.0);
            tools::for_other(listed, excluded, access, rules)
        }
    };
    let name = quoted(&persona.name);
    if !choice.impossible.is_empty() {
        let tools = choice.impossible.join(", ");
        let message = format!("names tools that a Pi child does not have: {tools}");
        findings.problem(draft, draft.line, message).hint(format!(
            "load the extensions that provide them, with \"inheritExtensions\": true or defaultExtensions, or remove them from {}",
            persona.source
        ));
    }
    if !choice.dropped.is_empty() {
        findings.notice(format!(
            "persona {name} runs without tools that the runner {} is not known to have: {}",
            quoted(agent.runner.name()),
            choice.dropped.join(", ")
        ));
    }
    if agent.runner == RunnerSpec::Pi {
        // The child itself says which of these it lacks.
        agent.pi.expected_tools = choice.expected;
    } else if !choice.expected.is_empty() {
        findings.notice(format!(
            "persona {name} has these tools only if their MCP servers are set up in Claude Code: {}",
            choice.expected.join(", ")
        ));
    }
    if !agent.pi.inherits_extensions {
        agent.extensions.extend(choice.extensions);
    }
    agent.tools = choice.tools;
    agent.exclude_tools = choice.excluded;
}

/// Gives one notice for all the fields of a persona that have no effect.
fn name_ignored_fields(persona: &Persona, is_pi: bool, findings: &mut Findings<'_>) {
    for warning in &persona.warnings {
        findings.notice(format!("{warning}, which is ignored"));
    }
    let mut ignored = Vec::new();
    for field in &persona.ignored_fields {
        let has_warning = |warning: &Problem| warning.message.contains(&quoted(field));
        if !persona.warnings.iter().any(has_warning) {
            ignored.push(field.as_str());
        }
    }
    let options = persona.extras.prompt_options;
    for (is_set, field) in [
        (options.replaces_base, "systemPromptMode"),
        (options.without_context_files, "inheritProjectContext"),
        (options.without_user_context, "inheritGlobalContext"),
        (options.without_skills, "inheritSkills"),
    ] {
        if is_set && !is_pi {
            ignored.push(field);
        }
    }
    if !ignored.is_empty() {
        findings.notice(format!(
            "these fields of persona {} are ignored: {}",
            quoted(&persona.name),
            ignored.join(", ")
        ));
    }
}

fn check_support(draft: &TaskDraft, agent: &AgentSpec, findings: &mut Findings<'_>) {
    let mut wishes = Vec::new();
    if agent.model.is_some() || !agent.fallback_models.is_empty() {
        wishes.push((Feature::Model, "model".to_owned()));
    }
    if let Some(level) = agent.thinking {
        wishes.push((Feature::Thinking(level), format!("thinking: {level}")));
    }
    if agent.tools.is_some() || !agent.exclude_tools.is_empty() {
        wishes.push((Feature::Tools, "tools".into()));
    }
    let wants_no_skills = value(&draft.fields.skills).is_some_and(|own| own.0.is_none());
    if wants_no_skills || agent.skills.as_ref().is_some_and(|it| !it.is_empty()) {
        wishes.push((Feature::Skills, "skills".into()));
    }
    if !agent.extensions.is_empty() {
        wishes.push((Feature::Extensions, "extensions".into()));
    }
    if agent.forks {
        wishes.push((Feature::Forking, "context: fork".into()));
    }
    let runner = runner::of(&agent.runner);
    for (feature, wish) in wishes {
        if !runner.supports(feature) {
            let message = format!(
                "asks for `{wish}`, which the runner {} does not support",
                quoted(agent.runner.name())
            );
            findings
                .problem(draft, draft.line, message)
                .hint("remove it from the task or its persona, or choose another runner");
        }
    }
}
