//! The Diff view. Git may take seconds over a large worktree, so the patch is read on another thread.

use std::time::{Duration, Instant};

use super::action::ActionTarget;
use super::page::Page;
use super::theme::{ACTIVE, BAD, GOOD, PLAIN, STRONG};
use crate::model::error::Result;
use crate::ops::Context;
use crate::ops::diff::{self, PatchLine};

/// The pause between two looks at a running task's worktree.
const LIVE_PAUSE: Duration = Duration::from_secs(2);

/// Decides when to read a patch. Only one is read at a time.
#[derive(Default)]
pub struct DiffReads {
    /// The task whose patch is on the screen, or is to be.
    wanted: Option<ActionTarget>,
    /// When to read it next. `None` while the patch that is shown is up to date.
    due: Option<Instant>,
    is_live: bool,
    is_reading: bool,
}

impl DiffReads {
    /// Asks for the patch of `task`, which is read again and again if it `is_live`.
    pub fn want(&mut self, task: ActionTarget, is_live: bool) {
        self.wanted = Some(task);
        self.due = Some(Instant::now());
        self.is_live = is_live;
    }

    pub fn stop(&mut self) {
        self.wanted = None;
        self.due = None;
    }

    /// The task whose patch should be read now, if any. [`Self::finish`] must follow.
    pub fn start(&mut self, now: Instant) -> Option<ActionTarget> {
        if self.is_reading || self.due? > now {
            return None;
        }
        self.due = None;
        self.is_reading = true;
        self.wanted.clone()
    }

    /// Notes that the patch of `task` has been read, and returns whether it is still wanted.
    pub fn finish(&mut self, task: &ActionTarget, now: Instant) -> bool {
        self.is_reading = false;
        if self.is_live && self.wanted.is_some() {
            self.due.get_or_insert(now + LIVE_PAUSE);
        }
        self.wanted.as_ref() == Some(task)
    }
}

/// The task's patch, cut off after `most_bytes`.
pub fn read_patch(context: &Context, target: &ActionTarget, most_bytes: usize) -> Result<String> {
    let mut patch = diff::of_task(&target.find_task(context)?)?.patch()?;
    patch.truncate(most_bytes);
    Ok(String::from_utf8_lossy(&patch).into_owned())
}

pub fn push_patch(page: &mut Page, patch: &str) {
    for (kind, line) in diff::classify(patch) {
        let style = match kind {
            PatchLine::Header => STRONG,
            PatchLine::HunkStart => ACTIVE,
            PatchLine::Added => GOOD,
            PatchLine::Removed => BAD,
            PatchLine::Context => PLAIN,
        };
        page.push(line, style);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(name: &str) -> ActionTarget {
        ActionTarget {
            run: crate::store::RunDir::at("run".into()),
            task: Some(name.into()),
            title: name.into(),
        }
    }

    #[test]
    fn one_patch_is_read_at_a_time_and_only_a_live_one_is_read_again() {
        let mut reads = DiffReads::default();
        let now = Instant::now() + LIVE_PAUSE;
        reads.want(task("settled"), false);
        assert_eq!(reads.start(now), Some(task("settled")));
        assert!(reads.finish(&task("settled"), now));
        assert_eq!(reads.start(now + LIVE_PAUSE), None);

        reads.want(task("left"), false);
        assert_eq!(reads.start(now), Some(task("left")));
        reads.want(task("live"), true);
        assert_eq!(reads.start(now), None);
        assert!(!reads.finish(&task("left"), now));
        assert_eq!(reads.start(now), Some(task("live")));
        assert!(reads.finish(&task("live"), now));
        assert_eq!(reads.start(now), None);
        assert_eq!(reads.start(now + LIVE_PAUSE), Some(task("live")));
    }
}
