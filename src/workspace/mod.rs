//! A task's place to work: make it, furnish it, save what changed in it, and remove it.

pub mod checkout_lock;
mod lifecycle;

pub use self::lifecycle::{retire, save, withdraw};
