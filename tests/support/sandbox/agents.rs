//! Claude Code and Codex, pointed at the scripted model.

use serde_json::json;

use super::Sandbox;

impl Sandbox {
    /// Both programs logged in to the scripted model, and the project trusted by its user unless `trusted` is false.
    pub fn with_agents(trusted: bool) -> Self {
        let mut sandbox = Self::new();
        let url = sandbox.model.url();
        let project = sandbox.project.to_str().unwrap().to_owned();
        for (name, value) in [
            ("ANTHROPIC_BASE_URL", url.as_str()),
            ("ANTHROPIC_AUTH_TOKEN", "scripted"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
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
        let config = format!(
            "model = \"main\"\nmodel_provider = \"scripted\"\ncheck_for_update_on_startup = false\n[analytics]\nenabled = false\n\
         [features]\nplugins = false\n[model_providers.scripted]\nname = \"scripted\"\nbase_url = \"{url}/v1\"\n\
         env_key = \"SCRIPTED_KEY\"\nrequest_max_retries = 0\nstream_max_retries = 0\n{trust}\n"
        );
        sandbox.write_home(".codex/config.toml", config);
        sandbox
    }
}
