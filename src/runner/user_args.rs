//! The arguments that `runners.NAME.args` adds to a built-in runner: reading them, and refusing
//! those with which a task could not be followed or could not report.

use super::TOOL_SERVER;

/// Each of these turns hooks off, takes the agent out of its pane, or turns our options into a prompt.
const REFUSED_FOR_CLAUDE: [&str; 10] = [
    "--bare",
    "--safe-mode",
    "--bg",
    "--background",
    "--cloud",
    "--desktop",
    "--environment",
    "--teleport",
    "--tmux",
    "--",
];
const REFUSED_FOR_CODEX: [&str; 3] = ["--remote", "--cloud", "--"];
/// The option that overrides one key of Codex's configuration.
pub(super) const CODEX_CONFIG: [&str; 2] = ["-c", "--config"];

/// A user's arguments, from which options can be picked in any of their spellings: `--name value`,
/// `--name=value` and `-nvalue`.
#[derive(Clone, PartialEq)]
pub(super) struct UserArgs(Vec<String>);

impl UserArgs {
    pub fn new(args: &[String]) -> Self {
        Self(args.to_vec())
    }

    /// The first of `names` that is given, with or without a value.
    pub fn find<'a>(&self, names: &[&'a str]) -> Option<&'a str> {
        let is_given = |name: &&str| {
            let mut args = self.0.iter();
            args.any(|arg| arg == name || attached_value(arg, name).is_some())
        };
        names.iter().copied().find(is_given)
    }

    pub fn values(&self, names: &[&str]) -> Vec<String> {
        self.clone().take(names)
    }

    /// Removes the options with these names, and returns their values.
    pub fn take(&mut self, names: &[&str]) -> Vec<String> {
        self.take_if(names, |_| true)
    }

    /// Like [`Self::take`], for the options whose value is `wanted`.
    pub fn take_if(&mut self, names: &[&str], wanted: impl Fn(&str) -> bool) -> Vec<String> {
        let mut taken = Vec::new();
        let mut args = std::mem::take(&mut self.0).into_iter().peekable();
        while let Some(arg) = args.next() {
            let attached = names.iter().find_map(|name| attached_value(&arg, name));
            if names.contains(&arg.as_str())
                && let Some(value) = args.next_if(|value| wanted(value))
            {
                taken.push(value);
            } else if let Some(value) = attached
                && wanted(value)
            {
                taken.push(value.to_owned());
            } else {
                self.0.push(arg);
            }
        }
        taken
    }

    /// Removes options that take no value.
    pub fn remove_flags(&mut self, names: &[&str]) {
        self.0.retain(|arg| !names.contains(&arg.as_str()));
    }

    pub fn into_vec(self) -> Vec<String> {
        self.0
    }

    /// The items of an option that takes a list, up to the next option and split at commas and spaces.
    fn list_items(&self, names: &[&str]) -> Vec<&str> {
        let mut items = Vec::new();
        let mut is_in_list = false;
        for arg in &self.0 {
            if let Some(list) = names.iter().find_map(|name| attached_value(arg, name)) {
                items.extend(list.split([',', ' ']));
            } else if arg.starts_with('-') {
                is_in_list = names.contains(&arg.as_str());
            } else if is_in_list {
                items.extend(arg.split([',', ' ']));
            }
        }
        items
    }
}

fn attached_value<'a>(arg: &'a str, name: &str) -> Option<&'a str> {
    let rest = arg.strip_prefix(name)?;
    let is_short = !name.starts_with("--");
    match rest.strip_prefix('=') {
        Some(value) => Some(value),
        None if is_short && !rest.is_empty() => Some(rest),
        None => None,
    }
}

/// The key of Codex's `key=value`, without quotes or spaces.
pub(super) fn config_key(setting: &str) -> String {
    let key = setting.split('=').next().unwrap_or_default();
    key.replace(['"', '\'', ' '], "")
}

pub(super) fn conflict_in_claude(args: &UserArgs) -> Option<String> {
    if let Some(flag) = args.find(&REFUSED_FOR_CLAUDE) {
        return Some(flag.to_owned());
    }
    for tool in args.list_items(&["--disallowedTools", "--disallowed-tools"]) {
        if covers_report_tool(tool) {
            return Some(format!("--disallowedTools {tool}"));
        }
    }
    for settings in args.values(&["--settings"]) {
        let settings: serde_json::Value = serde_json::from_str(&settings).unwrap_or_default();
        if settings["disableAllHooks"] == true {
            return Some("--settings with disableAllHooks".into());
        }
    }
    None
}

fn covers_report_tool(rule: &str) -> bool {
    let server = format!("mcp__{TOOL_SERVER}");
    let tool = format!("{server}__subagent_report");
    match rule.strip_suffix('*') {
        Some(prefix) => tool.starts_with(prefix),
        None => rule == server || rule == tool,
    }
}

pub(super) fn conflict_in_codex(args: &UserArgs) -> Option<String> {
    if let Some(flag) = args.find(&REFUSED_FOR_CODEX) {
        return Some(flag.to_owned());
    }
    let is_hooks_feature = |name: &str| matches!(name, "hooks" | "codex_hooks");
    for feature in args.values(&["--disable"]) {
        if is_hooks_feature(&feature) {
            return Some(format!("--disable {feature}"));
        }
    }
    for setting in args.values(&CODEX_CONFIG) {
        let key = config_key(&setting);
        let path: Vec<_> = key.split('.').collect();
        let is_conflict = match path[..] {
            ["hooks", ..] | ["mcp_servers", TOOL_SERVER, ..] => true,
            ["features", feature] => is_hooks_feature(feature) && !setting.ends_with("true"),
            _ => false,
        };
        if is_conflict {
            return Some(format!("-c {key}"));
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        line.split(' ').map(str::to_owned).collect()
    }

    #[test]
    fn an_option_is_taken_in_every_spelling_and_the_rest_stays() {
        let mut args = UserArgs::new(&words(
            "-s a --search -sb -s=c --sandbox=d --sandbox-x e -s",
        ));
        assert_eq!(args.take(&["-s", "--sandbox"]), ["a", "b", "c", "d"]);
        assert_eq!(args.into_vec(), words("--search --sandbox-x e -s"));
    }

    #[test]
    fn only_what_displaces_our_hooks_or_tools_is_a_conflict() {
        let claude = |line| conflict_in_claude(&UserArgs::new(&words(line)));
        assert_eq!(claude("--verbose --bare").unwrap(), "--bare");
        assert!(claude("--disallowedTools WebFetch Bash,mcp__*").is_some());
        assert!(claude(r#"--settings={"disableAllHooks":true}"#).is_some());
        assert_eq!(
            claude("--disallowedTools mcp__db --allowedTools mcp__*"),
            None
        );

        let codex = |line| conflict_in_codex(&UserArgs::new(&words(line)));
        assert_eq!(codex("--config=hooks.Stop=[]").unwrap(), "-c hooks.Stop");
        assert!(codex("-c mcp_servers.subagents.enabled=false").is_some());
        assert!(codex("--disable hooks").is_some());
        assert!(codex("-cfeatures.hooks=false").is_some());
        assert_eq!(
            codex("-c features.hooks=true -c mcp_servers.db.command=x"),
            None
        );
    }
}
