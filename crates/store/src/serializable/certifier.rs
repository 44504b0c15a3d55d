//! Makes the end of a validation and the commit after it one step, as far as other serializable
//! writers can tell.
//!
//! A writer that has read nothing without a lock has nothing to validate, and needs the certifier only
//! to tell validators what it wrote. So it passes by while there are none. It asks with its entry in
//! the commit table latched: a validator that comes later finds its rows, and waits there for its fate.

use std::collections::VecDeque;

use quietline_pool::FileId;
use quietline_sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use quietline_sync::atomic::{AtomicUsize, fence};
use quietline_sync::{Latch, LatchWriteGuard};
use smallvec::SmallVec;

use super::{Read, ReadSet, Upper};

/// The keys that a commit publishes. One that wrote more counts as having written anything.
const MAX_PUBLISHED: usize = 256;
/// The recent keys that the certifier remembers.
const MAX_RECENT: usize = 4096;

// The count comes first, so that it shares the latch's line.
#[repr(C)]
pub(crate) struct Certifier {
    validators: AtomicUsize,
    recent: Latch<Recent>,
}

/// While this lives, every serializable commit that a validation could miss publishes its keys.
pub(crate) struct Validator<'a>(&'a Certifier);

impl Default for Certifier {
    fn default() -> Certifier {
        Certifier {
            validators: AtomicUsize::new(0),
            recent: Latch::named("certifier", Recent::default()),
        }
    }
}

impl Certifier {
    pub(crate) fn announce(&self) -> Validator<'_> {
        self.validators.fetch_add(1, Relaxed);
        // Pairs with the fence in `has_validators`.
        fence(SeqCst);
        Validator(self)
    }

    /// A guess at [`Certifier::has_validators`], for a caller that holds no latch yet.
    #[inline]
    pub(crate) fn seems_busy(&self) -> bool {
        self.validators.load(Relaxed) != 0
    }

    /// The caller has written its rows, and holds its entry in the commit table.
    #[inline]
    pub(crate) fn has_validators(&self) -> bool {
        fence(SeqCst);
        // Pairs with a validator's drop, so that the caller's place in the log is after its.
        self.validators.load(Acquire) != 0
    }

    pub(crate) fn enter(&self) -> LatchWriteGuard<'_, Recent> {
        self.recent.write()
    }
}

impl Validator<'_> {
    /// A validation that begins after this call covers the keys published up to what it returns.
    pub(crate) fn position(&self) -> u64 {
        self.0.recent.read().published
    }
}

impl Drop for Validator<'_> {
    fn drop(&mut self) {
        self.0.validators.fetch_sub(1, Release);
    }
}

/// A key, as far as its first sixteen bytes tell. Fingerprints order as their keys do, or tie.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Fingerprint(FileId, [u8; 16]);

impl Fingerprint {
    fn of(file: FileId, key: &[u8]) -> Fingerprint {
        let (mut head, len) = ([0; 16], key.len().min(16));
        head[..len].copy_from_slice(&key[..len]);
        Fingerprint(file, head)
    }
}

/// The keys that a serializable transaction has changed.
#[derive(Default)]
pub(crate) struct WriteSet(SmallVec<[Fingerprint; 2]>);

impl WriteSet {
    pub(crate) fn note(&mut self, file: FileId, key: &[u8]) {
        if self.0.len() <= MAX_PUBLISHED {
            self.0.push(Fingerprint::of(file, key));
        }
    }
}

/// The keys of the latest serializable commits. It is only a filter: a hit sends the caller back to
/// the trees, so neither a false one nor forgetting ever fails a transaction.
#[derive(Default)]
pub(crate) struct Recent {
    keys: VecDeque<Fingerprint>,
    /// How many keys have been published, the forgotten ones included.
    published: u64,
}

