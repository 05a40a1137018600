//! What a shell line would run, as far as its text tells.

mod syntax;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use super::pattern::UNKNOWN;

/// A longer line is not read.
const LONGEST_LINE: usize = 256 * 1024;
/// A line that gives more texts or more bytes than these is not read either.
const MOST_TEXTS: usize = 5000;
const MOST_BYTES: usize = 8 * LONGEST_LINE;
/// Each option with a value gives one more way to read a command, so their number is bounded too.
const MOST_LEADING_OPTIONS: usize = 100;

const SHELLS: [&str; 9] = [
    "sh", "bash", "zsh", "dash", "ash", "ksh", "mksh", "fish", "rbash",
];
/// Commands that run their arguments as a shell line.
const EVALUATORS: [&str; 2] = ["eval", "watch"];
/// Commands that run a shell line which is given as one argument.
const LINE_TAKERS: [&str; 5] = ["su", "runuser", "script", "flock", "sg"];
/// Commands that run the command in their arguments, each with the number of operands that come before it.
const LAUNCHERS: [(&str, usize); 27] = [
    ("!", 0),
    ("{", 0),
    ("builtin", 0),
    ("busybox", 0),
    ("caffeinate", 0),
    ("chroot", 1),
    ("chrt", 1),
    ("command", 0),
    ("coproc", 0),
    ("doas", 0),
    ("env", 0),
    ("exec", 0),
    ("flock", 1),
    ("ionice", 0),
    ("nice", 0),
    ("noglob", 0),
    ("nohup", 0),
    ("parallel", 0),
    ("setsid", 0),
    ("stdbuf", 0),
    ("strace", 0),
    ("sudo", 0),
    ("taskset", 1),
    ("time", 0),
    ("timeout", 1),
    ("unbuffer", 0),
    ("xargs", 0),
];

/// The texts that the patterns of a rule are matched against. Each has its words unquoted and joined by single
/// spaces, with [`UNKNOWN`] for whatever cannot be told.
#[derive(Debug, Default, PartialEq)]
pub struct ShellCommands {
    /// Every command as it is written, also those in substitutions and in the script of `sh -c`.
    pub written: Vec<String>,
    /// What those commands amount to: `git push` for `sudo /bin/git -C repo push`.
    pub implied: Vec<String>,
}

impl ShellCommands {
    /// A line that might run anything.
    pub fn unknown() -> Self {
        Self {
            written: vec![UNKNOWN.into()],
            implied: Vec::new(),
        }
    }

    pub fn of(line: &str) -> Self {
        let mut reader = LineReader::default();
        reader.pending.push_back(Pending::Line(line.into()));
        while let Some(next) = reader.pending.pop_front() {
            match next {
                Pending::Line(line) => reader.read_line(&line),
                Pending::Command(words) => reader.read_command(&words),
            }
            let texts = reader.found.written.len() + reader.found.implied.len();
            if texts > MOST_TEXTS || reader.bytes_read > MOST_BYTES {
                return Self::unknown();
            }
        }
        reader.found
    }
}

enum Pending {
    Line(String),
    Command(Vec<String>),
}

/// Works through a line, and through the lines and commands that its commands run in turn.
#[derive(Default)]
struct LineReader {
    found: ShellCommands,
    pending: VecDeque<Pending>,
    bytes_read: usize,
}

impl LineReader {
    fn read_line(&mut self, line: &str) {
        self.bytes_read += line.len();
        let is_readable = line.len() <= LONGEST_LINE && !line.contains(UNKNOWN);
        let commands = is_readable.then(|| syntax::simple_commands(line));
        let Some(commands) = commands.flatten() else {
            return self.runs_anything();
        };
        for command in commands {
            let whole = [command.assignments, command.words.clone()].concat();
            self.found.written.push(whole.join(" "));
            self.runs_command(command.words);
        }
    }

    fn read_command(&mut self, words: &[String]) {
        let Some((path, arguments)) = words.split_first() else {
            return;
        };
        // The shell chooses such a program by the files that exist.
        if path != "[" && path.contains(['*', '?', '[']) {
            return self.runs_anything();
        }
        if possible_starts(arguments, 1).len() > MOST_LEADING_OPTIONS {
            return self.runs_anything();
        }
        let program = path.rsplit('/').next().unwrap_or(path);
        self.implies(path, arguments);
        self.implies(program, arguments);
        // Options may stand before a subcommand, and only the program knows which of them take a value.
        for start in possible_starts(arguments, 0) {
            if !arguments[start].contains(UNKNOWN) || !follows_an_option(arguments, start) {
                self.implies(program, &arguments[start..]);
            }
        }

        if SHELLS.contains(&program) {
            self.read_shell_arguments(arguments);
        } else if EVALUATORS.contains(&program) {
            self.runs_line(&arguments.join(" "));
            for start in possible_starts(arguments, 0) {
                if start > 0 {
                    self.runs_line(&arguments[start..].join(" "));
                }
            }
        } else if program == "find" {
            self.read_find_arguments(arguments);
        } else if program == "trap" || program == "alias" {
            self.read_deferred_lines(program, arguments);
        } else if (program == "source" || program == ".") && !names_a_script(arguments.first()) {
            self.runs_anything();
        }
        if LINE_TAKERS.contains(&program) {
            self.read_option_with_line(arguments, 'c', "--command");
        }
        if let Some((_, operands)) = LAUNCHERS.iter().find(|(name, _)| *name == program) {
            self.read_launcher_arguments(program, arguments, *operands);
        }
    }

