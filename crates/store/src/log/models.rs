//! `loom` models of the four marks, the commit steps and the cleaner's handshake.
//!
//! They run the real ring and the real marks. A page is a thousand objects to `loom`, so the commit
//! table is two words here, and the steps are put together as the engine does it.

use std::sync::Arc;

use quietline_pool::Lsn;
use quietline_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use quietline_sync::atomic::{AtomicBool, AtomicU64};

use super::ring::Ring;
use crate::mvcc::TxId;
use crate::mvcc::marks::{Marks, Moment, Pin};

const START: u64 = 8;
const RECORD: u64 = 24;

struct Store {
    ring: Ring,
    marks: Marks,
    durable: AtomicU64,
    /// The commit positions of ids 1 and 2.
    status: [AtomicU64; 2],
    pin: Pin,
    /// The undo of id 1 has been freed.
    freed: AtomicBool,
}

impl Store {
    /// Steps 1 to 3.
    fn commit(&self, id: u64, durable: bool) -> Lsn {
        let start = self.ring.reserve(RECORD).lsn();
        let end = Lsn(start.0 + RECORD);
        self.status[id as usize - 1].store(end.0, Relaxed);
        if durable {
            self.marks.promise(end);
        }
        self.ring.fill(start, [RECORD, id], &id.to_le_bytes());
        end
    }

    /// Step 5 of a commit that opted out, as far as it goes without waiting.
    fn try_reveal(&self, position: Lsn) {
        if self.ring.filled(position) >= position
            && self.durable.load(Acquire) >= self.marks.promised().min(position).0
        {
            self.marks.reveal(position);
        }
    }

    fn flush(&self) {
        let filled = self.ring.filled(Lsn(u64::MAX));
        let mut bytes = vec![0; (filled.0 - self.ring.drained().0) as usize];
        self.ring.drain(&mut bytes);
        for record in bytes.chunks(RECORD as usize) {
            assert!(
                record[0] == RECORD as u8 && record[8] != 0 && record[8] == record[16],
                "a torn record was flushed"
            );
        }
        self.durable.store(filled.0, Release);
        self.marks.reveal(filled);
    }

    fn position_of(&self, id: u64) -> Option<Lsn> {
        Some(Lsn(self.status[id as usize - 1].load(Relaxed))).filter(|position| position.0 != 0)
    }

    fn clean(&self) {
        let visible = self.marks.visible();
        if self.position_of(1).is_some_and(|position| position <= visible) {
            self.marks.settle(TxId(2));
        }
        if self.marks.horizon(|| [&self.pin].into_iter()) > TxId(1) {
            self.freed.store(true, Relaxed);
        }
    }
}

fn model(parts: &'static [fn(&Store)]) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(if parts.len() > 2 { 2 } else { 4 });
    builder.check(move || {
        let store = Arc::new(Store {
            ring: Ring::new(64, Lsn(START)).unwrap(),
            marks: Marks::new(Moment { settled: TxId(1), visible: Lsn(START) }),
            durable: AtomicU64::new(START),
            status: Default::default(),
            pin: Pin::default(),
            freed: AtomicBool::new(false),
        });
        let spawn = |part: &'static fn(&Store)| {
            let store = Arc::clone(&store);
            loom::thread::spawn(move || part(&store))
        };
        let others: Vec<_> = parts[1..].iter().map(spawn).collect();
        parts[0](&store);
        others.into_iter().for_each(|other| other.join().unwrap());
    });
}

#[test]
fn a_snapshot_finds_the_status_of_every_commit_that_it_covers() {
    fn read(store: &Store) {
        let visible = store.marks.now().visible;
        let seen = [1, 2]
            .into_iter()
            .filter(|&id| store.position_of(id).is_some_and(|position| position <= visible));
        assert_eq!(seen.count() as u64, (visible.0 - START) / RECORD);
    }
    model(&[
        read,
        |store| store.try_reveal(store.commit(1, false)),
        |store| store.try_reveal(store.commit(2, false)),
    ]);
}

#[test]
fn a_commit_that_opts_out_never_reveals_an_earlier_one_before_its_flush() {
    fn opt_out(store: &Store) {
        store.try_reveal(store.commit(2, false));
        let visible = store.marks.visible();
        if let Some(promised) = store.position_of(1).filter(|&position| position <= visible) {
            assert!(store.durable.load(Relaxed) >= promised.0);
        }
    }
    fn durably(store: &Store) {
        store.commit(1, true);
        store.flush();
    }
    model(&[opt_out, durably]);
}

#[test]
fn the_ring_is_reused_only_after_it_is_drained() {
    fn wrap_around(store: &Store) {
        store.commit(1, true);
        store.commit(2, true);
        if store.ring.has_room(Lsn(START + 3 * RECORD)) {
            let end = store.commit(1, true);
            assert_eq!(store.ring.filled(Lsn(u64::MAX)), end);
        }
    }
    model(&[wrap_around, Store::flush]);
}

#[test]
fn the_cleaner_frees_nothing_that_a_snapshot_needs() {
    fn read(store: &Store) {
        let moment = store.marks.pin(&store.pin);
        if moment.settled > TxId(1) {
            assert!(store.position_of(1).is_some_and(|position| position <= moment.visible));
        } else {
            assert!(!store.freed.load(Relaxed));
        }
        store.pin.release();
    }
    fn commit_and_clean(store: &Store) {
        store.try_reveal(store.commit(1, false));
        store.clean();
    }
    model(&[read, commit_and_clean]);
    model(&[commit_and_clean, read]);
}
