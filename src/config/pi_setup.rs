//! The user's own set-up of Pi, read from its files: what a bare `pi` in some folder would use.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use walkdir::WalkDir;

use super::document::{self, Node, Value};
use super::path_from;
use crate::model::limits;
use crate::model::spec::{PinnedModel, split_model};
use crate::model::text::quoted;
use crate::store::files;

/// The extension that `init` installs. It is for parents, so a child misses nothing without it.
const OUR_EXTENSION: &str = "herdr-subagents";
/// How much of an extension's source is searched for the providers that it registers.
const MOST_SOURCE_FILES: usize = 200;
const LARGEST_SOURCE_FILE: u64 = 1024 * 1024;
/// The start of the name of each provider that Pi has by itself. Extensions mention these for many reasons.
const PI_PROVIDERS: [&str; 16] = [
    "amazon-bedrock",
    "anthropic",
    "azure",
    "cerebras",
    "deepseek",
    "github-copilot",
    "google",
    "groq",
    "minimax",
    "mistral",
    "moonshotai",
    "openai",
    "opencode",
    "openrouter",
    "xai",
    "zai",
];

/// What Pi would load in one folder. The project's part counts only if Pi trusts the folder.
#[derive(Default)]
pub struct PiSetup {
    pub default_model: Option<PinnedModel>,
    /// The `APPEND_SYSTEM.md` that Pi would find.
    pub append_system: Option<PathBuf>,
    pub extensions: Vec<UserExtension>,
    /// The text of `models.json`, in which the user defines providers without an extension.
    models: String,
}

/// An extension or a package that Pi loads unasked.
pub struct UserExtension {
    /// Its file's name, or the package as the settings give it.
    pub name: String,
    /// Where its source is, if it is installed.
    pub path: PathBuf,
    /// True if it lies in the project's `.pi/extensions`.
    pub is_in_project: bool,
    /// Those of its source files that register a provider, read when first needed.
    provider_sources: OnceCell<Vec<String>>,
}

impl PiSetup {
    /// Files that are missing or broken count as empty: reporting them is Pi's business.
    pub fn load(user_folder: &Path, cwd: &Path) -> Self {
        let user_settings = read_json(&user_folder.join("settings.json"));
        let is_trusted = is_trusted(user_folder, user_settings.as_ref(), cwd);
        let mut homes = Vec::new();
        if is_trusted {
            let home = cwd.join(".pi");
            let settings = read_json(&home.join("settings.json"));
            homes.push((home, settings));
        }
        homes.push((user_folder.to_owned(), user_settings));

        let mut extensions = Vec::new();
        for (home, settings) in &homes {
            let is_project = home != user_folder;
            extensions.extend(extensions_in(home, settings.as_ref(), is_project));
        }
        let settings: Vec<&Node> = homes.iter().filter_map(|(_, it)| it.as_ref()).collect();
        Self {
            default_model: default_model(&settings),
            append_system: homes
                .iter()
                .map(|(home, _)| home.join("APPEND_SYSTEM.md"))
                .find(|path| path.is_file()),
            extensions,
            models: std::fs::read_to_string(user_folder.join("models.json")).unwrap_or_default(),
        }
    }

    /// The extensions that a child lacks if it loads only those `named`.
    pub fn left_out(&self, named: &[String]) -> Vec<&UserExtension> {
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let is_named = |extension: &UserExtension| {
            let path = real(&extension.path);
            named.iter().any(|name| {
                without_version(name) == without_version(&extension.name)
                    || real(Path::new(name)).starts_with(&path)
            })
        };
        self.extensions
            .iter()
            .filter(|extension| !is_named(extension))
            .collect()
    }

    /// Whether `extension` provides `model`, which is `provider/id` or a bare id. Only running the extension could
    /// tell for certain, so this goes by its source, and may miss a provider whose name is computed.
    pub fn provides(&self, extension: &UserExtension, model: &str) -> bool {
        let sources = extension.provider_sources();
        let is_in_models_file = |name: &str| self.models.contains(&format!("\"{name}\""));
        let Some((provider, _)) = model.split_once('/') else {
            let defines_it = |source: &String| has_string_after(source, "id:", model);
            return !is_in_models_file(model) && sources.iter().any(defines_it);
        };
        let is_known = is_in_models_file(provider)
            || PI_PROVIDERS.iter().any(|known| provider.starts_with(known));
        let lead = if is_known { "registerProvider(" } else { "" };
        sources
            .iter()
            .any(|source| has_string_after(source, lead, provider))
    }
}

