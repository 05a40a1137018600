//! Which processes there are at one moment, so that a later search need look only at those that came since.

use std::collections::HashSet;
use std::os::unix::fs::DirEntryExt;

/// Each pid with the inode of its folder, which tells it from a later process with the same pid.
pub struct PidSnapshot(HashSet<(u32, u64)>);

impl PidSnapshot {
    /// `None` where processes cannot be listed this cheaply, as on macOS. A search then looks at all of them.
    pub fn take() -> Option<Self> {
        let mut processes = HashSet::new();
        for entry in std::fs::read_dir("/proc")
            .ok()
            .filter(|_| cfg!(target_os = "linux"))?
        {
            let entry = entry.ok()?;
            let pid = entry
                .file_name()
                .to_str()
                .and_then(|name| name.parse().ok());
            processes.extend(pid.map(|pid| (pid, entry.ino())));
        }
        Some(Self(processes))
    }

    pub fn new_pids(&self) -> Option<Vec<u32>> {
        Some(
            Self::take()?
                .0
                .difference(&self.0)
                .map(|(pid, _)| *pid)
                .collect(),
        )
    }
}
