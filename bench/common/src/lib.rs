//! What the benchmark harness and the lab share: the machine's description, and the form of figures.
#![forbid(unsafe_code)]

mod figures;
mod machine;

pub use figures::{abbreviate, median, spread, table, three_digits};
pub use machine::{Machine, hardware_threads};
