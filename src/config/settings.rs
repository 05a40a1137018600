//! The project's settings over the user's, field by field. A ceiling that the user has set is only ever narrowed.

mod ceilings;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Component, Path, PathBuf};

use serde::Serialize;

use super::document::{self, Node, Value};
use super::fields::{At, FromNode, Names, Reader, fields, value};
use super::machines::{self, MachineFields};
use super::persona::{AgentOptions, package_folders};
use super::runners::{self, RunnerFields};
use crate::model::error::{Problem, Result};
use crate::model::guards::models::ModelLimits;
use crate::model::limits;
use crate::model::machine::Machine;
use crate::model::pane::{LaunchMode, Layout, MuxChoice};
use crate::model::run::{Ceilings, Timeouts};
use crate::model::spec::{Access, CommandLine, Gate, RunnerSpec, Thinking, Worktree};
use crate::model::time::Millis;

const FILE_NAME: &str = "herdr-subagents.json";

fields! {
    SettingsFile {
        default_concurrency: NonZeroUsize = "defaultConcurrency",
        max_concurrency: NonZeroUsize = "maxConcurrency",
        default_model: String = "defaultModel",
        default_thinking: Thinking = "defaultThinking",
        default_extensions: Names = "defaultExtensions",
        inherit_extensions: bool = "inheritExtensions",
        stalled_warning: Millis = "stalledWarningSeconds",
        abort_grace: Millis = "abortGraceSeconds",
        launch_timeout: Millis = "launchTimeoutSeconds",
        max_depth: u32 = "maxDepth",
        max_tasks_per_script: u32 = "maxTasksPerScript",
        mux: MuxChoice = "mux",
        layout: Layout = "layout",
        launch: LaunchMode = "launch",
        prestart: bool = "prestart",
        worktree_setup: CommandLine = "worktreeSetup",
        worktree_link: Vec<LinkPath> = "worktreeLink",
        land_gate: Gate = "landGate",
        notify: CommandLine = "notify",
        allowed_agents: Names = "allowedAgents",
        max_access: Access = "maxAccess",
        max_thinking: Thinking = "maxThinking",
        allowed_models: Names = "allowedModels",
        denied_models: Names = "deniedModels",
        personas: BTreeMap<String, PersonaOverride> = "personas",
        runners: BTreeMap<String, At<RunnerFields>> = "runners",
        machines: BTreeMap<String, At<MachineFields>> = "machines",
    }
}

fields! {
    PersonaOverride {
        model: String = "model",
        thinking: Thinking = "thinking",
        skills: Names = "skills",
        extensions: Names = "extensions",
        inherit_extensions: bool = "inheritExtensions",
    }
}

/// An entry of `worktreeLink`: a path inside the repository, from its top.
#[derive(Debug, Clone, Serialize)]
pub struct LinkPath(pub(super) PathBuf);

impl FromNode for LinkPath {
    fn read(node: &Node, field: &str, reader: &mut Reader) -> Option<Self> {
        let written = String::read(node, field, reader)?;
        let parts = Path::new(written.trim())
            .components()
            .filter(|part| *part != Component::CurDir);
        let path: PathBuf = parts.collect();
        let is_plain = |part: Component<'_>| matches!(part, Component::Normal(name) if name != ".git" && name != "~");
        if path.as_os_str().is_empty() || !path.components().all(is_plain) {
            return reader.wrong_type(
                node,
                field,
                "a path inside the repository, such as node_modules",
            );
        }
        Some(Self(path))
    }

    fn schema() -> serde_json::Value {
        String::schema()
    }
}

/// The settings in effect for one project.
pub struct Settings {
    /// `None` when no file sets it: a task file then gets 1, and a script more.
    pub default_concurrency: Option<usize>,
    pub max_tasks_per_script: usize,
    pub max_concurrency: usize,
    /// What every Pi child gets, but for its extensions.
    pub defaults: AgentOptions,
    /// Each file's `defaultExtensions`, the strongest first.
    pub default_extensions: Vec<AgentOptions>,
    pub timeouts: Timeouts,
    pub ceilings: Ceilings,
    pub mux: MuxChoice,
    pub layout: Layout,
    pub launch: LaunchMode,
    pub prestart: bool,
    pub worktree_setup: Option<CommandLine>,
    pub worktree_links: Vec<PathBuf>,
    /// The check that the combined work must pass when branches are landed.
    pub land_gate: Option<Gate>,
    /// The command that tells the user of a run that needs them.
    pub notify: Option<CommandLine>,
    /// For each persona, the project's overrides and then the user's.
    pub personas: BTreeMap<String, Vec<AgentOptions>>,
    pub runners: BTreeMap<String, RunnerSpec>,
    /// Only the user's own file can define these.
    pub machines: BTreeMap<String, Machine>,
    pub in_effect: BTreeMap<String, InEffect>,
    pub warnings: Vec<Problem>,
}

