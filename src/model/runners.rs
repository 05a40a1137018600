//! The table of built-in runners: all that is known of each one without starting it.
//!
//! The settings, `doctor`, `schedule` and the filter on a child's environment read this table, and
//! name no runner themselves. How a runner is started and read is in its own file under `runner/`.

pub mod state;

use self::state::RunnerState;
use super::spec::{RunnerSpec, Thinking};

/// What a task may ask of its runner.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Feature {
    Model,
    Thinking(Thinking),
    Tools,
    Skills,
    Extensions,
    Steering,
    Continuing,
    /// Its conversation is all in our records, so it can go on on another machine.
    MovingConversation,
    Forking,
    /// It asks the wrapper before each tool call, and tells of the call's end.
    ToolRules,
    /// It records its tokens as it works, and asks the wrapper before each request to its model.
    LiveTokens,
    /// It records their cost too.
    LiveCost,
}

/// One row of the table.
pub struct BuiltInRunner {
    /// What a task calls it, which is also the name of its program.
    pub name: &'static str,
    /// The npm package that installs the program.
    pub package: &'static str,
    /// The version that the tests run.
    pub tested_version: &'static str,
    /// Older versions cannot complete a task, and are refused.
    pub oldest_version: &'static str,
    /// `None` if the program has no command that tells.
    pub login: Option<LoginCheck>,
    /// The agent sets these for its own shell calls. A child that inherited them would take itself
    /// for that agent, so they are dropped.
    pub own_variables: &'static [&'static str],
    /// What it can do, apart from thinking.
    pub features: &'static [Feature],
    /// It accepts this thinking level and all above it. `None` if it accepts no level.
    pub lowest_thinking: Option<Thinking>,
    /// Whether the settings may add to its arguments.
    pub takes_args: bool,
    /// Whether a custom runner of the same name takes its place. Users may have defined one before this was built in.
    pub can_be_replaced: bool,
    /// What a sandbox must let it write, and what it loads from a project.
    pub state: &'static RunnerState,
    /// Makes the runner as a task records it, from the arguments that the settings add.
    pub spec: fn(Vec<String>) -> RunnerSpec,
}

/// How to learn whether an agent is logged in, without a request to a model.
pub struct LoginCheck {
    /// With these arguments, the program succeeds if it is logged in.
    pub args: &'static [&'static str],
    /// What its output then starts with.
    pub reply_prefix: &'static str,
    /// What a user who is not logged in should do.
    pub fix: &'static str,
}

/// Every built-in runner, in the order in which they are shown.
pub const BUILT_IN: &[&BuiltInRunner] = &[&PI, &CLAUDE, &CODEX, &COPILOT, &OPENCODE, &GEMINI];

/// The runner of a task that names none.
pub const DEFAULT: &BuiltInRunner = &PI;

pub const PI: BuiltInRunner = BuiltInRunner {
    name: "pi",
    package: "@earendil-works/pi-coding-agent",
    tested_version: "1.10.0",
    oldest_version: "0.85.1",
    login: Some(LoginCheck {
        // It lists only the models that it has credentials for, under this heading.
        args: &["--offline", "--list-models"],
        reply_prefix: "provider",
        fix: "start `pi` and type `/login`, or export your provider's API key",
    }),
    own_variables: &[
        "PI_SESSION_ID",
        "PI_SESSION_FILE",
        "PI_PROVIDER",
        "PI_MODEL",
        "PI_REASONING_LEVEL",
    ],
    features: &[
        Feature::Model,
        Feature::Tools,
        Feature::Skills,
        Feature::Extensions,
        Feature::Steering,
        Feature::Continuing,
        Feature::MovingConversation,
        Feature::Forking,
        Feature::ToolRules,
        Feature::LiveTokens,
        Feature::LiveCost,
    ],
    lowest_thinking: Some(Thinking::Off),
    takes_args: false,
    can_be_replaced: false,
    state: &state::PI,
    spec: |_| RunnerSpec::Pi,
};

