//! Carries commits between repositories as pack files, so that no ref, hook or remote takes part.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Stdio;

use itertools::Itertools;

use super::{DEADLINE, Git};
use crate::model::error::{IoContext, Result};
use crate::process::call::{call_with_files, text};

/// A smaller pack is stored as loose objects, because Git slows down with every pack that it has.
const SMALLEST_KEPT_PACK: u64 = 256 * 1024;

/// Whether `text` is the full name of an object, and so can be neither an option nor a ref.
pub fn is_object_name(text: &str) -> bool {
    matches!(text.len(), 40 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Git {
    /// Those of `candidates` that are commits of this repository.
    pub fn known_commits(&self, candidates: &[String]) -> Result<Vec<String>> {
        let names = candidates.iter().filter(|name| is_object_name(name));
        let input = names.map(|name| format!("{name}\n")).join("");
        if input.is_empty() {
            return Ok(Vec::new());
        }
        let check = ["cat-file", "--batch-check=%(objecttype) %(objectname)"];
        let listing = text(&self.run_with_input(&check, input.into())?);
        let commits = listing
            .lines()
            .filter_map(|line| line.strip_prefix("commit "));
        Ok(commits.map(str::to_owned).collect())
    }

    /// Writes a pack with all that a repository which has the commits `known` lacks of the commits `wanted`.
    pub fn write_pack(&self, wanted: &[String], known: &[String], path: &Path) -> Result<()> {
        let excluded = known.iter().map(|commit| format!("^{commit}"));
        let revisions = wanted.iter().cloned().chain(excluded).join("\n");
        let mut input = tempfile::tempfile().during("create a temporary file")?;
        writeln!(input, "{revisions}")
            .and_then(|()| input.rewind())
            .during("write a temporary file")?;
        let pack = File::create(path).at("create", path)?;
        let args = ["pack-objects", "--revs", "--thin", "--stdout", "--quiet"];
        self.run_with_files(&args, input, pack.into())
    }

    /// Stores the objects of a pack from a trusted source.
    pub fn add_pack(&self, path: &Path) -> Result<()> {
        self.store_pack(path, &[])
    }

    /// Stores the objects of a pack from elsewhere, and makes sure that the `commits` are then whole. A pack with a
    /// malformed object, such as a tree that names `.git` or `..`, is refused.
    pub fn add_checked_pack(&self, path: &Path, commits: &[String]) -> Result<()> {
        self.store_pack(path, &["--strict"])?;
        let commits = commits.iter().map(|commit| format!("{commit}^{{commit}}"));
        let mut args = vec!["rev-list".to_owned(), "--objects".into(), "--quiet".into()];
        args.extend(commits);
        args.extend(["--not", "--all", "--"].map(str::to_owned));
        self.run(&args)?;
        Ok(())
    }

    fn store_pack(&self, path: &Path, options: &[&str]) -> Result<()> {
        let pack = File::open(path).at("read", path)?;
        let size = pack.metadata().at("read", path)?.len();
        let command: &[&str] = if size < SMALLEST_KEPT_PACK {
            &["unpack-objects", "-q"]
        } else {
            &["index-pack", "--stdin", "--fix-thin"]
        };
        self.run_with_files(&[command, options].concat(), pack, Stdio::null())
    }

    fn run_with_files(&self, args: &[&str], stdin: File, stdout: Stdio) -> Result<()> {
        let mut command = self.command(args);
        command.stdin(stdin).stdout(stdout);
        let output = call_with_files(&mut command, DEADLINE, &self.cancel)
            .map_err(|cause| self.failure(cause))?;
        self.require_success(output)?;
        Ok(())
    }
}
