//! Shares the copying or deleting of many files among threads.

use crate::model::error::Result;
use crate::process::cancel::CancelToken;
use crate::process::in_parallel;

/// A thread mostly waits for the disk or the kernel, so these help even on few processors.
const THREADS: usize = 8;
/// Fewer items than this are not worth a thread of their own.
const SMALLEST_SHARE: usize = 32;

/// Does `work` for each item, unless it is cancelled, and returns the first error. Each thread gets neighbouring
/// items, since two that write in one folder wait for each other.
pub fn for_each<T: Sync>(
    items: &[T],
    cancel: &CancelToken,
    work: impl Fn(&T) -> Result<()> + Sync,
) -> Result<()> {
    let share_size = items.len().div_ceil(THREADS).max(SMALLEST_SHARE);
    let shares: Vec<&[T]> = items.chunks(share_size).collect();
    let outcomes = in_parallel(&shares, |share| {
        for item in *share {
            cancel.check()?;
            work(item)?;
        }
        Ok(())
    });
    outcomes.into_iter().collect()
}
