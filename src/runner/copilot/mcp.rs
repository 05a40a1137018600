//! Tells an MCP server's name from its tool's. Copilot joins the two with a hyphen, which either may hold too.

use std::path::{Path, PathBuf};

use crate::runner::user_settings;

const BUILT_IN_SERVER: &str = "github-mcp-server";
const PROJECTS_FILES: [&str; 2] = [".mcp.json", ".github/mcp.json"];

/// The name by which the tool rules know `tool`. `None` for one of Copilot's own, whose names have no hyphen.
pub fn common_name(tool: &str, users_folder: &Path, cwd: &Path) -> Option<String> {
    tool.contains('-')
        .then(|| split(tool, &servers(users_folder, cwd)))
}

fn servers(users_folder: &Path, cwd: &Path) -> Vec<String> {
    let mut files: Vec<PathBuf> = vec![users_folder.join("mcp-config.json")];
    for folder in cwd.ancestors() {
        files.extend(PROJECTS_FILES.map(|name| folder.join(name)));
    }
    let mut names = vec![BUILT_IN_SERVER.to_owned()];
    for file in files {
        let config = user_settings::read(&file);
        let listed = config.get("mcpServers").unwrap_or(&config).as_object();
        names.extend(listed.into_iter().flat_map(|it| it.keys().cloned()));
    }
    names
}

/// The longest of `servers` that fits counts. A server that is not among them ends at the first hyphen.
fn split(tool: &str, servers: &[String]) -> String {
    let known = servers.iter().filter_map(|server| {
        let rest = tool.strip_prefix(server)?.strip_prefix('-')?;
        Some((server.as_str(), rest))
    });
    let longest = known.max_by_key(|(server, _)| server.len());
    let (server, rest) = longest.or(tool.split_once('-')).unwrap_or((tool, ""));
    format!("mcp__{server}__{rest}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hyphen_in_a_known_servers_name_does_not_end_it() {
        let servers = ["my".to_owned(), "my-db".to_owned()];
        assert_eq!(split("my-db-run-query", &servers), "mcp__my-db__run-query");
        assert_eq!(split("other-get-page", &servers), "mcp__other__get-page");
    }
}
