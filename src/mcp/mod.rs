//! The Model Context Protocol front end: tools over stdio.

pub mod child;
pub mod parent;
mod server;