/// A setting as `config` shows it.
#[derive(Debug, Serialize)]
pub struct InEffect {
    pub value: serde_json::Value,
    /// The file that it comes from, or `default`.
    pub source: String,
}

impl Settings {
    /// Gives a worktree the settings that say how it is furnished.
    pub fn apply_to_worktree(&self, worktree: &mut Worktree) {
        worktree.setup.clone_from(&self.worktree_setup);
        worktree.links.clone_from(&self.worktree_links);
    }

    /// Reads the project's settings and the user's.
    pub fn load(project: &Path) -> Result<Self> {
        let mut folders = vec![project.join(".pi")];
        folders.extend(super::user_folder());
        let mut layers = SettingsFiles {
            projects_file: folders[0].join(FILE_NAME),
            ..SettingsFiles::default()
        };
        let mut ignored = unread_package_settings(project);
        for folder in folders {
            let path = folder.join(FILE_NAME);
            if path.exists() {
                ignored.extend(layers.add_file(path)?);
            }
        }
        if let [(path, projects), (_, users)] = layers.files.as_mut_slice() {
            ignored.extend(ceilings::narrow(path, projects, users));
        }
        ignored.extend(layers.drop_projects_machines());
        let mut warnings = std::mem::take(&mut layers.placeholder_warnings);
        for mut warning in ignored {
            warning.message += ", which is ignored";
            warnings.push(warning);
        }
        layers.into_settings(warnings)
    }

    /// Each warning as one line, with its hint.
    pub fn warning_lines(&self) -> impl Iterator<Item = String> {
        self.warnings.iter().map(|warning| match &warning.hint {
            Some(hint) => format!("{warning}; {hint}"),
            None => warning.to_string(),
        })
    }
}

/// A run has one set of settings wherever its commands are typed, so a package's own file is only pointed out.
fn unread_package_settings(project: &Path) -> Vec<Problem> {
    let cwd = std::env::current_dir().unwrap_or_default();
    let mut warnings = Vec::new();
    for package in package_folders(project, &cwd) {
        let path = package.join(".pi").join(FILE_NAME);
        if path.exists() {
            let message = "a settings file below the project's top";
            let mut warning = Problem::new(path.display(), None, message);
            warning.hint("move it to the top, or make this package the project with `--project`");
            warnings.push(warning);
        }
    }
    warnings
}

/// The settings files, the strongest first.
#[derive(Default)]
struct SettingsFiles {
    files: Vec<(PathBuf, SettingsFile)>,
    /// Where the project's file is, if it has one.
    projects_file: PathBuf,
    runners: BTreeMap<String, RunnerSpec>,
    placeholder_warnings: Vec<Problem>,
    in_effect: BTreeMap<String, InEffect>,
}

type Setting<T> = fn(&SettingsFile) -> &Option<At<T>>;

impl SettingsFiles {
    /// Adds a file that is weaker than those so far, and returns what is ignored in it.
    fn add_file(&mut self, path: PathBuf) -> Result<Vec<Problem>> {
        let name = path.display().to_string();
        let text = document::read_file(&path, limits::TASK_FILE)?;
        let node = document::parse(&name, &text)?;
        // The Pi extension of the same name keeps its own settings in this file.
        let mut reader = Reader::tolerant(&name);
        let file = match node.value {
            Value::Null => SettingsFile::default(),
            _ => SettingsFile::read(&node, "the file", &mut reader).unwrap_or_default(),
        };
        for (key, fields) in file.runners.iter().flat_map(|at| &at.value) {
            if let Some(runner) = runners::define(key, fields, &mut reader) {
                let warnings = runners::placeholder_warnings(&runner, &name, fields.line);
                self.placeholder_warnings.extend(warnings);
                let shown = InEffect {
                    value: serde_json::json!(runner),
                    source: name.clone(),
                };
                self.in_effect
                    .entry(format!("runners.{key}"))
                    .or_insert(shown);
                self.runners.entry(key.clone()).or_insert(runner);
            }
        }
        reader.check()?;
        self.files.push((path, file));
        Ok(reader.unknown.into_iter().map(|(_, it)| it).collect())
    }

