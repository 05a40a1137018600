//! Which version of an agent is installed, found as a rule without starting it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::model::error::{Code, Error, Result};
use crate::model::runners::BuiltInRunner;
use crate::process::call::{call, text};
use crate::process::user_folder;
use crate::store::files::{self, Durability};

const DEADLINE: Duration = Duration::from_secs(5);

/// Fails if `program` is too old to work. One whose version cannot be learnt gets its chance.
pub fn check(runner: &BuiltInRunner, program: &Path) -> Result<()> {
    let real_path = program.canonicalize().unwrap_or_else(|_| program.into());
    let found = match from_package(runner, &real_path) {
        Some(version) => version,
        None => from_program(runner, program, &real_path),
    };
    if !is_older(&found, runner.oldest_version) {
        return Ok(());
    }
    let message = format!(
        "`{}` at {} is version {found}, and {} or newer is needed",
        runner.name,
        program.display(),
        runner.oldest_version
    );
    let hint = format!("update it with `{}`", runner.install_command());
    Err(Error::new(Code::ProgramMissing, message).hint(hint))
}

/// The version of the npm package that the program's file lies in.
fn from_package(runner: &BuiltInRunner, real_path: &Path) -> Option<String> {
    real_path.ancestors().skip(1).take(4).find_map(|folder| {
        let manifest: serde_json::Value = files::read_json(&folder.join("package.json")).ok()??;
        let version = manifest["version"].as_str()?;
        (manifest["name"] == runner.package).then(|| version.to_owned())
    })
}

/// Asks the program, once for each state of its file.
fn from_program(runner: &BuiltInRunner, program: &Path, real_path: &Path) -> String {
    let cache = cache_path(real_path);
    if let Some(cache) = &cache
        && let Ok(Some(version)) = files::read_text(cache)
    {
        return version;
    }
    let mut command = Command::new(program);
    command.arg("--version").current_dir("/");
    let version = match call(&mut command, DEADLINE) {
        Ok(output) if output.status.success() => {
            let reply = text(&output.stdout);
            version_in(&reply).unwrap_or_default().to_owned()
        }
        _ => String::new(),
    };
    // A version manager's shim does not change when the program behind it is updated, so a refusal is not kept.
    if let Some(cache) = &cache
        && !is_older(&version, runner.oldest_version)
        && let Err(error) = remember(cache, &version)
    {
        tracing::debug!("the version of {} is not cached: {error}", runner.name);
    }
    version
}

fn cache_path(real_path: &Path) -> Option<PathBuf> {
    let metadata = real_path.metadata().ok()?;
    let mut hasher = DefaultHasher::new();
    (real_path, metadata.modified().ok()?, metadata.len()).hash(&mut hasher);
    let cache = user_folder("XDG_CACHE_HOME", ".cache").ok()?;
    Some(cache.join(format!("version-{:016x}", hasher.finish())))
}

fn remember(cache: &Path, version: &str) -> Result<()> {
    if let Some(folder) = cache.parent() {
        files::create_dir(folder)?;
    }
    files::write(cache, version.as_bytes(), Durability::Cached)
}

/// A version that cannot be read, such as `tmux master`, is not taken to be older.
pub fn is_older(found: &str, other: &str) -> bool {
    match (numbers(found), numbers(other)) {
        // Builds from source call themselves 0.0.0.
        (Some(found), Some(other)) => found < other && found != [0, 0, 0],
        _ => false,
    }
}

/// The first version number in `text`: `tmux 3.3a` gives `3.3`.
fn version_in(text: &str) -> Option<&str> {
    text.split(|c: char| !(c.is_ascii_digit() || c == '.'))
        .find(|word| word.contains('.'))
}

fn numbers(text: &str) -> Option<Vec<u64>> {
    let parts = version_in(text)?.split('.');
    parts.map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::runners::PI;

    #[test]
    fn versions_compare_as_numbers() {
        assert!(is_older("1.9.0", "1.10.0"));
        assert!(!is_older("tmux 3.3a", "3.3"));
        assert!(!is_older("tmux master", "3.3"));
        assert!(!is_older("codex-cli 0.0.0", "0.150.0"));
    }

    #[test]
    fn a_package_tells_its_version_without_being_started() {
        let folder = tempfile::tempdir().unwrap();
        let manifest = serde_json::json!({ "name": PI.package, "version": "0.80.0" });
        std::fs::write(folder.path().join("package.json"), manifest.to_string()).unwrap();
        let error = check(&PI, &folder.path().join("dist/cli.js")).unwrap_err();
        assert!(error.message.contains("0.80.0"), "{error}");
        assert!(error.message.contains(PI.oldest_version), "{error}");
    }
}
