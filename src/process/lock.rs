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
            // Onlookers take it shared for an instant. Only an owner keeps us from sharing it too.
            if !succeeded(file.try_lock_shared()).at("lock", path)? {
                return Ok(None);
            }
            file.unlock().at("unlock", path)?;
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Waits for its turn.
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

pub fn is_held(path: &Path) -> bool {
    File::open(path)
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn wait_until_free(path: &Path) {
    if let Ok(file) = File::open(path) {
        while file
            .lock_shared()
            .is_err_and(|error| error.kind() == io::ErrorKind::Interrupted)
        {}
    }
}

/// Whether it is free, or comes free within `patience`.
pub fn is_freed_within(path: &Path, patience: Duration) -> bool {
    let owned = path.to_owned();
    !is_held(path)
        || super::within(Instant::now() + patience, move || wait_until_free(&owned)).is_some()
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
