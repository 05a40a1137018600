//! Finds the simple commands in a shell line, wherever they stand in it.
//!
//! The grammar is tree-sitter's for Bash. It was made for editors, and reads a few odd lines differently from a
//! shell. Those lines are recognised here and count as unreadable.

use tree_sitter::{Node, Parser};

use crate::policy::pattern::UNKNOWN;

/// One command with its quoting removed. [`UNKNOWN`] stands for each expansion.
#[derive(Debug, Default, PartialEq)]
pub struct SimpleCommand {
    /// The `NAME=value` words in front of it.
    pub assignments: Vec<String>,
    pub words: Vec<String>,
}

/// `None` if the line cannot be read with certainty.
pub fn simple_commands(line: &str) -> Option<Vec<SimpleCommand>> {
    let is_odd_space = |letter: char| letter.is_control() && !matches!(letter, '\n' | '\t');
    if line.contains(is_odd_space) {
        return None;
    }
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .ok()?;
    let tree = parser.parse(line, None)?;
    let root = tree.root_node();
    if root.has_error() || has_missed_substitution(root, line) || has_missed_process(root, line) {
        return None;
    }
    let mut commands = Vec::new();
    let mut pending = vec![root];
    while let Some(node) = pending.pop() {
        if is_misread(node, line) {
            return None;
        }
        commands.extend(command_at(node, line));
        pending.extend(children(node).into_iter().rev());
    }
    Some(commands)
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn source<'a>(node: Node<'_>, line: &'a str) -> &'a str {
    line.get(node.byte_range()).unwrap_or_default()
}

fn command_at(node: Node<'_>, line: &str) -> Option<SimpleCommand> {
    let mut command = SimpleCommand::default();
    match node.kind() {
        "command" => {
            for child in children(node) {
                match child.kind() {
                    "variable_assignment" => command.assignments.push(word(child, line)),
                    "file_redirect" | "herestring_redirect" => {
                        command.words.extend(words_after_target(child, line));
                    }
                    _ => command.words.push(word(child, line)),
                }
            }
            for redirect in trailing_redirects(node) {
                command.words.extend(words_after_target(redirect, line));
            }
        }
        "variable_assignment" if !is_part_of_a_command(node) => {
            command.assignments.push(word(node, line));
        }
        "declaration_command" | "unset_command" => {
            command.words.push(source(node.child(0)?, line).into());
            for child in children(node) {
                command.words.push(word(child, line));
            }
        }
        // A redirection with no command still creates or empties its file.
        "redirected_statement" if node.child_by_field_name("body").is_none() => {
            command.words.push(source(node, line).into());
        }
        _ => return None,
    }
    Some(command)
}

fn is_part_of_a_command(assignment: Node<'_>) -> bool {
    let parent = assignment.parent();
    parent.is_some_and(|parent| matches!(parent.kind(), "command" | "declaration_command"))
}

/// The grammar hangs the redirections that follow a command on the whole list or pipeline that it ends.
fn trailing_redirects(command: Node<'_>) -> Vec<Node<'_>> {
    let mut node = command;
    while let Some(parent) = node.parent() {
        if parent.kind() == "redirected_statement" {
            return children(parent).into_iter().skip(1).collect();
        }
        if parent.end_byte() != command.end_byte() {
            break;
        }
        node = parent;
    }
    Vec::new()
}

/// In `git >log push`, the grammar takes `push` for a part of the redirection. To the shell it is an argument.
fn words_after_target(redirect: Node<'_>, line: &str) -> Vec<String> {
    let mut cursor = redirect.walk();
    let mut words = Vec::new();
    let closes_a_file = redirect
        .children(&mut cursor)
        .any(|part| matches!(part.kind(), ">&-" | "<&-"));
    let destinations = redirect.children_by_field_name("destination", &mut cursor);
    for node in destinations.skip(usize::from(!closes_a_file)) {
        words.push(word(node, line));
    }
    for inner in redirect.children_by_field_name("redirect", &mut cursor) {
        words.extend(words_after_target(inner, line));
    }
    words
}

fn word(node: Node<'_>, line: &str) -> String {
    let text = source(node, line);
    match node.kind() {
        "word" | "concatenation" if has_brace_expansion(node, line) => UNKNOWN.into(),
        "word" | "number" | "variable_name" if node.named_child_count() == 0 => {
            unescape(text, |_| true)
        }
        "raw_string" => text.trim_matches('\'').into(),
        "string" => double_quoted(node, line),
        "command_name" | "concatenation" => {
            let mut cursor = node.walk();
            let parts = node.children(&mut cursor);
            parts.map(|part| word(part, line)).collect()
        }
        "variable_assignment" => {
            let name = text.split('=').next().unwrap_or_default();
            let value = node.child_by_field_name("value");
            let value = value.map(|value| word(value, line)).unwrap_or_default();
            format!("{name}={value}")
        }
        "==" | "=~" => text.into(),
        _ => UNKNOWN.into(),
    }
}

fn has_brace_expansion(node: Node<'_>, line: &str) -> bool {
    let mut parts = children(node);
    parts.push(node);
    parts.retain(|part| part.kind() == "word");
    let has_unquoted = |sign| parts.iter().any(|part| source(*part, line).contains(sign));
    has_unquoted("{") && (has_unquoted(",") || has_unquoted(".."))
}

fn double_quoted(node: Node<'_>, line: &str) -> String {
    let literal = |from: usize, to: usize| {
        let text = line.get(from..to).unwrap_or_default();
        unescape(text, |letter| matches!(letter, '"' | '\\' | '$' | '`'))
    };
    let mut value = String::new();
    let mut position = node.start_byte() + 1;
    for child in children(node) {
        if child.kind() != "string_content" {
            value += &literal(position, child.start_byte());
            value.push(UNKNOWN);
            position = child.end_byte();
        }
    }
    value + &literal(position, node.end_byte().saturating_sub(1))
}

/// Removes each backslash that stands before a letter which it can escape, and joins continued lines.
fn unescape(text: &str, can_escape: impl Fn(char) -> bool) -> String {
    let mut plain = String::new();
    let mut letters = text.chars();
    while let Some(letter) = letters.next() {
        if letter != '\\' {
            plain.push(letter);
            continue;
        }
        match letters.next() {
            Some('\n') | None => {}
            Some(escaped) if can_escape(escaped) => plain.push(escaped),
            Some(other) => plain.extend(['\\', other]),
        }
    }
    plain
}

/// True where the grammar is known to differ from a shell.
fn is_misread(node: Node<'_>, line: &str) -> bool {
    let text = source(node, line);
    let before = line.get(..node.start_byte()).unwrap_or_default();
    match node.kind() {
        // To a shell, a `#` that follows part of a word belongs to that word.
        "comment" => {
            let is_after_a_word = !before.is_empty() && !before.ends_with([' ', '\t', '\n', ';']);
            is_after_a_word || is_escaped(line, before.len().saturating_sub(1))
        }
        // Between backticks, a backslash can hide a further substitution.
        "command_substitution" => text.ends_with('`') && text.contains('\\'),
        // Words that follow the start of a here-document belong to the command before it.
        "heredoc_redirect" => node.child_by_field_name("argument").is_some(),
        // A shell reads a dash after `>&` by itself, and whatever touches it as the next word.
        "word" | "concatenation" if before.trim_end().ends_with('&') && text.starts_with('-') => {
            true
        }
        // The grammar runs a command on into a line that starts with a backslash.
        "word" => text.starts_with('\n'),
        // A shell joins the halves of a word that is continued on the next line.
        "command" | "file_redirect" => children(node).windows(2).any(|pair| {
            let gap = line.get(pair[0].end_byte()..pair[1].start_byte());
            let joined = gap.unwrap_or_default().replace("\\\n", "");
            let is_redirect = pair[1].kind().ends_with("_redirect");
            (joined.is_empty() && !is_redirect) || joined.contains('\n')
        }),
        _ => false,
    }
}

/// True if the line has a `$(` or a backtick that a shell would act on and the grammar took for plain text.
fn has_missed_substitution(root: Node<'_>, line: &str) -> bool {
    let mut openers = line.match_indices("$(").chain(line.match_indices('`'));
    openers.any(|(position, _)| {
        let Some(node) = root.descendant_for_byte_range(position, position + 1) else {
            return true;
        };
        let was_read = matches!(node.kind(), "$(" | "$((" | "`");
        !was_read && !is_escaped(line, position) && !is_inert(node, line)
    })
}

/// The same for `<(` and `>(`, which the grammar misses inside `${…}` and in a regular expression.
fn has_missed_process(root: Node<'_>, line: &str) -> bool {
    let mut openers = line.match_indices("<(").chain(line.match_indices(">("));
    openers.any(|(position, _)| {
        let node = root.descendant_for_byte_range(position, position + 1);
        let mut ancestors = std::iter::successors(node, Node::parent);
        ancestors.any(|ancestor| matches!(ancestor.kind(), "expansion" | "test_command"))
            || node.is_some_and(|node| matches!(node.kind(), "regex" | "extglob_pattern"))
    })
}

fn is_escaped(line: &str, position: usize) -> bool {
    let before = line.as_bytes().iter().take(position).rev();
    before.take_while(|byte| **byte == b'\\').count() % 2 == 1
}

/// True for text in which a shell expands nothing.
fn is_inert(node: Node<'_>, line: &str) -> bool {
    let ancestors = std::iter::successors(Some(node), Node::parent);
    match node.kind() {
        "comment" => true,
        // In `"${name:-'text'}"` and in arithmetic, single quotes do not quote.
        "raw_string" | "ansi_c_string" => !ancestors
            .take_while(|ancestor| ancestor.kind() != "command")
            .any(|ancestor| matches!(ancestor.kind(), "expansion" | "arithmetic_expansion")),
        "heredoc_body" => {
            let parts = node.parent().map(children).unwrap_or_default();
            parts.into_iter().any(|part| {
                part.kind() == "heredoc_start" && source(part, line).contains(['\'', '"', '\\'])
            })
        }
        _ => false,
    }
}
