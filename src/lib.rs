//! Runs coding agents side by side in visible panes.
//!
//! The product's interface is its command line. This library exists for its `main`, and offers nothing else.

mod attempt;
mod cli;
mod config;
mod dashboard;
mod executor;
mod git;
mod landing;
mod mcp;
mod model;
mod mux;
mod ops;
mod policy;
mod process;
mod runner;
mod sandbox;
mod scheduler;
mod script;
mod store;
mod supervisor;
mod workspace;

pub use cli::main;
