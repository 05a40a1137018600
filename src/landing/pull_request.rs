//! Pushes a landed branch and opens its pull request, with `gh`.

use std::process::Command;
use std::time::Duration;

use crate::git::Git;
use crate::model::error::{Code, Error, IoContext, Result};
use crate::model::landing::PullRequestSpec;
use crate::model::text::{last_lines, one_line};
use crate::process::call::{call_cancellable, text};

const GH_DEADLINE: Duration = Duration::from_secs(120);
/// GitHub takes 65,536 characters in a body, and 256 in a title.
const LONGEST_BODY: usize = 65_000;
const LONGEST_TITLE: usize = 200;

/// Checks what can be checked before anything is landed.
pub fn plan(git: &Git, target: &str) -> Result<PullRequestSpec> {
    if which::which("gh").is_err() {
        return Err(Error::new(
            Code::ProgramMissing,
            "`--pr` needs `gh`, which is not on the PATH",
        )
        .hint("install the GitHub CLI"));
    }
    let base = git.current_branch()?.filter(|current| current != target);
    let mut settings = vec![
        format!("branch.{target}.pushRemote"),
        "remote.pushDefault".into(),
        format!("branch.{target}.remote"),
    ];
    settings.extend(base.iter().map(|base| format!("branch.{base}.remote")));
    let remotes = git.text(&["remote"])?;
    let remotes: Vec<&str> = remotes.lines().collect();
    let mut candidates: Vec<String> = settings
        .iter()
        .filter_map(|key| git.text(&["config", key]).ok())
        .collect();
    candidates.push("origin".into());
    if let [only] = remotes[..] {
        candidates.push(only.into());
    }
    let remote = candidates
        .into_iter()
        .find(|name| remotes.contains(&name.as_str()))
        .ok_or_else(|| {
            Error::new(Code::WrongState, "`--pr` found no remote to push to")
                .hint("add one named origin, or set remote.pushDefault")
        })?;
    Ok(PullRequestSpec { remote, base })
}

/// Returns the pull request's address. One that is open already counts, so this can be done again.
pub fn open(
    git: &Git,
    spec: &PullRequestSpec,
    branch: &str,
    title: &str,
    body: &str,
) -> Result<String> {
    git.push(&spec.remote, branch)?;
    let mut gh = Command::new("gh");
    gh.current_dir(git.folder());
    for name in crate::git::LOCATION_VARIABLES {
        gh.env_remove(name);
    }
    gh.args(["pr", "create", "--head", branch, "--body-file", "-"]);
    gh.arg("--title").arg(one_line(title, LONGEST_TITLE));
    if let Some(base) = &spec.base {
        gh.args(["--base", base]);
    }
    let body = &body[..body.floor_char_boundary(LONGEST_BODY)];
    let output =
        call_cancellable(&mut gh, body.into(), GH_DEADLINE, git.cancel_token()).during("run gh")?;
    let complaint = text(&output.stderr);
    if output.status.success() {
        Ok(last_lines(&text(&output.stdout), 1))
    } else if complaint.contains("already exists") {
        Ok(last_lines(&complaint, 1))
    } else {
        let message = format!(
            "{branch} was pushed, but gh opened no pull request: {}",
            one_line(&complaint, 600)
        );
        Err(Error::new(Code::GitFailed, message))
    }
}
