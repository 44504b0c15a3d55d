//! Tables from page to frame: PostgreSQL's, two libraries', and the product's.

use anyhow::Result;
use dashmap::{DashMap, Entry};
use foldhash::fast::FixedState;
use quietline_sync::atomic::AtomicU32;
use quietline_sync::atomic::Ordering::Relaxed;
use quietline_sync::{Arena, Padded, Region};

use super::descriptor::Descriptor;
use super::id::{FrameId, PageId};
use super::page_table::PageTable;
use crate::locks::{Lock, WaitFree};

/// Whoever inserts or removes a frame holds its latch.
pub(crate) trait Table: Sized + Sync + 'static {
    /// Whether its writes go through the shim.
    const TRACEABLE: bool = true;

    fn name() -> String;

    fn new(frames: usize) -> Result<Self>;

    fn find(&self, descriptors: &[Descriptor], page: PageId) -> Option<FrameId>;

    /// Enters the frame under its descriptor's page, unless another has that page. Calls `midway`
    /// once the page is known to be absent, before the entry is made.
    fn insert(&self, descriptors: &[Descriptor], frame: FrameId, midway: impl FnOnce()) -> bool;

    fn remove(&self, descriptors: &[Descriptor], frame: FrameId);
}

/// Chains of descriptors, with `PARTS` locks over their buckets. It has the lock-free table's load
/// and the better of PostgreSQL's two locks, so that the locking is what differs.
pub(crate) struct Partitioned<const PARTS: usize> {
    locks: Region<Padded<WaitFree>>,
    /// A frame's index plus one, or zero.
    buckets: Region<AtomicU32>,
}

impl<const PARTS: usize> Partitioned<PARTS> {
    #[inline]
    fn bucket(&self, page: PageId) -> (&WaitFree, &AtomicU32) {
        let hash = page.0.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let index = ((u128::from(hash) * self.buckets.len() as u128) >> 64) as usize;
        (&self.locks[index % PARTS], &self.buckets[index])
    }
}

/// The link that leads to the page's frame, and that frame.
#[inline]
fn search<'a>(
    mut link: &'a AtomicU32,
    descriptors: &'a [Descriptor],
    page: PageId,
) -> Option<(&'a AtomicU32, FrameId)> {
    loop {
        let frame = FrameId(link.load(Relaxed).checked_sub(1)?);
        if descriptors[frame.index()].page() == page {
            return Some((link, frame));
        }
        link = &descriptors[frame.index()].next;
    }
}

impl<const PARTS: usize> Table for Partitioned<PARTS> {
    fn name() -> String {
        format!("{PARTS} partitions")
    }

    fn new(frames: usize) -> Result<Self> {
        let buckets = (2 * frames).max(PARTS);
        let mut arena = Arena::new(
            Arena::footprint::<Padded<WaitFree>>(PARTS) + Arena::footprint::<AtomicU32>(buckets),
        )?;
        let locks = arena.region("partitions", PARTS)?;
        Ok(Partitioned { locks, buckets: arena.region("buckets", buckets)? })
    }

    #[inline]
    fn find(&self, descriptors: &[Descriptor], page: PageId) -> Option<FrameId> {
        let (lock, bucket) = self.bucket(page);
        lock.shared(|()| search(bucket, descriptors, page)).map(|(_, frame)| frame)
    }

    fn insert(&self, descriptors: &[Descriptor], frame: FrameId, midway: impl FnOnce()) -> bool {
        let own = &descriptors[frame.index()];
        let (lock, bucket) = self.bucket(own.page());
        lock.exclusive(|()| {
            let absent = search(bucket, descriptors, own.page()).is_none();
            if absent {
                midway();
                own.next.store(bucket.load(Relaxed), Relaxed);
                bucket.store(frame.0 + 1, Relaxed);
            }
            absent
        })
    }

    fn remove(&self, descriptors: &[Descriptor], frame: FrameId) {
        let own = &descriptors[frame.index()];
        let (lock, bucket) = self.bucket(own.page());
        lock.exclusive(|()| {
            if let Some((link, _)) = search(bucket, descriptors, own.page()) {
                link.store(own.next.load(Relaxed), Relaxed);
            }
        });
    }
}

pub(crate) struct LockFree(PageTable);

impl Table for LockFree {
    fn name() -> String {
        "lock-free table".to_owned()
    }

    fn new(frames: usize) -> Result<Self> {
        Ok(LockFree(PageTable::new(&mut Arena::new(PageTable::footprint(frames))?, frames)?))
    }

    #[inline]
    fn find(&self, descriptors: &[Descriptor], page: PageId) -> Option<FrameId> {
        self.0.find(descriptors, page)
    }

    /// The insert is one compare-and-swap, and no other thread can see any step before it. So a
    /// pause after the caller's search, with the frame latched and named, is a pause at any of them.
    fn insert(&self, descriptors: &[Descriptor], frame: FrameId, midway: impl FnOnce()) -> bool {
        midway();
        self.0.insert(descriptors, frame)
    }

    fn remove(&self, descriptors: &[Descriptor], frame: FrameId) {
        self.0.remove(descriptors, frame);
    }
}

/// Both libraries get a fast hash, and room for twice the frames as the others have.
pub(crate) type Papaya = papaya::HashMap<PageId, FrameId, FixedState>;
pub(crate) type Dash = DashMap<PageId, FrameId, FixedState>;

impl Table for Papaya {
    const TRACEABLE: bool = false;

    fn name() -> String {
        "papaya".to_owned()
    }

    fn new(frames: usize) -> Result<Self> {
        Ok(Papaya::with_capacity_and_hasher(2 * frames, FixedState::default()))
    }

    #[inline]
    fn find(&self, _: &[Descriptor], page: PageId) -> Option<FrameId> {
        self.pin().get(&page).copied()
    }

    fn insert(&self, descriptors: &[Descriptor], frame: FrameId, midway: impl FnOnce()) -> bool {
        let entry = || {
            midway();
            frame
        };
        self.pin().try_insert_with(descriptors[frame.index()].page(), entry).is_ok()
    }

    fn remove(&self, descriptors: &[Descriptor], frame: FrameId) {
        self.pin().remove(&descriptors[frame.index()].page());
    }
}

impl Table for Dash {
    const TRACEABLE: bool = false;

    fn name() -> String {
        "dashmap".to_owned()
    }

    fn new(frames: usize) -> Result<Self> {
        Ok(Dash::with_capacity_and_hasher(2 * frames, FixedState::default()))
    }

    #[inline]
    fn find(&self, _: &[Descriptor], page: PageId) -> Option<FrameId> {
        self.get(&page).map(|frame| *frame)
    }

    fn insert(&self, descriptors: &[Descriptor], frame: FrameId, midway: impl FnOnce()) -> bool {
        let Entry::Vacant(entry) = self.entry(descriptors[frame.index()].page()) else {
            return false;
        };
        midway();
        entry.insert(frame);
        true
    }

    fn remove(&self, descriptors: &[Descriptor], frame: FrameId) {
        DashMap::remove(self, &descriptors[frame.index()].page());
    }
}
