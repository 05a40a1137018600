//! The command lines that the stand-in understands.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// After each name: `<word>` is required, `[word]` is optional and `...` takes the rest as text. An option
/// with `=` takes a value (`=a|b` from a list, `=#` an integer, `=%` a fraction); `!` makes it required.
const USAGES: &[(&str, &str)] = &[
    ("server stop", ""),
    ("server live-handoff", ""),
    (
        "workspace create",
        "--cwd= --label= --env= --focus --no-focus",
    ),
    ("workspace focus", "<workspace>"),
    (
        "tab create",
        "--workspace= --cwd= --label= --env= --focus --no-focus",
    ),
    ("tab get", "<tab>"),
    ("tab list", "--workspace="),
    ("tab focus", "<tab>"),
    ("tab rename", "<tab> <label> ..."),
    ("tab close", "<tab>"),
    ("pane list", "--workspace="),
    ("pane get", "<pane>"),
    ("pane current", "--pane= --current"),
    ("pane process-info", "--pane= --current"),
    ("pane layout", "--pane= --current"),
    (
        "pane split",
        "[pane] --pane= --current !--direction=right|down --ratio=% --cwd= --env= --focus --no-focus",
    ),
    (
        "pane move",
        "<pane> --tab= --split=right|down --target-pane= --ratio=% --new-tab --workspace= --label= \
         --focus --no-focus",
    ),
    (
        "pane resize",
        "--pane= --current !--direction=left|right|up|down --amount=%",
    ),
    ("pane zoom", "[pane] --pane= --current --toggle --on --off"),
    ("pane rename", "<pane> <label> ..."),
    ("pane run", "<pane> <command> ..."),
    ("pane send-text", "<pane> <text> ..."),
    ("pane send-keys", "<pane> <key> ..."),
    (
        "pane read",
        "<pane> --source=visible|recent|recent-unwrapped --lines=# --format=text",
    ),
    ("pane close", "<pane>"),
    (
        "pane report-agent",
        "<pane> !--source= !--agent= !--state=idle|working|blocked|unknown --message= --seq=#",
    ),
    ("pane release-agent", "<pane> !--source= !--agent= --seq=#"),
    (
        "pane report-metadata",
        "<pane> !--source= --title= --clear-title --display-agent= --clear-display-agent --token= \
         --clear-token= --seq=#",
    ),
    ("agent get", "<target>"),
    ("agent list", ""),
    (
        "agent wait",
        "<target> --until=idle|working|blocked|done|unknown --timeout=#",
    ),
    ("agent focus", "<target>"),
    ("agent rename", "<target> <name>"),
    (
        "notification show",
        "<title> --body= --sound=none|done|request",
    ),
];

/// A command line that fits its usage.
#[derive(Default, Serialize, Deserialize)]
pub struct Command {
    pub name: String,
    pub words: Vec<String>,
    options: Vec<(String, String)>,
    /// The client's `HERDR_PANE_ID`.
    pub caller: Option<String>,
}

impl Command {
    pub fn parse(args: &[String], caller: Option<String>) -> Result<Self, String> {
        let name = args[..args.len().min(2)].join(" ");
        let Some((_, usage)) = USAGES.iter().find(|(known, _)| *known == name) else {
            return Err(format!(
                "the Herdr stand-in does not know the command `{name}`"
            ));
        };
        let mut command = Self {
            name,
            caller,
            ..Self::default()
        };
        let mut args = args[2..].iter().peekable();
        for part in usage.split(' ') {
            match part.chars().next() {
                Some('<') => command
                    .words
                    .push(args.next().ok_or(format!("missing {part}"))?.clone()),
                Some('[') => command
                    .words
                    .extend(args.next_if(|arg| !arg.starts_with("--")).cloned()),
                Some('.') => command.words.extend(args.by_ref().cloned()),
                _ => {}
            }
        }
        while let Some(option) = args.next() {
            let value = option_value(usage, option, &mut args)?;
            command.options.push((option.clone(), value));
        }
        command.check_required_options(usage)?;
        Ok(command)
    }

    fn check_required_options(&self, usage: &str) -> Result<(), String> {
        let mut required = usage
            .split(' ')
            .filter_map(|part| part.strip_prefix('!')?.split('=').next());
        if let Some(option) = required.find(|option| !self.has(option)) {
            return Err(format!("missing required {option}"));
        }
        let strays: &[&str] = match (self.name.as_str(), self.has("--new-tab")) {
            ("pane move", true) => &["--tab", "--split", "--target-pane", "--ratio"],
            ("pane move", false) if self.has("--tab") && self.has("--split") => {
                &["--workspace", "--label"]
            }
            ("pane move", false) => {
                return Err("pane move needs --tab and --split, or --new-tab".into());
            }
            _ => &[],
        };
        match strays.iter().find(|option| self.has(option)) {
            Some(option) => Err(format!("{option} does not fit this destination")),
            None => Ok(()),
        }
    }

    pub fn values(&self, option: &'static str) -> impl Iterator<Item = &str> {
        self.options
            .iter()
            .filter(move |(name, _)| name == option)
            .map(|(_, value)| value.as_str())
    }

    pub fn value(&self, option: &'static str) -> Option<&str> {
        self.values(option).last()
    }

    pub fn required(&self, option: &'static str) -> &str {
        self.value(option)
            .expect("parsing checked the required options")
    }

    pub fn number<T: FromStr>(&self, option: &'static str) -> Option<T> {
        self.value(option)?.parse().ok()
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|(name, _)| name == option)
    }

    /// The id that most commands take first.
    pub fn target(&self) -> &str {
        &self.words[0]
    }

    /// Everything after the target.
    pub fn text(&self) -> String {
        self.words[1..].join(" ")
    }
}

fn option_value<'a>(
    usage: &str,
    option: &str,
    args: &mut impl Iterator<Item = &'a String>,
) -> Result<String, String> {
    let declared = usage
        .split(' ')
        .map(|part| part.trim_start_matches('!'))
        .find(|part| part.starts_with("--") && part.split('=').next() == Some(option))
        .ok_or(format!(
            "unknown option: {option} (or one that the Herdr stand-in lacks)"
        ))?;
    let Some((_, kind)) = declared.split_once('=') else {
        return Ok(String::new());
    };
    let value = args.next().ok_or(format!("missing value for {option}"))?;
    let valid = match kind {
        "" => !matches!(option, "--env" | "--token") || value.find('=').is_some_and(|at| at > 0),
        "#" => value.parse::<u64>().is_ok(),
        "%" => value.parse::<f32>().is_ok_and(f32::is_finite),
        choices => choices.split('|').any(|choice| choice == value),
    };
    match kind {
        _ if valid => Ok(value.clone()),
        "right|down" => Err(format!("invalid split direction: {value}")),
        _ => Err(format!("invalid value for {option}: {value}")),
    }
}
