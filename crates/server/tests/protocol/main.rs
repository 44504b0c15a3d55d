//! The server as a client sees it, byte by byte.

mod client;
mod copy;
mod fixture;
mod framing;
mod memory;
mod neighbours;
mod queries;
mod slow_disk;
mod startup;
