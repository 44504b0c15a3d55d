//! Tests through the crate's public API.

mod bulk;
mod client;
mod concurrency;
mod copy;
mod hostile;
mod protocol;
mod ranges;
mod scripts;
mod steady_state;
