use std::io::{IsTerminal, stdout};

use console::{Style, style};
use serde_json::{Value, json};

use crate::cli::{Exit, Session, output, pager};
use crate::model::error::Result;
use crate::model::paths::storable_paths;
use crate::model::text::printable;
use crate::ops::diff::{self, BranchDiffRange, PatchLine};
use crate::ops::{Context, FoundTask, open};

/// The width of `--stat` where there is no terminal to ask.
const STAT_WIDTH: usize = 80;

/// Show what a run's tasks, or one of them, changed in their worktrees, as a patch
#[derive(clap::Args)]
#[command(
    after_help = "On a terminal the patch is in colour, and goes through Git's pager.\n\n\
                        Examples:\n  herdr-subagents diff last --stat\n  herdr-subagents diff last parser"
)]
pub struct DiffArgs {
    /// A run's id, a unique prefix of it, its folder name, or `last`
    run: String,
    /// A task's name or number [default: all, each branch under a heading]
    task: Option<String>,
    /// List the changed files and how much each changed, in place of the patch
    #[arg(long)]
    stat: bool,
}

pub fn run(args: DiffArgs, session: &Session) -> Result<Exit> {
    let context = session.context()?;
    let text = match &args.task {
        Some(task) => {
            let task = context.find_task(&args.run, task)?;
            let change = diff::of_task(&task)?;
            warn_if_gone(&change, session);
            if session.out.json {
                session
                    .out
                    .json_only(&task_json(&task, &change, args.stat)?);
                return Ok(Exit::Success);
            }
            body(&change, args.stat)?
        }
        None => {
            let changes = changed_branches(&context, &args.run, session)?;
            if session.out.json {
                session.out.json_only(&run_json(&changes, args.stat)?);
                return Ok(Exit::Success);
            }
            if changes.is_empty() {
                session.out.progress("No branch of this run has changes.");
            }
            under_headings(&changes, args.stat)?
        }
    };
    print(&text, args.stat, &context, session)?;
    Ok(Exit::Success)
}

fn changed_branches(
    context: &Context,
    run: &str,
    session: &Session,
) -> Result<Vec<BranchDiffRange>> {
    let mut changed = Vec::new();
    for change in diff::of_run(context, run)? {
        warn_if_gone(&change, session);
        if !change.changed_files()?.is_empty() {
            changed.push(change);
        }
    }
    Ok(changed)
}

fn warn_if_gone(change: &BranchDiffRange, session: &Session) {
    if change.is_gone {
        let branch = &change.branch;
        session.out.warning(&format!("{branch} has been deleted"));
    }
}

fn task_json(task: &FoundTask, change: &BranchDiffRange, stat: bool) -> Result<Value> {
    let mut reply = json!({ "branch": task.view.branch, "changedFiles": task.view.changed_files });
    if open::was_opened(task) {
        // The record tells only of the task's own work.
        let files = storable_paths(change.changed_files()?);
        if !files.is_empty() {
            reply["branch"] = json!(change.branch);
        }
        reply["changedFiles"] = json!(files);
    }
    with_body(reply, change, stat)
}

fn run_json(changes: &[BranchDiffRange], stat: bool) -> Result<Value> {
    let mut branches = Vec::new();
    for change in changes {
        let files = storable_paths(change.changed_files()?);
        let entry =
            json!({ "branch": change.branch, "tasks": change.tasks, "changedFiles": files });
        branches.push(with_body(entry, change, stat)?);
    }
    Ok(json!({ "branches": branches }))
}

fn with_body(mut object: Value, change: &BranchDiffRange, stat: bool) -> Result<Value> {
    if stat {
        object["stat"] = json!(change.file_stats()?);
    } else {
        object["diff"] = String::from_utf8_lossy(&change.patch()?).into();
    }
    Ok(object)
}

fn body(change: &BranchDiffRange, stat: bool) -> Result<Vec<u8>> {
    if !stat {
        return change.patch();
    }
    let size = console::Term::stdout().size_checked();
    change.stat_text(size.map_or(STAT_WIDTH, |(_rows, columns)| columns.into()))
}

fn under_headings(changes: &[BranchDiffRange], stat: bool) -> Result<Vec<u8>> {
    let mut sections = Vec::new();
    for change in changes {
        sections.push([change.heading().as_bytes(), b"\n", &body(change, stat)?].concat());
    }
    Ok(sections.join(&b'\n'))
}

/// A pipe gets the bytes as they are. A terminal gets no escape sequence but our own colours.
fn print(text: &[u8], stat: bool, context: &Context, session: &Session) -> Result<()> {
    let is_terminal = stdout().is_terminal();
    if text.is_empty() || !is_terminal && !console::colors_enabled() {
        output::write_stdout(text);
        return Ok(());
    }
    let text = printable(&String::from_utf8_lossy(text));
    let coloured = if stat {
        text.lines().map(colour_stat_line).collect()
    } else {
        diff::classify(&text)
            .map(colour_patch_line)
            .collect::<String>()
    };
    if is_terminal && let Some(command) = diff::pager(context)? {
        match pager::show(&command, &coloured) {
            Ok(()) => return Ok(()),
            Err(error) => session.out.warning(&error.message),
        }
    }
    output::write_stdout(coloured.as_bytes());
    Ok(())
}

fn colour_patch_line((kind, line): (PatchLine, &str)) -> String {
    let style = match kind {
        PatchLine::Header if line.starts_with('#') => Style::new().yellow().bold(),
        PatchLine::Header => Style::new().bold(),
        PatchLine::HunkStart => Style::new().cyan(),
        PatchLine::Added => Style::new().green(),
        PatchLine::Removed => Style::new().red(),
        PatchLine::Context => Style::new(),
    };
    format!("{}\n", style.apply_to(line))
}

/// A file's line ends in its graph: plus signs, then minus signs.
fn colour_stat_line(line: &str) -> String {
    if line.starts_with('#') {
        return colour_patch_line((PatchLine::Header, line));
    }
    let (rest, removed) = line.split_at(line.trim_end_matches('-').len());
    let (label, added) = rest.split_at(rest.trim_end_matches('+').len());
    format!("{label}{}{}\n", style(added).green(), style(removed).red())
}
