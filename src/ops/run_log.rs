//! What happened in a run: its events, from the first on.

use crate::model::error::Result;
use crate::model::event::Event;
use crate::model::published_event::RunTag;
use crate::model::run::RunStatus;
use crate::store::{EventTail, RunDir, snapshot};

/// Follows a run's events.
pub struct RunLog {
    pub run: RunTag,
    dir: RunDir,
    events: EventTail,
}

impl RunLog {
    pub fn open(dir: &RunDir) -> Result<Self> {
        // This refuses a run of the Pi extension, which has no events.
        let record = dir.load()?;
        Ok(Self {
            run: RunTag {
                id: record.id,
                label: record.label,
                project: dir.project().root().to_owned(),
            },
            dir: dir.clone(),
            events: EventTail::at(dir, 0),
        })
    }

    /// The events since the last call, and the run's status. Unless that is `running`, nothing is adding to them.
    pub fn read(&mut self) -> Result<(Vec<Event>, RunStatus)> {
        // The status comes first, so that no event is missed between the last read and the run's end.
        let status = snapshot::summary(&self.dir)?.status;
        Ok((self.events.new_events(), status))
    }
}
