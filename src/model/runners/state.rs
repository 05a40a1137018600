//! Where an agent's program keeps its settings and its state, which a sandbox has to know.

/// What one program writes while it works, and what it would load from a project.
pub struct RunnerState {
    pub folders: &'static [StateFolder],
    /// Files that it rewrites as it works, and that also hold settings. A confined agent gets a copy.
    pub copied_files: &'static [StatePath],
    /// Its folders in the temporary folder that only make it start faster. A confined agent gets a copy.
    pub temp_caches: &'static [&'static str],
    /// Whether it writes the attempt's `session.jsonl` itself.
    pub writes_session: bool,
    /// The names in a project from which it loads settings or code. A folder's name ends in a slash.
    pub project_settings: &'static [&'static str],
}

/// A folder of the program's own. A confined agent can change only the entries that are named here.
pub struct StateFolder {
    pub path: StatePath,
    /// The folders whose content must outlast the attempt, such as its conversations.
    pub kept: &'static [&'static str],
    /// The entries that nobody needs afterwards. A `*` may end a name.
    pub scratch: &'static [&'static str],
    /// The files that it replaces as it starts, and that also hold settings. A confined agent gets a copy.
    pub copied: &'static [&'static str],
    /// The file with its logins. It can be written only while it has one that must be refreshed.
    pub login: Option<&'static str>,
}

/// A place that an environment variable can move.
pub struct StatePath {
    pub variable: &'static str,
    /// The path from the folder that the variable names.
    pub below_variable: &'static str,
    /// The path from the home folder, while the variable is unset.
    pub below_home: &'static str,
}

pub const PI: RunnerState = RunnerState {
    folders: &[StateFolder {
        path: StatePath {
            variable: "PI_CODING_AGENT_DIR",
            below_variable: "",
            below_home: ".pi/agent",
        },
        kept: &[],
        // It takes a lock even to read one of its files.
        scratch: &[
            "auth.json.lock",
            "settings.json.lock",
            "trust.json.lock",
            "models-store.json.lock",
        ],
        copied: &[],
        login: Some("auth.json"),
    }],
    copied_files: &[],
    temp_caches: &["jiti", "node-compile-cache"],
    writes_session: true,
    project_settings: &[".pi/"],
};

pub const CLAUDE: RunnerState = RunnerState {
    folders: &[StateFolder {
        path: StatePath {
            variable: "CLAUDE_CONFIG_DIR",
            below_variable: "",
            below_home: ".claude",
        },
        kept: &["projects"],
        scratch: &[
            ".claude.json.*",
            ".oauth_refresh.lock",
            "backups",
            "cache",
            "debug",
            "file-history",
            "history.jsonl*",
            "paste-cache",
            "plans",
            "session-env",
            "sessions",
            "shell-snapshots",
            "statsig",
            "tasks",
            "telemetry",
            "todos",
        ],
        copied: &[],
        login: Some(".credentials.json"),
    }],
    copied_files: &[StatePath {
        variable: "CLAUDE_CONFIG_DIR",
        below_variable: ".claude.json",
        below_home: ".claude.json",
    }],
    temp_caches: &[],
    writes_session: false,
    project_settings: &[".claude/", ".mcp.json"],
};

pub const CODEX: RunnerState = RunnerState {
    folders: &[StateFolder {
        path: StatePath {
            variable: "CODEX_HOME",
            below_variable: "",
            below_home: ".codex",
        },
        kept: &["sessions"],
        scratch: &[
            ".tmp",
            "history.jsonl",
            "installation_id",
            "log",
            "logs_*",
            "goals_*",
            "memories_*",
            "queue_*",
            "session_index.jsonl",
            "shell_snapshots",
            "state_*",
            "thread*",
            "tmp",
        ],
        copied: &[],
        login: Some("auth.json"),
    }],
    copied_files: &[],
    temp_caches: &[],
    writes_session: false,
    project_settings: &[".codex/"],
};

pub const COPILOT: RunnerState = RunnerState {
    folders: &[
        StateFolder {
            path: StatePath {
                variable: "COPILOT_HOME",
                below_variable: "",
                below_home: ".copilot",
            },
            kept: &["session-state"],
            scratch: &[
                "command-history-state.json",
                "config.json.*",
                "ide",
                "logs",
                "open-sessions-state.json",
                "session-store.db*",
            ],
            copied: &["config.json"],
            login: None,
        },
        // It unpacks itself here.
        StateFolder::read_only(StatePath {
            variable: "XDG_CACHE_HOME",
            below_variable: "copilot",
            below_home: ".cache/copilot",
        }),
    ],
    copied_files: &[],
    temp_caches: &[],
    writes_session: true,
    // These have no slash, since an empty folder to hold their name would leave a `.github` behind.
    project_settings: &[
        ".github/copilot",
        ".github/extensions",
        ".github/hooks",
        ".github/lsp.json",
        ".github/mcp.json",
    ],
};

pub const OPENCODE: RunnerState = RunnerState {
    folders: &[
        StateFolder {
            path: StatePath {
                variable: "XDG_DATA_HOME",
                below_variable: "opencode",
                below_home: ".local/share/opencode",
            },
            kept: &["confined"],
            scratch: &[
                "log",
                "opencode.db*",
                "repos",
                "snapshot",
                "storage",
                "tool-output",
            ],
            copied: &[],
            login: Some("auth.json"),
        },
        StateFolder {
            path: StatePath {
                variable: "XDG_STATE_HOME",
                below_variable: "opencode",
                below_home: ".local/state/opencode",
            },
            kept: &[],
            scratch: &["frecency.jsonl", "kv.json", "locks", "prompt-*"],
            copied: &[],
            login: None,
        },
        StateFolder::read_only(StatePath {
            variable: "XDG_CACHE_HOME",
            below_variable: "opencode",
            below_home: ".cache/opencode",
        }),
        StateFolder::read_only(StatePath {
            variable: "XDG_CONFIG_HOME",
            below_variable: "opencode",
            below_home: ".config/opencode",
        }),
    ],
    copied_files: &[],
    temp_caches: &[],
    writes_session: true,
    // The folder has no slash, since OpenCode would try to install packages in an empty one.
    project_settings: &[".opencode", "opencode.json", "opencode.jsonc"],
};

pub const GEMINI: RunnerState = RunnerState {
    folders: &[StateFolder {
        path: StatePath {
            variable: "GEMINI_CLI_HOME",
            below_variable: ".gemini",
            below_home: ".gemini",
        },
        // A confined one keeps its sessions in its stand-in for this folder.
        kept: &[],
        scratch: &[],
        copied: &[],
        login: Some("oauth_creds.json"),
    }],
    copied_files: &[],
    temp_caches: &[],
    writes_session: false,
    project_settings: &[".gemini/"],
};

impl StateFolder {
    /// A folder in which the program may add entries for one launch, and can change none.
    const fn read_only(path: StatePath) -> Self {
        Self {
            path,
            kept: &[],
            scratch: &[],
            copied: &[],
            login: None,
        }
    }

    /// Whether the entry `name` is one of [`Self::scratch`].
    pub fn is_scratch(&self, name: &str) -> bool {
        self.scratch
            .iter()
            .any(|pattern| match pattern.strip_suffix('*') {
                Some(start) => name.starts_with(start),
                None => name == *pattern,
            })
    }
}