    fn read_shell_arguments(&mut self, arguments: &[String]) {
        let takes_a_value = |word: &str| {
            has_short_flag(word, 'o')
                || ["+o", "-O", "+O", "--rcfile", "--init-file"].contains(&word)
        };
        let is_operand = |position: &usize| {
            let is_value = *position > 0 && takes_a_value(&arguments[position - 1]);
            !is_option(&arguments[*position]) && !is_value
        };
        let first_operand = (0..arguments.len()).find(is_operand);
        let (options, operands) = arguments.split_at(first_operand.unwrap_or(arguments.len()));
        let has_flag = |letter| options.iter().any(|word| has_short_flag(word, letter));
        let only_informs = matches!(arguments, [only] if only == "--version" || only == "--help");
        match operands.first() {
            Some(line) if has_flag('c') => self.runs_line(line),
            script if names_a_script(script) && !has_flag('s') => {}
            _ if only_informs => {}
            // It runs whatever is piped or typed into it.
            _ => self.runs_anything(),
        }
    }

    fn read_find_arguments(&mut self, arguments: &[String]) {
        let is_action = |word: &String| ["-exec", "-execdir", "-ok", "-okdir"].contains(&&**word);
        for action in arguments.split(is_action).skip(1) {
            let words = action
                .iter()
                .take_while(|word| *word != ";" && *word != "+");
            self.runs_command(words.map(|word| with_unknown_names(word)).collect());
        }
    }

    /// Reads the lines that `trap` and `alias` keep for later.
    fn read_deferred_lines(&mut self, program: &str, arguments: &[String]) {
        for argument in arguments {
            match argument.split_once('=') {
                Some((_, line)) if program == "alias" => self.runs_line(&format!("{line} \"$@\"")),
                _ => self.runs_line(argument),
            }
        }
    }

    fn read_option_with_line(&mut self, arguments: &[String], short: char, long: &str) {
        for (position, word) in arguments.iter().enumerate() {
            let attached = word.strip_prefix(long).and_then(|it| it.strip_prefix('='));
            if let Some(line) = attached {
                self.runs_line(line);
            } else if word == long || has_short_flag(word, short) {
                self.runs_line(arguments.get(position + 1).map_or("", String::as_str));
            }
        }
    }

    fn read_launcher_arguments(&mut self, program: &str, arguments: &[String], operands: usize) {
        let only_looks_up = program == "command"
            && arguments
                .first()
                .is_some_and(|first| first == "-v" || first == "-V");
        if only_looks_up {
            return;
        }
        let mut options = arguments.iter().take_while(|word| word.starts_with('-'));
        // With `-S`, env splits and expands its text by rules of its own.
        if program == "env" && options.any(|it| it.contains('S') || it.starts_with("--s")) {
            return self.runs_anything();
        }
        for start in possible_starts(arguments, operands) {
            let mut words = arguments[start..].to_vec();
            if program == "xargs" || program == "parallel" {
                words = words.iter().map(|word| with_unknown_names(word)).collect();
                words.push(UNKNOWN.into());
            }
            self.runs_command(words);
        }
    }

    fn implies(&mut self, program: &str, arguments: &[String]) {
        let mut text = program.to_owned();
        for argument in arguments {
            text.push(' ');
            text += argument;
        }
        self.bytes_read += text.len();
        // An expansion may come to no word at all, and then the space before it goes too.
        let without_expansions = text.replace(" \0", "");
        for text in [text, without_expansions] {
            if !self.found.implied.contains(&text) {
                self.found.implied.push(text);
            }
        }
    }

    fn runs_line(&mut self, line: &str) {
        self.pending.push_back(Pending::Line(line.into()));
    }

    fn runs_command(&mut self, words: Vec<String>) {
        self.pending.push_back(Pending::Command(words));
    }

    fn runs_anything(&mut self) {
        self.found.written.push(UNKNOWN.into());
    }
}

/// The positions at which a command may start among `arguments`, after options, assignments and so many `operands`.
/// There can be several, because a word that follows an option may be that option's value.
fn possible_starts(arguments: &[String], mut operands: usize) -> Vec<usize> {
    let mut starts = Vec::new();
    let mut is_past_operands = operands == 0;
    for (position, word) in arguments.iter().enumerate() {
        if is_option(word) || is_assignment(word) {
            continue;
        }
        if is_past_operands {
            starts.push(position);
        }
        is_past_operands = true;
        if !follows_an_option(arguments, position) {
            let Some(left) = operands.checked_sub(1) else {
                break;
            };
            operands = left;
        }
    }
    starts
}

fn is_option(word: &str) -> bool {
    word.starts_with(['-', '+'])
}

fn follows_an_option(arguments: &[String], position: usize) -> bool {
    let before = position.checked_sub(1).map(|before| &arguments[before]);
    before.is_some_and(|word| is_option(word) && word != "--" && !word.contains('='))
}

fn is_assignment(word: &str) -> bool {
    let is_in_name = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    word.split_once('=')
        .is_some_and(|(name, _)| name.chars().all(is_in_name))
}

/// True for `-c` and for `-lc`, if `letter` is `c`.
fn has_short_flag(word: &str, letter: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(letter)
}

/// False for a pipe, and for anything that might be one.
fn names_a_script(path: Option<&String>) -> bool {
    path.is_some_and(|path| {
        !path.starts_with("/dev/") && !path.starts_with("/proc/") && !path.ends_with(UNKNOWN)
    })
}

/// `find` and `xargs` put a name in the place of each `{}`.
fn with_unknown_names(word: &str) -> String {
    word.replace("{}", &UNKNOWN.to_string())
}
