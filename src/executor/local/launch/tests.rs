//! The launch machine, fed with inputs.
