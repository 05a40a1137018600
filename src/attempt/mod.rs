//! What runs in a pane: the wrapper that owns one attempt, and the child's way of talking to it.

pub mod child;
pub mod direct_stop;
pub mod handshake;
mod hook;
pub mod output;
mod pane_question;
pub mod report;
mod requests;
mod review;
pub mod script_question;
pub mod session;
pub mod system_prompt;
pub mod teardown;
pub mod wrapper;
