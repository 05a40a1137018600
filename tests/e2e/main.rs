//! The real binary, with real agents and multiplexers, against a scripted model.

#[path = "../support/mod.rs"]
mod support;

mod pi;
