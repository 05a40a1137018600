//! The lists of tools in a persona, whichever program it was written for.

use crate::policy;

/// The tools that change files, by Pi's names.
pub const WRITING: [&str; 2] = ["edit", "write"];

/// Pi's name for a tool that every agent has in some form. `Bash(*)` is all of `bash`, but `Bash(git *)` is not.
pub fn common_name(written: &str) -> Option<&'static str> {
    let name = written.strip_suffix("(*)").unwrap_or(written);
    policy::tool_names::common_name(name)
}

/// True for an entry such as `Bash(git *)`, which stands for only some uses of a tool.
pub fn is_scoped(written: &str) -> bool {
    written.contains('(') && !written.ends_with("(*)")
}

/// True for a list of only `+name` and `-name`, which changes the usual tools and does not replace them.
pub fn changes_defaults(tools: &[String]) -> bool {
    !tools.is_empty() && tools.iter().all(|name| name.starts_with(['+', '-']))
}

/// Whether a tool that changes files is left by a list of `tools` and a list of `excluded` ones.
pub fn can_write(tools: Option<&[String]>, excluded: &[String]) -> bool {
    WRITING.into_iter().any(|writing| {
        let is_it = |name: &str| common_name(name) == Some(writing);
        let is_listed = match tools {
            None => true,
            Some(changes) if changes_defaults(changes) => !changes
                .iter()
                .any(|change| change.strip_prefix('-').is_some_and(is_it)),
            Some(listed) => listed.iter().any(|name| is_it(name)),
        };
        is_listed && !excluded.iter().any(|name| is_it(name))
    })
}

/// Splits a list at its commas and spaces, apart from those in brackets, as in `Bash(git add, git commit)`.
pub fn split_list(text: &str) -> Vec<String> {
    let mut depth = 0_usize;
    let is_separator = |letter: char| {
        match letter {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && (letter == ',' || letter.is_whitespace())
    };
    text.split(is_separator)
        .filter(|name| !name.is_empty())
        .map(str::to_owned)
        .collect()
}
