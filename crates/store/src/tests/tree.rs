//! The tree against `BTreeMap`, in a pool so small that it evicts all the time.

use std::collections::BTreeMap;
use std::ops::Bound;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::pages::PAGE_SIZE;
use crate::{Isolation, MAX_KEY_LEN, Snapshot};

type Model = BTreeMap<Vec<u8>, Vec<u8>>;
type Bounds = (Bound<Vec<u8>>, Bound<Vec<u8>>);

#[derive(Clone, Debug)]
enum Op {
    Put(Vec<u8>, usize),
    /// Puts many keys that share a prefix, in this direction.
    Run(Vec<u8>, u16, usize, bool),
    Delete(Vec<u8>),
    DeleteRange(Bounds),
    /// Reads a range, taking each row from the end that the pattern's next bit names.
    Scan(Bounds, u64),
    Commit,
    Rollback,
    Savepoint,
    RollbackTo,
    Reload,
    Snapshot,
    Reopen,
}

/// Keys that stress heads, prefixes and fences: few letters, zeros, and long common beginnings.
fn key() -> impl Strategy<Value = Vec<u8>> {
    let stem = prop::sample::select(vec![0, 0, 0, 3, 4, 5, 40, 900, MAX_KEY_LEN - 8]);
    let letter = || prop::sample::select(vec![0u8, 1, 97, 255]);
    (letter(), stem, prop::collection::vec(letter(), 0..7))
        .prop_map(|(letter, stem, rest)| [vec![letter; stem], rest].concat())
}

fn value_len() -> impl Strategy<Value = usize> {
    prop_oneof![8 => 0..40usize, 4 => 40..700usize, 2 => 1900..2100usize, 1 => 8100..25_000usize]
}

fn bounds() -> impl Strategy<Value = Bounds> {
    let bound = || {
        prop_oneof![
            key().prop_map(Bound::Included),
            key().prop_map(Bound::Excluded),
            Just(Bound::Unbounded)
        ]
    };
    (bound(), bound())
}

fn op() -> impl Strategy<Value = Op> {
    prop_oneof![
        20 => (key(), value_len()).prop_map(|(key, len)| Op::Put(key, len)),
        4 => (key(), 1..150u16, 0..300usize, any::<bool>()).prop_map(|(key, n, len, up)| Op::Run(key, n, len, up)),
        8 => key().prop_map(Op::Delete),
        2 => bounds().prop_map(Op::DeleteRange),
        4 => (bounds(), prop_oneof![Just(0), Just(u64::MAX), any::<u64>()]).prop_map(|(b, ends)| Op::Scan(b, ends)),
        6 => Just(Op::Commit),
        4 => prop::sample::select(vec![Op::Rollback, Op::Savepoint, Op::RollbackTo]),
        2 => prop::sample::select(vec![Op::Reload, Op::Snapshot, Op::Reopen]),
    ]
}

fn within<'m>(
    model: &'m Model,
    bounds: &'m Bounds,
) -> impl DoubleEndedIterator<Item = (&'m Vec<u8>, &'m Vec<u8>)> {
    model.iter().filter(|(key, _)| std::ops::RangeBounds::contains(bounds, *key))
}

fn assert_equal(view: &Snapshot, table: &Bytes, model: &Model) {
    let rows: Model = view.range(table, ..).map(Result::unwrap).collect();
    assert!(rows == *model, "{} rows instead of {}", rows.len(), model.len());
    for (key, value) in model.iter().step_by(7) {
        assert!(view.get(table, key).unwrap().as_ref() == Some(value));
    }
}

