//! The Model Context Protocol front end: tools over stdio.

mod arguments;
pub mod child;
mod digest;
pub mod parent;
mod server;
