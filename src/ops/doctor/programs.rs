//! Checks of the other programs: whether each is there, new enough, and logged in.

use std::path::Path;
use std::process::Command;
use std::thread::Builder;
use std::time::Duration;

use super::{Check, Health};
use crate::config::settings::Settings;
use crate::model::pane::{MuxChoice, Server};
use crate::model::runners::{self, BuiltInRunner};
use crate::model::spec::RunnerSpec;
use crate::model::text::last_lines;
use crate::ops::Context;
use crate::process::call::{call, text};
use crate::{mux, runner};

const DEADLINE: Duration = Duration::from_secs(30);

/// Checks the multiplexer that a run would use.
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

/// Checks every built-in agent, and the runners that the settings define.
pub fn agents(context: &Context, settings: Option<&Settings>) -> Vec<Check> {
    let mut checks = all_built_in_agents();
    if let Some(settings) = settings {
        for spec in settings.runners.values() {
            if matches!(spec, RunnerSpec::Custom { .. }) {
                checks.push(own_runner(spec, &context.cwd));
            }
        }
    }
    grade_missing_default(&mut checks);
    checks
}

/// Each agent takes about a second to start, so they are checked side by side.
fn all_built_in_agents() -> Vec<Check> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for agent in runners::BUILT_IN {
            let thread = Builder::new().spawn_scoped(scope, || built_in_agent(agent));
            threads.push((agent, thread));
        }
        let mut checks = Vec::new();
        for (agent, thread) in threads {
            match thread.map(|thread| thread.join()) {
                Ok(Ok(found)) => checks.extend(found),
                // With no thread to be had, it is checked on this one.
                _ => checks.extend(built_in_agent(agent)),
            }
        }
        checks
    })
}

/// Without the default agent, a task that names no runner fails. Without any, every agent task does.
fn grade_missing_default(checks: &mut [Check]) {
    let default = runners::DEFAULT.name;
    let has_another = checks
        .iter()
        .any(|check| check.subject != default && check.status == Health::Ok);
    let grade = if has_another {
        Health::Warning
    } else {
        Health::Error
    };
    for check in checks {
        if check.subject == default && check.status == Health::Absent {
            check.status = grade;
        }
    }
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

fn built_in_agent(agent: &BuiltInRunner) -> Vec<Check> {
    let name = agent.name;
    let install = format!("run `{}`", agent.install_command());
    let Ok(program) = which::which(name) else {
        let message = format!("not on the PATH; tasks whose runner is `{name}` need it");
        return vec![Check::finding(name, Health::Absent, message, install)];
    };
    let mut installed = version(name, &program, "--version", agent.tested_version, &install);
    if installed.status == Health::Error {
        return vec![installed];
    }
    let login = &agent.login;
    let reply = ask(&program, login.args);
    if reply.is_ok_and(|reply| reply.starts_with(login.reply_prefix)) {
        installed.message += ", logged in";
        return vec![installed];
    }
    let logged_out = Check::finding(name, Health::Warning, "not logged in", login.fix);
    vec![installed, logged_out]
}

/// Runs `program` with `flag`, and compares the version that it prints with the `tested` one.
fn version(subject: &'static str, program: &Path, flag: &str, tested: &str, fix: &str) -> Check {
    let place = program.display();
    match ask(program, &[flag]) {
        Ok(found) if is_older(&found, tested) => {
            let message = format!("{found} at {place} is older than the tested {tested}");
            Check::finding(subject, Health::Warning, message, fix)
        }
        Ok(found) => Check::passed(subject, format!("{found} at {place}")),
        Err(fault) => {
            let message = format!("`{place} {flag}` failed: {fault}");
            Check::finding(subject, Health::Error, message, fix)
        }
    }
}

/// What the program printed, or why it failed.
fn ask(program: &Path, args: &[&str]) -> Result<String, String> {
    let mut command = Command::new(program);
    // It runs away from the project, whose own configuration a check has no business loading.
    command.args(args).current_dir("/");
    let output = call(&mut command, DEADLINE).map_err(|fault| fault.to_string())?;
    if !output.status.success() {
        let complaint = last_lines(&text(&output.stderr), 3);
        return Err(format!("{complaint} ({})", output.status));
    }
    Ok(text(&output.stdout))
}

/// A version that cannot be read, such as `tmux master`, is not taken to be older.
fn is_older(found: &str, tested: &str) -> bool {
    match (numbers(found), numbers(tested)) {
        (Some(found), Some(tested)) => found < tested,
        _ => false,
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
    fn a_missing_default_agent_is_an_error_only_if_there_is_no_other() {
        for (other, grade) in [
            (Health::Ok, Health::Warning),
            (Health::Absent, Health::Error),
        ] {
            let mut checks = [
                Check::finding(runners::DEFAULT.name, Health::Absent, "", ""),
                Check::finding("another", other, "", ""),
            ];
            grade_missing_default(&mut checks);
            assert_eq!(checks.map(|check| check.status), [grade, other]);
        }
    }

    #[test]
    fn versions_compare_as_numbers() {
        assert!(numbers("1.9.0") < numbers("1.10.0"));
        assert_eq!(numbers("tmux 3.3a"), numbers("3.3"));
        assert_eq!(numbers("tmux master"), None);
    }
}
