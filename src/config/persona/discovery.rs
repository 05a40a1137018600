//! Where personas are looked for, and which of two with one name counts.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::overrides::PiOverrides;
use super::{Dialect, Persona, frontmatter, meaning};
use crate::config::{claude_user_folder, document, user_folder};
use crate::model::error::{Problem, Result};
use crate::model::limits;
use crate::store::Project;

pub(super) const BUILT_IN_SOURCE: &str = "built-in";
const BUILT_IN: [(&str, &str); 4] = [
    ("analyst", include_str!("../../../agents/analyst.md")),
    ("explorer", include_str!("../../../agents/explorer.md")),
    ("reviewer", include_str!("../../../agents/reviewer.md")),
    ("worker", include_str!("../../../agents/worker.md")),
];
/// Keeps a link to some large tree from being searched to its end.
const DEEPEST_FOLDER: usize = 6;

/// What became of one file.
pub(super) struct FoundPersona {
    pub name: String,
    pub dialect: Dialect,
    pub persona: Result<Persona>,
}

#[derive(Clone, Copy, PartialEq)]
enum Depth {
    TopLevel,
    SubFolders,
}

pub(super) fn find_all(project: &Project, cwd: &Path) -> BTreeMap<String, FoundPersona> {
    let mut roots = package_folders(project.root(), cwd);
    roots.push(project.root());
    let overrides = PiOverrides::load(&roots);
    let pi_folders = pi_folders(&roots);

    let mut candidates = Vec::new();
    for (folder, dialect) in &pi_folders {
        candidates.extend(read_folder(folder, Depth::TopLevel, *dialect, &overrides));
    }
    for (name, text) in BUILT_IN {
        let found = meaning::parse(name, BUILT_IN_SOURCE, text, Dialect::Ours, &overrides);
        candidates.push(found);
    }
    for (folder, dialect) in &pi_folders {
        candidates.extend(read_folder(folder, Depth::SubFolders, *dialect, &overrides));
    }
    for folder in claude_folders(&roots) {
        for depth in [Depth::TopLevel, Depth::SubFolders] {
            candidates.extend(read_folder(&folder, depth, Dialect::ClaudeCode, &overrides));
        }
    }

    let mut winners = BTreeMap::<String, FoundPersona>::new();
    for mut found in candidates {
        if let Ok(persona) = &mut found.persona {
            persona.tuning.is_projects = is_projects_file(&persona.source, project)
                || overrides
                    .files_naming_extensions(&persona.name)
                    .any(|file| is_projects_file(&file, project));
        }
        // `reviewer` is a common name in `.claude/agents`, and such a persona must stay within reach.
        let winner = winners.get(&found.name);
        let is_hidden = winner.is_some_and(|winner| winner.dialect != Dialect::ClaudeCode);
        if is_hidden && found.dialect == Dialect::ClaudeCode {
            found.name = format!("claude:{}", found.name);
            if let Ok(persona) = &mut found.persona {
                persona.name.clone_from(&found.name);
            }
        }
        winners.entry(found.name.clone()).or_insert(found);
    }
    winners
}

/// The user's own folders lie inside a project that is their home folder.
fn is_projects_file(file: &str, project: &Project) -> bool {
    let file = Path::new(file);
    let mut users = user_folder().into_iter().chain(claude_user_folder());
    file.starts_with(project.root()) && !users.any(|folder| file.starts_with(folder))
}

/// `cwd` and the folders above it that are inside the project, the nearest first. The project's top is not among them.
pub fn package_folders<'a>(project: &Path, cwd: &'a Path) -> Vec<&'a Path> {
    // Worktrees are kept in the project's `.pi`. What they hold is a copy of the project, not a package.
    if cwd.starts_with(project.join(".pi")) {
        return Vec::new();
    }
    cwd.ancestors()
        .take_while(|folder| folder.starts_with(project) && *folder != project)
        .collect()
}

fn pi_folders(roots: &[&Path]) -> Vec<(PathBuf, Dialect)> {
    let mut homes: Vec<PathBuf> = roots.iter().map(|root| root.join(".pi")).collect();
    homes.extend(user_folder());
    let mut folders = Vec::new();
    for home in &homes {
        folders.push((home.join("herdr-subagents/agents"), Dialect::Ours));
    }
    for home in &homes {
        folders.push((home.join("agents"), Dialect::PiSubagents));
    }
    folders
}

fn claude_folders(roots: &[&Path]) -> Vec<PathBuf> {
    let mut homes: Vec<PathBuf> = roots.iter().map(|root| root.join(".claude")).collect();
    homes.extend(claude_user_folder());
    homes.iter().map(|home| home.join("agents")).collect()
}

fn read_folder(
    folder: &Path,
    depth: Depth,
    dialect: Dialect,
    overrides: &PiOverrides,
) -> Vec<FoundPersona> {
    // In these places people also keep notes, which have no frontmatter.
    let needs_frontmatter = depth == Depth::SubFolders || dialect == Dialect::ClaudeCode;
    let mut by_name = BTreeMap::<String, FoundPersona>::new();
    for path in persona_files(folder, depth) {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let source = path.display().to_string();
        let mut found = match document::read_file(&path, limits::PROMPT) {
            Ok(text) if needs_frontmatter && !frontmatter::is_present(&text) => continue,
            Ok(text) => meaning::parse(&stem, &source, &text, dialect, overrides),
            Err(problem) => FoundPersona {
                name: stem.into_owned(),
                dialect,
                persona: Err(problem.into()),
            },
        };
        if let Some(namesake) = by_name.get(&found.name) {
            let Ok(namesake) = &namesake.persona else {
                continue;
            };
            let message = format!("its name is also that of {}", namesake.source);
            found.persona = Err(Problem::new(&source, Some(1), message).into());
        }
        by_name.insert(found.name.clone(), found);
    }
    by_name.into_values().collect()
}

fn persona_files(folder: &Path, depth: Depth) -> Vec<PathBuf> {
    let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name();
    let walk = match depth {
        Depth::TopLevel => walk.min_depth(1).max_depth(1),
        Depth::SubFolders => walk.min_depth(2).max_depth(DEEPEST_FOLDER),
    };
    let mut paths = Vec::new();
    for entry in walk {
        let path = match &entry {
            Ok(entry) => Some(entry.path()),
            // A link that leads nowhere is kept, so that reading it reports the fault.
            Err(fault) => fault.path(),
        };
        if let Some(path) = path
            && let Ok(inside) = path.strip_prefix(folder)
            && is_persona_path(inside)
        {
            paths.push(path.to_owned());
        }
    }
    paths
}

fn is_persona_path(inside: &Path) -> bool {
    let is_hidden = inside.iter().any(|part| {
        let part = part.to_string_lossy();
        part.starts_with('.') || part == "node_modules"
    });
    let name = inside.file_name().unwrap_or_default().to_string_lossy();
    let name = name.to_lowercase();
    let is_other_document =
        name.starts_with("readme.") || name.ends_with(".chain.md") || name == "skill.md";
    name.ends_with(".md") && !is_hidden && !is_other_document
}