impl UserExtension {
    fn new(name: String, path: PathBuf) -> Self {
        Self {
            name,
            path,
            is_in_project: false,
            provider_sources: OnceCell::new(),
        }
    }

    fn provider_sources(&self) -> &[String] {
        self.provider_sources.get_or_init(|| {
            let entries = WalkDir::new(&self.path)
                .into_iter()
                .filter_entry(|entry| {
                    let name = entry.file_name();
                    entry.depth() == 0 || (name != "node_modules" && name != ".git")
                })
                .flatten()
                .filter(|entry| is_source(entry.path()))
                .sorted_by_key(walkdir::DirEntry::depth);
            let mut sources = Vec::new();
            for entry in entries.take(MOST_SOURCE_FILES) {
                let size = entry.metadata().map_or(0, |metadata| metadata.len());
                if size <= LARGEST_SOURCE_FILE
                    && let Ok(source) = std::fs::read_to_string(entry.path())
                    && source.contains("registerProvider")
                {
                    sources.push(source);
                }
            }
            sources
        })
    }
}

/// Says which extensions Pi children go without.
pub fn describe_left_out(extensions: &[&UserExtension]) -> String {
    let names = extensions.iter().map(|it| &it.name).unique().join(", ");
    format!("Pi children run without your extensions: {names}")
}

/// What to do about [`describe_left_out`].
pub const LEFT_OUT_CURE: &str = "set \"inheritExtensions\": true to load them all (or false to hear no more of this), or name some in defaultExtensions";

/// Says of a task or a child that its model comes from an extension that is left out.
pub fn describe_missing_provider(model: &str, extension: &UserExtension) -> String {
    format!(
        "would use the model {}, but it comes from your extension {}, which children do not load",
        quoted(model),
        extension.name
    )
}

/// What to do about [`describe_missing_provider`].
pub const MISSING_PROVIDER_CURE: &str =
    "set \"inheritExtensions\": true, or name that extension in defaultExtensions";

/// One of Pi's JSON files, if it is there and readable.
pub fn read_json(path: &Path) -> Option<Node> {
    let text = document::read_file(path, limits::TASK_FILE).ok()?;
    document::parse(&path.to_string_lossy(), &text).ok()
}

/// Whether the Pi whose own folder is `user_folder` trusts the folder `cwd`.
pub fn trusts(user_folder: &Path, cwd: &Path) -> bool {
    let user_settings = read_json(&user_folder.join("settings.json"));
    is_trusted(user_folder, user_settings.as_ref(), cwd)
}

/// The decision saved for the nearest folder counts. With none, a child is trusted only if every project is.
fn is_trusted(user_folder: &Path, user_settings: Option<&Node>, cwd: &Path) -> bool {
    if let Some(decisions) = read_json(&user_folder.join("trust.json")) {
        let cwd = cwd.canonicalize().unwrap_or_else(|_| cwd.to_owned());
        for folder in cwd.ancestors() {
            if let Some(decision) = decisions.member(&folder.to_string_lossy())
                && let Value::Bool(is_trusted) = decision.value
            {
                return is_trusted;
            }
        }
    }
    let policy = user_settings.and_then(|settings| settings.member("defaultProjectTrust"));
    policy.and_then(Node::scalar) == Some("always")
}

/// `settings` has the strongest file first.
fn default_model(settings: &[&Node]) -> Option<PinnedModel> {
    let setting = |key: &str| settings.iter().find_map(|file| file.member(key));
    let model = PinnedModel {
        provider: setting("defaultProvider")?.scalar()?.into(),
        id: setting("defaultModel")?.scalar()?.into(),
    };
    // Pi passes over a default that `enabledModels` leaves out, for a model that only it can work out.
    let enabled = setting("enabledModels")
        .map(Node::items)
        .unwrap_or_default();
    let full_name = model.to_string().to_lowercase();
    let covers = |pattern: &str| {
        let (pattern, _) = split_model(pattern);
        let pattern = pattern.to_lowercase();
        pattern.split('*').all(|part| full_name.contains(part))
    };
    let is_enabled = enabled.is_empty() || enabled.iter().filter_map(Node::scalar).any(covers);
    is_enabled.then_some(model)
}

