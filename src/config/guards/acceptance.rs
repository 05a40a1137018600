//! How `acceptance` and `watchdog` are read.

use std::num::NonZeroUsize;

use crate::config::fields::fields;
use crate::model::spec::Gate;

fields! {
    AcceptanceFields {
        /// The report must answer each of these with evidence.
        criteria: Vec<String> = "criteria",
        /// Commands that run as gates.
        verify: Vec<Gate> = "verify",
        /// `true`, or the persona that judges the diff against the criteria.
        review: String = "review",
    }
}

fields! {
    WatchdogFields {
        /// How many tool calls of the writer's lie between two looks.
        every_calls: NonZeroUsize = "everyCalls",
        /// The persona that looks; `reviewer` by default.
        agent: String = "agent",
    }
}
