//! Splits and merges in the middle of a descent.
//!
//! The gap between two steps of a descent lasts nanoseconds, so threads seldom meet in it. But an
//! optimistic descent holds nothing, so here its own thread changes the tree there, from a seed.
//! A version check that is missing then shows at once, as a row that is not found or is misplaced.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;

use super::*;
use crate::Isolation;

/// Every key that is a multiple of this has a row for good. The rows between them come and go.
const STRIDE: u32 = 16;
const LASTING: u32 = 150;

/// Long keys make the tree three levels high, and inner nodes split and merge too.
type Rows = Table<([u8; 300], u32), Vec<u8>>;

thread_local! {
    static INTRUDER: RefCell<Option<Box<dyn FnMut()>>> = const { RefCell::new(None) };
}

/// Called before each step of an optimistic descent. The intruder's own descents are left alone.
pub(crate) fn interfere() {
    INTRUDER.with(|intruder| {
        if let Ok(Some(intrude)) = intruder.try_borrow_mut().as_deref_mut() {
            intrude();
        }
    });
}

fn key(number: u32) -> ([u8; 300], u32) {
    ([(number / STRIDE / 4) as u8; 300], number)
}

/// Now and then fills or empties the gap on one side of the row in `focus`, or runs the cleaner.
fn intruder(db: Database, table: Rows, focus: Rc<Cell<u32>>, mut rng: Rng) -> impl FnMut() {
    move || {
        let (choice, start) = (rng.u8(..24), focus.get() - STRIDE * rng.u32(..2));
        match choice {
            0..3 => {
                let mut tx = db.begin(Isolation::ReadCommitted).unwrap();
                for number in start + 1..start + STRIDE {
                    match choice {
                        0 => tx.put(&table, &key(number), &[0; 1200]).unwrap(),
                        _ => _ = tx.delete(&table, &key(number)).unwrap(),
                    }
                }
                tx.commit().unwrap();
            }
            3..5 => _ = db.engine().cleaner_step(),
            _ => {}
        }
    }
}

#[test]
fn a_descent_notices_every_split_and_merge_between_its_steps() {
    let db = in_memory(200, &[]);
    let table: Rows = db.table("t").unwrap();
    let mut model: BTreeMap<_, _> =
        (1..=LASTING).map(|n| (n * STRIDE, vec![n as u8; 50])).collect();
    db.transact(|tx| model.iter().try_for_each(|(&n, value)| tx.put(&table, &key(n), value)))
        .unwrap();

    let (focus, mut rng) = (Rc::new(Cell::new(STRIDE)), Rng::with_seed(1));
    INTRUDER.set(Some(Box::new(intruder(db.clone(), table.clone(), focus.clone(), rng.fork()))));
    for round in 0..3000 * scale() {
        let number = rng.u32(1..=LASTING) * STRIDE;
        focus.set(number);
        let mut tx = db.begin(Isolation::ReadCommitted).unwrap();
        match rng.u8(..4) {
            0 => {
                let value = vec![rng.u8(..); rng.usize(..1500)];
                tx.put(&table, &key(number), &value).unwrap();
                model.insert(number, value);
            }
            1 => {
                let (low, high) = (number - STRIDE, number + STRIDE);
                let rows = tx.range(&table, key(low)..=key(high)).map(Result::unwrap);
                let mut rows: Vec<_> =
                    if rng.bool() { rows.collect() } else { rows.rev().collect() };
                rows.retain(|((_, n), _)| n.is_multiple_of(STRIDE));
                rows.sort();
                let found = rows.iter().map(|((_, n), value)| (n, value));
                assert!(found.eq(model.range(low..=high)), "a scan in round {round}");
            }
            _ => {
                let found = tx.get(&table, &key(number)).unwrap();
                assert!(found.as_ref() == model.get(&number), "a read in round {round}");
            }
        }
        tx.commit().unwrap();
    }
    INTRUDER.take();
    assert!(audit(&db)[0].height >= 3);
}
