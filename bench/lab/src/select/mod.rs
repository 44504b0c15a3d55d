//! The access pattern of a pgbench select: take a snapshot, then look up, pin and latch each page
//! from the root to a leaf. A transaction that writes changes its row and commits.

pub(crate) mod buffers;
pub(crate) mod descriptors;
pub(crate) mod product;
pub(crate) mod snapshots;

use anyhow::{Result, ensure};

use crate::workload::{Client, Tally, Workload};

/// The tree has three levels, as pgbench's index has from scale 2 or so. It is small, so that misses
/// in the processor's cache do not hide contention, and a short trace reaches each leaf many times.
const FANOUT: usize = 32;
const FIRST_LEAF: usize = 1 + FANOUT;
const PAGES: usize = FIRST_LEAF + FANOUT * FANOUT;

/// How transactions begin and end.
pub(crate) trait Snapshots: Sync {
    /// Runs `body` under a snapshot, and then commits if the transaction `writes`.
    fn transaction(
        &self,
        connection: usize,
        writes: bool,
        body: impl FnOnce() -> Result<()>,
    ) -> Result<()>;

    fn commits(&self) -> Result<u64>;
}

/// How pages are reached. A page holds its own number, and a count of its updates.
pub(crate) trait Pages: Sync {
    /// Finds and latches the page, adds one to its count if asked, and returns what it held.
    fn visit(&self, page: usize, update: bool) -> Result<Contents>;
}

pub(crate) struct Contents {
    number: u64,
    updates: u64,
}

pub(crate) struct Select<S, P> {
    pub snapshots: S,
    pub pages: P,
    /// The percentage of transactions that write.
    pub writes: usize,
}

impl<S: Snapshots, P: Pages> Workload for Select<S, P> {
    #[inline]
    fn operate(&self, client: &mut Client) -> Result<()> {
        let writes = client.will_write(self.writes);
        let leaf = client.rng.usize(..FANOUT * FANOUT);
        self.snapshots.transaction(client.number, writes, || {
            for page in [0, 1 + leaf / FANOUT, FIRST_LEAF + leaf] {
                let found = self.pages.visit(page, writes && page >= FIRST_LEAF)?.number;
                ensure!(found == page as u64, "a lookup of page {page} found page {found}");
            }
            Ok(())
        })
    }

    fn check(&self, Tally { writes, .. }: Tally) -> Result<()> {
        let counts = (0..PAGES).map(|page| Ok(self.pages.visit(page, false)?.updates));
        let (updates, commits) = (counts.sum::<Result<u64>>()?, self.snapshots.commits()?);
        ensure!(
            updates == writes && commits == writes,
            "{writes} writers left {updates} updates and {commits} commits"
        );
        Ok(())
    }
}