    /// A project that could define a machine could have the user's code and variables sent anywhere.
    fn drop_projects_machines(&mut self) -> Option<Problem> {
        let (path, file) = self.files.first_mut()?;
        let written = file.machines.take_if(|_| *path == self.projects_file)?;
        let message = "\"machines\" in a project's settings";
        let mut warning = Problem::new(path.display(), Some(written.line), message);
        warning.hint("define them in your own, ~/.pi/agent/herdr-subagents.json");
        Some(warning)
    }

    fn machines(&mut self, usual_slots: usize) -> Result<BTreeMap<String, Machine>> {
        let mut defined = BTreeMap::new();
        let Some((path, written)) = self.first(|file| &file.machines) else {
            return Ok(defined);
        };
        let source = path.display().to_string();
        let mut reader = Reader::strict(&source);
        for (name, fields) in written {
            let Some(machine) = machines::define(&name, &fields, usual_slots, &mut reader) else {
                continue;
            };
            let shown = InEffect {
                value: serde_json::json!(machine),
                source: source.clone(),
            };
            self.in_effect.insert(format!("machines.{name}"), shown);
            defined.insert(name, machine);
        }
        reader.check()?;
        Ok(defined)
    }

    /// What the settings give every Pi child.
    fn pi_defaults(&mut self) -> AgentOptions {
        AgentOptions {
            model: self.optional("defaultModel", |file| &file.default_model),
            thinking: self.optional("defaultThinking", |file| &file.default_thinking),
            inherit_extensions: self.optional("inheritExtensions", |file| &file.inherit_extensions),
            ..AgentOptions::default()
        }
    }

    /// Every file's list is kept, since the project's counts only where Pi trusts it.
    fn default_extensions(&mut self) -> Vec<AgentOptions> {
        let field: Setting<Names> = |file| &file.default_extensions;
        self.or("defaultExtensions", field, Names::default());
        let layers = self.files.iter().map(|(path, file)| AgentOptions {
            extensions: value(field(file)).map(|names| names.0),
            folder: path.parent().map(Path::to_owned),
            is_projects: *path == self.projects_file,
            ..AgentOptions::default()
        });
        layers.collect()
    }

    /// A model must pass the lists of every file, so `config` shows each of them.
    fn model_limits(&mut self) -> ModelLimits {
        let lists: [(&str, Setting<Names>); 2] = [
            ("allowedModels", |file| &file.allowed_models),
            ("deniedModels", |file| &file.denied_models),
        ];
        for (key, field) in lists {
            self.optional(key, field);
            if let [(_, projects), (path, users)] = self.files.as_slice()
                && let (Some(_), Some(list)) = (field(projects), field(users))
            {
                let shown = InEffect {
                    value: serde_json::json!(list.value),
                    source: path.display().to_string(),
                };
                self.in_effect.insert(format!("{key} (user)"), shown);
            }
        }
        let mut limits = ModelLimits::default();
        for (_, file) in &self.files {
            limits = limits.narrowed_by(&ModelLimits::new(
                value(&file.allowed_models).map(|names| names.0),
                value(&file.denied_models).map(|names| names.0),
            ));
        }
        limits
    }

