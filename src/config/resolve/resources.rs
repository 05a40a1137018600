//! Finds the skills and extensions that a persona or the settings name.

use std::path::PathBuf;

use super::{Findings, Resolver, TaskDraft};
use crate::config::fields::value;
use crate::config::persona::{AgentOptions, Dialect, Persona, package_folders};
use crate::config::trust::ExtensionChoice;
use crate::config::{claude_user_folder, document, path_from, user_folder};
use crate::model::limits;
use crate::model::spec::AgentSpec;
use crate::model::text::quoted;
use crate::runner::{self, Feature};

impl Resolver<'_> {
    /// Gives the agent the skills that its task names, or else those of the strongest of `layers` that names any.
    pub(super) fn add_skills(
        &self,
        draft: &TaskDraft,
        persona: &Persona,
        layers: &[AgentOptions],
        agent: &mut AgentSpec,
        findings: &mut Findings<'_>,
    ) {
        let of_task = value(&draft.fields.skills).map(|own| AgentOptions {
            skills: Some(own.0.unwrap_or_default().0),
            folder: Some(self.file_folder.to_owned()),
            ..AgentOptions::default()
        });
        let Some(options) = of_task.iter().chain(layers).find(|it| it.skills.is_some()) else {
            return;
        };
        let skills = self.skills(draft, persona, options, findings);
        let goes_in_prompt = match of_task {
            Some(_) => !runner::of(&agent.runner).supports(Feature::Skills),
            None => persona.dialect == Dialect::ClaudeCode,
        };
        if goes_in_prompt {
            agent.persona_prompt += &skills_as_text(draft, &skills, findings);
        } else {
            agent.skills = Some(skills);
        }
    }

    /// The path of each skill that `options` names.
    fn skills(
        &self,
        draft: &TaskDraft,
        persona: &Persona,
        options: &AgentOptions,
        findings: &mut Findings<'_>,
    ) -> Vec<PathBuf> {
        let folders = self.skill_folders(persona);
        let mut paths = Vec::new();
        for skill in options.skills.iter().flatten() {
            let mut candidates = Vec::new();
            for folder in &folders {
                candidates.push(folder.join(skill));
                candidates.push(folder.join(format!("{skill}.md")));
            }
            candidates.extend(self.paths_for(options, skill));
            if let Some(path) = candidates.into_iter().find(|path| path.exists()) {
                paths.push(path);
            } else {
                let message = format!("needs the skill {}, which was not found", quoted(skill));
                findings
                    .problem(draft, draft.line, message)
                    .hint("give its name under .pi/skills or .claude/skills, or its path");
            }
        }
        paths
    }

    fn skill_folders(&self, persona: &Persona) -> Vec<PathBuf> {
        let mut roots = package_folders(self.project, self.cwd);
        roots.push(self.project);
        let mut for_pi = Vec::new();
        let mut for_claude = Vec::new();
        for root in roots {
            for_pi.push(root.join(".pi/skills"));
            for_pi.push(root.join(".agents/skills"));
            for_claude.push(root.join(".claude/skills"));
        }
        for_pi.extend(user_folder().map(|user| user.join("skills")));
        for_pi.extend(std::env::home_dir().map(|home| home.join(".agents/skills")));
        for_claude.extend(claude_user_folder().map(|user| user.join("skills")));

        let mut own = Vec::new();
        for written in &persona.extras.skill_folders {
            own.extend(self.paths_for(&persona.tuning, written));
        }
        if persona.dialect == Dialect::ClaudeCode {
            [own, for_claude, for_pi].concat()
        } else {
            [own, for_pi, for_claude].concat()
        }
    }

    /// The extensions that the strongest of `layers` names, as Pi's `--extension` takes them.
    pub(super) fn extensions(
        &self,
        draft: &TaskDraft,
        layers: &[AgentOptions],
        findings: &mut Findings<'_>,
    ) -> Vec<String> {
        let choice = ExtensionChoice::among(layers, self.project, self.cwd);
        if let Some(notice) = choice.notice() {
            findings.notice(notice);
        }
        let mut extensions = Vec::new();
        for list in &choice.lists {
            extensions.extend(self.find_extensions(draft, list, findings));
        }
        extensions
    }

    fn find_extensions(
        &self,
        draft: &TaskDraft,
        options: &AgentOptions,
        findings: &mut Findings<'_>,
    ) -> Vec<String> {
        let mut extensions = Vec::new();
        for written in options.extensions.iter().flatten() {
            let candidates = self.paths_for(options, written);
            if let Some(path) = candidates.iter().find(|path| path.exists()) {
                extensions.push(path.display().to_string());
            } else if written.contains(':') {
                // `npm:…`, `git:…` and `builtin:…` are Pi's to find.
                extensions.push(written.clone());
            } else {
                let name = quoted(written);
                let message = format!("needs the extension {name}, which was not found");
                findings
                    .problem(draft, draft.line, message)
                    .hint("its path is relative to the file that names it, or to the project");
            }
        }
        extensions
    }

    /// What a path may mean: it starts from the file that `options` came from, or else from the project.
    fn paths_for(&self, options: &AgentOptions, written: &str) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        if let Some(folder) = &options.folder {
            paths.push(path_from(folder, written));
        }
        paths.push(path_from(self.project, written));
        paths
    }
}

/// The skills' texts for a system prompt, which is where Claude Code puts those that its agents name.
fn skills_as_text(draft: &TaskDraft, skills: &[PathBuf], findings: &mut Findings<'_>) -> String {
    let mut text = String::new();
    for skill in skills {
        let file = if skill.is_dir() {
            skill.join("SKILL.md")
        } else {
            skill.clone()
        };
        match document::read_file(&file, limits::PROMPT) {
            Ok(content) => text += &format!("\n\n# The skill at {}\n\n{content}", file.display()),
            Err(fault) => {
                findings.problem(draft, draft.line, format!("has a bad skill: {fault}"));
            }
        }
    }
    text
}
