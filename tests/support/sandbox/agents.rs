//! The built-in runners other than Pi, pointed at the scripted model.

use crate::support::tmux::Tmux;
use crate::support::wait_until;
use std::os::unix::fs::symlink;

use serde_json::json;

use super::{Sandbox, binary, repository};

impl Sandbox {
    /// Says yes to the dialog in `pane`, and waits until the first task no longer needs attention. The agent follows
    /// the script `marker`, and its first call is the one that asks.
    pub fn allow_first_call(&self, tmux: &Tmux, pane: &str, marker: &str) {
        // A dialog ignores keys for its first moments.
        wait_until("the command to be allowed", || {
            tmux.keys(pane, &["Enter"]);
            self.model.requests(marker).len() == 2
        });
        wait_until("the attention to pass", || {
            self.status()["tasks"][0]["attention"].is_null()
        });
    }

    /// Each program logged in to the scripted model, and the project trusted by its user unless `trusted` is false.
    pub fn with_agents(trusted: bool) -> Self {
        let mut sandbox = Self::new();
        let url = sandbox.model.url();
        let project = sandbox.project.to_str().unwrap().to_owned();
        for (name, value) in [
            ("ANTHROPIC_BASE_URL", url.as_str()),
            ("ANTHROPIC_AUTH_TOKEN", "scripted"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            // It would try to fetch its makers' plugins from GitHub at each start.
            ("CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL", "1"),
            ("CLAUDE_CODE_MAX_RETRIES", "0"),
            ("DISABLE_AUTOUPDATER", "1"),
            ("SCRIPTED_KEY", "scripted"),
        ] {
            sandbox.set_env(name, value);
        }
        let projects = json!({ &project: { "hasTrustDialogAccepted": trusted } });
        sandbox.write_home(
            ".claude.json",
            json!({ "hasCompletedOnboarding": true, "projects": projects }).to_string(),
        );
        sandbox.write_home(
            ".claude/settings.json",
            r#"{"permissions": {"allow": ["Bash(echo *)"]}}"#,
        );
        let trust = if trusted {
            format!("[projects.\"{project}\"]\ntrust_level = \"trusted\"")
        } else {
            String::new()
        };
        // Codex makes and removes placeholders in each folder that its commands may write in, under a lock in
        // $TMPDIR. The tests share /tmp and not that lock, so one Codex could make another's command fail.
        let config = format!(
            "model = \"main\"\nmodel_provider = \"scripted\"\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n\
         [sandbox_workspace_write]\nexclude_slash_tmp = true\n\
         [features]\nplugins = false\n[model_providers.scripted]\nname = \"scripted\"\nbase_url = \"{url}/v1\"\n\
         env_key = \"SCRIPTED_KEY\"\nrequest_max_retries = 0\nstream_max_retries = 0\n{trust}\n"
        );
        sandbox.write_home(".codex/config.toml", config);
        sandbox.add_copilot(trusted);
        sandbox.add_opencode();
        sandbox.add_gemini(trusted);
        sandbox
    }

    fn add_copilot(&mut self, trusted: bool) {
        // It unpacks 200 MB at its first start, so all tests share that.
        let unpacked = binary().with_file_name("copilot-unpacked");
        self.add_program(
            "copilot",
            &[
                ("COPILOT_OFFLINE", "true"),
                ("COPILOT_AUTO_UPDATE", "false"),
                ("COPILOT_PKG_CACHE_HOME", unpacked.to_str().unwrap()),
                (
                    "COPILOT_PROVIDER_BASE_URL",
                    &format!("{}/v1", self.model.url()),
                ),
                ("COPILOT_PROVIDER_MAX_PROMPT_TOKENS", "2000000"),
                ("COPILOT_MODEL", "main"),
            ],
        );
        let folders: Vec<_> = trusted.then_some(&self.project).into_iter().collect();
        let state = json!({ "trustedFolders": folders, "appTipShown": true });
        self.write_home(".copilot/config.json", state.to_string());
        let approvals =
            json!({ "tool_approvals": [{ "kind": "commands", "commandIdentifiers": ["sleep"] }] });
        let permissions = json!({ "locations": { self.project.to_str().unwrap(): approvals } });
        self.write_home(".copilot/permissions-config.json", permissions.to_string());
        self.write_home(".copilot/settings.json", r#"{"banner": "never"}"#);
    }

    fn add_opencode(&mut self) {
        self.add_program(
            "opencode",
            &[
                ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
                ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
                ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
                ("OPENCODE_DISABLE_LSP_DOWNLOAD", "1"),
            ],
        );
        let model = json!({ "cost": { "input": 3, "output": 15 } });
        let provider = json!({
            "npm": "@ai-sdk/openai-compatible",
            "options": { "baseURL": format!("{}/v1", self.model.url()), "apiKey": "scripted" },
            "models": { "main": model, "backup": model, "unpriced": {} },
        });
        let config = json!({
            "$schema": "https://opencode.ai/config.json",
            "model": "scripted/main",
            "enabled_providers": ["scripted"],
            "provider": { "scripted": provider },
        });
        self.write_home(".config/opencode/opencode.json", config.to_string());
        // Unless its package for plugins looks installed, it fetches that from npm.
        let manifest = json!({ "dependencies": { "@opencode-ai/plugin": "*" } });
        let lock = json!({ "packages": { "": manifest } });
        self.write_home(".config/opencode/package.json", manifest.to_string());
        self.write_home(".config/opencode/package-lock.json", lock.to_string());
        self.write_home(".config/opencode/node_modules/.keep", "");
    }

    fn add_gemini(&mut self, trusted: bool) {
        self.add_program(
            "gemini",
            &[
                ("GOOGLE_GEMINI_BASE_URL", &self.model.url()),
                ("METADATA_SERVER_DETECTION", "none"),
            ],
        );
        let settings = json!({
            "general": { "enableAutoUpdate": false, "enableAutoUpdateNotification": false },
            "privacy": { "usageStatisticsEnabled": false },
            "security": { "auth": { "selectedType": "gemini-api-key" } },
            "model": { "name": "gemini-2.5-pro" },
        });
        self.write_home(".gemini/settings.json", settings.to_string());
        // The login is in a file, so that it counts only if the user's folder is read.
        self.write_home(".gemini/.env", "GEMINI_API_KEY=scripted\n");
        let rule = "[[rule]]\ntoolName = \"run_shell_command\"\ncommandPrefix = [\"echo\", \"cd\", \"sleep\"]\n\
            allowRedirection = true\ndecision = \"allow\"\npriority = 100\n";
        self.write_home(".gemini/policies/mine.toml", rule);
        if trusted {
            let folders = json!({ self.project.to_str().unwrap(): "TRUST_FOLDER" });
            self.write_home(".gemini/trustedFolders.json", folders.to_string());
        }
    }

    /// Gives the user's own settings an MCP server called `name`. It is this product's, for want of another.
    pub fn add_users_mcp_server(&self, name: &str) {
        let server = json!({ "command": "herdr-subagents", "args": ["mcp"] });
        let copilot = json!({ "mcpServers": { name: server } });
        self.write_home(".copilot/mcp-config.json", copilot.to_string());
        let local = json!({ "type": "local", "command": ["herdr-subagents", "mcp"] });
        let opencode =
            json!({ "$schema": "https://opencode.ai/config.json", "mcp": { name: local } });
        self.write_home(".config/opencode/opencode.jsonc", opencode.to_string());
        let gemini = json!({ "name": "mine", "version": "1.0.0", "mcpServers": { name: server } });
        self.write_home(
            ".gemini/extensions/mine/gemini-extension.json",
            gemini.to_string(),
        );
    }

    /// Puts a pinned program on the PATH, with the variables that keep it on this machine.
    fn add_program(&mut self, name: &str, variables: &[(&str, &str)]) {
        let program = repository().join("node_modules/.bin").join(name);
        assert!(program.exists(), "{name} is missing; run scripts/test");
        symlink(program, self.bin.join(name)).unwrap();
        for (variable, value) in variables {
            self.set_env(variable, *value);
        }
    }
}
