//! Tells the user's own records from those that came with a repository.
//!
//! A record names programs to run, processes to end and branches to delete. Whoever can commit to a repository can
//! write one, so a record that Git tracks may be shown, and is never acted on.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{files, protection};
use crate::git::{self, Git};
use crate::model::error::{Code, Error, Result};

/// An empty folder in each run that was started here. Git never checks out this name, so no clone has it.
const OWN_RUN_MARK: &str = ".git";

/// Marks a new run, so that Git need not be asked about it.
pub fn mark_as_own(run_folder: &Path) -> Result<()> {
    files::create_dir(&run_folder.join(OWN_RUN_MARK))
}

/// Whether the record at `path`, a file or a run's folder, came with a repository.
pub fn is_cloned(path: &Path) -> bool {
    // A committed link may lead to committed files elsewhere, or to any folder that has a `.git`.
    let Ok(path) = path.canonicalize() else {
        return false;
    };
    let is_marked = std::fs::read_dir(path.join(OWN_RUN_MARK))
        .is_ok_and(|mut entries| entries.next().is_none());
    if is_marked {
        return false;
    }
    let Some(checkout) = checkout_around(&path) else {
        return false;
    };
    // If Git cannot tell, the permissions do: our records are private, and checked-out files seldom are.
    is_tracked(checkout, &path).unwrap_or_else(|| !is_private(&path))
}

/// The error for a command that would act on the cloned record at `path`.
pub fn refusal(path: &Path) -> Error {
    let message = format!(
        "{} is tracked by Git, so anyone may have written it; nothing that it names is run or changed",
        path.display()
    );
    Error::new(Code::Forbidden, message)
        .hint("if you trust it, untrack it with `git rm -r --cached`; otherwise remove it with `git rm -r`")
}

fn checkout_around(path: &Path) -> Option<&Path> {
    let nearest = git::top_level(path)?;
    if protection::has_placeholder(nearest) {
        return git::top_level(nearest.parent()?);
    }
    Some(nearest)
}

fn is_tracked(checkout: &Path, path: &Path) -> Option<bool> {
    // Where the file system ignores case, a file that was committed under another case is the same file.
    let mut pathspec = OsString::from(":(literal,icase)");
    pathspec.push(path.strip_prefix(checkout).ok()?);
    // The caller's GIT_LITERAL_PATHSPECS would make the pathspec match nothing.
    let mut args = ["--no-literal-pathspecs", "ls-files", "--"]
        .map(OsStr::new)
        .to_vec();
    args.push(&pathspec);
    let listed = Git::at(checkout).run(&args).ok()?;
    Some(!listed.is_empty())
}

fn is_private(path: &Path) -> bool {
    let user = nix::unistd::geteuid().as_raw();
    path.metadata()
        .is_ok_and(|metadata| metadata.uid() == user && metadata.mode() & 0o077 == 0)
}
