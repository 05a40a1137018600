//! The supervisor, fed with events.
