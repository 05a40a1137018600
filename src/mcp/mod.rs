//! The Model Context Protocol front end: tools over stdio.

mod arguments;
mod digest;
pub mod parent;
mod server;
