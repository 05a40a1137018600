//! What a project has to work with.

use serde::Serialize;

use super::Context;
use crate::config::persona::{Persona, Personas};
use crate::config::settings::Settings;
use crate::model::error::{Problem, Result};

/// The personas that can be used, and what is wrong with the files of the others.
#[derive(Serialize)]
pub struct PersonaList {
    pub agents: Vec<Persona>,
    pub problems: Vec<Problem>,
}

/// The personas as a task would get them, with the settings' overrides applied.
pub fn personas(context: &Context) -> Result<PersonaList> {
    let settings = Settings::load(context.project.root())?;
    let mut agents = Vec::new();
    let mut problems = Vec::new();
    for (name, persona) in Personas::load(&context.project).0 {
        match persona {
            Ok(mut persona) => {
                // The settings list the strongest override first, and it must be applied last.
                let overrides = settings.personas.get(&name).into_iter().flatten();
                for stronger in overrides.rev() {
                    persona.tuning = stronger.clone().over(persona.tuning);
                }
                agents.push(persona);
            }
            Err(broken) => problems.extend(broken.problems),
        }
    }
    Ok(PersonaList { agents, problems })
}
