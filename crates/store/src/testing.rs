//! A disk that crashes, to test the programs built on the store. It needs the feature `testing`.

use std::sync::Arc;

use crate::disk::faulty::{Fault, FaultyDisk};
use crate::{Database, Options, Result};

/// A directory in memory that loses, tears and reorders unflushed writes when its power is cut, and
/// fails calls on demand. Clones share it. Each plan of a fault replaces the last.
#[derive(Clone, Default)]
pub struct CrashDisk(FaultyDisk);

crate::api::opaque_debug!(CrashDisk);

impl CrashDisk {
    /// An empty one.
    pub fn new() -> CrashDisk {
        CrashDisk::default()
    }

    /// Opens the store on it, creating or recovering it. Nothing locks it: close the last one first.
    ///
    /// # Errors
    /// As for [`Options::open`].
    pub fn open(&self, options: &Options) -> Result<Database> {
        options.start(Arc::new(self.0.clone()), options.sizes()?)
    }

    /// Lets this many calls through, and then fails all until the power is cut.
    pub fn halt_after(&self, calls: u32) {
        self.0.plan(Some(Fault::Halt), u64::from(calls) + 1);
    }

    /// Lets this many calls through, and then fails one.
    pub fn fail_after(&self, calls: u32) {
        self.0.plan(Some(Fault::Error), u64::from(calls) + 1);
    }

    /// Lets this many calls through, and then is full for the next `lasting`.
    pub fn fill_after(&self, calls: u32, lasting: u32) {
        self.0.plan(Some(Fault::Full(lasting.into())), u64::from(calls) + 1);
    }

    /// Whether a call has met the halt.
    pub fn is_halted(&self) -> bool {
        self.0.state().halted
    }

    /// Keeps a part of the unflushed writes, which `seed` picks, and makes the disk work again.
    /// Halt it and close its store first.
    pub fn cut_power(&self, seed: u64) {
        self.0.cut_power(&mut fastrand::Rng::with_seed(seed));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_crash_keeps_the_acknowledged_commits_and_at_most_one_more() {
        let (disk, mut acknowledged) = (CrashDisk::new(), 0);
        for seed in 0..10 {
            let db = disk.open(&Options::new().memory(8 << 20)).unwrap();
            let table = db.table::<u32, ()>("t").unwrap();
            let rows = db.read().unwrap().range(&table, ..).count() as u32;
            assert!((acknowledged..=acknowledged + 1).contains(&rows));
            disk.halt_after(20 + seed);
            let fails = |key: &u32| db.transact(|tx| tx.put(&table, key, &())).is_err();
            acknowledged = (rows..).find(fails).unwrap();
            assert!(disk.is_halted() && db.close().is_err());
            disk.cut_power(seed.into());
        }
        assert!(acknowledged > 10);
    }
}
