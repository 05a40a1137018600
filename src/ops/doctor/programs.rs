//! Checks of the other programs: whether each is there, new enough, and logged in.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use super::{Check, Health, PlainChild};
use crate::config::settings::Settings;
use crate::model::pane::{MuxChoice, Server};
use crate::model::runners::{self, BuiltInRunner};
use crate::model::spec::RunnerSpec;
use crate::model::text::last_lines;
use crate::ops::Context;
use crate::process::call::{call, text};
use crate::process::in_parallel;
use crate::runner::version::is_older;
use crate::sandbox::Mechanism;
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
        Ok(Server::Headless | Server::Hosted { .. }) => Check::finding(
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

/// Tries the sandbox out. Only the tasks that ask for one need it.
pub fn sandbox() -> Check {
    match Mechanism::working() {
        Ok(mechanism) => {
            let program = mechanism.program().display();
            Check::passed("sandbox", format!("{} at {program}", mechanism.name()))
        }
        Err(error) => Check::of_error("sandbox", Health::Absent, &error),
    }
}

/// Checks every built-in agent, and the runners that the settings define.
pub fn agents(context: &Context, settings: Option<&Settings>, child: &PlainChild) -> Vec<Check> {
    // A model whose extension is left out has a finding of its own, and no login would mend it.
    let has_provider = child.missing_provider().is_none();
    let pi = PiTrial {
        args: child.pi_args(),
        model: child.model.as_deref().filter(|_| has_provider),
    };
    let mut checks = all_built_in_agents(&pi);
    if let Some(settings) = settings {
        for spec in settings.runners.values() {
            if matches!(spec, RunnerSpec::Custom { .. }) {
                // It takes the place of a built-in runner of its name.
                checks.retain(|check| {
                    check.subject != spec.name() || BuiltInRunner::named(check.subject).is_none()
                });
                checks.push(own_runner(spec, &context.cwd));
            }
        }
    }
    grade_missing_default(&mut checks);
    checks
}

/// How Pi is asked for its logins, so that it answers as a child would.
struct PiTrial<'a> {
    args: Vec<String>,
    model: Option<&'a str>,
}

/// Each agent takes about a second to start, so they are checked side by side.
fn all_built_in_agents(pi: &PiTrial<'_>) -> Vec<Check> {
    let checks = in_parallel(runners::BUILT_IN, |agent| built_in_agent(agent, pi));
    checks.into_iter().flatten().collect()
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

fn built_in_agent(agent: &BuiltInRunner, pi: &PiTrial<'_>) -> Vec<Check> {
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
    if runner::version::check(agent, &program).is_err() {
        installed.status = Health::Error;
        installed.message += &format!(", and tasks need {} or newer", agent.oldest_version);
        return vec![installed];
    }
    let is_pi = name == runners::PI.name;
    let Some(login) = &agent.login else {
        installed.message += "; it has no command that tells whether it is logged in";
        return vec![installed];
    };
    let mut args = login.args.to_vec();
    if is_pi {
        args.extend(pi.args.iter().map(String::as_str));
    }
    let complaint = match (ask(&program, &args), pi.model) {
        (Ok(reply), model) if reply.starts_with(login.reply_prefix) => match model {
            Some(model) if is_pi && !lists_provider_of(&reply, model) => {
                format!("children would use {model}, and have no login for it")
            }
            _ => {
                installed.message += ", logged in";
                return vec![installed];
            }
        },
        _ => "not logged in".to_owned(),
    };
    let logged_out = Check::finding(name, Health::Warning, complaint, login.fix);
    vec![installed, logged_out]
}

/// `listing` is Pi's table of usable models, whose rows start with a provider and an id. An id may hold a `/` too.
/// A model that names no provider is for Pi to match, and counts as listed.
fn lists_provider_of(listing: &str, model: &str) -> bool {
    let Some((provider, _)) = model.split_once('/') else {
        return true;
    };
    let mut words = listing.split_whitespace();
    words.any(|word| word == provider || word.starts_with(&format!("{provider}/")))
}

/// Runs `program` with `flag`, and compares the version that it prints with the `tested` one.
fn version(subject: &'static str, program: &Path, flag: &str, tested: &str, fix: &str) -> Check {
    let place = program.display();
    // Some programs add a line of advice.
    let reply = ask(program, &[flag]).map(|text| text.lines().take(1).collect::<String>());
    match reply {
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
    fn a_login_for_another_provider_is_none_for_the_childs_model() {
        let listing = "provider model\nrouter meta/llama\n";
        assert!(lists_provider_of(listing, "router/any"));
        assert!(lists_provider_of(listing, "meta/llama"));
        assert!(!lists_provider_of(listing, "gateway/big"));
    }
}
