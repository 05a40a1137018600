//! What a task may ask for, given who wrote it.
//!
//! A command runs with all of the user's rights and under no agent's permissions. So it needs the
//! user's word, and so does whatever could stand in for one.

use std::path::Path;

use crate::model::error::{Code, Error, Result};
use crate::model::spec::{CommandLine, TaskSpec, Work};
use crate::model::template::Args;
use crate::model::template::{self, Placeholder};
use crate::model::text::{one_line, quoted};

/// Checks a task that an agent wrote. It may start an agent, and nothing else. What its persona
/// brings is the user's, and passes.
pub fn check_from_agent(task: &TaskSpec, project: &Path) -> Result<()> {
    let forbidden = if matches!(task.work, Work::Command(_)) {
        Some("run a command")
    } else if !gate_commands(task).is_empty() && !task.guards.sources.gates_are_personas {
        Some("run a gate's command")
    } else {
        other_privilege(task, project)
    };
    let Some(forbidden) = forbidden else {
        return Ok(());
    };
    Err(refusal(
        task,
        &format!("an inline script, or an agent under --no-commands, may not {forbidden}"),
    )
    .hint("the user can save it as a named workflow, or run it from the command line"))
}

/// Checks a task of a script that lists its commands. Any field of such a task may have come from
/// an argument, so it has an agent's rights and the listed commands.
pub fn check_from_listing_script(
    task: &TaskSpec,
    listed: &[CommandLine],
    project: &Path,
) -> Result<()> {
    let commands = commands_of(task);
    for command in &commands {
        check_is_listed(task, command, listed)?;
    }
    let home = task
        .worktree
        .as_ref()
        .map_or(&task.cwd, |it| &it.repository);
    let forbidden = if !commands.is_empty() && !home.starts_with(project) {
        // In another folder, the same words would run other code.
        Some("run one outside the project")
    } else {
        other_privilege(task, project)
    };
    let Some(forbidden) = forbidden else {
        return Ok(());
    };
    let complaint = format!("a script that lists its commands may not {forbidden}");
    Err(refusal(task, &complaint).hint("put that in a listed command, or remove the list"))
}

/// Checks a task of a task file that lists its commands. Only its placeholders can vary, so each
/// command is compared with `args` filled in.
pub fn check_from_listing_file(task: &TaskSpec, listed: &[CommandLine], args: &Args) -> Result<()> {
    let varies = |text: &String| task.has_placeholder_in(text);
    let uses_item =
        |text: &String| task.has_item() && template::item_placeholders(text).next().is_some();
    let commands = commands_of(task);
    let mut variables = task
        .env
        .iter()
        .chain(task.gates().flat_map(|gate| &gate.env));
    if let Some((name, _)) = variables.find(|(_, text)| varies(text)) {
        let complaint = format!(
            "a file that lists its commands may not fill in the variable {}",
            quoted(name)
        );
        return Err(refusal(task, &complaint)
            .hint("a variable can change what a command does; write its value out"));
    }
    for command in commands {
        let filled = match command {
            CommandLine::Argv(words) if words.iter().any(uses_item) => None,
            CommandLine::Argv(words) if task.templated => with_args(words, args),
            _ => Some(command.clone()),
        };
        let Some(filled) = filled else {
            let complaint = format!(
                "the command `{}` is not known before the run, so the file's list cannot allow it",
                shown(command)
            );
            return Err(refusal(task, &complaint).hint("use no placeholder in it but {{args.KEY}}"));
        };
        check_is_listed(task, &filled, listed)?;
    }
    Ok(())
}

/// `None` if some word has a placeholder that `args` do not fill.
fn with_args(words: &[String], args: &Args) -> Option<CommandLine> {
    let value = |placeholder: Placeholder<'_>| match placeholder {
        Placeholder::Arg(key) => args.get(key).map(template::as_text).ok_or(()),
        _ => Err(()),
    };
    let filled = words.iter().map(|word| template::fill(word, value).ok());
    Some(CommandLine::Argv(filled.collect::<Option<_>>()?))
}

fn check_is_listed(task: &TaskSpec, command: &CommandLine, listed: &[CommandLine]) -> Result<()> {
    // An argv may be listed as the shell line that runs just those words.
    let is_same =
        |entry: &CommandLine| entry == command || entry.to_string() == command.to_string();
    if listed.iter().any(is_same) {
        return Ok(());
    }
    let complaint = format!("`{}` is not among the workflow's commands", shown(command));
    let all: Vec<String> = listed.iter().map(shown).collect();
    let hint = if all.is_empty() {
        "the workflow's list is empty".into()
    } else {
        format!("it may run only: {}", all.join("; "))
    };
    Err(refusal(task, &complaint).hint(hint))
}

