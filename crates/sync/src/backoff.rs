//! Waiting for something that is about to happen.

use std::time::Duration;

use crate::shim;

/// Rounds of spinning, each twice as long as the last: 126 pauses, or about 3 µs, in all.
/// A model explores no new states by spinning.
const SPINS: u32 = if cfg!(loom) { 0 } else { 6 };
/// Rounds that offer the core to a thread that may have been preempted mid-step.
const YIELDS: u32 = 64;
const NAP: Duration = Duration::from_micros(50);

/// Ever longer pauses between two looks at a word that another thread is about to change.
#[derive(Debug, Default)]
pub struct Backoff {
    round: u32,
}

impl Backoff {
    /// Starts with the shortest pause.
    pub const fn new() -> Backoff {
        Backoff { round: 0 }
    }

    /// Starts with a pause of a few line transfers, for a word that its holder writes again and again.
    pub(crate) const fn after_losing() -> Backoff {
        Backoff { round: 2 }
    }

    /// Spins briefly and returns `true`, or returns `false` once it is time to sleep instead.
    pub fn spin(&mut self) -> bool {
        if !(0..SPINS).contains(&self.round) {
            return false;
        }
        self.round += 1;
        (0..1u32 << self.round).for_each(|_| shim::spin_loop());
        true
    }

    /// Pauses when nobody will send a wake-up: spins, then yields the core, then naps.
    pub fn snooze(&mut self) {
        if self.spin() {
            return;
        }
        if cfg!(loom) || self.round < SPINS + YIELDS {
            self.round += 1;
            shim::yield_now();
        } else {
            std::thread::sleep(NAP);
        }
    }
}