pub const CLAUDE: BuiltInRunner = BuiltInRunner {
    name: "claude",
    package: "@anthropic-ai/claude-code",
    tested_version: "2.1.358",
    // The first whose hooks take `args`.
    oldest_version: "2.1.139",
    login: Some(LoginCheck {
        args: &["auth", "status"],
        reply_prefix: "",
        fix: "run `claude auth login`",
    }),
    own_variables: &[
        "CLAUDECODE",
        "CLAUDE_PID",
        "CLAUDE_EFFORT",
        "CLAUDE_PROJECT_DIR",
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_SESSION_ID",
        "CLAUDE_CODE_SESSION_ATTENDED",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
    ],
    features: &[
        Feature::Model,
        Feature::Tools,
        Feature::Steering,
        Feature::Continuing,
        Feature::MovingConversation,
        Feature::ToolRules,
        Feature::LiveTokens,
    ],
    lowest_thinking: Some(Thinking::Low),
    takes_args: true,
    can_be_replaced: false,
    state: &state::CLAUDE,
    spec: |args| RunnerSpec::Claude { args },
};

pub const CODEX: BuiltInRunner = BuiltInRunner {
    name: "codex",
    package: "@openai/codex",
    tested_version: "0.177.3",
    // The first that has `--no-daemon`.
    oldest_version: "0.156.0",
    login: Some(LoginCheck {
        args: &["login", "status"],
        reply_prefix: "",
        fix: "run `codex login`, unless its config.toml names a provider with a key of its own",
    }),
    own_variables: &[
        "CODEX_THREAD_ID",
        "CODEX_SESSION_ID",
        "CODEX_TOOL_CALL_ID",
        "CODEX_CI",
    ],
    features: &[
        Feature::Model,
        Feature::Steering,
        Feature::Continuing,
        Feature::ToolRules,
        Feature::LiveTokens,
    ],
    lowest_thinking: Some(Thinking::Low),
    takes_args: true,
    can_be_replaced: false,
    state: &state::CODEX,
    spec: |args| RunnerSpec::Codex { args },
};

pub const COPILOT: BuiltInRunner = BuiltInRunner {
    name: "copilot",
    package: "@github/copilot",
    tested_version: "1.0.102",
    oldest_version: "1.0.0",
    login: None,
    own_variables: &[
        "COPILOT_CLI",
        "COPILOT_CLI_BINARY_VERSION",
        "COPILOT_CLI_RESOLVED_DIST_DIR",
        "COPILOT_AGENT_SESSION_ID",
        "COPILOT_LOADER_PID",
        "COPILOT_RUN_APP",
    ],
    features: &[
        Feature::Model,
        Feature::Steering,
        Feature::Continuing,
        Feature::ToolRules,
        Feature::LiveTokens,
    ],
    lowest_thinking: Some(Thinking::Off),
    takes_args: true,
    can_be_replaced: true,
    state: &state::COPILOT,
    spec: |args| RunnerSpec::Copilot { args },
};

pub const OPENCODE: BuiltInRunner = BuiltInRunner {
    name: "opencode",
    package: "opencode-ai",
    tested_version: "1.19.5",
    oldest_version: "1.0.0",
    login: None,
    own_variables: &["OPENCODE", "OPENCODE_PID"],
    features: &[
        Feature::Model,
        Feature::Steering,
        Feature::Continuing,
        Feature::ToolRules,
        Feature::LiveTokens,
        Feature::LiveCost,
    ],
    lowest_thinking: Some(Thinking::Off),
    takes_args: true,
    can_be_replaced: true,
    state: &state::OPENCODE,
    spec: |args| RunnerSpec::Opencode { args },
};

pub const GEMINI: BuiltInRunner = BuiltInRunner {
    name: "gemini",
    package: "@google/gemini-cli",
    tested_version: "0.72.0",
    // The first whose hooks are on by default.
    oldest_version: "0.26.0",
    login: None,
    own_variables: &[
        "GEMINI_CLI",
        "GEMINI_CLI_IN_SHELL",
        "GEMINI_CLI_NESTED_SESSION",
    ],
    features: &[
        Feature::Model,
        Feature::Steering,
        Feature::Continuing,
        Feature::MovingConversation,
        Feature::ToolRules,
        Feature::LiveTokens,
    ],
    lowest_thinking: None,
    takes_args: true,
    can_be_replaced: true,
    state: &state::GEMINI,
    spec: |args| RunnerSpec::Gemini { args },
};

