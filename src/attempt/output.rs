//! Copies a result to the `output` file that a task or a run names.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use crate::model::task::{ErrorKind, Failure};
use crate::process::cancel::CancelToken;

/// How long an output may block, as a pipe does that nobody reads.
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);

/// If this fails, a file that was at `output` is as it was.
pub fn deliver(result: &Path, output: &Path, cancellation: &CancelToken) -> Result<(), Failure> {
    let from = result.to_owned();
    let to = output.to_owned();
    let cause = match cancellation.wait_for(WRITE_TIMEOUT, move || copy(&from, &to)) {
        Ok(Some(Ok(()))) => return Ok(()),
        Ok(Some(Err(error))) => error.to_string(),
        Ok(None) => "the write did not finish".to_owned(),
        Err(error) => error.message,
    };
    let mut message = format!("cannot write its output {}: {cause}", output.display());
    if result.exists() {
        message += &format!("; its result is in {}", result.display());
    }
    Err(Failure::new(ErrorKind::OutputFailed, message))
}

fn copy(result: &Path, output: &Path) -> io::Result<()> {
    let mut result = File::open(result).map_err(|error| {
        io::Error::other(format!("{} cannot be read: {error}", result.display()))
    })?;
    // The path had no links in it when it was checked against other tasks' outputs. With one, it may lead anywhere.
    if let Some(link) = output.ancestors().find(|path| path.is_symlink()) {
        let message = format!("{} has become a symbolic link", link.display());
        return Err(io::Error::other(message));
    }
    let existing = match File::options().write(true).open(output) {
        Ok(mut file) => {
            let metadata = file.metadata()?;
            if !metadata.is_file() {
                // A pipe or a device is written to, never replaced.
                return io::copy(&mut result, &mut file).map(drop);
            }
            Some(metadata)
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    replace(&mut result, output, existing)
}

fn replace(result: &mut File, output: &Path, existing: Option<Metadata>) -> io::Result<()> {
    let folder = output.parent().unwrap_or(output);
    fs::create_dir_all(folder)?;
    // The file is the user's, so it gets ordinary permissions and not those of a record.
    let mut draft = tempfile::Builder::new()
        .prefix(".draft-")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)?;
    if let Some(existing) = existing {
        draft.as_file().set_permissions(existing.permissions())?;
    }
    io::copy(result, draft.as_file_mut())?;
    draft.as_file().sync_all()?;
    draft.persist(output)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use super::*;

    /// A folder with a `result` and an earlier `out`.
    fn folder() -> (tempfile::TempDir, PathBuf) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().canonicalize().unwrap();
        fs::write(path.join("result"), "new").unwrap();
        fs::write(path.join("out"), "old").unwrap();
        (folder, path)
    }

    #[test]
    fn a_replaced_file_keeps_its_permissions() {
        let (_folder, path) = folder();
        let out = path.join("out");
        fs::set_permissions(&out, Permissions::from_mode(0o750)).unwrap();
        deliver(&path.join("result"), &out, &CancelToken::default()).unwrap();
        assert_eq!(fs::read_to_string(&out).unwrap(), "new");
        assert_eq!(out.metadata().unwrap().permissions().mode() & 0o777, 0o750);
    }

    #[test]
    fn a_missing_result_or_a_new_link_fails_and_leaves_the_file_alone() {
        let (_folder, path) = folder();
        std::os::unix::fs::symlink(".", path.join("late")).unwrap();
        for (result, output, words) in [
            ("missing", "out", "cannot be read"),
            ("result", "late/out", "has become a symbolic link"),
        ] {
            let cancellation = CancelToken::default();
            let failure = deliver(&path.join(result), &path.join(output), &cancellation);
            let failure = failure.unwrap_err();
            assert_eq!(failure.error_kind, ErrorKind::OutputFailed);
            assert!(failure.error.contains(words), "{failure}");
            assert_eq!(fs::read_to_string(path.join("out")).unwrap(), "old");
        }
    }
}
