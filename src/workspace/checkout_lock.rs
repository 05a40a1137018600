//! A writer's hold on its checkout, which keeps other runs' writers out.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::git::Git;
use crate::model::attempt::AttemptSpec;
use crate::model::error::{IoContext, Result};
use crate::model::id::Id;
use crate::model::text::quoted;
use crate::process::lock::{self, Lock};
use crate::process::sweep::ProcessMatcher;
use crate::store::Project;
use crate::store::files::{self, Durability};

#[derive(Serialize, Deserialize)]
struct Holder {
    attempt: Id,
    description: String,
}

/// The checkout is this attempt's for as long as this exists.
pub struct CheckoutGuard {
    _lock: Lock,
    note: PathBuf,
}

impl Drop for CheckoutGuard {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.note);
    }
}

/// The lock that lets one writer at a time into a checkout, whichever run it belongs to.
pub struct CheckoutLock(PathBuf);

/// A moment at which no writer had the checkout.
pub struct NoWriterSince {
    checkout_lock: CheckoutLock,
    last_writer: Option<Vec<u8>>,
}

impl NoWriterSince {
    /// Whether no writer has had it since.
    pub fn has_lasted(&self) -> bool {
        !lock::is_held(&self.checkout_lock.lock_path())
            && self.checkout_lock.last_writer() == self.last_writer
    }
}

impl CheckoutLock {
    /// Inside Git's own folder where there is one, so that runs of any project meet at the same lock.
    pub fn of(checkout: &Path, project: &Project) -> Self {
        let in_git = checkout
            .join(".git")
            .exists()
            .then(|| Git::at(checkout).own_folder().ok())
            .flatten();
        let is_writable =
            |folder: &PathBuf| nix::unistd::access(folder, nix::unistd::AccessFlags::W_OK).is_ok();
        Self(match in_git.filter(is_writable) {
            Some(folder) => folder.join("herdr-subagents-writer"),
            None => {
                let key = uuid::Uuid::new_v5(
                    &uuid::Uuid::NAMESPACE_URL,
                    checkout.as_os_str().as_encoded_bytes(),
                );
                project.runs_folder().join(format!(".writer-{key}"))
            }
        })
    }

    /// Who holds the checkout, unless nobody does or one of `ancestors` does.
    pub fn holder(mut self, ancestors: &[Id]) -> Option<String> {
        self.nest_in_ancestors(ancestors);
        lock::is_held(&self.lock_path()).then(|| self.describe_holder())
    }

    /// Starts watching for writers. `None` if one other than `ancestors` has the checkout now.
    pub fn no_writer_since(mut self, ancestors: &[Id]) -> Option<NoWriterSince> {
        self.nest_in_ancestors(ancestors);
        Some(NoWriterSince {
            last_writer: self.last_writer(),
            checkout_lock: self,
        })
        .filter(NoWriterSince::has_lasted)
    }

    /// The hold, or else who has it.
    pub fn try_acquire(
        &mut self,
        spec: &AttemptSpec,
        ancestors: &[Id],
    ) -> Result<Result<CheckoutGuard, String>> {
        let description = format!(
            "task {} of run {}, which is writing in this checkout",
            quoted(&spec.task.name),
            spec.run_id.short()
        );
        self.try_acquire_as(&spec.id, description, ancestors)
    }

    /// Like [`Self::try_acquire`], for any writer whose processes are marked with `id`.
    pub fn try_acquire_as(
        &mut self,
        id: &Id,
        description: String,
        ancestors: &[Id],
    ) -> Result<Result<CheckoutGuard, String>> {
        self.nest_in_ancestors(ancestors);
        let Some(lock) = Lock::try_take(&self.lock_path())? else {
            return Ok(Err(self.describe_holder()));
        };
        if let Some(crashed) = self.read_holder() {
            // Its wrapper died without tidying up, so its agent may still be writing.
            ProcessMatcher::new(crashed.attempt, None).end();
        }
        files::write_json(
            &self.note_path(),
            &Holder {
                attempt: id.clone(),
                description,
            },
            Durability::Cached,
        )?;
        // In place, since the lock is on this very file.
        std::fs::write(self.lock_path(), id.as_str()).at("write", &self.lock_path())?;
        Ok(Ok(CheckoutGuard {
            _lock: lock,
            note: self.note_path(),
        }))
    }

    /// A nested run must not wait for its own ancestor. Its writers queue inside that ancestor's hold instead.
    fn nest_in_ancestors(&mut self, ancestors: &[Id]) {
        while let Some(holder) = self
            .read_holder()
            .filter(|holder| ancestors.contains(&holder.attempt))
        {
            self.0
                .as_mut_os_string()
                .push(format!("-{}", holder.attempt.short()));
        }
    }

    fn last_writer(&self) -> Option<Vec<u8>> {
        std::fs::read(self.lock_path()).ok()
    }

    fn describe_holder(&self) -> String {
        self.read_holder()
            .map_or("another run's writer".into(), |holder| holder.description)
    }

    fn read_holder(&self) -> Option<Holder> {
        files::read_json(&self.note_path()).ok().flatten()
    }

    fn lock_path(&self) -> PathBuf {
        self.0.with_added_extension("lock")
    }

    fn note_path(&self) -> PathBuf {
        self.0.with_added_extension("json")
    }
}