impl Recent {
    /// Whether a commit since `position` may have changed something in `reads`.
    pub(crate) fn may_conflict(&self, position: u64, reads: &ReadSet) -> bool {
        let Some(start) = self.keys.len().checked_sub((self.published - position) as usize) else {
            return true;
        };
        if start == self.keys.len() {
            return false;
        }
        // There can be thousands of keys and of reads, and every serializable commit waits for this.
        let mut written: SmallVec<[Fingerprint; 8]> = self.keys.range(start..).copied().collect();
        written.sort_unstable();
        let overlaps = |read: &Read| {
            let lower = Fingerprint::of(read.file, &read.lower);
            let upper = match &read.upper {
                Upper::Key => lower,
                Upper::Before(upper) => Fingerprint::of(read.file, upper),
                Upper::End => Fingerprint(read.file, [0xff; 16]),
            };
            written
                .get(written.partition_point(|key| *key < lower))
                .is_some_and(|key| *key <= upper)
        };
        reads.0.read().list.iter().any(overlaps)
    }

    pub(crate) fn publish(&mut self, WriteSet(keys): &WriteSet) {
        self.published += keys.len() as u64;
        if keys.len() > MAX_PUBLISHED {
            return self.keys.clear();
        }
        self.keys.drain(..(self.keys.len() + keys.len()).saturating_sub(MAX_RECENT));
        self.keys.extend(keys.iter().copied());
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use quietline_pool::Lsn;

    use super::*;

    #[test]
    fn the_filter_finds_just_the_keys_published_since_a_position_that_lie_in_a_read() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut key = || (FileId(rng.u32(..2)), rng.u8(..16));
            let (written, (file, lower), (_, upper)) = ([(); 6].map(|()| key()), key(), key());
            let (mut recent, reads, position) =
                (Recent::default(), ReadSet::default(), rng.usize(..=6));
            for (file, key) in written {
                recent.publish(&WriteSet([Fingerprint::of(file, &[key])].into_iter().collect()));
            }
            // The end of a span counts as inside it, since longer keys can tie with it.
            let (last, upper) = match rng.u8(..3) {
                0 => (lower, Upper::Key),
                1 => (upper, Upper::Before(vec![upper])),
                _ => (u8::MAX, Upper::End),
            };
            reads.0.write().push(Read { file, since: Lsn(0), lower: vec![lower], upper });
            let is_read = |key: &(FileId, u8)| key.0 == file && (lower..=last).contains(&key.1);
            let expected = written[position..].iter().any(is_read);
            assert_eq!(recent.may_conflict(position as u64, &reads), expected);
        }
    }
}

#[cfg(all(test, loom))]
mod models {
    use std::sync::Arc;

    use quietline_sync::VersionLatch;
    use quietline_sync::atomic::{AtomicBool, AtomicU64};

    use super::*;

    /// One row, its writer's entry in the commit table, and the log's tail.
    #[derive(Default)]
    struct Store {
        certifier: Certifier,
        written: AtomicBool,
        entry: VersionLatch,
        status: AtomicU64,
        tail: AtomicU64,
    }

    impl Store {
        fn write_blindly(&self) {
            self.written.store(true, Relaxed);
            let (mut entry, mut recent) = (self.entry.exclusive(), None);
            if self.certifier.has_validators() {
                drop(entry);
                recent = Some(self.certifier.enter());
                entry = self.entry.exclusive();
            }
            self.status.store(self.tail.fetch_add(1, Relaxed) + 1, Relaxed);
            drop(entry);
            recent.iter_mut().for_each(|recent| recent.published += 1);
        }

        fn has_changed(&self) -> bool {
            self.written.load(Relaxed) && {
                let version = self.entry.optimistic();
                self.status.load(Relaxed) != 0 || !self.entry.validate(version)
            }
        }
    }

    #[test]
    fn a_reader_of_a_row_never_commits_after_a_blind_writer_of_it() {
        let mut builder = loom::model::Builder::new();
        builder.preemption_bound = Some(3);
        builder.check(|| {
            let store = Arc::new(Store::default());
            let writer = loom::thread::spawn({
                let store = Arc::clone(&store);
                move || store.write_blindly()
            });
            let validator = store.certifier.announce();
            let (position, changed) = (validator.position(), store.has_changed());
            let recent = store.certifier.enter();
            if !changed && recent.published == position {
                assert_eq!(store.tail.fetch_add(1, Relaxed), 0);
            }
            drop((recent, validator));
            writer.join().unwrap();
        });
    }
}
