//! Kernel locks. Holding one, not a pid, is what says that a process is alive.

use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::model::error::{IoContext, Result};

/// Held until the last descriptor of its file is closed, however the process ends.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// `None` when another process holds it.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = open(path)?;
        loop {
            if succeeded(file.try_lock()).at("lock", path)? {
                return Ok(Some(Self(file)));
            }
            // `is_held` takes the lock shared for an instant. If we can share it too, it has no owner.
            if !succeeded(file.try_lock_shared()).at("lock", path)? {
                return Ok(None);
            }
            file.unlock().at("unlock", path)?;
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Blocks until the lock is free, and takes it.
    pub fn take(path: &Path) -> Result<Self> {
        let file = open(path)?;
        file.lock().at("lock", path)?;
        Ok(Self(file))
    }

    /// A lock handed over as an open file by the process that took it.
    pub fn inherited(file: File) -> Self {
        Self(file)
    }

    pub fn into_file(self) -> File {
        self.0
    }
}

/// True if some process owns the lock. A missing file is not held.
pub fn is_held(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Blocks until no process owns the lock, without taking it.
pub fn wait_until_free(path: &Path) {
    let Ok(file) = File::open(path) else { return };
    while let Err(error) = file.lock_shared() {
        if error.kind() != io::ErrorKind::Interrupted {
            return;
        }
    }
}

/// True if the lock is free, or comes free within `timeout`.
pub fn is_freed_within(path: &Path, timeout: Duration) -> bool {
    if !is_held(path) {
        return true;
    }
    let path = path.to_owned();
    super::within(Instant::now() + timeout, move || wait_until_free(&path)).is_some()
}

fn open(path: &Path) -> Result<File> {
    OpenOptions::new()
        .read(true)
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
        .at("open", path)
}

fn succeeded(attempt: Result<(), TryLockError>) -> io::Result<bool> {
    match attempt {
        Ok(()) => Ok(true),
        Err(TryLockError::WouldBlock) => Ok(false),
        Err(TryLockError::Error(error)) => Err(error),
    }
}
