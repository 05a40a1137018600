//! Checks of the other programs: whether each is there, new enough, and logged in.

use std::path::Path;
use std::process::Command;
use std::thread::Builder;
use std::time::Duration;

use super::{Check, Health};
use crate::config::settings::Settings;
use crate::model::pane::{MuxChoice, Server};
use crate::model::spec::RunnerSpec;
use crate::model::text::last_lines;
use crate::ops::Context;
use crate::process::call::{call, text};
use crate::{mux, runner};

const DEADLINE: Duration = Duration::from_secs(30);

struct Agent {
    name: &'static str,
    package: &'static str,
    /// The version that the tests run.
    tested: &'static str,
    /// These arguments make it tell whether it is logged in, without a request to a model.
    login_query: &'static [&'static str],
    /// What a successful reply starts with.
    logged_in: &'static str,
    login_fix: &'static str,
}

/// The default comes first.
const AGENTS: [Agent; 3] = [
    Agent {
        name: "pi",
        package: "@earendil-works/pi-coding-agent",
        tested: "1.10.0",
        // It lists only the models that it has credentials for, under this heading.
        login_query: &["--offline", "--list-models"],
        logged_in: "provider",
        login_fix: "start `pi` and type `/login`, or export your provider's API key",
    },
    Agent {
        name: "claude",
        package: "@anthropic-ai/claude-code",
        tested: "2.1.358",
        login_query: &["auth", "status"],
        logged_in: "",
        login_fix: "run `claude auth login`",
    },
    Agent {
        name: "codex",
        package: "@openai/codex",
        tested: "0.177.3",
        login_query: &["login", "status"],
        logged_in: "",
        login_fix: "run `codex login`, unless its config.toml names a provider with a key of its own",
    },
];

pub fn multiplexer(choice: MuxChoice) -> Check {
    const SUBJECT: &str = "multiplexer";
    match mux::choose(choice) {
        Ok(Server::Herdr { program, .. }) => version(
            SUBJECT,
            &program,
            "--version",
            "0.8.2",
            "run `herdr update`",
        ),
        Ok(Server::Tmux { program, .. }) => {
            version(SUBJECT, &program, "-V", "3.3", "install a newer tmux")
        }
        Ok(Server::Headless) if choice == MuxChoice::Headless => {
            Check::passed(SUBJECT, "headless, as the settings ask")
        }
        Ok(Server::Headless) => Check::finding(
            SUBJECT,
            Health::Warning,
            "there is none, so children will run headless, with no pane to look at",
            "work inside Herdr, or install tmux",
        ),
        Err(error) => Check::of_error(SUBJECT, Health::Error, &error),
    }
}

pub fn git() -> Check {
    match ask(Path::new("git"), &["--version"]) {
        Ok(version) => Check::passed("git", version),
        Err(fault) => Check::finding(
            "git",
            Health::Warning,
            format!("`git` does not run: {fault}"),
            "install Git, which worktrees, `diff` and `merge` need",
        ),
    }
}

pub fn agents(context: &Context, settings: Option<&Settings>) -> Vec<Check> {
    // Each takes about a second to start.
    let mut checks: Vec<Check> = std::thread::scope(|scope| {
        let threads = AGENTS
            .each_ref()
            .map(|agent| Builder::new().spawn_scoped(scope, || agent.check()));
        let finished = threads.into_iter().map(|thread| thread.ok()?.join().ok());
        finished
            .zip(&AGENTS)
            .flat_map(|(checks, agent)| checks.unwrap_or_else(|| agent.check()))
            .collect()
    });
    let runners = settings
        .into_iter()
        .flat_map(|settings| settings.runners.values());
    let own = runners.filter(|spec| matches!(spec, RunnerSpec::Custom { .. }));
    checks.extend(own.map(|spec| own_runner(spec, &context.cwd)));
    // Without the default agent, a task that names no runner fails; without any, every agent task does.
    let has_another = checks
        .iter()
        .any(|check| check.subject != AGENTS[0].name && check.status == Health::Ok);
    for check in checks
        .iter_mut()
        .filter(|check| check.subject == AGENTS[0].name)
    {
        if check.status == Health::Absent {
            check.status = if has_another {
                Health::Warning
            } else {
                Health::Error
            };
        }
    }
    checks
}

/// It is only looked for: there is no telling what it would do if it were started.
fn own_runner(spec: &RunnerSpec, cwd: &Path) -> Check {
    let mut check = match runner::locate(&*runner::of(spec), std::env::var_os("PATH"), cwd) {
        Ok(program) => Check::passed("runners", program.to_string_lossy()),
        Err(error) => Check::of_error("runners", Health::Error, &error),
    };
    check.message = format!("{}: {}", spec.name(), check.message);
    check
}

impl Agent {
    fn check(&self) -> Vec<Check> {
        let install = format!("run `npm install -g {}`", self.package);
        let Ok(program) = which::which(self.name) else {
            let message = format!(
                "not on the PATH; tasks whose runner is `{}` need it",
                self.name
            );
            return vec![Check::finding(self.name, Health::Absent, message, install)];
        };
        let mut installed = version(self.name, &program, "--version", self.tested, &install);
        if installed.status == Health::Error {
            return vec![installed];
        }
        if ask(&program, self.login_query).is_ok_and(|reply| reply.starts_with(self.logged_in)) {
            installed.message += ", logged in";
            return vec![installed];
        }
        vec![
            installed,
            Check::finding(self.name, Health::Warning, "not logged in", self.login_fix),
        ]
    }
}

fn version(subject: &'static str, program: &Path, flag: &str, tested: &str, fix: &str) -> Check {
    let place = program.display();
    match ask(program, &[flag]) {
        Ok(found) if numbers(&found).is_some_and(|found| Some(found) < numbers(tested)) => {
            Check::finding(
                subject,
                Health::Warning,
                format!("{found} at {place} is older than the tested {tested}"),
                fix,
            )
        }
        Ok(found) => Check::passed(subject, format!("{found} at {place}")),
        Err(fault) => Check::finding(
            subject,
            Health::Error,
            format!("`{place} {flag}` failed: {fault}"),
            fix,
        ),
    }
}

/// What the program printed, or why it failed.
fn ask(program: &Path, args: &[&str]) -> Result<String, String> {
    // Away from the project, whose own configuration a check has no business loading.
    let output = call(Command::new(program).args(args).current_dir("/"), DEADLINE)
        .map_err(|fault| fault.to_string())?;
    match output.status.success() {
        true => Ok(text(&output.stdout)),
        false => Err(format!(
            "{} ({})",
            last_lines(&text(&output.stderr), 3),
            output.status
        )),
    }
}

/// The first version number in `text`: `tmux 3.3a` gives 3 and 3.
fn numbers(text: &str) -> Option<Vec<u64>> {
    let version = text
        .split(|c: char| !(c.is_ascii_digit() || c == '.'))
        .find(|word| word.contains('.'))?;
    version.split('.').map(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tested_versions_are_the_pinned_ones() {
        let manifest: serde_json::Value =
            serde_json::from_str(include_str!("../../../package.json")).unwrap();
        for agent in AGENTS {
            assert_eq!(manifest["devDependencies"][agent.package], agent.tested);
        }
    }

    #[test]
    fn versions_compare_as_numbers() {
        assert!(numbers("1.9.0") < numbers("1.10.0"));
        assert_eq!(numbers("tmux 3.3a"), numbers("3.3"));
        assert_eq!(numbers("tmux master"), None);
    }
}
