//! Keeps the folders of records out of Git's sight, and out of the reach of `git clean -x` and `git stash --all`.
//!
//! Those two commands remove ignored files, but skip a folder that is a repository of its own. So each folder of
//! records holds a placeholder repository. Git would list such a folder as untracked, so it is ignored from outside, in
//! two places. The repository's `info/exclude` outlasts any cleaning. A `.gitignore` beside the folders also works in a
//! repository that is created later.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::files::{self, Durability};
use crate::git::{self, Git};
use crate::model::error::{IoContext, Result};

/// The folders in `.pi/herdr-subagents` that hold records. Everything else there is the user's to commit.
pub const RECORD_FOLDERS: [&str; 3] = ["runs", "missions", "schedules"];

const IGNORE_FILE: &str = "\
# Written by herdr-subagents, to hide its records.
/.gitignore
/runs/
/missions/
/schedules/
";

const EXCLUDE_RULES: &str = "\
# Written by herdr-subagents, to hide its records.
**/.pi/herdr-subagents/runs/
**/.pi/herdr-subagents/missions/
**/.pi/herdr-subagents/schedules/
**/.pi/herdr-subagents/.draft-*
";

/// The placeholder's only commit, which has no files. `git add --force` fails on a repository that has no commit.
const EMPTY_COMMIT: &str = "\
tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author herdr-subagents <> 0 +0000
committer herdr-subagents <> 0 +0000

Keep git clean away from these records
";
const EMPTY_COMMIT_ID: &str = "13093561f75ea6d90337bc61c09b6e144fe320d1";

/// Protects those folders of records in `home` that exist. It is cheap when there is nothing to do.
pub fn protect(home: &Path) -> Result<()> {
    let mut folders = RECORD_FOLDERS.map(|name| home.join(name)).to_vec();
    folders.retain(|folder| is_own_folder(folder));
    if folders.is_empty() {
        return Ok(());
    }

    let git_folder = git_folder_above(home)?;
    let is_excluded = git_folder
        .as_deref()
        .is_some_and(|folder| add_exclude_rules(folder).is_ok());

    // `git stash --all` takes the ignore file along, and `git stash pop` fails if it finds a new one in its place.
    let was_protected = folders.iter().any(|folder| has_placeholder(folder));
    let may_be_stashed = was_protected && git_folder.as_deref().is_some_and(may_have_stash);
    let ignore_file = home.join(".gitignore");
    if !may_be_stashed && ignore_file.symlink_metadata().is_err() {
        files::write(&ignore_file, IGNORE_FILE.as_bytes(), Durability::Cached)?;
    }

    // The ignore file may be one that the user wrote, and a placeholder that nothing hides would show in `git status`.
    if !is_excluded && files::read_text(&ignore_file)?.as_deref() != Some(IGNORE_FILE) {
        return Ok(());
    }
    for folder in &folders {
        if folder.join(".git").symlink_metadata().is_err() {
            create_placeholder(folder)?;
        }
    }
    Ok(())
}

/// Hides the folders of records before anything is written in them. Otherwise the draft of the first ignore file would
/// show in `git status`, and stay there after a kill. Where this fails, [`protect`] hides them a moment later.
pub fn exclude_in_advance(home: &Path) {
    if let Ok(Some(git_folder)) = git_folder_above(home) {
        let _ = add_exclude_rules(&git_folder);
    }
}

fn git_folder_above(home: &Path) -> Result<Option<PathBuf>> {
    let real_home = home.canonicalize().at("find", home)?;
    Ok(git::top_level(&real_home).and_then(|top| Git::at(top).common_folder().ok()))
}

/// Whether the repository at `folder` is our placeholder. A clone cannot forge one, as Git checks out no `.git`.
pub fn has_placeholder(folder: &Path) -> bool {
    let head = fs::read_to_string(folder.join(".git/HEAD"));
    head.is_ok_and(|head| head.trim() == EMPTY_COMMIT_ID)
}

/// False for a symbolic link, which may lead anywhere, and for a folder of another user's.
fn is_own_folder(path: &Path) -> bool {
    let user = nix::unistd::geteuid().as_raw();
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == user)
}

fn may_have_stash(git_folder: &Path) -> bool {
    // Only Git can read the references of a repository that keeps them in a table.
    git_folder.join("logs/refs/stash").exists() || git_folder.join("reftable").exists()
}

fn add_exclude_rules(git_folder: &Path) -> io::Result<()> {
    let path = git_folder.join("info/exclude");
    let present = fs::read(&path).unwrap_or_default();
    if String::from_utf8_lossy(&present).contains(EXCLUDE_RULES) {
        return Ok(());
    }
    fs::create_dir_all(git_folder.join("info"))?;
    let mut file = File::options().create(true).append(true).open(path)?;
    file.write_all(format!("\n{EXCLUDE_RULES}").as_bytes())
}

/// Writes the least that Git takes for a repository. It needs no Git, which a project may get only later.
fn create_placeholder(folder: &Path) -> Result<()> {
    let draft = tempfile::Builder::new()
        .prefix(".draft-")
        .tempdir_in(folder)
        .at("write in", folder)?;
    let repository = draft.path().join("repository");
    let (id_start, id_rest) = EMPTY_COMMIT_ID.split_at(2);
    let objects = repository.join("objects").join(id_start);
    files::create_dir(&objects)?;
    files::create_dir(&repository.join("refs"))?;

    let object = format!("commit {}\0{EMPTY_COMMIT}", EMPTY_COMMIT.len());
    files::write(
        &objects.join(id_rest),
        &as_zlib_stream(object.as_bytes()),
        Durability::Cached,
    )?;
    let head = format!("{EMPTY_COMMIT_ID}\n");
    files::write(
        &repository.join("HEAD"),
        head.as_bytes(),
        Durability::Synced,
    )?;

    let destination = folder.join(".git");
    match fs::rename(&repository, &destination) {
        // Another process was faster.
        Err(_) if has_placeholder(folder) => Ok(()),
        renamed => renamed.at("create", &destination),
    }
}

/// Wraps less than 64 KiB, uncompressed, in the format in which Git stores an object (RFC 1950).
fn as_zlib_stream(bytes: &[u8]) -> Vec<u8> {
    const HEADER_AND_ONLY_BLOCK: [u8; 3] = [0x78, 0x01, 0x01];
    const ADLER_MODULUS: u32 = 65_521;
    let mut low = 1;
    let mut high = 0;
    for byte in bytes {
        low = (low + u32::from(*byte)) % ADLER_MODULUS;
        high = (high + low) % ADLER_MODULUS;
    }
    let length = bytes.len() as u16;
    let mut stream = HEADER_AND_ONLY_BLOCK.to_vec();
    stream.extend(length.to_le_bytes());
    stream.extend((!length).to_le_bytes());
    stream.extend(bytes);
    stream.extend((high << 16 | low).to_be_bytes());
    stream
}