impl BuiltInRunner {
    pub fn named(name: &str) -> Option<&'static Self> {
        BUILT_IN.iter().copied().find(|runner| runner.name == name)
    }

    pub fn supports(&self, feature: Feature) -> bool {
        match feature {
            Feature::Thinking(level) => self.lowest_thinking.is_some_and(|lowest| level >= lowest),
            other => self.features.contains(&other),
        }
    }

    /// The shell line that installs the program.
    pub fn install_command(&self) -> String {
        format!("npm install -g {}", self.package)
    }
}

/// True if some built-in agent sets the variable `name` for its own shell calls.
pub fn is_agents_own_variable(name: &str) -> bool {
    BUILT_IN
        .iter()
        .any(|runner| runner.own_variables.contains(&name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tested_versions_are_the_pinned_ones() {
        let manifest: serde_json::Value =
            serde_json::from_str(include_str!("../../package.json")).unwrap();
        for runner in BUILT_IN {
            let pinned = &manifest["devDependencies"][runner.package];
            assert_eq!(pinned, runner.tested_version, "{}", runner.name);
        }
    }

    #[test]
    fn the_manuals_table_is_this_one() {
        let mut table = String::from(
            "| `runner` | npm package | Tested with | Refused below | `thinking` | `tools`, `excludeTools` \
            | `skills`, `extensions`, `context: fork` | `maxCost` |\n|---|---|---|---|---|---|---|---|\n",
        );
        for runner in BUILT_IN {
            let thinking = match runner.lowest_thinking {
                None => "no".into(),
                Some(Thinking::Off) => "all levels".into(),
                Some(lowest) => format!("`{lowest}` and up"),
            };
            let cells = [
                format!("`{}`", runner.name),
                format!("`{}`", runner.package),
                runner.tested_version.into(),
                runner.oldest_version.into(),
                thinking,
                cell(runner, &[Feature::Tools]),
                cell(
                    runner,
                    &[Feature::Skills, Feature::Extensions, Feature::Forking],
                ),
                cell(runner, &[Feature::LiveCost]),
            ];
            table += &format!("| {} |\n", cells.join(" | "));
        }
        let manual = include_str!("../../docs/runners.md");
        assert!(
            manual.contains(&format!("{table}\n")),
            "docs/runners.md must have:\n{table}"
        );
    }

    #[test]
    fn each_runner_has_what_the_manual_says_of_all() {
        let common = [
            Feature::Model,
            Feature::Steering,
            Feature::Continuing,
            Feature::ToolRules,
            Feature::LiveTokens,
        ];
        for runner in BUILT_IN {
            assert_eq!(cell(runner, &common), "yes", "{}", runner.name);
        }
    }

    /// What the manual says of `features`, which share a column.
    fn cell(runner: &BuiltInRunner, features: &[Feature]) -> String {
        let supported = features.iter().filter(|it| runner.supports(**it));
        match supported.count() {
            0 => "no".into(),
            count if count == features.len() => "yes".into(),
            _ => "some".into(),
        }
    }

    #[test]
    fn each_row_makes_the_runner_of_its_name() {
        for runner in BUILT_IN {
            let plain = (runner.spec)(Vec::new());
            let with_args = (runner.spec)(vec!["--verbose".into()]);
            assert_eq!(plain.name(), runner.name);
            assert_eq!(with_args != plain, runner.takes_args, "{}", runner.name);
        }
    }

    #[test]
    fn thinking_is_supported_from_the_lowest_level_up() {
        assert!(PI.supports(Feature::Thinking(Thinking::Off)));
        assert!(!CLAUDE.supports(Feature::Thinking(Thinking::Minimal)));
        assert!(CLAUDE.supports(Feature::Thinking(Thinking::Low)));
        assert!(CODEX.supports(Feature::Thinking(Thinking::Max)));
    }

    #[test]
    fn an_agents_session_is_dropped_and_its_login_is_not() {
        assert!(is_agents_own_variable("CODEX_THREAD_ID"));
        assert!(!is_agents_own_variable("CLAUDE_CODE_OAUTH_TOKEN"));
    }
}
