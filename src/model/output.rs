//! How a result that is saved to a file is named and pointed to.

use std::path::{Path, PathBuf};

use super::id::Id;
use super::text::{count, slug};

/// A persona's `output`, made unique: `notes/review.md` becomes `notes/review.3f2a91bc.2-api.md`.
pub fn unique_path(default: &Path, run: &Id, order: usize, task: &str) -> PathBuf {
    let mut extension = format!("{}.{order}-{}", run.short(), slug(task, 40));
    if let Some(own) = default.extension() {
        extension += &format!(".{}", own.display());
    }
    default.with_extension(extension)
}

/// What stands in place of a `file-only` result.
pub fn pointer(path: &Path, result: &[u8]) -> String {
    let size = match result.len() {
        bytes @ ..1024 => count(bytes, "byte"),
        bytes => format!("{:.1} KiB", bytes as f64 / 1024.0),
    };
    let lines = count(
        result.split_inclusive(|byte| *byte == b'\n').count(),
        "line",
    );
    format!("Output saved to {} ({size}, {lines}).", path.display())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_default_output_keeps_its_folder_and_its_extension() {
        let run = Id::from("3f2a91bc-0000".to_owned());
        let unique = |path| unique_path(Path::new(path), &run, 2, "../api");
        assert_eq!(
            unique("notes/review.md"),
            Path::new("notes/review.3f2a91bc.2-api.md")
        );
        assert_eq!(unique("review"), Path::new("review.3f2a91bc.2-api"));
    }

    #[test]
    fn a_last_line_counts_with_or_without_its_break() {
        let path = Path::new("/a.md");
        assert_eq!(
            pointer(path, b"a\nb"),
            "Output saved to /a.md (3 bytes, 2 lines)."
        );
        assert_eq!(
            pointer(path, &b"a\n".repeat(768)),
            "Output saved to /a.md (1.5 KiB, 768 lines)."
        );
    }
}
