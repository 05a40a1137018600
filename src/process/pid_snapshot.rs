//! Which processes there are at one moment, so that a later search need look only at those that came since.

use std::collections::HashSet;
use std::os::unix::fs::DirEntryExt;

/// Each pid with the inode of its folder, which tells it from a later process with the same pid.
pub struct PidSnapshot(HashSet<(u32, u64)>);

impl PidSnapshot {
    /// `None` where processes cannot be listed this cheaply, as on macOS. A search then looks at all of them.
    pub fn take() -> Option<Self> {
        if !cfg!(target_os = "linux") {
            return None;
        }
        let mut processes = HashSet::new();
        for entry in std::fs::read_dir("/proc").ok()? {
            let entry = entry.ok()?;
            if let Ok(pid) = entry.file_name().to_string_lossy().parse() {
                processes.insert((pid, entry.ino()));
            }
        }
        Some(Self(processes))
    }

    /// The pids of the processes that have started since the snapshot.
    pub fn new_pids(&self) -> Option<Vec<u32>> {
        let current = Self::take()?;
        let new = current.0.difference(&self.0);
        Some(new.map(|(pid, _)| *pid).collect())
    }
}