fn run(ops: Vec<Op>) {
    let disk: Arc<dyn Disk> = Arc::new(MemoryDisk::default());
    let (mut committed, mut ops, mut stamp) = (Model::new(), ops.into_iter().peekable(), 0u8);
    let mut value = |len: usize| {
        stamp = stamp.wrapping_add(1);
        (0..len).map(|index| stamp ^ (index / 5) as u8).collect::<Vec<u8>>()
    };
    while ops.peek().is_some() {
        let db = open_small(Arc::clone(&disk), 24, &[]).unwrap();
        let table: Bytes = db.table("t").unwrap();
        let (mut tx, mut model) = (db.write().unwrap(), committed.clone());
        let (mut savepoint, mut old_view) = (None, None);
        for op in ops.by_ref() {
            match op {
                Op::Put(key, len) => {
                    let value = value(len);
                    if len % 3 == 0 {
                        assert!(
                            tx.get_for_update(&table, &key).unwrap().as_ref() == model.get(&key)
                        );
                    }
                    tx.put(&table, &key, &value).unwrap();
                    model.insert(key, value);
                }
                Op::Run(stem, count, len, ascending) => {
                    for index in 0..count {
                        let index = if ascending { index } else { count - index };
                        let (key, value) = ([&stem[..], &index.to_be_bytes()].concat(), value(len));
                        assert_eq!(
                            tx.insert(&table, &key, &value).unwrap(),
                            !model.contains_key(&key)
                        );
                        model.entry(key).or_insert(value);
                    }
                }
                Op::Delete(key) => {
                    assert_eq!(tx.delete(&table, &key).unwrap(), model.remove(&key).is_some())
                }
                Op::DeleteRange(bounds) => {
                    for row in tx.range(&table, bounds.clone()) {
                        let (key, value) = row.unwrap();
                        assert!(
                            tx.delete(&table, &key).unwrap() && model.remove(&key) == Some(value)
                        );
                    }
                    assert_eq!(within(&model, &bounds).count(), 0);
                }
                Op::Scan(bounds, mut ends) => {
                    let (mut rows, mut expected) =
                        (tx.range(&table, bounds.clone()), within(&model, &bounds));
                    loop {
                        ends = ends.rotate_left(1);
                        let (row, wanted) = match ends & 1 {
                            0 => (rows.next(), expected.next()),
                            _ => (rows.next_back(), expected.next_back()),
                        };
                        assert!(
                            row.map(Result::unwrap).as_ref().map(|(key, value)| (key, value))
                                == wanted
                        );
                        if wanted.is_none() {
                            break;
                        }
                    }
                }
                Op::Commit | Op::Rollback => {
                    if matches!(op, Op::Commit) {
                        tx.commit().unwrap();
                        committed = model;
                    } else {
                        tx.rollback().unwrap();
                    }
                    db.engine().cleaner_step();
                    (tx, model, savepoint) = (db.write().unwrap(), committed.clone(), None);
                }
                Op::Savepoint => savepoint = Some((tx.savepoint(), model.clone())),
                Op::RollbackTo => {
                    if let Some((savepoint, then)) = &savepoint {
                        tx.rollback_to(*savepoint).unwrap();
                        model = then.clone();
                    }
                }
                Op::Reload => {
                    let mut loader = tx.loader(&table).unwrap();
                    model.iter().for_each(|(key, value)| loader.push(key, value).unwrap());
                    tx.finish_load(loader).unwrap();
                }
                Op::Snapshot => {
                    let (view, then) =
                        old_view.replace((db.read().unwrap(), committed.clone())).unzip();
                    view.zip(then).inspect(|(view, then)| assert_equal(view, &table, then));
                }
                Op::Reopen => break,
            }
        }
        assert_equal(&tx.statement().unwrap(), &table, &model);
        drop(tx);
        old_view.take().inspect(|(view, then)| assert_equal(view, &table, then));
        assert_equal(&db.read().unwrap(), &table, &committed);
        assert_eq!(audit(&db)[0].entries, committed.len());
    }
}

proptest! {
    #![proptest_config(Config { cases: 120 * scale() as u32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_operations_agree_with_a_btreemap(ops in prop::collection::vec(op(), 1..150)) {
        run(ops);
    }
}

