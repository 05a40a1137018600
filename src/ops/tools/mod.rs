//! What a parent agent may do, as tools. The MCP server and the Pi extension are both made from [`table`], and both
//! reach the other operations through [`Toolset::call`], so neither can offer what the other lacks.

mod arguments;
pub mod digest;
mod pages;
pub mod pi;
mod schema;
mod sources;
pub mod table;
mod toolset;

pub use self::toolset::{ToolReply, Toolset};
