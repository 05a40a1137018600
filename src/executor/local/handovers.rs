//! Lets an item wait for the folders that are being handed on, so that its slot does not make a second one.

use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

/// After this long the item makes a folder of its own, which costs time and nothing else.
const LONGEST_WAIT: Duration = Duration::from_secs(30);

/// Counts the handovers under way. Clones share the count.
#[derive(Clone, Default)]
pub struct FolderHandovers(Arc<(Mutex<usize>, Condvar)>);

/// One handover, which lasts until this is dropped.
pub struct FolderHandover(FolderHandovers);

impl FolderHandovers {
    pub fn begin(&self) -> FolderHandover {
        if let Ok(mut count) = self.0.0.lock() {
            *count += 1;
        }
        FolderHandover(self.clone())
    }

    pub fn wait_for_all(&self) {
        let (count, changed) = &*self.0;
        if let Ok(count) = count.lock() {
            drop(changed.wait_timeout_while(count, LONGEST_WAIT, |count| *count > 0));
        }
    }
}

impl Drop for FolderHandover {
    fn drop(&mut self) {
        let (count, changed) = &*self.0.0;
        if let Ok(mut count) = count.lock() {
            *count -= 1;
        }
        changed.notify_all();
    }
}