/// The extensions in the `extensions` folder of `home`, and those that its settings list.
fn extensions_in(home: &Path, settings: Option<&Node>, is_project: bool) -> Vec<UserExtension> {
    let listed = |key: &str| {
        let list = settings.and_then(|settings| settings.member(key));
        list.map(Node::items).unwrap_or_default()
    };
    let mut found = Vec::new();
    for path in files::list(&home.join("extensions")).unwrap_or_default() {
        let has_entry = ["index.ts", "index.js", "package.json"]
            .iter()
            .any(|entry| path.join(entry).exists());
        if is_source(&path) || has_entry {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let mut extension = UserExtension::new(name.into(), path.clone());
            extension.is_in_project = is_project;
            found.push(extension);
        }
    }
    for entry in listed("extensions").iter().filter_map(Node::scalar) {
        if let Some(disabled) = entry.strip_prefix(['-', '!']) {
            let disabled = path_from(home, disabled);
            found.retain(|extension| !disabled.starts_with(&extension.path));
        } else if !entry.starts_with('+') && !entry.starts_with("builtin:") {
            found.push(UserExtension::new(entry.into(), path_from(home, entry)));
        }
    }
    for package in listed("packages") {
        let filter = package.member("extensions");
        let loads_none = filter.is_some_and(|filter| filter.items().is_empty());
        if !loads_none && let Some(source) = package.member("source").unwrap_or(package).scalar() {
            found.push(UserExtension::new(
                source.into(),
                package_path(home, source),
            ));
        }
    }
    found.retain(|extension| extension.name != OUR_EXTENSION);
    found
}

/// Where Pi installs the package that the settings call `source`.
fn package_path(home: &Path, source: &str) -> PathBuf {
    let name = without_version(source);
    if let Some(package) = name.strip_prefix("npm:") {
        return home.join("npm/node_modules").join(package);
    }
    if !name.contains(':') {
        return path_from(home, source);
    }
    let address = name.trim_start_matches("git:").trim_end_matches(".git");
    let address = address.rsplit("://").next().unwrap_or(address);
    let address = address.trim_start_matches("git@").replace(':', "/");
    home.join("git").join(address)
}

/// `npm:@scope/name@1.2` without its `@1.2`.
fn without_version(source: &str) -> &str {
    match source.rsplit_once('@') {
        Some((name, version)) if !version.contains('/') => name,
        _ => source,
    }
}

fn is_source(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["ts", "js", "mjs", "cjs"].iter().any(|it| extension == *it)
}

/// True if `source` has `text` as a string literal, with only white space between `lead` and it.
fn has_string_after(source: &str, lead: &str, text: &str) -> bool {
    const QUOTES: [char; 3] = ['"', '\'', '`'];
    source.match_indices(text).any(|(start, _)| {
        let is_closed = source[start + text.len()..].starts_with(QUOTES);
        let before = source[..start].strip_suffix(QUOTES);
        is_closed && before.is_some_and(|before| before.trim_end().ends_with(lead))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(path: PathBuf, text: &str) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }

    #[test]
    fn the_projects_part_counts_only_where_the_nearest_decision_is_trust() {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let user = root.join("user");
        let project = root.join("project");
        let users = r#"{"defaultProvider": "p", "defaultModel": "users"}"#;
        write(user.join("settings.json"), users);
        write(
            project.join(".pi/settings.json"),
            r#"{"defaultModel": "ours"}"#,
        );
        let model = || PiSetup::load(&user, &project).default_model.unwrap().id;
        assert_eq!(model(), "users");
        let mut decisions = serde_json::json!({ root.to_str().unwrap(): true });
        write(user.join("trust.json"), &decisions.to_string());
        assert_eq!(model(), "ours");
        decisions[project.to_str().unwrap()] = false.into();
        write(user.join("trust.json"), &decisions.to_string());
        assert_eq!(model(), "users");
    }

    #[test]
    fn a_provider_is_traced_to_its_package_and_a_mere_mention_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let user = folder.path();
        write(
            user.join("settings.json"),
            r#"{"packages": ["npm:@co/gate@2"]}"#,
        );
        write(
            user.join("npm/node_modules/@co/gate/index.js"),
            "const NAME = 'gate'; pi.registerProvider(NAME, { like: 'openai', models: [{ id: 'big' }] });\n\
             pi.registerProvider(\n  'anthropic', { baseUrl })",
        );
        let setup = PiSetup::load(user, user);
        let gate = setup.left_out(&[])[0];
        for model in ["gate/big", "big", "anthropic/any"] {
            assert!(setup.provides(gate, model), "{model}");
        }
        assert!(!setup.provides(gate, "openai/gpt"));
        assert!(setup.left_out(&["npm:@co/gate".into()]).is_empty());
    }
}
