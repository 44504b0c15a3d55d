//! Models of PostgreSQL's snapshots.

use anyhow::{Result, ensure};
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::atomic::{AtomicU32, AtomicU64};
use quietline_sync::{Arena, Padded, Region};

use super::Snapshots;
use crate::locks::Lock;

/// What each connection shows the others: 12 bytes, packed so that a scan is short.
#[derive(Default)]
struct Connection {
    /// Its transaction's id if that writes, or zero.
    xid: AtomicU32,
    /// The oldest id that its snapshot takes for running, or zero.
    xmin: AtomicU32,
    _flags: u32,
}

#[derive(Default)]
struct Latest {
    commits: AtomicU64,
    /// The last snapshot's `xmin`, or zero if there has been a commit since.
    cached: AtomicU32,
}

/// The array of connections under its lock. A snapshot takes one part of the lock and scans the
/// array. A commit takes every part.
pub(crate) struct ProcArray<L> {
    parts: Vec<Padded<L>>,
    connections: Region<Connection>,
    last_xid: Padded<AtomicU32>,
    latest: Padded<Latest>,
    caches: bool,
}

impl<L: Lock> ProcArray<L> {
    pub fn new(connections: usize, parts: usize) -> Result<Self> {
        let mut arena = Arena::new(Arena::footprint::<Connection>(connections))?;
        Ok(ProcArray {
            parts: (0..parts).map(|_| Padded::default()).collect(),
            connections: arena.region("connections", connections)?,
            last_xid: Padded::default(),
            latest: Padded::default(),
            caches: false,
        })
    }

    /// Keeps the result of a scan until the next commit.
    pub fn cached(self) -> Self {
        ProcArray { caches: true, ..self }
    }

    /// The oldest running transaction.
    #[inline]
    fn oldest(&self) -> u32 {
        if self.caches
            && let cached @ 1.. = self.latest.cached.load(Relaxed)
        {
            return cached;
        }
        let next = self.last_xid.load(Relaxed).saturating_add(1);
        let running = self.connections.iter().map(|other| other.xid.load(Relaxed));
        let oldest = running.filter(|&xid| xid != 0).fold(next, u32::min);
        if self.caches {
            self.latest.cached.store(oldest, Relaxed);
        }
        oldest
    }

    fn commit(&self, own: &Connection, parts: &[Padded<L>]) {
        if let [first, rest @ ..] = parts {
            return first.exclusive(|()| self.commit(own, rest));
        }
        own.xid.store(0, Relaxed);
        self.latest.commits.store(self.latest.commits.load(Relaxed) + 1, Relaxed);
        if self.caches {
            self.latest.cached.store(0, Relaxed);
        }
    }
}

impl<L: Lock> Snapshots for ProcArray<L> {
    #[inline]
    fn transaction(
        &self,
        connection: usize,
        writes: bool,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let own = &self.connections[connection];
        let consistent = self.parts[connection % self.parts.len()].shared(|()| {
            let commits = self.latest.commits.load(Relaxed);
            own.xmin.store(self.oldest(), Relaxed);
            self.latest.commits.load(Relaxed) == commits
        });
        ensure!(consistent, "a transaction committed in the middle of a snapshot");
        if writes {
            own.xid.store(self.last_xid.fetch_add(1, Relaxed).wrapping_add(1), Relaxed);
        }
        body()?;
        if writes {
            self.commit(own, &self.parts);
        }
        own.xmin.store(0, Relaxed);
        Ok(())
    }

    fn commits(&self) -> Result<u64> {
        Ok(self.latest.commits.load(Relaxed))
    }
}

/// A snapshot that is only its lock, for experiments about locks.
#[derive(Default)]
pub(crate) struct OneLock<L> {
    lock: Padded<L>,
    commits: Padded<AtomicU64>,
}

impl<L: Lock> Snapshots for OneLock<L> {
    #[inline]
    fn transaction(&self, _: usize, writes: bool, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.lock.shared(|()| self.commits.load(Relaxed));
        body()?;
        if writes {
            self.lock.exclusive(|()| self.commits.store(self.commits.load(Relaxed) + 1, Relaxed));
        }
        Ok(())
    }

    fn commits(&self) -> Result<u64> {
        Ok(self.commits.load(Relaxed))
    }
}

/// A snapshot that is one load, for experiments about pages.
#[derive(Default)]
pub(crate) struct NoLock(Padded<AtomicU64>);

impl Snapshots for NoLock {
    #[inline]
    fn transaction(&self, _: usize, writes: bool, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.0.load(Relaxed);
        body()?;
        if writes {
            self.0.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    fn commits(&self) -> Result<u64> {
        Ok(self.0.load(Relaxed))
    }
}
