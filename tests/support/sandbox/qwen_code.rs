//! Qwen Code, which is not built in and stands for any agent that takes MCP servers.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::{Sandbox, repository};

impl Sandbox {
    /// Puts `qwen` on the PATH, logged in to the scripted model and with all its other traffic off.
    pub fn add_qwen_code(&self) {
        let program = repository().join("node_modules/.bin/qwen");
        assert!(program.exists(), "qwen is missing; run scripts/test");
        symlink(program, self.bin.join("qwen")).unwrap();
        let settings = json!({
            "general": { "enableAutoUpdate": false },
            "privacy": { "usageStatisticsEnabled": false },
            "security": { "auth": { "selectedType": "openai" } },
        });
        self.write_home(".qwen/settings.json", settings.to_string());
        let url = self.model.url();
        self.write_home(
            ".qwen/.env",
            format!("OPENAI_BASE_URL={url}/v1\nOPENAI_API_KEY=scripted\nOPENAI_MODEL=main\n"),
        );
    }
}