    fn into_settings(mut self, warnings: Vec<Problem>) -> Result<Settings> {
        const SIXTEEN: NonZeroUsize = NonZeroUsize::new(16).unwrap();
        let default_concurrency = self.pick(
            "defaultConcurrency",
            |file| &file.default_concurrency,
            |value| value.map_or(1, |value| value.get()).into(),
        );
        let max_concurrency = self.or("maxConcurrency", |file| &file.max_concurrency, SIXTEEN);
        let max_tasks = self.or("maxTasksPerScript", |file| &file.max_tasks_per_script, 256);
        Ok(Settings {
            default_concurrency: default_concurrency.map(NonZeroUsize::get),
            max_tasks_per_script: limits::TASKS.min(max_tasks as usize),
            max_concurrency: max_concurrency.get(),
            defaults: self.pi_defaults(),
            default_extensions: self.default_extensions(),
            timeouts: Timeouts {
                silence: self.seconds("stalledWarningSeconds", |file| &file.stalled_warning, 300),
                abort_grace: self.seconds("abortGraceSeconds", |file| &file.abort_grace, 30),
                launch: self.seconds("launchTimeoutSeconds", |file| &file.launch_timeout, 30),
            },
            ceilings: Ceilings {
                allowed_agents: self
                    .optional("allowedAgents", |file| &file.allowed_agents)
                    .map(|names| names.0),
                max_access: self.or("maxAccess", |file| &file.max_access, Access::Write),
                max_thinking: self.or("maxThinking", |file| &file.max_thinking, Thinking::Max),
                max_depth: self.or("maxDepth", |file| &file.max_depth, 1),
                models: self.model_limits(),
            },
            mux: self.or("mux", |file| &file.mux, MuxChoice::Auto),
            layout: self.or("layout", |file| &file.layout, Layout::Tab),
            launch: self.or("launch", |file| &file.launch, LaunchMode::Direct),
            prestart: self.or("prestart", |file| &file.prestart, true),
            worktree_setup: self.optional("worktreeSetup", |file| &file.worktree_setup),
            worktree_links: self
                .or("worktreeLink", |file| &file.worktree_link, Vec::new())
                .into_iter()
                .map(|link| link.0)
                .collect(),
            land_gate: self.optional("landGate", |file| &file.land_gate),
            notify: self.optional("notify", |file| &file.notify),
            personas: self.personas(),
            machines: self.machines(max_concurrency.get())?,
            runners: runners::built_in()
                .into_iter()
                .chain(self.runners)
                .collect(),
            in_effect: self.in_effect,
            warnings,
        })
    }

    /// The strongest value of a setting, and its file.
    fn first<T: Clone>(&self, field: Setting<T>) -> Option<(&Path, T)> {
        self.files
            .iter()
            .find_map(|(path, file)| Some((path.as_path(), field(file).as_ref()?.value.clone())))
    }

    /// Takes the strongest value, and notes how `shown` puts it and where it came from.
    fn pick<T: Clone>(
        &mut self,
        key: &str,
        field: Setting<T>,
        shown: impl FnOnce(Option<&T>) -> serde_json::Value,
    ) -> Option<T> {
        let (path, value) = self.first(field).unzip();
        let source = path.map_or("default".into(), |path| path.display().to_string());
        self.in_effect.insert(
            key.into(),
            InEffect {
                value: shown(value.as_ref()),
                source,
            },
        );
        value
    }

    fn optional<T: Clone + Serialize>(&mut self, key: &str, field: Setting<T>) -> Option<T> {
        self.pick(key, field, |value| serde_json::json!(value))
    }

    fn or<T: Clone + Serialize>(&mut self, key: &str, field: Setting<T>, default: T) -> T {
        self.pick(key, field, |value| {
            serde_json::json!(value.unwrap_or(&default))
        })
        .unwrap_or(default)
    }

    fn seconds(&mut self, key: &str, field: Setting<Millis>, default: u32) -> Millis {
        let default = Millis::seconds(default);
        let shown = |value: Option<&Millis>| match value.unwrap_or(&default).duration() {
            whole if whole.subsec_millis() == 0 => whole.as_secs().into(),
            fractional => fractional.as_secs_f64().into(),
        };
        self.pick(key, field, shown).unwrap_or(default)
    }

    fn personas(&mut self) -> BTreeMap<String, Vec<AgentOptions>> {
        let mut personas = BTreeMap::<String, Vec<AgentOptions>>::new();
        for (path, file) in &self.files {
            for (name, fields) in file.personas.iter().flat_map(|at| &at.value) {
                let tuning = AgentOptions {
                    model: value(&fields.model),
                    thinking: value(&fields.thinking),
                    skills: value(&fields.skills).map(|names| names.0),
                    extensions: value(&fields.extensions).map(|names| names.0),
                    inherit_extensions: value(&fields.inherit_extensions),
                    folder: path.parent().map(Path::to_owned),
                    is_projects: *path == self.projects_file,
                };
                let shown = serde_json::json!(tuning);
                for (field, value) in shown.as_object().into_iter().flatten() {
                    if value.is_null() {
                        continue;
                    }
                    let entry = InEffect {
                        value: value.clone(),
                        source: path.display().to_string(),
                    };
                    self.in_effect
                        .entry(format!("personas.{name}.{field}"))
                        .or_insert(entry);
                }
                personas.entry(name.clone()).or_default().push(tuning);
            }
        }
        personas
    }
}

#[cfg(test)]
pub(super) fn keys() -> Vec<&'static str> {
    SettingsFile::keys()
}
