//! What a project has to work with.

use serde::Serialize;

use super::Context;
use crate::config::persona::{Persona, Personas};
use crate::config::settings::Settings;
use crate::model::error::{Problem, Result};

#[derive(Serialize)]
pub struct PersonaList {
    pub agents: Vec<Persona>,
    pub problems: Vec<Problem>,
}

/// The personas as a task would get them, with the settings' overrides applied.
pub fn personas(context: &Context) -> Result<PersonaList> {
    let settings = Settings::load(context.project.root())?;
    let mut roster = PersonaList {
        agents: Vec::new(),
        problems: Vec::new(),
    };
    for (name, persona) in Personas::load(&context.project).0 {
        match persona {
            Ok(mut persona) => {
                for stronger in settings
                    .personas
                    .get(&name)
                    .into_iter()
                    .flatten()
                    .rev()
                    .cloned()
                {
                    persona.tuning = stronger.over(persona.tuning);
                }
                roster.agents.push(persona);
            }
            Err(broken) => roster.problems.extend(broken.problems),
        }
    }
    Ok(roster)
}