/// The first thing other than a command for which `task` needs the user's word.
fn other_privilege(task: &TaskSpec, project: &Path) -> Option<&'static str> {
    let is_project_file = |path: &Path| {
        path.strip_prefix(project)
            .is_ok_and(|inside| !inside.iter().any(|part| part == ".git" || part == ".pi"))
    };
    let sources = task.guards.sources;
    let sandbox = task.guards.sandbox.as_ref();
    let widens_sandbox = sandbox.is_some_and(|sandbox| !sandbox.write.is_empty());
    // A sandbox opens a writer's folder, and relative paths start there, so `cwd` can do what `sandboxWrite` does.
    let opens_its_folder = sandbox.is_some()
        && task.worktree.is_none()
        && (task.may_write_in_sandbox() || widens_sandbox);
    let adjusts_a_gate = task
        .gates()
        .any(|gate| gate.cwd.is_some() || !gate.env.is_empty());
    if !task.env.is_empty() {
        // An environment can run code too, through PATH and the like.
        Some("set environment variables")
    } else if adjusts_a_gate && !sources.gates_are_personas {
        Some("give a gate a folder or variables of its own")
    } else if !task.output.as_deref().is_none_or(is_project_file) {
        Some("write an output outside the project's own files")
    } else if widens_sandbox && !sources.sandbox_write_is_personas {
        Some("add paths with sandboxWrite")
    } else if opens_its_folder && !is_project_file(&task.cwd) {
        Some("have a sandbox open a folder outside the project's own files")
    } else if sources.drops_sandbox {
        Some("turn off the sandbox that it would have")
    } else {
        None
    }
}

fn commands_of(task: &TaskSpec) -> Vec<&CommandLine> {
    let mut commands = gate_commands(task);
    if let Work::Command(command) = &task.work {
        commands.insert(0, command);
    }
    commands
}

fn gate_commands(task: &TaskSpec) -> Vec<&CommandLine> {
    task.gates().map(|gate| &gate.command).collect()
}

fn shown(command: &CommandLine) -> String {
    one_line(&command.to_string(), 200)
}

fn refusal(task: &TaskSpec, complaint: &str) -> Error {
    let message = format!("task {}: {complaint}", quoted(&task.name));
    Error::new(Code::Forbidden, message)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::guards::SandboxSpec;
    use crate::model::spec::{Access, Gate, RunnerSpec};
    use crate::runner::samples::attempt_spec;

    fn argv(line: &str) -> CommandLine {
        CommandLine::Argv(line.split(' ').map(str::to_owned).collect())
    }

    fn command(line: CommandLine) -> TaskSpec {
        let mut task = attempt_spec(RunnerSpec::Pi).task;
        task.work = Work::Command(line);
        task.templated = true;
        task
    }

    #[test]
    fn an_agent_gets_only_the_gates_and_paths_that_a_persona_brings() {
        let mut task = attempt_spec(RunnerSpec::Pi).task;
        let check = |task: &TaskSpec| check_from_agent(task, &task.cwd).map_err(|it| it.message);
        assert_eq!(check(&task), Ok(()));
        task.guards.gates.push(Gate::of(argv("make")));
        assert!(check(&task).unwrap_err().contains("gate"));
        task.guards.sources.gates_are_personas = true;
        let write = vec!["/cache".into()];
        task.guards.sandbox = Some(SandboxSpec { write });
        assert!(check(&task).unwrap_err().contains("sandboxWrite"));
        task.guards.sources.sandbox_write_is_personas = true;
        assert_eq!(check(&task), Ok(()));
    }

    #[test]
    fn an_agent_cannot_open_a_folder_to_a_confined_writer_by_starting_it_there() {
        let mut task = attempt_spec(RunnerSpec::Pi).task;
        let passes = |task: &TaskSpec| check_from_agent(task, Path::new("/project")).is_ok();
        task.access = Access::Write;
        task.guards.sandbox = Some(SandboxSpec::default());
        for (cwd, expected) in [
            ("/project/src", true),
            ("/project/.git/hooks", false),
            ("/home/me/.ssh", false),
        ] {
            task.cwd = cwd.into();
            assert_eq!(passes(&task), expected, "{cwd}");
        }
        task.access = Access::Read;
        assert!(passes(&task));
    }

    #[test]
    fn a_listed_command_must_be_the_same_to_the_last_word() {
        let listed = [CommandLine::Shell("npm test".into()), argv("echo a;b")];
        let check = |line| {
            let task = command(line);
            check_from_listing_script(&task, &listed, &task.cwd).is_ok()
        };
        assert!(check(argv("npm test")));
        assert!(!check(argv("npm test --watch")));
        assert!(!check(CommandLine::Shell("npm test; id".into())));
        assert!(!check(CommandLine::Shell("echo a;b".into())));
        assert!(!check(CommandLine::Argv(vec!["npm test".into()])));
    }

    #[test]
    fn a_listing_script_runs_its_commands_in_the_project_and_as_they_are() {
        let listed = [argv("make")];
        let mut task = command(argv("make"));
        assert!(check_from_listing_script(&task, &listed, Path::new("/elsewhere")).is_err());
        task.env.insert("PATH".into(), "/tmp".into());
        assert!(check_from_listing_script(&task, &listed, &task.cwd).is_err());
    }

    #[test]
    fn a_listing_file_is_compared_with_its_arguments_filled_in() {
        let listed = [argv("make test"), argv("make {{tasks.a.summary}}")];
        let check = |task: &TaskSpec, goal: &str| {
            let args = Args::from([("goal".to_owned(), goal.into())]);
            check_from_listing_file(task, &listed, &args).is_ok()
        };
        let mut task = command(argv("make {{args.goal}}"));
        assert!(check(&task, "test"));
        assert!(!check(&task, "deploy"));
        assert!(!check(&command(argv("make {{tasks.a.summary}}")), "test"));
        task.env.insert("CI".into(), "1".into());
        assert!(check(&task, "test"));
        task.env.insert("MAKEFLAGS".into(), "{{args.goal}}".into());
        assert!(!check(&task, "test"));
    }
}
