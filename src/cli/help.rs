//! Lists the commands in `--help` by what they are for.

use clap::Command;

/// Each heading, with the commands under it.
const GROUPS: [(&str, &[&str]); 8] = [
    ("Start work", &["run", "add", "retry", "continue", "resume"]),
    (
        "Follow it",
        &[
            "watch", "status", "history", "wait", "logs", "result", "prompt",
        ],
    ),
    (
        "Step in",
        &["respond", "steer", "redo", "focus", "pause", "cancel"],
    ),
    (
        "Review and land",
        &["diff", "summary", "open", "land", "merge", "cleanup"],
    ),
    ("Plan ahead", &["mission", "schedule"]),
    (
        "Set up",
        &[
            "init",
            "doctor",
            "agents",
            "config",
            "schema",
            "completions",
        ],
    ),
    ("Serve a parent agent", &["mcp"]),
    ("Inside a task", &["report", "ask", "progress"]),
];

/// `command`, with a help that has the groups in place of one long list.
pub fn with_groups(command: Command) -> Command {
    let heading = command.get_styles().get_header();
    let literal = command.get_styles().get_literal();
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n\n");
    for (title, names) in GROUPS {
        template += &format!("{heading}{title}:{heading:#}\n");
        for listed in names
            .iter()
            .filter_map(|name| command.find_subcommand(name))
        {
            let name = listed.get_name();
            let about = listed.get_about().cloned().unwrap_or_default();
            template += &format!("  {literal}{name:<12}{literal:#} {about}\n");
        }
        template.push('\n');
    }
    template += &format!("{heading}Options:{heading:#}\n{{options}}{{after-help}}");
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;
    use itertools::Itertools;

    use super::*;
    use crate::cli::Cli;

    #[test]
    fn every_visible_command_is_in_one_group() {
        let command = Cli::command();
        let visible = command.get_subcommands().filter(|it| !it.is_hide_set());
        let visible: Vec<_> = visible.map(Command::get_name).sorted().collect();
        let grouped = GROUPS.iter().flat_map(|(_, names)| names.iter().copied());
        assert_eq!(grouped.sorted().collect::<Vec<_>>(), visible);
    }
}
