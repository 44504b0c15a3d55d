//! `quietline serve` as an operator meets it.

#[path = "../common/mod.rs"]
mod common;
mod lifecycle;
#[cfg(target_os = "linux")]
mod resources;