/// Each thread owns the keys with its remainder, so the threads share every leaf but no row.
#[test]
fn many_threads_agree_with_their_btreemaps_while_the_pool_thrashes() {
    const THREADS: u32 = 12;
    let db = in_memory(96, &JOBS);
    let table = db.table::<(u32, Vec<u8>), Vec<u8>>("t").unwrap();
    let work = |thread: u32| {
        let mut rng = fastrand::Rng::with_seed(thread.into());
        let mut model = BTreeMap::new();
        for round in 0..400 * scale() {
            let (mut tx, mut next) = (db.begin(Isolation::ReadCommitted).unwrap(), model.clone());
            tx.set_durable(rng.u8(..8) == 0);
            for _ in 0..rng.usize(1..12) {
                let number = rng.u32(..300) * THREADS + thread;
                let key = (number, vec![7; number as usize % 5 * 120]);
                // The table swells and shrinks in turn, so that merges race with splits.
                if rng.u64(..100) < [85, 5][(round / 100 % 2) as usize] {
                    let value =
                        vec![rng.u8(..); if rng.u8(..50) == 0 { 10_000 } else { rng.usize(..600) }];
                    tx.put(&table, &key, &value).unwrap();
                    next.insert(key, value);
                } else {
                    assert_eq!(tx.delete(&table, &key).unwrap(), next.remove(&key).is_some());
                }
            }
            if rng.u8(..10) > 0 {
                tx.commit().unwrap();
                model = next;
            } else {
                drop(tx);
            }
            if round % 16 == 0 {
                let rows = db.read().unwrap().range(&table, ..);
                let mut rows: Vec<_> = if round % 32 == 0 {
                    rows.collect()
                } else {
                    rows.rev().collect::<Vec<_>>().into_iter().rev().collect()
                };
                rows.retain(|row| row.as_ref().unwrap().0.0 % THREADS == thread);
                assert!(
                    rows.into_iter().map(Result::unwrap).eq(model.clone()),
                    "thread {thread}, round {round}"
                );
            }
        }
        model.len()
    };
    let rows: usize = std::thread::scope(|scope| {
        let threads: Vec<_> =
            (0..THREADS).map(|thread| scope.spawn(move || work(thread))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(audit(&db)[0].entries, rows);
}

fn fill(census: &Census) -> f64 {
    1.0 - census.free_bytes as f64 / (census.blocks as usize * PAGE_SIZE) as f64
}

#[test]
fn ascending_inserts_leave_full_pages_also_in_several_runs_at_once() {
    for runs in [1, 10] {
        let db = in_memory(500, &[]);
        let table = db.table::<(u8, u32), [u8; 100]>("t").unwrap();
        db.transact(|tx| {
            (0..20_000).try_for_each(|n| tx.put(&table, &((n % runs) as u8, n), &[1; 100]))
        })
        .unwrap();
        let census = &audit(&db)[0];
        assert!(fill(census) > 0.9, "{runs} runs: {census:?}");
    }
}

#[test]
fn an_emptied_tree_shrinks_to_its_root_and_reuses_its_pages() {
    let db = in_memory(500, &[]);
    let table = db.table::<(u32, [u8; 200]), ()>("t").unwrap();
    let mut keys: Vec<_> = (0..8000).map(|n| (n, [n as u8; 200])).collect();
    let mut sizes = Vec::new();
    for _ in 0..2 {
        db.transact(|tx| keys.iter().try_for_each(|key| tx.put(&table, key, &()))).unwrap();
        sizes.push(audit(&db)[0].blocks);
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        for (batch, most_leaves) in [(&keys[800..], 70), (&keys[..800], 1)] {
            db.transact(|tx| batch.iter().try_for_each(|key| tx.delete(&table, key).map(drop)))
                .unwrap();
            assert!(audit(&db)[0].leaves <= most_leaves);
        }
        assert_eq!(audit(&db)[0].height, 1);
        keys.sort_unstable();
    }
    assert_eq!(sizes[0], sizes[1]);
}

#[test]
fn a_load_builds_full_nodes_on_every_level() {
    let db = in_memory(64, &[]);
    let table = db.table::<u64, [u8; 400]>("t").unwrap();
    let mut tx = db.write().unwrap();
    let mut loader = tx.loader(&table).unwrap();
    (0..30_000).for_each(|n| loader.push(&(n * 3), &[n as u8; 400]).unwrap());
    tx.finish_load(loader).unwrap();
    tx.commit().unwrap();
    let census = &audit(&db)[0];
    assert!(census.height == 3 && census.entries == 30_000 && fill(census) > 0.95, "{census:?}");
    let view = db.read().unwrap();
    assert!(
        (0..90_000)
            .all(|n| view.get(&table, &n).unwrap() == (n % 3 == 0).then_some([(n / 3) as u8; 400]))
    );
}

#[test]
fn the_longest_keys_keep_the_height_logarithmic_in_any_order() {
    let orders: [fn(u16) -> u16; 3] =
        [|n| n, |n| 999 - n, |n| if n % 2 == 0 { n / 2 } else { 999 - n / 2 }];
    for order in orders {
        let db = in_memory(64, &[]);
        let table: Bytes = db.table("t").unwrap();
        let key = |stem: u8, n| [&[stem; MAX_KEY_LEN - 2][..], &order(n).to_be_bytes()].concat();
        db.transact(|tx| (0..3000).try_for_each(|n| tx.put(&table, &key(n as u8 % 3, n / 3), &[])))
            .unwrap();
        let census = &audit(&db)[0];
        assert!(census.height <= 11, "{census:?}");
    }
}
