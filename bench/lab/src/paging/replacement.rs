//! Choosing a frame to reuse: one clock, with its hand under a lock or not.

use quietline_sync::atomic::AtomicUsize;
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::{Padded, VersionWriteGuard};

use super::descriptor::Descriptor;
use super::id::FrameId;
use crate::locks::{Lock, WaitFree};
use crate::workload::Client;

/// As in the product's clock.
const BATCH: usize = 32;

type Victim<'a> = (FrameId, VersionWriteGuard<'a>);

pub(crate) trait Replacement: Default + Sync + 'static {
    const NAME: &str;

    /// Latches a frame that has not been used since the hand last passed it.
    fn victim<'a>(&self, descriptors: &'a [Descriptor], client: &mut Client) -> Victim<'a>;
}

/// PostgreSQL's before 2014: whoever needs a frame holds one lock for the whole sweep.
#[derive(Default)]
pub(crate) struct LockedClock(Padded<WaitFree<AtomicUsize>>);

impl Replacement for LockedClock {
    const NAME: &str = "locked clock";

    fn victim<'a>(&self, descriptors: &'a [Descriptor], _: &mut Client) -> Victim<'a> {
        self.0.exclusive(|hand| {
            let mut place = hand.load(Relaxed);
            loop {
                place += 1;
                if let Some(victim) = examine(descriptors, place - 1) {
                    hand.store(place, Relaxed);
                    return victim;
                }
            }
        })
    }
}

/// The product's way: a thread takes several frames from the hand with one atomic add.
#[derive(Default)]
pub(crate) struct FreeClock(Padded<AtomicUsize>);

impl Replacement for FreeClock {
    const NAME: &str = "lock-free clock";

    fn victim<'a>(&self, descriptors: &'a [Descriptor], client: &mut Client) -> Victim<'a> {
        loop {
            if let Some(victim) = client.batch.find_map(|place| examine(descriptors, place)) {
                return victim;
            }
            let start = self.0.fetch_add(BATCH, Relaxed);
            client.batch = start..start + BATCH;
        }
    }
}

fn examine(descriptors: &[Descriptor], place: usize) -> Option<Victim<'_>> {
    let index = place % descriptors.len();
    let descriptor = &descriptors[index];
    if descriptor.used.load(Relaxed) {
        descriptor.used.store(false, Relaxed);
        return None;
    }
    Some((FrameId(index as u32), descriptor.latch.try_exclusive()?))
}
