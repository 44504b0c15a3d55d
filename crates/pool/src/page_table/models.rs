//! `loom` models of one chain.

use std::sync::Arc;

use super::*;

/// The one page here that hashes to the other of the two buckets.
const ELSEWHERE: u64 = 11;

struct Chain {
    table: PageTable,
    descriptors: [Descriptor; 4],
}

impl Chain {
    fn insert(&self, frame: u32, page: u64) -> bool {
        self.descriptors[frame as usize].set_page(PageId(page));
        self.table.insert(&self.descriptors, FrameId(frame))
    }

    fn remove(&self, frame: u32) {
        self.table.remove(&self.descriptors, FrameId(frame));
        self.descriptors[frame as usize].set_page(PageId::NONE);
    }

    fn find(&self, page: u64) -> Option<u32> {
        self.table.find(&self.descriptors, PageId(page)).map(|frame| frame.0)
    }

    /// The pages in the chain, in order of their ids. No marked frame may be left in it.
    fn pages(&self) -> Vec<u64> {
        let mut pages = Vec::new();
        let mut link = self.table.buckets[0].load();
        while let Some(frame) = link.target() {
            pages.push(self.descriptors[frame.index()].page().0);
            link = self.descriptors[frame.index()].link.load();
            assert!(!link.is_marked() && pages.len() <= 4);
        }
        pages.sort_unstable();
        pages
    }
}

/// Starts from the chain 13 → 12 → 10 in frames 2, 1 and 0, and runs `parts` against each other.
fn model(parts: &'static [fn(&Chain)], expected: &'static [u64]) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(if parts.len() > 2 { 1 } else { 3 });
    builder.check(move || {
        let table = PageTable::new(&mut Arena::new(PageTable::footprint(4)).unwrap(), 4).unwrap();
        let chain = Arc::new(Chain { table, descriptors: Default::default() });
        (0..).zip([10, 12, 13]).for_each(|(frame, page)| assert!(chain.insert(frame, page)));
        let spawn = |part: &'static fn(&Chain)| {
            let chain = Arc::clone(&chain);
            loom::thread::spawn(move || part(&chain))
        };
        let threads: Vec<_> = parts[1..].iter().map(spawn).collect();
        parts[0](&chain);
        threads.into_iter().for_each(|thread| thread.join().unwrap());
        assert_eq!(chain.pages(), expected);
    });
}

#[test]
fn a_lookup_finds_its_page_behind_frames_that_are_evicted_and_reused() {
    model(
        &[
            |chain| assert_eq!(chain.find(10), Some(0)),
            |chain| {
                chain.remove(1);
                assert!(chain.insert(1, ELSEWHERE));
                chain.remove(2);
            },
        ],
        &[10],
    );
}

#[test]
fn neighbours_are_removed_at_once_beside_an_insert() {
    model(
        &[|chain| chain.remove(2), |chain| chain.remove(1), |chain| assert!(chain.insert(3, 15))],
        &[10, 15],
    );
}

#[test]
fn one_page_is_never_entered_twice() {
    model(
        &[
            |chain| _ = chain.insert(3, 20),
            |chain| {
                chain.remove(2);
                chain.insert(2, 20);
            },
        ],
        &[10, 12, 20],
    );
}

#[test]
fn a_remover_that_stalls_after_its_mark_holds_nobody_up() {
    model(
        &[
            |chain| _ = chain.descriptors[1].link.0.fetch_or(Link::MARK, AcqRel),
            |chain| {
                assert_eq!(chain.find(10), Some(0));
                assert!(chain.insert(3, 15));
                chain.remove(0);
                // The model needs an end: finish the stalled removal, as its thread would one day.
                chain.remove(1);
            },
        ],
        &[13, 15],
    );
}
