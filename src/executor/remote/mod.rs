//! Runs attempts on other machines.
//!
//! An attempt there is an ordinary one, with a wrapper, a worktree and a folder of records. A detached *host* process
//! gives it a terminal and finalizes it, so it needs no link to go on. That side is in [`far`].
//!
//! Here, a detached *follower* takes the wrapper's place. It holds the attempt's lock, keeps a copy of its records,
//! passes its inbox on, and brings its work home. So all that reads records or posts to an inbox works unchanged. That
//! side is in [`home`].
//!
//! Between the two is one [`link`] for each machine, which carries a stream for each [`protocol::Job`].

mod channel;
pub mod far;
pub mod home;
pub mod link;
mod protocol;
mod transfer;
